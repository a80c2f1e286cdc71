//! Brings a round's inferiors to a phase, and fails and examines those that do not get there.
//!
//! It looks at where the inferiors are, not at what it last told them, so the user may move them during a pause.

use std::ops::Range;
use std::time::Duration;

use futures_util::future::join_all;
use itertools::Itertools;
use tokio::time::{sleep, timeout};

use super::{StressSettings, note};
use crate::gdb::{Debugger, LiveSession};
use crate::journal::{DebuggerId, FailureCause, Note, Order, Spawn, Stack, StressStep};
use crate::protocol::*;
use crate::session::stress::{HaltReason, Phase, Round, Stress, StressInferior};
use crate::session::{DebuggerStatus, Target};

/// However short the timeout, GDB gets this long to answer.
const MIN_SILENCE: Duration = Duration::from_secs(5);
/// How long a hung inferior may take to stop for its stack.
const TIME_TO_STOP: Duration = Duration::from_secs(5);
/// A process's last output can reach us after the news of its end.
const LAST_WORDS: Duration = Duration::from_millis(50);
const FRAMES_KEPT: usize = 16;
const ALL: Range<usize> = 0..usize::MAX;

pub struct PhaseRunner<'a> {
    live: &'a LiveSession,
    settings: &'a StressSettings,
    phase_timeout: Duration,
}

impl<'a> PhaseRunner<'a> {
    pub fn new(live: &'a LiveSession, settings: &'a StressSettings, phase_timeout: Duration) -> Self {
        Self { live, settings, phase_timeout }
    }

    pub fn read_run<T>(&self, read: impl FnOnce(&Stress) -> T) -> T {
        read(self.live.session().stress.as_ref().expect("the plan is journalled before any round"))
    }

    pub fn read<T>(&self, read: impl FnOnce(&Round) -> T) -> T {
        self.read_run(|stress| read(stress.round().expect("a conductor lives within a round")))
    }

    pub async fn unpaused(&self) {
        self.live.until(|_| !self.read_run(|stress| stress.is_paused)).await;
    }

    /// Runs these rows to `main`.
    pub async fn start(&self, rows: Range<usize>, order: Order) {
        self.in_order(rows, order, async |rows| {
            self.unpaused().await;
            join_all(rows.clone().map(|row| self.launch(row))).await;
            self.drive(rows, Phase::Main).await
        })
        .await;
    }

    pub async fn drive_all(&self, goal: Phase) {
        self.drive(ALL, goal).await;
    }

    /// Runs every row to its exit.
    pub async fn finish(&self, order: Order) {
        // Forked children may need each other, and hits are counted while all contend.
        if self.settings.plan.spawn != Spawn::Fork && self.settings.plan.expect_hits.is_none() {
            let rows = 0..self.read(|round| round.rows.len());
            self.in_order(rows, order, async |rows| self.drive(rows, Phase::Exited).await).await;
        }
        self.drive(ALL, Phase::Exited).await;
        if self.read(Round::has_failed) {
            sleep(LAST_WORDS).await;
        }
    }

    /// Ends a debugger that has fallen silent, so that nothing waits for it. Returns once it has ended.
    pub async fn watch(&self, gdb: &Debugger) {
        let limit = self.phase_timeout.max(MIN_SILENCE);
        let mut paused_until = self.live.now();
        while !gdb.target().has_ended() {
            sleep(Duration::from_secs(1)).await;
            let now = self.live.now();
            // The user's own commands may take any time, and so may a launcher's queue.
            let is_queued = gdb.target().remote && gdb.target().status == DebuggerStatus::Starting;
            if is_queued || self.read_run(|stress| stress.is_paused) {
                paused_until = now;
            }
            let heard = self.read(|round| round.debuggers.get(&gdb.id()).map(|watch| watch.heard)).unwrap_or_default();
            let silence =
                gdb.target().unanswered().map(|(_, asked)| now.saturating_sub(asked.max(heard).max(paused_until)));
            if let Some(silence) = silence.filter(|&silence| silence >= limit) {
                gdb.note(Note::Stress(StressStep::Silent(silence.as_secs_f64())));
                gdb.quit().await;
            }
        }
    }

    /// After one timeout the rest go together, or N hung inferiors would take N timeouts.
    async fn in_order(&self, mut rows: Range<usize>, order: Order, step: impl AsyncFn(Range<usize>) -> bool) {
        if order == Order::Serial {
            for row in rows.by_ref() {
                if !step(row..row + 1).await {
                    break;
                }
            }
        }
        step(rows).await;
    }

    async fn launch(&self, row: usize) {
        let Some((gdb, inferior)) = self.place(row) else { return };
        if let Err(unavailable) = gdb.ask(Run { inferior, start: true }).await {
            let (cause, message) = match &gdb.target().status {
                DebuggerStatus::Ended(reason) => (FailureCause::Debugger, reason.clone()),
                _ => (FailureCause::NotStarted, format!("could not be started: {unavailable}")),
            };
            note(self.live, StressStep::Failed { row, cause, message });
        }
    }

