//! Conditions on local scalars, decided here for a whole wave instead of by GDB lane by lane.
//!
//! It takes only what it can decide exactly as C does, and with no error in any lane: arithmetic, comparisons, logic,
//! casts, and `isnan` and the like, over variables and their members, `threadIdx` and its kin, and plain numbers.

mod lane_vector;

use self::lane_vector::{CType, Cast, LaneVector};
use crate::inspect::built_ins::{BuiltIn, WaveInGrid};
use crate::inspect::expression::{check, tokens};
use crate::protocol::{ExpressionLanguage, Lane, LaneSet, ScalarLayout};

/// C's binary operators, from the loosest.
const PRECEDENCE: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const PREFIXES: [&str; 3] = ["!", "-", "~"];
const FUNCTIONS: [&str; 6] = ["isnan", "isinf", "isfinite", "abs", "fabs", "fabsf"];

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    /// Each is a variable, or a part of one such as `point.axes[2]`.
    pub names: Vec<String>,
    /// What those parts are taken from: `point` and `point.axes`.
    pub containers: Vec<String>,
    pub has_built_ins: bool,
    term: Term,
}

#[derive(Clone, Debug, PartialEq)]
enum Term {
    /// The index of a name.
    Variable(usize),
    BuiltIn(BuiltIn),
    /// Every literal that is taken fits an `f64` exactly.
    Number(CType, f64),
    Cast(Cast, Box<Term>),
    Unary(&'static str, Box<Term>),
    Binary(Box<Term>, &'static str, Box<Term>),
}

/// What a condition is decided from.
struct Inputs<'a> {
    lanes: usize,
    variables: Vec<LaneVector>,
    wave: Option<&'a WaveInGrid>,
}

impl Condition {
    pub fn read(text: &str) -> Option<Self> {
        check(text, ExpressionLanguage::C).ok()?;
        let tokens: Vec<_> = tokens(text).into_iter().filter(|token| !token.trim().is_empty()).collect();
        let mut parser = Parser { tokens: &tokens, names: Vec::new(), containers: Vec::new(), has_built_ins: false };
        let term = parser.binary(0)?;
        let Parser { tokens, names, containers, has_built_ins } = parser;
        let depends_on_lane = has_built_ins || !names.is_empty();
        (tokens.is_empty() && depends_on_lane).then_some(Self { names, containers, has_built_ins, term })
    }

    /// The variable that each name begins with.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.names.iter().filter_map(|name| name.split(['.', '[']).next())
    }

    /// Whether it can be decided for variables of these types. `layouts` go with `names`.
    pub fn supports_types(&self, layouts: &[ScalarLayout]) -> bool {
        self.lanes(0, layouts, &vec![&[][..]; layouts.len()], None).is_some()
    }

    /// The lanes, active or not, in which the condition is true, given the bytes of its variables in one wave.
    pub fn lanes(
        &self,
        wave_size: u32,
        layouts: &[ScalarLayout],
        lane_bytes: &[&[u8]],
        wave: Option<&WaveInGrid>,
    ) -> Option<LaneSet> {
        let lanes = wave_size.min(u64::BITS) as usize;
        let read = |(layout, bytes): (_, &&[u8])| LaneVector::read(layout, bytes, lanes);
        let variables = layouts.iter().zip(lane_bytes).map(read).collect::<Option<_>>()?;
        let as_booleans = self.term.evaluate(&Inputs { lanes, variables, wave })?.as_booleans();
        Some((0..Lane::MAX).zip(as_booleans).filter_map(|(lane, holds)| holds.then_some(lane)).collect())
    }
}

