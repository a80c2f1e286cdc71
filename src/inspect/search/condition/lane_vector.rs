//! One value of C in every lane of a wave, and C's operators on such values.

use crate::protocol::{Lane, ScalarKind, ScalarLayout};

/// In the order of C's usual conversions: two operands meet in the later of their types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CType {
    Int,
    Unsigned,
    Long,
    UnsignedLong,
    /// It is only compared, because its arithmetic depends on what it points to.
    Pointer,
    Float,
    Double,
}

#[derive(Clone)]
pub enum LaneVector {
    Whole(CType, Vec<i128>),
    Real(CType, Vec<f64>),
}

/// The type of a cast. One that is smaller than `int` is promoted at once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cast {
    kind: CType,
    bits: u32,
    is_signed: bool,
}

impl Cast {
    /// Plain `char` is left out, because its sign depends on the compiler.
    pub fn named(words: &[&str]) -> Option<Self> {
        let (kind, bits, is_signed) = match &*words.join(" ") {
            "signed char" | "int8_t" => (CType::Int, 8, true),
            "unsigned char" | "uint8_t" => (CType::Int, 8, false),
            "short" | "int16_t" => (CType::Int, 16, true),
            "unsigned short" | "uint16_t" => (CType::Int, 16, false),
            "int" | "int32_t" => (CType::Int, 32, true),
            "unsigned" | "unsigned int" | "uint32_t" => (CType::Unsigned, 32, false),
            "long" | "long long" | "int64_t" => (CType::Long, 64, true),
            "unsigned long" | "unsigned long long" | "uint64_t" | "size_t" | "uintptr_t" => {
                (CType::UnsignedLong, 64, false)
            }
            "float" => (CType::Float, 32, true),
            "double" => (CType::Double, 64, true),
            _ => return None,
        };
        Some(Self { kind, bits, is_signed })
    }

    fn narrow(self, value: i128) -> i128 {
        let unused = i128::BITS - self.bits;
        if self.is_signed { value << unused >> unused } else { value & ((1 << self.bits) - 1) }
    }
}

impl CType {
    fn is_real(self) -> bool {
        self >= Self::Float
    }

    fn wrap(self, value: i128) -> i128 {
        match self {
            Self::Int => (value as i32).into(),
            Self::Unsigned => (value as u32).into(),
            Self::Long => (value as i64).into(),
            _ => (value as u64).into(),
        }
    }
}

impl LaneVector {
    /// A variable in the first `lanes` lanes, from its bytes in the wave's private memory.
    pub fn read(layout: &ScalarLayout, bytes: &[u8], lanes: usize) -> Option<Self> {
        let bits: Vec<_> = (0..lanes).map(|lane| layout.bits(bytes, lane as Lane)).collect::<Option<_>>()?;
        let (bits, unused) = (bits.into_iter(), 64 - 8 * layout.size);
        let signed = |bits: u64| i128::from((bits << unused).cast_signed() >> unused);
        Some(match (layout.kind, layout.size) {
            (ScalarKind::Float, 4) => Self::reals(CType::Float, bits.map(|bits| f32::from_bits(bits as u32).into())),
            (ScalarKind::Float, _) => Self::reals(CType::Double, bits.map(f64::from_bits)),
            (ScalarKind::Pointer, _) => Self::integers(CType::Pointer, bits.map(i128::from)),
            (ScalarKind::Signed, 8) => Self::integers(CType::Long, bits.map(signed)),
            (ScalarKind::Signed, _) => Self::integers(CType::Int, bits.map(signed)),
            (_, 8) => Self::integers(CType::UnsignedLong, bits.map(i128::from)),
            (_, 4) => Self::integers(CType::Unsigned, bits.map(i128::from)),
            _ => Self::integers(CType::Int, bits.map(i128::from)),
        })
    }

    pub fn repeat(kind: CType, value: f64, lanes: usize) -> Self {
        if kind.is_real() {
            Self::Real(kind, vec![value; lanes])
        } else {
            Self::Whole(kind, vec![value as i128; lanes])
        }
    }

    pub fn is_integer(&self) -> bool {
        !self.kind().is_real()
    }

    pub fn as_booleans(&self) -> Vec<bool> {
        match self {
            Self::Whole(_, values) => values.iter().map(|&value| value != 0).collect(),
            Self::Real(_, values) => values.iter().map(|&value| value != 0.0).collect(),
        }
    }

    /// `None` if C has no such cast. Where a real number does not fit, C promises nothing, and this goes through `long`.
    pub fn cast(&self, to: Cast) -> Option<Self> {
        Some(match self {
            Self::Whole(CType::Pointer, _) if to.kind.is_real() => return None,
            _ if to.kind.is_real() => Self::reals(to.kind, self.as_reals(to.kind).into_iter()),
            Self::Whole(_, values) => Self::integers(to.kind, values.iter().map(|&value| to.narrow(value))),
            Self::Real(_, values) => {
                Self::integers(to.kind, values.iter().map(|&value| to.narrow((value as i64).into())))
            }
        })
    }

