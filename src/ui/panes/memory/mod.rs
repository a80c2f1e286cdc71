//! Memory in any address space: what is shown, the cursor in it, and what can be done at the cursor.

mod heat_map;
mod table;

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use self::heat_map::HeatView;
use self::table::TableView;
use super::{Pane, PaneId};
use crate::diagnosis::element::Element;
use crate::diagnosis::pages::{Pages, context_for};
use crate::diagnosis::region::{Look, Region, Request};
use crate::diagnosis::values;
use crate::journal::{Note, Tone};
use crate::procedures::export::Export;
use crate::procedures::variables;
use crate::protocol::*;
use crate::session::Lookup;
use crate::theme::Role;
use crate::ui::widgets::{Move, draw_hint, put, put_right, take_top};
use crate::ui::{Action, App, Group, Scene};

pub const GENERAL_ACTIONS: Group = Group {
    title: "Memory",
    pane: None,
    actions: &[Action::new(
        "memory",
        "Show memory: `out`, `tile as 16x16 heat`, `local#0 as f16 64`, `0x7f00`",
        examine,
    )
    .takes("EXPRESSION [as TYPE SHAPE hex|array|heat]")
    .keys(&["m"])],
};

pub const ACTIONS: Group = Group {
    title: "Memory pane",
    pane: Some(PaneId::Memory),
    actions: &[
        Action::new("next-view", "Show an array, a heat map or bytes, keeping the cursor", next_view)
            .keys(&["enter"])
            .hint("view"),
        Action::new("view-as", "Show the next type, or this type, count or shape: `f16`, `1024`, `16x64`", view_as)
            .takes("[TYPE SHAPE]")
            .keys(&["x", "X=…"])
            .hint("type"),
        Action::new("element", "Go to an element: `229`, or in a matrix `3 37`", go_to).takes("INDEX").keys(&["#"]),
        Action::new("edit-value", "Change the element under the cursor", |app, text| edit(app, text, false))
            .takes("NUMBER")
            .keys(&["e"])
            .hint("change"),
        Action::new("edit-all-lanes", "Change private memory in all active lanes", |app, text| edit(app, text, true))
            .takes("NUMBER")
            .keys(&["E"]),
        Action::new("watchpoint-on-value", "Stop when the element under the cursor is written", watch)
            .keys(&["W"])
            .hint("watchpoint"),
        Action::new("save-memory", "Save all the elements as .npy or .csv", save)
            .takes("FILE")
            .keys(&["ctrl-s"])
            .hint("save"),
    ],
};

#[derive(Default)]
pub struct MemoryPane {
    request: Option<Request>,
    /// The session's last request, which a replay follows.
    followed: Option<String>,
    /// The cursor, in bytes from the start, so that it keeps its place in another type.
    offset: u64,
    /// A move in the heat map goes to a block, and then to the element that the block shows.
    has_moved: bool,
    /// As last drawn.
    shown: Option<Shown>,
    table: TableView,
    heat: HeatView,
}

#[derive(Clone, Copy)]
struct Shown {
    region: Region,
    look: Look,
    context: Context,
}

impl Shown {
    /// Bytes are shown as an array of them.
    fn cells(self) -> Region {
        let Region { start, element, count, .. } = self.region;
        match self.look {
            Look::Hex => {
                Region { start, element: Element::BYTE, count: count.map(|count| count * element.bytes), columns: None }
            }
            _ => self.region,
        }
    }
}

impl MemoryPane {
    fn take(&mut self, request: Request) {
        if self.request.as_ref().is_none_or(|old| old.expression != request.expression) {
            (self.offset, self.shown) = (0, None);
        }
        (self.request, self.table) = (Some(request), TableView::default());
    }

    fn locate(&self, lookup: &Lookup) -> Fact<Shown> {
        let request = self.request.as_ref().ok_or(Lack::because("no memory is shown; name some with :memory"))?;
        let context = lookup.target.focus.context().ok_or(Lack::because("no thread is stopped"))?;
        let region = request.locate(lookup, context)?;
        let is_untyped = region.element == Element::BYTE && request.element.is_none();
        let look = request.look.unwrap_or(if is_untyped { Look::Hex } else { Look::Array });
        Ok(Shown { region, look, context })
    }

    fn index(&self, cells: Region) -> u64 {
        (self.offset / cells.element.bytes).min(cells.len() - 1)
    }

