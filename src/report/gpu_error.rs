//! The ROCm runtime's abort after an error on the GPU, in words.

use super::words::{self, counted};
use super::{Sentence, Topic};
use crate::diagnosis::gpu_error::{GpuError, GpuErrorOrigin, RuntimeMessage};
use crate::diagnosis::transfer::{Transfer, TransferSide};
use crate::protocol::{Allocation, Callers};

/// The headline, and the sentences.
pub fn explain(error: &GpuError) -> (String, Vec<Sentence>) {
    let kind = if error.page().is_some() { "fault" } else { "error" };
    let (headline, origin) = match &error.origin {
        GpuErrorOrigin::StoppedWave => (
            format!("Abort after a GPU {kind}"),
            "The ROCm runtime ends the program when you continue from a wave's fault.".to_owned(),
        ),
        GpuErrorOrigin::Transfer(transfer) => {
            (format!("Abort after a GPU {kind}, likely in {}", call(transfer)), in_transfer(transfer))
        }
        GpuErrorOrigin::Unknown { launch, may_lose_waves } => {
            let suspects = match may_lose_waves {
                true => "It came from a copy, or from a kernel's last store, after which this GPU cannot stop a wave.",
                false => "So it likely came from a copy, or from starting a kernel.",
            };
            let launch = launch.as_ref().map(|launch| {
                let kernel = launch.kernel.as_deref().map(crate::protocol::without_parameters);
                let line = launch.place.as_ref().and_then(words::line).map(|line| format!(", at {line}"));
                let kernel = kernel.map_or("a graph".into(), words::short_name);
                format!(" The latest launch that may not have ended is of {kernel}{}.", line.unwrap_or_default())
            });
            let text = format!("No wave stopped with it. {suspects}{}", launch.unwrap_or_default());
            (format!("Abort after a GPU {kind} that stopped no wave"), text)
        }
    };
    let message = match &error.message {
        Some(RuntimeMessage::Fault { page, reason }) => {
            let reason = reason.as_ref().map(|reason| format!(": \"{reason}\"")).unwrap_or_default();
            format!("The ROCm runtime reported a fault in the page at {page:#x}{reason}.")
        }
        Some(RuntimeMessage::QueueError(status)) => format!("The ROCm runtime reported `{status}` for a queue."),
        None => "The ROCm runtime's own thread aborted the program. Its message on standard error says why.".into(),
    };
    let page = error.page().zip(error.allocation.as_ref()).map(|(page, allocation)| at_page(page, allocation));
    let sentences = [Topic::What.sentence(message), Topic::Who.sentence(origin)];
    (headline, sentences.into_iter().chain(page.map(|text| Topic::Where.sentence(text))).collect())
}

/// `hipMemcpy at app.hip:12`.
pub fn call(transfer: &Transfer) -> String {
    let line = transfer.place.as_ref().and_then(words::line).map(|line| format!(" at {line}"));
    format!("{}{}", transfer.call, line.unwrap_or_default())
}

fn in_transfer(Transfer { call, bytes, side, .. }: &Transfer) -> String {
    let transfer = if *bytes > 0 { format!("a {call} of {}", counted(*bytes, "byte")) } else { format!("a {call}") };
    match side {
        Some(TransferSide::Source) => format!("That page is in the source of {transfer} that was under way."),
        Some(TransferSide::Destination) => format!("That page is in the destination of {transfer} that was under way."),
        None => format!("No wave stopped with it, and only {transfer} was under way."),
    }
}

fn at_page(page: u64, allocation: &Allocation) -> String {
    let at = |callers: &Callers| {
        callers.places().first().and_then(words::line).map(|line| format!(" at {line}")).unwrap_or_default()
    };
    let relation = match page.checked_sub(allocation.end()) {
        None => "is in".into(),
        Some(0) => "is just past".into(),
        Some(past) => format!("is {} past", counted(past, "byte")),
    };
    let freed = allocation.freed_by.as_ref().map(|callers| format!(", which were freed{}", at(callers)));
    let Allocation { size, call, made_by, .. } = allocation;
    format!("It {relation} the {} of the {call}{}{}.", counted(*size, "byte"), at(made_by), freed.unwrap_or_default())
}
