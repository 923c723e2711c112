//! Made-up samples of a workload whose true rates are known.

use super::*;
use proptest::prelude::*;

pub const CPU: &str = "task_clock_seconds";
const WAIT: &str = "run_queue_wait_others_seconds";
pub const ALWAYS: Span = Span { start: -1e9, end: 1e9 };

/// Every 15 seconds.
pub fn times(first: f64, last: f64) -> Vec<f64> {
    (0..).map(|n| first + 15.0 * f64::from(n)).take_while(|&at| at <= last).collect()
}

pub fn counter(path: &str, event: &str, times: &[f64], total: impl Fn(f64) -> f64) -> Series {
    Series {
        scraper: Labels::default(),
        labels: [("cgroup", path)].into(),
        measure: Measure::Counter(event.into()),
        samples: times.iter().map(|&at| (at, total(at))).collect(),
    }
}

/// It runs for half of the time, and waits for a quarter. `age` is that of its totals.
fn steady(times: &[f64], age: impl Fn(f64) -> f64) -> Vec<Series> {
    let of = |(event, rate): (&str, f64)| counter("/a", event, times, |at| rate * age(at));
    [(CPU, 0.5), (WAIT, 0.25)].map(of).into()
}

fn history(own: Vec<Series>, scrapes: &[f64]) -> History {
    let scrapes =
        Vec::from_iter((!scrapes.is_empty()).then(|| (Labels::default(), scrapes.into())));
    History::new(Stored { own, scrapes, ..Stored::default() })
}

/// The seconds that it lasts, its CPU time and its wait.
fn figures(history: &History, start: f64, end: f64) -> Option<[f64; 3]> {
    let interval = history.interval(Span { start, end })?;
    let scope = interval.cgroups()?;
    let sum =
        |event| scope.rows.iter().map(|row| scope.figures(row).get(event)).sum::<Option<f64>>();
    Some([interval.seconds, sum(CPU)?, sum(WAIT)?])
}

#[test]
fn only_scrapes_in_the_window_are_used_and_a_gap_in_it_loses_nothing() {
    let scrapes = [times(0.0, 300.0), times(600.0, 900.0)].concat();
    let history = history(steady(&scrapes, |at| 1e4 + at), &scrapes);
    assert_eq!(figures(&history, 10.0, 100.0), Some([75.0, 37.5, 18.75]));
    assert_eq!(figures(&history, 200.0, 700.0), Some([480.0, 240.0, 120.0]));
    assert_eq!(history.unseen(Span { start: 200.0, end: 700.0 }), 0.0);
    assert_eq!(figures(&history, 310.0, 610.0), None);
    assert_eq!(figures(&history, 16.0, 44.0), None);
    assert_eq!(history.unseen(Span { start: 270.0, end: 570.0 }), 270.0);
}

#[test]
fn a_restart_is_left_out_even_of_a_total_that_is_not_seen_to_fall() {
    let scrapes = times(0.0, 300.0);
    let mut own = steady(&scrapes, |at| if at < 100.0 { 1e4 + at } else { at - 100.0 });
    own[1] = counter("/a", WAIT, &scrapes, |at| if at < 100.0 { 1.0 } else { at - 100.0 });
    let history = history(own, &scrapes);
    assert_eq!(figures(&history, 0.0, 300.0), Some([285.0, 142.5, 195.0]));
    assert_eq!(history.unseen(Span { start: 0.0, end: 300.0 }), 15.0);
}

#[test]
fn a_hold_at_zero_is_never_taken_for_sleep() {
    let (scrapes, age) = (times(0.0, 300.0), |at| if at < 130.0 { 0.0 } else { at - 90.0 });
    let held = history(steady(&times(105.0, 300.0), age), &scrapes);
    assert_eq!(figures(&held, 0.0, 125.0), Some([30.0, 15.0, 7.5]));
    assert_eq!(figures(&held, 0.0, 150.0), Some([60.0, 30.0, 15.0]));
    assert_eq!(held.unseen(Span { start: 0.0, end: 300.0 }), 0.0);
    let still_held = history(steady(&times(105.0, 125.0), age), &scrapes);
    assert_eq!(figures(&still_held, 0.0, 125.0), None);
    assert_eq!(
        figures(&history(steady(&times(105.0, 225.0), |_| 0.0), &scrapes), 0.0, 300.0),
        None
    );
    // The exporter may have been counting for any time before its first scrape.
    let at_start = history(steady(&times(105.0, 300.0), age), &times(105.0, 300.0));
    assert_eq!(figures(&at_start, 0.0, 300.0), Some([165.0, 82.5, 41.25]));
    let idle = history(steady(&scrapes, |_| 0.0), &scrapes);
    assert_eq!(figures(&idle, 100.0, 300.0), Some([165.0, 0.0, 0.0]));
}

