use super::{Process, agent, command};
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

    /// The first sample's value.
    pub fn query(&self, expression: &str) -> Option<f64> {
        let request =
            agent().get(format!("http://{}/api/v1/query", self.address)).query("query", expression);
        let body = request.call().ok()?.body_mut().read_to_string().ok()?;
        let answer: serde_json::Value = serde_json::from_str(&body).ok()?;
        answer["data"]["result"][0]["value"][1].as_str()?.parse().ok()
    }
}
