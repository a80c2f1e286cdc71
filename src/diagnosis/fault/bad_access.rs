//! An access whose bad lanes are known, in the program's terms: who reached for what, and what kind of mistake that is.

use itertools::Itertools;

use super::address_kind::{AddressKind, BadLanes, MemoryMap};
use super::arguments::{self, Argument};
use super::lane_addresses::AccessAddresses;
use super::words::{self, noun, toward, verb};
use super::{BufferReport, Cause, Certainty, FaultContext, FaultReport, buffer, kernel_context};
use crate::inspect::user_code;
use crate::isa::{AccessKind, Space};
use crate::protocol::*;

/// Below this, where not even a program that is not position-independent lies, an address is null plus an offset.
const NULL_REACH: u64 = 4 << 20;
/// A bad address this close above an allocation is taken to have run off it.
const OVERRUN_REACH: u64 = 1 << 20;

pub const TRACK: &str =
    "Run with --track-allocations to learn the size of each buffer, and where it was made and freed.";

pub struct BadAccess<'a> {
    scene: &'a FaultContext<'a>,
    reach: &'a AccessAddresses,
    blame: &'a BadLanes,
    memory: MemoryMap<'a>,
    /// The first bad lane's.
    space: Space,
    address: u64,
    origin: Option<BasePointer>,
}

/// The kernel's pointer from which the address was reached.
struct BasePointer {
    pointer: Argument,
    is_sure: bool,
    /// The size of what it points to.
    element: u64,
}

impl BasePointer {
    fn find(scene: &FaultContext, reach: &AccessAddresses, memory: &MemoryMap) -> Fact<Option<Self>> {
        let Some(kernel) = kernel_context(scene.thread.id, scene.stack) else { return Ok(None) };
        let (pointers, texts) = (arguments::pointers(scene.lookup, kernel, &memory.launch), scene.texts());
        let (pointers, texts) = (pointers?, texts?);
        let Some((pointer, is_sure)) = buffer::origin(&pointers, reach, memory, &texts) else { return Ok(None) };
        let element = arguments::element_size(scene.lookup, kernel, pointer)?;
        Ok(element.map(|element| Self { pointer: pointer.clone(), is_sure, element }))
    }
}

impl<'a> BadAccess<'a> {
    pub fn of(
        scene: &'a FaultContext,
        reach: &'a AccessAddresses,
        blame: &'a BadLanes,
        memory: MemoryMap<'a>,
    ) -> Fact<Self> {
        let first = reach.addresses(true).next().ok_or(Unavailable::because("no lane is to blame"))?;
        let origin = BasePointer::find(scene, reach, &memory)?;
        Ok(Self { scene, reach, blame, memory, space: first.space, address: first.address, origin })
    }

    /// Fills the report in, and gives the start of its headline.
    pub fn tell(&self, report: &mut FaultReport) -> String {
        let cause = self.cause();
        let allocation = self.allocation().filter(|_| matches!(cause, Cause::OutOfBounds | Cause::UseAfterFree));
        report.cause = cause;
        // A frame is saved with every lane switched on, whichever of them made the call.
        let has_lanes = !self.reach.exec.active.is_empty() && cause != Cause::StackOverflow;
        report.lanes = has_lanes.then_some(self.blame.lanes);
        report.lanes_certainty = self.blame.certainty.max(report.certainty);
        report.address = Some(Address(self.address));
        let start = self.origin.as_ref().map(|origin| origin.pointer.value).or(allocation.map(|it| it.start));
        let own = |places: &[PlaceReport]| places.iter().find(|place| user_code::is_user_file(place)).cloned();
        report.buffer = start.map(|start| BufferReport {
            name: self.origin.as_ref().map(|origin| origin.pointer.name.clone()),
            offset: self.address.wrapping_sub(start).cast_signed(),
            size: allocation.map(|allocation| allocation.end().saturating_sub(start)),
            allocated_at: allocation.and_then(|allocation| own(&allocation.made_by)),
            freed_at: allocation.and_then(|allocation| own(allocation.freed_by.as_ref()?)),
        });
        report.sentences.push(self.deed(report.lanes_certainty, has_lanes));
        let is_guess = self.origin.as_ref().is_some_and(|origin| !origin.is_sure);
        let hedged = |mistake: String| match mistake.strip_prefix("The ").filter(|_| is_guess) {
            Some(rest) => format!("If so, the {rest}"),
            None => mistake,
        };
        report.sentences.extend(self.mistake(cause, allocation).map(hedged));
        report.sentences.extend(self.origin.is_some().then(|| self.addresses()));
        report.next.extend(self.advice(cause));
        self.headline(cause)
    }

