//! The words and figures around the tracks: progress, latencies, the rounds, and the selected inferior.

use itertools::Itertools;
use ratatui::text::{Line, Span};

use super::TimelineView;
use super::tracks::{look, round_mark};
use crate::diagnosis::stress::{Interval, StressVerdict, failures, most_stopped, verdict};
use crate::journal::StressEnd;
use crate::report::stress::{brief_time, evidence, interval_name, name_rows, warnings};
use crate::session::stress::{Phase, Round, StressInferior};
use crate::theme::Role;

/// The state of the whole run, in a word or two.
pub fn state(timeline: &TimelineView) -> Span<'static> {
    let stress = timeline.stress;
    let is_held = stress.plan.hold
        && stress
            .round()
            .is_some_and(|round| round.members().all(|row| row.phase == Phase::Kernel || row.failure.is_some()));
    let (text, role) = match verdict(stress) {
        StressVerdict::Running if stress.is_paused && is_held => ("■ holding", Role::Warning),
        StressVerdict::Running if stress.is_paused => ("■ paused", Role::Warning),
        StressVerdict::Running => ("● running", Role::PhaseRunning),
        StressVerdict::Pass => ("✔ passed", Role::Success),
        StressVerdict::Fail => ("✖ failed", Role::PhaseFailed),
        StressVerdict::Skip => ("○ skipped", Role::Warning),
        StressVerdict::Error => ("✖ not run", Role::Error),
        StressVerdict::Interrupted => ("■ cut short", Role::Warning),
    };
    Span::styled(format!(" {text:<11}"), timeline.theme.style(role).bold())
}

/// How many have reached each goal, with bars where there is room.
pub fn progress(timeline: &TimelineView, round: &Round, width: u16) -> Line<'static> {
    let total = round.members().count();
    let digits = total.to_string().len();
    let stopped = round.members().filter(|row| row.phase == Phase::Kernel && row.failure.is_none()).count();
    let mut tail = vec![match round.length {
        None => timeline.line_style(format!("{stopped:>digits$} stopped"), Role::PhaseKernel),
        Some(_) => timeline.line_style(format!("{:>digits$} at once", most_stopped(round)), Role::PhaseKernel),
    }];
    if let failed @ 1.. = round.failed().count() {
        tail.push(timeline.line_style(format!("  {failed} failed"), Role::PhaseFailed));
    }
    let goals = [("main", Phase::Main), ("kernel", Phase::Kernel), ("exit", Phase::Exited)];
    let text_width = 12 + 14 + 3 * (2 * digits + 5) + tail.iter().map(Span::width).sum::<usize>();
    let bar = (usize::from(width).saturating_sub(text_width + 1) / 3).min(28);
    let bar = if bar < 3 { 0 } else { bar };
    let mut spans = vec![state(timeline)];
    for (name, phase) in goals {
        let count = round.reached(phase);
        let filled = count * bar / total.max(1);
        spans.extend([
            timeline.line_style(format!("{name} "), Role::Dim),
            timeline.line_style(format!("{count:>digits$}/{total} "), Role::Text),
            timeline.line_style("━".repeat(filled), look(phase).1),
            timeline.line_style("·".repeat(bar - filled) + "  ", Role::Border),
        ]);
    }
    spans.into_iter().chain(tail).collect()
}

/// Percentiles over every round of this size.
pub fn latency(timeline: &TimelineView, round: &Round) -> Vec<Line<'static>> {
    let cells = |cells: [String; 4]| cells.map(|cell| format!("{cell:>8}")).concat();
    let heading =
        timeline.line_style(format!("{:10}{}", "", cells(["p50", "p90", "p99", "max"].map(String::from))), Role::Dim);
    let rows = Interval::ALL.map(|leg| {
        let times = leg.percentiles(timeline.rounds_like(round));
        let figures = times
            .map_or(["-"; 4].map(String::from), |times| [times.p50, times.p90, times.p99, times.max].map(brief_time));
        Line::from_iter([
            timeline.line_style(format!(" {:<9}", interval_name(leg)), look(leg.phases().1).1),
            timeline.line_style(cells(figures), Role::Text),
        ])
    });
    [heading.into()].into_iter().chain(rows).collect()
}

