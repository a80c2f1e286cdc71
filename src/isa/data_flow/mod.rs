//! Where the address of an access came from, and what it was if its registers have been overwritten since.
//!
//! The code is run on symbolic values, from the kernel's start through the calls on the wave's stack, to the access and
//! on to the PC. That gives the address as an expression, and says which parts of it the stopped wave still holds.

mod analysis;
mod arithmetic;
mod blocks;
mod evaluate;
mod kernel_start;
mod memory;
mod operation;
mod origin;
mod state;
mod value;

use std::collections::BTreeSet;

use itertools::Itertools;

use analysis::{Analysis, Function, Guard};
use evaluate::Evaluator;
pub use evaluate::StoppedWave;
pub use kernel_start::{KernelDescriptor, KernelStart};
pub use origin::{Derivation, LoadedNumber, Origin};
use state::State;
use value::{Site, Values};

use super::graph::position;
use super::{Access, Architecture, Bank, Listing, Register, RegisterValues, Registers, is_return};

/// A kernel that has arguments preloaded starts this far in, after code for firmware that cannot preload.
const PRELOAD_PROLOGUE: u64 = 256;

/// The code that led to an access. Every listing is a whole function.
pub struct CodePath<'a> {
    /// The wave's callers, outermost first, each with the address to which its call returns.
    pub callers: Vec<(&'a Listing<'a>, u64)>,
    /// The function that holds the access, and also the PC unless it has returned.
    pub function: &'a Listing<'a>,
    pub access: u64,
    pub pc: u64,
    /// Whether the wave may have run on. If not, it is at the access or just after it.
    pub is_late: bool,
    /// Whether the function has returned since the access, so that the PC lies in the last caller.
    pub has_returned: bool,
    /// Functions whose calls are to be followed. The results of any other are unknown.
    pub callees: Vec<&'a Listing<'a>>,
    /// Set if the outermost function is the kernel.
    pub descriptor: Option<KernelDescriptor>,
    pub architecture: Architecture,
    pub wave_size: u32,
}

/// The symbolic values at an access and at the PC. They are the same for all waves that took the same calls.
pub struct DataFlow {
    values: Values,
    access: Access,
    guards: Vec<Guard>,
    at_access: State,
    at_pc: State,
    wave_size: u32,
}

/// The data flow of an access, with the numbers of one stopped wave.
pub struct Evaluation<'a> {
    flow: &'a DataFlow,
    wave: (&'a dyn StoppedWave, Option<&'a KernelStart>),
    evaluator: Evaluator<'a>,
    /// The lanes that ran the access.
    pub exec: u64,
    is_exec_reread: bool,
}

/// The address registers as the access saw them.
pub struct Recomputed {
    pub registers: RegisterValues,
    /// Whether they depend on memory that was read again, and that may have changed since the wave read it.
    pub is_reread: bool,
}

impl DataFlow {
    /// `None` if the code is too long, or cannot be followed.
    pub fn of(path: &CodePath) -> Option<Self> {
        let callees: Vec<_> = path.callees.iter().map(|listing| Function::new(listing)).collect();
        let stack_scale = if path.architecture.reaches_stack_by_buffer() { path.wave_size } else { 1 };
        let mut analysis = Analysis::new(&callees, path.wave_size, stack_scale);
        let (mut state, mut chain, mut callee) = (analysis.entry_state(path.descriptor), 0, None);
        let is_preloaded = path.descriptor.is_some_and(|descriptor| descriptor.preloaded().next().is_some());
        let mut skipped = if is_preloaded { PRELOAD_PROLOGUE } else { 0 };
        let mut start_of = |function: &Function, callee: Option<u64>| {
            // After a tail call, the function is not the one that was called.
            let start = function.start().filter(|&start| callee.is_none_or(|callee| callee == start))?;
            position(function.listing, start.checked_add(std::mem::take(&mut skipped))?)
        };
        for &(listing, return_address) in &path.callers {
            let (caller, call) = (Function::new(listing), position(listing, return_address)?.checked_sub(1)?);
            state = analysis.state_at(&caller, chain, (start_of(&caller, callee)?, state), call, None)?.0;
            callee = analysis.enter(&caller, call, &mut state);
            chain = analysis.chain_from(Site { chain, address: return_address });
        }
        let function = Function::new(path.function);
        let access = position(path.function, path.access)?;
        let pc = match path.has_returned {
            true => path.function.iter().positions(|(_, text)| is_return(text)).exactly_one().ok()?,
            false => position(path.function, path.pc)?,
        };
        let (at_access, guards) =
            analysis.state_at(&function, chain, (start_of(&function, callee)?, state), access, None)?;

        // What runs after the access gets values of its own, because a loop may run the same instructions again.
        let (mut at_pc, later) = (at_access.clone(), analysis.chain_from(Site { chain, address: u64::MAX }));
        if path.is_late || pc != access {
            analysis.run(&function, later, access..access + 1, &mut at_pc)?;
        }
        if path.is_late {
            at_pc = analysis.state_at(&function, later, (access + 1, at_pc), pc, Some(access))?.0;
        }
        if path.has_returned {
            let &(listing, return_address) = path.callers.last()?;
            let (next, pc) = (position(listing, return_address)?, position(listing, path.pc)?);
            let returned = analysis.chain_from(Site { chain: later, address: u64::MAX });
            at_pc = analysis.state_at(&Function::new(listing), returned, (next, at_pc), pc, Some(next - 1))?.0;
        }
        let access = Access::decode(path.function[access].1)?;
        Some(Self { values: analysis.values, access, guards, at_access, at_pc, wave_size: path.wave_size })
    }

