//! Forms that ROCgdb prints and the software device never does, as written MI.

use super::*;
use crate::diagnosis::{Certainty, candidates, xnack};
use crate::journal::Sent;
use crate::protocol::*;

#[derive(Default)]
struct Script {
    session: Session,
    token: u64,
}

impl Script {
    fn hear(&mut self, lines: &str) -> &mut Self {
        for line in lines.lines() {
            self.apply(Event::Received(line.trim_start().into()));
        }
        self
    }

    /// In `lines`, each line that begins with `^` answers the next of the query's commands.
    fn ask(&mut self, query: impl Query, lines: &str) -> &mut Self {
        let commands = query.commands(&Capabilities::default());
        self.apply(Event::Sent(Sent { token: self.token + 1, query: query.into(), commands }));
        for line in lines.lines().map(str::trim_start) {
            self.token += u64::from(line.starts_with('^'));
            self.hear(&if line.starts_with('^') { format!("{}{line}", self.token) } else { line.into() });
        }
        self
    }

    fn apply(&mut self, event: Event) {
        self.session.apply(&Entry { at: Duration::ZERO, debugger: DebuggerId(0), event });
    }

    fn lookup(&self) -> Lookup<'_> {
        Lookup::new(&self.session, DebuggerId(0), false)
    }
}

const STARTED: &str = r#"=thread-group-started,id="i1",pid="77"
    =thread-created,id="1",group-id="i1"
    =thread-created,id="4",group-id="i1""#;
const WAVE_FRAME: &str =
    r#"frame={level="0",addr="0x108",func="k",file="k.hip",fullname="/k.hip",line="9",arch="amdgcn:gfx1100"}"#;

