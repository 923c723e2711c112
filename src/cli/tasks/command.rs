//! Runs a command under counters, and stands between it and the signals.

use super::TaskCounting;
use crate::catalog::PAGE_FAULTS;
use crate::cli::wanted::Wanted;
use crate::cli::{Error, Flags};
use crate::derive::Status;
use crate::host::perf::{ANY_CPU, GroupKind, Heirs, Kernel, Reading, Task};
use crate::model::{Attr, PmuClass, TYPE_SOFTWARE};
use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process, setrlimit};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use std::ffi::OsString;
use std::io;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

const PASSED_ON: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
/// CPU time comes in ticks, and has that of starting and ending processes, which no counter sees.
const UNSEEN_TIME: Duration = Duration::from_millis(50);
const COUNTERS_LOST: &str = "most of the command was not counted, as happens to a process that runs \
                             a set-user-ID program; write `sudo` before `pmu-exporter`";

pub struct Run {
    /// The readings before and after it.
    pub readings: [Status; 2],
    pub status: ExitStatus,
    /// It has run with counters at all.
    pub has_counted: bool,
}

/// `approve` sees the first reading, and can keep the command from running. The inner error is why
/// the command does not start.
pub fn run_command(
    words: &[OsString],
    wanted: Wanted,
    flags: &Flags,
    approve: impl FnOnce(&Status) -> Result<(), Error>,
) -> Result<io::Result<Run>, Error> {
    let descriptor_limit = getrlimit(Resource::Nofile);
    let mut counting = TaskCounting::plan(wanted, flags)?;
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(signals_to_catch())?;
    let mut series = counting.start_series();
    let text = Vec::from_iter(words.iter().map(|word| word.to_string_lossy())).join(" ");
    counting.label(&series, &[("command", &text)]);
    // This thread never calls `exec`, so only the copies that the command inherits will count.
    let task = Task { id: 0, heirs: Heirs::ThreadsAndProcesses, starts_at_exec: true };
    let counters = counting.source.open(task).map_err(|errno| {
        Error::Failed(counting.errors.explain(errno, PmuClass::Software).reason())
    })?;
    series.threads.insert(task.id, counters);
    // Every program faults its first page in, so this shows whether the command had counters.
    let faults = [Attr::new(TYPE_SOFTWARE, PAGE_FAULTS)];
    let faults = counting.kernel.open(&faults, ANY_CPU, GroupKind::Task(task));
    let mut before = counting.read("command", [&mut series].into_iter());
    approve(&before)?;
    before.fill_in_zeros();
    // Planning has raised it, and programs that use `select` rely on the old one.
    setrlimit(Resource::Nofile, descriptor_limit).map_err(io::Error::from)?;
    let earlier_time = time_of_children();
    let mut child = match Command::new(&words[0]).args(&words[1..]).spawn() {
        Ok(child) => child,
        Err(error) => return Ok(Err(error)),
    };
    let status = wait(&mut child, &mut signals)?;
    let mut after = counting.read("command", [&mut series].into_iter());
    let mut reading = Reading::default();
    let is_read = faults.is_ok_and(|faults| faults.read(&mut reading).is_ok());
    let has_counted = !is_read || reading.values != [0];
    if !has_counted {
        after.scopes[0].rows.iter_mut().for_each(|row| row.counts.fill(None));
    }
    if !has_counted || time_of_children() > earlier_time + 2 * series.run_time() + UNSEEN_TIME {
        after.notes.push(COUNTERS_LOST.to_owned());
    }
    Ok(Ok(Run { readings: [before, after], status, has_counted }))
}

/// The CPU time of those that have been waited for.
fn time_of_children() -> Duration {
    let stat = procfs::process::Process::myself().and_then(|process| process.stat());
    let ticks = stat.map_or(0, |stat| (stat.cutime + stat.cstime).unsigned_abs());
    Duration::from_millis(1000 * ticks / procfs::ticks_per_second())
}

/// One that is ignored, as under `nohup`, must stay so for the command.
fn signals_to_catch() -> impl Iterator<Item = i32> {
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    let ignored = status.map_or(0, |status| status.sigign);
    PASSED_ON.into_iter().filter(move |signal| ignored >> (signal - 1) & 1 == 0).chain([SIGCHLD])
}

fn wait(child: &mut Child, signals: &mut SignalsInfo<WithRawSiginfo>) -> io::Result<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for info in signals.wait().filter(|info| info.si_signo != SIGCHLD) {
            // The terminal sends these to the command too.
            let is_of_a_key =
                [SIGINT, SIGQUIT].contains(&info.si_signo) && info.si_code == libc::SI_KERNEL;
            if let Some(signal) = Signal::from_named_raw(info.si_signo).filter(|_| !is_of_a_key) {
                kill_process(Pid::from_child(child), signal).ok();
            }
        }
    }
}
