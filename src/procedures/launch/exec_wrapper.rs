//! Starts the program as it would start alone.
//!
//! GDB starts a program through a shell, and several things change on the way: the shell expands `[1]` in the path and
//! drops variables such as `a.b`, `argv[0]` becomes absolute, and ignored signals are lost. So wavebreak is GDB's
//! `exec-wrapper`: the shell runs [`run_if_called`], which puts these right and then executes the program.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use bstr::ByteSlice;
use rustix::process::{Pid, getpgid, setpgid};

use crate::gdb::Debugger;
use crate::protocol::{Fact, OsText, Set, ShowSetting, shell_word};

const OPTION: &str = "--exec-wrapper";
/// Begins the name of a variable whose value is `;NAME=VALUE;`, for one that GDB or the shell would not pass on.
const CARRIER: &str = "WAVEBREAK_SET_";
/// A shell sets or drops these by itself.
const SHELL_VARIABLES: [&str; 9] = ["_", "IFS", "OLDPWD", "OPTIND", "PS1", "PS2", "PS4", "PWD", "SHLVL"];
const SIGNALS: std::ops::RangeInclusive<libc::c_int> = 1..=64;
/// The shell's code for a program that cannot be executed.
const CANNOT_EXECUTE: i32 = 126;

/// Bit N-1 is set if wavebreak was started with signal N ignored.
static IGNORED_SIGNALS: AtomicU64 = AtomicU64::new(0);

/// This runs before `main`, since Rust's runtime then ignores SIGPIPE.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_IGNORED_SIGNALS: extern "C" fn() = {
    extern "C" fn note_ignored_signals() {
        for signal in SIGNALS {
            // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads.
            let is_ignored = unsafe {
                let mut action: libc::sigaction = std::mem::zeroed();
                libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
            };
            IGNORED_SIGNALS.fetch_or(u64::from(is_ignored) << (signal - 1), Ordering::Relaxed);
        }
    }
    note_ignored_signals
};

/// Makes wavebreak GDB's wrapper for this program, and gives the variables to set in GDB for this environment.
/// There is no wrapper behind a launcher, or where an init file has set its own.
pub async fn install(
    gdb: &Debugger,
    program: &OsText,
    environment: Vec<(OsText, OsText)>,
) -> Fact<Vec<(OsText, OsText)>> {
    if gdb.target().remote {
        return Ok(environment);
    }
    let present = gdb.ask(ShowSetting { name: "exec-wrapper".into() }).await?;
    if !present.is_empty() && !present.contains(OPTION) {
        return Ok(environment);
    }
    // This name holds even if wavebreak's own file is replaced meanwhile.
    let (pid, ignored) = (std::process::id(), IGNORED_SIGNALS.load(Ordering::Relaxed));
    let start = format!("exec-wrapper /proc/{pid}/exe {OPTION} {pid} {ignored} ");
    let setting = [start.as_bytes(), &shell_word(program.bytes())].concat();
    gdb.ask(Set { inferior: None, setting: setting[..].into() }).await?;

    // `set environment` trims its value. Of two values for one name, the later holds.
    let variables: BTreeMap<_, _> = environment.into_iter().collect();
    let carry = |(index, (name, value)): (usize, (OsText, OsText))| {
        if survives_shell(name.bytes()) && value.bytes().trim_ascii() == value.bytes() {
            return (name, value);
        }
        let assignment = [b";", name.bytes(), b"=", value.bytes(), b";"].concat();
        (OsText::new(format!("{CARRIER}{index}")), assignment[..].into())
    };
    Ok(variables.into_iter().enumerate().map(carry).collect())
}

/// Returns only if this process is not GDB's wrapper.
pub fn run_if_called(arguments: &[OsString]) {
    let [_, option, pid, ignored, typed_name, words @ ..] = arguments else { return };
    let number = |word: &OsString| word.to_str()?.parse::<u64>().ok();
    let (true, Some(pid), Some(ignored)) = (option == OPTION, number(pid), number(ignored)) else { return };
    let wavebreak = PathBuf::from(format!("/proc/{pid}"));
    let Some((program, arguments)) = undo_glob(words, &wavebreak.join("cwd"), typed_name.as_ref()) else { return };

    let mut command = Command::new(&program);
    // With `--cwd`, the name that was typed may no longer lead to the program.
    if which::which(typed_name).is_ok_and(|found| is_same_file(&found, &program)) {
        command.arg0(typed_name);
    }
    command.args(arguments).env_clear().envs(environment(&wavebreak));
    Pid::from_raw(pid as i32).and_then(join_foreground);
    let set_signals = move || {
        for signal in SIGNALS {
            let action = if ignored >> (signal - 1) & 1 == 1 { libc::SIG_IGN } else { libc::SIG_DFL };
            // SAFETY: neither action runs any code. The signals that cannot be set refuse it.
            unsafe { libc::signal(signal, action) };
        }
        Ok(())
    };
    // SAFETY: there is no fork, and this process has one thread.
    let error = unsafe { command.pre_exec(set_signals) }.exec();
    eprintln!("wavebreak: cannot run {}: {error}", program.display());
    std::process::exit(CANNOT_EXECUTE)
}

