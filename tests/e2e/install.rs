//! The ways in which users get a binary. Each takes a build, so `.ci/run` asks for them.

use crate::counting::assert_counts_page_faults;
use crate::support::*;
use std::path::Path;
use tempfile::TempDir;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

fn cargo(dir: &Path, args: &[&str]) {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let mut cargo = command(env!("CARGO"));
    cargo.current_dir(dir).args(args).env("CARGO_TARGET_DIR", scratch.join("install"));
    // The dependencies that the tests were built with need no second build.
    Outcome::of(cargo.env("CARGO_BUILD_BUILD_DIR", scratch.parent().unwrap())).succeeded();
}

/// `sources` is removed before the binary runs, so that it cannot lean on them.
fn install_and_count(sources: TempDir, from: &[&str]) {
    let root = TempDir::new().unwrap();
    cargo(
        sources.path(),
        &[&["install", "--debug", "--locked", "--root", root.path().to_str().unwrap()], from]
            .concat(),
    );
    drop(sources);
    assert_counts_page_faults(command(root.path().join("bin/pmu-exporter")), "bpf");
}

#[test]
#[ignore = "needs a release build"]
fn a_release_counts() {
    need_root!();
    let Some(binary) = release_binary() else { return skip("RELEASE_BINARY") };
    assert_counts_page_faults(command(&binary), "bpf");
}

#[test]
#[ignore = "builds the crate anew"]
fn from_git() {
    need_root!();
    // A repository of its own, since the checkout may be shallow or have changes.
    let sources = TempDir::new().unwrap();
    let script = "tar -C \"$0\" --exclude ./target --exclude ./.git -c . | tar -x --no-same-owner && git init -q \
                  && git add . && git -c user.name=test -c user.email=test@localhost commit -qm test";
    Outcome::of(command("sh").current_dir(&sources).args(["-c", script, PROJECT])).succeeded();
    let url = format!("file://{}", sources.path().display());
    install_and_count(sources, &["--git", &url]);
}

#[test]
#[ignore = "builds the crate anew"]
fn from_the_packaged_crate() {
    need_root!();
    cargo(Path::new(PROJECT), &["package", "--locked", "--no-verify", "--allow-dirty"]);
    let name = concat!("pmu-exporter-", env!("CARGO_PKG_VERSION"));
    let packaged = format!("{}/install/package/{name}.crate", env!("CARGO_TARGET_TMPDIR"));
    let sources = TempDir::new().unwrap();
    Outcome::of(command("tar").current_dir(&sources).args(["xzf", &packaged])).succeeded();
    install_and_count(sources, &["--path", name]);
}
