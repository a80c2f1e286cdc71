//! Memory in any address space: what is shown, and the cursor in it.

mod actions;
mod heat_map;
mod table;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

pub use self::actions::{ACTIONS, EVERYWHERE};
use self::heat_map::HeatView;
use self::table::TableView;
use super::Pane;
use crate::inspect::dispatch::lds_bytes;
use crate::inspect::memory::element::ElementType;
use crate::inspect::memory::lds;
use crate::inspect::memory::pages::Pages;
use crate::inspect::memory::region::{MemoryRequest, MemoryView, Region};
use crate::protocol::*;
use crate::report::words::counted;
use crate::session::Lookup;
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::widgets::{Move, after, draw_hint, put, put_right, take_top};

#[derive(Default)]
pub struct MemoryPane {
    request: Option<MemoryRequest>,
    /// Set while the request is that for the selected wave's whole LDS: what the user chose of its type, shape and view.
    lds: Option<MemoryRequest>,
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
    look: MemoryView,
    context: Context,
}

impl Shown {
    /// Bytes are shown as an array of them.
    fn cells(self) -> Region {
        let Region { start, element, count, .. } = self.region;
        match self.look {
            MemoryView::Hex => Region {
                start,
                element: ElementType::BYTE,
                count: count.map(|count| count * element.bytes),
                columns: None,
            },
            _ => self.region,
        }
    }
}

impl MemoryPane {
    fn take(&mut self, request: MemoryRequest) {
        if self.request.as_ref().is_none_or(|old| old.expression != request.expression) {
            (self.offset, self.shown) = (0, None);
        }
        (self.request, self.table) = (Some(request), TableView::default());
    }

    /// Until other memory is asked for, a wave's LDS is shown.
    fn follow_lds(&mut self, lookup: &Lookup) {
        let Some(given) = self.lds.clone().or_else(|| self.request.is_none().then(MemoryRequest::default)) else {
            return;
        };
        match lds::request(lookup, &given) {
            Ok(request) if self.request.as_ref() != Some(&request) => {
                self.take(request);
                self.lds = Some(given);
            }
            Err(Unavailable::Refused(_)) => (self.request, self.shown) = (None, None),
            _ => {}
        }
    }

    fn locate(&self, lookup: &Lookup) -> Fact<Shown> {
        let request =
            self.request.as_ref().ok_or(Unavailable::because("no memory is shown; name some with :memory"))?;
        let context = lookup.target.focus.context().ok_or(Unavailable::because("no thread is stopped"))?;
        let region = request.locate(lookup, context)?;
        let is_untyped = region.element == ElementType::BYTE && request.element.is_none();
        let look = request.look.unwrap_or(if is_untyped { MemoryView::Hex } else { MemoryView::Array });
        Ok(Shown { region, look, context })
    }

    fn index(&self, cells: Region) -> u64 {
        (self.offset / cells.element.bytes).min(cells.len() - 1)
    }

    fn draw_region(&mut self, cx: &DrawContext, mut area: Rect, buf: &mut Buffer) -> Fact<()> {
        let (shown, is_stale) = match (self.locate(cx.lookup), self.shown.take()) {
            (Err(Unavailable::Pending | Unavailable::Running), Some(before)) => (before, true),
            (located, _) => (located?, false),
        };
        self.shown = Some(shown);
        let (cells, header) = (shown.cells(), take_top(&mut area, 1));
        let mut pages = Pages::new(cx.lookup, shown.context).stale_if(is_stale);
        let mut index = self.index(cells);
        if shown.look == MemoryView::Heat {
            let notable = self.heat.draw(cx, &mut pages, cells, index, area, buf);
            if let Some(notable) = notable.filter(|_| std::mem::take(&mut self.has_moved)) {
                (index, self.offset) = (notable, notable * cells.element.bytes);
            }
        } else {
            self.table.draw(cx, &mut pages, (cells, shown.look), index, area, buf);
        }

        let pointer = cells.pointer(index);
        let (value, role) = match pages.cell(pointer, cells.element.bytes) {
            Ok(cell) => match cell.bits {
                Some(bits) => {
                    (format!("= {}", cells.element.value(bits)), if cell.stale { Role::Stale } else { Role::Text })
                }
                None => ("cannot be read".into(), Role::Warning),
            },
            Err(unavailable) => (unavailable.to_string(), Role::Dim),
        };
        let cursor = Line::from(vec![
            cx.span(Role::Accent, format!(" {} ", cells.subscript(index))),
            cx.span(role, value),
            cx.span(Role::Dim, " at "),
            cx.span(Role::Address, pointer.to_string()),
        ]);
        let used = put(buf, header, &cursor);
        let about =
            format!("  {} in {} ", shown.region.shape(), space_name(shown.region.start.space, shown.context.lane));
        put_right(buf, after(header, used), &Line::from(cx.span(Role::Dim, about)));
        Ok(())
    }
}

