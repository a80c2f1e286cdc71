//! `wavebreak stress`: runs the rounds under a screen or a progress bar, and writes the reports.

mod options;
mod progress;

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use clap::Args;
use itertools::Itertools;

use self::options::{ReportOptions, TestOptions};
use super::config_options::LoadedConfig;
use super::screen::{self, LiveOptions, ending_signal};
use super::target::TargetOptions;
use super::unattended::{GpuLockOptions, NO_RESULT, exit_after_writing};
use super::{Exit, print_verdict};
use crate::diagnosis::stress::StressVerdict;
use crate::engine::{Driver, Engine};
use crate::journal::Mode;
use crate::output::{FileKind, OutputFile};
use crate::procedures::stress;
use crate::report::junit;
use crate::report::stress::{stress_report, summary};
use crate::report::words::quoted;
use crate::script::{Script, ScriptScreen};
use crate::terminal::RunningScript;

#[derive(Args)]
#[command(mut_args(|option| if option.get_help_heading() == Some("Jobs") { option.hide(true) } else { option }))]
pub struct Stress {
    #[command(flatten)]
    target: TargetOptions,
    #[command(flatten)]
    test: TestOptions,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    gpu_lock: GpuLockOptions,
    #[command(flatten)]
    live: LiveOptions,
}

/// Where the result is saved.
struct Files {
    junit: Option<OutputFile>,
    out: Option<OutFolder>,
}

pub struct OutFolder {
    report: OutputFile,
    summary: OutputFile,
    recording: OutputFile,
}

const RECORDING_FILE: &str = "stress.wbr";

pub async fn run(options: Stress) -> Result<Exit> {
    // Earlier results go before anything else can fail, so that none passes for this run's.
    let program = options.target.name();
    let files = Files::reserve(&options.report, &program)?;
    run_rounds(options, &files).await.unwrap_or_else(|error| {
        if let Some((file, xml)) = files.junit.zip(junit::error("stress", &program, &format!("{error:#}")).ok()) {
            file.write(xml).ok();
        }
        Err(error)
    })
}

/// The outer error means that no round could start, and so that there is no report.
async fn run_rounds(options: Stress, files: &Files) -> Result<Result<Exit>> {
    let Stress { target, test, report: report_options, gpu_lock, live: options } = options;
    let (setup, script) = (options.config.load()?, options.screen.script()?);
    let is_scripted = script.is_some();
    let has_screen =
        is_scripted || options.screen.writes_cast() || !(options.screen.is_headless() || report_options.json);
    let settings = test.settings(target.launch(&setup.config, false)?, &gpu_lock, has_screen)?;
    let recording = options.record.open(&setup, Mode::Stress, &settings.launch)?;
    let live = &recording.live;
    stress::announce(live, &settings);
    let engine = || Engine::live(Driver::new(live.clone(), settings.launch.clone()));
    let screen = has_screen.then(|| options.screen.script_screen(engine(), &setup)).transpose();
    let screen = recording.or_discard(screen).await?;

    // The GPU lock is held until the last process is gone.
    let mut lock = None;
    let rounds = stress::run(live, &settings, &mut lock);
    let watched = if let Some(screen) = &screen {
        on_screen(rounds, screen, script, &setup).await
    } else {
        tokio::select! {
            () = rounds => Ok(Exit::Well),
            Err(error) = progress::show(live) => Err(error),
            name = ending_signal() => name.map_err(Into::into).and_then(|name| bail!("ended by {name}")),
        }
    };
    let is_recorded = live.is_recording_whole();
    recording.close().await;
    drop(lock);

    let session = live.session();
    let report = stress_report(&session).expect("the plan was journalled");
    let json = format!("{:#}\n", serde_json::json!(report));
    let mut text = summary(&session);
    let mut written = Vec::new();
    let mut replayable = recording.path.clone();
    if let Some((out, folder)) = files.out.as_ref().zip(report_options.out) {
        written.push(out.report.write(&json));
        let copied = live.recorded_bytes().map_err(Into::into).and_then(|bytes| out.recording.write(bytes));
        replayable = copied.is_ok().then(|| folder.join(RECORDING_FILE)).or(replayable);
        written.push(copied);
    }
    if let Some(path) = replayable.filter(|_| is_recorded && report.verdict == StressVerdict::Fail) {
        text += &format!("To look into it: wavebreak replay {}\n", quoted(&path.to_string_lossy()));
    }
    // A summary with no report beside it would not be known as ours the next time.
    written.extend(files.out.iter().filter(|_| written[0].is_ok()).map(|out| out.summary.write(&text)).collect_vec());
    if report_options.json {
        written.push(print_verdict(&json));
    } else if !is_scripted {
        written.push(print_verdict(&text));
    }
    if let Some((file, stress)) = files.junit.as_ref().zip(session.stress.as_ref()) {
        written.push(junit::stress(&session, stress).and_then(|xml| file.write(xml)));
    }
    let exit = watched.and_then(|watched| match report.verdict {
        StressVerdict::Error => bail!("{}", report.reason.unwrap_or_default()),
        StressVerdict::Skip => Ok(Exit::Skipped),
        StressVerdict::Fail => Ok(Exit::Finding),
        StressVerdict::Interrupted if !is_scripted => bail!("the run was ended before its verdict"),
        _ => Ok(watched),
    });
    Ok(exit.and_then(|exit| exit_after_writing(exit, written)))
}

/// The screen stays when the rounds are over.
async fn on_screen(
    rounds: impl Future<Output = ()>,
    script_screen: &Rc<ScriptScreen>,
    script: Option<RunningScript>,
    setup: &LoadedConfig,
) -> Result<Exit> {
    let whole_run = RunningScript { script: Script::parse("stress", ":wait exit")?, is_tour: false };
    let shown = screen::show(script_screen, script.or(script_screen.is_headless.then_some(whole_run)), setup);
    tokio::pin!(shown);
    tokio::select! {
        exit = &mut shown => exit,
        () = rounds => shown.await,
    }
}

impl Files {
    /// A bad path is better found now than after a long run.
    fn reserve(options: &ReportOptions, program: &str) -> Result<Self> {
        let junit = options.junit.as_ref().map(|path| OutputFile::new(path, FileKind::Junit).about(program));
        let reserved = junit.iter().try_for_each(|file| file.reserve(junit::error("stress", program, NO_RESULT)?));
        let out = options.out.as_ref().map(|folder| OutFolder::clear(folder, program)).transpose()?;
        reserved.map(|()| Self { junit, out })
    }
}

impl OutFolder {
    pub fn clear(folder: &Path, program: &str) -> Result<Self> {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        let out = Self {
            report: OutputFile::new(folder.join("stress.json"), FileKind::Report).about(program),
            summary: OutputFile::new(folder.join("stress.txt"), FileKind::Summary),
            recording: OutputFile::new(folder.join(RECORDING_FILE), FileKind::Recording),
        };
        // The report says whose findings the three files hold.
        out.report.check()?;
        [&out.summary, &out.recording, &out.report].map(OutputFile::clear).into_iter().collect::<Result<()>>()?;
        Ok(out)
    }
}
