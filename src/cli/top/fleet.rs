//! `top --prometheus`: the fleet's workloads, one's replicas, and one's verdict, at any time.

use super::board::{Board, Workload};
use super::screen::Screen;
use super::view::{Page, View};
use super::{Message, forward_input, frame};
use crate::cli::args::TopArgs;
use crate::cli::output::printable;
use crate::cli::wanted::CgroupFilter;
use crate::cli::{Error, progress, why};
use crate::derive::{Interval, Row, Span};
use crate::diagnose::{Headline, known_as, ranked_name};
use crate::stored::inquiry::{FleetRanking, StoredAnswer};
use crate::stored::time::{Moment, Window};
use crate::stored::{Failure, Server};
use ratatui::crossterm::event::{Event, KeyCode, KeyEvent};
use std::collections::HashMap;
use std::ops::ControlFlow;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::{Duration, Instant};

/// Unless `--interval` is longer. A fleet's sums are dear, and change with each scrape at most.
const REFRESH: Duration = Duration::from_secs(60);
/// In seconds, for `{` and `}`.
const LEAP: f64 = 3600.0;

#[derive(Clone, PartialEq)]
enum Level {
    Workloads,
    Replicas { workload: String },
    Verdict { name: String, node: String },
}

#[derive(Clone, PartialEq)]
pub struct Question {
    level: Level,
    window: Span,
}

pub enum Reply {
    Sums(Option<Interval>, Vec<String>),
    /// It follows the sums of the workloads.
    Ranking(FleetRanking),
    Verdict(Box<StoredAnswer>),
}

/// One level, as it was last answered.
struct Sheet {
    level: Level,
    board: Board,
    view: View,
    /// Of its figures.
    window: Option<Span>,
    lacks_causes: bool,
}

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
    let sheets = vec![Sheet::new(Level::Workloads, CgroupFilter::new(&args.watch)?)];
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

impl Question {
    fn ask(&self, server: &Server, has_sums: bool) -> Result<Reply, Failure> {
        Ok(match &self.level {
            Level::Workloads if has_sums => Reply::Ranking(server.ranking(self.window)?),
            Level::Workloads => server
                .workload_sums(self.window)
                .map(|(sums, notes)| Reply::Sums(Some(sums), notes))?,
            Level::Replicas { workload } => server
                .replica_sums(workload, self.window)
                .map(|(sums, notes)| Reply::Sums(sums, notes))?,
            Level::Verdict { name, node } => {
                Reply::Verdict(server.why(name, Some(node), self.window, None)?.into())
            }
        })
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
        self.sheets.extend(opened.map(|level| Sheet::new(level, CgroupFilter::default())));
        ControlFlow::Continue(())
    }
}

fn name_of(row: &Workload) -> String {
    ranked_name(&Row { labels: row.labels.clone(), ..Row::default() })
}

impl Level {
    fn below(&self, row: &Workload) -> Level {
        match self {
            Level::Replicas { workload } => Level::Verdict {
                name: row.labels.get("pod").map_or(workload.clone(), |_| name_of(row)),
                node: row.labels.get("node").unwrap_or_default().into(),
            },
            _ => Level::Replicas { workload: name_of(row) },
        }
    }
}

impl Sheet {
    fn new(level: Level, filter: CgroupFilter) -> Sheet {
        let mut board = Board::new(String::new(), filter, None);
        let mut view = View::default();
        board.is_stored = true;
        if matches!(level, Level::Verdict { .. }) {
            view.page = Page::Verdict;
        }
        Sheet { level, board, view, window: None, lacks_causes: false }
    }

    fn title(&self, host: &str, wanted: Span) -> String {
        let window = Window::from(self.window.unwrap_or(wanted));
        match &self.level {
            Level::Workloads => format!("{window}, {host}"),
            Level::Replicas { workload: name } | Level::Verdict { name, .. } => {
                format!("{window}, {name}")
            }
        }
    }

    fn take(&mut self, window: Span, reply: Result<Reply, Failure>) {
        let (board, were_sums_new) = (
            &mut self.board,
            std::mem::take(&mut self.lacks_causes) && self.window == Some(window),
        );
        (self.window, board.failure) = (Some(window), None);
        match reply {
            Ok(Reply::Sums(Some(interval), notes)) if self.level == Level::Workloads => {
                board.update(interval, notes);
                board
                    .workloads
                    .iter_mut()
                    .for_each(|row| row.name = printable(&known_as(&row.labels)));
                self.lacks_causes = true;
            }
            Ok(Reply::Sums(Some(interval), notes)) => {
                board.update(interval.clone(), notes);
                board.judge(interval);
                for row in &mut board.workloads {
                    let node = row.labels.get("node").unwrap_or_default();
                    row.name = printable(
                        &row.labels
                            .get("pod")
                            .map_or(node.into(), |pod| format!("{pod} on {node}")),
                    );
                }
            }
            Ok(Reply::Sums(None, _)) => board.workloads.clear(),
            Ok(Reply::Ranking(FleetRanking { workloads, warnings, .. })) => {
                // The worst comes first, and stays.
                let worst =
                    workloads.iter().rev().map(|one| (&*one.workload, &one.answer.causes[0]));
                let worst = HashMap::<_, _>::from_iter(worst);
                for row in &mut board.workloads {
                    let cause = worst.get(&*name_of(row));
                    row.cause = cause.map(|c| Headline {
                        kind: c.kind,
                        share: c.share,
                        culprit: c.culprit.clone(),
                    });
                }
                board.notes.splice(..0, warnings.iter().map(|warning| printable(warning)));
            }
            Ok(Reply::Verdict(stored)) => {
                board.verdict = Some((stored.answer.summary.clone(), why::stored::lines(&stored)))
            }
            Err(failure) => {
                // The figures of another window would pass for this one's.
                if !were_sums_new {
                    (board.workloads, board.verdict) = (Vec::new(), None);
                }
                board.failure = Some(failure.to_string());
            }
        }
    }
}
