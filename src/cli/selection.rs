//! What `check` and `doctor` say about the cgroups that a config selects.

use super::checks::Check;
use crate::model::text::path_text;
use crate::source::inventory::Listing;
use procfs::{FromReadSI, KernelStats};
use std::path::Path;
use std::time::{Duration, Instant};

/// For so long the machine's work is watched. /proc/stat counts in hundredths of a second.
const SAMPLE: Duration = Duration::from_millis(300);
/// The remainder is too large if it has this share of the work, and keeps so many CPUs busy.
const LARGE_SHARE: f64 = 0.25;
const LARGE_CPUS: f64 = 0.2;
const MOST_LISTED: usize = 5;

pub fn review(listing: &Listing, procfs: &Path) -> [Check; 3] {
    [unmatched(listing), nesting(listing), remainder(listing, procfs)]
}

fn unmatched(listing: &Listing) -> Check {
    let (name, all) = ("selection", listing.unmatched());
    if all.is_empty() {
        return Check::ok(name, "each glob and pattern of the config matches a cgroup");
    }
    let listed = all
        .iter()
        .take(MOST_LISTED)
        .map(|(key, text)| format!("'{text}' in cgroups.{key} matches nothing"));
    let more =
        (all.len() > MOST_LISTED).then(|| format!("nor do {} more", all.len() - MOST_LISTED));
    let detail = Vec::from_iter(listed.chain(more)).join("; ");
    Check::warn(
        name,
        detail,
        "unless those cgroups come later, compare with their paths under cgroups.root",
    )
}

fn nesting(listing: &Listing) -> Check {
    let (name, all) = ("nesting", listing.counted_twice());
    let Some([inner, outer]) = all.first().map(|pair| pair.map(path_text)) else {
        return Check::ok(name, "no work is in the series of two cgroups");
    };
    let detail = format!(
        "selected cgroups are nested, so the work of {} of them is counted twice: {inner} is also in {outer}",
        all.len()
    );
    Check::warn(
        name,
        detail,
        "select one level, or use cgroups.also_include in place of include; or never sum both",
    )
}

fn remainder(listing: &Listing, procfs: &Path) -> Check {
    let name = "remainder";
    let sample = || Some((Instant::now(), busy_time(procfs)?, listing.cpu_times()?));
    let later = |first| {
        std::thread::sleep(SAMPLE);
        Some((first, sample()?))
    };
    let Some((before, after)) = sample().and_then(later) else {
        return Check::skipped(name, "it takes cgroup v2 and /proc/stat to tell who works");
    };
    let (split, busy) = (listing.split(&before.2, &after.2), after.1.saturating_sub(before.1));
    let [outside, busy] = [busy.saturating_sub(split.in_series), busy]
        .map(|time| time.div_duration_f64(after.0 - before.0));
    let detail = format!(
        "tasks keep {busy:.1} CPUs busy now, and {outside:.1} of that is in no cgroup's series"
    );
    if outside < LARGE_CPUS.max(LARGE_SHARE * busy) {
        return Check::ok(name, detail);
    }
    let busiest = split
        .busiest_outside
        .map(|path| format!("; the busiest cgroup without one is {}", path_text(&path)));
    let detail = format!(
        "{:.0}% of the work is unattributed, in the remainder: {detail}{}",
        100.0 * outside / busy,
        busiest.unwrap_or_default()
    );
    Check::warn(name, detail, "select the cgroups that do this work, with cgroups.also_include")
}

/// Of all tasks since boot, without interrupts.
fn busy_time(procfs: &Path) -> Option<Duration> {
    let stats = KernelStats::from_file(procfs.join("stat"), procfs::current_system_info()).ok()?;
    Some(stats.total.user_duration() + stats.total.nice_duration() + stats.total.system_duration())
}
