//! The ratios that an exporter lists for a scope, which include its user's. Pure.

use super::status::{Event, Scope};
use crate::derive::ratios::{Ratio, RatioUnit, built_in, is_uneven};
use crate::model::{Expression, Node, Operator};
use serde::Deserialize;

/// More than the longest formula has. It bounds the depth of a tree from elsewhere.
const MOST_STEPS: usize = 2048;

#[derive(Clone, Deserialize)]
pub struct RatioJson {
    name: String,
    title: String,
    meaning: Option<String>,
    unit: String,
    events: Vec<usize>,
    steps: Vec<Step>,
    part_of: Option<String>,
    workloads_only: bool,
    uneven: bool,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum Step {
    Number(f64),
    Name { event: usize },
    Operator(String),
}

/// A ratio, with the place of each of its names among the scope's events.
pub struct BoundRatio {
    pub ratio: Ratio,
    pub events: Vec<usize>,
    pub is_uneven: bool,
}

/// An exporter that lists none gets the built-in ones of this release.
pub fn of_scope(scope: &Scope) -> Vec<BoundRatio> {
    if let Some(listed) = &scope.ratios {
        return listed.iter().filter_map(|ratio| ratio.bind(&scope.events)).collect();
    }
    let counted = scope.events.iter().filter(|event| event.has_counts());
    let names = Vec::from_iter(counted.map(|event| event.name.as_str()));
    let bind = |ratio: &Ratio| {
        let position = |name: &String| scope.events.iter().position(|event| event.name == *name);
        let events = Vec::from_iter(ratio.formula.names.iter().filter_map(position));
        let is_uneven = is_uneven(events.iter().map(|&index| scope.events[index].is_partial()));
        BoundRatio { ratio: ratio.clone(), events, is_uneven }
    };
    let fits = |ratio: &&Ratio| scope.scope == "cgroup" || !ratio.is_for_workloads;
    built_in::made_of(&names).filter(fits).map(bind).collect()
}

impl RatioJson {
    /// `None` for what this release cannot work out.
    fn bind(&self, events: &[Event]) -> Option<BoundRatio> {
        let names = self.events.iter().map(|&index| Some(events.get(index)?.name.clone()));
        let formula = Expression { names: names.collect::<Option<_>>()?, root: self.tree()? };
        let ratio = Ratio {
            name: self.name.clone(),
            title: self.title.clone(),
            meaning: self.meaning.clone(),
            formula,
            unit: self.unit.parse::<RatioUnit>().ok()?,
            part_of: self.part_of.clone(),
            is_for_workloads: self.workloads_only,
            is_built_in: self.meaning.is_some(),
        };
        Some(BoundRatio { ratio, events: self.events.clone(), is_uneven: self.uneven })
    }

    fn tree(&self) -> Option<Node> {
        use Operator::*;
        let mut stack = Vec::new();
        for step in Some(&self.steps).filter(|steps| steps.len() <= MOST_STEPS)? {
            let node = match step {
                Step::Number(number) => Node::Number(*number),
                Step::Name { event } => self.events.get(*event).map(|_| Node::Name(*event))?,
                Step::Operator(text) => {
                    let known = [Add, Subtract, Multiply, Divide, Min, Max];
                    let operator = known.into_iter().find(|known| known.to_string() == *text)?;
                    let (right, left) = (stack.pop()?, stack.pop()?);
                    Node::of(operator, left, right)
                }
            };
            stack.push(node);
        }
        stack.pop().filter(|_| stack.is_empty())
    }
}
