//! `-ex` and `-x`, which GDB runs in the order given, however the two are mixed.

use std::path::PathBuf;

use anyhow::Result;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use itertools::Itertools;

use crate::config::read_text;

pub struct StartupCommands(Vec<Source>);

enum Source {
    Text(String),
    File(PathBuf),
}

// The two options as clap derives them, which loses their order.
#[derive(Args)]
struct Unordered {
    /// Run a GDB command at the start; also -ex
    #[arg(long, alias = "eval-command", value_name = "CMD", help_heading = "The debugger", allow_hyphen_values = true)]
    ex: Vec<String>,
    /// Run a file of GDB commands at the start
    #[arg(short, long = "command", value_name = "FILE", help_heading = "The debugger")]
    x: Vec<PathBuf>,
}

impl StartupCommands {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The lines of each option.
    pub fn commands(&self) -> Result<Vec<Vec<String>>> {
        let lines = |text: &str| text.lines().map(String::from).collect();
        let read = |source: &Source| match source {
            Source::Text(text) => Ok(lines(text)),
            Source::File(file) if file.extension().is_some_and(|extension| extension == "py") => {
                Ok(vec![format!("source {}", file.display())])
            }
            Source::File(file) => Ok(lines(&read_text(file)?)),
        };
        self.0.iter().map(read).collect()
    }
}

impl FromArgMatches for StartupCommands {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let Unordered { ex, x } = Unordered::from_arg_matches(matches)?;
        let positions = |name| matches.indices_of(name).into_iter().flatten();
        let texts = positions("ex").zip(ex.into_iter().map(Source::Text));
        let files = positions("x").zip(x.into_iter().map(Source::File));
        let in_order = texts.chain(files).sorted_by_key(|(position, _)| *position);
        Ok(Self(in_order.map(|(_, source)| source).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|startup| *self = startup)
    }
}

impl Args for StartupCommands {
    fn augment_args(command: Command) -> Command {
        Unordered::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Unordered::augment_args_for_update(command)
    }
}
