//! A wave's memory fault in words: who accessed what, and what kind of bug that is.

use itertools::Itertools;

use super::who;
use crate::diagnosis::fault::*;
use crate::diagnosis::{Cause, Certainty};
use crate::isa::{Access, Space};
use crate::protocol::*;
use crate::report::words::{self, counted, noun, toward, verb};
use crate::report::{Sentence, Topic};

/// The start of the headline, and the sentences.
pub fn explain(wave: &FaultedWave, fault: &MemoryFault) -> (String, Vec<Sentence>) {
    let vague = fault.access().map_or("Memory access fault".into(), |access| format!("Bad {}", noun(access.kind)));
    match fault {
        MemoryFault::BadAccess(bad) => {
            let address = format!("The first bad address is {:#x}, {}.", bad.address, what_is_there(bad));
            let sentences = [
                Some(Topic::Who.sentence(who_accessed_what(wave, bad))),
                bug(bad).map(|text| Topic::What.sentence(text)),
                named_buffer(bad).map(|_| Topic::Where.sentence(address)),
                other_lanes(bad).map(|text| Topic::Who.sentence(text)),
                (bad.crosses_mapped_memory && bad.cause == Cause::OutOfBounds).then(|| {
                    Topic::What.sentence(
                        "The memory in between is mapped, so the overrun may have begun earlier, in other buffers.",
                    )
                }),
            ];
            (title(bad), sentences.into_iter().flatten().collect())
        }
        MemoryFault::NoBadLane { addresses, has_mappings } => (vague, no_bad_lane(addresses, *has_mappings)),
        MemoryFault::NoAddresses { access, why, pointer, bad_pointer } => {
            let origin =
                pointer.as_ref().map(|name| Topic::Where.sentence(format!("The address was computed from `{name}`.")));
            let pointer = bad_pointer.as_ref().zip(access.as_ref());
            let (title, sentence) = pointer.map(|(pointer, access)| explain_bad_pointer(pointer, access)).unzip();
            (title.flatten().unwrap_or(vague), sentence.or(origin).into_iter().chain([no_addresses(*why)]).collect())
        }
    }
}

fn no_bad_lane(addresses: &AccessAddresses, has_mappings: bool) -> Vec<Sentence> {
    let Some((low, high)) = addresses.lanes.iter().map(|lane| Address(lane.address)).minmax().into_option() else {
        return vec![Topic::Who.sentence("No lane is active, so the bad lanes are unknown.")];
    };
    let (active, access) = (words::shortened(&addresses.exec.active.to_string()), verb(addresses.access.kind, 2));
    let why = if has_mappings { "All of that memory is mapped" } else { "The process's memory map is not known" };
    vec![
        Topic::Who.sentence(format!("The active lanes, {active}, {access} addresses from {low} to {high}.")),
        Topic::Who.sentence(format!("{why}, so the bad lanes are unknown.")),
    ]
}

fn no_addresses(why: WhyNoAddresses) -> Sentence {
    let why = match why {
        WhyNoAddresses::Overwritten => "The instruction overwrote its own address with its result",
        WhyNoAddresses::WaveRanOn => "The wave may have changed its registers or its active lanes since the access",
        WhyNoAddresses::RegistersUnreadable => "The address registers cannot be read",
        WhyNoAddresses::InstructionUnknown => "It is not known which instruction faulted",
        WhyNoAddresses::NotDecoded => "wavebreak cannot decode this kind of access",
    };
    Topic::Who.sentence(format!("{why}, so the lanes and the address are unknown."))
}

/// The start of the headline, if the pointer is the likely cause, and a sentence.
fn explain_bad_pointer(pointer: &BadPointer, access: &Access) -> (Option<String>, Sentence) {
    let (bug, predicate) = match pointer.cause {
        Cause::NullPointer => ("null pointer", "is a null pointer"),
        Cause::UseAfterFree => ("use after free", "points to memory that was freed"),
        Cause::HostPointer => ("host pointer", "points to what looks like host memory"),
        Cause::OtherGpu => ("pointer of another GPU", "points to memory of another GPU"),
        _ => ("wild pointer", "points to no memory"),
    };
    let name = &pointer.name;
    let title = format!("Likely {bug}: {} {} `{name}`", noun(access.kind), toward(access.kind));
    let sentence = Topic::What.sentence(format!("`{name}`, which the line uses, {predicate}."));
    (pointer.is_likely_cause.then_some(title), sentence)
}

