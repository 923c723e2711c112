//! Arithmetic on named counts, as in `1000 * llc_misses / instructions`.

use std::str::FromStr;

/// It also bounds how deep a tree can be.
const MAX_BYTES: usize = 1024;
/// Of brackets and signs inside each other, for each of which the parser calls itself.
const MAX_DEPTH: usize = 128;

/// The operators that stand between their operands, those that bind least first.
const LEVELS: [[(char, Operator); 2]; 2] = [
    [('+', Operator::Add), ('-', Operator::Subtract)],
    [('*', Operator::Multiply), ('/', Operator::Divide)],
];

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
        let mut parser = Parser { rest: text, names: Vec::new() };
        let wanted = match parser.chain(0, 0) {
            Ok(root) if parser.rest.is_empty() => {
                return Ok(Expression { names: parser.names, root });
            }
            Ok(_) => "an operator".to_owned(),
            Err(wanted) => wanted,
        };
        let place = match parser.rest {
            "" => "its end".to_owned(),
            rest => format!("{rest:?}"),
        };
        Err(format!(
            "{text:?} is not a formula of names, numbers, + - * /, min(a, b), max(a, b) and \
             brackets; expected {wanted} at {place}"
        ))
    }
}

/// An error says what was expected at the start of `rest`.
struct Parser<'a> {
    rest: &'a str,
    names: Vec<String>,
}

impl Parser<'_> {
    fn take(&mut self, mark: char) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, mark: char) -> Result<(), String> {
        self.take(mark).then_some(()).ok_or_else(|| format!("`{mark}`"))
    }

    /// Operands with the operators of one of the [`LEVELS`] between them, joined from the left.
    fn chain(&mut self, level: usize, depth: usize) -> Result<Node, String> {
        let Some(operators) = LEVELS.get(level) else { return self.operand(depth) };
        let mut left = self.chain(level + 1, depth)?;
        while let Some(&(_, operator)) = operators.iter().find(|(mark, _)| self.take(*mark)) {
            left = Node::of(operator, left, self.chain(level + 1, depth)?);
        }
        Ok(left)
    }

    fn up_to(&mut self, mark: char, depth: usize) -> Result<Node, String> {
        let inside = self.chain(0, depth + 1)?;
        self.expect(mark).map(|()| inside)
    }

    fn operand(&mut self, depth: usize) -> Result<Node, String> {
        if depth > MAX_DEPTH {
            return Err(format!("at most {MAX_DEPTH} brackets and signs inside each other"));
        } else if self.take('-') {
            return Ok(Node::of(Operator::Subtract, Node::Number(0.0), self.operand(depth + 1)?));
        } else if self.take('(') {
            return self.up_to(')', depth);
        } else if !self.rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            return self.number();
        }
        // A name may hold `-`, so a minus after one needs a space before it.
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_.:=-".contains(c);
        let (name, rest) = split_run(self.rest, is_in_name);
        self.rest = rest;
        let function = match name.to_ascii_lowercase().as_str() {
            "min" => Operator::Min,
            "max" => Operator::Max,
            _ => {
                let known = self.names.iter().position(|known| known == name);
                self.names.extend(known.is_none().then(|| name.to_owned()));
                return Ok(Node::Name(known.unwrap_or(self.names.len() - 1)));
            }
        };
        self.expect('(')?;
        Ok(Node::of(function, self.up_to(',', depth)?, self.up_to(')', depth)?))
    }

    fn number(&mut self) -> Result<Node, String> {
        let (_, mut rest) = split_run(self.rest, |c| c.is_ascii_digit() || c == '.');
        if let Some(exponent) = rest.strip_prefix(['e', 'E']) {
            let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
            rest = split_run(digits, |c| c.is_ascii_digit()).1;
        }
        let number = self.rest[..self.rest.len() - rest.len()].parse().ok();
        let number = number.filter(|n: &f64| n.is_finite()).ok_or("a name, a number or `(`")?;
        self.rest = rest;
        Ok(Node::Number(number))
    }
}

/// Splits before the first character that does not belong.
fn split_run(text: &str, belongs: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !belongs(c)).unwrap_or(text.len()))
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
    fn what_is_no_formula_is_refused_with_the_place() {
        let nested = |depth| format!("{}a{}", "(".repeat(depth), ")".repeat(depth));
        assert_eq!(value(&nested(MAX_DEPTH)), 12.0);
        for (texts, cause) in [
            (&["", "a +"][..], "expected a name, a number or `(` at its end"),
            (&["{a}", "1.2.3", "1e999", "é"], "expected a name, a number or `(` at \""),
            (&["a b", "a ^ 2", "sin(a)", "a, b", "a min b"], "expected an operator at \""),
            (&["(a", "min(a, b, c)", "(a, b) + 1"], "expected `)` at"),
            (&["min(a)"], "expected `,` at \")\""),
            (&[&nested(MAX_DEPTH + 1), &"-".repeat(MAX_BYTES)], "at most 128 brackets"),
            (&[&nested(600)], "limit of 1024 bytes"),
        ] {
            for text in texts {
                let error = text.parse::<Expression>().unwrap_err();
                assert!(error.contains(cause), "{error}");
            }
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
