//! The files under `data/`, as `build.rs` has packed them.

/// Sorted by name, which is the path without its extension.
static FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

pub fn read(name: &str) -> Option<String> {
    let index = FILES.binary_search_by_key(&name, |file| file.0).ok()?;
    String::from_utf8(miniz_oxide::inflate::decompress_to_vec(FILES[index].1).ok()?).ok()
}

/// A file that is always there.
pub fn packed(name: &str) -> String {
    read(name).unwrap_or_else(|| panic!("build.rs packs {name}"))
}

pub fn exists(name: &str) -> bool {
    FILES.binary_search_by_key(&name, |file| file.0).is_ok()
}

/// The lines that are neither blank nor a comment, with their numbers.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let numbered = (1..).zip(text.lines().map(str::trim));
    numbered.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// The [`columns`] of each of the [`lines`].
pub fn rows<const N: usize>(text: &str) -> impl Iterator<Item = ([&str; N], &str)> {
    lines(text).map(|(_, line)| columns(line))
}

/// Splits `N` words off a line, and returns them and the rest.
pub fn columns<const N: usize>(mut line: &str) -> ([&str; N], &str) {
    let words = [(); N].map(|()| {
        let (word, rest) = line.split_once(' ').unwrap_or((line, ""));
        line = rest.trim_start();
        word
    });
    (words, line)
}

/// The items of a column, in which `-` stands for none.
pub fn list(column: &str) -> impl Iterator<Item = &str> + Clone {
    column.split(',').filter(|item| *item != "-")
}

#[cfg(test)]
pub fn sizes() -> impl Iterator<Item = (&'static str, usize)> {
    FILES.iter().map(|(name, bytes)| (*name, bytes.len()))
}
