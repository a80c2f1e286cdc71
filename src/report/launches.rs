//! Launches in the report: the latest ones, the one that a wave belongs to, and those that failed unnoticed.

use itertools::Itertools;
use serde::Serialize;

use super::{Explanation, Sentence, Topic, words};
use crate::diagnosis::launches::{self, LaunchMistake, LaunchVerdict, MAX_WORKGROUP};
use crate::diagnosis::{Advice, Certainty};
use crate::inspect::hip_calls::Probe;
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// How many launches the report lists, and among how many of the latest calls it looks for them.
const MAX_LAUNCHES: usize = 16;
const MAX_CALLS: usize = 1024;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LaunchReport {
    /// It counts the launches of the process, from 1.
    pub number: Option<u64>,
    pub kernel: Option<String>,
    /// In workgroups. A graph's launch has neither.
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    /// Bytes of dynamic shared memory.
    pub shared: u64,
    pub stream: Address,
    /// `hipLaunchKernel`.
    pub call: String,
    /// The program's own line that made it.
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// `hipErrorInvalidConfiguration`, if the launch failed.
    pub error: Option<String>,
}

/// The launch that a wave belongs to. What differs between the launches that it may be is `null`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WaveLaunchReport {
    #[serde(flatten)]
    pub launch: LaunchReport,
    /// Of `number`.
    pub certainty: Certainty,
    /// The first and the last launch that it may be.
    pub between: [u64; 2],
    /// Whether the host is still in the call that made it. `python_stack` is then that call's.
    pub under_way: bool,
    #[serde(skip)]
    pub lacks_python_line: bool,
    #[serde(skip)]
    text: String,
}

impl WaveLaunchReport {
    /// For a launch that the probe itself has named.
    pub fn known(launch: &NamedLaunch) -> Option<Self> {
        let (number, from) =
            (launch.number?, launch.place.as_ref().map(|place| format!(", from {}", words::place(place))));
        let text = format!("This is launch {number}{}.", from.unwrap_or_default());
        Some(Self {
            under_way: false,
            lacks_python_line: false,
            launch: LaunchReport::of(launch),
            certainty: Certainty::Exact,
            between: [number; 2],
            text,
        })
    }

    /// `This is launch 65, from main at stencil.hip:41.`
    pub fn sentence(&self) -> Sentence {
        Topic::Launch.sentence(&self.text)
    }
}

/// Newest first.
pub fn latest(lookup: &Lookup, inferior: InferiorId) -> Vec<LaunchReport> {
    let Ok(Some(probe)) = Probe::of(lookup, inferior) else { return Vec::new() };
    let wanted = MAX_LAUNCHES.min(probe.state.launch_count as usize);
    let launches = probe.calls().take(MAX_CALLS).flatten().filter(|call| call.launch_number().is_some());
    launches.take(wanted).filter_map(|call| probe.named(call).ok()).map(|launch| LaunchReport::of(&launch)).collect()
}

pub fn of_wave(lookup: &Lookup, wave: &Thread) -> Fact<Option<WaveLaunchReport>> {
    let Some(LaunchVerdict { launch, numbers, places, is_under_way, lacks_python_line }) =
        launches::launch_of(lookup, wave)?
    else {
        return Ok(None);
    };
    let (Some(&first), Some(&last)) = (numbers.first(), numbers.last()) else { return Ok(None) };
    let which = match numbers.len() {
        1 => format!("launch {first}"),
        2 => format!("launch {first} or {last}"),
        count => format!("one of {count} launches from {first} to {last}"),
    };
    let from = if places.is_empty() { "" } else { ", from " };
    let text = format!("This is {which}{from}{}.", places.iter().map(words::place).join(" or "));
    let place = places.into_iter().exactly_one().ok();
    let number = Some(first).filter(|_| first == last);
    Ok(Some(WaveLaunchReport {
        launch: LaunchReport { number, ..LaunchReport::of(&NamedLaunch { place, ..launch }) },
        certainty: if number.is_some() { Certainty::Exact } else { Certainty::Unknown },
        between: [first, last],
        under_way: is_under_way,
        lacks_python_line,
        text,
    }))
}

/// The first `<<<>>>` launch whose error the program has not read. See [`launches::unread_failures`].
pub fn unread_error(lookup: &Lookup, inferior: InferiorId, is_final: bool) -> Fact<Option<(NamedLaunch, Explanation)>> {
    let failures = launches::unread_failures(lookup, inferior, is_final)?;
    Ok(failures.split_first().map(|(first, others)| {
        let sentences = unread_sentences(first, others).map(|text| Topic::What.sentence(text)).collect();
        (
            first.clone(),
            Explanation { headline: unread_headline(first), sentences, next: vec![Advice::CheckLaunchErrors] },
        )
    }))
}

/// `Unchecked launch of fill failed with hipErrorInvalidConfiguration in main at app.hip:19`.
fn unread_headline(launch: &NamedLaunch) -> String {
    let kernel = launch.kernel.as_deref().map_or("a kernel".into(), kernel_name);
    let error = launch.error.map(|error| format!(" with {error}")).unwrap_or_default();
    let at = launch.place.as_ref().map(|place| format!(" in {}", words::place(place))).unwrap_or_default();
    format!("Unchecked launch of {kernel} failed{error}{at}")
}

fn unread_sentences(first: &NamedLaunch, others: &[NamedLaunch]) -> impl Iterator<Item = String> {
    let (grid, block) = (first.grid.unwrap_or_default(), first.block.unwrap_or_default());
    let kernel = first.kernel.as_deref().map(kernel_name).unwrap_or_default();
    let number = first.number.map(|number| format!(" {number}")).unwrap_or_default();
    let what = format!(
        "Launch{number}, {kernel}{}, never ran, and the program did not read its error.",
        chevrons(grid, block)
    );
    let why = launches::mistake(first).map(|mistake| match mistake {
        LaunchMistake::WorkgroupTooLarge => {
            format!("Its block has {} threads, and the most is {MAX_WORKGROUP}.", block.volume())
        }
        LaunchMistake::EmptyGrid => "Its grid has no blocks.".into(),
        LaunchMistake::EmptyWorkgroup => "Its block has no threads.".into(),
    });
    [what].into_iter().chain(why).chain(others.iter().map(|other| format!("Also: {}.", unread_headline(other))))
}

/// A kernel without its parameters.
pub fn kernel_name(kernel: &str) -> String {
    words::short_name(without_parameters(kernel))
}

/// `<<<16, (8,8)>>>`.
pub fn chevrons(grid: Dim3, block: Dim3) -> String {
    format!("<<<{}, {}>>>", grid.short(), block.short())
}

impl LaunchReport {
    pub fn of(launch: &NamedLaunch) -> Self {
        let array = |Dim3 { x, y, z }| [x, y, z];
        let place = launch.place.as_ref();
        Self {
            number: launch.number,
            kernel: launch.kernel.as_deref().map(|name| without_parameters(name).trim_start_matches("void ").into()),
            grid: launch.grid.map(array),
            block: launch.block.map(array),
            shared: launch.shared,
            stream: Address(launch.stream),
            call: launch.call.clone(),
            function: place.and_then(|place| place.function.clone()),
            file: place.and_then(|place| place.file.clone()),
            line: place.and_then(|place| place.line),
            error: launch.error.map(|error| error.to_string()),
        }
    }
}
