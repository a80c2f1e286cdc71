//! The pane on written MI, for the GPUs that the live tests' device lacks. The names and their order are those of
//! AMD's debugger library.

use std::time::Duration;

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use crate::config::Config;
use crate::engine::Engine;
use crate::inspect::operands::operand_values;
use crate::inspect::registers::RegisterSet;
use crate::journal::{DebuggerId, Encoder, Entry, Event, Note, Sent, SessionInfo};
use crate::protocol::*;
use crate::replay::{Player, SeekTarget};
use crate::session::{Lookup, Session, Want};
use crate::theme::ColourDepth;
use crate::ui::{App, Settings};

const WAVE: ThreadId = ThreadId(2);
const STOP: &str = r#"*stopped,reason="end-stepping-range",frame={addr="0x1000",func="k",args=[],arch="amdgcn:GPU"},thread-id="2",lane-id="3",stopped-threads="all""#;

struct Gpu {
    name: &'static str,
    mask_bytes: u32,
    /// Number, name, hexadecimal and natural value.
    registers: &'static [(usize, &'static str, &'static str, &'static str)],
}

const GFX12: Gpu = Gpu {
    name: "gfx1201",
    mask_bytes: 4,
    registers: &[
        (256, "v0", "{0x3f800000 <repeats 5 times>, 0x7fc00000, 0x3f800000 <repeats 26 times>}", ""),
        (257, "v1", "{0xc1003c00 <repeats 32 times>}", ""),
        (258, "v2", "{0x0 <repeats 31 times>, 0x7}", ""),
        (512, "s0", "0x1000", ""),
        (513, "s1", "0x7fff", ""),
        (734, "pc", "0x1000", "0x1000 <k()+16>"),
        (736, "trap_ctrl", "<unavailable>", "<unavailable>"),
        (737, "excp_flag_priv", "0x10", "[ MEMVIOL FIRST_MEMVIOL_SOURCE=INSTRUCTION ]"),
        (738, "excp_flag_user", "0x4", "[ ALU_FLOAT_DIV0 ]"),
        (740, "scratch_base", "0x7ff012340000", "140669179330560"),
        (741, "status", "0x10000", "[ VALID ]"),
        (742, "state_priv", "0x200", "[ SYS_PRIO=0 SCC ]"),
        (743, "exec", "0xffff", "65535"),
        (745, "vcc", "0x80000001", "2147483649"),
    ],
};

const GFX1030: Gpu = Gpu {
    name: "gfx1030",
    mask_bytes: 4,
    registers: &[
        (256, "v0", "{0x5 <repeats 32 times>}", ""),
        (617, "s105", "0x69", ""),
        (734, "pc", "0x1000", "0x1000 <k()+16>"),
        (736, "trapsts", "0x10000100", "[ EXCP.MEM_VIOL EXCP_CYCLE=0 EXCP_GROUP_MASK=0 UTC_ERROR DP_RATE=NONE ]"),
        (737, "xnack_mask", "0x0", "0"),
        (738, "flat_scratch", "0x7ff012340000", "140669179330560"),
        (739, "status", "0x10001", "[ SCC VALID ]"),
        (740, "exec", "0xffff", "65535"),
        (742, "vcc", "0x0", "0"),
    ],
};

const GFX950: Gpu = Gpu {
    name: "gfx950",
    mask_bytes: 8,
    registers: &[
        (0, "v0", "{0x5 <repeats 64 times>}", ""),
        (256, "a0", "{0x6 <repeats 64 times>}", ""),
        (726, "pc", "0x1000", "0x1000 <k()+16>"),
        (728, "trapsts", "0x10000100", "[ EXCP.MEM_VIOL EXCP_CYCLE=0 XNACK_ERROR DP_RATE=NONE ]"),
        (731, "status", "0x10001", "[ SCC VALID ]"),
        (732, "exec", "0xffff", "65535"),
        (733, "vcc", "0x0", "0"),
    ],
};

