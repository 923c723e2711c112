//! Arithmetic on named counts, as in `1000 * llc_misses / instructions`.

use exmex::{BinOp, Express, FlatEx, MakeOperators};
use regex::bytes::{Captures, Regex, RegexBuilder};
use std::str::FromStr;
use std::sync::LazyLock;

/// It also bounds how deep a tree can be.
const MAX_BYTES: usize = 1024;

/// A name may hold `-`, so a minus after one needs a space before it.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"[0-9.]+(?:e[+-]?[0-9]+)?|(?<name>[a-z_][a-z0-9_.:=-]*)";
    let built = RegexBuilder::new(pattern).unicode(false).case_insensitive(true).build();
    built.expect("the pattern is well-formed")
});

#[derive(Clone, Debug, PartialEq)]
pub struct Expression {
    /// Each once, in the order in which they first appear.
    pub names: Vec<String>,
    pub root: Node,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Number(f64),
    /// An index into [`Expression::names`].
    Name(usize),
    Operation(Operator, Box<[Node; 2]>),
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Operator {
    #[strum(serialize = "+")]
    Add,
    #[strum(serialize = "-")]
    Subtract,
    #[strum(serialize = "*")]
    Multiply,
    #[strum(serialize = "/")]
    Divide,
    #[strum(serialize = "min")]
    Min,
    #[strum(serialize = "max")]
    Max,
}

impl FromStr for Expression {
    type Err = String;

    fn from_str(text: &str) -> Result<Expression, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("the formula is past the limit of {MAX_BYTES} bytes"));
        }
        let malformed = || {
            format!(
                "{text:?} is not a formula of names, numbers, + - * /, min(a, b), max(a, b) and \
                 brackets"
            )
        };
        if text.contains(['{', '}', ';']) || !text.is_ascii() {
            return Err(malformed());
        }
        // The parser takes any text in braces for a name, and sorts the names.
        let mut names = Vec::<String>::new();
        let braced = WORD.replace_all(text.as_bytes(), |found: &Captures| {
            let word = String::from_utf8_lossy(&found[0]);
            match (found.name("name"), word.to_ascii_lowercase().as_str()) {
                (None, _) => word.parse::<f64>().map_or(word.to_string(), |n| n.to_string()),
                (_, function @ ("min" | "max")) => function.to_owned(),
                _ => {
                    let known = names.iter().position(|name| *name == word);
                    names.extend(known.is_none().then(|| word.to_string()));
                    format!("{{{:04}}}", known.unwrap_or(names.len() - 1))
                }
            }
        });
        // Its own handling of commas fails where calls are nested, so the comma is an operator.
        let text = String::from_utf8_lossy(&braced).replace(',', ";");
        let leaves = Vec::from_iter((0..names.len()).map(|n| Parsed::One(Node::Name(n))));
        match FlatEx::<Parsed, Operators>::parse(&text).and_then(|flat| flat.eval(&leaves)) {
            Ok(Parsed::One(root)) => Ok(Expression { names, root }),
            _ => Err(malformed()),
        }
    }
}

impl Expression {
    /// `value` gives that of each name. A division by zero gives `without_divisor`.
    pub fn evaluate(&self, value: impl Fn(usize) -> f64, without_divisor: f64) -> f64 {
        self.root.evaluate(&value, without_divisor)
    }

    /// The formula with each name spelled by `spell`.
    pub fn spell(&self, spell: impl Fn(usize) -> String) -> String {
        self.root.spell(&spell, 0)
    }
}

impl Node {
    pub fn of(operator: Operator, left: Node, right: Node) -> Node {
        Node::Operation(operator, Box::new([left, right]))
    }

    /// The tree with another in the place of each name.
    pub fn substitute(&self, tree_of: &impl Fn(usize) -> Node) -> Node {
        match self {
            Node::Number(_) => self.clone(),
            Node::Name(index) => tree_of(*index),
            Node::Operation(operator, operands) => {
                let [a, b] = operands.each_ref().map(|node| node.substitute(tree_of));
                Node::of(*operator, a, b)
            }
        }
    }

    /// How many numbers and names it has.
    pub fn leaves(&self) -> usize {
        match self {
            Node::Operation(_, operands) => operands.iter().map(Node::leaves).sum(),
            _ => 1,
        }
    }

    pub fn evaluate(&self, value: &impl Fn(usize) -> f64, without_divisor: f64) -> f64 {
        let (operator, operands) = match self {
            Node::Number(number) => return *number,
            Node::Name(index) => return value(*index),
            Node::Operation(operator, operands) => (operator, operands),
        };
        let [a, b] = operands.each_ref().map(|node| node.evaluate(value, without_divisor));
        match operator {
            // `min` and `max` would pass over it.
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Operator::Add => a + b,
            Operator::Subtract => a - b,
            Operator::Multiply => a * b,
            Operator::Divide if b == 0.0 => without_divisor,
            Operator::Divide => a / b,
            Operator::Min => a.min(b),
            Operator::Max => a.max(b),
        }
    }

