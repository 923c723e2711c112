//! Why resctrl does not measure, and what the operator can do about it.

use super::Feature;
use crate::model::{Cause, OsError, Status};
use std::path::Path;

fn cause(status: Status, problem: impl Into<String>, remedy: &'static str) -> Cause {
    Cause::OfSource { status, problem: problem.into(), remedy }
}

pub fn not_mounted(root: &Path) -> Cause {
    let remedy = "on a CPU that has it, run `mount -t resctrl resctrl /sys/fs/resctrl` (Helm: --set resctrl=true), and reload";
    cause(Status::Unsupported, format!("resctrl is not mounted at {}", root.display()), remedy)
}

pub fn unwritable(root: &Path, error: OsError) -> Cause {
    let is_denied = matches!(error.0, libc::EACCES | libc::EPERM | libc::EROFS);
    cause(
        if is_denied { Status::Denied } else { Status::Failed },
        format!("cannot make or fill a monitoring group under {} ({error})", root.display()),
        "run as root with CAP_DAC_OVERRIDE, and mount resctrl for writing (Helm: --set resctrl=true)",
    )
}

pub fn needs_host_pids() -> Cause {
    let problem = "resctrl takes thread ids, and this PID namespace lacks the cgroups' threads";
    cause(Status::Denied, problem, "run in the host's (Helm: --set hostPID=true)")
}

pub fn too_few_ids() -> Cause {
    let problem = "resctrl has too few monitoring ids, so only the busiest cgroups have one";
    cause(Status::Starved, problem, "select fewer cgroups")
}

pub fn held() -> Cause {
    let problem = "another program monitors threads of some cgroups, which are left to it";
    let remedy = "remove its groups from resctrl's mon_groups, or exclude those cgroups";
    cause(Status::Starved, problem, remedy)
}

pub fn unreadable(feature: Feature, text: &str) -> Cause {
    let remedy = "if that lasts, select fewer cgroups: AMD has fewer counters than ids";
    cause(Status::Failed, format!("resctrl gives {text} for {}", feature.file()), remedy)
}
