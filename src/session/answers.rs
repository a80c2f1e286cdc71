//! What the answer to each query changes in the model.

use std::sync::Arc;

use super::pending_queries::{LazyAnswer, is_command, lazy};
use super::target::ProcessOrigin;
use super::{Fault, Target};
use crate::journal::Focus;
use crate::protocol::*;

impl Target {
    /// What must be known before the notices that a command brings.
    pub(super) fn apply_sent_query(&mut self, query: &AnyQuery) {
        self.steps_instructions &= match query {
            AnyQuery::Run(_) => false,
            AnyQuery::Resume(Resume { resume_kind: ResumeKind::Continue | ResumeKind::ContinueAll, .. }) => {
                self.hides_stops()
            }
            AnyQuery::Console(console) => !console.lines.first().is_some_and(|line| line.ends_with('&')),
            _ => true,
        };
        match query {
            AnyQuery::Configure(configure) => self.non_stop = configure.non_stop,
            AnyQuery::Attach(_) => self.origin = ProcessOrigin::Attached,
            AnyQuery::OpenCore(_) => self.origin = ProcessOrigin::Core,
            // The user has chosen another program, whose name is not known.
            AnyQuery::Console(console) if console.lines.first().is_some_and(|line| line.starts_with("file ")) => {
                self.inferior_mut(self.focus.inferior).program = None;
            }
            AnyQuery::Console(console) if !self.has_process() => {
                match console.lines.first().and_then(|line| line.split_whitespace().next()) {
                    Some(word) if word.len() >= 2 && "attach".starts_with(word) => {
                        self.origin = ProcessOrigin::Attached
                    }
                    Some("r" | "ru" | "run" | "start" | "starti") => self.origin = ProcessOrigin::Launched,
                    _ => {}
                }
            }
            AnyQuery::Run(_) => self.origin = ProcessOrigin::Launched,
            AnyQuery::Resume(resume @ Resume { context, resume_kind }) => {
                self.follow_resume(resume);
                self.expected.stepping =
                    Some(context.thread).filter(|_| *resume_kind != ResumeKind::Continue || self.hides_stops());
            }
            AnyQuery::SetLocking(SetLocking(locking)) => self.locking = *locking,
            _ => {}
        }
    }

    pub(super) fn apply_answer(&mut self, query: &AnyQuery, answer: &LazyAnswer, clock: u64) {
        let refusal = || if let Err(Unavailable::Refused(why)) = &***answer { &**why } else { "" };
        if matches!(query, AnyQuery::ProtectPipes(_)) {
            self.lacks_python = refusal().contains("Python scripting is not supported");
        }
        self.learn(query, answer, clock);
        // A step needs these to find barriers, and they are quick. So one that ctrl-c cut short is asked again.
        let is_for_steps =
            matches!(query, AnyQuery::MeasureFunction(_) | AnyQuery::Disassemble(_) | AnyQuery::Backtrace(_));
        match query.scope() {
            _ if is_for_steps && refusal() == "Quit" => {}
            Scope::Once => {}
            Scope::Write => self.ticks.write = self.ticks.now,
            // The threads have taken what the list says.
            _ if matches!(query, AnyQuery::ListThreads(_)) && answer.is_ok() => {
                self.keep(query.clone(), lazy(|| Ok(Arc::new(ThreadList::default()))), clock)
            }
            _ => self.keep(query.clone(), answer.clone(), clock),
        }
    }

