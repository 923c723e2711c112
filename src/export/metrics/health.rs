//! The exporter's own health.

use super::{Family, Kind, Series, Value};
use crate::model::{BpfErrors, Service, Snapshot};

pub fn families<'a>(snapshot: &Snapshot, service: &Service) -> [Family<'a>; 15] {
    let otlp_failures =
        service.otlp.as_ref().map(|otlp| Series::plain(Value::Whole(otlp.failures)));
    let build = Series::info([("version", env!("CARGO_PKG_VERSION"))]);
    let engine =
        snapshot.cgroups.as_ref().map(|c| Series::info([("engine", c.engine.to_string())]));
    let cgroups = by_state(snapshot.cgroups.as_ref().map(|cgroups| cgroups.by_state));
    let resctrl = by_state(snapshot.cgroups.as_ref().and_then(|cgroups| cgroups.resctrl));
    let bpf_errors = |pick: fn(BpfErrors) -> u64| {
        let bpf_errors = snapshot.cgroups.as_ref().and_then(|cgroups| cgroups.bpf_errors);
        bpf_errors.map(|bpf_errors| Series::plain(Value::Whole(pick(bpf_errors))))
    };
    let evicted = snapshot.cgroups.as_ref().map(|c| Series::plain(Value::Whole(c.evicted)));
    [
        Family::new(Kind::Gauge, "pmu_exporter_build_info", "The exporter's version.", [build]),
        Family::new(Kind::Gauge, "pmu_exporter_engine_info", "How cgroups are counted.", engine),
        Family::new(Kind::Gauge, "pmu_exporter_cgroups", "Selected cgroups, by state.", cgroups),
        Family::new(
            Kind::Counter,
            "pmu_exporter_cgroups_evicted",
            "Ended cgroups that lost their series before cgroups.retention had passed.",
            evicted,
        ),
        Family::single(
            Kind::Counter,
            "pmu_exporter_paused_seconds",
            "Time for which counters were closed, so that those of a new plan could be opened.",
            Value::Real(snapshot.paused.as_secs_f64()),
        )
        .in_unit("seconds"),
        Family::new(
            Kind::Counter,
            "pmu_exporter_bpf_map_full",
            "Times that a cgroup's counts found no room in the BPF map, and were left unattributed.",
            bpf_errors(|bpf_errors| bpf_errors.map_full),
        ),
        Family::new(
            Kind::Counter,
            "pmu_exporter_bpf_missed_switches",
            "Switches between cgroups that the kernel did not report, so that two turns were charged as one.",
            bpf_errors(|bpf_errors| bpf_errors.missed_switches),
        ),
        Family::new(
            Kind::Counter,
            "pmu_exporter_bpf_lost_waits",
            "Waits for a CPU of which a part could not be measured, and was left out.",
            bpf_errors(|bpf_errors| bpf_errors.lost_waits),
        ),
        Family::new(
            Kind::Counter,
            "pmu_exporter_bpf_evicted_pairs",
            "Times that a light pair of cgroups lost its wait to make room for another pair.",
            bpf_errors(|bpf_errors| bpf_errors.evicted_pairs),
        ),
        Family::new(
            Kind::Gauge,
            "pmu_exporter_resctrl_cgroups",
            "Counted cgroups that have threads, by whether resctrl monitors them.",
            resctrl,
        ),
        Family::single(
            Kind::Gauge,
            "pmu_exporter_read_duration_seconds",
            "How long this reading of the counters took.",
            Value::Real(snapshot.read_duration.as_secs_f64()),
        )
        .in_unit("seconds"),
        Family::single(
            Kind::Counter,
            "pmu_exporter_read_errors",
            "Groups that were found stopped or unreadable, and so closed to be opened anew.",
            Value::Whole(snapshot.read_errors),
        ),
        Family::single(
            Kind::Gauge,
            "pmu_exporter_config_last_reload_successful",
            "Whether the config and the web config that are saved are those in use.",
            Value::Whole(service.reload_errors.is_empty().into()),
        ),
        Family::new(
            Kind::Counter,
            "pmu_exporter_otlp_failures",
            "OTLP requests that failed, or of which the receiver rejected a part.",
            otlp_failures,
        ),
        Family::single(
            Kind::Counter,
            "pmu_exporter_log_lines_dropped",
            "Log lines that were dropped because stderr was full or closed.",
            Value::Whole(service.log_lines_dropped),
        ),
    ]
}

fn by_state<'a, State: ToString, const N: usize>(
    counts: Option<[(State, usize); N]>,
) -> Vec<Series<'a>> {
    let series = |(state, count): (State, usize)| {
        Series::labelled([("state", state.to_string())], Value::Whole(count as u64))
    };
    counts.into_iter().flatten().map(series).collect()
}
