//! Says on stderr that something slow is still under way.

use super::Error;
use crate::stored::{Failure, Server};
use std::io::{IsTerminal, Write, stderr};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// On a terminal one line is renewed so often. A log gets a new one far more seldom.
const PAUSES: (Duration, Duration) = (Duration::from_millis(150), Duration::from_secs(2));
const CLEAR_LINE: &str = "\r\x1b[K";

pub fn text(server: &Server, since: Instant) -> String {
    let (host, answered) = (server.host(), server.queries_answered());
    format!("Asking {host}: {:.0} s, {answered} queries answered", since.elapsed().as_secs_f64())
}

pub fn with_progress<T>(
    server: &Server,
    ask: impl FnOnce() -> Result<T, Failure>,
) -> Result<T, Error> {
    showing(|since| text(server, since), ask).map_err(|failure| Error::Failed(failure.to_string()))
}

/// For work on this host, which ends too soon for a log to need word of it.
pub fn while_busy<T>(doing: &str, work: impl FnOnce() -> T) -> T {
    let text = |since: Instant| format!("{doing}: {:.1} s", since.elapsed().as_secs_f64());
    if stderr().is_terminal() { showing(text, work) } else { work() }
}

fn showing<T>(text: impl Fn(Instant) -> String + Send, work: impl FnOnce() -> T) -> T {
    let ((done, finished), since) = (mpsc::channel::<()>(), Instant::now());
    let show = move || {
        let (is_terminal, mut is_shown) = (stderr().is_terminal(), false);
        let pause = || if is_terminal { PAUSES.0 } else { PAUSES.1.max(since.elapsed()) };
        while finished.recv_timeout(pause()) == Err(RecvTimeoutError::Timeout) {
            // With the cursor at its start, a line of the log writes over it.
            let [start, end] = if is_terminal { [CLEAR_LINE, "\r"] } else { ["", "\n"] };
            is_shown = write!(stderr(), "{start}{}{end}", text(since)).is_ok();
        }
        if is_shown && is_terminal {
            write!(stderr(), "{CLEAR_LINE}").ok();
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(show);
        let outcome = work();
        drop(done);
        outcome
    })
}
