//! The simplest conditions, decided here from a wave's private memory instead of by GDB lane by lane.
//!
//! It takes only what it can decide exactly as C does: a variable alone, in `isnan` and its kin, or compared
//! with a number, and those joined by `!`, `&&` and `||`.

use std::cmp::Ordering;

use super::Scalar;
use super::expression::tokens;
use crate::protocol::{Layout, ScalarKind};

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub names: Vec<String>,
    test: Test,
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    Any(Vec<Test>),
    All(Vec<Test>),
    Not(Box<Test>),
    /// The index of a name, and what is asked of its value.
    Variable(usize, Property),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Property {
    Nan,
    Infinite,
    Finite,
    /// The comparison holds for these orders.
    Compared {
        absolute: bool,
        orders: &'static [Ordering],
        number: f64,
        is_whole: bool,
    },
}

/// Whole numbers up to here convert exactly to every floating-point type that is read.
const LARGEST_EXACT: f64 = (1 << 24) as f64;

impl Condition {
    pub fn read(text: &str) -> Option<Self> {
        let tokens: Vec<_> = tokens(text).into_iter().filter(|token| !token.trim().is_empty()).collect();
        let mut parser = Parser { tokens: &tokens, names: Vec::new() };
        let test = parser.any()?;
        parser.tokens.is_empty().then_some(Self { names: parser.names, test })
    }

    /// Whether C's conversions leave each comparison as it reads, for variables laid out so.
    pub fn suits(&self, layouts: &[Layout]) -> bool {
        self.test.suits(layouts)
    }

    /// The same test in Python, over `v0`, `v1`…
    pub fn in_python(&self) -> String {
        self.test.in_python()
    }

    /// `values` go with `names`.
    pub fn holds(&self, values: &[Scalar]) -> bool {
        self.test.holds(values)
    }
}

impl Test {
    fn in_python(&self) -> String {
        let joined = |tests: &[Self], word| format!("({})", itertools::join(tests.iter().map(Self::in_python), word));
        match self {
            Self::Any(tests) => joined(tests, " or "),
            Self::All(tests) => joined(tests, " and "),
            Self::Not(test) => format!("(not {})", test.in_python()),
            Self::Variable(index, Property::Nan) => format!("v{index}!=v{index}"),
            Self::Variable(index, Property::Infinite) => format!("abs(v{index})==1e999"),
            Self::Variable(index, Property::Finite) => format!("abs(v{index})<1e999"),
            Self::Variable(index, Property::Compared { absolute, orders, number, .. }) => {
                let operator = match orders {
                    [Ordering::Equal] => "==",
                    [Ordering::Less] => "<",
                    [Ordering::Less, _] => "<=",
                    [Ordering::Greater] => ">",
                    _ => ">=",
                };
                format!("{}(v{index}){operator}{number:?}", if *absolute { "abs" } else { "" })
            }
        }
    }

    fn suits(&self, layouts: &[Layout]) -> bool {
        match self {
            Self::Any(tests) | Self::All(tests) => tests.iter().all(|test| test.suits(layouts)),
            Self::Not(test) => test.suits(layouts),
            Self::Variable(index, property) => match (layouts[*index].kind, *property) {
                (ScalarKind::Float, Property::Compared { number, is_whole: true, .. }) => number.abs() <= LARGEST_EXACT,
                (ScalarKind::Float, _) => true,
                (kind, Property::Compared { absolute: false, number, is_whole: true, .. }) => {
                    number >= 0.0 || kind == ScalarKind::Signed
                }
                _ => false,
            },
        }
    }

    fn holds(&self, values: &[Scalar]) -> bool {
        match self {
            Self::Any(tests) => tests.iter().any(|test| test.holds(values)),
            Self::All(tests) => tests.iter().all(|test| test.holds(values)),
            Self::Not(test) => !test.holds(values),
            Self::Variable(index, property) => {
                // A 64-bit integer may round, but never across a number that fits an `int`.
                let value = match &values[*index] {
                    Scalar::Single(value) => f64::from(*value),
                    Scalar::Double(value) => *value,
                    Scalar::Text(text) => f64::from(text != "false"),
                    whole => whole.magnitude().unwrap_or_default(),
                };
                match property {
                    Property::Nan => value.is_nan(),
                    Property::Infinite => value.is_infinite(),
                    Property::Finite => value.is_finite(),
                    Property::Compared { absolute, orders, number, .. } => {
                        let value = if *absolute { value.abs() } else { value };
                        value.partial_cmp(number).is_some_and(|order| orders.contains(&order))
                    }
                }
            }
        }
    }
}

struct Parser<'a> {
    tokens: &'a [&'a str],
    names: Vec<String>,
}

