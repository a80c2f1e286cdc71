//! Which debugger to run, and with which arguments.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

#[derive(Clone, Debug)]
pub struct Invocation {
    /// The debugger and any arguments that the user gave it.
    pub words: Vec<String>,
    /// Empty when the debugger runs here.
    pub launcher: Vec<String>,
    /// No `rocgdb` was found, so this is plain `gdb`.
    pub is_fallback: bool,
}

impl Invocation {
    pub fn new(gdb: Option<&str>, launcher: Option<&str>, skip_init_files: bool) -> Result<Self> {
        let launcher = launcher.map(|text| split("--launcher", text)).transpose()?.unwrap_or_default();
        let chosen = match gdb {
            Some(text) => Some(split("--gdb", text)?),
            None if launcher.is_empty() => find_rocgdb().map(|path| vec![path]),
            None => Some(vec!["rocgdb".into()]),
        };
        let is_fallback = chosen.is_none();
        let mut words = chosen.unwrap_or_else(|| vec!["gdb".into()]);
        words.extend(skip_init_files.then(|| "-nx".into()));
        Self { words, launcher, is_fallback }.checked()
    }

    /// The same debugger on another node of the cluster, where it has the same path but may not be on PATH.
    pub fn behind(&self, launcher: Vec<String>) -> Result<Self> {
        let mut words = self.words.clone();
        let path = which::which(&words[0]).ok().filter(|_| !self.is_remote());
        if let Some(path) = path.and_then(|path| std::path::absolute(path).ok()?.into_os_string().into_string().ok()) {
            words[0] = path;
        }
        Self { words, launcher, ..*self }.checked()
    }

    /// Some launchers split words again and some do not, so only words that need no quoting are safe.
    fn checked(self) -> Result<Self> {
        let is_plain = |word: &&String| {
            word.chars().all(|character| character.is_ascii_alphanumeric() || "_-+=/.,:@%".contains(character))
        };
        if let Some(word) = self.words.iter().find(|word| self.is_remote() && !is_plain(word)) {
            anyhow::bail!(
                "`{word}` in --gdb needs quoting, which launchers treat differently; put it in a wrapper script on that machine"
            );
        }
        Ok(self)
    }

    pub fn is_remote(&self) -> bool {
        !self.launcher.is_empty()
    }

    /// Another of ROCm's programs on this machine, from the debugger's own folder if that has it.
    pub fn rocm_tool(&self, name: &str) -> Option<PathBuf> {
        let beside = which::which(&self.words[0]).and_then(|debugger| which::which(debugger.with_file_name(name)));
        beside.or_else(|_| which::which(name)).ok().or_else(|| in_rocm(name))
    }

    /// The command as the user knows it.
    pub fn name(&self) -> String {
        [&self.launcher[..], &self.words].concat().join(" ")
    }

    /// Advice for a launcher that ended with this error output before GDB started.
    pub(super) fn remedy(&self, last_words: &str) -> Option<&'static str> {
        let last_words = last_words.to_lowercase();
        let says = |signs: &[&str]| self.is_remote() && signs.iter().any(|sign| last_words.contains(sign));
        if says(&["password", "passphrase", "permission denied (", "host key verification", "tty", "terminal"]) {
            Some(
                "a launcher gets no terminal, so it cannot ask anything: use a key, an agent or a shared connection, and no -t",
            )
        } else if says(&["not found", "no such file"]) && !self.words[0].contains('/') {
            Some("give --gdb the debugger's whole path on that machine")
        } else {
            None
        }
    }

    pub(super) fn command_line(&self) -> Vec<String> {
        // GDB 18 colours its start-up errors even on a pipe. A program that an init file runs would read MI's input.
        let early: &[&str] = if self.is_remote() {
            &[]
        } else {
            &["-eiex", "set inferior-tty /dev/null", "-iex", "set style enabled off"]
        };
        let ours = ["-q", "-i=mi3"].iter().chain(early).map(|&word| word.to_owned());
        self.launcher.iter().chain(&self.words).cloned().chain(ours).collect()
    }
}

fn split(option: &str, text: &str) -> Result<Vec<String>> {
    let words = shlex::split(text).with_context(|| format!("{option} has an unclosed quote: {text}"))?;
    ensure!(!words.is_empty(), "{option} names no command");
    Ok(words)
}

fn find_rocgdb() -> Option<String> {
    if which::which("rocgdb").is_ok() {
        return Some("rocgdb".into());
    }
    in_rocm("rocgdb")?.to_str().map(str::to_owned)
}

fn in_rocm(name: &str) -> Option<PathBuf> {
    let roots = std::env::var_os("ROCM_PATH").map(PathBuf::from).into_iter().chain(["/opt/rocm".into()]);
    roots.map(|root| root.join("bin").join(name)).find(|path| path.is_file())
}
