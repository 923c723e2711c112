//! Medians, and the table that is printed.

use std::fmt;

/// Runs `round` so many times, and takes the median of each of its figures.
pub fn medians<const N: usize>(rounds: usize, mut round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let results: Vec<_> = (0..rounds).map(|_| round()).collect();
    std::array::from_fn(|index| {
        let mut figures: Vec<_> = results.iter().map(|result| result[index]).collect();
        figures.sort_by(f64::total_cmp);
        figures[rounds / 2]
    })
}

pub enum Target {
    /// At most so many times the peer's figure.
    Ratio(f64),
    /// At most this, whatever the peer's figure.
    Figure(f64),
    None,
}

pub struct Table(comfy_table::Table);

pub fn figure(value: f64, unit: &str) -> String {
    let decimals = [1.0, 10.0, 100.0].iter().filter(|&&bound| value < bound).count();
    format!("{value:.*} {unit}", if unit.is_empty() { 0 } else { decimals })
}

fn ratio(value: f64) -> String {
    if value < 0.1 { format!("1/{:.0}", 1.0 / value) } else { format!("{value:.2}") }
}

pub fn verdict(target: String, is_met: bool) -> String {
    format!("{target}: {}", if is_met { "met" } else { "MISSED" })
}

impl Table {
    pub fn new() -> Table {
        let mut table = comfy_table::Table::new();
        table.load_style(comfy_table::presets::ASCII_MARKDOWN);
        table.set_header(["Work", "Ours", "Against", "Ratio", "Target, at most"]);
        Table(table)
    }

    pub fn compare(
        &mut self,
        work: &str,
        unit: &str,
        ours: f64,
        (peer, theirs): (&str, f64),
        target: Target,
    ) {
        let target = match target {
            Target::Ratio(most) => verdict(ratio(most), ours / theirs <= most),
            Target::Figure(most) => verdict(most.to_string(), ours <= most),
            Target::None => String::new(),
        };
        let against = format!("{peer}: {}", figure(theirs, unit));
        self.0.add_row([
            work.to_owned(),
            figure(ours, unit),
            against,
            ratio(ours / theirs),
            target,
        ]);
    }

    pub fn bound(&mut self, work: &str, unit: &str, ours: f64, most: f64) {
        let target = verdict(format!("{most} {unit}"), ours <= most);
        self.0.add_row([work.to_owned(), figure(ours, unit), String::new(), String::new(), target]);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
