//! The HIP calls that the probe has noted in a process: its launches, copies and allocations, and who made them.

mod launch_of_wave;

pub use launch_of_wave::{WaveLaunch, launches_of, launches_on_gpu, launches_wait};

use super::{known, known_if_asked, python_stack, user_code};
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// The probe of one process, at a stop.
#[derive(Clone, Copy)]
pub struct Probe<'l, 'a> {
    lookup: &'l Lookup<'a>,
    thread: ThreadId,
    pub state: &'a ProbeState,
}

impl<'l, 'a> Probe<'l, 'a> {
    /// `None` if the process has not loaded it.
    pub fn of(lookup: &'l Lookup<'a>, inferior: InferiorId) -> Fact<Option<Self>> {
        let Some(thread) = probe_thread(lookup, inferior) else { return Ok(None) };
        Ok(Some(Self { lookup, thread, state: lookup.get(ReadProbe { thread })? }))
    }

    /// Like [`Self::of`], but it does without a probe that cannot be read.
    pub fn if_readable(lookup: &'l Lookup<'a>, inferior: InferiorId) -> Fact<Option<Self>> {
        Ok(known(Self::of(lookup, inferior))?.flatten())
    }

    /// `None` for a call that was being overwritten when the process stopped.
    pub fn call(&self, number: u64) -> Fact<Option<&'a HipCall>> {
        Ok(self.lookup.get(self.state.page_of(self.thread, number))?.iter().find(|call| call.number == number))
    }

    /// Newest first. It ends after the first error.
    pub fn calls(&self) -> impl Iterator<Item = Fact<&'a HipCall>> + use<'l, 'a> {
        let (lookup, mut pages) = (self.lookup, self.state.pages(self.thread));
        let (mut pages_read, mut has_failed) = (0, false);
        let next_page = move || {
            let page = lookup.get(pages.next().filter(|_| !has_failed)?);
            has_failed = page.is_err();
            // A walk that has come this far may go as far again, which then takes one round and not many.
            pages.clone().take(if has_failed { pages_read } else { 0 }).for_each(|page| drop(lookup.get(page)));
            pages_read += 1;
            Some(page)
        };
        std::iter::from_fn(next_page).flat_map(|page| {
            let calls = page.clone().into_iter().flat_map(|calls| calls.iter().rev().map(Ok));
            calls.chain(page.err().map(Err))
        })
    }

    /// `hipMemcpy`.
    pub fn function(&self, call: &HipCall) -> Fact<&'a str> {
        let names = self.lookup.get(ReadProbeText { thread: self.thread, text: self.state.functions })?;
        Ok(function_name(names, call.function))
    }

    /// As GDB names it, with its parameters. `None` if the launch was of no kernel that the probe knows.
    pub fn kernel(&self, launch: &KernelLaunch) -> Fact<Option<&'a str>> {
        let Some(name) = self.kernel_symbol(launch)? else { return Ok(None) };
        if !name.starts_with("_Z") {
            return Ok(Some(name));
        }
        Ok(Some(known(self.lookup.get(Demangle { name: name.into() }))?.map_or(name, String::as_str)))
    }

    /// Its mangled name.
    pub fn kernel_symbol(&self, launch: &KernelLaunch) -> Fact<Option<&'a str>> {
        let name = launch.kernel.map(|text| self.lookup.get(ReadProbeText { thread: self.thread, text }));
        Ok(name.transpose()?.map(String::as_str))
    }

    /// The program's own line among some callers.
    pub fn place(&self, callers: &Callers) -> Fact<Option<CodePlace>> {
        Ok(user_places(self.lookup, Some(self.thread), callers, 1)?.pop())
    }

    /// The program's own line that made a call. A line of Python is known only while the call is under way.
    pub fn place_of(&self, call: &HipCall) -> Fact<Option<CodePlace>> {
        let place = self.place(&call.callers)?;
        if place.is_some() || call.result != HipResult::Pending {
            return Ok(place);
        }
        let caller = self.lookup.target.threads.iter().find(|thread| thread.linux_id() == Some(call.thread));
        caller.map_or(Ok(None), |caller| python_stack::place(self.lookup, caller))
    }

    pub fn named(&self, call: &HipCall) -> Fact<NamedLaunch> {
        let launch = call.kernel_launch();
        let kernel = known_if_asked(launch.map(|launch| self.kernel(launch)));
        let (function, place) = (known(self.function(call)), self.place_of(call));
        Ok(NamedLaunch {
            number: call.launch_number(),
            call: function?.unwrap_or("HIP").into(),
            kernel: kernel?.flatten().map(str::to_owned),
            grid: launch.map(|launch| launch.grid),
            block: launch.map(|launch| launch.block),
            shared: launch.map_or(0, |launch| launch.shared),
            stream: call.stream,
            place: place?,
            error: if let HipResult::Failed { error, .. } = call.result { Some(error) } else { None },
        })
    }

    /// Fetches the latest calls, so that a recording can list them.
    pub fn prefetch(&self, count: usize) {
        for call in self.calls().take(count).flatten() {
            self.function(call).ok();
            self.place_of(call).ok();
            call.kernel_launch().map(|launch| self.kernel(launch));
        }
    }
}

