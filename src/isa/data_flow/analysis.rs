//! Runs functions on symbolic values until nothing changes, and so finds what every register holds at an instruction.

use std::cell::OnceCell;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::arithmetic;
use super::blocks::{Block, EdgeKind, blocks};
use super::kernel_start::KernelDescriptor;
use super::memory::{MemoryStep, may_change_stack};
use super::state::{Incoming, State};
use super::value::{ALL_ONES, Definition, Pair, Place, Site, Values, ZERO};
use crate::isa::flow::{Transfer, branch_target, transfer};
use crate::isa::graph::Graph;
use crate::isa::{Access, Bank, Class, Instruction, Listing, Register, Registers, Space};

/// The analysis gives up after this many instructions, counting every pass over them.
const MAX_STEPS: usize = 400_000;
/// Loops settle in about one more pass for each level of nesting.
const MAX_PASSES: usize = 32;
const MAX_CALL_DEPTH: usize = 8;
const STACK_POINTER: Register = Register { bank: Bank::Scalar, index: 32 };
/// The registers in which a function takes its arguments and returns its result.
const ARGUMENT_REGISTERS: Registers = Registers::new(Bank::Vector, 0, 32);

/// A whole function.
pub(super) struct Function<'a> {
    pub listing: &'a Listing<'a>,
    pub graph: Graph,
    decoded: Vec<OnceCell<Option<Decoded<'a>>>>,
}

struct Decoded<'a> {
    instruction: Instruction<'a>,
    writes: Vec<Registers>,
    access: Option<Access>,
    is_call: bool,
}

/// A branch of the whole wave that must have gone one way for the wave to reach some point.
pub(super) struct Guard {
    /// `vcc`, or `scc` in its low word.
    pub condition: Pair,
    pub is_mask: bool,
    pub must_be_zero: bool,
}

/// The states at the starts and the ends of some blocks. Those that no path reaches have none.
struct Solution {
    blocks: Vec<Block>,
    states: Vec<Option<(State, State)>>,
}

pub(super) struct Analysis<'a> {
    pub values: Values,
    callees: &'a [Function<'a>],
    wave_size: u32,
    /// By how much the stack pointer grows for one byte in each lane.
    stack_scale: u32,
    chains: FxHashMap<Site, u32>,
    /// The callees that are being followed.
    entered: Vec<u64>,
    steps: usize,
}

impl<'a> Function<'a> {
    pub fn new(listing: &'a Listing<'a>) -> Self {
        Self { listing, graph: Graph::new(listing), decoded: listing.iter().map(|_| OnceCell::new()).collect() }
    }

    pub fn start(&self) -> Option<u64> {
        Some(self.listing.first()?.0)
    }

    fn decoded(&self, position: usize) -> Option<&Decoded<'a>> {
        let decode = || {
            let text = self.listing[position].1;
            let instruction = Instruction::parse(text)?;
            let is_call = transfer(text) == Some(Transfer::Call);
            Some(Decoded { writes: instruction.writes(), instruction, access: Access::decode(text), is_call })
        };
        self.decoded[position].get_or_init(decode).as_ref()
    }
}

