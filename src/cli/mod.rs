//! The command line, its exit codes, and what each subcommand does.

mod checks;
mod config_options;
mod debug;
mod demo;
mod doctor;
mod gdb_style;
mod merge;
mod recording;
mod replay;
mod screen;
mod selftest;
mod startup_commands;
mod stress;
mod target;
mod triage;
mod unattended;
mod usage_error;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context as _, Result};
use clap::{CommandFactory, Parser, Subcommand, ValueEnum};
use itertools::Itertools;

use crate::config;
use crate::highlight;
use crate::probe;
use crate::screenshot;
use crate::theme;
use crate::ui;

/// A terminal front end for ROCgdb that finds the line, lane and address of a GPU fault.
#[derive(Parser)]
#[command(name = "wavebreak", version, args_conflicts_with_subcommands = true, max_term_width = 110)]
#[command(after_help = "Exit codes: 0 all well, 1 a finding, 2 wavebreak could not do the job, 77 skipped.")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    debug: debug::Debug,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program unattended, and explain its fault or hang on one page
    ///
    /// Precise memory is on unless --precise-memory=off is given.
    Triage(Box<triage::TriageOptions>),
    /// Fold the triage reports of a job's ranks into one
    Merge(merge::Merge),
    /// Run many inferiors on one GPU, each to one kernel stop, on a live timeline
    Stress(Box<stress::Stress>),
    /// Explore a recording, or another tool's GDB/MI log
    Replay(replay::Replay),
    /// Check the debugger, the GPUs, permissions and a program, and say what to do
    Doctor(doctor::Doctor),
    /// Take a tour of a built-in recording; it needs no GPU, GDB or file
    Demo(demo::Demo),
    /// Print the path of the probe, to preload into a program that you will attach to
    ///
    /// For example: LD_PRELOAD=$(wavebreak probe) ./app
    Probe,
    /// List the themes
    Themes,
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    Man,
    /// Print a reference page in Markdown
    Reference { page: ReferencePage },
}

#[derive(Clone, Copy, ValueEnum)]
enum ReferencePage {
    Actions,
    Config,
    /// The licences of the font and the syntax definitions inside the program
    Notices,
}

/// How a job that could be done turned out.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Exit {
    Well = 0,
    Finding = 1,
    Skipped = 77,
}

const COULD_NOT: u8 = 2;

/// Runs wavebreak with this process's arguments.
pub fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args_os().collect();
    crate::procedures::launch::exec_wrapper::run_if_called(&arguments);
    match run(gdb_style::parse(arguments)) {
        Ok(exit) => ExitCode::from(exit as u8),
        // Whoever read our output has seen enough.
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            print_error(format_args!("{error:#}"));
            ExitCode::from(COULD_NOT)
        }
    }
}

fn run(cli: Cli) -> Result<Exit> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = tokio::task::LocalSet::new().block_on(&runtime, dispatch(cli));
    // A read of a source file on a dead network mount must not keep us from leaving.
    runtime.shutdown_background();
    outcome
}

async fn dispatch(cli: Cli) -> Result<Exit> {
    crate::signals::survive_file_size_limit()?;
    match cli.command {
        None => debug::run(cli.debug).await,
        Some(Command::Triage(options)) => triage::run(*options).await,
        Some(Command::Merge(options)) => merge::run(&options),
        Some(Command::Stress(options)) => stress::run(*options).await,
        Some(Command::Replay(replay)) => replay::run(replay).await,
        Some(Command::Doctor(options)) => doctor::run(&options).await,
        Some(Command::Demo(demo)) => demo::run(demo).await,
        Some(Command::Probe) => print(format!("{}\n", probe::install().context("cannot install the probe")?.display())),
        Some(Command::Themes) => print(themes()),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "wavebreak", &mut script);
            print(script)
        }
        Some(Command::Man) => {
            let mut page = Vec::new();
            clap_mangen::Man::new(Cli::command()).render(&mut page)?;
            print(page)
        }
        Some(Command::Reference { page: ReferencePage::Actions }) => print(ui::reference()),
        Some(Command::Reference { page: ReferencePage::Config }) => print(config::reference()),
        Some(Command::Reference { page: ReferencePage::Notices }) => {
            print(screenshot::font_licence() + &highlight::notices())
        }
    }
}

fn print(text: impl AsRef<[u8]>) -> Result<Exit> {
    std::io::stdout().write_all(text.as_ref())?;
    Ok(Exit::Well)
}

/// A reader that has seen enough must not turn a finding into a pass.
fn print_verdict(text: &str) -> Result<()> {
    match print(text) {
        Err(error) if !is_closed_pipe(&error) => Err(error),
        _ => Ok(()),
    }
}

/// Writes a message on standard error. Names in it come from outside, so their control characters do not.
fn print_error(message: impl std::fmt::Display) {
    let text = message.to_string().replace(|character: char| character.is_control() && character != '\n', "\u{fffd}");
    writeln!(std::io::stderr(), "wavebreak: {text}").ok();
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .root_cause()
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

fn themes() -> String {
    let folder = config::Folders::find().ok().and_then(|folders| folders.config.join("themes").read_dir().ok());
    let files = folder.into_iter().flatten().flatten().map(|file| file.path());
    let files = files.filter(|path| path.extension().is_some_and(|extension| extension == "toml"));
    let own = files.filter_map(|path| Some(path.file_stem()?.to_string_lossy().into_owned())).sorted();
    theme::BUILT_IN.iter().map(|&name| name.to_owned()).chain(own).unique().map(|name| name + "\n").collect()
}
