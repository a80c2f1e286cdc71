//! Runs the user's console commands so that none can block GDB, and the panes follow them.

pub mod parse;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use bstr::ByteSlice;
use tokio::time::timeout;

use super::execution::{self, interrupt, locking};
use super::launch;
use crate::gdb::Debugger;
use crate::journal::{Focus, MessageKind, Note};
use crate::protocol::*;
use crate::session::Target;
use parse::{Blocks, Command, selects_thread};

const LAST_RECORD: Duration = Duration::from_secs(1);

/// The user typed `quit`.
#[derive(Debug, thiserror::Error)]
#[error("quit")]
pub struct Quit;

/// Runs one command or block. With `wait`, a command that resumes the program returns at the next stop, unless it ends in `&`.
pub async fn execute(gdb: &Debugger, lines: Vec<String>, wait: bool) -> Result<()> {
    let first = lines.first().map_or("", |line| line.trim());
    if first.is_empty() || first.starts_with('#') {
        return Ok(());
    }
    lines.iter().for_each(|line| gdb.note(Note::Typed(line.clone())));
    let (mut stops, stops_in_job) = (gdb.target().stops, gdb.live().session().debugger_stops);
    let resumes = gdb.target().resumes;
    let line = first.strip_suffix('&').unwrap_or(first).trim_end();
    let mut wait = wait && line == first;
    match if lines.len() > 1 { Command::Plain { read_only: false } } else { Command::read(line) } {
        Command::Step { resume_kind, count } => steps(gdb, resume_kind, count).await?,
        Command::Run { arguments } => {
            let inferior = gdb.target().focus.inferior;
            execution::ready_to_run(gdb, inferior).await?;
            stops = gdb.target().stops;
            let line = if arguments.is_empty() { line.into() } else { redirected(gdb, line, arguments) };
            send(gdb, vec![format!("{line} &")], true).await?;
        }
        Command::SetArguments(arguments) => send(gdb, vec![redirected(gdb, line, arguments)], true).await?,
        Command::Resume => {
            execution::resume::keep_hidden_faults(gdb).await?;
            locking::unlock(gdb);
            send(gdb, vec![format!("{line}&")], true).await?;
        }
        Command::Interrupt => interrupt::stop_all(gdb).await?,
        Command::Detach => {
            gdb.abandon_function_calls().await;
            send(gdb, lines, false).await?;
            wait = false;
        }
        // With no shell GDB runs no wrapper, but it would still wait for one.
        Command::NoStartupShell => send(gdb, vec!["unset exec-wrapper".into(), line.into()], true).await?,
        Command::Shell(command) => shell(gdb, command + &first[line.len()..]).await?,
        Command::Layout(layout) => gdb.note(Note::Layout(layout.to_owned())),
        // GDB refuses the setting until there is a process, and each resume makes it anyway.
        Command::Locking(word) => {
            let Some(locking) = Locking::parse(word) else { bail!("scheduler-locking is off, step or on") };
            gdb.note(Note::Locked(Some(locking)));
            locking::lock(gdb, locking);
        }
        Command::Quit => return Err(Quit.into()),
        Command::Refused(why) => bail!(why),
        Command::Plain { read_only } => {
            let inferiors = gdb.target().inferiors.len();
            let selects_thread = selects_thread(line);
            let lines = with_condition_for_gdb(gdb, &lines).await.map_or(lines, |line| vec![line]);
            send(gdb, lines, read_only).await?;
            // If that thread was selected already, GDB 13 goes to its innermost frame with no notice.
            let focus = gdb.target().focus;
            if selects_thread && focus.frame > 0 {
                gdb.note(Note::Focused(Focus { frame: 0, ..focus }));
            }
            if gdb.target().inferiors.len() > inferiors {
                launch::open_missing_terminals(gdb).await?;
            }
            // GDB reads on only when a foreground run is over, and the reply above came after that.
            wait = false;
        }
    }
    if wait {
        tokio::select! {
            biased;
            ended = gdb.until(|target| run_has_ended(target, stops)) => ended?,
            // A launcher runs on while its ranks are stopped.
            () = super::ranks::until_stopped(gdb.live(), stops_in_job) => return Ok(()),
        }
        if gdb.target().resumes > resumes && !gdb.target().has_process() {
            // Only the last record of an exit names a fatal signal.
            timeout(LAST_RECORD, gdb.until(|target| target.stops > stops)).await.ok();
        }
    }
    Ok(())
}

