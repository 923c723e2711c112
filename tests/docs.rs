//! The written docs agree with the rest of the project.

use std::fs;
use std::path::{Path, PathBuf};

fn path(name: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn read(name: impl AsRef<Path>) -> String {
    let path = path(name);
    let bytes = fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    String::from_utf8_lossy(&bytes).into_owned()
}

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(&path) else { return vec![path] };
    let is_built = |path: &PathBuf| {
        ["target", "node_modules", "__pycache__"].iter().any(|name| path.ends_with(name))
    };
    let entries = entries.map(|entry| entry.unwrap().path());
    entries.filter(|path| !is_built(path)).flat_map(files_under).collect()
}

fn pages() -> Vec<PathBuf> {
    let all = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md", "docs"].map(path);
    let all = all.into_iter().flat_map(files_under);
    all.filter(|file| file.extension().is_some_and(|end| end == "md")).collect()
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
    let file = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    let is_heading = |line: &str| line.starts_with('#') && anchor(line) == wanted;
    file.exists() && (wanted.is_empty() || read(&file).lines().any(is_heading))
}

#[test]
fn links_between_pages_lead_somewhere() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = read(&page);
        let links = text.split("](").skip(1).chain(text.split("<img src=\"").skip(1));
        for link in links.filter_map(|rest| rest.split([')', '"']).next()) {
            if !link.contains("://") && !leads_somewhere(&page, link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn pages_that_other_files_name_exist() {
    let folders = "src benches config dashboards data deploy fuzz tests xtask .ci .github";
    let mut broken = Vec::new();
    for file in folders.split(' ').map(path).flat_map(files_under) {
        for rest in read(&file).split("docs/").skip(1) {
            let link = rest.split(|c: char| !c.is_alphanumeric() && !"-_.#".contains(c)).next();
            let link = link.unwrap().trim_end_matches('.');
            if link.contains(".md") && !leads_somewhere(&path("docs/any"), link) {
                broken.push(format!("{}: {link}", file.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

/// `--help` and the chart's `values.yaml` are where the names of those two kinds come from, and
/// the metrics of events are named by a rule.
#[test]
fn public_names_can_be_looked_up() {
    let mut missing = Vec::new();
    for line in read("tests/e2e/public_names.txt").lines() {
        let (kind, name) = line.split_once(' ').unwrap();
        let (file, word) = match kind {
            "config" => ("config/reference.yaml", name.rsplit('.').next()),
            "web-config" => ("docs/security.md", name.rsplit('.').next()),
            "api" | "json" | "stat" | "why" => ("docs/cli.md", name.rsplit('.').next()),
            "route" => ("docs/cli.md", name.split('?').next()),
            "metric" if name.starts_with("pmu_exporter_") => {
                ("docs/metrics.md", name.split(' ').next())
            }
            _ => continue,
        };
        let is_named_by_data =
            [".labels.", ".counts.", ".constants."].iter().any(|of| name.contains(of));
        if !is_named_by_data && !read(file).contains(word.unwrap()) {
            missing.push(format!("{file} lacks {line}"));
        }
    }
    assert!(missing.is_empty(), "{missing:#?}");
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
