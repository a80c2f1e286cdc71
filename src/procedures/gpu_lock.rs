//! Shares a GPU with other jobs: an exclusive lock, and one recovery when the GPU is out of resources.

use std::fs::{File, Permissions, TryLockError};
use std::io::{self, Read, Seek};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context as _, Result};
use tokio::process::Command;
use tokio::sync::oneshot;

use crate::gdb::LiveSession;
use crate::journal::{GpuLockStep, MessageKind, Note};
use crate::session::Scrollback;

/// The most of a recovery command's output that is read.
const MAX_OUTPUT: u64 = 1 << 20;

#[derive(Clone, Debug, Default)]
pub struct GpuLockSettings {
    pub lock: Option<PathBuf>,
    /// A shell command. Without one, the GPU is never reset.
    pub recover: Option<String>,
}

/// The lock lasts until this is dropped, or the process dies.
pub struct GpuLock {
    _lock: Option<File>,
    recovery: Option<String>,
}

impl GpuLockSettings {
    /// The file that other GPU test harnesses lock.
    pub fn default_lock_file() -> PathBuf {
        std::env::var_os("AMDGCN_AMDHSA_LOCK_FILE")
            .filter(|file| !file.is_empty())
            .unwrap_or("/tmp/gcn.lock".into())
            .into()
    }

    /// Waits for the lock, if one was asked for. Dropping the future gives up the wait.
    pub async fn acquire(&self, live: &LiveSession) -> Result<GpuLock> {
        let lock = match &self.lock {
            Some(path) => Some(lock(live, path).await.with_context(|| format!("cannot lock {}", path.display()))?),
            None => None,
        };
        Ok(GpuLock { _lock: lock, recovery: self.recover.clone() })
    }
}

impl GpuLock {
    /// Call after a run that failed for want of resources, once its processes are gone.
    /// Says whether to try again, which it does only once.
    pub async fn recover(&mut self, live: &LiveSession) -> Result<bool> {
        let Some(command) = self.recovery.take() else { return Ok(false) };
        live.note(Note::GpuLock(GpuLockStep::Recovering { command: command.clone() }));
        live.message(
            MessageKind::Notice,
            format!("The GPU is out of resources. Running `{command}`, then trying once more."),
        );
        // A pipe would stay open for as long as a daemon that the command starts.
        let mut log = tempfile::tempfile()?;
        let mut shell = Command::new("sh");
        shell.args(["-c", &command]).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
        let status = shell.kill_on_drop(true).status().await.context("cannot run the --recover command")?;

        let (mut bytes, mut output) = (Vec::new(), Scrollback::default());
        log.rewind()?;
        log.take(MAX_OUTPUT).read_to_end(&mut bytes)?;
        output.write(MessageKind::Plain, &bytes);
        let output = output.tail(10).join("\n");
        if !status.success() {
            live.message(MessageKind::Error, format!("`{command}` failed ({status}). {output}").trim_end());
        }
        live.note(Note::GpuLock(GpuLockStep::Recovered { exit_code: status.code(), output }));
        Ok(true)
    }
}

async fn lock(live: &LiveSession, path: &Path) -> io::Result<File> {
    let file = open(path)?;
    let name = path.display().to_string();
    let file = match file.try_lock() {
        Ok(()) => file,
        Err(TryLockError::Error(error)) => return Err(error),
        Err(TryLockError::WouldBlock) => {
            live.note(Note::GpuLock(GpuLockStep::Waiting { file: name.clone() }));
            live.message(MessageKind::Notice, format!("Waiting for another job to release {name}."));
            // Blocking keeps our place among the waiters. The runtime would wait for a thread of its own at exit.
            let (sender, locked) = oneshot::channel();
            std::thread::Builder::new().spawn(move || sender.send(file.lock().map(|()| file)).ok())?;
            locked.await.map_err(io::Error::other)??
        }
    };
    live.note(Note::GpuLock(GpuLockStep::Locked { file: name }));
    Ok(file)
}

/// `flock` needs no write access, so another user's file will do. A new one is left open to other users.
fn open(path: &Path) -> io::Result<File> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => match File::create_new(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => File::open(path),
            created => created.inspect(|file| drop(file.set_permissions(Permissions::from_mode(0o666)))),
        },
        opened => opened,
    }
}
