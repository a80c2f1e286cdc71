//! Starts a debugger and gives it its program, process or core file.

use anyhow::{Context as _, Result, anyhow};

use crate::gdb::{Debugger, Invocation, Live};
use crate::journal::{Note, Tone};
use crate::protocol::*;
use crate::session::Life;

/// Everything that the command line says about what to debug.
#[derive(Clone, Debug)]
pub struct Launch {
    pub invocation: Invocation,
    pub program: Option<OsText>,
    pub subject: Subject,
    pub arguments: Vec<OsText>,
    pub environment: Vec<(OsText, OsText)>,
    pub directory: Option<OsText>,
    pub source_map: Vec<(OsText, OsText)>,
    pub non_stop: bool,
    pub precise_memory: bool,
    pub track_allocations: bool,
    /// From `-ex` and `-x`, in order. Each inner list ends at its first error, as a command file does.
    pub commands: Vec<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    Program,
    Process(u32),
    Core(OsText),
}

/// Spawns GDB. Nothing has been asked of it yet.
pub fn spawn(live: &Live, launch: &Launch) -> Result<Debugger> {
    Debugger::spawn(live, &launch.invocation, |_| {})
}

/// The whole set-up of a session with one inferior.
pub async fn open(gdb: &Debugger, launch: &Launch) -> Result<()> {
    let opened = async {
        configure(gdb, launch).await?;
        load(gdb, launch, InferiorId::FIRST).await?;
        if launch.subject == Subject::Program {
            prepare(gdb, launch, InferiorId::FIRST, &[]).await?;
        }
        connect(gdb, launch).await
    };
    let outcome = opened.await;
    gdb.note(Note::DebuggerReady);
    outcome.map_err(|error| explain(gdb, error))
}

/// Puts the cause of GDB's end in the place of "the debugger has ended".
pub fn explain(gdb: &Debugger, error: anyhow::Error) -> anyhow::Error {
    match &gdb.target().life {
        Life::Ended(reason) => anyhow!("{reason}"),
        _ => error,
    }
}

/// Settings and probes. After this, the debugger's capabilities are known.
pub async fn configure(gdb: &Debugger, launch: &Launch) -> Result<()> {
    let settings = Configure { non_stop: launch.non_stop };
    let (configured, probed) = (gdb.ask(settings.clone()), gdb.ask(Probe));
    if configured.await.is_err() && gdb.target().has_process() {
        gdb.say(
            Tone::Notice,
            "An init file started a program before GDB could be set up, so it was killed. Start it with -ex run.",
        );
        gdb.ask(Kill { inferior: InferiorId::FIRST }).await?;
        gdb.ask(settings).await.context("cannot set GDB up")?;
    }
    probed.await.with_context(|| format!("`{}` does not answer as GDB does", launch.invocation.name()))?;
    if launch.invocation.is_fallback {
        gdb.say(
            Tone::Notice,
            "No rocgdb was found on PATH, in $ROCM_PATH/bin or in /opt/rocm/bin, so this is plain gdb.",
        );
    }
    for (from, to) in &launch.source_map {
        gdb.ask(Set::substitute_path(from, to)).await?;
    }
    if launch.track_allocations
        && let Err(Lack::Refused(why)) = gdb.ask(TrackAllocations).await
    {
        gdb.note(Note::Warned(format!("Allocations are not tracked, for which GDB needs Python: {why}")));
    }
    Ok(())
}

pub async fn load(gdb: &Debugger, launch: &Launch, inferior: InferiorId) -> Result<()> {
    let Some(path) = &launch.program else { return Ok(()) };
    gdb.ask(LoadProgram { inferior, path: path.clone() }).await.with_context(|| format!("cannot load {path}"))?;
    Ok(())
}

/// Gives an inferior its arguments, environment, folder and terminal. It inherits none from another.
pub async fn prepare(
    gdb: &Debugger,
    launch: &Launch,
    inferior: InferiorId,
    more_environment: &[(OsText, OsText)],
) -> Result<()> {
    let mut preparation = preparation(launch, inferior);
    preparation.environment.extend_from_slice(more_environment);
    if launch.invocation.is_remote() {
        preparation.redirection = REMOTE_REDIRECTION.into();
        gdb.give_stderr_to(inferior);
    } else {
        preparation.terminal = Some(gdb.open_terminal(inferior)?);
    }
    gdb.ask(preparation).await?;
    request_precision(gdb, launch, inferior).await
}

/// No terminal is shared with another machine, and the program must stay off MI's two pipes.
pub const REMOTE_REDIRECTION: &str = "</dev/null >&2";

/// What the command line asks for, with no word yet on the program's input and output.
pub fn preparation(launch: &Launch, inferior: InferiorId) -> Prepare {
    Prepare {
        inferior,
        arguments: launch.arguments.clone(),
        redirection: String::new(),
        environment: launch.environment.clone(),
        directory: launch.directory.clone(),
        terminal: None,
    }
}

pub async fn request_precision(gdb: &Debugger, launch: &Launch, inferior: InferiorId) -> Result<()> {
    if launch.precise_memory && gdb.target().can().gpu {
        gdb.ask(Set::precise_memory(inferior, true)).await?;
    }
    Ok(())
}

/// Attaches, or opens the core file. A program is left for the user to run.
pub async fn connect(gdb: &Debugger, launch: &Launch) -> Result<()> {
    match &launch.subject {
        Subject::Program => {}
        &Subject::Process(pid) => {
            request_precision(gdb, launch, InferiorId::FIRST).await?;
            gdb.ask(Attach { pid }).await.with_context(|| format!("cannot attach to process {pid}"))?;
            gdb.until(|target| target.raw_stops > 0).await?;
        }
        Subject::Core(path) => {
            let core = OpenCore { path: path.clone() };
            let needs_quotes = path.bytes().iter().any(|byte| b" \t\n'\"\\".contains(byte));
            if !needs_quotes || gdb.ask(core.quoted()).await.is_err() {
                gdb.ask(core).await.with_context(|| format!("cannot open the core file {path}"))?;
            }
        }
    }
    Ok(())
}

/// Warns of a program that cannot be debugged well. The session learns where `main` is.
pub async fn inspect_program(gdb: &Debugger, launch: &Launch) {
    let Some(program) = &launch.program else { return };
    if let Err(Lack::Refused(_)) = gdb.ask(MainSource).await {
        gdb.note(Note::Warned(format!(
            "{} has no debug information, so there are no lines or variables: build it with -g",
            program.file_name()
        )));
    }
}
