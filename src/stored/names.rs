//! The names under which a server has the exporter's metrics and labels.

use super::promql::Matcher;
use crate::derive::history::Measure;
use crate::diagnose::screen::{GAUGES, HISTOGRAM};
use crate::model::Labels;
use crate::model::workload::LABEL_NAMES;
use std::collections::{BTreeMap, BTreeSet};

/// The attributes of OTLP that are not called as their labels are.
const ATTRIBUTES: [(&str, &str); 8] = [
    ("namespace", "k8s.namespace.name"),
    ("pod", "k8s.pod.name"),
    ("container", "k8s.container.name"),
    ("container_id", "container.id"),
    ("cpu", "cpu.logical_number"),
    ("node", "k8s.node.name"),
    ("cluster", "k8s.cluster.name"),
    ("host", "host.name"),
];
/// Of a series, beside those of its workload.
pub const WITHIN_CGROUP: [&str; 2] = ["cpu", "core_type"];
/// The first that a series has names its node.
const OF_NODE: [&str; 3] = ["node", "instance", "host"];
/// A target in Kubernetes often has these of its own, which name the exporter's pod.
const OF_POD: [&str; 3] = ["namespace", "pod", "container"];
pub const PAIRS: &str = "pmu_contention_wait_seconds";

/// The server's `pmu` metrics, by their names without dots or `_total`.
pub struct Names {
    metrics: BTreeMap<String, Vec<String>>,
    /// Those of all its series.
    labels: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Scope {
    Cgroup,
    Aggregate,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node {
    pub cluster: Option<String>,
    pub name: String,
    /// The one that has the name.
    pub label: String,
}

/// Without a translation, OTLP's names keep their dots, and a counter has no suffix.
pub fn plain(metric: &str) -> String {
    metric.strip_suffix("_total").unwrap_or(metric).replace('.', "_")
}

impl Names {
    pub fn new(all: Vec<String>, labels: Vec<String>) -> Names {
        let mut metrics = BTreeMap::<_, Vec<_>>::new();
        let own = all.into_iter().filter(|name| name.starts_with("pmu") || name.contains(":pmu_"));
        own.for_each(|name| metrics.entry(plain(&name)).or_default().push(name));
        Names { metrics, labels: BTreeSet::from_iter(labels) }
    }

    /// `None` if the server has none of them.
    pub fn metrics(&self, names: impl IntoIterator<Item: AsRef<str>>) -> Option<Matcher> {
        let found = names.into_iter().filter_map(|name| self.metrics.get(name.as_ref()));
        let found = Vec::from_iter(found.flatten().map(String::as_str));
        (!found.is_empty()).then(|| Matcher::is_one_of("__name__", found))
    }

    /// Those in which the server has this event.
    pub fn scopes(&self, event: &str) -> Vec<Scope> {
        let has = |scope: &Scope| self.metrics.contains_key(&scope.metric(event));
        [Scope::Cgroup, Scope::Aggregate].into_iter().filter(has).collect()
    }

    /// All names that these labels of the exporter's may have on this server. Any other would
    /// only lengthen the queries, of which VictoriaMetrics takes 16 KiB.
    pub fn spellings(&self, labels: impl IntoIterator<Item: AsRef<str>>) -> Vec<String> {
        let all = labels.into_iter().flat_map(|label| spellings(label.as_ref()));
        all.filter(|name| self.labels.contains(name)).collect()
    }

    pub fn of_node(&self) -> Vec<String> {
        self.spellings(OF_NODE.into_iter().chain(["cluster"]))
    }
}

impl Scope {
    pub fn metric(self, event: &str) -> String {
        format!("pmu_{self}_{event}")
    }
}

/// The likeliest to be the exporter's comes first. A scrape without `honor_labels` adds the prefix.
fn spellings(label: &str) -> impl Iterator<Item = String> + use<> {
    let attribute = ATTRIBUTES.iter().find(|known| known.0 == label).map(|known| known.1);
    let exported = LABEL_NAMES.contains(&label).then(|| format!("exported_{label}"));
    let of_otlp = attribute.into_iter().flat_map(|name| [name.replace('.', "_"), name.into()]);
    exported.into_iter().chain(of_otlp).chain((label != "host").then(|| label.to_owned()))
}

/// The name and the value under which a series has one of the exporter's labels.
pub fn spelled<'a>(stored: &'a Labels, label: &str) -> Option<(&'a str, &'a str)> {
    let own = stored.iter().filter(|(_, value)| !value.is_empty());
    let ranked = own.filter_map(|found| {
        let (meant, rank) = meaning(found.0)?;
        (meant == label).then_some((rank, found))
    });
    Some(ranked.min()?.1)
}

/// The exporter's label that this one may stand for, and the place of this spelling.
fn meaning(name: &str) -> Option<(&'static str, usize)> {
    static ALL: std::sync::LazyLock<foldhash::HashMap<String, (&str, usize)>> =
        std::sync::LazyLock::new(|| {
            let labels =
                LABEL_NAMES.into_iter().chain(WITHIN_CGROUP).chain(OF_NODE).chain(["cluster"]);
            let all = |label| spellings(label).enumerate().map(move |(n, name)| (name, (label, n)));
            labels.flat_map(all).collect()
        });
    ALL.get(name).copied()
}

/// Whether a label says which workload a series is of.
pub fn is_of_workload(name: &str) -> bool {
    let is_known = |(label, _)| LABEL_NAMES.contains(&label) || WITHIN_CGROUP.contains(&label);
    meaning(name).is_some_and(is_known)
        || name.starts_with("behind_")
        || ["k8s_pod_uid", "k8s.pod.uid"].contains(&name)
}

impl Node {
    pub fn of(stored: &Labels) -> Node {
        let found = OF_NODE.iter().find_map(|label| spelled(stored, label));
        let (label, name) = found.unwrap_or(("instance", ""));
        let cluster = spelled(stored, "cluster").map(|(_, name)| name.to_owned());
        Node { cluster, name: name.into(), label: label.into() }
    }

