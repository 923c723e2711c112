//! Turns the kernel's refusal into a status, a cause and a remedy.

use crate::host::Host;
use crate::model::{PmuClass, State, Status};
use crate::perf::{Errno, Privileges};

#[derive(Clone, Debug, Default)]
pub struct Circumstances {
    pub has_core_pmu: bool,
    pub hypervisor: Option<String>,
    pub paranoid: Option<i32>,
    pub privileges: Privileges,
}

impl Circumstances {
    pub fn of(host: &Host, privileges: Privileges) -> Circumstances {
        Circumstances {
            has_core_pmu: host.core_pmus().next().is_some(),
            hypervisor: host.processor.hypervisor.clone(),
            paranoid: host.paranoid,
            privileges,
        }
    }

    pub fn explain(&self, errno: Errno, class: PmuClass) -> State {
        let lacks_pmu = class == PmuClass::Core && !self.has_core_pmu;
        let (status, reason) = match errno {
            Errno::ACCESS | Errno::PERM if lacks_pmu => {
                (Status::Denied, format!("{}; besides, {}", self.denial(errno), self.no_pmu()))
            }
            Errno::ACCESS | Errno::PERM => (Status::Denied, self.denial(errno)),
            Errno::MFILE | Errno::NFILE => (Status::Failed, self.descriptor_limit()),
            Errno::NOSYS => (Status::Unsupported, "this kernel lacks CONFIG_PERF_EVENTS".into()),
            _ if lacks_pmu => (Status::Unsupported, self.no_pmu()),
            Errno::NOENT | Errno::INVAL | Errno::OPNOTSUPP | Errno::NODEV | Errno::TOOBIG => {
                (Status::Unsupported, "this PMU or kernel cannot count it; choose another".into())
            }
            Errno::BUSY => (Status::Failed, "another program holds the PMU; stop it".into()),
            _ => (Status::Failed, "the kernel refused the counter; see its log".into()),
        };
        State::new(status, format!("{reason} (perf_event_open: {errno})"))
    }

    /// For a refusal that comes from the cgroup, since the event itself opens.
    pub fn explain_cgroup(&self, errno: Errno) -> State {
        let reason = match errno {
            Errno::NOENT => {
                "the cgroup has no perf_event controller; on a new cgroup v2 mount, enable any \
                 controller in the root's cgroup.subtree_control"
            }
            Errno::INVAL | Errno::BADF => "this kernel lacks CONFIG_CGROUP_PERF",
            _ => return self.explain(errno, PmuClass::Software),
        };
        State::new(Status::Failed, format!("{reason} (perf_event_open: {errno})"))
    }

    fn no_pmu(&self) -> String {
        match &self.hypervisor {
            Some(hypervisor) => format!(
                "this virtual machine ({hypervisor}) has no PMU; enable the hypervisor's \
                 virtual PMU, or use an instance type that has one"
            ),
            None => "the kernel found no PMU; in a virtual machine, enable the virtual PMU".into(),
        }
    }

    fn denial(&self, errno: Errno) -> String {
        let Privileges { perfmon, sys_admin, .. } = self.privileges;
        match self.paranoid {
            Some(level @ 3..) if !sys_admin => format!(
                "kernel.perf_event_paranoid is {level}, at which CAP_PERFMON is not enough; \
                 grant CAP_SYS_ADMIN (Helm: --set sysAdmin=true), or set it to 2 and grant CAP_PERFMON"
            ),
            level if !perfmon && !sys_admin && (level > Some(0) || errno == Errno::ACCESS) => {
                let level = level.map_or("unreadable".to_owned(), |level| level.to_string());
                format!(
                    "this process lacks CAP_PERFMON and kernel.perf_event_paranoid is {level}; \
                     grant CAP_PERFMON (before Linux 5.8 CAP_SYS_ADMIN; Helm: --set sysAdmin=true), \
                     or set it to 0"
                )
            }
            _ => "a seccomp profile, security module or user namespace refuses the call; allow \
                  perf_event_open there, with CAP_PERFMON in the host's user namespace"
                .into(),
        }
    }

    fn descriptor_limit(&self) -> String {
        format!(
            "the descriptor limit of {} is used up; raise the hard limit (LimitNOFILE, \
             ulimit -Hn), or count fewer events, CPUs or cgroups",
            self.privileges.descriptor_limit
        )
    }
}
