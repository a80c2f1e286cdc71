//! What GDB's asynchronous records change in the model, and where the focus goes at a stop.

use std::sync::Arc;

use super::target::ProcessOrigin;
use super::{ExitStatus, Fault, Scrollback, Target, Thread};
use crate::journal::{Focus, MessageKind};
use crate::protocol::*;

impl Target {
    pub(super) fn apply_async_record(&mut self, notice: AsyncRecord) {
        let now = self.ticks.now;
        match notice {
            AsyncRecord::Running(Some(thread)) if self.threads.is_announced(thread) => self.expected.running = false,
            AsyncRecord::Running(thread) => self.resumed(thread),
            // The end of a stepped wave has been taken for a stop already.
            AsyncRecord::Stopped(Stop { thread: None, reason: StopReason::Other(_), .. })
                if std::mem::take(&mut self.expected.bare_stop) => {}
            AsyncRecord::Stopped(stop) => self.stopped(stop),
            AsyncRecord::InferiorAdded(inferior) => drop(self.inferior_mut(inferior)),
            AsyncRecord::InferiorRemoved(inferior) => drop(self.inferiors.remove(&inferior)),
            AsyncRecord::ProcessStarted { inferior, pid } => {
                if !self.has_process() {
                    self.forget_children();
                }
                let inferior = self.inferior_mut(inferior);
                inferior.forget_process();
                inferior.unread_failures.clear();
                (inferior.pid, inferior.is_live, inferior.ending) = (pid, true, None);
                self.start_breakpoint_history();
                self.checks.forget_process();
                self.ticks.run = now;
                // `run` clears the counts with no notice. A fork, whose parent is running, and an attach do not.
                if self.threads.running() == 0 && !self.pending.awaits(|query| matches!(query, AnyQuery::Attach(_))) {
                    let counted = self.breakpoints.values_mut().filter(|breakpoint| breakpoint.hits > 0);
                    counted.for_each(|breakpoint| Arc::make_mut(breakpoint).hits = 0);
                }
            }
            AsyncRecord::ProcessEnded { inferior, code } => self.process_ended(inferior, code),
            AsyncRecord::ThreadCreated { thread, inferior } => {
                self.threads.create(thread, inferior);
                self.ticks.threads = now;
            }
            AsyncRecord::ThreadExited(id) => self.thread_exited(id),
            AsyncRecord::Selected(context) => {
                self.threads.track(context.thread);
                if let Some(thread) = self.threads.get(context.thread) {
                    let focus = self.focus_on(thread);
                    self.focus = Focus { frame: context.frame, lane: context.lane.or(focus.lane), ..focus };
                    self.selection_is_focus = true;
                    self.expected.seek_odd_wave = false;
                }
            }
            AsyncRecord::LibraryLoaded { inferior, id, gpu_uri, ranges } => {
                let inferior = self.inferior_mut(inferior.unwrap_or(self.focus.inferior));
                inferior.has_probe |= id.contains(PROBE_LIBRARY);
                inferior.has_python_library |= id.contains("/libpython3") || id.contains(".cpython-3");
                if super::unseen::is_gpu_runtime(&id) {
                    (inferior.uses_gpu_runtime, inferior.lacked_probe) = (true, !inferior.has_probe);
                }
                if let Some(uri) = gpu_uri {
                    inferior.code_objects.insert(id, super::inferior::CodeObject { uri, ranges });
                    inferior.has_had_gpu_code = true;
                    self.threads.user_callers = Arc::default();
                }
                self.ticks.code = now;
            }
            AsyncRecord::LibraryUnloaded { inferior, id } => {
                let inferior = self.inferior_mut(inferior.unwrap_or(self.focus.inferior));
                inferior.code_objects.remove(&id);
                inferior.listings.clear();
                self.ticks.code = now;
            }
            AsyncRecord::BreakpointChanged(breakpoint) => self.breakpoint_changed(breakpoint),
            AsyncRecord::BreakpointDeleted(id) => drop(self.breakpoints.remove(&id)),
            AsyncRecord::SettingChanged { name, value } => self.setting_changed(&name, value),
            AsyncRecord::MemoryChanged => self.ticks.write = now,
        }
    }

