//! A value as one lane has it, or the particular reason why it has none.

use std::fmt;

use super::read::{float_bytes, without_reference_address};
use crate::inspect::Scalar;
use crate::protocol::Unavailable;

#[derive(Clone, Debug, PartialEq)]
pub enum LaneValue {
    Value(String),
    OptimisedOut,
    /// With GDB's message.
    Unreadable(String),
    NoDebugInformation,
    OutOfScope(String),
    Lacking(Unavailable),
}

impl LaneValue {
    /// From GDB's text for a value, or its message.
    pub fn of(value: Result<&str, &str>, type_name: &str) -> Self {
        let inline_error = |text| str::strip_prefix(text, "<error reading variable")?.strip_suffix('>');
        let message = match value.map(without_reference_address) {
            Ok("<optimized out>") => return Self::OptimisedOut,
            Ok("<unavailable>") => return Self::Unreadable("not available".into()),
            Ok(text) => match inline_error(text) {
                Some(message) => message.trim_start_matches([':', ' ']),
                None => return Self::Value(shortest(text, type_name)),
            },
            Err(message) => message,
        };
        match message {
            _ if message.contains("optimized out") => Self::OptimisedOut,
            _ if message.contains("has unknown type") || message.starts_with("No symbol table") => {
                Self::NoDebugInformation
            }
            _ if message.starts_with("No symbol \"") => {
                Self::OutOfScope(message.split('"').nth(1).unwrap_or_default().into())
            }
            _ if message.contains("may-call-functions") || message.contains("does not support function calls") => {
                Unavailable::because("it would call a function, which only the console does").into()
            }
            _ if message.is_empty() || message.starts_with("Cannot access memory") => Self::Unreadable(message.into()),
            _ => Unavailable::because(message).into(),
        }
    }
}

/// GDB prints the `float` 0.1 as `0.100000001`, and the lanes beside it would not.
fn shortest(text: &str, type_name: &str) -> String {
    float_bytes(type_name, std::iter::empty())
        .map_or_else(|| text.into(), |bytes| Scalar::read(text, Some(bytes)).to_string())
}

impl From<Unavailable> for LaneValue {
    fn from(unavailable: Unavailable) -> Self {
        Self::Lacking(unavailable)
    }
}

impl fmt::Display for LaneValue {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Value(text) => formatter.write_str(text),
            Self::OptimisedOut => formatter.write_str("◌ optimised out"),
            Self::Unreadable(message) => write!(formatter, "✖ unreadable: {message}"),
            Self::NoDebugInformation => formatter.write_str("? no debug information; build with -g"),
            Self::OutOfScope(name) => write!(formatter, "`{name}` is not in scope"),
            Self::Lacking(unavailable) => unavailable.fmt(formatter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_the_reasons_apart() {
        for (value, expected) in [
            (Ok("@0x7ffe: 0.100000001"), "0.1"),
            (Ok("<optimized out>"), "◌ optimised out"),
            (Err("value has been optimized out"), "◌ optimised out"),
            (
                Ok("<error reading variable: Cannot access memory at address 0x8>"),
                "✖ unreadable: Cannot access memory at address 0x8",
            ),
            (Err("'errno' has unknown type; cast it to its declared type"), "? no debug information; build with -g"),
            (Err("No symbol \"x\" in current context."), "`x` is not in scope"),
        ] {
            assert_eq!(LaneValue::of(value, "float &").to_string(), expected);
        }
    }
}
