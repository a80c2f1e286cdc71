//! A write just outside a guarded buffer, in words.

use itertools::Itertools;

use super::{counted_launches, host_call};
use crate::journal::SlackWritten;
use crate::protocol::NamedLaunch;
use crate::report::launches::kernel_name;
use crate::report::words::{self, counted};
use crate::report::{Sentence, Topic};

pub const HOW_SURE: &str = "The write is certain, but it was seen only afterwards, so its line and lanes are unknown.";

pub fn explain(written: &SlackWritten) -> (String, Vec<Sentence>) {
    let SlackWritten { name, size, allocated_by, bytes: [first, last], transfer, suspects, launches, .. } = written;
    let buffer = match (name, allocated_by.place.as_ref().and_then(words::line)) {
        (Some(name), _) => format!("`{name}`"),
        (None, Some(line)) => format!("the buffer from {line}"),
        (None, None) => "a buffer".into(),
    };
    let how_far = match (*first, first - size.cast_signed()) {
        (..0, _) if *last == -1 => "just before the start".into(),
        (..0, _) => format!("{} before the start", counted(-last - 1, "byte")),
        (_, 0) => "just past the end".into(),
        (_, past) => format!("{} past the end", counted(past, "byte")),
    };
    let (changed, size) = (counted(last - first + 1, "byte"), counted(*size, "byte"));
    let what = format!("Something wrote {changed} {how_far} of the {size} from {}.", host_call(allocated_by));
    let kernel = |launch: &NamedLaunch| launch.kernel.as_deref().map_or("a graph".into(), kernel_name);
    let with_line = |launch: &NamedLaunch| {
        let line = launch.place.as_ref().and_then(words::line).map(|line| format!(" ({line})"));
        format!("{}{}", kernel(launch), line.unwrap_or_default())
    };
    let (by, who) = match (transfer, &suspects[..]) {
        (Some(call), _) => (format!(" by {}", host_call(call)), format!("{} reached those bytes.", host_call(call))),
        (None, []) => (String::new(), "No launch or copy was made since the bytes were last seen whole.".into()),
        (None, [only]) if *launches == 1 => {
            (String::new(), format!("The only launch since the bytes were whole is that of `{}`.", kernel(only)))
        }
        (None, all) => {
            let kernels = all.iter().rev().map(with_line).join(", ");
            (
                String::new(),
                format!("It was one of {} since the bytes were whole: {kernels}.", counted_launches(*launches)),
            )
        }
    };
    (format!("Out-of-bounds write to {buffer}{by}"), vec![Topic::What.sentence(what), Topic::Who.sentence(who)])
}
