//! `wavebreak triage`: runs a program unattended, and prints and saves what became of it.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::{Args, ValueHint};
use crossterm::style::Stylize;

use super::checks::CheckOptions;
use super::config_options::ConfigOptions;
use super::recording::RecordOptions;
use super::target::TargetOptions;
use super::unattended::{GpuLockOptions, NO_RESULT, exit_after_writing, seconds};
use super::{Exit, print_error, print_verdict};
use crate::gdb::Debugger;
use crate::journal::Mode;
use crate::output::{FileKind, OutputFile};
use crate::procedures::Debuggee;
use crate::procedures::follow::Following;
use crate::procedures::triage::{Job, Rank, Signals, Triage, TriageRun};
use crate::report::page::{Emphasis, MAX_FINDINGS};
use crate::report::triage::{Origin, TriageError, TriageResult};
use crate::report::{Outcome, junit};

#[derive(Args)]
pub struct TriageOptions {
    /// Take the program to hang after this long, and explain why. Ctrl-c does so at once
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Run the program again if that would give a fault's exact instruction, lanes, address or Python line
    #[arg(long)]
    rerun: bool,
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
    gpu_lock: GpuLockOptions,
    #[command(flatten)]
    target: TargetOptions,
    #[command(flatten)]
    checks: CheckOptions,
    #[command(flatten)]
    record: RecordOptions,
    #[command(flatten)]
    config: ConfigOptions,
}

/// Where the result is saved.
struct Files {
    junit: Option<OutputFile>,
    job: Option<Job>,
}

pub async fn run(options: TriageOptions) -> Result<Exit> {
    let rank = Rank::own();
    let origin = Origin {
        program: options.target.name(),
        rank: rank.number,
        ranks: rank.of,
        node: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        job: None,
    };
    // Earlier results go before anything else can fail, so that none passes for this run's.
    let junit = options.junit.clone().map(|path| OutputFile::new(rank.own_file(path), FileKind::Junit));
    let junit = junit.map(|file| file.about(&origin.program));
    let reserved = junit.iter().try_for_each(|file| file.reserve(junit::error("triage", &origin.name(), NO_RESULT)?));
    let job = options.out.as_ref().map(|folder| Job::join(folder, &rank, &origin.program)).transpose()?;
    let files = Files { junit, job };

    let outcome = async {
        reserved?;
        triage(options, &rank, &origin, &files).await
    };
    outcome.await.unwrap_or_else(|error| {
        files.save_error(&origin, &format!("{error:#}"));
        Err(error)
    })
}

