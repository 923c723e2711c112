//! The table of workloads.

use super::bars::{self, figure_text};
use super::board::{Board, CPU, Column, WAIT, Workload};
use super::view::View;
use super::{cause, time};
use crate::cli::output::shortened;
use crate::diagnose::Answer;
use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Row, Table, TableState};
use unicode_width::UnicodeWidthStr;

const LEAST_NAME_WIDTH: usize = 12;
/// Long names get at least this before any figure does.
const NAME_WIDTH: usize = 22;
const FIGURE_WIDTH: usize = 6;
const TOPDOWN_WIDTH: usize = 12;
const LEAST_TIME_WIDTH: usize = 12;
const MARKER: &str = ">";

/// How the width is shared out.
struct Layout {
    name_width: usize,
    cause_width: usize,
    /// Indexes into the board's columns, each with its width.
    columns: Vec<(usize, usize)>,
    /// Of the bars beside CPU time and the wait. The bar of all the time takes their place.
    bar_width: usize,
    time_width: usize,
    topdown_width: usize,
}

impl Layout {
    fn new(board: &Board, sorted: Option<usize>, longest_name: usize, width: usize) -> Layout {
        let has_time = !board.time_parts.is_empty() && width >= 50;
        let bar_width = if has_time { 0 } else { (width / 16).min(10) };
        let width_of = |index: usize| {
            let Column { name, heading, .. } = &board.columns[index];
            // The heading has room for the arrow.
            FIGURE_WIDTH.max(heading.width() + 1) + room_for_bar(name, bar_width)
        };
        let has_topdown = has_room_for_topdown(board, width);
        let topdown_width = if has_topdown { TOPDOWN_WIDTH.max(width / 7).min(24) } else { 0 };
        let time_width = match (has_time, board.position("ipc")) {
            (false, _) => 0,
            // The figures of a PMU need the room.
            (true, Some(_)) => (width / 5).saturating_sub(4).clamp(LEAST_TIME_WIDTH, 30),
            (true, None) => (width / 5).clamp(LEAST_TIME_WIDTH, 40),
        };
        let gaps = 1 + usize::from(has_time) + usize::from(has_topdown);
        let fixed = MARKER.len() + cause::LEAST_WIDTH + time_width + topdown_width + gaps;
        let mut room = width.saturating_sub(fixed);
        let for_names = longest_name.clamp(LEAST_NAME_WIDTH, NAME_WIDTH.max(width / 4));
        let mut columns = Vec::new();
        let mut place = |index: usize, room: &mut usize| {
            if Some(index) == sorted || *room > for_names + width_of(index) {
                *room = room.saturating_sub(1 + width_of(index));
                columns.push((index, width_of(index)));
            }
        };
        let others = (0..board.columns.len()).filter(|&n| Some(n) != sorted);
        let (headlines, others): (Vec<_>, Vec<_>) = others
            .filter(|&n| !board.columns[n].is_detail)
            .partition(|&n| board.columns[n].is_headline());
        sorted.into_iter().chain(headlines).for_each(|index| place(index, &mut room));
        // It does not depend on who is to blame, so no column moves when an incident begins.
        let for_culprits = match room.saturating_sub(for_names.max(longest_name.min(width / 3))) {
            spare @ cause::LEAST_CULPRIT_WIDTH.. if has_time => spare.min(cause::CULPRIT_WIDTH),
            _ => 0,
        };
        room -= for_culprits;
        others.into_iter().for_each(|index| place(index, &mut room));
        columns.sort();
        Layout {
            name_width: room.min(longest_name.max(for_names) + 2),
            cause_width: cause::LEAST_WIDTH + for_culprits,
            columns,
            bar_width,
            time_width,
            topdown_width,
        }
    }
}

pub fn has_room_for_topdown(board: &Board, width: usize) -> bool {
    bars::has_topdown(board) && width >= if board.time_parts.is_empty() { 70 } else { 100 }
}

fn has_bar(column: &str) -> bool {
    [CPU, WAIT].contains(&column)
}

fn room_for_bar(column: &str, bar_width: usize) -> usize {
    if has_bar(column) && bar_width > 0 { 1 + bar_width } else { 0 }
}

