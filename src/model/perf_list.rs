//! Lists of events as `perf stat -e` takes them.

/// Splits at the commas that are outside `{...}` and `pmu/.../`.
pub fn split_perf_list(list: &str) -> impl Iterator<Item = &str> {
    let (mut in_braces, mut in_slashes) = (false, false);
    let items = list.split(move |c| {
        in_slashes ^= c == '/';
        in_braces = (in_braces || c == '{') && c != '}';
        c == ',' && !in_braces && !in_slashes
    });
    items.map(str::trim)
}

/// The events of `{a,b}` or `{a,b}:u`, each with the group's modifiers. `None` for other text.
pub fn perf_group(text: &str) -> Option<Result<Vec<String>, String>> {
    let inside = text.trim().strip_prefix('{')?;
    let read = || {
        let (list, modifiers) = inside.split_once('}')?;
        let is_plain = !list.contains('{') && !modifiers.contains(['{', '}', ',']);
        (is_plain && (modifiers.is_empty() || modifiers.starts_with(':'))).then_some(())?;
        split_perf_list(list)
            .map(|name| (!name.is_empty()).then(|| format!("{name}{modifiers}")))
            .collect::<Option<_>>()
    };
    Some(read().ok_or_else(|| format!("{text:?} is not one group such as {{a,b}} or {{a,b}}:u")))
}

#[cfg(test)]
mod tests {
    use super::perf_group;

    #[test]
    fn a_group_is_read_as_perf_reads_it() {
        let read = |text| perf_group(text).unwrap().map(|names| names.join(" "));
        assert_eq!(read("{a, b:k}").unwrap(), "a b:k");
        assert_eq!(read("{a,cpu/event=1,umask=2/}:u").unwrap(), "a:u cpu/event=1,umask=2/:u");
        for text in ["{a,b", "{}", "{a,,b}", "{a,{b}}", "{a},{b}", "{a}u"] {
            assert!(read(text).is_err(), "{text}");
        }
        assert_eq!(perf_group("cycles"), None);
    }
}
