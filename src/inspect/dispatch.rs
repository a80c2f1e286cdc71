//! What a wave's dispatch is: its kernel, and its LDS.

use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// GDB's own name for a wave is the kernel's cut short, with a hash, so this takes the symbol.
pub fn kernel_name(lookup: &Lookup, wave: ThreadId, dispatch: &Dispatch) -> String {
    let symbol = lookup.latest(SymbolAt { thread: wave, address: dispatch.kernel }).ok().map(|(name, _)| &**name);
    // A recording has the symbol only as some wave asked for it, but a kernel is also the last frame of its stack.
    let outermost = || {
        let stack = lookup.peek(Backtrace { thread: wave }).filter(|stack| stack.len() < MAX_STACK)?;
        stack.last()?.function.as_deref()
    };
    let name = symbol.or_else(outermost).map(|name| without_return_type(without_parameters(name)).to_owned());
    name.unwrap_or_else(|| format!("dispatch {}", dispatch.number))
}

/// The bytes of LDS that the wave's workgroup has, static and dynamic together.
pub fn lds_bytes(lookup: &Lookup, wave: &Thread) -> Fact<u64> {
    let unknown = || Unavailable::because("the size of LDS is unknown here");
    let dispatch = wave.wave().and_then(|id| id.dispatch).filter(|_| lookup.target.capabilities().topology);
    let query = DispatchMemory { inferior: wave.inferior, dispatch: dispatch.ok_or_else(unknown)? };
    lookup.latest(query)?.0.shared.ok_or_else(unknown)
}
