//! Moves one wave through code with barriers, which it cannot pass without its workgroup.
//!
//! A locked step over `s_barrier` never ends. So the wave gets a hidden breakpoint on each barrier; when it hits
//! one, the whole workgroup is taken across, and the step is completed from there.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result, ensure};

use super::locking::{lock, unlock};
use super::resume::{resume_thread, unreported_breakpoint_hit};
use super::run_waves_to::{self, HiddenStops};
use crate::gdb::Debugger;
use crate::isa;
use crate::journal::{Focus, MessageKind};
use crate::protocol::*;
use crate::session::Lookup;

/// How many functions are searched for barriers, following calls.
const MAX_FUNCTIONS: usize = 64;

/// Each barrier's address, with the address where a wave that passed it is stopped.
pub type Barriers = BTreeMap<Address, Address>;

/// The barriers that this step could meet. Fails if the user interrupts the search.
pub async fn reachable(gdb: &Debugger, context: Context, resume_kind: ResumeKind) -> Result<Barriers> {
    let interrupts = gdb.interrupts();
    let barriers = gdb.gather(|lookup| find(lookup, context, resume_kind)).await.unwrap_or_default();
    ensure!(gdb.interrupts() == interrupts, "interrupted");
    Ok(barriers)
}

/// Asks for the code that a line step of this wave would search, so that the step need not wait for it.
pub fn prefetch(lookup: &Lookup, thread: ThreadId) {
    find(lookup, Context::of(thread), ResumeKind::Next).ok();
}

fn find(lookup: &Lookup, context: Context, resume_kind: ResumeKind) -> Fact<Barriers> {
    let pc = lookup.frame(context.thread, 0)?.address;
    let here = lookup.listing(context.thread, pc)?.at(pc).map_or("", |instruction| &instruction.text);
    let is_call = resume_kind == ResumeKind::NextInstruction && isa::class(here) == isa::Class::Branch;
    if matches!(resume_kind, ResumeKind::StepInstruction | ResumeKind::NextInstruction)
        && !isa::is_barrier(here)
        && !is_call
    {
        return Ok(Barriers::new());
    }
    let frame = lookup.frame(context.thread, context.frame)?;
    let mut functions = vec![pc];
    if resume_kind == ResumeKind::Continue || context.frame > 0 {
        functions.extend(lookup.get(Backtrace { thread: context.thread })?.iter().map(|frame| frame.address));
    }
    let mut barriers = Barriers::new();
    let (mut index, callers) = (0, functions.len());
    while let Some(&address) = functions.get(index).filter(|_| index < MAX_FUNCTIONS) {
        index += 1;
        let name = (index > callers).then(|| lookup.get(SymbolAt { thread: context.thread, address }));
        if name.and_then(Result::ok).is_some_and(|name| is_built_in_without_barrier(name)) {
            continue;
        }
        let Ok(listing) = lookup.listing(context.thread, address) else { continue };
        for (position, instruction) in
            listing.instructions.iter().enumerate().filter(|(_, instruction)| isa::is_barrier(&instruction.text))
        {
            let whole_lines = frame
                .source
                .as_ref()
                .filter(|_| !matches!(resume_kind, ResumeKind::StepInstruction | ResumeKind::NextInstruction));
            barriers.extend(
                landing(&listing.instructions[position + 1..], whole_lines)
                    .map(|landing| (instruction.address, listing.breakpoint_place(landing))),
            );
        }
        for (_, callee) in isa::call_targets(&listing.texts()) {
            if !functions.contains(&Address(callee)) {
                functions.push(Address(callee));
            }
        }
    }
    Ok(barriers)
}

/// The first instruction back in the user's file, if the code runs straight to it; else the very next.
/// That keeps the other waves from standing in the header that defines `__syncthreads`.
fn landing(after: &[Instruction], user: Option<&SourceLine>) -> Option<Address> {
    let is_straight = |instruction: &Instruction| {
        !matches!(isa::class(&instruction.text), isa::Class::Branch | isa::Class::Barrier | isa::Class::Trap)
    };
    let is_home = |instruction: &Instruction| {
        instruction.source.as_ref().zip(user).is_some_and(|(source, user)| source.file == user.file)
    };
    let home = after
        .iter()
        .find(|instruction| is_home(instruction) || !is_straight(instruction))
        .filter(|instruction| is_home(instruction));
    home.or(after.first()).map(|instruction| instruction.address)
}

