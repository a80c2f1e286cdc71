//! What every check works with while the probe has the program stopped: its breakpoints, its resumes and its notes.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};

use crate::gdb::Debugger;
use crate::inspect::hip_calls::Probe;
use crate::inspect::{known, user_code};
use crate::journal::*;
use crate::procedures::execution::locking::{lock, unlock};
use crate::procedures::execution::resume::resume;
use crate::procedures::execution::run_waves_to::{HiddenStops, insert_internal_breakpoints};
use crate::protocol::*;
use crate::session::Lookup;

const BETWEEN_PROGRESS: Duration = Duration::from_millis(500);

/// The program stopped for a reason of its own, such as a fault or the user's breakpoint. That stop is then shown.
#[derive(Debug, thiserror::Error)]
#[error("the program stopped by itself")]
pub struct Unrelated;

pub struct Checking<'a> {
    pub gdb: &'a Debugger,
    pub settings: Arc<CheckSettings>,
    pub hidden_stops: HiddenStops<'a>,
    /// Ours, and those of the user's that we have switched off.
    breakpoints: RefCell<Vec<BreakpointId>>,
    disabled: RefCell<Vec<BreakpointId>>,
    last_progress: Cell<Option<Duration>>,
}

/// A launch that the probe has stopped at.
pub struct CheckedLaunch {
    /// The thread that makes it.
    pub host: ThreadId,
    pub named: NamedLaunch,
    /// Without its parameters.
    pub kernel: String,
    pub description: Arc<KernelDescription>,
}

impl<'a> Checking<'a> {
    pub fn begin(gdb: &'a Debugger) -> Self {
        Self {
            gdb,
            settings: gdb.target().checks.settings.clone(),
            hidden_stops: HiddenStops::already_begun(gdb),
            breakpoints: RefCell::default(),
            disabled: RefCell::default(),
            last_progress: Cell::new(None),
        }
    }

    pub fn note(&self, step: CheckStep) {
        self.gdb.note(Note::Check(step));
    }

    pub fn cover(&self, kind: CheckKind, kernel: &str, extent: CoveredExtent) {
        self.note(CheckStep::Covered(KernelCoverage { kind, kernel: kernel.into(), extent }));
    }

    /// It can be called at every step: only a few notes a second are made.
    pub fn progress(&self, kind: CheckKind, kernel: &str, work: CheckWork) {
        let now = self.gdb.live().now();
        if self.last_progress.get().is_none_or(|last| now > last + BETWEEN_PROGRESS) {
            self.last_progress.set(Some(now));
            self.note(CheckStep::Progress(CheckProgress { kind, kernel: kernel.into(), work }));
        }
    }

    /// Whether an error only means that the user or the program has taken over. Any other is the check's own failure.
    pub fn is_abandoned(&self, error: &anyhow::Error) -> bool {
        let target = self.gdb.target();
        error.is::<Unrelated>() || self.hidden_stops.check().is_err() || !target.has_process() || target.has_ended()
    }

    pub fn is_at_probe_stop(&self) -> bool {
        self.gdb.target().raw_stop.as_ref().is_some_and(|stop| stop.reason == StopReason::Check)
    }

    pub async fn read_probe(&self, thread: ThreadId) -> Result<Arc<CheckState>> {
        let state = self.gdb.ask(ReadChecks { thread }).await.context("cannot read the probe")?;
        self.note(CheckStep::Counted(state.counts));
        Ok(state)
    }

    pub async fn answer(&self, thread: ThreadId, answer: ProbeAnswer<'_>) -> Result<()> {
        self.gdb.ask(answer.to(thread)).await.context("cannot answer the probe")?;
        Ok(())
    }

    /// Reads from the probe of a thread's process, fetching what that needs.
    pub async fn with_probe<T>(&self, thread: ThreadId, read: impl Fn(&Lookup, &Probe) -> Fact<T>) -> Result<T> {
        let read = |lookup: &Lookup| {
            let probe = Probe::of(lookup, lookup.thread(thread)?.inferior)?;
            read(lookup, &probe.ok_or(Unavailable::because("the process has no probe"))?)
        };
        Ok(self.gdb.gather(read).await?)
    }

    /// Hidden breakpoints for any thread. They last until [`Self::delete`] or the end of the check.
    pub async fn break_at(&self, addresses: impl Iterator<Item = Address>) -> Result<Vec<BreakpointId>> {
        let set = insert_internal_breakpoints(self.gdb, addresses, &[None]).await;
        self.breakpoints.borrow_mut().extend(set.iter().flatten());
        set.into_iter().collect::<Fact<_>>().context("cannot set a breakpoint")
    }

