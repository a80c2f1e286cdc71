//! Actions that go to a fault's lanes, and that run again to learn more.

use anyhow::Result;

use super::shown_wave;
use crate::diagnosis::fault::{self, bad_lanes};
use crate::engine::{Driver, Rerun};
use crate::journal::Focus;
use crate::protocol::Unavailable;
use crate::ui::{Action, ActionGroup, App, PaneId};

pub const EVERYWHERE: ActionGroup = ActionGroup {
    title: "Faults",
    pane: None,
    actions: &[
        Action::new("next-fault", "Select the first bad lane of the next faulting instruction", next_fault)
            .keys(&["X"]),
        Action::new(
            "rerun-xnack",
            "Run again with precise memory and XNACK, which keeps a load's address",
            |app, _| app.engine.driver()?.rerun(Rerun::Xnack),
        ),
        Action::new("diagnose", "Sample a program that seems to hang, and say what its waves do", |app, _| {
            app.engine.driver().map(Driver::diagnose)
        })
        .keys(&["D"]),
        Action::new("hip-errors", "Stop at each HIP call that fails", catch_hip_errors),
    ],
};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Fault pane",
    pane: Some(PaneId::Fault),
    actions: &[Action::new("bad-lane", "Select the faulted wave's next bad lane, or the lane that is given", bad_lane)
        .takes("[N]")
        .keys(&["enter"])
        .hint("bad lane")],
};

fn bad_lane(app: &mut App, given: &str) -> Result<()> {
    let is_given = !given.is_empty();
    app.when_known(move |app, lookup| {
        let wave = shown_wave(lookup).ok_or(Unavailable::because("no wave has faulted"))?;
        let mut focus = lookup.target.focus_on(wave);
        if !is_given {
            let bad = bad_lanes(lookup, wave)?;
            let after = focus.lane.filter(|_| lookup.target.focus.thread == Some(wave.id));
            let next = bad.iter().find(|&lane| Some(lane) > after).or(bad.first());
            focus.lane = Some(next.ok_or(Unavailable::because("the bad lanes are unknown"))?);
        }
        app.set_focus(focus);
        Ok(())
    })?;
    if is_given { app.perform(&format!("lane {given}")) } else { Ok(()) }
}

fn next_fault(app: &mut App, _: &str) -> Result<()> {
    app.when_known(|app, lookup| {
        if lookup.fault_flags_read() == Err(Unavailable::Pending) {
            return Err(Unavailable::Pending);
        }
        let groups = fault::fault_groups(lookup);
        let here = lookup.target.focused_thread().and_then(|wave| groups.iter().position(|group| group.contains(wave)));
        let next = groups.get(here.map_or(0, |here| (here + 1) % groups.len()));
        let wave = lookup.thread(next.ok_or(Unavailable::because("no wave has faulted"))?.example)?;
        let focus = lookup.target.focus_on(wave);
        let lane = bad_lanes(lookup, wave)?.first().or(focus.lane);
        app.set_focus(Focus { lane, ..focus });
        app.layout.reveal(PaneId::Fault);
        Ok(())
    })
}

fn catch_hip_errors(app: &mut App, _: &str) -> Result<()> {
    app.engine.driver()?.catch_hip_errors();
    Ok(())
}
