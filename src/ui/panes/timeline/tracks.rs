//! Rows of inferiors on a time axis, in columns that share one scale.

use std::ops::Range;
use std::time::Duration;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::TimelineView;
use crate::diagnosis::stress::stragglers;
use crate::report::stress::brief_time;
use crate::session::stress::{Phase, Round, StressInferior};
use crate::theme::Role;
use crate::ui::widgets::{put, shade_row, take_top};

/// A column narrower than this shows too little of time.
const MIN_WIDTH: u16 = 15;
/// A column this wide also says each row's phase in words.
const WORDY: u16 = 64;
const WORDS: u16 = 11;
/// Few tracks are spread out, up to this many rows each.
const MAX_PITCH: usize = 6;
const FAILED: (&str, Role) = ("✖", Role::PhaseFailed);

/// Where a row was drawn, for the mouse.
pub type RowArea = (Rect, usize, usize);

/// One column: some of a round's rows.
pub(super) struct TrackColumn<'a> {
    number: usize,
    pub round: &'a Round,
    rows: Vec<usize>,
    /// As many as `rows`, but for a short last column, which keeps the pitch of the others.
    tracks: usize,
    pub area: Rect,
    /// Seconds a cell.
    pub scale: f64,
    has_words: bool,
}

pub fn look(phase: Phase) -> (&'static str, Role, &'static str) {
    match phase {
        Phase::Waiting => (" ", Role::Dim, "waiting"),
        Phase::Starting => ("▒", Role::PhaseStarting, "starting"),
        Phase::Main => ("═", Role::PhaseMain, "at main"),
        Phase::Running => ("─", Role::PhaseRunning, "running"),
        Phase::Kernel => ("▇", Role::PhaseKernel, "in kernel"),
        Phase::Finishing => ("─", Role::PhaseExited, "finishing"),
        Phase::Exited => ("✔", Role::PhaseExited, "exited"),
    }
}

pub fn legend(timeline: &TimelineView) -> Vec<Vec<Span<'static>>> {
    let phases = [Phase::Starting, Phase::Main, Phase::Running, Phase::Kernel, Phase::Exited].map(look);
    let entries = phases.into_iter().chain([(FAILED.0, FAILED.1, "failed"), ("!", Role::Warning, "slow")]);
    entries
        .map(|(glyph, role, word)| {
            vec![timeline.line_style(format!(" {glyph}"), role), timeline.line_style(format!(" {word} "), Role::Dim)]
        })
        .collect()
}

pub fn most_columns(width: u16) -> usize {
    usize::from(width / MIN_WIDTH).max(1)
}

/// The rows that show when one round has this area. Those that do not fit are on other pages.
pub fn page(listed: &[usize], selected: usize, area: Rect) -> Range<usize> {
    let capacity = most_columns(area.width) * usize::from(area.height.saturating_sub(1)).max(1);
    let first = listed.iter().position(|&row| row == selected).unwrap_or(0) / capacity * capacity;
    first..listed.len().min(first + capacity)
}

/// Draws one round, in as few columns as will hold it.
pub fn draw_round(timeline: &TimelineView, round: &Round, area: Rect, buf: &mut Buffer) -> Vec<RowArea> {
    let listed = timeline.listed(round);
    let shown = &listed[page(&listed, timeline.row, area)];
    let columns = shown.len().div_ceil(usize::from(area.height.saturating_sub(1)).max(1)).max(1);
    let (height, width) = (shown.len().div_ceil(columns).max(1), area.width / columns as u16);
    let has_words = width >= WORDY;
    let cells = width.saturating_sub(margin(round) + if has_words { WORDS } else { 0 }).max(1);
    let length = round.clock(timeline.now).as_secs_f64();
    let scale = scales(round.length.is_some()).find(|scale| length / scale < f64::from(cells)).unwrap_or(f64::MAX);
    let mut spots = Vec::new();
    for (column, rows) in shown.chunks(height).enumerate() {
        let area = Rect { x: area.x + column as u16 * width, width, ..area };
        let strip =
            TrackColumn { number: timeline.number, round, rows: rows.to_vec(), tracks: height, area, scale, has_words };
        strip.draw(timeline, spread(height, area.height), column == 0, buf, &mut spots);
    }
    spots
}

