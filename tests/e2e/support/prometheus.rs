use super::{Process, Scrape, agent, command, wait_for};
use std::path::Path;

pub struct Prometheus {
    address: String,
    _process: Process,
}

impl Prometheus {
    /// `more` are further keys of the job.
    pub fn scraping(program: impl AsRef<Path>, target: &str, more: &str) -> Prometheus {
        let mut prometheus = command(program);
        prometheus.args([
            "--config.file=config.yaml",
            "--storage.tsdb.path=data",
            "--web.listen-address=127.0.0.1:0",
        ]);
        let job = format!(
            "{{job_name: pmu, scrape_interval: 500ms, static_configs: [targets: ['{target}']], {more}}}"
        );
        let mut process = Process::start(prometheus, &format!("scrape_configs: [{job}]"));
        Prometheus { address: process.logged_address("Listening on"), _process: process }
    }

    fn result(&self, expression: &str) -> Option<serde_json::Value> {
        let request =
            agent().get(format!("http://{}/api/v1/query", self.address)).query("query", expression);
        let body = request.call().ok()?.body_mut().read_to_string().ok()?;
        Some(serde_json::from_str::<serde_json::Value>(&body).ok()?["data"]["result"].take())
    }

    /// The first sample's value.
    pub fn query(&self, expression: &str) -> Option<f64> {
        self.result(expression)?[0]["value"][1].as_str()?.parse().ok()
    }

    /// All samples, under an empty name.
    pub fn query_all(&self, expression: &str) -> Scrape {
        let result = self.result(expression).unwrap();
        Scrape::of(result.as_array().expect(expression).iter().map(|sample| {
            let labels = serde_json::from_value(sample["metric"].clone()).unwrap();
            ((String::new(), labels), sample["value"][1].as_str().unwrap().parse().unwrap())
        }))
    }

    /// Returns once it has stored so many more scrapes.
    pub fn wait_for_scrapes(&self, count: u32) {
        let stored = || self.query("count_over_time(up[1h])").unwrap_or(0.0);
        let wanted = stored() + f64::from(count);
        wait_for("Prometheus to scrape", || (stored() >= wanted).then_some(()));
    }
}