impl Term {
    /// Whether this fails never depends on the values.
    fn evaluate(&self, inputs: &Inputs) -> Option<LaneVector> {
        match self {
            Self::Variable(index) => inputs.variables.get(*index).cloned(),
            Self::BuiltIn(built_in) => {
                let value = |lane| Some(inputs.wave?.value(*built_in, lane as Lane, inputs.lanes as u32));
                let values: Vec<_> = (0..inputs.lanes).map(value).collect::<Option<_>>()?;
                let is_valid = !built_in.is_never_zero() || !values.contains(&0);
                is_valid.then(|| LaneVector::integers(CType::Unsigned, values.into_iter().map(i128::from)))
            }
            Self::Number(kind, value) => Some(LaneVector::repeat(*kind, *value, inputs.lanes)),
            Self::Cast(to, operand) => operand.evaluate(inputs)?.cast(*to),
            Self::Unary(operator, operand) => operand.evaluate(inputs)?.unary(operator),
            Self::Binary(left, operator, right) => {
                let literal = if let Self::Number(_, value) = **right { Some(value) } else { None };
                let is_size = matches!(**right, Self::BuiltIn(built_in) if built_in.is_never_zero());
                let (left, right) = (left.evaluate(inputs)?, right.evaluate(inputs)?);
                let is_safe = match *operator {
                    "/" | "%" if left.is_integer() && right.is_integer() => {
                        is_size || literal.is_some_and(|divisor| divisor != 0.0)
                    }
                    "<<" | ">>" => literal.is_some_and(|bits| bits < 32.0),
                    _ => true,
                };
                is_safe.then(|| left.binary(operator, &right))?
            }
        }
    }
}

struct Parser<'a> {
    tokens: &'a [&'a str],
    names: Vec<String>,
    containers: Vec<String>,
    has_built_ins: bool,
}

