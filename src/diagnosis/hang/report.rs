//! A hang in words, for the Fault pane and the triage page.

use itertools::Itertools;
use serde::Serialize;

use super::{Activity, HangGroup, HangVerdict, verdict};
use crate::diagnosis::fault::element_at;
use crate::diagnosis::host_location::{HostLocation, host_location};
use crate::diagnosis::words;
use crate::isa::Space;
use crate::protocol::*;
use crate::session::{Lookup, Thread};

const MAX_GROUPS: usize = 4;

#[derive(Clone, Debug, Serialize)]
pub struct HangReport {
    /// One line with no address in it, so that it is equal between runs and ranks.
    pub headline: String,
    /// Whole sentences, most telling first.
    pub sentences: Vec<String>,
    /// What the verdict rests on.
    pub evidence: String,
    pub next: Vec<String>,
}

pub fn hang_report(lookup: &Lookup) -> Option<HangReport> {
    let verdict = &*verdict(lookup.target)?;
    let host = host_location(lookup);
    let Some(odd) = verdict.odd_group() else { return Some(without_waves(verdict, host)) };
    let spot = odd.user_line(lookup);
    let place = match (&spot.function, spot.line) {
        (Some(function), Some(_)) => format!("in {} at {spot}", words::short_name(function)),
        _ => format!("in {spot}"),
    };
    let others_work =
        verdict.ended > 0 || verdict.groups.iter().any(|group| group.activity == Some(Activity::Progressing));
    let headline = match odd.activity {
        Some(Activity::Spinning) if others_work => format!("A long wait {place}, while other waves work"),
        Some(Activity::Spinning) => format!("A wait that does not end {place}"),
        Some(Activity::Stuck) => format!("Stuck {place}"),
        Some(Activity::Barrier) => format!("A barrier that does not open {place}"),
        Some(Activity::Progressing) => format!("Still working {place}: slow, or a loop with no end"),
        None => format!("Still running {place}"),
    };
    let mut sentences = Vec::from_iter(tell_workgroup(lookup, verdict, odd));
    sentences.extend(tell_loop(lookup, odd));
    let in_workgroup = odd_workgroup(lookup, odd).len();
    if verdict.groups.iter().map(|group| group.waves.len()).sum::<usize>() > in_workgroup || in_workgroup == 0 {
        let all = verdict.groups.iter().take(MAX_GROUPS).map(|group| {
            let count = group.waves.len();
            format!("{} {}", count_waves(count), predicate(lookup, group, count, false))
        });
        let more = (verdict.groups.len() > MAX_GROUPS).then(|| "others are elsewhere".to_owned());
        sentences.push(format!("On the whole GPU, {}.", all.chain(more).join("; ")));
    }
    if verdict.ended > 0 {
        sentences.push(format!("{} ended between the samples, so work is getting done.", count_waves(verdict.ended)));
    }
    sentences.extend(host.map(|host| host.sentence()));
    let doubt = if odd.activity == Some(Activity::Progressing) { "a loop ever ends" } else { "a wait never ends" };
    let evidence = format!(
        "Likely, from {} samples and from stepping one wave of each loop. No sample can prove that {doubt}.",
        verdict.samples
    );
    Some(HangReport { headline, sentences, evidence, next: advise(lookup, verdict, odd) })
}

fn without_waves(verdict: &HangVerdict, host: Option<HostLocation>) -> HangReport {
    let doing = host.as_ref().map_or("is at an unknown place".into(), HostLocation::summary);
    let mut sentences = Vec::from_iter(host.map(|host| host.sentence()));
    let (headline, next) = if verdict.packets > 0 || verdict.ended > 0 {
        sentences.insert(0, "Kernels or copies ran between the samples, though no wave was left at the last.".into());
        ("Still working: the GPU keeps taking new work".into(), "Check the host's loop, or allow more time.")
    } else {
        (
            format!("No wave is on the GPU, and the host {doing}"),
            "Look at what the host waits for: another process, input, a lock or a stream.",
        )
    };
    HangReport { headline, sentences, evidence: format!("From {} samples.", verdict.samples), next: vec![next.into()] }
}

fn count_waves(count: usize) -> String {
    words::count(count, "wave")
}

/// The waves of the odd wave's workgroup, each with its number in it.
fn odd_workgroup(lookup: &Lookup, odd: &HangGroup) -> Vec<(ThreadId, u8)> {
    let Some(key) = lookup.thread(odd.waves[0]).ok().and_then(Thread::workgroup) else { return Vec::new() };
    // A workgroup's waves are announced together, and it has at most 32.
    let near = || lookup.target.threads.after(odd.waves[0]);
    let siblings = near().take(64).chain(near().rev().take(64)).chain(lookup.thread(odd.waves[0]));
    let siblings = siblings.filter(|wave| wave.workgroup() == Some(key));
    siblings.filter_map(|wave| Some((wave.id, wave.wave()?.position?.wave))).unique().collect()
}

