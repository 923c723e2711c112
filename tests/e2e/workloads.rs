//! VMs, jobs, sessions and the user's own labels, on real cgroups that are named as each runtime does.

use crate::support::*;

const FAULTS: &str = "pmu_cgroup_page_faults_total";

under_both_engines!(
    each_workload_has_its_name_and_its_work,
    the_users_globs_and_patterns_add_to_the_default,
);

/// The labels of the one series with this `cgroup`, and its count.
fn series(scrape: &Scrape, cgroup: &str) -> Option<(String, f64)> {
    let (labels, count) = scrape.select(FAULTS, &[("cgroup", &format!("/{cgroup}"))]).pop()?;
    let names = labels.iter().filter(|(name, _)| *name != "cgroup");
    Some((Vec::from_iter(names.map(|(name, value)| format!("{name}={value}"))).join(" "), count))
}

fn each_workload_has_its_name_and_its_work(engine: &'static str) {
    need_root!();
    let node = Kubelet::new(engine);
    let exporter = node.start("faults", "");
    let (id, alloc) = (node.id(), "5f1c2d3e-0a1b-4c5d-8e9f-a0b1c2d3e4f5");
    let fill = |text: &str| text.replace("ID", &id).replace("ALLOC", alloc);
    // A cgroup, the cgroup below it in which the tasks are, and its labels.
    let workloads = [
        (r"machine.slice/machine-qemu\x2d1\x2dweb\x2d01.scope", "libvirt/vcpu0", "vm=web-01"),
        ("qemu.slice/104.scope", "", "vm=104"),
        ("lxc/101", "ns", "machine=101 vm=101"),
        ("system.slice/slurmstepd.scope/job_8812", "step_0/user/task_0", "slurm_job=8812"),
        ("nomad.slice/share.slice/ALLOC.web.scope", "", "nomad_alloc=ALLOC nomad_task=web"),
        ("lxc.payload.mail", "init.scope", "machine=mail"),
        ("lxc.payload.mail/system.slice/postfix.service", "", "machine=mail unit=postfix.service"),
        ("system.slice/nerdctl-ID.scope", "", "container_id=ID"),
        ("system.slice/web.service/libpod-payload-ID", "", "container_id=ID unit=web.service"),
        ("user.slice/user-1003.slice", "session-7.scope", "uid=1003"),
        ("podruntime/etcd", "", "unit=etcd"),
    ];
    let cgroups =
        workloads.map(|(path, inner, _)| node.root.descendant(&fill(&format!("{path}/{inner}"))));
    let faults = |index: usize| 3000 + 1000 * index as u64;
    let rise = exporter.measure(|| {
        cgroups
            .iter()
            .enumerate()
            .for_each(|(n, cgroup)| spin("faults", faults(n), cpus()[0], cgroup));
    });
    for (index, (path, _, labels)) in workloads.into_iter().enumerate() {
        let (found, count) = series(&rise, &fill(path)).expect(path);
        assert_eq!(found, fill(labels));
        assert_within(1.0, faults(index) as f64, count, path);
    }
    assert_eq!(rise.select(FAULTS, &[]).len(), workloads.len() + 1, "and Quadlet's service");
}

fn the_users_globs_and_patterns_add_to_the_default(engine: &'static str) {
    need_root!();
    let node = Kubelet::new(engine);
    let keys = |label: &str| {
        format!(
            "also_include: [/batch/*], exclude: [/tenants/test], labels: ['^/tenants/(?<{label}>[^/]+)$']"
        )
    };
    let paths = [
        "batch/1",
        r#"tenants/a "b"\"#,
        r#"tenants/a "b"\/x.service"#,
        "tenants/test",
        "y.service",
    ];
    let cgroups = paths.map(|path| node.root.descendant(path));
    let exporter = node.start("faults", &keys("tenant"));
    cgroups.iter().for_each(|cgroup| spin("faults", 5000, cpus()[0], cgroup));
    let labels = |scrape: &Scrape| {
        paths.map(|path| {
            let (labels, count) = series(scrape, path)?;
            assert_within(1.0, 5000.0, count, path);
            Some(labels)
        })
    };
    let expected = |label: &str| {
        let own = format!(r#"{label}=a "b"\"#);
        [
            Some("".into()),
            Some(own.clone()),
            Some(own + " unit=x.service"),
            None,
            Some("unit=y.service".into()),
        ]
    };
    assert_eq!(labels(&exporter.scrape()), expected("tenant"));
    exporter.reload(&node.config("faults", &keys("team")));
    assert_eq!(labels(&exporter.scrape()), expected("team"), "after a reload");

    exporter.reload(&node.config("faults", "include: [/y.service], also_include: [/batch/*]"));
    assert_eq!(exporter.scrape().label_values(FAULTS, "cgroup"), ["/batch/1", "/y.service"]);
}

#[test]
fn check_and_doctor_say_what_is_wrong_with_a_selection() {
    need_root!();
    let node = Kubelet::new("bpf");
    let [_inner, outside] = ["batch/1/step", "vms/big"].map(|path| node.root.descendant(path));
    let hogs = Vec::from_iter(cpus().repeat(4).into_iter().map(|cpu| Task::hog(cpu, &outside)));
    let warnings = |keys: &str| {
        let config = node.config("faults", keys);
        let check = run_with(&config, &["check", "--json"]).succeeded().json();
        let doctor = run_with(&config, &["doctor", "--json"]).json();
        let of_selection = |check: &&serde_json::Value| {
            ["selection", "nesting", "remainder"].contains(&check["name"].as_str().unwrap())
                && check.get("result").is_none_or(|result| result == "warn")
        };
        [&check["warnings"], &doctor["checks"]].map(|list| {
            let warnings = list.as_array().unwrap().iter().filter(of_selection);
            Vec::from_iter(warnings.map(|warning| warning["detail"].as_str().unwrap().to_owned()))
        })
    };
    run_during(&Vec::from_iter(&hogs), || {
        for details in warnings("include: [/batch/**, /bacth/*], labels: ['^/(?<a>none)']") {
            let [unmatched, nested, remainder] = &details[..] else { panic!("{details:?}") };
            assert_eq!(
                unmatched,
                "'/bacth/*' in cgroups.include matches nothing; '^/(?<a>none)' in cgroups.labels matches nothing"
            );
            assert!(nested.ends_with("twice: /batch/1/step is also in /batch/1"), "{nested}");
            assert!(remainder.ends_with("without one is /vms/big"), "{remainder}");
        }
        assert_eq!(warnings("also_include: [/batch/**, /vms/*]"), [Vec::<String>::new(), vec![]]);
    });
}
