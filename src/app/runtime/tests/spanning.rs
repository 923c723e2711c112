//! Events whose counters are in several groups.

use super::*;

/// `r1` happens 30 times in a microsecond, `r2` 20 times, `r3` 10 times and `r4` 40 times.
fn rises(group: &Opened, running: u64) -> (u64, [u64; 3]) {
    let rates = [0, 30, 20, 10, 40];
    let rate =
        |n: usize| *group.attrs.get(n).and_then(|a| rates.get(a.config[0] as usize)).unwrap_or(&0);
    (running, [0, 1, 2].map(|n| rate(n) * running / 1000))
}

fn has(group: &Opened, code: u64) -> bool {
    group.attrs.iter().any(|attr| attr.config[0] == code)
}

/// Counts `r1 * r2 / (r3 + r4)`, which is 12 in a microsecond, on a PMU with three counters.
fn quotient(scope: &str, refuse: Refusal) -> Rig {
    let fixture = Fixture::virtual_machine(3);
    Rig::scripted(fixture, &format!("events: [r1]\n{scope}"), refuse, |plan| {
        let terms = (1..=4).map(|code| Term::new("", Attr::new(TYPE_RAW, code))).collect();
        let expression = Some("a * b / (c + d)".parse::<Expression>().unwrap().root);
        let member = &mut plan.groups[0].members[0];
        member.encoding = Encoding { expression, ..Encoding::new(terms, None) };
        plan.groups[0].members = member.clone().into_terms(0);
    })
}

fn count(snapshot: &Snapshot) -> Option<u128> {
    snapshot
        .scopes
        .iter()
        .find_map(|scope| counts(scope, 0).pop().filter(|_| !scope.events.is_empty()))
}

#[test]
fn a_formula_of_two_groups_waits_for_the_later_one() {
    for scope in [HOST_ONLY, CGROUPS_ONLY] {
        let rig = quotient(scope, |_, _, _| None);
        let step = |[first, second]: [u64; 2]| {
            let running = |group: &Opened| MS * if has(group, 4) { second } else { first };
            count(&rig.advance((first + second) * MS, |group| rises(group, running(group))))
        };
        let counts = [[50, 50], [100, 0], [0, 100], [50, 50]].map(step);
        assert_eq!(counts, [1_200_000, 2_400_000, 3_600_000, 4_800_000].map(Some), "{scope}");
        // For so long, the last measurement does not stand in.
        let counts = [[300, 0], [0, 300], [50, 50]].map(step);
        assert_eq!(counts, [None, None, Some(13_200_000)], "{scope}");
    }
}

#[test]
fn what_one_group_counted_while_the_other_starved_is_in_no_later_interval() {
    let rig = quotient(HOST_ONLY, |_, _, _| None);
    let busy = |group: &Opened| {
        let (running, rises) = rises(group, if has(group, 4) { 0 } else { 2 * SECOND });
        (running, [9 * rises[0], rises[1], rises[2]])
    };
    let starved = rig.advance(2 * SECOND, busy);
    assert_eq!((count(&starved), statuses(&starved)), (None, vec![Status::Starved]));
    assert_eq!(count(&rig.advance(100 * MS, |group| rises(group, 50 * MS))), Some(1_200_000));
}

#[test]
fn a_formula_that_lacks_a_term_is_not_counted() {
    let rig = quotient(HOST_ONLY, |attr, _, _| (attr.config[0] == 4).then_some(Errno::NOENT));
    let snapshot = rig.count(5);
    assert_eq!((count(&snapshot), statuses(&snapshot)), (None, vec![Status::Unsupported]));
    rig.each_group(|group| panic!("{:?} is open for nothing", group.attrs));
}

#[test]
fn an_event_of_two_groups_is_published_once() {
    for (counters, groups) in [(3, 1), (2, 2)] {
        let yaml = format!("events: [{{group: [r1, r2]}}, {{group: [r1, r3]}}]\n{HOST_ONLY}");
        let rig = Rig::new(Fixture::virtual_machine(counters), &yaml);
        let snapshot = rig.advance(100 * MS, |group| rises(group, 100 * MS / groups));
        let counted = [0, 1, 2].map(|event| counts(&snapshot.scopes[0], event));
        assert_eq!(counted, [[3_000_000], [2_000_000], [1_000_000]]);
        assert_eq!(snapshot.scopes[0].groups.len() as u64, groups);
    }
}
