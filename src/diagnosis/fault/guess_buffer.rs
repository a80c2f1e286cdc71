//! Guesses the pointer of a bad access from the source line and from how near the addresses lie.
//!
//! It is for when the code cannot be followed. ROCm packs buffers side by side and an index can leap over several, so
//! no guess is exact.

use std::sync::LazyLock;

use regex::Regex;

use super::address_kind::{AddressKind, LOWEST_MAPPING, MemoryMap};
use super::arguments::{self, Argument};
use super::kernel_context;
use super::lane_addresses::AccessAddresses;
use crate::inspect::kernel_arguments::parameters;
use crate::isa::{AccessKind, Space};
use crate::protocol::Backtrace;
use crate::session::{Lookup, Thread};

/// An index has 32 bits, and an element seldom has more than 16 bytes.
const MAX_INDEX: u64 = 1 << 36;
/// Within this of a buffer's end, an address has run off that buffer.
const NEAR: u64 = 4096;
/// A subscript, an arrow, or a star with no operand before it.
static ACCESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\w*\s*(\[|->)|(^|[^\w\s)\]])\s*\*").expect("it is valid"));

/// `lines` are the source of the access and of the calls that led to it, innermost first.
pub fn guess<'a>(
    pointers: &'a [Argument],
    addresses: &AccessAddresses,
    memory: &MemoryMap,
    lines: &[&str],
) -> Option<&'a Argument> {
    let bad = addresses.bad().next().filter(|lane| lane.space == Space::Global)?.address;
    let plausible: Vec<_> = pointers.iter().filter(|pointer| is_plausible(pointer.value, bad)).collect();
    let named = named_in(&plausible, lines, addresses.access.kind);
    // Of pointers with one value, the source decides.
    let with_value = |value: u64| {
        let mut alike = named.iter().chain(plausible.iter().filter(|_| value != 0));
        alike.find(|pointer| pointer.value == value).copied()
    };
    let start_of = |inside: u64| {
        let range = extent(memory, inside)?;
        let starts = plausible.iter().map(|pointer| pointer.value);
        with_value(starts.filter(|value| range.contains(value) && *value <= inside).max()?)
    };
    let good = addresses.good().filter(|lane| lane.space == Space::Global).map(|lane| lane.address).min();
    let is_past = |pointer: &&&Argument| {
        extent(memory, pointer.value).is_some_and(|range| (range.start..range.end.saturating_add(NEAR)).contains(&bad))
    };
    let nearest = |among: Vec<&&'a Argument>| among.into_iter().min_by_key(|pointer| distance(pointer, bad)).copied();
    let by_good_lanes = || start_of(good?).filter(|pointer| named.is_empty() || named.contains(pointer));
    if let Some(pointer) = addresses.base.and_then(with_value).or_else(by_good_lanes) {
        return Some(pointer);
    }
    if let Some(pointer) = nearest(named.iter().filter(is_past).collect()) {
        return Some(pointer);
    }
    // Every lane is bad. A pointer that is bad itself explains that better than an index does.
    let is_bad = |pointer: &&&Argument| memory.address_kind(pointer.value, AccessKind::Read) < AddressKind::Unallocated;
    let broken: Vec<_> = named.iter().filter(is_bad).filter(|pointer| pointer.value <= bad).collect();
    // The line may access a buffer through a local pointer, and so not name it.
    let is_direct = lines.first().is_some_and(|line| goes_only_through(pointers, line, addresses.access.kind));
    let overrun = plausible.iter().filter(is_past).filter(|_| !is_direct || named.is_empty()).collect();
    let choices = [broken, overrun, named.iter().collect()];
    choices.into_iter().find_map(nearest).or_else(|| start_of(good?))
}

#[derive(Clone, Debug, PartialEq)]
pub struct Element {
    pub buffer: String,
    pub index: u64,
}

