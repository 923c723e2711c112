//! The program's parsers under libFuzzer. `fuzz/run` builds it, and names the parser in `PARSER`.

#![no_main]
#![cfg_attr(
    not(feature = "libfuzzer-sys"),
    expect(dead_code, reason = "only libFuzzer calls `run`")
)]

mod parsers;

use rustix::time::{ClockId, clock_gettime};
use std::sync::LazyLock;
use std::time::Duration;

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

static PARSER: LazyLock<fn(&[u8])> =
    LazyLock::new(|| parsers::named(&std::env::var("PARSER").expect("PARSER names a parser")));

/// libFuzzer's own limit is on the wall clock, which a busy machine would pass.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

fn run(input: &[u8]) {
    HEAP.reset_peak_usage();
    let (start, held) = (cpu_time(), HEAP.current_usage());
    PARSER(input);
    let (time, mib) = (cpu_time() - start, HEAP.peak_usage().saturating_sub(held) >> 20);
    assert!(time < Duration::from_secs(1) && mib < 100, "the input took {time:?} and {mib} MiB");
}

#[cfg(feature = "libfuzzer-sys")]
libfuzzer_sys::fuzz_target!(|input: &[u8]| run(input));
