//! `wavebreak PROGRAM`: a live session.

use anyhow::Result;
use clap::Args;

use super::gdb_style::Order;
use super::options::ConfigOptions;
use super::recording::RecordOptions;
use super::screen::{self, ScreenOptions};
use super::target::TargetOptions;
use super::{Exit, complain, print};
use crate::config::Remembered;
use crate::journal::Mode;
use crate::procedures::Driver;
use crate::ui::Engine;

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
    screen: ScreenOptions,
    #[command(flatten)]
    record: RecordOptions,
    #[command(flatten)]
    config: ConfigOptions,
}

pub async fn run(options: Debug, order: &Order) -> Result<Exit> {
    let playing = options.screen.script()?;
    if options.target.is_empty() && playing.is_none() {
        return print(WELCOME);
    }
    let setup = options.config.load()?;
    let launch = options.target.launch(&setup.config, order, false)?;

    // A script must do the same every time, so it neither finds nor leaves anything remembered.
    let is_by_hand = setup.config.remember && playing.is_none() && !options.screen.is_headless();
    let program = launch.program.clone().filter(|_| is_by_hand);
    let memory =
        program.map(|program| Remembered::load(&setup.folders, program.path()).map(|remembered| (program, remembered)));
    let (mut memory, forgotten) = memory.transpose().map_or_else(|error| (None, Some(error)), |memory| (memory, None));
    let breakpoints =
        memory.as_ref().filter(|_| launch.commands.is_empty()).map(|(_, remembered)| remembered.breakpoints.clone());

    let recorded = options.record.open(&setup, Mode::Debug, &launch)?;
    let driver = Driver::new(recorded.live.clone(), launch.clone());
    let started = options.screen.stage(Engine::live(driver.clone()), &setup).and_then(|stage| {
        driver.start(breakpoints.unwrap_or_default(), launch.commands)?;
        Ok(stage)
    });
    let stage = match started {
        Ok(stage) => stage,
        Err(error) => {
            recorded.discard().await;
            return Err(error);
        }
    };
    memory.iter().for_each(|(_, remembered)| stage.app.borrow_mut().recall(remembered));
    forgotten.into_iter().for_each(|error| stage.app.borrow_mut().complain(error));

    let exit = screen::show(&stage, playing, &setup).await;
    if let Some((program, remembered)) = memory.as_mut().filter(|_| driver.has_started()) {
        stage.app.borrow().remember(remembered);
        remembered.save(&setup.folders, program.path()).unwrap_or_else(|error| complain(format_args!("{error:#}")));
    }
    recorded.close().await;
    driver.start_failure().map_or(exit, |failure| Err(anyhow::anyhow!(failure)))
}
