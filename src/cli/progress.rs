//! Says on stderr that a server is still being asked.

use super::Error;
use crate::stored::{Failure, Server};
use std::io::{IsTerminal, Write, stderr};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

/// On a terminal one line is renewed so often. A log gets a new one far more seldom.
const PAUSES: (Duration, Duration) = (Duration::from_millis(200), Duration::from_secs(2));
const CLEAR_LINE: &str = "\r\x1b[K";

pub fn text(server: &Server, since: Instant) -> String {
    let (host, answered) = (server.host(), server.queries_answered());
    format!("Asking {host}: {:.0} s, {answered} queries answered", since.elapsed().as_secs_f64())
}

pub fn with_progress<T>(
    server: &Server,
    ask: impl FnOnce() -> Result<T, Failure>,
) -> Result<T, Error> {
    let ((done, finished), since) = (mpsc::channel::<()>(), Instant::now());
    let show = move || {
        let (is_terminal, mut is_shown) = (stderr().is_terminal(), false);
        let pause = || if is_terminal { PAUSES.0 } else { PAUSES.1.max(since.elapsed()) };
        while finished.recv_timeout(pause()) == Err(RecvTimeoutError::Timeout) {
            let [start, end] = if is_terminal { [CLEAR_LINE, ""] } else { ["", "\n"] };
            is_shown = write!(stderr(), "{start}{}{end}", text(server, since)).is_ok();
        }
        if is_shown && is_terminal {
            write!(stderr(), "{CLEAR_LINE}").ok();
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(show);
        let answer = ask();
        drop(done);
        answer.map_err(|failure| Error::Failed(failure.to_string()))
    })
}
