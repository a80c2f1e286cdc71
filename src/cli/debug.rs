//! `wavebreak PROGRAM`: a live session.

use anyhow::{Result, ensure};
use clap::Args;

use super::checks::CheckOptions;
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

const NO_TERMINAL: &str = "\
standard output is not a terminal, so nothing can be shown or typed
  To debug by hand, ask for a terminal: `srun --pty`, `ssh -t` or `docker run -it`.
  To run the program unattended, use `wavebreak triage PROGRAM`, or give --script, -ex or --headless.";

#[derive(Args)]
pub struct Debug {
    #[command(flatten)]
    target: TargetOptions,
    #[command(flatten)]
    checks: CheckOptions,
    #[command(flatten)]
    live: LiveOptions,
}

pub async fn run(Debug { target, checks, live: options }: Debug) -> Result<Exit> {
    let script = options.screen.script()?;
    if target.is_empty() && checks.is_empty() && script.is_none() {
        return print(WELCOME);
    }
    let setup = options.config.load()?;
    let launch = checks.add_to(target.launch(&setup.config, checks.wants_precise_memory())?)?;
    let has_work = script.is_some() || target.has_commands() || options.record.record.is_some();
    ensure!(has_work || !options.screen.lacks_terminal(), NO_TERMINAL);

    // A script must do the same every time, so it neither loads nor saves any state.
    let is_interactive = setup.config.remember && script.is_none() && !options.screen.is_headless();
    let program = launch.program.as_ref().filter(|_| is_interactive).map(OsText::path);
    let mut loaded = program.map(|program| SavedState::load(&setup.folders, program));
    let breakpoints = match &mut loaded {
        Some(Ok(state)) => {
            // Commands expect GDB's own start. What a session was not given, it cannot have deleted.
            state.breakpoints.retain(|_| !target.has_commands());
            state.breakpoints.clone()
        }
        _ => Vec::new(),
    };

    let recording = options.record.open(&setup, Mode::Debug, &launch)?;
    let driver = Driver::new(recording.live.clone(), launch.clone());
    let screen = recording.or_discard(options.screen.script_screen(Engine::live(driver.clone()), &setup)).await?;
    recording.or_discard(driver.start(breakpoints, launch.commands.clone())).await?;
    let loaded = loaded.transpose().unwrap_or_else(|error| {
        screen.app.borrow_mut().show_error(error);
        None
    });
    if let Some(state) = &loaded {
        screen.app.borrow_mut().restore_state(state);
    }

    let exit = screen::show(&screen, script, &setup).await;
    if let Some((program, loaded)) = program.zip(loaded).filter(|_| driver.has_started()) {
        let mut state = loaded.clone();
        screen.app.borrow().save_state(&mut state);
        let saved = state.save_changes(&loaded, &setup.folders, program);
        saved.unwrap_or_else(|error| print_error(format_args!("{error:#}")));
    }
    driver.end_job().await;
    recording.close().await;
    driver.start_failure().map_or(exit, |failure| Err(anyhow::anyhow!(failure)))
}
