//! Names the pointer from which a bad address was computed.
//!
//! The data flow says from where that pointer was loaded, and the types of the kernel's arguments say what lies there.

use itertools::Itertools;

use super::address_kind::{LOWEST_MAPPING, MemoryMap};
use super::arguments::{self, Argument, Object};
use super::data_flow::{Finding, TracedAccess, split_symbol};
use super::guess_buffer::{guess, is_plausible, named_in};
use super::{AccessAddresses, Buffer, FaultContext, kernel_context};
use crate::diagnosis::Certainty;
use crate::inspect::kernel_arguments::{Parameter, object_at, parameters, positive_number};
use crate::inspect::known;
use crate::isa::{AccessKind, Derivation, LoadedNumber, Origin, Space};
use crate::protocol::*;
use crate::session::Lookup;

#[derive(Clone, Debug, PartialEq)]
struct Candidate {
    /// `None` for a pointer that was loaded from a place with no known type.
    name: Option<String>,
    /// For GDB, which follows no `->` through a pointer that was optimised away, even to find a type.
    expression: Option<String>,
    value: u64,
    /// Whether the name is a variable's that lies at `value`, and not a pointer's that holds it.
    is_variable: bool,
    is_sure: bool,
    /// Whether `value` is what memory holds now, which need not be what the wave read.
    is_reread: bool,
}

/// The pointers that an address may have come from.
#[derive(Default)]
struct Candidates {
    pointers: Vec<Candidate>,
    has_unknown: bool,
}

struct Naming<'a> {
    lookup: &'a Lookup<'a>,
    thread: ThreadId,
    /// The wave's outermost frame.
    kernel: Option<Context>,
    memory: &'a MemoryMap<'a>,
    parameters: Vec<Parameter>,
    pointers: Vec<Argument>,
    lines: Vec<&'a str>,
    kind: AccessKind,
}

/// The buffer of the first bad lane.
pub fn find(context: &FaultContext, addresses: &AccessAddresses, memory: &MemoryMap) -> Fact<Option<Buffer>> {
    let FaultContext { lookup, wave, location, .. } = *context;
    let first = addresses.bad().next().filter(|lane| lane.space == Space::Global);
    let (Some(first), Some(instruction)) = (first, location.instructions.first()) else { return Ok(None) };
    let is_late = location.reason.as_ref().is_ok_and(|reason| reason.is_imprecise());
    let traced = TracedAccess { lookup, wave, instruction: instruction.instruction.address, is_late };
    let naming = Naming::new(context, memory, addresses.access.kind);
    let traced = traced.ask(
        |evaluation| {
            let derive = |lane: Lane| Some((lane, evaluation.derivation(lane.into())?));
            addresses.lanes.iter().map(|lane| lane.lane).filter_map(derive).collect_vec()
        },
        |derivations| {
            let naming = naming.as_ref().map_err(Unavailable::clone)?;
            let Some((_, own)) = derivations.iter().find(|(lane, _)| *lane == first.lane) else {
                return Ok(Finding { answer: None, is_final: true });
            };
            let answer = naming.pointer_of(own, first.address)?.map(|pointer| {
                let has_pointer = |derivation: &Derivation| derivation.terms.contains(&(pointer.value as u32));
                let is_alike =
                    |other: &Derivation| other.origin == own.origin && has_pointer(other) == has_pointer(own);
                let lanes = derivations.iter().filter(|(_, other)| is_alike(other)).map(|(lane, _)| *lane).collect();
                (pointer, lanes)
            });
            Ok(Finding {
                is_final: answer.as_ref().is_some_and(|(pointer, _)| pointer.is_sure && pointer.name.is_some()),
                answer,
            })
        },
    );
    let (traced, naming) = (traced?, naming?);
    let guessed = || {
        let pointer = guess(&naming.pointers, addresses, memory, &naming.lines)?;
        Some((Candidate::of(pointer, false), addresses.bad().map(|lane| lane.lane).collect()))
    };
    let Some((pointer, lanes)) = traced.or_else(guessed) else { return Ok(None) };
    let (element_size, size) = (naming.element_size(&pointer), naming.size_of_variable(&pointer));
    let is_exact = pointer.is_sure && !pointer.is_reread && location.is_only_suspect();
    Ok(Some(Buffer {
        name: pointer.name,
        start: pointer.value,
        element_size: element_size?,
        variable_size: size?,
        certainty: if is_exact { Certainty::Exact } else { Certainty::Likely },
        lanes,
    }))
}

