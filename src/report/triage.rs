//! What triage reports about one process: its result, or why there is none.

use serde::{Deserialize, Serialize};

use super::page::{Emphasis, TextPage, printable};
use super::{FORMAT, Outcome, Report};

/// Tells the reports of one job from those that earlier jobs left in the same folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobIdentity {
    /// The launcher's id of the job, if it has one.
    pub id: Option<String>,
    pub ranks: Option<u32>,
    /// Counts the jobs that have used the folder. An id may be missing, or be used twice.
    pub run: u64,
}

/// Which process a report is about.
#[derive(Clone, Serialize)]
pub struct Origin {
    pub program: String,
    pub rank: Option<u32>,
    pub ranks: Option<u32>,
    pub node: String,
    /// Set with `--out`.
    pub job: Option<JobIdentity>,
}

/// The report, with what only an unattended run knows.
#[derive(Serialize)]
pub struct TriageResult {
    #[serde(flatten)]
    pub report: Report,
    pub headline: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub seconds: f64,
    /// Which run of the program this describes, from 1.
    pub run: usize,
    /// wavebreak was told to end, so the run is no pass, whatever the program did then.
    pub cancelled: bool,
    pub recording: Option<String>,
    /// The lines that close the page.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub is_failure: bool,
    /// A process used a GPU with no debugger, or children could not be followed, so the run is no pass even with no finding.
    #[serde(rename = "incomplete")]
    pub is_incomplete: bool,
    #[serde(skip)]
    pub page: TextPage,
}

/// Takes the place of the result when wavebreak could not do its job.
#[derive(Serialize)]
pub struct TriageError {
    format: u32,
    outcome: Option<Outcome>,
    headline: String,
    error: String,
    #[serde(flatten)]
    origin: Origin,
}

impl Origin {
    /// `./app (rank 3)`.
    pub fn name(&self) -> String {
        self.rank.map_or_else(|| self.program.clone(), |rank| format!("{} (rank {rank})", self.program))
    }
}

impl TriageResult {
    pub fn add_note(&mut self, note: &str) {
        self.page.0.push((Emphasis::Faint, printable(note)));
        self.notes.push(note.into());
    }

    /// There is nothing to tell beyond the exit code.
    pub fn has_exited(&self) -> bool {
        self.report.outcome == Outcome::Exited && self.report.hip_error.is_none()
    }
}

impl TriageError {
    pub fn new(origin: Origin, error: &str) -> Self {
        Self { format: FORMAT, outcome: None, headline: error.into(), error: error.into(), origin }
    }
}
