//! The rows of the Registers pane, and how each is drawn.

use std::ops::Range;

use itertools::Itertools;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use rustc_hash::FxHashMap;

use super::item::{ItemValues, RegisterItem};
use crate::inspect::Scalar;
use crate::inspect::lanes::pattern::{Level, Pattern};
use crate::inspect::memory::element::ElementType;
use crate::inspect::registers::{RegisterGroup, RegisterSet, flag_meaning};
use crate::protocol::*;
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::widgets::{reversed_if, spark_levels};

/// The mark of change, and the longest label: `v[100:101]` or `flat_scratch`.
const LABEL: usize = 12;
pub const MASK_LABEL: usize = 6;
const SPECIAL_LABEL: usize = 17;
const MAX_PATTERNS: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub enum RegisterRow {
    One(usize),
    Scalars(Range<usize>),
    /// Some lanes of an opened vector register.
    Lanes(usize, Range<usize>),
    /// One flag of an opened special register.
    Flag(usize, String),
}

impl RegisterRow {
    pub fn items(&self) -> Range<usize> {
        match self {
            Self::Scalars(items) => items.clone(),
            Self::One(item) | Self::Lanes(item, _) | Self::Flag(item, _) => *item..item + 1,
        }
    }
}

pub fn arrange(set: &RegisterSet, items: &[RegisterItem], opened: Option<&str>, width: u16) -> Vec<RegisterRow> {
    let fitting = |room: usize, each: usize| 1 << (room / each).clamp(1, 16).ilog2();
    let mut rows = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let each = item.element.width();
        match rows.last_mut() {
            Some(RegisterRow::Scalars(row))
                if item.group == RegisterGroup::Scalar && row.len() < fitting(width.into(), LABEL + each) =>
            {
                row.end += 1
            }
            _ if item.group == RegisterGroup::Scalar => rows.push(RegisterRow::Scalars(index..index + 1)),
            _ => rows.push(RegisterRow::One(index)),
        }
        if opened == Some(&item.label) && item.is_vector() {
            let lanes = item.read(set).map_or(0, |held| held.now.len());
            let step = fitting(usize::from(width).saturating_sub(LABEL), each + 1);
            rows.extend(
                (0..lanes).step_by(step).map(|first| RegisterRow::Lanes(index, first..lanes.min(first + step))),
            );
        } else if opened == Some(&item.label) {
            let flags = set.read_named(&item.name).ok().and_then(|reading| reading.flags()).unwrap_or_default();
            rows.extend(flags.into_iter().map(|flag| RegisterRow::Flag(index, flag.into())));
        }
    }
    rows
}

/// A pattern takes too long to find again for every frame.
#[derive(Default)]
pub struct Patterns(FxHashMap<(ElementType, LaneSet, Vec<u64>), Pattern>);

impl Patterns {
    fn of(&mut self, element: ElementType, lanes: LaneSet, bits: &[u64]) -> &Pattern {
        if self.0.len() > MAX_PATTERNS {
            self.0.clear();
        }
        self.0.entry((element, lanes, bits.to_vec())).or_insert_with(|| Pattern::of(&values_of(element, lanes, bits)))
    }
}

fn values_of(element: ElementType, lanes: LaneSet, bits: &[u64]) -> Vec<(Lane, Scalar)> {
    (0..).zip(bits).filter(|(lane, _)| lanes.contains(*lane)).map(|(lane, bits)| (lane, element.value(*bits))).collect()
}

/// The rows in view, with the widths of the columns that they share.
pub struct RegisterTable<'t> {
    cx: &'t DrawContext<'t>,
    set: &'t RegisterSet<'t, 't>,
    items: &'t [RegisterItem],
    /// `None` for a host thread.
    exec: Option<Exec>,
    width: usize,
    pattern_width: usize,
    cell_width: usize,
    has_vectors: bool,
    lanes: usize,
    shown: Range<usize>,
    lane: usize,
}

