//! Running wavebreak, or any other program, in a scratch folder and under a deadline.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Write;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::wait::{DEADLINE, holds_within};
use super::{Outcome, Scratch, Terminal};

/// Names a virtual environment that has Triton, NumPy and py-spy.
pub const TRITON: &str = "WAVEBREAK_TRITON";
const SCRIPTABLE_SUBCOMMANDS: [&str; 3] = ["stress", "replay", "demo"];

/// The binary under test. It prefers `rocgdb`, so a test of plain GDB passes `--gdb gdb`.
pub fn wavebreak() -> Run {
    Run::new(env!("CARGO_BIN_EXE_wavebreak"))
}

/// Runs commands as a reader of the manual would: with `wavebreak` on PATH, in a folder that has `samples`.
pub fn shell_beside_samples(scratch: &Scratch, commands: &str) -> Run {
    for folder in ["samples", "tests"].into_iter().filter(|folder| !scratch.path(folder).exists()) {
        std::os::unix::fs::symlink(super::project_file(folder), scratch.path(folder)).unwrap();
    }
    let installed = std::path::Path::new(env!("CARGO_BIN_EXE_wavebreak")).parent().unwrap();
    let path = format!("{}:{}", installed.display(), std::env::var("PATH").unwrap());
    let shell = Run::new("sh").within(scratch).env("PATH", &path).args(["-c", commands]);
    if commands.contains("python ") { shell.with_triton(&path) } else { shell }
}

#[must_use = "nothing runs before `run`, `spawn` or `terminal`"]
pub struct Run {
    program: OsString,
    arguments: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
    script: Option<String>,
    stdin: Vec<u8>,
    scratch: Option<Scratch>,
    deadline: Duration,
}

impl Run {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            program: program.as_ref().into(),
            arguments: Vec::new(),
            environment: Vec::new(),
            script: None,
            stdin: Vec::new(),
            scratch: None,
            deadline: DEADLINE,
        }
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().into());
        self
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        arguments.into_iter().fold(self, Self::arg)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.environment.push((name.into(), value.as_ref().into()));
        self
    }

    /// Puts the `python` that has Triton before `path`. All tests share what it compiles.
    pub fn with_triton(self, path: &str) -> Self {
        let shared = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
        self.env("PATH", format!("{}:{path}", super::data(TRITON).join("bin").display()))
            .env("TRITON_CACHE_DIR", shared.join("triton"))
            .env("PYTHONPATH", super::project_file("samples/python"))
            .env("PYTHONDONTWRITEBYTECODE", "1")
            // The sample faults only on its last batch where buffers are packed, as they usually are.
            .env(super::PACKING_OFF, "0")
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    /// Saves the text as `test.script`, and puts `--headless --script test.script` before the other
    /// options. On a terminal, `--headless` is left out.
    pub fn script(mut self, text: &str) -> Self {
        self.script = Some(text.to_owned());
        self
    }

    /// Runs in this folder and not in a new one, to share files with the test or another run.
    pub fn within(mut self, scratch: &Scratch) -> Self {
        self.scratch = Some(scratch.clone());
        self
    }

    /// Replaces the two minutes that each wait may take.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    /// Starts the program in the background.
    pub fn spawn(self) -> Running {
        let (mut command, scratch) = self.command(&["--headless"]);
        let mut stdin = NamedTempFile::new().unwrap();
        stdin.write_all(&self.stdin).unwrap();
        // Unlike pipes, files neither fill up nor wait for a leftover process to close them.
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let appending = |file: &NamedTempFile| -> Stdio { File::options().append(true).open(file).unwrap().into() };
        command.stdin(File::open(&stdin).unwrap()).stdout(appending(&stdout)).stderr(appending(&stderr));
        let words: Vec<_> = command.get_args().collect();
        let description = format!("{:?} {words:?}", self.program);
        let child = command.spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {description}: {error}"));
        let child = OwnedChild(child);
        Running { child, stdout, stderr, description, scratch, deadline: self.deadline }
    }

    /// Starts the program on a terminal of its own.
    pub fn terminal(self, columns: u16, rows: u16) -> Terminal {
        assert!(self.stdin.is_empty(), "on a terminal, input is typed with `send`");
        let (command, scratch) = self.command(&[]);
        Terminal::start(command, scratch, self.deadline, columns, rows)
    }

    fn command(&self, script_options: &[&str]) -> (Command, Scratch) {
        let scratch = self.scratch.clone().unwrap_or_else(Scratch::new);
        let mut arguments = self.arguments.clone();
        if let Some(script) = &self.script {
            let name = "test.script";
            scratch.write(name, script);
            let is_subcommand = |word: &OsString| SCRIPTABLE_SUBCOMMANDS.iter().any(|s| word == s);
            let at = usize::from(arguments.first().is_some_and(is_subcommand));
            let options = [script_options, &["--script", name]].concat();
            arguments.splice(at..at, options.into_iter().map(OsString::from));
        }
        let mut command = Command::new(&self.program);
        scratch.isolate(&mut command);
        command.args(arguments).envs(self.environment.iter().cloned());
        (command, scratch)
    }
}

/// A program in the background, which is killed when this is dropped.
pub struct Running {
    child: OwnedChild,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    description: String,
    deadline: Duration,
    pub scratch: Scratch,
}

impl Running {
    pub fn pid(&self) -> u32 {
        self.child.0.id()
    }

    pub fn signal(&mut self, signal: Signal) {
        self.child.signal(signal);
    }

    pub fn is_running(&mut self) -> bool {
        self.child.status().is_none()
    }

    /// Waits until standard output or standard error holds the text.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) {
        let mut found = false;
        holds_within(self.deadline, || {
            let ended = !self.is_running();
            found = self.output().iter().any(|output| output.contains(text));
            found || ended
        });
        assert!(found, "{text:?} was never printed by {}", self.end());
    }

    #[track_caller]
    pub fn wait(self) -> Outcome {
        match self.wait_or_kill() {
            Ok(outcome) => outcome,
            Err(message) => panic!("{message}"),
        }
    }

    pub(super) fn wait_or_kill(mut self) -> Result<Outcome, String> {
        let deadline = self.deadline;
        let ended = holds_within(deadline, || !self.is_running());
        let outcome = self.end();
        if !ended {
            return Err(format!("killed after {deadline:?}: {outcome}"));
        }
        Ok(outcome)
    }

    fn end(&mut self) -> Outcome {
        let status = self.child.end();
        let [stdout, stderr] = self.output();
        let (scratch, command) = (self.scratch.clone(), self.description.clone());
        Outcome { status, stdout, stderr, scratch, command }
    }

    /// Standard output and standard error so far.
    pub fn output(&self) -> [String; 2] {
        [&self.stdout, &self.stderr].map(|file| self.scratch.read(file))
    }
}

/// A child that does not outlive its owner.
pub(super) struct OwnedChild(pub Child);

impl OwnedChild {
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().unwrap()
    }

    pub fn signal(&mut self, signal: Signal) {
        // Once it has been reaped, its id may be another process's.
        assert_eq!(self.status(), None, "the program ended before {signal:?}");
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    fn end(&mut self) -> ExitStatus {
        self.0.kill().unwrap();
        self.0.wait().unwrap()
    }
}

impl Drop for OwnedChild {
    fn drop(&mut self) {
        self.end();
    }
}