    /// In brackets, if it binds less tightly than `outer`.
    pub fn spell(&self, spell: &impl Fn(usize) -> String, outer: u8) -> String {
        let (operator, [a, b]) = match self {
            Node::Number(number) => return number.to_string(),
            Node::Name(index) => return spell(*index),
            Node::Operation(operator, operands) => (operator, &**operands),
        };
        let own = match operator {
            Operator::Add | Operator::Subtract => 1,
            Operator::Multiply | Operator::Divide => 2,
            _ => return format!("{operator}({}, {})", a.spell(spell, 0), b.spell(spell, 0)),
        };
        let text = format!("{} {operator} {}", a.spell(spell, own), b.spell(spell, own + 1));
        if own < outer { format!("({text})") } else { text }
    }
}

/// The parser computes with these as if they were numbers, and so builds the tree.
#[derive(Clone, Debug, Default)]
enum Parsed {
    One(Node),
    Arguments(Node, Node),
    #[default]
    Malformed,
}

impl Parsed {
    fn comma(self, other: Parsed) -> Parsed {
        match (self, other) {
            (Parsed::One(a), Parsed::One(b)) => Parsed::Arguments(a, b),
            _ => Parsed::Malformed,
        }
    }

    fn call(self, operator: Operator) -> Parsed {
        let Parsed::Arguments(a, b) = self else { return Parsed::Malformed };
        Parsed::One(Node::of(operator, a, b))
    }
}

impl FromStr for Parsed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Parsed, Self::Err> {
        let number = text.parse().ok().filter(|n: &f64| n.is_finite()).ok_or("no number")?;
        Ok(Parsed::One(Node::Number(number)))
    }
}

#[derive(Clone, Debug)]
struct Operators;

impl MakeOperators<Parsed> for Operators {
    fn make<'a>() -> Vec<exmex::Operator<'a, Parsed>> {
        use Operator::*;
        use exmex::Operator as Op;
        let binary = |prio, apply| BinOp { apply, prio, is_commutative: false };
        let negate = |a| Parsed::One(Node::Number(0.0)).comma(a).call(Subtract);
        vec![
            Op::make_bin(";", binary(0, Parsed::comma as fn(_, _) -> _)),
            Op::make_bin("+", binary(1, |a, b| a.comma(b).call(Add))),
            Op::make_bin_unary("-", binary(1, |a, b| a.comma(b).call(Subtract)), negate),
            Op::make_bin("*", binary(2, |a, b| a.comma(b).call(Multiply))),
            Op::make_bin("/", binary(2, |a, b| a.comma(b).call(Divide))),
            Op::make_unary("min", |arguments| arguments.call(Min)),
            Op::make_unary("max", |arguments| arguments.call(Max)),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// The names are 12, 4, 2 and 0, in the order in which they appear.
    fn value(text: &str) -> f64 {
        text.parse::<Expression>().unwrap().evaluate(|n| [12.0, 4.0, 2.0, 0.0][n], f64::NAN)
    }

    #[test]
    fn operators_bind_as_in_arithmetic() {
        assert_eq!(value("z - y - x"), 6.0);
        assert_eq!(value("z/y*x"), 6.0);
        assert_eq!(value("z / 2 * 3 - 1 + 2"), 19.0);
        assert_eq!(value("z - y * x"), 4.0);
        assert_eq!(value("-z + 1e2 * (y + x) / z"), 38.0);
        assert_eq!(value("2 * MAX(0, min(z, y + x) - 1) + 1"), 11.0);
    }

    #[test]
    fn a_name_may_be_any_events() {
        let parsed: Expression =
            "llc-misses / A.B:c=1 - minor-faults * llc-misses".parse().unwrap();
        assert_eq!(parsed.names, ["llc-misses", "A.B:c=1", "minor-faults"]);
    }

    #[test]
    fn no_function_hides_a_missing_divisor() {
        assert!(value("max(a, b + c / d)").is_nan());
    }

    #[test]
    fn what_is_no_formula_is_refused() {
        let deep = format!("{}a{}", "(".repeat(600), ")".repeat(600));
        for text in [
            "",
            "a +",
            "a b",
            "(a",
            "a ^ 2",
            "{a}",
            "sin(a)",
            "a, b",
            "min(a)",
            "min(a, b, c)",
            "(a, b) + 1",
            "a min b",
            "1.2.3",
            "é",
            &deep,
        ] {
            assert!(text.parse::<Expression>().is_err(), "{text:?}");
        }
    }

    fn node() -> impl Strategy<Value = Node> {
        use Operator::*;
        let number = (0..100_u8).prop_map(|n| Node::Number(n.into()));
        prop_oneof![number, Just(Node::Name(0))].prop_recursive(4, 24, 2, |inner| {
            let operator =
                proptest::sample::select(vec![Add, Subtract, Multiply, Divide, Min, Max]);
            (operator, inner.clone(), inner).prop_map(|(operator, a, b)| Node::of(operator, a, b))
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_tree_is_read_back_from_its_spelling(root in node()) {
            let text = root.spell(&|_| "a".to_owned(), 0);
            prop_assert_eq!(text.parse::<Expression>().map(|parsed| parsed.root), Ok(root), "{}", text);
        }

        #[test]
        fn no_text_panics(text in "(a|b|1|2\\.5|min|max|[-+*/(), ]){0,12}") {
            drop(text.parse::<Expression>());
        }
    }
}