#[test]
fn a_first_total_counts_only_if_it_is_known_to_be_new() {
    let (scrapes, own) = (times(0.0, 300.0), times(105.0, 300.0));
    let new = history(steady(&own, |at| at - 90.0), &scrapes);
    assert_eq!(figures(&new, 0.0, 300.0), Some([210.0, 105.0, 52.5]));
    assert!(!new.lacks_a_start(ALWAYS));
    let old = history(steady(&own, |at| at + 1e4), &scrapes);
    assert_eq!(figures(&old, 0.0, 300.0), Some([195.0, 97.5, 48.75]));
    assert!(old.lacks_a_start(ALWAYS));
    // The server itself has only just begun.
    assert_eq!(
        figures(&history(steady(&own, |at| at - 90.0), &own), 0.0, 300.0).unwrap()[0],
        195.0
    );
}

#[test]
fn a_pair_that_gets_a_series_does_not_bring_its_earlier_wait() {
    let scrapes = times(0.0, 300.0);
    let waited = |earlier: f64| {
        let pair = Series {
            labels: [("cgroup", "/a"), ("behind_cgroup", "/b")].into(),
            measure: Measure::Pair,
            ..counter("", "", &times(150.0, 300.0), |at| earlier + 0.25 * (at - 135.0))
        };
        let own = [steady(&scrapes, |at| 1e4 + at), vec![pair]].concat();
        history(own, &scrapes).interval(ALWAYS).unwrap().waits[0].seconds
    };
    assert_eq!([waited(0.0), waited(50.0)], [41.25, 37.5]);
}

#[test]
fn a_pair_that_is_still_held_at_zero_is_told_of() {
    let scrapes = times(0.0, 300.0);
    let is_held = |total: f64| {
        let labels = [("cgroup", "/a"), ("behind_cgroup", "/b")].into();
        let samples = vec![(270.0, 0.0), (285.0, 0.0), (300.0, total)];
        let pair = Series { scraper: Labels::default(), labels, measure: Measure::Pair, samples };
        history([steady(&scrapes, |at| 1e4 + at), vec![pair]].concat(), &scrapes)
            .has_held_pair(ALWAYS)
    };
    assert_eq!([is_held(0.0), is_held(9.0)], [true, false]);
}

#[test]
fn the_series_that_an_ended_cgroup_leaves_do_not_lengthen_its_time() {
    let scrapes = times(0.0, 600.0);
    let weight = counter("/a", "", &times(0.0, 90.0), |_| 100.0);
    let weight = Series { measure: Measure::Gauge("cpu_weight".into()), ..weight };
    let history =
        history([steady(&scrapes, |at| 1e4 + at.min(100.0)), vec![weight]].concat(), &scrapes);
    assert_eq!(figures(&history, 0.0, 600.0), Some([105.0, 50.0, 25.0]));
    assert_eq!(figures(&history, 300.0, 600.0), None);
}

proptest! {
    #![proptest_config(crate::testing::seeded())]

    /// Under their own labels, or in one series.
    #[test]
    fn two_servers_with_gaps_and_skewed_clocks_give_the_true_rates_over_a_restart(
        lag in 0.5..14.5,
        skew in -20.0..20.0f64,
        gaps in [0.0..900.0, 0.0..900.0],
        restart in 100.0..800.0,
        is_merged: bool,
    ) {
        let age = |at: f64| if at < restart { 1e5 + at } else { at - restart };
        // In one series, only the skew that a clock daemon leaves can be told from work.
        let skew = if is_merged { skew / 20.0 } else { skew };
        let of_server = |(name, lag, skew, gap): (&'static str, f64, f64, f64)| {
            let mut scrapes = times(lag, 900.0);
            scrapes.retain(|at| !(gap..gap + 200.0).contains(at));
            let scraper = Labels::from([("replica", if is_merged { "" } else { name })]);
            let own = steady(&scrapes, |at| age(at + skew).max(0.0)).into_iter();
            own.map(move |series| Series { scraper: scraper.clone(), ..series })
        };
        let own = [("a", 0.0, 0.0, gaps[0]), ("b", lag, skew, gaps[1])].into_iter().flat_map(of_server);
        let [seconds, cpu_time, wait] = figures(&history(own.collect(), &[]), 0.0, 900.0).unwrap();
        prop_assert!((600.0..=900.0).contains(&seconds), "{seconds}");
        prop_assert!((cpu_time / seconds - 0.5).abs() < 0.005, "{cpu_time} in {seconds}");
        prop_assert!((wait / cpu_time - 0.5).abs() < 1e-9);
    }
}