/// A process's allocations. For a wave, they are as they were for its launch. `None` if none were noted.
///
/// Memory can be in use and in none of them: that of `__device__` variables, of the runtime, and from HSA's own calls.
pub fn allocations<'a>(lookup: &Lookup<'a>, thread: &Thread) -> Fact<Option<&'a Allocations>> {
    if lookup.target.tracks_allocations {
        return known(lookup.get(ListAllocations { inferior: thread.inferior }));
    }
    let Some(probe) = Probe::if_readable(lookup, thread.inferior)? else { return Ok(None) };
    let seen_by = launches_of(lookup, thread)?.last().map(|launch| launch.number);
    known_if_asked(probe.state.allocations(probe.thread, seen_by).map(|query| lookup.get(query)))
}

pub fn are_allocations_tracked(lookup: &Lookup, inferior: InferiorId) -> bool {
    lookup.target.tracks_allocations || probe_thread(lookup, inferior).is_some()
}

/// An allocation with the program's own lines that made and freed it. There are two of each, since programs often
/// allocate through a helper.
pub fn with_places(lookup: &Lookup, inferior: InferiorId, allocation: &Allocation) -> Fact<Allocation> {
    let named = |callers| user_places(lookup, probe_thread(lookup, inferior), callers, 2).map(Callers::Named);
    let (made_by, freed_by) = (named(&allocation.made_by), allocation.freed_by.as_ref().map(named).transpose());
    Ok(Allocation { made_by: made_by?, freed_by: freed_by?, ..allocation.clone() })
}

/// The first few of the program's own lines among the callers, innermost first.
fn user_places(lookup: &Lookup, thread: Option<ThreadId>, callers: &Callers, count: usize) -> Fact<Vec<CodePlace>> {
    let is_users =
        |place: &&CodePlace| user_code::is_user_file(place) && !place.function.as_deref().is_some_and(is_kernel_stub);
    let (thread, list) = match (callers, thread) {
        (Callers::Named(places), _) => return Ok(places.iter().filter(is_users).take(count).cloned().collect()),
        (&Callers::InProbe(list @ 1..), Some(thread)) => (thread, list),
        _ => return Ok(Vec::new()),
    };
    let mut places = Vec::new();
    for &return_address in known(lookup.get(ReadCallers { thread, list }))?.into_iter().flatten() {
        let Some(site) = known(lookup.get(CallSite { thread, return_address }))? else { break };
        // What called the interpreter is not the line that made the call.
        if site.iter().any(|place| place.function.as_deref().is_some_and(is_python_function)) {
            break;
        }
        places.extend(site.iter().filter(is_users).cloned());
        if places.len() >= count || site.iter().any(|place| place.function.as_deref() == Some("main")) {
            break;
        }
    }
    places.truncate(count);
    Ok(places)
}

/// The thread through which the probe is read. A process's first thread is never a wave.
fn probe_thread(lookup: &Lookup, inferior: InferiorId) -> Option<ThreadId> {
    lookup.target.inferior(inferior).filter(|inferior| inferior.has_probe)?;
    Some(lookup.target.threads.of(inferior).find(|thread| !thread.is_wave())?.id)
}