    pub(super) fn apply_console_event(&mut self, remark: ConsoleEvent) {
        match remark {
            ConsoleEvent::ImpreciseFault => self.expected.fault_is_imprecise = true,
            ConsoleEvent::Forked => self.has_forked = true,
            ConsoleEvent::Executed { pid } => {
                // Only this unloads the probe. GDB 18 tells of an ended inferior's libraries under another's name.
                for inferior in self.inferiors.values_mut().filter(|it| it.pid == Some(pid)).map(Arc::make_mut) {
                    (inferior.has_executed, inferior.has_probe) = (true, false);
                }
            }
            ConsoleEvent::Warning(warning) => self.warn(warning),
            ConsoleEvent::CoreSignal(signal) if self.origin == ProcessOrigin::Core => {
                self.expected.core_signal = Some(signal)
            }
            ConsoleEvent::CoreSignal(_) => {}
            // A core file does not say whether precise memory was on, and the runtime's never had it.
            ConsoleEvent::CoreWave { thread, signal } => self.threads.update(thread, |thread| {
                thread.fault = Some(Arc::new(Fault { signal, imprecise: true, reported: true, is_ahead: false }))
            }),
        }
    }

    /// `^running`, then `^error` and no `*stopped`: a breakpoint could not be inserted.
    pub(super) fn resume_failed(&mut self, message: String, console: &mut Scrollback) {
        // `Couldn't get registers: No such process.` GDB 18.1 resumes threads one by one, and the first has ended the
        // process. Its exit is reported next.
        if message.ends_with("No such process.") {
            return;
        }
        console.push_lines(MessageKind::Error, &message);
        // In non-stop mode the next list tells which threads do run.
        self.stopped(Stop::without_thread(StopReason::Other(message)));
    }

    /// Shows one of the hidden stops, if there were any: the first event, or else the last stop.
    pub(super) fn show_hidden_stop(&mut self, subject: Option<ThreadId>, console: &mut Scrollback) {
        let Some(since) = self.hiding.end() else { return };
        let event = self.hiding.take_event();
        // In non-stop mode, the last stop may be any other thread's.
        let own = || self.threads.get(subject.filter(|_| self.non_stop)?)?.stop.as_deref().cloned();
        let Some(mut stop) = event.or_else(own).or_else(|| self.raw_stop.clone()) else { return };
        let is_ours = matches!(stop.reason, StopReason::Breakpoint(id) if !self.breakpoints.contains_key(&id));
        match subject.and_then(|id| self.threads.get(id)) {
            _ if since == self.raw_stops => return,
            Some(thread)
                if is_ours
                    || matches!(stop.reason, StopReason::Other(_) | StopReason::Finished { .. })
                        && stop.thread != subject =>
            {
                stop = Stop {
                    thread: subject,
                    lane: self.focus.lane,
                    frame: thread.frame.clone(),
                    ..Stop::without_thread(StopReason::Stepped)
                };
            }
            _ => console.write(MessageKind::Plain, &self.hiding.take_text()),
        }
        self.show_stop(stop);
        self.selection_is_focus = false;
    }

    /// When the only wave that runs ends, ROCgdb may send a bare `*stopped`; GDB 18.1 with `mi-async on` sends only
    /// `=thread-exited,id="3",group-id="i1"`. So this is the stop.
    pub(super) fn thread_exited(&mut self, id: ThreadId) {
        self.ticks.threads = self.ticks.now;
        let Some(wave) = self.threads.remove(id).filter(|thread| thread.running) else { return };
        // If the host ran too and has gone, the process is ending, whatever threads it has started meanwhile.
        let ran_alone = self.threads.running() == 0 && !self.expected.all_are_running;
        let is_over = if self.non_stop { self.expected.stepping == Some(id) } else { ran_alone };
        let was_wave = wave.is_wave() || (self.focus.thread == Some(id) && self.focus.lane.is_some());
        if is_over && was_wave && self.threads.of(wave.inferior).next().is_some() {
            self.stop_at_end_of(&wave);
        } else if was_wave && self.expected.stepping == Some(id) {
            self.expected.lost_step = Some(wave);
        }
    }

    pub(super) fn stop_at_end_of(&mut self, wave: &Thread) {
        (self.expected.ended_wave, self.expected.bare_stop) = (Some(wave.id), true);
        self.stopped(Stop { only: Some(Vec::new()), ..Stop::without_thread(StopReason::WaveEnded(wave.label())) });
    }

