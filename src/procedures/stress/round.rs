//! The steps of one round.

use anyhow::{Context as _, Result};
use futures_util::future::{join_all, try_join_all};

use super::devices::GpuChoice;
use super::phases::PhaseRunner;
use super::{Skip, StressSettings, note, stop_location};
use crate::gdb::{Debugger, LiveSession};
use crate::journal::{HostStops, MessageKind, Note, Order, Spawn, StressStep};
use crate::procedures::launch::Setup;
use crate::procedures::{console, launch};
use crate::protocol::*;
use crate::session::stress::Phase;

/// An error means that the round could not be set up. What the inferiors or GDB then do wrong is in the journal.
pub async fn run(
    live: &LiveSession,
    settings: &StressSettings,
    debuggers: &[Debugger],
    inferiors: usize,
) -> Result<()> {
    let phases = PhaseRunner::new(live, settings, settings.timeout(inferiors));
    let steps = RoundRunner { live, settings, debuggers, inferiors, phases: &phases };
    let watchdogs = join_all(debuggers.iter().map(|gdb| phases.watch(gdb)));
    let all_steps = steps.all();
    tokio::pin!(all_steps);
    let outcome = tokio::select! {
        outcome = &mut all_steps => outcome,
        _ = watchdogs => all_steps.await,
    };
    // A debugger that died has already failed its inferiors.
    let is_decided = || phases.read(|round| round.rows.iter().all(|row| row.ended().is_some()));
    outcome.or_else(|error| {
        if error.is::<Unavailable>() && is_decided() { Ok(()) } else { Err(launch::explain(&debuggers[0], error)) }
    })
}

struct RoundRunner<'a> {
    live: &'a LiveSession,
    settings: &'a StressSettings,
    debuggers: &'a [Debugger],
    inferiors: usize,
    phases: &'a PhaseRunner<'a>,
}

impl RoundRunner<'_> {
    async fn all(&self) -> Result<()> {
        let Self { phases, settings, .. } = self;
        let setup = settings.setup();
        try_join_all(self.debuggers.iter().map(|gdb| launch::open(gdb, &settings.launch, &setup))).await?;
        let mut choice = GpuChoice::make(&self.debuggers[0], settings).await?;
        let places = self.load().await?;
        if self.location().is_none() {
            stop_location::choose(&self.debuggers[0], settings).await?;
        }

        // The first goes ahead, because only a live process tells what GPUs there are.
        self.prepare(&places, 0, &choice).await?;
        phases.start(0..1, Order::Serial).await;
        self.check_gpus(&places[0], &mut choice).await?;
        try_join_all((1..places.len()).map(|row| self.prepare(&places, row, &choice))).await?;
        let order = self.order();
        note(self.live, StressStep::Ordered(order));
        phases.start(1..places.len(), order).await;

        try_join_all(self.debuggers.iter().map(|gdb| self.insert_breakpoints(gdb))).await?;
        let counts_hits = settings.plan.expect_hits.is_some();
        if !counts_hits || settings.plan.hold {
            phases.drive_all(Phase::Kernel).await;
        }
        if settings.plan.hold && phases.read(|round| round.reached(Phase::Kernel) > 0) {
            super::pause(self.live, true);
            phases.unpaused().await;
        }
        if !counts_hits {
            self.debuggers.iter().for_each(|gdb| self.remove_breakpoint(gdb));
        }
        phases.finish(order).await;
        Ok(())
    }

    /// Gives the debugger and inferior of each row that wavebreak starts itself.
    async fn load(&self) -> Result<Vec<(Debugger, InferiorId)>> {
        let mut places: Vec<_> = self.debuggers.iter().map(|gdb| (gdb.clone(), InferiorId::FIRST)).collect();
        if self.settings.plan.spawn == Spawn::AddInferior {
            let gdb = &self.debuggers[0];
            let added = try_join_all((1..self.inferiors).map(|_| gdb.ask(AddInferior))).await?;
            places.extend(added.iter().map(|inferior| (gdb.clone(), **inferior)));
        }
        let launch = &self.settings.launch;
        try_join_all(places.iter().map(|(gdb, inferior)| launch::load(gdb, launch, *inferior))).await?;
        try_join_all(self.debuggers.iter().map(|gdb| console::execute_files(gdb, &launch.commands))).await?;
        Ok(places)
    }

    async fn prepare(&self, places: &[(Debugger, InferiorId)], row: usize, choice: &GpuChoice) -> Result<()> {
        let (gdb, inferior) = (&places[row].0, places[row].1);
        gdb.note(Note::Stress(StressStep::Enrolled { row, inferior, device: choice.device(row).into() }));
        let environment = choice.environment(row);
        let prepared = launch::prepare(gdb, &self.settings.launch, inferior, &Setup::default(), &environment).await;
        // The row of a dead debugger fails when it is started.
        prepared.or_else(|error| if gdb.target().has_ended() { Ok(()) } else { Err(error) })
    }

    async fn check_gpus(&self, (gdb, inferior): &(Debugger, InferiorId), choice: &mut GpuChoice) -> Result<()> {
        choice.widen(gdb, *inferior).await;
        match GpuChoice::single_process_architecture(gdb, *inferior, self.inferiors).await {
            Some(architecture) if self.needs_gpu(gdb).await => {
                Err(Skip(format!("{architecture} cannot debug several processes at once")).into())
            }
            _ => Ok(()),
        }
    }

    /// A program with no kernel of its own may have one in a library, which GDB cannot find yet.
    async fn needs_gpu(&self, gdb: &Debugger) -> bool {
        let aim = self.phases.read_run(|stress| stress.aim.clone());
        if aim.host_stops != HostStops::Anywhere || !aim.kernels.is_empty() {
            return true;
        }
        let Ok(breakpoint) = gdb.ask(self.breakpoint()).await else { return true };
        gdb.tell(ChangeBreakpoints { ids: vec![breakpoint.id], change: Change::Delete });
        breakpoint.locations.is_empty()
    }

    fn order(&self) -> Order {
        self.settings.order.unwrap_or_else(|| {
            if !self.phases.read(|round| round.starts_are_shared) {
                return Order::Overlapped;
            }
            self.live.message(
                MessageKind::Notice,
                "This GDB is slow at overlapped starts, so the inferiors go one at a time.",
            );
            Order::Serial
        })
    }

    async fn insert_breakpoints(&self, gdb: &Debugger) -> Result<()> {
        match gdb.ask(self.breakpoint()).await {
            Ok(breakpoint) => gdb.note(Note::Stress(StressStep::Planted(breakpoint.id))),
            Err(Unavailable::Ended) => {}
            Err(unavailable) => {
                Err(unavailable).context(format!("cannot break at {}", self.location().unwrap_or_default()))?
            }
        }
        Ok(())
    }

    /// This also drops the hits that other waves have pending.
    fn remove_breakpoint(&self, gdb: &Debugger) {
        let planted = self.phases.read(|round| round.debuggers.get(&gdb.id())?.breakpoint);
        gdb.tell(ChangeBreakpoints { ids: Vec::from_iter(planted), change: Change::Delete });
    }

    fn breakpoint(&self) -> InsertBreakpoint {
        InsertBreakpoint::at(LocationSpec::Location(self.location().unwrap_or_default()))
    }

    fn location(&self) -> Option<String> {
        self.phases.read_run(|stress| stress.aim.location.clone())
    }
}
