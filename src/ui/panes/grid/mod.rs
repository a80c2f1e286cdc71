//! A map of the dispatch's workgroups, with the hits of `:find` on it and beside it.

mod actions;
mod map;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Position, Rect, Size};
use ratatui::text::Line;

pub use self::actions::{ACTIONS, EVERYWHERE};
use self::map::{GridMap, block_of};
use super::{Pane, PaneId};
use crate::inspect::dispatch::kernel_name;
use crate::journal::{DebuggerId, Hit};
use crate::protocol::{Dim3, Dispatch, Fact, ThreadId, Unavailable};
use crate::report::search;
use crate::report::words::counted;
use crate::session::{Lookup, Search, Target};
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::widgets::{Cursor, Move, draw_hint, put, reversed_if, take_bottom, take_right, take_top};

const GAUGE_WIDTH: usize = 16;

#[derive(Default)]
pub struct GridPane {
    by_state: bool,
    /// A workgroup, so that it stays put when the map is laid out anew.
    cursor: Dim3,
    list: Cursor,
    /// The focus and the first hit, when the cursor was last put on one of them.
    followed: (Option<ThreadId>, Option<(u64, ThreadId)>),
    map: Option<(MapInputs, GridMap)>,
    /// Where the map and the list were drawn, from the pane's corner.
    places: (Rect, Rect),
}

/// All that a map depends on.
#[derive(PartialEq)]
struct MapInputs {
    moment: (DebuggerId, usize, u64),
    dispatch: (u32, bool),
    search: Option<(u64, usize)>,
    by_state: bool,
    room: Size,
}

impl Pane for GridPane {
    fn draw(&mut self, cx: &DrawContext, whole: Rect, buf: &mut Buffer) {
        let (target, mut area) = (cx.target, whole.inner(Margin::new(1, 0)));
        let (number, kernel) = match shown_dispatch(cx) {
            Ok(shown) => shown,
            Err(unavailable) => {
                self.map = None;
                return draw_hint(cx, unavailable, whole, buf);
            }
        };
        let dispatch = cx.lookup.devices().ok().and_then(|devices| devices.dispatch(Some(number)));
        let (heading, legend) = (take_top(&mut area, 1), take_bottom(&mut area, 1));
        let selection = take_bottom(&mut area, 1);
        let mut list = Rect::default();
        if let Some(search) = &target.search {
            put(buf, take_top(&mut area, 1), &progress(cx, search));
            if !search.covered.hits.is_empty() {
                let width = (area.width / 3).min(44);
                list = take_right(&mut area, width);
                self.draw_hits(cx, &search.covered.hits, list, buf);
            }
        }
        let from_corner =
            |rect: Rect| Rect { x: rect.x.saturating_sub(whole.x), y: rect.y.saturating_sub(whole.y), ..rect };
        self.places = (from_corner(area), from_corner(list));

        let search = target.fresh_search();
        let basis = MapInputs {
            moment: (cx.lookup.session.current, target.stops, target.threads.version()),
            dispatch: (number, dispatch.is_some()),
            search: search.map(|search| (search.began, search.covered.hits.len())),
            by_state: self.by_state,
            room: area.as_size(),
        };
        self.follow(target, dispatch);
        self.map.take_if(|(old, _)| *old != basis);
        let (_, map) = self
            .map
            .get_or_insert_with(|| (basis, GridMap::new(target, number, dispatch, self.by_state, area.as_size())));
        let cursor = map.shape.cell_of(self.cursor).unwrap_or(0);
        draw_cells(cx, map, cursor, area, buf);
        let size = cx.span(Role::Dim, format!("  {}", describe_size(map, dispatch)));
        put(buf, heading, &Line::from(vec![cx.span(Role::Function, kernel), size]));
        put(buf, selection, &describe_cell(cx, map, cursor));
        put(buf, legend, &describe_marks(cx, map));
    }

    fn has_tab(&self, cx: &DrawContext) -> bool {
        cx.target.capabilities().gpu && cx.target.has_process()
    }

