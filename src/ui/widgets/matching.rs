//! Finds what the user typed, in a line of text or among names.

use std::ops::Range;

/// Where `pattern` occurs in `text`. Letter case counts only if the pattern has a capital.
pub fn occurrences(text: &str, pattern: &str) -> Vec<Range<usize>> {
    if pattern.is_empty() {
        return Vec::new();
    }
    let folded = (!pattern.chars().any(char::is_uppercase)).then(|| text.to_ascii_lowercase());
    let found = folded.as_deref().unwrap_or(text).match_indices(pattern);
    found.take(64).map(|(start, _)| start..start + pattern.len()).collect()
}

/// The indices of the names that match, best first.
pub fn fuzzy(pattern: &str, names: &[impl AsRef<str>], typos: u16) -> Vec<usize> {
    if pattern.is_empty() {
        return (0..names.len()).collect();
    }
    let mut matcher = frizbee::Matcher::new(
        &pattern[..pattern.floor_char_boundary(64)],
        &frizbee::Config::default().max_typos(Some(typos)),
    );
    matcher.match_list(names).iter().map(|found| found.index as usize).collect()
}
