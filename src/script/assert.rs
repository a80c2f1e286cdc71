//! `:assert`, which checks one value of the report.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub fn assert(report: &Value, claim: &str) -> Result<()> {
    let operator = claim.find(['=', ' ', '\t']).context("expected POINTER = VALUE or POINTER ~ REGEX")?;
    let (pointer, rest) = (&claim[..operator], claim[operator..].trim_start());
    let value = report.pointer(pointer).with_context(|| format!("the report has nothing at {pointer}"))?;
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    if let Some(pattern) = rest.strip_prefix('~').map(str::trim) {
        let regex = regex::Regex::new(pattern).with_context(|| format!("`{pattern}` is not a regular expression"))?;
        ensure!(regex.is_match(&text), "expected {pointer} to match {pattern}, but it is {value}");
    } else {
        let expected =
            rest.strip_prefix('=').context("expected = or ~ after the pointer")?.trim_start_matches('=').trim();
        let is_equal =
            text == expected || serde_json::from_str::<Value>(expected).is_ok_and(|expected| expected == *value);
        ensure!(is_equal, "expected {pointer} to be {expected}, but it is {value}");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compares_text_json_and_patterns() {
        let report = serde_json::json!({"faults": [{"lanes": "40-63", "waves": 1, "address": null}], "groups": []});
        for claim in [
            "/faults/0/lanes = 40-63",
            r#"/faults/0/lanes="40-63""#,
            "/faults/0/waves = 1",
            "/faults/0/address = null",
            "/groups = [ ]",
            "/faults/0/lanes ~ ^4",
        ] {
            assert(&report, claim).unwrap();
        }
        for claim in ["/faults/0/waves = 2", "/faults/1/waves = null", "/faults/0/lanes ~ ^6", "/groups"] {
            assert(&report, claim).unwrap_err();
        }
    }
}
