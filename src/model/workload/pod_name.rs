//! A pod's name without what Kubernetes has generated.

/// The characters of a random suffix. They lack vowels, so few words consist of them.
const RANDOM: &str = "bcdfghjklmnpqrstvwxz2456789";
const RANDOM_LENGTH: usize = 5;
/// A Deployment's hash is a 32-bit number in decimal, with these for its digits.
const HASH: &str = "456789bcdf";
const DIGITS: &str = "0123456789";
/// A longer name is cut before the suffix is added, and so has exactly this length.
const LONGEST: usize = 63;

/// The name before its last part, if that has from `least` to `most` characters of `alphabet`.
fn without_last_part<'a>(
    name: &'a str,
    alphabet: &str,
    [least, most]: [usize; 2],
) -> Option<&'a str> {
    let (rest, last) = name.rsplit_once('-')?;
    let fits = (least..=most).contains(&last.len()) && last.chars().all(|c| alphabet.contains(c));
    (fits && !rest.is_empty()).then_some(rest)
}

pub fn workload_of(pod: &str) -> &str {
    let without_number = |name| without_last_part(name, DIGITS, [1, 10]);
    // A CronJob names its Jobs by their time, in minutes since 1970.
    let without_time = |name| without_last_part(name, DIGITS, [8, 10]);
    if let Some(owner) = without_last_part(pod, RANDOM, [RANDOM_LENGTH; 2]) {
        let of_deployment = without_last_part(owner, RANDOM, [8, 10])
            .or_else(|| without_last_part(owner, HASH, [6, 7]));
        let of_indexed_job = || without_number(owner).map(|job| without_time(job).unwrap_or(job));
        return of_deployment.or(without_time(owner)).or_else(of_indexed_job).unwrap_or(owner);
    }
    let was_cut = |(_, suffix): &(&str, &str)| {
        pod.len() == LONGEST && suffix.chars().all(|c| RANDOM.contains(c))
    };
    match pod.split_at_checked(LONGEST - RANDOM_LENGTH).filter(was_cut) {
        Some((start, _)) => without_last_part(start, HASH, [1, 10])
            .or_else(|| without_number(start))
            .unwrap_or(start),
        None => without_number(pod).unwrap_or(pod),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_controllers_additions_are_removed() {
        for (pod, workload) in [
            ("api-7d9f8b6c54-x2k9q", "api"),
            ("api-v2-5f6d78c9b-24567", "api-v2"),
            ("shard-3-66bc4d9f-x2k9q", "shard-3"),
            ("db-0", "db"),
            ("kafka-eu-1-12", "kafka-eu-1"),
            ("report-29012345-x2k9q", "report"),
            ("report-2-29012345-x2k9q", "report-2"),
            ("render-17-x2k9q", "render"),
            ("render-29012345-17-x2k9q", "render"),
            ("node-exporter-x2k9q", "node-exporter"),
            ("web-nginx", "web-nginx"),
            ("debug", "debug"),
            ("x2k9q", "x2k9q"),
            ("-0", "-0"),
            ("etcd-control-plane", "etcd-control-plane"),
        ] {
            assert_eq!(workload_of(pod), workload, "{pod}");
        }
    }

    #[test]
    fn a_name_that_was_cut_gives_the_same_workload_after_a_rollout() {
        for length in 1..=70 {
            let name = "a".repeat(length);
            for generated in ["7d9f8b6c54", "f45cb9d86", "29012345"] {
                let mut start = format!("{name}-{generated}-");
                start.truncate(58);
                assert_eq!(workload_of(&(start + "x2k9q")), &name[..length.min(58)], "{length}");
            }
        }
    }
}