/// With the address lost, the pointer may still be known. It is given only if all lanes used that one.
pub fn without_address(context: &FaultContext, kind: AccessKind, memory: &MemoryMap) -> Fact<Option<Argument>> {
    let FaultContext { lookup, wave, location, .. } = *context;
    let Some(instruction) = location.instructions.first() else { return Ok(None) };
    let is_late = location.reason.as_ref().is_ok_and(|reason| reason.is_imprecise());
    let naming = Naming::new(context, memory, kind)?;
    TracedAccess { lookup, wave, instruction: instruction.instruction.address, is_late }.ask(
        |evaluation| {
            let origins = LaneSet(evaluation.exec).iter().map(|lane| Some(evaluation.derivation(lane.into())?.origin));
            origins.collect_vec().into_iter().all_equal_value().ok().flatten()
        },
        |origin| {
            let candidates = origin.map(|origin| naming.candidates(&origin, None)).transpose()?.unwrap_or_default();
            let only = candidates.pointers.into_iter().exactly_one().ok().filter(|_| !candidates.has_unknown);
            let answer = only.and_then(|only| Some(Argument { name: only.name?, value: only.value }));
            Ok(Finding { is_final: answer.is_some(), answer })
        },
    )
}

impl Candidate {
    fn of(pointer: &Argument, is_sure: bool) -> Self {
        let name = Some(pointer.name.clone());
        Self { expression: name.clone(), name, value: pointer.value, is_variable: false, is_sure, is_reread: false }
    }
}

impl Candidates {
    fn of(pointer: Option<Candidate>) -> Self {
        Self { has_unknown: pointer.is_none(), pointers: Vec::from_iter(pointer) }
    }

    fn union(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        for part in parts {
            all.has_unknown |= part.has_unknown;
            for pointer in part.pointers {
                match all.pointers.iter_mut().find(|other| (&other.name, other.value) == (&pointer.name, pointer.value))
                {
                    Some(same) => same.is_sure &= pointer.is_sure,
                    None => all.pointers.push(pointer),
                }
            }
        }
        all
    }
}

impl<'a> Naming<'a> {
    fn new(context: &'a FaultContext, memory: &'a MemoryMap, kind: AccessKind) -> Fact<Self> {
        let (lookup, thread) = (context.lookup, context.wave.id);
        let kernel = kernel_context(thread, context.stack);
        let (parameters, lines) =
            (kernel.map(|kernel| parameters(lookup, kernel, &memory.launch)), context.source_lines());
        let parameters = parameters.transpose()?.unwrap_or_default();
        Ok(Self {
            lookup,
            thread,
            kernel,
            memory,
            pointers: arguments::pointers(&parameters),
            parameters,
            lines: lines?,
            kind,
        })
    }

