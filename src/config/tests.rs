use super::*;

fn parse(bytes: impl AsRef<[u8]>) -> Result<Config, String> {
    ConfigFile::from_bytes(Path::new("c.yaml"), bytes.as_ref()).parse()
}

/// Everything that a config means, without the places.
fn meaning(bytes: impl AsRef<[u8]>) -> String {
    let mut config = parse(bytes).unwrap();
    for events in [&mut config.host.events, &mut config.cgroups.events] {
        for entry in events.iter_mut().flatten() {
            let EventEntry::Events(requests) = entry else { continue };
            requests.iter_mut().for_each(|request| request.place = Place::default());
        }
    }
    format!("{config:?}")
}

const CLEAN: &str = "\
events:
  - cycles
  - group: [branches, {event: r1c2, name: uops}]
cpus: 0-2
host:
  by: package
cgroups:
  limit: 10
  per_cpu: true
  retention: 5m
";

#[test]
fn reads_every_key() {
    let config = parse(CLEAN).unwrap();
    let events = config.cgroups.events.unwrap();
    let [EventEntry::Events(single), EventEntry::Events(group)] = &events[..] else { panic!() };
    assert_eq!([single.len(), group.len()], [1, 2]);
    assert_eq!((group[1].event.as_str(), group[1].name.as_deref()), ("r1c2", Some("uops")));
    assert_eq!(config.cpus.unwrap().to_string(), "0-2");
    assert_eq!(
        (config.host.by, config.cgroups.limit, config.cgroups.per_cpu),
        (HostBy::Package, 10, true)
    );
    assert_eq!(config.cgroups.retention, Duration::from_secs(300));
}

#[test]
fn a_scopes_list_replaces_the_shared_one() {
    let config = parse("events: [cycles, cs]\nhost: {events: [faults]}").unwrap();
    assert_eq!((config.host.events.unwrap().len(), config.cgroups.events.unwrap().len()), (1, 2));
}

