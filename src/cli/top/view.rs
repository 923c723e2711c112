//! What the user has chosen to see, and the keys that change it. Pure.

use super::board::{Board, CPU, Workload};
use super::cause;
use crate::cli::numbers::{find_figure, sort_key};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use std::ops::ControlFlow;

#[derive(Default, PartialEq)]
pub enum Page {
    #[default]
    Table,
    /// Of the workload with this path.
    Detail(String),
    /// What `why` says of stored samples.
    Verdict,
    Help,
}

#[derive(Default)]
pub struct View {
    pub page: Page,
    /// The name of the figure to sort by. Without one, it is the cause and then the first figure.
    sort: Option<String>,
    pub is_ascending: bool,
    pub filter: String,
    pub is_typing: bool,
    /// A path. Until the user moves, the first row is selected, whoever is in it.
    selected: Option<String>,
    /// The first row of the table that is on the screen, and how many are.
    pub first_row: usize,
    pub rows_on_screen: usize,
    /// The first line of another page.
    pub first_line: usize,
}

impl View {
    pub fn sort_by(&mut self, name: Option<&str>, board: &Board) -> Result<(), String> {
        let Some(name) = name else { return Ok(()) };
        let names = board.columns.iter().map(|column| column.name.as_str());
        let names = names.chain([cause::NAME]);
        let is_cpu_time = find_figure(name, ["task_clock_seconds"].into_iter()).is_some();
        let index = board
            .position(CPU)
            .filter(|_| is_cpu_time)
            .map_or_else(|| sort_key(name, names), Ok)?;
        self.sort = board.columns.get(index).map(|column| column.name.clone());
        Ok(())
    }

    /// `None` is the cause.
    pub fn sort_column(&self, board: &Board) -> Option<usize> {
        board.position(self.sort.as_ref()?)
    }

    /// Those that pass the filter, in order. Those without the figure come last.
    pub fn rows<'a>(&self, board: &'a Board) -> Vec<&'a Workload> {
        let (filter, column) = (self.filter.to_lowercase(), self.sort_column(board));
        let passes = |workload: &&Workload| {
            let mut texts = workload.labels.iter().map(|label| label.1).chain([&*workload.name]);
            filter.is_empty() || texts.any(|text| text.to_lowercase().contains(&filter))
        };
        let directed = |figure: f64| if self.is_ascending { figure } else { -figure };
        let loss = |workload: &Workload| {
            let cause = workload.cause.as_ref().filter(|_| column.is_none());
            directed(cause.map_or(0.0, |cause| cause.share))
        };
        let key = |workload: &Workload| {
            let figure = workload.figures.get(column.unwrap_or(0)).copied().flatten();
            figure.map_or(f64::INFINITY, directed)
        };
        let mut rows = Vec::from_iter(board.workloads.iter().filter(passes));
        // One that starves or hangs has as little CPU time as all the idle ones.
        let time = |workload: &Workload| workload.account.sum().unwrap_or(0.0);
        rows.sort_by(|a, b| {
            let by_key = loss(a).total_cmp(&loss(b)).then_with(|| key(a).total_cmp(&key(b)));
            by_key.then_with(|| time(b).total_cmp(&time(a))).then_with(|| a.name.cmp(&b.name))
        });
        rows
    }

    pub fn selected_row(&self, rows: &[&Workload]) -> usize {
        rows.iter().position(|row| Some(&row.path) == self.selected.as_ref()).unwrap_or(0)
    }

    /// Breaks when the user quits.
    pub fn press(&mut self, key: KeyEvent, board: &Board) -> ControlFlow<()> {
        let page = self.rows_on_screen.max(1) as isize;
        match key.code {
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => {
                return ControlFlow::Break(());
            }
            // Some terminals send Ctrl-H for Backspace.
            KeyCode::Char('h') if self.is_typing && key.modifiers == KeyModifiers::CONTROL => {
                self.filter.pop();
            }
            _ if key.modifiers.contains(KeyModifiers::CONTROL) => {}
            KeyCode::Char(letter) if self.is_typing => self.filter.push(letter),
            KeyCode::Backspace if self.is_typing => _ = self.filter.pop(),
            KeyCode::Enter if self.is_typing => self.is_typing = false,
            KeyCode::Char('q') => return ControlFlow::Break(()),
            KeyCode::Up | KeyCode::Char('k') => self.step(-1, board),
            KeyCode::Down | KeyCode::Char('j') => self.step(1, board),
            KeyCode::PageUp => self.step(-page, board),
            KeyCode::PageDown => self.step(page, board),
            KeyCode::Home => self.step(isize::MIN, board),
            KeyCode::End => self.step(isize::MAX, board),
            KeyCode::Char('?') if self.page != Page::Help => self.open(Page::Help),
            KeyCode::Esc | KeyCode::Enter | KeyCode::Char('?') if self.page != Page::Table => {
                self.open(Page::Table);
            }
            _ if self.page != Page::Table => {}
            KeyCode::Esc => {
                (self.filter, self.is_typing, self.selected) = (String::new(), false, None)
            }
            KeyCode::Enter => {
                let rows = self.rows(board);
                if let Some(row) = rows.get(self.selected_row(&rows)) {
                    self.selected = Some(row.path.clone());
                    self.open(Page::Detail(row.path.clone()));
                }
            }
            KeyCode::Char('/') => self.is_typing = true,
            KeyCode::Char('r') => self.is_ascending ^= true,
            KeyCode::Right | KeyCode::Char('s' | '>') => self.shift_sort(1, board),
            KeyCode::Left | KeyCode::Char('<') => self.shift_sort(-1, board),
            _ => {}
        }
        ControlFlow::Continue(())
    }

    fn open(&mut self, page: Page) {
        (self.page, self.first_line) = (page, 0);
    }

    fn step(&mut self, by: isize, board: &Board) {
        if self.page != Page::Table {
            self.first_line = self.first_line.saturating_add_signed(by);
            return;
        }
        let rows = self.rows(board);
        let target = self.selected_row(&rows).saturating_add_signed(by);
        self.selected = rows.get(target).or(rows.last()).map(|row| row.path.clone());
    }

    fn shift_sort(&mut self, by: isize, board: &Board) {
        // The cause has the place between the last figure and the first.
        let figures = board.columns.len();
        let next = self.sort_column(board).unwrap_or(figures) as isize + by;
        let next = board.columns.get(next.rem_euclid(figures as isize + 1) as usize);
        (self.sort, self.selected) = (next.map(|column| column.name.clone()), None);
    }
}