/// A line under construction, and the columns at which its cells begin.
#[derive(Default)]
struct Cells {
    line: Line<'static>,
    starts: Vec<(u16, usize)>,
}

impl Cells {
    fn push(&mut self, text: impl Into<String>, style: Style) {
        self.line.push_span(Span::styled(text.into(), style));
    }

    fn begin(&mut self, place: usize) {
        self.starts.push((self.line.width() as u16, place));
    }
}

impl<'t> RegisterTable<'t> {
    pub fn new(
        cx: &'t DrawContext<'t>,
        set: &'t RegisterSet<'t, 't>,
        exec: Option<Exec>,
        items: &'t [RegisterItem],
        rows: &[RegisterRow],
        width: u16,
    ) -> Self {
        let vectors = rows.iter().filter(|row| matches!(row, RegisterRow::One(_))).map(|row| &items[row.items().start]);
        let vectors = vectors.filter(|item| item.is_vector()).filter_map(|item| Some((item, item.read(set).ok()?)));
        let (mut cell_width, mut lanes, mut has_vectors) = (2, exec.map_or(1, |exec| exec.wave_size as usize), false);
        for (item, held) in vectors {
            cell_width =
                held.now.iter().dedup().map(|bits| item.element.cell(*bits).len()).fold(cell_width, usize::max);
            (lanes, has_vectors) = (lanes.max(held.now.len()), true);
        }
        if exec.is_none() && rows.iter().any(|row| matches!(row, RegisterRow::Lanes(..))) {
            lanes = rows
                .iter()
                .filter_map(|row| items[row.items().start].read(set).ok())
                .map(|held| held.now.len())
                .fold(lanes, usize::max);
        }
        let room = usize::from(width).saturating_sub(LABEL);
        let pattern_width = if exec.is_some() { (room / 2).min(64) } else { 0 };
        let shown = 0..((room - pattern_width) / (cell_width + 1)).clamp(1, lanes);
        Self {
            cx,
            set,
            items,
            exec,
            width: width.into(),
            pattern_width,
            cell_width,
            has_vectors,
            lanes,
            shown,
            lane: 0,
        }
    }

    /// Brings the cursor's lane into view. Gives it, and the first lane shown.
    pub fn scroll_to(&mut self, lane: usize, first: usize) -> (usize, usize) {
        self.lane = lane.min(self.lanes - 1);
        let count = self.shown.len();
        let first = first.clamp((self.lane + 1).saturating_sub(count), self.lane).min(self.lanes - count);
        self.shown = first..first + count;
        (self.lane, first)
    }