    /// `None` if C has no such operator for this type.
    pub fn unary(&self, operator: &str) -> Option<Self> {
        let test = |holds: fn(f64) -> bool| Self::booleans(self.as_reals(CType::Double).into_iter().map(holds));
        Some(match (self, operator) {
            (_, "!") => Self::booleans(self.as_booleans().into_iter().map(|truth| !truth)),
            (Self::Whole(CType::Pointer, _), _) | (Self::Real(..), "~") => return None,
            (_, "isnan") => test(f64::is_nan),
            (_, "isinf") => test(f64::is_infinite),
            (_, "isfinite") => test(f64::is_finite),
            (Self::Whole(kind, values), "~") => Self::integers(*kind, values.iter().map(|value| !value)),
            (Self::Whole(kind, values), "-") => Self::integers(*kind, values.iter().map(|value| -value)),
            (Self::Whole(kind, values), _) => Self::integers(*kind, values.iter().map(|value| value.abs())),
            (Self::Real(kind, values), "-") => Self::reals(*kind, values.iter().map(|value| -value)),
            (Self::Real(kind, values), _) => Self::reals(*kind, values.iter().map(|value| value.abs())),
        })
    }

    /// `None` if C has no such operator for these types. An integer divisor must not be zero, and a shift must be below
    /// 32.
    pub fn binary(&self, operator: &str, right: &Self) -> Option<Self> {
        let kind = self.kind().max(right.kind());
        match (self, operator, right) {
            (_, "&&", _) => {
                Some(Self::booleans(pairs(self.as_booleans(), right.as_booleans(), |one, other| one && other)))
            }
            (_, "||", _) => {
                Some(Self::booleans(pairs(self.as_booleans(), right.as_booleans(), |one, other| one || other)))
            }
            (Self::Whole(own, left), _, Self::Whole(_, right)) => {
                let kind = if matches!(operator, "<<" | ">>") && kind != CType::Pointer { *own } else { kind };
                let [left, right] = [left, right].map(|values| values.iter().map(|&value| kind.wrap(value)).collect());
                match (comparison(operator), whole_arithmetic(operator)) {
                    (Some(compare), _) => Some(Self::booleans(pairs(left, right, compare))),
                    (_, Some(work)) if kind != CType::Pointer => Some(Self::integers(kind, pairs(left, right, work))),
                    _ => None,
                }
            }
            _ if [self, right].iter().any(|operand| operand.kind() == CType::Pointer) => None,
            _ => {
                let (left, right) = (self.as_reals(kind), right.as_reals(kind));
                match comparison(operator) {
                    Some(compare) => Some(Self::booleans(pairs(left, right, compare))),
                    None => Some(Self::reals(kind, pairs(left, right, real_arithmetic(operator)?))),
                }
            }
        }
    }

    fn kind(&self) -> CType {
        let (Self::Whole(kind, _) | Self::Real(kind, _)) = self;
        *kind
    }

    fn as_reals(&self, kind: CType) -> Vec<f64> {
        match self {
            Self::Real(_, values) => values.clone(),
            Self::Whole(_, values) if kind == CType::Float => {
                values.iter().map(|&value| (value as f32).into()).collect()
            }
            Self::Whole(_, values) => values.iter().map(|&value| value as f64).collect(),
        }
    }

    fn booleans(as_booleans: impl Iterator<Item = bool>) -> Self {
        Self::Whole(CType::Int, as_booleans.map(i128::from).collect())
    }

    pub fn integers(kind: CType, values: impl Iterator<Item = i128>) -> Self {
        Self::Whole(kind, values.map(|value| kind.wrap(value)).collect())
    }

    /// Working in `double` and then rounding gives the same `float` as working in `float`.
    fn reals(kind: CType, values: impl Iterator<Item = f64>) -> Self {
        Self::Real(kind, values.map(|value| if kind == CType::Float { (value as f32).into() } else { value }).collect())
    }
}

fn pairs<T, U>(left: Vec<T>, right: Vec<T>, join: fn(T, T) -> U) -> impl Iterator<Item = U> {
    left.into_iter().zip(right).map(move |(left, right)| join(left, right))
}

fn comparison<T: PartialOrd>(operator: &str) -> Option<fn(T, T) -> bool> {
    Some(match operator {
        "==" => |left, right| left == right,
        "!=" => |left, right| left != right,
        "<" => |left, right| left < right,
        "<=" => |left, right| left <= right,
        ">" => |left, right| left > right,
        ">=" => |left, right| left >= right,
        _ => return None,
    })
}

fn whole_arithmetic(operator: &str) -> Option<fn(i128, i128) -> i128> {
    Some(match operator {
        "+" => |left, right| left + right,
        "-" => |left, right| left - right,
        "*" => i128::wrapping_mul,
        "/" => |left, right| left / right,
        "%" => |left, right| left % right,
        "&" => |left, right| left & right,
        "|" => |left, right| left | right,
        "^" => |left, right| left ^ right,
        "<<" => |left, right| left << right,
        ">>" => |left, right| left >> right,
        _ => return None,
    })
}

fn real_arithmetic(operator: &str) -> Option<fn(f64, f64) -> f64> {
    Some(match operator {
        "+" => |left, right| left + right,
        "-" => |left, right| left - right,
        "*" => |left, right| left * right,
        "/" => |left, right| left / right,
        _ => return None,
    })
}
