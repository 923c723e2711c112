//! How the parts around the collector fare.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Service {
    /// For each file that is saved but not in use, the cause. The key is the file's flag.
    pub reload_errors: BTreeMap<&'static str, String>,
    /// Present while OTLP is on.
    pub otlp: Option<OtlpState>,
    pub log_lines_dropped: u64,
}

#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct OtlpState {
    pub endpoint: String,
    pub protocol: String,
    pub failures: u64,
    /// Of the last push.
    pub error: Option<String>,
    pub warning: Option<String>,
}

#[derive(Debug)]
pub struct ProcessUsage {
    pub cpu_seconds: f64,
    pub start_time_seconds: f64,
    pub resident_bytes: u64,
    pub virtual_bytes: u64,
    pub open_descriptors: u64,
    pub max_descriptors: u64,
}