/// Whether a line step is asked of the program's own frame while the wave is in library code that it called.
/// GDB would step the library's frame, so [`step`] must return from that first.
pub async fn starts_in_library(gdb: &Debugger, context: Context, resume_kind: ResumeKind) -> bool {
    // A wave that reports its breakpoint leaves the inlined frames that begin there.
    context.frame > 0
        && matches!(resume_kind, ResumeKind::Next | ResumeKind::Step)
        && unreported_breakpoint_hit(&gdb.target(), context.thread).is_none()
        && stack_of(gdb, context.thread).await.is_ok_and(|stack| library_frames(&stack) == context.frame as usize)
}

/// Does what `resume_kind` would, taking the workgroup along at each barrier.
pub async fn step(gdb: &Debugger, context: Context, resume_kind: ResumeKind, barriers: &Barriers) -> Result<()> {
    let thread = context.thread;
    let stack = stack_of(gdb, thread).await?;
    let origin = stack.get(context.frame as usize).context("the selected frame is gone")?.clone();
    let depth = stack.len() - context.frame as usize;
    let starts_in_library = starts_in_library(gdb, context, resume_kind).await;
    let passes_library =
        origin.is_user_code() && !matches!(resume_kind, ResumeKind::StepInstruction | ResumeKind::NextInstruction);
    let passed_frames = |stack: &[Frame]| if passes_library { library_frames(stack) } else { 0 };
    let is_complete = |stack: &[Frame]| {
        let on_new_line =
            || stack[stack.len() - depth].source.as_ref().is_some_and(|source| Some(source) != origin.source.as_ref());
        match resume_kind {
            ResumeKind::StepInstruction => true,
            ResumeKind::NextInstruction => stack.len() <= depth,
            ResumeKind::Finish => stack.len() < depth,
            ResumeKind::Step => stack.len() - passed_frames(stack) != depth || on_new_line(),
            _ => stack.len() < depth || on_new_line(),
        }
    };

    let mut walk = BarrierStep::begin(gdb, thread, barriers);
    let mut frames_above = 0;
    let walked = async {
        let mut stack = stack;
        loop {
            if barriers.contains_key(&stack[0].address) {
                if !walk.cross(passes_library).await? {
                    return Ok(());
                }
            } else {
                // Inside a callee, first return to the frame that is being stepped.
                let callees =
                    (stack.len() + usize::from(resume_kind == ResumeKind::Finish)).saturating_sub(depth) as u32;
                let is_in_callee = (walk.has_moved || starts_in_library) && callees > 0;
                let (frame, resume_kind) = if is_in_callee {
                    (callees - 1, ResumeKind::Finish)
                } else {
                    (if walk.has_moved { 0 } else { context.frame }, resume_kind)
                };
                let (stop, at_barrier) = walk.advance(Context { frame, ..context }, resume_kind).await?;
                let has_returned =
                    is_in_callee && matches!(stop.reason, StopReason::Finished { .. } | StopReason::Stepped);
                if !at_barrier && !has_returned {
                    return Ok(());
                }
            }
            stack = stack_of(gdb, thread).await?;
            let is_mid_call = stack.len() > depth
                && !barriers.contains_key(&stack[0].address)
                && (resume_kind != ResumeKind::Step || passed_frames(&stack) > 0);
            if is_complete(&stack) && (!is_mid_call || resume_kind == ResumeKind::StepInstruction) {
                // A breakpoint on the first instruction of an inlined call shows that call's frame, where a step would not.
                frames_above =
                    if resume_kind == ResumeKind::Next { stack.len().saturating_sub(depth) as u32 } else { 0 };
                return Ok(());
            }
        }
    };
    let outcome: Result<()> = walked.await;
    walk.end().await;
    if frames_above > 0 {
        let focus = gdb.target().focus;
        gdb.move_focus(Focus { frame: frames_above, ..focus });
    }
    outcome
}

/// Runs one wave to a place.
pub async fn run_to(gdb: &Debugger, context: Context, place: LocationSpec) -> Result<()> {
    let thread = context.thread;
    let barriers = reachable(gdb, context, ResumeKind::Continue).await?;
    let goal = run_waves_to::addresses_of(gdb, thread, place).await?;
    let planted = run_waves_to::insert_internal_breakpoints(gdb, goal.iter().copied(), &[Some(thread)]).await;
    let mut walk = BarrierStep::begin(gdb, thread, &barriers);
    let walked = async {
        planted.iter().cloned().try_for_each(|id| id.map(drop)).context("cannot set a breakpoint there")?;
        loop {
            let pc = stack_of(gdb, thread).await?[0].address;
            let goes_on = if walk.has_moved && goal.contains(&pc) {
                false
            } else if barriers.contains_key(&pc) {
                walk.cross(true).await?
            } else {
                walk.advance(context, ResumeKind::Continue).await?.1
            };
            if !goes_on {
                return Ok(());
            }
        }
    };
    let outcome = walked.await;
    run_waves_to::delete_internal_breakpoints(gdb, thread, planted.into_iter().flatten().collect());
    walk.end().await;
    unlock(gdb);
    outcome
}