/// Draws rounds side by side, each as wide as it was long. In a round too tall, one row stands for its neighbours.
pub fn draw_rounds(timeline: &TimelineView, area: Rect, buf: &mut Buffer) -> Vec<RowArea> {
    let capacity = most_columns(area.width);
    let first = (timeline.number + 1).saturating_sub(capacity);
    let rounds: Vec<_> = timeline.stress.rounds.iter().enumerate().skip(first).take(capacity).collect();
    let width_of = |round: &Round, scale: f64| {
        (f64::from(margin(round) + 1) + (round.clock(timeline.now).as_secs_f64() / scale).floor()).max(MIN_WIDTH.into())
    };
    let fits = |&scale: &f64| rounds.iter().map(|(_, round)| width_of(round, scale)).sum::<f64>() <= area.width.into();
    let scale = scales(timeline.stress.finish.is_some()).find(fits).unwrap_or(f64::MAX);
    let room = usize::from(area.height.saturating_sub(2)).max(1);
    let height = rounds
        .iter()
        .map(|(_, round)| round.rows.len().div_ceil(round.rows.len().div_ceil(room).max(1)))
        .max()
        .unwrap_or(0);
    let (mut x, mut spots) = (area.x, Vec::new());
    for (number, round) in rounds {
        let width = width_of(round, scale) as u16;
        let column = Rect { x, width, ..area }.intersection(area);
        x = x.saturating_add(width);
        let step = round.rows.len().div_ceil(room).max(1);
        put(buf, column, &heading(timeline, number, round, step));
        let all = timeline.listed(round);
        let notability = |&row: &usize| (!timeline.is_selected(number, row), round.rows[row].failure.is_none());
        let rows: Vec<_> = all.chunks(step).filter_map(|group| group.iter().copied().min_by_key(notability)).collect();
        let area = Rect { y: column.y + 1, height: column.height.saturating_sub(1), ..column };
        TrackColumn { number, round, tracks: rows.len(), rows, area, scale, has_words: false }.draw(
            timeline,
            spread(height, area.height),
            true,
            buf,
            &mut spots,
        );
    }
    spots
}

/// The rows for this many tracks: four fifths of the room if they can fill that, and the rest is the chart's.
fn spread(tracks: usize, room: u16) -> usize {
    tracks * (usize::from(room) * 4 / 5 / tracks.max(1)).clamp(1, MAX_PITCH)
}

fn heading(timeline: &TimelineView, number: usize, round: &Round, step: usize) -> Line<'static> {
    let role = if number == timeline.number { Role::TitleFocused } else { Role::Title };
    let (mark, mark_role) = round_mark(round);
    let sampled = if step > 1 { format!(" · 1 row in {step}") } else { String::new() };
    Line::from_iter([
        timeline.line_style(format!(" {mark} "), mark_role),
        timeline.line_style(format!("N={}", round.inferiors), role),
        timeline.line_style(format!(" {}{sampled}", brief_time(round.clock(timeline.now).as_secs_f64())), Role::Dim),
    ])
}

/// Scales to try, finest first. While time runs they are few, so that the picture seldom jumps.
fn scales(is_final: bool) -> impl Iterator<Item = f64> {
    let (finest, ratio) = if is_final { (1e-4, 1.01) } else { (1e-2, 1.4) };
    std::iter::successors(Some(finest), move |scale| Some(scale * ratio)).take_while(|&scale| scale < 1e7)
}

/// The selection's mark, the number and the straggler's mark.
fn gutter(round: &Round) -> u16 {
    round.rows.last().map_or(1, |row| row.number).max(10).ilog10() as u16 + 3
}

/// The gutter, and room for the mark at a track's end.
fn margin(round: &Round) -> u16 {
    gutter(round) + 1
}

