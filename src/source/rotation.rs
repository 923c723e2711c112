//! Keeps the kernel's rotation of multiplexed groups out of step with the scheduler.
//!
//! Both move at each tick. So with three tasks and three groups, each task can meet the same group
//! for ever, and never the others. A spacer is a group that counts nothing and takes one turn of the
//! rotation. Turning it on and off at random times shifts the groups against the tasks.

use crate::host::perf::{CounterGroup, GroupKind, Kernel, Reading};
use crate::model::Attr;
use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

const BETWEEN_STEPS_US: Range<u64> = 20_000..100_000;
/// Bounds the cost on a large node, since each spacer's turn interrupts its CPU.
const CPUS_IN_A_STEP: usize = 16;
/// Two scrapes in quick succession may both find a group on its counters.
const STOPS_AFTER: Duration = Duration::from_secs(1);

pub struct RotationJitter {
    kernel: Arc<dyn Kernel>,
    /// Each CPU that has hardware groups, with an event of its PMU.
    cpus: Vec<(u32, Attr)>,
    /// Dropping the sender ends the thread. The time is when multiplexing was last seen.
    running: Option<(mpsc::Sender<()>, Instant)>,
}

impl RotationJitter {
    /// Opens nothing, and starts no thread, until something multiplexes.
    pub fn new(kernel: Arc<dyn Kernel>, cpus: Vec<(u32, Attr)>) -> RotationJitter {
        RotationJitter { kernel, cpus, running: None }
    }

    pub fn stop(&mut self) {
        self.running = None;
    }

    /// Call it after each reading.
    pub fn follow(&mut self, is_multiplexed: bool) {
        match (&mut self.running, is_multiplexed) {
            (Some((_, seen)), true) => *seen = Instant::now(),
            (Some((_, seen)), false) if seen.elapsed() >= STOPS_AFTER => self.stop(),
            (None, true) => {
                let ((stop, stopped), kernel, cpus) =
                    (mpsc::channel(), self.kernel.clone(), self.cpus.clone());
                let thread = std::thread::Builder::new().name("rotation".into());
                match thread.spawn(move || toggle_spacers(&*kernel, &cpus, &stopped)) {
                    Ok(_) => self.running = Some((stop, Instant::now())),
                    Err(error) => tracing::warn!(%error, "cannot vary the rotation of the groups"),
                }
            }
            _ => {}
        }
    }
}

struct Spacer {
    cpu: u32,
    hardware_event: Attr,
    group: Option<Box<dyn CounterGroup>>,
    is_on: bool,
}

impl Spacer {
    /// Where it does not open, a cgroup that meets no counter gets a status.
    fn toggle(&mut self, kernel: &dyn Kernel) {
        self.is_on = !self.is_on;
        // A CPU that goes offline breaks the group up. Reading it while it is off interrupts no CPU.
        let mut reading = Reading::default();
        self.group
            .take_if(|open| self.is_on && (open.read(&mut reading).is_err() || reading.is_final));
        match &self.group {
            Some(open) => _ = open.set_enabled(self.is_on),
            None => {
                let attrs = [Attr::dummy(), self.hardware_event];
                (self.group, self.is_on) =
                    (kernel.open(&attrs, self.cpu, GroupKind::Spacer).ok(), true);
            }
        }
    }
}

fn toggle_spacers(kernel: &dyn Kernel, cpus: &[(u32, Attr)], stopped: &mpsc::Receiver<()>) {
    let closed = |&(cpu, hardware_event)| Spacer { cpu, hardware_event, group: None, is_on: false };
    let mut spacers: VecDeque<_> = cpus.iter().map(closed).collect();
    let (random, Range { start, end }) = (RandomState::new(), BETWEEN_STEPS_US);
    for step in 0_u64.. {
        let count = CPUS_IN_A_STEP.min(spacers.len());
        spacers.iter_mut().take(count).for_each(|spacer| spacer.toggle(kernel));
        spacers.rotate_left(count);
        let wait = Duration::from_micros(start + random.hash_one(step) % (end - start));
        if stopped.recv_timeout(wait) != Err(RecvTimeoutError::Timeout) {
            return;
        }
    }
}
