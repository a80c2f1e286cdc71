//! Starts a debugger and gives it its program, process or core file.

mod core_file;
pub mod exec_wrapper;
pub mod gcn_run;
pub mod precise_memory;
mod probe;
mod script;
mod streams;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};

pub use probe::FollowPaths;
pub use streams::{ProgramStreams, REMOTE_REDIRECTION};

use crate::gdb::{Debugger, Invocation, LiveSession};
use crate::journal::{CheckSettings, MessageKind, Note};
use crate::protocol::*;
use crate::session::{DebuggerStatus, Inferior, ProcessOrigin};

/// How long a program that an init file runs may go without stopping.
const INIT_RUN: Duration = Duration::from_secs(1);

/// Everything that the command line says about what to debug.
#[derive(Clone, Debug)]
pub struct Launch {
    pub invocation: Invocation,
    pub program: Option<OsText>,
    pub subject: Debuggee,
    pub arguments: Vec<OsText>,
    pub environment: Vec<(OsText, OsText)>,
    pub directory: Option<OsText>,
    pub source_map: Vec<(OsText, OsText)>,
    pub non_stop: bool,
    pub precise_memory: bool,
    /// The user chose neither on nor off.
    pub is_precise_memory_default: bool,
    pub track_allocations: bool,
    pub follow: FollowOptions,
    pub checks: Arc<CheckSettings>,
    /// From `-ex` and `-x`, in order. Each inner list ends at its first error, as a command file does.
    pub commands: Vec<Vec<String>>,
}

/// Whether, and how, the processes that the program starts get debuggers of their own.
#[derive(Clone, Debug, Default)]
pub struct FollowOptions {
    pub is_on: bool,
    /// The command that leads to another node, with `{host}` for its name.
    pub node_launcher: Option<String>,
    /// A folder that the user says all nodes have.
    pub shared_folder: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Debuggee {
    Program,
    Process(u32),
    Core(OsText),
}

/// What differs between a session, triage and stress when GDB is set up. The default is a session's.
#[derive(Default)]
pub struct Setup {
    /// GDB commands to run before the program is loaded.
    pub commands: &'static [&'static str],
    pub streams: ProgramStreams,
    pub follow: FollowPaths,
    /// The caller adds the inferiors itself, and calls [`load`] and [`prepare`] for each.
    pub skips_program: bool,
}

/// Starts GDB's process. Nothing has been asked of it yet.
pub fn spawn(live: &LiveSession, launch: &Launch, setup: &Setup) -> Result<Debugger> {
    let remote_errors = match &setup.streams {
        ProgramStreams::RemoteErrors(errors) => Some(errors.try_clone()?),
        _ => None,
    };
    Debugger::spawn(live, &launch.invocation, |command| {
        if let ProgramStreams::Inherited(streams) = &setup.streams {
            streams.pass_to(command);
        }
        if let Some(errors) = remote_errors {
            command.stderr(errors);
        }
    })
}

/// Sets a new GDB up, and gives it its program, process or core file. A program does not run yet.
pub async fn open(gdb: &Debugger, launch: &Launch, setup: &Setup) -> Result<()> {
    let opened = async {
        set_up(gdb, launch, setup).await?;
        if gdb.target().lacks_python && matches!(setup.streams, ProgramStreams::Terminal) {
            gdb.message(MessageKind::Notice, crate::report::doctor::WITHOUT_PYTHON);
        }
        if setup.skips_program {
            return Ok(());
        }
        let launch = &load_program_or_script(gdb, launch).await?;
        if launch.subject == Debuggee::Program {
            gdb.tell(ReloadIfRebuilt { inferior: InferiorId::FIRST });
            prepare(gdb, launch, InferiorId::FIRST, setup, &[]).await?;
        }
        connect(gdb, launch).await
    };
    let outcome = opened.await;
    gdb.note(Note::DebuggerReady);
    outcome.map_err(|error| explain(gdb, error))
}

/// Puts the cause of GDB's end in the place of "the debugger has ended".
pub fn explain(gdb: &Debugger, error: anyhow::Error) -> anyhow::Error {
    match &gdb.target().status {
        DebuggerStatus::Ended(reason) => anyhow!("{reason}"),
        _ => error,
    }
}

/// Gives GDB our settings and the caller's, and asks what it can do.
pub async fn set_up(gdb: &Debugger, launch: &Launch, setup: &Setup) -> Result<()> {
    configure(gdb, launch).await?;
    super::check::start(gdb, &launch.checks)?;
    if !setup.commands.is_empty() {
        // As one block, they print no tables.
        gdb.tell(Console { lines: setup.commands.iter().map(|&line| line.into()).collect(), read_only: true });
    }
    Ok(())
}

