//! The steps of one triage, from the GPU lock to the result.

use std::io::Write;
use std::mem::discriminant;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::future::join_all;
use itertools::Itertools;

use super::{ErrorWatch, Job, Rank, Triage, Trigger, prefetch, sigterm, unless_silent};
use crate::gdb::{Debugger, LiveSession};
use crate::journal::{Note, Unseen};
use crate::procedures::gpu_lock::{GpuLock, GpuLockSettings};
use crate::procedures::second_run::SecondRun;
use crate::procedures::{Debuggee, launch};
use crate::protocol::{InferiorId, Warning};
use crate::report::triage::{Origin, TriageResult};
use crate::report::words::quoted;
use crate::report::{self, Outcome, page};
use crate::session::{Lookup, Session};

/// For so many of a job's findings, the recording has all that the panes show of one process.
const MAX_EXAMPLES: usize = 8;

pub struct TriageRun<'a> {
    pub triage: Triage<'a>,
    pub gpu_lock: GpuLockSettings,
    pub rank: &'a Rank,
    pub origin: &'a Origin,
    pub recording: Option<PathBuf>,
    /// Whether the program may run again, if that would explain its finding better.
    pub may_rerun: bool,
    /// Shows a message from before the program runs, such as a wait for the lock.
    pub show_message: fn(&str),
}