    /// A refusal changes nothing. An answer that changes nothing is left unread.
    fn learn(&mut self, query: &AnyQuery, answer: &LazyAnswer, clock: u64) -> Option<()> {
        let answer = || Fact::as_ref(answer).ok();
        if is_command(query) {
            answer()?;
        }
        match query {
            // An init file's own setting is announced after this was sent.
            AnyQuery::Configure(configure) => self.non_stop = configure.non_stop,
            AnyQuery::DetectCapabilities(probe) => self.info = downcast(probe, answer()?).clone(),
            AnyQuery::LoadProgram(load) => {
                let inferior = self.inferior_mut(load.inferior);
                (inferior.program, inferior.has_executed) = (Some(load.path.clone()), false);
                self.ticks.code = self.ticks.now;
            }
            AnyQuery::MainSource(main) => self.main_source = Some(downcast(main, answer()?).clone()),
            AnyQuery::OpenCore(_) => self.core_opened(),
            AnyQuery::Select(_) => self.selection_is_focus = *query == self.selection().into(),
            AnyQuery::CurrentInferior(current) => self.follow_inferior(*downcast(current, answer()?)),
            AnyQuery::ListThreads(list) => self.place_threads(downcast(list, answer()?), clock),
            AnyQuery::CountWaves(count) => {
                downcast(count, answer()?).iter().for_each(|it| self.threads.track(it.example))
            }
            AnyQuery::FindWaves(find) => downcast(find, answer()?).iter().for_each(|&wave| self.threads.track(wave)),
            AnyQuery::RemoveInferior(remove) => drop(self.inferiors.remove(&remove.inferior)),
            AnyQuery::Backtrace(backtrace) => {
                let stack = downcast(backtrace, answer()?);
                self.correct_place(backtrace.thread, stack.first());
                self.threads.learn_user_caller(backtrace.thread, stack);
            }
            AnyQuery::Disassemble(disassemble) => {
                let (inferior, listing) =
                    (self.threads.get(disassemble.thread)?.inferior, downcast(disassemble, answer()?));
                self.inferior_mut(inferior).keep_listing(listing.clone());
            }
            AnyQuery::InsertBreakpoint(insert) => {
                let breakpoint = downcast(insert, answer()?);
                if insert.internal {
                    self.internal_breakpoints.insert(breakpoint.id);
                }
                self.breakpoint_changed(breakpoint.clone());
            }
            AnyQuery::WatchBytes(watch) => _ = self.internal_breakpoints.insert(*downcast(watch, answer()?)),
            AnyQuery::ReadFaultFlags(examine) => self.mark_faults(examine, downcast(examine, answer()?)),
            AnyQuery::FaultAtBreakpoint(check) => {
                self.reveal_fault(check.wave, downcast(check, answer()?).as_ref()?, clock)
            }
            AnyQuery::TrackAllocations(_) => self.tracks_allocations = true,
            AnyQuery::ChangeBreakpoints(changes) => self.change_breakpoints(changes),
            AnyQuery::ListBreakpoints(list) => {
                let listed = downcast(list, answer()?);
                self.breakpoints.clear();
                listed.iter().for_each(|breakpoint| self.breakpoint_changed(breakpoint.clone()));
            }
            _ => {}
        }
        Some(())
    }

    /// The command that makes GDB's selection the focus.
    pub fn selection(&self) -> Select {
        self.focused_thread().and(self.focus.context()).map_or(Select::Inferior(self.focus.inferior), Select::Thread)
    }

    /// GDB announces `inferior N` only if that inferior has a thread.
    fn follow_inferior(&mut self, current: InferiorId) {
        if self.selection_is_focus && current != self.focus.inferior {
            self.focus = Focus::on_inferior(current);
        }
    }

