//! What each parser is given, and what must hold of its answer. NUL parts the fields of an input.

use pmu_exporter::fuzzing::*;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

pub fn named(name: &str) -> fn(&[u8]) {
    match name {
        "names" => names,
        "cpus" => cpus,
        "sysfs" => sysfs,
        "cgroups" => cgroups,
        "event-dir" => event_dir,
        "config" => config,
        _ => panic!("{name} is no parser"),
    }
}

thread_local! {
    static MACHINES: [(Host, Catalog); 4] =
        [Fixture::sapphire_rapids, Fixture::alder_lake, Fixture::zen4, Fixture::graviton3]
            .map(|fixture| fixture())
            .map(|fixture| (fixture.host(), fixture.catalog()));
    static FILES: Fixture = Fixture::new("GenuineIntel-6-8F-8");
}

/// The first byte picks the machine.
fn on_machine(input: &[u8], run: impl FnOnce(&Host, &Catalog, &[u8])) {
    let Some((&pick, rest)) = input.split_first() else { return };
    MACHINES.with(|all| {
        let (host, catalog) = &all[usize::from(pick) % all.len()];
        run(host, catalog, rest);
    });
}

fn fields<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut fields = input.splitn(N, |&byte| byte == 0);
    [(); N].map(|()| fields.next().unwrap_or_default())
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn write(file: &Path, bytes: &[u8]) {
    std::fs::create_dir_all(file.parent().unwrap()).unwrap();
    std::fs::write(file, bytes).unwrap();
}

fn check_event(event: &Event) {
    assert!(!event.metric.is_empty() && snake_case(&event.metric) == event.metric, "{event:?}");
    assert!(event.unit.counts_per_unit.is_normal() && !event.targets.is_empty(), "{event:?}");
    for target in &event.targets {
        let is_said = match &target.encoding {
            Ok(encoding) => !encoding.terms.is_empty() && encoding.departure.as_deref() != Some(""),
            Err(state) => !state.reason().is_empty(),
        };
        assert!(is_said, "{event:?}");
    }
}

fn names(input: &[u8]) {
    on_machine(input, |host, catalog, name| {
        let name = text(name);
        if let Ok(id) = name.parse::<CpuId>() {
            assert_eq!(id.to_string().parse(), Ok(id.clone()));
            check_event(&Catalog::of_cpu(&id, host).resolve("cycles").unwrap());
        }
        CpuType::named(&name).map(CpuType::example);
        let Ok(event) = catalog.resolve(&name) else { return };
        check_event(&event);
        let again = catalog.resolve(&event.name).expect("an event's own name resolves");
        assert_eq!((again.metric, again.targets), (event.metric, event.targets));
    });
}

fn cpus(input: &[u8]) {
    let Ok(list) = text(input).parse::<CpuList>() else { return };
    assert!(list.iter().is_sorted_by(|a, b| a < b));
    assert_eq!(list.to_string().parse(), Ok(list));
}

fn sysfs(input: &[u8]) {
    let [format, terms, scale, unit, snapshot, cpus, cap, kind, more] = fields(input);
    if let Ok(format) = text(format).parse::<Format>() {
        assert_eq!(format.spread(format.max()), format.mask);
    }
    let host = FILES.with(|files| {
        let pmu = files.path("sys/bus/event_source/devices/box");
        for (file, bytes) in [
            ("format/event", format),
            ("format/umask", b"config:8-15"),
            ("events/e", terms),
            ("events/e.scale", scale),
            ("events/e.unit", unit),
            ("events/e.snapshot", snapshot),
            ("cpus", cpus),
            ("caps/max_precise", cap),
            ("type", kind),
        ] {
            write(&pmu.join(file), bytes);
        }
        files.host()
    });
    let catalog = Catalog::of_host(&host);
    catalog.cores[0].capabilities();
    catalog.uncore_entries();
    // `e` goes first, so that no unknown name makes the run decode the tables.
    let names = ["box/e/".to_owned(), format!("box/e,{}/", text(more))];
    names.iter().flat_map(|name| catalog.resolve(name)).for_each(|event| check_event(&event));
}

