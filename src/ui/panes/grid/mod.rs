//! A map of the dispatch's workgroups, with the hits of `:find` on it and beside it.

mod map;

use anyhow::{Context as _, Result, anyhow};
use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect, Size};
use ratatui::style::Modifier;
use ratatui::text::Line;

use self::map::{Map, block_of};
use super::{Pane, PaneId};
use crate::diagnosis::{expression, search};
use crate::journal::{DebuggerId, Focus, Hit, Note};
use crate::procedures::find;
use crate::protocol::{Dialect, Dim3, Fact, Lack, ThreadId};
use crate::session::{Search, Target};
use crate::theme::Role;
use crate::ui::widgets::{Cursor, Move, counted, draw_hint, put, rows, take_bottom, take_top};
use crate::ui::{Action, App, Group, Scene};

const GAUGE_WIDTH: usize = 16;

pub const ACTIONS: Group = Group {
    title: "Searching the waves",
    pane: None,
    actions: &[
        Action::new("find", "List the active lanes of all stopped waves in which an expression holds", find)
            .takes("EXPR")
            .keys(&["F"]),
        Action::new("next-hit", "Go to the next wave that :find found", |app, _| cycle(app, false)).keys(&["J"]),
        Action::new("previous-hit", "Go to the previous wave that :find found", |app, _| cycle(app, true)).keys(&["K"]),
    ],
};

pub const PANE_ACTIONS: Group = Group {
    title: "Grid pane",
    pane: Some(PaneId::Grid),
    actions: &[
        Action::new("select-cell", "Go to the most telling wave of this cell", select_cell).keys(&["enter"]).hint("go"),
        Action::new("select-hit", "Go to the hit that is marked in the list", |app, _| {
            go_to_hit(app, app.panes.grid.list.index)
        }),
        Action::new("colour-by", "Colour the map by place or by state", |app, _| {
            app.panes.grid.by_state ^= true;
            Ok(())
        })
        .keys(&["m"])
        .hint("colours"),
    ],
};

#[derive(Default)]
pub struct GridPane {
    by_state: bool,
    /// A workgroup, so that it stays put when the map is laid out anew.
    cursor: Dim3,
    list: Cursor,
    /// The focus and the first hit, when the cursor was last put on one of them.
    followed: (Option<ThreadId>, Option<(u64, ThreadId)>),
    map: Option<(Basis, Map)>,
    /// Where the map and the list were drawn, from the pane's corner.
    places: (Rect, Rect),
}

/// All that a map depends on.
#[derive(PartialEq)]
struct Basis {
    moment: (DebuggerId, usize, u64),
    dispatch: (u32, bool),
    search: Option<(u64, usize)>,
    by_state: bool,
    room: Size,
}

