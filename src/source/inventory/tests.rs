use super::*;
use crate::model::Engine;
use crate::testing::{Fixture, config};
use std::fs;
use std::path::{Path, PathBuf};

fn root_of(
    fixture: &Fixture,
    mounts: &[(&str, &str, &str)],
    configured: Option<&str>,
) -> Result<PathBuf, String> {
    let line = |(root, point, filesystem): &(&str, &str, &str)| {
        fs::create_dir_all(fixture.path(point)).unwrap();
        let point = fixture.path(point).display().to_string().replace(' ', "\\040");
        format!("1 0 0:1 {root} {point} rw shared:1 - {filesystem}")
    };
    fixture.write("proc/self/mountinfo", &mounts.iter().map(line).collect::<Vec<_>>().join("\n"));
    find_root(
        &fixture.host().mounts,
        configured.map(|path| fixture.path(path)).as_deref(),
        Engine::Bpf,
    )
    .map_err(|cause| cause.reason())
}

#[test]
fn finds_the_hierarchy_that_holds_perf_event() {
    let f = Fixture::skylake();
    let cpu = ("/", "cg/cpu", "cgroup cgroup rw,cpu");
    let unified = ("/", "cg/unified", "cgroup2 cgroup2 rw");
    let v1 = ("/", "cg/perf_event", "cgroup cgroup rw,perf_event");
    let of_host = ("/../..", "the host", "cgroup2 cgroup2 rw");
    assert_eq!(root_of(&f, &[cpu, unified], None), Ok(f.path("cg/unified")));
    assert_eq!(root_of(&f, &[cpu, unified], Some("cg")), Ok(f.path("cg/unified")));
    assert_eq!(root_of(&f, &[unified, v1], None), Ok(f.path("cg/perf_event")));
    assert_eq!(root_of(&f, &[unified, of_host], None), Ok(f.path("the host")));
    assert!(root_of(&f, &[cpu], None).unwrap_err().contains("mount cgroup2"));
    assert!(root_of(&f, &[cpu, unified], Some("cg/cpu")).unwrap_err().contains("cg/unified"));

    assert_eq!(root_of(&f, &[unified], Some("cg/unified/a/b")), Ok(f.path("cg/unified/a/b")));
    assert!(
        root_of(&f, &[unified], Some("absent")).unwrap_err().contains("cannot open cgroups.root")
    );

    fs::create_dir(f.path("cg/unified/system.slice")).unwrap();
    assert_eq!(
        root_of(&f, &[unified, v1], None),
        Ok(f.path("cg/unified")),
        "BPF takes v2 once it is in use"
    );
    assert_eq!(find_root(&f.host().mounts, None, Engine::Perf), Ok(f.path("cg/perf_event")));
}

#[test]
fn v2_is_left_out_if_it_lacks_most_workloads_of_v1() {
    let f = Fixture::skylake();
    let v1 = ("/", "cg/v1", "cgroup cgroup rw,perf_event");
    fs::create_dir_all(f.path("cg/v2/system.slice/ssh.service")).unwrap();
    root_of(&f, &[("/", "cg/v2", "cgroup2 cgroup2 rw"), v1], None).unwrap();
    let (mounts, auto) = (f.host().mounts, config("{}").cgroups);
    let roots = HybridRoots::find(&mounts, &auto).unwrap();
    let after_making = |directory: &str, digit: &str| {
        fs::create_dir_all(f.path(&format!("cg/{directory}/{}", digit.repeat(64)))).unwrap();
        roots.is_v2_left_out(&auto)
    };
    assert_eq!(after_making("v1/other", "x"), None);
    assert_eq!(after_making("v1/docker", "a"), Some(true));
    assert_eq!(after_making("v2/docker", "a"), Some(false));
    assert_eq!(after_making("v1/docker", "b"), Some(false), "one may be left over");
    assert!(HybridRoots::find(&mounts, &config("cgroups: {engine: bpf}").cgroups).is_none());
}

fn watch(fixture: &Fixture, depth: Option<usize>) -> Tree {
    let config = config("{}").cgroups;
    Tree::watch(fixture.path("cgroup"), depth, Bounds::new(Selection::of(&config), config.limit))
}

