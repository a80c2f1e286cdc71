//! Folds the reports of a job's ranks: equal findings become one, with its ranks as ranges.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::host_call::HostReport;
use super::page::printable;
use super::process::ProcessReport;
use super::triage::JobIdentity;
use super::{FORMAT, Outcome};
use crate::protocol::ranges;
use crate::report::words::quoted;

/// What merging needs of a rank's report.
#[derive(Debug, Deserialize)]
pub struct RankReport {
    pub format: u32,
    #[serde(default)]
    pub ranks: Option<u32>,
    /// Release 0.1.0 wrote none.
    pub job: Option<JobIdentity>,
    /// `None` if wavebreak could not do its job. The headline then says why.
    pub outcome: Option<Outcome>,
    #[serde(default)]
    pub cancelled: bool,
    pub headline: String,
    pub exit_code: Option<i32>,
    #[serde(default)]
    pub waves: usize,
    #[serde(default)]
    pub unseen: Vec<String>,
    pub host: Option<HostReport>,
    /// A finding, also in a rank that exited with 0.
    pub hip_error: Option<serde::de::IgnoredAny>,
    pub node: Option<String>,
    pub recording: Option<String>,
    #[serde(default)]
    pub processes: Vec<ProcessReport>,
    #[serde(default)]
    pub incomplete: bool,
}

#[derive(Debug, Serialize)]
pub struct Merged {
    pub format: u32,
    pub job: Option<JobIdentity>,
    /// How many the job had, as far as the reports tell.
    pub ranks: u64,
    pub reports: usize,
    /// Faults first, and clean exits last; within a kind, the fewest ranks first.
    pub findings: Vec<RankGroup>,
    /// The ranks that left no report, as ranges.
    pub missing: Option<String>,
    pub warnings: Vec<String>,
    /// A process used a GPU with no debugger.
    #[serde(skip)]
    is_incomplete: bool,
}

#[derive(Debug, Serialize)]
pub struct RankGroup {
    /// `0-510, 512`.
    pub ranks: String,
    pub count: usize,
    pub outcome: Option<Outcome>,
    /// What follows "ranks 0-510" in a sentence.
    pub text: String,
    pub is_clean: bool,
    /// These three are of the first rank.
    pub example: u32,
    pub node: Option<String>,
    pub recording: Option<String>,
}

/// `reports` are in the order of their ranks, which are distinct. Only those of `job` count, or else those of the
/// latest job among them.
pub fn merge(reports: &[(u32, RankReport)], job: Option<JobIdentity>, mut warnings: Vec<String>) -> Merged {
    let job = job.or_else(|| reports.iter().filter_map(|(_, report)| report.job.clone()).max_by_key(|job| job.run));
    let (reports, earlier): (Vec<_>, Vec<_>) = reports.iter().partition(|(_, report)| report.job == job);
    if !earlier.is_empty() {
        let earlier = named_ranks(&ranges(earlier.iter().map(|(rank, _)| u64::from(*rank))));
        warnings.push(format!("Not counted: what an earlier job left for {earlier}."));
    }
    let sizes = reports.iter().map(|(_, report)| report.ranks).chain(job.iter().map(|job| job.ranks));
    let sizes: Vec<_> = sizes.flatten().unique().sorted().collect();
    if sizes.len() > 1 {
        warnings.push(format!("The reports come from jobs of different sizes ({} ranks).", sizes.iter().join(", ")));
    } else if sizes.is_empty() && reports.len() > 1 {
        warnings.push("The launcher did not tell the job's size, so ranks past the last report may be missing.".into());
    }
    warnings.extend(reports.iter().flat_map(|(_, report)| &report.unseen).unique().cloned());
    let past_last = reports.last().map_or(1, |(rank, _)| u64::from(*rank) + 1);
    let ranks = past_last.max(sizes.last().copied().unwrap_or(0).into());

    let alike = reports.iter().into_group_map_by(|(_, report)| report.predicate(true));
    let findings = alike.into_values().map(|members| {
        let (example, report) = members[0];
        RankGroup {
            ranks: ranges(members.iter().map(|(rank, _)| u64::from(*rank))),
            count: members.len(),
            outcome: report.outcome,
            text: report.predicate(members.len() > 1),
            is_clean: report.is_clean(),
            example: *example,
            node: report.node.clone(),
            recording: report.recording.clone(),
        }
    });
    let urgency = |finding: &RankGroup| match finding.outcome {
        _ if finding.is_clean => 4,
        Some(Outcome::Fault) => 0,
        Some(Outcome::Signal) => 1,
        Some(Outcome::Exited) | None => 2,
        _ => 3,
    };
    Merged {
        format: FORMAT,
        job,
        ranks,
        reports: reports.len(),
        findings: findings.sorted_by_key(|finding| (urgency(finding), finding.count, finding.example)).collect(),
        missing: gaps(reports.iter().map(|(rank, _)| *rank), ranks),
        warnings,
        is_incomplete: reports.iter().any(|(_, report)| report.incomplete),
    }
}

