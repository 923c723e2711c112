//! An event whose counters are in several groups: a formula that is too large for one, or an event
//! that stands in two. The groups get their estimates at different moments, so the event is worked
//! out only for the time that all of them have estimated, and the rest is carried. Pure.

use crate::model::Encoding;

pub struct SpanningEvent {
    pub event: usize,
    pub encoding: Encoding,
    /// For each of its groups, the terms of the encoding that are counted there.
    pub parts: Vec<Vec<usize>>,
}

/// What one series has not yet worked out.
#[derive(Clone, Default)]
pub struct Carry {
    parts: Vec<Part>,
    /// What rounding has left over. Else rare events would read low.
    fraction: f64,
}

#[derive(Clone, Default)]
struct Part {
    nanoseconds: f64,
    counts: Vec<f64>,
}

impl Carry {
    /// `counts` are an estimate for so many `nanoseconds`.
    pub fn add(&mut self, part: usize, nanoseconds: f64, counts: impl Iterator<Item = f64>) {
        self.parts.resize(self.parts.len().max(part + 1), Part::default());
        let part = &mut self.parts[part];
        part.nanoseconds += nanoseconds;
        for (index, count) in counts.enumerate() {
            part.counts.resize(part.counts.len().max(index + 1), 0.0);
            part.counts[index] += count;
        }
    }

    pub fn add_carry(&mut self, other: &Carry) {
        for (index, part) in other.parts.iter().enumerate() {
            self.add(index, part.nanoseconds, part.counts.iter().copied());
        }
    }

    pub fn has_time(&self) -> bool {
        self.parts.iter().any(|part| part.nanoseconds != 0.0)
    }

    /// Whether every group has been added, if only with no time.
    pub fn has_all_parts(&self, event: &SpanningEvent) -> bool {
        self.parts.iter().filter(|part| !part.counts.is_empty()).count() == event.parts.len()
    }

    /// The event's count in the time that every group covers. A term that several groups count is
    /// the mean of their estimates.
    pub fn take(&mut self, event: &SpanningEvent) -> i128 {
        let common = self.parts.iter().map(|part| part.nanoseconds).fold(f64::INFINITY, f64::min);
        if !self.has_all_parts(event) || common <= 0.0 {
            return 0;
        }
        let mut sums = vec![(0.0, 0.0); event.encoding.terms.len()];
        for (part, terms) in self.parts.iter_mut().zip(&event.parts) {
            let share = common / part.nanoseconds;
            part.nanoseconds -= common;
            for (count, &term) in part.counts.iter_mut().zip(terms) {
                let taken = *count * share;
                *count -= taken;
                sums[term] = (sums[term].0 + taken, sums[term].1 + 1.0);
            }
        }
        let count = self.fraction + event.encoding.evaluate(|term| sums[term].0 / sums[term].1);
        self.fraction = count - count.round();
        count.round() as i128
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Attr, Expression, Term};

    fn event(formula: &str, parts: &[&[usize]]) -> SpanningEvent {
        let Expression { names, root } = formula.parse().unwrap();
        let terms = names.iter().map(|name| Term::new(name, Attr::new(4, 0))).collect();
        let encoding = Encoding { expression: Some(root), ..Encoding::new(terms, None) };
        SpanningEvent {
            event: 0,
            encoding,
            parts: parts.iter().map(|part| part.to_vec()).collect(),
        }
    }

    #[test]
    fn a_group_that_is_late_loses_nothing_and_skews_nothing() {
        let (event, mut carry) = (event("a * b / c", &[&[0, 1], &[2]]), Carry::default());
        // In each nanosecond a is 10, b is 1 and c is 4.
        let mut interval = |first: f64, second: f64| {
            carry.add(0, first, [10.0 * first, first].into_iter());
            carry.add(1, second, [4.0 * second].into_iter());
            carry.take(&event)
        };
        let counts = [interval(100.0, 0.0), interval(0.0, 200.0), interval(200.0, 100.0)];
        assert_eq!(counts, [0, 250, 500]);
    }

    #[test]
    fn an_event_of_two_groups_is_their_mean_however_rare_it_is() {
        let (event, mut carry) = (event("a", &[&[0], &[0]]), Carry::default());
        let interval = |number: u32| {
            carry.add(0, 1e6, [f64::from(number.is_multiple_of(4))].into_iter());
            carry.add(1, 1e6, [0.0].into_iter());
            carry.take(&event)
        };
        assert_eq!((0..800).map(interval).sum::<i128>(), 100);
    }
}
