//! How names are compared, suggested and turned into metric names.

use super::CompactSort;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

fn fold_byte(byte: u8) -> u8 {
    if byte == b'-' { b'_' } else { byte.to_ascii_lowercase() }
}

/// Compares names in which letter case and `-` against `_` do not matter.
pub fn same_name(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().map(fold_byte).eq(b.bytes().map(fold_byte))
}

/// The form in which two names are equal exactly when [`same_name`] holds.
pub fn fold(name: &str) -> String {
    name.to_ascii_lowercase().replace('-', "_")
}

/// Lower case, each run of other characters one `_`, and none at the ends.
pub fn snake_case(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join("_").to_ascii_lowercase()
}

/// A byte that is not UTF-8 becomes U+FFFD and two hex digits, so that distinct paths stay so.
pub fn path_text(path: &Path) -> String {
    let mut text = String::new();
    for chunk in path.as_os_str().as_bytes().utf8_chunks() {
        text += &chunk.valid().replace('\u{fffd}', "\u{fffd}ef\u{fffd}bf\u{fffd}bd");
        text.extend(chunk.invalid().iter().map(|byte| format!("\u{fffd}{byte:02x}")));
    }
    text
}

/// Rounded up.
pub fn mebibytes(bytes: usize) -> String {
    format!("{} MiB", bytes.div_ceil(1 << 20))
}

/// Reads a decimal or `0x` number.
pub fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(hex) => parse_hex(hex),
        None if text.starts_with('+') => None,
        None => text.parse().ok(),
    }
}

pub fn parse_hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

/// The candidates whose likeness to `name`, from 0 to 1, is at least `least`; most alike first.
pub fn nearest<'a>(
    name: &str,
    least: f64,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Vec<&'a str> {
    let name = fold(name);
    let rate = |candidate: &'a str| {
        let likeness = |edits| 1.0 - edits as f64 / name.len().max(candidate.len()).max(1) as f64;
        // The lengths alone rule most candidates out.
        let is_possible = likeness(name.len().abs_diff(candidate.len())) >= least;
        let likeness = is_possible.then(|| likeness(strsim::osa_distance(&name, &fold(candidate))));
        Some((likeness.filter(|likeness| *likeness >= least)?, candidate))
    };
    let mut rated: Vec<_> = candidates.into_iter().filter_map(rate).collect();
    rated.order_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    rated.dedup_by(|a, b| same_name(a.1, b.1));
    rated.into_iter().map(|(_, candidate)| candidate).collect()
}

/// A clause to append to an error, or nothing where no candidate is near.
pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let mut near = nearest(name, 0.6, candidates);
    near.truncate(3);
    if near.is_empty() { String::new() } else { format!("; did you mean {}?", near.join(", ")) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ffi::OsStr;

    #[test]
    fn metric_names_come_from_the_text() {
        assert_eq!(snake_case("cpu/event=0xC0,umask=1/"), "cpu_event_0xc0_umask_1");
        assert_eq!(snake_case("--L1-dcache..loads"), "l1_dcache_loads");
    }

    #[test]
    fn only_near_names_are_suggested() {
        let known = ["cycles", "instructions"];
        assert_eq!(did_you_mean("CYLCES", known), "; did you mean cycles?");
        assert_eq!(did_you_mean("zebra", known), "");
    }

    #[test]
    fn bytes_that_are_not_utf8_stay_distinct() {
        let text = |bytes: &[u8]| path_text(Path::new(OsStr::from_bytes(bytes)));
        assert_eq!(text(b"/a\xff"), "/a\u{fffd}ff");
        assert_ne!(text(b"/a\xff"), text(b"/a\xfe"));
        assert_ne!(text(b"/a\xff"), text("/a\u{fffd}ff".as_bytes()));
    }
}