pub fn latency_in_a_line(timeline: &TimelineView, round: &Round) -> Line<'static> {
    let legs = Interval::ALL.into_iter().flat_map(|leg| {
        let times = leg.percentiles(timeline.rounds_like(round));
        let figures = times.map_or("-".into(), |times| format!("{}/{}", brief_time(times.p50), brief_time(times.p99)));
        [
            timeline.line_style(format!("  {} ", interval_name(leg).trim_start_matches("to ")), look(leg.phases().1).1),
            timeline.line_style(figures, Role::Text),
        ]
    });
    [timeline.line_style(" p50/p99 to", Role::Dim)].into_iter().chain(legs).collect()
}

/// A bar for each round on one scale, coloured by what the slowest inferior was doing.
pub fn rounds(timeline: &TimelineView, width: u16, height: usize) -> Vec<Line<'static>> {
    let (stress, height) = (timeline.stress, height.saturating_sub(1).max(1));
    let length = |round: &Round| round.clock(timeline.now).as_secs_f64();
    let longest = stress.rounds.iter().map(|round| length(round)).fold(1e-3, f64::max);
    let cells = |seconds: f64| (seconds / longest * f64::from(width.saturating_sub(19))).round() as usize;
    let begun =
        stress.rounds.iter().enumerate().skip((timeline.number + 1).saturating_sub(height)).map(|(number, round)| {
            let (mark, role) = round_mark(round);
            let name_role = if number == timeline.number { Role::TitleFocused } else { Role::Text };
            let mut spans = vec![
                timeline.line_style(format!(" {mark} "), role),
                timeline.line_style(format!("N={:<4}", round.inferiors), name_role),
                timeline.line_style(format!("{:>7} ", brief_time(length(round))), Role::Text),
            ];
            let mut drawn = 0;
            for (leg, glyph) in Interval::ALL.into_iter().zip(["═", "▇", "─"]) {
                let goal = leg.phases().1;
                let arrival = |row: &StressInferior| {
                    row.entered(goal).or(row.ended()).map_or(length(round), |at| at.as_secs_f64())
                };
                let end = cells(round.members().map(arrival).fold(0.0, f64::max)).max(drawn);
                spans.push(timeline.line_style(glyph.repeat(end - drawn), look(goal).1));
                drawn = end;
            }
            Line::from(spans)
        });
    let planned = stress.plan.rounds.iter().skip(stress.counted_rounds().count());
    let planned = planned.map(|inferiors| timeline.line_style(format!(" ○ N={inferiors}"), Role::Dim).into());
    let scale = format!("{:17}╵0{:>2$}╵", "", brief_time(longest), cells(longest).saturating_sub(3));
    begun.chain(planned).take(height).chain([timeline.line_style(scale, Role::Dim).into()]).collect()
}

/// How many inferiors reached the kernel within each span of time, over every round of this size. Few make no picture.
pub fn arrivals(timeline: &TimelineView, round: &Round, width: u16, height: usize) -> Vec<Line<'static>> {
    const LEAST: usize = 4;
    let leg = Interval::ALL.into_iter().find(|leg| leg.phases().1 == Phase::Kernel);
    let times =
        timeline.rounds_like(round).flat_map(|round| round.members().filter_map(move |row| leg?.time(round, row)));
    let times = times.map(|time| time.as_secs_f64()).collect_vec();
    let spans = height.min(times.len() / 2).min(16);
    if spans < LEAST {
        return Vec::new();
    }
    let span = times.iter().copied().fold(1e-6, f64::max) / spans as f64;
    let counts = times.iter().counts_by(|time| ((time / span) as usize).min(spans - 1));
    let (most, room) = (counts.values().copied().max().unwrap_or(1), usize::from(width.saturating_sub(18)));
    let bar = |index: usize| {
        let count = counts.get(&index).copied().unwrap_or(0);
        Line::from_iter([
            timeline.line_style(format!(" ≤ {:>7} ", brief_time((index + 1) as f64 * span)), Role::Dim),
            timeline.line_style("▇".repeat((count * room).div_ceil(most)), Role::PhaseKernel),
            timeline.line_style(if count > 0 { format!(" {count}") } else { String::new() }, Role::Text),
        ])
    };
    (0..spans).map(bar).collect()
}

