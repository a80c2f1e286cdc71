//! `wavebreak triage`: runs a program unattended, and tells what became of it.

mod output;
mod run;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, ValueHint};

use self::run::TriageRun;
use super::config_options::ConfigOptions;
use super::recording::RecordOptions;
use super::target::TargetOptions;
use super::unattended::{GpuLockOptions, seconds};
use super::{Exit, write_file};
use crate::journal::Mode;
use crate::procedures::Debuggee;
use crate::procedures::triage::{Job, Rank, Signals, Triage};

#[derive(Args)]
pub struct TriageOptions {
    /// Take the program to hang after this long, and explain why. Ctrl-c does so at once
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Print the report as JSON; the program's output then goes to standard error
    #[arg(long)]
    json: bool,
    /// Write the result as JUnit XML too
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Keep each rank's report, page and recording in this folder, for `wavebreak merge`
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    out: Option<PathBuf>,
    #[command(flatten)]
    sharing: GpuLockOptions,
    #[command(flatten)]
    target: TargetOptions,
    #[command(flatten)]
    record: RecordOptions,
    #[command(flatten)]
    config: ConfigOptions,
}

pub async fn run(mut options: TriageOptions) -> Result<Exit> {
    let setup = options.config.load()?;
    let launch = options.target.launch(&setup.config, true)?;
    let has_subject = launch.program.is_some() || launch.subject != Debuggee::Program;
    ensure!(has_subject, "triage needs a program to run, or -p PID, or --core FILE PROGRAM");
    let rank = Rank::from(|name| std::env::var(name).ok());
    let job = options.out.as_ref().map(|folder| Job::join(folder, rank)).transpose()?;
    // A long run must not end in a report that cannot be written.
    let junit = options.junit.map(|path| rank.own_file(path));
    if let Some(path) = &junit {
        write_file(path, "")?;
    }
    let is_asked_for = options.record.record.is_some();
    options.record.record = match options.record.record.take() {
        Some(path) => Some(rank.own_file(path)),
        None => job.as_ref().filter(|_| !options.record.no_record).map(|job| job.file("wbr")),
    };

    let recorded = options.record.open(&setup, Mode::Triage, &launch)?;
    let signals = Signals::listen(&recorded.live)?;
    let errand = TriageRun {
        triage: Triage {
            launch: &launch,
            timeout: options.timeout,
            reserves_output: options.json,
            job: job.as_ref(),
            signals,
        },
        sharing: options.sharing.settings(),
        junit: junit.as_deref(),
        rank,
        recording: recorded.path.clone(),
    };
    let finding = errand.run(&recorded.live).await;
    recorded.live.current().inspect(|gdb| gdb.kill_if_no_process());
    // A recording with no stop in it would only push a useful one out of the history.
    let is_worth_keeping = finding.as_ref().ok().is_none_or(|finding| finding.recording.is_some());
    if is_asked_for || (recorded.live.session().stops > 0 && is_worth_keeping) {
        recorded.close().await;
    } else {
        recorded.discard().await;
    }
    Ok(if finding?.is_failure { Exit::Finding } else { Exit::Well })
}
