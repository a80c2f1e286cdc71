//! Where the host is: the library call that a thread is in, and the program's line that made the call.

use std::borrow::Cow;

use itertools::Itertools;

use super::fault::kernel_frame;
use crate::inspect::user_code::is_user_frame;
use crate::inspect::{known, python_stack};
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// Calls that mean more to the user than the functions that implement them.
const LIBRARY_PREFIXES: [&str; 8] = ["MPI_", "PMPI_", "mpi_", "hip", "nccl", "hsa_", "shmem_", UNKNOWN_CALL];
/// Stands for a function of the runtime whose name cannot be found.
const UNKNOWN_CALL: &str = "a ROCm call";
/// How many frames have their source file read, to tell the program's own from those of a library with debug
/// information.
const MAX_FILES: usize = 24;
/// How many host threads are searched for a HIP call. A program's own threads mostly start before the runtime's.
const MAX_THREADS: usize = 16;
/// How many threads and waves are passed over to find them.
const MAX_SKIPPED: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub struct HostCall {
    pub thread: ThreadId,
    /// `MPI_Allreduce`. It is `None` when the thread is in the program's own code.
    pub call: Option<String>,
    /// The program's innermost frame.
    pub place: Option<CodePlace>,
}

/// A HIP call that is about to return an error.
#[derive(Clone, Debug, PartialEq)]
pub struct HipError {
    /// `hipErrorOutOfMemory`.
    pub name: String,
    pub description: String,
    pub call: Option<HostCall>,
}

/// Where the first host thread of the focused process is. If it only waits for another that is in HIP, where that is.
pub fn main_thread_call(lookup: &Lookup) -> Option<HostCall> {
    let inferior = lookup.target.focus.inferior;
    let main = thread_call(lookup, host_threads(lookup, inferior).next()?)?;
    let is_plain_wait = |call: &str| {
        (is_waiting(call) || call.contains("futex")) && !LIBRARY_PREFIXES.iter().any(|prefix| call.starts_with(prefix))
    };
    let other = main.call.as_deref().is_some_and(is_plain_wait).then(|| hip_call(lookup, inferior).ok()?).flatten();
    Some(other.unwrap_or(main))
}

/// Whether a host thread of the focused process compiles GPU code.
pub fn is_compiling(lookup: &Lookup) -> bool {
    let mut stacks = host_threads(lookup, lookup.target.focus.inferior).map(|thread| lookup.get(Backtrace { thread }));
    stacks.any(|stack| stack.is_ok_and(|stack| stack.iter().any(Frame::is_in_gpu_compiler)))
}

fn host_threads<'a>(lookup: &Lookup<'a>, inferior: InferiorId) -> impl Iterator<Item = ThreadId> + use<'a> {
    let threads = lookup.target.threads.of(inferior).take(MAX_SKIPPED);
    threads.filter(|thread| thread.is_host()).take(MAX_THREADS).map(|thread| thread.id)
}

fn thread_call(lookup: &Lookup, thread: ThreadId) -> Option<HostCall> {
    let stack = &*named_stack(lookup, thread).ok()?;
    let mut files = 0;
    let mut is_own = |frame: &Frame| {
        files += usize::from(frame.source.is_some());
        let source = frame.source.as_ref().filter(|_| files <= MAX_FILES && is_user_frame(frame));
        source.is_some_and(|source| lookup.source(&source.file).is_ok())
    };
    let is_library = |frame: &Frame| LIBRARY_PREFIXES.iter().any(|prefix| frame.name().starts_with(prefix));
    let library = library_call(stack, is_library, &mut is_own);
    let own = library.map_or_else(|| stack.iter().position(&mut is_own), |(_, caller)| caller);
    let own = own.or_else(|| stack.iter().position(|frame| frame.is_in_python() || frame.name() == "main"));
    let call = match library {
        Some((call, _)) => stack.get(call),
        None => own.map_or(Some(0), |own| own.checked_sub(1)).and_then(|index| stack.get(index)).map(|call| {
            // An entry point can have a private name, such as `_IO_default_uflow`. Its system call then says more.
            if call.function.is_none() || call.name().contains("_IO_") { &stack[0] } else { call }
        }),
    };
    let call = HostCall {
        thread,
        call: call.map(|frame| nearest_name(stack, frame).to_owned()),
        place: own.map(|own| CodePlace::from(&stack[own])),
    };
    Some(with_python_place(lookup, stack, call.clone()).unwrap_or(HostCall { place: None, ..call }))
}

/// The thread whose Python frames tell most: one that crashed, or is in a HIP call, or else the first that has any.
pub fn python_thread<'a>(lookup: &Lookup<'a>, inferior: InferiorId) -> Fact<Option<&'a Thread>> {
    if !lookup.target.inferior(inferior).is_some_and(|inferior| inferior.runs_python()) {
        return Ok(None);
    }
    let hosts = || lookup.target.threads.of(inferior).take(MAX_SKIPPED).filter(|thread| thread.is_host());
    let in_call = hip_call(lookup, inferior)?.and_then(|call| lookup.thread(call.thread).ok());
    for thread in hosts().find(|thread| thread.fault.is_some()).into_iter().chain(in_call).chain(hosts().take(1)) {
        let stack = known(lookup.get(Backtrace { thread: thread.id }))?;
        if stack.is_some_and(|stack| stack.iter().any(Frame::is_in_python)) {
            return Ok(Some(thread));
        }
    }
    Ok(None)
}

