//! A scope's ratios as JSON. Each formula is parsed, so the page needs no parser.

use crate::derive::ratios::{self, Ratio, ScopeRatio};
use crate::model::{Node, ScopeReport};
use serde_json::{Value, json};

pub fn of_scope(own: &[Ratio], scope: &ScopeReport) -> Value {
    ratios::of_report(own, scope).iter().map(describe).collect()
}

fn describe(ScopeRatio { ratio, events, is_uneven }: &ScopeRatio) -> Value {
    json!({
        "name": ratio.name,
        "title": ratio.title,
        "meaning": ratio.meaning,
        "unit": ratio.unit,
        "formula": ratio.formula_text(),
        "events": events,
        "steps": steps(&ratio.formula.root),
        "part_of": ratio.part_of,
        "topdown": ratio.is_topdown(),
        "workloads_only": ratio.is_for_workloads,
        "uneven": is_uneven,
    })
}

/// The tree in postfix order. Nested, a long sum would be deeper than JSON parsers allow.
fn steps(node: &Node) -> Vec<Value> {
    match node {
        Node::Number(number) => vec![json!(number)],
        Node::Name(index) => vec![json!({"event": index})],
        Node::Operation(operator, operands) => {
            operands.iter().flat_map(steps).chain([json!(operator.to_string())]).collect()
        }
    }
}
