use std::collections::BTreeMap;

pub type Labels = BTreeMap<String, String>;

#[derive(Debug)]
pub struct Scrape(BTreeMap<(String, Labels), f64>);

impl Scrape {
    /// Fails on a series that stands twice.
    pub fn of(all: impl Iterator<Item = ((String, Labels), f64)>) -> Scrape {
        let mut samples = BTreeMap::new();
        for (series, value) in all {
            assert!(!samples.contains_key(&series), "duplicate series: {series:?}");
            samples.insert(series, value);
        }
        Scrape(samples)
    }

    pub fn parse(text: &str) -> Scrape {
        Scrape::of(text.lines().filter(|line| !line.starts_with('#')).map(|line| {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
            ((name.to_owned(), parse_labels(labels)), value.parse().unwrap())
        }))
    }

    pub fn samples(&self) -> &BTreeMap<(String, Labels), f64> {
        &self.0
    }

    /// As Prometheus stores it.
    pub fn without_empty_labels(self) -> Scrape {
        Scrape::of(self.0.into_iter().map(|((name, mut labels), value)| {
            labels.retain(|_, text| !text.is_empty());
            ((name, labels), value)
        }))
    }

    /// The series of a metric that have these labels, and maybe others.
    pub fn select(&self, metric: &str, labels: &[(&str, &str)]) -> Vec<(&Labels, f64)> {
        let has =
            |all: &Labels| labels.iter().all(|(k, v)| all.get(*k).is_some_and(|value| value == v));
        let matching = self.0.iter().filter(|((name, all), _)| name == metric && has(all));
        matching.map(|((_, labels), value)| (labels, *value)).collect()
    }

    #[track_caller]
    pub fn value(&self, metric: &str, labels: &[(&str, &str)]) -> f64 {
        match self.select(metric, labels)[..] {
            [(_, value)] => value,
            ref other => panic!("{} series for {metric} {labels:?} in {self:#?}", other.len()),
        }
    }

    pub fn label_values(&self, metric: &str, label: &str) -> Vec<&str> {
        self.select(metric, &[]).into_iter().map(|(labels, _)| labels[label].as_str()).collect()
    }

    pub fn status(&self, event: &str, scope: &str) -> &str {
        let series = self.select("pmu_event_status", &[("event", event), ("scope", scope)]);
        assert_eq!(series.len(), 1, "one status for {event} in {scope}");
        &series[0].0["status"]
    }

    /// Tracked, ended and dropped.
    pub fn cgroups(&self) -> [u32; 3] {
        ["tracked", "ended", "dropped"]
            .map(|s| self.value("pmu_exporter_cgroups", &[("state", s)]) as u32)
    }

    pub fn has_prefix(&self, prefix: &str) -> bool {
        self.0.keys().any(|(name, _)| name.starts_with(prefix))
    }

    /// Counters become their rise. Fails where one has gone down.
    pub fn since(&self, earlier: &Scrape) -> Scrape {
        let mut rises = self.0.clone();
        let rising = ["_total", "_seconds_bucket", "_seconds_sum", "_seconds_count"];
        let is_counter = |name: &str| rising.iter().any(|end| name.ends_with(end));
        for (series, value) in rises.iter_mut().filter(|((name, _), _)| is_counter(name)) {
            *value -= earlier.0.get(series).unwrap_or(&0.0);
            assert!(*value >= 0.0, "{series:?} went down by {value}");
        }
        Scrape(rises)
    }
}

fn parse_labels(mut text: &str) -> Labels {
    let mut labels = Labels::new();
    while let Some((name, rest)) = text.split_once("=\"") {
        let (mut value, mut chars) = (String::new(), rest.chars());
        loop {
            match chars.next().unwrap() {
                '"' => break,
                '\\' => value.extend(chars.next().map(|c| if c == 'n' { '\n' } else { c })),
                plain => value.push(plain),
            }
        }
        labels.insert(name.trim_start_matches(',').to_owned(), value);
        text = chars.as_str();
    }
    assert_eq!(text, "}");
    labels
}
