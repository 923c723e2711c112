//! A config that changes because a link or a directory on its path is replaced.

use crate::reload::{only, wait_for_event};
use crate::support::*;
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::process::Signal;
use std::fs;
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use tempfile::TempDir;

const EVENTS: [&str; 3] = ["minor_faults", "major_faults", "cpu_migrations"];
const CANNOT_WATCH: &str = "SIGHUP";

struct Files(TempDir);

impl Files {
    fn new() -> Files {
        Files(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn rename(&self, from: &str, to: &str) {
        fs::rename(self.path(from), self.path(to)).unwrap();
    }

    /// Makes or replaces the link in one step.
    fn link(&self, name: &str, target: impl AsRef<Path>) {
        symlink(target, self.path("new-link")).unwrap();
        self.rename("new-link", name);
    }

    fn serve(&self, config: &str) -> Exporter {
        self.serve_as(command(BINARY), config)
    }

    fn serve_as(&self, mut exporter: Command, config: &str) -> Exporter {
        exporter.arg("--config").arg(self.path(config));
        Exporter::start_verbatim(exporter, None)
    }

    /// `deploy` gets the name of a new directory that holds `etc/app/c.yaml`, and must make
    /// `config` lead there. An edit of the file that is then in use must be noticed too.
    fn assert_follows(&self, config: &str, deploy: impl Fn(&str)) {
        let release = |event: &str| {
            self.write(&format!("{event}/etc/app/c.yaml"), &only(event));
            deploy(event);
        };
        release("page_faults");
        let exporter = self.serve(config);
        for event in EVENTS {
            release(event);
            wait_for_event(&exporter, event);
        }
        fs::write(self.path(config), only("cs")).unwrap();
        wait_for_event(&exporter, "context_switches");
        assert_eq!(exporter.log_lines(CANNOT_WATCH), [""; 0]);
    }
}

#[test]
fn a_current_link_is_replaced() {
    let files = Files::new();
    files.assert_follows("current/etc/app/c.yaml", |release| files.link("current", release));
}

#[test]
fn a_link_in_the_target_of_another_link_is_removed_and_made_again() {
    let files = Files::new();
    fs::create_dir(files.path("a")).unwrap();
    files.link("a/c.yaml", "../b/c.yaml");
    files.link("b", files.path("current/etc/../etc/app"));
    files.assert_follows("a/c.yaml", |release| {
        fs::remove_file(files.path("current")).ok();
        symlink(release, files.path("current")).unwrap();
    });
}

#[test]
fn a_directory_at_any_depth_is_renamed_into_place() {
    for part in ["", "/etc", "/etc/app"] {
        let (files, live) = (Files::new(), format!("live{part}"));
        fs::create_dir_all(files.path(&live)).unwrap();
        files.assert_follows("live/etc/app/c.yaml", |release| {
            files.rename(&live, &format!("before-{release}"));
            files.rename(&format!("{release}{part}"), &live);
        });
    }
}

#[test]
fn two_directories_are_exchanged() {
    let files = Files::new();
    fs::create_dir(files.path("live")).unwrap();
    files.assert_follows("live/etc/app/c.yaml", |release| {
        let (new, live) = (files.path(release), files.path("live"));
        renameat_with(CWD, new, CWD, live, RenameFlags::EXCHANGE).unwrap();
    });
}

#[test]
fn a_path_that_leads_nowhere_is_reported_and_followed_once_it_is_mended() {
    let files = Files::new();
    files.write("old/c.yaml", &only("faults"));
    files.link("current", "old");
    let exporter = files.serve("current/c.yaml");
    files.link("current", "current");
    exporter.wait_for_log("Too many levels of symbolic links");
    files.link("current", "not/yet/there");
    exporter.wait_for_log("No such file");
    files.write("not/yet/there/c.yaml", &only("cs"));
    wait_for_event(&exporter, "context_switches");
}

#[test]
fn a_writer_of_the_earlier_file_does_not_delay_the_new_one() {
    let files = Files::new();
    files.write("old/c.yaml", &only("faults"));
    files.write("new/c.yaml", &only("cs"));
    files.link("current", "old");
    let exporter = files.serve("current/c.yaml");
    let mut writer = fs::File::create(files.path("old/c.yaml")).unwrap();
    writer.write_all(b"events:").unwrap();
    files.link("current", "new");
    wait_for_event(&exporter, "context_switches");
    assert_eq!(exporter.log_lines("not reloaded"), [""; 0]);
}

#[test]
fn the_web_config_is_followed_in_the_same_way() {
    let files = Files::new();
    for value in ["deny", "sameorigin"] {
        let text = format!("http_server_config: {{headers: {{X-Frame-Options: {value}}}}}");
        files.write(&format!("{value}/etc/web.yml"), &text);
    }
    files.link("current", "deny");
    let mut exporter = command(BINARY);
    exporter.arg("--web.config.file").arg(files.path("current/etc/web.yml"));
    let exporter = Exporter::start_verbatim(exporter, None);
    for value in ["sameorigin", "deny"] {
        files.link("current", value);
        let response = || exporter.request("/-/healthy", &[]);
        wait_for(value, || (response().headers()["x-frame-options"] == value).then_some(()));
    }
}

#[test]
fn other_files_in_the_directories_above_do_not_wake_it() {
    let files = Files::new();
    files.write("release/etc/c.yaml", &only("faults"));
    files.link("current", "release");
    let exporter = files.serve("current/etc/c.yaml");
    std::thread::sleep(Duration::from_millis(500));
    let before = exporter.thread_status("voluntary_ctxt_switches:");
    files.write("other", "text");
    files.write("release/other", "text");
    std::thread::sleep(Duration::from_millis(1500));
    assert_eq!(exporter.thread_status("voluntary_ctxt_switches:"), before);
}

#[test]
fn a_directory_that_cannot_be_watched_is_named_and_sighup_still_reloads() {
    need!(has_program("setpriv"), "setpriv");
    let files = Files::new();
    files.write("closed/etc/c.yaml", &only("faults"));
    let set_mode =
        |mode| fs::set_permissions(files.path("closed"), PermissionsExt::from_mode(mode));
    set_mode(0o311).unwrap();
    // Without its capabilities, root cannot list the directory either.
    let mut setpriv = command("setpriv");
    setpriv.args(is_root().then_some(["--inh-caps=-all", "--bounding-set=-all"]).iter().flatten());
    setpriv.arg(BINARY);
    let exporter = files.serve_as(setpriv, "closed/etc/c.yaml");
    files.write("closed/etc/c.yaml", &only("cs"));
    wait_for_event(&exporter, "context_switches");

    files.write("new/etc/c.yaml", &only("minor_faults"));
    set_mode(0o755).unwrap();
    files.rename("closed", "old");
    files.rename("new", "closed");
    exporter.process.signal(Signal::HUP);
    wait_for_event(&exporter, "minor_faults");
    let warnings = exporter.log_lines(CANNOT_WATCH);
    assert!(matches!(&warnings[..], [one] if one.contains("closed: Permission")), "{warnings:?}");
}

#[test]
fn without_inotify_it_says_so() {
    need_root!();
    for limit in ["instances", "watches"] {
        // The limit is that of a user namespace of the test's own.
        let script = format!("echo 0 >/proc/sys/user/max_inotify_{limit} && exec \"$@\"");
        let mut unshare = command("unshare");
        unshare.args(["--user", "--map-root-user", "sh", "-c", &script, "sh", BINARY]);
        let exporter = Exporter::start_verbatim(unshare, Some(&only("faults")));
        fs::write(exporter.process.path("config.yaml"), only("cs")).unwrap();
        exporter.process.signal(Signal::HUP);
        wait_for_event(&exporter, "context_switches");
        let warnings = exporter.log_lines(CANNOT_WATCH);
        let setting = format!("fs.inotify.max_user_{limit}");
        assert!(matches!(&warnings[..], [one] if one.contains(&setting)), "{warnings:?}");
    }
}

/// As with `docker run -v FILE:FILE`, and an editor that saves by a rename.
#[test]
fn a_mounted_file_that_is_replaced_outside_the_mount_is_reported() {
    need_root!();
    let files = Files::new();
    files.write("host/c.yaml", &only("faults"));
    files.write("container/c.yaml", "");
    let script = "mount --bind \"$0/host/c.yaml\" \"$0/container/c.yaml\" && exec \"$@\"";
    let mut unshare = command("unshare");
    unshare.args(["--mount", "sh", "-c", script]).arg(files.path("")).arg(BINARY);
    let exporter = files.serve_as(unshare, "container/c.yaml");
    files.write("host/c.yaml", &only("cs"));
    wait_for_event(&exporter, "context_switches");
    files.write("host/new", &only("faults"));
    files.rename("host/new", "host/c.yaml");
    exporter.wait_for_log("mount its directory");
}

#[test]
fn a_config_from_a_pipe_is_said_to_be_read_once() {
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(only("faults").as_bytes()).unwrap();
    drop(writer);
    let mut exporter = command(BINARY);
    exporter.arg("--config=/dev/stdin").stdin(reader);
    let exporter = Exporter::start_verbatim(exporter, None);
    exporter.wait_for_log("is not a regular file");
    wait_for_event(&exporter, "page_faults");
}
