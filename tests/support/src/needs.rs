//! What a test needs of the machine.

use std::io::Write;

pub fn skip(what: &str) {
    let message =
        format!("SKIPPED {}: needs {what}", std::thread::current().name().unwrap_or("a test"));
    assert!(std::env::var_os("CI").is_none(), "{message}");
    // Written past the test runner's capture, which would hide it.
    std::io::stderr().write_all(format!("{message}\n").as_bytes()).unwrap();
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

pub fn has_program(name: &str) -> bool {
    find_program(name).is_some()
}

pub fn find_program(name: &str) -> Option<std::path::PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.exists())
}
