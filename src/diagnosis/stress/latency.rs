//! How long each part of a stress round took, which inferiors were slow, and how many were in the kernel at once.

use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;

use crate::session::stress::{Phase, Round, StressInferior};

/// A difference smaller than this makes no straggler.
const NOISE: Duration = Duration::from_millis(250);

/// A time in which an inferior runs without waiting for the others. Each is named for where it ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Interval {
    Main,
    Kernel,
    Exit,
}

/// In seconds, by nearest rank.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

impl Interval {
    pub const ALL: [Self; 3] = [Self::Main, Self::Kernel, Self::Exit];

    pub fn phases(self) -> (Phase, Phase) {
        match self {
            Self::Main => (Phase::Starting, Phase::Main),
            Self::Kernel => (Phase::Running, Phase::Kernel),
            Self::Exit => (Phase::Finishing, Phase::Exited),
        }
    }

    /// How long a row took. An interval with a pause in it was not measured.
    pub fn time(self, round: &Round, row: &StressInferior) -> Option<Duration> {
        self.time_until(round, row, row.entered(self.phases().1)?)
    }

    pub fn percentiles<'a>(self, rounds: impl IntoIterator<Item = &'a Round>) -> Option<Percentiles> {
        let times = self.sorted_times(rounds);
        let at = |percent| Some(seconds(rank(&times, percent)?));
        Some(Percentiles { p50: at(50)?, p90: at(90)?, p99: at(99)?, max: at(100)? })
    }

    fn time_until(self, round: &Round, row: &StressInferior, end: Duration) -> Option<Duration> {
        let start = row.entered(self.phases().0)?;
        round.pauses.iter().all(|pause| !(start..=end).contains(pause)).then(|| end.saturating_sub(start))
    }

    fn sorted_times<'a>(self, rounds: impl IntoIterator<Item = &'a Round>) -> Vec<Duration> {
        let times = rounds.into_iter().flat_map(|round| round.members().filter_map(move |row| self.time(round, row)));
        times.sorted().collect()
    }
}

/// The rows that took, or are taking, far longer over an interval than the rest. Inferiors that run one after another are not slow.
pub fn stragglers(round: &Round, clock: Duration) -> Vec<(usize, Interval)> {
    let of_interval = |interval: Interval| {
        let times = interval.sorted_times([round]);
        let [low, median, high] = [25, 50, 75].map(|percent| rank(&times, percent).unwrap_or_default());
        // Tukey's far fence, once three quarters have arrived.
        let fence = (times.len() >= 3 && times.len() * 4 >= round.inferiors * 3)
            .then(|| (high + (high - low) * 3).max(median * 2).max(median + NOISE));
        let is_late = move |row: &StressInferior| {
            let is_under_way = row.phase == interval.phases().0 && row.failure.is_none() && !row.is_parent;
            let time = if is_under_way { interval.time_until(round, row, clock) } else { interval.time(round, row) };
            time.zip(fence).is_some_and(|(time, fence)| time > fence)
        };
        round.rows.iter().positions(is_late).map(move |row| (row, interval))
    };
    Interval::ALL.into_iter().flat_map(of_interval).unique_by(|&(row, _)| row).collect()
}

/// How many inferiors are stopped in the kernel, from each time at which that changes.
pub fn stopped_at_once(round: &Round) -> Vec<(Duration, usize)> {
    let stays = round.members().flat_map(StressInferior::spans).filter(|&(phase, ..)| phase == Phase::Kernel);
    let changes = stays.flat_map(|(_, start, end)| [Some((start, false)), end.map(|end| (end, true))]).flatten();
    let counts = changes.sorted().scan(0usize, |count, (at, leaves)| {
        *count = if leaves { count.saturating_sub(1) } else { *count + 1 };
        Some((at, *count))
    });
    counts.collect()
}

pub fn most_stopped(round: &Round) -> usize {
    stopped_at_once(round).into_iter().map(|(_, count)| count).max().unwrap_or(0)
}

/// To the millisecond.
pub fn seconds(time: Duration) -> f64 {
    (time.as_secs_f64() * 1e3).round() / 1e3
}

fn rank(sorted: &[Duration], percent: usize) -> Option<Duration> {
    sorted.get((sorted.len() * percent).div_ceil(100).checked_sub(1)?).copied()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::{DebuggerId, Entry, Event, Note, StressStep};
    use crate::protocol::InferiorId;
    use crate::session::Session;

    /// Inferiors that all start at 0 and reach `main` at these milliseconds, with a pause before the last if asked.
    fn round(arrivals: &[u64], pauses: bool) -> Round {
        let mut session = Session::default();
        let mut apply =
            |at, event| session.apply(&Entry { at: Duration::from_millis(at), debugger: DebuggerId(0), event });
        let step = |step| Event::Note(Note::Stress(step));
        apply(0, step(StressStep::RoundBegan { inferiors: arrivals.len() }));
        for (row, id) in (0..arrivals.len()).zip(1..) {
            apply(0, step(StressStep::Enrolled { row, inferior: InferiorId(id), device: "0".into() }));
            apply(0, Event::Received(format!(r#"=thread-group-started,id="i{id}""#).into()));
            apply(0, Event::Received(format!(r#"=thread-created,id="{id}",group-id="i{id}""#).into()));
        }
        for (&at, id) in arrivals.iter().zip(1..) {
            if pauses && id == arrivals.len() {
                apply(at - 1, step(StressStep::Paused(true)));
            }
            apply(
                at,
                Event::Received(format!(r#"*stopped,reason="breakpoint-hit",bkptno="1",thread-id="{id}""#).into()),
            );
        }
        session.stress.unwrap().round().unwrap().clone()
    }

    #[test]
    fn running_one_after_another_is_not_slow() {
        let slow = |arrivals| stragglers(&round(arrivals, false), Duration::from_secs(9));
        assert_eq!(slow(&[1000, 2000, 3000, 4000, 5000, 6000, 7000, 8000]), []);
        assert_eq!(slow(&[100, 110, 120, 130, 140, 150, 160, 8000]), [(7, Interval::Main)]);
    }

    #[test]
    fn an_interval_with_a_pause_in_it_is_not_measured() {
        let times = |pauses| {
            Interval::Main.percentiles([&round(&[100, 200, 300, 900], pauses)]).map(|times| (times.p50, times.max))
        };
        assert_eq!((times(false), times(true)), (Some((0.2, 0.9)), Some((0.2, 0.3))));
    }
}