fn list() -> (ListThreads, String) {
    let host = r#"{id="1",target-id="LWP 77",frame={addr="0x9",func="abort",arch="i386:x86-64"},state="stopped"}"#;
    let wave = format!(r#"{{id="4",target-id="AMDGPU Wave 1:2:?:3 (?,?,?)/?",{WAVE_FRAME},state="stopped"}}"#);
    (
        ListThreads { frame_arguments: "scalars".into() },
        format!("^done\n^done,threads=[{host},{wave}],current-thread-id=\"4\"\n^done"),
    )
}

#[test]
fn a_gpu_core_file_has_its_faults_from_the_console_and_none_is_exact() {
    let (wave, pc) = (ThreadId(4), Address(0x108));
    let mut script = Script::default();
    let loading = format!(
        r#"{STARTED}
        ~"Program terminated with signal SIGABRT, Aborted.\n"
        ~"Thread 4 (AMDGPU Wave 1:2:?:3 (?,?,?)/?) stopped because of SIGSEGV.\n"
        ^done"#
    );
    let code = r#"^done,asm_insns=[{address="0x100",offset="0",inst="global_store_b32 v[0:1], v2, off"},{address="0x108",offset="8",inst="s_nop 0"}]"#;
    script.ask(OpenCore { path: OsText::new("core") }, &loading).ask(list().0, &list().1);
    script.ask(Disassemble { thread: wave, address: pc, extent: Extent::Function }, code);

    let lookup = script.lookup();
    let thread = lookup.target.focused_thread().unwrap();
    assert_eq!(
        (thread.id, &*thread.fault.as_ref().unwrap().signal.name, thread.frame.as_ref().unwrap().address),
        (wave, "SIGSEGV", pc)
    );
    let marks = candidates(&lookup, thread).unwrap();
    assert_eq!((marks.certainty, marks.instructions[0].address), (Certainty::Likely, Address(0x100)));
    assert_eq!(xnack(&lookup, thread), Ok(None));
}

#[test]
fn a_wave_of_32_lanes_is_told_by_the_width_of_exec() {
    let query = ExecMask { thread: ThreadId(4) };
    let mut script = Script::default();
    script.hear(STARTED).ask(query.clone(), "^done,value=\"65535\"\n^done,value=\"4\"");
    assert_eq!(script.lookup().get(query), Ok(&Exec { active: LaneSet(0xffff), wave_size: 32 }));
}

#[test]
fn a_wave_found_during_a_list_does_not_make_the_program_run() {
    let mut script = Script::default();
    script.hear(STARTED).hear("*running,thread-id=\"all\"\n*stopped,stopped-threads=\"all\"");
    script.hear("=thread-created,id=\"5\",group-id=\"i1\"\n*running,thread-id=\"5\"");
    assert!(!script.session.current_target().is_running());
    assert_eq!(script.session.current_target().threads.unlisted(), 3);
}

#[test]
fn a_locked_step_outdates_that_wave_alone() {
    let stack = |thread| Backtrace { thread: ThreadId(thread) };
    let mut script = Script::default();
    script.hear(STARTED).ask(list().0, &list().1).ask(stack(1), "^done,stack=[]").ask(stack(4), "^done,stack=[]");
    script.hear(&format!("*running,thread-id=\"4\"\n*stopped,reason=\"end-stepping-range\",{WAVE_FRAME},thread-id=\"4\",stopped-threads=\"all\""));
    let lookup = script.lookup();
    assert_eq!(
        (lookup.threads_listed(), lookup.get(stack(1)).is_ok(), lookup.get(stack(4))),
        (Ok(()), true, Err(Unavailable::NotRecorded))
    );
}

#[test]
fn a_warning_that_gpu_debugging_is_off_stays() {
    let mut script = Script::default();
    script
        .hear(r#"&"amd-dbgapi: warning: At least one agent is busy ""#)
        .hear(r#"&"(debugging may be enabled by another process)\n""#);
    assert_eq!(
        script.session.current_target().warnings,
        [Warning::GpuDebuggingOff("At least one agent is busy (debugging may be enabled by another process)".into())]
    );
}

#[test]
fn reads_old_and_new_forms_of_agents_and_dispatches() {
    let mut script = Script::default();
    let replies = r#"^done,agents=[{id="2.3",state="U",architecture="gfx11-generic",name="A [b] / c",location="1b:00.0"}]
        ^done,queues=[{id="2.1",type="DMA",size="1"}]
        ^done,dispatches=[{id="2.5",grid="[1024,1,1]",cluster="[512,1,1]",workgroup="[256,1,1]",fence="",kernel-function="0x10"},{id="2.6",grid="[8,8]",cluster="-",workgroup="[8,4]"}]"#;
    script.ask(Topology, replies);
    let devices = script.lookup().peek(Topology).unwrap();
    assert_eq!(
        (devices.agents[0].inferior, devices.agents[0].supported, &*devices.queues[0].kind),
        (InferiorId(2), false, "DMA")
    );
    let shapes: Vec<_> =
        devices.dispatches.iter().map(|dispatch| (dispatch.cluster.map(|size| size.x), dispatch.waves(32))).collect();
    assert_eq!(shapes, [(Some(512), 32), (None, 2)]);
}

#[test]
fn what_a_breakpoint_prints_while_a_question_waits_is_no_part_of_its_answer() {
    let mut script = Script::default();
    let (query, answer) = list();
    script.hear(STARTED).ask(query, &format!("~\"left is 2\\n\"\n{answer}"));
    let query = Environment { name: "A".into() };
    let lines = r#"~"A = forged\n"
        ~"\036"
        ~"A = 1\n"
        ^done"#;
    script.ask(query, lines);
    assert_eq!(script.session.console.tail(3), ["left is 2", "A = forged"]);
}

#[test]
fn a_stops_notices_are_left_out_also_while_a_question_waits() {
    let stop = r#"~"[Switching to LWP 77]\n"
        ~"Breakpoint 1, main ()\n"
        *stopped,reason="breakpoint-hit",bkptno="1",thread-id="1",stopped-threads="all""#;
    let mut script = Script::default();
    script.hear(STARTED).ask(CurrentInferior, stop);
    assert_eq!(script.session.console.tail(5), ["Breakpoint 1, main ()"]);
}

#[test]
fn the_prompts_of_a_block_are_not_shown() {
    let mut script = Script::default();
    let block = Console { lines: ["if 1", "echo >a\\n", "end"].map(String::from).into(), read_only: false };
    script.ask(block, "~\" >\"\n~\"  >\"\n~\">a\\n\"\n^done");
    assert_eq!(script.session.console.tail(3), [">a"]);
}

#[test]
fn a_list_does_not_move_a_thread_to_its_selected_frame() {
    let mut script = Script::default();
    let (query, answer) = list();
    script.hear(STARTED).ask(query.clone(), &answer);
    script.ask(query, &answer.replace(r#"level="0",addr="0x108""#, r#"level="1",addr="0x500""#));
    assert_eq!(script.lookup().frame(ThreadId(4), 0).unwrap().address, Address(0x108));
}