/// Splits the shell's words into the program and its arguments. GDB does not quote `[`, `*`, `?` or `{` in the
/// program's path, so the shell may have put the names of other files in its place.
fn undo_glob<'a>(words: &'a [OsString], folder: &Path, typed_name: &Path) -> Option<(PathBuf, &'a [OsString])> {
    let expanded = path_in_gdb(folder, typed_name).and_then(|path| {
        let matches = glob(&path);
        let (first, arguments) = words.split_at_checked(matches.len())?;
        (!first.is_empty() && first.iter().all(|word| matches.contains(word))).then_some((path, arguments))
    });
    expanded.or_else(|| words.split_first().map(|(program, arguments)| (program.into(), arguments)))
}

/// GDB looks in its own folder and then on PATH, and resolves all links but the last. `None` if no shell would expand it.
fn path_in_gdb(folder: &Path, typed_name: &Path) -> Option<PathBuf> {
    let found =
        Some(folder.join(typed_name)).filter(|path| path.is_file()).or_else(|| which::which(typed_name).ok())?;
    let path = found.parent()?.canonicalize().ok()?.join(found.file_name()?);
    let has_any = |characters: &str| path.as_os_str().as_bytes().find_byteset(characters).is_some();
    (has_any("[*?{") && !has_any(QUOTED_BY_GDB)).then_some(path)
}

/// GDB 13 to 18 quote a program's path for the shell only if it has one of these.
pub const QUOTED_BY_GDB: &str = "'!\"()$&;<> \n\t";

fn glob(pattern: &Path) -> Vec<OsString> {
    let Ok(pattern) = CString::new(pattern.as_os_str().as_bytes()) else { return Vec::new() };
    // SAFETY: zeros are an empty `glob_t`. The call fills it with `gl_pathc` strings, which are copied and then freed.
    unsafe {
        let mut found: libc::glob_t = std::mem::zeroed();
        libc::glob(pattern.as_ptr(), libc::GLOB_BRACE, None, &mut found);
        let path = |index| OsStr::from_bytes(CStr::from_ptr(*found.gl_pathv.add(index)).to_bytes()).to_owned();
        let paths = (0..found.gl_pathc).map(path).collect();
        libc::globfree(&mut found);
        paths
    }
}

/// What GDB gave the shell, with wavebreak's own values for the variables that a shell does not pass on as they are.
fn environment(wavebreak: &Path) -> BTreeMap<OsString, OsString> {
    let original = fs::read(wavebreak.join("environ")).unwrap_or_default();
    let assignment = |text: &[u8]| {
        let (name, value) = text.split_once_str("=")?;
        Some((OsStr::from_bytes(name).to_owned(), OsStr::from_bytes(value).to_owned()))
    };
    let has_moved = !is_same_file(".".as_ref(), &wavebreak.join("cwd"));
    let is_right = |name: &OsString| survives_shell(name.as_bytes()) || (name == "PWD" && has_moved);
    let (carriers, passed): (Vec<_>, Vec<_>) =
        std::env::vars_os().partition(|(name, _)| name.as_bytes().starts_with(CARRIER.as_bytes()));
    let passed =
        passed.into_iter().filter(|(name, _)| !SHELL_VARIABLES.iter().any(|own| name == own) || is_right(name));
    let restored = original.split_str("\0").filter_map(assignment).filter(|(name, _)| !is_right(name));
    let carried =
        carriers.iter().filter_map(|(_, text)| assignment(text.as_bytes().strip_prefix(b";")?.strip_suffix(b";")?));
    passed.chain(restored).chain(carried).collect()
}

fn survives_shell(name: &[u8]) -> bool {
    let is_identifier = name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && name.first().is_some_and(|first| !first.is_ascii_digit());
    is_identifier && !SHELL_VARIABLES.iter().any(|own| own.as_bytes() == name)
}

/// GDB gives the program a process group of its own, in which it could not read the terminal that it shares with us.
fn join_foreground(wavebreak: Pid) -> Option<()> {
    let foreground = rustix::termios::tcgetpgrp(File::open("/dev/tty").ok()?).ok()?;
    (getpgid(Some(wavebreak)) == Ok(foreground)).then(|| setpgid(None, Some(foreground)).ok())?
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(one).is_some() && identity(one) == identity(other)
}
