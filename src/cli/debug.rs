//! `wavebreak PROGRAM`: a live session.

use anyhow::Result;
use clap::Args;

use super::screen::{self, LiveOptions};
use super::target::TargetOptions;
use super::{Exit, print, print_error};
use crate::config::SavedState;
use crate::engine::{Driver, Engine};
use crate::journal::Mode;
use crate::protocol::OsText;

const WELCOME: &str = "\
wavebreak debugs programs on AMD GPUs, through ROCgdb.

  wavebreak demo                 take a tour; it needs no GPU
  wavebreak ./app ARGS           debug a program built with -g
  wavebreak -p PID               attach to one that runs
  wavebreak triage ./app ARGS    run it unattended, and explain its fault or hang
  wavebreak replay               look at the last session again
  wavebreak doctor ./app         check this machine and this program

wavebreak --help lists everything.
";

#[derive(Args)]
pub struct Debug {
    #[command(flatten)]
    target: TargetOptions,
    #[command(flatten)]
    live: LiveOptions,
}

pub async fn run(Debug { target, live: options }: Debug) -> Result<Exit> {
    let playing = options.screen.script()?;
    if target.is_empty() && playing.is_none() {
        return print(WELCOME);
    }
    let setup = options.config.load()?;
    let launch = target.launch(&setup.config, false)?;

    // A script must do the same every time, so it neither finds nor leaves anything remembered.
    let is_by_hand = setup.config.remember && playing.is_none() && !options.screen.is_headless();
    let program = launch.program.as_ref().filter(|_| is_by_hand).map(OsText::path);
    let memory = program.map(|program| SavedState::load(&setup.folders, program));
    let breakpoints = match &memory {
        Some(Ok(remembered)) if launch.commands.is_empty() => remembered.breakpoints.clone(),
        _ => Vec::new(),
    };

    let recorded = options.record.open(&setup, Mode::Debug, &launch)?;
    let driver = Driver::new(recorded.live.clone(), launch.clone());
    let stage = recorded.or_discard(options.screen.script_screen(Engine::live(driver.clone()), &setup)).await?;
    recorded.or_discard(driver.start(breakpoints, launch.commands.clone())).await?;
    let remembered = memory.transpose().unwrap_or_else(|error| {
        stage.app.borrow_mut().show_error(error);
        None
    });
    if let Some(remembered) = &remembered {
        stage.app.borrow_mut().restore_state(remembered);
    }

    let exit = screen::show(&stage, playing, &setup).await;
    if let Some((program, mut remembered)) = program.zip(remembered).filter(|_| driver.has_started()) {
        stage.app.borrow().save_state(&mut remembered);
        remembered.save(&setup.folders, program).unwrap_or_else(|error| print_error(format_args!("{error:#}")));
    }
    recorded.close().await;
    driver.start_failure().map_or(exit, |failure| Err(anyhow::anyhow!(failure)))
}
