//! Gives the data-flow analysis the code of a faulted wave's stack, and the wave's registers and memory.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use itertools::Itertools;

use super::other_functions;
use crate::inspect::kernel_arguments::launch_memory;
use crate::inspect::memo::Memo;
use crate::inspect::{known, known_if_asked};
use crate::isa::{self, Architecture, CodePath, DataFlow, Evaluation, KernelDescriptor, KernelStart, Register, Space};
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// A function that reaches further than this from the PC takes GDB too long to disassemble.
const MAX_FUNCTION_BYTES: u64 = 192 << 10;
const MAX_CALLERS: usize = 12;
/// Callees are followed only when their results are needed. Each round may show that more are.
const MAX_ROUNDS: usize = 3;
const MAX_CALLEES: usize = 48;
/// Memory is read in aligned pieces, so that neighbouring lanes share a command.
const PIECE_BYTES: u64 = 256;

/// An access in a stopped wave's innermost function, or in one that this has called.
pub struct TracedAccess<'a> {
    pub lookup: &'a Lookup<'a>,
    pub wave: &'a Thread,
    pub instruction: Address,
    /// Whether the wave may have run on after it.
    pub is_late: bool,
}

pub struct Finding<T> {
    pub answer: Option<T>,
    /// Whether the code of more callees could not improve it.
    pub is_final: bool,
}

/// The functions on a wave's stack.
struct Frames<'a> {
    /// Outermost first, each with its return address.
    callers: Vec<(&'a Arc<Listing>, Address)>,
    innermost: &'a Arc<Listing>,
    /// The innermost is no longer on the stack.
    has_returned: bool,
}

#[derive(PartialEq)]
struct FlowKey {
    /// The access, the PC, the return addresses and the callees.
    addresses: Vec<Address>,
    is_late: bool,
    descriptor: Option<KernelDescriptor>,
}

impl<'a> TracedAccess<'a> {
    /// `read` takes numbers from the data flow. `judge` gets them once all that they depend on has arrived.
    pub fn ask<N, T>(
        &self,
        read: impl Fn(&mut Evaluation) -> N,
        judge: impl Fn(N) -> Fact<Finding<T>>,
    ) -> Fact<Option<T>> {
        let (exec, frames, start) =
            (self.lookup.get(ExecMask { thread: self.wave.id }), self.frames(), self.kernel_start());
        let (Some(&exec), Some(frames), start) = (known(exec)?, frames?, start?) else { return Ok(None) };
        let outermost = frames.callers.first().map_or(frames.innermost, |caller| caller.0).instructions.first();
        let start =
            start.filter(|(kernel, _)| outermost.is_some_and(|first| first.address == *kernel)).map(|start| start.1);
        let (mut callees, mut best) = (Vec::new(), None);
        for round in 0..MAX_ROUNDS {
            let flow = self.data_flow(&frames, &callees, start.as_ref().map(|start| start.descriptor), exec.wave_size);
            let reader = WaveReader { lookup: self.lookup, thread: self.wave.id, exec, is_pending: Cell::new(false) };
            let evaluation = (*flow).as_ref().and_then(|flow| flow.evaluate(&reader, start.as_ref(), exec.active.0));
            let numbers = evaluation.map(|mut evaluation| (read(&mut evaluation), evaluation.callees().clone()));
            if reader.is_pending.get() {
                return Err(Unavailable::Pending);
            }
            let Some((numbers, needed)) = numbers else { break };
            let Finding { answer, is_final } = judge(numbers)?;
            best = answer.or(best);
            // Only the last call that may have changed a variable is known, so a second try follows all calls.
            let functions = frames.callers.iter().map(|caller| caller.0).chain([frames.innermost]);
            let all = functions.filter(|_| round > 0 && !needed.is_empty()).flat_map(callees_of).collect_vec();
            let is_last = is_final || round + 1 == MAX_ROUNDS;
            if is_last || !self.add_callees(&mut callees, needed.into_iter().chain(all).collect())? {
                break;
            }
        }
        Ok(best)
    }