    pub fn header(&self, group: Option<RegisterGroup>, element: ElementType) -> Line<'static> {
        let mut cells = Cells::default();
        cells.push(format!(" {:1$}", element.to_string(), LABEL - 1), self.cx.style(Role::Accent));
        let dim = self.cx.style(Role::Dim);
        if !self.has_vectors {
            let banks = self.items.iter().map(|item| item.group).dedup().filter(|bank| *bank != RegisterGroup::Masks);
            for bank in banks {
                cells.push(
                    format!("{}  ", bank.name()),
                    if Some(bank) == group { self.cx.style(Role::Accent) } else { dim },
                );
            }
            return cells.line;
        }
        if self.exec.is_some() {
            let heading =
                if self.exec.is_some_and(|exec| exec.active.is_empty()) { "in all lanes" } else { "in active lanes" };
            cells.push(format!("{heading:0$}lane", self.pattern_width.saturating_sub(4)), dim);
        }
        for lane in self.shown.clone() {
            let role = if lane == self.lane { Role::Accent } else { Role::Dim };
            let number = if self.is_active(lane) { lane.to_string() } else { format!("□{lane}") };
            cells.push(format!("{number:>0$}", self.cell_width + 1), self.cx.style(role));
        }
        cells.line
    }

    /// `cursor` is the selected item, if it is in this row.
    pub fn line(
        &self,
        row: &RegisterRow,
        cursor: Option<usize>,
        patterns: &mut Patterns,
    ) -> (Line<'static>, Vec<(u16, usize)>) {
        let mut cells = Cells::default();
        let dim = self.cx.style(Role::Dim);
        for index in row.items() {
            let item = &self.items[index];
            let is_selected = cursor == Some(index);
            let held = item.read(self.set);
            match row {
                RegisterRow::Lanes(_, lanes) => {
                    cells.push(format!("{:>1$} ", format!("lane {}", lanes.start), LABEL - 1), dim)
                }
                RegisterRow::Flag(..) => cells.push(" ".repeat(SPECIAL_LABEL), dim),
                RegisterRow::Scalars(items) => {
                    cells.begin(index - items.start);
                    self.label(&mut cells, item, &held, LABEL);
                }
                RegisterRow::One(_) if item.group == RegisterGroup::Masks => {
                    self.label(&mut cells, item, &held, MASK_LABEL)
                }
                RegisterRow::One(_) => {
                    self.label(&mut cells, item, &held, if item.is_vector() { LABEL } else { SPECIAL_LABEL })
                }
            }
            let held = match held {
                Ok(held) => held,
                Err(unavailable) => {
                    cells.push(
                        if unavailable == Unavailable::Pending { "…".into() } else { unavailable.to_string() },
                        dim,
                    );
                    break;
                }
            };
            match row {
                RegisterRow::Lanes(_, lanes) => {
                    self.lane_cells(&mut cells, item, &held, lanes.clone(), item.element.width(), is_selected)
                }
                RegisterRow::Flag(_, flag) => {
                    cells.push(format!("{flag:28}"), self.style(&held, Role::Text));
                    cells.push(flag_meaning(flag).filter(|_| self.set.is_wave).unwrap_or_default(), dim);
                }
                RegisterRow::Scalars(_) => {
                    let text = held.now.first().map(|bits| item.element.cell(*bits)).unwrap_or_default();
                    let style = self.style(&held, if held.has_changed() { Role::Changed } else { Role::Text });
                    cells.push(&*text, reversed_if(is_selected, style));
                    cells.push(" ".repeat(item.element.width().saturating_sub(text.len())), dim);
                }
                RegisterRow::One(_) if item.is_vector() => {
                    self.pattern(&mut cells, item, &held, patterns);
                    self.lane_cells(&mut cells, item, &held, self.shown.clone(), self.cell_width, is_selected);
                }
                RegisterRow::One(_) if item.group == RegisterGroup::Masks => {
                    self.strip(&mut cells, item, &held, is_selected)
                }
                RegisterRow::One(_) => self.special(&mut cells, item, &held),
            }
        }
        (cells.line, cells.starts)
    }

    fn label(&self, cells: &mut Cells, item: &RegisterItem, held: &Fact<ItemValues>, width: usize) {
        let has_changed = held.as_ref().is_ok_and(ItemValues::has_changed);
        let role = if item.is_vector() { Role::IsaVectorRegister } else { Role::IsaScalarRegister };
        let (label, role) = (
            format!("{}{}", item.label, if has_changed { "*" } else { "" }),
            if has_changed { Role::Changed } else { role },
        );
        let text = if item.group == RegisterGroup::Scalar {
            format!("{label:>0$} ", width - 1)
        } else {
            format!(" {label:0$}", width - 1)
        };
        cells.push(text, self.cx.style(role));
    }

    fn pattern(&self, cells: &mut Cells, item: &RegisterItem, held: &ItemValues, patterns: &mut Patterns) {
        let Some(exec) = self.exec else { return };
        let lanes = if exec.active.is_empty() { LaneSet(u64::MAX) } else { exec.active };
        let pattern = patterns.of(item.element, lanes, &held.now);
        let exceptions = pattern.exceptions_text().map(|text| (format!(", {text}"), Role::Exception));
        let mut room = self.pattern_width.saturating_sub(1);
        for (text, role) in [(pattern.shape_text(), Role::Text)].into_iter().chain(exceptions) {
            let length = text.chars().count();
            let text = if length > room {
                text.chars().take(room.saturating_sub(1)).chain(['…']).take(room).collect()
            } else {
                text
            };
            room -= length.min(room);
            cells.push(text, self.style(held, role));
        }
        let spark_width = if self.pattern_width < 56 { 8 } else { 16 };
        let has_spark = room > spark_width && !pattern.is_uniform();
        cells.push(" ".repeat(room - if has_spark { spark_width } else { 0 }), Style::new());
        if has_spark {
            for level in spark_levels(&values_of(item.element, lanes, &held.now), exec.wave_size, spark_width) {
                cells.push(
                    level.glyph(),
                    self.style(held, if level == Level::Odd { Role::Exception } else { Role::Dim }),
                );
            }
        }
        cells.push("┊", self.cx.style(Role::Border));
    }

    fn lane_cells(
        &self,
        cells: &mut Cells,
        item: &RegisterItem,
        held: &ItemValues,
        lanes: Range<usize>,
        width: usize,
        is_selected: bool,
    ) {
        for (lane, bits) in held.now.iter().enumerate().take(lanes.end).skip(lanes.start) {
            let role = match () {
                () if held.changed_in(lane) => Role::Changed,
                () if !self.is_active(lane) => Role::Dim,
                () if item.element.value(*bits).magnitude().is_none() => Role::Exception,
                () => Role::Text,
            };
            cells.begin(lane);
            cells.push(" ", Style::new());
            let style = reversed_if(is_selected && lane == self.lane, self.style(held, role));
            cells.push(format!("{:>width$}", item.element.cell(*bits)), style);
        }
    }

    fn strip(&self, cells: &mut Cells, item: &RegisterItem, held: &ItemValues, is_selected: bool) {
        let mask = LaneSet(held.now.first().copied().unwrap_or(0));
        for lane in 0..self.lanes {
            let (glyph, role) =
                if mask.contains(lane as Lane) { ("■", Role::LaneActive) } else { ("□", Role::LaneInactive) };
            cells.begin(lane);
            cells.push(glyph, reversed_if(is_selected && lane == self.lane, self.style(held, role)));
            if lane % 8 == 7 {
                cells.push(" ", Style::new());
            }
        }
        // The number is left out rather than cut.
        let number = format!(" {}", item.element.value(mask.0));
        if cells.line.width() + number.len() <= self.width {
            cells.push(number, self.style(held, Role::Dim));
        }
    }

    fn special(&self, cells: &mut Cells, item: &RegisterItem, held: &ItemValues) {
        let number = held.now.first().map(|bits| item.element.value(*bits).to_string()).unwrap_or_default();
        let role = if held.has_changed() { Role::Changed } else { Role::Text };
        cells.push(format!("{number:0$} ", if self.set.is_wave { 14 } else { 18 }), self.style(held, role));
        let Ok(reading) = self.set.read_named(&item.name) else { return };
        let Some(flags) = reading.flags() else {
            let decoded = reading.decoded.unwrap_or_default();
            return cells
                .push(decoded.strip_prefix(&number).unwrap_or(decoded).trim_start(), self.style(held, Role::Dim));
        };
        // The flags that are set matter more than the fields, which are always listed.
        for flag in flags.iter().sorted_by_key(|flag| flag.contains('=')) {
            cells.push(format!("{flag} "), self.style(held, if flag.contains('=') { Role::Dim } else { Role::Accent }));
        }
    }

    fn is_active(&self, lane: usize) -> bool {
        self.exec.is_none_or(|exec| exec.active.contains(lane as Lane))
    }

    fn style(&self, held: &ItemValues, role: Role) -> Style {
        self.cx.style(if held.stale { Role::Stale } else { role })
    }
}
