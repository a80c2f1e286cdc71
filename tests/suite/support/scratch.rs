//! A test's own folder and environment, and the processes that were started in it.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::wait::holds_within;

/// Every descendant of a run inherits this variable, whose value is the run's own folder.
const MARKER: &str = "WAVEBREAK_TEST_SCRATCH";

/// How long a process that was told to end may take over it.
const GRACE: Duration = Duration::from_secs(20);

/// Set this to 0 for ROCm's usual layout, which packs small buffers into 2 MiB blocks.
pub const PACKING_OFF: &str = "HSA_DISABLE_FRAGMENT_ALLOCATOR";

const FOLDERS: [(&str, &str); 7] = [
    ("HOME", "home"),
    ("XDG_CONFIG_HOME", "home/.config"),
    ("XDG_CACHE_HOME", "home/.cache"),
    ("XDG_DATA_HOME", "home/.local/share"),
    ("XDG_STATE_HOME", "home/.local/state"),
    ("TMPDIR", "tmp"),
    ("SOFTGPU_STATE_DIR", "softgpu"),
];

/// The working folder of one or more runs, with HOME at `home/`. Clones share it. When the last is
/// dropped, the folder goes, and so does every process that is left of those runs.
#[derive(Clone)]
pub struct Scratch(Arc<Folder>);

struct Folder(TempDir);

#[derive(Debug)]
pub struct Process {
    pub pid: Pid,
    /// The arguments, joined with spaces.
    pub command: String,
}

impl Scratch {
    pub fn new() -> Self {
        let root = TempDir::with_prefix("wavebreak-").unwrap();
        for (_, folder) in FOLDERS {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        Self(Arc::new(Folder(root)))
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.root().join(name)
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Writes a shell script that stands in for a program.
    pub fn stand_in(&self, name: &str, body: &str) -> PathBuf {
        let draft = self.write(format!("{name}.draft"), format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(&draft, fs::Permissions::from_mode(0o755)).unwrap();
        // A file that we wrote could be "text busy": another test's fork may still hold it open.
        let path = self.path(name);
        assert!(Command::new("cp").arg(&draft).arg(&path).status().unwrap().success());
        fs::remove_file(draft).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        let path = self.path(name);
        match fs::read(&path) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
            Err(error) => panic!("cannot read {path:?}: {error}"),
        }
    }

    /// The live processes that descend from runs in this folder, even those that lost their parent.
    pub fn processes(&self) -> Vec<Process> {
        self.0.processes()
    }

    #[track_caller]
    pub fn assert_no_leftovers(&self) {
        let ended = holds_within(GRACE, || self.processes().is_empty());
        assert!(ended, "processes are left over: {:#?}", self.processes());
    }

    /// Keeps the user's files and preferences away from a command.
    pub(super) fn isolate(&self, command: &mut Command) {
        command
            .current_dir(self.root())
            .env(MARKER, self.root())
            .envs(FOLDERS.map(|(variable, folder)| (variable, self.path(folder))))
            .envs([("TERM", "xterm-256color"), ("LANG", "C.UTF-8")])
            // Most planted bugs overrun a buffer by a little, which faults only where buffers are not packed.
            .env(PACKING_OFF, "1");
        for variable in ["NO_COLOR", "COLORTERM", "LC_ALL", "TMUX", "DEBUGINFOD_URLS"] {
            command.env_remove(variable);
        }
    }

    fn root(&self) -> &Path {
        self.0.0.path()
    }
}

impl Folder {
    fn processes(&self) -> Vec<Process> {
        let marker = [MARKER.as_bytes(), b"=", self.0.path().as_os_str().as_bytes()].concat();
        let marked = |entry: fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let environment = fs::read(entry.path().join("environ")).ok()?;
            environment.split(|&byte| byte == 0).find(|entry| *entry == marker)?;
            let arguments = fs::read(entry.path().join("cmdline")).ok()?;
            let command = String::from_utf8_lossy(&arguments).replace('\0', " ");
            Some(Process { pid, command })
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(marked).collect()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // A failed test must not leave a kernel spinning.
        holds_within(GRACE, || {
            let left = self.processes();
            for process in &left {
                // It may have ended by itself since it was listed.
                let _ = kill_process(process.pid, Signal::KILL);
            }
            left.is_empty()
        });
    }
}