/// The selected inferior: what went wrong and the evidence, or how long it took. Then the round's other failures.
pub fn inferior(timeline: &TimelineView, round: &Round, width: u16) -> Vec<Line<'static>> {
    let Some(row) = round.rows.get(timeline.row) else { return Vec::new() };
    let wrapped = |text: &str, role| timeline.wrapped(text, role, width);
    let mut lines = match &row.failure {
        Some(failure) => wrapped(&format!("✖ {}", failure.message), Role::Error),
        None => {
            let (_, role, word) = look(row.phase);
            let times = Interval::ALL.into_iter().filter_map(|leg| {
                Some(format!("{} {}", interval_name(leg), brief_time(leg.time(round, row)?.as_secs_f64())))
            });
            let hits = timeline.stress.plan.expect_hits.map(|expected| format!("{} of {expected} hits", row.hits));
            let facts = times.chain(hits).map(|fact| Line::from(timeline.line_style(format!("   {fact}"), Role::Text)));
            wrapped(word, role).into_iter().chain(facts).collect()
        }
    };
    let notes = round.round_failure().into_iter().chain(warnings(timeline.session, timeline.stress));
    lines.extend(notes.flat_map(|note| wrapped(&note, Role::Warning)));
    for (heading, items) in evidence(timeline.session, round, row) {
        lines.extend(wrapped(&heading, Role::Dim));
        lines.extend(items.iter().map(|item| Line::from(timeline.line_style(format!("   {item}"), Role::Text))));
    }
    if round.failed().any(|failed| failed.number != row.number) {
        lines.extend(wrapped("failed in this round", Role::Dim));
        lines.extend(
            failures(round)
                .iter()
                .flat_map(|(message, rows)| wrapped(&format!("✖ {}: {message}", name_rows(rows)), Role::Error)),
        );
    }
    lines
        .into_iter()
        .chain(timeline.session.shared.remarks().iter().flat_map(|remark| wrapped(remark, Role::Dim)))
        .collect()
}

/// What is shown in place of the tracks: a wait, or the reason why nothing ran.
pub fn placeholder(timeline: &TimelineView) -> Option<(String, Role)> {
    match (&timeline.stress.finish, timeline.session.shared.activity()) {
        (Some(StressEnd::Skipped(reason)), _) => Some((format!("Skipped: {reason}."), Role::Warning)),
        (Some(StressEnd::Error(reason)), _) => Some((reason.clone(), Role::Error)),
        (None, Some((activity, since))) => {
            Some((format!("{activity}, for {} s", timeline.now.saturating_sub(since).as_secs()), Role::Warning))
        }
        _ => None,
    }
}

/// What is being tested, and how.
pub fn title(timeline: &TimelineView, round: &Round) -> String {
    let stress = timeline.stress;
    let devices = round.rows.iter().filter_map(|row| row.device.as_deref()).unique().join(",");
    let counted = stress.rounds.iter().take(timeline.number).filter(|round| !round.was_retried).count() + 1;
    let words = [
        stress.aim.location.clone(),
        (stress.plan.rounds.len() > 1).then(|| format!("round {counted} of {}", stress.plan.rounds.len())),
        Some(brief_time(round.clock(timeline.now).as_secs_f64())),
        (!devices.is_empty()).then(|| format!("device {devices}")),
        Some(name(stress.plan.spawn)),
        round.order.map(name),
    ];
    words.into_iter().flatten().join(" · ")
}

fn name(option: impl clap::ValueEnum) -> String {
    option.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}
