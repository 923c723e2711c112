//! Packs a report into OTLP requests of a limited size. They are made one by one, so that only one
//! is in memory.

use super::encode;
use super::resource::{NodeAttributes, Owner};
use crate::config::{OtlpConfig, Resources};
use crate::export::metrics::{self, Family, Report, Series};
use foldhash::HashMap;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::{Metric, ResourceMetrics};
use prost::Message;
use std::iter::Peekable;
use std::time::SystemTime;

/// The most that a message's tag and length take, or gRPC's frame around a request.
const HEADER_BYTES: usize = 5;

/// `started` is the start time of the counters that have none of their own.
pub fn requests<'a>(
    report: &'a Report,
    config: &OtlpConfig,
    started: SystemTime,
) -> impl Iterator<Item = ExportMetricsServiceRequest> + use<'a> {
    let (node, limit) = (NodeAttributes::new(&config.resource), config.max_request_bytes);
    let (resources, taken) = (config.resources, report.snapshot.taken);
    let mut families = metrics::families(report, &Default::default());
    let empty_metrics = Vec::from_iter(families.iter().map(encode::empty_metric));
    let mut points = in_push_order(&mut families, resources)
        .map(move |(family, series)| {
            let owner = match resources {
                Resources::Node => Owner::default(),
                Resources::Workload => Owner::of(&series),
            };
            let data = encode::point(&families[family], &series, resources, started..=taken);
            Point { owner, family, data }
        })
        .peekable();
    std::iter::from_fn(move || {
        points.peek()?;
        let mut request = Request::new(&node, &empty_metrics);
        request.fill(&mut points, limit);
        Some(request.finish())
    })
}

/// Each series with the index of its family. For a resource per container they come row by row, so
/// that a container's points share a request. Otherwise they come family by family.
fn in_push_order<'a>(
    families: &mut [Family<'a>],
    resources: Resources,
) -> impl Iterator<Item = (usize, Series<'a>)> + use<'a> {
    let take = |family: &mut Family<'a>| {
        std::mem::replace(&mut family.series, Box::new(std::iter::empty())).peekable()
    };
    let mut remaining = Vec::from_iter(families.iter_mut().map(take));
    let row_of = move |series: &Series| match resources {
        Resources::Node => 0,
        Resources::Workload => series.row_index().unwrap_or(0),
    };
    let (mut row, mut family) = (0, 0);
    std::iter::from_fn(move || {
        loop {
            while let Some(of_family) = remaining.get_mut(family) {
                match of_family.next_if(|series| row_of(series) <= row) {
                    Some(series) => return Some((family, series)),
                    None => family += 1,
                }
            }
            let next_rows = remaining.iter_mut().filter_map(|series| series.peek().map(row_of));
            (row, family) = (next_rows.min()?, 0);
        }
    })
}

struct Point {
    owner: Owner,
    family: usize,
    data: encode::DataPoint,
}

struct Request<'a> {
    node: &'a NodeAttributes,
    /// By family.
    empty_metrics: &'a [Metric],
    resources: Vec<ResourceMetrics>,
    resource_by_owner: HashMap<Owner, usize>,
    /// For a resource and a family, the index among that resource's metrics.
    metric_places: HashMap<(usize, usize), usize>,
    /// Never less than the encoded size.
    bytes: usize,
}

impl<'a> Request<'a> {
    fn new(node: &'a NodeAttributes, empty_metrics: &'a [Metric]) -> Request<'a> {
        let (resources, resource_by_owner, metric_places) = Default::default();
        let bytes = HEADER_BYTES;
        Request { node, empty_metrics, resources, resource_by_owner, metric_places, bytes }
    }

    /// The first point is taken even if it is past the limit, or it could never be sent.
    fn fill(&mut self, points: &mut Peekable<impl Iterator<Item = Point>>, limit: usize) {
        while let Some(growth) = points.peek().map(|point| self.growth_by(point))
            && let Some(point) =
                points.next_if(|_| self.bytes + growth <= limit || self.resources.is_empty())
        {
            self.bytes += growth;
            self.add(point);
        }
    }

    fn growth_by(&self, Point { owner, family, data }: &Point) -> usize {
        // The length of the list inside such a message grows too, hence two headers.
        let new_metric = || self.empty_metrics[*family].encoded_len() + 2 * HEADER_BYTES;
        let new_resource = || self.empty_resource(owner).encoded_len() + 2 * HEADER_BYTES;
        let around = match self.resource_by_owner.get(owner) {
            Some(&resource) if self.metric_places.contains_key(&(resource, *family)) => 0,
            Some(_) => new_metric(),
            None => new_metric() + new_resource(),
        };
        around + data.encoded_len() + HEADER_BYTES
    }

    fn empty_resource(&self, owner: &Owner) -> ResourceMetrics {
        encode::empty_resource(self.node.resource_of(owner))
    }

    fn add(&mut self, Point { owner, family, data }: Point) {
        let resource = self.resource_by_owner.get(&owner).copied().unwrap_or_else(|| {
            self.resources.push(self.empty_resource(&owner));
            *self.resource_by_owner.entry(owner).or_insert(self.resources.len() - 1)
        });
        let metrics = &mut self.resources[resource].scope_metrics[0].metrics;
        let place = *self.metric_places.entry((resource, family)).or_insert_with(|| {
            metrics.push(self.empty_metrics[family].clone());
            metrics.len() - 1
        });
        encode::add_point(&mut metrics[place], data);
    }

    fn finish(self) -> ExportMetricsServiceRequest {
        ExportMetricsServiceRequest { resource_metrics: self.resources }
    }
}
