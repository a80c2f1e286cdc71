//! Actions on the screen itself: panes, cursors, search, themes and leaving.

use anyhow::{Context, Result, bail, ensure};

use super::{Action, ActionGroup};
use crate::procedures::source_map;
use crate::protocol::{OsText, Unavailable};
use crate::session::{ProcessOrigin, Target};
use crate::theme::BUILT_IN;
use crate::ui::overlays::{Overlay, Picker};
use crate::ui::panes::{Pane, Slot};
use crate::ui::widgets::Move;
use crate::ui::{App, Effect, PaneId};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "The screen",
    pane: None,
    actions: &[
        Action::new("palette", "List and run actions, or a GDB command", |app, _| {
            app.prompt("");
            Ok(())
        })
        .keys(&[":"]),
        Action::new("help", "Show the keys", |app, _| open(app, Overlay::help())).keys(&["?", "f1"]),
        Action::new("console", "Type GDB commands; esc returns to single keys", |app, _| show(app, PaneId::Console))
            .keys(&["i"]),
        Action::new("pane", "Go to a pane, by its title", pane).takes("NAME").keys(&[
            "1=waves",
            "2=stack",
            "3=source",
            "4=isa",
            "5=fault",
            "6=values",
            "7=registers",
            "8=memory",
            "9=breakpoints",
            "0=grid",
            "H=launches",
            "I=program",
            "O=kernels",
        ]),
        Action::new("next-pane", "Go to the next pane or tab", |app, _| cycle(app, 1)).keys(&["tab"]),
        Action::new("previous-pane", "Go to the previous pane or tab", |app, _| cycle(app, -1)).keys(&["shift-tab"]),
        Action::new("back", "Undo the zoom, and go back to the code", |app, _| {
            app.layout.is_zoomed = false;
            show(app, app.layout.code_pane())
        })
        .keys(&["esc"]),
        Action::new("zoom", "Let this pane fill the screen, or put it back", |app, _| {
            app.layout.is_zoomed ^= true;
            Ok(())
        })
        .keys(&["z"]),
        Action::new("layout", "Choose source, ISA, both or as needed, or show the registers", |app, name| {
            app.choose_layout(name)
        })
        .takes("src|asm|split|auto|regs|next")
        .keys(&["v=next"]),
        Action::new("taller", "Make this pane taller", |app, _| resize(app, false, 1)).keys(&["+"]),
        Action::new("shorter", "Make this pane shorter", |app, _| resize(app, false, -1)).keys(&["-"]),
        Action::new("wider", "Make this pane wider", |app, _| resize(app, true, 2)).keys(&["shift-right"]),
        Action::new("narrower", "Make this pane narrower", |app, _| resize(app, true, -2)).keys(&["shift-left"]),
        Action::new("open", "Pick a file or function to show", |app, text| {
            open(app, Overlay::Picker(Picker::new(text)))
        })
        .takes("[NAME]")
        .keys(&["o"]),
        Action::new("search", "Search this pane; in the tree, filter it", |app, text| search(app, Some(text), false))
            .takes("[TEXT]")
            .keys(&["/=…"]),
        Action::new("search-next", "Go to the next match", |app, _| search(app, None, false)).keys(&["ctrl-n", "f3"]),
        Action::new("search-previous", "Go to the previous match", |app, _| search(app, None, true)).keys(&["ctrl-p"]),
        Action::new("remap", "Say where missing source files are now", remap).takes("FROM=TO|FOLDER").keys(&["M"]),
        Action::new("edit", "Open the cursor's line in $EDITOR", |app, _| {
            let line = app.panes.source.cursor_line().context("there is no source line to open")?;
            ensure!(
                app.engine.background().is_some_and(|driver| !driver.launch().invocation.is_remote()),
                "this source is not a file on this machine"
            );
            effect(app, Effect::Edit(line))
        })
        .keys(&["e"]),
        Action::new("copy", "Copy what is under the cursor to the clipboard, over ssh too", copy).keys(&["y"]),
        Action::new("theme", "Switch to a theme, or to the next one", theme).takes("[NAME|FILE]").keys(&["ctrl-t"]),
        Action::new("redraw", "Draw the whole screen again", |app, _| effect(app, Effect::Redraw)).keys(&["ctrl-l"]),
        Action::new("suspend", "Go back to the shell; `fg` returns", |app, _| effect(app, Effect::Suspend))
            .keys(&["ctrl-z"]),
        Action::new("quit", "Leave; a launched program is killed, an attached one lives on", quit).keys(&["q"]),
    ],
};

