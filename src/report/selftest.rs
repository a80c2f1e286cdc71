//! The table that `doctor --selftest` prints.

use crate::diagnosis::doctor::selftest::{Mark, Marks};

pub enum CaseResult {
    Marked(Marks),
    Endless,
    /// Why there is no report.
    Failed(String),
}

pub fn heading() -> String {
    format!("\n{}", columns("program", ["verdict", "line", "lanes"]))
}

pub fn row(name: &str, result: &CaseResult) -> String {
    let word = |mark| match mark {
        Some(Mark::Right) => "right",
        Some(Mark::Likely) => "right, as likely",
        Some(Mark::Unknown) => "unknown",
        Some(Mark::WrongGuess) => "wrong guess",
        Some(Mark::Wrong) => "WRONG",
        None => "-",
    };
    match result {
        CaseResult::Marked(marks) => columns(name, [Some(marks.verdict), marks.line, marks.lanes].map(word)),
        CaseResult::Endless => columns(name, ["not run: its kernel never ends; see --endless-kernels", "", ""]),
        CaseResult::Failed(why) => columns(name, [&format!("FAILED: {}", why.replace(char::is_control, " ")), "", ""]),
    }
}

fn columns(name: &str, [verdict, line, lanes]: [&str; 3]) -> String {
    format!("{name:17} {verdict:8} {line:17} {lanes}").trim_end().to_owned() + "\n"
}

impl CaseResult {
    pub fn is_failure(&self) -> bool {
        match self {
            Self::Marked(marks) => marks.worst() == Mark::Wrong,
            Self::Endless => false,
            Self::Failed(_) => true,
        }
    }
}
