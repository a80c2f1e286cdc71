//! A hang in words.

use itertools::Itertools;
use serde::Serialize;

use super::launches::{self, WaveLaunchReport};
use super::words::{self, counted};
use super::{Explanation, Topic, host_call};
use crate::diagnosis::hang::{self, Activity, GroupSummary, HangKind, HangVerdict, HungWave, Residency, WorkgroupPart};
use crate::protocol::ranges;
use crate::session::Lookup;

#[derive(Clone, Debug, Serialize)]
pub struct HangReport {
    #[serde(flatten)]
    pub text: Explanation,
    /// What the verdict rests on, and how sure it is.
    pub evidence: String,
    /// The launch of the wave that most likely causes the hang.
    pub launch: Option<WaveLaunchReport>,
}

pub fn hang_report(lookup: &Lookup) -> Option<HangReport> {
    let verdict = &*hang::verdict(lookup)?;
    let (ended, wave) = (verdict.ended, verdict.wave.as_ref());
    let launch = wave.and_then(|wave| launches::of_wave(lookup, lookup.thread(wave.thread).ok()?).ok()?);
    let sentences = [
        (Topic::What, wave.and_then(|wave| wave.residency).map(residency)),
        (Topic::Who, wave.and_then(workgroup)),
        (Topic::What, what_the_wave_does(verdict)),
        (Topic::Who, whole_gpu(verdict)),
        (Topic::What, wave.filter(|_| ended > 0).map(|_| waves_ended(ended))),
        (Topic::Launch, launch.as_ref().map(|launch| launch.sentence().text)),
        (Topic::Host, verdict.host.as_ref().map(|host| host_call::sentence(&host.call, &host.place))),
    ];
    let sentences = sentences.into_iter().filter_map(|(topic, text)| Some(topic.sentence(text?))).collect();
    let text = Explanation { headline: headline(verdict), sentences, next: verdict.advice.clone() };
    Some(HangReport { text, evidence: evidence(verdict), launch })
}

/// One word for what a group of waves does.
pub fn activity_word(activity: Option<Activity>) -> &'static str {
    match activity {
        Some(Activity::Spinning) => "spinning",
        Some(Activity::Stuck) => "stuck",
        Some(Activity::Barrier) => "barrier",
        Some(Activity::Progressing) => "progressing",
        None => "unknown",
    }
}

fn headline(verdict: &HangVerdict) -> String {
    let place =
        verdict.wave.as_ref().map_or(String::new(), |HungWave { place, .. }| match (&place.function, place.line) {
            (Some(function), Some(_)) => format!("in {} at {place}", words::short_name(function)),
            _ => format!("in {place}"),
        });
    match verdict.kind {
        HangKind::Deadlock
            if verdict.wave.as_ref().and_then(|wave| wave.residency).is_some_and(|it| it.is_gpu_full) =>
        {
            format!("Likely deadlock {place}: more workgroups than fit on the GPU")
        }
        HangKind::StreamWait => "A stream waits for a value in memory, which does not change".into(),
        HangKind::Starting => "Still starting: the ROCm runtime sets the GPU up, or compiles or loads code".into(),
        HangKind::Deadlock => format!("Likely deadlock {place}"),
        HangKind::LongWait => format!("Long wait or deadlock {place}, while other waves work"),
        HangKind::BarrierDeadlock => format!("Likely deadlock at a barrier {place}"),
        HangKind::InfiniteLoop => format!("Likely infinite loop {place}"),
        HangKind::BlockedInstruction => format!("Stuck on one instruction {place}"),
        HangKind::Working => format!("Still working {place}: slow, or an infinite loop"),
        HangKind::Unknown => format!("Still running {place}"),
        HangKind::ShortKernels => "Still working: the GPU keeps taking new work".into(),
        HangKind::GpuUnseen => "Did not finish, perhaps because of a kernel".into(),
        HangKind::HostOnly => {
            let host = verdict.host.as_ref().map(|host| host_call::predicate(&host.call, &host.place, false));
            format!("No wave is on the GPU, and the host {}", host.as_deref().unwrap_or("is at an unknown place"))
        }
    }
}

fn evidence(verdict: &HangVerdict) -> String {
    let samples = counted(verdict.samples, "sample");
    let doubt = match verdict.kind {
        HangKind::ShortKernels | HangKind::Starting | HangKind::HostOnly | HangKind::GpuUnseen => {
            return format!("This is from {samples}.");
        }
        HangKind::Working => "whether a loop ends",
        _ => "that a wait never ends",
    };
    format!("This is from {samples}, and from stepping one wave of each loop. Samples cannot prove {doubt}.")
}

