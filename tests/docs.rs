//! The written docs agree with the rest of the project.

use std::fs;
use std::path::Path;

fn read(path: impl AsRef<Path>) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The package takes its version from the binary, and Compose builds the checkout.
#[test]
fn the_release_has_one_version() {
    let versions = |file: &str, prefix: &str| -> Vec<String> {
        let text = read(file);
        let word = |rest: &str| Some(rest.split_whitespace().next()?.replace('"', ""));
        let numbered = |word: &String| word.starts_with(|c: char| c.is_ascii_digit());
        text.split(prefix).skip(1).filter_map(word).filter(numbered).collect()
    };
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(versions("CHANGELOG.md", "\n## ")[0], version, "the changelog's first entry");
    for (file, prefix) in [
        ("deploy/helm/pmu-exporter/Chart.yaml", "\nversion:"),
        ("deploy/helm/pmu-exporter/Chart.yaml", "\nappVersion:"),
        ("deploy/kubernetes/pmu-exporter.yaml", "app.kubernetes.io/version:"),
        ("deploy/kubernetes/pmu-exporter.yaml", "pmu-exporter:"),
        ("README.md", "pmu-exporter:"),
        ("docs/deployment.md", "pmu-exporter:"),
    ] {
        let found = versions(file, prefix);
        let agree = !found.is_empty() && found.iter().all(|found| found == version);
        assert!(agree, "{file} has {found:?} after {prefix:?}, and the crate is {version}");
    }
}
