//! Every figure from which something is judged to matter.

/// Of the time in which a workload wanted to work. Wake-ups alone cost a few percent.
pub const NOTABLE_LOSS: f64 = 0.05;
/// Of the clock. A sleeper that waits 10 ms in 5 s may lose half of its little time, and is well.
/// One that stalls for 50 ms in each second is not.
pub const NOTABLE_LOSS_ON_CLOCK: f64 = 0.02;
/// Of the wait behind others. With less, moving that neighbour would leave most of the wait.
pub const CULPRIT_SHARE: f64 = 0.5;
/// CPUs in use. With fewer, a workload sleeps for most of the time.
pub const BUSY: f64 = 0.5;

/// Of the CPU time. A sibling thread takes up to half of the speed, so this costs up to a tenth.
pub const NOTABLE_SHARING: f64 = 0.2;
/// Of an average. A steady workload's IPC and misses wander by a few percent.
pub const NOTABLE_CHANGE: f64 = 0.1;
/// In a thousand instructions. Fewer misses can double, and still cost next to nothing.
pub const NOTABLE_MISSES: f64 = 1.0;
/// Of the pipeline's slots. Well-tuned code also loses a fifth or a third to its largest stall.
pub const NOTABLE_STALL: f64 = 0.4;
/// Of all cgroups' traffic or misses. With less, the heaviest is only one of a crowd.
pub const SUSPECT_SHARE: f64 = 0.25;

/// Of the wait, for a neighbour in the JSON. That bounds the list at a hundred.
pub const LEAST_LISTED: f64 = 0.01;
/// With a sentence each. More would bury the other parts of the wait.
pub const MOST_NAMED: usize = 3;