fn changes(tree: &mut Tree) -> Vec<String> {
    let spell = |change| match change {
        Change::Added(cgroup) => format!("+{}", cgroup.path.display()),
        Change::Removed(cgroup) => format!("-{}", cgroup.path.display()),
    };
    tree.take_changes().into_iter().map(spell).collect()
}

#[test]
fn follows_nested_creation_renaming_and_removal() {
    let f = Fixture::skylake();
    let mut tree = watch(&f, Some(2));
    fs::create_dir_all(f.path("cgroup/a/b/too-deep")).unwrap();
    assert_eq!(changes(&mut tree), ["+/", "+/a", "+/a/b"]);
    fs::rename(f.path("cgroup/a"), f.path("cgroup/z")).unwrap();
    assert_eq!(changes(&mut tree), ["-/a/b", "-/a", "+/z", "+/z/b"]);
    fs::remove_dir_all(f.path("cgroup/z/b")).unwrap();
    assert_eq!(changes(&mut tree), ["-/z/b"]);
    assert_eq!(tree.get(Path::new("/z/b")), None);
    assert_eq!(tree.wait_on().1, None, "nothing is polled");
}

#[test]
fn recovers_from_a_queue_overflow() {
    let f = Fixture::skylake();
    fs::create_dir(f.path("cgroup/old")).unwrap();
    let mut tree = watch(&f, None);
    tree.take_changes();
    let queue = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    f.write("cgroup/0", "");
    for turn in 0..=queue.trim().parse::<usize>().unwrap() / 2 {
        fs::rename(
            f.path(&format!("cgroup/{}", turn % 2)),
            f.path(&format!("cgroup/{}", 1 - turn % 2)),
        )
        .unwrap();
    }
    fs::rename(f.path("cgroup/old"), f.path("cgroup/new")).unwrap();
    assert_eq!(changes(&mut tree), ["-/old", "+/new"]);
}

#[test]
fn by_default_containers_and_services_are_selected() {
    let f = Fixture::skylake();
    let node = format!("/system.slice/docker-{}.scope", "a".repeat(64));
    let nested = format!("{node}/kubepods/pod1/{}", "b".repeat(64));
    let all =
        ["/system.slice", "/system.slice/a.service", "/system.slice/noisy.service", &node, &nested];
    all.iter().for_each(|path| fs::create_dir_all(f.path(&format!("cgroup{path}"))).unwrap());
    let config = config("cgroups: {exclude: '**/noisy.*'}").cgroups;
    let selected = list_selected(&f.path("cgroup"), &config, &f.path("containers"));
    let selected: Vec<_> = selected.iter().map(|cgroup| cgroup.path.to_str().unwrap()).collect();
    assert_eq!(selected, ["/system.slice/a.service", &node, &nested]);
}

#[test]
fn a_link_is_seen_however_soon_or_late_it_comes() {
    let (f, id) = (Fixture::skylake(), "a".repeat(64));
    let directory = f.path("containers");
    fs::create_dir_all(&directory).unwrap();
    let mut names = PodNames::new(directory.clone());
    let long_ago = std::time::SystemTime::now() - Duration::from_secs(60);
    for (uid, is_settled) in [("1", false), ("2", true), ("3", false)] {
        let cgroup: std::sync::Arc<Path> = Path::new(&format!("/kubepods/pod{uid}/{id}")).into();
        names.note_cgroup(&cgroup, Some(1));
        let handle = fs::File::open(&directory).unwrap();
        let before = if is_settled { long_ago } else { std::time::SystemTime::now() };
        handle.set_modified(before).unwrap();
        names.refresh();
        let link = directory.join(format!("web{uid}_shop_app-{id}.log"));
        std::os::unix::fs::symlink(format!("/shop_web{uid}_{uid}/app/0.log"), link).unwrap();
        if !is_settled {
            // As a filesystem with coarse times leaves it.
            handle.set_modified(before).unwrap();
        }
        names.refresh();
        assert!(names.pods.labels_of(&cgroup, Instant::now()).is_final(), "pod {uid}");
    }
}
