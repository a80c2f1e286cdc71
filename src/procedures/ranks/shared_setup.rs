//! Keeps the same breakpoints and settings in every debugger of a job.
//!
//! Many commands change breakpoints, and each GDB has its own numbers for them. So a command runs in one debugger,
//! and the change that it made there is made in the others. A rank that starts later copies the root's breakpoints.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::future::join_all;
use itertools::Itertools;
use tokio::sync::RwLock;
use tokio::time::timeout;

use crate::gdb::{Debugger, LiveSession};
use crate::journal::MessageKind;
use crate::procedures::breakpoints;
use crate::protocol::*;

/// A debugger that takes longer than this does not hold up the others.
const TIMEOUT: Duration = Duration::from_secs(20);
const MAX_SKIPPED_NUMBERS: u32 = 100;

#[derive(Clone, Default)]
pub struct SharedSetup(Rc<Inner>);

#[derive(Default)]
struct Inner {
    /// The root first.
    debuggers: RefCell<Vec<Debugger>>,
    /// The console commands that later ranks run too.
    settings: RefCell<Vec<Vec<String>>>,
    /// The commands that made the root's dprintfs and catchpoints, which GDB's list does not tell in full.
    origins: RefCell<BTreeMap<BreakpointId, Vec<String>>>,
    /// Ranks copy the root side by side, but not while a change is being passed on.
    passing_on: RwLock<()>,
    changes_under_way: Cell<usize>,
}

type Breakpoints = BTreeMap<BreakpointId, Arc<Breakpoint>>;

/// A breakpoint before and after a command.
type Difference = (Option<Arc<Breakpoint>>, Option<Arc<Breakpoint>>);

impl SharedSetup {
    pub fn start(&self, root: &Debugger) {
        self.0.debuggers.replace(vec![root.clone()]);
        self.0.settings.take();
        self.0.origins.take();
    }

    /// Gives a new rank's debugger what the others have.
    pub async fn add(&self, gdb: &Debugger) {
        let _no_change = self.0.passing_on.read().await;
        let model = self.others(gdb).into_iter().next().map(|model| model.target().breakpoints.clone());
        let (settings, origins) = (self.0.settings.borrow().clone(), self.0.origins.borrow().clone());
        self.0.debuggers.borrow_mut().push(gdb.clone());
        pass_on(gdb, &settings, &[]).await;
        for breakpoint in model.iter().flat_map(BTreeMap::values).filter(|breakpoint| is_shared(breakpoint)) {
            skip_numbers_below(gdb, breakpoint.id).await;
            let breakpoint = Some(breakpoint.clone());
            match breakpoint.as_ref().and_then(|it| origins.get(&it.id)) {
                Some(origin) => {
                    pass_on(gdb, std::slice::from_ref(origin), &[]).await;
                    let made = gdb.target().breakpoints.values().next_back().cloned();
                    let is_it =
                        made.as_ref().zip(breakpoint.as_ref()).is_some_and(|(one, other)| one.kind == other.kind);
                    pass_on(gdb, &[], &Vec::from_iter(is_it.then_some((made, breakpoint)))).await;
                }
                None if breakpoint.as_ref().is_some_and(|it| it.kind == "breakpoint") => {
                    pass_on(gdb, &[], &[(None, breakpoint)]).await
                }
                None => {}
            }
        }
    }

    /// Runs `work`, which uses `gdb`, and makes the same changes to breakpoints in the other debuggers.
    /// If `work` is a console command that sets GDB up, `command` is that command, and the others run it too.
    pub async fn change(
        &self,
        gdb: &Debugger,
        command: Option<Vec<String>>,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let (before, stops) = (gdb.target().breakpoints.clone(), gdb.target().raw_stops);
        let root = self.0.debuggers.borrow().first().cloned();
        let newest_in_root = || root.as_ref().and_then(|root| root.target().breakpoints.keys().next_back().copied());
        let newest_before = newest_in_root();
        self.0.changes_under_way.set(self.0.changes_under_way.get() + 1);
        let outcome = work.await;
        let differences = differences(&before, &gdb.target().breakpoints, gdb.target().raw_stops == stops);
        let commands = Vec::from_iter(command.filter(|_| outcome.is_ok()));
        if !differences.is_empty() || !commands.is_empty() {
            let _no_copy = self.0.passing_on.write().await;
            join_all(self.others(gdb).iter().map(|other| pass_on(other, &commands, &differences))).await;
            match newest_in_root().filter(|&id| Some(id) > newest_before) {
                Some(id) => self.0.origins.borrow_mut().extend(commands.into_iter().map(|lines| (id, lines))),
                None => self.0.settings.borrow_mut().extend(commands),
            }
        }
        self.0.changes_under_way.set(self.0.changes_under_way.get() - 1);
        gdb.live().wake_waiters();
        outcome
    }

    /// A rank must not move on before it has the breakpoint that was set a moment ago in another.
    pub async fn until_changes_are_made(&self, live: &LiveSession) {
        timeout(TIMEOUT, live.until(|_| self.0.changes_under_way.get() == 0)).await.ok();
    }

