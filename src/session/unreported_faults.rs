//! Faults that GDB has yet to report. In all-stop mode it tells of one wave at each stop, though thousands have faulted.

use std::sync::Arc;

use itertools::Itertools;

use super::{Fault, Lookup, Target, Thread};
use crate::isa::FAULT_FLAG_REGISTERS;
use crate::protocol::*;

/// Few enough that a command of the user's waits under a tenth of a second.
const BATCH: usize = 512;

impl Lookup<'_> {
    /// Succeeds once every stopped wave that has faulted is marked so. It asks for one batch of waves at a time.
    pub fn fault_flags_read(&self) -> Fact<()> {
        self.threads_listed()?;
        let target = self.target;
        if target.waves_with_unread_fault_flags() == 0 {
            return Ok(());
        }
        let waves = || target.threads.iter().filter(|thread| thread.has_unread_fault_flags());
        let Some(first) = waves().next() else { return Ok(()) };
        let is_alike = |thread: &&Thread| architecture(thread) == architecture(first);
        let example = target.threads.iter().find(is_alike).unwrap_or(first);
        // Registers have one number in a whole architecture.
        let mut registers = self.get(RegisterNames { thread: example.id })?.iter();
        let register = registers.find(|register| FAULT_FLAG_REGISTERS.contains(&&*register.name));
        let register = register.ok_or(Unavailable::because("these waves have no register of exception flags"))?.number;
        let batch: Vec<_> = waves().filter(is_alike).take(BATCH).collect();
        let places = batch.iter().filter_map(|thread| Some((thread.id, thread.frame.as_ref()?.address)));
        self.get(ReadFaultFlags {
            register,
            waves: batch.iter().map(|thread| thread.id).collect(),
            places: places.unique_by(|&(_, address)| address).collect(),
        })
        .map(drop)
    }
}

fn architecture(thread: &Thread) -> Option<&str> {
    thread.frame.as_ref()?.gpu_architecture.as_deref()
}

impl Target {
    /// Whether any thread is known to have faulted.
    pub fn has_fault(&self) -> bool {
        self.threads.iter().any(|thread| thread.fault.is_some())
    }

    /// How many stopped waves may hold a fault that GDB has not reported. Non-stop mode and core files report all.
    pub fn waves_with_unread_fault_flags(&self) -> usize {
        if self.non_stop || self.origin == super::ProcessOrigin::Core {
            0
        } else {
            self.threads.with_unread_fault_flags()
        }
    }

    pub(super) fn mark_faults(&mut self, query: &ReadFaultFlags, found: &FaultFlags) {
        let reported = self.threads.iter().filter_map(|thread| Some((thread.frame.as_ref()?, thread.fault.as_ref()?)));
        let reported: Vec<_> = reported.filter(|(_, fault)| fault.reported).collect();
        let imprecise = reported.iter().any(|(_, fault)| fault.imprecise);
        let abort = Signal { name: "SIGABRT".into(), meaning: "Aborted".into() };
        // Where a trap leaves the PC past itself, only the reported wave shows the place.
        let aborted = reported.iter().filter(|(_, fault)| fault.signal.name == abort.name);
        let traps: Vec<_> = aborted.map(|(frame, _)| frame.address).chain(found.traps.iter().copied()).collect();
        let mut faults = found.faults.iter().peekable();
        for &id in &query.waves {
            let flagged = faults.next_if(|(wave, _)| *wave == id).map(|(_, signal)| signal);
            let Some((inferior, address)) =
                self.threads.get(id).and_then(|thread| Some((thread.inferior, thread.frame.as_ref()?.address)))
            else {
                continue;
            };
            let imprecise =
                imprecise || self.inferior(inferior).is_some_and(|it| it.places_at_switch.contains(&address));
            let signal = flagged.or(traps.contains(&address).then_some(&abort));
            let fault = signal
                .map(|signal| Arc::new(Fault { signal: signal.clone(), imprecise, reported: false, is_ahead: false }));
            self.threads
                .update(id, |thread| (thread.fault_flags_read, thread.fault) = (true, thread.fault.take().or(fault)));
        }
    }
}