fn title(bad: &BadAccess) -> String {
    let kind = bad.addresses.access.kind;
    let (access, toward) = (noun(kind), toward(kind));
    let target = match (named_buffer(bad), bad.space) {
        (Some((name, Buffer { certainty: Certainty::Exact, .. })), _) => format!(" {toward} `{name}`"),
        (Some((name, _)), _) => format!(", likely {toward} `{name}`,"),
        (None, Space::Local) => format!(" {toward} shared memory"),
        (None, Space::Private) => format!(" {toward} the stack"),
        (None, _) => String::new(),
    };
    let fit = bad.stack.as_ref().map(|stack| stack.fit);
    match bad.cause {
        Cause::OutOfBounds if fit == Some(StackFit::Unknown) => format!("Bad {access}{target}"),
        Cause::OutOfBounds => format!("Out-of-bounds {access}{target}"),
        Cause::NullPointer => format!("Null-pointer {access}{target}"),
        // With no pointer known, an index that is far out of range looks the same.
        Cause::WildPointer if bad.buffer.is_some() => format!("Wild-pointer {access}{target}"),
        Cause::HostPointer => format!("Likely host pointer: {access}{target}"),
        Cause::UseAfterFree => format!("Use after free: {access}{target}"),
        Cause::ReadOnly => format!("Read-only memory: {access}{target}"),
        Cause::OtherGpu => format!("Likely pointer of another GPU: {access}{target}"),
        Cause::StackOverflow if fit != Some(StackFit::Unknown) => "Stack overflow".into(),
        Cause::StackOverflow => "Likely stack overflow".into(),
        _ => format!("Bad {access}{target}"),
    }
}

fn named_buffer(bad: &BadAccess) -> Option<(&str, &Buffer)> {
    bad.buffer.as_ref().and_then(|buffer| Some((buffer.name.as_deref()?, buffer)))
}

/// The bad lanes that the sentences describe: those that use the named buffer.
fn described_lanes(bad: &BadAccess) -> Option<LaneSet> {
    let of_buffer = named_buffer(bad).map_or(u64::MAX, |(_, buffer)| buffer.lanes.0);
    bad.lanes.filter(|_| bad.addresses.access.per_lane).map(|lanes| LaneSet(lanes.0 & of_buffer))
}

/// `Lanes 40-63 of workgroup (15,0,0), work-items 232-255, write out[4096…4119].`
fn who_accessed_what(wave: &FaultedWave, bad: &BadAccess) -> String {
    let (who, number) = match described_lanes(bad) {
        Some(lanes) => (who(wave, lanes), lanes.len()),
        None => (format!("Wave {}, for all its lanes at once,", wave.label), 1),
    };
    let certainty = named_buffer(bad).map_or(bad.certainty, |(_, buffer)| buffer.certainty.max(bad.certainty));
    let likely = if certainty == Certainty::Exact { "" } else { "likely " };
    let what = match named_buffer(bad) {
        Some((name, buffer)) => elements(bad, name, buffer),
        None => format!("{}, {}", bytes_at_address(bad), what_is_there(bad)),
    };
    format!("{who} {likely}{} {what}.", verb(bad.addresses.access.kind, number))
}