impl TriageRun<'_> {
    /// Runs the program, and once more if the GPU was full and could be recovered. Hold the lock until the program
    /// is gone.
    pub async fn run(&self, live: &LiveSession) -> Result<(TriageResult, GpuLock)> {
        let mut lock = self.prepare(live, self.gpu_lock.acquire(live)).await?;
        loop {
            let (watch, errors) = self.gpu_lock.recover.as_ref().map(|_| ErrorWatch::start()).transpose()?.unzip();
            let gdb = self.prepare(live, self.triage.open(live, errors)).await?;
            let (trigger, result) = self.run_once(&gdb).await.map_err(|error| launch::explain(&gdb, error))?;
            if let Some(watch) = watch.filter(|_| result.is_failure && trigger == Trigger::ByItself) {
                self.end_job(live).await;
                gdb.quit().await;
                if watch.saw_out_of_resources().await && self.prepare(live, lock.recover(live)).await? {
                    continue;
                }
            }
            let may_rerun = self.may_rerun && trigger == Trigger::ByItself;
            return Ok((if may_rerun { self.rerun(&gdb, result).await } else { result }, lock));
        }
    }

    /// A run that does not fault again leaves the result before it in place.
    async fn rerun(&self, gdb: &Debugger, mut result: TriageResult) -> TriageResult {
        let mut done = Vec::new();
        let next = async |done: &[SecondRun]| {
            let needed = gdb.gather(SecondRun::needed).await.ok().flatten();
            needed.filter(|needed| done.iter().all(|earlier| discriminant(earlier) != discriminant(needed)))
        };
        let is_alone = !gdb.live().session().is_job() && !self.rank.is_one_of_several();
        if !is_alone || self.triage.launch.subject != Debuggee::Program {
            result.add_note("--rerun was not used: it needs a single process that wavebreak started.");
            return result;
        }
        while let Some(second) = next(&done).await {
            (self.show_message)(&format!("{}. Running it again to learn more.", result.headline));
            let began = gdb.live().now();
            let trigger = self.with_progress(gdb.live(), self.triage.watch(gdb, Some(&second), async |_| ())).await;
            done.push(second);
            let failure = match trigger {
                Ok(Trigger::ByItself) if gdb.target().threads.wave_groups().has_fault => {
                    result = self.take_evidence(gdb, Trigger::ByItself, gdb.live().now() - began).await;
                    result.run = done.len() + 1;
                    continue;
                }
                Ok(Trigger::ByItself) => "did not fault".to_owned(),
                Ok(_) => "was stopped before it faulted".into(),
                Err(error) => format!("failed ({error:#})"),
            };
            result.cancelled |= self.triage.signals.is_cancelled();
            result.add_note(&format!("Run {} {failure}, so this describes run {}.", done.len() + 1, result.run));
            return result;
        }
        if result.run > 1 {
            result.add_note(&format!("This describes run {}, which --rerun made.", result.run));
        }
        result
    }

    /// The launcher kills the other ranks when a failed one exits, so it first gives them time to report.
    pub async fn wait_for_other_ranks(&self, live: &LiveSession, result: &TriageResult) {
        if let Some(job) = self.job_to_alarm(result) {
            tokio::select! {
                () = job.wait_for_others() => {}
                _ = self.triage.signals.arrival(live) => {}
            }
        }
    }

    /// Ends what the program has started. The root's own process ends with its debugger.
    pub async fn end_job(&self, live: &LiveSession) {
        let session = live.session();
        let has_children = session.is_job() || session.target(session.root()).has_forked;
        drop(session);
        if has_children {
            self.triage.following.end_job().await;
        }
    }

    /// A step before the program runs. Its messages are shown, and a signal ends it.
    async fn prepare<T>(&self, live: &LiveSession, step: impl Future<Output = Result<T>>) -> Result<T> {
        let mut step = std::pin::pin!(step);
        let mut shown = live.session().message_count;
        loop {
            let outcome = tokio::select! {
                outcome = &mut step => Some(outcome),
                _ = self.triage.signals.arrival(live) => bail!("interrupted before the program ran"),
                () = live.until(|session| session.message_count > shown) => None,
            };
            let session = live.session();
            if let Some((_, text)) = session.last_message.as_ref().filter(|_| session.message_count > shown) {
                (self.show_message)(text);
            }
            shown = session.message_count;
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
    }

    async fn run_once(&self, gdb: &Debugger) -> Result<(Trigger, TriageResult)> {
        let began = gdb.live().now();
        let console_lines = gdb.live().session().console.lines().count();
        let on_alarm = async |trigger| drop(self.take_evidence(gdb, trigger, gdb.live().now() - began).await);
        let trigger = self.with_progress(gdb.live(), self.triage.watch(gdb, None, on_alarm)).await?;
        let elapsed = gdb.live().now() - began;
        if !self.triage.launch.commands.is_empty() {
            let session = gdb.live().session();
            let text: String =
                session.console.lines().skip(console_lines).flat_map(|line| [&*line.text, "\n"]).collect();
            std::io::stderr().write_all(text.as_bytes()).ok();
        }
        let mut result = self.take_evidence(gdb, trigger, elapsed).await;
        // GDB kills the program when it ends, and that says nothing about the program.
        let is_unexplained = result.has_exited() && result.report.exit_code.is_none();
        ensure!(!(is_unexplained && gdb.target().has_ended()), "the debugger ended before the program");
        if let Some(check) = result.report.checks.iter().find(|check| check.is_impossible && !result.is_failure) {
            bail!("--check {} covered {}", check.kind, check.covered);
        }

        if trigger == Trigger::Termination && self.rank.has_time_after_sigterm {
            self.triage.debuggers(gdb).iter().for_each(sigterm::discard);
            if self.triage.stop_job(gdb, true).await.is_ok() && has_process(&gdb.live().session()) {
                result = self.take_evidence(gdb, trigger, elapsed).await;
            }
        }
        Ok((trigger, result))
    }

    /// Tells how far the checks are, every few seconds.
    async fn with_progress<T>(&self, live: &LiveSession, work: impl Future<Output = T>) -> T {
        const PERIOD: Duration = Duration::from_secs(5);
        let (mut work, mut shown) = (std::pin::pin!(work), None);
        loop {
            if let Ok(outcome) = tokio::time::timeout(PERIOD, &mut work).await {
                return outcome;
            }
            let latest = live.debuggers().iter().find_map(|gdb| gdb.target().checks.progress.clone());
            if let Some((progress, _)) = latest.as_ref().filter(|_| latest != shown) {
                (self.show_message)(&report::check::progress(progress));
            }
            shown = latest;
        }
    }

    /// Makes the report of the present stop, and fetches what replay needs.
    async fn take_evidence(&self, gdb: &Debugger, trigger: Trigger, elapsed: Duration) -> TriageResult {
        let (following, launch) = (&self.triage.following, self.triage.launch);
        let gather_own = async |gdb: &Debugger| unless_silent(gdb, following, gdb.gather(report::report)).await;
        join_all(following.debuggers().iter().map(gather_own)).await;
        let examine = async |recording| gdb.gather(|lookup| self.examine(lookup, trigger, elapsed, recording)).await;
        let result = examine(self.recording.as_ref()).await;
        if let Some(job) = self.job_to_alarm(&result) {
            job.raise_alarm(result.report.outcome == Outcome::Hang);
        }
        if !has_process(&gdb.live().session()) {
            return result;
        }
        // SIGKILL may come at any moment. The caller saves the final result too, and tells of a failure then.
        self.triage.job.map(|job| job.save(&result));
        if self.recording.is_some() {
            let examples = result.report.findings.iter().take(MAX_EXAMPLES).map(|finding| finding.debuggers[0]);
            let examples = examples.chain([result.report.debugger]).unique().filter_map(|id| gdb.live().debugger(id));
            let prefetch_own = async |example: Debugger| match example.id() == gdb.id() {
                true => prefetch(gdb, launch).await,
                false => unless_silent(&example, following, prefetch(&example, launch)).await,
            };
            join_all(examples.map(prefetch_own)).await;
            // Replay opens on the odd process.
            if let Some(odd) =
                gdb.live().debugger(result.report.debugger).filter(|_| !result.report.findings.is_empty())
            {
                let focus = odd.target().focus;
                odd.note(Note::Focused(focus));
            }
            if !gdb.live().is_recording_whole() {
                return examine(None).await;
            }
        }
        result
    }

    /// A cancelled rank raises no alarm, since the others have the signal too.
    fn job_to_alarm(&self, result: &TriageResult) -> Option<&Job> {
        let is_whole_job =
            !self.rank.is_one_of_several() && result.report.processes.iter().any(|it| it.ranks.is_some());
        self.triage.job.filter(|_| result.is_failure && !result.cancelled && !is_whole_job)
    }

    fn examine(
        &self,
        lookup: &Lookup,
        trigger: Trigger,
        elapsed: Duration,
        recording: Option<&PathBuf>,
    ) -> TriageResult {
        let (mut report, launch, seconds) = (report::job::report(lookup), self.triage.launch, elapsed.as_secs_f64());
        let Origin { program, rank, node, .. } = self.origin;
        report.faults.iter_mut().for_each(|fault| fault.rank = fault.rank.or(*rank));
        let (root, lookup) = (lookup.target, &lookup.of(report.debugger));
        let root_ending = root.inferior(InferiorId::FIRST).and_then(|inferior| inferior.ending.as_ref());
        // A batch script has a rank's variables too, but the job's ranks are those that it starts.
        let rank = rank.filter(|_| self.rank.is_one_of_several() || report.processes.is_empty());
        let subject = rank.map_or_else(|| program.clone(), |rank| format!("{program} (rank {rank} on {node})"));
        let cancelled = self.triage.signals.is_cancelled();
        let ending = match (trigger, report.outcome, report.exit_code) {
            _ if lookup.target.process.is_some() && !lookup.target.has_process() && root_ending.is_some() => {
                format!("{} after {seconds:.1} s", root_ending.map(ToString::to_string).unwrap_or_default())
            }
            (_, Outcome::Exited, Some(code)) if cancelled => {
                format!("was told to end, and exited with code {code} after {seconds:.1} s")
            }
            (_, Outcome::Exited, Some(code)) => format!("exited with code {code} after {seconds:.1} s"),
            (_, Outcome::Exited, None) => format!("was killed or detached after {seconds:.1} s, with no exit code"),
            _ if matches!(launch.subject, Debuggee::Core(_)) => "was read as a core file".into(),
            (Trigger::Timeout, ..) => {
                format!("had not ended after {} s", self.triage.timeout.unwrap_or_default().as_secs_f64())
            }
            (Trigger::Termination, ..) => format!("was told to end after {seconds:.1} s"),
            (Trigger::Alarm, ..) => "was sampled because another rank failed".into(),
            (Trigger::Request, ..) => "was sampled on request".into(),
            (Trigger::ByItself, ..) => format!("ran for {seconds:.1} s"),
        };
        let release = if matches!(launch.subject, Debuggee::Process(_)) && lookup.target.has_process() {
            ", and is left to run on"
        } else {
            ""
        };
        let mut notes = vec![format!("{subject} {ending}{release}.{}", self.precision(lookup, report.precise_memory))];
        let warnings = root.warnings.iter().chain(&lookup.target.warnings);
        let warnings = warnings.filter(|warning| !matches!(warning, Warning::PreciseMemoryRefused(_)));
        notes.extend(warnings.map(Warning::to_string).unique());
        // After a finding, what else was covered matters less than the page's room.
        let checks = report.checks.iter().filter(|_| report.faults.is_empty());
        notes.extend(checks.map(|check| check.sentence()));
        let runs_python = lookup.target.inferiors.values().any(|inferior| inferior.runs_python());
        if runs_python && lookup.target.checks.settings.guarding().is_some() {
            notes.push(report::check::PYTORCH_NOTE.into());
        }
        let recording = recording.filter(|_| lookup.target.has_process()).map(|path| path.display().to_string());
        notes.extend(recording.iter().map(|path| format!("Explore it: wavebreak replay {}", quoted(path))));
        TriageResult {
            is_failure: match report.outcome {
                _ if cancelled => true,
                Outcome::Exited => report.exit_code != Some(0) || report.hip_error.is_some(),
                Outcome::Stopped => trigger != Trigger::ByItself,
                _ => true,
            },
            is_incomplete: root.unseen().iter().any(|unseen| match unseen {
                Unseen::Children { .. } => launch.follow.is_on,
                _ => unseen.process().is_some(),
            }),
            page: page::page(lookup, &report, &notes),
            headline: page::headline(&report),
            origin: Origin { job: self.triage.job.map(Job::identity), ..self.origin.clone() },
            seconds: (seconds * 1000.0).round() / 1000.0,
            run: 1,
            cancelled,
            report,
            recording,
            notes,
        }
    }

    fn precision(&self, lookup: &Lookup, in_effect: Option<bool>) -> &'static str {
        let launch = self.triage.launch;
        let was_refused =
            lookup.target.warnings.iter().any(|warning| matches!(warning, Warning::PreciseMemoryRefused(_)));
        match in_effect.unwrap_or(!was_refused) {
            _ if !lookup.target.capabilities().gpu || matches!(launch.subject, Debuggee::Core(_)) => "",
            _ if !launch.precise_memory => " Precise memory was off.",
            _ if launch.is_precise_memory_default
                && lookup.target.gpus_without_precise_memory.iter().flatten().next().is_some() =>
            {
                " Precise memory was off, since a GPU here has none."
            }
            true => " Precise memory was on; --precise-memory=off runs faster.",
            false => " Precise memory was asked for, but was not in effect.",
        }
    }
}

fn has_process(session: &Session) -> bool {
    session.target(session.root()).has_process() || session.followed().any(|(_, target, _)| target.has_process())
}
