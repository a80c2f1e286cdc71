//! The text of one row of the tree.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::groups::{GroupState, Heading, TreeGroup};
use super::row::{TreeNode, TreeRow};
use crate::diagnosis::hang;
use crate::inspect::dispatch::kernel_name;
use crate::protocol::*;
use crate::report::hang::activity_word;
use crate::report::words::counted;
use crate::theme::Role;
use crate::ui::widgets::put;
use crate::ui::{DrawContext, fault_marks};

/// The workgroups of a group are summed up in no more ranges than fit any pane.
const MAX_EXTENT: usize = 120;

pub fn draw(cx: &DrawContext, row: &TreeRow, area: Rect, buf: &mut Buffer) {
    let fold = match (&row.key, row.is_open) {
        (None, _) => "  ",
        (_, true) => "▾ ",
        (_, false) => "▸ ",
    };
    let (mut spans, detail) = describe(cx, &row.node);
    spans.insert(0, cx.span(Role::Dim, format!("{:1$}{fold}", "", row.depth.into())));
    let used = put(buf, area, &Line::from(spans));
    let gap = if matches!(row.node, TreeNode::Residency { .. }) { " " } else { "  " };
    // A detail is left out rather than cut too short to read.
    if usize::from(area.width - used) >= (detail.chars().count() + gap.len()).min(14) {
        put(
            buf,
            Rect { x: area.x + used, width: area.width - used, ..area },
            &Line::from(cx.span(Role::Dim, format!("{gap}{detail}"))),
        );
    }
}

/// A row's main words, and a detail for where there is room.
fn describe<'a>(cx: &DrawContext, node: &TreeNode) -> (Vec<Span<'a>>, String) {
    let (lookup, target) = (cx.lookup, cx.target);
    let plain = |text: String| vec![cx.span(Role::Text, text)];
    match *node {
        TreeNode::Ranks(ref node) => node.describe(cx),
        TreeNode::Inferior(id) => {
            if let Some((name, detail)) = super::rank_rows::heading(lookup).filter(|_| id == InferiorId::FIRST) {
                return (vec![cx.span(Role::Title, name)], detail);
            }
            let inferior = target.inferior(id);
            let program =
                inferior.and_then(|inferior| inferior.program.as_ref()).or(lookup.session.info.program.as_ref());
            let state = inferior.and_then(|inferior| {
                inferior.pid.map(|pid| format!("pid {pid}")).or(inferior.ending.as_ref().map(ToString::to_string))
            });
            let name = program.map_or("inferior".into(), |program| program.file_name());
            (vec![cx.span(Role::Title, format!("{id} {name}"))], state.unwrap_or("not started".into()))
        }
        TreeNode::Gpu { agent, waves, example } => {
            let device = lookup.devices().ok().and_then(|devices| devices.agent(agent));
            let of_wave = || target.threads.get(example)?.frame.as_ref()?.gpu_architecture.clone();
            let architecture = device.map(|device| device.architecture.clone()).or_else(of_wave).unwrap_or_default();
            (plain(format!("GPU {} {architecture}", number_or_unknown(agent))), counted(waves, "wave"))
        }
        TreeNode::Dispatch { number, waves, example } => {
            match lookup.devices().ok().and_then(|devices| devices.dispatch(number)) {
                Some(dispatch) => {
                    let name = kernel_name(lookup, example, dispatch);
                    (
                        vec![cx.span(Role::Function, name)],
                        format!("{}×{}", dispatch.workgroups().short(), dispatch.workgroup.short()),
                    )
                }
                None => (
                    vec![cx.span(Role::Function, format!("dispatch {}", number_or_unknown(number)))],
                    counted(waves, "wave"),
                ),
            }
        }
        TreeNode::Residency { number, waves, example } => {
            let dispatch = lookup.devices().ok().and_then(|devices| devices.dispatch(number));
            let focused =
                target.focused_thread().filter(|thread| thread.wave().is_some_and(|wave| wave.dispatch == number));
            let total = dispatch.and_then(|dispatch| {
                Some(dispatch.waves(
                    lookup.latest(ExecMask { thread: focused.map_or(example, |wave| wave.id) }).ok()?.0.wave_size,
                ))
            });
            let text = match total {
                Some(total) if total != waves as u64 => {
                    format!("{} of {}", indicatif::HumanCount(waves as u64), counted(total, "wave"))
                }
                Some(total) if total > 1 => format!("all {}", counted(total, "wave")),
                _ => counted(waves, "wave"),
            };
            (vec![cx.span(Role::Dim, text)], "on the GPU".into())
        }
        TreeNode::Group(ref group) => describe_group(cx, group),
        TreeNode::Frame { ref site, ref threads, is_first } => {
            let count = format!("{} ", threads.len());
            let count = if is_first { count } else { " ".repeat(count.len()) };
            let name = site.as_ref().map_or("not known", |site| site.function.as_deref().unwrap_or("??"));
            let line = site.as_ref().filter(|site| site.line.is_some()).map(ToString::to_string);
            (
                vec![cx.span(Role::WaveCount, count), cx.span(Role::Function, without_return_type(name).to_owned())],
                line.unwrap_or_default(),
            )
        }
        TreeNode::Host(ref threads) => (plain("host".into()), counted(threads.len(), "thread")),
        TreeNode::Thread(id) => {
            let Some(thread) = target.threads.get(id) else { return Default::default() };
            let role = if target.focus.thread == Some(id) { Role::CurrentMarker } else { Role::Text };
            let place = thread.frame.as_ref().map(|frame| {
                if frame.source.is_some() || frame.function.is_none() { frame.place() } else { frame.name().into() }
            });
            let name = if thread.is_wave() {
                thread.label()
            } else {
                format!("{id} {}", thread.name.as_deref().unwrap_or_default())
            };
            let faulted = thread.frame.as_ref().filter(|_| thread.is_wave() && thread.fault.is_some());
            let blamed = faulted.and_then(|frame| Some(Line::from(fault_marks::place(cx, &[id], frame)?).to_string()));
            (vec![glyph(cx, GroupState::of(target, thread)), cx.span(role, name)], blamed.or(place).unwrap_or_default())
        }
    }
}

