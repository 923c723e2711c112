use super::*;
use crate::host::perf::bpf::group_ranges;
use crate::testing::seeded;
use proptest::prelude::*;

const MS: u64 = 1_000_000;
/// What a reading takes, and what it adds to the one counter.
const READING: [u64; 2] = [2700, 700];

/// The rows that the program would leave for one group of one counter, and the CPU that gets the next.
struct Cpu(Charges, u32);

impl Cpu {
    fn new() -> Cpu {
        let mut cpu = Cpu(Charges::new(3), 0);
        cpu.sample(UNREAD, Turns::Short, 1, [0, 0]);
        cpu
    }

    fn unread(&mut self, owner: u64, turns: Turns, [time, count]: [u64; 2]) {
        self.0.add_to_windows(owner, self.1, 3 + usize::from(turns == Turns::Long), &[time]);
        self.0.add_to_windows(UNREAD, self.1, 0, &[time, time, count]);
    }

    fn sample(&mut self, owner: u64, kind: Turns, turns: u64, [time, count]: [u64; 2]) {
        let (enabled, count) = (time + READING[0], count + READING[1]);
        let each = [enabled, enabled, count, time, 1, 1];
        self.0.add_to_windows(kind.sample_of(owner), self.1, 0, &each.map(|word| turns * word));
    }

    /// For each owner: its count, the time that this stands for, and the time that has no estimate.
    fn settle<const N: usize>(mut self, owners: [u64; N]) -> [[u64; 3]; N] {
        let layout = WindowLayout { groups: group_ranges([1]), width: 3 };
        self.0.settle_windows(|rows, charges| layout.settle(rows, charges));
        owners.map(|owner| {
            let own = self.0.iter().find(|charge| charge.cgroup == owner);
            let unseen = self.0.unmeasured().find(|charge| charge.cgroup == owner);
            own.zip(unseen)
                .map_or([0; 3], |(own, unseen)| [own.counts[2], own.counts[1], unseen.counts[0]])
        })
    }
}

#[test]
fn the_readings_own_time_and_counts_favour_nobody() {
    let mut cpu = Cpu::new();
    for (owner, turn, rate) in [(1, 2000, 1), (2, 40_000, 3)] {
        cpu.unread(owner, Turns::Short, [100 * MS, 100 * MS * rate]);
        cpu.sample(owner, Turns::Short, 500, [turn, turn * rate]);
    }
    assert_eq!(cpu.settle([1, 2]), [[100 * MS, 100 * MS, 0], [300 * MS, 100 * MS, 0]]);
}

#[test]
fn what_no_window_saw_goes_to_the_remainder_and_not_to_the_neighbour() {
    for sampled_turns in [0, 1] {
        let mut cpu = Cpu::new();
        cpu.unread(1, Turns::Short, [100 * MS, 100 * MS]);
        cpu.sample(1, Turns::Short, 5000, [2000, 2000]);
        cpu.unread(2, Turns::Short, [20 * MS, 60 * MS]);
        cpu.sample(2, Turns::Short, sampled_turns, [2000, 6000]);
        let [seen, unseen, rest] = cpu.settle([1, 2, OVERFLOW]);
        assert_eq!(unseen, [0, 0, 20 * MS]);
        assert!(seen[0].abs_diff(100 * MS) < MS, "{seen:?}");
        assert_eq!(seen[0] + rest[0], 160 * MS);
    }
}

#[test]
fn a_sample_of_another_cpu_stands_in() {
    let mut cpu = Cpu::new();
    for owner in [1, 2] {
        cpu.unread(owner, Turns::Short, [MS, MS * owner]);
    }
    cpu.sample(1, Turns::Short, 50, [2000, 2000]);
    cpu.1 = 1;
    cpu.unread(3, Turns::Short, [MS, MS]);
    cpu.sample(2, Turns::Short, 50, [2000, 4000]);
    assert_eq!(cpu.settle([1, 2]), [[MS, MS, 0], [2 * MS, MS, 0]]);
}

#[test]
fn long_turns_that_were_missed_take_what_the_short_ones_leave() {
    let mut cpu = Cpu::new();
    for owner in [1, 2] {
        cpu.unread(owner, Turns::Short, [100 * MS, 2 * MS]);
        cpu.sample(owner, Turns::Short, 5000, [2000, 40]);
    }
    cpu.unread(2, Turns::Long, [50 * MS, 50 * MS]);
    let [plain, periodic] = cpu.settle([1, 2]).map(|share| share[0] as f64 / MS as f64);
    assert!((plain - 2.0).abs() < 0.01 && (periodic - 52.0).abs() < 0.01, "{plain} {periodic}");
}

#[test]
fn an_event_that_a_cgroup_never_had_stays_at_zero_and_a_rare_one_is_not_blown_up() {
    let mut cpu = Cpu::new();
    for (owner, count) in [(1, 0), (2, 1)] {
        cpu.unread(owner, Turns::Short, [2 * MS, 500_000]);
        cpu.sample(owner, Turns::Short, 100, [2000, count]);
    }
    assert_eq!(cpu.settle([1, 2, OVERFLOW]).map(|share| share[0]), [0, 8000, 992_000]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_shares_add_up_to_the_gain(
        stretches in prop::collection::vec((0..6_usize, any::<bool>(), [0..1_u64 << 34, 0..1 << 40], 0..9_u64, [0..1_u64 << 20, 0..1 << 22]), 1..12)
    ) {
        let (mut cpu, owners) = (Cpu::new(), [1, 2, 3, 4, IDLE, OVERFLOW]);
        let mut gain = [0; 2];
        for (owner, is_long, [time, count], turns, each) in stretches {
            let kind = if is_long { Turns::Long } else { Turns::Short };
            cpu.unread(owners[owner], kind, [time + 1, count]);
            cpu.sample(owners[owner], kind, turns, each);
            gain = [gain[0] + count, gain[1] + time + 1];
        }
        let shares = cpu.settle(owners);
        prop_assert_eq!([0, 1].map(|word| shares.iter().map(|share| share[word]).sum::<u64>()), gain);
    }
}
