//! Actions that move the program.

use anyhow::{Context, Result};

use super::breakpoints::cursor_place;
use super::{Action, ActionGroup};
use crate::engine::Rerun;
use crate::gdb::Debugger;
use crate::journal::Note;
use crate::procedures::execution;
use crate::protocol::{LocationSpec, ResumeKind};
use crate::replay::SeekTarget;
use crate::ui::App;

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Running",
    pane: None,
    actions: &[
        Action::new("run", "Start the program, or start it again; after GDB has died, a new GDB too", |app, _| {
            app.engine.driver()?.rerun(Rerun::Plain)
        })
        .keys(&["r"]),
        Action::new("continue", "Continue; in non-stop mode, the selected thread", |app, _| resume(app, false))
            .keys(&["c", "f5"]),
        Action::new("continue-all", "Continue every stopped thread", |app, _| resume(app, true)),
        Action::new("continue-past", "Continue past all the waves at this breakpoint", |app, _| {
            let is_job = app.session().is_job();
            app.engine.driver()?.resume_ranks(async move |gdb: Debugger| {
                match execution::breakpoints_that_hold_waves(&gdb.target()) {
                    ids if is_job && ids.is_empty() => execution::resume(&gdb, true).await,
                    _ => execution::resume_past_breakpoint(&gdb).await,
                }
            })
        })
        .keys(&["C"]),
        Action::new("next", "Step to the next line, over calls", |app, _| step(app, ResumeKind::Next))
            .keys(&["n", "f10"]),
        Action::new("step", "Step to the next line, into calls", |app, _| step(app, ResumeKind::Step))
            .keys(&["s", "f11"]),
        Action::new("nexti", "Step one instruction, over calls", |app, _| step(app, ResumeKind::NextInstruction))
            .keys(&["N"]),
        Action::new("stepi", "Step one instruction", |app, _| step(app, ResumeKind::StepInstruction)).keys(&["S"]),
        Action::new("finish", "Run until the selected frame returns", |app, _| step(app, ResumeKind::Finish))
            .keys(&["f", "shift-f11"]),
        Action::new("run-to-cursor", "Run the selected wave, or the host, to the cursor", |app, _| run_to(app, false))
            .keys(&["a"]),
        Action::new("all-to-cursor", "Run all waves of the dispatch to the cursor", |app, _| run_to(app, true))
            .keys(&["A"]),
        Action::new("interrupt", "Stop the program, or cancel slow work", interrupt).keys(&["ctrl-c"]),
        Action::new("lock", "Switch whether a step moves the selected wave alone, or everything", |app, _| {
            let live = app.engine.driver()?.live();
            let current = live.current().context("there is no debugger")?;
            execution::toggle_locking(&current);
            let (chosen, others) = (current.target().chosen_locking, live.session().chosen_debuggers());
            let others = others.into_iter().filter(|&other| other != current.id());
            others.for_each(|other| drop(live.record(other, Note::Locked(chosen).into())));
            Ok(())
        })
        .keys(&["L"]),
        Action::new(
            "rerun-precise",
            "Run again for what a fault lacks: its exact instruction, its lanes or its Python line",
            |app, _| app.engine.driver()?.rerun(Rerun::PreciseMemory),
        )
        .keys(&["P"]),
    ],
};

fn resume(app: &mut App, all: bool) -> Result<()> {
    app.engine.driver()?.resume_ranks(async move |gdb: Debugger| execution::resume(&gdb, all).await)
}

fn step(app: &mut App, resume_kind: ResumeKind) -> Result<()> {
    if !app.engine.is_live() {
        return app.engine.seek(SeekTarget::Next);
    }
    app.engine.driver()?.step_ranks("stepping", async move |gdb: Debugger| execution::step(&gdb, resume_kind).await)
}

fn run_to(app: &mut App, all_waves: bool) -> Result<()> {
    let (place, label) = (cursor_place(app)?, "running to the cursor");
    // An address means nothing in another rank.
    let is_for_ranks = app.session().is_job() && !matches!(place, LocationSpec::Address(_));
    let (driver, work) =
        (app.engine.driver()?, async move |gdb: Debugger| execution::run_to(&gdb, place, all_waves).await);
    if is_for_ranks {
        return driver.step_ranks(label, work);
    }
    driver.queue(app.session().current, label, work);
    Ok(())
}

fn interrupt(app: &mut App, _: &str) -> Result<()> {
    app.pending_actions.clear();
    app.engine.is_playing = false;
    let is_quiet = {
        let session = app.session();
        let mut debuggers = session.chosen_debuggers().into_iter();
        debuggers.all(|it| !session.target(it).is_running()) && session.current_target().unanswered().is_none()
    };
    match app.engine.background() {
        Some(driver) if !is_quiet || !driver.is_idle() || !app.engine.is_live() => driver.interrupt_ranks(),
        _ if app.session().is_job() => app.show_message("None of the chosen ranks is running."),
        _ => app.show_message(format!("Nothing is running. To leave, press {}.", app.keymap.way_to("quit"))),
    }
    Ok(())
}