/// `None` leaves the command as it is: the console also takes conditions that `:find` refuses, such as assignments.
async fn with_condition_for_gdb(gdb: &Debugger, lines: &[String]) -> Option<String> {
    let [line] = lines else { return None };
    let (start, place, condition) = parse::split_condition(line)?;
    Some(format!("{start}{}", super::breakpoints::condition_for_gdb(gdb, condition, place).await.ok()?))
}

/// Whether a run that began after `stops` stops is over.
pub fn run_has_ended(target: &Target, stops: usize) -> bool {
    // An exit is told in three records, and the threads go first.
    let is_exiting = target.stops == stops && target.has_process() && target.threads.iter().next().is_none();
    (!target.is_running() && !is_exiting) || (target.non_stop && target.stops > stops)
}

/// Runs what `-ex` and `-x` gave. As in GDB, an error ends its file and the next one still runs.
pub async fn execute_files(gdb: &Debugger, files: &[Vec<String>]) -> Result<()> {
    execute_files_with(gdb, files, async |lines| execute(gdb, lines, true).await).await
}

/// `execute` runs one command or block, to its end.
pub async fn execute_files_with(
    gdb: &Debugger,
    files: &[Vec<String>],
    execute: impl AsyncFn(Vec<String>) -> Result<()>,
) -> Result<()> {
    for lines in files {
        let mut blocks = Blocks::default();
        let executed = async {
            for command in lines.iter().filter_map(|line| blocks.push(line)) {
                execute(command).await?;
            }
            ensure!(!blocks.is_open(), "a block has no `end`, so it was not run");
            Ok(())
        };
        match executed.await {
            Err(error) if error.is::<Quit>() || gdb.target().has_ended() => return Err(error),
            Err(error) => gdb.message(MessageKind::Error, format!("{error:#}")),
            Ok(()) => {}
        }
    }
    Ok(())
}

/// The `arguments` that end `line` replace ours, and with them the redirection of a program that has no terminal.
fn redirected(gdb: &Debugger, line: &str, arguments: &str) -> String {
    if !gdb.target().remote || gdb.can_open_remote_terminals() {
        return line.into();
    }
    // It comes first, so that the user's own redirections win.
    format!("{} {} {arguments}", line.strip_suffix(arguments).unwrap_or(line), launch::REMOTE_REDIRECTION)
}

async fn steps(gdb: &Debugger, resume_kind: ResumeKind, count: u32) -> Result<()> {
    let interrupts = gdb.interrupts();
    for _ in 0..count {
        execution::step(gdb, resume_kind).await?;
        if gdb.interrupts() != interrupts
            || !gdb.target().stop.as_ref().is_some_and(|stop| stop.reason == StopReason::Stepped)
        {
            break;
        }
    }
    Ok(())
}

/// The shell gets no input, which would be MI's, and writes to standard error, where it can forge no record.
async fn shell(gdb: &Debugger, command: String) -> Result<()> {
    let script = [br#"exec "${SHELL:-sh}" -c "#, &shell_word(command)[..], b" >&2"].concat();
    gdb.ask(Console { lines: vec![posix_shell(script).to_str_lossy().into()], read_only: true }).await?;
    Ok(())
}

/// Sends a command with GDB's selection on the focus, and learns where the command left it.
async fn send(gdb: &Debugger, lines: Vec<String>, read_only: bool) -> Result<()> {
    if !gdb.target().selection_is_focus {
        let selection = gdb.target().selection();
        gdb.tell(selection);
    }
    let (done, current) = (gdb.ask(Console { lines, read_only }), gdb.ask(CurrentInferior));
    let done = done.await;
    current.await.ok();
    Ok(done.map(drop)?)
}
