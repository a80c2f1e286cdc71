//! Tells a stack overflow from a bad index into a local array. Both give an address past the lane's stack.
//!
//! The stack overflows if the frames themselves end past it. Recursion alone proves nothing.

use itertools::Itertools;

use super::address_kind::MemoryMap;
use super::{FaultContext, StackFit, StackUse};
use crate::inspect::known;
use crate::isa::{self, Architecture};
use crate::protocol::*;

/// How many inlined calls of one frame, and how many of the arrays and structures of each, are measured.
const MAX_INLINED: usize = 4;
const MAX_LOCALS: usize = 16;

struct Local {
    name: String,
    bytes: u64,
    /// Its offset in the lane's stack.
    start: Option<u64>,
}

/// `end` is where the bad access ends.
pub fn measure(context: &FaultContext, memory: &MemoryMap, end: u64) -> Fact<StackUse> {
    let is_recursive = !context.stack.iter().filter_map(|frame| frame.function.as_ref()).all_unique();
    let mut stack = StackUse { fit: StackFit::Unknown, depth: context.stack.len(), is_recursive, large_local: None };
    let listing = known(context.lookup.listing(context.wave.id, context.pc))?;
    let (Some(limit), Some(listing), Some(access)) =
        (memory.launch.private, listing, context.location.instructions.first().map(|first| &first.instruction))
    else {
        return Ok(stack);
    };
    let texts = listing.texts();
    let entry = access.offset.map(|offset| Address(access.address.0.wrapping_sub(offset.into())));
    // A launch always has room for the kernel's own frame.
    if entry.is_some() && entry == memory.launch.kernel || texts.iter().any(|(_, text)| isa::ends_wave(text)) {
        return Ok(StackUse { fit: StackFit::Fits, ..stack });
    }
    let (pointer, locals) = (stack_pointer(context), locals(context));
    let (Some(pointer), locals) = (pointer?, locals?) else { return Ok(stack) };

    // A function that calls no other puts its frame above the stack pointer, and leaves the pointer as it is.
    let is_leaf = !isa::moves_stack_pointer(&texts);
    let in_frame = || locals.iter().flatten().filter(|_| is_leaf);
    let end_of = |local: &Local| local.start.unwrap_or(pointer).saturating_add(local.bytes);
    let slot = isa::is_frame_slot(&texts, access.address.0).then_some(end);
    let needed = in_frame().map(end_of).chain(slot).fold(pointer, u64::max);
    let unplaced = in_frame().filter(|local| local.start.is_none()).map(|local| local.bytes);
    stack.fit = match unplaced.fold(needed, u64::saturating_add) {
        _ if needed > limit => StackFit::Overflows { needed },
        at_most if at_most <= limit && (locals.is_some() || !is_leaf) => StackFit::Fits,
        _ => StackFit::Unknown,
    };
    let largest = locals.into_iter().flatten().max_by_key(|local| local.bytes);
    stack.large_local = largest.filter(|local| local.bytes >= limit / 4).map(|local| (local.name, local.bytes));
    Ok(stack)
}

/// In bytes of one lane's stack.
fn stack_pointer(context: &FaultContext) -> Fact<Option<u64>> {
    let (lookup, thread) = (context.lookup, context.wave.id);
    let text = lookup.get(Evaluate { context: Context::of(thread), expression: format!("${}", isa::STACK_POINTER) });
    let (Some(text), Some(exec)) = (known(text)?, known(lookup.get(ExecMask { thread }))?) else { return Ok(None) };
    let architecture = context.wave.frame.as_ref().and_then(|frame| frame.gpu_architecture.as_deref());
    let is_scaled = architecture.is_some_and(|name| Architecture::of(name).scales_stack_pointer);
    let scale = if is_scaled { exec.wave_size.max(1).into() } else { 1 };
    Ok(parse_integer(text).map(|pointer| (pointer & u64::from(u32::MAX)) / scale))
}

/// The arrays and structures of the innermost frame. `None` without debug information.
fn locals(context: &FaultContext) -> Fact<Option<Vec<Local>>> {
    let lookup = context.lookup;
    let frames = context.stack.iter().take_while(|frame| frame.address == context.pc).take(MAX_INLINED);
    let (mut locals, mut is_described) = (Vec::new(), false);
    for (level, frame) in (0..).zip(frames).filter(|(_, frame)| frame.source.is_some()) {
        let place = Context { frame: level, ..Context::of(context.wave.id) };
        let Some(variables) = known(lookup.get(Variables { site: EvaluationContext::new(place, frame) }))? else {
            return Ok(None);
        };
        is_described = true;
        let evaluate = |expression| known(lookup.get(Evaluate { context: place, expression }));
        let measure = |Variable { name, .. }: &Variable| {
            let (bytes, address) = (evaluate(format!("sizeof({name})")), evaluate(format!("&{name}")));
            let start = address?.and_then(|text| parse_integer(text.split_once("private_lane#")?.1.split(' ').next()?));
            Ok(bytes?.and_then(|bytes| parse_integer(bytes)).map(|bytes| Local { name: name.clone(), bytes, start }))
        };
        let is_aggregate = |variable: &&Variable| variable.value.is_none() && !variable.type_name.contains('&');
        locals.extend(variables.iter().filter(is_aggregate).take(MAX_LOCALS).map(measure));
    }
    let locals: Vec<_> = locals.into_iter().flatten_ok().collect::<Fact<_>>()?;
    Ok(is_described.then_some(locals))
}
