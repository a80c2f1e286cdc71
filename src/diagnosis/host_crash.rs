//! Says why a host thread got a fatal signal.

use std::rc::Rc;

use super::fault::{LOWEST_MAPPING, condition_in_source};
use super::gpu_error::{self, GpuError, GpuErrorOrigin, RuntimeMessage};
use super::host_call::is_runtime_thread;
use super::transfer::PAGE;
use super::{Advice, Cause};
use crate::inspect::memo::LookupMemo;
use crate::inspect::{hip_calls, known, known_if_asked, user_code};
use crate::protocol::*;
use crate::session::{Lookup, ProcessOrigin, Thread};

const MAX_FRAMES: usize = 12;
/// A fault this close to the stack pointer is in the stack's guard.
const STACK_GUARD: u64 = 64 << 10;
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

#[derive(Clone, Debug)]
pub struct CrashVerdict {
    pub inferior: InferiorId,
    pub thread: ThreadId,
    pub signal: String,
    pub kind: CrashKind,
    /// The address that the thread could not access.
    pub address: Option<Address>,
    /// The innermost frame of the program's own code.
    pub place: Option<CodePlace>,
    /// Innermost first.
    pub stack: Vec<CodePlace>,
    pub advice: Vec<Advice>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum CrashKind {
    BadAddress(u64, BadHostAddress),
    /// The address is not canonical, or is misaligned for its instruction.
    ImpossibleAddress,
    UnknownAddress,
    IntegerDivision,
    FloatingPointException,
    UnknownArithmetic,
    IllegalInstruction,
    Trap,
    Assert {
        condition: Option<String>,
    },
    UncaughtException {
        what: Option<String>,
    },
    AbortAfterGpuError(Box<GpuError>),
    /// The runtime aborted in one of the program's calls.
    AbortInRuntime,
    /// The ROCm runtime aborts when a wave faults, and the debugger would not show that wave.
    AbortWithGpuUnseen,
    CorruptHeap,
    AbortCalled,
    OtherAbort,
    /// It was sent with `kill` or `raise`.
    SentSignal,
    OtherSignal,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BadHostAddress {
    Null,
    Freed,
    GpuMemory,
    AboveStack,
    BelowStack,
    ReadOnly,
    Unmapped,
    Other,
}

impl CrashKind {
    pub fn cause(&self) -> Cause {
        use BadHostAddress::*;
        match self {
            Self::BadAddress(_, Null) => Cause::NullPointer,
            Self::BadAddress(_, Freed) => Cause::UseAfterFree,
            Self::BadAddress(_, AboveStack) => Cause::OutOfBounds,
            Self::BadAddress(_, BelowStack) => Cause::StackOverflow,
            Self::BadAddress(_, ReadOnly) => Cause::ReadOnly,
            Self::BadAddress(_, Unmapped) | Self::ImpossibleAddress => Cause::WildPointer,
            Self::BadAddress(_, GpuMemory | Other) | Self::UnknownAddress => Cause::Memory,
            Self::IntegerDivision | Self::FloatingPointException | Self::UnknownArithmetic => Cause::Arithmetic,
            Self::IllegalInstruction => Cause::IllegalInstruction,
            Self::Trap => Cause::Trap,
            Self::Assert { .. } => Cause::Assert,
            Self::UncaughtException { .. }
            | Self::AbortAfterGpuError(_)
            | Self::AbortInRuntime
            | Self::AbortWithGpuUnseen
            | Self::CorruptHeap
            | Self::AbortCalled
            | Self::OtherAbort => Cause::Abort,
            Self::SentSignal | Self::OtherSignal => Cause::Unknown,
        }
    }

    /// The program's line behind an abort on the runtime's own thread.
    fn place(&self) -> Option<CodePlace> {
        let Self::AbortAfterGpuError(error) = self else { return None };
        if let GpuErrorOrigin::Transfer(transfer) = &error.origin { transfer.place.clone() } else { None }
    }

    fn advice(&self) -> Vec<Advice> {
        use BadHostAddress::*;
        vec![match self {
            Self::BadAddress(_, GpuMemory) => Advice::CopyToHost,
            Self::BadAddress(_, AboveStack) => Advice::CheckHostArrayOverrun,
            Self::BadAddress(_, BelowStack) => Advice::CheckHostRecursion,
            Self::BadAddress(_, Unmapped | Other) | Self::CorruptHeap => Advice::UseAddressSanitizer,
            Self::AbortWithGpuUnseen => Advice::UseDebuggerThatSeesGpu,
            Self::AbortInRuntime => Advice::ReadRuntimeMessage,
            Self::AbortAfterGpuError(error) => return error.advice(),
            _ => return Vec::new(),
        }]
    }
}

pub fn verdict(lookup: &Lookup, thread: &Thread) -> Fact<Rc<CrashVerdict>> {
    thread_local!(static VERDICTS: LookupMemo<ThreadId, Fact<Rc<CrashVerdict>>> = const { LookupMemo::new() });
    VERDICTS.with(|verdicts| verdicts.get(lookup, thread.id, |lookup| diagnose(lookup, thread).map(Rc::new)))
}

fn diagnose(lookup: &Lookup, thread: &Thread) -> Fact<CrashVerdict> {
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
    let allocations = if is_mapped { hip_calls::allocations(lookup, thread) } else { Ok(None) };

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
        allocation: allocations?.and_then(|allocations| allocations.at(address?)),
        stack,
        line: text.zip(source).and_then(|(text, source)| text.line(source.line)),
        output: target.inferior(thread.inferior).map(|inferior| inferior.output.tail(6)).unwrap_or_default(),
    };
    let kind = match evidence.kind() {
        kind @ (CrashKind::AbortCalled | CrashKind::OtherAbort) => {
            abort_by_library(lookup, thread, &evidence)?.unwrap_or(kind)
        }
        kind => kind,
    };
    let lacks_gpu_core = kind == CrashKind::AbortWithGpuUnseen && target.core_lacks_gpu_state();
    let advice = if lacks_gpu_core { vec![Advice::FindGpuCore] } else { kind.advice() };
    // The runtime's own threads have no line of the program either, so look for `main`.
    let lacks_lines = own.is_none() && stack.iter().any(|frame| frame.name() == "main");
    Ok(CrashVerdict {
        inferior: thread.inferior,
        thread: thread.id,
        signal: signal.name.clone(),
        address: address.map(Address),
        place: own.map(CodePlace::from).or_else(|| kind.place()),
        stack: stack.iter().take(MAX_FRAMES).map(CodePlace::from).collect(),
        advice: advice.into_iter().chain(lacks_lines.then_some(Advice::BuildWithDebugInfo)).collect(),
        kind,
    })
}

/// `None` if the program itself aborted. A stripped runtime is known by the library that called `abort`.
fn abort_by_library(lookup: &Lookup, thread: &Thread, evidence: &CrashEvidence) -> Fact<Option<CrashKind>> {
    let stack = evidence.stack;
    if stack.windows(2).any(|pair| pair[0].name().ends_with("abort") && pair[1].is_user_code()) {
        return Ok(None);
    }
    if lookup.target.cannot_see_gpu() {
        return Ok(Some(CrashKind::AbortWithGpuUnseen));
    }
    let is_handler = |frame: &Frame| {
        ["VMFaultHandler", "ExceptionHandler", "callbackQueue"].iter().any(|name| frame.name().contains(name))
    };
    let is_own_thread = is_runtime_thread(stack) || stack.iter().any(is_handler);
    let message = match RuntimeMessage::find(&evidence.output.join("\n")) {
        None if is_own_thread => RuntimeMessage::left_on_stack(lookup, thread.id)?,
        printed => printed,
    };
    if is_own_thread || message.is_some() {
        return Ok(Some(CrashKind::AbortAfterGpuError(Box::new(gpu_error::diagnose(lookup, thread, message)?))));
    }
    let caller = stack.iter().find(|frame| !frame.is_in_system() && !is_library_function(frame.name()));
    Ok(caller.is_some_and(Frame::is_in_runtime).then_some(CrashKind::AbortInRuntime))
}

impl CrashEvidence<'_> {
    fn kind(&self) -> CrashKind {
        match (self.signal, self.address) {
            ("SIGABRT", _) => self.abort(),
            _ if self.code.is_some_and(|code| code <= 0) => CrashKind::SentSignal,
            (_, Some(address)) => CrashKind::BadAddress(address, self.bad_address(address)),
            ("SIGSEGV" | "SIGBUS", None) if self.code == Some(SI_KERNEL) => CrashKind::ImpossibleAddress,
            ("SIGSEGV" | "SIGBUS", None) => CrashKind::UnknownAddress,
            ("SIGFPE", _) if self.code == Some(FPE_INTDIV) => CrashKind::IntegerDivision,
            ("SIGFPE", _) if self.code.is_none() => CrashKind::UnknownArithmetic,
            ("SIGFPE", _) => CrashKind::FloatingPointException,
            ("SIGILL", _) => CrashKind::IllegalInstruction,
            ("SIGTRAP", _) => CrashKind::Trap,
            _ => CrashKind::OtherSignal,
        }
    }

