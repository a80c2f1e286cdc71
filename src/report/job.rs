//! The report of a whole job: that of its odd process, with what became of all the others. Equal findings are merged.

use itertools::Itertools;
use serde::Serialize;

use super::merge::{RankReport, named_ranks};
use super::process::ProcessReport;
use super::{Outcome, Report, page};
use crate::journal::{DebuggerId, JobProcess};
use crate::protocol::{InferiorId, ranges};
use crate::session::{Lookup, Target};

/// More pids than this say nothing to a reader.
const MAX_PIDS: usize = 4;

/// The processes of which the same is to be said.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// `ranks 0-2`, or `process 4182`.
    pub who: String,
    /// `0-2`, if ranks tell them apart.
    pub ranks: Option<String>,
    pub count: usize,
    pub outcome: Option<Outcome>,
    /// What follows `who` in a sentence.
    pub text: String,
    pub is_clean: bool,
    #[serde(skip)]
    pub debuggers: Vec<DebuggerId>,
    #[serde(skip)]
    pub urgency: Urgency,
}

/// The most telling comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Urgency {
    Fault,
    Crash,
    /// At a breakpoint, or after a step.
    Stop,
    LaunchError,
    /// It was killed, or exited with another code than 0.
    Died,
    /// It has waves, or is a rank.
    Unfinished,
    /// Such as a parent that waits for its workers.
    Idle,
    /// By SIGTERM, which is how launchers end the rest of a job.
    ToldToEnd,
    Lost,
    Clean,
}

struct Member<'a> {
    process: Option<&'a JobProcess>,
    report: Report,
    summary: ProcessReport,
    urgency: Urgency,
}

/// For a single process, it is [`super::report`].
pub fn report(lookup: &Lookup) -> Report {
    let session = lookup.session;
    if !session.is_job() {
        return super::report(lookup);
    }
    let members = members(lookup);
    let findings = findings_of(&members);
    let root = || super::report(&lookup.of(session.root()));
    let member = |debugger| members.iter().find(|member| member.report.debugger == debugger);
    let examples = findings.iter().filter_map(|finding| member(finding.debuggers[0])).collect_vec();
    let is_live = |member: &Member| matches!(member.urgency, Urgency::Unfinished | Urgency::Idle);
    let odd = (examples.iter().find(|member| member.urgency <= Urgency::Stop))
        .or_else(|| examples.iter().find(|member| is_live(member) && member.report.waves > 0))
        .or_else(|| examples.iter().find(|member| is_live(member)))
        .or_else(|| examples.iter().find(|member| member.urgency == Urgency::LaunchError));
    let mut whole = odd.map_or_else(root, |member| member.report.clone());
    whole.process = odd.map(|member| member.summary.clone());

    let by_finding = findings.iter().flat_map(|finding| &finding.debuggers).filter_map(|&debugger| member(debugger));
    let faults = by_finding.flat_map(|member| member.report.faults.iter().map(move |fault| (member, fault)));
    let faults = faults.collect_vec();
    let alike = faults.iter().into_group_map_by(|(_, fault)| &fault.text.headline);
    whole.faults = (faults.iter().filter_map(|&(member, fault)| {
        let alike = &alike[&fault.text.headline];
        let ranks = distinct_ranks(alike.iter().map(|(member, _)| *member).unique_by(|it| it.report.debugger));
        // One process may have two faults with one headline, which stay apart as they do in its own report.
        std::ptr::eq(alike[0].0, member).then(|| super::fault::FaultReport { ranks, ..fault.clone() })
    }))
    .collect();
    let of_root = session.target(session.root()).unseen().into_iter().map(|unseen| unseen.to_string());
    let of_members = members.iter().flat_map(|member| member.report.unseen.iter().cloned());
    whole.unseen = of_root.chain(of_members).chain(absent_ranks(lookup)).unique().collect();
    whole.processes = members.into_iter().map(|member| member.summary).collect();
    whole.findings = findings;
    whole
}

/// The root counts if it uses the GPU itself, has stopped by itself, or is all that is left.
fn members<'a>(lookup: &Lookup<'a>) -> Vec<Member<'a>> {
    let (session, is_live) = (lookup.session, |target: &Target| target.has_process() && !target.has_ended());
    let root = session.target(session.root());
    let is_last = is_live(root) && !session.followed().any(|(_, target, _)| is_live(target));
    let root_counts = !root.is_launcher() || is_last || root.has_stopped_by_itself();
    let followed = session.followed().filter(|(_, target, _)| target.raw_stops > 0);
    let followed = followed.sorted_by_key(|(debugger, _, process)| (process.rank, *debugger));
    let all = followed.map(|(debugger, _, process)| (debugger, Some(process)));
    let all = all.chain(root_counts.then_some((session.root(), None)));
    all.map(|(debugger, process)| Member::of(&lookup.of(debugger), process)).collect()
}

fn findings_of(members: &[Member]) -> Vec<Finding> {
    let alike = members.iter().into_group_map_by(|member| (member.urgency, member.predicate(true)));
    let findings = alike.into_values().map(|alike| {
        let ranks = distinct_ranks(alike.iter().copied());
        Finding {
            who: ranks.as_deref().map_or_else(|| by_pids(&alike), named_ranks),
            ranks,
            count: alike.len(),
            outcome: alike[0].summary.outcome,
            text: alike[0].predicate(alike.len() > 1),
            is_clean: alike[0].urgency == Urgency::Clean,
            debuggers: alike.iter().map(|member| member.report.debugger).collect(),
            urgency: alike[0].urgency,
        }
    });
    let first_rank = |finding: &Finding| members.iter().position(|it| it.report.debugger == finding.debuggers[0]);
    findings.sorted_by_cached_key(|finding| (finding.urgency, finding.count, first_rank(finding))).collect()
}

