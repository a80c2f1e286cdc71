//! Queries for the evidence of a fault: the launch, its arguments, and waves that have yet to report.

use crate::isa::{self, FaultFlag};
use crate::protocol::*;

queries! {
    /// Needs [`Capabilities::topology`].
    pub struct DispatchMemory {
        pub inferior: InferiorId,
        pub dispatch: u32,
    }

    /// The names of a frame's parameters, in order.
    pub struct ParameterNames {
        pub thread: ThreadId,
        pub frame: u32,
    }

    /// The demangled symbol at an address.
    pub struct SymbolAt {
        pub thread: ThreadId,
        pub address: Address,
    }

    /// The function that the x86-64 call before a return address goes to, directly or through the GOT.
    pub struct CalledFunction {
        pub thread: ThreadId,
        pub return_address: Address,
    }

    /// The calls through which the code at an address was inlined, innermost first. It needs Python.
    pub struct InlinedCalls {
        pub thread: ThreadId,
        pub address: Address,
    }

    /// The signal that a wave's flags show, if any. The session marks the wave.
    pub struct FaultAtBreakpoint {
        pub wave: ThreadId,
    }

    /// Finds faults that all-stop mode holds back for later stops. The session marks the waves.
    pub struct ReadFaultFlags {
        /// The number of the register that holds a wave's exception flags.
        pub register: u16,
        pub waves: Vec<ThreadId>,
        /// The addresses that the waves are at, with one wave for each. A trap sets no flag, so only the code shows it.
        pub places: Vec<(ThreadId, Address)>,
    }
}

/// The memory that a launch was given.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LaunchMemory {
    pub kernel: Option<Address>,
    pub descriptor: Option<Address>,
    pub arguments: Option<Address>,
    /// Bytes of LDS for each workgroup, and of stack for each lane.
    pub shared: Option<u64>,
    pub private: Option<u64>,
}

impl Query for DispatchMemory {
    type Answer = LaunchMemory;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![format!("-dispatch-info {}.{}", self.inferior, self.dispatch)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<LaunchMemory> {
        let row =
            nth(replies, 0)?.get("dispatches").items().next().ok_or(Unavailable::because("the dispatch has ended"))?;
        let spaces = row.get("address-spaces").text();
        let size = |name| spaces.split_once(name)?.1.split_once(')')?.0.parse().ok();
        Ok(LaunchMemory {
            kernel: row.get("kernel-function").parse(),
            descriptor: row.get("kernel-desc").parse(),
            arguments: row.get("kernel-args").parse().filter(|&address| address != Address(0)),
            shared: size("Shared("),
            private: size("Private("),
        })
    }

    fn scope(&self) -> Scope {
        Scope::ThreadList
    }
}

impl Query for ParameterNames {
    type Answer = Vec<String>;

    /// `-stack-list-arguments` leaves out the parameters that were optimised away, as most of a kernel's are.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console(&format!("--thread {} --frame {}", self.thread, self.frame), "info args")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<String>> {
        let text = nth(replies, 0)?.text();
        let names = text.lines().filter_map(|line| Some(line.split_once(" = ")?.0));
        Ok(names.filter(|name| is_identifier(name)).map(str::to_owned).collect())
    }

    fn scope(&self) -> Scope {
        Scope::Thread(self.thread)
    }
}

