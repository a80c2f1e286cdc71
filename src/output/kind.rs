//! The kinds of file that wavebreak writes, and how an earlier one of each is recognised.

use std::io::{self, Read};

use bstr::ByteSlice;
use quick_junit::TestCaseStatus;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// Reports are parsed whole. That of a full GPU is about a megabyte.
const MAX_REPORT: u64 = 64 << 20;
/// Other kinds are told by their start.
const START: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    /// The JSON of `:report`, triage or stress.
    Report,
    Junit,
    /// The text beside a report in an `--out` folder.
    Summary,
    Recording,
    Asciicast,
    Png,
    Svg,
    ScreenText,
    Csv,
    Npy,
}

/// A file of the expected kind.
#[derive(Default)]
pub(super) struct Earlier {
    /// The program, if the file names one and tells of a failure.
    pub findings_about: Option<String>,
}

impl FileKind {
    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Report => "a JSON report of wavebreak",
            Self::Junit => "a JUnit report of wavebreak",
            Self::Summary => "the text of a report",
            Self::Recording => "a recording",
            Self::Asciicast => "an asciicast",
            Self::Png => "a PNG picture",
            Self::Svg | Self::ScreenText => "a screenshot",
            Self::Csv => "a CSV file of numbers",
            Self::Npy => "a NumPy array",
        }
    }

    /// Gives `None` for a file of another kind.
    pub(super) fn recognise(self, file: impl Read) -> io::Result<Option<Earlier>> {
        let mut bytes = Vec::new();
        let limit = if matches!(self, Self::Report | Self::Junit | Self::Svg) { MAX_REPORT } else { START };
        file.take(limit).read_to_end(&mut bytes)?;
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let is_same_kind = match self {
            Self::Report => return Ok(report(bytes)),
            Self::Junit => return Ok(junit(bytes)),
            Self::Summary => !bytes.contains(&0),
            // The start of a zstd frame. The file may have been cut off anywhere.
            Self::Recording => bytes.iter().zip(b"\x28\xb5\x2f\xfd").all(|(found, magic)| found == magic),
            Self::Asciicast => is_asciicast(bytes),
            Self::Png => bytes.starts_with(b"\x89PNG\r\n\x1a\n"),
            Self::Svg => bytes.starts_with(b"<svg ") && bytes.contains_str("<g font-family=\"'DejaVu Sans Mono'"),
            Self::ScreenText => is_screen(bytes),
            Self::Csv => is_numbers(bytes),
            Self::Npy => bytes.starts_with(b"\x93NUMPY"),
        };
        Ok(is_same_kind.then(Earlier::default))
    }
}

fn report(bytes: &[u8]) -> Option<Earlier> {
    #[derive(Deserialize)]
    struct Fields {
        #[serde(rename = "format")]
        _format: u32,
        program: Option<String>,
        outcome: Option<String>,
        exit_code: Option<i32>,
        verdict: Option<String>,
        error: Option<IgnoredAny>,
    }
    let Fields { program, outcome, exit_code, verdict, error, .. } = serde_json::from_slice(bytes).ok()?;
    let has_findings = match (outcome, verdict, error) {
        (Some(_), ..) => exit_code != Some(0),
        (_, Some(verdict), _) => verdict == "fail",
        (.., Some(_)) => false,
        (None, None, None) => return None,
    };
    Some(Earlier { findings_about: program.filter(|_| has_findings) })
}

fn junit(bytes: &[u8]) -> Option<Earlier> {
    let report = quick_junit::Report::deserialize(bytes)
        .ok()
        .filter(|report| report.name.as_ref().is_some_and(|name| name.starts_with("wavebreak")))?;
    let is_failure = |status: &TestCaseStatus| {
        matches!(status, TestCaseStatus::NonSuccess { kind: quick_junit::NonSuccessKind::Failure, .. })
    };
    let findings_about = report.test_suites.iter().find_map(|suite| {
        let failed = suite.test_cases.iter().find(|case| is_failure(&case.status))?;
        // Triage names its case after the program, and stress gives the program as a property.
        if suite.name.as_str() == "triage" {
            return Some(failed.name.rsplit_once(" (rank ").map_or(&*failed.name, |(program, _)| program).to_owned());
        }
        let program = suite.properties.iter().find(|property| property.name.as_str() == "program")?;
        Some(program.value.as_str().to_owned())
    });
    Some(Earlier { findings_about })
}

fn is_asciicast(bytes: &[u8]) -> bool {
    let header = bytes.lines().next().and_then(|line| serde_json::from_slice::<serde_json::Value>(line).ok());
    header.is_some_and(|header| header["version"] == 2 && header["width"].is_u64())
}

/// A screen has a frame with a title near its top, such as `╭ Help ───╮`. A table in someone's notes has no title.
fn is_screen(bytes: &[u8]) -> bool {
    let frame = regex::bytes::Regex::new(r"^([╭┌┏╔][^─━═].*[╮┐┓╗]|\+[^-=].*-\+)$").expect("the pattern is valid");
    bytes.lines().take(12).any(|line| frame.is_match(line))
}

fn is_numbers(bytes: &[u8]) -> bool {
    // The last field may have been cut off by the limit.
    let end = bytes.rfind_byteset(",\n").unwrap_or(bytes.len());
    let is_number = |field: &str| field.parse::<f64>().is_ok() || field.bytes().all(|byte| byte.is_ascii_hexdigit());
    let text = bytes[..end].to_str_lossy();
    text.split([',', '\n']).all(|field| is_number(field.trim().trim_start_matches("0x")))
}
