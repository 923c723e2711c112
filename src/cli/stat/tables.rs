//! Splits a scope's columns into tables that each fit the terminal. Pure.

use super::lines::{ColumnKind, Line, Sheet};
use crate::cli::numbers;
use crate::cli::output::{printable, shortened, wrap};
use crate::derive::short_labels;
use unicode_width::UnicodeWidthStr;

/// Between two columns.
const GAP: usize = 2;
/// The room for a figure. It is fixed, so that columns do not change tables from screen to screen.
const FIGURE_WIDTH: usize = 6;

#[derive(Clone)]
struct TextColumn {
    name: String,
    cells: Vec<String>,
    cell_width: usize,
}

impl TextColumn {
    fn words(&self) -> impl Iterator<Item = &str> {
        self.name.split('_')
    }

    /// With a line for each word of its name.
    fn least_width(&self) -> usize {
        self.words().map(str::len).fold(self.cell_width, usize::max) + GAP
    }
}

/// The lines of each table, headings included. Each table starts with the labels.
pub fn split(sheet: &Sheet, width: usize) -> Vec<Vec<String>> {
    let labels = label_columns(sheet, width);
    let width_of = |columns: &[TextColumn]| columns.iter().map(TextColumn::least_width).sum();
    let room = width.saturating_sub(width_of(&labels));
    let sections = [ColumnKind::Figure, ColumnKind::TopdownShare].map(|kind| blocks(sheet, kind));
    let all = sections.concat().concat();
    let mut tables = Vec::<Vec<TextColumn>>::new();
    if width_of(&all) <= room {
        tables.push(all);
    } else {
        for section in sections {
            let first = tables.len();
            // A ratio is parted from its parts only where they cannot share a table.
            let fitting = section.into_iter().flat_map(|block| match width_of(&block) <= room {
                true => vec![block],
                false => block.into_iter().map(|column| vec![column]).collect(),
            });
            for block in fitting {
                match tables[first..].last_mut() {
                    Some(table) if width_of(table) + width_of(&block) <= room => {
                        table.extend(block)
                    }
                    _ => tables.push(block),
                }
            }
        }
    }
    tables.retain(|table| !table.is_empty() || sheet.accounts.is_empty());
    tables.into_iter().map(|table| rows(&[labels.clone(), table].concat(), width)).collect()
}

/// A label takes at most two fifths of the terminal.
fn label_columns(sheet: &Sheet, width: usize) -> Vec<TextColumn> {
    let rows = Vec::from_iter(sheet.lines_in_tables().map(|line| short_labels(&line.labels)));
    let column = |(name, _): &(String, String)| {
        let cell = |row: &Vec<(String, String)>| {
            let label = row.iter().find(|label| label.0 == *name);
            label.map(|label| shortened(&label.1, width * 2 / 5)).unwrap_or_default()
        };
        let cells = Vec::from_iter(rows.iter().map(cell));
        let cell_width = cells.iter().map(|cell| cell.width()).max().unwrap_or(0);
        TextColumn { name: name.clone(), cells, cell_width }
    };
    rows.iter().max_by_key(|row| row.len()).into_iter().flatten().map(column).collect()
}

/// The columns that stay together: a ratio and its parts.
fn blocks(sheet: &Sheet, kind: ColumnKind) -> Vec<Vec<TextColumn>> {
    let mut blocks = Vec::<Vec<TextColumn>>::new();
    for (index, column) in sheet.columns.iter().enumerate().filter(|(_, c)| c.kind == kind) {
        let cell = |line: &Line| {
            line.figures[index].map_or("-".to_owned(), |f| numbers::short(column.shown(f)))
        };
        let cells = sheet.lines_in_tables().map(cell).collect();
        let text = TextColumn { name: printable(&column.name), cells, cell_width: FIGURE_WIDTH };
        match blocks.last_mut().filter(|_| column.is_part) {
            Some(block) => block.push(text),
            None => blocks.push(vec![text]),
        }
    }
    blocks
}

fn rows(columns: &[TextColumn], width: usize) -> Vec<String> {
    let in_one_line = columns.iter().map(|column| column.name.len().max(column.cell_width) + GAP);
    let fits_one_line = in_one_line.sum::<usize>() <= width;
    let heading = |column: &TextColumn| match fits_one_line {
        true => vec![column.name.replace('_', " ")],
        false => wrap(&column.name.replace('_', " "), column.least_width() - GAP),
    };
    let headings = Vec::from_iter(columns.iter().map(heading));
    let height = headings.iter().map(Vec::len).max().unwrap_or(0);
    let mut rows = Vec::<String>::new();
    for (column, heading) in columns.iter().zip(headings) {
        let blanks = std::iter::repeat_n(String::new(), height - heading.len());
        rows.resize(height + column.cells.len(), String::new());
        let cells = Vec::from_iter(blanks.chain(heading).chain(column.cells.iter().cloned()));
        let widest = cells.iter().map(|cell| cell.width()).max().unwrap_or(0);
        for (row, cell) in rows.iter_mut().zip(cells) {
            *row += &format!("{cell}{}", " ".repeat(widest + GAP - cell.width()));
        }
    }
    rows.iter().map(|row| row.trim_end().to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::super::lines::{Column, Content};
    use super::*;
    use crate::derive::ratios::built_in;

    /// Two counts, and all of top-down.
    fn screen(width: usize) -> Vec<String> {
        let column = |name: &str, kind, is_part| Column {
            name: name.to_owned(),
            kind,
            content: Content::Count,
            is_part,
        };
        let shares = built_in::all().iter().filter(|ratio| ratio.is_topdown);
        let mut columns = vec![
            column("topdown_slots", ColumnKind::Figure, false),
            column("topdown_retiring_slots", ColumnKind::TopdownCount, false),
        ];
        columns.extend(
            shares.map(|r| column(&r.column(), ColumnKind::TopdownShare, r.part_of.is_some())),
        );
        let figures = (0..columns.len()).map(|n| Some(n as f64)).collect();
        let lines = vec![Line { labels: [("cpu", "7")].into(), figures }];
        let tables = split(
            &Sheet { scope: "host".into(), seconds: 1.0, columns, lines, accounts: vec![] },
            width,
        );
        tables.into_iter().map(|rows| rows.join("\n")).collect()
    }

    #[test]
    fn level_2_stays_beside_its_level_1_within_the_width() {
        let tables = screen(80);
        assert_eq!(tables[0], "cpu  topdown slots\n7    0");
        assert_eq!(
            Vec::from_iter(tables[1].lines()),
            [
                "               heavy       light       bad          branch      machine",
                "     retiring  operations  operations  speculation  mispredict  clears",
                "cpu  %         %           %           %            %           %",
                "7    2         3           4           5            6           7",
            ]
        );
        assert_eq!(tables.len(), 3);
        for width in [30, 50, 80, 120, 200, 400] {
            let text = screen(width).join("\n");
            assert!(text.lines().all(|line| line.len() <= width), "{text}");
            assert!(text.contains("14") && text.contains("contention"), "{text}");
        }
        assert_eq!(screen(200).len(), 1);
    }
}