/// The ranks below `size` that are not among these, which are in order.
pub(super) fn gaps(present: impl Iterator<Item = u32>, size: u64) -> Option<String> {
    let fences = [-1].into_iter().chain(present.map(i64::from)).chain([size as i64]);
    let mut gaps = fences.tuple_windows().filter_map(|(before, after)| {
        let (first, last) = (before + 1, after - 1);
        (first <= last).then(|| if first == last { first.to_string() } else { format!("{first}-{last}") })
    });
    Some(gaps.join(", ")).filter(|gaps| !gaps.is_empty())
}

impl From<&ProcessReport> for RankReport {
    fn from(process: &ProcessReport) -> Self {
        Self {
            format: FORMAT,
            ranks: process.ranks,
            job: None,
            outcome: process.outcome,
            cancelled: false,
            headline: process.headline.clone(),
            exit_code: process.exit_code,
            waves: process.waves,
            unseen: Vec::new(),
            host: process.host.clone(),
            hip_error: process.hip_error.as_ref().map(|_| serde::de::IgnoredAny),
            node: process.node.clone(),
            recording: None,
            processes: Vec::new(),
            incomplete: false,
        }
    }
}

impl RankReport {
    /// One report for each rank, if this is of a whole job that one wavebreak followed. `None` if the launcher's own
    /// failure would be lost that way.
    pub fn of_followed_ranks(&self) -> Option<Vec<(u32, Self)>> {
        let of_rank = |process: &ProcessReport| {
            let (job, unseen, recording) = (self.job.clone(), self.unseen.clone(), self.recording.clone());
            let (cancelled, incomplete) = (self.cancelled, self.incomplete);
            let node = process.node.clone().or(self.node.clone());
            Some((process.rank?, Self { job, unseen, recording, node, cancelled, incomplete, ..process.into() }))
        };
        let ranks = self.processes.iter().filter_map(of_rank).collect_vec();
        let is_whole_job = self.ranks.is_none_or(|ranks| ranks == 1) && !ranks.is_empty();
        let shows_failure = self.is_clean() || ranks.iter().any(|(_, rank)| rank.headline == self.headline);
        let is_exact = ranks.iter().map(|(rank, _)| rank).all_unique() && shows_failure;
        (is_whole_job && is_exact).then_some(ranks)
    }

    fn is_clean(&self) -> bool {
        self.exit_code == Some(0) && !self.cancelled && self.hip_error.is_none()
    }

    pub(super) fn predicate(&self, is_plural: bool) -> String {
        let Some(outcome) = self.outcome else { return format!("could not be debugged: {}", self.headline) };
        let was = if is_plural { "were" } else { "was" };
        match (outcome, &self.host, self.exit_code) {
            (Outcome::Fault, ..) => format!("faulted: {}", self.headline),
            (Outcome::Signal, ..) => format!("crashed: {}", self.headline),
            (Outcome::Exited, _, Some(code)) if self.cancelled => {
                format!("{was} cancelled, and exited with code {code}")
            }
            (Outcome::Exited, ..) if self.hip_error.is_some() => format!("failed: {}", self.headline),
            (Outcome::Exited, _, Some(code)) => format!("exited with code {code}"),
            (Outcome::Hang, ..) if self.waves > 0 => format!("did not finish: {}", self.headline),
            (_, Some(host), _) => {
                let at = host.line().map(|line| format!(" at {line}"));
                host.predicate(is_plural) + &at.unwrap_or_default()
            }
            _ => format!("{was} stopped: {}", self.headline),
        }
    }
}

impl Merged {
    pub fn is_clean(&self) -> bool {
        self.missing.is_none() && !self.is_incomplete && self.findings.iter().all(|finding| finding.is_clean)
    }

    pub fn text(&self) -> String {
        let mut lines = vec![format!("{} of {} ranks reported.", self.reports, self.ranks)];
        for finding in &self.findings {
            let mark = match finding.outcome {
                _ if finding.is_clean => '✔',
                Some(Outcome::Fault | Outcome::Signal | Outcome::Exited) | None => '✖',
                _ => '■',
            };
            lines.push(format!("{mark} {} {}", named_ranks(&finding.ranks), finding.text));
            if let Some(recording) = &finding.recording {
                let node = finding.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
                lines.push(format!("    rank {}{node}: wavebreak replay {}", finding.example, quoted(recording)));
            }
        }
        lines.extend(self.missing.iter().map(|missing| format!("? {} left no report", named_ranks(missing))));
        lines.iter().chain(&self.warnings).map(|line| printable(line) + "\n").collect()
    }
}

/// `rank 3` or `ranks 0-2`.
pub(super) fn named_ranks(ranks: &str) -> String {
    format!("rank{} {ranks}", if ranks.contains(['-', ',']) { "s" } else { "" })
}
