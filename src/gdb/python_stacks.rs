//! Reads the Python frames of a process on this machine into the journal. py-spy knows each CPython's structures, so
//! the interpreter needs no debug information and runs no code for it.

use py_spy::config::{Config, LockingStrategy};
use tokio::task::spawn_blocking;

use super::Debugger;
use crate::journal::Note;
use crate::protocol::{PythonFrame, PythonStacks, PythonThread};

pub async fn fetch(gdb: &Debugger, PythonStacks { pid }: PythonStacks) {
    let stops = |gdb: &Debugger| (gdb.target().raw_stops, gdb.target().resumes);
    let before = stops(gdb);
    let threads = spawn_blocking(move || read(pid)).await.unwrap_or_else(|error| Err(error.into()));
    // If the process has moved meanwhile, what was read belongs to no stop.
    if stops(gdb) == before {
        gdb.note(Note::PythonStacks { pid, threads: threads.map_err(|error| error.root_cause().to_string()) });
    }
}

fn read(pid: u32) -> anyhow::Result<Vec<PythonThread>> {
    // To stop the process py-spy would have to trace it, as GDB does already.
    let config = Config { blocking: LockingStrategy::NonBlocking, collect_thread_names: false, ..Config::default() };
    let traces = py_spy::PythonSpy::new(pid.try_into()?, &config)?.get_stack_traces()?;
    let frame = |frame: py_spy::Frame| PythonFrame { name: frame.name, filename: frame.filename, line: frame.line };
    let thread = |trace: py_spy::StackTrace| PythonThread {
        thread_id: trace.thread_id,
        os_thread_id: trace.os_thread_id,
        frames: trace.frames.into_iter().map(frame).collect(),
    };
    Ok(traces.into_iter().map(thread).collect())
}