    /// Resumes these rows until each has reached the goal or failed. Says whether none timed out.
    async fn drive(&self, rows: Range<usize>, goal: Phase) -> bool {
        let began = self.clock();
        let mut met_deadline = true;
        loop {
            self.unpaused().await;
            let seen = self.live.changes();
            self.examine_failures().await;
            self.resume(&rows, goal).await;
            if self.behind(&rows, goal).is_empty() {
                if self.unexamined().is_empty() {
                    return met_deadline;
                }
                continue;
            }
            let deadline = self.read(|round| round.progressed).max(began) + self.phase_timeout;
            match deadline.checked_sub(self.clock()) {
                Some(left) => drop(timeout(left, self.live.changed_since(seen)).await),
                None => {
                    self.time_out(&rows, goal).await;
                    met_deadline = false;
                }
            }
        }
    }

    fn behind(&self, rows: &Range<usize>, goal: Phase) -> Vec<usize> {
        let is_behind = |row: &StressInferior| {
            row.failure.is_none() && row.phase < goal && !(row.is_parent && goal == Phase::Kernel)
        };
        self.read(|round| round.rows.iter().positions(is_behind).filter(|row| rows.contains(row)).collect())
    }

    async fn resume(&self, rows: &Range<usize>, goal: Phase) {
        let must_go = |halt| match halt {
            HaltReason::Passing => true,
            HaltReason::AtMain => goal > Phase::Main,
            HaltReason::InKernel => goal > Phase::Kernel,
            HaltReason::Faulted => false,
        };
        let due: Vec<(DebuggerId, (usize, ThreadId))> = self.read(|round| {
            let healthy =
                round.rows.iter().enumerate().filter(|(index, row)| rows.contains(index) && row.failure.is_none());
            let threads = healthy.flat_map(|(index, row)| {
                let due = row.halted.iter().filter(|&(_, &halt)| must_go(halt));
                due.filter_map(move |(&thread, _)| Some((row.place?.0, (index, thread))))
            });
            threads.collect()
        });
        let groups = due.into_iter().into_group_map().into_iter().sorted();
        join_all(groups.filter_map(|(id, threads)| Some(self.resume_in(self.live.debugger(id)?, threads, goal)))).await;
    }

    async fn resume_in(&self, gdb: Debugger, threads: Vec<(usize, ThreadId)>, goal: Phase) {
        // One command will do if no thread must stay: none has failed, and no new stop is to be held.
        let nothing_stays = self.read(|round| {
            let halted: usize = round
                .rows
                .iter()
                .filter(|row| row.place.is_some_and(|(id, _)| id == gdb.id()))
                .map(|row| row.halted.len())
                .sum();
            let all_at_main = || round.rows.iter().all(|row| row.phase <= Phase::Main);
            halted == threads.len() && round.failed().next().is_none() && goal == Phase::Kernel && all_at_main()
        });
        if let [(_, thread), _, ..] = threads[..]
            && nothing_stays
        {
            let resumed = gdb.ask(Resume { context: Context::of(thread), resume_kind: ResumeKind::ContinueAll }).await;
            return threads.iter().for_each(|&(row, thread)| self.check_resumed(&gdb, row, thread, &resumed));
        }
        let answers = join_all(threads.iter().map(|&(_, thread)| gdb.ask(Resume::continuing(thread)))).await;
        threads.iter().zip(&answers).for_each(|(&(row, thread), answer)| self.check_resumed(&gdb, row, thread, answer));
    }

    /// A thread may have ended, or been resumed, while the command was on its way.
    fn check_resumed<T>(&self, gdb: &Debugger, row: usize, thread: ThreadId, answer: &Fact<T>) {
        if let Err(Unavailable::Refused(reason)) = answer
            && gdb.target().threads.get(thread).is_some_and(|thread| !thread.running)
        {
            let message = format!("GDB could not resume it: {reason}");
            note(self.live, StressStep::Failed { row, cause: FailureCause::Debugger, message });
        }
    }

