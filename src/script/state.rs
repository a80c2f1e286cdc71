//! What `:state` prints: the threads, the focus and the breakpoints, as far as they are known.

use serde_json::{Value, json};

use crate::session::Target;

pub fn state(target: &Target) -> Value {
    let threads = target.threads.iter().map(|thread| {
        json!({
            "id": thread.id,
            "inferior": thread.inferior,
            "wave": thread.wave().map(ToString::to_string),
            "running": thread.running,
            "pc": thread.frame.as_ref().map(|frame| frame.address),
        })
    });
    let breakpoints = target.breakpoints.values().map(|breakpoint| {
        json!({
            "id": breakpoint.id,
            "enabled": breakpoint.enabled,
            "temporary": breakpoint.temporary,
            "condition": breakpoint.condition,
            "hits": breakpoint.hits,
            "addresses": Vec::from_iter(breakpoint.locations.iter().map(|location| location.address)),
        })
    });
    let focus = target.focus;
    json!({
        "focus": {"inferior": focus.inferior, "thread": focus.thread, "frame": focus.frame, "lane": focus.lane},
        "threads": Value::from_iter(threads),
        "breakpoints": Value::from_iter(breakpoints),
    })
}
