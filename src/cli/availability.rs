//! Whether an event can be counted: on this host by opening it, for another CPU by its tables.

use crate::catalog::{Catalog, Entry};
use crate::host::Host;
use crate::model::{Component, CpuList, PmuClass, Status, Target};
use crate::perf::bpf::Charger;
use crate::perf::{ErrorContext, GroupKind, Kernel, Linux};
use crate::source::ResctrlSource;
use std::cell::OnceCell;

pub struct Availability<'a> {
    catalog: &'a Catalog,
    /// `None` answers for another CPU.
    host: Option<(Linux, CpuList, ErrorContext)>,
    /// Closing a tracepoint takes tens of milliseconds, so the first may stand for them all.
    tracepoints: Option<OnceCell<bool>>,
    waits: OnceCell<bool>,
    may_write_resctrl: bool,
    denial: OnceCell<()>,
}

impl<'a> Availability<'a> {
    pub fn new(catalog: &'a Catalog, host: Option<&Host>, opens_each_tracepoint: bool) -> Self {
        let may_write_resctrl =
            host.is_some_and(|host| ResctrlSource::try_access(&host.resctrl.root).is_ok());
        let host = host.map(|host| {
            let kernel = Linux::new();
            let errors = ErrorContext::of(host, kernel.privileges);
            (kernel, host.online(), errors)
        });
        let tracepoints = (!opens_each_tracepoint).then(OnceCell::new);
        Availability {
            catalog,
            host,
            tracepoints,
            waits: OnceCell::new(),
            may_write_resctrl,
            denial: OnceCell::new(),
        }
    }

    pub fn of(&self, entry: &Entry) -> bool {
        let try_it = || {
            let event = self.catalog.resolve(&entry.name);
            event.is_ok_and(|event| event.targets.iter().any(|target| self.opens(target)))
        };
        match &self.tracepoints {
            Some(first) if entry.component == Component::Tracepoint => *first.get_or_init(try_it),
            _ => try_it(),
        }
    }

    fn opens(&self, target: &Target) -> bool {
        let Ok(encoding) = &target.encoding else { return false };
        let Some((kernel, online, errors)) = &self.host else { return true };
        let Some(cpu) = online.within(target.cpus.as_ref()).iter().next() else { return false };
        match target.class {
            PmuClass::Scheduler => {
                return *self.waits.get_or_init(|| Charger::can_count_waits(cpu));
            }
            PmuClass::Resctrl => return self.may_write_resctrl,
            _ => {}
        }
        let mut attrs: Vec<_> = encoding.attrs().collect();
        attrs.dedup();
        let Err(error) = kernel.open(&attrs, cpu, GroupKind::AllTasks) else { return true };
        let cause = errors.explain(error.errno, target.class);
        if cause.status() == Status::Denied {
            let reason = cause.reason();
            self.denial
                .get_or_init(|| tracing::warn!(reason, "events are unavailable to this user"));
        }
        false
    }
}
