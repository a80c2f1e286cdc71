//! The timeline of a stress run: a row for each inferior. It reads only the journal, so it replays.

mod actions;
mod chart;
mod panels;
mod tracks;

use std::borrow::Cow;
use std::time::Duration;

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

pub use self::actions::{ACTIONS, EVERYWHERE};
use self::tracks::RowArea;
use super::Pane;
use crate::session::Session;
use crate::session::stress::{Phase, Round, Stress};
use crate::theme::{Role, Theme};
use crate::ui::DrawContext;
use crate::ui::widgets::{Move, draw_hint, put, put_lines, take_bottom, take_top};

/// The width of the figures, beside the tracks or below them.
const PANEL: u16 = 43;
/// From this width on, the figures are beside the tracks.
const WIDE: u16 = 112;
/// Below the tracks: what the table of latencies needs, and what a failure deserves.
const TABLE_ROWS: u16 = 5;
const FAILURE_ROWS: u16 = 7;

#[derive(Default)]
pub struct TimelinePane {
    /// The user's choices. Without one, the view follows the run.
    round: Option<usize>,
    row: Option<usize>,
    compares: Option<bool>,
    is_sorted: bool,
    drawn: LastFrame,
}

/// What the last frame showed.
#[derive(Default)]
struct LastFrame {
    round: usize,
    row: usize,
    rounds: usize,
    /// The selected round's rows, as listed.
    listed: Vec<usize>,
    compares: bool,
    origin: Position,
    page: usize,
    spots: Vec<RowArea>,
    title: Option<String>,
}

/// One frame's view of the run.
struct TimelineView<'a> {
    session: &'a Session,
    stress: &'a Stress,
    theme: &'a Theme,
    now: Duration,
    /// The selected round and row, from 0.
    number: usize,
    row: usize,
    is_sorted: bool,
}

impl Pane for TimelinePane {
    fn draw(&mut self, cx: &DrawContext, mut area: Rect, buf: &mut Buffer) {
        self.drawn = LastFrame { origin: area.as_position(), ..LastFrame::default() };
        let session = cx.lookup.session;
        let Some(stress) = session.stress.as_deref() else {
            return draw_hint(cx, "No stress run has begun. `wavebreak stress PROGRAM` makes one.", area, buf);
        };
        let is_live = cx.lookup.is_live();
        cx.animates.set(cx.animates.get() || (is_live && stress.finish.is_none() && !stress.is_paused));
        let (number, row) = self.selection(stress);
        let timeline = TimelineView {
            session,
            stress,
            theme: cx.theme,
            now: cx.now.max(session.now),
            number,
            row,
            is_sorted: self.is_sorted,
        };
        let (Some(round), None) = (stress.rounds.get(number), panels::placeholder(&timeline)) else {
            put(buf, take_top(&mut area, 2), &panels::state(&timeline).into());
            let (text, role) = panels::placeholder(&timeline).unwrap_or(("starting".into(), Role::Dim));
            return put_lines(buf, area, timeline.wrapped(&text, role, area.width));
        };
        put(buf, take_top(&mut area, 1), &panels::progress(&timeline, round, area.width));

        let is_sweep = !stress.rounds.iter().map(|round| round.inferiors).all_equal();
        let compares = self.compares.unwrap_or(is_sweep) && stress.rounds.len() > 1;
        let tallest = stress.rounds.iter().map(|round| round.rows.len()).max().unwrap_or(0);
        // In one column and in as many as fit, with the axis.
        let (most, least) = match compares {
            true => (tallest + 2, tallest.min(8) + 2),
            false => (round.rows.len() + 1, round.rows.len().div_ceil(tracks::most_columns(area.width)) + 1),
        };
        if area.width >= WIDE {
            timeline.draw_beside(round, most, &mut area, buf);
        } else {
            timeline.draw_below(round, most, least, &mut area, buf);
        }
        let spots = if compares {
            tracks::draw_rounds(&timeline, area, buf)
        } else {
            tracks::draw_round(&timeline, round, area, buf)
        };
        let listed = timeline.listed(round);
        let page = tracks::page(&listed, row, area);
        let part = (!compares && page.len() < round.rows.len())
            .then(|| format!("rows {}-{} of {} · ", page.start + 1, page.end, round.rows.len()));
        self.drawn = LastFrame {
            round: number,
            row,
            rounds: stress.rounds.len(),
            listed,
            compares,
            origin: self.drawn.origin,
            page: spots.iter().filter(|(line, ..)| line.x == area.x).count(),
            spots,
            title: Some(format!("Timeline · {}{}", part.unwrap_or_default(), panels::title(&timeline, round))),
        };
    }