    fn cause(&self) -> Cause {
        let at_pointer = self
            .origin
            .as_ref()
            .map(|origin| (origin.pointer.value, self.memory.address_kind(origin.pointer.value, AccessKind::Read)));
        let is_freed = self.allocation().is_some_and(|allocation| allocation.freed_by.is_some());
        let is_near_null = self.address.cast_signed().unsigned_abs() < NULL_REACH;
        let is_recursive = !self.scene.stack.iter().filter_map(|frame| frame.function.as_ref()).all_unique();
        match (self.space, self.blame.ground, at_pointer) {
            (Space::Private, ..) if is_recursive => Cause::StackOverflow,
            (Space::Private | Space::Local, ..) => Cause::OutOfBounds,
            (.., Some((0, _))) => Cause::NullPointer,
            _ if is_near_null => Cause::NullPointer,
            _ if is_freed => Cause::UseAfterFree,
            (.., Some((_, AddressKind::Unmapped | AddressKind::Reserved))) => Cause::WildPointer,
            (_, AddressKind::Host, Some((_, AddressKind::Host))) => Cause::HostPointer,
            (_, AddressKind::Host, None) if self.reach.addresses(false).next().is_none() => Cause::HostPointer,
            (_, AddressKind::ReadOnly, None) => Cause::ReadOnly,
            (_, AddressKind::ReadOnly, Some((value, _)))
                if self.memory.mapping(value) == self.memory.mapping(self.address) =>
            {
                Cause::ReadOnly
            }
            (.., Some(_)) => Cause::OutOfBounds,
            _ if self.allocation().is_some() || self.is_just_past_a_good_lane() => Cause::OutOfBounds,
            (_, AddressKind::Unmapped, None) => Cause::WildPointer,
            _ => Cause::Memory,
        }
    }

    fn is_just_past_a_good_lane(&self) -> bool {
        self.reach.addresses(false).any(|good| good.address.abs_diff(self.address) < OVERRUN_REACH)
    }

