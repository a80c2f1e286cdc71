//! One lane's value, as a number where it is one.

use std::cmp::Ordering;
use std::fmt;

#[derive(Clone, Debug)]
pub enum Scalar {
    Integer(i128),
    /// A pointer, or bits shown in hexadecimal. The text is the address space with its `#`, or empty.
    Hex(String, u64),
    /// A `float`, or anything narrower.
    Single(f32),
    Double(f64),
    Text(String),
}

impl Scalar {
    pub fn hex(bits: u64) -> Self {
        Self::Hex(String::new(), bits)
    }

    /// Reads a value as GDB prints it: `-3`, `97 'a'`, `0.100000001`, `-nan(0x400000)`, `local#0x10 <tile+16>`.
    /// GDB prints a whole `float` as an integer, so only its type can tell.
    pub fn read(text: &str, float_bytes: Option<usize>) -> Self {
        let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
        let number = match (float_bytes, word.split_once("0x")) {
            _ if !rest.is_empty() && !rest.starts_with(['\'', '<', '"']) => None,
            (Some(bytes), _) => {
                let word = if word.contains("nan(") { "nan" } else { word };
                if bytes <= 4 { word.parse().ok().map(Self::Single) } else { word.parse().ok().map(Self::Double) }
            }
            (None, Some((space, digits))) if space.is_empty() || space.ends_with('#') => {
                u64::from_str_radix(digits, 16).ok().map(|bits| Self::Hex(space.into(), bits))
            }
            (None, _) => word.parse().ok().map(Self::Integer),
        };
        number.unwrap_or_else(|| Self::Text(text.into()))
    }

    /// The value, if it is a finite number.
    pub fn magnitude(&self) -> Option<f64> {
        match self {
            Self::Single(value) => Some(f64::from(*value)),
            Self::Double(value) => Some(*value),
            _ => self.integer().map(|whole| whole as f64),
        }
        .filter(|value| value.is_finite())
    }

    pub(super) fn integer(&self) -> Option<i128> {
        match self {
            Self::Integer(value) => Some(*value),
            Self::Hex(_, bits) => Some((*bits).into()),
            _ => None,
        }
    }

    /// A finite floating-point value as it is written: 0.1 for the `float` nearest to 0.1.
    pub(super) fn decimal(&self) -> Option<f64> {
        match self {
            Self::Single(value) if value.fract() == 0.0 && value.abs() < 1e7 => self.magnitude(),
            Self::Single(value) if value.is_finite() => value.to_string().parse().ok(),
            Self::Double(_) => self.magnitude(),
            _ => None,
        }
    }

    /// Another value of the same kind.
    pub(super) fn with_integer(&self, whole: i128) -> Option<Self> {
        match self {
            Self::Hex(space, _) => Some(Self::Hex(space.clone(), whole.try_into().ok()?)),
            _ => Some(Self::Integer(whole)),
        }
    }

    pub(super) fn with_decimal(&self, value: f64) -> Option<Self> {
        let value = if matches!(self, Self::Single(_)) { Self::Single(value as f32) } else { Self::Double(value) };
        value.magnitude().map(|_| value)
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Hex(space, _), Self::Hex(other_space, _)) => space == other_space,
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }

    /// Of two finite numbers of one kind.
    pub(in crate::inspect) fn order(&self, other: &Self) -> Ordering {
        let by_magnitude = || self.magnitude().partial_cmp(&other.magnitude()).unwrap_or(Ordering::Equal);
        self.integer().cmp(&other.integer()).then_with(by_magnitude)
    }
}

/// Values are equal if they read the same: all NaNs are, and the two zeros are not.
impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        let same = |one: f64, other: f64| one.to_bits() == other.to_bits() || one.is_nan() && other.is_nan();
        match (self, other) {
            (Self::Single(one), Self::Single(other)) => same((*one).into(), (*other).into()),
            (Self::Double(one), Self::Double(other)) => same(*one, *other),
            (Self::Text(one), Self::Text(other)) => one == other,
            _ => self.is_like(other) && self.integer() == other.integer(),
        }
    }
}

/// Floating-point values have the fewest digits that tell them from their neighbours.
impl fmt::Display for Scalar {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let is_long = self.magnitude().is_some_and(|value| value != 0.0 && !(1e-4..1e10).contains(&value.abs()));
        formatter.pad(&match self {
            Self::Integer(value) => value.to_string(),
            Self::Hex(space, bits) => format!("{space}{bits:#x}"),
            Self::Single(value) if is_long => format!("{value:e}"),
            Self::Double(value) if is_long => format!("{value:e}"),
            Self::Single(value) => value.to_string(),
            Self::Double(value) => value.to_string(),
            Self::Text(text) => text.clone(),
        })
    }
}

/// From 0 for the least value to 1 for the greatest. By halves, because the difference of two doubles can overflow.
pub(in crate::inspect) fn fraction(value: f64, least: f64, most: f64) -> f64 {
    (value / 2.0 - least / 2.0) / (most / 2.0 - least / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_what_gdb_prints() {
        for (text, float_bytes, expected) in [
            ("-3", None, Scalar::Integer(-3)),
            ("97 'a'", None, Scalar::Integer(97)),
            ("4", Some(4), Scalar::Single(4.0)),
            ("0.100000001", Some(4), Scalar::Single(0.1)),
            ("-nan(0x400000)", Some(4), Scalar::Single(f32::NAN)),
            ("-inf", Some(8), Scalar::Double(f64::NEG_INFINITY)),
            ("local#0x10 <tile+16>", None, Scalar::Hex("local#".into(), 16)),
            ("true", None, Scalar::Text("true".into())),
            ("3 apples", None, Scalar::Text("3 apples".into())),
            ("<optimized out>", Some(4), Scalar::Text("<optimized out>".into())),
        ] {
            assert_eq!(Scalar::read(text, float_bytes), expected, "{text}");
        }
        assert_eq!(Scalar::Single(1.5e-30).to_string(), "1.5e-30");
    }
}
