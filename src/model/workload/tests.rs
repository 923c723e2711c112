use super::rules::container_id_of;
use super::*;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

const UID: &str = "0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9";
const NAMED: &str = "namespace=shop pod=web-0 workload=web container=app";

fn id(digit: char) -> String {
    digit.to_string().repeat(64)
}

/// `UID` and `U_D` are the pod's uid as each driver writes it; `ID` is the container's id.
fn path(pattern: &str) -> Arc<Path> {
    let text = pattern.replace("UID", UID).replace("U_D", &UID.replace('-', "_"));
    let text = text.replace("OUTER", &id('0')).replace("SANDBOX", &id('5'));
    Path::new(&text.replace("ID", &id('a'))).into()
}

/// As the kubelet makes it.
fn link(pod: &str, uid: &str, container: &str, id: &str) -> LogLink {
    let mut name = format!("{pod}_shop_{container}-{id}");
    name.truncate(251);
    let target = format!("/var/log/pods/shop_{pod}_{uid}/{container}/0.log");
    LogLink::parse(&format!("{name}.log"), Path::new(&target)).unwrap()
}

fn pods(links: &[LogLink]) -> Pods {
    let mut pods = Pods::default();
    pods.change_links(&[], links);
    pods
}

/// The labels that the path does not show; `None` while they are awaited.
fn names(current: &CgroupLabels) -> Option<String> {
    let names =
        current.get()?.iter().filter(|(name, _)| !["cgroup", "container_id"].contains(name));
    Some(names.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "))
}

fn names_of(pods: &Pods, pattern: &str) -> Option<String> {
    names(&pods.labels_of(&path(pattern), Instant::now()))
}

#[test]
fn containers_are_named_under_each_driver_runtime_and_qos_class() {
    let pods = pods(&[link("web-0", UID, "app", &id('a'))]);
    for pattern in [
        "/kubepods/podUID/ID",
        "/kubepods/burstable/podUID/ID",
        "/kubepods/besteffort/podUID/crio-ID",
        "/kubepods.slice/kubepods-podU_D.slice/cri-containerd-ID.scope",
        "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_D.slice/crio-ID.scope",
        "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podU_D.slice/docker-ID.scope",
        "/system.slice/containerd.service/kubepods-burstable-podU_D.slice:cri-containerd:ID",
        "/kubelet/kubepods/podUID/ID",
        "/system.slice/docker-OUTER.scope/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-podU_D.slice/cri-containerd-ID.scope",
        "/kubepods/pod1/OUTER/kubelet/kubepods/podUID/ID",
        "/burstable/podUID/ID",
    ] {
        assert_eq!(container_id_of(&path(pattern)), Some(&*id('a')));
        assert_eq!(names_of(&pods, pattern).as_deref(), Some(NAMED), "{pattern}");
    }
}

#[test]
fn a_static_pod_is_named_by_its_hash() {
    let hash = UID.replace('-', "");
    let pods = pods(&[link("web-0", &hash, "app", &id('a'))]);
    assert_eq!(names_of(&pods, &format!("/kubepods/pod{hash}/ID")).as_deref(), Some(NAMED));
}

#[test]
fn only_a_workload_in_a_container_has_its_name() {
    let pods = pods(&[link("web-0", UID, "app", &id('a'))]);
    let of_pod = "namespace=shop pod=web-0 workload=web";
    for (pattern, expected) in [
        ("/kubepods/podUID", of_pod),
        ("/kubepods/podUID/crio-conmon-ID", of_pod),
        ("/kubepods/podUID/crio-ID/container", of_pod),
        ("/kubepods/podUID/ID/docker/OUTER", NAMED),
        ("/kubepods/podUID/ID/system.slice/a.service", &format!("{NAMED} unit=a.service")),
        ("/system.slice/ssh.service", "unit=ssh.service"),
        ("/system.slice/_cpu.service", "unit=cpu.service"),
        ("/podcafe", ""),
        ("/", ""),
    ] {
        assert_eq!(names_of(&pods, pattern).as_deref(), Some(expected), "{pattern}");
    }
}

#[test]
fn plain_containers_have_their_id_and_their_monitors_do_not() {
    let has_id = |pattern| {
        let current = pods(&[]).labels_of(&path(pattern), Instant::now());
        current.get().unwrap().iter().any(|label| label == ("container_id", &*id('a')))
    };
    for pattern in ["/docker/ID", "/system.slice/docker-ID.scope", "/machine.slice/libpod-ID.scope"]
    {
        assert!(has_id(pattern), "{pattern}");
    }
    for pattern in ["/crio-conmon-ID.scope", "/libpod-conmon-ID", "/libpod-ID/container", "/ID0"] {
        assert!(!has_id(pattern), "{pattern}");
    }
}

#[test]
fn a_link_that_was_cut_names_its_container_while_enough_of_the_id_is_left() {
    for (length, is_named) in [(200, true), (237, true), (238, false), (253, false)] {
        let pod = "p".repeat(length);
        let expected = format!("namespace=shop pod={pod} workload={pod} container=app");
        let names = names_of(&pods(&[link(&pod, UID, "app", &id('a'))]), "/kubepods/podUID/ID");
        assert_eq!(names, is_named.then_some(expected), "{length}");
    }
}

#[test]
fn names_are_awaited_for_a_minute_once_the_pod_has_started_and_then_kept() {
    let (sandbox, app) = (path("/kubepods/podUID/SANDBOX"), path("/kubepods/podUID/ID"));
    let (mut pods, start) = (pods(&[]), Instant::now());
    let mut current = pods.labels_of(&app, start);
    let mut names_at = |pods: &Pods, seconds| {
        pods.update(&mut current, &app, start + Duration::from_secs(seconds));
        names(&current)
    };
    pods.note_cgroup(&app, Some(2));
    assert_eq!(names_at(&pods, 1000), None, "alone, it may be a sandbox");
    pods.note_cgroup(&sandbox, Some(1));
    assert_eq!([1001, 1060, 1061].map(|at| names_at(&pods, at)), [None, None, Some("".into())]);
    pods.change_links(&[], &[link("web-0", UID, "app", &id('a'))]);
    assert_eq!(names_at(&pods, 1062).as_deref(), Some(NAMED));
    pods.change_links(&[link("web-0", UID, "app", &id('a'))], &[]);
    assert_eq!(names_at(&pods, 1063).as_deref(), Some(NAMED));
}

#[test]
fn without_a_kubelet_nothing_is_awaited() {
    assert_eq!(names_of(&Pods::default(), "/kubepods/podUID/ID").as_deref(), Some(""));
}

#[test]
fn the_sandbox_is_the_oldest_container_unless_that_gets_a_link() {
    let [sandbox, late, app] =
        ["SANDBOX", "OUTER", "ID"].map(|id| path(&format!("/kubepods/podUID/{id}")));
    let mut pods = pods(&[]);
    pods.note_cgroup(&sandbox, Some(1));
    pods.note_cgroup(&app, Some(2));
    assert!(pods.take_changes().sandboxes.is_empty());
    pods.note_cgroup(&app, None);
    pods.change_links(&[], &[link("web-0", UID, "app", &id('a'))]);
    assert_eq!(pods.take_changes().sandboxes, [1]);
    pods.note_cgroup(&late, Some(3));
    assert!(
        pods.take_changes().sandboxes.is_empty()
            && pods.is_sandbox(&sandbox)
            && !pods.is_sandbox(&late)
    );

    pods.change_links(&[], &[link("web-0", UID, "first", &id('5'))]);
    assert_eq!(pods.take_changes().sandboxes, [1]);
    assert!(!pods.is_sandbox(&sandbox));
}

#[test]
fn a_link_with_an_empty_name_is_not_the_kubelets() {
    for (directory, is_link) in [("n_p_u", true), ("_p_u", false), ("n__u", false), ("n_p_", false)]
    {
        let target = format!("/var/log/pods/{directory}/app/0.log");
        assert_eq!(LogLink::parse("a.log", Path::new(&target)).is_some(), is_link, "{directory}");
    }
}

#[test]
fn a_service_whose_name_is_not_utf8_is_one_too() {
    use std::os::unix::ffi::OsStrExt;
    let cgroup = Path::new(std::ffi::OsStr::from_bytes(b"/\xff.service"));
    assert_eq!(
        names(&pods(&[]).labels_of(cgroup, Instant::now())).unwrap(),
        "unit=\u{fffd}ff.service"
    );
}

#[test]
fn a_lone_container_is_a_sandbox_only_in_a_pod_whose_containers_have_no_cgroups() {
    let [pod, app, lone] = ["", "/ID", "/SANDBOX"].map(|id| path(&format!("/kubepods/podUID{id}")));
    for had_container in [false, true] {
        let mut pods = pods(&[link("web-0", UID, "app", &id('a'))]);
        pods.note_cgroup(&pod, Some(1));
        for inode in [Some(2), None].into_iter().filter(|_| had_container) {
            pods.note_cgroup(&app, inode);
            pods.take_changes();
        }
        pods.note_cgroup(&lone, Some(3));
        assert_eq!(pods.take_changes().sandboxes.is_empty(), had_container);
    }
}

#[test]
fn each_version_of_each_runtime_gives_its_labels() {
    for (pattern, expected) in [
        (r"/machine.slice/machine-qemu\x2d12\x2d7\x2ddb.example.org.scope", "vm=7-db.example.org"),
        (r"/machine.slice/machine-prod.slice/machine-qemu\x2dweb.scope", "vm=web"),
        (r"/machine.slice/machine-qemu\x2dembed\x2d0a1b2c3d\x2d3\x2dweb.scope", "vm=web"),
        (r"/machine.slice/machine-lxc\x2d4711\x2dmail\x2d2.scope", "machine=mail-2"),
        ("/machine/qemu-1-web-01.libvirt-qemu", "vm=web-01"),
        ("/machine/prod.partition/web.libvirt-qemu", "vm=web"),
        ("/machine/lxc-4711-mail.libvirt-lxc", "machine=mail"),
        ("/qemu.slice/104.scope", "vm=104"),
        ("/lxc/101", "vm=101 machine=101"),
        ("/lxc/101/ns/system.slice/ssh.service", "unit=ssh.service vm=101 machine=101"),
        ("/firecracker/551e7604", "vm=551e7604"),
        ("/lxc/mail", "machine=mail"),
        ("/lxc.payload/mail", "machine=mail"),
        ("/lxc.payload.shop_mail", "machine=shop_mail"),
        ("/lxc.payload.outer/lxc.payload.inner", "machine=inner"),
        (r"/machine.slice/machine-build\x2dbox.scope", "machine=build-box"),
        ("/machine.slice/build-box.scope", "machine=build-box"),
        (
            "/machine.slice/systemd-nspawn@box.service",
            "unit=systemd-nspawn@box.service machine=box",
        ),
        ("/system.slice/slurmstepd.scope/job_8812", "slurm_job=8812"),
        ("/hpc.slice/n1_slurmstepd.scope/sEKNKTV3WPV500", "slurm_job=sEKNKTV3WPV500"),
        ("/slurm_n1/uid_1003/job_8812", "slurm_job=8812"),
        ("/nomad.slice/0a1b-2c.web.v2.scope", "nomad_alloc=0a1b-2c nomad_task=web.v2"),
        ("/nomad.slice/reserve.slice/0a1b-2c.web.scope", "nomad_alloc=0a1b-2c nomad_task=web"),
        ("/nomad/0a1b-2c.web", "nomad_alloc=0a1b-2c nomad_task=web"),
        ("/nomad.slice/docker-ID.scope", ""),
        ("/machine.slice/libpod-ID.scope", ""),
        ("/system.slice/web.service/libpod-payload-ID", "unit=web.service"),
        ("/user.slice/user-0.slice", "uid=0"),
        ("/user.slice/user-1003.slice/user@1003.service", "unit=user@1003.service uid=1003"),
        ("/user.slice/user-1003.slice/user@1003.service/user.slice/nerdctl-ID.scope", "uid=1003"),
        ("/init", "unit=init"),
        ("/system/apid", "unit=apid"),
        ("/system/extensions/iscsid", "unit=iscsid"),
        ("/podruntime/kubelet", "unit=kubelet"),
        ("/openrc.sshd", "unit=sshd"),
    ] {
        assert!(is_workload(&path(pattern)), "{pattern}");
        assert_eq!(names_of(&pods(&[]), pattern).as_deref(), Some(expected), "{pattern}");
    }
}

#[test]
fn monitors_slices_and_the_parts_of_a_workload_are_not_workloads() {
    for pattern in [
        "/",
        "/machine.slice",
        "/machine.slice/libpod-conmon-ID.scope",
        "/machine.slice/machine-libpod_pod_ID.slice",
        r"/machine.slice/machine-qemu\x2d1\x2dweb.scope/libvirt/vcpu0",
        "/lxc/101/ns",
        "/lxc.monitor.mail",
        "/lxc.monitor/101",
        "/lxc.pivot",
        "/system.slice/slurmstepd.scope/system",
        "/system.slice/slurmstepd.scope/job_8812/step_0",
        "/system.slice/web.service/runtime",
        "/nomad.slice/share.slice",
        "/user.slice/user-1003.slice/session-7.scope",
        "/init.scope",
        "/podruntime",
    ] {
        assert!(!is_workload(&path(pattern)), "{pattern}");
    }
}

#[test]
fn a_new_pod_is_the_only_one_that_is_looked_at() {
    let mut pods = pods(&[]);
    for number in 1..=100 {
        let uid = format!("{number:x}");
        pods.note_cgroup(&path(&format!("/kubepods/pod{uid}/SANDBOX")), Some(number));
        pods.change_links(&[], &[link("web-0", &uid, "app", &id('a'))]);
        let PodChanges { sandboxes, keys } = pods.take_changes();
        assert_eq!((sandboxes, keys), (vec![number], vec![id('5').into(), uid.into()]));
    }
}
