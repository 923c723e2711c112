//! The cost of a switch with hardware events, on `tests/rigs/x86-guest`. There an instruction takes a
//! nanosecond, so the figures are nearly the same on every run.

use crate::programs::{PerfStat, binary, rig};
use crate::report::{Table, Target, medians};
use std::collections::BTreeMap;
use std::path::PathBuf;
use test_support::*;

/// The arguments with which this program runs itself in the guest.
pub const INSIDE: &str = "inside-guest";
pub const SETS_INSIDE: &str = "sets-inside-guest";
const ROUND_TRIPS: u64 = 5000;
/// A burst that the budget has saved up for is lost in so many.
const BUDGETED_ROUND_TRIPS: u64 = 40_000;
/// What an access to a register takes: on bare metal, where a hypervisor traps it, and where two do.
const ACCESS_NS: [&str; 3] = ["30", "500", "2000"];
/// A name, the exporter's events, and perf's.
const CASES: [(&str, &str, &str); 3] = [
    (
        "four hardware events",
        "cycles, instructions, branches, branch-misses",
        "cycles,instructions,branches,branch-misses",
    ),
    (
        "set: topdown",
        "{set: topdown}",
        "{slots,topdown-retiring,topdown-bad-spec,topdown-fe-bound,topdown-be-bound}",
    ),
    (
        "the default events",
        "cycles, instructions, branch-misses, llc-misses, page-faults, context-switches, cpu-migrations, {set: time}",
        "cycles,instructions,branch-misses,cache-misses,page-faults,context-switches,cpu-migrations,task-clock",
    ),
];

pub fn switch(table: &mut Table) {
    if !cfg!(target_arch = "x86_64") {
        return eprintln!("SKIPPED: the guest needs an x86-64 machine");
    }
    let (files, peer) = ([(PerfStat::with_bpf(), "perf")], "perf's BPF counters");
    for access in ACCESS_NS {
        let output =
            in_guest(&["--kernel", "6.1", "--access-ns", access], &["/bench", INSIDE], &files);
        assert_eq!(output.lines().count(), CASES.len(), "{output}");
        for ((name, ..), line) in CASES.iter().zip(output.lines()) {
            let [budgeted, exact, perf]: [[f64; 2]; 3] = serde_json::from_str(line).unwrap();
            let work = format!("added to a switch, {name}, {access} ns for a register");
            table.compare(&work, "ns", budgeted[0], (peer, perf[0]), Target::Ratio(0.25));
            table.compare(
                "the same without a budget",
                "ns",
                exact[0],
                (peer, perf[0]),
                Target::None,
            );
            if name.contains("topdown") && access == ACCESS_NS[0] {
                let work = "register writes in that switch";
                table.compare(work, "", exact[1], (peer, perf[1]), Target::Figure(8.0));
            }
        }
    }
}

pub fn set_time(table: &mut Table) {
    if !cfg!(target_arch = "x86_64") {
        return;
    }
    // Under `batch` no wake-up preempts, so each switch has one, and the scheduler's own cost is steady.
    for (kernel, policy) in
        [("6.1", "other"), ("6.1", "batch"), ("6.12", "batch"), ("newest", "batch")]
    {
        let words = ["/chrt", &format!("--{policy}"), "0", "/bench", SETS_INSIDE];
        let output =
            in_guest(&["--kernel", kernel], &words, &[(find_program("chrt").unwrap(), "chrt")]);
        let [base, contention, time, handlers]: [[f64; 2]; 4] =
            serde_json::from_str(&output).unwrap();
        let base_of = ("five events", base[0]);
        let work =
            |set| format!("instructions that set: {set} adds to a switch, {kernel}, {policy}");
        let target = if policy == "other" { Target::Figure(400.0) } else { Target::None };
        table.compare(&work("contention"), "", contention[0] - base[0], base_of, target);
        table.compare(&work("time"), "", time[0] - base[0], base_of, Target::Figure(600.0));
        let work = "instructions that interrupt-time by name adds to a packet";
        table.compare(work, "", handlers[1] - time[1], ("a packet", time[1]), Target::None);
    }
}

/// What a command prints in the guest, where this program is `/bench`.
fn in_guest(options: &[&str], words: &[&str], files: &[(PathBuf, &str)]) -> String {
    let mut guest = command(rig("x86-guest"));
    guest.args(["--cpu", "sapphirerapids", "--cpus", "1", "--timeout", "900"]).args(options);
    let own = [(std::env::current_exe().unwrap(), "bench"), (binary(), "exporter")];
    for (file, name) in own.iter().chain(files) {
        guest.arg("--file").arg(format!("{}:/{name}", file.display()));
    }
    Outcome::of(guest.arg("--").args(words)).succeeded().stdout
}

/// Prints a line of JSON for each case.
pub fn measure_inside() {
    let parent = Cgroup::counted_by("bpf");
    let pair = ["a", "b"].map(|name| parent.child(name));
    let per_switch = |trips: u64| {
        let before = register_writes();
        let printed = finish(start_spin("pingpong", trips, 0, &[&pair[0], &pair[1]]));
        [printed.trim().parse().unwrap(), (register_writes() - before) / (2 * trips) as f64]
    };
    // The scheduler's own cost moves with the length of a run.
    let bare = BTreeMap::from([ROUND_TRIPS, BUDGETED_ROUND_TRIPS].map(|n| (n, per_switch(n))));
    let added = |n| Some(per_switch(n)).map(|[a, b]| [a - bare[&n][0], b - bare[&n][1]]);
    for (_, events, of_perf) in CASES {
        let by_exporter = |(keys, trips)| {
            let config = parent.config_selecting("['PATH/*']", events, keys);
            let exporter = Exporter::start_as(command("/exporter"), &config);
            let cost = added(trips);
            let counted = exporter.scrape();
            let statuses = counted.select("pmu_event_status", &[("scope", "host")]);
            assert!(statuses.iter().all(|(labels, _)| labels["status"] == "counting"));
            assert!(counted.has_prefix("pmu_coverage_cgroup"));
            cost
        };
        let [budgeted, exact] =
            [("", BUDGETED_ROUND_TRIPS), ("overhead_budget: off", ROUND_TRIPS)].map(by_exporter);
        let perf = PerfStat::start(Some("/perf".as_ref()), of_perf, &pair, 3000);
        println!("{}", serde_json::json!([budgeted, exact, added(ROUND_TRIPS)]));
        drop(perf);
    }
}

/// Prints what each config adds to a switch, and what a packet takes under it.
pub fn measure_sets_inside() {
    let parent = Cgroup::counted_by("bpf");
    let pair = ["a", "b"].map(|name| parent.child(name));
    let each = |work, cgroups: &[&Cgroup]| {
        finish(start_spin(work, ROUND_TRIPS, 0, cgroups)).trim().parse::<f64>().unwrap()
    };
    let per_switch = || medians(5, || [each("pingpong", &[&pair[0], &pair[1]])])[0];
    let bare = per_switch();
    let costs =
        ["", "{set: contention}", "{set: time}", "{set: time}, interrupt-time"].map(|more| {
            let events =
                format!("cycles, instructions, llc-misses, task-clock, context-switches, {more}");
            let config = parent.config_selecting("['PATH/*']", &events, "overhead_budget: off");
            let exporter = Exporter::start_as(command("/exporter"), &config);
            let cost = [per_switch() - bare, each("flood", &[])];
            assert_eq!(exporter.scrape().has_prefix("pmu_contention"), !more.is_empty());
            cost
        });
    println!("{}", serde_json::json!(costs));
}