    pub async fn watch(&self, watch: WatchBytes) -> Result<BreakpointId> {
        let id = *self.gdb.ask(watch).await.context("cannot set a watchpoint")?;
        self.breakpoints.borrow_mut().push(id);
        Ok(id)
    }

    pub fn delete(&self, ids: Vec<BreakpointId>) {
        self.breakpoints.borrow_mut().retain(|id| !ids.contains(id));
        self.gdb.tell(ChangeBreakpoints { ids, change: Change::Delete });
    }

    pub fn delete_all(&self) {
        self.delete(self.breakpoints.take());
    }

    /// Until the end of the check.
    pub fn disable_user_breakpoints(&self) {
        let ids: Vec<_> = self.gdb.target().breakpoints.values().filter(|it| it.enabled).map(|it| it.id).collect();
        self.disabled.borrow_mut().extend(&ids);
        self.gdb.tell(ChangeBreakpoints { ids, change: Change::Disable });
    }

    /// Leaves GDB as the user had it.
    pub async fn clean_up(&self) {
        self.delete_all();
        unlock(self.gdb);
        self.gdb.ask(ChangeBreakpoints { ids: self.disabled.take(), change: Change::Enable }).await.ok();
    }

    /// Lets the whole program run, up to one of our breakpoints or watchpoints or the probe's next stop.
    pub async fn run_all(&self, thread: ThreadId) -> Result<Stop> {
        lock(self.gdb, Locking::Off);
        self.run(Resume::continuing(thread)).await
    }

    /// Gives the next stop, if it is one of the check's own.
    pub async fn run(&self, command: Resume) -> Result<Stop> {
        self.hidden_stops.check()?;
        let (stops, is_continue) = (self.gdb.target().raw_stops, command.resume_kind == ResumeKind::Continue);
        resume(self.gdb, command).await?;
        let is_over = |target: &crate::session::Target| {
            (target.raw_stops > stops && target.threads.running() == 0) || self.hidden_stops.check().is_err()
        };
        self.gdb.until(is_over).await?;
        self.hidden_stops.check()?;
        let stop = self.gdb.target().raw_stop.clone().context("GDB told of no stop")?;
        let is_step = match &stop.reason {
            // GDB could not resume, for example because it has no watchpoint left.
            StopReason::Other(why) if stop.thread.is_none() && self.gdb.target().has_process() => bail!("{why}"),
            reason => {
                !is_continue
                    && matches!(reason, StopReason::Finished { .. } | StopReason::Stepped | StopReason::Other(_))
            }
        };
        ensure!(is_step || self.is_own(&stop), Unrelated);
        Ok(stop)
    }

    pub fn is_own(&self, stop: &Stop) -> bool {
        match &stop.reason {
            StopReason::Check => true,
            StopReason::Breakpoint(id) => self.breakpoints.borrow().contains(id),
            StopReason::Watchpoint { .. } => {
                !self.gdb.target().breakpoints.values().any(|it| it.enabled && !it.is_in_code())
            }
            _ => false,
        }
    }

    /// Describes some lanes of a wave, which stands in the function that has the instruction.
    pub async fn site(&self, wave: ThreadId, instruction: &Instruction, lanes: LaneSet) -> Result<WaveSite> {
        let site = |lookup: &Lookup| {
            let (stack, exec) = (lookup.get(Backtrace { thread: wave }), lookup.get(ExecMask { thread: wave }));
            let (stack, exec) = (known(stack)?.map_or(&[][..], |stack| stack), exec?);
            Ok::<_, Unavailable>(WaveSite {
                position: lookup.thread(wave)?.wave().and_then(|id| id.position),
                lanes,
                active: exec.active,
                wave_size: exec.wave_size,
                instruction: instruction.clone(),
                lines: user_code::user_lines(lookup, wave, instruction, stack)?,
            })
        };
        Ok(self.gdb.gather(site).await?)
    }
}

/// The name of the kernel of the probe's latest launch: mangled, and as GDB writes it, with the launch's line.
pub async fn name_launch(
    checking: &Checking<'_>,
    thread: ThreadId,
    state: &CheckState,
) -> Result<(String, NamedLaunch)> {
    let Some((call, text)) = state.launch.as_ref().and_then(|call| Some((call, call.kernel_launch()?.kernel?))) else {
        bail!("the probe names no kernel")
    };
    let name = |lookup: &Lookup, probe: &Probe| {
        let (mangled, named) = (lookup.get(ReadProbeText { thread, text }), probe.named(call));
        Ok((mangled?.clone(), named?))
    };
    checking.with_probe(thread, name).await
}

/// `blas::scale<int, 4>`.
pub fn kernel_of(launch: &NamedLaunch) -> String {
    without_parameters(launch.kernel.as_deref().unwrap_or_default()).trim_start_matches("void ").into()
}