/// `` `cells[1024…1025]`, at byte 8 of the element's 16``.
fn elements(bad: &BadAccess, name: &str, buffer: &Buffer) -> String {
    let lanes = bad.addresses.bad().filter(|lane| buffer.lanes.contains(lane.lane));
    let offsets = lanes.map(|lane| lane.address.wrapping_sub(buffer.start).cast_signed());
    let bytes = i64::from(bad.addresses.access.bytes);
    let Some(size) = buffer.element_size.map(|size| size.cast_signed().max(1)) else {
        let (first, last) = offsets.minmax().into_option().unwrap_or_default();
        return format!("bytes {first} to {} of `{name}`", last.saturating_add(bytes - 1));
    };
    let indices =
        offsets.clone().flat_map(|offset| offset.div_euclid(size)..=offset.saturating_add(bytes - 1).div_euclid(size));
    let member = match offsets.map(|offset| offset.rem_euclid(size)).all_equal_value() {
        Ok(within) if bytes < size => format!(", at byte {within} of the element's {size}"),
        _ => String::new(),
    };
    words::elements(name, indices) + &member
}

/// The lanes that are wrong too, and that the first sentence leaves out.
fn other_lanes(bad: &BadAccess) -> Option<String> {
    let others = LaneSet(bad.lanes?.0 & !described_lanes(bad)?.0);
    let sentence = |lanes: LaneSet, [one, many]: [&str; 2], rest: &str| {
        let (subject, verb) = if lanes.len() == 1 { ("Lane", one) } else { ("Lanes", many) };
        (!lanes.is_empty()).then(|| format!("{subject} {} {verb} {rest}.", words::shortened(&lanes.to_string())))
    };
    let sentences = [
        sentence(bad.stray_lanes(), ["is", "are"], "out of bounds too, but in memory that is mapped"),
        sentence(others, ["faults", "fault"], "too, through another pointer"),
    ];
    Some(sentences.iter().flatten().join(" ")).filter(|text| !text.is_empty())
}

/// `4 bytes each, the first at 0x7f00`.
fn bytes_at_address(bad: &BadAccess) -> String {
    let (bytes, first) = (counted(bad.addresses.access.bytes, "byte"), words::address(bad.space, bad.address));
    match bad.addresses.bad().all(|lane| lane.address == bad.address) {
        true => format!("{bytes} at {first}"),
        false => format!("{bytes} each, the first at {first}"),
    }
}

fn what_is_there(bad: &BadAccess) -> String {
    let limit = counted(bad.limit.unwrap_or(0), "byte");
    match (bad.address_kind, bad.space) {
        (AddressKind::PastLimit, Space::Local) => format!("past the workgroup's {limit} of shared memory"),
        (AddressKind::PastLimit, _) => format!("past the lane's {limit} of stack"),
        (AddressKind::Unmapped | AddressKind::Reserved, _) => "where no memory is mapped".into(),
        (AddressKind::ReadOnly, _) => "in read-only memory".into(),
        (AddressKind::Freed, _) => "in memory that was freed".into(),
        (AddressKind::OtherGpu, _) => "in another GPU's memory".into(),
        (AddressKind::MaybeMapped, _) => "in reserved address space, which may have no memory behind it".into(),
        (AddressKind::Host, _) if let Some(symbol) = &bad.host_symbol => format!("in the host's `{symbol}`"),
        (AddressKind::Host, _) => {
            let name = bad.mapping.as_ref().map(|name| format!(": {name}"));
            format!("in what looks like host memory{}", name.unwrap_or_default())
        }
        _ => "outside every known allocation".into(),
    }
}

