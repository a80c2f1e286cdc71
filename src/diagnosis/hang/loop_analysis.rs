//! Tells a loop that waits from one that works, by following values through a traced wave's instructions.
//!
//! A poll is a read of shared memory that gives the same value in each iteration, and whose result is compared with nothing
//! that changes. So `*flag == 0` is one, beside any retry counter, and `i < *n` is not.

use std::collections::BTreeSet;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Activity;
use crate::isa::{self, Access, AccessKind, Instruction, Register, Space};
use crate::journal::{Trace, TraceEnd, TraceStep};
use crate::protocol::{Address, LaneSet};

#[derive(Clone, Debug, PartialEq)]
pub struct Iteration {
    /// `None` if the trace is too short to tell.
    pub activity: Option<Activity>,
    pub poll: Option<Poll>,
    /// The instructions whose line best stands for the loop, best first.
    pub key_instructions: Vec<Address>,
    /// The instructions that it ran more than once.
    pub repeated: BTreeSet<Address>,
    /// It touches no memory and no barrier, as a loop does when the compiler has moved its read of a flag out of it.
    pub is_empty: bool,
    /// Something changes in each iteration and is tested, such as a limit on retries.
    pub may_give_up: bool,
    /// The last instruction did not finish.
    pub is_blocked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Poll {
    pub pc: Address,
    pub space: Space,
    pub address: u64,
    pub bytes: u32,
    pub value: Option<u64>,
    pub lanes: LaneSet,
    pub is_atomic: bool,
    /// It is compiled to see other waves' writes, as a volatile or atomic read is.
    pub is_coherent: bool,
}

pub fn read(trace: &Trace) -> Iteration {
    let period = trace.period();
    let steps = &trace.steps[period.map_or(0, |period| trace.steps.len() - 2 * period)..];
    let flow = DataFlow::follow(trace, steps, period.is_some());
    let poll = flow.polls.iter().copied().max_by_key(|poll| poll.is_coherent);
    let is_waiting = |poll: &Poll| flow.changing_tests.is_empty() || (poll.is_coherent && !flow.does_work);
    let poll = poll.filter(|poll| trace.end != TraceEnd::KernelEnd && is_waiting(poll));
    let has_changed = poll.is_some_and(|poll| poll.value.zip(trace.polled_later).is_some_and(|(old, new)| old != new));
    let is_at_barrier = trace.steps.iter().rev().take(2).any(|step| isa::is_barrier(trace.text(step.pc)));
    let activity = match trace.end {
        TraceEnd::Blocked if is_at_barrier => Some(Activity::Barrier),
        TraceEnd::Blocked => Some(Activity::Stuck),
        TraceEnd::CutShort if !flow.has_looped => None,
        _ if poll.is_some() && !has_changed => Some(Activity::Spinning),
        _ if period.is_some() && !has_changed => Some(Activity::Stuck),
        _ => Some(Activity::Progressing),
    };
    let last_first = steps.iter().rev().map(|step| step.pc);
    let key_instructions = match trace.end {
        TraceEnd::Blocked => last_first.collect(),
        _ => poll.iter().map(|poll| poll.pc).chain(flow.changing_tests.iter().copied()).chain(last_first).collect(),
    };
    let poll = poll.filter(|_| activity == Some(Activity::Spinning));
    Iteration {
        activity,
        poll,
        key_instructions,
        repeated: steps.iter().map(|step| step.pc).duplicates().collect(),
        is_empty: !steps
            .iter()
            .map(|step| trace.text(step.pc))
            .any(|text| isa::touches_memory(text) || isa::is_barrier(text)),
        may_give_up: !flow.changing_tests.is_empty(),
        // A step can also end with the PC where it was.
        is_blocked: trace.end == TraceEnd::Blocked
            || period == Some(1) && steps.iter().all(|step| isa::class(trace.text(step.pc)) != isa::Class::Branch),
    }
}

/// Whether this reads memory in a way that is meant to see other waves' writes.
pub fn is_coherent_read(text: &str) -> bool {
    let (Some(access), Some(instruction)) = (Access::decode(text), Instruction::parse(text)) else { return false };
    let bypasses_cache = |flag: &&str| matches!(*flag, "glc" | "dlc" | "sc0" | "sc1") || flag.starts_with("scope:");
    access.destination.is_some()
        && access.space != Space::Private
        && (access.kind == AccessKind::Atomic || instruction.modifiers.iter().any(bypasses_cache))
}

/// Where a value came from.
#[derive(Clone, Default)]
struct ValueOrigin {
    /// The steps that read it from shared memory, the same in each iteration.
    reads: BTreeSet<usize>,
    /// The instructions that did more arithmetic on it than counting.
    arithmetic: BTreeSet<Address>,
    changes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum ValueLocation {
    Register(Register),
    /// Four bytes of the wave's stack, where unoptimised code keeps every variable.
    Private(u64),
}

#[derive(Default)]
struct DataFlow {
    polls: Vec<Poll>,
    changing_tests: Vec<Address>,
    /// The loop walks through memory, or carries a computation from one iteration to the next.
    does_work: bool,
    has_looped: bool,
}

impl DataFlow {
    fn follow(trace: &Trace, steps: &[TraceStep], is_periodic: bool) -> Self {
        let mut visits = FxHashMap::<Address, Vec<&TraceStep>>::default();
        steps.iter().for_each(|step| visits.entry(step.pc).or_default().push(step));
        let differing = |key: fn(&TraceStep) -> Option<u64>| -> FxHashSet<Address> {
            let differs = |all: &[&TraceStep]| !all.iter().filter_map(|one| key(one)).all_equal();
            visits.iter().filter(|(_, all)| !is_periodic && differs(all)).map(|(&pc, _)| pc).collect()
        };
        let (inputs, addresses, values) =
            (differing(|step| Some(step.inputs)), differing(|step| step.address), differing(|step| step.value));

        let mut flow = Self { has_looped: visits.len() < steps.len(), ..Self::default() };
        let mut origins = FxHashMap::<ValueLocation, ValueOrigin>::default();
        for (index, step) in steps.iter().enumerate() {
            let text = trace.text(step.pc);
            let Some(instruction) = Instruction::parse(text) else { continue };
            let is_repeated = visits[&step.pc].len() > 1;
            let registers = |all: Vec<isa::Registers>| all.into_iter().flat_map(isa::Registers::iter);
            // Masks and spilled scalars mix unrelated values.
            let is_data = |register: &Register| !matches!(register.bank, isa::Bank::Exec);
            let is_spill = isa::is_lane_move(instruction.mnemonic);
            let sources = registers(instruction.reads()).filter(is_data).map(ValueLocation::Register);
            let mut origin = if is_spill { ValueOrigin::default() } else { ValueOrigin::of(&origins, sources) };
            origin.changes |= inputs.contains(&step.pc) && !is_spill;

            if let Some(access) = Access::decode(text) {
                let (space, address) = access.resolve(step.address.unwrap_or(0));
                let words =
                    (0..access.bytes.div_ceil(4)).map(|word| ValueLocation::Private(address / 4 + u64::from(word)));
                let walks = addresses.contains(&step.pc);
                match (space, access.kind) {
                    (Space::Private, AccessKind::Read) => origin = ValueOrigin::of(&origins, words),
                    (Space::Private, _) => origins.extend(words.map(|word| (word, origin.clone()))),
                    _ => {
                        flow.does_work |= walks;
                        origin = ValueOrigin { changes: walks || values.contains(&step.pc), ..ValueOrigin::default() };
                        origin
                            .reads
                            .extend((is_repeated && step.address.is_some() && !origin.changes).then_some(index));
                    }
                }
            } else if isa::is_comparison(text) && origin.changes {
                flow.changing_tests.push(step.pc);
            } else if isa::is_comparison(text) && is_repeated {
                flow.polls.extend(origin.reads.iter().filter_map(|&read| Poll::of(trace, &steps[read])));
            } else if origin.changes && is_computation(instruction.mnemonic) {
                flow.does_work |= !origin.arithmetic.insert(step.pc);
            }
            origins.extend(
                registers(instruction.writes()).map(|register| (ValueLocation::Register(register), origin.clone())),
            );
        }
        flow
    }
}

fn is_computation(mnemonic: &str) -> bool {
    let is_float = ["_f16", "_f32", "_f64"].iter().any(|kind| mnemonic.ends_with(kind));
    is_float || ["_mul_", "_mad_", "_xor_b32"].iter().any(|word| mnemonic.contains(word))
}

impl ValueOrigin {
    fn of(origins: &FxHashMap<ValueLocation, Self>, sources: impl Iterator<Item = ValueLocation>) -> Self {
        sources.filter_map(|location| origins.get(&location)).fold(Self::default(), |mut all, one| {
            all.reads.extend(&one.reads);
            all.arithmetic.extend(&one.arithmetic);
            all.changes |= one.changes;
            all
        })
    }
}

impl Poll {
    fn of(trace: &Trace, step: &TraceStep) -> Option<Self> {
        let text = trace.text(step.pc);
        let access = Access::decode(text)?;
        let (space, address) = access.resolve(step.address?);
        Some(Self {
            pc: step.pc,
            space,
            address,
            bytes: access.bytes.min(8),
            value: step.value,
            lanes: step.lanes,
            is_atomic: access.kind == AccessKind::Atomic,
            is_coherent: is_coherent_read(text),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::TracedCode;
    use crate::protocol::ThreadId;

    /// Three iterations of a loop. An instruction marked `+` has other inputs in each iteration, and `>` also another address.
    fn trace(body: &[&str]) -> Trace {
        let mut trace = Trace { end: TraceEnd::Enough, ..Trace::new(ThreadId(1)) };
        for (iteration, (pc, line)) in itertools::iproduct!(0..3, (0..).zip(body)) {
            let (pc, text) = (Address(pc), line.trim_start_matches(['+', '>']));
            let address =
                isa::touches_memory(text).then_some(0x1000 + if line.starts_with('>') { 4 * iteration } else { 0 });
            let inputs = if text == *line { 0 } else { iteration };
            trace.steps.push(TraceStep { pc, inputs, lanes: LaneSet(1), address, value: address.map(|_| 0) });
            trace.code.insert(pc, TracedCode { text: text.into(), stack: Vec::new() });
        }
        trace
    }

    fn activity(body: &[&str]) -> Activity {
        read(&trace(body)).activity.unwrap()
    }

    const VOLATILE: &str = "global_load_dword v1, v0, s[0:1] glc";
    const PLAIN: &str = "global_load_b32 v1, v0, s[0:1]";
    const TEST: &str = "v_cmp_eq_u32_e32 vcc, 0, v1";
    const COUNT: &str = "+s_add_i32 s4, s4, 1";
    const LIMIT: &str = "+s_cmp_lt_u32 s4, s5";

    #[test]
    fn a_poll_spins_with_or_without_a_counter() {
        assert_eq!(activity(&[VOLATILE, TEST]), Activity::Spinning);
        assert_eq!(activity(&[PLAIN, TEST, COUNT]), Activity::Spinning);
        assert_eq!(activity(&[VOLATILE, TEST, COUNT, LIMIT]), Activity::Spinning);
    }

    #[test]
    fn a_loop_that_merely_reads_memory_progresses() {
        assert_eq!(activity(&[VOLATILE, COUNT, "+v_cmp_lt_u32_e32 vcc, s4, v1"]), Activity::Progressing);
        assert_eq!(activity(&[PLAIN, TEST, COUNT, LIMIT]), Activity::Progressing);
        assert_eq!(activity(&[">global_load_dword v1, v0, s[0:1] glc", TEST, COUNT]), Activity::Progressing);
    }

    #[test]
    fn work_that_checks_for_cancellation_progresses() {
        assert_eq!(activity(&[VOLATILE, TEST, "+v_fmac_f32_e32 v5, v6, v6", COUNT, LIMIT]), Activity::Progressing);
    }

    #[test]
    fn only_a_loop_in_which_nothing_changes_is_stuck() {
        assert_eq!(activity(&["s_branch 65535"]), Activity::Stuck);
        assert_eq!(activity(&[COUNT, "s_branch 65534"]), Activity::Progressing);
    }

    #[test]
    fn a_polled_value_that_moves_on_is_progress() {
        let served = Trace { polled_later: Some(7), ..trace(&[VOLATILE, TEST]) };
        assert_eq!(read(&served).activity, Some(Activity::Progressing));
    }
}
