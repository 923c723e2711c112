//! Finds the series that a cgroup id belongs to. Pure.

use crate::inventory::{Inventory, KnownCgroup};
use crate::perf::bpf::Charges;
use crate::store::{SeriesId, Subject, Writer};
use std::sync::Once;

/// The program records this many ancestors of a cgroup. A shorter chain ends early only in a full map.
const RECORDED_ANCESTORS: usize = 64;

#[derive(Clone, Copy)]
pub struct Lineage<'a> {
    pub inventory: &'a Inventory,
    pub charges: &'a Charges,
}

impl<'a> Lineage<'a> {
    /// The cgroup and its ancestors, as far as the inventory has them; the innermost first.
    pub fn known(self, cgroup: u64) -> impl Iterator<Item = &'a KnownCgroup> {
        // The parent is looked up only when it is asked for, which most callers do not.
        let (mut id, mut levels) = (cgroup, 0);
        let ids = std::iter::from_fn(move || {
            id = if levels == 0 { cgroup } else { self.parent(id, levels)? };
            levels += 1;
            Some(id)
        });
        ids.filter_map(move |id| self.inventory.get(id))
    }

    fn parent(self, id: u64, levels: usize) -> Option<u64> {
        match self.inventory.get(id).map(|known| known.cgroup.parent_id) {
            // The configured root: nothing above it has a series.
            Some(None) => None,
            Some(Some(parent)) if self.inventory.get(parent).is_some() => Some(parent),
            _ => {
                static TOO_DEEP: Once = Once::new();
                let recorded = self.charges.parent_of(id);
                if recorded.is_none() && levels > RECORDED_ANCESTORS + 1 {
                    TOO_DEEP.call_once(|| {
                        tracing::warn!("work more than 1,088 cgroups deep is unattributed")
                    });
                }
                recorded.filter(|&parent| parent != 0)
            }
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
