//! What can be selected among the registers in the chosen type, what it holds, and how it is changed.

use anyhow::{Context as _, Result, ensure};
use itertools::Itertools;

use crate::inspect::memory::element::ElementType;
use crate::inspect::registers::{RegisterGroup, RegisterSet, elements_of, lanes_of, pairs_of};
use crate::isa;
use crate::protocol::*;

/// A register, one half of it, or it and the next.
#[derive(Clone, Debug, PartialEq)]
pub struct RegisterItem {
    pub group: RegisterGroup,
    pub label: String,
    pub element: ElementType,
    /// Of its first register.
    pub name: String,
    part: RegisterPart,
}

#[derive(Clone, Debug, PartialEq)]
enum RegisterPart {
    Whole,
    /// Sixteen bits, from this one up.
    Half(u32),
    /// With this register above it.
    Pair(String),
}

/// One number for each lane, or a single one.
pub struct ItemValues {
    pub now: Vec<u64>,
    before: Vec<u64>,
    pub stale: bool,
}

impl ItemValues {
    pub fn changed_in(&self, lane: usize) -> bool {
        self.before.get(lane).is_some_and(|before| self.now.get(lane) != Some(before))
    }

    pub fn has_changed(&self) -> bool {
        (0..self.now.len()).any(|lane| self.changed_in(lane))
    }
}

pub fn items(set: &RegisterSet, element: ElementType) -> Vec<RegisterItem> {
    let is_wave32 = set.is_wave && set.exec().is_ok_and(|exec| exec.wave_size == 32);
    let of_register = |(index, (group, register)): (usize, &(RegisterGroup, &NamedRegister))| {
        let name = &register.name;
        let item =
            |label: String, element, part| RegisterItem { group: *group, label, element, name: name.to_string(), part };
        let whole = |element| vec![item(name.to_string(), element, RegisterPart::Whole)];
        match (group, element.bytes) {
            (RegisterGroup::Masks, _) if is_wave32 => whole(ElementType::WORD),
            (RegisterGroup::Special, _) if name.as_ref() == "xnack_mask" && is_wave32 => whole(ElementType::WORD),
            (RegisterGroup::Special, _) if !["pc", "flat_scratch", "scratch_base", "xnack_mask"].contains(&&**name) => {
                whole(ElementType::WORD)
            }
            (RegisterGroup::Masks | RegisterGroup::Special | RegisterGroup::General, _) => whole(ElementType::ADDRESS),
            _ if !set.is_wave => whole(element),
            (_, 2) => [("l", 0), ("h", 16)]
                .map(|(half, bit)| item(format!("{name}.{half}"), element, RegisterPart::Half(bit)))
                .into(),
            (_, 8) => match isa::Registers::parse(name).zip(set.upper_half(index)) {
                // A scalar pair is always aligned. A vector pair is on some architectures only.
                Some((low, high)) if low.bank.is_vector() || low.first % 2 == 0 => {
                    vec![item(isa::Registers { count: 2, ..low }.to_string(), element, RegisterPart::Pair(high.into()))]
                }
                _ => Vec::new(),
            },
            _ => whole(element),
        }
    };
    set.registers.iter().enumerate().flat_map(of_register).collect()
}

impl RegisterItem {
    pub fn is_vector(&self) -> bool {
        matches!(self.group, RegisterGroup::Vector | RegisterGroup::Accumulation)
    }

    pub fn read(&self, set: &RegisterSet) -> Fact<ItemValues> {
        let reading = set.read_named(&self.name)?;
        if let Contents::Text(text) = &reading.now {
            return Err(Unavailable::because(reading.decoded.unwrap_or(text)));
        }
        let high = if let RegisterPart::Pair(high) = &self.part { Some(set.read_named(high)?) } else { None };
        let numbers = |low: &Contents, high: Option<&Contents>| match self.part {
            RegisterPart::Whole if !set.is_wave && self.is_vector() => elements_of(low, self.element),
            RegisterPart::Whole => lanes_of(low),
            RegisterPart::Half(bit) => lanes_of(low).iter().map(|word| word >> bit & 0xffff).collect(),
            RegisterPart::Pair(_) => high.map(|high| pairs_of(low, high)).unwrap_or_default(),
        };
        let high_before = high.as_ref().and_then(|high| high.before.as_ref());
        Ok(ItemValues {
            now: numbers(&reading.now, high.as_ref().map(|high| &high.now)),
            before: reading.before.map(|before| numbers(&before, high_before)).unwrap_or_default(),
            stale: reading.stale || high.is_some_and(|high| high.stale),
        })
    }

    /// What gives this item the value that the user typed, in these lanes if it has lanes.
    pub fn writes(&self, set: &RegisterSet, lanes: LaneSet, text: &str) -> Result<Vec<RegisterWrite>> {
        let bits = self.element.parse_value(text)?;
        let reading = set.read_named(&self.name)?;
        ensure!(!reading.stale, "{} cannot be changed until it has been read at this stop", self.label);
        let now = lanes_of(&reading.now);
        let lanes = if self.is_vector() { lanes.iter().map(Some).collect_vec() } else { vec![None] };
        let in_lane = |lane: Option<Lane>| {
            let write = |name: &str, bits| RegisterWrite { name: name.into(), lane, bits };
            let old = *now.get(usize::from(lane.unwrap_or(0)))?;
            Some(match &self.part {
                RegisterPart::Whole if !set.is_wave && self.is_vector() => return None,
                RegisterPart::Whole => vec![write(&self.name, bits)],
                RegisterPart::Half(bit) => vec![write(&self.name, old & !(0xffff << bit) | bits << bit)],
                RegisterPart::Pair(high) => vec![write(&self.name, bits & 0xffff_ffff), write(high, bits >> 32)],
            })
        };
        let writes = lanes.into_iter().map(in_lane).collect::<Option<Vec<_>>>();
        Ok(writes.with_context(|| format!("change {} with `set var` in the console", self.label))?.concat())
    }
}
