//! A formula as JSON: its tree in postfix order. Nested, a long sum would be deeper than JSON
//! parsers allow.

use crate::model::{Expression, Node, Operator};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// More than the longest formula has. It bounds the depth of a tree from elsewhere.
const MOST_STEPS: usize = 2048;

#[derive(Deserialize, Serialize)]
#[serde(untagged)]
enum Step {
    Number(f64),
    Name { event: usize },
    Operator(String),
}

pub fn serialize<S: Serializer>(formula: &Expression, into: S) -> Result<S::Ok, S::Error> {
    steps(&formula.root).serialize(into)
}

pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Expression, D::Error> {
    formula(Vec::deserialize(from)?).ok_or_else(|| Error::custom("the steps are no formula"))
}

fn steps(node: &Node) -> Vec<Step> {
    match node {
        Node::Number(number) => vec![Step::Number(*number)],
        Node::Name(index) => vec![Step::Name { event: *index }],
        Node::Operation(operator, operands) => {
            operands.iter().flat_map(steps).chain([Step::Operator(operator.to_string())]).collect()
        }
    }
}

/// The steps know a name only by its number, so the names are empty.
fn formula(steps: Vec<Step>) -> Option<Expression> {
    use Operator::*;
    let (mut stack, mut names) = (Vec::new(), Vec::new());
    let length = Some(steps.len()).filter(|&length| length <= MOST_STEPS)?;
    for step in steps {
        let node = match step {
            Step::Number(number) => Node::Number(number),
            Step::Name { event } if event >= length => return None,
            Step::Name { event } => {
                names.resize(names.len().max(event + 1), String::new());
                Node::Name(event)
            }
            Step::Operator(text) => {
                let known = [Add, Subtract, Multiply, Divide, Min, Max];
                let operator = known.into_iter().find(|known| known.to_string() == text)?;
                let (right, left) = (stack.pop()?, stack.pop()?);
                Node::of(operator, left, right)
            }
        };
        stack.push(node);
    }
    Some(Expression { names, root: stack.pop().filter(|_| stack.is_empty())? })
}