    /// The callers are left out unless all are known.
    fn frames(&self) -> Fact<Option<Frames<'a>>> {
        let Some(pc) = self.wave.frame.as_ref().map(|frame| frame.address) else { return Ok(None) };
        let innermost = self.whole_function(pc);
        let stack = known(self.lookup.get(Backtrace { thread: self.wave.id }))?.map_or(&[][..], |stack| stack);
        // An inlined frame has the address of the frame that holds it. So has a function that calls itself.
        let is_caller =
            |(callee, frame): &(&Frame, &Frame)| callee.address != frame.address || callee.function == frame.function;
        let returns = stack.iter().tuple_windows().filter(is_caller).map(|(_, frame)| frame.address).collect_vec();
        let returns = if returns.len() > MAX_CALLERS { &[] } else { &returns[..] };
        let caller = |&address| Ok(self.whole_function(address)?.map(|listing| (listing, address)));
        let callers: Vec<Fact<_>> = returns.iter().rev().map(caller).collect();
        let callers: Option<Vec<_>> = callers.into_iter().try_collect()?;
        let (mut callers, Some(innermost)) = (callers.unwrap_or_default(), innermost?) else { return Ok(None) };
        if !self.is_late || innermost.at(self.instruction).is_some() {
            return Ok(Some(Frames { callers, innermost, has_returned: false }));
        }
        let call = other_functions::direct_call(self.lookup, self.wave, pc, self.instruction)?;
        let Some(next) = call.and_then(|call| innermost.instructions.get(innermost.index_of(call)? + 1)) else {
            return Ok(None);
        };
        callers.push((innermost, next.address));
        Ok(self.whole_function(self.instruction)?.map(|innermost| Frames { callers, innermost, has_returned: true }))
    }

    fn whole_function(&self, address: Address) -> Fact<Option<&'a Arc<Listing>>> {
        let (lookup, thread) = (self.lookup, self.wave.id);
        let Some(listing) = known(lookup.listing(thread, address))? else { return Ok(None) };
        let Some(offset) = listing.at(address).and_then(|instruction| instruction.offset) else { return Ok(None) };
        if !listing.cut_before && !listing.cut_after {
            return Ok(Some(listing));
        }
        let start = Address(address.0.wrapping_sub(offset.into()));
        let far = known(lookup.get(SymbolAt { thread, address: Address(start.0.saturating_add(MAX_FUNCTION_BYTES)) }))?;
        if far.is_some_and(|symbol| split_symbol(symbol).1 >= MAX_FUNCTION_BYTES) {
            return Ok(None);
        }
        known(lookup.get(Disassemble { thread, address: start, extent: Extent::Function }))
    }

    /// Adds these functions and all that they call. It says whether any was new.
    fn add_callees(&self, callees: &mut Vec<&'a Arc<Listing>>, mut needed: Vec<u64>) -> Fact<bool> {
        let count = callees.len();
        while !needed.is_empty() {
            let is_new = |&start: &u64| !callees.iter().any(|listing| listing.at(Address(start)).is_some());
            let new = needed.drain(..).unique().filter(is_new).take(MAX_CALLEES.saturating_sub(callees.len()));
            let listings = new.map(|start| known(self.lookup.listing(self.wave.id, Address(start)))).collect_vec();
            for listing in
                listings.into_iter().flatten_ok().filter_ok(|listing| !listing.cut_before && !listing.cut_after)
            {
                let listing = listing?;
                needed.extend(callees_of(listing));
                callees.push(listing);
            }
        }
        Ok(callees.len() > count)
    }

    /// The kernel's address, and the inputs with which the wave started there.
    fn kernel_start(&self) -> Fact<Option<(Address, KernelStart)>> {
        let (lookup, thread) = (self.lookup, self.wave.id);
        let (launch, devices) = (launch_memory(lookup, self.wave)?, lookup.devices());
        let read = |Address(address)| {
            let (context, start) = (Some(Context::of(thread)), Pointer::global(address));
            lookup.get(ReadBytes { context, start, length: KernelDescriptor::BYTES, keep: true })
        };
        let (bytes, devices) = (known_if_asked(launch.descriptor.map(read))?, known(devices)?);
        let exec = known(lookup.get(ExecMask { thread }))?;
        let start = || {
            let (id, wave_size) = (self.wave.wave()?, exec?.wave_size);
            let (position, dispatch) = (id.position?, devices?.dispatch(id.dispatch)?);
            let array = |Dim3 { x, y, z }| [x, y, z];
            let work_items =
                LaneSet::first_n(wave_size).iter().map_while(|lane| dispatch.work_item(position, lane, wave_size));
            let start = KernelStart {
                descriptor: KernelDescriptor::read(bytes?.from(0))?,
                arguments: launch.arguments.unwrap_or_default().0,
                workgroup: array(dispatch.block_index(position)),
                work_items: work_items.map(array).collect(),
                packs_work_item_ids: self.architecture().packs_work_item_ids(),
            };
            Some((launch.kernel?, start))
        };
        Ok(start())
    }

    fn architecture(&self) -> Architecture {
        Architecture::of(
            self.wave.frame.as_ref().and_then(|frame| frame.gpu_architecture.as_deref()).unwrap_or_default(),
        )
    }

    fn data_flow(
        &self,
        frames: &Frames,
        callees: &[&Arc<Listing>],
        descriptor: Option<KernelDescriptor>,
        wave_size: u32,
    ) -> Rc<Option<DataFlow>> {
        thread_local!(static FLOWS: Memo<Listing, FlowKey, Option<DataFlow>> = const { Memo::new() });
        let pc = self.wave.frame.as_ref().map_or(self.instruction, |frame| frame.address);
        let starts = callees.iter().filter_map(|listing| Some(listing.instructions.first()?.address));
        let returns = frames.callers.iter().map(|caller| caller.1);
        let addresses = [self.instruction, pc].into_iter().chain(returns).chain(starts).collect();
        let analyse = || {
            let callers = frames.callers.iter().map(|(listing, address)| (listing.texts(), address.0)).collect_vec();
            let callees = callees.iter().map(|listing| listing.texts()).collect_vec();
            DataFlow::of(&CodePath {
                callers: callers.iter().map(|(listing, address)| (&listing[..], *address)).collect(),
                function: &frames.innermost.texts(),
                access: self.instruction.0,
                pc: pc.0,
                is_late: self.is_late,
                has_returned: frames.has_returned,
                callees: callees.iter().map(Vec::as_slice).collect(),
                descriptor,
                architecture: self.architecture(),
                wave_size,
            })
        };
        FLOWS.with(|flows| {
            flows.get(frames.innermost, FlowKey { addresses, is_late: self.is_late, descriptor }, analyse)
        })
    }
}

