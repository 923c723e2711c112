use super::{Scrape, agent, wait_for};
use rustix::process::{Pid, Signal, kill_process};
use std::fs::{self, File};
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use tempfile::TempDir;
use ureq::http::Response;

/// A server that runs in a scratch directory, and is killed when dropped.
pub struct Process {
    pub child: Child,
    dir: TempDir,
}

impl Process {
    pub fn start(mut command: Command, config: &str) -> Process {
        let dir = TempDir::new().unwrap();
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o755)).unwrap();
        fs::write(dir.path().join("config.yaml"), config).unwrap();
        let log = File::create(dir.path().join("log")).unwrap();
        Process { child: command.current_dir(&dir).stderr(log).spawn().unwrap(), dir }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    /// The loopback address that follows `marker` in the log.
    pub fn logged_address(&mut self, marker: &str) -> String {
        wait_for("the server to listen", || {
            assert!(self.child.try_wait().unwrap().is_none(), "it has exited: {}", self.log());
            let log = self.log();
            let (_, rest) = log.split_once(marker)?.1.split_once("127.0.0.1:")?;
            Some(format!("127.0.0.1:{}", rest.split_once(|c: char| !c.is_ascii_digit())?.0))
        })
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            println!("the server's log:\n{}", self.log());
        }
    }
}

pub struct Exporter {
    pub process: Process,
    pub address: String,
}

fn always_reading(config: &str) -> String {
    format!("{config}\nmin_read_interval: 0s")
}

impl Exporter {
    /// Every scrape takes a reading of its own.
    pub fn start_as(command: Command, config: &str) -> Exporter {
        Exporter::start_verbatim(command, Some(&always_reading(config)))
    }

    /// Returns once the counters are open.
    pub fn start_verbatim(command: Command, config: Option<&str>) -> Exporter {
        let exporter = Exporter::listening(command, config);
        exporter.get("/-/ready");
        exporter
    }

    pub fn listening(mut command: Command, config: Option<&str>) -> Exporter {
        command
            .arg("--web.listen-address=127.0.0.1:0")
            .args(config.map(|_| "--config=config.yaml"));
        let mut process = Process::start(command, config.unwrap_or_default());
        Exporter { address: process.logged_address("listening"), process }
    }

    /// Saves a config that differs from the last, and returns once it is in use.
    pub fn reload(&self, config: &str) {
        self.reload_verbatim(&always_reading(config));
    }

    pub fn reload_verbatim(&self, config: &str) {
        let reloads = || self.log_lines("message=reloaded").len();
        let before = reloads();
        fs::write(self.process.path("config.yaml"), config).unwrap();
        wait_for("the reload", || (reloads() > before).then_some(()));
    }

    #[track_caller]
    pub fn wait_for_log(&self, containing: &str) {
        wait_for(containing, || self.log_lines(containing).pop());
    }

    pub fn request(&self, path: &str, headers: &[(&str, &str)]) -> Response<Vec<u8>> {
        let request = agent().get(format!("http://{}{path}", self.address));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        request
            .call()
            .unwrap()
            .map(|mut body| body.with_config().limit(u64::MAX).read_to_vec().unwrap())
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        let response = self.request(path, &[]);
        (response.status().as_u16(), String::from_utf8(response.into_body()).unwrap())
    }

    pub fn scrape(&self) -> Scrape {
        let (status, text) = self.get("/metrics");
        assert_eq!(status, 200, "{text}");
        Scrape::parse(&text)
    }

    /// Returns once it has seen the cgroups that have come and gone, without reading their counters.
    pub fn catch_up(&self) {
        self.get("/metrics?collect[]=exporter");
    }

    /// A client that has asked for `path`, has seen the response start, and reads no further.
    pub fn stalled_client(&self, path: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: a\r\n\r\n").unwrap();
        assert_eq!(stream.peek(&mut [0]).unwrap(), 1);
        stream
    }

    /// What the counters gained while `work` ran.
    pub fn measure(&self, work: impl FnOnce()) -> Scrape {
        let before = self.scrape();
        work();
        self.scrape().since(&before)
    }

    /// Counted from outside, so that the exporter is not woken.
    pub fn descriptors(&self) -> Vec<(u64, PathBuf)> {
        let fds = fs::read_dir(format!("/proc/{}/fd", self.process.child.id())).unwrap().flatten();
        let described = |fd: fs::DirEntry| {
            Some((fd.file_name().to_str()?.parse().ok()?, fs::read_link(fd.path()).ok()?))
        };
        fds.filter_map(described).collect()
    }

    pub fn open_counters(&self) -> usize {
        self.descriptors().iter().filter(|fd| fd.1.to_string_lossy().contains("perf_event")).count()
    }

    /// A number from `/proc/<pid>/task/*/status`, for each thread.
    pub fn thread_status(&self, field: &str) -> Vec<u64> {
        let tasks = fs::read_dir(format!("/proc/{}/task", self.process.child.id())).unwrap();
        let statuses =
            tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok());
        let number = |status: String| {
            let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
            value.split_whitespace().next().unwrap().parse().unwrap()
        };
        statuses.map(number).collect()
    }

    pub fn log_lines(&self, containing: &str) -> Vec<String> {
        self.process
            .log()
            .lines()
            .filter(|line| line.contains(containing))
            .map(str::to_owned)
            .collect()
    }
}