    fn go(&mut self, resume_kind: Move) {
        let Some((_, GridMap { shape, .. })) = &self.map else { return };
        let cell = shape.cell_of(self.cursor).unwrap_or(0);
        let to = match resume_kind {
            Move::Scroll(_) => return self.list.go(resume_kind),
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

    fn click(&mut self, at: Position) -> Option<String> {
        let ((area, list), shape) = (self.places, self.map.as_ref()?.1.shape);
        if list.contains(at) {
            return self.list.click(at.y - list.y).then(|| "select-hit".into());
        }
        let column = Some(usize::from(at.x.checked_sub(area.x)? / shape.cell_width))
            .filter(|&column| column < shape.columns && area.contains(at))?;
        self.cursor = shape.first_in(usize::from(at.y - area.y) * shape.columns + column)?;
        Some("select-cell".into())
    }

    fn copy(&self, lookup: &Lookup) -> Fact<String> {
        let search =
            lookup.target.search.as_ref().ok_or(Unavailable::because("there is no search to copy the hits of"))?;
        Ok(search.covered.hits.iter().map(|hit| describe_hit(hit) + "\n").collect())
    }
}

impl GridPane {
    /// Puts the cursor on a new search's first hit, or else on a newly selected wave.
    fn follow(&mut self, target: &Target, dispatch: Option<&Dispatch>) {
        let hit = target.fresh_search().and_then(|search| Some((search.began, search.covered.hits.first()?.thread)));
        let (old_focus, old_hit) = std::mem::replace(&mut self.followed, (target.focus.thread, hit));
        let thread = match hit {
            Some((_, thread)) if hit != old_hit => Some(thread),
            _ => target.focus.thread.filter(|_| target.focus.thread != old_focus),
        };
        self.cursor = thread.and_then(|id| block_of(target.threads.get(id)?, dispatch)).unwrap_or(self.cursor);
    }

    fn draw_hits(&mut self, cx: &DrawContext, hits: &[Hit], area: Rect, buf: &mut Buffer) {
        let role = |role| if cx.target.fresh_search().is_some() { role } else { Role::Stale };
        for (row, index) in area.rows().zip(self.list.window(hits.len(), area.height)) {
            if cx.target.focus.thread == Some(hits[index].thread) {
                buf.set_style(row, cx.selection(PaneId::Grid));
            }
            put(
                buf,
                row,
                &Line::from(vec![
                    cx.span(role(Role::Exception), " ★ "),
                    cx.span(role(Role::Text), describe_hit(&hits[index])),
                ]),
            );
        }
    }
}

fn draw_cells(cx: &DrawContext, map: &GridMap, cursor: usize, area: Rect, buf: &mut Buffer) {
    let shape = map.shape;
    for (index, cell) in map.cells.iter().enumerate().filter(|(index, _)| shape.first_in(*index).is_some()) {
        let mark = cell.map(|cell| &map.legend[cell.mark]);
        let (glyph, role) = mark.map_or(("·", Role::Dim), |mark| (mark.glyph, mark.role));
        let (row, column) = ((index / shape.columns) as u16, (index % shape.columns) as u16);
        let at = Position::new(area.x + column * shape.cell_width, area.y + row);
        if area.contains(at) {
            buf[at].set_symbol(glyph).set_style(reversed_if(index == cursor, cx.style(role)));
        }
    }
}

fn describe_size(map: &GridMap, dispatch: Option<&Dispatch>) -> String {
    match dispatch {
        Some(dispatch) => format!(
            "{} of {} resident · gridDim {} · blockDim {}",
            indicatif::HumanCount(map.resident as u64),
            counted(map.shape.workgroups.volume(), "workgroup"),
            map.shape.workgroups,
            dispatch.workgroup
        ),
        None => format!("{} resident · the grid's size is unknown", counted(map.resident, "workgroup")),
    }
}

fn describe_cell(cx: &DrawContext, map: &GridMap, index: usize) -> Line<'static> {
    let first = map.shape.first_in(index).unwrap_or_default();
    let name = match map.shape.per_cell() {
        1 => format!("workgroup {first}"),
        several => format!("{} from {first}", counted(several, "workgroup")),
    };
    let state = match map.cells.get(index).copied().flatten() {
        Some(cell) => format!("  {} · {}", counted(cell.waves, "wave"), map.legend[cell.mark].label),
        None => "  not resident: ended, or not begun".into(),
    };
    Line::from(vec![cx.span(Role::Text, name), cx.span(Role::Dim, state)])
}

fn describe_marks(cx: &DrawContext, map: &GridMap) -> Line<'static> {
    let marks = map.legend.iter().filter(|mark| mark.waves > 0).flat_map(|mark| {
        let meaning = format!(" {} ({})  ", mark.label, counted(mark.waves, "wave"));
        [cx.span(mark.role, mark.glyph), cx.span(Role::Dim, meaning)]
    });
    let has_absent = (map.resident as u64) < map.shape.workgroups.volume();
    marks.chain(has_absent.then(|| cx.span(Role::Dim, "· not resident"))).collect()
}

fn describe_hit(hit: &Hit) -> String {
    format!("{} lane{} {}", hit.wave, if hit.lanes.len() == 1 { "" } else { "s" }, hit.lanes)
}

/// The selected wave's dispatch, else the odd wave's, and its kernel's name.
fn shown_dispatch(cx: &DrawContext) -> Fact<(u32, String)> {
    let (target, placed) = (cx.target, cx.lookup.threads_listed());
    let wave = target.focused_thread().filter(|thread| thread.wave().is_some());
    let wave = wave
        .or_else(|| target.threads.get(target.threads.wave_groups().odd_wave()?))
        .filter(|thread| thread.wave().is_some());
    let Some(wave) = wave else {
        return placed.and(Err(if target.has_ended() {
            Unavailable::Ended
        } else if target.is_running() {
            Unavailable::Running
        } else {
            Unavailable::because("no wave is on the GPU")
        }));
    };
    let number = wave
        .wave()
        .and_then(|id| id.dispatch)
        .ok_or(Unavailable::because("this wave's dispatch is unknown, as after an attach"))?;
    let dispatch = cx.lookup.devices().ok().and_then(|devices| devices.dispatch(Some(number)));
    Ok((number, dispatch.map_or_else(|| format!("dispatch {number}"), |it| kernel_name(cx.lookup, wave.id, it))))
}

fn progress(cx: &DrawContext, search: &Search) -> Line<'static> {
    let summary = search::summary(search);
    if cx.target.fresh_search().is_none() {
        return Line::from(cx.span(Role::Stale, format!("earlier: {summary}")));
    }
    if search.has_ended {
        let hint =
            if search.covered.hits.is_empty() { String::new() } else { format!("  {} next hit", cx.key("next-hit")) };
        return Line::from(vec![
            cx.span(if search.is_complete() { Role::Accent } else { Role::Warning }, summary),
            cx.span(Role::Dim, hint),
        ]);
    }
    let done = (search.covered.waves.saturating_mul(GAUGE_WIDTH) / search.waves.max(1)).min(GAUGE_WIDTH);
    Line::from(vec![
        cx.span(Role::Accent, "█".repeat(done)),
        cx.span(Role::Dim, "░".repeat(GAUGE_WIDTH - done)),
        cx.span(Role::Text, format!(" {summary} so far")),
        cx.span(Role::Dim, format!("  {} cancels", cx.key("interrupt"))),
    ])
}