impl<'a> Parser<'a> {
    fn any(&mut self) -> Option<Test> {
        self.joined("||", |parser| parser.joined("&&", |parser| parser.term(true)).map(Test::All)).map(Test::Any)
    }

    fn joined(&mut self, operator: &'a str, part: impl Fn(&mut Self) -> Option<Test>) -> Option<Vec<Test>> {
        let mut parts = vec![part(self)?];
        while self.take(operator) {
            parts.push(part(self)?);
        }
        Some(parts)
    }

    /// `!` binds more tightly than a comparison, so none may follow it.
    fn term(&mut self, may_compare: bool) -> Option<Test> {
        use Ordering::*;
        if self.take("!") {
            return Some(Test::Not(self.term(false)?.into()));
        }
        if self.take("(") {
            return self.any().filter(|_| self.take(")"));
        }
        self.tokens =
            self.tokens.strip_prefix(&["std", "::"]).filter(|rest| rest.get(1) == Some(&"(")).unwrap_or(self.tokens);
        let (function, name, rest) = match self.tokens {
            [function, "(", name, ")", rest @ ..] => (*function, *name, rest),
            [name, rest @ ..] => ("", *name, rest),
            [] => return None,
        };
        self.tokens = rest;
        let index = self.variable(name)?;
        let absolute = match function {
            "isnan" => return Some(Test::Variable(index, Property::Nan)),
            "isinf" => return Some(Test::Variable(index, Property::Infinite)),
            "isfinite" => return Some(Test::Variable(index, Property::Finite)),
            "abs" | "fabs" | "fabsf" => true,
            "" => false,
            _ => return None,
        };
        let operator =
            ["==", "!=", "<", "<=", ">", ">="].into_iter().find(|operator| may_compare && self.take(operator));
        let (number, is_whole) = if operator.is_some() { self.number()? } else { (0.0, true) };
        let compared = |orders| Test::Variable(index, Property::Compared { absolute, orders, number, is_whole });
        Some(match operator {
            Some("==") => compared(&[Equal]),
            Some("<") => compared(&[Less]),
            Some("<=") => compared(&[Less, Equal]),
            Some(">") => compared(&[Greater]),
            Some(">=") => compared(&[Greater, Equal]),
            _ => Test::Not(compared(&[Equal]).into()),
        })
    }

    fn variable(&mut self, name: &str) -> Option<usize> {
        name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_').then(|| {
            self.names.iter().position(|known| known == name).unwrap_or_else(|| {
                self.names.push(name.into());
                self.names.len() - 1
            })
        })
    }

    /// A decimal `int`, `float` or `double`, and whether it is the first.
    fn number(&mut self) -> Option<(f64, bool)> {
        let sign = if self.take("-") { -1.0 } else { 1.0 };
        let text: &'a str = self.tokens.split_off_first()?;
        let number = match text.strip_suffix('f') {
            _ if !text.starts_with(|first: char| first.is_ascii_digit() || first == '.') => return None,
            _ if !text.contains(['.', 'e', 'E']) => {
                let is_octal = text.len() > 1 && text.starts_with('0');
                return Some((sign * f64::from(text.parse::<i32>().ok().filter(|_| !is_octal)?), true));
            }
            Some(single) => single.parse::<f32>().ok()?.into(),
            None => text.parse::<f64>().ok()?,
        };
        Some((sign * number, false))
    }

    fn take(&mut self, token: &'a str) -> bool {
        self.tokens.strip_prefix(&[token]).map(|rest| self.tokens = rest).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decide(text: &str, kind: ScalarKind, value: Scalar) -> Option<bool> {
        let condition = Condition::read(text)?;
        condition.suits(&[Layout { kind, size: 4, address: 0, wave_size: 64 }]).then(|| condition.holds(&[value]))
    }

    #[test]
    fn decides_as_c_does() {
        for (text, value, expected) in [
            ("std::isnan(x)", f32::NAN, true),
            ("x != 1 && !(x < 1) && !(x >= 1) && x", f32::NAN, true),
            ("isinf(x) || !isfinite(x)", 3e38, false),
            ("x == 0.1", 0.1, false),
            ("x == 0.1f", 0.1, true),
            ("fabsf(x) > 1e3 && x < -2", -2000.0, true),
            ("x > 0 || x > 5 && x < 0", 1.0, true),
        ] {
            assert_eq!(decide(text, ScalarKind::Float, Scalar::Single(value)), Some(expected), "{text}");
        }
    }

    #[test]
    fn leaves_the_rest_to_gdb() {
        for text in ["x > -1", "!x == 2", "x == 010", "x + 1 > 2", "x < 0.5", "x.y", "f(x)", "(x", "x > inf", ""] {
            assert_eq!(decide(text, ScalarKind::Unsigned, Scalar::Integer(8)), None, "{text}");
        }
    }
}