pub fn draw(frame: &mut Frame, area: Rect, board: &Board, view: &mut View) {
    let (rows, sorted) = (view.rows(board), view.sort_column(board));
    let longest_name = board.workloads.iter().map(|w| name(w).width()).max().unwrap_or(0);
    let layout = Layout::new(board, sorted, longest_name, area.width.into());
    let selected = view.selected_row(&rows);
    view.rows_on_screen = usize::from(area.height).saturating_sub(1).max(1);
    let last_first = rows.len().saturating_sub(view.rows_on_screen).min(selected);
    view.first_row =
        view.first_row.min(last_first).max((selected + 1).saturating_sub(view.rows_on_screen));

    let arrow = |column| match (column == sorted, view.is_ascending) {
        (false, _) => "",
        (true, true) => "▲",
        (true, false) => "▼",
    };
    let heading = |&(index, width): &(usize, usize)| {
        let Column { name, heading, .. } = &board.columns[index];
        let width = width - room_for_bar(name, layout.bar_width);
        format!("{:>width$}", format!("{}{heading}", arrow(Some(index))))
    };
    let bars = [("TIME", layout.time_width), ("TOP-DOWN", layout.topdown_width)];
    let bars = bars.iter().filter(|(_, width)| *width > 0);
    let headings = ["WORKLOAD".to_owned(), format!("{:>5}CAUSE", arrow(None))]
        .into_iter()
        .chain(layout.columns.iter().map(heading))
        .chain(bars.clone().map(|bar| bar.0.to_owned()));
    let widths = [layout.name_width, layout.cause_width].into_iter();
    let widths = widths.chain(layout.columns.iter().map(|column| column.1));
    let widths = widths.chain(bars.map(|bar| bar.1));
    // A full bar of CPU time is one CPU, or the busiest workload.
    let most_cpu = rows.iter().filter_map(|row| board.figure(row, CPU)).fold(100.0, f64::max);
    let on_screen = &rows[view.first_row..rows.len().min(view.first_row + view.rows_on_screen)];
    let on_screen = on_screen.iter().zip(board.answers(on_screen));
    let table = Table::new(
        on_screen.map(|(workload, answer)| row(board, workload, answer, &layout, most_cpu)),
        widths.map(|width| Constraint::Length(width as u16)),
    );
    let table = table
        .header(Row::new(headings).reversed())
        .highlight_symbol(MARKER)
        .row_highlight_style(Style::new().bold());
    let mut state = TableState::new().with_selected(selected - view.first_row);
    frame.render_stateful_widget(table, area, &mut state);
    if let Some(line) = area.rows().nth(2).filter(|_| rows.is_empty()) {
        let text = match (board.seconds > 0.0, board.workloads.is_empty()) {
            (false, _) | (_, true) if board.is_stored => "",
            (false, _) => "Waiting for the first interval.",
            (true, true) => "No cgroup is selected and counted.",
            (true, false) => "No workload matches the filter.",
        };
        frame.render_widget(text, line);
    }
}

fn name(workload: &Workload) -> String {
    format!("{}{}", workload.name, if workload.has_ended { " (ended)" } else { "" })
}

fn row(
    board: &Board,
    workload: &Workload,
    answer: Option<Answer>,
    layout: &Layout,
    most_cpu: f64,
) -> Row<'static> {
    let cell = |&(index, width): &(usize, usize)| {
        let (column, figure) = (board.columns[index].name.as_str(), workload.figures[index]);
        if !has_bar(column) && !board.columns[index].is_time_part() {
            return Line::from(format!("{:>width$}", figure_text(figure)));
        }
        let text = bars::percent_text(figure);
        if room_for_bar(column, layout.bar_width) == 0 {
            return Line::from(format!("{text:>width$}"));
        }
        let (whole, colour) =
            if column == CPU { (most_cpu, Color::Cyan) } else { (100.0, Color::Red) };
        let bar = bars::bar(figure.unwrap_or(0.0) / whole, layout.bar_width);
        Line::from(vec![Span::from(format!("{text:>FIGURE_WIDTH$} ")), bar.fg(colour)])
    };
    let name = Line::from(shortened(&name(workload), layout.name_width));
    let cause = match &workload.cause {
        Some(worst) => cause::cell(worst, layout.cause_width),
        None => cause::verdict_cell(answer.as_ref()),
    };
    let time = (layout.time_width > 0).then(|| time::bar(&workload.account, layout.time_width));
    let topdown =
        (layout.topdown_width > 0).then(|| bars::topdown(board, workload, layout.topdown_width));
    let figures = layout.columns.iter().map(cell);
    Row::new([name, cause].into_iter().chain(figures).chain(time).chain(topdown))
}
