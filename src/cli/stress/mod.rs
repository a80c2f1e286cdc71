//! `wavebreak stress`: runs the rounds under a screen or a progress bar, and writes the reports.

mod junit;
mod options;
mod progress;

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use clap::Args;

use self::options::{ReportOptions, TestOptions};
use super::config_options::LoadedConfig;
use super::recording::OpenRecording;
use super::screen::{self, LiveOptions, ending_signal};
use super::target::TargetOptions;
use super::unattended::GpuLockOptions;
use super::{Exit, print_verdict, write_file};
use crate::diagnosis::stress::{StressVerdict, stress_report, summary};
use crate::diagnosis::words::quoted;
use crate::engine::{Driver, Engine};
use crate::journal::Mode;
use crate::procedures::stress;
use crate::script::{Script, ScriptScreen};
use crate::session::Session;
use crate::terminal::RunningScript;

/// What `--out` gets.
const JSON_FILE: &str = "stress.json";
const SUMMARY_FILE: &str = "stress.txt";
const RECORDING_FILE: &str = "stress.wbr";

#[derive(Args)]
pub struct Stress {
    #[command(flatten)]
    target: TargetOptions,
    #[command(flatten)]
    test: TestOptions,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    sharing: GpuLockOptions,
    #[command(flatten)]
    live: LiveOptions,
}

pub async fn run(Stress { target, test, report: files, sharing, live: options }: Stress) -> Result<Exit> {
    let (setup, script) = (options.config.load()?, options.screen.script()?);
    let is_scripted = script.is_some();
    let has_screen = is_scripted || options.screen.writes_cast() || !(options.screen.is_headless() || files.json);
    let settings = test.settings(target.launch(&setup.config, false)?, &sharing, has_screen)?;
    prepare_files(&files)?;
    let recorded = options.record.open(&setup, Mode::Stress, &settings.launch)?;
    stress::announce(&recorded.live, &settings);
    let engine = || Engine::live(Driver::new(recorded.live.clone(), settings.launch.clone()));
    let stage =
        recorded.or_discard(has_screen.then(|| options.screen.script_screen(engine(), &setup)).transpose()).await?;

    // The turn on the GPU outlasts whatever watches the run, until the last process is gone.
    let mut turn = None;
    let rounds = stress::run(&recorded.live, &settings, &mut turn);
    let watched = if let Some(stage) = &stage {
        on_screen(rounds, stage, script, &setup).await
    } else {
        tokio::select! {
            () = rounds => Ok(Exit::Well),
            Err(error) = progress::show(&recorded.live) => Err(error),
            name = ending_signal() => name.map_err(Into::into).and_then(|name| bail!("ended by {name}")),
        }
    };
    recorded.close().await;
    drop(turn);

    let session = recorded.live.session();
    let report = stress_report(&session).expect("the plan was journalled");
    let json = format!("{:#}\n", serde_json::json!(report));
    let mut text = summary(&session);
    let recording = files.out.as_ref().map(|folder| folder.join(RECORDING_FILE)).or(recorded.path.clone());
    if let Some(path) = recording.filter(|_| report.verdict == StressVerdict::Fail) {
        text += &format!("To look into it: wavebreak replay {}\n", quoted(&path.to_string_lossy()));
    }
    write_files(&files, &session, &recorded, &json, &text)?;
    if files.json {
        print_verdict(&json)?;
    } else if !is_scripted {
        print_verdict(&text)?;
    }
    match (report.verdict, watched?) {
        (StressVerdict::Error, _) => bail!("{}", report.reason.unwrap_or_default()),
        (StressVerdict::Skip, _) => Ok(Exit::Skipped),
        (StressVerdict::Fail, _) => Ok(Exit::Finding),
        (StressVerdict::Interrupted, _) if !is_scripted => bail!("the run was ended before its verdict"),
        (_, exit) => Ok(exit),
    }
}

/// The screen stays when the rounds are over.
async fn on_screen(
    rounds: impl Future<Output = ()>,
    stage: &Rc<ScriptScreen>,
    script: Option<RunningScript>,
    setup: &LoadedConfig,
) -> Result<Exit> {
    let whole_run = RunningScript { script: Script::parse("stress", ":wait exit")?, is_tour: false };
    let shown = screen::show(stage, script.or(stage.is_headless.then_some(whole_run)), setup);
    tokio::pin!(shown);
    tokio::select! {
        exit = &mut shown => exit,
        () = rounds => shown.await,
    }
}

/// A bad path is better found now than after a long run, and an old report must not pass for this run's.
fn prepare_files(options: &ReportOptions) -> Result<()> {
    if let Some(folder) = &options.out {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        for name in [JSON_FILE, SUMMARY_FILE, RECORDING_FILE] {
            std::fs::remove_file(folder.join(name)).ok();
        }
    }
    options.junit.iter().try_for_each(|path| write_file(path, ""))
}

fn write_files(
    options: &ReportOptions,
    session: &Session,
    recorded: &OpenRecording,
    json: &str,
    text: &str,
) -> Result<()> {
    if let Some((path, stress)) = options.junit.as_ref().zip(session.stress.as_ref()) {
        write_file(path, junit::xml(session, stress)?)?;
    }
    if let Some(folder) = &options.out {
        write_file(&folder.join(JSON_FILE), json)?;
        write_file(&folder.join(SUMMARY_FILE), text)?;
        write_file(&folder.join(RECORDING_FILE), recorded.live.recorded_bytes()?)?;
    }
    Ok(())
}