/// What is wrong with the pointer or the index.
fn bug(bad: &BadAccess) -> Option<String> {
    let buffer = bad.buffer.as_ref();
    let pointer = named_buffer(bad).map_or("The pointer".into(), |(name, _)| format!("`{name}`"));
    // These sentences are true only if the buffer is the right one.
    let the = if buffer.is_some_and(|buffer| buffer.certainty != Certainty::Exact) { "If so, the" } else { "The" };
    Some(match (bad.cause, buffer, &bad.allocation) {
        _ if let Some(stack) = &bad.stack => stack_use(stack),
        (Cause::OtherGpu, _, allocation) => match bad.devices.zip(allocation.as_ref()) {
            Some(((owner, own), allocation)) => format!(
                "{pointer} points into memory of GPU {owner}, which {}. The kernel runs on GPU {own}.",
                allocated(allocation)
            ),
            None => {
                format!("{pointer} points into another GPU's memory, which this one can use only with peer access.")
            }
        },
        (Cause::NullPointer, Some(Buffer { start: 0, .. }), _) => format!("{pointer} is a null pointer."),
        (Cause::NullPointer, ..) if bad.address == 0 => format!("{the} pointer is null."),
        (Cause::NullPointer, ..) => format!("That is a null pointer plus {}.", bad.address.cast_signed()),
        (Cause::WildPointer, Some(buffer), _) => format!(
            "{pointer} itself, {:#x}, points to no memory: it was never set, or its memory was freed.",
            buffer.start
        ),
        (Cause::WildPointer, None, _) => {
            "The pointer was never set, was overwritten or was freed, or the index is far out of range.".into()
        }
        (Cause::HostPointer, ..) => {
            format!("{pointer} likely points to ordinary host memory. The debugger can read that, but this GPU cannot.")
        }
        (Cause::UseAfterFree, _, Some(allocation)) => format!(
            "{pointer} points into {} that {}, and that were freed{}.",
            counted(allocation.size, "byte"),
            allocated(allocation),
            allocation.freed_by.as_ref().map(callers).unwrap_or_default()
        ),
        (Cause::OutOfBounds, ..) if let Some(overrun) = overrun(bad) => format!("{the} access {overrun}."),
        (Cause::OutOfBounds, Some(buffer), _) if bad.address < buffer.start => {
            format!("{the} index is negative: the address is before the pointer.")
        }
        _ => return None,
    })
}

fn stack_use(StackUse { fit, depth, is_recursive, large_local }: &StackUse) -> String {
    let depth = format!("{}{} deep", if *depth >= MAX_STACK { "at least " } else { "" }, counted(*depth, "call"));
    match (fit, large_local) {
        (StackFit::Overflows { needed }, _) => {
            let local =
                large_local.as_ref().map(|(name, bytes)| format!(" `{name}` takes {}.", counted(*bytes, "byte")));
            let what = if *is_recursive { "The recursion is" } else { "The stack is" };
            format!(
                "{what} {depth}, and its frames need at least {}.{}",
                counted(*needed, "byte"),
                local.unwrap_or_default()
            )
        }
        (StackFit::Fits, _) => "The frames fit in the stack, so an index or a pointer into a local is wrong.".into(),
        (StackFit::Unknown, _) => {
            format!("The stack is {depth}. It has overflowed, or an index into a local is wrong.")
        }
    }
}

/// `is 8 bytes past the end of the 4,096 bytes (1,024 elements) that hipMalloc allocated in main at app.hip:12`.
fn overrun(bad: &BadAccess) -> Option<String> {
    let extent = bad.extent()?;
    let how_far = match (extent.start.checked_sub(bad.address), bad.address.checked_sub(extent.end)) {
        (Some(before @ 1..), _) => format!("is {} before the start of", counted(before, "byte")),
        (_, Some(0)) => "is just past the end of".into(),
        (_, Some(past)) => format!("is {} past the end of", counted(past, "byte")),
        (_, None) => "runs over the end of".into(),
    };
    let (bytes, size) = (extent.end - extent.start, bad.buffer.as_ref().and_then(|buffer| buffer.element_size));
    let elements = size.filter(|&size| size > 1).map(|size| format!(" ({})", counted(bytes / size, "element")));
    let whose = match (named_buffer(bad), &bad.allocation) {
        (Some((name, Buffer { variable_size: Some(_), .. })), _) => format!("of the variable `{name}`"),
        (_, allocation) => format!("that {}", allocated(allocation.as_ref()?)),
    };
    Some(format!("{how_far} the {}{} {whose}", counted(bytes, "byte"), elements.unwrap_or_default()))
}

/// `hipMalloc allocated in main at app.hip:12`.
fn allocated(allocation: &Allocation) -> String {
    format!("{} allocated{}", allocation.call, callers(&allocation.made_by))
}

fn callers(callers: &Callers) -> String {
    let own = callers.places().iter().map(words::place).join(", called from ");
    if own.is_empty() { own } else { format!(" in {own}") }
}