    fn resumed(&mut self, id: Option<ThreadId>) {
        self.expected.running = false;
        self.checks.moved();
        let now = self.ticks.now;
        let run = |thread: &mut Thread| {
            (thread.running, thread.moved_at) = (true, now);
            (thread.frame, thread.fault, thread.hit_lanes) = (None, None, None);
            (thread.fault_flags_read, thread.stop) = (false, None);
        };
        // A wave is announced as running when it is found, even in the middle of a list in all-stop mode.
        let is_new = |thread: &&Thread| thread.moved_at == 0 && thread.frame.is_none();
        if let Some(&Thread { id, inferior, .. }) = id.and_then(|id| self.threads.get(id)).filter(is_new) {
            let is_first = self.threads.of(inferior).next().is_some_and(|first| first.id == id);
            if self.non_stop || self.expected.all_are_running || is_first {
                self.threads.update(id, run);
            }
            if !is_first {
                return;
            }
        }
        let leaves_stop = !self.non_stop
            || id.is_none()
            || self.stop.as_ref().is_some_and(|stop| stop.thread == id || stop.thread.is_none());
        match id {
            Some(id) => self.threads.update(id, run),
            None => self.threads.update_all(run),
        }
        self.ticks.resume = now;
        (self.expected.ended_wave, self.expected.bare_stop) = (None, false);
        self.hiding.forget_event_of(id);
        self.expected.all_are_running |= id.is_none();
        if leaves_stop {
            self.stop = None;
            self.expected.seek_odd_wave = false;
        }
        self.resumes += 1;
    }

    fn stopped(&mut self, mut stop: Stop) {
        self.checks.moved();
        let now = self.ticks.now;
        self.ticks.resume = now;
        (self.expected.all_are_running, self.expected.lost_step) = (false, None);
        let halt = |thread: &mut Thread| {
            if thread.running || thread.moved_at == 0 {
                (thread.running, thread.moved_at) = (false, now);
            }
        };
        stop.thread.inspect(|&id| self.threads.track(id));
        let is_bare = stop.thread.is_none() && stop.reason == StopReason::Other(String::new());
        match &stop.only {
            Some(threads) => threads.iter().for_each(|&id| self.threads.update(id, halt)),
            None if self.non_stop && (stop.ends_process() || is_bare) => {}
            // One wave of thousands was stepped. It is marked below.
            None if self.threads.runs_alone(stop.thread) => {}
            None => self.threads.update_all(halt),
        }
        match &stop.reason {
            StopReason::Other(reason)
                if reason.is_empty() && self.origin == ProcessOrigin::Attached && self.stops == 0 =>
            {
                stop.reason = StopReason::Attached
            }
            StopReason::Terminated(signal) => {
                if let Some(inferior) = self.expected.last_ended {
                    self.inferior_mut(inferior).ending = Some(ExitStatus::Terminated(signal.clone()));
                }
            }
            _ => {}
        }
        let imprecise = std::mem::take(&mut self.expected.fault_is_imprecise);
        if let Some(id) = stop.thread {
            let fault = self.fault_of(&stop, imprecise);
            let is_on_gpu = fault.is_some() && stop.frame.as_ref().is_some_and(|frame| frame.on_gpu());
            if let Some(inferior) = self.threads.get(id).filter(|_| is_on_gpu).map(|wave| wave.inferior) {
                self.inferior_mut(inferior).has_had_wave_fault = true;
            }
            self.threads.update(id, |thread| {
                (thread.running, thread.moved_at, thread.stop) = (false, now, Some(Arc::new(stop.clone())));
                (thread.frame, thread.fault, thread.hit_lanes) = (stop.frame.clone(), fault, stop.hit_lanes);
            });
        }
        self.breakpoint_history.stopped(&stop);
        self.raw_stops += 1;
        self.raw_stop = Some(stop.clone());
        if stop.reason == StopReason::Attached && self.process.as_ref().is_some_and(|process| process.was_held) {
            // The process only waited for its debugger, and is about to go on.
            if let Some(thread) = stop.thread.and_then(|id| self.threads.get(id)) {
                self.focus = self.focus_on(thread);
            }
        } else if !self.hides_stops() {
            self.show_stop(stop);
        } else {
            self.hiding.hide(stop);
        }
    }

    /// Turns the hidden stop at one of our breakpoints into the stop of the fault that is about to happen.
    pub(super) fn fault_ahead(&mut self, id: ThreadId) {
        let signal = Signal { name: "SIGSEGV".into(), meaning: "Segmentation fault".into() };
        let frame = self.threads.get(id).and_then(|thread| thread.frame.clone());
        let stop = Stop { thread: Some(id), frame, ..Stop::without_thread(StopReason::Signal(signal.clone())) };
        self.threads.update(id, |thread| {
            thread.fault = Some(Arc::new(Fault { signal, imprecise: false, reported: true, is_ahead: true }));
            (thread.stop, thread.hit_lanes) = (Some(Arc::new(stop.clone())), None);
        });
        self.hiding.take_text();
        self.raw_stop = Some(stop);
    }

