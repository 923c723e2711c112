use super::{Cgroup, Exporter, Outcome, command};
use serde_json::Value;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;

/// Real cgroups and links, named as a kubelet with the systemd driver and containerd names them.
/// Each pod has a sandbox and two containers.
pub struct ManyPods {
    pub root: Cgroup,
    pub links: TempDir,
    containers: Vec<PathBuf>,
}

impl ManyPods {
    pub fn new(containers: usize) -> ManyPods {
        let mut pods = ManyPods {
            root: Cgroup::new(),
            links: TempDir::new().unwrap(),
            containers: Vec::new(),
        };
        (0..containers / 2).for_each(|number| pods.add_pod(number));
        pods
    }

    fn add_pod(&mut self, number: usize) {
        let uid = format!("{number:08x}-4e5f-6071-8293-a4b5c6d7e8f9");
        let namespace = format!("team-checkout-{:02}", number % 40);
        let pod = format!("payment-gateway-api-7d9f8b6c54-{number:05}");
        let slice = format!("kubepods-burstable-pod{}.slice", uid.replace('-', "_"));
        let of_pod = self.root.dir.join("kubepods.slice/kubepods-burstable.slice").join(slice);
        for (index, name) in [None, Some("application"), Some("istio-proxy")].iter().enumerate() {
            let id = format!("{:016x}", 3 * number + index).repeat(4);
            let cgroup = of_pod.join(format!("cri-containerd-{id}.scope"));
            fs::create_dir_all(&cgroup).unwrap();
            let Some(name) = name else { continue };
            let link = self.links.path().join(format!("{pod}_{namespace}_{name}-{id}.log"));
            let log = format!("/absent/{namespace}_{pod}_{uid}/{name}/0.log");
            std::os::unix::fs::symlink(log, link).unwrap();
            self.containers.push(cgroup);
        }
    }

    /// For the default selection among them. `more` are keys of `cgroups`.
    pub fn config(&self, events: &str, more: &str) -> String {
        let (root, limit) = (self.root.dir.display(), self.containers.len());
        format!("events: [{events}]\ncgroups: {{root: {root}, limit: {limit}, {more}}}")
    }

    /// Does `work` while many status pages are open, and many clients ask `why` of one pod.
    pub fn while_watched(&self, exporter: &Exporter, work: impl FnOnce()) {
        let json = |path: &str| serde_json::from_str::<Value>(&exporter.get(path).1).expect(path);
        let pages = Vec::from_iter((0..16).map(|_| json("/api/v1/interval")));
        let redraw = |page: &Value| {
            json(&format!("/api/v1/interval?started={}&since={}", page["started"], page["uptime"]))
        };
        let why = "/api/v1/why?target=payment-gateway-api-7d9f8b6c54-00000&duration=300ms";
        let mut page = redraw(&pages[15]);
        assert!(page["seconds"].is_number() && json(why)["verdict"].is_string());
        // The clients end with `working`, also if `work` panics.
        let working = Arc::new(());
        let is_working = &Arc::downgrade(&working);
        let again = || {
            std::thread::sleep(Duration::from_millis(20));
            is_working.strong_count() > 0
        };
        std::thread::scope(|scope| {
            let _working = working;
            scope.spawn(|| {
                while again() {
                    page = redraw(&page);
                }
            });
            for _ in 0..16 {
                scope.spawn(|| {
                    while again() {
                        assert!(matches!(exporter.get(why).0, 200 | 503));
                    }
                });
            }
            work();
        });
    }

    /// A shell moves itself through all the containers.
    pub fn run_in_each(&self) {
        let list = tempfile::NamedTempFile::new().unwrap();
        let lines = self.containers.iter().map(|cgroup| format!("{}\n", cgroup.display()));
        fs::write(&list, String::from_iter(lines)).unwrap();
        let script = "while read -r cgroup; do echo 0 >$cgroup/cgroup.procs || exit; done <$0";
        Outcome::of(command("sh").args(["-c", script]).arg(list.path())).succeeded();
    }
}
