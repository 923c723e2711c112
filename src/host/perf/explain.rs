//! Finds the cause behind an error number of `perf_event_open`.

use super::{Errno, Privileges};
use crate::host::{Host, SystemCalls};
use crate::model::{Cause, Denial, PmuClass};

/// The facts about the host and this process that give an error number its meaning.
#[derive(Clone, Debug, Default)]
pub struct ErrorContext {
    pub calls: SystemCalls,
    pub has_core_pmu: bool,
    pub hypervisor: Option<String>,
    pub paranoid: Option<i32>,
    pub privileges: Privileges,
}

impl ErrorContext {
    pub fn of(host: &Host, privileges: Privileges) -> ErrorContext {
        ErrorContext {
            calls: host.calls,
            has_core_pmu: host.core_pmus().next().is_some(),
            hypervisor: host.processor.hypervisor.clone(),
            paranoid: host.paranoid,
            privileges,
        }
    }

    pub fn explain(&self, errno: Errno, class: PmuClass) -> Cause {
        let (lacks_pmu, error) = (class == PmuClass::Core && !self.has_core_pmu, errno.into());
        match errno {
            Errno::NOSYS if !self.calls.has_perf_events => Cause::KernelLacks("CONFIG_PERF_EVENTS"),
            Errno::ACCESS | Errno::PERM | Errno::NOSYS => {
                Cause::Denied { denial: self.denial(errno), error, lacks_pmu }
            }
            Errno::MFILE | Errno::NFILE => Cause::DescriptorLimit(self.privileges.descriptor_limit),
            _ if lacks_pmu => Cause::NoPmu { hypervisor: self.hypervisor.clone() },
            Errno::NOENT | Errno::INVAL | Errno::OPNOTSUPP | Errno::NODEV | Errno::TOOBIG => {
                Cause::Rejected(error)
            }
            // In a virtual machine, for a filter whose register the hypervisor does not pass on.
            Errno::NXIO => Cause::Rejected(error),
            Errno::BUSY => Cause::PmuBusy(error),
            _ => Cause::OpenFailed(error),
        }
    }

    /// For a refusal that comes from the cgroup, since the event itself opens.
    pub fn explain_cgroup(&self, errno: Errno) -> Cause {
        match errno {
            Errno::NOENT => Cause::NoPerfEventController(errno.into()),
            Errno::INVAL | Errno::BADF => Cause::KernelLacks("CONFIG_CGROUP_PERF"),
            _ => self.explain(errno, PmuClass::Software),
        }
    }

    fn denial(&self, errno: Errno) -> Denial {
        let Privileges { perfmon, sys_admin, .. } = self.privileges;
        // EACCES is SELinux's answer, and that of no runtime's filter.
        let sandbox = match self.calls.are_filtered && errno != Errno::ACCESS {
            true => Denial::Seccomp,
            false => Denial::Sandbox,
        };
        match self.paranoid {
            // The call has not reached the kernel's own checks.
            _ if errno == Errno::NOSYS => sandbox,
            Some(level @ 3..) if !sys_admin => Denial::NeedsSysAdmin(level),
            level if !perfmon && !sys_admin && (level > Some(0) || errno == Errno::ACCESS) => {
                Denial::NeedsPerfmon(level)
            }
            _ => sandbox,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_names_the_privilege_that_this_kernel_wants() {
        let reason = |paranoid, perfmon, errno| {
            let privileges = Privileges { perfmon, ..Default::default() };
            let context =
                ErrorContext { paranoid: Some(paranoid), privileges, ..Default::default() };
            context.explain(errno, PmuClass::Software).reason()
        };
        assert!(reason(2, false, Errno::ACCESS).contains("grant CAP_PERFMON"));
        assert!(reason(3, true, Errno::ACCESS).contains("grant CAP_SYS_ADMIN"));
    }

    #[test]
    fn a_filter_is_blamed_only_where_there_is_one_that_could_have_answered() {
        let denial = |are_filtered, errno| {
            let context = ErrorContext {
                calls: SystemCalls { has_perf_events: true, has_bpf: true, are_filtered },
                paranoid: Some(2),
                privileges: Privileges { perfmon: true, ..Default::default() },
                ..Default::default()
            };
            context.denial(errno)
        };
        for errno in [Errno::PERM, Errno::NOSYS] {
            assert_eq!(denial(true, errno), Denial::Seccomp);
            assert_eq!(denial(false, errno), Denial::Sandbox);
        }
        assert_eq!(denial(true, Errno::ACCESS), Denial::Sandbox);
    }
}