    fn bad_address(&self, address: u64) -> BadHostAddress {
        let is_freed = self.allocation.is_some_and(|allocation| allocation.freed_by.is_some());
        let is_above_stack = self.stack_memory().is_some_and(|stack| stack.range.end == address / PAGE * PAGE);
        match self.mappings.and_then(|mappings| mappings.at(address)) {
            _ if address < LOWEST_MAPPING => BadHostAddress::Null,
            _ if is_freed => BadHostAddress::Freed,
            Some(mapping) if mapping.is_gpu_memory() => BadHostAddress::GpuMemory,
            _ if is_above_stack => BadHostAddress::AboveStack,
            _ if self.is_below_stack(address) => BadHostAddress::BelowStack,
            Some(mapping) if mapping.is(|flags| flags.starts_with("r-")) && self.signal == "SIGSEGV" => {
                BadHostAddress::ReadOnly
            }
            None if self.mappings.is_some() => BadHostAddress::Unmapped,
            _ => BadHostAddress::Other,
        }
    }

    /// The memory in which the stack pointer lies, unless that has run out.
    fn stack_memory(&self) -> Option<&Mapping> {
        self.mappings?.at(self.stack_pointer?).filter(|mapping| !mapping.is(|flags| flags.starts_with("---")))
    }

    /// An address above the stack pointer counts only if a new frame has taken the pointer itself off the stack.
    fn is_below_stack(&self, address: u64) -> bool {
        let above = match self.mappings {
            Some(_) if self.stack_memory().is_some() => 0,
            Some(_) => STACK_GUARD,
            None => PAGE,
        };
        self.stack_pointer.is_some_and(|pointer| {
            (pointer.saturating_sub(STACK_GUARD)..pointer.saturating_add(above)).contains(&address)
        })
    }

