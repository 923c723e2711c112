//! The exporter's own health.

use super::{Family, Kind, Series, Value};
use crate::model::{HealthMetric, Service, Snapshot};

pub fn families<'a>(snapshot: &'a Snapshot, service: &Service) -> Vec<Family<'a>> {
    let otlp_failures =
        service.otlp.as_ref().map(|otlp| Series::plain(Value::Whole(otlp.failures)));
    let build = Series::info([("version", env!("CARGO_PKG_VERSION"))]);
    let engine =
        snapshot.cgroups.as_ref().map(|c| Series::info([("engine", c.engine.to_string())]));
    let cgroups =
        snapshot.cgroups.iter().flat_map(|cgroups| cgroups.by_state).map(|(state, n)| {
            Series::labelled([("state", state.to_string())], Value::Whole(n as u64))
        });
    let evicted = snapshot.cgroups.as_ref().map(|c| Series::plain(Value::Whole(c.evicted)));
    let nesting =
        snapshot.cgroups.as_ref().map(|c| Series::plain(Value::Whole(c.is_recursive.into())));
    let mut families = vec![
        Family::new(Kind::Gauge, "pmu_exporter_build_info", "The exporter's version.", [build]),
        Family::new(Kind::Gauge, "pmu_exporter_engine_info", "How cgroups are counted.", engine),
        Family::new(
            Kind::Gauge,
            "pmu_exporter_series_include_inner",
            "Whether a cgroup's series covers the cgroups below it that have a series too.",
            nesting,
        ),
        Family::new(Kind::Gauge, "pmu_exporter_cgroups", "Selected cgroups, by state.", cgroups),
        Family::new(
            Kind::Counter,
            "pmu_exporter_cgroups_evicted",
            "Ended cgroups that lost their series before cgroups.retention had passed.",
            evicted,
        ),
        Family::single(
            Kind::Counter,
            "pmu_exporter_paused_seconds",
            "Time for which counters were closed, so that those of a new plan could be opened.",
            Value::Real(snapshot.paused.as_secs_f64()),
        )
        .in_unit("seconds"),
    ];
    families.extend(snapshot.health.iter().map(|(metric, values)| of_source(metric, values)));
    families.extend([
        Family::single(
            Kind::Gauge,
            "pmu_exporter_read_duration_seconds",
            "How long this reading of the counters took.",
            Value::Real(snapshot.read_duration.as_secs_f64()),
        )
        .in_unit("seconds"),
        Family::single(
            Kind::Counter,
            "pmu_exporter_read_errors",
            "Groups that were found stopped or unreadable, and so closed to be opened anew.",
            Value::Whole(snapshot.read_errors),
        ),
        Family::single(
            Kind::Gauge,
            "pmu_exporter_config_last_reload_successful",
            "Whether the config and the web config that are saved are those in use.",
            Value::Whole(service.reload_errors.is_empty().into()),
        ),
        Family::new(
            Kind::Counter,
            "pmu_exporter_otlp_failures",
            "OTLP requests that failed, or of which the receiver rejected a part.",
            otlp_failures,
        ),
        Family::single(
            Kind::Counter,
            "pmu_exporter_log_lines_dropped",
            "Log lines that were dropped because stderr was full or closed.",
            Value::Whole(service.log_lines_dropped),
        ),
    ]);
    families
}

fn of_source<'a>(metric: &'static HealthMetric, values: &'a [u64]) -> Family<'a> {
    let series = values.iter().enumerate().map(|(index, &value)| Series {
        labels: metric.states.get(index).map(|state| [("state", state)].into()),
        ..Series::plain(Value::in_unit(value.into(), metric.unit))
    });
    let name = ["pmu_exporter_", metric.name].concat();
    Family::new(metric.kind, name, metric.help, series).in_unit(metric.unit.name)
}
