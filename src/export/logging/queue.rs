//! A thread writes the server's log, so that a full stderr pipe blocks no other thread.
//! Lines that do not fit in its queue are dropped and counted.

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use std::collections::VecDeque;
use std::io;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

const MAX_QUEUED_BYTES: usize = 128 << 10;
/// How long a thread waits for its line while stderr keeps up. So a line is normally written
/// before the program goes on, and neither a burst of lines nor a crash loses any.
const WRITE_TIMEOUT: Duration = Duration::from_millis(20);
/// With the time for the last OTLP push, this must stay under the 2 s that SIGTERM may take.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

struct LogQueue {
    is_started: bool,
    lines: VecDeque<String>,
    /// The size of `lines`, and of the line that is being written.
    unwritten_bytes: usize,
    dropped: u64,
}

static QUEUE: Mutex<LogQueue> = Mutex::new(LogQueue {
    is_started: false,
    lines: VecDeque::new(),
    unwritten_bytes: 0,
    dropped: 0,
});
static LINE_ADDED: Condvar = Condvar::new();
static ALL_WRITTEN: Condvar = Condvar::new();

fn queue() -> MutexGuard<'static, LogQueue> {
    QUEUE.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn start_queue() -> io::Result<()> {
    std::thread::Builder::new().name("log".into()).spawn(write_lines)?;
    queue().is_started = true;
    Ok(())
}

pub fn is_started() -> bool {
    queue().is_started
}

pub fn dropped_lines() -> u64 {
    queue().dropped
}

pub fn push(line: String) {
    let mut queue = queue();
    if queue.unwritten_bytes >= MAX_QUEUED_BYTES {
        queue.dropped += 1;
        return;
    }
    let stderr_keeps_up = queue.unwritten_bytes == 0;
    queue.unwritten_bytes += line.len();
    queue.lines.push_back(line);
    LINE_ADDED.notify_one();
    if stderr_keeps_up {
        wait_until_written(queue, WRITE_TIMEOUT);
    }
}

/// Call it before the process exits.
pub fn flush() {
    wait_until_written(queue(), FLUSH_TIMEOUT);
}

fn wait_until_written(queue: MutexGuard<LogQueue>, timeout: Duration) {
    drop(ALL_WRITTEN.wait_timeout_while(queue, timeout, |queue| queue.unwritten_bytes > 0));
}

fn write_lines() {
    let mut reported = 0;
    loop {
        let line = next_line();
        let is_written = write_to_stderr(line.as_bytes()).is_ok();
        let (dropped, is_last) = {
            let mut queue = queue();
            queue.dropped += u64::from(!is_written);
            (queue.dropped, queue.lines.is_empty())
        };
        // Logged before this line counts as written, so that `push` does not wait for this thread.
        if is_written && is_last && dropped > reported {
            let count = dropped - std::mem::replace(&mut reported, dropped);
            tracing::error!(count, "log lines were dropped, since stderr did not take them");
        }
        let mut queue = queue();
        queue.unwritten_bytes -= line.len();
        if queue.unwritten_bytes == 0 {
            ALL_WRITTEN.notify_all();
        }
    }
}

fn next_line() -> String {
    let mut queue = queue();
    loop {
        match queue.lines.pop_front() {
            Some(line) => return line,
            None => queue = LINE_ADDED.wait(queue).unwrap_or_else(PoisonError::into_inner),
        }
    }
}

/// The parent process may have made stderr non-blocking, and `write_all` would then cut lines.
fn write_to_stderr(mut bytes: &[u8]) -> Result<(), Errno> {
    let stderr = io::stderr();
    while !bytes.is_empty() {
        match rustix::io::write(&stderr, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::INTR) => {}
            Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], None),
            Err(errno) => return Err(errno),
        }
    }
    Ok(())
}