#[test]
fn saved_forms_mean_the_same() {
    let utf16: Vec<u8> =
        format!("\u{feff}{CLEAN}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let json = r#"{"events": ["cycles", {"group": ["branches", {"event": "r1c2", "name": "uops"}]}],
        "cpus": [0, "1-2"], "host": {"by": "package"}, "cgroups": {"limit": "10", "per_cpu": "yes"}}"#;
    let forms = [
        CLEAN.replace('\n', "\r\n"),
        format!("\u{feff}{CLEAN}"),
        format!("---\n# a comment\n{}\n---\n", CLEAN.replace('\n', "  \n\n")),
        CLEAN.replace("package", "Package").replace("5m", "5M").replace("true", "TRUE"),
        CLEAN.replace("host:", "Host:").replace("per_cpu", "Per-CPU").replace("uops", "UOPS"),
        CLEAN.replace("  limit: 10", "  <<: &shared {limit: 10, per_cpu: false}"),
        json.to_owned(),
    ];
    for form in forms.iter().map(String::as_bytes).chain([&utf16[..]]) {
        assert_eq!(meaning(form), meaning(CLEAN), "{}", String::from_utf8_lossy(form));
    }
}

#[test]
fn empty_things_are_the_defaults() {
    for text in
        ["# nothing\n", "---\n", "{}", "host:\ncgroups: {}\nevents: []\ncpus: all", "events:\n-\n"]
    {
        assert_eq!(meaning(text), meaning(""), "{text}");
    }
}

#[test]
fn errors_give_the_file_the_line_and_the_cause() {
    for (text, line, cause) in [
        (
            "host:\n  by: cpu\n\ncgroup:\n  limit: 1",
            4,
            r#"unknown key "cgroup"; the nearest is "cgroups""#,
        ),
        ("cgroups:\n  limit: 1\n  retension: 1m", 3, r#"the nearest is "retention""#),
        ("events:\n- cs\n- {event: cs, nmae: x}", 3, r#"the nearest is "name""#),
        ("cpus: 0\nhost: {}\nCPUS: 1", 3, r#"duplicate key "CPUS""#),
        ("host:\n\tby: cpu", 2, "indent with spaces"),
        (
            "host:\r\n  enabled: true\r\n  by: socket",
            3,
            "not one of cpu, core, l3, numa_node, package",
        ),
        (
            "cgroups:\n  labels:\n  - '(?<a>x)'\n  - '(?<a>'",
            4,
            "regular expression: unclosed group",
        ),
        ("cgroups:\n  labels: /a/(.*)", 2, "has no named capture"),
        ("cgroups:\n  labels: (?<cpu>.)", 2, "\"cpu\" is reserved"),
        ("cgroups:\n  labels: (?<behind_a>.)", 2, "is reserved"),
        ("cgroups:\n  labels: (?<a.b>.)", 2, "may hold only"),
        ("cgroups:\n  labels: (?<a>.{1000}{1000}{1000})", 2, "exceeds size limit"),
        ("cgroups:\n  aggregate:\n    by: [pod, namspace]", 3, "did you mean namespace?"),
        ("cgroups:\n  aggregate: {only: true}", 2, "needs labels to sum by"),
        ("\nmin_read_interval: 100", 2, "a duration with a unit"),
        ("cgroups:\n  overhead_budget: 1", 2, "a percentage from 0.01% to 100%, with its sign"),
        ("cgroups:\n  overhead_budget: 0%", 2, "or off"),
        ("cgroups:\n  overhead_budget: nan%", 2, "is not a percentage"),
        ("cgroups:\n  overhead_budget: on", 2, "is not a percentage"),
        ("cgroups:\n  limit: -1", 2, "a whole number above 0"),
        ("cgroups:\n  include:\n  - /a\n  - /b[", 4, "not a glob"),
        ("cgroups:\n  include:\n  - a.slice", 3, "does not start with `/`"),
        ("cgroups:\n  include:\n  - **/a.slice", 3, "put a glob in quotes"),
        ("events:\n- {name: x}", 2, "names no event"),
        ("events:\n- {event: cs, name: a b}", 2, "letters, digits"),
        ("events:\n- {event: cs, name: cs_total}", 2, "leave `_total` off"),
        ("events:\n- {group: [cs], name: x}", 2, "`group` stands alone"),
        ("host:\n  by:\u{a0}cpu", 2, "line 2 has a no-break space"),
        ("```yaml\ncpus: 0\n```", 1, "remove the Markdown fence"),
        ("events:\n- {set: ipc, name: x}", 2, "`set` stands alone"),
        ("host: true", 1, "expected the keys enabled, by, events"),
        ("cpus: 0\n---\ncpus: 1", 3, "a second YAML document"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(
            error.starts_with(&format!("c.yaml, line {line}: ")) && error.contains(cause),
            "{error}"
        );
    }
    assert!(parse(b"cgroups: {root: /caf\xe9}").unwrap_err().contains("not UTF-8"));
}

#[test]
fn a_budget_is_a_percentage_or_off() {
    let budget = |text| {
        parse(format!("cgroups:\n  overhead_budget: {text}")).unwrap().cgroups.overhead_budget
    };
    assert_eq!(["", "1%", "'0.5 %'", "100%"].map(budget), [0.01, 0.01, 0.005, 1.0].map(Some));
    assert_eq!(["off", "OFF", "false"].map(budget), [None; 3]);
}

#[test]
fn input_past_a_limit_is_refused() {
    let tenfold =
        |level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(10));
    let aliases =
        format!("a0: &a0 {}\n{}", "x".repeat(9999), (1..9).map(tenfold).collect::<String>());
    for (text, cause) in [
        (aliases, "expands past"),
        (format!("cpus: {}", "[".repeat(200_000)), "nesting is deeper"),
        (format!("cpus: {}{}", "[".repeat(20), "]".repeat(20)), "deeper than the limit of 16"),
        (format!("events: [{}]", "cs,".repeat(1025)), "past the limit of 1024"),
        (format!("cgroups: {{exclude: [{}]}}", "/a,".repeat(1025)), "past the limit of 1024"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert!(ConfigFile::read(Path::new("/dev/zero")).err().unwrap().contains("limit of 256 KiB"));
}

#[test]
fn a_star_stays_inside_a_path_element() {
    let matches = |glob: &str, path: &str| {
        let config = parse(format!("cgroups: {{include: ['{glob}']}}")).unwrap();
        config.cgroups.include.unwrap().matches(Path::new(path))
    };
    assert!(matches("/a/*", "/a/b") && !matches("/a/*", "/a/b/c") && !matches("/a/*", "/a"));
    assert!(matches("/a/**", "/a/b/c") && !matches("/a/**", "/a") && matches("**/c", "/a/b/c"));
    assert!(matches("/", "/") && !matches("/*", "/") && !matches("/**", "/"));
    assert!(matches("/a/", "/a") && matches(r"/a\x2db.service", r"/a\x2db.service"));
}