impl Query for SymbolAt {
    type Answer = String;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console(&format!("--thread {}", self.thread), format!("info symbol {}", self.address))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<String> {
        let text = nth(replies, 0)?.text();
        Ok(text.split_once(" in section ").ok_or_else(|| Unavailable::because(text.trim()))?.0.to_owned())
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

impl Query for CalledFunction {
    type Answer = String;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let end = self.return_address;
        let operand = format!("({end} + *(int *)({end} - 4))");
        let (is_direct, is_through_got) =
            (format!("*(unsigned char *)({end} - 5) == 0xe8"), format!("*(unsigned short *)({end} - 6) == 0x15ff"));
        let callee = format!("{is_direct} ? {operand} : {is_through_got} ? *(unsigned long *){operand} : 0");
        vec![console(&format!("--thread {} --language c", self.thread), format!("info symbol {callee}"))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<String> {
        let symbol = SymbolAt { thread: self.thread, address: self.return_address }.read(replies)?;
        Ok(symbol.split(['@', '(']).next().unwrap_or_default().to_owned())
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

impl Query for InlinedCalls {
    type Answer = Vec<SourceLine>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let program = format!("{}\nshow_calls({})", include_str!("../python/inlined_calls.py"), self.address);
        vec![console(&format!("--thread {}", self.thread), python(&program))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<SourceLine>> {
        let call = |line: &str| {
            let (line, file) = line.strip_prefix("call ")?.split_once(' ')?;
            Some(SourceLine { file: OsText::new(file), line: line.parse().ok()? })
        };
        Ok(nth(replies, 0)?.text().lines().filter_map(call).collect())
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

#[derive(Clone, Debug, Default)]
pub struct FaultFlags {
    pub faults: Vec<(ThreadId, Signal)>,
    /// The places that hold the trap of an `assert` or `abort`.
    pub traps: Vec<Address>,
}

impl Query for ReadFaultFlags {
    type Answer = FaultFlags;

    /// By number a register is read in 60% of the time that `$trapsts` takes, and half that of `thread apply`.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let flags = |wave| format!("-data-list-register-values --thread {wave} N {}", self.register);
        let code = |&(wave, address): &(ThreadId, Address)| {
            format!("-data-disassemble --thread {wave} -s {address} -e {:#x} -- 0", address.0.saturating_add(1))
        };
        self.waves.iter().map(flags).chain(self.places.iter().map(code)).collect()
    }

    fn read(&self, replies: &[Reply]) -> Fact<FaultFlags> {
        let first = |reply: &Reply, list, field| reply.get(list).get("").get(field).text();
        let signal = |(&wave, reply)| Some((wave, signal_of_flags(&first(reply, "register-values", "value"))?));
        let is_trap = |reply| isa::is_abort_trap(&first(reply, "asm_insns", "inst"));
        let places = self.places.iter().zip(replies.iter().skip(self.waves.len()));
        Ok(FaultFlags {
            faults: self.waves.iter().zip(replies).filter_map(signal).collect(),
            traps: places.filter(|(_, reply)| is_trap(reply)).map(|((_, address), _)| *address).collect(),
        })
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}

impl Query for FaultAtBreakpoint {
    type Answer = Option<Signal>;

    /// To GDB, the register that this architecture lacks is an unset variable.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let read = |name| format!("-data-evaluate-expression --thread {} --frame 0 --language c ${name}", self.wave);
        isa::FAULT_FLAG_REGISTERS.map(read).into()
    }

    fn read(&self, replies: &[Reply]) -> Fact<Option<Signal>> {
        Ok(replies.iter().find_map(|reply| signal_of_flags(&reply.get("value").text())))
    }

    fn scope(&self) -> Scope {
        Scope::Thread(self.wave)
    }
}

/// The signal that GDB will report for flags such as `[ EXCP.MEM_VIOL EXCP_CYCLE=0 XNACK_ERROR ]`. Arithmetic flags
/// are set whether or not they trap, so they prove nothing.
fn signal_of_flags(flags: &str) -> Option<Signal> {
    let signals = [
        (FaultFlag::PageFault, "SIGSEGV", "Segmentation fault"),
        (FaultFlag::BadAddress, "SIGBUS", "Bus error"),
        (FaultFlag::IllegalInstruction, "SIGILL", "Illegal instruction"),
    ];
    let is_set = |flag| flags.split([' ', '.']).any(|name| FaultFlag::named(name) == Some(flag));
    let (_, name, meaning) = signals.into_iter().find(|&(flag, ..)| is_set(flag))?;
    Some(Signal { name: name.into(), meaning: meaning.into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As AMD's debugger library names the flags of gfx950, gfx1030 and gfx1201.
    #[test]
    fn knows_the_flags_of_each_architecture() {
        let name = |flags| signal_of_flags(flags).map(|signal| signal.name);
        for (page_fault, bad_address, no_fault) in [
            ("[ EXCP.MEM_VIOL XNACK_ERROR ]", "[ EXCP.MEM_VIOL HOST_TRAP ]", "[ TRAP_AFTER_INST EXCP_CYCLE=0 ]"),
            ("[ EXCP.MEM_VIOL UTC_ERROR ]", "[ EXCP.MEM_VIOL EXCP_GROUP_MASK=0 ]", "[ BUFFER_OOB DP_RATE=NONE ]"),
            (
                "[ MEMVIOL XNACK_ERROR FIRST_MEMVIOL_SOURCE=VMEM ]",
                "[ MEMVIOL FIRST_MEMVIOL_SOURCE=SMEM ]",
                "[ FIRST_MEMVIOL_SOURCE=INSTRUCTION ]",
            ),
        ] {
            assert_eq!(name(page_fault).as_deref(), Some("SIGSEGV"), "{page_fault}");
            assert_eq!(name(bad_address).as_deref(), Some("SIGBUS"), "{bad_address}");
            assert_eq!(name(no_fault), None);
        }
    }

    #[test]
    fn names_the_signal_that_flags_foretell() {
        let name = |flags| signal_of_flags(flags).map(|signal| signal.name);
        assert_eq!(name("[ EXCP.MEM_VIOL EXCP_CYCLE=0 XNACK_ERROR DP_RATE=FULL ]").as_deref(), Some("SIGSEGV"));
        assert_eq!(name("[ EXCP.MEM_VIOL EXCP_CYCLE=0 ]").as_deref(), Some("SIGBUS"));
        assert_eq!(name("[ ILLEGAL_INST ]").as_deref(), Some("SIGILL"));
        assert_eq!(name("[ EXCP.INEXACT EXCP.DIV0 EXCP_CYCLE=0 ]"), None);
    }
}
