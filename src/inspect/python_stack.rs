//! The Python frames of a host thread.

use itertools::Itertools;

use super::known;
use crate::protocol::*;
use crate::session::{Lookup, ProcessOrigin, Thread};

/// A frame, and its distance from the innermost one.
#[derive(Clone, Copy, Debug)]
pub struct LevelledFrame<'a> {
    pub level: usize,
    pub frame: &'a PythonFrame,
    pub is_library: bool,
}

/// The program's own frames and then those of libraries, each innermost first. Empty if the thread runs no Python.
pub fn of_thread<'a>(lookup: &Lookup<'a>, thread: &Thread) -> Fact<Vec<LevelledFrame<'a>>> {
    let stack = if thread.is_host() { known(lookup.get(Backtrace { thread: thread.id }))? } else { None };
    if !stack.is_some_and(|stack| stack.iter().any(Frame::is_in_python)) {
        return Ok(Vec::new());
    }
    let pid = lookup.target.inferior(thread.inferior).and_then(|inferior| inferior.pid);
    let pid = pid.filter(|_| lookup.target.origin != ProcessOrigin::Core);
    let pid = pid.ok_or(Unavailable::because("it is not read from a core file; `py-spy dump --core` does that"))?;
    let own = find(lookup.get(PythonStacks { pid })?, thread, pid);
    let frames = own.ok_or(Unavailable::because("the interpreter does not list this thread"))?.frames.iter();
    let levelled = |(level, frame): (usize, &'a PythonFrame)| LevelledFrame {
        level,
        frame,
        is_library: is_python_library_file(&frame.filename),
    };
    Ok(frames.enumerate().map(levelled).sorted_by_key(|frame| frame.is_library).collect())
}

/// The innermost line of the program's own. Where all are in libraries, as under `python -m`, the innermost of those.
pub fn place(lookup: &Lookup, thread: &Thread) -> Fact<Option<CodePlace>> {
    Ok(known(of_thread(lookup, thread))?.and_then(|frames| Some(frames.first()?.frame.place())))
}

fn find<'a>(threads: &'a [PythonThread], thread: &Thread, pid: u32) -> Option<&'a PythonThread> {
    let (pthread, linux) = (thread.pthread(), thread.linux_id().map(u64::from));
    let by_pthread = threads.iter().find(|python| Some(python.thread_id) == pthread);
    let by_linux = || threads.iter().find(|python| linux.is_some() && python.os_thread_id == linux);
    // Without libthread_db and before Python 3.11, the two know a thread by different numbers.
    let oldest = || threads.last().filter(|python| python.os_thread_id.is_none() && linux == Some(pid.into()));
    by_pthread.or_else(by_linux).or_else(oldest)
}
