use super::ratios::{Ratio, ScopeRatio, built_in};
use super::status::Scope;
use super::{Interval, Status};
use serde_json::{Value, json};

/// A status with one scope, which has the built-in ratios. `more` replaces or adds keys of the whole.
pub fn status(time: f64, events: &[&str], rows: Value, more: Value) -> Status {
    let event = |name: &&str| json!({"name": name, "counts_per_unit": 1, "status": "counting"});
    let bind = |ratio: &Ratio| {
        let position = |name: &String| events.iter().position(|event| event == name);
        let events = ratio.formula.names.iter().filter_map(position).collect();
        ScopeRatio { ratio: ratio.clone(), events, is_uneven: false }
    };
    let ratios = Vec::from_iter(built_in::made_of(events).map(bind));
    let events = Value::from_iter(events.iter().map(event));
    let scope = json!({"scope": "cgroup", "events": events, "ratios": ratios, "rows": rows});
    let mut status = json!({"time": time, "scopes": [scope]});
    status.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap_or_default());
    serde_json::from_value(status).unwrap()
}

fn row(path: &str, counts: Value) -> Value {
    json!({"labels": {"cgroup": path}, "counts": counts, "since": 1})
}

fn rises(first: &Status, second: &Status) -> Vec<Vec<Option<f64>>> {
    Interval::between(first, second).scopes.remove(0).rows.into_iter().map(|r| r.rises).collect()
}

#[test]
fn events_are_matched_by_name_and_only_a_new_row_starts_at_zero() {
    let first = status(10.0, &["a", "b"], json!([row("/x", json!([1, 20]))]), json!({}));
    let new = json!({"labels": {"cgroup": "/new"}, "counts": [3, 4], "since": 10.5});
    let rows = json!([row("/x", json!([25, 7])), row("/back", json!([9, 9])), new]);
    assert_eq!(
        rises(&first, &status(11.0, &["b", "c"], rows, json!({}))),
        [vec![Some(5.0), None], vec![None, None], vec![Some(3.0), Some(4.0)]]
    );
}

#[test]
fn a_withheld_total_gives_no_rise_unless_the_counters_are_new() {
    let mut first = status(10.0, &["a"], json!([row("/x", json!([null]))]), json!({}));
    let second = status(11.0, &["a"], json!([row("/x", json!([8]))]), json!({}));
    assert_eq!(rises(&first, &second), [[None]]);
    first.fill_in_zeros();
    assert_eq!(rises(&first, &second), [[Some(8.0)]]);
}

#[test]
fn the_steady_clock_wins_and_a_restart_gives_no_figure() {
    let at = |time, started, uptime, count| {
        let more = json!({"started": started, "uptime": uptime});
        status(time, &["a"], json!([row("/x", json!([count]))]), more)
    };
    assert_eq!(Interval::between(&at(900.0, 1, 5, 1), &at(20.0, 1, 7, 2)).seconds, 2.0);
    assert_eq!(rises(&at(10.0, 1, 9, 1), &at(20.0, 15, 5, 2)), [[None]]);
}

#[test]
fn ratios_are_the_exporters_as_far_as_this_release_can_work_them_out() {
    let events = ["cycles", "instructions"];
    let first = status(10.0, &events, json!([row("/x", json!([0, 0]))]), json!({}));
    let mut second = status(12.0, &events, json!([row("/x", json!([8, 12]))]), json!({}));
    let values = |second: &Status| {
        let scope = Interval::between(&first, second).scopes.remove(0);
        let names = scope.ratios.iter().map(|bound| bound.ratio.name.clone());
        Vec::from_iter(names.zip(scope.ratio_values(&scope.rows)))
    };
    assert_eq!(values(&second), [("ipc".to_owned(), Some(1.5))]);
    let ratio = |name, events, steps| {
        json!({"name": name, "title": "", "unit": "plain", "events": events, "steps": steps,
            "formula": "", "topdown": false, "workloads_only": false, "uneven": false})
    };
    let listed = json!([
        ratio("own", [1], json!([{"event": 0}, 1, "-"])),
        ratio("later_operator", [1], json!([{"event": 0}, 1, "pow"])),
        ratio("no_such_event", [7], json!([{"event": 0}])),
        ratio("no_such_name", [1], json!([{"event": 3}])),
    ]);
    let listed = json!({"scope": "", "events": [], "rows": [], "ratios": listed});
    second.scopes[0].ratios = serde_json::from_value::<Scope>(listed).unwrap().ratios;
    assert_eq!(values(&second), [("own".to_owned(), Some(5.0))]);
}

#[test]
fn a_sum_over_cpus_needs_all_of_them() {
    let of_cpu = |cpu, counts| json!({"labels": {"cgroup": "/x", "cpu": cpu}, "counts": counts});
    let first = status(1.0, &["a", "b"], json!([]), json!({}));
    let rows = json!([of_cpu("0", json!([1, 2])), of_cpu("1", json!([3, null]))]);
    let second = status(2.0, &["a", "b"], rows, json!({}));
    let scope = Interval::of_cgroups(&first, &second).scopes.remove(0);
    assert_eq!((scope.rows.len(), &scope.rows[0].rises[..]), (1, &[Some(4.0), None][..]));
}

#[test]
fn the_ratio_of_a_sum_is_that_of_the_cpus_that_have_all_its_events() {
    let of_cpu = |(cpu, counts)| json!({"labels": {"cgroup": "/x", "cpu": cpu}, "counts": counts});
    let rows = [("0", json!([1, 2])), ("1", json!([50, null])), ("2", json!([3, 8]))].map(of_cpu);
    let at = |time, rows| status(time, &["cycles", "instructions"], rows, json!({}));
    let scope = Interval::of_cgroups(&at(1.0, json!([])), &at(2.0, json!(rows))).scopes.remove(0);
    assert_eq!(scope.ratio_values(&scope.rows), [Some(2.5)]);
}

#[test]
fn what_is_not_measured_by_cpu_joins_the_sum_of_the_cpus() {
    let of_cpu = json!({"labels": {"cgroup": "/x", "cpu": "0"}, "counts": [1, null]});
    let rows = json!([{"labels": {"cgroup": "/x"}, "counts": [null, 7]}, of_cpu]);
    let at = |time, rows| status(time, &["a", "b"], rows, json!({}));
    let scope = Interval::of_cgroups(&at(1.0, json!([])), &at(2.0, rows)).scopes.remove(0);
    assert_eq!(scope.rows[0].rises, [Some(1.0), Some(7.0)]);
}

#[test]
fn a_partial_total_that_stands_still_gives_no_figure() {
    let at = |time, counts| {
        let mut status = status(time, &["a", "b"], json!([row("/x", counts)]), json!({}));
        status.scopes[0].events[0].status = "partial".into();
        status
    };
    let first = at(10.0, json!([5, 5]));
    assert_eq!(rises(&first, &at(11.0, json!([5, 5]))), [[None, Some(0.0)]]);
    assert_eq!(rises(&first, &at(11.0, json!([6, 5]))), [[Some(1.0), Some(0.0)]]);
}
