//! `top --prometheus`: the fleet's workloads, one's replicas, and one's verdict, at any time.

mod sheet;

pub use sheet::{Question, Reply};

use super::screen::Screen;
use super::view::Page;
use super::{Message, forward_input, frame};
use crate::cli::args::TopArgs;
use crate::cli::{Error, progress};
use crate::derive::Span;
use crate::stored::Server;
use crate::stored::time::{Moment, Window};
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent};
use sheet::{Level, Sheet};
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::{Duration, Instant};

/// Unless `--interval` is longer. A fleet's sums are dear, and change with each scrape at most.
const REFRESH: Duration = Duration::from_secs(60);
/// In seconds, for `{` and `}`.
const LEAP: f64 = 3600.0;

struct Fleet {
    /// The last one is shown.
    sheets: Vec<Sheet>,
    /// Without one, it follows the present.
    end: Option<f64>,
    present: f64,
    seconds: f64,
}

pub(super) fn run(
    server: Server,
    args: &TopArgs,
    (messages, inbox): (SyncSender<Message>, Receiver<Message>),
) -> Result<ExitCode, Error> {
    let (server, window) = (Arc::new(server), args.stored.window(args.duration));
    let end = args.stored.at.map(|at| at.0);
    let sheets = vec![Sheet::new(Level::Workloads)];
    let mut fleet = Fleet { sheets, end, present: window.end, seconds: window.seconds() };
    let mut screen = Screen::enter()?;
    forward_input(messages.clone())?;
    // One question at a time, however fast the keys are pressed.
    let (mut asked_at, mut is_first) = (None::<Instant>, true);
    loop {
        if fleet.end.is_none()
            && Moment::now().0 - fleet.present >= REFRESH.max(args.watch.interval).as_secs_f64()
            && asked_at.is_none()
        {
            fleet.present = Moment::now().0;
        }
        let window = fleet.window();
        let sheet = fleet.sheets.last_mut().expect("the workloads stay");
        if asked_at.is_none() && (sheet.window != Some(window) || sheet.lacks_causes) {
            let question = Question { level: sheet.level.clone(), window };
            let (server, messages, has_sums) =
                (server.clone(), messages.clone(), sheet.window == Some(window));
            std::thread::Builder::new().name("queries".into()).spawn(move || {
                let reply = question.ask(&server, has_sums);
                messages.send(Message::Reply(question, reply)).ok()
            })?;
            asked_at = Some(Instant::now());
        }
        sheet.board.origin = sheet.title(server.host(), window);
        sheet.board.progress = asked_at.map(|since| match sheet.window {
            Some(old) if old != window => {
                format!("{} for {}", progress::text(&server, since), Window::from(window))
            }
            Some(_) => format!("{}, for the causes", progress::text(&server, since)),
            None => progress::text(&server, since),
        });
        screen.draw(|frame| frame::draw(frame, &sheet.board, &mut sheet.view))?;
        match inbox.recv_timeout(Duration::from_millis(500)) {
            Ok(Message::Signal(number)) => return Ok(ExitCode::from(128 + number as u8)),
            Ok(Message::Input(event)) => {
                if let Event::Key(key) = event?
                    && fleet.press(key).is_break()
                {
                    return Ok(ExitCode::SUCCESS);
                }
            }
            Ok(Message::Reply(_, Err(failure))) if is_first => {
                return Err(Error::Failed(failure.to_string()));
            }
            Ok(Message::Reply(question, reply)) => {
                asked_at = None;
                if let Some(sheet) =
                    fleet.sheets.iter_mut().find(|sheet| sheet.level == question.level)
                {
                    sheet.take(question.window, reply);
                    if std::mem::take(&mut is_first) {
                        sheet
                            .view
                            .sort_by(args.watch.sort.as_deref(), &sheet.board)
                            .map_err(Error::Usage)?;
                    }
                }
            }
            Ok(Message::Reading(_)) | Err(_) => {}
        }
    }
}

impl Fleet {
    fn window(&self) -> Span {
        let end = self.end.unwrap_or(self.present);
        Span { start: end - self.seconds, end }
    }

    /// Breaks when the user quits.
    fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        let (depth, end) = (self.sheets.len(), self.window().end);
        let Sheet { level, board, view, .. } = self.sheets.last_mut().expect("the workloads stay");
        let step = match key.code {
            KeyCode::Char(letter) if !view.is_typing => {
                let steps = [
                    ('[', -self.seconds),
                    (']', self.seconds),
                    ('{', -LEAP),
                    ('}', LEAP),
                    ('n', f64::INFINITY),
                ];
                steps.into_iter().find(|step| step.0 == letter).map(|step| step.1)
            }
            _ => None,
        };
        if let Some(step) = step {
            self.present = Moment::now().0;
            self.end = Some(end + step).filter(|&end| end < self.present);
            return ControlFlow::Continue(());
        }
        let is_verdict = matches!(view.page, Page::Verdict);
        let is_at_rest = view.page == Page::Table && !view.is_typing && view.filter.is_empty();
        if depth > 1
            && (key.code == KeyCode::Esc && is_at_rest
                || is_verdict && [KeyCode::Esc, KeyCode::Enter].contains(&key.code))
        {
            self.sheets.pop();
            return ControlFlow::Continue(());
        }
        view.press(key, board)?;
        let page = std::mem::take(&mut view.page);
        let opened = match page {
            Page::Detail(path) => {
                board.workloads.iter().find(|row| row.path == path).map(|row| level.below(row))
            }
            Page::Table if matches!(level, Level::Verdict { .. }) => {
                view.page = Page::Verdict;
                None
            }
            other => {
                view.page = other;
                None
            }
        };
        self.sheets.extend(opened.map(Sheet::new));
        ControlFlow::Continue(())
    }
}
