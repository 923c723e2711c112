//! Runs the configs and queries of docs/recipes.md.

use crate::support::*;
use serde_json::{Value, json};

/// The entries of `events` that need no PMU.
const SOFTWARE: [&str; 2] = [r#""task-clock""#, r#"{"set":"time"}"#];

/// One section of the page, running on cgroups of its own.
struct Recipe {
    queries: Vec<String>,
    prometheus: Prometheus,
    _exporter: Exporter,
    node: Kubelet,
}

impl Recipe {
    fn start(heading: &str) -> Recipe {
        let page = include_str!("../../docs/recipes.md");
        let section = page.split("\n## ").find(|text| text.starts_with(heading)).unwrap();
        let blocks = |language: &str| {
            let all = section.split("```").filter_map(|block| block.strip_prefix(language));
            Vec::from_iter(all.map(String::from))
        };
        let (text, node) = (&blocks("yaml\n")[0], Kubelet::new("bpf"));
        let plan = run_with(text, &["check", "--json", "--cpu", "icelake"]).succeeded().json();
        assert_eq!(plan["problems"], json!([]));

        let mut config: Value = serde_yaml::from_str(text).unwrap();
        if config["events"].is_null() {
            config["events"] = json!([{"set": "time"}]);
        }
        let events = config["events"].as_array_mut().unwrap();
        events.retain(|entry| SOFTWARE.contains(&&*entry.to_string()));
        let of_core = plan["groups"].as_array().unwrap().iter().filter(|g| g["pmu"] == "cpu");
        let names = of_core.flat_map(|group| group["events"].as_array().unwrap());
        events.extend(names.map(|name| json!({"event": "page-faults", "name": name})));
        config["cgroups"]["root"] = json!(node.root.dir);
        // It bounds the hold of new series at three scrapes.
        config["cgroups"]["retention"] = json!("3s");
        let exporter =
            Exporter::start_as(node.exporter(), &serde_yaml::to_string(&config).unwrap());
        let prometheus = Prometheus::scraping("prometheus", &exporter.address, "");
        Recipe { queries: blocks("promql\n"), prometheus, _exporter: exporter, node }
    }

    /// Each query's answer, once Prometheus has seen all that has happened.
    fn answers<const N: usize>(&self) -> [Scrape; N] {
        self.prometheus.wait_for_scrapes(5);
        let answers = Vec::from_iter(self.queries.iter().map(|q| self.prometheus.query_all(q)));
        answers.try_into().expect("each query is checked")
    }
}

#[test]
fn every_recipe_answers_its_questions() {
    need_root!();
    need!(has_program("prometheus"), "prometheus");
    let headings = ["A large cluster", "A hypervisor", "A Slurm node", "A database host"];
    assert_eq!(include_str!("../../docs/recipes.md").matches("\n## ").count(), headings.len());
    let (recipes, cpu) = (headings.map(Recipe::start), cpus()[0]);
    recipes.iter().for_each(|recipe| recipe.prometheus.wait_for_scrapes(1));
    let [cluster, hypervisor, slurm, database] = &recipes;

    let pods = ["api-7d9f8b6c54-x2k9q", "api-7d9f8b6c54-b4n7z", "db-0"];
    let pods = pods.map(|name| cluster.node.pod_with_container(name));
    pods.iter().for_each(|(_, app)| spin("cpu", 100, cpu, app));
    let [busiest, ipc] = cluster.answers();
    let of = |workload| busiest.value("", &[("workload", workload)]);
    assert_within(10.0, 2.0, of("api") / of("db"), "two pods against one");
    assert_eq!(ipc.value("", &[("namespace", "shop"), ("workload", "api")]), 1.0);

    let vms = [r"machine.slice/machine-qemu\x2d1\x2dweb\x2d01.scope", "qemu.slice/104.scope"];
    let vms = vms.map(|path| hypervisor.node.root.descendant(path));
    vms.iter().for_each(|vm| spin("faults", 100, cpu, vm));
    run_for(300, &[&Task::hog(cpu, &vms[0]), &Task::hog(cpu, &vms[1])]);
    let [outside_guest, waits] = hypervisor.answers();
    assert_eq!(outside_guest.value("", &[("vm", "web-01")]), 0.5);
    assert!(waits.value("", &[("vm", "web-01"), ("behind_vm", "104")]) > 0.0);

    let job = slurm.node.root.descendant("system.slice/slurmstepd.scope/job_8812");
    spin("cpu", 200, cpu, &job.descendant("step_0/user/task_0"));
    drop(job);
    let [seconds, mpki] = slurm.answers();
    // increase() stretches its answer to the present, by up to one scrape in these few.
    let seconds = seconds.value("", &[("slurm_job", "8812")]);
    assert!((0.19..0.4).contains(&seconds), "{seconds}");
    assert_within(0.001, 1000.0, mpki.value("", &[("slurm_job", "8812")]), "the stand-ins' ratio");

    let [instance, backup] =
        ["system-postgresql.slice/postgresql@15-main.service", "backup-1.scope"]
            .map(|path| database.node.root.descendant(&format!("system.slice/{path}")));
    run_for(300, &[&Task::hog(cpu, &instance), &Task::hog(cpu, &backup)]);
    let [waits, misses] = database.answers();
    let pair = [("database", "15-main"), ("behind_cgroup", "/system.slice/backup-1.scope")];
    assert!(waits.value("", &pair) > 0.0);
    assert!(misses.samples().values().sum::<f64>() > 0.0);
}