    pub(super) fn fault_of(&mut self, stop: &Stop, imprecise: bool) -> Option<Arc<Fault>> {
        let StopReason::Signal(signal) = &stop.reason else { return None };
        let inferior = self.inferior(self.threads.get(stop.thread?)?.inferior)?;
        let predates_switch =
            stop.frame.as_ref().is_some_and(|frame| inferior.places_at_switch.contains(&frame.address));
        signal.is_fault().then(|| {
            Arc::new(Fault {
                signal: signal.clone(),
                imprecise: imprecise || predates_switch,
                reported: true,
                is_ahead: false,
            })
        })
    }

    pub(super) fn show_stop(&mut self, stop: Stop) {
        if stop.reason == StopReason::Check {
            return self.begin_check();
        }
        self.stops += 1;
        let stopped = stop.thread.and_then(|id| self.threads.get(id));
        // In non-stop mode, other threads' stops must not pull the focus away from what is being read.
        let is_held = self.non_stop
            && self.focused_thread().is_some_and(|focused| {
                let outranks = stopped.is_some_and(|thread| thread.fault.is_some() && focused.fault.is_none());
                !focused.running && stop.thread != Some(focused.id) && !outranks && self.stop.is_some()
            });
        if is_held {
            return;
        }
        let next_focus = || {
            let ended = self.expected.ended_wave?;
            let others = || self.threads.after(ended).filter(|thread| !thread.running);
            others().find(|thread| thread.is_wave()).or_else(|| others().next())
        };
        if let Some(thread) = stopped.or_else(next_focus) {
            let focus = self.focus_on(thread);
            let keeps_lane = self.focus.thread == Some(thread.id) && stop.reason == StopReason::Stepped;
            // A step into an inlined call moves no register, and GDB then keeps an outer frame selected.
            let was_innermost = self.selection_is_focus && self.focus.frame == 0;
            self.focus = Focus { lane: if keeps_lane { focus.lane } else { stop.lane.or(focus.lane) }, ..focus };
            self.selection_is_focus = was_innermost
                && !self.non_stop
                && stop.thread.is_some()
                && (stop.lane == self.focus.lane || !self.capabilities().lanes);
        }
        self.expected.seek_odd_wave = match &stop.reason {
            StopReason::Signal(signal) => signal.is_interrupt() && self.focus.lane.is_none(),
            reason => *reason == StopReason::Attached,
        };
        self.stop = Some(stop);
    }

    fn process_ended(&mut self, id: InferiorId, code: Option<i32>) {
        if id == InferiorId::FIRST {
            self.threads.forget_announced(0..u32::MAX);
        }
        let leftovers: Vec<_> = self.threads.of(id).map(|thread| thread.id).collect();
        leftovers.into_iter().for_each(|thread| drop(self.threads.remove(thread)));
        let inferior = self.inferior_mut(id);
        inferior.forget_process();
        (inferior.pid, inferior.is_live, inferior.ending) =
            (None, false, Some(code.map_or(ExitStatus::Released, ExitStatus::Exited)));
        if self.focus.inferior == id {
            (self.expected.all_are_running, self.expected.bare_stop) = (false, false);
            self.hiding.forget_event_of(None);
            (self.focus, self.stop, self.expected.ended_wave) = (Focus::on_inferior(id), None, None);
        }
        self.expected.last_ended = Some(id);
        self.ticks.run = self.ticks.now;
        self.resumes += 1;
    }

    fn setting_changed(&mut self, name: &str, value: String) {
        self.ticks.write = self.ticks.now;
        match name {
            "scheduler-locking" => {
                self.chosen_locking = Locking::parse(&value);
                self.locking = self.chosen_locking.unwrap_or_default();
            }
            "non-stop" => self.non_stop = value == "on",
            "print frame-arguments" => self.info.frame_arguments = value,
            "amdgpu precise-memory" => {
                for (inferior, address) in self.threads.wave_groups().clone().at_address.keys() {
                    self.inferior_mut(*inferior).places_at_switch.push(*address);
                }
            }
            _ => {}
        }
    }
}