fn cgroups(input: &[u8]) {
    let [first, second, name, target] = fields(input).map(|b| Path::new(OsStr::from_bytes(b)));
    let link = LogLink::parse(&name.to_string_lossy(), target);
    let (mut pods, now) = (Pods::default(), Instant::now());
    pods.note_cgroup(&first.into(), Some(1));
    pods.note_cgroup(&second.into(), Some(2));
    pods.change_links(&[], link.as_slice());
    pods.take_changes();
    let have_one = first == second || !(pods.is_sandbox(first) && pods.is_sandbox(second));
    assert!(have_one, "a pod has one sandbox");
    for path in [first, second] {
        assert_eq!(path_bytes(&path_text(path)), path.as_os_str().as_bytes());
        let mut current = pods.labels_of(path, now);
        pods.update(&mut current, path, now + Duration::from_hours(1));
        pods.note_cgroup(&path.into(), None);
        let Some(labels) = current.get() else { continue };
        let labels = Vec::from_iter(labels.iter());
        assert_eq!(labels[0], ("cgroup", &*path_text(path)));
        assert!(labels[1..].iter().all(|(_, value)| !value.is_empty()), "{labels:?}");
    }
}

/// Undoes `path_text`, which shows that distinct paths have distinct labels.
fn path_bytes(label: &str) -> Vec<u8> {
    let mut parts = label.split('\u{fffd}');
    let mut bytes = Vec::from(parts.next().unwrap());
    for (hex, rest) in parts.map(|part| part.split_at(2)) {
        bytes.push(u8::from_str_radix(hex, 16).unwrap());
        bytes.extend(rest.bytes());
    }
    bytes
}

fn event_dir(input: &[u8]) {
    on_machine(input, |host, _, input| {
        let [json, rules, pattern] = fields(input);
        let dir = FILES.with(|files| files.path("events"));
        write(&dir.join("cpu/events.json"), if json.is_empty() { b"[]" } else { json });
        write(&dir.join("cpu/portable.txt"), rules);
        // The folder is fixed, or the input could lead to files that are not ours.
        let map = format!("{},v1,cpu,core", text(pattern).replace([',', '\n'], ""));
        write(&dir.join("mapfile.csv"), map.as_bytes());
        let mut catalog = Catalog::of_host(host);
        if catalog.load_event_dir(&if pattern.is_empty() { dir.join("cpu") } else { dir }).is_ok() {
            let names = set_members("ipc").unwrap();
            names.for_each(|name| check_event(&catalog.resolve(name).unwrap()));
        }
    });
}

/// The variables are lines of `NAME=value`.
fn config(input: &[u8]) {
    on_machine(input, |host, catalog, input| {
        let [yaml, variables] = fields(input);
        let source = ConfigFile::from_bytes(Path::new("fuzz.yaml"), yaml);
        _ = source.parse_web();
        let Ok(config) = source.parse() else { return };
        let variables = text(variables);
        let variable = |name: &str| {
            variables.lines().find_map(|l| Some(l.strip_prefix(name)?.strip_prefix('=')?.into()))
        };
        if let Ok(Some(otlp)) = config.otlp.complete(&variable) {
            assert!(otlp.url.scheme().is_some() && otlp.url.host().is_some(), "{}", otlp.url);
        }
        config.cgroups.exclude.matches(Path::new("/system.slice/cron.service"));
        let engine = if config.cgroups.engine == Engine::Perf { Engine::Perf } else { Engine::Bpf };
        let plan = match plan(&config, engine, host, catalog) {
            Ok(plan) => plan,
            Err(problem) => return assert!(source.describe(&problem).contains(", line ")),
        };
        for (index, planned) in plan.events.iter().enumerate() {
            check_event(&planned.event);
            assert!(plan.is_placed(index) || planned.refusal.is_some(), "{planned:?}");
        }
        let shares = expected_coverage(&plan, catalog);
        assert!(shares.iter().all(|share| (0.0..=1.0).contains(share)), "{shares:?}");
        cost(&plan, engine, &config, (host, catalog), &vec![Default::default(); 100]);
    });
}