/// `In workgroup (0,0,0), 3 of 4 waves wait at the barrier at a.hip:41; wave 2 spins at a.hip:37, polling 0x10 = 0.`
fn tell_workgroup(lookup: &Lookup, verdict: &HangVerdict, odd: &HangGroup) -> Option<String> {
    let siblings = odd_workgroup(lookup, odd);
    let position = lookup.thread(odd.waves[0]).ok()?.workgroup()?.position;
    let clause = |group: &HangGroup| {
        let members = siblings.iter().filter(|(id, _)| group.waves.contains(id));
        let numbers: Vec<_> = members.map(|&(_, number)| u64::from(number)).sorted().collect();
        let subject = match numbers[..] {
            [] => return None,
            _ if group.activity == Some(Activity::Barrier) => {
                format!("{} of {}", numbers.len(), count_waves(siblings.len()))
            }
            [only] => format!("wave {only}"),
            _ => format!("waves {}", ranges(numbers.iter().copied())),
        };
        Some(format!("{subject} {}", predicate(lookup, group, numbers.len(), std::ptr::eq(group, odd))))
    };
    let barriers_first = verdict.groups.iter().sorted_by_key(|group| group.activity != Some(Activity::Barrier));
    Some(format!("In workgroup {position}, {}.", barriers_first.filter_map(clause).take(MAX_GROUPS).join("; ")))
}

fn predicate(lookup: &Lookup, group: &HangGroup, count: usize, with_poll: bool) -> String {
    let spot = group.user_line(lookup);
    let place = spot.line.map_or_else(|| format!("in {spot}"), |line| format!("on line {line}"));
    let (one, many) = match group.activity {
        Some(Activity::Spinning) => ("spins", "spin"),
        Some(Activity::Stuck) => ("is stuck", "are stuck"),
        Some(Activity::Barrier) => ("waits at the barrier", "wait at the barrier"),
        Some(Activity::Progressing) => ("keeps working", "keep working"),
        None => ("was not followed", "were not followed"),
    };
    let poll = group.turn.as_ref().and_then(|turn| turn.poll).filter(|_| with_poll).map(|poll| {
        let value = poll.value.map(|value| format!(" = {value}")).unwrap_or_default();
        format!(", polling {}{value}", poll.location())
    });
    format!("{} {place}{}", if count == 1 { one } else { many }, poll.unwrap_or_default())
}

fn tell_loop(lookup: &Lookup, odd: &HangGroup) -> Option<String> {
    let (turn, wave) = (odd.turn.as_ref()?, lookup.thread(odd.waves[0]).ok()?.label());
    Some(match (odd.activity?, turn.poll) {
        (Activity::Spinning, Some(poll)) => {
            let (lanes, read) = if poll.lanes.len() == 1 { ("Lane", "reads") } else { ("Lanes", "read") };
            let limit =
                if turn.may_give_up { " The loop also tests a counter or a clock, so it may give up." } else { "" };
            let thread = lookup.thread(odd.waves[0]).ok().filter(|_| poll.space == Space::Global);
            let element = thread.and_then(|thread| element_at(lookup, thread, poll.address));
            let element = element.map(|element| format!(", probably {element}")).unwrap_or_default();
            format!("{lanes} {} of wave {wave} {read} the same value each turn{element}.{limit}", poll.lanes)
        }
        (Activity::Stuck, _) => {
            format!("Nothing changes in wave {wave}, and it tests no memory that another could change.")
        }
        (Activity::Progressing, _) => {
            let exec = lookup.get(ExecMask { thread: odd.waves[0] }).ok();
            let few = exec.filter(|exec| (1..exec.wave_size).contains(&exec.active.len()));
            let few = few
                .map(|exec| format!(" It stands with {} of its {} lanes active.", exec.active.len(), exec.wave_size));
            format!(
                "The values in wave {wave} change from turn to turn, so it is not waiting.{}",
                few.unwrap_or_default()
            )
        }
        _ => return None,
    })
}

fn advise(lookup: &Lookup, verdict: &HangVerdict, odd: &HangGroup) -> Vec<String> {
    let holds_up_a_barrier = verdict.groups.iter().any(|group| group.waits_for.contains(&odd.waves[0]));
    let mut advice = Vec::new();
    match (odd.activity, odd.turn.as_ref().and_then(|turn| turn.poll)) {
        (Some(Activity::Spinning), Some(poll)) => {
            let wave_size = lookup.get(ExecMask { thread: odd.waves[0] }).map_or(0, |exec| exec.wave_size);
            advice.push("Find the code that should write the polled address, and check that it is reached.");
            advice.extend(holds_up_a_barrier.then_some(
                "If that write comes after the barrier, it never happens: the barrier waits for the spinning wave.",
            ));
            advice.extend((poll.is_atomic && poll.lanes.len() > 1 && poll.lanes.len() < wave_size).then_some(
                "If an inactive lane of this wave holds the lock, it cannot release it until the other lanes leave the loop.",
            ));
        }
        (Some(Activity::Stuck), _) => advice.push(
            "If the loop should wait for a flag, make the flag volatile or atomic, or the compiler reads it only once.",
        ),
        (Some(Activity::Barrier), _) => {
            advice.push("Check that every wave of the workgroup reaches the same barriers.")
        }
        _ => advice.push("Check that the loop's condition can become false in every lane, or allow more time."),
    }
    advice.into_iter().map(str::to_owned).collect()
}
