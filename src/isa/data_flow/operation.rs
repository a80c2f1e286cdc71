//! The few operations on 32-bit words in which all arithmetic instructions are expressed.

/// A comparison gives 0 or 1. A shift uses the low five bits of its count, as the hardware does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Operation {
    Add,
    Subtract,
    Multiply,
    MultiplyHigh,
    MultiplyHighSigned,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
    Min,
    Max,
    MinSigned,
    MaxSigned,
    Equal,
    Less,
    LessSigned,
    /// The second operand if the first is not zero, else the third.
    Select,
    CountOnes,
    ReverseBits,
    /// `v_perm_b32`.
    PermuteBytes,
    FloatAdd,
    FloatMultiply,
    FloatMultiplyAdd,
    FloatReciprocal,
    FloatTruncate,
    FloatFloor,
    FloatEqual,
    FloatLess,
    FloatFromUnsigned,
    FloatFromSigned,
    FloatToUnsigned,
    FloatToSigned,
}

impl Operation {
    pub fn is_commutative(self) -> bool {
        matches!(self, Self::Add | Self::Multiply | Self::And | Self::Or | Self::Xor | Self::Equal)
    }

    /// Operands that the operation does not have are ignored.
    pub fn apply(self, [a, b, c]: [u32; 3]) -> u32 {
        let (signed, float) = (u32::cast_signed, f32::from_bits);
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Subtract => a.wrapping_sub(b),
            Self::Multiply => a.wrapping_mul(b),
            Self::MultiplyHigh => ((u64::from(a) * u64::from(b)) >> 32) as u32,
            Self::MultiplyHighSigned => ((i64::from(signed(a)) * i64::from(signed(b))) >> 32) as u32,
            Self::And => a & b,
            Self::Or => a | b,
            Self::Xor => a ^ b,
            Self::ShiftLeft => a.wrapping_shl(b),
            Self::ShiftRight => a.wrapping_shr(b),
            Self::ShiftRightSigned => signed(a).wrapping_shr(b).cast_unsigned(),
            Self::Min => a.min(b),
            Self::Max => a.max(b),
            Self::MinSigned => signed(a).min(signed(b)).cast_unsigned(),
            Self::MaxSigned => signed(a).max(signed(b)).cast_unsigned(),
            Self::Equal => (a == b).into(),
            Self::Less => (a < b).into(),
            Self::LessSigned => (signed(a) < signed(b)).into(),
            Self::Select => [c, b][usize::from(a != 0)],
            Self::CountOnes => a.count_ones(),
            Self::ReverseBits => a.reverse_bits(),
            Self::PermuteBytes => u32::from_le_bytes(c.to_le_bytes().map(|selector| pick_byte(a, b, selector))),
            Self::FloatAdd => (float(a) + float(b)).to_bits(),
            Self::FloatMultiply => (float(a) * float(b)).to_bits(),
            Self::FloatMultiplyAdd => float(a).mul_add(float(b), float(c)).to_bits(),
            // The hardware's may differ in the last bit. Integer division, which uses it, corrects for that.
            Self::FloatReciprocal => float(a).recip().to_bits(),
            Self::FloatTruncate => float(a).trunc().to_bits(),
            Self::FloatFloor => float(a).floor().to_bits(),
            Self::FloatEqual => (float(a) == float(b)).into(),
            Self::FloatLess => (float(a) < float(b)).into(),
            Self::FloatFromUnsigned => (a as f32).to_bits(),
            Self::FloatFromSigned => (signed(a) as f32).to_bits(),
            Self::FloatToUnsigned => float(a) as u32,
            Self::FloatToSigned => (float(a) as i32).cast_unsigned(),
        }
    }
}

fn pick_byte(high: u32, low: u32, selector: u8) -> u8 {
    let bytes = (u64::from(high) << 32 | u64::from(low)).to_le_bytes();
    match usize::from(selector) {
        index @ 0..8 => bytes[index],
        sign @ 8..12 => (bytes[2 * (sign - 8) + 1].cast_signed() >> 7).cast_unsigned(),
        12 => 0,
        _ => 0xff,
    }
}