async fn configure(gdb: &Debugger, launch: &Launch) -> Result<()> {
    let settings = Configure { non_stop: launch.non_stop };
    gdb.tell(ProtectPipes);
    let (configured, linked) = (gdb.ask(settings.clone()), gdb.link());
    // The terminal was ours, for init files. Whatever they say, arguments are quoted for a shell and replies have no echo.
    for setting in ["inferior-tty", "startup-with-shell on", "trace-commands off"] {
        gdb.tell(Set::global(setting));
    }
    gdb.tell(SkipHeaders);
    gdb.tell(WatchTritonBreakpoints);
    let probed = gdb.ask(DetectCapabilities);
    // GDB reads no command while an init file runs the program, which may never stop.
    let break_in = async {
        while gdb.until(|target| target.threads.running() > 0).await.is_ok() {
            tokio::time::sleep(INIT_RUN).await;
            if gdb.target().threads.running() > 0 {
                gdb.send_sigint();
            }
        }
        std::future::pending().await
    };
    let configured = tokio::select! {
        configured = configured => configured,
        never = break_in => never,
    };
    linked.await;
    if configured.is_err() && gdb.target().has_process() {
        release_early_process(gdb).await?;
        gdb.ask(settings).await.context("cannot set GDB up")?;
    }
    probed.await.with_context(|| format!("`{}` does not answer as GDB does", launch.invocation.name()))?;
    if gdb.target().capabilities().gpu && !gdb.target().lacks_python && !matches!(launch.subject, Debuggee::Core(_)) {
        gdb.tell(KeepFaultsVisible);
    }
    if launch.invocation.is_fallback {
        gdb.message(
            MessageKind::Notice,
            "No rocgdb was found on PATH, in $ROCM_PATH/bin or in /opt/rocm/bin, so this is plain gdb.",
        );
    }
    for (from, to) in &launch.source_map {
        gdb.ask(Set::substitute_path(from, to)).await?;
    }
    Ok(())
}

/// GDB takes the settings that we need only while it has no process.
async fn release_early_process(gdb: &Debugger) -> Result<()> {
    let (what, consequence) = if *gdb.ask(IsChild).await? {
        gdb.ask(Kill { inferior: InferiorId::FIRST }).await?;
        ("started a program", "it was killed")
    } else {
        gdb.ask(Console { lines: vec!["detach".into()], read_only: false }).await?;
        ("attached to a process", "it was let go")
    };
    let remedy = "Give that command with -ex or -x instead.";
    gdb.message(
        MessageKind::Notice,
        format!("An init file {what} before GDB could be set up, so {consequence}. {remedy}"),
    );
    Ok(())
}

/// Gives the launch that GDB is to run. Behind a launcher, only GDB's refusal tells that the program is a script.
async fn load_program_or_script(gdb: &Debugger, launch: &Launch) -> Result<Launch> {
    let launch = script::of_local_script(launch)?.unwrap_or_else(|| launch.clone());
    let Err(error) = load(gdb, &launch, InferiorId::FIRST).await else { return Ok(launch) };
    let is_refused = gdb.target().last_error.as_ref().is_some_and(|text| text.contains("not in executable format"));
    let may_be_script = is_refused && gdb.target().remote && launch.subject == Debuggee::Program;
    let Some(path) = launch.program.as_ref().filter(|_| may_be_script) else { return Err(error) };
    let launch = script::through_env(&launch, path.path());
    load(gdb, &launch, InferiorId::FIRST).await.map(|()| launch)
}

pub async fn load(gdb: &Debugger, launch: &Launch, inferior: InferiorId) -> Result<()> {
    let Some(path) = &launch.program else { return Ok(()) };
    gdb.ask(LoadProgram { inferior, path: path.clone() }).await.with_context(|| format!("cannot load {path}"))?;
    Ok(())
}

/// Gives an inferior its arguments, environment, folder, input and output. It inherits none from another.
pub async fn prepare(
    gdb: &Debugger,
    launch: &Launch,
    inferior: InferiorId,
    setup: &Setup,
    more_environment: &[(OsText, OsText)],
) -> Result<()> {
    let (terminal, redirection) = match &setup.streams {
        ProgramStreams::Terminal => match open_terminal(gdb, inferior).await? {
            Some(terminal) => (Some(terminal), String::new()),
            None => {
                gdb.give_stderr_to(inferior);
                (None, REMOTE_REDIRECTION.into())
            }
        },
        ProgramStreams::Inherited(streams) => (None, streams.redirection()),
        ProgramStreams::RemoteErrors(_) => (None, REMOTE_REDIRECTION.into()),
    };
    let mut environment = [&launch.environment[..], more_environment].concat();
    environment.extend(probe::environment(gdb, launch, &setup.follow, &environment).await);
    for (name, value) in super::check::environment(&launch.checks) {
        environment.retain(|(other, _)| *other != name);
        environment.push((name, value));
    }
    gdb.live().learn_secrets(&environment);
    let environment = exec_wrapper::install(gdb, &launch.program.clone().unwrap_or_default(), environment).await?;
    restore_environment(gdb, inferior);
    gdb.ask(Prepare {
        inferior,
        arguments: launch.arguments.clone(),
        redirection,
        environment,
        directory: launch.directory.clone(),
        terminal,
    })
    .await?;
    request_precise_memory(gdb, launch, inferior).await
}