    fn pointer_of(&self, derivation: &Derivation, address: u64) -> Fact<Option<Candidate>> {
        let Candidates { mut pointers, has_unknown } = self.candidates(&derivation.origin, Some(address))?;
        // A constant, such as null, can be one of the choices without being listed.
        pointers.retain(|pointer| address >= LOWEST_MAPPING || pointer.value < LOWEST_MAPPING);
        if let [only] = &pointers[..]
            && only.is_sure
            && !has_unknown
        {
            return Ok(pointers.pop());
        }
        // Of the pointers that can have reached the access, the one whose value was added to the index did.
        let was_added = |pointer: &Candidate| derivation.terms.contains(&(pointer.value as u32));
        // A 64-bit index can lead anywhere. But a low word of zero matches by chance.
        pointers
            .retain(|pointer| is_plausible(pointer.value, address) || pointer.value as u32 != 0 && was_added(pointer));
        let added = pointers.iter().filter(|pointer| was_added(pointer)).cloned().collect_vec();
        if let [only] = &added[..] {
            return Ok(Some(Candidate { is_sure: true, is_reread: false, ..only.clone() }));
        }
        if added.is_empty() && has_unknown {
            // A pointer that was advanced can equal its neighbour, so here the line must name it too.
            let is_added =
                |pointer: &&Argument| is_plausible(pointer.value, address) && was_added(&Candidate::of(pointer, false));
            let added = self.pointers.iter().filter(is_added).collect_vec();
            match (&named_in(&added, &self.lines, self.kind)[..], &added[..]) {
                ([only], _) => return Ok(Some(Candidate::of(only, only.value != 0))),
                (_, [only]) if only.value != 0 => return Ok(Some(Candidate::of(only, false))),
                _ => {}
            }
        }
        let rest = if added.is_empty() { pointers } else { added };
        let nearest =
            rest.into_iter().min_by_key(|one| (!self.is_on_line(one.name.as_deref()), one.value.abs_diff(address)));
        Ok(nearest.map(|pointer| Candidate { is_sure: false, ..pointer }))
    }

    fn is_on_line(&self, name: Option<&str>) -> bool {
        let pointer = name.map(|name| Argument { name: name.replace("->", ".").replace("::", "."), value: 0 });
        pointer.is_some_and(|pointer| !named_in(&[&pointer], &self.lines, self.kind).is_empty())
    }

    fn candidates(&self, origin: &Origin, address: Option<u64>) -> Fact<Candidates> {
        let each = |parts: &[Origin]| {
            let parts = parts.iter().map(|part| self.candidates(part, address)).collect_vec();
            parts.into_iter().collect::<Fact<Vec<_>>>()
        };
        Ok(match origin {
            Origin::Number => Candidates::default(),
            Origin::Unknown => Candidates::of(None),
            Origin::Symbol(address) => Candidates::of(self.variable_at(*address)?),
            Origin::Loaded(loaded) => self.loaded(loaded, address)?,
            Origin::Either(choices) => Candidates::union(each(choices)?),
            Origin::Sum(terms) => {
                // What is added to a pointer is a number.
                let terms = each(terms)?;
                let has_pointer = terms.iter().any(|term| !term.pointers.is_empty());
                Candidates::union(terms.into_iter().filter(|term| !has_pointer || !term.pointers.is_empty()))
            }
            Origin::Unconfirmed(origin) => {
                let mut pointers = self.candidates(origin, address)?.pointers;
                pointers.iter_mut().for_each(|pointer| pointer.is_sure = false);
                Candidates { pointers, has_unknown: true }
            }
        })
    }

    /// The compiler may have added a constant index to the address, which then lies in another variable or in none.
    fn variable_at(&self, address: u64) -> Fact<Option<Candidate>> {
        let symbol = known(self.lookup.get(SymbolAt { thread: self.thread, address: Address(address) }))?;
        Ok(symbol.map(|symbol| split_symbol(symbol)).map(|(name, offset)| {
            let name = name.trim_start_matches("(anonymous namespace)::");
            let variable = Argument { name: name.into(), value: address.wrapping_sub(offset) };
            Candidate { is_variable: true, ..Candidate::of(&variable, self.is_on_line(Some(name))) }
        }))
    }