impl<'a> Analysis<'a> {
    pub fn new(callees: &'a [Function<'a>], wave_size: u32, stack_scale: u32) -> Self {
        let (values, chains) = (Values::new(), FxHashMap::default());
        Self { values, callees, wave_size, stack_scale, chains, entered: Vec::new(), steps: 0 }
    }

    /// The state in which a kernel starts or, with no descriptor, any function.
    pub fn entry_state(&mut self, descriptor: Option<KernelDescriptor>) -> State {
        let mut state = State::new();
        let vectors = if descriptor.is_some() { Registers::new(Bank::Vector, 0, 3) } else { ARGUMENT_REGISTERS };
        let exec = Registers::new(Bank::Exec, 0, (self.wave_size / 32) as u16);
        let inputs = [vectors, exec, Registers::new(Bank::Scalar, 0, 34), Registers::new(Bank::TrapTemporary, 7, 3)];
        for register in inputs.into_iter().flat_map(Registers::iter) {
            state.set(Place::Register(register), self.values.define(Definition::Entry(register)));
        }
        if let Some((descriptor, pointer)) = descriptor.and_then(|kernel| Some((kernel, kernel.arguments_pointer()?))) {
            let (site, address) = (Site { chain: 0, address: 0 }, state.pair(pointer));
            for (register, offset) in descriptor.preloaded() {
                let word = Definition::Load { site, space: Space::Global, address, offset, bytes: 4 };
                state.set(Place::Register(register), self.values.define(word));
            }
        }
        state
    }

    /// The number of the chain of calls that goes on from this site.
    pub fn chain_from(&mut self, site: Site) -> u32 {
        let next = self.chains.len() as u32 + 1;
        *self.chains.entry(site).or_insert(next)
    }

    /// The state just before position `goal`, over all paths from `start` that do not pass `avoided`, and the
    /// branches that all those paths take.
    pub fn state_at(
        &mut self,
        function: &Function,
        chain: u32,
        (start, state): (usize, State),
        goal: usize,
        avoided: Option<usize>,
    ) -> Option<(State, Vec<Guard>)> {
        let mut allowed = function.graph.leading_to(goal, |position| Some(position) != avoided);
        allowed[goal] = true;
        allowed.get(start).filter(|&&leads_there| leads_there)?;
        let blocks = blocks(function.listing, &function.graph, start, &allowed, avoided);
        let Solution { blocks, mut states } = self.solve(function, chain, blocks, &state)?;
        let number = blocks.iter().position(|block| block.instructions.contains(&goal))?;
        let guard = |number: usize| {
            let edge = blocks[number].incoming.iter().filter(|edge| edge.from < number).exactly_one().ok()?;
            let branch = function.decoded(blocks[edge.from].instructions.end - 1)?.instruction.mnemonic;
            let (register, jumps_if_zero) = self.tested_by(branch).filter(|test| test.0.bank != Bank::Exec)?;
            let condition = states[edge.from].as_ref()?.1.pair(register);
            Some(Guard {
                condition,
                is_mask: register != Registers::SCC,
                must_be_zero: edge.is_taken? == jumps_if_zero,
            })
        };
        let dominators = std::iter::successors(Some(number), |&block| (block > 0).then_some(blocks[block].dominator));
        let guards = dominators.filter_map(guard).collect();
        let (mut state, _) = states[number].take()?;
        self.run(function, chain, blocks[number].instructions.start..goal, &mut state)?;
        Some((state, guards))
    }

    fn solve(&mut self, function: &Function, chain: u32, blocks: Vec<Block>, entry: &State) -> Option<Solution> {
        let mut solution = Solution { states: blocks.iter().map(|_| None).collect(), blocks };
        let has_loop = (solution.blocks.iter().enumerate())
            .any(|(number, block)| block.incoming.iter().any(|edge| edge.from >= number));
        for _ in 0..MAX_PASSES {
            let mut has_changed = false;
            for number in 0..solution.blocks.len() {
                let start = self.state_before(function, chain, &solution, number, entry);
                if start.as_ref() == solution.states[number].as_ref().map(|(start, _)| start) {
                    continue;
                }
                has_changed = true;
                solution.states[number] = None;
                if let Some(start) = start {
                    let (mut end, positions) = (start.clone(), solution.blocks[number].instructions.clone());
                    if let Some((mask, before)) = self.run(function, chain, positions, &mut end)? {
                        end.limit_changes_to(&mut self.values, mask, &before);
                    }
                    solution.states[number] = Some((start, end));
                }
            }
            if !has_changed || !has_loop {
                return Some(solution);
            }
        }
        None
    }

    fn state_before(
        &mut self,
        function: &Function,
        chain: u32,
        solution: &Solution,
        number: usize,
        entry: &State,
    ) -> Option<State> {
        let Solution { blocks, states } = solution;
        let site = |position: usize| Site { chain, address: function.listing[position].0 };
        let end_of = |block: usize| states[block].as_ref().map(|(_, end)| end);
        let mut paths = Vec::new();
        for edge in &blocks[number].incoming {
            let (Some(state), last) = (end_of(edge.from), blocks[edge.from].instructions.end - 1) else { continue };
            let jumps = function.decoded(last).and_then(|last| self.jumps(last.instruction.mnemonic, state, entry));
            if jumps.zip(edge.is_taken).is_some_and(|(jumps, is_taken)| jumps != is_taken) {
                continue;
            }
            let mut state = std::borrow::Cow::Borrowed(state);
            if let EdgeKind::LoopExit { before_loop } = edge.kind {
                let before = end_of(before_loop).filter(|_| before_loop > 0).unwrap_or(entry);
                // A block can start with its branch, so the address of that alone may be the site of a join.
                let exit = Site { chain: self.chain_from(site(last)), ..site(last) };
                state.to_mut().leave_loop(&mut self.values, exit, before);
            }
            paths.push(((edge.kind == EdgeKind::Skip && number > 0).then(|| state.exec()), edge.from >= number, state));
        }
        let first = (number == 0).then_some(Incoming { state: entry, skips: None, is_back: false });
        let paths = first.into_iter().chain(paths.iter().map(|(skips, is_back, state)| Incoming {
            state,
            skips: *skips,
            is_back: *is_back,
        }));
        let paths: Vec<_> = paths.collect();
        // A loop that nothing enters any more does not keep itself going.
        paths.iter().find(|path| !path.is_back)?;
        let is_header = blocks[number].incoming.iter().any(|edge| edge.from >= number);
        let previous = states[number].as_ref().filter(|_| is_header).map(|(start, _)| start);
        State::join(&mut self.values, site(blocks[number].instructions.start), &paths, previous)
    }

    /// Whether a conditional branch jumps, if that is certain. Some lane is active where the analysis began.
    fn jumps(&self, mnemonic: &str, state: &State, entry: &State) -> Option<bool> {
        let (register, jumps_if_zero) = self.tested_by(mnemonic)?;
        let is_zero = match state.pair(register) {
            [word, _] if register == Registers::SCC => self.values.as_constant(word)? == 0,
            [ZERO, ZERO] => true,
            mask => (mask == entry.exec()).then_some(false)?,
        };
        Some(is_zero == jumps_if_zero)
    }

    /// The register that a conditional branch tests, and whether it jumps if that is zero.
    fn tested_by(&self, mnemonic: &str) -> Option<(Registers, bool)> {
        let test = mnemonic.strip_prefix("s_cbranch_")?;
        let register = match test {
            "execz" | "execnz" => Registers::EXEC,
            "vccz" | "vccnz" => Registers::new(Bank::Vcc, 0, (self.wave_size / 32) as u16),
            "scc0" | "scc1" => Registers::SCC,
            _ => return None,
        };
        Some((register, matches!(test, "execz" | "vccz" | "scc0")))
    }

    /// Runs straight-line code. The compiler leaves out the branch around a short `if`, so such a one is handled here.
    /// If the code ends inside one, this gives its mask and the state before it.
    pub fn run(
        &mut self,
        function: &Function,
        chain: u32,
        positions: std::ops::Range<usize>,
        state: &mut State,
    ) -> Option<Option<(Pair, State)>> {
        self.steps += positions.len();
        (self.steps < MAX_STEPS).then_some(())?;
        let mut branch: Option<(Pair, State)> = None;
        for position in positions {
            let (decoded, exec) = (function.decoded(position)?, state.exec());
            let mnemonic = decoded.instruction.mnemonic;
            self.execute(function, chain, position, state)?;
            if mnemonic.starts_with("s_cbranch_exec") {
                branch = None;
            } else if state.exec() != exec {
                if let Some((mask, before)) = branch.take() {
                    state.limit_changes_to(&mut self.values, mask, &before);
                }
                // Spills are made with all lanes switched on.
                let is_narrower = !mnemonic.starts_with("s_or_") && exec[0] != ALL_ONES && state.exec()[0] != ALL_ONES;
                branch = is_narrower.then(|| (state.exec(), state.clone()));
            }
        }
        Some(branch)
    }

    fn execute(&mut self, function: &Function, chain: u32, position: usize, state: &mut State) -> Option<()> {
        let Decoded { instruction, writes, access, is_call } = function.decoded(position)?;
        let (address, text) = function.listing[position];
        let site = Site { chain, address };
        let has_no_lane = state.exec() == [ZERO; 2] && !instruction.mnemonic.contains("lane_");
        let results = match (instruction.class, access) {
            _ if *is_call => return self.call(function, site, position, state),
            (Class::VectorMemory | Class::Lds, _) if has_no_lane => return Some(()),
            (_, Some(access)) => {
                MemoryStep { values: &mut self.values, state, site, wave_size: self.wave_size }.run(instruction, access)
            }
            // The halves of a register are not modelled.
            (Class::Vector, _) if text.contains(".l") || text.contains(".h") => Vec::new(),
            (Class::Scalar | Class::Vector, _) => arithmetic::results(&mut self.values, state, address, instruction),
            _ => Vec::new(),
        };
        let is_written = |register: &Register| match register.bank {
            Bank::Exec => u32::from(register.index) < self.wave_size / 32,
            bank => !(has_no_lane && bank.is_vector()),
        };
        for register in writes.iter().copied().flat_map(Registers::iter).filter(is_written) {
            let place = Place::Register(register);
            let result = results.iter().rfind(|result| result.0 == register).map(|result| result.1);
            state.set(
                place,
                result.unwrap_or_else(|| self.values.define(Definition::Unknown { site, place, callee: None })),
            );
        }
        Some(())
    }

    /// Makes the call at this position, up to the callee's first instruction. Gives the callee, if it is known.
    pub fn enter(&mut self, function: &Function, position: usize, state: &mut State) -> Option<u64> {
        let ((address, text), call) = (function.listing[position], &function.decoded(position)?.instruction);
        let computed = call.registers(1).and_then(|target| match *self.values.definition(state.pair(target)[1]) {
            Definition::Symbol(callee) => Some(callee),
            _ => None,
        });
        let return_address = self.values.constant_pair(address.wrapping_add(4));
        call.registers(0)?.iter().zip(return_address).for_each(|(to, word)| state.set(Place::Register(to), word));
        branch_target(address, text).or(computed)
    }

    fn call(&mut self, function: &Function, site: Site, position: usize, state: &mut State) -> Option<()> {
        let callee = self.enter(function, position, state);
        let stack_top = self.values.as_constant(state.register(STACK_POINTER)).map(|top| top / self.stack_scale);
        let returned = callee.and_then(|callee| self.follow(callee, site, state));
        let is_followed = returned.is_some();
        *state = returned.unwrap_or_else(|| state.clone());
        state.stack.retain(|&offset, _| stack_top.is_none_or(|top| offset < top));
        if !is_followed {
            state.mark_unreliable(is_saved_by_callee);
            for place in ARGUMENT_REGISTERS.iter().map(Place::Register) {
                state.set(place, self.values.define(Definition::Unknown { site, place, callee }));
            }
            may_change_stack(&mut self.values, state, site, 0, callee);
        }
        (self.steps < MAX_STEPS).then_some(())
    }

    /// The state in which a callee returns, if its code is known.
    fn follow(&mut self, callee: u64, site: Site, entry: &State) -> Option<State> {
        let function = self.callees.iter().find(|function| function.start() == Some(callee))?;
        (self.entered.len() < MAX_CALL_DEPTH && !self.entered.contains(&callee)).then_some(())?;
        let (chain, all) = (self.chain_from(site), vec![true; function.listing.len()]);
        self.entered.push(callee);
        let solution = self.solve(function, chain, blocks(function.listing, &function.graph, 0, &all, None), entry);
        self.entered.pop();
        let Solution { blocks, states } = solution?;
        let mut returns = Vec::new();
        for (block, (_, state)) in
            blocks.iter().zip(&states).filter_map(|(block, states)| Some((block, states.as_ref()?)))
        {
            let last = block.instructions.end - 1;
            if function.graph.successors[last].is_empty() && transfer(function.listing[last].1) == Some(Transfer::Jump)
            {
                // A tail call goes elsewhere.
                let target = state.pair(function.decoded(last)?.instruction.registers(0)?)[0];
                (self.values.as_constant(target) == Some(site.address.wrapping_add(4) as u32)).then_some(())?;
                returns.push(Incoming { state, skips: None, is_back: false });
            }
        }
        let mut state = State::join(&mut self.values, Site { chain, address: 0 }, &returns, None)?;
        for place in state.differences(entry) {
            if matches!(place, Place::Register(register) if is_saved_by_callee(register)) {
                state.set(place, entry.get(place));
            }
        }
        Some(state)
    }
}

/// By the calling convention. Which other scalar registers are saved differs between compilers.
fn is_saved_by_callee(Register { bank, index }: Register) -> bool {
    match bank {
        Bank::Vector => index >= 40 && index % 16 >= 8,
        Bank::Accumulator => index >= 32,
        Bank::Scalar => matches!(index, 32 | 33),
        _ => bank == Bank::Exec,
    }
}
