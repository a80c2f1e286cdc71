//! Reads the numbers, bytes and names in GDB's text.

/// Reads an integer in whichever radix the user has set.
pub fn parse_integer(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None if text.len() > 1 && text.starts_with('0') => u64::from_str_radix(text, 8).ok(),
        None => text.parse().ok().or_else(|| text.parse::<i64>().ok().map(i64::cast_unsigned)),
    }
}

/// Two digits a byte, as memory is sent.
pub(super) fn read_hex(digits: &[u8]) -> Option<Vec<u8>> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    digits.chunks_exact(2).map(|pair| Some((digit(pair[0])? << 4 | digit(pair[1])?) as u8)).collect()
}

pub fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
}

/// Drops the parameter list that GDB adds to C++ names in some replies.
pub fn without_parameters(function: &str) -> &str {
    let Some(inside) = function.trim_end_matches(" const").strip_suffix(')') else { return function };
    let mut depth = 1;
    let start = inside.rfind(|character| {
        depth += i32::from(character == ')') - i32::from(character == '(');
        depth == 0
    });
    match start.map(|start| &function[..start]) {
        Some(name) if !name.is_empty() && !name.ends_with("operator") => name,
        _ => function,
    }
}

/// The demangled name of a template begins with its return type, which for a kernel is `void`.
pub fn without_return_type(function: &str) -> &str {
    function.strip_prefix("void ").unwrap_or(function)
}

/// A function as its source spells it: `scale`, for `void blas::scale<int, 4>`.
pub fn bare_name(function: &str) -> &str {
    let name = without_return_type(function);
    name.split('<').next().and_then(|name| name.rsplit("::").next()).unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn drops_parameters_only() {
        assert_eq!(without_parameters("sum(int const*, void (*)(int))"), "sum");
        assert_eq!(without_parameters("(anonymous namespace)::f<int>(int) const"), "(anonymous namespace)::f<int>");
        assert_eq!(without_parameters("Tile::operator()"), "Tile::operator()");
    }
}