/// A good address as `ready[15]`, from the nearest pointer argument in the same mapping.
/// Buffers can share one, so it is a guess.
pub fn element_at(lookup: &Lookup, wave: &Thread, address: u64) -> Option<Element> {
    let (stack, memory) = (lookup.get(Backtrace { thread: wave.id }), MemoryMap::of(lookup, wave, None).ok()?);
    let kernel = kernel_context(wave.id, stack.ok()?)?;
    let before = memory.mapping(address)?.range.start..=address;
    let parameters = parameters(lookup, kernel, &memory.launch).ok()?;
    let pointers = arguments::pointers(&parameters);
    let pointer =
        pointers.iter().filter(|pointer| before.contains(&pointer.value)).max_by_key(|pointer| pointer.value)?;
    let size = arguments::element_size(lookup, kernel, &parameters, &pointer.name).ok()??;
    Some(Element { buffer: pointer.name.clone(), index: (address - pointer.value) / size })
}

pub fn is_plausible(pointer: u64, bad: u64) -> bool {
    let offset = bad.wrapping_sub(pointer).cast_signed().unsigned_abs();
    // An address in the first pages comes from a null pointer, not from a large negative index.
    offset < MAX_INDEX && (bad >= LOWEST_MAPPING || pointer < LOWEST_MAPPING)
}

/// Overruns are commoner than negative indices.
fn distance(pointer: &Argument, bad: u64) -> (bool, u64) {
    (pointer.value > bad.saturating_add(NEAR), pointer.value.abs_diff(bad))
}

/// The allocation or else the mapping around a good address.
fn extent(memory: &MemoryMap, address: u64) -> Option<std::ops::Range<u64>> {
    match memory.allocation(address) {
        Some(allocation) => Some(allocation.start..allocation.end()),
        None if memory.address_kind(address, AccessKind::Read) < AddressKind::Host => None,
        None => Some(memory.mapping(address)?.range.clone()),
    }
}

/// The pointers on the first line that has any. In an assignment, only the side that makes this access counts.
pub fn named_in<'a>(pointers: &[&'a Argument], lines: &[&str], kind: AccessKind) -> Vec<&'a Argument> {
    let code = |line: &&str| line.split("//").next().unwrap_or_default().to_owned();
    let mut texts: Vec<_> = lines.iter().map(code).collect();
    if let Some((left, right)) = texts.first().and_then(|line| sides_of_assignments(line)) {
        texts.splice(..1, if kind == AccessKind::Write { vec![left] } else { vec![right, left] });
    }
    let on = |text: &String| pointers.iter().copied().filter(|pointer| mentions(text, pointer)).collect::<Vec<_>>();
    texts.iter().map(on).find(|named| !named.is_empty()).unwrap_or_default()
}

/// Whether the line makes accesses of this kind, and makes all of them by subscripting these pointers.
fn goes_only_through(pointers: &[Argument], line: &str, kind: AccessKind) -> bool {
    let code = line.split("//").next().unwrap_or_default();
    let written = sides_of_assignments(code).filter(|_| kind == AccessKind::Write).map(|(left, _)| left);
    let accesses: Vec<_> = ACCESS.find_iter(written.as_deref().unwrap_or(code)).collect();
    !accesses.is_empty()
        && accesses.iter().all(|access| pointers.iter().any(|pointer| mentions(access.as_str(), pointer)))
}

/// Whether the line subscripts or follows anything but these pointers.
pub fn has_other_access(pointers: &[Argument], line: &str) -> bool {
    let mut accesses = ACCESS.find_iter(line.split("//").next().unwrap_or_default());
    accesses.any(|access| !pointers.iter().any(|pointer| mentions(access.as_str(), pointer)))
}

/// What a line's statements assign to, and all the rest of it. `None` if it assigns nothing.
fn sides_of_assignments(line: &str) -> Option<(String, String)> {
    let (mut left, mut right) = (String::new(), String::new());
    let (mut depth, mut start) = (0, 0);
    for (at, letter) in line.char_indices() {
        depth += i32::from("([".contains(letter)) - i32::from(")]".contains(letter));
        let compares = || line[..at].ends_with(['=', '!', '<', '>']) || line[at + 1..].starts_with('=');
        match letter {
            '=' if depth <= 0 && !compares() => left += &line[start..=at],
            ';' | '{' | '}' if depth <= 0 => right += &line[start..=at],
            _ => continue,
        }
        start = at + 1;
    }
    (!left.is_empty()).then(|| (left, right + &line[start..]))
}