    fn loaded(&self, loaded: &LoadedNumber, address: Option<u64>) -> Fact<Candidates> {
        let (named, is_typed) = match &loaded.location {
            Some((location, derivation)) => self.pointer_stored_at(*location, derivation, loaded.value)?,
            None => (None, false),
        };
        let is_reread = |pointer: Candidate| Candidate { is_reread: pointer.is_reread || loaded.is_reread, ..pointer };
        let value = match (named, loaded.value) {
            (Some(pointer), _) => return Ok(Candidates::of(Some(is_reread(pointer)))),
            (None, None) => return Ok(Candidates::of(None)),
            (None, Some(value)) => value,
        };
        let looks_like_pointer =
            if value == 0 { !is_typed } else { value >= LOWEST_MAPPING && value.cast_signed() > 0 };
        if !looks_like_pointer || address.is_some_and(|address| !is_plausible(value, address)) {
            return Ok(if is_typed { Candidates::default() } else { Candidates::of(None) });
        }
        // It has no name where it was stored, but an argument or a variable may be the same buffer.
        let same = self.pointers.iter().filter(|pointer| pointer.value == value && value != 0).exactly_one().ok();
        let variable = match same {
            None if value != 0 && self.memory.allocation(value).is_none() => self.variable_at(value)?,
            _ => None,
        };
        let unnamed =
            Candidate { name: None, expression: None, value, is_variable: false, is_sure: true, is_reread: false };
        let variable = variable.map(|variable| Candidate { is_sure: true, ..variable });
        Ok(Candidates::of(Some(is_reread(same.map(|same| Candidate::of(same, true)).or(variable).unwrap_or(unnamed)))))
    }

    /// The pointer at a location, and whether the type of what lies there is known.
    fn pointer_stored_at(
        &self,
        location: u64,
        derivation: &Derivation,
        value: Option<u64>,
    ) -> Fact<(Option<Candidate>, bool)> {
        let Some(kernel) = self.kernel else { return Ok((None, false)) };
        let pointer_in = |object: Object| arguments::pointer_at(self.lookup, kernel, &object, location, value);
        for Parameter { name, value: text, address, .. } in &self.parameters {
            if let Some(bytes) = address.as_ref().filter(|bytes| bytes.contains(&location)) {
                let pointer = pointer_in(Object { name, address: bytes.start, text })?;
                return Ok((pointer.map(|pointer| Candidate::of(&pointer, true)), true));
            }
        }
        let owner = self.pointer_of(derivation, location)?;
        let Some(owner @ Candidate { name: Some(owner_name), expression: Some(like), .. }) = &owner else {
            return Ok((None, false));
        };
        let offset = location.wrapping_sub(owner.value).cast_signed();
        let (subscript, like, address) = match self.element_size(owner)?.map(u64::cast_signed) {
            _ if owner.is_variable => (String::new(), like.clone(), owner.value),
            Some(size) => {
                let address = location.wrapping_sub(offset.rem_euclid(size).cast_unsigned());
                (format!("[{}]", offset.div_euclid(size)), format!("*{like}"), address)
            }
            None => return Ok((None, false)),
        };
        let object = object_at(&like, address);
        let Some(text) = known(self.lookup.get(Evaluate { context: kernel, expression: object.clone() }))? else {
            return Ok((None, false));
        };
        let pointer = pointer_in(Object { name: &like, address, text })?.map(|pointer| {
            let member = &pointer.name[like.len()..];
            let name = match member.strip_prefix('.') {
                Some(member) if subscript == "[0]" => format!("{owner_name}->{member}"),
                _ => format!("{owner_name}{subscript}{member}"),
            };
            Candidate {
                name: Some(name),
                expression: Some(format!("({object}){member}")),
                is_reread: owner.is_reread || value.is_none(),
                ..Candidate::of(&pointer, owner.is_sure)
            }
        });
        Ok((pointer, true))
    }

    /// `None` for `void *` too, of which GDB says 1.
    fn element_size(&self, pointer: &Candidate) -> Fact<Option<u64>> {
        let (Some(kernel), Some(name)) = (self.kernel, &pointer.expression) else { return Ok(None) };
        let size = arguments::element_size(self.lookup, kernel, &self.parameters, name)?;
        if size != Some(1) {
            return Ok(size);
        }
        let as_character =
            known(self.lookup.get(Evaluate { context: kernel, expression: format!("(__typeof__(*{name}))0") }))?;
        Ok(size.filter(|_| as_character.is_none_or(|text| text != "void")))
    }

    fn size_of_variable(&self, pointer: &Candidate) -> Fact<Option<u64>> {
        let (Some(kernel), Some(name), true) = (self.kernel, &pointer.name, pointer.is_variable) else {
            return Ok(None);
        };
        positive_number(self.lookup, kernel, format!("sizeof({name})"))
    }
}
