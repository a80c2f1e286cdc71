//! Pausing a stress run, debugging one of its inferiors, and coming back.

use anyhow::{Context, Result, ensure};

use crate::journal::Focus;
use crate::procedures::stress;
use crate::session::stress::HaltReason;
use crate::ui::{Action, ActionGroup, App, Effect, PaneId};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "The timeline of a stress run",
    pane: Some(PaneId::Timeline),
    actions: &[
        Action::new("pause-or-resume", "Pause the run, or let it go on", toggle)
            .keys(&["space", "p"])
            .hint("pause/resume"),
        Action::new("inspect", "Pause, and debug the selected inferior in the usual panes", inspect)
            .keys(&["enter"])
            .hint("debug"),
        Action::new("sort", "List the inferiors as they reached the kernel, or by number", |app, _| {
            app.panes.timeline.is_sorted ^= true;
            Ok(())
        })
        .keys(&["s"])
        .hint("sort"),
        Action::new("next-failure", "Select the next inferior that failed", next_failure).keys(&["f"]),
        Action::new("compare", "Show the rounds side by side, or one of them alone", |app, _| {
            ensure!(
                app.panes.timeline.drawn.rounds > 1,
                "there is only one round so far; --sweep and --repeat make more"
            );
            app.panes.timeline.compares = Some(!app.panes.timeline.drawn.compares);
            Ok(())
        })
        .keys(&["v"])
        .hint("rounds"),
        Action::new("abort", "End the run and leave, without asking", |app, _| {
            app.effects.push(Effect::Quit);
            Ok(())
        })
        .keys(&["ctrl-c"]),
    ],
};

pub const EVERYWHERE: ActionGroup = ActionGroup {
    title: "Stress runs",
    pane: None,
    actions: &[
        Action::new("timeline", "Go back to the timeline", |app, _| {
            ensure!(app.session().is_stress(), "only `wavebreak stress` has a timeline");
            app.show(PaneId::Timeline);
            Ok(())
        })
        .keys(&["T"]),
        Action::new("pause", "Start and resume no more inferiors, and stop the clock", |app, _| set_paused(app, true)),
        Action::new("resume", "Let the run go on, and show its timeline", |app, _| set_paused(app, false)),
    ],
};

fn toggle(app: &mut App, _: &str) -> Result<()> {
    if !app.engine.is_live() {
        return app.perform("play");
    }
    let is_paused = app.session().stress.as_ref().is_some_and(|stress| stress.is_paused);
    set_paused(app, !is_paused)
}

fn set_paused(app: &mut App, is_paused: bool) -> Result<()> {
    let is_under_way = app.session().stress.as_ref().is_some_and(|stress| stress.finish.is_none());
    ensure!(is_under_way, "no stress run is under way");
    stress::pause(app.engine.driver()?.live(), is_paused);
    if !is_paused {
        app.panes.timeline.round = None;
        app.show(PaneId::Timeline);
    }
    Ok(())
}

fn inspect(app: &mut App, _: &str) -> Result<()> {
    let session = app.session();
    let run = session.stress.as_deref().context("no stress run has begun")?;
    let (round, row) = app.panes.timeline.selection(run);
    let row = run.rounds.get(round).and_then(|round| round.rows.get(row)).context("there is no inferior yet")?;
    let (debugger, inferior) = row.place.context("that inferior has not started")?;
    let target = session.target(debugger);
    let interest = |halt| {
        [HaltReason::Faulted, HaltReason::InKernel, HaltReason::AtMain]
            .iter()
            .position(|&kind| Some(kind) == halt)
            .unwrap_or(3)
    };
    let stopped = target.threads.of(inferior).filter(|thread| !thread.running && !target.has_ended());
    let thread = stopped.min_by_key(|thread| (interest(row.halted.get(&thread.id).copied()), !thread.is_wave()));
    let is_alive = target.inferior(inferior).is_some_and(|inferior| inferior.is_live) && !target.has_ended();

    if app.engine.is_live() && run.finish.is_none() {
        set_paused(app, true)?;
    }
    app.engine.is_playing = false;
    app.engine.focus(debugger, thread.map_or(Focus::on_inferior(inferior), |thread| target.focus_on(thread)));
    app.show(app.layout.code_pane());
    // With a GDB each, the panes call every inferior 1.
    let key = app.keymap.way_to("timeline");
    let consequence = if is_alive { "" } else { ", which has ended" };
    app.show_message(format!(
        "This is inferior {} of the round{consequence}. {key} goes back to the timeline.",
        row.number
    ));
    if !is_alive {
        app.layout.reveal(PaneId::Program);
    } else if thread.is_none() && app.engine.is_live() {
        app.request("interrupting", async move |gdb| stress::stop_inferior(&gdb, inferior).await)?;
    }
    Ok(())
}

fn next_failure(app: &mut App, _: &str) -> Result<()> {
    let session = app.session();
    let run = session.stress.as_deref().context("no stress run has begun")?;
    let here = app.panes.timeline.selection(run);
    let failures = run.rounds.iter().enumerate().flat_map(|(number, round)| {
        round.rows.iter().enumerate().filter(|(_, row)| row.failure.is_some()).map(move |(row, _)| (number, row))
    });
    let (round, row) = failures.min_by_key(|&place| (place <= here, place)).context("no inferior has failed")?;
    (app.panes.timeline.round, app.panes.timeline.row) = (Some(round), Some(row));
    Ok(())
}
