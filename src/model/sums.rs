//! Lists of counts that are summed by key.

use foldhash::HashMap;
use std::hash::Hash;

/// All sums lie in one flat list, since a reading makes thousands of them.
pub struct Sums<K> {
    /// Each key has `width` of `counts`.
    keys: Vec<K>,
    counts: Vec<u64>,
    width: usize,
    numbers: HashMap<K, u32>,
}

impl<K: Copy + Eq + Hash> Sums<K> {
    pub fn new(width: usize) -> Sums<K> {
        Sums { keys: Vec::new(), counts: Vec::new(), width, numbers: HashMap::default() }
    }

    /// `counts` are those from `first` on. Any that pass the width are left out.
    pub fn add(&mut self, key: K, first: usize, counts: &[u64]) {
        let number = *self.numbers.entry(key).or_insert_with(|| {
            self.keys.push(key);
            self.counts.resize(self.counts.len() + self.width, 0);
            self.keys.len() as u32 - 1
        });
        let sums =
            &mut self.counts[number as usize * self.width..][first.min(self.width)..self.width];
        sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.saturating_add(*count));
    }

    pub fn get(&self, key: &K) -> Option<&[u64]> {
        Some(&self.counts[*self.numbers.get(key)? as usize * self.width..][..self.width])
    }

    /// In the order in which the keys first came.
    pub fn iter(&self) -> impl Iterator<Item = (K, &[u64])> {
        self.keys.iter().copied().zip(self.counts.chunks(self.width))
    }

    pub fn counts_mut(&mut self) -> impl Iterator<Item = &mut [u64]> {
        self.counts.chunks_mut(self.width)
    }

    /// Keeps its memory, since the next reading needs as much.
    pub fn clear(&mut self) {
        self.keys.clear();
        self.counts.clear();
        self.numbers.clear();
    }
}
