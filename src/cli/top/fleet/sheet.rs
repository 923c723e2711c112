//! One level of the fleet: what is asked for it, and how the reply is shown.

use crate::cli::output::printable;
use crate::cli::top::board::{Board, Workload};
use crate::cli::top::view::{Page, View};
use crate::cli::why;
use crate::derive::{Interval, Row, Span};
use crate::diagnose::{Headline, known_as, ranked_name};
use crate::stored::inquiry::{FleetRanking, StoredAnswer};
use crate::stored::time::Window;
use crate::stored::{Failure, Server};
use std::collections::HashMap;

#[derive(Clone, PartialEq)]
pub enum Level {
    Workloads,
    Replicas { workload: String },
    Verdict { name: String, node: String },
}

#[derive(Clone, PartialEq)]
pub struct Question {
    pub level: Level,
    pub window: Span,
}

pub enum Reply {
    Sums(Option<Interval>, Vec<String>),
    /// It follows the sums of the workloads.
    Ranking(FleetRanking),
    Verdict(Box<StoredAnswer>),
}

/// One level, as it was last answered.
pub struct Sheet {
    pub level: Level,
    pub board: Board,
    pub view: View,
    /// Of its figures.
    pub window: Option<Span>,
    pub lacks_causes: bool,
}

impl Question {
    pub fn ask(&self, server: &Server, has_sums: bool) -> Result<Reply, Failure> {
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

fn name_of(row: &Workload) -> String {
    ranked_name(&Row { labels: row.labels.clone(), ..Row::default() })
}

impl Level {
    pub fn below(&self, row: &Workload) -> Level {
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
    pub fn new(level: Level) -> Sheet {
        let mut board = Board::default();
        let mut view = View::default();
        board.is_stored = true;
        if matches!(level, Level::Verdict { .. }) {
            view.page = Page::Verdict;
        }
        Sheet { level, board, view, window: None, lacks_causes: false }
    }

    pub fn title(&self, host: &str, wanted: Span) -> String {
        let window = Window::from(self.window.unwrap_or(wanted));
        match &self.level {
            Level::Workloads => format!("{window}, {host}"),
            Level::Replicas { workload: name } | Level::Verdict { name, .. } => {
                format!("{window}, {name}")
            }
        }
    }

    pub fn take(&mut self, window: Span, reply: Result<Reply, Failure>) {
        let (board, were_sums_new) = (
            &mut self.board,
            std::mem::take(&mut self.lacks_causes) && self.window == Some(window),
        );
        (self.window, board.failure) = (Some(window), None);
        match reply {
            Ok(Reply::Sums(Some(interval), notes)) if self.level == Level::Workloads => {
                board.update(interval, notes);
                let named = board.workloads.iter_mut().filter(|row| !row.path.is_empty());
                named.for_each(|row| row.name = printable(&known_as(&row.labels)));
                self.lacks_causes = true;
            }
            Ok(Reply::Sums(Some(interval), notes)) => {
                board.update(interval.clone(), notes);
                board.judge(interval);
                for row in &mut board.workloads {
                    // Without its domain, which would leave no room for what differs.
                    let node = row.labels.get("node").unwrap_or_default();
                    let is_name = node.starts_with(char::is_alphabetic);
                    let node = node.split('.').next().filter(|_| is_name).unwrap_or(node);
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
