//! What is around every page: where the figures come from, what is amiss, and the keys.

use super::board::Board;
use super::view::{Page, View};
use super::{bars, cause, detail, table, time};
use crate::cli::numbers;
use crate::cli::output::{cut, printable, wrap};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::{Line, Text};

const HELP: &str = "\
Up, Down, PgUp, PgDn, Home, End   Select a workload, or scroll a page
Left, Right   Sort by the cause or by a figure; r reverses the order
/             Filter by any part of a name or label; Esc clears the filter
Enter         Show a workload's verdict, remedy, time, past and all figures
q, Ctrl-C     Quit

CAUSE     The share of the time in which it wanted to work that it lost, to
          what, and to whom. If nothing holds it back, it is running or asleep.
          Unknown means that too little was seen, and Enter says why
CPU%      CPU time, where 100 is one CPU
IPC       Instructions per cycle
LLC MPKI  Misses of the last-level cache in 1,000 instructions
WAIT%     Of the time in which it wanted a CPU, the part in which it waited
-         Not counted, or a ratio of a workload that did not run
TIME      A full bar is one thread's time, or that of all if they have more";

const HELP_OF_FLEET: &str = "\
Enter, Esc    Open a workload to its replicas, and one to its verdict; go back
[, ]          Step back and forth by one window; { and } step by an hour
n             Follow the present
A workload has the sum of its replicas' figures, and the CAUSE of the worst.
There, - means that none was found held back.";

pub fn draw(frame: &mut Frame, board: &Board, view: &mut View) {
    let width = usize::from(frame.area().width);
    let (head, foot) = (head(board, view, width), foot(board, view, width));
    let heights = [
        Constraint::Length(head.len() as u16),
        Constraint::Fill(1),
        Constraint::Length(foot.len() as u16),
    ];
    let [top, body, bottom] = Layout::vertical(heights).areas(frame.area());
    frame.render_widget(Text::from(head), top);
    frame.render_widget(Text::from(foot), bottom);
    match &view.page {
        Page::Table => table::draw(frame, body, board, view),
        Page::Detail(path) => scrolled(frame, body, detail::lines(board, path, width), view),
        Page::Verdict => {
            let lines = board
                .verdict
                .iter()
                .flat_map(|(summary, below)| cause::lines(summary, below, width));
            scrolled(frame, body, lines.collect(), view)
        }
        Page::Help => scrolled(frame, body, help(board, width), view),
    }
}

fn scrolled(frame: &mut Frame, area: Rect, mut lines: Vec<Line>, view: &mut View) {
    view.rows_on_screen = area.height.into();
    view.first_line = view.first_line.min(lines.len().saturating_sub(view.rows_on_screen));
    frame.render_widget(Text::from(lines.split_off(view.first_line)), area);
}

fn head(board: &Board, view: &View, width: usize) -> Vec<Line<'static>> {
    let mut title = format!("pmu-exporter top: {}", printable(&board.origin));
    if board.seconds > 0.0 {
        let (shown, all) = (view.rows(board).len(), board.workloads.len());
        let of_all = if view.filter.is_empty() { String::new() } else { format!("{shown} of ") };
        title += &format!(", {of_all}{all} rows");
        title.extend(
            (!board.is_stored).then(|| format!(", last {} s", numbers::short(board.seconds))),
        );
    }
    if let Some(lowest) = board.workloads.iter().filter_map(|w| w.coverage).reduce(f64::min) {
        title += &format!(", coverage {:.0}%", 100.0 * lowest);
    }
    if let Some(watched) = board.watched.as_ref().filter(|of| of.seconds > board.seconds) {
        title += &format!(", causes over {:.1} s", watched.seconds);
    }
    let age = board.stale_seconds.map(|age| format!("No new reading for {age} s."));
    let old = if board.is_stored { "" } else { "These figures are old: " };
    let failure = board.failure.as_ref().map(|cause| format!("{old}{}", printable(cause)));
    let alarm = Vec::from_iter(age.into_iter().chain(failure)).join(" ");
    let alarm = wrap(&alarm, width).into_iter().filter(|line| !line.is_empty());
    [cut(&title, width).bold().into()]
        .into_iter()
        .chain(board.progress.iter().map(|text| cut(text, width).yellow().into()))
        .chain(alarm.map(|line| line.red().bold().into()))
        .collect()
}

fn foot(board: &Board, view: &View, width: usize) -> Vec<Line<'static>> {
    if view.page != Page::Table {
        let of_time = if board.is_stored { "[ ] time  " } else { "" };
        return vec![format!("Esc back  ↑↓ scroll  {of_time}q quit").into()];
    }
    let of_time = time::legend(board, width);
    let legend = table::has_room_for_topdown(board, width).then(bars::topdown_legend);
    let note = board.notes.first().map(|note| {
        let more = match board.notes.len() - 1 {
            0 => String::new(),
            count => format!(" (+{count})"),
        };
        Line::from((cut(note, width.saturating_sub(more.len())) + &more).yellow())
    });
    let filter = printable(&view.filter);
    let keys = match (view.is_typing, filter.is_empty()) {
        (true, _) => format!("Filter: {filter}_   Enter keeps it, Esc clears it"),
        (false, false) => {
            format!("Filter: {filter}   Esc clears it  ←→ sort  Enter details  q quit")
        }
        (false, true) if board.is_stored => {
            "Enter open  Esc back  [ ] time  n now  ←→ sort  / filter  ? help, notes  q quit".into()
        }
        (false, true) => {
            "↑↓ select  ←→ sort  r reverse  / filter  Enter details  ? help, notes  q quit".into()
        }
    };
    of_time.into_iter().chain(legend).chain(note).chain([keys.into()]).collect()
}

fn help(board: &Board, width: usize) -> Vec<Line<'static>> {
    let notes = board.notes.iter().chain(&board.side_notes);
    let notes = notes.flat_map(|n| [String::new()].into_iter().chain(wrap(&printable(n), width)));
    let of_fleet = HELP_OF_FLEET.lines().chain([""]).filter(|_| board.is_stored);
    let keys = [""].into_iter().chain(of_fleet).chain(HELP.lines()).map(Line::from);
    keys.chain(time::help(width)).chain(notes.map(|line| line.yellow().into())).collect()
}
