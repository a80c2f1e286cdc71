//! A wave's memory fault, and what can be told of it while its bad lanes are unknown.

use itertools::Itertools;

use super::address_kind::{AddressKind, MemoryMap};
use super::arguments::{self, Argument};
use super::bad_access::{BadAccess, TRACK};
use super::lane_addresses::AccessAddresses;
use super::words::{noun, toward, verb};
use super::{Candidates, Cause, Certainty, FaultContext, FaultReport, buffer, kernel_context, xnack};
use crate::inspect::known;
use crate::isa::{Access, AccessKind, Architecture};
use crate::protocol::*;
use crate::session::Thread;

/// Fills the report in, and gives the start of its headline.
pub fn tell(
    scene: &FaultContext,
    marks: Option<&Candidates>,
    reach: Option<&AccessAddresses>,
    report: &mut FaultReport,
) -> Fact<String> {
    let memory = MemoryMap::of(scene.lookup, scene.thread, known(xnack(scene.lookup, scene.thread))?.flatten())?;
    let first =
        marks.filter(|marks| marks.certainty != Certainty::Unknown).and_then(|marks| marks.instructions.first());
    let access = first.and_then(|first| Access::decode(&first.text));
    report.access = access.as_ref().map(|access| noun(access.kind).into());
    report.bytes = access.as_ref().map(|access| access.bytes);
    let is_late = marks.is_some_and(|marks| marks.is_late);
    if is_late {
        let refused =
            scene.lookup.peek(PreciseMemory { inferior: report.inferior }).is_some_and(|it| it.asked && !it.in_effect);
        let advice = if refused {
            "This GPU has no precise memory. Build with -O0, which waits for each access soon after making it."
        } else {
            "Run again with --precise-memory to stop at the very instruction."
        };
        report.next.push(advice.into());
    }
    let vague = access.as_ref().map_or("Memory fault".into(), |access| format!("Bad {}", noun(access.kind)));
    let Some(reach) = reach else {
        let broken = access.as_ref().map(|access| broken_argument(scene, access, &memory, report)).transpose()?;
        let jump = without_addresses(scene, access.as_ref(), is_late, &memory, report);
        return Ok(broken.flatten().or(jump).unwrap_or(vague));
    };
    report.active_lanes = Some(reach.exec.active);
    report.lane_addresses = reach.touches.iter().map(|touch| (touch.lane, Address(touch.address))).collect();
    let range = reach.addresses(reach.blame.is_some()).map(|touch| touch.address).minmax().into_option();
    report.address_range = range.map(|(low, high)| [Address(low), Address(high)]);
    match (&reach.blame, report.address_range) {
        (Some(blame), _) => return Ok(BadAccess::of(scene, reach, blame, memory)?.tell(report)),
        (None, Some([low, high])) => {
            let why = match memory.mappings {
                Some(_) => "All of that is mapped, as far as the process's mappings show",
                None => "The process's mappings are not known",
            };
            let active = reach.exec.active;
            report
                .sentences
                .push(format!("The active lanes, {active}, {} from {low} to {high}.", verb(reach.access.kind, 2)));
            report.sentences.push(format!("{why}, so the bad lanes are unknown."));
            report.next.extend((memory.allocations.is_none() && memory.mappings.is_some()).then(|| TRACK.into()));
        }
        (None, None) => report.sentences.push("No lane is active, so the bad lanes are unknown.".into()),
    }
    Ok(vague)
}

/// With the address lost, a pointer on the line may still be bad in itself. Gives the headline if it is the only one.
fn broken_argument(
    scene: &FaultContext,
    access: &Access,
    memory: &MemoryMap,
    report: &mut FaultReport,
) -> Fact<Option<String>> {
    let Some(kernel) = kernel_context(scene.thread.id, scene.stack) else { return Ok(None) };
    let (pointers, texts) = (arguments::pointers(scene.lookup, kernel, &memory.launch), scene.texts());
    let (pointers, texts) = (pointers?, texts?);
    let named = buffer::named_in(&Vec::from_iter(&pointers), &texts, access.kind);
    let flaw = |pointer: &Argument| {
        let is_freed = memory.allocation(pointer.value).is_some_and(|allocation| allocation.freed_by.is_some());
        Some(match memory.address_kind(pointer.value, AccessKind::Read) {
            _ if pointer.value == 0 => (Cause::NullPointer, "null pointer", "is a null pointer"),
            _ if is_freed => (Cause::UseAfterFree, "use after free", "points to memory that was freed"),
            AddressKind::Unmapped | AddressKind::Reserved => {
                (Cause::WildPointer, "wild pointer", "points to no memory")
            }
            AddressKind::Host => (Cause::HostPointer, "host pointer", "points to what looks like the host's memory"),
            _ => return None,
        })
    };
    let Some((pointer, (cause, what, how))) = named.iter().find_map(|pointer| Some((pointer, flaw(pointer)?))) else {
        return Ok(None);
    };
    let name = &pointer.name;
    report.sentences.push(format!("`{name}`, which the line uses, {how}."));
    // Pinned memory looks the same, so only an address makes a host pointer likely.
    if named.len() > 1 || cause == Cause::HostPointer {
        return Ok(None);
    }
    report.cause = cause;
    Ok(Some(format!("Likely {what}: {} {} `{name}`", noun(access.kind), toward(access.kind))))
}

fn without_addresses(
    scene: &FaultContext,
    access: Option<&Access>,
    is_late: bool,
    memory: &MemoryMap,
    report: &mut FaultReport,
) -> Option<String> {
    let inferior = scene.lookup.target.inferior(report.inferior)?;
    if report.instructions.is_empty() && inferior.has_gpu_code() && !inferior.is_gpu_code(report.pc) {
        (report.cause, report.address) = (Cause::WildPointer, Some(report.pc));
        report.sentences.push(format!("The wave jumped to {}, where no GPU code is loaded.", report.pc));
        report.next.push(
            "Look for a call through a bad function pointer, or a virtual call on an object that the host made.".into(),
        );
        return Some("Jump to a bad address".into());
    }
    let why = match access {
        Some(access) if access.overwrites_address() => {
            let advice = "Run with --precise-memory --xnack on: the wave then stops before the instruction, with its address intact.";
            report.next.extend((memory.xnack != Some(true) && can_replay(scene.thread)).then(|| advice.into()));
            "The instruction put its result in the registers that held its address"
        }
        Some(_) if is_late => "The wave may have changed its registers or its active lanes since",
        Some(_) => "The address registers cannot be read",
        None if report.certainty == Certainty::Unknown => "No one instruction stands out",
        None => "This kind of access is not decoded",
    };
    report.sentences.push(format!("{why}, so the lanes and the address are unknown."));
    None
}

fn can_replay(wave: &Thread) -> bool {
    let architecture = wave.frame.as_ref().and_then(|frame| frame.gpu_architecture.as_deref());
    architecture.is_some_and(|name| Architecture::of(name).has_xnack)
}
