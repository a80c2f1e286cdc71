//! What a finished run did, with assertions that show all of it when they fail.

use std::fmt;
use std::process::ExitStatus;

use serde_json::Value;

use super::Scratch;

pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub scratch: Scratch,
    pub(super) command: String,
}

impl Outcome {
    #[track_caller]
    pub fn assert_code(&self, code: i32) -> &Self {
        assert!(self.status.code() == Some(code), "expected exit code {code}\n{self}");
        self
    }

    #[track_caller]
    pub fn assert_stdout(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "standard output lacks {text:?}\n{self}");
        self
    }

    /// The console's echo of a command does not count, since it holds whatever the test typed.
    #[track_caller]
    pub fn assert_stderr(&self, text: &str) -> &Self {
        let is_echo = |line: &&str| line.starts_with("(gdb) ") || line.starts_with("(rocgdb) ");
        let printed: String = self.stderr.split_inclusive('\n').filter(|line| !is_echo(line)).collect();
        assert!(printed.contains(text), "standard error lacks {text:?}\n{self}");
        self
    }

    /// Neither output holds the text.
    #[track_caller]
    pub fn assert_lacks(&self, text: &str) -> &Self {
        let found = self.stdout.contains(text) || self.stderr.contains(text);
        assert!(!found, "the output holds {text:?}\n{self}");
        self
    }

    #[track_caller]
    pub fn assert_no_leftovers(&self) -> &Self {
        self.scratch.assert_no_leftovers();
        self
    }

    /// Standard output, which must be one JSON value and nothing else.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("standard output is not JSON: {error}\n{self}"),
        }
    }

    /// The JSON objects that start a line of standard output, as `:report` prints them among
    /// screens and console text.
    pub fn reports(&self) -> Vec<Value> {
        self.stdout
            .match_indices('{')
            .filter(|&(at, _)| at == 0 || self.stdout[..at].ends_with('\n'))
            .filter_map(|(at, _)| serde_json::Deserializer::from_str(&self.stdout[at..]).into_iter().next()?.ok())
            .collect()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { command, status, stdout, stderr, .. } = self;
        write!(f, "{command}\n{status}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}
