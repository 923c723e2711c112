//! Finds the series that a cgroup id belongs to. Pure.

use crate::host::perf::bpf::Charges;
use crate::source::inventory::{Inventory, KnownCgroup};
use crate::store::{SeriesId, Subject, Writer};

#[derive(Clone, Copy)]
pub struct Lineage<'a> {
    pub inventory: &'a Inventory,
    pub charges: &'a Charges,
}

impl<'a> Lineage<'a> {
    /// The cgroup and its ancestors, as far as the inventory has them; the innermost first.
    pub fn known(self, cgroup: u64) -> impl Iterator<Item = &'a KnownCgroup> {
        // The parent is looked up only when it is asked for, which most callers do not.
        let mut last = None;
        let ids = std::iter::from_fn(move || {
            last = Some(last.map_or(Some(cgroup), |id| self.parent(id))?);
            last
        });
        ids.filter_map(move |id| self.inventory.get(id))
    }

    fn parent(self, id: u64) -> Option<u64> {
        match self.inventory.get(id).map(|known| known.cgroup.parent_id) {
            // The configured root: nothing above it has a series.
            Some(None) => None,
            Some(Some(parent)) if self.inventory.get(parent).is_some() => Some(parent),
            _ => self.charges.parent_of(id).filter(|&parent| parent != 0),
        }
    }

    /// Those whose series hold the cgroup's work; the innermost first.
    pub fn holders(
        self,
        cgroup: u64,
        store: &Writer,
    ) -> impl Iterator<Item = (SeriesId, &'a KnownCgroup)> {
        let with_series = self.known(cgroup).filter_map(|known| Some((known.series?, known)));
        let most = if self.inventory.is_recursive() { usize::MAX } else { 1 };
        with_series.filter(|(series, _)| store.has(Subject::Cgroup(*series))).take(most)
    }
}