pub const MOVES: ActionGroup = ActionGroup {
    title: "Cursors",
    pane: None,
    actions: &[
        Action::new("cursor-up", "Move up", |app, _| go(app, Move::Up)).keys(&["k", "up"]),
        Action::new("cursor-down", "Move down", |app, _| go(app, Move::Down)).keys(&["j", "down"]),
        Action::new("cursor-left", "Move left, or collapse", |app, _| go(app, Move::Left)).keys(&["h", "left"]),
        Action::new("cursor-right", "Move right, or expand", |app, _| go(app, Move::Right)).keys(&["l", "right"]),
        Action::new("page-up", "Move up a page", |app, _| go(app, Move::PageUp)).keys(&["pageup", "ctrl-u"]),
        Action::new("page-down", "Move down a page", |app, _| go(app, Move::PageDown)).keys(&["pagedown", "ctrl-d"]),
        Action::new("top", "Move to the top", |app, _| go(app, Move::Top)).keys(&["home"]),
        Action::new("bottom", "Move to the bottom", |app, _| go(app, Move::Bottom)).keys(&["end", "G"]),
    ],
};

fn show(app: &mut App, pane: PaneId) -> Result<()> {
    app.show(pane);
    Ok(())
}

fn open(app: &mut App, overlay: Overlay) -> Result<()> {
    app.overlay = Some(overlay);
    Ok(())
}

fn effect(app: &mut App, effect: Effect) -> Result<()> {
    app.effects.push(effect);
    Ok(())
}

fn go(app: &mut App, resume_kind: Move) -> Result<()> {
    app.panes.get_mut(app.layout.focused).go(resume_kind);
    Ok(())
}

fn pane(app: &mut App, name: &str) -> Result<()> {
    let is_file = app.panes.source.shown_file().is_some_and(|file| file.file_name().eq_ignore_ascii_case(name));
    let Some(pane) = PaneId::named(name).or(is_file.then_some(PaneId::Source)) else {
        bail!(
            "there is no pane `{name}`; there are {}",
            itertools::join(PaneId::ALL.iter().map(|pane| pane.title().to_lowercase()), ", ")
        );
    };
    show(app, pane)
}

fn cycle(app: &mut App, step: isize) -> Result<()> {
    let has_tab = |pane: &PaneId| *pane == app.layout.focused || !app.arrangement.without_tab.contains(pane);
    let panes: Vec<_> =
        PaneId::ALL.iter().copied().filter(|pane| pane.slot() != Slot::Whole && has_tab(pane)).collect();
    let index = panes.iter().position(|&pane| pane == app.layout.focused).unwrap_or(0);
    show(app, panes[(index + panes.len()).wrapping_add_signed(step) % panes.len()])
}

fn resize(app: &mut App, in_width: bool, cells: i16) -> Result<()> {
    let (divider, direction) = app.arrangement.divider_to_grow(app.layout.focused, in_width);
    app.layout.shift(divider, direction * cells);
    Ok(())
}

fn search(app: &mut App, pattern: Option<&str>, backwards: bool) -> Result<()> {
    if app.layout.focused == PaneId::Source && !app.panes.source.has_text() {
        let pattern = pattern.map(str::to_owned);
        return app.when_known(move |app, lookup| {
            app.panes.source.load(lookup)?;
            app.panes.source.search(pattern.as_deref(), backwards).map_err(Unavailable::because)
        });
    }
    app.panes.get_mut(app.layout.focused).search(pattern, backwards)
}

fn copy(app: &mut App, _: &str) -> Result<()> {
    app.when_known(|app, lookup| {
        let text = app.panes.get(app.layout.focused).copy(lookup)?;
        app.show_message(format!(
            "Sent to the clipboard, if the terminal allows it: {:.60}",
            text.lines().next().unwrap_or_default()
        ));
        app.effects.push(Effect::Copy(text));
        Ok(())
    })
}

fn remap(app: &mut App, rule: &str) -> Result<()> {
    let folder = || Some(OsText::new(app.panes.source.shown_file()?.path().parent()?));
    let (from, to) = match rule.split_once('=') {
        Some((from, to)) => (OsText::new(from.trim()), OsText::new(to.trim())),
        None => (folder().context("no source file is shown; give FROM=TO")?, OsText::new(rule)),
    };
    app.request("remapping", async |gdb| source_map::add_rule(&gdb, from, to).await)
}

fn theme(app: &mut App, name: &str) -> Result<()> {
    let current = app.settings.config.theme.as_deref().unwrap_or(BUILT_IN[0]);
    let next =
        BUILT_IN[BUILT_IN.iter().position(|&name| name == current).map_or(0, |index| (index + 1) % BUILT_IN.len())];
    let name = if name.is_empty() { next } else { name };
    app.theme = app.settings.theme(name)?;
    app.settings.config.theme = Some(name.to_owned());
    Ok(())
}

fn quit(app: &mut App, _: &str) -> Result<()> {
    let session = app.engine.background().map(|driver| driver.live().session());
    let has_process =
        |target: &Target| target.has_process() && !target.has_ended() && target.origin != ProcessOrigin::Core;
    let origin = session.as_deref().and_then(|session| {
        let root = if session.is_job() { session.target(session.root()) } else { session.current_target() };
        (has_process(root) || session.followed().any(|(_, rank, _)| has_process(rank))).then_some(root.origin)
    });
    drop(session);
    match origin {
        Some(origin) => open(app, Overlay::Quit(origin)),
        None => effect(app, Effect::Quit),
    }
}
