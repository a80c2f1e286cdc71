//! `wavebreak replay`: the same screen on a recording.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::Exit;
use super::config_options::{ConfigOptions, LoadedConfig};
use super::screen::{self, ScreenOptions};
use crate::engine::Engine;
use crate::journal::newest_recording;
use crate::replay::Player;
use crate::terminal::RunningScript;

const MAX_FILE: u64 = 1 << 30;

#[derive(Args)]
pub struct Replay {
    /// A .wbr recording or a GDB/MI log [default: the last session]
    file: Option<PathBuf>,
    #[command(flatten)]
    screen: ScreenOptions,
    #[command(flatten)]
    config: ConfigOptions,
}

pub async fn run(options: Replay) -> Result<Exit> {
    let (setup, playing) = (options.config.load()?, options.screen.script()?);
    let path = options.file.or_else(|| newest_recording(&setup.folders.state));
    let path = path.with_context(|| {
        format!("there is no recording in {} yet; name a file, or try `wavebreak demo`", setup.folders.state.display())
    })?;
    let player = read(&path).and_then(Player::open).with_context(|| format!("cannot replay {}", path.display()))?;
    show(player, playing, &options.screen, &setup).await
}

pub async fn show(
    mut player: Player,
    playing: Option<RunningScript>,
    options: &ScreenOptions,
    setup: &LoadedConfig,
) -> Result<Exit> {
    player.seek(player.first_stop_of_interest())?;
    if let Some(notice) = player.notice.as_ref().filter(|_| options.is_headless()) {
        super::print_error(notice);
    }
    screen::show(&options.script_screen(Engine::replaying(player), setup)?, playing, setup).await
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let file = std::fs::File::open(path)?;
    let mut bytes = Vec::new();
    if file.metadata()?.len() <= MAX_FILE {
        (&file).take(MAX_FILE + 1).read_to_end(&mut bytes)?;
    }
    ensure!(
        file.metadata()?.len().max(bytes.len() as u64) <= MAX_FILE,
        "it is larger than {} GiB, the limit",
        MAX_FILE >> 30
    );
    Ok(bytes)
}