fn reply(gpu: &Gpu, command: &str, stop: usize) -> String {
    let mut words = command.split(' ');
    match (words.next().unwrap(), words.next_back().unwrap()) {
        ("-data-list-register-names", _) => {
            let name =
                |number| gpu.registers.iter().find(|register| register.0 == number).map_or("", |register| register.1);
            format!("register-names=[{}]", (0..747).map(|number| format!("\"{}\"", name(number))).join(","))
        }
        ("-data-list-register-values", _) => {
            let asked = gpu.registers.iter().filter(|register| command.split(' ').contains(&*register.0.to_string()));
            let values = asked.map(|&(number, name, hex, natural)| {
                let hex = if name == "s0" && stop == 0 { "0x0" } else { hex };
                format!(r#"{{number="{number}",value="{}"}}"#, if command.contains(" N ") { natural } else { hex })
            });
            format!("register-values=[{}]", { values }.join(","))
        }
        (_, "$exec") => r#"value="65535""#.into(),
        (_, "sizeof($exec)") => format!(r#"value="{}""#, gpu.mask_bytes),
        _ => panic!("unexpected {command}"),
    }
}

/// Two stops of one wave, with its registers captured at each.
fn recording(gpu: &Gpu) -> Player {
    let (mut session, mut encoder) = (Session::default(), Encoder::new(Vec::new()).unwrap());
    let mut push = |session: &mut Session, event: Event| {
        let entry = Entry { at: session.now + Duration::from_millis(1), debugger: DebuggerId(0), event };
        session.apply(&entry);
        encoder.push(&entry).unwrap();
    };
    let received = |line: &str| Event::Received(line.into());
    let opening = [r#"=thread-group-started,id="i1",pid="9""#, r#"=thread-created,id="2",group-id="i1""#].map(received);
    for event in [Note::Opened(SessionInfo::default()).into(), Note::DebuggerReady.into()].into_iter().chain(opening) {
        push(&mut session, event);
    }
    let mut token = 1;
    for stop in 0..2 {
        push(&mut session, received(r#"*running,thread-id="all""#));
        push(&mut session, received(&STOP.replace("GPU", gpu.name)));
        loop {
            let lookup = Lookup::new(&session, DebuggerId(0), true);
            RegisterSet::of(&lookup, WAVE).inspect(|set| set.prefetch(usize::MAX)).ok();
            lookup.get(ExecMask { thread: WAVE }).ok();
            let Some(Want::Answer(_, query)) = lookup.into_wants().pop() else { break };
            let commands = query.commands(&Capabilities::default());
            push(&mut session, Event::Sent(Sent { token, query, commands: commands.clone() }));
            for command in commands {
                push(&mut session, received(&format!("{token}^done,{}", reply(gpu, &command, stop))));
                token += 1;
            }
        }
    }
    push(&mut session, Note::Closed.into());
    let mut player = Player::open(encoder.finish().unwrap()).unwrap();
    player.seek(SeekTarget::End).unwrap();
    player
}

fn screen(app: &mut App, width: u16, height: u16) -> String {
    let mut buf = Buffer::empty(Rect::new(0, 0, width, height));
    app.update_and_draw(&mut buf);
    buf.content.iter().map(|cell| cell.symbol()).join("").split_whitespace().join(" ")
}

fn app_after(actions: &[&str]) -> App {
    app_on(&GFX12, actions)
}

fn app_on(gpu: &Gpu, actions: &[&str]) -> App {
    let settings = Settings { config: Config::default(), depth: ColourDepth::None, themes: None };
    let mut app = App::new(Engine::replaying(recording(gpu)), settings).unwrap();
    for action in ["pane registers", "zoom"].iter().chain(actions) {
        screen(&mut app, 120, 40);
        app.perform(action).unwrap();
    }
    app
}

#[track_caller]
fn check(actions: &[&str], texts: &[&str]) {
    let screen = screen(&mut app_after(actions), 120, 40);
    texts.iter().for_each(|text| assert!(screen.contains(text), "{text:?} is not in {screen}"));
}

#[test]
fn shows_a_wave_of_32_lanes_with_the_flags_of_gfx12() {
    let strips =
        ["exec ■■■■■■■■ ■■■■■■■■ □□□□□□□□ □□□□□□□□ 0xffff", "vcc ■□□□□□□□ □□□□□□□□ □□□□□□□□ □□□□□□□■ 0x80000001"];
    check(&[], &strips);
    check(&[], &["wave32", "pc 0x1000 <k()+16>", "state_priv 0x200 SCC SYS_PRIO=0", "trap_ctrl <unavailable>"]);
    check(&["register excp_flag_priv", "open-register"], &["MEMVIOL an address was outside the valid range"]);
    check(&[], &["scratch_base 0x7ff012340000"]);
}

#[test]
fn shows_the_registers_and_flags_of_gfx1030_and_gfx950() {
    for (gpu, texts) in [
        (&GFX1030, ["wave32", "s105 00000069", "UTC_ERROR an access found no page"]),
        (&GFX950, ["wave64", "a0 0x6 ", "XNACK_ERROR an access found no page"]),
    ] {
        let closed = screen(&mut app_on(gpu, &[]), 120, 40);
        let screens = closed + &screen(&mut app_on(gpu, &["register trapsts", "open-register"]), 120, 40);
        texts.iter().for_each(|text| assert!(screens.contains(text), "{text:?} is not in {screens}"));
    }
}

#[test]
fn shows_each_type_and_marks_only_what_changed() {
    check(&["view-as f32"], &["v0 1, except lane 5 = NaN"]);
    check(&["view-as f16"], &["v1.l 1 ", "v1.h -2.5 "]);
    check(&["view-as bf16"], &["v1.h -8 "]);
    check(&["view-as x64"], &["s[0:1]* 00007fff00001000", "v[1:2] 0xc1003c00 "]);
    check(&[], &["s0* 00001000 s1 00007fff"]);
}

#[test]
fn an_inactive_lane_is_in_the_table_but_not_in_the_pattern() {
    check(&["view-as i32", "register v2", "open-register"], &["v2 0 ┊", "lane 24 0 0 0 0 0 0 0 7"]);
}

#[test]
fn reads_the_operands_of_a_wave32_instruction() {
    let session = recording(&GFX12).session();
    let lookup = Lookup::new(&session, DebuggerId(0), false);
    let values = |text| {
        let values = operand_values(&RegisterSet::of(&lookup, WAVE).unwrap(), text, 5);
        values
            .into_iter()
            .map(|value| value.map(|value| format!("{}={}", value.registers, value.text)).unwrap())
            .join(" ")
    };
    assert_eq!(values("v_cmp_gt_f32_e32 vcc_lo, 0, v0"), "v0=NaN vcc_lo=0x80000001");
    assert_eq!(values("s_cselect_b32 s0, exec_lo, 0"), "exec_lo=0xffff scc=1 s0=0x1000");
    assert_eq!(values("global_load_b32 v1, v2, s[0:1]"), "v2=0x0 s[0:1]=0x7fff00001000 v1=0xc1003c00");
}

#[test]
fn fits_any_size() {
    let mut app = app_after(&["view-as f64", "register v0", "open-register"]);
    for (width, height) in (0..90).step_by(3).cartesian_product([0, 5, 7, 30]) {
        app.perform("cursor-right").unwrap();
        screen(&mut app, width, height);
    }
    assert!(screen(&mut app, 120, 40).contains("lane 28"));
}