    /// Notices can come between the list and the end of its query, and are then the newer word. It began at `asked`.
    fn place_threads(&mut self, list: &ThreadList, asked: u64) {
        let may_have_ended = self.ticks.threads > asked || self.ticks.run > asked;
        let has_moved = self.ticks.resume > asked;
        for listed in &list.threads {
            self.threads.track(listed.id);
            if self.threads.get(listed.id).is_none() {
                if may_have_ended {
                    continue;
                }
                self.threads.create(listed.id, self.focus.inferior);
            }
            self.threads.update(listed.id, |thread| {
                (thread.identity, thread.name) = (Some(listed.identity.clone()), listed.name.clone());
                if !has_moved || thread.moved_at <= asked || thread.running == listed.running {
                    let known = thread.frame.take().filter(|_| !listed.running);
                    (thread.running, thread.frame) = (listed.running, listed.frame.clone().or(known));
                }
                thread.moved_at = thread.moved_at.max(1);
            });
        }
        if let Some(wave) = self.expected.lost_step.take_if(|_| self.threads.running() == 0 && self.threads.len() > 0) {
            self.stop_at_end_of(&wave);
        }
        if self.hides_stops() {
            return;
        }
        let odd_wave =
            std::mem::take(&mut self.expected.seek_odd_wave).then(|| self.threads.wave_groups().odd_wave()).flatten();
        let lacks_thread = self.focused_thread().is_none()
            && self.inferior(self.focus.inferior).is_some_and(|inferior| inferior.is_live);
        let fallback = || {
            list.current
                .filter(|&id| self.threads.get(id).is_some())
                .or_else(|| self.threads.of(self.focus.inferior).next().map(|thread| thread.id))
        };
        if let Some(thread) = odd_wave.or_else(|| lacks_thread.then(fallback)?).and_then(|id| self.threads.get(id)) {
            self.focus = self.focus_on(thread);
            self.selection_is_focus = false;
        }
        if self.origin == ProcessOrigin::Core {
            self.assign_core_signal(list.current);
        }
    }

    /// `jump`, `return` and `set $pc` move a thread without a stop.
    fn correct_place(&mut self, id: ThreadId, innermost: Option<&Frame>) {
        if let Some(frame) = innermost
            && self.threads.get(id).is_some_and(|thread| !thread.running && thread.frame.as_deref() != Some(frame))
        {
            self.threads.update(id, |thread| thread.frame = Some(Arc::new(frame.clone())));
        }
    }

    /// No `*stopped` follows a core file.
    fn core_opened(&mut self) {
        let faulted_wave = self.threads.iter().rfind(|thread| thread.fault.is_some());
        let signal = faulted_wave
            .and_then(|thread| Some(thread.fault.as_ref()?.signal.clone()))
            .or_else(|| self.expected.core_signal.clone());
        self.stop = Some(Stop::without_thread(signal.map_or(StopReason::Attached, StopReason::Signal)));
        self.expected.seek_odd_wave = true;
        self.stops += 1;
    }

    /// A core's own signal is that of the thread which GDB selects, unless a wave brought the process down.
    fn assign_core_signal(&mut self, selected: Option<ThreadId>) {
        if let (Some(signal), Some(id)) = (self.expected.core_signal.take().filter(Signal::is_fault), selected)
            && !self.has_fault()
        {
            self.threads.update(id, |thread| {
                thread.fault = Some(Arc::new(Fault { signal, imprecise: true, reported: true, is_ahead: false }))
            });
        }
    }

    pub(super) fn breakpoint_changed(&mut self, breakpoint: Breakpoint) {
        if !self.internal_breakpoints.contains(&breakpoint.id) {
            let breakpoint = self.track_breakpoint(breakpoint);
            self.breakpoints.insert(breakpoint.id, Arc::new(breakpoint));
        }
    }

    /// MI commands raise no notice for their own change.
    fn change_breakpoints(&mut self, changes: &ChangeBreakpoints) {
        for id in &changes.ids {
            match (&changes.change, self.breakpoints.get_mut(id).map(Arc::make_mut)) {
                (Change::Delete, _) => {
                    self.breakpoints.remove(id);
                    self.internal_breakpoints.remove(id);
                }
                (Change::Enable, Some(breakpoint)) => breakpoint.enabled = true,
                (Change::Disable, Some(breakpoint)) => breakpoint.enabled = false,
                (Change::Condition(condition), Some(breakpoint)) => {
                    self.breakpoint_history.condition_changed(*id);
                    let typed = self.breakpoint_history.as_typed(condition);
                    breakpoint.condition = Some(typed).filter(|text| !text.is_empty())
                }
                (_, None) => {}
            }
        }
    }
}
