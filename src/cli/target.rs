//! The options that say what to debug and with which debugger, and their checks.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bstr::ByteSlice;
use clap::builder::{BoolishValueParser, OsStringValueParser, TypedValueParser};
use clap::{Args, ValueHint};

use super::startup_commands::StartupCommands;
use crate::config::Config;
use crate::gdb::Invocation;
use crate::procedures::launch::{FollowOptions, exec_wrapper, gcn_run};
use crate::procedures::{Debuggee, Launch, follow};
use crate::protocol::OsText;

#[derive(Args)]
pub struct DebuggerOptions {
    /// The debugger, split as shell words [default: rocgdb, else gdb]
    #[arg(long, value_name = "CMD", help_heading = "The debugger", allow_hyphen_values = true)]
    gdb: Option<String>,
    /// Run the debugger behind `ssh node7`, `srun -N1` or `docker exec -i box`
    #[arg(long, value_name = "CMD", help_heading = "The debugger")]
    launcher: Option<String>,
    /// Read no .gdbinit file; also -nx
    #[arg(long, help_heading = "The debugger")]
    nx: bool,
}

#[derive(Args)]
pub struct TargetOptions {
    #[command(flatten)]
    debugger: DebuggerOptions,
    #[command(flatten)]
    startup: StartupCommands,
    /// Stop threads one by one, not all together
    #[arg(long, help_heading = "The debugger")]
    non_stop: bool,
    /// Make the GPU report the very instruction that faults. It slows the GPU, and can stall a desktop's
    #[arg(long, value_name = "on|off", help_heading = "The debugger", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "on", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    precise_memory: Option<bool>,
    /// Note the program's allocations and launches, with a small preloaded library. It is on by default
    #[arg(long, value_name = "on|off", help_heading = "The debugger", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "on", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    track_allocations: Option<bool>,
    /// Give each process that the program starts a debugger of its own, once it uses a GPU. It is on by default
    #[arg(long, value_name = "on|off", help_heading = "Jobs", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "on", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    follow: Option<bool>,
    /// Start debuggers on other nodes with this command [default: srun inside a Slurm job, else `ssh {host}`]
    #[arg(long, value_name = "CMD", help_heading = "Jobs", value_parser = follow::check_node_launcher)]
    node_launcher: Option<String>,
    /// A folder that all nodes of the job share [default: triage's --out, else ~/.cache/wavebreak]
    #[arg(long, value_name = "DIR", help_heading = "Jobs", value_hint = ValueHint::DirPath)]
    shared_folder: Option<PathBuf>,

    /// Attach to this process; quitting detaches
    #[arg(short, long, help_heading = "The program", conflicts_with = "core")]
    pid: Option<u32>,
    /// Open this core file of PROGRAM
    #[arg(short, long, value_name = "FILE", help_heading = "The program")]
    core: Option<PathBuf>,
    /// Set a variable in the program's environment
    #[arg(long, value_name = "K=V", help_heading = "The program", value_parser = OsStringValueParser::new().try_map(pair))]
    env: Vec<(OsText, OsText)>,
    /// Run the program in this folder
    #[arg(long, value_name = "DIR", help_heading = "The program", value_hint = ValueHint::DirPath)]
    cwd: Option<PathBuf>,
    /// Ask for this XNACK mode, by setting HSA_XNACK
    #[arg(long, value_name = "on|off", help_heading = "The program", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    xnack: Option<bool>,
    /// Look for source files under TO, where the program says FROM
    #[arg(long, value_name = "FROM=TO", help_heading = "The program", value_parser = OsStringValueParser::new().try_map(pair))]
    source_map: Vec<(OsText, OsText)>,
    /// Accepted as in GDB: all that follows PROGRAM is its arguments anyway
    #[arg(long, help_heading = "The program")]
    args: bool,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command_line: Vec<OsString>,
}

impl DebuggerOptions {
    pub fn invocation(&self, config: &Config) -> Result<Invocation> {
        Invocation::new(self.gdb.as_deref().or(config.gdb.as_deref()), self.launcher.as_deref(), self.nx)
    }
}

impl TargetOptions {
    pub fn is_empty(&self) -> bool {
        self.command_line.is_empty() && self.pid.is_none() && self.core.is_none() && self.startup.is_empty()
    }

