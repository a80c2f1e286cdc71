//! A wave whose PC is outside all GPU code: finds the call that sent it there.
//!
//! The stack is of no use then, and GDB would read the host's code as the GPU's. But a call leaves its return address
//! in `s[30:31]`, and the dispatch names the kernel.

use super::{BadJump, CandidateReason, Candidates, FaultContext, FaultKind, JumpTarget};
use crate::diagnosis::{Advice, Certainty};
use crate::inspect::known;
use crate::isa::{self, Registers};
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// With XNACK a wave can fetch the host's code, and may run a little of it before it faults.
const MAX_RUN_ON: u64 = 4096;
const CALL_BYTES: u64 = 4;

/// The instruction that jumped.
struct Jump {
    instruction: Instruction,
    target: Address,
    certainty: Certainty,
}

pub fn has_left_gpu_code(lookup: &Lookup, wave: &Thread) -> bool {
    let place = lookup.target.inferior(wave.inferior).zip(wave.frame.as_ref());
    wave.is_wave() && place.is_some_and(|(inferior, frame)| inferior.is_outside_gpu_code(frame.address))
}

pub fn candidates(lookup: &Lookup, wave: &Thread, pc: Address) -> Fact<Candidates> {
    let jump = find_jump(lookup, wave, pc)?;
    Ok(Candidates {
        certainty: jump.as_ref().map_or(Certainty::Unknown, |jump| jump.certainty),
        reason: CandidateReason::BadJump { is_found: jump.is_some() },
        instructions: jump.into_iter().map(|jump| jump.instruction).collect(),
    })
}

pub fn diagnose(context: &FaultContext) -> Fact<(FaultKind, Vec<Advice>)> {
    let &FaultContext { lookup, wave, pc, .. } = context;
    let (jump, exec) = (find_jump(lookup, wave, pc)?, known(lookup.get(ExecMask { thread: wave.id }))?);
    let address = jump.as_ref().map_or(pc, |jump| jump.target);
    let symbol = known(lookup.get(SymbolAt { thread: wave.id, address }))?;
    let target = match symbol {
        _ if jump.is_none() && scalar_pair(lookup, wave, isa::RETURN_ADDRESS)? == Some(pc) => JumpTarget::Return,
        _ if address.0 == 0 => JumpTarget::Null,
        Some(symbol) if symbol.contains('(') || is_identifier(symbol) => JumpTarget::Host(function_of(symbol).into()),
        _ => JumpTarget::Other,
    };
    let advice = match &target {
        JumpTarget::Null => vec![Advice::SetFunctionPointer],
        JumpTarget::Host(name) if name.contains("::") => {
            vec![Advice::ConstructOnDevice, Advice::TakeFunctionAddressOnDevice]
        }
        JumpTarget::Host(_) => vec![Advice::TakeFunctionAddressOnDevice],
        JumpTarget::Return => vec![Advice::CheckReturnAddress],
        JumpTarget::Other => vec![Advice::CheckFunctionPointers],
    };
    // The compiler makes one call for each value of the pointer, with only the lanes that have that value.
    let lanes = exec.map(|exec| exec.active).filter(|lanes| address == pc && jump.is_some() && !lanes.is_empty());
    Ok((FaultKind::BadJump(BadJump { address, target, lanes }), advice))
}

/// The function in `void scale<float>(float*) + 84`, as a frame names it.
pub fn function_of(symbol: &str) -> &str {
    let symbol = symbol.rsplit_once(" + ").map_or(symbol, |(name, _)| name);
    without_parameters(symbol.trim_end_matches(" const")).trim_start_matches("void ")
}

fn find_jump(lookup: &Lookup, wave: &Thread, pc: Address) -> Fact<Option<Jump>> {
    let is_gpu_code = |at: &Address| lookup.target.inferior(wave.inferior).is_some_and(|it| it.is_gpu_code(*at));
    let site = scalar_pair(lookup, wave, isa::RETURN_ADDRESS)?.map(|end| Address(end.0.wrapping_sub(CALL_BYTES)));
    let Some(site) = site.filter(is_gpu_code) else { return Ok(None) };
    let Some(listing) = known(lookup.listing(wave.id, site))? else { return Ok(None) };
    let Some(call) = listing.at(site).filter(|call| isa::is_indirect_call(&call.text)) else { return Ok(None) };
    let called = target_of(lookup, wave, call)?;
    if let Some(target) = called.filter(|target| pc.0.wrapping_sub(target.0) < MAX_RUN_ON) {
        let certainty = if target == pc { Certainty::Exact } else { Certainty::Likely };
        return Ok(Some(Jump { instruction: call.clone(), target, certainty }));
    }
    // A call that ends a function is a plain jump, and leaves the return address of that function's own caller.
    let direct = isa::call_targets(&listing.texts()).into_iter().find(|&(from, _)| from == site.0);
    if let Some(callee) = direct.map(|(_, callee)| Address(callee)).or(called).filter(is_gpu_code) {
        let listing = known(lookup.listing(wave.id, callee))?;
        let mut fitting = Vec::new();
        for jump in listing.into_iter().flat_map(|listing| &listing.instructions) {
            if isa::is_indirect_jump(&jump.text) && target_of(lookup, wave, jump)? == Some(pc) {
                fitting.push(jump);
            }
        }
        if let Some(&jump) = fitting.first() {
            let certainty = if fitting.len() == 1 { Certainty::Exact } else { Certainty::Likely };
            return Ok(Some(Jump { instruction: jump.clone(), target: pc, certainty }));
        }
    }
    Ok(Some(Jump { instruction: call.clone(), target: pc, certainty: Certainty::Likely }))
}

fn target_of(lookup: &Lookup, wave: &Thread, jump: &Instruction) -> Fact<Option<Address>> {
    let registers = isa::Instruction::parse(&jump.text).and_then(|jump| jump.operands.last()?.registers());
    Ok(registers.map(|registers| scalar_pair(lookup, wave, registers)).transpose()?.flatten())
}

fn scalar_pair(lookup: &Lookup, wave: &Thread, pair: Registers) -> Fact<Option<Address>> {
    let read = |register: isa::Register| {
        let expression = format!("${}", register.whole_name());
        let text = known(lookup.get(Evaluate { context: Context::of(wave.id), expression }))?;
        Ok(text.and_then(|text| parse_integer(text)).map(|whole| u64::from(register.bits_in(whole))))
    };
    let halves: Vec<Fact<_>> = pair.iter().map(read).collect();
    Ok(match halves.into_iter().collect::<Fact<Vec<_>>>()?[..] {
        [Some(low), Some(high)] => Some(Address(high << 32 | low)),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_the_function_of_a_symbol() {
        assert_eq!(function_of("void scale<float>(float*, int (*)(int)) + 84"), "scale<float>");
        assert_eq!(function_of("Steel::stress(float) const"), "Steel::stress");
        assert_eq!(function_of("plain_c"), "plain_c");
    }
}
