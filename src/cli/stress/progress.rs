//! A stress run with no screen: its progress on standard error, and the end of a hold.

use std::convert::Infallible;
use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use rustix::process::Signal;
use tokio::sync::mpsc;

use crate::gdb::LiveSession;
use crate::procedures::stress::pause;
use crate::session::Session;
use crate::session::stress::{Phase, Round};
use crate::signals::Listener;

const REFRESH: Duration = Duration::from_millis(100);
const GOALS: [(Phase, &str); 3] = [(Phase::Main, "main"), (Phase::Kernel, "kernel"), (Phase::Exited, "exit")];
/// In a log, where a bar cannot be redrawn, a round is this many lines at most.
const LINES_PER_ROUND: usize = 6;
const LOGGED_BAR: usize = 24;

/// Runs until it is dropped.
pub async fn show(live: &LiveSession) -> Result<Infallible> {
    let style = ProgressStyle::with_template("{bar:24.cyan/blue} {wide_msg}")?.progress_chars("=> ");
    let bar = ProgressBar::new(1).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    let say = |text: &str| bar.suspend(|| writeln!(std::io::stderr(), "{text}").ok());
    let mut resumed = Listener::new(Signal::USR1)?;
    let (mut messages_seen, mut logged, mut typed) = (0, None, None);
    loop {
        let session = live.session();
        if let Some((_, text)) = session.last_message.as_ref().filter(|_| session.message_count > messages_seen) {
            say(text);
        }
        messages_seen = session.message_count;
        let mut held = None;
        if let Some((number, round, text)) = describe(&session, live.now()) {
            let (done, total) = steps(round);
            bar.update(|state| {
                state.set_len(total as u64);
                state.set_pos(done as u64);
            });
            let progress_step = Some((number, done * LINES_PER_ROUND / total));
            if bar.is_hidden() && std::mem::replace(&mut logged, progress_step) != progress_step {
                say(&format!("[{:LOGGED_BAR$}] {text}", "=".repeat(done * LOGGED_BAR / total)));
            }
            bar.set_message(text);
            held = session.stress.as_ref().filter(|stress| stress.is_paused).map(|_| round.reached(Phase::Kernel));
        }
        drop(session);
        if let Some(count) = held {
            let pid = std::process::id();
            say(&format!("Holding {count} inferiors in the kernel. To go on, press Enter or run `kill -USR1 {pid}`."));
            tokio::select! {
                _ = resumed.recv() => {}
                Some(()) = typed.get_or_insert_with(lines_typed).recv() => {}
            }
            pause(live, false);
        }
        tokio::time::sleep(REFRESH).await;
    }
}

fn describe(session: &Session, now: Duration) -> Option<(usize, &Round, String)> {
    let stress = session.stress.as_deref()?;
    let (round, counted) = (stress.round()?, stress.counted_rounds().count().max(1));
    let goals = GOALS.map(|(phase, name)| format!("{name} {}/{}", round.reached(phase), round.inferiors)).join(", ");
    let failed = Some(round.failed().count()).filter(|&count| count > 0).map(|count| format!(", {count} failed"));
    let (planned, seconds) = (stress.plan.rounds.len(), round.clock(now).as_secs_f64());
    let text = format!("round {counted}/{planned}: {goals}{} ({seconds:.1} s)", failed.unwrap_or_default());
    Some((stress.rounds.len(), round, text))
}

/// Each inferior has a step for each goal, and a failed one has no more to take.
fn steps(round: &Round) -> (usize, usize) {
    let done =
        round.members().flat_map(|row| GOALS.iter().filter(|(goal, _)| row.phase >= *goal || row.failure.is_some()));
    (done.count(), (round.members().count() * GOALS.len()).max(1))
}

/// Read on a plain thread: the runtime would wait at exit for one of its own.
fn lines_typed() -> mpsc::UnboundedReceiver<()> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || std::io::stdin().lines().map_while(Result::ok).try_for_each(|_| sender.send(())));
    receiver
}
