use super::{BINARY, Outcome, command, is_root};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// A user without privilege. They get copies of programs, since the build directory may be closed.
pub struct Nobody(TempDir);

impl Nobody {
    pub fn new() -> Nobody {
        let nobody = Nobody(TempDir::new().unwrap());
        std::fs::set_permissions(&nobody.0, std::fs::Permissions::from_mode(0o755)).unwrap();
        nobody.copy(BINARY.as_ref());
        nobody
    }

    pub fn copy(&self, program: &Path) -> PathBuf {
        Outcome::of(command("cp").arg(program).arg(self.0.path())).succeeded();
        self.0.path().join(program.file_name().unwrap())
    }

    /// Runs the exporter.
    pub fn command(&self) -> Command {
        let mut exporter = command(self.0.path().join("pmu-exporter"));
        if is_root() {
            exporter.uid(65534).gid(65534);
        }
        exporter
    }
}