    fn others(&self, gdb: &Debugger) -> Vec<Debugger> {
        let mut debuggers = self.0.debuggers.borrow_mut();
        debuggers.retain(|it| !it.target().has_ended());
        debuggers.iter().filter(|other| other.id() != gdb.id()).cloned().collect()
    }
}

/// Uses up a new debugger's numbers, so that the user's `delete 3` means the same there as before the run.
async fn skip_numbers_below(gdb: &Debugger, wanted: BreakpointId) {
    let mut last = gdb.target().breakpoints.keys().next_back().map_or(0, |id| id.0);
    while last + 1 < wanted.0 && wanted.0 - last <= MAX_SKIPPED_NUMBERS {
        let unused = InsertBreakpoint { internal: true, ..InsertBreakpoint::at(LocationSpec::Address(Address(0))) };
        let Ok(unused) = gdb.ask(unused).await else { return };
        gdb.tell(ChangeBreakpoints { ids: vec![unused.id], change: Change::Delete });
        last = unused.id.0.max(last + 1);
    }
}

/// `is_at_same_stop` is false if the program has run meanwhile, when GDB itself deletes temporary breakpoints.
fn differences(before: &Breakpoints, after: &Breakpoints, is_at_same_stop: bool) -> Vec<Difference> {
    let pairs = before.keys().merge(after.keys()).dedup().map(|id| (before.get(id).cloned(), after.get(id).cloned()));
    let is_passed_on = |difference: &Difference| match difference {
        (Some(old), Some(new)) => is_shared(new) && !is_alike(old, new),
        (Some(old), None) => is_shared(old) && (is_at_same_stop || !old.temporary),
        // The others get a dprintf or a catchpoint by running its command.
        (None, new) => new.as_ref().is_some_and(|new| is_shared(new) && new.kind == "breakpoint"),
    };
    pairs.filter(is_passed_on).collect()
}

/// Addresses and threads differ between processes, and a watchpoint is about an address.
fn is_shared(breakpoint: &Breakpoint) -> bool {
    ["breakpoint", "dprintf", "catchpoint"].contains(&&*breakpoint.kind)
        && breakpoint.thread.is_none()
        && !breakpoint.requested.starts_with('*')
}

fn is_alike(one: &Breakpoint, other: &Breakpoint) -> bool {
    (&one.kind, &one.requested, &one.condition, one.enabled, one.temporary)
        == (&other.kind, &other.requested, &other.condition, other.enabled, other.temporary)
        && (one.kind == "dprintf" || one.commands == other.commands)
}

/// A failure is told under that rank, and costs the others nothing.
async fn pass_on(gdb: &Debugger, commands: &[Vec<String>], differences: &[Difference]) {
    let complain = |outcome: Result<()>| {
        if let Some(error) = outcome.err().filter(|_| !gdb.target().has_ended()) {
            gdb.message(MessageKind::Error, format!("{error:#}"));
        }
    };
    let pass_all = async {
        for lines in commands {
            complain(run(gdb, lines.clone()).await);
        }
        for difference in differences {
            complain(apply(gdb, difference).await);
        }
    };
    let timed = timeout(TIMEOUT, pass_all).await;
    complain(timed.map_err(|_| anyhow!("GDB does not answer, so its breakpoints may differ from the other ranks'")));
}

async fn apply(gdb: &Debugger, (old, new): &Difference) -> Result<()> {
    let Some(model) = old.as_ref().or(new.as_ref()) else { return Ok(()) };
    let own = {
        let target = gdb.target();
        let all = || target.breakpoints.values();
        // This rank's may be switched off for a moment, as when it continues past all waves.
        let at_same_place = || all().find(|own| own.requested == model.requested && own.condition == model.condition);
        all().find(|own| is_alike(own, model)).or_else(|| at_same_place().filter(|_| old.is_some())).cloned()
    };
    let (own, new) = match (own, new) {
        (Some(own), None) => return breakpoints::change(gdb, vec![own.id], Change::Delete).await,
        (Some(own), Some(new)) => (own, new),
        (None, Some(new)) if old.is_none() => {
            let at = InsertBreakpoint::at(breakpoints::requested_place(&new.requested));
            let insert = InsertBreakpoint { condition: new.condition.clone(), temporary: new.temporary, ..at };
            let inserted = breakpoints::insert_quietly(gdb, insert).await?;
            (Arc::new(Breakpoint { condition: new.condition.clone(), ..Breakpoint::clone(&inserted) }), new)
        }
        (None, _) => return Ok(()),
    };
    if own.enabled != new.enabled {
        breakpoints::change(gdb, vec![own.id], if new.enabled { Change::Enable } else { Change::Disable }).await?;
    }
    if own.condition != new.condition {
        breakpoints::change(gdb, vec![own.id], Change::Condition(new.condition.clone().unwrap_or_default())).await?;
    }
    if own.commands != new.commands && new.kind != "dprintf" {
        run(gdb, [&[format!("commands {}", own.id)], &new.commands[..], &["end".into()]].concat()).await?;
    }
    Ok(())
}

async fn run(gdb: &Debugger, lines: Vec<String>) -> Result<()> {
    Ok(gdb.ask(Console { lines, read_only: false }).await.map(drop)?)
}
