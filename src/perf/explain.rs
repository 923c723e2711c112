//! Finds the cause behind an error number of `perf_event_open`.

use super::{Errno, Privileges};
use crate::host::Host;
use crate::model::{Cause, Denial, PmuClass};

/// The facts about the host and this process that give an error number its meaning.
#[derive(Clone, Debug, Default)]
pub struct ErrorContext {
    pub has_core_pmu: bool,
    pub hypervisor: Option<String>,
    pub paranoid: Option<i32>,
    pub privileges: Privileges,
}

impl ErrorContext {
    pub fn of(host: &Host, privileges: Privileges) -> ErrorContext {
        ErrorContext {
            has_core_pmu: host.core_pmus().next().is_some(),
            hypervisor: host.processor.hypervisor.clone(),
            paranoid: host.paranoid,
            privileges,
        }
    }

    pub fn explain(&self, errno: Errno, class: PmuClass) -> Cause {
        let (lacks_pmu, error) = (class == PmuClass::Core && !self.has_core_pmu, errno.into());
        match errno {
            Errno::ACCESS | Errno::PERM => {
                Cause::Denied { denial: self.denial(errno), error, lacks_pmu }
            }
            Errno::MFILE | Errno::NFILE => Cause::DescriptorLimit(self.privileges.descriptor_limit),
            Errno::NOSYS => Cause::KernelLacks("CONFIG_PERF_EVENTS"),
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
        match self.paranoid {
            Some(level @ 3..) if !sys_admin => Denial::NeedsSysAdmin(level),
            level if !perfmon && !sys_admin && (level > Some(0) || errno == Errno::ACCESS) => {
                Denial::NeedsPerfmon(level)
            }
            _ => Denial::Sandbox,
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
        assert!(reason(2, true, Errno::PERM).contains("seccomp"));
    }
}