/// The outer error means that there is no result, and the inner one that it could not be written.
async fn triage(mut options: TriageOptions, rank: &Rank, origin: &Origin, files: &Files) -> Result<Result<Exit>> {
    let setup = options.config.load()?;
    let mut launch = options.checks.add_to(options.target.launch(&setup.config, true)?)?;
    launch.follow.shared_folder = launch.follow.shared_folder.or(options.out.clone());
    let has_subject = launch.program.is_some() || launch.subject != Debuggee::Program;
    ensure!(has_subject, "triage needs a program to run, or -p PID, or --core FILE PROGRAM");
    let must_keep_recording = options.record.record.is_some();
    options.record.record = match options.record.record.take() {
        Some(path) => Some(rank.own_file(path)),
        None => files.job.as_ref().filter(|_| !options.record.no_record).map(Job::recording),
    };

    let recording = options.record.open(&setup, Mode::Triage, &launch)?;
    let live = &recording.live;
    let run = TriageRun {
        triage: Triage {
            launch: &launch,
            timeout: options.timeout,
            reserves_output: options.json,
            job: files.job.as_ref(),
            signals: Signals::listen(live)?,
            following: Following::new(live, &launch),
            is_under_slurm: rank.is_under_slurm,
        },
        gpu_lock: options.gpu_lock.settings(),
        rank,
        origin,
        recording: recording.path.clone(),
        may_rerun: options.rerun,
        show_message: |text| print_error(text),
    };
    let finished = run.run(live).await;
    let mut written = Vec::new();
    if let Ok((result, _)) = &finished {
        written.extend(files.job.iter().map(|job| job.save(result)));
        written.extend(files.junit.iter().map(|file| file.write(junit::triage(result)?)));
        // A launcher complains when its job is ended, and that must not bury the page.
        if !result.report.findings.is_empty() && !result.has_exited() && !result.cancelled && !rank.is_one_of_several()
        {
            live.end_recording();
            run.end_job(live).await;
        }
        written.push(print_result(result, options.json));
        run.wait_for_other_ranks(live, result).await;
    }
    let has_stops = live.session().stops > 0;
    live.end_recording();
    // A program that ended well may leave a daemon, as it would alone.
    if !finished.as_ref().is_ok_and(|(result, _)| result.has_exited() && !result.is_failure) {
        run.end_job(live).await;
    }
    live.debuggers().iter().for_each(Debugger::kill_if_no_process);
    // A recording with no stop in it would only push a useful one out of the history.
    let is_useful = finished.as_ref().ok().is_none_or(|(result, _)| result.recording.is_some());
    if must_keep_recording || (has_stops && is_useful) {
        recording.close().await;
    } else {
        recording.discard().await;
    }
    let (result, _gpu_lock) = finished?;
    if result.is_incomplete && !result.is_failure {
        written.push(Err(anyhow!("nothing was found, but part of the job had no debugger, so this is no pass")));
    }
    Ok(exit_after_writing(if result.is_failure { Exit::Finding } else { Exit::Well }, written))
}

impl Files {
    /// The caller prints the error, and a second one about these files would only hide it.
    fn save_error(&self, origin: &Origin, error: &str) {
        if let Some((file, xml)) = self.junit.as_ref().zip(junit::error("triage", &origin.name(), error).ok()) {
            file.write(xml).ok();
        }
        if let Some(job) = &self.job {
            job.save_report(&TriageError::new(Origin { job: Some(job.identity()), ..origin.clone() }, error)).ok();
        }
    }
}

fn print_result(result: &TriageResult, is_json: bool) -> Result<()> {
    if is_json {
        print_verdict(&(serde_json::to_string_pretty(result)? + "\n"))?;
    }
    // Thousands of ranks that were only waiting would bury the one page that matters.
    let was_waiting =
        result.origin.job.is_some() && result.origin.rank.is_some() && result.report.outcome == Outcome::Stopped;
    if result.has_exited() {
        let odd = result.report.findings.iter().filter(|finding| !finding.is_clean).take(MAX_FINDINGS);
        odd.for_each(|finding| print_error(format_args!("{} {}.", finding.who, finding.text)));
        result.notes.iter().chain(&result.report.unseen).for_each(print_error);
    } else if is_json || was_waiting {
        print_error(format_args!("{}. {}", result.headline, result.notes[0]));
    } else {
        // With standard output on a full disk, standard error may still reach the user.
        print_page(result).inspect_err(|_| print_error(result.page.plain()))?;
    }
    Ok(())
}

fn print_page(result: &TriageResult) -> Result<()> {
    // Open MPI gives each rank a terminal, wherever its own output goes.
    let is_styled = result.origin.rank.is_none()
        && std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let styled = |(emphasis, line): &(Emphasis, String)| match emphasis {
        Emphasis::Plain => format!("{line}\n"),
        Emphasis::Verdict => format!("{}\n", line.as_str().bold().red()),
        Emphasis::Heading => format!("{}\n", line.as_str().bold()),
        Emphasis::Highlight => format!("{}\n", line.as_str().yellow()),
        Emphasis::Faint => format!("{}\n", line.as_str().dim()),
    };
    let text = if is_styled { result.page.0.iter().map(styled).collect() } else { result.page.plain() };
    // The program's last line may be unfinished. One write keeps the pages of several ranks apart.
    print_verdict(&format!("\n{text}"))
}
