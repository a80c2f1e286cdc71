//! Options that the unattended subcommands share.

use std::time::Duration;

const LONGEST: Duration = Duration::from_secs(365 * 86_400);

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration =
        text.trim().trim_end_matches('s').parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero() && *duration <= LONGEST)
        .ok_or("it is a number of seconds above 0 and up to a year, such as 30 or 0.5")
}
