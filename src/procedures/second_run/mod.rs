//! Runs the program again from its start, in a way that shows what the first run could not.

mod accesses;

use anyhow::{Context as _, Result, ensure};

use super::check;
use super::execution::resume::resume;
use super::execution::run_waves_to::HiddenStops;
use super::execution::{self, locking};
use crate::diagnosis::Advice;
use crate::diagnosis::fault::{self, AccessWatch};
use crate::diagnosis::launches::launch_of;
use crate::gdb::Debugger;
use crate::journal::{CheckSettings, Note};
use crate::probe::LAUNCH_VARIABLE_NAME;
use crate::protocol::*;
use crate::session::{Lookup, ProcessOrigin};

#[derive(Clone, Debug, PartialEq)]
pub enum SecondRun {
    WithPreciseMemory,
    /// It checks the addresses of some accesses before each of them runs.
    WatchingAccesses(AccessWatch),
    /// With other settings, a check gets the line that its finding lacks.
    Checking(CheckSettings),
    /// One of those, in which each launch waits for its kernel. At a fault, the host is then still in the guilty launch.
    WithWaitingLaunches(Box<SecondRun>),
}

impl SecondRun {
    /// The run that would improve the explanation of the present stop, if there is one.
    pub fn needed(lookup: &Lookup) -> Fact<Option<Self>> {
        lookup.threads_listed()?;
        if let Some((finding, thread)) = lookup.target.finding() {
            let better = |advice| check::for_second_run(&lookup.target.checks.settings, advice, finding);
            let verdict = fault::verdict(lookup, thread)?;
            return Ok(verdict.advice.iter().find_map(better).map(Self::Checking));
        }
        let Some(example) = fault::fault_groups(lookup).first().map(|group| group.example) else { return Ok(None) };
        let wave = lookup.thread(example)?;
        let verdict = fault::verdict(lookup, wave)?;
        let run = if verdict.advice.contains(&Advice::RerunWithPreciseMemory) {
            Some(Self::WithPreciseMemory)
        } else if verdict.advice.contains(&Advice::RerunWatchingAccesses) {
            AccessWatch::of_fault(lookup, wave, &verdict)?.map(Self::WatchingAccesses)
        } else {
            None
        };
        if launch_of(lookup, wave)?.is_some_and(|launch| launch.lacks_python_line) {
            return Ok(Some(Self::WithWaitingLaunches(run.unwrap_or(Self::WithPreciseMemory).into())));
        }
        Ok(run)
    }

    /// Returns with the program running, or stopped at what it was run again for.
    pub async fn start(&self, gdb: &Debugger) -> Result<()> {
        match self {
            Self::WithPreciseMemory => execution::rerun_precise(gdb).await,
            Self::Checking(settings) => check::run_again(gdb, settings).await,
            Self::WatchingAccesses(watch) => accesses::run_to_bad_access(gdb, watch).await,
            Self::WithWaitingLaunches(run) => {
                let (inferior, name) = (gdb.target().focus.inferior, "AMD_SERIALIZE_KERNEL".into());
                gdb.ask(SetVariable { inferior, name, value: Some(OsText::new("3")) }).await?;
                Box::pin(run.start(gdb)).await
            }
        }
    }
}

/// What the key does: the run that is needed, or else one with precise memory.
pub async fn rerun(gdb: &Debugger) -> Result<()> {
    let needed = if gdb.target().is_running() { Ok(None) } else { gdb.gather(SecondRun::needed).await };
    needed.ok().flatten().unwrap_or(SecondRun::WithPreciseMemory).start(gdb).await
}

/// A run from the start whose stops the user does not see. The user's own breakpoints are off until it ends.
pub struct HiddenRun<'a> {
    gdb: &'a Debugger,
    inferior: InferiorId,
    stops: HiddenStops<'a>,
    disabled: Vec<BreakpointId>,
    inserted: Vec<BreakpointId>,
}

