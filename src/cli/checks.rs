//! The outcome of one check of this host, as `doctor` and `check` report it.

use crate::model::Cause;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Fail,
    Warn,
    Skipped,
    Ok,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub result: Verdict,
    pub detail: String,
    pub remedy: Option<String>,
}

impl Check {
    pub fn new(
        name: &'static str,
        result: Verdict,
        detail: impl Into<String>,
        remedy: &str,
    ) -> Check {
        let remedy = Some(remedy.to_owned()).filter(|_| result < Verdict::Skipped);
        Check { name, result, detail: detail.into(), remedy }
    }

    pub fn ok(name: &'static str, detail: impl Into<String>) -> Check {
        Check::new(name, Verdict::Ok, detail, "")
    }

    pub fn warn(name: &'static str, detail: impl Into<String>, remedy: &str) -> Check {
        Check::new(name, Verdict::Warn, detail, remedy)
    }

    pub fn skipped(name: &'static str, detail: impl Into<String>) -> Check {
        Check::new(name, Verdict::Skipped, detail, "")
    }

    pub fn of_cause(name: &'static str, result: Verdict, subject: &str, cause: &Cause) -> Check {
        Check::new(name, result, format!("{subject}{cause}"), cause.remedy())
    }
}
