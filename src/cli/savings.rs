//! How many series a config would have with each of the settings that lower their number.

use crate::config::{AggregateConfig, Config};
use crate::model::{HostBy, MetricGroup};
use crate::source::Cost;
use serde::Serialize;

#[derive(Serialize)]
pub struct Saving {
    /// As it is written in the config, or in the scrape's URL.
    pub setting: String,
    pub series: usize,
    pub saved: usize,
}

/// `knows_topology` is false for another host, whose caches and NUMA nodes are not known.
pub fn savings(
    config: &Config,
    knows_topology: bool,
    cost: impl Fn(&Config) -> Cost,
) -> Vec<Saving> {
    let (now, mut all) = (cost(config), Vec::new());
    let has = |group| now.series_by_group.get(&group).copied().unwrap_or(0);
    for by in [HostBy::L3, HostBy::NumaNode, HostBy::Package, HostBy::Host] {
        if has(MetricGroup::Host) > 0
            && by > config.host.by
            && (knows_topology || by == HostBy::Host)
        {
            let mut changed = config.clone();
            changed.host.by = by;
            all.push((format!("host.by: {by}"), cost(&changed).series));
        }
    }
    let AggregateConfig { by, only } = &config.cgroups.aggregate;
    if now.cgroups > 0 && !only {
        let by =
            if by.is_empty() { vec!["namespace".into(), "workload".into()] } else { by.clone() };
        let setting = format!("cgroups.aggregate: {{by: [{}], only: true}}", by.join(", "));
        let mut changed = config.clone();
        changed.cgroups.aggregate = AggregateConfig { by, only: true };
        all.push((setting, cost(&changed).series));
    }
    let groups = now.series_by_group.iter().filter(|(_, series)| **series < now.series);
    all.extend(groups.map(|(group, series)| (format!("collect[]={group}"), *series)));
    let saving =
        |(setting, series)| Saving { setting, series, saved: now.series.saturating_sub(series) };
    all.into_iter().map(saving).collect()
}
