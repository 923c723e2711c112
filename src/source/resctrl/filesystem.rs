//! Reads and writes the resctrl filesystem. It writes only to monitoring groups, so the kernel
//! refuses whatever would change a task's allocation.

use super::Feature;
use crate::model::CpuList;
use foldhash::HashMap;
use procfs::process::Process;
use rustix::thread::{CpuSet, Pid, sched_getaffinity};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const NAME_START: &str = "pmu-exporter-";

/// The groups that a thread is in.
#[derive(Clone)]
pub struct Placement {
    pub control: Arc<Path>,
    pub monitoring: Option<Arc<Path>>,
}

/// One of ours. It is removed when dropped, and its threads then fall back to its control group.
pub struct MonitoringGroup {
    pub control: Arc<Path>,
    pub directory: PathBuf,
    /// By cache domain and event, where the last reading gave a number.
    totals: HashMap<(OsString, Feature), u64>,
}

/// The start of the names of a running process's groups. Its start time tells it from a later one.
pub fn prefix_of(pid: i32) -> Option<String> {
    let stat = Process::new(pid).and_then(|process| process.stat()).ok()?;
    (stat.state != 'Z').then(|| format!("{NAME_START}{pid}-{}-", stat.starttime))
}

pub fn subdirectories(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = directory.read_dir().into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|e| e.path())
}

/// The root comes first.
fn control_groups(root: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let others = subdirectories(root).filter(|path| path.join("tasks").exists());
    [root.to_owned()].into_iter().chain(others)
}

pub fn read_threads(file: &Path) -> Vec<u32> {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    // Writing 0 would move the exporter's own thread.
    text.lines().filter_map(|line| line.parse().ok()).filter(|&thread| thread > 0).collect()
}

pub fn placements(root: &Path) -> HashMap<u32, Placement> {
    let (mut all, mut owners_of_cpus) = (HashMap::<u32, Placement>::default(), Vec::new());
    for control in control_groups(root).map(Arc::<Path>::from) {
        let monitoring = subdirectories(&control.join("mon_groups")).map(Arc::<Path>::from);
        for monitoring in [None].into_iter().chain(monitoring.map(Some)) {
            let group = monitoring.as_ref().unwrap_or(&control);
            let threads = read_threads(&group.join("tasks"));
            let cpus = std::fs::read_to_string(group.join("cpus_list")).unwrap_or_default();
            let cpus =
                cpus.trim().parse::<CpuList>().ok().filter(|c| **group != *root && !c.is_empty());
            owners_of_cpus.extend(cpus.map(|cpus| (group.clone(), cpus)));
            let placement = Placement { control: control.clone(), monitoring };
            all.extend(threads.into_iter().map(|thread| (thread, placement.clone())));
        }
    }
    // A group that owns a CPU has the root group's threads while they run there, unless we take them.
    for (group, cpus) in owners_of_cpus {
        for (&thread, placement) in all.iter_mut().filter(|(_, placed)| *placed.control == *root) {
            let allowed = sched_getaffinity(Pid::from_raw(thread as i32)).unwrap_or_default();
            if cpus
                .iter()
                .any(|cpu| cpu as usize >= CpuSet::MAX_CPU || allowed.is_set(cpu as usize))
            {
                placement.monitoring = Some(group.clone());
            }
        }
    }
    all
}

/// Removes the groups of exporters that have crashed, and returns how many there were.
pub fn remove_abandoned(root: &Path) -> usize {
    let is_abandoned = |group: &PathBuf| {
        let name = group.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let numbers =
            name.strip_prefix(NAME_START).map(|rest| rest.split('-').map(str::parse::<u64>));
        let numbers = numbers.and_then(|numbers| numbers.collect::<Result<Vec<_>, _>>().ok());
        matches!(numbers.as_deref(), Some(&[pid, _, _])
            if !prefix_of(pid as i32).is_some_and(|prefix| name.starts_with(&prefix)))
    };
    let groups =
        control_groups(root).flat_map(|control| subdirectories(&control.join("mon_groups")));
    groups.filter(is_abandoned).filter(|group| std::fs::remove_dir(group).is_ok()).count()
}

impl MonitoringGroup {
    pub fn create(control: &Arc<Path>, name: &str) -> io::Result<MonitoringGroup> {
        let directory = control.join("mon_groups").join(name);
        std::fs::create_dir(&directory)?;
        let mut group =
            MonitoringGroup { control: control.clone(), directory, totals: HashMap::default() };
        // The monitoring id may come with what its last user counted.
        [Feature::Traffic, Feature::LocalTraffic]
            .into_iter()
            .for_each(|event| _ = group.read(event));
        Ok(group)
    }

    /// A thread that has ended is no error.
    pub fn add_thread(&self, thread: u32) -> io::Result<()> {
        let mut tasks = std::fs::File::options().write(true).open(self.directory.join("tasks"))?;
        match tasks.write_all(thread.to_string().as_bytes()) {
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(()),
            outcome => outcome,
        }
    }

    /// The sum over the cache domains: the occupancy now, or the traffic since the last call. With
    /// it comes what a domain has given in place of a number, such as `Unavailable`.
    pub fn read(&mut self, event: Feature) -> (u64, Option<String>) {
        let (mut sum, mut fault, mut has_domain) = (0, None, false);
        for domain in subdirectories(&self.directory.join("mon_data")) {
            let name = domain.file_name().unwrap_or_default();
            if !name.as_encoded_bytes().starts_with(b"mon_L3_") {
                continue;
            }
            has_domain = true;
            let key = (name.to_owned(), event);
            let text = std::fs::read_to_string(domain.join(event.file()))
                .unwrap_or_else(|e| e.to_string());
            match text.trim().parse::<u64>() {
                Ok(level) if event == Feature::Occupancy => sum += level,
                Ok(total) => {
                    sum +=
                        self.totals.insert(key, total).map_or(0, |last| total.saturating_sub(last))
                }
                // AMD's counter starts anew after that, so the next number is only a new base.
                Err(_) => {
                    self.totals.remove(&key);
                    fault = Some(text.trim().to_owned());
                }
            }
        }
        (sum, fault.or((!has_domain).then(|| "nothing".into())))
    }
}

impl Drop for MonitoringGroup {
    fn drop(&mut self) {
        std::fs::remove_dir(&self.directory).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn domains_are_summed_and_a_word_in_place_of_a_number_is_not_0() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("mon_groups")).unwrap();
        let mut group = MonitoringGroup::create(&root.path().into(), "g").unwrap();
        let mut read = |event: Feature, texts: [&str; 3]| {
            for (domain, text) in ["mon_L3_00", "mon_L3_01", "mon_PERF_PKG_00"].iter().zip(texts) {
                let domain = group.directory.join("mon_data").join(domain);
                std::fs::create_dir_all(&domain).unwrap();
                std::fs::write(domain.join(event.file()), format!("{text}\n")).unwrap();
            }
            group.read(event)
        };
        assert_eq!(read(Feature::Occupancy, ["5", "6", "100"]), (11, None));
        assert_eq!(read(Feature::Traffic, ["100", "1000", "0"]), (0, None));
        assert_eq!(read(Feature::Traffic, ["110", "1002", "9"]), (12, None));
        for word in ["Unavailable", "Unassigned", "Error"] {
            assert_eq!(read(Feature::Traffic, ["110", word, "9"]), (0, Some(word.into())));
        }
        assert_eq!(read(Feature::Traffic, ["111", "99999", "9"]), (1, None), "a new base");
        assert_eq!(read(Feature::Traffic, ["3", "100000", "9"]), (1, None), "a total that fell");
    }
}