fn callees_of(listing: &Arc<Listing>) -> Vec<u64> {
    thread_local!(static CALLS: Memo<Listing, (), Vec<(u64, u64)>> = const { Memo::new() });
    let calls = CALLS.with(|memo| memo.get(listing, (), || isa::call_targets(&listing.texts())));
    calls.iter().map(|call| call.1).collect()
}

/// `table + 16` as a name and an offset.
pub fn split_symbol(symbol: &str) -> (&str, u64) {
    symbol.rsplit_once(" + ").and_then(|(name, offset)| Some((name, offset.parse().ok()?))).unwrap_or((symbol, 0))
}

/// What has not arrived yet reads as zero, so that no other way to it is tried. The caller then discards the result.
struct WaveReader<'a> {
    lookup: &'a Lookup<'a>,
    thread: ThreadId,
    exec: Exec,
    is_pending: Cell<bool>,
}

impl WaveReader<'_> {
    fn words(&self, words: Fact<Option<Vec<u32>>>) -> Option<Vec<u32>> {
        self.is_pending.set(self.is_pending.get() || words.is_err());
        words.unwrap_or_else(|_| Some(vec![0; 64]))
    }

    fn bytes(&self, space: AddressSpace, address: u64, length: u64) -> Fact<Option<&[u8]>> {
        let (context, start) = (Some(Context::of(self.thread)), Pointer { space, address: Address(address) });
        Ok(known(self.lookup.get(ReadBytes { context, start, length, keep: true }))?.map(|bytes| bytes.from(0)))
    }
}

impl isa::StoppedWave for WaveReader<'_> {
    fn register(&self, register: Register) -> Option<Vec<u32>> {
        let words = read_register(self.lookup, self.thread, register, self.exec.wave_size);
        self.words(words.map(|words| match words[..] {
            [] => None,
            [whole] => Some(vec![register.bits_in(whole); 64]),
            _ => Some(words.iter().map(|&word| word as u32).collect()),
        }))
    }

    fn stack(&self, offset: u32) -> Option<Vec<u32>> {
        let lanes = u64::from(self.exec.wave_size);
        let bytes = self.bytes(AddressSpace::PrivateWave, u64::from(offset) * lanes, 4 * lanes);
        self.words(bytes.map(|bytes| Some(bytes?.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())))
    }

    fn memory(&self, space: Space, address: u64, bytes: u32) -> Option<u32> {
        let space = match space {
            Space::Global => AddressSpace::Global,
            Space::Local => AddressSpace::Local,
            _ => return None,
        };
        // The address may have been computed from a word that has not arrived.
        if self.is_pending.get() {
            return Some(0);
        }
        let offset = (address % PIECE_BYTES) as usize;
        let word = self.bytes(space, address - offset as u64, PIECE_BYTES).map(|piece| {
            let bytes = piece?.get(offset..offset + bytes as usize)?;
            Some(vec![bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte))])
        });
        Some(self.words(word)?[0])
    }
}

/// A word for each lane, or the one value of a scalar register. It is empty if the register cannot be read.
pub fn read_register(lookup: &Lookup, thread: ThreadId, register: Register, wave_size: u32) -> Fact<Vec<u64>> {
    let name = register.whole_name();
    let words = if register.bank.is_vector() {
        let lanes = lookup.get(RegisterLanes { thread, name, wave_size });
        known(lanes)?.map(|lanes| lanes.iter().map(|&word| word.into()).collect())
    } else {
        let text = lookup.get(Evaluate { context: Context::of(thread), expression: format!("${name}") });
        known(text)?.map(|text| Vec::from_iter(parse_integer(text)))
    };
    Ok(words.unwrap_or_default())
}
