//! A real terminal, of 80 columns and 24 lines.

use super::{Outcome, command};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// A tmux server of the test's own, which ends when it is dropped.
pub struct Tmux(TempDir);

impl Tmux {
    /// `line` is for a shell. It is one program with its arguments, in a scratch directory.
    pub fn start(line: &str) -> Tmux {
        let tmux = Tmux(TempDir::new().unwrap());
        std::fs::write(tmux.0.path().join("program"), format!("echo $$ >pid; exec {line}"))
            .unwrap();
        let script = "trap : INT; ulimit -c 0; unset NO_COLOR; stty -g >before; sh program; status=$?; \
                      stty -g >after; echo \"exit status $status.\"; exec sleep 600";
        let dir = tmux.0.path().to_str().unwrap();
        tmux.run(&["new-session", "-d", "-x80", "-y24", "-c", dir, "sh", "-c", script]);
        tmux
    }

    fn command(&self) -> std::process::Command {
        let mut tmux = command("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S"]).arg(self.0.path().join("socket"));
        tmux
    }

    pub fn run(&self, args: &[&str]) -> String {
        Outcome::of(self.command().args(args)).succeeded().stdout
    }

    pub fn press(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    /// Returns the first screen that is as wanted.
    #[track_caller]
    pub fn wait_until(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let screen = self.run(&["capture-pane", "-p"]);
            if is_wanted(&screen) {
                return screen;
            }
            assert!(Instant::now() < deadline, "the screen stayed wrong:\n{screen}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        self.wait_until(|screen| screen.contains(text))
    }

    fn file(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// The program's, once it has drawn something.
    pub fn pid(&self) -> rustix::process::Pid {
        rustix::process::Pid::from_raw(self.file("pid").trim().parse().unwrap()).unwrap()
    }

    /// Waits for the program to end, and checks that it has left the terminal as it found it.
    #[track_caller]
    pub fn status_once_restored(&self) -> i32 {
        let status =
            |screen: &str| screen.split_once("exit status ")?.1.split_once('.')?.0.parse().ok();
        let screen = self.wait_until(|screen| status(screen).is_some());
        assert_eq!(self.file("before"), self.file("after"), "the terminal's modes");
        let modes = self.run(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]);
        assert_eq!(modes, "0 1\n", "the alternate screen, and the cursor");
        status(&screen).unwrap()
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.command().arg("kill-server").output().ok();
    }
}
