//! Events whose counters are in more than one group of a PMU.

use super::{Member, Plan};
use crate::catalog::is_metric;
use crate::model::{Encoding, Term};
use std::collections::BTreeSet;
use std::sync::Arc;

impl Member {
    /// A member for each term of its formula, in a bundle of its own from `first_bundle` on.
    pub fn into_terms(mut self, first_bundle: usize) -> Vec<Member> {
        let terms = self.encoding.terms.len();
        self.encoding.depart(&format!(
            "its {terms} native events do not fit in one group, so it joins estimates from different moments"
        ));
        let whole = Arc::new(self.encoding.clone());
        let member = |(term, bundle): (&Term, usize)| {
            let leader = whole.leader.filter(|_| is_metric(term.attr.config[0]));
            let encoding = Encoding { leader, ..Encoding::single(term.clone()) };
            Member { bundle, encoding, term_of: Some(whole.clone()), ..self }
        };
        whole.terms.iter().zip(first_bundle..).map(member).collect()
    }
}

impl Plan {
    /// Once some of an event's groups are refused, what is left must still have each of its terms,
    /// and all on the same CPUs. The event already has the cause of that refusal.
    pub fn drop_incomplete_events(&mut self) {
        let members = self.groups.iter().flat_map(|g| g.members.iter().map(move |m| (g, m)));
        let refused = members.filter(|(_, member)| self.events[member.event].refusal.is_some());
        for (event, pmu) in BTreeSet::from_iter(refused.map(|(g, m)| (m.event, g.pmu.clone()))) {
            let widest = self.groups_of(event, &pmu).max_by_key(|group| group.cpus.iter().count());
            let cpus = widest.map(|group| group.cpus.clone()).unwrap_or_default();
            let kept = self.groups_of(event, &pmu).filter(|group| group.cpus == cpus);
            let kept = kept.flat_map(|group| &group.members).filter(|m| m.event == event);
            let kept = Vec::from_iter(kept);
            let is_counted = |attr| kept.iter().any(|m| m.encoding.attrs().any(|own| own == attr));
            let is_whole = kept[0].whole().terms.iter().all(|term| is_counted(term.attr));
            for group in self.groups.iter_mut().filter(|group| group.pmu == pmu) {
                let stays = is_whole && group.cpus == cpus;
                group.members.retain(|member| stays || member.event != event);
            }
        }
        self.groups.retain(|group| !group.members.is_empty());
    }
}