/// One wave's way past any number of barriers, shown as a single stop.
struct BarrierStep<'a> {
    gdb: &'a Debugger,
    hidden_stops: HiddenStops<'a>,
    thread: ThreadId,
    barriers: &'a Barriers,
    has_moved: bool,
    companions: usize,
}

impl<'a> BarrierStep<'a> {
    fn begin(gdb: &'a Debugger, thread: ThreadId, barriers: &'a Barriers) -> Self {
        Self { gdb, hidden_stops: HiddenStops::begin(gdb), thread, barriers, has_moved: false, companions: 0 }
    }

    /// Gives the stop, and whether the wave merely reached a barrier.
    async fn advance(&mut self, context: Context, resume_kind: ResumeKind) -> Result<(Stop, bool)> {
        self.hidden_stops.check()?;
        let internal_breakpoints =
            run_waves_to::insert_internal_breakpoints(self.gdb, self.barriers.keys().copied(), &[Some(self.thread)]);
        lock(self.gdb, Locking::On);
        let stop = resume_thread(self.gdb, context, resume_kind).await;
        let internal_breakpoints: Vec<_> = internal_breakpoints.await.into_iter().flatten().collect();
        self.has_moved = true;
        let at_barrier = stop
            .as_ref()
            .is_ok_and(|stop| matches!(stop.reason, StopReason::Breakpoint(id) if internal_breakpoints.contains(&id)));
        run_waves_to::delete_internal_breakpoints(self.gdb, self.thread, internal_breakpoints);
        Ok((stop?, at_barrier))
    }

    /// Takes the workgroup across. Gives false if something else, such as a fault, stopped it.
    async fn cross(&mut self, passes_library: bool) -> Result<bool> {
        let waves = self.gdb.gather(|lookup| workgroup_of(lookup, self.thread)).await?;
        self.has_moved = true;
        self.companions = self.companions.max(waves.len() - 1);
        let landings: Vec<_> = self.barriers.values().copied().collect();
        let has_crossed = run_waves_to::run_workgroup_over_barrier(&self.hidden_stops, &waves, &landings).await?;
        if has_crossed && passes_library { self.return_from_library(&waves).await } else { Ok(has_crossed) }
    }

    /// Without optimisation, `__syncthreads` is a call. This brings the waves back to the lines that made it.
    async fn return_from_library(&self, waves: &[ThreadId]) -> Result<bool> {
        let returns = self.gdb.gather(|lookup| {
            let return_of = |&thread: &ThreadId| {
                lookup.frame(thread, 0).ok().filter(|frame| !frame.is_user_code())?;
                let stack = lookup.get(Backtrace { thread }).ok()?;
                let address = stack.get(library_frames(stack))?.address;
                (address != stack[0].address).then_some((thread, address))
            };
            Vec::from_iter(waves.iter().filter_map(return_of))
        });
        let (waves, mut addresses): (Vec<_>, Vec<_>) = returns.await.into_iter().unzip();
        addresses.dedup();
        Ok(waves.is_empty() || run_waves_to::run_workgroup_over_barrier(&self.hidden_stops, &waves, &addresses).await?)
    }

    async fn end(self) {
        self.hidden_stops.end(self.thread).await;
        if self.companions > 0 {
            let waves = if self.companions == 1 {
                "the other wave".into()
            } else {
                format!("the other {} waves", self.companions)
            };
            self.gdb.message(MessageKind::Notice, format!("Barrier: {waves} of the workgroup came along."));
        }
    }
}

/// The waves of this wave's workgroup, itself first.
fn workgroup_of(lookup: &Lookup, thread: ThreadId) -> Result<Vec<ThreadId>> {
    lookup.threads_listed()?;
    let key = lookup.thread(thread)?.workgroup();
    ensure!(
        key.is_some(),
        "this wave cannot pass the barrier alone, and its workgroup is unknown; use :lock to let every wave run, or start the program with HSA_ENABLE_DEBUG=1"
    );
    let siblings = lookup.target.threads.after(thread).filter(|other| other.workgroup() == key);
    let siblings = siblings.map(|sibling| {
        ensure!(sibling.fault.is_none(), "the barrier needs wave {}, which has faulted", sibling.label());
        Ok(sibling.id)
    });
    [Ok(thread)].into_iter().chain(siblings).collect()
}

async fn stack_of(gdb: &Debugger, thread: ThreadId) -> Result<Vec<Frame>> {
    let stack = gdb.gather(|lookup| lookup.get(Backtrace { thread }).cloned()).await?;
    ensure!(!stack.is_empty(), "the wave has no stack");
    Ok(stack)
}