/// `In workgroup (0,0,0), 3 of 4 waves wait at the barrier on line 41; wave 2 spins on line 37, polling 0x10 = 0.`
fn workgroup(wave: &HungWave) -> Option<String> {
    let workgroup = wave.workgroup.as_ref()?;
    let poll = wave.iteration.as_ref().and_then(|iteration| iteration.poll).map(|poll| {
        let value = poll.value.map(|value| format!(" = {value}")).unwrap_or_default();
        format!(", polling {}{value}", words::address(poll.space, poll.address))
    });
    let clause = |WorkgroupPart { summary, numbers, has_hung_wave }: &WorkgroupPart| {
        let subject = match numbers[..] {
            _ if summary.activity == Some(Activity::Barrier) => {
                format!("{} of {}", numbers.len(), counted(workgroup.waves, "wave"))
            }
            [only] => format!("wave {only}"),
            _ => format!("waves {}", ranges(numbers.iter().map(|&number| number.into()))),
        };
        format!("{subject} {}{}", predicate(summary), poll.as_deref().filter(|_| *has_hung_wave).unwrap_or_default())
    };
    Some(format!("In workgroup {}, {}.", workgroup.position, workgroup.parts.iter().map(clause).join("; ")))
}

/// `None` if the one workgroup is all that there is.
fn whole_gpu(verdict: &HangVerdict) -> Option<String> {
    let in_workgroup = verdict.wave.as_ref()?.workgroup.as_ref().map_or(0, |workgroup| workgroup.waves);
    let groups = verdict.groups.iter().map(|group| format!("{} {}", counted(group.waves, "wave"), predicate(group)));
    let more = verdict.has_more_groups.then(|| "others are elsewhere".to_owned());
    (verdict.waves > in_workgroup).then(|| format!("On the whole GPU, {}.", groups.chain(more).join("; ")))
}

fn residency(Residency { resident, launched, is_gpu_full }: Residency) -> String {
    let rest = match is_gpu_full {
        true => "It seems full, so the others cannot start while these wait.",
        false => "The others have ended, or cannot start while these wait.",
    };
    format!("Only {} of the {} are on the GPU. {rest}", indicatif::HumanCount(resident), counted(launched, "workgroup"))
}

fn waves_ended(ended: usize) -> String {
    format!("{} ended between the samples, so work is getting done.", counted(ended, "wave"))
}

fn predicate(GroupSummary { activity, place, waves }: &GroupSummary) -> String {
    let place = place.line.map_or_else(|| format!("in {place}"), |line| format!("on line {line}"));
    let (one, many) = match activity {
        Some(Activity::Spinning) => ("spins", "spin"),
        Some(Activity::Stuck) => ("is stuck", "are stuck"),
        Some(Activity::Barrier) => ("waits at the barrier", "wait at the barrier"),
        Some(Activity::Progressing) => ("keeps working", "keep working"),
        None => ("was not traced", "were not traced"),
    };
    format!("{} {place}", if *waves == 1 { one } else { many })
}

fn what_the_wave_does(verdict: &HangVerdict) -> Option<String> {
    if verdict.kind == HangKind::ShortKernels {
        return Some("Kernels or copies ran between the samples, though no wave was left at the last one.".into());
    }
    let HungWave { label, iteration, polled, exec, variables, .. } = verdict.wave.as_ref()?;
    let iteration = iteration.as_ref()?;
    Some(match (verdict.kind, iteration.poll) {
        (HangKind::Deadlock | HangKind::LongWait | HangKind::StreamWait, Some(poll)) => {
            let (lanes, read) = if poll.lanes.len() == 1 { ("Lane", "reads") } else { ("Lanes", "read") };
            let element = polled.as_ref().map(|element| format!(", probably `{}[{}]`", element.buffer, element.index));
            let limit =
                iteration.may_give_up.then_some(" The loop also tests a counter or a clock, so it may give up.");
            let (element, limit) = (element.unwrap_or_default(), limit.unwrap_or_default());
            format!("{lanes} {} of wave {label} {read} the same value in every iteration{element}.{limit}", poll.lanes)
        }
        (HangKind::InfiniteLoop, _) => {
            let values = variables.iter().map(|(name, value)| format!("`{name}` stays {value}")).join(", ");
            let values = if values.is_empty() { values } else { format!(": {values}") };
            format!(
                "Nothing changes in wave {label} from one iteration to the next{values}. It waits for no other wave."
            )
        }
        (HangKind::BlockedInstruction, _) => format!("Wave {label} does not finish its current instruction."),
        (HangKind::Working, _) => {
            let some = exec.filter(|exec| (1..exec.wave_size).contains(&exec.active.len()));
            let some = some.map(|exec| format!(" {} of its {} lanes are active.", exec.active.len(), exec.wave_size));
            let some = some.unwrap_or_default();
            format!("The values in wave {label} change in every iteration, so it is not waiting.{some}")
        }
        _ => return None,
    })
}