    fn title(&self, _: &DrawContext) -> Option<String> {
        self.drawn.title.clone()
    }

    fn go(&mut self, resume_kind: Move) {
        let LastFrame { round, row, rounds, listed, page, .. } = &mut self.drawn;
        let by = |rows: isize| listed.iter().position(|listed| listed == row).unwrap_or(0).saturating_add_signed(rows);
        let to = match resume_kind {
            Move::Left | Move::Right if *rounds > 1 => {
                *round =
                    if resume_kind == Move::Left { round.saturating_sub(1) } else { (*round + 1).min(*rounds - 1) };
                (self.round, self.row) = (Some(*round), None);
                return;
            }
            Move::Up => by(-1),
            Move::Down => by(1),
            Move::Left | Move::PageUp => by(-page.cast_signed()),
            Move::Right | Move::PageDown => by(page.cast_signed()),
            Move::Top => 0,
            Move::Bottom => usize::MAX,
            Move::Scroll(rows) => by(rows),
        };
        *row = listed.get(to).or(listed.last()).copied().unwrap_or(0);
        self.row = Some(*row);
    }

    /// A second click on a row debugs its inferior.
    fn click(&mut self, at: Position) -> Option<String> {
        let at = Position::new(self.drawn.origin.x + at.x, self.drawn.origin.y + at.y);
        let &(_, round, row) = self.drawn.spots.iter().find(|(line, ..)| line.contains(at))?;
        let was_selected = (self.drawn.round, self.row) == (round, Some(row));
        (self.round, self.row) = ((round != self.drawn.round).then_some(round).or(self.round), Some(row));
        was_selected.then(|| "inspect".into())
    }
}

impl TimelinePane {
    /// Unless the user has chosen: the round under way, or afterwards the first that failed; and its first failure.
    fn selection(&self, stress: &Stress) -> (usize, usize) {
        let last = stress.rounds.len().saturating_sub(1);
        let failed = stress.rounds.iter().position(|round| round.has_failed() && !round.was_retried);
        let number = self.round.or(failed.filter(|_| stress.finish.is_some())).unwrap_or(last).min(last);
        let rows = stress.rounds.get(number).map_or(&[][..], |round| &round.rows);
        let row = self.row.or_else(|| rows.iter().position(|row| row.failure.is_some())).unwrap_or(0);
        (number, row.min(rows.len().saturating_sub(1)))
    }
}