/// Where the interpreter made the call, and no compiled code of the program's own, the place is a line of Python.
fn with_python_place(lookup: &Lookup, stack: &[Frame], call: HostCall) -> Fact<HostCall> {
    let is_called_by_python = stack.iter().find(|frame| frame.is_in_python() || call.is_at(frame));
    if !is_called_by_python.is_some_and(Frame::is_in_python) {
        return Ok(call);
    }
    Ok(HostCall { place: python_stack::place(lookup, lookup.thread(call.thread)?)?, ..call })
}

impl HostCall {
    fn is_at(&self, frame: &Frame) -> bool {
        self.place.as_ref() == Some(&CodePlace::from(frame))
    }
}

/// The first host thread of a process that is in a HIP call.
pub fn hip_call(lookup: &Lookup, inferior: InferiorId) -> Fact<Option<HostCall>> {
    lookup.threads_listed()?;
    for thread in host_threads(lookup, inferior) {
        if let Some(stack) = known(named_stack(lookup, thread))?
            && let Some(call) = hip_call_in(thread, &stack)
        {
            return with_python_place(lookup, &stack, call).map(Some);
        }
    }
    Ok(None)
}

/// The failed HIP call, if that is why the program stopped.
pub fn hip_error(lookup: &Lookup) -> Fact<Option<HipError>> {
    let Some(Stop { reason: StopReason::HipError { name, text }, thread: Some(thread), .. }) = &lookup.target.stop
    else {
        return Ok(None);
    };
    let stack = known(named_stack(lookup, *thread))?.unwrap_or_default();
    let call = hip_call_in(*thread, &stack).map(|call| with_python_place(lookup, &stack, call)).transpose()?;
    Ok(Some(HipError { name: name.clone(), description: text.clone(), call }))
}

/// A host thread's stack, in which the runtime's outermost frame is named after the function that was called.
///
/// That function jumps through a table, so it has no frame of its own, and a stripped runtime names no other.
fn named_stack<'a>(lookup: &Lookup<'a>, thread: ThreadId) -> Fact<Cow<'a, [Frame]>> {
    let mut stack = Cow::Borrowed(&lookup.get(Backtrace { thread })?[..]);
    let Some(entry) = stack.iter().rposition(Frame::is_in_runtime) else { return Ok(stack) };
    if is_runtime_thread(&stack) || stack[entry..].iter().take(2).any(|frame| hip_name(frame).is_some()) {
        return Ok(stack);
    }
    let called = known(lookup.get(CalledFunction { thread, return_address: stack[entry + 1].address }))?;
    // After a tail call or a call through a pointer, the instruction does not name it.
    let called = called.filter(|name| name.starts_with("hip") || name.starts_with("hsa_"));
    stack.to_mut()[entry].function = Some(called.map_or(UNKNOWN_CALL, |name| name).to_owned());
    Ok(stack)
}

/// Whether the runtime started this thread for itself, so that nothing of the program's called into it.
pub fn is_runtime_thread(stack: &[Frame]) -> bool {
    let starts_a_thread = |frame: &Frame| frame.is_in_system() && !frame.name().starts_with("__libc_start");
    stack.iter().rposition(Frame::is_in_runtime).is_some_and(|entry| stack[entry + 1..].iter().all(starts_a_thread))
}

fn hip_name(frame: &Frame) -> Option<String> {
    let name = frame.name().split('<').next()?.rsplit("::").next()?;
    let is_hip = name.strip_prefix("hip").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    (is_hip || name == UNKNOWN_CALL).then(|| name.to_owned())
}

/// For a frame with no symbol: the innermost function that has one, else the library.
fn nearest_name<'a>(stack: &'a [Frame], frame: &'a Frame) -> &'a str {
    let named = std::iter::once(frame).chain(stack).find(|frame| frame.function.is_some());
    named.map(|frame| public_name(frame.name())).or(frame.library_name()).unwrap_or("code with no symbols")
}

fn hip_call_in(thread: ThreadId, stack: &[Frame]) -> Option<HostCall> {
    let (call, caller) = library_call(stack, |frame| hip_name(frame).is_some(), is_user_frame)?;
    Some(HostCall { thread, call: hip_name(&stack[call]), place: caller.map(|caller| CodePlace::from(&stack[caller])) })
}

