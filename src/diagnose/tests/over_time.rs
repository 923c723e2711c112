//! The judgements that rest on statistics, on many draws of seeded noise.

use crate::derive::history::tests::{ALWAYS, CPU, counter, times};
use crate::derive::history::{Series, Stored};
use crate::derive::{History, Interval, Span};
use crate::diagnose::course::Course;
use crate::diagnose::{Change, Kind, Replica, Replicas, Usage};
use crate::model::Labels;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

const WINDOW: Span = Span { start: 0.0, end: 300.0 };

struct Noise(TestRng);

impl Noise {
    fn new() -> Noise {
        Noise(TestRng::deterministic_rng(RngAlgorithm::ChaCha))
    }

    /// About normal, around 1.
    fn factor(&mut self, deviation: f64) -> f64 {
        let uniform = |_| f64::from(self.0.next_u32()) / f64::from(u32::MAX);
        1.0 + deviation * ((0..12).map(uniform).sum::<f64>() - 6.0)
    }

    fn rates(&mut self, count: usize, mean: f64, deviation: f64) -> Vec<f64> {
        (0..count).map(|_| mean * self.factor(deviation)).collect()
    }
}

/// With one rate for each scrape.
fn at_rates(path: &str, event: &str, rates: &[f64]) -> Series {
    let total = |at: f64| 1.0 + 15.0 * rates[..(at / 15.0) as usize].iter().sum::<f64>();
    counter(path, event, &times(0.0, 15.0 * rates.len() as f64), total)
}

fn history(own: Vec<Series>, neighbours: Vec<Series>) -> History {
    History::new(Stored { own, neighbours, ..Stored::default() })
}

#[test]
fn noise_is_seldom_a_change_and_a_fifth_more_work_nearly_always_is() {
    let mut noise = Noise::new();
    let mut usage = |cores: f64| {
        let own = vec![at_rates("/a", CPU, &noise.rates(20, cores, 0.1))];
        Usage::of(&[history(own, Vec::new())], "/a", WINDOW, 15.0).unwrap()
    };
    let mut changes = |cores| {
        (0..200).filter(|_| !Change::between(&usage(1.0), &usage(cores)).changed.is_empty()).count()
    };
    let (false_ones, true_ones) = (changes(1.0), changes(1.2));
    assert!(false_ones <= 2 && true_ones >= 170, "{false_ones} and {true_ones} of 200");
}

fn replicas(ipcs: &[f64]) -> Replicas {
    let of_replica = |(n, ipc): (usize, &f64)| {
        let labels = Labels::from([("cgroup", format!("/{n}")), ("cpu_type", "zen4".into())]);
        let series =
            |(event, rate)| Series { labels: labels.clone(), ..at_rates("", event, &[rate]) };
        [(CPU, 1.0), ("cycles", 3e9), ("instructions", 3e9 * ipc)].map(series)
    };
    let sums = ipcs.iter().enumerate().flat_map(of_replica).collect();
    let interval = Interval::of_sums(sums, ALWAYS, |_| true).unwrap();
    Replicas::of(&Replica::all(&interval), interval.cgroups().unwrap())
}

#[test]
fn among_few_replicas_or_many_only_one_that_is_far_slower_stands_out() {
    let mut noise = Noise::new();
    for (count, draws) in [(3, 100), (10, 100), (1000, 2)] {
        for _ in 0..draws {
            let mut ipcs = noise.rates(count, 1.5, 0.03);
            assert!(replicas(&ipcs).outliers.is_empty(), "{ipcs:?}");
            ipcs[1] *= 0.6;
            let found = replicas(&ipcs).outliers;
            assert!(
                count == 3 && found.is_empty() || found.len() == 1 && found[0].path == "/1",
                "{ipcs:?}"
            );
        }
    }
}

#[test]
fn of_many_restless_neighbours_only_one_that_the_ipc_follows_is_suspected() {
    let mut noise = Noise::new();
    for is_followed in [false, true].repeat(10) {
        let loads = Vec::from_iter((0..30).map(|_| noise.rates(20, 2.0, 0.15)));
        let slowed = |load: &f64| noise.factor(0.02) * 3e9 / if is_followed { *load } else { 2.0 };
        let instructions = Vec::from_iter(loads[7].iter().map(slowed));
        let own = [("cycles", &[3e9; 20][..]), ("instructions", &instructions)];
        let own = own.map(|(event, rates)| at_rates("/a", event, rates));
        let others =
            loads.iter().enumerate().map(|(n, load)| at_rates(&format!("/{n}"), CPU, load));
        let mut outlier = replicas(&[0.5, 1.5, 1.5]).outliers.remove(0);
        outlier.find_suspect(&history(own.into(), others.collect()), "/a", ALWAYS);
        assert_eq!(outlier.suspect, is_followed.then(|| [("cgroup", "/7")].into()));
    }
}

#[test]
fn an_incident_goes_on_over_its_pauses_and_an_earlier_one_is_no_part_of_it() {
    let course = |marks: &str, start: f64| {
        let lost = Vec::from_iter(marks.chars().map(|mark| if mark == '#' { 0.6 } else { 0.02 }));
        let own = vec![
            at_rates("/a", CPU, &vec![0.4; lost.len()]),
            at_rates("/a", "io_wait_seconds", &lost),
        ];
        let judged = Span { start: 15.0 * start, end: 15.0 * (start + 6.0) };
        let course = Course::of(&history(own, Vec::new()), "/a", Kind::Io, judged, ALWAYS).unwrap();
        let step = |is_known: bool, at: f64| is_known.then_some(at / 15.0);
        (step(course.has_begun, course.incident.start), step(course.has_ended, course.incident.end))
    };
    assert_eq!(course("###.......##..#..##.....", 12.0), (Some(10.0), Some(19.0)));
    assert_eq!(course(".#..#..#..#..", 3.0), (None, None));
    assert_eq!(course("....########", 6.0), (Some(4.0), None));
}
