//! Where a session is recorded, and the opening and closing of its journal.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use clap::Args;

use super::config_options::LoadedConfig;
use super::print_error;
use crate::gdb::LiveSession;
use crate::journal::{self, Mode, Note, SessionInfo};
use crate::procedures::Launch;
use crate::procedures::rank::Rank;

#[derive(Args)]
pub struct RecordOptions {
    /// Record to this new file, not to the state folder
    #[arg(long, value_name = "FILE", help_heading = "Recording", conflicts_with = "no_record")]
    pub record: Option<PathBuf>,
    /// Keep no recording
    #[arg(long, help_heading = "Recording")]
    pub no_record: bool,
    /// Keep this text in the recording, to say where it was made
    #[arg(long, value_name = "TEXT", help_heading = "Recording")]
    remark: Option<String>,
}

pub struct OpenRecording {
    pub live: LiveSession,
    /// `None` if nothing is kept.
    pub path: Option<PathBuf>,
    /// How many recordings the history keeps, if this one is in it.
    history_limit: Option<usize>,
}

impl RecordOptions {
    /// A state folder that cannot be written does not keep anyone from debugging.
    pub fn open(&self, setup: &LoadedConfig, mode: Mode, launch: &Launch) -> Result<OpenRecording> {
        let started = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let mut warning = None;
        let kept = match &self.record {
            Some(path) => Some((create(path)?, path.clone())),
            None if self.no_record || setup.config.recordings_kept == 0 => None,
            None => match create_in_history(setup, started) {
                Ok(kept) => Some(kept),
                Err(error) => {
                    warning =
                        Some(format!("This session is not recorded: {}: {error:#}", setup.folders.state.display()));
                    None
                }
            },
        };
        let (file, path) = match kept {
            Some((file, path)) => (file, Some(path)),
            None => (tempfile::tempfile().context("cannot make a temporary file for the session's past")?, None),
        };
        let system = rustix::system::uname();
        let about = SessionInfo {
            wavebreak: env!("CARGO_PKG_VERSION").into(),
            mode,
            program: launch.program.clone(),
            system: [system.sysname(), system.release(), system.machine()].map(|word| word.to_string_lossy()).join(" "),
            started: started.as_secs(),
            remark: self.remark.clone(),
            is_rank: Rank::own().is_one_of_several(),
        };
        let live = LiveSession::open(file, about)?;
        live.learn_secrets(&launch.environment);
        if let Some(warning) = warning {
            live.note(Note::Warning(warning));
        }
        Ok(OpenRecording { live, path, history_limit: self.record.is_none().then_some(setup.config.recordings_kept) })
    }
}

impl OpenRecording {
    /// Ends the recording and every debugger. Only now does the recording push older ones out of the history.
    pub async fn close(&self) {
        let failure = self.live.close().await;
        let Some(path) = &self.path else { return };
        if let Some(failure) = failure {
            print_error(format_args!("the recording {} is incomplete: {failure}", path.display()));
        } else if let Some(limit) = self.history_limit {
            journal::prune_history(path, limit);
        }
    }

    /// For a session that never began: its recording would only hide the last real one.
    pub async fn discard(&self) {
        self.live.close().await;
        if let Some(path) = &self.path {
            std::fs::remove_file(path).ok();
        }
    }

    /// Passes on the outcome of a step without which the session cannot begin.
    pub async fn or_discard<T>(&self, outcome: Result<T>) -> Result<T> {
        if outcome.is_err() {
            self.discard().await;
        }
        outcome
    }
}

fn create_in_history(setup: &LoadedConfig, started: Duration) -> Result<(File, PathBuf)> {
    let path = journal::next_recording(&setup.folders.state, started)?;
    Ok((create(&path)?, path))
}

fn create(path: &Path) -> Result<File> {
    match OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {
            bail!("{} exists already; remove it, or record to another file", path.display())
        }
        opened => {
            let file = opened.with_context(|| format!("cannot record to {}", path.display()))?;
            // The lock keeps the history from removing the file. Not every file system has locks.
            file.try_lock().ok();
            Ok(file)
        }
    }
}
