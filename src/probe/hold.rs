//! Finds the processes that the probe holds, and lets them go.
//!
//! # The protocol
//!
//! Every route to a GPU opens `/dev/kfd`. There, a process that is not traced and has `WAVEBREAK_PROBE_FOLDER` in its
//! environment announces itself in that folder, and waits. The folder must be its user's, and closed to others. It
//! may be shared between nodes, so there are only plain files, each with one writer, and no clocks are compared.
//! A file is a list of `name=value` fields, each ended by a zero byte.
//!
//! | File | Writer | Fields |
//! |---|---|---|
//! | `heartbeat` | wavebreak, twice a second | `count`, `pid`, `machine`, `silence_ms`, `hold_ms` |
//! | `ID.process` | the process, at each change | `state`, `pid`, `allowed`, `machine`, `host`, `program`, rank variables |
//! | `ID.reply` | wavebreak; the process makes it empty | `allow` (a pid), or `release` |
//!
//! The state begins as `held`. It ends as:
//! - `attached`, when the process runs and finds that it is traced. So a debugger attaches, prepares, and continues it.
//! - `released`, when the reply says so.
//! - `gave-up`, when the heartbeat is gone, its `count` has stood still for `silence_ms`, wavebreak's pid is gone from
//!   the same `machine`, or `hold_ms` have passed. So no process waits for ever, however wavebreak ends.
//!
//! Yama lets only an ancestor attach, unless the process names another with `PR_SET_PTRACER`. On wavebreak's machine
//! it names wavebreak, which covers the debuggers that wavebreak starts. For any other debugger, reply with its pid in
//! `allow`, and attach once the announcement has that pid in `allowed`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result};

use super::hold_protocol::*;
use super::library::make_private_folder;

const BEAT: Duration = Duration::from_millis(500);
const PREFIX: &str = "wavebreak-follow-";
const MAX_ANNOUNCEMENT_BYTES: u64 = 4096;

/// A folder in which processes announce themselves. Dropping it removes the folder, and every held process runs on.
pub struct Follower {
    folder: tempfile::TempDir,
    machine: Vec<u8>,
    /// The thread ends when the sender is dropped.
    heartbeat: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

/// When a held process gives up.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// Since the last sign of life from wavebreak.
    pub silence: Duration,
    /// In all.
    pub hold: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { silence: Duration::from_secs(15), hold: Duration::from_secs(600) }
    }
}

/// A process that has opened `/dev/kfd`.
#[derive(Clone, Debug, PartialEq)]
pub struct Announcement {
    /// Differs for each process, also if a pid comes again.
    pub id: String,
    pub state: State,
    pub pid: u32,
    /// Whether the pid means that process here too: the same machine, and the same pid namespace.
    pub is_local: bool,
    /// Its boot id and pid namespace.
    pub machine: Vec<u8>,
    /// Letters, digits, `.`, `_` and `-`, and no `-` in front. `None` if the machine's name is anything else.
    pub host: Option<String>,
    pub program: PathBuf,
    /// The pid, on the process's machine, that may attach with its descendants.
    pub allowed: Option<u32>,
    /// Those of [`RANK_VARIABLES`] that the process has.
    pub rank_variables: BTreeMap<&'static str, String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// A process that was killed while it waited stays so.
    Held,
    Attached,
    Released,
    /// It runs with no debugger.
    GaveUp,
}

