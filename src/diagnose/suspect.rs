//! Looks for the neighbour that takes the most of the cache and the memory bus.

use super::Case;
use super::finding::Evidence;
use super::thresholds::SUSPECT_SHARE;
use crate::derive::Row;
use std::collections::HashSet;
use std::path::Path;

pub const TRAFFIC: &str = "memory_traffic_bytes";
pub const OCCUPANCY: &str = "llc_occupancy_bytes";

/// The best measure that is counted, and the neighbour that stands out by it, with its share.
pub type Suspicion<'a> = (&'static str, Option<(&'a Row, f64)>);

/// Nobody is suspected unless memory could be what slows the target.
pub fn suspicion<'a>(case: &Case<'a>, evidence: &[&Evidence]) -> Option<Suspicion<'a>> {
    // Where the misses are counted, it is for them to say whether a fall in IPC is the cache's.
    let has_misses = evidence.iter().any(|evidence| matches!(evidence, Evidence::Misses(_)));
    let mut signs =
        evidence.iter().filter(|sign| !(has_misses && matches!(sign, Evidence::Ipc(_))));
    signs.find(|sign| sign.could_be_memory() && !case.context.lacks_neighbours)?;
    let Case { target, interval, .. } = case;
    let counted = |event| Some((event, target.rises.get(event)?));
    let (event, own) = counted(TRAFFIC).or(counted("llc_misses"))?;
    let is_neighbour = |row: &&Row| !target.contains(row.path()) && !target.is_inside(row.path());
    let column = target.cgroups.position(event)?;
    let amount = |row: &'a Row| Some((row, row.rises[column]?));
    let mut amounts =
        Vec::from_iter(target.cgroups.rows.iter().filter(is_neighbour).filter_map(amount));
    // Of nested series that include each other, the innermost say most.
    let outer = amounts.iter().flat_map(|&(row, _)| Path::new(row.path()).ancestors().skip(1));
    let outer: HashSet<_> = outer.filter(|_| interval.series_include_inner).collect();
    amounts.retain(|(row, _)| !outer.contains(Path::new(row.path())));
    let all = own + amounts.iter().map(|(_, amount)| amount).sum::<f64>();
    let heaviest = amounts.into_iter().max_by(|a, b| a.1.total_cmp(&b.1));
    let heavy = heaviest.filter(|&(_, amount)| amount > own && amount >= SUSPECT_SHARE * all);
    Some((event, heavy.map(|(row, amount)| (row, amount / all))))
}