    fn draw_region(&mut self, scene: &Scene, mut area: Rect, buf: &mut Buffer) -> Fact<()> {
        let (shown, is_stale) = match (self.locate(scene.lookup), self.shown.take()) {
            (Err(Lack::Pending | Lack::Running), Some(before)) => (before, true),
            (located, _) => (located?, false),
        };
        self.shown = Some(shown);
        let (cells, header) = (shown.cells(), take_top(&mut area, 1));
        let mut pages = Pages::new(scene.lookup, shown.context).stale_if(is_stale);
        let mut index = self.index(cells);
        if shown.look == Look::Heat {
            let notable = self.heat.draw(scene, &mut pages, cells, index, area, buf);
            if let Some(notable) = notable.filter(|_| std::mem::take(&mut self.has_moved)) {
                (index, self.offset) = (notable, notable * cells.element.bytes);
            }
        } else {
            self.table.draw(scene, &mut pages, (cells, shown.look), index, area, buf);
        }

        let pointer = cells.pointer(index);
        let (value, role) = match pages.cell(pointer, cells.element.bytes) {
            Ok(cell) => match cell.bits {
                Some(bits) => {
                    (format!("= {}", cells.element.value(bits)), if cell.stale { Role::Stale } else { Role::Text })
                }
                None => ("cannot be read".into(), Role::Warning),
            },
            Err(lack) => (lack.to_string(), Role::Dim),
        };
        let cursor = Line::from(vec![
            scene.span(Role::Accent, format!(" {} ", cells.subscript(index))),
            scene.span(role, value),
            scene.span(Role::Dim, " at "),
            scene.span(Role::Address, pointer.to_string()),
        ]);
        let used = put(buf, header, &cursor);
        let about =
            format!("  {} in {} ", shown.region.shape(), space_name(shown.region.start.space, shown.context.lane));
        put_right(
            buf,
            Rect { x: header.x + used, width: header.width - used, ..header },
            &Line::from(scene.span(Role::Dim, about)),
        );
        Ok(())
    }
}

impl Pane for MemoryPane {
    fn draw(&mut self, scene: &Scene, area: Rect, buf: &mut Buffer) {
        if self.followed != scene.lookup.session.examined {
            self.followed = scene.lookup.session.examined.clone();
            if let Some(request) = self.followed.as_ref().and_then(|text| text.parse().ok()) {
                self.take(request);
            }
        }
        if self.request.is_none() {
            let hint = format!(
                "{} shows the memory of a pointer, an array or an address:\n  out\n  out as f32 16x64 heat\n  in[i]@256\n  local#0 as f16\n  private_lane#0x20 as hex",
                scene.key("memory")
            );
            draw_hint(scene, hint, area, buf);
        } else if scene.target.focus.thread.is_none() {
            self.shown = None;
            draw_hint(scene, scene.frame().err().unwrap_or(Lack::Pending), area, buf);
        } else if let Err(lack) = self.draw_region(scene, area, buf) {
            draw_hint(scene, lack, area, buf);
        }
    }

    fn title(&self, _: &Scene) -> Option<String> {
        self.request.as_ref().map(|request| format!("Memory · {:.24}", request.expression))
    }

    fn go(&mut self, motion: Move) {
        let Some(shown) = self.shown else { return };
        let (cells, index) = (shown.cells(), self.index(shown.cells()));
        let index = match motion {
            Move::Top => 0,
            Move::Bottom => cells.count.map_or(index, |count| count - 1),
            _ if shown.look == Look::Heat => self.heat.go(index, motion),
            _ => self.table.go(index, motion),
        };
        self.offset = index.min(cells.len() - 1) * cells.element.bytes;
        self.has_moved = shown.look == Look::Heat;
    }

    fn click(&mut self, at: Position) -> Option<&'static str> {
        let (shown, at) = (self.shown?, Position { y: at.y.checked_sub(1)?, ..at });
        let index = if shown.look == Look::Heat { self.heat.element_at(at) } else { self.table.element_at(at) }?;
        self.offset = index.min(shown.cells().len() - 1) * shown.cells().element.bytes;
        None
    }

    fn copy(&self, lookup: &Lookup) -> Fact<String> {
        let shown = self.locate(lookup)?;
        let cells = shown.cells();
        let cell = Pages::new(lookup, shown.context).cell(cells.pointer(self.index(cells)), cells.element.bytes)?;
        Ok(cells.element.value(cell.bits.ok_or(Lack::because("this memory cannot be read"))?).to_string())
    }
}

fn space_name(space: AddressSpace, lane: Option<Lane>) -> String {
    match (space, lane) {
        (AddressSpace::Global, Some(_)) => "global memory".into(),
        (AddressSpace::Global, None) => "memory".into(),
        (AddressSpace::Generic, _) => "generic memory".into(),
        (AddressSpace::Local, _) => "LDS".into(),
        (AddressSpace::PrivateLane, lane) => format!("lane {}'s private memory", lane.unwrap_or(0)),
        (AddressSpace::PrivateWave, _) => "the wave's private memory".into(),
    }
}

fn examine(app: &mut App, text: &str) -> Result<()> {
    show(app, text.parse()?);
    Ok(())
}

fn show(app: &mut App, request: Request) {
    if app.engine.is_live() {
        app.engine.note(app.session().current, Note::Examined(request.to_string()));
    }
    app.panes.memory.followed = app.session().examined.clone();
    app.panes.memory.take(request);
    app.show(PaneId::Memory);
}

