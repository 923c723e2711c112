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
    std::env::split_paths(&std::env::var_os("PATH").unwrap()).any(|dir| dir.join(name).exists())
}