impl TrackColumn<'_> {
    /// The axis goes under `height` rows, and below it the count of stopped inferiors if there is room.
    fn draw(
        &self,
        timeline: &TimelineView,
        height: usize,
        has_count: bool,
        buf: &mut Buffer,
        spots: &mut Vec<RowArea>,
    ) {
        if self.area.width <= margin(self.round) || self.area.height < 2 {
            return;
        }
        let clock = self.round.clock(timeline.now);
        let slow = stragglers(self.round, clock);
        let mut below = self.area;
        let rows = take_top(&mut below, height.min(usize::from(self.area.height - 1)) as u16);
        let pitch = (height / self.tracks.max(1)).clamp(1, MAX_PITCH);
        if pitch > 1 {
            self.draw_grid(timeline, rows, buf);
        }
        for (line, &index) in rows.rows().skip(pitch / 2).step_by(pitch).zip(&self.rows) {
            let is_slow = slow.iter().any(|&(row, _)| row == index);
            self.draw_row(timeline, index, is_slow, clock, line, buf);
            spots.push((line, self.number, index));
        }
        self.draw_axis(timeline, take_top(&mut below, 1), buf);
        if has_count {
            self.draw_count(timeline, clock, below, buf);
        }
    }

    pub fn track(&self, line: Rect) -> Rect {
        let gutter = gutter(self.round);
        let width = line.width.saturating_sub(gutter + if self.has_words { WORDS } else { 0 });
        Rect { x: line.x + gutter, width, ..line }
    }

    pub fn cell(&self, time: Duration) -> u16 {
        (time.as_secs_f64() / self.scale) as u16
    }

    fn draw_row(
        &self,
        timeline: &TimelineView,
        index: usize,
        is_slow: bool,
        clock: Duration,
        line: Rect,
        buf: &mut Buffer,
    ) {
        let (row, track) = (&self.round.rows[index], self.track(line));
        let is_selected = timeline.is_selected(self.number, index);
        let digits = usize::from(gutter(self.round)) - 2;
        let number_role = match (&row.failure, is_selected) {
            (Some(_), _) => Role::PhaseFailed,
            (None, true) => Role::Text,
            (None, false) => Role::LineNumber,
        };
        let label = Line::from_iter([
            timeline.line_style(if is_selected { "▸" } else { " " }, Role::CurrentMarker),
            timeline.line_style(format!("{:>digits$}", row.number), number_role),
            timeline.line_style(if is_slow { "!" } else { " " }, Role::Warning),
        ]);
        buf.set_line(line.x, line.y, &label, line.width);

        let mut paint = |cells: Range<u16>, glyph: &str, role| {
            for x in cells.start..cells.end.min(track.width) {
                buf[(track.x + x, track.y)].set_symbol(glyph).set_style(timeline.theme.style(role));
            }
        };
        let mut end = 0;
        for (phase, from, to) in row.spans().filter(|&(phase, ..)| phase != Phase::Exited) {
            // However short the stay in the kernel, it keeps its cell.
            let kept = row
                .entered(Phase::Kernel)
                .filter(|_| phase > Phase::Kernel)
                .map_or(0, |at| self.cell(at).saturating_add(1));
            end = self.cell(to.unwrap_or(clock)).saturating_add(1);
            let (glyph, role, _) = look(phase);
            paint(self.cell(from).max(kept)..end, glyph, role);
        }
        if let Some(at) = row.ended() {
            let (exited, exited_role, _) = look(Phase::Exited);
            let (glyph, role) = if row.failure.is_some() { FAILED } else { (exited, exited_role) };
            end = end.max(self.cell(at)).min(track.width.saturating_sub(1));
            paint(end..end + 1, glyph, role);
        }
        self.draw_words(timeline, row, track.x.saturating_add(end).saturating_add(2), line, buf);
        if is_selected {
            shade_row(timeline.theme.style(Role::Selection), line, track.x - line.x, buf);
        }
    }

    /// A failure is told right after its mark if there is room, and a phase at the right edge.
    fn draw_words(&self, timeline: &TimelineView, row: &StressInferior, after_mark: u16, line: Rect, buf: &mut Buffer) {
        let room = line.right().saturating_sub(after_mark);
        let (_, role, word) = look(row.phase);
        let (word, role) = match (&row.failure, timeline.stress.plan.expect_hits) {
            (Some(failure), _) if room >= 2 * WORDS => {
                put(
                    buf,
                    Rect { x: after_mark, width: room - 1, ..line },
                    &timeline.line_style(failure.message.clone(), Role::Error).into(),
                );
                return;
            }
            (Some(_), _) => ("failed".into(), Role::PhaseFailed),
            _ if row.is_parent => ("parent".into(), Role::Dim),
            (None, Some(_)) if row.hits > 0 => (format!("{} hits", row.hits), role),
            _ => (word.into(), role),
        };
        if self.has_words {
            buf.set_span(line.right() - WORDS + 1, line.y, &timeline.line_style(word, role), WORDS - 1);
        }
    }
}

pub fn round_mark(round: &Round) -> (&'static str, Role) {
    match round {
        _ if round.was_retried => ("↻", Role::Warning),
        _ if round.has_failed() => ("✖", Role::PhaseFailed),
        _ if round.is_complete => ("✔", Role::Success),
        _ => ("●", Role::PhaseRunning),
    }
}
