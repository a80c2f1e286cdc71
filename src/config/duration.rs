//! Reads a duration as users type it.

use std::time::Duration;

/// `500ms`, `2s`, `1.5m`, or seconds with no unit.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let lower = text.trim().to_ascii_lowercase();
    let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("", 1.0)];
    let seconds =
        units.iter().find_map(|(unit, scale)| Some(lower.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale))?;
    Duration::try_from_secs_f64(seconds).ok()
}
