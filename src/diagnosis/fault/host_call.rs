//! The host's side of a kernel: the HIP call that awaits it, and HIP calls that fail.

use super::{HipErrorReport, HostCall, kernel_frame, words};
use crate::diagnosis::host_location::is_waiting;
use crate::inspect::known;
use crate::inspect::user_code::is_user_frame;
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// A program's own threads mostly start before the runtime's.
const MAX_THREADS: usize = 16;
/// A host thread that starts later than a full GPU's waves is not worth a walk past them on every frame.
const MAX_PASSED: usize = 4096;

/// The first host thread that stands in a call to HIP, in the process of a wave that has faulted.
pub fn host_call(lookup: &Lookup, wave: &Thread) -> Fact<Option<HostCall>> {
    lookup.threads_listed()?;
    let hosts = lookup.target.threads.of(wave.inferior).take(MAX_PASSED).filter(|thread| thread.is_host());
    for thread in hosts.take(MAX_THREADS) {
        let stack = known(lookup.get(Backtrace { thread: thread.id }))?;
        let Some((call, place)) = stack.and_then(|stack| call_in(stack)) else { continue };
        let doing = if is_waiting(&call) { "waits in" } else { "is in" };
        let from = place.as_ref().map(|place| format!(", called from {}", words::place(place))).unwrap_or_default();
        let launch = place.as_ref().map(|place| launch_before(lookup, wave, place)).transpose()?.flatten();
        let launch = launch.map(|line| format!(" The launch is likely the one on line {line}.")).unwrap_or_default();
        let sentence = format!("The host {doing} {call}{from}.{launch}");
        return Ok(Some(HostCall { thread: thread.id, call, place, sentence }));
    }
    Ok(None)
}

/// The program's line where the host waits, if the kernel is a library's and holds no line of the program's.
pub(super) fn waiting_for_library(
    lookup: &Lookup,
    wave: &Thread,
    stack: &[Frame],
    lines: &[SourceLine],
) -> Fact<Option<String>> {
    let is_library = |line: &SourceLine| is_library_file(&line.file.to_string());
    // An optimised kernel's own frame may have no line.
    let is_library_kernel =
        |kernel: &Frame| kernel.source.as_ref().map_or_else(|| is_library_function(kernel.name()), is_library);
    if !kernel_frame(stack).is_some_and(is_library_kernel) || !lines.iter().all(is_library) {
        return Ok(None);
    }
    let call = known(host_call(lookup, wave))?.flatten().filter(|host| is_waiting(&host.call));
    Ok(call.and_then(|call| words::line(&call.place?)))
}

/// The outermost of the HIP functions in which a stack ends, and the program's call of it.
fn call_in(stack: &[Frame]) -> Option<(String, Option<PlaceReport>)> {
    let api_name = |frame: &Frame| {
        let name = frame.name().split('<').next()?.rsplit("::").next()?;
        name.strip_prefix("hip")?.starts_with(char::is_uppercase).then(|| name.to_owned())
    };
    // The runtime may have debug information, and the program may have a `hipCheck` of its own.
    let innermost = stack.iter().position(|frame| api_name(frame).is_some())?;
    let is_callers = |frame: &Frame| api_name(frame).is_none() && is_user_frame(frame);
    let end = stack[innermost..].iter().position(is_callers).map_or(stack.len(), |offset| innermost + offset);
    Some((stack[..end].iter().rev().find_map(api_name)?, stack.get(end).map(PlaceReport::from)))
}

/// The line of the kernel's only launch above the host's call, in the same file.
fn launch_before(lookup: &Lookup, wave: &Thread, call: &PlaceReport) -> Fact<Option<u32>> {
    const LINES_BACK: u32 = 200;
    let (Some(file), Some(line)) = (&call.file, call.line) else { return Ok(None) };
    let (stack, text) = (lookup.get(Backtrace { thread: wave.id }), lookup.source(&OsText::new(file)));
    let (Some(kernel), Some(text)) = (known(stack)?.and_then(|stack| kernel_frame(stack)), known(text)?) else {
        return Ok(None);
    };
    let name = kernel.name().split('<').next().unwrap_or_default().rsplit([':', ' ']).next().unwrap_or_default();
    let launches = |text: &str| {
        (text.contains("<<<") || text.contains("hipLaunchKernel"))
            && text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == name)
    };
    let lines = (line.saturating_sub(LINES_BACK).max(1)..=line).filter(|&line| text.line(line).is_some_and(launches));
    Ok(itertools::Itertools::exactly_one(lines).ok())
}

/// The failed call, if that is why the program stopped.
pub fn hip_error(lookup: &Lookup) -> Fact<Option<HipErrorReport>> {
    let Some(Stop { reason: StopReason::HipError { name, text }, thread: Some(thread), .. }) = &lookup.target.stop
    else {
        return Ok(None);
    };
    let (call, place) = known(lookup.get(Backtrace { thread: *thread }))?.and_then(|stack| call_in(stack)).unzip();
    let place = place.flatten();
    let at = place.as_ref().map(|place| format!(" in {}", words::place(place))).unwrap_or_default();
    let headline = format!("{} failed with {name} ({text}){at}", call.as_deref().unwrap_or("A HIP call"));
    Ok(Some(HipErrorReport { name: name.clone(), call, place, headline }))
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
        let (call, place) = call_in(&stack.map(frame)).unwrap();
        assert_eq!((&*call, &*words::place(&place.unwrap())), ("hipMemcpy", "main at app.hip:7"));
        assert_eq!(call_in(&[("read", ""), ("hippo", "/src/app.hip")].map(frame)), None);
    }
}