impl Pane for GridPane {
    fn draw(&mut self, scene: &Scene, whole: Rect, buf: &mut Buffer) {
        let (target, mut area) = (scene.target, whole.inner(Margin::new(1, 0)));
        let (number, kernel) = match shown_dispatch(scene) {
            Ok(shown) => shown,
            Err(lack) => {
                self.map = None;
                return draw_hint(scene, lack, whole, buf);
            }
        };
        let dispatch = scene.lookup.devices().ok().and_then(|devices| devices.dispatch(Some(number)));
        let (heading, legend) = (take_top(&mut area, 1), take_bottom(&mut area, 1));
        let selection = take_bottom(&mut area, 1);
        let mut list = Rect::default();
        if let Some(search) = &target.search {
            put(buf, take_top(&mut area, 1), &progress(scene, search));
            if !search.covered.hits.is_empty() {
                let width = (area.width / 3).min(44);
                area.width -= width;
                list = Rect { x: area.right(), width, ..area };
                self.draw_hits(scene, &search.covered.hits, list, buf);
            }
        }
        let from_corner =
            |rect: Rect| Rect { x: rect.x.saturating_sub(whole.x), y: rect.y.saturating_sub(whole.y), ..rect };
        self.places = (from_corner(area), from_corner(list));

        let search = target.fresh_search();
        let basis = Basis {
            moment: (scene.lookup.session.current, target.stops, target.threads.version()),
            dispatch: (number, dispatch.is_some()),
            search: search.map(|search| (search.began, search.covered.hits.len())),
            by_state: self.by_state,
            room: area.as_size(),
        };
        self.map.take_if(|(old, _)| *old != basis);
        let (_, map) =
            self.map.get_or_insert_with(|| (basis, Map::new(target, number, dispatch, self.by_state, area.as_size())));
        let now =
            (target.focus.thread, search.and_then(|search| Some((search.began, search.covered.hits.first()?.thread))));
        let before = std::mem::replace(&mut self.followed, now);
        let followed = now.1.filter(|_| now.1 != before.1).map(|(_, hit)| hit).or(now.0.filter(|_| now.0 != before.0));
        self.cursor = followed.and_then(|id| block_of(target.threads.get(id)?, dispatch)).unwrap_or(self.cursor);

        let (shape, cursor) = (map.shape, map.shape.cell_of(self.cursor).unwrap_or(0));
        for (index, cell) in map.cells.iter().enumerate().filter(|(index, _)| shape.first_in(*index).is_some()) {
            let (glyph, role) =
                cell.map_or(("·", Role::Dim), |cell| (map.legend[cell.mark].glyph, map.legend[cell.mark].role));
            let style =
                scene.style(role).add_modifier(if index == cursor { Modifier::REVERSED } else { Modifier::empty() });
            let at = Position::new(
                area.x + (index % shape.columns) as u16 * shape.cell_width,
                area.y + (index / shape.columns) as u16,
            );
            if area.contains(at) {
                buf[at].set_symbol(glyph).set_style(style);
            }
        }

        let size = match dispatch {
            Some(dispatch) => format!(
                "{} of {} resident · gridDim {} · blockDim {}",
                indicatif::HumanCount(map.resident as u64),
                counted(shape.workgroups.volume(), "workgroup"),
                shape.workgroups,
                dispatch.workgroup
            ),
            None => format!("{} resident · the grid's size is unknown", counted(map.resident, "workgroup")),
        };
        put(
            buf,
            heading,
            &Line::from(vec![scene.span(Role::Function, kernel), scene.span(Role::Dim, format!("  {size}"))]),
        );
        let first = shape.first_in(cursor).unwrap_or_default();
        let name = if shape.per_cell() == 1 {
            format!("workgroup {first}")
        } else {
            format!("{} from {first}", counted(shape.per_cell(), "workgroup"))
        };
        let state = match map.cells.get(cursor).copied().flatten() {
            Some(cell) => format!("  {} · {}", counted(cell.waves, "wave"), map.legend[cell.mark].label),
            None => "  not resident: ended, or not begun".into(),
        };
        put(buf, selection, &Line::from(vec![scene.span(Role::Text, name), scene.span(Role::Dim, state)]));
        let marks = map.legend.iter().filter(|mark| mark.waves > 0).flat_map(|mark| {
            [
                scene.span(mark.role, mark.glyph),
                scene.span(Role::Dim, format!(" {} ({})  ", mark.label, counted(mark.waves, "wave"))),
            ]
        });
        let absent =
            ((map.resident as u64) < shape.workgroups.volume()).then(|| scene.span(Role::Dim, "· not resident"));
        put(buf, legend, &marks.chain(absent).collect());
    }

    fn go(&mut self, motion: Move) {
        let Some((_, Map { shape, .. })) = &self.map else { return };
        let cell = shape.cell_of(self.cursor).unwrap_or(0);
        let to = match motion {
            Move::Scroll(_) => return self.list.go(motion),
            Move::Left => cell.checked_sub(1),
            Move::Right => Some(cell + 1),
            Move::Up => cell.checked_sub(shape.columns),
            Move::Down => Some(cell + shape.columns),
            Move::Top | Move::PageUp => Some(0),
            Move::Bottom | Move::PageDown => {
                shape.cell_of(shape.workgroups.zip(shape.workgroups, |size, _| size.saturating_sub(1)))
            }
        };
        self.cursor = to.and_then(|cell| shape.first_in(cell)).unwrap_or(self.cursor);
    }

    fn click(&mut self, at: Position) -> Option<&'static str> {
        let ((area, list), shape) = (self.places, self.map.as_ref()?.1.shape);
        if list.contains(at) {
            return self.list.click(at.y - list.y).then_some("select-hit");
        }
        let column = Some(usize::from(at.x.checked_sub(area.x)? / shape.cell_width))
            .filter(|&column| column < shape.columns && area.contains(at))?;
        self.cursor = shape.first_in(usize::from(at.y - area.y) * shape.columns + column)?;
        Some("select-cell")
    }

    fn copy(&self, lookup: &crate::session::Lookup) -> Fact<String> {
        let search = lookup.target.search.as_ref().ok_or(Lack::because("there is no search to copy the hits of"))?;
        Ok(search.covered.hits.iter().map(|hit| describe(hit) + "\n").collect())
    }
}

impl GridPane {
    fn draw_hits(&mut self, scene: &Scene, hits: &[Hit], area: Rect, buf: &mut Buffer) {
        let role = |role| if scene.target.fresh_search().is_some() { role } else { Role::Stale };
        for (row, index) in rows(area).zip(self.list.window(hits.len(), area.height)) {
            if scene.target.focus.thread == Some(hits[index].thread) {
                buf.set_style(row, scene.selection(PaneId::Grid));
            }
            put(
                buf,
                row,
                &Line::from(vec![
                    scene.span(role(Role::Exception), " ★ "),
                    scene.span(role(Role::Text), describe(&hits[index])),
                ]),
            );
        }
    }
}

