use super::{BINARY, Cgroup, Exporter, command};
use std::cell::Cell;
use std::process::Command;
use tempfile::TempDir;

/// Makes pods as a kubelet with the cgroupfs driver does, all in the namespace `shop`.
pub struct Kubelet {
    /// For `cgroups.root`.
    pub root: Cgroup,
    pub links: TempDir,
    engine: &'static str,
    ids: Cell<u32>,
}

pub struct Pod {
    pub cgroup: Cgroup,
    name: String,
    uid: String,
}

impl Kubelet {
    pub fn new(engine: &'static str) -> Kubelet {
        Kubelet { root: Cgroup::new(), links: TempDir::new().unwrap(), engine, ids: Cell::new(0) }
    }

    pub fn exporter(&self) -> Command {
        let mut exporter = command(BINARY);
        exporter.arg("--path.container-logs").arg(self.links.path());
        exporter
    }

    /// `more` are keys of `cgroups`.
    pub fn config(&self, events: &str, more: &str) -> String {
        let (root, engine) = (self.root.dir.display(), self.engine);
        format!("events: [{events}]\ncgroups: {{engine: {engine}, root: {root}, {more}}}")
    }

    pub fn start(&self, events: &str, more: &str) -> Exporter {
        Exporter::start_as(self.exporter(), &self.config(events, more))
    }

    /// A new one of 64 digits.
    pub fn id(&self) -> String {
        format!("{:08x}", self.ids.replace(self.ids.get() + 1)).repeat(8)
    }

    pub fn pod(&self, name: &str) -> Pod {
        let uid = format!("{}-4e5f-6071-8293-a4b5c6d7e8f9", &self.id()[..8]);
        Pod { cgroup: self.root.descendant(&format!("kubepods/pod{uid}")), name: name.into(), uid }
    }

    /// For the container `app`.
    pub fn link(&self, Pod { name, uid, .. }: &Pod, id: &str) {
        let link = self.links.path().join(format!("{name}_shop_app-{id}.log"));
        std::os::unix::fs::symlink(format!("/absent/shop_{name}_{uid}/app/0.log"), link).unwrap();
    }

    pub fn container(&self, pod: &Pod) -> Cgroup {
        let id = self.id();
        let cgroup = pod.cgroup.child(&id);
        self.link(pod, &id);
        cgroup
    }

    /// The pod has a sandbox too.
    pub fn pod_with_container(&self, name: &str) -> (Pod, Cgroup) {
        let pod = self.pod(name);
        std::fs::create_dir(pod.cgroup.dir.join(self.id())).unwrap();
        let container = self.container(&pod);
        (pod, container)
    }

    pub fn remove_links(&self) {
        let links = self.links.path().read_dir().unwrap();
        links.for_each(|link| std::fs::remove_file(link.unwrap().path()).unwrap());
    }
}
