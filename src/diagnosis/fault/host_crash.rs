//! A host thread's fatal signal in plain words.

use super::address_kind::LOWEST_MAPPING;
use super::{Cause, CrashReport, trap, words};
use crate::inspect::{known, known_if_asked, user_code};
use crate::protocol::*;
use crate::session::{Lookup, ProcessOrigin, Thread};

const MAX_FRAMES: usize = 12;
/// A fault this close to the stack pointer is in the stack's guard.
const STACK_REACH: u64 = 64 << 10;
const PAGE: u64 = 4096;
/// `si_code` of a fault that has no address, such as a pointer that is not canonical.
const SI_KERNEL: i64 = 0x80;
const FPE_INTDIV: i64 = 1;

#[derive(Default)]
struct CrashEvidence<'a> {
    signal: &'a str,
    code: Option<i64>,
    address: Option<u64>,
    stack_pointer: Option<u64>,
    mappings: Option<&'a Mappings>,
    allocation: Option<&'a Allocation>,
    stack: &'a [Frame],
    line: Option<&'a str>,
    output: Vec<&'a str>,
}

struct CrashVerdict {
    cause: Cause,
    what: &'static str,
    sentence: String,
    next: Option<&'static str>,
}

pub fn crash(lookup: &Lookup, thread: &Thread) -> Fact<CrashReport> {
    let signal = &thread.fault.as_ref().ok_or(Unavailable::because("this thread has not faulted"))?.signal;
    let target = lookup.target;
    let number = |expression: &str| {
        let text = lookup.get(Evaluate { context: Context::of(thread.id), expression: expression.into() });
        Ok(known(text)?.and_then(|text| parse_integer(text)))
    };
    let of_memory = |expression| if signal.is_memory_fault() { number(expression) } else { Ok(None) };
    let (stack, code) = (lookup.get(Backtrace { thread: thread.id }), number("(long)$_siginfo.si_code"));
    let (address, stack_pointer) =
        (of_memory("(unsigned long)$_siginfo._sifields._sigfault.si_addr"), of_memory("(unsigned long)$sp"));
    let is_mapped = signal.is_memory_fault() && target.origin != ProcessOrigin::Core;
    let mappings = is_mapped.then(|| lookup.get(ListMappings { thread: thread.id }));
    let allocations =
        (is_mapped && target.tracks_allocations).then(|| lookup.get(ListAllocations { inferior: thread.inferior }));

    let stack = known(stack)?.map_or(&[][..], |stack| stack);
    let own = stack.iter().find(|frame| user_code::is_user_frame(frame));
    let source = own.and_then(|frame| frame.source.as_ref());
    let text = known_if_asked(source.map(|source| lookup.source(&source.file)))?;
    let code = code?.map(u64::cast_signed);
    let address = address?.filter(|_| code.is_some_and(|code| code > 0 && code != SI_KERNEL));
    let evidence = CrashEvidence {
        signal: &signal.name,
        code,
        address,
        stack_pointer: stack_pointer?,
        mappings: known_if_asked(mappings)?,
        allocation: known_if_asked(allocations)?.and_then(|allocations| allocations.at(address?)),
        stack,
        line: text.zip(source).and_then(|(text, source)| text.line(source.line)),
        output: target.inferior(thread.inferior).map(|inferior| inferior.output.tail(6)).unwrap_or_default(),
    };
    let verdict = evidence.verdict();
    let place = own.map(PlaceReport::from);
    // A thread of the runtime's has no line of the program's either, and every abort ends in `raise`.
    let lacks_lines = place.is_none() && stack.iter().any(|frame| frame.name() == "main");
    let innermost = stack.iter().find(|frame| frame.function.is_some() && signal.name != "SIGABRT");
    let innermost = innermost.map(PlaceReport::from);
    let at = place.as_ref().or(innermost.as_ref()).map(|place| format!(" in {}", words::place(place)));
    Ok(CrashReport {
        inferior: thread.inferior,
        thread: thread.id,
        signal: signal.name.clone(),
        cause: verdict.cause,
        address: address.map(Address),
        headline: format!("{} on the host{}", verdict.what, at.unwrap_or_default()),
        next: verdict
            .next
            .into_iter()
            .chain(lacks_lines.then_some("Build with -g to see the line."))
            .map(Into::into)
            .collect(),
        place,
        stack: stack.iter().take(MAX_FRAMES).map(PlaceReport::from).collect(),
        sentences: vec![verdict.sentence],
    })
}

