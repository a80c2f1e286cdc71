//! Tells the program's own code from that of headers and libraries, so that an explanation names the user's line.

use itertools::Itertools;

use super::known;
use crate::protocol::*;
use crate::session::Lookup;

pub fn is_user_file(place: &CodePlace) -> bool {
    place.file.as_deref().is_some_and(|file| !is_library_file(file))
        && !place.function.as_deref().is_some_and(is_library_function)
}

pub fn is_user_frame(frame: &Frame) -> bool {
    frame.is_user_code()
}

/// The program's own lines that led to an instruction in a stopped thread's innermost function, innermost first.
pub fn user_lines(
    lookup: &Lookup,
    thread: ThreadId,
    instruction: &Instruction,
    stack: &[Frame],
) -> Fact<Vec<SourceLine>> {
    // The stack is that of the PC, which may have left the inlined functions that hold the instruction, or entered
    // others. Inlined frames share their address with the frame that holds them.
    let inlined = known(lookup.get(InlinedCalls { thread, address: instruction.address }))?;
    let pc = stack.first().map(|frame| frame.address);
    let is_at_line = pc == Some(instruction.address);
    let callers = stack.iter().skip(1).filter(|frame| Some(frame.address) != pc || is_at_line && inlined.is_none());
    let callers = callers.filter(|frame| is_user_frame(frame)).filter_map(|frame| frame.source.as_ref());
    let lines = instruction.source.iter().chain(inlined.into_iter().flatten()).chain(callers);
    let own: Vec<_> = lines.filter(|line| !is_library_file(&line.file.to_string())).dedup().take(8).cloned().collect();
    Ok(if own.is_empty() { instruction.source.iter().cloned().collect() } else { own })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_and_the_c_library_are_not_the_programs() {
        let own = |function: &str, file: &str| {
            is_user_file(&CodePlace { function: Some(function.into()), file: Some(file.into()), line: Some(1) })
        };
        assert!(own("abort_if_empty", "/home/me/hip/app.hip"));
        assert!(!own("atomicAdd", "/opt/rocm-7.0/include/hip/amd_detail/amd_hip_atomic.h"));
        assert!(!own("abort", "./stdlib/abort.c") && !own("__GI_abort", "./stdlib/abort.c"));
    }
}
