//! Packs bundles of counters into as few groups as fit.

use super::{Member, attrs_of};
use crate::catalog::{Core, Demand};
use crate::model::{Attr, Cause, CompactSort, CounterKind};

/// After these, the best packing that has turned up is taken.
const SEARCH_STEPS: usize = 20_000;

/// The hardware counters of some events, each once.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    attrs: Vec<Attr>,
    demands: Vec<Demand>,
}

impl Needs {
    pub fn of(core: &Core, members: &[Member]) -> Needs {
        let attrs = attrs_of(members.iter().filter(|member| member.is_hardware()));
        Needs { demands: attrs.iter().map(|attr| core.demand(attr)).collect(), attrs }
    }

    pub fn is_empty(&self) -> bool {
        self.attrs.is_empty()
    }

    pub fn demands(&self) -> &[Demand] {
        &self.demands
    }

    /// What both need in one group, where they share a counter for the same native event.
    pub fn with(&self, other: &Needs) -> Needs {
        let mut both = self.clone();
        let new =
            other.attrs.iter().zip(&other.demands).filter(|(attr, _)| !self.attrs.contains(attr));
        for (attr, demand) in new {
            both.attrs.push(*attr);
            both.demands.push(*demand);
        }
        both
    }

    pub fn fit(&self, core: &Core) -> bool {
        core.counters.fit(&self.demands)
    }

    /// Why they do not fit.
    pub fn explain(&self, core: &Core, is_group: bool) -> Cause {
        let needed: usize = self.demands.iter().map(|demand| 1 + usize::from(demand.is_pair)).sum();
        let [general, fixed] =
            [CounterKind::General, CounterKind::Fixed].map(|k| core.counters.free(k));
        let (what, remedy) = match is_group {
            true => ("its group", "split the group"),
            false => ("it", "count its native events one by one"),
        };
        let limited = if needed <= general as usize {
            ", or registers, that only some events can use"
        } else {
            ""
        };
        let watchdog = match core.counters.without_watchdog().fit(&self.demands) {
            true => ", or set kernel.nmi_watchdog to 0",
            false => "",
        };
        let shortage = format!(
            "{what} needs {needed} counters{limited}, and {} has {general} general and {fixed} fixed ones free",
            core.name
        );
        Cause::TooFewCounters { shortage, remedy: format!("{remedy}{watchdog}") }
    }
}

struct Search<'a> {
    core: &'a Core,
    bundles: &'a [Needs],
    groups: Vec<(Needs, Vec<usize>)>,
    best: Option<Vec<Vec<usize>>>,
    steps: usize,
}

/// The indexes of the bundles in each group. Every bundle must fit by itself.
pub fn pack(bundles: &[Needs], core: &Core) -> Vec<Vec<usize>> {
    // The largest and the choosiest first.
    let choices = |needs: &Needs| needs.demands.iter().map(|d| d.counters.count_ones()).min();
    let mut order: Vec<_> = (0..bundles.len()).collect();
    order.order_by_key(|&n| (std::cmp::Reverse(bundles[n].attrs.len()), choices(&bundles[n])));
    let mut search = Search { core, bundles, groups: Vec::new(), best: None, steps: 0 };
    search.place(&order);
    search.best.unwrap_or_default()
}

impl Search<'_> {
    fn place(&mut self, remaining: &[usize]) {
        self.steps += self.groups.len() + 1;
        if self
            .best
            .as_ref()
            .is_some_and(|best| self.groups.len() >= best.len() || self.steps > SEARCH_STEPS)
        {
            return;
        }
        let Some((&next, rest)) = remaining.split_first() else {
            self.best = Some(self.groups.iter().map(|(_, bundles)| bundles.clone()).collect());
            return;
        };
        let bundle = &self.bundles[next];
        let mut options: Vec<_> = (self.groups.iter().enumerate())
            .map(|(index, (needs, _))| (index, needs.with(bundle)))
            .filter(|(_, joined)| joined.fit(self.core))
            .collect();
        // A group that has some of its native events goes first; one that has all is the only option.
        let added = |(index, joined): &(usize, Needs)| {
            joined.attrs.len() - self.groups[*index].0.attrs.len()
        };
        options.order_by_key(added);
        let is_free = options.first().is_some_and(|best| added(best) == 0);
        options.truncate(if is_free { 1 } else { usize::MAX });
        for (index, joined) in options {
            let before = std::mem::replace(&mut self.groups[index].0, joined);
            self.groups[index].1.push(next);
            self.place(rest);
            self.groups[index].1.pop();
            self.groups[index].0 = before;
        }
        if !is_free {
            self.groups.push((bundle.clone(), vec![next]));
            self.place(rest);
            self.groups.pop();
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::Fixture;

    #[test]
    fn the_watchdog_is_blamed_only_where_its_counter_would_do() {
        let refusal = |group: &str| {
            let config = format!("events: [{{group: [{group}]}}]");
            let plan = Fixture::skylake().with_watchdog().plan(&config).unwrap();
            format!("{:?}", plan.events[0].refusal.as_ref().unwrap())
        };
        // It holds the fixed counter for cycles, and none of the four general ones.
        assert!(refusal("cycles, r1, r2, r3, r4").contains("nmi_watchdog"));
        let five = refusal("r1, r2, r3, r4, r5");
        assert!(five.contains("split the group") && !five.contains("watchdog"), "{five}");
    }
}