    /// `exec` is the wave's at the PC. `None` if the lanes of the access are unknown, or if the wave's stack is not as
    /// the analysis has it.
    pub fn evaluate<'a>(
        &'a self,
        wave: &'a dyn StoppedWave,
        start: Option<&'a KernelStart>,
        exec: u64,
    ) -> Option<Evaluation<'a>> {
        let evaluator = |lanes, trusted: &dyn Fn(_, _) -> u64| {
            Evaluator::new((&self.values, &self.at_pc), (wave, start), lanes, trusted)
        };
        let stack_pointer = Register { bank: Bank::Scalar, index: 32 };
        if let Some(expected) = self.values.as_constant(self.at_pc.register(stack_pointer))
            && self.at_pc.register(stack_pointer) != value::ZERO
            && wave.register(stack_pointer)?.first() != Some(&expected)
        {
            return None;
        }
        let (then, is_exec_reread) = match self.at_access.exec() == self.at_pc.exec() || !self.access.per_lane {
            true => (exec, false),
            false => {
                // Vector registers are followed only for the lanes of the access, and those are not known yet.
                let all = u64::MAX >> (64 - self.wave_size);
                let bits = evaluator(all, &|_, _| 0).evaluate_mask(self.at_access.exec());
                (bits.set | bits.clear == all).then_some((bits.set, bits.reread != 0))?
            }
        };
        // A lane that is switched off now has missed what was written since.
        let trusted = |place, value| if self.at_access.get(place) == value { then } else { then & exec };
        let lanes = if self.access.per_lane { then } else { then.max(1) };
        Some(Evaluation {
            flow: self,
            wave: (wave, start),
            evaluator: evaluator(lanes, &trusted),
            exec: then,
            is_exec_reread,
        })
    }
}

impl Evaluation<'_> {
    fn address_registers(&self) -> impl Iterator<Item = Register> + use<> {
        self.flow.access.address_registers().into_iter().flat_map(Registers::iter)
    }

    pub fn recompute(&mut self) -> Option<Recomputed> {
        let lanes = if self.flow.access.per_lane { self.exec } else { self.exec.max(1) };
        let (first, at_access) = (evaluate::lanes_of(lanes).next()?, &self.flow.at_access);
        let all: Vec<_> = self
            .address_registers()
            .map(|register| (register, self.evaluator.evaluate(at_access.register(register))))
            .collect();
        let is_known = all.iter().all(|(_, words)| lanes & !words.known == 0);
        // Often the result overwrites only half of the address. The other half then checks the computation.
        if !is_known || all.iter().any(|&(register, _)| self.evaluator.contradicts(at_access.register(register))) {
            return None;
        }
        let contents = |(register, words): &(Register, std::rc::Rc<evaluate::Words>)| {
            let scalar = u64::from(words.words[first]);
            let contents = match register.bank {
                bank if bank.is_vector() => words.words.map(u64::from).to_vec(),
                bank if bank.is_halved() => vec![scalar << 32 | scalar],
                _ => vec![scalar],
            };
            (*register, contents)
        };
        let is_reread = self.is_exec_reread || all.iter().any(|(_, words)| words.reread & lanes != 0);
        Some(Recomputed { registers: all.iter().map(contents).collect(), is_reread })
    }

    /// Whether a branch before the access certainly took the wave, or all its lanes, past it.
    pub fn was_skipped(&self) -> bool {
        let (flow, all) = (self.flow, u64::MAX >> (64 - self.flow.wave_size));
        let mut evaluator = Evaluator::new((&flow.values, &flow.at_pc), self.wave, all, |_, _| 0);
        let is_violated = |guard: &Guard| {
            let bits = match guard.is_mask {
                true => evaluator.evaluate_mask(guard.condition),
                false => evaluator.evaluate(guard.condition[0]).is_not_zero(),
            };
            bits.reread == 0 && if guard.must_be_zero { bits.set != 0 } else { bits.clear & all == all }
        };
        (self.exec == 0 && flow.access.per_lane) || flow.guards.iter().any(is_violated)
    }

    /// `None` if the access has no 64-bit address.
    pub fn derivation(&mut self, lane: usize) -> Option<Derivation> {
        let base = self.flow.access.address_registers().into_iter().find(|registers| registers.count > 1)?;
        Some(origin::derivation(&mut self.evaluator, self.flow.at_access.pair(base), lane))
    }

    /// The functions whose results were needed and unknown. With their code, the analysis may get further.
    pub fn callees(&self) -> &BTreeSet<u64> {
        &self.evaluator.callees
    }
}
