//! Actions that choose the wave, lane and frame that the panes show.

use anyhow::{Context, Result};

use super::{Action, ActionGroup};
use crate::inspect::goto::GotoTarget;
use crate::journal::Focus;
use crate::protocol::{Backtrace, ExecMask, Lane, Unavailable};
use crate::ui::App;

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Waves, lanes and frames",
    pane: None,
    actions: &[
        Action::new(
            "goto",
            "Go to a wave (15,0,0)/3, a work-item (15,0,0)[232], a global index [4072] or a thread 9",
            goto,
        )
        .takes("WHERE")
        .keys(&["g"]),
        Action::new("next-wave", "Select the next wave", |app, _| cycle(app, false)).keys(&["]"]),
        Action::new("previous-wave", "Select the previous wave", |app, _| cycle(app, true)).keys(&["["]),
        Action::new("odd-wave", "Select a faulted wave, or one of the smallest group", |app, _| {
            app.when_known(|app, lookup| {
                lookup.threads_listed()?;
                let wave =
                    lookup.target.threads.wave_groups().odd_wave().ok_or(Unavailable::because("no wave is stopped"))?;
                app.focus_thread(wave).map_err(Unavailable::because)
            })
        })
        .keys(&["!"]),
        Action::new("lane", "Select a lane", |app, text| {
            let lane: i32 = text.parse().ok().with_context(|| format!("`{text}` is not a lane number"))?;
            choose_lane(app, move |_, _| lane)
        })
        .takes("N"),
        Action::new("next-lane", "Select the next lane", |app, _| choose_lane(app, |lane, size| (lane + 1) % size))
            .keys(&["."]),
        Action::new("previous-lane", "Select the previous lane", |app, _| {
            choose_lane(app, |lane, size| (lane + size - 1) % size)
        })
        .keys(&[","]),
        Action::new("up", "Select the calling frame", |app, _| choose_frame(app, |frame| frame.checked_add(1)))
            .keys(&["u"]),
        Action::new("down", "Select the called frame", |app, _| choose_frame(app, |frame| frame.checked_sub(1)))
            .keys(&["d"]),
        Action::new("frame", "Select a frame", |app, text| {
            let level = text.parse().ok().with_context(|| format!("`{text}` is not a frame number"))?;
            choose_frame(app, move |_| Some(level))
        })
        .takes("N"),
    ],
};

fn goto(app: &mut App, text: &str) -> Result<()> {
    let destination = GotoTarget::parse(text).with_context(|| {
        format!("`{text}` is not a wave like (15,0,0)/3, a work-item like (15,0,0)[232], a global index like [4072] or a thread number")
    })?;
    app.when_known(move |app, lookup| destination.find(lookup).map(|focus| app.set_focus(focus)))
}

/// Goes through the waves, or through the host threads where there are none.
fn cycle(app: &mut App, backwards: bool) -> Result<()> {
    app.when_known(move |app, lookup| {
        lookup.threads_listed()?;
        let threads = &lookup.target.threads;
        let has_waves = threads.wave_groups().waves > 0;
        let mut others = threads
            .after(lookup.target.focus.thread.unwrap_or(crate::protocol::ThreadId(0)))
            .filter(|thread| thread.is_wave() == has_waves);
        let next = if backwards { others.next_back() } else { others.next() };
        let next = next.ok_or(Unavailable::because(if has_waves {
            "there is no other wave"
        } else {
            "there are no waves, and no other thread"
        }))?;
        app.set_focus(lookup.target.focus_on(next));
        Ok(())
    })
}

/// `choose` gets the present lane and the wave's size.
fn choose_lane(app: &mut App, choose: impl Fn(i32, i32) -> i32 + 'static) -> Result<()> {
    app.when_known(move |app, lookup| {
        let focus = lookup.target.focus;
        let (thread, lane) =
            focus.thread.zip(focus.lane).ok_or(Unavailable::because("only a wave has lanes; select one first"))?;
        let size = match lookup.latest(ExecMask { thread }) {
            Err(Unavailable::NotRecorded) => 64,
            exec => exec?.0.wave_size as i32,
        };
        let chosen = choose(lane.into(), size);
        if !(0..size).contains(&chosen) {
            return Err(Unavailable::because(format!("there is no lane {chosen}: this wave has {size}")));
        }
        app.set_focus(Focus { lane: Some(chosen as Lane), ..focus });
        Ok(())
    })
}

pub fn choose_frame(app: &mut App, choose: impl Fn(u32) -> Option<u32> + 'static) -> Result<()> {
    app.when_known(move |app, lookup| {
        let focus = lookup.target.focus;
        let depth =
            lookup.get(Backtrace { thread: focus.thread.ok_or(Unavailable::because("no thread is selected"))? })?.len();
        let frame = choose(focus.frame).filter(|&frame| (frame as usize) < depth);
        let frame =
            frame.ok_or_else(|| Unavailable::because(format!("there is no such frame: the stack has {depth}")))?;
        app.set_focus(Focus { frame, ..focus });
        Ok(())
    })
}
