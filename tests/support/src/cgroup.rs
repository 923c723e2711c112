use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// A cgroup of the test's own, removed with its children when dropped.
pub struct Cgroup {
    pub dir: PathBuf,
    /// Its `cgroup` label.
    pub path: String,
    /// What [`Self::config`] asks for.
    engine: &'static str,
}

impl Cgroup {
    /// A new one at the top of the v2 hierarchy.
    pub fn new() -> Cgroup {
        let mounts = fs::read_to_string("/proc/self/mounts").unwrap();
        let mount =
            mounts.lines().find(|line| line.contains(" cgroup2 ")).expect("cgroup v2 is mounted");
        Cgroup::under(Path::new(mount.split(' ').nth(1).unwrap()))
    }

    pub fn counted_by(engine: &'static str) -> Cgroup {
        let mut cgroup = Cgroup::new();
        cgroup.engine = engine;
        cgroup
    }

    pub fn under(root: &Path) -> Cgroup {
        static MADE: AtomicU32 = AtomicU32::new(0);
        super::take_turn();
        let name = format!("pmu-test-{}-{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        Cgroup::make(root, "", name.as_ref())
    }

    pub fn child(&self, name: impl AsRef<OsStr>) -> Cgroup {
        Cgroup::make(&self.dir, &self.path, name.as_ref())
    }

    /// Also makes the cgroups between the two, which go when this one does.
    pub fn descendant(&self, path: &str) -> Cgroup {
        let dir = self.dir.join(path);
        fs::create_dir_all(&dir).unwrap();
        Cgroup { dir, path: format!("{}/{path}", self.path), engine: "auto" }
    }

    fn make(parent_dir: &Path, parent_path: &str, name: &OsStr) -> Cgroup {
        let dir = parent_dir.join(name);
        fs::create_dir(&dir).unwrap();
        Cgroup { dir, path: format!("{parent_path}/{}", name.display()), engine: "auto" }
    }

    pub fn label(&self) -> [(&str, &str); 1] {
        [("cgroup", &self.path)]
    }

    /// A config that counts `events` for it and all below it. `more` are keys of `cgroups`.
    pub fn config(&self, events: &str, more: &str) -> String {
        self.config_selecting("['PATH', 'PATH/**']", events, more)
    }

    /// `PATH` in `globs` stands for its own.
    pub fn config_selecting(&self, globs: &str, events: &str, more: &str) -> String {
        let (globs, engine) = (globs.replace("PATH", &self.path), self.engine);
        format!("events: [{events}]\ncgroups: {{engine: {engine}, include: {globs}, {more}}}")
    }

    /// Gives it a controller of cgroup v2.
    pub fn enable(&self, controller: &str) {
        let above = self.dir.ancestors().skip(1).map(|up| up.join("cgroup.subtree_control"));
        let above = Vec::from_iter(above.take_while(|file| file.exists()));
        above.iter().rev().for_each(|file| fs::write(file, format!("+{controller}")).unwrap());
    }

    /// The seconds in which PSI has had some of its tasks stalled on `resource`.
    pub fn pressure(&self, resource: &str) -> f64 {
        let text = fs::read_to_string(self.dir.join(format!("{resource}.pressure"))).unwrap();
        let total = text.lines().next().unwrap().rsplit_once('=').unwrap().1;
        total.parse::<f64>().unwrap() / 1e6
    }

    /// A number from one of its `key value` files.
    pub fn stat(&self, file: &str, key: &str) -> f64 {
        let text = fs::read_to_string(self.dir.join(file)).unwrap();
        text.lines().find_map(|line| line.strip_prefix(key)).unwrap().trim().parse().unwrap()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        remove(&self.dir);
    }
}

fn remove(dir: &Path) {
    let children = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    children.filter(|path| path.is_dir()).for_each(|child| remove(&child));
    // A limit under cgroup v1 is made after its tasks, and so is dropped while they still hold it.
    for task in fs::read_to_string(dir.join("tasks")).unwrap_or_default().lines() {
        fs::write(dir.with_file_name("tasks"), task).ok();
    }
    fs::remove_dir(dir).ok();
}