fn describe_group<'a>(cx: &DrawContext, group: &TreeGroup) -> (Vec<Span<'a>>, String) {
    let mut mark = glyph(cx, group.state);
    let blamed = match &group.heading {
        Heading::Place(frame) if group.state == GroupState::Faulted => {
            fault_marks::place(cx, &group.wave_entries.iter().map(|entry| entry.thread).collect_vec(), frame)
        }
        _ => None,
    };
    let heading = match &group.heading {
        &Heading::Hang(index) => {
            let verdict = hang::groups(cx.target);
            let Some(members) = verdict.as_ref().and_then(|verdict| verdict.groups.get(index)) else {
                return Default::default();
            };
            mark = crate::ui::panes::fault::hang::glyph(cx, members.activity);
            // A narrow tree would cut the number off a file's name.
            let spot = members.user_line(cx.lookup);
            let place = spot.line.map_or_else(|| spot.to_string(), |line| format!("line {line}"));
            cx.span(Role::Text, format!("{} {place}", activity_word(members.activity)))
        }
        Heading::Place(frame) => cx.span(Role::Path, frame.place()),
        Heading::Workgroup(Some((None, workgroup))) => cx.span(Role::Text, workgroup.to_string()),
        Heading::Workgroup(Some((Some(cluster), workgroup))) => cx.span(Role::Text, format!("{cluster}/{workgroup}")),
        Heading::Workgroup(None) => cx.span(Role::Text, "(?,?,?)"),
        Heading::Queue(number) => {
            let queue = cx
                .lookup
                .devices()
                .ok()
                .and_then(|devices| devices.queues.iter().find(|queue| Some(queue.number) == *number));
            cx.span(
                Role::Text,
                format!("queue {} {}", number_or_unknown(*number), queue.map_or("", |queue| &queue.kind)),
            )
        }
        Heading::State(state) => cx.span(Role::Text, state.word()),
    };
    let width = cx.target.threads.wave_groups().waves.max(1).ilog10() as usize + 1;
    let count = cx.span(Role::WaveCount, format!("{:>width$} ", group.wave_entries.len()));
    (
        [vec![mark, count], blamed.unwrap_or(vec![heading])].concat(),
        group.extent.get_or_init(|| extent(cx, group)).clone(),
    )
}

/// One wave's name; else the workgroups as ranges, or under a workgroup the places.
fn extent(cx: &DrawContext, group: &TreeGroup) -> String {
    let threads = || group.wave_entries.iter().filter_map(|wave_entry| cx.target.threads.get(wave_entry.thread));
    if let Heading::Workgroup(_) = group.heading {
        return threads().filter_map(|thread| Some(thread.frame.as_ref()?.place())).unique().join(", ");
    }
    let positions = || group.wave_entries.iter().filter_map(|wave_entry| wave_entry.position);
    let workgroups = positions().map(|position| position.workgroup).dedup().sorted().dedup().collect_vec();
    match &workgroups[..] {
        _ if group.wave_entries.len() == 1 => threads().map(|thread| thread.label()).collect(),
        [] => String::new(),
        [only] => format!("{only}/{}", ranges(positions().map(|position| position.wave.into()).sorted())),
        [first, .., last] if last.y > 0 || last.z > 0 => format!("{first} … {last}"),
        _ => format!("groups {:.MAX_EXTENT$}", ranges(workgroups.iter().map(|workgroup| workgroup.x.into()))),
    }
}

fn glyph<'a>(cx: &DrawContext, state: GroupState) -> Span<'a> {
    match state {
        GroupState::Faulted => cx.span(Role::WaveFaulted, "✖ "),
        GroupState::AtBreakpoint | GroupState::Stopped => cx.span(Role::WaveStopped, "■ "),
        GroupState::Running => cx.span(Role::WaveRunning, "● "),
    }
}

fn number_or_unknown(number: Option<u32>) -> String {
    number.map_or("?".into(), |number| number.to_string())
}