/// `None` unless each has a rank of its own. A rank's workers have its variables too.
fn distinct_ranks<'a>(members: impl Iterator<Item = &'a Member<'a>>) -> Option<String> {
    let ranks: Vec<_> = members.map(|member| member.summary.rank.map(u64::from)).collect::<Option<_>>()?;
    ranks.iter().all_unique().then(|| ranges(ranks.into_iter().sorted()))
}

fn by_pids(members: &[&Member]) -> String {
    let pids: Option<Vec<_>> = members.iter().map(|member| member.summary.pid).collect();
    match (members, pids) {
        ([Member { process: Some(process), .. }], _) => process.full_name(),
        ([root], pids) => {
            let program = root.summary.program.as_deref().unwrap_or("the program");
            pids.map_or_else(|| program.into(), |pids| format!("process {} ({program})", pids[0]))
        }
        (_, Some(pids)) if pids.len() <= MAX_PIDS => format!("processes {}", pids.iter().join(", ")),
        _ => format!("{} processes", members.len()),
    }
}

/// Ranks that the launcher has told of, and that never announced themselves.
fn absent_ranks(lookup: &Lookup) -> Option<String> {
    let session = lookup.session;
    let unfollowed = session.target(session.root()).unseen();
    let unfollowed = unfollowed.iter().filter_map(|unseen| unseen.process());
    let known = session.followed().map(|(_, _, process)| process).chain(unfollowed).collect_vec();
    let size = known.iter().filter_map(|process| process.ranks).max()?;
    let present = known.iter().filter_map(|process| process.rank).filter(|&rank| rank < size).sorted().dedup();
    let absent = super::merge::gaps(present, size.into())?;
    (!session.info.is_rank).then(|| {
        format!(
            "Nothing was seen of {}: no use of a GPU yet, or a node that lacks the shared folder.",
            named_ranks(&absent)
        )
    })
}

impl<'a> Member<'a> {
    fn of(lookup: &Lookup, process: Option<&'a JobProcess>) -> Self {
        let (target, report) = (lookup.target, super::report(lookup));
        let inferior = target.inferior(InferiorId::FIRST);
        let has_no_ending = report.outcome == Outcome::Exited && report.exit_code.is_none();
        let is_lost = target.has_ended() && (target.has_process() || has_no_ending);
        let rank = process.and_then(|process| process.rank);
        let urgency = match report.outcome {
            Outcome::Fault => Urgency::Fault,
            Outcome::Signal if target.has_process() => Urgency::Crash,
            _ if is_lost => Urgency::Lost,
            Outcome::Signal if report.signal.as_deref() == Some("SIGTERM") => Urgency::ToldToEnd,
            Outcome::Stopped if target.has_stopped_by_itself() => Urgency::Stop,
            Outcome::Exited if report.hip_error.is_some() => Urgency::LaunchError,
            Outcome::Exited if report.exit_code == Some(0) => Urgency::Clean,
            Outcome::Exited | Outcome::Signal => Urgency::Died,
            _ if report.waves > 0 || rank.is_some() => Urgency::Unfinished,
            _ => Urgency::Idle,
        };
        let program = process.map(|process| &process.program).or(lookup.session.info.program.as_ref());
        let summary = ProcessReport {
            rank,
            ranks: process.and_then(|process| process.ranks),
            pid: process.map(|process| process.pid).or(inferior.and_then(|inferior| inferior.pid)),
            node: process.and_then(|process| process.host.clone()),
            program: program.map(|program| program.file_name().into_owned()),
            outcome: Some(report.outcome).filter(|_| urgency != Urgency::Lost),
            headline: if urgency == Urgency::Lost { "Its debugger was lost".into() } else { page::headline(&report) },
            signal: report.signal.clone(),
            exit_code: report.exit_code,
            waves: report.waves,
            host: report.host.clone(),
            hip_error: report.hip_error.as_ref().map(|error| error.name.clone()),
        };
        Self { process, report, summary, urgency }
    }

    fn predicate(&self, is_plural: bool) -> String {
        let (was, is) = if is_plural { ("were", "are") } else { ("was", "is") };
        match (self.urgency, &self.summary.signal) {
            (Urgency::Lost, _) => {
                format!("{was} lost with {}", if is_plural { "their debuggers" } else { "its debugger" })
            }
            (Urgency::Died | Urgency::ToldToEnd, Some(signal)) => format!("{was} killed by {signal}"),
            (Urgency::Stop, _) if self.report.waves > 0 => format!("reached a stop: {}", self.summary.headline),
            _ if self.report.outcome == Outcome::Running => format!("{is} running"),
            _ => RankReport::from(&self.summary).predicate(is_plural),
        }
    }
}

impl Finding {
    /// `✖ rank 3 faulted: …`.
    pub fn line(&self) -> String {
        let mark = match self.urgency {
            Urgency::Fault | Urgency::Crash | Urgency::LaunchError | Urgency::Died => '✖',
            Urgency::Lost => '?',
            Urgency::Clean => '✔',
            _ => '■',
        };
        format!("{mark} {} {}", self.who, self.text)
    }
}