impl<'a> HiddenRun<'a> {
    /// Ends the present process. The new one starts with the first [`Self::resume`].
    pub async fn begin(gdb: &'a Debugger) -> Result<Self> {
        ensure!(gdb.target().origin == ProcessOrigin::Launched, "only a program that wavebreak started can run again");
        ensure!(!gdb.target().non_stop, "this run needs all-stop mode; start wavebreak without --non-stop");
        let inferior = gdb.target().focus.inferior;
        execution::ready_to_run(gdb, inferior).await?;
        locking::unlock(gdb);
        let disabled: Vec<_> = gdb.target().breakpoints.values().filter(|one| one.enabled).map(|one| one.id).collect();
        gdb.tell(ChangeBreakpoints { ids: disabled.clone(), change: Change::Disable });
        Ok(Self { gdb, inferior, stops: HiddenStops::begin(gdb), disabled, inserted: Vec::new() })
    }

    pub async fn insert(&mut self, place: LocationSpec, condition: Option<String>) -> Result<BreakpointId> {
        let id = self.gdb.ask(InsertBreakpoint { internal: true, condition, ..InsertBreakpoint::at(place) }).await?.id;
        self.inserted.push(id);
        Ok(id)
    }

    pub fn delete(&mut self, ids: &[BreakpointId]) {
        self.inserted.retain(|id| !ids.contains(id));
        self.gdb.tell(ChangeBreakpoints { ids: ids.to_vec(), change: Change::Delete });
    }

    /// Runs to one of this run's breakpoints, and gives it with the thread that hit it. `None` if the program has
    /// stopped for another reason, or ended.
    pub async fn resume(&self) -> Result<Option<(BreakpointId, ThreadId)>> {
        let (gdb, stops) = (self.gdb, self.gdb.target().raw_stops);
        self.stops.check()?;
        let stopped =
            gdb.target().raw_stop.as_ref().and_then(|stop| stop.thread).filter(|_| gdb.target().has_process());
        if let Some(thread) = stopped {
            resume(gdb, Resume { context: Context::of(thread), resume_kind: ResumeKind::Continue }).await?;
        } else {
            gdb.ask(Run { inferior: self.inferior, start: false }).await.context("cannot start the program again")?;
        }
        gdb.until(|target| target.raw_stops > stops).await?;
        // The probe goes on without an answer, and then checks no kernel. Its guards stay.
        if gdb.target().raw_stop.as_ref().is_some_and(|stop| stop.reason == StopReason::Check) {
            return Box::pin(self.resume()).await;
        }
        Ok(gdb.target().raw_stop.as_ref().and_then(|stop| match stop.reason {
            StopReason::Breakpoint(id) if self.inserted.contains(&id) => Some((id, stop.thread?)),
            _ => None,
        }))
    }

    /// Starts the program, and runs it at full speed until a host thread is about to queue the launch with this
    /// number. Gives that thread. It needs the probe.
    pub async fn run_to_launch(&mut self, number: u64) -> Result<Option<ThreadId>> {
        let (gdb, inferior) = (self.gdb, self.inferior);
        let set = |value| gdb.ask(SetVariable { inferior, name: LAUNCH_VARIABLE_NAME.into(), value });
        let id = self.insert(LocationSpec::Location(LAUNCH_REACHED_FUNCTION.into()), None).await?;
        set(Some(OsText::new(number.to_string()))).await?;
        let hit = self.resume().await;
        set(None).await.ok();
        self.delete(&[id]);
        Ok(hit?.filter(|hit| hit.0 == id).map(|hit| hit.1))
    }

    /// Shows the last stop, as one of `subject` if that is given.
    pub async fn end(self, subject: Option<ThreadId>) {
        self.gdb.tell(ChangeBreakpoints { ids: self.inserted, change: Change::Delete });
        self.gdb.tell(ChangeBreakpoints { ids: self.disabled, change: Change::Enable });
        match subject {
            Some(subject) => self.stops.end(subject).await,
            None => self.gdb.note(Note::ShowStops(None)),
        }
    }
}