fn describe(hit: &Hit) -> String {
    format!("{} lane{} {}", hit.wave, if hit.lanes.len() == 1 { "" } else { "s" }, hit.lanes)
}

/// The selected wave's dispatch, else the odd wave's, and its kernel's name.
fn shown_dispatch(scene: &Scene) -> Fact<(u32, String)> {
    let (target, placed) = (scene.target, scene.lookup.placed());
    let wave = target.focused_thread().filter(|thread| thread.wave().is_some());
    let wave = wave
        .or_else(|| target.threads.get(target.threads.census().odd_wave()?))
        .filter(|thread| thread.wave().is_some());
    let Some(wave) = wave else {
        return placed.and(Err(if target.is_running() {
            Lack::Running
        } else {
            Lack::because("no wave is on the GPU")
        }));
    };
    let number = wave
        .wave()
        .and_then(|id| id.dispatch)
        .ok_or(Lack::because("this wave's dispatch is unknown, as after an attach"))?;
    Ok((number, wave.name.as_deref().map_or_else(|| format!("dispatch {number}"), str::to_owned)))
}

fn progress(scene: &Scene, search: &Search) -> Line<'static> {
    let summary = search::summary(search);
    if scene.target.fresh_search().is_none() {
        return Line::from(scene.span(Role::Stale, format!("earlier: {summary}")));
    }
    if search.has_ended {
        let hint = if search.covered.hits.is_empty() {
            String::new()
        } else {
            format!("  {} next hit", scene.key("next-hit"))
        };
        return Line::from(vec![
            scene.span(if search.is_complete() { Role::Accent } else { Role::Warning }, summary),
            scene.span(Role::Dim, hint),
        ]);
    }
    let done = (search.covered.waves.saturating_mul(GAUGE_WIDTH) / search.waves.max(1)).min(GAUGE_WIDTH);
    Line::from(vec![
        scene.span(Role::Accent, "█".repeat(done)),
        scene.span(Role::Dim, "░".repeat(GAUGE_WIDTH - done)),
        scene.span(Role::Text, format!(" {summary} so far")),
        scene.span(Role::Dim, format!("  {} cancels", scene.key("interrupt"))),
    ])
}

fn find(app: &mut App, text: &str) -> Result<()> {
    // The most lenient dialect: each wave's own is checked when it is searched.
    expression::check(text, Dialect::Fortran).map_err(|why| anyhow!("cannot search for that: {why}"))?;
    app.show(PaneId::Grid);
    app.panes.grid.list = Cursor::default();
    let text = text.to_owned();
    if app.engine.is_live() {
        return app.request("searching the waves", async |gdb| find::find(&gdb, text).await);
    }
    app.when_known(move |app, lookup| {
        if !lookup.target.fresh_search().is_some_and(|search| search.expression == text && search.has_ended) {
            for step in search::in_recording(lookup, &text)? {
                app.engine.note(lookup.session.current, Note::Searched(step));
            }
        }
        Ok(())
    })
}

fn hits(target: &Target) -> &[Hit] {
    target.search.as_ref().map_or(&[], |search| &search.covered.hits)
}

fn cycle(app: &mut App, backwards: bool) -> Result<()> {
    let session = app.session();
    let (hits, focus) = (hits(session.current_target()), session.current_target().focus);
    let here = hits
        .iter()
        .position(|hit| Some(hit.thread) == focus.thread && focus.lane.is_some_and(|lane| hit.lanes.contains(lane)));
    let next = here.map_or(0, |here| (if backwards { here + hits.len() - 1 } else { here + 1 }) % hits.len());
    drop(session);
    go_to_hit(app, next)
}

fn go_to_hit(app: &mut App, index: usize) -> Result<()> {
    let focus = {
        let session = app.session();
        let target = session.current_target();
        let hit = hits(target).get(index).context("nothing was found; `:find EXPR` searches the waves")?;
        let wave = target.threads.get(hit.thread).with_context(|| format!("wave {} has ended", hit.wave))?;
        let frame = if target.fresh_search().is_some() { hit.frame } else { 0 };
        Focus { frame, lane: hit.lanes.first(), ..target.focus_on(wave) }
    };
    app.panes.grid.list.jump(index);
    app.set_focus(focus);
    Ok(())
}

fn select_cell(app: &mut App, _: &str) -> Result<()> {
    let grid = &app.panes.grid;
    let cell = grid.map.as_ref().and_then(|(_, map)| *map.cells.get(map.shape.cell_of(grid.cursor).unwrap_or(0))?);
    let thread = cell.context("no wave of this workgroup is on the GPU")?.thread;
    let is_fresh = app.session().current_target().fresh_search().is_some();
    let hit = hits(app.session().current_target()).iter().position(|hit| is_fresh && hit.thread == thread);
    match hit {
        Some(index) => go_to_hit(app, index),
        None => app.focus_thread(thread),
    }
}
