//! What a target can be called, and which series it then has.

use super::*;

#[test]
fn nested_series_are_counted_once() {
    let workloads = ["/a", "/a/b", "/ab"].map(|path| (plain(path), &[("cycles", 0.0, 1.0)][..]));
    for (include_inner, cycles) in [(true, 1.0), (false, 2.0)] {
        assert_eq!(
            super::super::Target::find("/a", &interval(&workloads, &[], include_inner))
                .unwrap()
                .rises
                .get("cycles")
                .unwrap(),
            cycles
        );
    }
}

const ID: &str = "0123456789abcdef";

/// The full name, or the refusal. Process 7 is nginx's, and 8 is in the root cgroup.
fn find(name: &str) -> String {
    let labels = [
        container("blue", "web", "app"),
        container("green", "web", "app"),
        container("shop", "api-1", "server"),
        container("shop", "api-2", "server"),
        container("shop", "db-0", "postgres"),
        plain("/system.slice/nginx.service"),
        plain("/machine.slice/machine-qemu\\x2d1\\x2dweb\\x2d01.scope"),
        plain("/qemu.slice/7000.scope"),
        json!({"cgroup": "/docker/x", "container_id": ID}),
        plain("/x"),
    ];
    let interval =
        interval(&labels.map(|labels| (labels, &[("cycles", 0.0, 1.0)][..])), &[], false);
    let cgroups_of = |pid| match pid {
        7 | 7000 => Ok(vec!["/system.slice/nginx.service/workers".to_owned()]),
        8 => Ok(Vec::new()),
        9 => Ok(vec!["/init.scope".to_owned()]),
        _ => Err(format!("no process {pid}")),
    };
    match Diagnosis::new(&interval, true).full_name(Some(name), cgroups_of) {
        Ok(full) => why(&full.unwrap(), &interval).target,
        Err(refusal) => refusal.to_string(),
    }
}

#[test]
fn a_target_is_typed_as_people_know_it() {
    let nginx = "/system.slice/nginx.service";
    for (names, full) in [
        (&["green/web", "pod/green/web"][..], "green/web"),
        (&["api-1", "pod/api-1"], "shop/api-1"),
        (&["api", "shop/api", "deploy/api", "deployment/api"], "shop/api"),
        (&["postgres", "db-0/postgres", "shop/db-0/postgres"], "shop/db-0/postgres"),
        (&["nginx", "nginx.service", nginx, "7", "pid:7", "pid:7000"], nginx),
        (&["7000"], "/qemu.slice/7000.scope"),
        (&[ID, &ID[..12], "0123456789a", &format!("containerd://{ID}")], "/docker/x"),
        (&["x", "/x/"], "/x"),
    ] {
        names.iter().for_each(|name| assert_eq!(find(name), full, "{name}"));
    }
    assert!(find("web-01").starts_with("/machine.slice/"));
}

#[test]
fn an_ambiguous_or_unknown_one_lists_the_near_matches() {
    for (name, ending) in [
        ("web", r#""web" can mean blue/web, green/web; name one of them"#),
        ("server", "can mean shop/api-1/server, shop/api-2/server; name one of them"),
        ("/docker", "these inside it have: /docker/x"),
        ("wen", "did you mean blue/web, green/web?"),
        ("Nginx.service", "did you mean /system.slice/nginx.service?"),
        ("prod/db-0", "did you mean shop/db-0?"),
        ("stgre", "did you mean shop/db-0?"),
        ("zebra", "`pmu-exporter top` lists them"),
        ("pid:8", "process 8 is in the root cgroup, which is no workload"),
        ("pid:9", "process 9 is in /init.scope, which has no series"),
        ("pid:10", "no process 10"),
    ] {
        assert!(find(name).ends_with(ending), "{name}: {}", find(name));
    }
    assert!(find("0123").starts_with("no process 123, and no counted cgroup"));
}
