//! `pmu-exporter top`: the workloads on a full screen.

mod bars;
mod board;
mod cause;
mod detail;
mod fleet;
mod frame;
mod recent;
mod screen;
mod table;
#[cfg(test)]
mod tests;
mod time;
mod view;

use super::args::{TopArgs, WatchArgs};
use super::reading::{Feed, exporter_warning};
use super::wanted::{CgroupFilter, Wanted};
use super::{Error, Flags};
use crate::derive::{Interval, Status};
use crate::stored::{Failure, Server};
use board::Board;
use ratatui::crossterm::event::{self, Event};
use recent::Recent;
use screen::Screen;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;
use std::io::IsTerminal;
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::Builder;
use std::time::{Duration, Instant};
use view::View;

/// Unless `-e` or the config lists some.
const EVENTS: &str = "time,{cycles,instructions,llc-misses},topdown,page-faults,context-switches";
/// Figures are called old once a reading is this much overdue.
const PATIENCE: Duration = Duration::from_secs(2);

enum Message {
    Reading(Result<Status, Error>),
    Reply(fleet::Question, Result<fleet::Reply, Failure>),
    Input(std::io::Result<Event>),
    Signal(i32),
}

pub fn run(all: &TopArgs, flags: &Flags) -> Result<ExitCode, Error> {
    let args = &all.watch;
    let filter = CgroupFilter::new(args)?;
    if !std::io::stdout().is_terminal() {
        return Err(Error::Usage("top needs a terminal; `stat` prints into a pipe".into()));
    }
    let (messages, inbox) = mpsc::sync_channel(64);
    // First, so that no signal leaves behind what a source has written to the host.
    forward_signals(messages.clone())?;
    if let Some(url) = &all.stored.prometheus {
        let server = Server::new(url, &all.stored, &args.remote.tls).map_err(Error::Usage)?;
        return fleet::run(server, all, (messages, inbox));
    }
    let (feed, rival) = match &args.remote.url {
        Some(url) => (Feed::remote(url, &args.remote)?, None),
        None => (count_here(args, flags)?, exporter_warning(&flags.procfs, true)),
    };
    let mut board = Board::new(feed.origin.clone(), filter, rival);
    let (mut screen, mut view) = (Screen::enter()?, View::default());
    forward_input(messages.clone())?;
    forward_readings(feed, args.interval, messages)?;

    let (mut before, mut fresh_at) = (None::<Rc<Status>>, Instant::now());
    let mut recent = Recent::default();
    loop {
        let age = fresh_at.elapsed();
        board.stale_seconds = (age > args.interval + PATIENCE).then_some(age.as_secs());
        screen.draw(|frame| frame::draw(frame, &board, &mut view))?;
        let Ok(message) = inbox.recv_timeout(Duration::from_secs(1)) else { continue };
        match message {
            Message::Signal(number) => return Ok(ExitCode::from(128 + number as u8)),
            Message::Input(event) => {
                if let Event::Key(key) = event?
                    && view.press(key, &board).is_break()
                {
                    return Ok(ExitCode::SUCCESS);
                }
            }
            Message::Reply(..) => {}
            // An exporter that has answered once may be back soon.
            Message::Reading(Err(error)) if before.is_some() => {
                board.failure = Some(error.to_string());
            }
            Message::Reading(Err(error)) => return Err(error),
            Message::Reading(Ok(now)) => {
                board.failure = None;
                let between = |before| Interval::between(before, &now);
                let interval =
                    before.as_deref().map_or_else(|| Interval::since(None, &now), between);
                board.side_notes = now.side_explanations();
                match before.clone() {
                    None => {
                        require_cgroups(&now)?;
                        board.update(interval, now.main_explanations());
                        view.sort_by(args.sort.as_deref(), &board).map_err(Error::Usage)?;
                    }
                    Some(_) if interval.seconds == 0.0 => continue,
                    Some(before) => {
                        let seconds = interval.seconds;
                        board.update(interval, now.main_explanations());
                        board.judge(recent.watch(before, &now, seconds));
                    }
                }
                (before, fresh_at) = (Some(Rc::new(now)), Instant::now());
            }
        }
    }
}

fn count_here(args: &WatchArgs, flags: &Flags) -> Result<Feed, Error> {
    let mut wanted = Wanted::new(args, flags)?;
    if wanted.config.cgroups.events.is_none() {
        wanted.count_only(&[EVENTS.to_owned()], flags)?;
    }
    (wanted.config.host.enabled, wanted.config.cgroups.enabled) = (false, true);
    wanted.start(flags)
}

fn require_cgroups(status: &Status) -> Result<(), Error> {
    let Some(scope) = status.scope("cgroup") else {
        return Err(Error::Failed("no event is counted per cgroup; `stat` shows the host".into()));
    };
    if scope.events.iter().any(|event| event.may_count()) {
        return Ok(());
    }
    // That the CPU lacks an event says least about the others.
    let telling = scope.events.iter().min_by_key(|event| event.status == "unsupported");
    let reason = telling.and_then(|event| event.reason.as_deref()).unwrap_or_default();
    Err(Error::Failed(format!("no cgroup is counted: {reason}")))
}

fn forward_signals(messages: SyncSender<Message>) -> std::io::Result<()> {
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let forward =
        move || signals.forever().try_for_each(|n| messages.send(Message::Signal(n)).ok());
    Builder::new().name("signals".into()).spawn(forward).map(drop)
}

fn forward_input(messages: SyncSender<Message>) -> std::io::Result<()> {
    let forward = move || while messages.send(Message::Input(event::read())).is_ok() {};
    Builder::new().name("input".into()).spawn(forward).map(drop)
}

/// On a thread, so that keys work while an exporter does not answer.
fn forward_readings(
    mut feed: Feed,
    interval: Duration,
    messages: SyncSender<Message>,
) -> std::io::Result<()> {
    let forward = move || {
        let mut due = None;
        while messages.send(Message::Reading(feed.read())).is_ok() {
            let now = Instant::now();
            let next = now.max(due.unwrap_or(now) + interval);
            std::thread::sleep(next - now);
            due = Some(next);
        }
    };
    Builder::new().name("readings".into()).spawn(forward).map(drop)
}
