//! A stable sort for where speed does not matter. Each call of the standard one adds 7 KB of code,
//! and the image has a limit on its size.

use std::cmp::Ordering;

pub trait CompactSort<T> {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    fn order_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> CompactSort<T> for [T] {
    fn order_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let mut places = places(self.len(), &|a, b| compare(&self[a], &self[b]));
        for index in 0..self.len() {
            while places[index] != index {
                let place = places[index];
                self.swap(index, place);
                places.swap(index, place);
            }
        }
    }
}

/// Where each item belongs. All types share this code.
#[inline(never)]
fn places(count: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let (mut order, mut places) = (Vec::from_iter(0..count), vec![0; count]);
    order.sort_by(|&a, &b| compare(a, b));
    order.into_iter().enumerate().for_each(|(place, index)| places[index] = place);
    places
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn it_gives_the_standard_order(mut own in prop::collection::vec((0..9, 0..99), 0..60)) {
            let mut standard = own.clone();
            standard.sort_by_key(|item| item.0);
            own.order_by_key(|item| item.0);
            prop_assert_eq!(own, standard);
        }
    }
}