/// The levels of the library function that the program called, and of the program's frame that called it.
///
/// Library functions call each other, so the outermost one below the program's frame is the one that it called.
fn library_call(
    stack: &[Frame],
    is_library: impl Fn(&Frame) -> bool,
    mut is_own: impl FnMut(&Frame) -> bool,
) -> Option<(usize, Option<usize>)> {
    let innermost = stack.iter().position(&is_library)?;
    let caller = (innermost..stack.len()).find(|&level| !is_library(&stack[level]) && is_own(&stack[level]));
    Some((stack[..caller.unwrap_or(stack.len())].iter().rposition(is_library)?, caller))
}

/// The line that launched a wave's kernel, if the source has just one launch of it above the host's call.
pub fn launch_line(lookup: &Lookup, wave: &Thread, host: &HostCall) -> Fact<Option<u32>> {
    const LINES_BACK: u32 = 200;
    let Some(CodePlace { file: Some(file), line: Some(line), .. }) = &host.place else { return Ok(None) };
    let (stack, text) = (lookup.get(Backtrace { thread: wave.id }), lookup.source(&OsText::new(file)));
    let (Some(kernel), Some(text)) = (known(stack)?.and_then(|stack| kernel_frame(stack)), known(text)?) else {
        return Ok(None);
    };
    let name = kernel.name().split('<').next().unwrap_or_default().rsplit([':', ' ']).next().unwrap_or_default();
    let launches = |text: &str| {
        (text.contains("<<<") || text.contains("hipLaunchKernel"))
            && text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == name)
    };
    let lines = (line.saturating_sub(LINES_BACK).max(1)..=*line).filter(|&line| text.line(line).is_some_and(launches));
    Ok(lines.exactly_one().ok())
}

/// MPI and the C library export their functions under aliases.
fn public_name(name: &str) -> &str {
    let name = name.strip_prefix('P').filter(|rest| rest.starts_with("MPI_")).unwrap_or(name);
    ["__GI_", "__libc_", "_"].iter().fold(name, |name, prefix| name.trim_start_matches(prefix))
}

/// Whether the name of a library call says that it blocks.
pub fn is_waiting(call: &str) -> bool {
    const BLOCKING: &str =
        "mpi_ nccl synchronize hipmemcpy hipfree wait sleep pause lock join read recv poll select accept";
    // These contain one of those words but mean something else, or say that the call returns at once.
    const LOOKALIKES: [&str; 5] = ["thread", "clock", "block", "unlock", "trylock"];
    const NON_BLOCKING: [&str; 6] = ["async", "mpi_wtime", "mpi_test", "mpi_is", "mpi_ir", "streamwait"];
    let call = call.to_ascii_lowercase();
    let stripped = LOOKALIKES.iter().fold(call.clone(), |name, word| name.replace(word, " "));
    BLOCKING.split(' ').any(|word| stripped.contains(word)) && !NON_BLOCKING.iter().any(|word| call.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame((function, file): (&str, &str)) -> Frame {
        let source = (!file.is_empty()).then(|| SourceLine { file: OsText::new(file), line: 7 });
        Frame { address: Address(0), function: Some(function.into()), source, library: None, gpu_architecture: None }
    }

    #[test]
    fn finds_the_call_among_the_runtimes_own_frames() {
        let stack = [
            ("ioctl", ""),
            ("amd::HostQueue::finish(bool)", "/build/clr/rocclr/commandqueue.cpp"),
            ("hip::hipMemcpy_common(void*, int)", "/build/clr/hipamd/hip_memory.cpp"),
            ("hipMemcpy", ""),
            ("main", "/src/app.hip"),
        ];
        let found = hip_call_in(ThreadId(1), &stack.map(frame)).unwrap();
        assert_eq!((found.call.as_deref(), found.place), (Some("hipMemcpy"), Some(CodePlace::from(&frame(stack[4])))));
        assert_eq!(hip_call_in(ThreadId(1), &[("read", ""), ("hippo", "/src/app.hip")].map(frame)), None);
    }

    #[test]
    fn the_runtimes_own_thread_is_in_no_call() {
        let stripped = |library: &str| Frame { function: None, library: Some(library.into()), ..frame(("", "")) };
        let (hip, libc) = (stripped("/opt/rocm/lib/libamdhip64.so.6"), stripped("/lib/libc.so.6"));
        assert!(is_runtime_thread(&[libc.clone(), hip.clone(), libc.clone()]));
        assert!(!is_runtime_thread(&[libc.clone(), hip, stripped("/lib/libffi.so.8"), libc.clone()]));
        assert_eq!(nearest_name(&[libc.clone(), frame(("sem_wait", ""))], &libc), "sem_wait");
        assert_eq!(nearest_name(&[], &libc), "libc");
    }

    #[test]
    fn only_a_call_that_blocks_is_said_to_wait() {
        for call in ["hipDeviceSynchronize", "hipMemcpy", "MPI_Allreduce", "clock_nanosleep", "pthread_mutex_lock"] {
            assert!(is_waiting(call), "{call}");
        }
        for call in ["clock_gettime", "pthread_mutex_unlock", "MPI_Wtime", "MPI_Irecv", "hipMemcpyAsync", "hipMalloc"] {
            assert!(!is_waiting(call), "{call}");
        }
    }
}
