//! An open group of counters, read as what it has gained.

use crate::host::perf::{CounterGroup, Errno, Reading};

/// What a group has gained over some time. Times are in nanoseconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Delta {
    pub enabled: u64,
    pub running: u64,
    /// Once the values are estimates, the enabled time that they stand for.
    pub estimated: u64,
    /// For each counter; those that are missing at the end are 0.
    pub values: Vec<u64>,
}

impl Delta {
    pub fn add(&mut self, [enabled, running]: [u64; 2], values: &[u64]) {
        self.enabled = self.enabled.saturating_add(enabled);
        self.running = self.running.saturating_add(running);
        self.values.resize(self.values.len().max(values.len()), 0);
        for (sum, value) in self.values.iter_mut().zip(values) {
            *sum = sum.saturating_add(*value);
        }
    }

    pub fn add_delta(&mut self, other: &Delta) {
        self.add([other.enabled, other.running], &other.values);
        self.estimated = self.estimated.saturating_add(other.estimated);
    }

    pub fn value(&self, counter: usize) -> i128 {
        self.values.get(counter).map_or(0, |&value| value.into())
    }

    /// Whether it has clearly been without its counters for some of the time.
    pub fn is_multiplexed(&self) -> bool {
        self.running < self.enabled - self.enabled / 20
    }

    pub fn clear(&mut self) {
        (self.enabled, self.running, self.estimated) = (0, 0, 0);
        self.values.clear();
    }
}

pub struct OpenGroup {
    group: Box<dyn CounterGroup>,
    last: Reading,
}

impl OpenGroup {
    pub fn new(group: Box<dyn CounterGroup>) -> OpenGroup {
        OpenGroup { group, last: Reading::default() }
    }

    /// Adds the gain since the last call to `sum`, and returns the enabled time in it. After an error
    /// the group counts no more, and must be opened anew. `scratch` spares an allocation.
    pub fn read(&mut self, sum: &mut Delta, scratch: &mut Reading) -> Result<u64, Errno> {
        self.group.read(scratch)?;
        let enabled = rise(&mut self.last.enabled, scratch.enabled);
        let running = rise(&mut self.last.running, scratch.running);
        self.last.values.resize(scratch.values.len(), 0);
        for (value, last) in scratch.values.iter_mut().zip(&mut self.last.values) {
            *value = rise(last, *value);
        }
        sum.add([enabled, running], &scratch.values);
        if scratch.is_final { Err(Errno::NODEV) } else { Ok(enabled) }
    }

    /// The highest total that the kernel has for one of the counters.
    pub fn highest_total(&self) -> u64 {
        self.last.values.iter().copied().max().unwrap_or(0)
    }
}

/// From `last` to `now`. A total may wrap; one that falls adds nothing.
fn rise(last: &mut u64, now: u64) -> u64 {
    let rise = now.wrapping_sub(std::mem::replace(last, now));
    if rise > i64::MAX as u64 { 0 } else { rise }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_wrap_counts_on_and_a_fall_adds_nothing() {
        let mut last = u64::MAX - 1;
        assert_eq!([3, 1, 6].map(|now| super::rise(&mut last, now)), [5, 0, 5]);
    }
}