    /// For people.
    pub fn title(&self) -> String {
        self.cluster.iter().chain([&self.name]).cloned().collect::<Vec<_>>().join("/")
    }
}

/// Whether the labels are those of a cgroup's series, and not of a sum's.
pub fn scope_of(stored: &Labels) -> Scope {
    if spelled(stored, "cgroup").is_some() { Scope::Cgroup } else { Scope::Aggregate }
}

/// The labels as the exporter gave them. `custom` are those of `cgroups.labels`. A sum of cgroups
/// gets a `cgroup` too, which is no path.
pub fn own_labels(stored: &Labels, custom: &BTreeSet<&str>) -> Labels {
    let get = |label| Some((label, spelled(stored, label)?.1));
    // Each series of a pod has a `workload`, and no target does.
    let is_in_pod = get("workload").is_some();
    let is_renamed = |label: &str| spelled(stored, label).is_some_and(|(name, _)| name != label);
    let is_sum = get("cgroup").is_none();
    let is_of_other = |pod: &str| get("workload").is_some_and(|(_, own)| !pod.starts_with(own));
    let is_targets = |label: &str| match is_in_pod {
        _ if !OF_POD.contains(&label) => false,
        false => !(is_sum && label == "namespace"),
        // An aggregate has no pod, and a sandbox no container.
        true if is_sum
            && label != "namespace"
            && get("pod").is_some_and(|pod| is_of_other(pod.1)) =>
        {
            true
        }
        true => is_renamed("namespace") && !is_renamed(label),
    };
    let names = LABEL_NAMES.into_iter().filter(|label| !is_targets(label)).filter_map(get);
    let mut labels = Vec::from_iter(names.chain(stored.iter().filter(|l| custom.contains(l.0))));
    let own_key = key(labels.iter().map(|label| label.1));
    if is_sum {
        labels.insert(0, ("cgroup", &own_key));
    }
    labels.extend(WITHIN_CGROUP.into_iter().filter_map(get));
    let behind = Vec::from_iter(stored.iter().filter(|(name, _)| name.starts_with("behind_")));
    if stored.get("__name__").is_some_and(|name| plain(name) == PAIRS) || !behind.is_empty() {
        let is_itself =
            |&(name, value): &(&str, &str)| labels.contains(&(&name["behind_".len()..], value));
        // A neighbour without any label is outside `cgroups.root`, or all that no aggregate names.
        let path = match (behind.is_empty(), get("cgroup")) {
            (true, _) => Some(""),
            (false, None) if behind.iter().all(is_itself) => Some(&*own_key),
            _ => None,
        };
        labels.extend(path.map(|path| ("behind_cgroup", path)).into_iter().chain(behind));
    }
    Labels::from_iter(labels)
}

/// Stands in for a path.
pub fn key<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names = names.map(|name| name.trim_start_matches('/').replace('/', " "));
    Vec::from_iter(names).join(" ")
}

/// What a series of cgroups or aggregates measures.
pub fn measure(stored: &Labels) -> Option<Measure> {
    let metric = plain(stored.get("__name__")?);
    if metric == PAIRS {
        return Some(Measure::Pair);
    }
    let event = metric.strip_prefix("pmu_cgroup_").or(metric.strip_prefix("pmu_aggregate_"))?;
    Some(match stored.get("le") {
        Some(bound) => Measure::Bucket(HISTOGRAM.into(), bound.parse().ok()?),
        None if GAUGES.contains(&event) => Measure::Gauge(event.into()),
        None => Measure::Counter(event.into()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn own(stored: &str) -> String {
        let stored = Labels::from_iter(stored.split(' ').filter_map(|pair| pair.split_once('=')));
        let own = own_labels(&stored, &BTreeSet::new());
        Vec::from_iter(own.iter().map(|(name, value)| format!("{name}={value}"))).join(",")
    }

    #[test]
    fn the_exporters_own_pod_is_never_taken_for_a_workloads() {
        let pod = "cgroup=/c,namespace=shop,pod=web-0,workload=web";
        let target = "job=pmu namespace=ops pod=pmu-x container=pmu";
        assert_eq!(own("job=pmu cgroup=/c namespace=shop pod=web-0 workload=web"), pod);
        assert_eq!(
            own(&format!(
                "{target} cgroup=/c exported_namespace=shop exported_pod=web-0 workload=web"
            )),
            pod
        );
        assert_eq!(own("cgroup=/c k8s_namespace_name=shop k8s.pod.name=web-0 workload=web"), pod);
        assert_eq!(
            own(&format!("{target} cgroup=/a.service unit=a.service")),
            "cgroup=/a.service,unit=a.service"
        );
        assert_eq!(
            own("cgroup=/docker/1 k8s_pod_name=pmu-x container_id=1"),
            "cgroup=/docker/1,container_id=1"
        );
        let sum = "cgroup=shop web,namespace=shop,workload=web";
        assert_eq!(own(&format!("{target} exported_namespace=shop workload=web")), sum);
        assert_eq!(own("namespace=shop workload=web pod=pmu-x container=pmu"), sum);
    }
}