    /// The one that the pointer is in; with no pointer, the one that the address is in or a little past.
    fn allocation(&self) -> Option<&'a Allocation> {
        let allocations = self.memory.allocations.filter(|_| self.space == Space::Global)?;
        match &self.origin {
            Some(origin) => allocations.at(origin.pointer.value),
            None => allocations.at(self.address).or_else(|| {
                allocations.below(self.address).filter(|below| self.address.saturating_sub(below.end()) < OVERRUN_REACH)
            }),
        }
    }

    fn headline(&self, cause: Cause) -> String {
        let kind = self.reach.access.kind;
        let (access, toward) = (noun(kind), toward(kind));
        let name = self.origin.as_ref().filter(|origin| origin.is_sure).map(|origin| &origin.pointer.name);
        let target = match (name, self.space) {
            (Some(name), _) => format!(" {toward} `{name}`"),
            (None, Space::Local) => format!(" {toward} shared memory"),
            (None, Space::Private) => format!(" {toward} the stack"),
            (None, _) => String::new(),
        };
        match cause {
            Cause::OutOfBounds => format!("Out-of-bounds {access}{target}"),
            Cause::NullPointer => format!("Null-pointer {access}{target}"),
            Cause::WildPointer => format!("Wild-pointer {access}{target}"),
            Cause::HostPointer => format!("Likely host pointer: {access}{target}"),
            Cause::UseAfterFree => format!("Use after free: {access}{target}"),
            Cause::ReadOnly => format!("Read-only memory: {access}{target}"),
            Cause::StackOverflow => "Likely stack overflow".into(),
            _ => format!("Bad {access}{target}"),
        }
    }

    /// `Lanes 40-63 of workgroup (15,0,0), work-items 232-255, write out[4096…4119].`
    fn deed(&self, certainty: Certainty, has_lanes: bool) -> String {
        let AccessAddresses { access, exec, .. } = self.reach;
        let (who, number) = match access.per_lane && has_lanes {
            true => (self.scene.who(self.blame.lanes, exec.wave_size), self.blame.lanes.len()),
            false => (format!("Wave {}, for all its lanes at once,", self.scene.thread.label()), 1),
        };
        let is_sure = certainty == Certainty::Exact && self.origin.as_ref().is_none_or(|origin| origin.is_sure);
        let deed = format!("{who} {}{}", if is_sure { "" } else { "likely " }, verb(access.kind, number));
        let Some(BasePointer { pointer, element, .. }) = &self.origin else {
            return format!("{deed} {}, {}.", self.extent(), self.ground());
        };
        let (element, bytes) = (element.cast_signed().max(1), i64::from(access.bytes));
        let offsets = self.reach.addresses(true).map(|touch| touch.address.wrapping_sub(pointer.value).cast_signed());
        let indices = offsets
            .clone()
            .flat_map(|offset| offset.div_euclid(element)..=offset.saturating_add(bytes - 1).div_euclid(element));
        let member = match offsets.map(|offset| offset.rem_euclid(element)).all_equal_value() {
            Ok(within) if bytes < element => format!(", at byte {within} of the element's {element}"),
            _ => String::new(),
        };
        format!("{deed} {}{member}.", words::elements(&pointer.name, indices))
    }

    /// `4 bytes each from 0x7f00 on`.
    fn extent(&self) -> String {
        let prefix = match self.space {
            Space::Local => "local#",
            Space::Private => "private_lane#",
            _ => "",
        };
        let (bytes, first) = (words::count(self.reach.access.bytes, "byte"), self.address);
        match self.reach.addresses(true).all(|touch| touch.address == first) {
            true => format!("{bytes} at {prefix}{first:#x}"),
            false => format!("{bytes} each, the first at {prefix}{first:#x}"),
        }
    }

    fn addresses(&self) -> String {
        format!("The first bad address is {:#x}, {}.", self.address, self.ground())
    }

    fn ground(&self) -> String {
        let name = self.memory.mapping(self.address).map(|mapping| &*mapping.name).filter(|name| !name.is_empty());
        let size = |size: Option<u64>| words::count(size.unwrap_or(0), "byte");
        match (self.blame.ground, self.space) {
            (AddressKind::Beyond, Space::Local) => {
                format!("past the workgroup's {} of shared memory", size(self.memory.launch.shared))
            }
            (AddressKind::Beyond, _) => format!("past the lane's {} of stack", size(self.memory.launch.private)),
            (AddressKind::Unmapped | AddressKind::Reserved, _) => "where no memory is mapped".into(),
            (AddressKind::ReadOnly, _) => "in read-only memory".into(),
            (AddressKind::Freed, _) => "in memory that was freed".into(),
            (AddressKind::Host, _) => format!(
                "in what looks like the host's memory{}",
                name.map(|name| format!(": {name}")).unwrap_or_default()
            ),
            _ => "outside every allocation that was tracked".into(),
        }
    }

    fn mistake(&self, cause: Cause, allocation: Option<&Allocation>) -> Option<String> {
        let name = self.origin.as_ref().map(|origin| format!("`{}`", origin.pointer.name));
        let subject = name.as_deref().unwrap_or("The pointer");
        Some(match (cause, allocation) {
            (Cause::NullPointer, _) => match &self.origin {
                Some(origin) if origin.pointer.value == 0 => format!("{subject} is a null pointer."),
                _ if self.address == 0 => "The pointer is null.".into(),
                _ => format!("That is a null pointer plus {}.", self.address.cast_signed()),
            },
            (Cause::WildPointer, _) => match &self.origin {
                Some(BasePointer { pointer, .. }) => format!(
                    "{subject} itself, {:#x}, points to no memory: it was never set, or its memory was freed.",
                    pointer.value
                ),
                None => "The pointer was never set, was overwritten or was freed, or the index is far out.".into(),
            },
            (Cause::HostPointer, _) => format!(
                "{subject} likely points to ordinary host memory, which the debugger can read but a GPU without XNACK cannot."
            ),
            (Cause::UseAfterFree, Some(allocation)) => format!(
                "{subject} points into {} that {}, and that were freed{}.",
                words::count(allocation.size, "byte"),
                made(allocation),
                callers(allocation.freed_by.as_deref().unwrap_or_default())
            ),
            (Cause::OutOfBounds, Some(allocation)) => self.overrun(allocation),
            (Cause::OutOfBounds, None) => {
                let BasePointer { pointer, element, .. } = self.origin.as_ref()?;
                let mapped = &self.memory.mapping(pointer.value)?.range;
                match self.address < pointer.value {
                    true => format!("The index is negative: the address lies before {subject}."),
                    false => format!(
                        "The memory at {subject} holds at most {}.",
                        words::count((mapped.end - pointer.value) / element, "element")
                    ),
                }
            }
            (Cause::StackOverflow, _) => match self.scene.stack.len() {
                MAX_STACK.. => format!("The stack is at least {MAX_STACK} calls deep."),
                depth => format!("The stack is {depth} calls deep."),
            },
            _ => return None,
        })
    }

    fn overrun(&self, allocation: &Allocation) -> String {
        let how_far = match (allocation.start.checked_sub(self.address), self.address.checked_sub(allocation.end())) {
            (Some(before @ 1..), _) => format!("lies {} before the start of", words::count(before, "byte")),
            (_, Some(0)) => "lies just past the end of".into(),
            (_, Some(past)) => format!("lies {} past the end of", words::count(past, "byte")),
            (_, None) => "runs over the end of".into(),
        };
        let elements =
            self.origin.as_ref().filter(|origin| origin.element > 1).map(|origin| allocation.size / origin.element);
        let elements = elements.map(|number| format!(" ({})", words::count(number, "element"))).unwrap_or_default();
        format!(
            "The access {how_far} the {}{elements} that {}.",
            words::count(allocation.size, "byte"),
            made(allocation)
        )
    }

    fn advice(&self, cause: Cause) -> Vec<String> {
        let name = self.origin.as_ref().map_or("the pointer".into(), |origin| format!("`{}`", origin.pointer.name));
        let first = match (cause, self.space) {
            (Cause::OutOfBounds, Space::Global) => {
                let buffer = if self.origin.is_some() { &name } else { "the buffer" };
                format!("Check the index, and its bound, against the size of {buffer}.")
            }
            (Cause::OutOfBounds, Space::Local) => {
                "Check the index, and the size of shared memory in the launch.".into()
            }
            (Cause::OutOfBounds, _) => "Check the index into the local array.".into(),
            (Cause::NullPointer | Cause::WildPointer, _) => {
                format!("Check that {name} is allocated before the launch.")
            }
            (Cause::HostPointer, _) => format!(
                "Copy the data to memory from hipMalloc, or allocate {name} with hipHostMalloc or hipMallocManaged."
            ),
            (Cause::UseAfterFree, _) => format!("Free {name} only after the last launch that uses it."),
            (Cause::StackOverflow, _) => {
                "Bound the recursion, or raise hipLimitStackSize. A bad index into a local array looks the same.".into()
            }
            _ => String::new(),
        };
        let could_track = self.memory.allocations.is_none()
            && self.space == Space::Global
            && matches!(cause, Cause::OutOfBounds | Cause::WildPointer | Cause::Memory);
        let catch = "A failed allocation leaves a null pointer: -ex \"catch hiperr\" stops at the HIP call that fails.";
        let could_catch = cause == Cause::NullPointer && self.scene.lookup.target.capabilities().hip_errors;
        let all = [
            Some(first).filter(|text| !text.is_empty()),
            could_track.then(|| TRACK.into()),
            could_catch.then(|| catch.into()),
        ];
        all.into_iter().flatten().collect()
    }
}

/// `hipMalloc gave in main at app.hip:12`.
fn made(allocation: &Allocation) -> String {
    format!("{} gave{}", allocation.call, callers(&allocation.made_by))
}

/// Two places, since programs often allocate through a helper.
fn callers(stack: &[PlaceReport]) -> String {
    let own =
        stack.iter().filter(|place| user_code::is_user_file(place)).take(2).map(words::place).join(", called from ");
    if own.is_empty() { own } else { format!(" in {own}") }
}