    fn abort(&self) -> CrashKind {
        let calls =
            |names: &[&str]| self.stack.iter().any(|frame| names.iter().any(|name| frame.name().contains(name)));
        let printed = |text: &str| self.output.iter().find(|line| line.contains(text)).map(|line| line.trim());
        let is_allocator = |frame: &Frame| ["malloc_printerr", "free", "malloc", "realloc"].contains(&frame.name());
        if calls(&["__assert_fail"]) {
            CrashKind::Assert { condition: self.line.and_then(condition_in_source) }
        } else if calls(&["__cxa_throw", "__cxa_rethrow", "std::terminate"]) {
            let what = printed("what():").and_then(|line| line.strip_prefix("what():"));
            CrashKind::UncaughtException { what: what.map(|what| what.trim().to_owned()) }
        } else if self.stack.iter().any(is_allocator) {
            CrashKind::CorruptHeap
        } else if calls(&["abort"]) {
            CrashKind::AbortCalled
        } else {
            CrashKind::OtherAbort
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bad_address(mappings: Option<&Mappings>, stack_pointer: u64, address: u64) -> BadHostAddress {
        let (address, stack_pointer) = (Some(address), Some(stack_pointer));
        let evidence =
            CrashEvidence { signal: "SIGSEGV", code: Some(1), address, stack_pointer, mappings, ..Default::default() };
        let CrashKind::BadAddress(_, kind) = evidence.kind() else { panic!("the crash has no address") };
        kind
    }

    #[test]
    fn tells_bad_addresses_apart() {
        let mappings = Mappings::parse(
            "0x7f0000000000 0x7f0000200000 0x200000 0x0 ---s /dev/dri/renderD128
             0x7f0000500000 0x7f0000501000 0x1000 0x0 r--p /app",
        );
        let kind = |address| bad_address(Some(&mappings), 0x7fff_0000_0000, address);
        assert_eq!(kind(8), BadHostAddress::Null);
        assert_eq!(kind(0x7f00_0000_0010), BadHostAddress::GpuMemory);
        assert_eq!(kind(0x7f00_0050_0000), BadHostAddress::ReadOnly);
        assert_eq!(kind(0x7ffe_ffff_fff8), BadHostAddress::BelowStack);
        assert_eq!(kind(0x7f00_0060_0000), BadHostAddress::Unmapped);
    }

    #[test]
    fn only_the_low_end_of_a_stack_overflows() {
        let mappings = Mappings::parse("0x7fff00000000 0x7fff00021000 0x21000 0x0 rw-p [stack]");
        let (bottom, top) = (0x7fff_0000_0000, 0x7fff_0002_1000);
        for mappings in [Some(&mappings), None] {
            assert_eq!(bad_address(mappings, bottom, bottom - 8), BadHostAddress::BelowStack);
            assert_eq!(bad_address(mappings, bottom - 256, bottom - 200), BadHostAddress::BelowStack);
        }
        assert_eq!(bad_address(Some(&mappings), top - 0x2000, top), BadHostAddress::AboveStack);
        assert_eq!(bad_address(None, top - 0x2000, top), BadHostAddress::Other);
        // A jump into a local array.
        assert_eq!(bad_address(Some(&mappings), top - 0x2000, top - 0x1ff0), BadHostAddress::Other);
    }

    #[test]
    fn an_arithmetic_exception_of_unknown_kind_is_not_called_floating_point() {
        assert_eq!(CrashEvidence { signal: "SIGFPE", ..Default::default() }.kind(), CrashKind::UnknownArithmetic);
    }

    #[test]
    fn a_signal_that_was_sent_is_no_fault() {
        let evidence = CrashEvidence { signal: "SIGSEGV", code: Some(0), ..Default::default() };
        assert_eq!(evidence.kind().cause(), Cause::Unknown);
    }
}
