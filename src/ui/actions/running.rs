//! Actions that move the program.

use anyhow::Result;

use super::breakpoints::cursor_place;
use super::{Action, ActionGroup};
use crate::procedures::second_run;
use crate::procedures::{breakpoints, execution};
use crate::protocol::ResumeKind;
use crate::replay::SeekTarget;
use crate::ui::App;

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Running",
    pane: None,
    actions: &[
        Action::new("run", "Start the program, or start it again; after GDB has died, a new GDB too", run).keys(&["r"]),
        Action::new("continue", "Continue; in non-stop mode, the selected thread", |app, _| resume(app, false))
            .keys(&["c", "f5"]),
        Action::new("continue-all", "Continue every stopped thread", |app, _| resume(app, true)),
        Action::new("continue-past", "Continue past all the waves at this breakpoint", |app, _| {
            app.request("continuing", async |gdb| execution::resume_past_breakpoint(&gdb).await)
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
            app.request("switching", async |gdb| {
                execution::toggle_locking(&gdb);
                Ok(())
            })
        })
        .keys(&["L"]),
        Action::new(
            "rerun-precise",
            "Run again with precise memory, or else up to just before the bad access",
            |app, _| app.request("starting again", async |gdb| second_run::rerun(&gdb).await),
        )
        .keys(&["P"]),
    ],
};

fn run(app: &mut App, _: &str) -> Result<()> {
    let (driver, session) = (app.engine.driver()?, app.session());
    let target = session.current_target();
    if target.has_ended() {
        driver.start(breakpoints::saved(target), Vec::new())?;
        if driver.launch().subject != crate::procedures::Debuggee::Program {
            return Ok(());
        }
    } else if target.is_running() && driver.activity().is_some() {
        driver.interrupt(session.current);
    }
    app.request("starting", async |gdb| execution::run(&gdb).await)
}

fn resume(app: &mut App, all: bool) -> Result<()> {
    app.engine
        .driver()?
        .queue_repeatable(app.session().current, "continuing", async move |gdb| execution::resume(&gdb, all).await);
    Ok(())
}

fn step(app: &mut App, resume_kind: ResumeKind) -> Result<()> {
    if !app.engine.is_live() {
        return app.engine.seek(SeekTarget::Next);
    }
    app.engine
        .driver()?
        .queue_repeatable(app.session().current, "stepping", async move |gdb| execution::step(&gdb, resume_kind).await);
    Ok(())
}

fn run_to(app: &mut App, all_waves: bool) -> Result<()> {
    let place = cursor_place(app)?;
    app.request("running to the cursor", async move |gdb| execution::run_to(&gdb, place, all_waves).await)
}

fn interrupt(app: &mut App, _: &str) -> Result<()> {
    app.pending_actions.clear();
    app.engine.is_playing = false;
    let is_quiet = {
        let session = app.session();
        !session.current_target().is_running() && session.current_target().unanswered().is_none()
    };
    match app.engine.background() {
        Some(driver) if !is_quiet || !driver.is_idle() || !app.engine.is_live() => {
            driver.interrupt(driver.live().session().current)
        }
        _ => app.show_message(format!("Nothing is running. To leave, press {}.", app.keymap.way_to("quit"))),
    }
    Ok(())
}
