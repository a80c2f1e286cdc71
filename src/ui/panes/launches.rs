//! The program's launches, copies and allocations, newest first, as the probe noted them.

use anyhow::{Context, Result};
use indicatif::BinaryBytes;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use super::{Pane, PaneId};
use crate::inspect::hip_calls::{Probe, WaveLaunch, launches_on_gpu};
use crate::protocol::*;
use crate::report::launches::{chevrons, kernel_name};
use crate::report::words::counted;
use crate::session::{Lookup, ProcessOrigin};
use crate::theme::Role;
use crate::ui::widgets::{Cursor, Move, draw_hint, put, put_right};
use crate::ui::{Action, ActionGroup, App, DrawContext};

/// The column of names is as wide as `hipDeviceSynchronize`.
const NAME_WIDTH: usize = 20;

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Launches pane",
    pane: Some(PaneId::Launches),
    actions: &[Action::new("show-call", "Show the line that made this call", show).keys(&["enter"]).hint("show line")],
};

#[derive(Default)]
pub struct LaunchesPane {
    cursor: Cursor,
    /// The stop at which the cursor last went to the GPU's launch.
    followed: Option<(InferiorId, usize)>,
}

impl Pane for LaunchesPane {
    fn draw(&mut self, cx: &DrawContext, area: Rect, buf: &mut Buffer) {
        let inferior = cx.target.focus.inferior;
        let probe = match focused_probe(cx.lookup) {
            Ok(probe) => probe,
            Err(why) => return draw_hint(cx, why, area, buf),
        };
        let (kept, on_gpu) = (probe.state.kept_calls(), launches_on_gpu(cx.lookup, inferior));
        if let Ok(on_gpu) = &on_gpu
            && self.followed.replace((inferior, cx.target.stops)) != Some((inferior, cx.target.stops))
        {
            let oldest = on_gpu.first().and_then(|launch| launch.candidates.last());
            self.cursor.jump(oldest.map_or(0, |call| kept.end().saturating_sub(call.number) as usize));
        }
        let on_gpu = on_gpu.unwrap_or_default();
        let number_width = probe.state.launch_count.to_string().len() + 1;
        let length = (kept.end() - kept.start()) as usize + 1;
        for (row, index) in area.rows().zip(self.cursor.window(length, area.height)) {
            if index == self.cursor.index && cx.focused == PaneId::Launches {
                buf.set_style(row, cx.selection(PaneId::Launches));
            }
            let call = match probe.call(kept.end() - index as u64) {
                Ok(Some(call)) => call,
                Ok(None) => continue,
                Err(why) => {
                    put(buf, row, &cx.span(Role::Dim, format!("   {why}")).into());
                    continue;
                }
            };
            let place = probe.place_of(call).ok().flatten().and_then(source_line);
            let place = place.map(|source| cx.span(Role::Path, format!("  {source} ")));
            let row = put_right(buf, row, &Line::from_iter(place));
            let number = call.launch_number().map(|number| format!("#{number}")).unwrap_or_default();
            let mut spans = vec![mark(cx, call, &on_gpu), cx.span(Role::Dim, format!("{number:>number_width$} "))];
            spans.extend(describe(cx, &probe, call));
            put(buf, row, &spans.into());
        }
        cx.rows_below.set(self.cursor.rows_below());
    }

    fn title(&self, cx: &DrawContext) -> Option<String> {
        Some(format!("Launches · {}", indicatif::HumanCount(focused_probe(cx.lookup).ok()?.state.launch_count)))
    }

    fn has_tab(&self, cx: &DrawContext) -> bool {
        cx.target.capabilities().gpu && cx.target.has_process()
    }

    fn go(&mut self, resume_kind: Move) {
        self.cursor.go(resume_kind);
    }

    fn click(&mut self, at: Position) -> Option<String> {
        self.cursor.click(at.y).then(|| "show-call".into())
    }
}

/// The focused process's probe, if it has noted anything. The error is what the pane says instead.
fn focused_probe<'l, 'a>(lookup: &'l Lookup<'a>) -> Fact<Probe<'l, 'a>> {
    let target = lookup.target;
    let why = match Probe::of(lookup, target.focus.inferior)? {
        Some(probe) if probe.state.call_count > 0 => return Ok(probe),
        Some(_) => "The program has made no launch, copy or allocation through HIP yet.",
        None if target.threads.of(target.focus.inferior).next().is_none() => {
            "Launches, copies and allocations are listed here whenever the program stops."
        }
        None if target.is_running() => return Err(Unavailable::Running),
        None if target.origin == ProcessOrigin::Launched => {
            "Launches were not noted: --track-allocations is off, or the program did not load the probe."
        }
        None => "Launches were not noted. For that, start the program with LD_PRELOAD=$(wavebreak probe).",
    };
    Err(Unavailable::because(why))
}