impl CrashEvidence<'_> {
    fn verdict(&self) -> CrashVerdict {
        let signal = self.signal;
        let (cause, what, sentence) = match (signal, self.address) {
            ("SIGABRT", _) => return self.abort(),
            _ if self.code.is_some_and(|code| code <= 0) => (
                Cause::Unknown,
                "Fatal signal",
                format!("{signal} was sent by `kill` or `raise`; no instruction faulted."),
            ),
            (_, Some(address)) => return self.bad_address(address),
            ("SIGSEGV" | "SIGBUS", None) if self.code == Some(SI_KERNEL) => (
                Cause::WildPointer,
                "Wild pointer",
                "The address is not a possible one, or is misaligned for its instruction.".into(),
            ),
            ("SIGSEGV" | "SIGBUS", None) => (Cause::Memory, "Memory fault", "The address is unknown.".into()),
            ("SIGFPE", _) if self.code == Some(FPE_INTDIV) => (
                Cause::Arithmetic,
                "Division by zero",
                "An integer was divided by zero, or the smallest one by -1.".into(),
            ),
            ("SIGFPE", None) if self.code.is_none() => (
                Cause::Arithmetic,
                "Arithmetic exception",
                "Its kind is unknown; an integer division by zero is the usual one.".into(),
            ),
            ("SIGFPE", _) => (
                Cause::Arithmetic,
                "Arithmetic exception",
                "A floating-point exception that the program enabled was raised.".into(),
            ),
            ("SIGILL", _) => (
                Cause::IllegalInstruction,
                "Illegal instruction",
                "It is a trap, such as at the end of a function that lacks its `return`, or was built for a newer CPU."
                    .into(),
            ),
            ("SIGTRAP", _) => {
                (Cause::Trap, "Trap", "The thread reached a trap that is no breakpoint of the debugger's.".into())
            }
            _ => (Cause::Unknown, "Fatal signal", format!("The thread received {signal}.")),
        };
        CrashVerdict { cause, what, sentence, next: None }
    }

    fn bad_address(&self, address: u64) -> CrashVerdict {
        let mapping = self.mappings.and_then(|mappings| mappings.at(address));
        let is_freed = self.allocation.is_some_and(|allocation| allocation.freed_by.is_some());
        let is_above_stack = self.stack_memory().is_some_and(|stack| stack.range.end == address / PAGE * PAGE);
        let sanitise = Some("A build with -fsanitize=address finds where the pointer went wrong.");
        let (cause, what, which, next) = match mapping {
            _ if address < LOWEST_MAPPING => {
                (Cause::NullPointer, "Null pointer", "a null pointer, or a member or element of one", None)
            }
            _ if is_freed => (Cause::UseAfterFree, "Use after free", "in memory that was freed through HIP", None),
            Some(mapping) if mapping.is_gpu_memory() => (
                Cause::Memory,
                "Device pointer used",
                "GPU memory that the host cannot reach",
                Some("Copy the data with hipMemcpy, or allocate it with hipHostMalloc or hipMallocManaged."),
            ),
            _ if is_above_stack => (
                Cause::OutOfBounds,
                "Overrun on the stack",
                "just above the top of its stack",
                Some("Look for a loop or a copy that runs off the end of a local array."),
            ),
            _ if self.is_below_stack(address) => (
                Cause::StackOverflow,
                "Stack overflow",
                "just past the end of its stack",
                Some("Look for a runaway recursion or a large local array."),
            ),
            Some(mapping) if mapping.is(|flags| flags.starts_with("r-")) && self.signal == "SIGSEGV" => {
                (Cause::ReadOnly, "Read-only memory", "read-only, as constants and string literals are", None)
            }
            None if self.mappings.is_some() => (Cause::WildPointer, "Bad pointer", "not mapped", sanitise),
            _ => (Cause::Memory, "Memory fault", "memory that it may not use", sanitise),
        };
        CrashVerdict { cause, what, sentence: format!("The thread reached for {address:#x}, which is {which}."), next }
    }

    /// The memory in which the stack pointer lies, unless that has run out.
    fn stack_memory(&self) -> Option<&Mapping> {
        self.mappings?.at(self.stack_pointer?).filter(|mapping| !mapping.is(|flags| flags.starts_with("---")))
    }

    /// An address above the stack pointer counts only if a new frame has taken the pointer itself off the stack.
    fn is_below_stack(&self, address: u64) -> bool {
        let above = match self.mappings {
            Some(_) if self.stack_memory().is_some() => 0,
            Some(_) => STACK_REACH,
            None => PAGE,
        };
        self.stack_pointer.is_some_and(|pointer| {
            (pointer.saturating_sub(STACK_REACH)..pointer.saturating_add(above)).contains(&address)
        })
    }

    fn abort(&self) -> CrashVerdict {
        let calls =
            |names: &[&str]| self.stack.iter().any(|frame| names.iter().any(|name| frame.name().contains(name)));
        let printed = |text: &str| self.output.iter().find(|line| line.contains(text)).map(|line| line.trim());
        let gpu_fault = printed("Memory access fault by GPU").or(printed("HSA_STATUS_ERROR"));
        let (cause, what, sentence, next) = if calls(&["__assert_fail"]) {
            let condition = self.line.and_then(trap::written_condition).map(|text| format!(" `{text}`"));
            (Cause::Assert, "Failed assertion", format!("The assertion{} failed.", condition.unwrap_or_default()), None)
        } else if calls(&["__cxa_throw", "__cxa_rethrow", "std::terminate"]) {
            let said = printed("what():").and_then(|line| line.strip_prefix("what():"));
            let said = said.map(|text| format!(": {}", text.trim())).unwrap_or_default();
            (Cause::Abort, "Uncaught exception", format!("`std::terminate` ended the program{said}."), None)
        } else if gpu_fault.is_some() || calls(&["VMFaultHandler", "ExceptionHandler"]) {
            (
                Cause::Abort,
                "Abort after a GPU error",
                "The runtime ended the program because a queue failed, as it does once a wave's signal is passed on."
                    .into(),
                Some("Run again, and look at the wave's stop instead of continuing from it."),
            )
        } else if self
            .stack
            .iter()
            .any(|frame| ["malloc_printerr", "free", "malloc", "realloc"].contains(&frame.name()))
        {
            (
                Cause::Abort,
                "Damaged heap",
                "The C library found a double free, or damage that an earlier overrun did.".into(),
                Some("A build with -fsanitize=address finds where it happened."),
            )
        } else if calls(&["abort"]) {
            (Cause::Abort, "Abort", "The program called `abort`.".into(), None)
        } else {
            (Cause::Abort, "Abort", "The thread received SIGABRT.".into(), None)
        };
        CrashVerdict { cause, what, sentence, next }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_bad_addresses_apart() {
        let mappings = Mappings::parse(
            "0x7f0000000000 0x7f0000200000 0x200000 0x0 ---s /dev/dri/renderD128
             0x7f0000500000 0x7f0000501000 0x1000 0x0 r--p /app",
        );
        let what = |address| {
            let (address, stack_pointer, mappings) = (Some(address), Some(0x7fff_0000_0000), Some(&mappings));
            CrashEvidence {
                signal: "SIGSEGV",
                code: Some(1),
                address,
                stack_pointer,
                mappings,
                ..CrashEvidence::default()
            }
            .verdict()
            .what
        };
        assert_eq!(what(8), "Null pointer");
        assert_eq!(what(0x7f00_0000_0010), "Device pointer used");
        assert_eq!(what(0x7f00_0050_0000), "Read-only memory");
        assert_eq!(what(0x7ffe_ffff_fff8), "Stack overflow");
        assert_eq!(what(0x7f00_0060_0000), "Bad pointer");
    }

    #[test]
    fn only_the_low_end_of_a_stack_overflows() {
        let mappings = Mappings::parse("0x7fff00000000 0x7fff00021000 0x21000 0x0 rw-p [stack]");
        let (bottom, top) = (0x7fff_0000_0000, 0x7fff_0002_1000);
        let what = |mappings, stack_pointer, address| {
            let (address, stack_pointer) = (Some(address), Some(stack_pointer));
            CrashEvidence {
                signal: "SIGSEGV",
                code: Some(1),
                address,
                stack_pointer,
                mappings,
                ..CrashEvidence::default()
            }
            .verdict()
            .what
        };
        for mappings in [Some(&mappings), None] {
            assert_eq!(what(mappings, bottom, bottom - 8), "Stack overflow");
            assert_eq!(what(mappings, bottom - 256, bottom - 200), "Stack overflow");
        }
        assert_eq!(what(Some(&mappings), top - 0x2000, top), "Overrun on the stack");
        assert_eq!(what(None, top - 0x2000, top), "Memory fault");
        // A jump into a local array.
        assert_eq!(what(Some(&mappings), top - 0x2000, top - 0x1ff0), "Memory fault");
    }

    #[test]
    fn an_arithmetic_exception_of_unknown_kind_is_not_called_floating_point() {
        assert!(CrashEvidence { signal: "SIGFPE", ..CrashEvidence::default() }.verdict().sentence.contains("unknown"));
    }

    #[test]
    fn a_signal_that_was_sent_blames_no_instruction() {
        assert_eq!(
            CrashEvidence { signal: "SIGSEGV", code: Some(0), ..CrashEvidence::default() }.verdict().cause,
            Cause::Unknown
        );
    }
}