    async fn time_out(&self, rows: &Range<usize>, goal: Phase) {
        // If it is GDB that hangs, this leaves it to the watchdog. It also finds the waves.
        let progressed = self.read(|round| round.progressed);
        join_all(self.debuggers_of(&self.behind(rows, goal)).iter().map(list_threads)).await;
        if self.read(|round| round.progressed) > progressed || self.read_run(|stress| stress.is_paused) {
            return;
        }
        let seconds = self.phase_timeout.as_secs_f64();
        for row in self.behind(rows, goal) {
            let (phase, hits, is_parent) =
                self.read(|round| (round.rows[row].phase, round.rows[row].hits, round.rows[row].is_parent));
            let (cause, message) = match (phase, self.settings.plan.expect_hits) {
                (Phase::Waiting, _) if !is_parent && self.settings.plan.spawn == Spawn::Fork => {
                    (FailureCause::NotStarted, format!("was not forked within {seconds} s"))
                }
                (Phase::Running, _) if is_parent => (FailureCause::Hang, format!("hung: no exit within {seconds} s")),
                (Phase::Finishing, Some(expected)) => {
                    (FailureCause::Hang, format!("hung after {hits} of {expected} hits: no exit within {seconds} s"))
                }
                _ => (FailureCause::Hang, format!("hung {}: no progress for {seconds} s", phase.failed_where())),
            };
            note(self.live, StressStep::Failed { row, cause, message });
        }
    }

    fn unexamined(&self) -> Vec<usize> {
        let lacks_stacks = |row: &StressInferior| row.failure.as_ref().is_some_and(|failure| failure.stacks.is_none());
        self.read(|round| round.rows.iter().positions(lacks_stacks).collect())
    }

    async fn examine_failures(&self) {
        let rows = self.unexamined();
        let alive: Vec<_> = rows.iter().copied().filter(|&row| self.live_place(row).is_some()).collect();
        join_all(self.debuggers_of(&alive).iter().map(list_threads)).await;
        join_all(rows.into_iter().map(async |row| {
            let stacks = self.examine(row).await.unwrap_or_default();
            note(self.live, StressStep::Examined { row, stacks });
        }))
        .await;
    }

    /// The stack of the thread that faulted, or else of one wave and of the first host thread.
    async fn examine(&self, row: usize) -> Option<Vec<Stack>> {
        let (gdb, inferior) = self.live_place(row)?;
        let faulted = gdb.target().threads.of(inferior).find(|thread| thread.fault.is_some()).map(|thread| thread.id);
        if faulted.is_none() {
            gdb.tell(Interrupt::Inferior(inferior));
            let has_stopped = |target: &Target| target.threads.of(inferior).all(|thread| !thread.running);
            timeout(TIME_TO_STOP, gdb.until(has_stopped)).await.ok();
        }
        let threads: Vec<_> = {
            let target = gdb.target();
            let stopped = || target.threads.of(inferior).filter(|thread| !thread.running);
            let chosen = match faulted {
                Some(id) => [target.threads.get(id), None],
                None => [stopped().find(|thread| thread.is_wave()), stopped().find(|thread| !thread.is_wave())],
            };
            let label = |thread: &crate::session::Thread| {
                if thread.wave().is_some() { format!("wave {}", thread.label()) } else { thread.label() }
            };
            chosen.into_iter().flatten().map(|thread| (thread.id, label(thread))).collect()
        };
        let mut stacks = Vec::new();
        for (thread, label) in threads {
            let frames = match gdb.ask(Backtrace { thread }).await {
                Ok(frames) => frames.iter().take(FRAMES_KEPT).map(describe).collect(),
                Err(unavailable) => vec![format!("unknown: {unavailable}")],
            };
            stacks.push(Stack { thread: label, frames });
        }
        // A parent would wait for ever for a child that is kept stopped.
        if self.settings.plan.spawn == Spawn::Fork && row > 0 {
            gdb.ask(Kill { inferior }).await.ok();
        }
        Some(stacks)
    }

    fn clock(&self) -> Duration {
        self.read(|round| round.clock(self.live.now()))
    }

    fn place(&self, row: usize) -> Option<(Debugger, InferiorId)> {
        let (debugger, inferior) = self.read(|round| round.rows[row].place)?;
        Some((self.live.debugger(debugger)?, inferior))
    }

    /// The row's place, if it has a process there and its debugger is sound.
    fn live_place(&self, row: usize) -> Option<(Debugger, InferiorId)> {
        let is_lost =
            self.read(|round| round.rows[row].failure.as_ref().is_some_and(|failure| !failure.commands.is_empty()));
        self.place(row).filter(|(gdb, inferior)| {
            !is_lost && gdb.target().inferior(*inferior).is_some_and(|inferior| inferior.is_live)
        })
    }

    fn debuggers_of(&self, rows: &[usize]) -> Vec<Debugger> {
        rows.iter().filter_map(|&row| Some(self.place(row)?.0)).unique_by(Debugger::id).collect()
    }
}

async fn list_threads(gdb: &Debugger) {
    let list = gdb.target().list_threads();
    gdb.ask(list).await.ok();
}

fn describe(frame: &Frame) -> String {
    let library = frame.library.as_deref().map(|path| path.rsplit('/').next().unwrap_or(path));
    match (&frame.source, library) {
        (Some(source), _) => format!("{} at {source}", frame.name()),
        (None, Some(library)) => format!("{} in {library}", frame.name()),
        (None, None) => format!("{} at {}", frame.name(), frame.address),
    }
}
