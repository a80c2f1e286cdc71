//! One triage from the lock to the report: the order of its steps, and what is told when.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};

use super::finding::Finding;
use crate::cli::{complain, print_verdict};
use crate::diagnosis::words::quoted;
use crate::diagnosis::{Outcome, page, report};
use crate::gdb::{Debugger, Live};
use crate::procedures::sharing::Sharing;
use crate::procedures::triage::{self, ErrorWatch, Occasion, Rank, Triage};
use crate::procedures::{Subject, launch};
use crate::session::Lookup;

pub struct Errand<'a> {
    pub triage: Triage<'a>,
    pub sharing: Sharing,
    pub junit: Option<&'a Path>,
    pub rank: Rank,
    pub recording: Option<PathBuf>,
}

impl Errand<'_> {
    /// Runs the program, once more if the GPU was full and could be recovered, and publishes the result.
    pub async fn conduct(&self, live: &Live) -> Result<Finding> {
        let mut turn = self.preliminary(live, self.sharing.take_turn(live)).await?;
        loop {
            let (watch, errors) = self.sharing.recover.as_ref().map(|_| ErrorWatch::start()).transpose()?.unzip();
            let gdb = self.preliminary(live, self.triage.open(live, errors)).await?;
            let began = live.now();
            let (occasion, finding) = self.attend(&gdb, began).await.map_err(|error| launch::explain(&gdb, error))?;
            if let Some(watch) = watch.filter(|_| finding.is_failure && occasion == Occasion::ByItself) {
                gdb.quit().await;
                if watch.saw_exhaustion().await && self.preliminary(live, turn.recover(live)).await? {
                    continue;
                }
            }
            if let Some(path) = self.junit {
                finding.write_junit(path)?;
            }
            self.publish(&finding)?;
            if let Some(job) = self.triage.job.filter(|_| finding.is_failure && occasion != Occasion::Termination) {
                tokio::select! {
                    () = job.await_others() => {}
                    _ = self.triage.signals.arrival(live) => {}
                }
            }
            return Ok(finding);
        }
    }

    /// A step before the program runs. What it says is shown, and a signal ends it.
    async fn preliminary<T>(&self, live: &Live, step: impl Future<Output = Result<T>>) -> Result<T> {
        let mut step = std::pin::pin!(step);
        let mut told = live.session().sayings;
        loop {
            let outcome = tokio::select! {
                outcome = &mut step => Some(outcome),
                _ = self.triage.signals.arrival(live) => bail!("interrupted before the program ran"),
                () = live.until(|session| session.sayings > told) => None,
            };
            let session = live.session();
            if let Some((_, text)) = session.said.as_ref().filter(|_| session.sayings > told) {
                complain(text);
            }
            told = session.sayings;
            if let Some(outcome) = outcome {
                return outcome;
            }
        }
    }

    async fn attend(&self, gdb: &Debugger, began: Duration) -> Result<(Occasion, Finding)> {
        let save = |finding: &Finding| {
            if let Some(Err(error)) = self.triage.job.map(|job| finding.save(job)) {
                complain(format_args!("{error:#}"));
            }
        };
        let examine = async |occasion| {
            let seconds = (gdb.live().now() - began).as_secs_f64();
            gdb.gather(|lookup| self.examine(lookup, occasion, seconds)).await
        };
        let on_alarm = async |occasion| {
            save(&examine(occasion).await);
            triage::capture(gdb, self.triage.launch).await;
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
        if let Some(job) = self.triage.job.filter(|_| finding.is_failure && occasion != Occasion::Termination) {
            job.raise_alarm(finding.report.outcome == Outcome::Hang);
        }
        save(&finding);
        if self.recording.is_some() {
            triage::capture(gdb, self.triage.launch).await;
        }
        Ok((occasion, finding))
    }

    fn examine(&self, lookup: &Lookup, occasion: Occasion, seconds: f64) -> Finding {
        let (report, launch) = (report(lookup), self.triage.launch);
        let program = match (&launch.subject, &launch.program) {
            (Subject::Process(pid), _) => format!("Process {pid}"),
            (Subject::Core(core), _) => core.to_string(),
            (Subject::Program, program) => program.clone().unwrap_or_default().to_string(),
        };
        let node = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let subject =
            self.rank.number.map_or_else(|| program.clone(), |rank| format!("{program} (rank {rank} on {node})"));
        let fate = match (occasion, report.outcome, report.exit_code) {
            (_, Outcome::Exited, Some(code)) => format!("exited with code {code} after {seconds:.1} s"),
            _ if matches!(launch.subject, Subject::Core(_)) => "was read as a core file".into(),
            (Occasion::Timeout, ..) => {
                format!("had not ended after {} s", self.triage.timeout.unwrap_or_default().as_secs_f64())
            }
            (Occasion::Termination, ..) => format!("was told to end after {seconds:.1} s"),
            (Occasion::Alarm, ..) => "was sampled because another rank failed".into(),
            (Occasion::Request, ..) => "was sampled on request".into(),
            (Occasion::ByItself, ..) => format!("ran for {seconds:.1} s"),
        };
        let release = if matches!(launch.subject, Subject::Process(_)) && lookup.target.has_process() {
            ", and is left to run on"
        } else {
            ""
        };
        let mut notes = vec![format!("{subject} {fate}{release}.{}", self.precision(lookup, report.precise_memory))];
        notes.extend(lookup.target.warnings.iter().filter(|warning| !warning.contains("precise memory")).cloned());
        let recording =
            self.recording.as_ref().filter(|_| lookup.target.has_process()).map(|path| path.display().to_string());
        notes.extend(recording.iter().map(|path| format!("Explore it: wavebreak replay {}", quoted(path))));
        Finding {
            is_failure: match report.outcome {
                Outcome::Exited => report.exit_code.is_some_and(|code| code != 0),
                Outcome::Stopped => occasion != Occasion::ByItself,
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
            _ if !lookup.target.can().gpu || matches!(launch.subject, Subject::Core(_)) => "",
            _ if !launch.precise_memory => " Precise memory was off.",
            true => " Precise memory was on; --precise-memory=off runs faster.",
            false => " Precise memory was asked for, but was not in effect.",
        }
    }

    fn publish(&self, finding: &Finding) -> Result<()> {
        if self.triage.reserves_output {
            print_verdict(&finding.json()?)?;
        }
        // Thousands of ranks that were only waiting would bury the one page that matters.
        let is_bystander =
            self.triage.job.is_some() && self.rank.number.is_some() && finding.report.outcome == Outcome::Stopped;
        if finding.has_exited() {
            finding.notes.iter().for_each(complain);
        } else if self.triage.reserves_output || is_bystander {
            complain(format_args!("{}. {}", finding.headline, finding.notes[0]));
        } else {
            finding.print_page()?;
        }
        Ok(())
    }
}