    /// What reports call the program, process or core file.
    pub fn name(&self) -> String {
        match (self.pid, &self.core) {
            (Some(pid), _) => format!("Process {pid}"),
            (_, Some(core)) => OsText::new(core).to_string(),
            _ => self.command_line.first().map(|program| OsText::new(program).to_string()).unwrap_or_default(),
        }
    }

    pub fn has_commands(&self) -> bool {
        !self.startup.is_empty()
    }

    /// Checks what GDB would only report as "During startup program exited".
    pub fn launch(&self, config: &Config, is_usually_precise: bool) -> Result<Launch> {
        let invocation = self.debugger.invocation(config)?;
        let subject = match (self.pid, &self.core) {
            (Some(pid), _) => Debuggee::Process(pid),
            (_, Some(core)) => Debuggee::Core(OsText::new(core)),
            _ => Debuggee::Program,
        };
        let program = self.command_line.first().map(Path::new);
        if !invocation.is_remote() {
            program.map(check_program).transpose()?;
            if let Some(folder) = &self.cwd {
                ensure!(folder.is_dir(), "--cwd {}: there is no such folder", folder.display());
            }
            if let Some(core) = &self.core {
                std::fs::File::open(core).with_context(|| format!("cannot open the core file {}", core.display()))?;
            }
        }
        if let Some(program) = program.filter(|_| subject == Debuggee::Program) {
            check_can_start(program, invocation.is_remote())?;
        }
        if let Some(folder) = &self.shared_folder {
            ensure!(folder.is_dir(), "--shared-folder {}: there is no such folder", folder.display());
        }
        let xnack = self.xnack.map(|on| (OsText::new("HSA_XNACK"), OsText::new(if on { "1" } else { "0" })));
        let configured_map = config.source_map.iter().map(|(from, to)| (OsText::new(from), OsText::new(to)));
        let arguments = self.command_line.get(1..).unwrap_or_default();
        gcn_run::through_runner(Launch {
            invocation,
            program: program.map(OsText::new),
            subject,
            arguments: arguments.iter().map(OsText::new).collect(),
            environment: self.env.iter().cloned().chain(xnack).collect(),
            directory: self.cwd.as_ref().map(OsText::new),
            source_map: configured_map.chain(self.source_map.iter().cloned()).collect(),
            non_stop: self.non_stop,
            precise_memory: self.precise_memory.unwrap_or(is_usually_precise),
            is_precise_memory_default: self.precise_memory.is_none(),
            track_allocations: self.track_allocations.unwrap_or(true),
            follow: FollowOptions {
                is_on: self.follow.unwrap_or(true),
                node_launcher: self.node_launcher.clone(),
                shared_folder: self.shared_folder.clone(),
            },
            checks: Default::default(),
            commands: self.startup.commands()?,
        })
    }
}

fn check_program(program: &Path) -> Result<()> {
    match program.metadata() {
        Ok(metadata) if metadata.is_dir() => bail!("cannot debug {}: it is a folder", program.display()),
        Err(error) if which::which(program).is_err() => bail!("cannot debug {}: {error}", program.display()),
        _ => Ok(()),
    }
}

/// GDB 13 to 18 start a program through a shell, and quote its path only if it holds one of a few characters.
/// Here the exec wrapper undoes a glob, but behind a launcher there is none.
fn check_can_start(program: &Path, is_remote: bool) -> Result<()> {
    let (path, special) =
        if is_remote { (program.into(), "\\|`[*?{") } else { (std::path::absolute(program)?, "\\|`") };
    let bytes = path.as_os_str().as_bytes();
    let is_quoted = bytes.find_byteset(exec_wrapper::QUOTED_BY_GDB).is_some();
    if let Some(at) = bytes.find_byteset(special).filter(|_| !is_quoted) {
        let (path, character) = (path.display(), char::from(bytes[at]));
        bail!("cannot debug {path}: GDB would give the {character} in its path to a shell unquoted; rename it");
    }
    Ok(())
}

fn pair(text: OsString) -> Result<(OsText, OsText), &'static str> {
    let (name, value) =
        text.as_bytes().split_once_str("=").filter(|(name, _)| !name.is_empty()).ok_or("it needs a name, then =")?;
    Ok((name.into(), value.into()))
}
