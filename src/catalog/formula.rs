//! Arithmetic on events, as definitions and `first_of` write it.

use crate::model::{Encoding, Event, Expression, Node, Operator, State, Target, Term};

const MAX_TERMS: usize = 32;
/// Once other definitions have taken the place of their names.
const MAX_LEAVES: usize = 256;

#[derive(Clone, Debug)]
pub enum Formula {
    /// Weights and names.
    Sum(Vec<(i64, String)>),
    Expression(Expression),
}

impl Formula {
    /// A name may hold `/` and `-`, so only a minus needs spaces around it.
    pub fn read_sum(text: &str) -> Result<Formula, String> {
        let spaced = text.split_whitespace().map(|word| match word.contains('/') {
            true => word.to_owned(),
            false => word.replace('+', " + ").replace('*', " * "),
        });
        let spaced = Vec::from_iter(spaced).join(" ");
        let words: Vec<_> = ["+"].into_iter().chain(spaced.split_whitespace()).collect();
        let malformed = || format!("{:?} is not a sum such as A + 2 * B - C", text.trim());
        let (mut terms, mut rest) = (Vec::new(), &words[..]);
        while !rest.is_empty() {
            let (sign, factor, name);
            (sign, factor, name, rest) = match rest {
                [sign @ ("+" | "-"), a, "*", b, rest @ ..] => match b.parse::<u16>() {
                    Ok(_) => (sign, *b, a, rest),
                    Err(_) => (sign, *a, b, rest),
                },
                [sign @ ("+" | "-"), name, rest @ ..] => (sign, "1", name, rest),
                _ => return Err(malformed()),
            };
            let factor = i64::from(factor.parse::<u16>().map_err(|_| malformed())?);
            terms.push((if *sign == "-" { -factor } else { factor }, name.to_string()));
        }
        if terms.len() > MAX_TERMS {
            return Err(format!("the sum is past the limit of {MAX_TERMS} terms"));
        }
        Ok(Formula::Sum(terms))
    }

    pub fn read_expression(text: &str) -> Result<Formula, String> {
        let expression: Expression = text.trim().parse()?;
        match expression.names.len() {
            0 => Err(format!("{:?} names no event", text.trim())),
            1..=MAX_TERMS => Ok(Formula::Expression(expression)),
            _ => Err(format!("the formula is past the limit of {MAX_TERMS} terms")),
        }
    }

    pub fn names(&self) -> Vec<&str> {
        match self {
            Formula::Sum(terms) => terms.iter().map(|(_, name)| name.as_str()).collect(),
            Formula::Expression(expression) => expression.names.iter().map(|n| &**n).collect(),
        }
    }

    /// On each PMU of the first of `events`, which are those of its [names](Self::names).
    pub fn add_up(&self, events: &[Event]) -> Vec<Target> {
        let add_up = |own: &Target| {
            let operands = events.iter().map(|event| match event.target_on(&own.pmu) {
                Some(target) => target.encoding.clone(),
                None => event.targets[0].encoding.clone().and_then(|_| {
                    let (pmu, name) = (&own.pmu, &event.input);
                    Err(State::unsupported(format!("the PMU {pmu} does not count {name}")))
                }),
            });
            let encoding = (operands.collect::<Result<Vec<_>, _>>())
                .and_then(|operands| self.encode(&operands).map_err(State::unsupported));
            Target { encoding, ..own.clone() }
        };
        events[0].targets.iter().map(add_up).collect()
    }

    /// `operands` has the encoding of each of its [names](Self::names), all on one PMU.
    pub fn encode(&self, operands: &[Encoding]) -> Result<Encoding, String> {
        let is_linear = operands.iter().all(|operand| operand.expression.is_none());
        let mut encoding = match self {
            Formula::Sum(terms) if is_linear => weighted_sum(terms, operands),
            Formula::Sum(terms) => substitute(&sum_tree(terms.iter().map(|term| term.0)), operands),
            Formula::Expression(expression) => substitute(&expression.root, operands),
        };
        let leaves = encoding.expression.as_ref().map_or(0, Node::leaves);
        if encoding.terms.is_empty() {
            return Err("its terms cancel each other out".to_owned());
        } else if encoding.terms.len() > MAX_TERMS || leaves > MAX_LEAVES {
            return Err(format!(
                "written out, it is past the limit of {MAX_TERMS} counters and {MAX_LEAVES} operands"
            ));
        }
        encoding.leader = operands.iter().find_map(|operand| operand.leader);
        let departures = operands.iter().filter_map(|operand| operand.departure.as_deref());
        departures.flat_map(|all| all.split("; ")).for_each(|reason| encoding.depart(reason));
        Ok(encoding)
    }
}

fn weighted_sum(weights: &[(i64, String)], operands: &[Encoding]) -> Encoding {
    // A sum of native events stays as it was written, unless it takes one code from itself.
    let first_terms =
        || weights.iter().zip(operands).map(|((w, _), o)| (w.signum(), o.terms[0].attr));
    let merges = operands.iter().any(|operand| operand.terms.len() > 1)
        || first_terms().any(|(sign, attr)| first_terms().any(|other| other == (-sign, attr)));
    let mut terms = Vec::<Term>::new();
    for ((factor, _), operand) in weights.iter().zip(operands) {
        for term in &operand.terms {
            let weight = term.weight.saturating_mul(*factor);
            match terms.iter_mut().find(|known| merges && known.attr == term.attr) {
                Some(known) => known.weight = known.weight.saturating_add(weight),
                None => terms.push(Term { weight, ..term.clone() }),
            }
        }
    }
    terms.retain(|term| !merges || term.weight != 0);
    Encoding::new(terms, None)
}

/// The sum of the names 0, 1 and so on.
fn sum_tree(weights: impl Iterator<Item = i64>) -> Node {
    let sum = weights.enumerate().fold(None, |sum, (index, weight)| {
        let term = match weight.unsigned_abs() {
            1 => Node::Name(index),
            factor => Node::of(Operator::Multiply, Node::Number(factor as f64), Node::Name(index)),
        };
        Some(match (sum, weight < 0) {
            (None, false) => term,
            (Some(sum), false) => Node::of(Operator::Add, sum, term),
            (sum, true) => Node::of(Operator::Subtract, sum.unwrap_or(Node::Number(0.0)), term),
        })
    });
    sum.unwrap_or(Node::Number(0.0))
}

fn substitute(root: &Node, operands: &[Encoding]) -> Encoding {
    let mut terms = Vec::<Term>::new();
    let trees = Vec::from_iter(operands.iter().map(|operand| {
        let places = Vec::from_iter(operand.terms.iter().map(|term| {
            terms.iter().position(|known| known.attr == term.attr).unwrap_or_else(|| {
                terms.push(Term { weight: 1, ..term.clone() });
                terms.len() - 1
            })
        }));
        let linear = || sum_tree(operand.terms.iter().map(|term| term.weight));
        operand.expression.clone().unwrap_or_else(linear).substitute(&|n| Node::Name(places[n]))
    }));
    let expression = Some(root.substitute(&|n| trees[n].clone()));
    Encoding { expression, ..Encoding::new(terms, None) }
}
