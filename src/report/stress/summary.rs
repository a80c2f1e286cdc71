//! A stress run in a few lines of text, with like failures grouped.

use itertools::Itertools;

use super::warnings;
use crate::diagnosis::stress::{Interval, StressVerdict, failures, most_stopped, stragglers, verdict};
use crate::journal::StressEnd;
use crate::protocol::ranges;
use crate::report::words::counted;
use crate::session::Session;
use crate::session::stress::{Phase, Round, StressInferior};

const OUTPUT_LINES: usize = 5;

pub fn interval_name(interval: Interval) -> &'static str {
    match interval {
        Interval::Main => "to main",
        Interval::Kernel => "to kernel",
        Interval::Exit => "to exit",
    }
}

/// `inferior 3`, or `inferiors 1-4, 7`.
pub fn name_rows(rows: &[&StressInferior]) -> String {
    let ranges = ranges(rows.iter().map(|row| row.number.into()).sorted());
    match rows {
        [row] if row.is_parent => format!("inferior {ranges} (the parent)"),
        [_] => format!("inferior {ranges}"),
        _ => format!("inferiors {ranges}"),
    }
}

/// Headed lists of a row's stacks, its last output, and GDB's last commands if it was GDB that failed.
pub fn evidence(session: &Session, round: &Round, row: &StressInferior) -> Vec<(String, Vec<String>)> {
    let stacks = row.failure.iter().flat_map(|failure| failure.stacks.iter().flatten()).map(|stack| {
        let frames = stack.frames.iter().enumerate().map(|(level, frame)| format!("#{level} {frame}"));
        (format!("stack of {}", stack.thread), frames.collect())
    });
    let commands = row.failure.iter().map(|failure| ("GDB's last commands".to_owned(), failure.commands.clone()));
    let is_shared = round.rows.first().is_some_and(|first| first.is_parent);
    let heading = if is_shared { "last output of the parent and all children" } else { "last output" };
    let lines = session.output_of(round, row).map(|output| output.tail(OUTPUT_LINES)).unwrap_or_default();
    let output = (heading.to_owned(), lines.into_iter().map(String::from).collect());
    stacks.chain(commands).chain([output]).filter(|(_, lines): &(_, Vec<_>)| !lines.is_empty()).collect()
}

/// `42 ms`, `1.25 s`, `130 s`.
pub fn brief_time(seconds: f64) -> String {
    match seconds {
        ..0.9995 => format!("{:.0} ms", seconds * 1e3),
        ..9.995 => format!("{seconds:.2} s"),
        ..99.95 => format!("{seconds:.1} s"),
        _ => format!("{seconds:.0} s"),
    }
}

pub fn summary(session: &Session) -> String {
    let Some(stress) = session.stress.as_deref() else { return String::new() };
    let mut lines = Vec::new();
    let was_run = |round: &&Round| round.is_complete || matches!(stress.finish, None | Some(StressEnd::Interrupted));
    let rounds: Vec<_> = stress.counted_rounds().filter(was_run).collect();
    for (index, round) in rounds.iter().enumerate() {
        lines.push(round_line(session, round, index));
        lines.extend(round.round_failure().map(|surplus| format!("  ✖ {surplus}")));
        for (message, rows) in failures(round) {
            lines.push(format!("  ✖ {}: {message}", name_rows(&rows)));
            let whose = if rows.len() > 1 { format!(" (inferior {})", rows[0].number) } else { String::new() };
            for (heading, items) in evidence(session, round, rows[0]) {
                lines.push(format!("    {heading}{whose}:"));
                lines.extend(items.iter().map(|item| format!("      {item:.200}")));
            }
        }
        for (interval, late) in
            stragglers(round, round.clock(session.now)).into_iter().chunk_by(|&(_, interval)| interval).into_iter()
        {
            let rows: Vec<_> = late.map(|(row, _)| &round.rows[row]).collect();
            lines.push(format!("  slow {}: {}", interval_name(interval), name_rows(&rows)));
        }
    }
    lines.extend(latency_table(&rounds));
    lines.extend(session.shared.remarks());
    lines.extend(warnings(session, stress));
    let (failed, planned) = (rounds.iter().filter(|round| round.has_failed()).count(), stress.plan.rounds.len());
    let location = stress.aim.location.as_deref().unwrap_or_default();
    lines.extend(match (verdict(stress), &stress.finish) {
        (_, Some(StressEnd::Skipped(reason))) => Some(format!("SKIP: {reason}")),
        (StressVerdict::Pass, _) => Some(format!("PASS: every inferior stopped at {location} and exited cleanly")),
        (StressVerdict::Fail, _) => Some(format!("FAIL: {failed} of {} failed", counted(planned, "round"))),
        (StressVerdict::Interrupted, _) => Some("INTERRUPTED".into()),
        _ => None,
    });
    lines.into_iter().map(|line| line + "\n").collect()
}

fn round_line(session: &Session, round: &Round, index: usize) -> String {
    let mark = match (round.has_failed(), round.is_complete) {
        (true, _) => '✖',
        (false, true) => '✔',
        (false, false) => '…',
    };
    format!(
        "{mark} round {}: {}, {} ({} at once), {}, {}",
        index + 1,
        counted(round.inferiors, "inferior"),
        counted(round.reached(Phase::Kernel), "kernel stop"),
        most_stopped(round),
        counted(round.clean_exits(), "clean exit"),
        brief_time(round.clock(session.now).as_secs_f64()),
    )
}

fn latency_table(rounds: &[&Round]) -> Vec<String> {
    let row =
        |label: &str, cells: [String; 4]| format!("  {label:<18}{}", cells.map(|cell| format!("{cell:>9}")).concat());
    let mut lines = Vec::new();
    for size in rounds.iter().map(|round| round.inferiors).unique() {
        for interval in Interval::ALL {
            let Some(times) = interval.percentiles(rounds.iter().copied().filter(|round| round.inferiors == size))
            else {
                continue;
            };
            lines.push(row(
                &format!("{size:>4} {}", interval_name(interval)),
                [times.p50, times.p90, times.p99, times.max].map(brief_time),
            ));
        }
    }
    let heading = (!lines.is_empty()).then(|| row("   N latency", ["p50", "p90", "p99", "max"].map(String::from)));
    heading.into_iter().chain(lines).collect()
}