impl Pane for MemoryPane {
    fn draw(&mut self, cx: &DrawContext, area: Rect, buf: &mut Buffer) {
        if self.followed != cx.lookup.session.examined {
            self.followed = cx.lookup.session.examined.clone();
            if let Some(request) = self.followed.as_ref().and_then(|text| text.parse().ok()) {
                self.take(request);
                self.lds = None;
            }
        }
        self.follow_lds(cx.lookup);
        if self.request.is_none() {
            let hint = format!(
                "{} shows the memory of a pointer, an array or an address:\n  out\n  out as f32 16x64 heat\n  in[i]@256\n  local#0 as f16\n  private_lane#0x20 as hex",
                cx.key("memory")
            );
            draw_hint(cx, hint, area, buf);
        } else if cx.target.focus.thread.is_none() {
            self.shown = None;
            draw_hint(cx, cx.frame().err().unwrap_or(Unavailable::Pending), area, buf);
        } else if let Err(unavailable) = self.draw_region(cx, area, buf) {
            let reason = if unavailable == Unavailable::NotRecorded {
                ", which holds only the memory that was looked at"
            } else {
                ""
            };
            let wave = cx.target.focused_thread().filter(|_| matches!(unavailable, Unavailable::Refused(_)));
            let lds = wave.and_then(|wave| lds_bytes(cx.lookup, wave).ok()).filter(|&bytes| bytes > 0).map(|bytes| {
                format!(
                    "\nIf that is a __shared__ array, {} shows all {} of LDS.",
                    cx.key("lds"),
                    counted(bytes, "byte")
                )
            });
            draw_hint(cx, format!("{unavailable}{reason}{}", lds.unwrap_or_default()), area, buf);
        }
    }

    fn title(&self, _: &DrawContext) -> Option<String> {
        self.request
            .as_ref()
            .map(|request| format!("Memory · {:.24}", if self.lds.is_some() { "LDS" } else { &request.expression }))
    }

    fn go(&mut self, resume_kind: Move) {
        let Some(shown) = self.shown else { return };
        let (cells, index) = (shown.cells(), self.index(shown.cells()));
        let index = match resume_kind {
            Move::Top => 0,
            Move::Bottom => cells.count.map_or(index, |count| count - 1),
            _ if shown.look == MemoryView::Heat => self.heat.go(index, resume_kind),
            _ => self.table.go(index, resume_kind),
        };
        self.offset = index.min(cells.len() - 1) * cells.element.bytes;
        self.has_moved = shown.look == MemoryView::Heat;
    }

    fn click(&mut self, at: Position) -> Option<String> {
        let (shown, at) = (self.shown?, Position { y: at.y.checked_sub(1)?, ..at });
        let index = if shown.look == MemoryView::Heat { self.heat.element_at(at) } else { self.table.element_at(at) }?;
        self.offset = index.min(shown.cells().len() - 1) * shown.cells().element.bytes;
        None
    }

    fn copy(&self, lookup: &Lookup) -> Fact<String> {
        let shown = self.locate(lookup)?;
        let cells = shown.cells();
        let cell = Pages::new(lookup, shown.context).cell(cells.pointer(self.index(cells)), cells.element.bytes)?;
        Ok(cells.element.value(cell.bits.ok_or(Unavailable::because("this memory cannot be read"))?).to_string())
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