impl Follower {
    /// Makes a new folder inside `parent`, which other nodes must share if their processes are to be followed.
    pub fn start(parent: &Path, timeouts: Timeouts) -> Result<Self> {
        let start = || {
            let mut builder = tempfile::Builder::new();
            make_private_folder(parent)?;
            remove_abandoned(parent);
            builder.prefix(PREFIX).permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
            let folder = builder.tempdir_in(std::path::absolute(parent)?)?;
            make_private_folder(folder.path())?;
            let machine = this_machine().unwrap_or_default();
            let mut heartbeat =
                Heartbeat { folder: folder.path().into(), machine: machine.clone(), timeouts, count: 0 };
            heartbeat.beat()?;
            let (sender, receiver) = mpsc::channel();
            // On a thread of its own, so that a busy wavebreak does not look dead.
            let thread = std::thread::Builder::new().name("heartbeat".into()).spawn(move || {
                while receiver.recv_timeout(BEAT.min(timeouts.silence / 4)) == Err(RecvTimeoutError::Timeout) {
                    // If it fails for long, held processes give up, and their announcements say so.
                    heartbeat.beat().ok();
                }
            })?;
            anyhow::Ok(Self { folder, machine, heartbeat: Some((sender, thread)) })
        };
        start().with_context(|| format!("cannot make a folder for following processes in {}", parent.display()))
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The ids of all processes that have announced themselves, in order. It reads none of their files.
    pub fn ids(&self) -> io::Result<Vec<String>> {
        let id = |entry: io::Result<fs::DirEntry>| {
            let name = entry.ok()?.file_name();
            Some(name.to_str()?.strip_suffix(ANNOUNCEMENT_SUFFIX).filter(|id| is_id(id))?.to_owned())
        };
        let mut ids: Vec<_> = fs::read_dir(self.folder())?.filter_map(id).collect();
        ids.sort();
        Ok(ids)
    }

    /// What a process says now. `None` unless that is a well-formed file which only this user can write.
    pub fn announcement(&self, id: &str) -> Option<Announcement> {
        let mut text = Vec::new();
        let file = self.open(id, ANNOUNCEMENT_SUFFIX, File::options().read(true)).ok()?;
        file.take(MAX_ANNOUNCEMENT_BYTES).read_to_end(&mut text).ok()?;
        let text_of = |name| str::from_utf8(field(&text, name)?).ok();
        let pid_of = |name| Some(i32::try_from(number(&text, name)?).ok().filter(|&pid| pid > 0)? as u32);
        let state = match text_of("state")? {
            state::HELD => State::Held,
            state::ATTACHED => State::Attached,
            state::RELEASED => State::Released,
            state::GAVE_UP => State::GaveUp,
            _ => return None,
        };
        let variable = |name| Some((name, text_of(name).filter(|value| is_plain_word(value))?.to_owned()));
        Some(Announcement {
            id: id.to_owned(),
            state,
            pid: pid_of("pid")?,
            is_local: !self.machine.is_empty() && field(&text, "machine")? == self.machine,
            machine: field(&text, "machine")?.into(),
            host: text_of("host").filter(|host| is_plain_word(host)).map(str::to_owned),
            program: OsStr::from_bytes(field(&text, "program")?).into(),
            allowed: pid_of("allowed"),
            rank_variables: RANK_VARIABLES.split(' ').filter_map(variable).collect(),
        })
    }

    /// Asks a held process to let a debugger attach. `debugger` is a pid on the process's machine.
    pub fn allow(&self, id: &str, debugger: u32) -> io::Result<()> {
        self.reply(id, &format!("allow={debugger}\0"))
    }

    /// Lets a held process run on with no debugger.
    pub fn release(&self, id: &str) -> io::Result<()> {
        self.reply(id, "release=\0")
    }

    /// Puts another folder's announcement into this one. Gives the field of our reply so far, which may be empty.
    pub fn copy_announcement(&self, id: &str, text: &[u8]) -> io::Result<String> {
        let mut reply = String::new();
        let mut options = File::options();
        self.open(id, REPLY_SUFFIX, options.read(true).write(true).create(true).mode(0o600))?
            .read_to_string(&mut reply)?;
        let mut draft = tempfile::NamedTempFile::new_in(self.folder())?;
        draft.write_all(text)?;
        draft.persist(self.folder().join(format!("{id}{ANNOUNCEMENT_SUFFIX}")))?;
        Ok(reply.trim_end_matches('\0').into())
    }

    fn reply(&self, id: &str, text: &str) -> io::Result<()> {
        let mut file = self.open(id, REPLY_SUFFIX, File::options().write(true))?;
        file.set_len(0)?;
        file.write_all(text.as_bytes())
    }

    fn open(&self, id: &str, suffix: &str, options: &mut fs::OpenOptions) -> io::Result<File> {
        let refusal = || io::Error::new(io::ErrorKind::PermissionDenied, "it is not a file of this user's alone");
        let path = is_id(id).then(|| self.folder().join(format!("{id}{suffix}"))).ok_or_else(refusal)?;
        let file = options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
        let metadata = file.metadata()?;
        let is_own = metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0;
        (metadata.is_file() && is_own).then_some(file).ok_or_else(refusal)
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.heartbeat.take() {
            drop(sender);
            thread.join().ok();
        }
        // This comes first, so that no process adds files while the folder is being removed.
        fs::remove_file(self.folder().join(OsStr::from_bytes(HEARTBEAT_FILE.to_bytes()))).ok();
    }
}

struct Heartbeat {
    folder: PathBuf,
    machine: Vec<u8>,
    timeouts: Timeouts,
    count: u64,
}

impl Heartbeat {
    /// Writes in place, with numbers of one width: on NFS, a file that was replaced can fail to open or to read.
    fn beat(&mut self) -> io::Result<()> {
        self.count += 1;
        let (count, pid) = (self.count, std::process::id());
        let (silence, hold) = (self.timeouts.silence.as_millis(), self.timeouts.hold.as_millis());
        let numbers = format!("count={count:012}\0pid={pid}\0silence_ms={silence}\0hold_ms={hold}\0machine=");
        let path = self.folder.join(OsStr::from_bytes(HEARTBEAT_FILE.to_bytes()));
        let mut file = File::options().write(true).create(true).truncate(false).mode(0o600).open(path)?;
        file.write_all(&[numbers.as_bytes(), &self.machine, b"\0"].concat())
    }
}

/// A wavebreak that was killed leaves its folder. Nodes' clocks may differ, but not by a day.
fn remove_abandoned(parent: &Path) {
    const DAY: Duration = Duration::from_secs(86_400);
    let age = |path: &Path| path.symlink_metadata().ok()?.modified().ok()?.elapsed().ok();
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let (folder, is_ours) = (entry.path(), entry.file_name().as_bytes().starts_with(PREFIX.as_bytes()));
        let paths = [folder.join(OsStr::from_bytes(HEARTBEAT_FILE.to_bytes())), folder.clone()];
        let last_change = || paths.iter().filter(|path| path.exists()).map(|path| age(path)).min().flatten();
        if is_ours && last_change().is_some_and(|age| age > DAY) {
            fs::remove_dir_all(folder).ok();
        }
    }
}

fn this_machine() -> io::Result<Vec<u8>> {
    let boot = fs::read(OsStr::from_bytes(BOOT_ID.to_bytes()))?;
    let namespace = fs::read_link(OsStr::from_bytes(PID_NAMESPACE.to_bytes()))?;
    Ok([boot.trim_ascii_end(), namespace.as_os_str().as_bytes()].concat())
}

fn is_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-')
}

/// Whether a shell, and ssh, would take it as one word and not as an option.
fn is_plain_word(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    !text.is_empty() && !text.starts_with('-') && text.bytes().all(is_plain)
}
