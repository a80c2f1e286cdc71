//! A triage's result in each of its forms: the page, JSON, JUnit XML and a rank's files.

use std::io::IsTerminal;
use std::path::Path;

use anyhow::Result;
use crossterm::style::Stylize;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;

use crate::cli::{print_verdict, write_file};
use crate::procedures::triage::Job;
use crate::report::page::{Emphasis, TextPage};
use crate::report::{Outcome, Report};

/// The report, with what only an unattended run knows.
#[derive(Serialize)]
pub struct TriageResult {
    #[serde(flatten)]
    pub report: Report,
    pub headline: String,
    pub program: String,
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
    pub node: String,
    pub seconds: f64,
    pub recording: Option<String>,
    /// The lines that close the page.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub is_failure: bool,
    #[serde(skip)]
    pub page: TextPage,
}

impl TriageResult {
    pub fn json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    /// There is nothing to tell beyond the exit code.
    pub fn has_exited(&self) -> bool {
        self.report.outcome == Outcome::Exited
    }

    pub fn save(&self, job: &Job) -> Result<()> {
        if !self.has_exited() {
            job.save("txt", &self.page.plain())?;
        }
        job.save("json", &self.json()?)
    }

    pub fn print_page(&self) -> Result<()> {
        // Open MPI gives each rank a terminal, wherever its own output goes.
        let is_styled = self.rank.is_none()
            && std::io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let styled = |(emphasis, line): &(Emphasis, String)| match emphasis {
            Emphasis::Plain => format!("{line}\n"),
            Emphasis::Verdict => format!("{}\n", line.as_str().bold().red()),
            Emphasis::Heading => format!("{}\n", line.as_str().bold()),
            Emphasis::Culprit => format!("{}\n", line.as_str().yellow()),
            Emphasis::Faint => format!("{}\n", line.as_str().dim()),
        };
        let text = if is_styled { self.page.0.iter().map(styled).collect() } else { self.page.plain() };
        // The program's last line may be unfinished. One write keeps the pages of several ranks apart.
        print_verdict(&format!("\n{text}"))
    }

    pub fn write_junit(&self, path: &Path) -> Result<()> {
        let mut status = TestCaseStatus::success();
        if self.is_failure {
            status = TestCaseStatus::non_success(NonSuccessKind::Failure);
            status.set_type(format!("{:?}", self.report.outcome).to_lowercase());
            status.set_message(&*self.headline).set_description(self.page.plain());
        }
        let name = self.rank.map_or_else(|| self.program.clone(), |rank| format!("{} (rank {rank})", self.program));
        let mut case = TestCase::new(name, status);
        case.set_classname("wavebreak.triage").set_time(std::time::Duration::from_secs_f64(self.seconds));
        let mut suite = TestSuite::new("triage");
        suite.add_test_case(case);
        let mut junit = quick_junit::Report::new("wavebreak");
        junit.add_test_suite(suite);
        write_file(path, junit.to_string()?)
    }
}