impl Parser<'_> {
    /// A term whose operators bind at least as tightly as those of this level.
    fn binary(&mut self, level: usize) -> Option<Term> {
        let mut term = self.unary()?;
        while let Some((own, operator)) =
            (level..PRECEDENCE.len()).find_map(|own| Some((own, self.take(PRECEDENCE[own])?)))
        {
            term = Term::Binary(term.into(), operator, self.binary(own + 1)?.into());
        }
        Some(term)
    }

    fn unary(&mut self) -> Option<Term> {
        if let Some(operator) = self.take(&PREFIXES) {
            return Some(Term::Unary(operator, self.unary()?.into()));
        }
        match self.tokens {
            ["std", "::", _, "(", ..] | [_, "(", ..] if self.tokens[0] != "(" => {
                self.tokens = self.tokens.strip_prefix(&["std", "::"]).unwrap_or(self.tokens);
                Some(Term::Unary(self.take(&FUNCTIONS)?, self.unary()?.into()))
            }
            ["(", rest @ ..] => {
                let inside = rest.split(|&token| token == ")").next()?;
                if let Some(to) = Cast::named(inside) {
                    self.tokens = rest.get(inside.len() + 1..)?;
                    return Some(Term::Cast(to, self.unary()?.into()));
                }
                self.tokens = rest;
                self.binary(0).filter(|_| self.take(&[")"]).is_some())
            }
            [vector, ".", axis, rest @ ..] if let Some(built_in) = BuiltIn::named(vector, axis) => {
                (self.tokens, self.has_built_ins) = (rest, true);
                Some(Term::BuiltIn(built_in))
            }
            _ => {
                let word = self.tokens.split_off_first()?;
                if is_name(word) { Some(self.variable(word)) } else { number(word) }
            }
        }
    }

    fn variable(&mut self, word: &str) -> Term {
        let mut name = word.to_owned();
        while let Some(length) = match self.tokens {
            [".", member, ..] if is_name(member) => Some(2),
            ["[", index, "]", ..] if index.parse::<u32>().is_ok() => Some(3),
            _ => None,
        } {
            self.containers.push(name.clone());
            name += &self.tokens[..length].concat();
            self.tokens = &self.tokens[length..];
        }
        Term::Variable(self.names.iter().position(|known| *known == name).unwrap_or_else(|| {
            self.names.push(name);
            self.names.len() - 1
        }))
    }

    fn take(&mut self, choices: &[&'static str]) -> Option<&'static str> {
        let choice = choices.iter().find(|&choice| self.tokens.first() == Some(choice))?;
        self.tokens = &self.tokens[1..];
        Some(choice)
    }
}

fn is_name(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
}

/// An `int`, `unsigned`, `float` or `double`. GDB's releases differ on the type of a larger whole number.
fn number(word: &str) -> Option<Term> {
    let (digits, kind, largest) = match word.strip_suffix(['u', 'U']) {
        Some(digits) => (digits, CType::Unsigned, u32::MAX),
        None => (word, CType::Int, i32::MAX as u32),
    };
    let whole = match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => u32::from_str_radix(&digits[2..], 16),
        _ if word.contains(['.', 'e', 'E']) => {
            return Some(match word.strip_suffix(['f', 'F']) {
                Some(single) => Term::Number(CType::Float, single.parse::<f32>().ok()?.into()),
                None => Term::Number(CType::Double, word.parse().ok()?),
            });
        }
        [b'0', ..] => u32::from_str_radix(digits, 8),
        _ => digits.parse(),
    };
    whole.ok().filter(|&whole| whole <= largest).map(|whole| Term::Number(kind, whole.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::ScalarKind::{self, *};

    /// Each of the condition's variables has this kind, and the next of these values, in a wave of one lane.
    fn decide(text: &str, kind: ScalarKind, values: &[[u8; 4]]) -> Option<bool> {
        let condition = Condition::read(text)?;
        let layouts = vec![ScalarLayout { kind, size: 4, address: 0, wave_size: 1 }; condition.names.len()];
        let lane_bytes: Vec<_> = values.iter().map(|bytes| &bytes[..]).collect();
        condition.supports_types(&layouts).then(|| !condition.lanes(1, &layouts, &lane_bytes, None).unwrap().is_empty())
    }

    #[test]
    fn decides_floating_point_as_c_does() {
        for (text, value, expected) in [
            ("std::isnan(x)", f32::NAN, true),
            ("x != 1 && !(x < 1) && !(x >= 1) && x", f32::NAN, true),
            ("isinf(x) || !isfinite(x)", 3e38, false),
            ("isinf(x * 2) && !isinf(x * 2.0)", 3e38, true),
            ("x == 0.1", 0.1, false),
            ("x == 0.1f", 0.1, true),
            ("x == 16777217", 16_777_216.0, true),
            ("fabsf(x + 1) > 1e3 && x < -2", -2000.0, true),
            ("x > 0 || x > 5 && x < 0", 1.0, true),
            ("1 / x < 0", -0.0, true),
            ("(int)x == -2 && (int)-x * 2 == 4 && (unsigned char)(int)x == 254", -2.75, true),
            ("(double)x == 0.1 || (float)(x * 1.0) != x", 0.1, false),
        ] {
            assert_eq!(decide(text, Float, &[value.to_le_bytes()]), Some(expected), "{text}");
        }
    }

    #[test]
    fn decides_whole_numbers_as_c_does() {
        for (text, kind, values, expected) in [
            ("i >= n", Signed, [-1, 5], false),
            ("i >= n", Unsigned, [-1, 5], true),
            ("i > -1", Unsigned, [8, 0], false),
            ("i < 1u", Signed, [-1, 0], false),
            ("i - n - 1 == 2 && i % 4 == 1 && -i / 2 == -4", Signed, [9, 6], true),
            ("i + 1 < 0", Signed, [i32::MAX, 0], true),
            ("(i & 0xf0) >> 4 == 010 && ~i < 0", Signed, [0x185, 0], true),
            ("(unsigned)i > n && (size_t)i >> 31 > 1 && (short)n == -1", Signed, [-1, 0xffff], true),
            ("(long)i * n > 0 && i * n < 0 && (float)i / 3 != i / 3", Signed, [50_000, 50_000], true),
            ("a.b[2] - a . b [ 2 ] == 0 && a.c == 7", Signed, [3, 7], true),
            ("i & 1 == 0", Signed, [2, 0], false),
            ("!i == 2 || i / 2 > 0.25", Signed, [1, 0], false),
        ] {
            assert_eq!(decide(text, kind, &values.map(i32::to_le_bytes)), Some(expected), "{text}");
        }
    }

    #[test]
    fn leaves_the_rest_to_gdb() {
        let syntax =
            ["x->y", "f(x)", "(x", "x ? 1 : 2", "(T)x", "(int", "*x", "x[i]", "x > 3000000000", "x = 1", "1", ""];
        for text in syntax.into_iter().chain(["1 / x", "x % 0", "1 << x", "x << 40", "x & 0.5"]) {
            assert_eq!(decide(text, Signed, &[[0; 4]]), None, "{text}");
        }
        assert_eq!(decide("p + 1 > 0", Pointer, &[[0; 4]]), None);
    }
}