impl TimelineView<'_> {
    fn line_style(&self, text: impl Into<Cow<'static, str>>, role: Role) -> Span<'static> {
        Span::styled(text, self.theme.style(role))
    }

    fn wrapped(&self, text: &str, role: Role, width: u16) -> Vec<Line<'static>> {
        let options = textwrap::Options::new(usize::from(width).max(8)).initial_indent(" ").subsequent_indent("   ");
        textwrap::wrap(text, options).into_iter().map(|line| self.line_style(line.into_owned(), role).into()).collect()
    }

    fn heading(&self, text: &str, width: u16) -> Line<'static> {
        let rule = "─".repeat(usize::from(width).saturating_sub(text.len() + 3));
        Line::from_iter([
            Span::styled(format!(" {text} "), self.theme.style(Role::Title).bold()),
            self.line_style(rule, Role::Border),
        ])
    }

    /// A round's rows from top to bottom.
    fn listed(&self, round: &Round) -> Vec<usize> {
        let arrival =
            |&row: &usize| round.rows[row].entered(Phase::Kernel).filter(|_| self.is_sorted).unwrap_or(Duration::MAX);
        (0..round.rows.len()).sorted_by_key(arrival).collect()
    }

    fn is_selected(&self, round: usize, row: usize) -> bool {
        (round, row) == (self.number, self.row)
    }

    /// The rounds whose latencies are pooled with this one's.
    fn rounds_like(&self, round: &Round) -> impl Iterator<Item = &Round> {
        let inferiors = round.inferiors;
        self.stress.counted_rounds().filter(move |other| other.inferiors == inferiors)
    }

    fn inferior(&self, round: &Round, width: u16) -> Vec<Line<'static>> {
        let name = format!("Inferior {}", round.rows.get(self.row).map_or(0, |row| row.number));
        [vec![self.heading(&name, width)], panels::inferior(self, round, width)].concat()
    }

    fn latency(&self, round: &Round) -> Vec<Line<'static>> {
        let name = match self.rounds_like(round).count() {
            ..2 => "Latency".into(),
            rounds => format!("Latency over {rounds} rounds"),
        };
        [vec![self.heading(&name, PANEL)], panels::latency(self, round)].concat()
    }

    fn rounds(&self, width: u16, height: usize) -> Vec<Line<'static>> {
        [vec![self.heading("Rounds", width)], panels::rounds(self, width, height)].concat()
    }

    /// Takes the figures' room from the right of `area`.
    fn draw_beside(&self, round: &Round, tracks: usize, area: &mut Rect, buf: &mut Buffer) {
        if usize::from(area.height) != tracks {
            take_top(area, 1);
        }
        area.width -= PANEL + 1;
        let mut side = Rect { x: area.right() + 1, width: PANEL, ..*area };
        let legend = tracks::legend(self).chunks(3).map(|entries| Line::from(entries.concat())).collect_vec();
        put_lines(buf, take_bottom(&mut side, 3), legend);
        let rounds = (self.stress.plan.rounds.len() > 1 || self.stress.rounds.len() > 1)
            .then(|| self.rounds(PANEL, usize::from(side.height / 4)));
        let sections = [Some(self.latency(round)), rounds, Some(self.inferior(round, PANEL))];
        let mut sections = sections.into_iter().flatten().collect_vec();
        let spare =
            usize::from(side.height).saturating_sub(sections.iter().map(|lines| lines.len() + 1).sum::<usize>() + 2);
        if let bars @ [_, ..] = &panels::arrivals(self, round, PANEL, spare)[..] {
            sections.push([&[self.heading("Inferiors by time to kernel", PANEL)], bars].concat());
        }
        put_lines(buf, side, sections.join(&Line::default()));
    }

    /// Takes the figures' room from the bottom of `area`. The tracks want `most` rows, and can do with `least`.
    fn draw_below(&self, round: &Round, most: usize, least: usize, area: &mut Rect, buf: &mut Buffer) {
        put(buf, take_bottom(area, 1), &tracks::legend(self).concat().into());
        let spare = |tracks: usize| usize::from(area.height).saturating_sub(tracks) as u16;
        let is_failure = round.rows.get(self.row).is_some_and(|row| row.failure.is_some());
        if is_failure {
            let lines = self.inferior(round, area.width);
            let room = if spare(most) >= TABLE_ROWS { spare(most) } else { FAILURE_ROWS.min(spare(least)) };
            let room = room.max(2).min(lines.len() as u16);
            return put_lines(buf, take_bottom(area, room), lines);
        }
        if spare(most) < TABLE_ROWS {
            put(buf, take_bottom(area, 1), &panels::latency_in_a_line(self, round));
            return;
        }
        let below = take_bottom(area, TABLE_ROWS.max(spare(most + 4).min(2 * TABLE_ROWS)));
        put_lines(buf, Rect { width: PANEL.min(below.width), ..below }, self.latency(round));
        let right = Rect { x: below.x + PANEL, width: below.width.saturating_sub(PANEL), ..below };
        let lines = match self.stress.plan.rounds.len() {
            ..2 => self.inferior(round, right.width),
            _ => self.rounds(right.width, usize::from(right.height) - 1),
        };
        put_lines(buf, right, lines);
    }
}
