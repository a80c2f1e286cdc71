//! One triage from the lock to the report: the order of its steps, and what is told when.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};

use super::output::TriageResult;
use crate::cli::{print_error, print_verdict};
use crate::diagnosis::words::quoted;
use crate::gdb::{Debugger, LiveSession};
use crate::procedures::gpu_lock::GpuLockSettings;
use crate::procedures::triage::{self, ErrorWatch, Rank, Triage, Trigger};
use crate::procedures::{Debuggee, launch};
use crate::report::{Outcome, page, report};
use crate::session::Lookup;

pub struct TriageRun<'a> {
    pub triage: Triage<'a>,
    pub sharing: GpuLockSettings,
    pub junit: Option<&'a Path>,
    pub rank: Rank,
    pub recording: Option<PathBuf>,
}

impl TriageRun<'_> {
    /// Runs the program, once more if the GPU was full and could be recovered, and publishes the result.
    pub async fn run(&self, live: &LiveSession) -> Result<TriageResult> {
        let mut turn = self.preliminary(live, self.sharing.acquire(live)).await?;
        loop {
            let (watch, errors) = self.sharing.recover.as_ref().map(|_| ErrorWatch::start()).transpose()?.unzip();
            let gdb = self.preliminary(live, self.triage.open(live, errors)).await?;
            let began = live.now();
            let (occasion, finding) = self.attend(&gdb, began).await.map_err(|error| launch::explain(&gdb, error))?;
            if let Some(watch) = watch.filter(|_| finding.is_failure && occasion == Trigger::ByItself) {
                gdb.quit().await;
                if watch.saw_out_of_resources().await && self.preliminary(live, turn.recover(live)).await? {
                    continue;
                }
            }
            if let Some(path) = self.junit {
                finding.write_junit(path)?;
            }
            self.publish(&finding)?;
            if let Some(job) = self.triage.job.filter(|_| finding.is_failure && occasion != Trigger::Termination) {
                tokio::select! {
                    () = job.await_others() => {}
                    _ = self.triage.signals.arrival(live) => {}
                }
            }
            return Ok(finding);
        }
    }

    /// A step before the program runs. What it says is shown, and a signal ends it.
    async fn preliminary<T>(&self, live: &LiveSession, step: impl Future<Output = Result<T>>) -> Result<T> {
        let mut step = std::pin::pin!(step);
        let mut told = live.session().message_count;
        loop {
            let outcome = tokio::select! {
                outcome = &mut step => Some(outcome),
                _ = self.triage.signals.arrival(live) => bail!("interrupted before the program ran"),
                () = live.until(|session| session.message_count > told) => None,
            };
            let session = live.session();
            if let Some((_, text)) = session.last_message.as_ref().filter(|_| session.message_count > told) {
                print_error(text);
            }
            told = session.message_count;
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
    }

    async fn attend(&self, gdb: &Debugger, began: Duration) -> Result<(Trigger, TriageResult)> {
        let save = |finding: &TriageResult| {
            if let Some(Err(error)) = self.triage.job.map(|job| finding.save(job)) {
                print_error(format_args!("{error:#}"));
            }
        };
        let examine = async |occasion| {
            let seconds = (gdb.live().now() - began).as_secs_f64();
            gdb.gather(|lookup| self.examine(lookup, occasion, seconds)).await
        };
        let on_alarm = async |occasion| {
            save(&examine(occasion).await);
            triage::prefetch(gdb, self.triage.launch).await;
        };
        let console_lines = gdb.live().session().console.lines().count();
        let occasion = self.triage.watch(gdb, on_alarm).await?;
        if !self.triage.launch.commands.is_empty() {
            let session = gdb.live().session();
            let text: String =
                session.console.lines().skip(console_lines).flat_map(|line| [&*line.text, "\n"]).collect();
            std::io::stderr().write_all(text.as_bytes()).ok();
        }
        // The report comes first: a launcher allows about a second between SIGTERM and SIGKILL.
        let finding = examine(occasion).await;
        if let Some(job) = self.triage.job.filter(|_| finding.is_failure && occasion != Trigger::Termination) {
            job.raise_alarm(finding.report.outcome == Outcome::Hang);
        }
        save(&finding);
        if self.recording.is_some() {
            triage::prefetch(gdb, self.triage.launch).await;
        }
        Ok((occasion, finding))
    }

    fn examine(&self, lookup: &Lookup, occasion: Trigger, seconds: f64) -> TriageResult {
        let (report, launch) = (report(lookup), self.triage.launch);
        let program = match (&launch.subject, &launch.program) {
            (Debuggee::Process(pid), _) => format!("Process {pid}"),
            (Debuggee::Core(core), _) => core.to_string(),
            (Debuggee::Program, program) => program.clone().unwrap_or_default().to_string(),
        };
        let node = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let subject =
            self.rank.number.map_or_else(|| program.clone(), |rank| format!("{program} (rank {rank} on {node})"));
        let fate = match (occasion, report.outcome, report.exit_code) {
            (_, Outcome::Exited, Some(code)) => format!("exited with code {code} after {seconds:.1} s"),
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
        let mut notes = vec![format!("{subject} {fate}{release}.{}", self.precision(lookup, report.precise_memory))];
        notes.extend(lookup.target.warnings.iter().filter(|warning| !warning.contains("precise memory")).cloned());
        let recording =
            self.recording.as_ref().filter(|_| lookup.target.has_process()).map(|path| path.display().to_string());
        notes.extend(recording.iter().map(|path| format!("Explore it: wavebreak replay {}", quoted(path))));
        TriageResult {
            is_failure: match report.outcome {
                Outcome::Exited => report.exit_code.is_some_and(|code| code != 0),
                Outcome::Stopped => occasion != Trigger::ByItself,
                _ => true,
            },
            page: page::page(lookup, &report, &notes),
            headline: page::headline(&report),
            rank: self.rank.number,
            ranks: self.rank.of,
            seconds: (seconds * 1000.0).round() / 1000.0,
            report,
            program,
            node,
            recording,
            notes,
        }
    }

    fn precision(&self, lookup: &Lookup, in_effect: Option<bool>) -> &'static str {
        let launch = self.triage.launch;
        let was_refused = lookup.target.warnings.iter().any(|warning| warning.contains("precise memory"));
        match in_effect.unwrap_or(!was_refused) {
            _ if !lookup.target.capabilities().gpu || matches!(launch.subject, Debuggee::Core(_)) => "",
            _ if !launch.precise_memory => " Precise memory was off.",
            true => " Precise memory was on; --precise-memory=off runs faster.",
            false => " Precise memory was asked for, but was not in effect.",
        }
    }

    fn publish(&self, finding: &TriageResult) -> Result<()> {
        if self.triage.reserves_output {
            print_verdict(&finding.json()?)?;
        }
        // Thousands of ranks that were only waiting would bury the one page that matters.
        let is_bystander =
            self.triage.job.is_some() && self.rank.number.is_some() && finding.report.outcome == Outcome::Stopped;
        if finding.has_exited() {
            finding.notes.iter().for_each(print_error);
        } else if self.triage.reserves_output || is_bystander {
            print_error(format_args!("{}. {}", finding.headline, finding.notes[0]));
        } else {
            finding.print_page()?;
        }
        Ok(())
    }
}
