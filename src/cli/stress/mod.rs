//! `wavebreak stress`: runs the rounds under a screen or a progress bar, and writes the reports.

mod junit;
mod options;
mod progress;

use anyhow::{Context, Result, bail};
use clap::Args;

use self::options::{ReportOptions, TestOptions};
use super::options::Setup;
use super::recording::Recorded;
use super::screen::{self, LiveOptions, ScreenOptions, ending_signal};
use super::target::TargetOptions;
use super::unattended::SharingOptions;
use super::{Exit, print_verdict, write_file};
use crate::diagnosis::stress::{Verdict, stress_report, summary};
use crate::gdb::Live;
use crate::journal::Mode;
use crate::procedures::Driver;
use crate::procedures::stress::{self, Settings};
use crate::script::Script;
use crate::session::Session;
use crate::terminal::Playing;
use crate::ui::Engine;

#[derive(Args)]
pub struct Stress {
    #[command(flatten)]
    target: TargetOptions,
    #[command(flatten)]
    test: TestOptions,
    #[command(flatten)]
    report: ReportOptions,
    #[command(flatten)]
    sharing: SharingOptions,
    #[command(flatten)]
    live: LiveOptions,
}

pub async fn run(options: Stress) -> Result<Exit> {
    let (setup, script) = (options.live.config.load()?, options.live.screen.script()?);
    let is_scripted = script.is_some();
    let has_screen =
        is_scripted || options.live.screen.is_filmed() || !(options.live.screen.is_headless() || options.report.json);
    let launch = options.target.launch(&setup.config, false)?;
    let settings = options.test.settings(launch, &options.sharing, has_screen)?;
    prepare_files(&options.report)?;
    let recorded = options.live.record.open(&setup, Mode::Stress, &settings.launch)?;
    stress::announce(&recorded.live, &settings);

    // The turn on the GPU outlasts whatever watches the run, until the last process is gone.
    let mut turn = None;
    let rounds = stress::run(&recorded.live, &settings, &mut turn);
    let watched = if has_screen {
        on_screen(rounds, &recorded.live, &settings, &options.live.screen, script, &setup).await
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
    if let Some(path) = recorded.path.as_ref().filter(|_| report.verdict == Verdict::Fail) {
        text += &format!("To look into it: wavebreak replay {}\n", path.display());
    }
    write_files(&options.report, &session, &recorded, &json, &text)?;
    if options.report.json {
        print_verdict(&json)?;
    } else if !is_scripted {
        print_verdict(&text)?;
    }
    match (report.verdict, watched?) {
        (Verdict::Error, _) => bail!("{}", report.reason.unwrap_or_default()),
        (Verdict::Skip, _) => Ok(Exit::Skipped),
        (Verdict::Fail, _) => Ok(Exit::Finding),
        (Verdict::Interrupted, _) if !is_scripted => bail!("the run was ended before its verdict"),
        (_, exit) => Ok(exit),
    }
}

/// The screen stays when the rounds are over.
async fn on_screen(
    rounds: impl Future<Output = ()>,
    live: &Live,
    settings: &Settings,
    options: &ScreenOptions,
    script: Option<Playing>,
    setup: &Setup,
) -> Result<Exit> {
    let stage = options.stage(Engine::live(Driver::new(live.clone(), settings.launch.clone())), setup)?;
    let whole_run = Playing { script: Script::parse("stress", ":wait exit")?, is_tour: false };
    let shown = screen::show(&stage, script.or(options.is_headless().then_some(whole_run)), setup);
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
    }
    options.junit.iter().try_for_each(|path| write_file(path, ""))
}

fn write_files(options: &ReportOptions, session: &Session, recorded: &Recorded, json: &str, text: &str) -> Result<()> {
    if let Some((path, stress)) = options.junit.as_ref().zip(session.stress.as_ref()) {
        write_file(path, junit::xml(session, stress)?)?;
    }
    if let Some(folder) = &options.out {
        write_file(&folder.join("stress.json"), json)?;
        write_file(&folder.join("stress.txt"), text)?;
        write_file(&folder.join("stress.wbr"), recorded.live.recorded_bytes()?)?;
    }
    Ok(())
}