/// `✖` failed or faulted, `▶` has waves on the GPU, and `?` may be the one that does.
fn mark(cx: &DrawContext, call: &HipCall, on_gpu: &[WaveLaunch]) -> Span<'static> {
    let launch = on_gpu.iter().find(|launch| launch.candidates.iter().any(|one| one.number == call.number));
    match launch {
        _ if matches!(call.result, HipResult::Failed { .. }) => cx.span(Role::Error, " ✖ "),
        Some(launch) if launch.candidates.len() > 1 => cx.span(Role::Candidate, " ? "),
        Some(launch) if launch.wave.fault.is_some() => cx.span(Role::FaultMarker, " ✖ "),
        Some(_) => cx.span(Role::CurrentMarker, " ▶ "),
        None => "   ".into(),
    }
}

fn describe(cx: &DrawContext, probe: &Probe, call: &HipCall) -> Vec<Span<'static>> {
    let function = probe.function(call).unwrap_or("…");
    let at = |link: &str, address: u64| (address != 0).then(|| format!("{link} {}", Address(address)));
    let (role, name, what, detail) = match call.work {
        HipWork::Launch(ref launch) => {
            let kernel = probe.kernel(launch).ok().flatten().map_or_else(|| function.to_owned(), kernel_name);
            let shared = (launch.shared > 0).then(|| format!("{} shared", size(launch.shared)));
            (Role::Function, kernel, chevrons(launch.grid, launch.block), shared)
        }
        HipWork::GraphLaunch { .. } => (Role::Function, function.into(), String::new(), None),
        HipWork::Copy { to, size: bytes, direction, .. } => {
            let direction = match direction {
                Some(CopyDirection::OnHost) => " on the host",
                Some(CopyDirection::ToDevice) => " to device",
                Some(CopyDirection::ToHost) => " to host",
                Some(CopyDirection::OnDevice) => " on the device",
                None => "",
            };
            (Role::Text, function.into(), format!("{}{direction}", size(bytes)).trim().into(), at("at", to))
        }
        HipWork::Fill { to: start, size: bytes }
        | HipWork::Allocate { start, size: bytes }
        | HipWork::Free { start, size: bytes } => (Role::Text, function.into(), size(bytes), at("at", start)),
        HipWork::WaitForDevice | HipWork::WaitForStream | HipWork::Other => {
            (Role::Dim, function.into(), String::new(), None)
        }
    };
    let result = match call.result {
        HipResult::Failed { error, is_unread } => {
            Some((Role::Error, format!("{error}{}", if is_unread { ", unread" } else { "" })))
        }
        HipResult::Pending => Some((Role::Warning, "has not returned".into())),
        HipResult::Success => call.is_captured.then(|| (Role::Dim, "captured into a graph".into())),
    };
    // A failure needs the room more than the columns do.
    let width = if matches!(call.result, HipResult::Failed { .. }) { 0 } else { NAME_WIDTH };
    let stream = (call.stream != 0).then(|| format!("stream {:#x}", call.stream));
    let parts = [Some((Role::Text, what)).filter(|(_, what)| !what.is_empty()), result].into_iter().flatten();
    let parts = parts.chain([detail, stream].into_iter().flatten().map(|text| (Role::Dim, text)));
    let parts = parts.map(|(role, text)| cx.span(role, format!(" {text}")));
    [cx.span(role, format!("{name:width$}"))].into_iter().chain(parts).collect()
}

/// Exact up to a size that can be read at a glance. Nothing for 0, which is unknown.
fn size(bytes: u64) -> String {
    match bytes {
        0 => String::new(),
        1..1_000_000 => counted(bytes, "byte"),
        _ => BinaryBytes(bytes).to_string(),
    }
}

fn source_line(place: CodePlace) -> Option<SourceLine> {
    Some(SourceLine { file: OsText::new(place.file?), line: place.line? })
}

fn show(app: &mut App, _: &str) -> Result<()> {
    let index = app.panes.launches.cursor.index as u64;
    app.when_known(move |app, lookup| {
        let probe = focused_probe(lookup)?;
        let call = probe.call(probe.state.call_count.saturating_sub(index))?;
        let place = call.map(|call| probe.place_of(call)).transpose()?.flatten();
        let source = place.and_then(source_line).context("no line of the program is known for this call");
        app.panes.source.open(source.map_err(Unavailable::because)?);
        app.layout.reveal(PaneId::Source);
        Ok(())
    })
}
