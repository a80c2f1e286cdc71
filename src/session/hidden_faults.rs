//! Faults that GDB reports as hits of a breakpoint.
//!
//! Before ROCm 10.2, `handle_inferior_event` turns a wave's SIGSEGV or SIGILL into SIGTRAP if a breakpoint lies at its
//! PC, and the next resume drops the fault. A late fault surfaces at a wait or a barrier, where breakpoints often are.

use std::sync::Arc;

use super::{Lookup, Target, Thread};
use crate::protocol::*;

impl Thread {
    fn is_at_reported_breakpoint(&self) -> bool {
        let is_hit = |stop: &Arc<Stop>| matches!(stop.reason, StopReason::Breakpoint(_) | StopReason::Finished { .. });
        self.stop.as_ref().is_some_and(is_hit) && self.is_wave()
    }

    /// The signal of a fault that GDB took for a hit, and so will not pass on.
    pub fn hidden_signal(&self) -> Option<&Signal> {
        self.fault
            .as_ref()
            .filter(|fault| self.is_at_reported_breakpoint() && !fault.is_finding())
            .map(|fault| &fault.signal)
    }
}

impl Lookup<'_> {
    /// Asks for the flags of those of these waves that have reported a breakpoint.
    pub fn check_hits(&self, waves: impl IntoIterator<Item = ThreadId>) {
        for wave in waves.into_iter().filter_map(|id| self.target.threads.get(id)) {
            if wave.is_at_reported_breakpoint() && wave.has_unread_fault_flags() {
                self.get(FaultAtBreakpoint { wave: wave.id }).ok();
            }
        }
    }
}

impl Target {
    /// Makes the wave's hit the fault that it was. The flags were asked for at the tick `asked`.
    pub(super) fn reveal_fault(&mut self, id: ThreadId, signal: &Signal, asked: u64) {
        let is_unchanged = |wave: &&Thread| wave.moved_at <= asked && wave.fault.is_none();
        let Some(wave) = self.threads.get(id).filter(is_unchanged) else { return };
        let (inferior, Some(hit)) = (wave.inferior, wave.stop.as_deref()) else { return };
        let stop = Stop { reason: StopReason::Signal(signal.clone()), hit_lanes: None, ..hit.clone() };
        let fault = self.fault_of(&stop, false);
        self.threads.update(id, |wave| (wave.fault, wave.hit_lanes) = (fault, None));
        self.inferior_mut(inferior).has_had_wave_fault = true;
        if self.raw_stop.as_ref().is_some_and(|latest| latest.thread == Some(id)) {
            self.raw_stop = Some(stop.clone());
        }
        if self.hides_stops() {
            self.hiding.add_event(stop);
        } else {
            self.show_stop(stop);
        }
    }
}
