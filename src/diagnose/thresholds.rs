//! Every figure from which something is judged to matter. The alerts are generated from these too.

/// Of the time in which a workload wanted to work. A healthy one loses a few percent to its
/// neighbours' wake-ups, to the disk and to a hypervisor.
pub const NOTABLE_LOSS: f64 = 0.1;
/// Of the clock. A sleeper that waits 10 ms in 5 s may lose half of its little time, and is well.
pub const NOTABLE_LOSS_ON_CLOCK: f64 = 0.03;
/// In seconds for each wake-up. A server is woken by a packet, and handling that takes about so long.
pub const OWN_INTERRUPT: f64 = 0.00001;
/// In place of `NOTABLE_LOSS`, beyond that. A server that never sleeps loses a quarter to its own packets.
pub const NOTABLE_INTERRUPTS: f64 = 0.33;
/// Of the worst cause. Mending less than this would hardly be felt while that one lasts.
pub const MINOR: f64 = 0.25;
/// CPUs in use. With fewer, a workload sleeps for most of the time.
pub const BUSY: f64 = 0.5;

/// In seconds, and a bound of `run-queue-latency`. A single wait this long shows in a latency.
pub const STALL: f64 = 0.025;
/// Such waits in a second. One in five seconds is chance, and two are a pattern.
pub const NOTABLE_STALLS: f64 = 0.3;
/// In seconds for each wait. It takes about this long to wake a task, on an idle CPU too.
pub const WAKE_UP: f64 = 0.00005;
/// In seconds for each wait of a workload that is not `BUSY`. Such waits double a request that is as
/// brief, and are nothing to one that calls a database. No count tells which it has.
pub const BRIEF_WAIT: f64 = 0.00025;
/// In seconds, and a bound of `run-queue-latency`. No wake-up takes this long.
pub const QUEUED: f64 = 0.001;
/// Of the CPU limit. A workload that uses this much would get no more CPU time by waiting less.
pub const AT_LIMIT: f64 = 0.9;
/// Of the wait for a disk. Only evicted pages that were in active use count as a lack of memory,
/// so a little of that stands for many more reads.
pub const REREADING: f64 = 0.02;

/// Of the wait behind others. With less, moving that neighbour would leave much of the wait, and
/// chance could pick one of two equals.
pub const CULPRIT_SHARE: f64 = 0.6;
/// Of that wait, for a neighbour to be named in the evidence. With less it is one of a crowd.
pub const NAMED_SHARE: f64 = 0.25;
/// Of the whole wait, for a neighbour in the JSON's `behind`. That bounds the list at a hundred.
pub const LEAST_LISTED: f64 = 0.01;

/// Now and earlier. In fewer, a cold start or one odd request moves the IPC as much as a neighbour.
pub const LEAST_CYCLES: f64 = 1e8;
/// Of the CPU time, above the earlier share. A sibling thread takes up to half of the speed, so
/// this costs up to a tenth.
pub const NOTABLE_SHARING: f64 = 0.2;
/// Of an average. A steady workload's IPC and misses wander by a few percent.
pub const NOTABLE_CHANGE: f64 = 0.1;
/// In a thousand instructions. Fewer misses can double, and still cost next to nothing.
pub const NOTABLE_MISSES: f64 = 1.0;
/// Of the pipeline's slots. Well-tuned code also loses a fifth or a third to its largest stall.
pub const NOTABLE_STALL: f64 = 0.4;
/// Of all cgroups' traffic or misses. With less, the heaviest is only one of a crowd.
pub const SUSPECT_SHARE: f64 = 0.25;

/// In standard errors. Two windows of a steady workload differ by less, in all their figures.
pub const NOISE: f64 = 4.0;
/// Of a figure. However steady two windows are, less than this is no change.
pub const LEAST_CHANGE: f64 = 0.03;
/// Standard deviations from the other replicas. At 2, one in 40 equal replicas would stand out.
pub const OUTLIER_DEVIATIONS: f64 = 5.0;
/// Of the other replicas' figure, however alike those are. A few tell little of their scatter.
pub const LEAST_OUTLIER: f64 = 0.15;
/// Between a neighbour's use of the CPUs and a replica's cycles per instruction, for a suspect.
pub const LEAST_CORRELATION: f64 = 0.7;
/// The standard deviation of that use, in CPUs. Less could not move another's IPC.
pub const LEAST_SWING: f64 = 0.05;