/// Does something with the memory as it is at this stop, once that is known.
fn with_shown(app: &mut App, act: impl Fn(&mut App, &Lookup, Shown) -> Result<()> + 'static) -> Result<()> {
    app.when_known(move |app, lookup| {
        let shown = app.panes.memory.locate(lookup)?;
        act(app, lookup, shown).map_err(|error| Lack::because(format_args!("{error:#}")))
    })
}

fn amend(app: &mut App, change: impl FnOnce(&mut Request, Option<Shown>) -> Result<()>) -> Result<()> {
    let mut request = app.panes.memory.request.clone().context("no memory is shown; name some with :memory")?;
    change(&mut request, app.panes.memory.shown)?;
    show(app, request);
    Ok(())
}

fn next_view(app: &mut App, _: &str) -> Result<()> {
    amend(app, |request, shown| {
        let now = request.look.or(shown.map(|shown| shown.look));
        request.look = Look::ALL.into_iter().cycle().skip_while(|look| now.is_some_and(|now| now != *look)).nth(1);
        Ok(())
    })
}

fn view_as(app: &mut App, words: &str) -> Result<()> {
    amend(app, |request, shown| {
        request.look = request.look.filter(|look| *look != Look::Hex);
        if words.is_empty() {
            let now = request.element.or(shown.map(|shown| shown.region.element));
            request.element = Some(now.map_or(Element::WORD, |now| now.next_of(&Element::ALL)));
        }
        request.amend(words)
    })
}

fn go_to(app: &mut App, text: &str) -> Result<()> {
    let words = text.split([' ', ',', '[', ']']).filter(|word| !word.is_empty());
    let numbers = words.map(|word| word.parse::<u64>().ok().or(word.strip_prefix("0x").and(parse_integer(word))));
    let numbers = numbers.collect::<Option<Vec<_>>>().with_context(|| format!("`{text}` is not an index"))?;
    with_shown(app, move |app, _, shown| {
        let cells = shown.cells();
        let index = match (&numbers[..], cells.columns) {
            (&[index], _) => Some(index),
            (&[row, column], Some(columns)) if column < columns => {
                row.checked_mul(columns).and_then(|first| first.checked_add(column))
            }
            _ => None,
        };
        let index = index
            .filter(|index| *index < cells.len())
            .with_context(|| format!("{} has no such element", cells.shape()))?;
        app.panes.memory.offset = index * cells.element.bytes;
        Ok(())
    })
}

fn edit(app: &mut App, text: &str, in_all_lanes: bool) -> Result<()> {
    let text = text.to_owned();
    with_shown(app, move |app, _, shown| {
        let cells = shown.cells();
        let (index, element) = (app.panes.memory.index(cells), cells.element);
        let (start, bits) = (cells.pointer(index), element.parse_value(&text)?);
        ensure!(!in_all_lanes || start.space.depends_on_lane(), "all lanes share this memory, so use :edit-value");
        let context = context_for(shown.context, start.space);
        app.request("changing memory", async move |gdb| {
            let active =
                if in_all_lanes { Some(gdb.ask(ExecMask { thread: context.thread }).await?.active) } else { None };
            let lanes = active.map_or(vec![context.lane], |active| active.iter().map(Some).collect());
            ensure!(!lanes.is_empty(), "no lane is active");
            let bytes = bits.to_le_bytes()[..element.bytes as usize].to_vec();
            let write =
                |&lane| gdb.ask(WriteBytes { context: Context { lane, ..context }, start, bytes: bytes.clone() });
            futures_util::future::try_join_all(lanes.iter().map(write)).await?;
            let lanes = active.map(|active| format!(" in lanes {active}")).unwrap_or_default();
            gdb.say(
                Tone::Notice,
                format!("Set {} at {start} to {}{lanes}.", cells.subscript(index), element.value(bits)),
            );
            Ok(())
        })
    })
}

fn watch(app: &mut App, _: &str) -> Result<()> {
    with_shown(app, |app, lookup, shown| {
        let cells = shown.cells();
        let is_c = values::site(lookup, shown.context)?.dialect == Dialect::C;
        ensure!(is_c, "GDB's Fortran cannot cast an address; name the element, as in `:watchpoint a(2,3)`");
        let name = cells.element.c_type();
        let expression = format!("*({name} *) {}", cells.pointer(app.panes.memory.index(cells)));
        app.request("setting a watchpoint", async move |gdb| variables::watch(&gdb, shown.context, expression).await)
    })
}

fn save(app: &mut App, path: &str) -> Result<()> {
    let path = PathBuf::from(path);
    with_shown(app, move |app, lookup, Shown { region, context, .. }| {
        let export = Export::create(&path, region)?;
        if !lookup.is_live() {
            app.inform(export.fill_recorded(lookup, context)?);
            return Ok(());
        }
        app.request("saving memory", async move |gdb| {
            gdb.say(Tone::Notice, export.fill_live(&gdb, context).await?);
            Ok(())
        })
    })
}
