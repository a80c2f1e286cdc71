//! Splits an instruction's text into its parts, without knowing what they mean.

/// The first word, and the rest.
pub(super) fn split_mnemonic(text: &str) -> (&str, &str) {
    let text = text.trim_ascii_start();
    let end = text.bytes().position(|byte| byte.is_ascii_whitespace());
    text.split_at(end.unwrap_or(text.len()))
}

/// Drops an annotation such as `# 0x7f00 <kernel+8>`.
pub(super) fn without_comment(text: &str) -> &str {
    let end = text.bytes().position(|byte| b"#;/<".contains(&byte));
    &text[..end.unwrap_or(text.len())]
}

/// A decimal or hexadecimal number, perhaps negative.
pub(super) fn integer(text: &str) -> Option<i64> {
    let magnitude = text.strip_prefix('-').unwrap_or(text);
    let value = match magnitude.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok()?.cast_signed(),
        None => magnitude.parse().ok()?,
    };
    Some(if text.starts_with('-') { value.wrapping_neg() } else { value })
}

pub(super) fn starts_with_any(text: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix))
}