/// By the last part of its name, as a lambda or a method spells it. `view(i)` counts for `view.data`.
fn mentions(text: &str, pointer: &Argument) -> bool {
    let is_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut parts = pointer.name.rsplit('.').map(|part| part.split('[').next().unwrap_or(part));
    let followers = |word| {
        let starts = text.match_indices(word).filter(|(at, _)| !text[..*at].ends_with(is_word));
        starts.map(|(at, word): (usize, &str)| text[at + word.len()..].chars().next().unwrap_or(' '))
    };
    parts.next().is_some_and(|last| followers(last).any(|next| !is_word(next)))
        || parts.any(|owner| followers(owner).any(|next| matches!(next, '(' | '[')))
}

#[cfg(test)]
mod tests {
    use super::super::AddressSource;
    use super::super::address_kind::LaneAddress;
    use super::*;
    use crate::isa::Access;
    use crate::protocol::*;

    const TABLE: u64 = 0x7f00_0000_0000;
    const TOKENS: u64 = TABLE + 0x10_0000;
    const LOAD: &str = "global_load_dword v4, v[2:3], off";
    const STORE: &str = "global_store_dword v[2:3], v4, off";

    fn check(text: &str, each_lane: &[u64], line: &str) -> Option<String> {
        let mappings = Mappings::parse(
            "0x7f0000000000 0x7f0000001000 0x1000 0x0 ---s /dev/dri/renderD128
             0x7f0000100000 0x7f0000101000 0x1000 0x0 ---s /dev/dri/renderD128",
        );
        let memory = MemoryMap { mappings: Some(&mappings), ..MemoryMap::default() };
        let pointers = [("table", TABLE), ("tokens", TOKENS), ("bias", 0), ("p.mass", 0)]
            .map(|(name, value)| Argument { name: name.into(), value });
        let access = Access::decode(text).unwrap();
        let lanes: Vec<_> =
            (0..).zip(each_lane).map(|(lane, &address)| LaneAddress { lane, space: Space::Global, address }).collect();
        let exec = Exec { active: LaneSet::first_n(lanes.len() as u32), wave_size: 64 };
        let addresses = AccessAddresses {
            bad_lanes: memory.bad_lanes(&access, &lanes),
            access,
            exec,
            lanes,
            base: None,
            source: AddressSource::Registers,
        };
        guess(&pointers, &addresses, &memory, &[line]).map(|pointer| pointer.name.clone())
    }

    #[test]
    fn the_good_lanes_name_the_buffer_when_an_index_leaps_over_another() {
        assert_eq!(check(LOAD, &[TABLE + 8, TOKENS + 0x1000], "x = table[tokens[i]];"), Some("table".into()));
    }

    #[test]
    fn with_no_good_lane_the_source_decides() {
        assert_eq!(check(STORE, &[TOKENS + 0x9000], "table[i] = tokens[i];"), Some("table".into()));
        assert_eq!(check(LOAD, &[TOKENS + 0x9000], "x = row[i];"), None);
    }

    #[test]
    fn a_write_is_never_put_down_to_a_pointer_that_the_line_only_reads() {
        for line in
            ["row[i] = tokens[0];", "row[i]=tokens[0];", "for (i = 0; i <= tokens[0]; ++i) { row[i]+=tokens[i]; }"]
        {
            assert_eq!(check(STORE, &[TABLE + 0x1000], line), Some("table".into()), "{line}");
        }
    }

    #[test]
    fn a_leap_to_just_past_another_buffer_is_put_down_to_the_one_that_the_line_uses() {
        for (access, line) in
            [(STORE, "table[off + i] = tokens[i];"), (STORE, "table[x * w] = 1;"), (LOAD, "x = table[i];")]
        {
            assert_eq!(check(access, &[TOKENS + 0x1000], line), Some("table".into()), "{line}");
        }
        for line in ["x = table[i] + row[i];", "x = table[i] * *row;", "x = node->value + table[i];"] {
            assert_eq!(check(LOAD, &[TOKENS + 0x1000], line), Some("tokens".into()), "{line}");
        }
    }

    #[test]
    fn a_null_argument_is_named_only_if_the_line_uses_it() {
        assert_eq!(check(LOAD, &[8], "float m = p.mass[i]; // not bias"), Some("p.mass".into()));
        assert_eq!(check(STORE, &[8], "node->value = bias ? 1 : 2;"), None);
    }
}
