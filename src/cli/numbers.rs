//! Figures as text. One that is not 0 never looks like 0.

use crate::model::text::{did_you_mean, same_name};

/// Which of `names` the user means. The unit at the end of a name may be left off.
pub fn find_figure<'a>(
    wanted: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Option<usize> {
    ["", "_seconds", "_%", "_hertz", "_bytes", "_joules"]
        .iter()
        .find_map(|unit| names.clone().position(|name| same_name(name, &format!("{wanted}{unit}"))))
}

/// The same for `--sort`, with what is said of a wrong name.
pub fn sort_key<'a>(
    name: &str,
    names: impl Iterator<Item = &'a str> + Clone,
) -> Result<usize, String> {
    let hint = || did_you_mean(name, names.clone());
    find_figure(name, names.clone())
        .ok_or_else(|| format!("--sort: no counted event or ratio is called {name:?}{}", hint()))
}

/// As [`long`], with a comma between the thousands.
pub fn grouped(value: f64) -> String {
    let mut text = long(if value.abs() >= 1e6 { value.round() } else { value });
    let (first_digit, point) = (usize::from(value < 0.0), text.find('.').unwrap_or(text.len()));
    (first_digit + 1..point).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    text
}

/// For a pipe: three decimals, or as many as three digits take.
pub fn long(value: f64) -> String {
    let zeros = (-value.abs().log10().floor() - 1.0).clamp(0.0, f64::from(-f64::MIN_10_EXP));
    format!("{value:.*}", if value.fract() == 0.0 { 0 } else { 3 + zeros as usize })
}

/// About four digits, so that a table of many events fits a terminal.
pub fn short(value: f64) -> String {
    let prefixes = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let size = value.abs();
    match prefixes.into_iter().find(|(unit, _)| size >= 10.0 * unit) {
        _ if size >= 1e16 || size > 0.0 && size < 1e-4 => format!("{value:.1e}"),
        Some((unit, prefix)) => format!("{:.0}{prefix}", value / unit),
        None if value.fract() == 0.0 || size >= 100.0 => format!("{value:.0}"),
        None => format!("{value:.*}", if size < 0.01 { 4 } else { 2 }),
    }
}

/// From 0 to the highest. An interval without a figure is blank. Full blocks would join the line above.
pub fn sparkline(figures: &[Option<f32>], highest: f32) -> String {
    let level = |figure: &Option<f32>| match figure {
        Some(figure) => {
            ['▁', '▂', '▃', '▄', '▅', '▆', '▇'][((figure / highest * 6.0).round() as usize).min(6)]
        }
        None => ' ',
    };
    figures.iter().map(level).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_and_negative_figures_keep_their_digits() {
        let figures = [0.0, 12.0, 1.2346, 0.0042, -0.000_012_34, -25_000.0];
        assert_eq!(figures.map(long), ["0", "12", "1.235", "0.00420", "-0.0000123", "-25000"]);
        assert_eq!(figures.map(short), ["0", "12", "1.23", "0.0042", "-1.2e-5", "-25k"]);
        let figures = [999.0, 1234.5, -250_000.0, 2e9 + 0.25];
        assert_eq!(figures.map(grouped), ["999", "1,234.500", "-250,000", "2,000,000,000"]);
    }
}
