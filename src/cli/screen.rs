//! Shows an app on the terminal, or plays its script off screen.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::{Context, Result};
use clap::Args;
use ratatui::layout::Size;
use rustix::process::Signal;

use super::config_options::{ConfigOptions, LoadedConfig};
use super::recording::RecordOptions;
use super::{Exit, is_closed_pipe, print_error};
use crate::config::read_text;
use crate::engine::Engine;
use crate::screenshot::{self, Screencast};
use crate::script::{Runner, Script, ScriptScreen};
use crate::signals::Listener;
use crate::terminal::{self, RunningScript};
use crate::theme::ColourDepth;
use crate::ui::{App, MAX_SCREEN, Settings};

const HEADLESS_SIZE: Size = Size::new(120, 40);

#[derive(Args)]
pub struct ScreenOptions {
    /// Run GDB commands and :actions from this file
    #[arg(long, value_name = "FILE", help_heading = "Scripts")]
    script: Option<PathBuf>,
    /// Use no terminal; implied when standard output is not one
    #[arg(long, help_heading = "Scripts")]
    headless: bool,
    /// The size of the headless screen [default: 120x40]
    #[arg(long, value_name = "COLUMNSxROWS", help_heading = "Scripts", value_parser = size)]
    size: Option<Size>,
    /// Film the screen: asciicast, or an animated picture if FILE ends in .png
    #[arg(long, value_name = "FILE", help_heading = "Scripts")]
    cast: Option<PathBuf>,
}

// What every live session with a screen takes. A doc comment would become the subcommand's help.
#[derive(Args)]
pub struct LiveOptions {
    #[command(flatten)]
    pub screen: ScreenOptions,
    #[command(flatten)]
    pub record: RecordOptions,
    #[command(flatten)]
    pub config: ConfigOptions,
}

impl ScreenOptions {
    pub fn is_headless(&self) -> bool {
        self.headless || !std::io::stdout().is_terminal()
    }

    /// There is no terminal, and no option says that none is wanted.
    pub fn lacks_terminal(&self) -> bool {
        self.is_headless() && !self.headless && !self.writes_cast()
    }

    pub fn writes_cast(&self) -> bool {
        self.cast.is_some()
    }

    /// Read this before any debugger starts, so that a bad script costs nothing.
    pub fn script(&self) -> Result<Option<RunningScript>> {
        let read = |path: &PathBuf| {
            Ok(RunningScript { script: Script::parse(&path.display().to_string(), &read_text(path)?)?, is_tour: false })
        };
        self.script.as_ref().map(read).transpose()
    }

    pub fn script_screen(&self, engine: Engine, setup: &LoadedConfig) -> Result<Rc<ScriptScreen>> {
        let variable = |name| std::env::var(name).unwrap_or_default();
        // Pictures made off screen must not depend on the terminal of whoever made them.
        let (term, colorterm) = if self.is_headless() {
            (String::new(), "truecolor".into())
        } else {
            (variable("TERM"), variable("COLORTERM"))
        };
        let depth = ColourDepth::of(!variable("NO_COLOR").is_empty(), &term, &colorterm);
        let app = App::new(
            engine,
            Settings { config: setup.config.clone(), depth, themes: Some(setup.folders.config.join("themes")) },
        )?;
        let size =
            if self.is_headless() { self.size.unwrap_or(HEADLESS_SIZE) } else { crossterm::terminal::size()?.into() };
        let screencast =
            self.cast.as_ref().map(|path| Screencast::create(path, size.width, size.height)).transpose()?;
        Ok(ScriptScreen::new(app, size, self.is_headless(), screencast))
    }
}

/// Returns when the user quits or, off screen, when the script ends.
pub async fn show(
    script_screen: &Rc<ScriptScreen>,
    playing: Option<RunningScript>,
    setup: &LoadedConfig,
) -> Result<Exit> {
    let failure = if script_screen.is_headless {
        tokio::select! {
            failure = play_off_screen(script_screen, playing) => failure?,
            name = ending_signal() => anyhow::bail!("ended by {}", name?),
        }
    } else {
        terminal::run(script_screen.clone(), playing, setup.config.mouse).await?
    };
    std::io::stdout().write_all(script_screen.held_output.take().as_bytes())?;
    let Some(failure) = failure else { return Ok(Exit::Well) };
    if is_closed_pipe(&failure) {
        return Err(failure);
    }
    print_error(format_args!("{failure:#}\n{}", screenshot::text(&script_screen.render().0).trim_end()));
    Ok(Exit::Finding)
}

/// Gives the error of a script line. With no script of the user's, the last screen is printed.
async fn play_off_screen(
    script_screen: &Rc<ScriptScreen>,
    playing: Option<RunningScript>,
) -> Result<Option<anyhow::Error>> {
    let mut runner = Runner::new(script_screen.clone());
    runner.prepare().await?;
    let failure = match &playing {
        Some(playing) => runner.run(&playing.script).await.err(),
        None => None,
    };
    script_screen.hold(std::time::Duration::from_secs(1)).await?;
    if playing.is_none_or(|playing| playing.is_tour) {
        std::io::stdout().write_all(screenshot::text(&script_screen.settle(false).await).as_bytes())?;
    }
    script_screen.screencast.take().map(|screencast| screencast.finish(script_screen.clock())).transpose()?;
    Ok(failure)
}

/// Waits for a signal that asks us to end, and gives its name.
pub async fn ending_signal() -> std::io::Result<&'static str> {
    let (mut interrupt, mut terminate, mut hangup) =
        (Listener::new(Signal::INT)?, Listener::new(Signal::TERM)?, Listener::new(Signal::HUP)?);
    Ok(tokio::select! {
        _ = interrupt.recv() => "SIGINT",
        _ = terminate.recv() => "SIGTERM",
        _ = hangup.recv() => "SIGHUP",
    })
}

fn size(text: &str) -> Result<Size> {
    let number = |text: &str, most: u16| text.trim().parse().ok().filter(|number| (1..=most).contains(number));
    let size = text.split_once(['x', 'X', '×']).and_then(|(width, height)| {
        Some(Size::new(number(width, MAX_SCREEN.width)?, number(height, MAX_SCREEN.height)?))
    });
    size.with_context(|| format!("expected columns and rows, such as 120x40, up to {MAX_SCREEN}"))
}