/// Gives the program our values of the variables that we or GDB set for GDB itself.
fn restore_environment(gdb: &Debugger, inferior: InferiorId) {
    for name in ["SHELL", "LINES", "COLUMNS"].into_iter().filter(|_| !gdb.target().remote) {
        gdb.tell(SetVariable { inferior, name: name.into(), value: std::env::var_os(name).map(OsText::new) });
    }
}

/// Gives a terminal to each inferior that was added or forked. Without one, its program would read MI commands.
pub async fn open_missing_terminals(gdb: &Debugger) -> Result<()> {
    let has_core = gdb.target().origin == ProcessOrigin::Core;
    let is_bare = |(&id, inferior): (&InferiorId, &Arc<Inferior>)| {
        ((has_core || !inferior.is_live) && !gdb.has_terminal(id)).then_some(id)
    };
    let bare: Vec<_> = gdb.target().inferiors.iter().filter_map(is_bare).collect();
    for inferior in bare {
        if let Some(terminal) = open_terminal(gdb, inferior).await? {
            let setting = [b"inferior-tty ", terminal.bytes()].concat();
            gdb.ask(Set { inferior: Some(inferior), setting: setting[..].into() }).await?;
        }
    }
    Ok(())
}

/// There is none behind a launcher, if GDB has no Python or its standard error is passed on as it is.
async fn open_terminal(gdb: &Debugger, inferior: InferiorId) -> Result<Option<OsText>> {
    if gdb.can_open_remote_terminals() {
        gdb.open_remote_terminal(inferior).await.map(Some)
    } else if gdb.target().remote {
        Ok(None)
    } else {
        gdb.open_terminal(inferior).map(Some)
    }
}

async fn request_precise_memory(gdb: &Debugger, launch: &Launch, inferior: InferiorId) -> Result<()> {
    if launch.precise_memory && gdb.target().capabilities().gpu {
        precise_memory::request(gdb, inferior, launch.is_precise_memory_default).await?;
    }
    Ok(())
}

/// Attaches, or opens the core file. A program is left for the user to run.
pub async fn connect(gdb: &Debugger, launch: &Launch) -> Result<()> {
    match &launch.subject {
        Debuggee::Program => {}
        &Debuggee::Process(pid) => {
            request_precise_memory(gdb, launch, InferiorId::FIRST).await?;
            gdb.ask(Attach { pid }).await.with_context(|| format!("cannot attach to process {pid}"))?;
            gdb.until(|target| target.raw_stops > 0).await?;
        }
        Debuggee::Core(path) => core_file::open(gdb, &launch.invocation, path).await?,
    }
    Ok(())
}

/// Warns of a program that cannot be debugged well. The session learns where `main` is.
pub async fn inspect_program(gdb: &Debugger, launch: &Launch) {
    let Some(program) = &launch.program else { return };
    if is_python_interpreter(program.path()) || is_python_file(program.path()) {
        if gdb.target().checks.settings.guarding().is_some() {
            gdb.message(MessageKind::Notice, crate::report::check::PYTORCH_NOTE);
        }
        let script = [program].into_iter().chain(&launch.arguments).find(|word| is_python_file(word.path()));
        let path = script.map(|script| launch.directory.clone().unwrap_or_default().path().join(script.path()));
        let path = path.and_then(|path| if gdb.target().remote { Some(path) } else { std::path::absolute(path).ok() });
        return path.into_iter().for_each(|path| gdb.note(Note::MainScript(OsText::new(path))));
    }
    // Nobody builds their shell or mpirun with -g.
    let is_installed = launch.follow.is_on && !gdb.target().remote && !program.path().is_file();
    let is_launcher = gdb.target().process.is_none() && (is_installed || script::local_script(launch).is_some());
    if let (Err(Unavailable::Refused(_)), false) = (gdb.ask(MainSource).await, is_launcher) {
        gdb.note(Note::Warning(format!(
            "{} has no debug information, so there are no lines or variables: build it with -g",
            program.file_name()
        )));
    }
}
