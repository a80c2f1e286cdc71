//! Generates the recording of a large job at one stop, in the form that a session writes. The benchmark shares it.

use std::io::Write;

use serde_json::{Value, json};

const FRAME_TEXT: usize = 512 << 10;
/// The threads whose announcements a session keeps as GDB's own lines.
const SINGLE_THREADS: usize = 64;
const LIBRARIES: usize = 40;

#[derive(Default)]
struct Writer {
    packed: Vec<u8>,
    text: Vec<u8>,
    time: u64,
    token: usize,
}

/// Each rank's waves are at `k.hip:10`, but for the last rank's, at line 20. The first `listed` ranks have their list
/// of waves, and the others only a count.
pub fn generate(ranks: usize, waves: usize, listed: usize) -> Vec<u8> {
    let mut out = Writer { text: b"wavebreak recording 1\n".into(), ..Writer::default() };
    let about = json!({"wavebreak": "", "mode": "debug", "program": "mpirun", "system": "generated", "started": 0});
    out.note(0, json!({"Opened": about}));
    out.start(0);
    let frame = |rank: usize| {
        let line = if rank + 1 == ranks { 20 } else { 10 };
        format!(
            r#"frame={{level="0",addr="0x00007ffff4a01{line:03x}",func="scale",args=[{{name="..."}}],file="k.hip",fullname="/src/k.hip",line="{line}",arch="amdgcn:gfx942"}}"#
        )
    };
    let debuggers = || (0..ranks).map(|rank| (rank, rank + 1));
    for (_, debugger) in debuggers() {
        out.start(debugger);
    }
    let single = waves.min(SINGLE_THREADS - 1);
    for (rank, debugger) in debuggers() {
        for id in 2..2 + single {
            out.line(debugger, &format!(r#"=thread-created,id="{id}",group-id="i1""#));
            out.line(debugger, &format!(r#"*running,thread-id="{id}""#));
        }
        // GDB's output arrives in pieces.
        for first in (2 + single..2 + waves).step_by(64) {
            out.note(debugger, json!({"ThreadsCreated": {"first": first, "count": 64.min(2 + waves - first)}}));
        }
        let stop = r#"*stopped,reason="breakpoint-hit",bkptno="1",thread-id="2",lane-id="0",stopped-threads="all""#;
        out.line(debugger, &format!("{stop},{}", frame(rank)));
    }
    for (rank, debugger) in debuggers() {
        let frame = frame(rank);
        if rank < listed {
            let wave = |index: usize| {
                let (id, name) = (index + 2, format!("AMDGPU Wave 1:1:1:{index} ({},0,0)/{}", index / 4, index % 4));
                format!(r#",{{id="{id}",target-id="{name}",name="scale",{frame},state="stopped"}}"#)
            };
            let host = r#"{id="1",target-id="Thread 1",frame={level="0",addr="0x1000",func="ioctl"},state="stopped"}"#;
            let list = format!(",threads=[{host}{}]", (0..waves).map(wave).collect::<String>());
            out.ask(debugger, json!({"ListThreads": {"frame_arguments": ""}}), "-thread-info", "", &list);
        } else {
            out.ask(
                debugger,
                json!({"CountWaves": null}),
                "-interpreter-exec console count",
                &format!("waves {waves} 2"),
                "",
            );
        }
        out.ask(debugger, json!({"Backtrace": {"thread": 2}}), "-stack-list-frames", "", &format!(",stack=[{frame}]"));
    }
    out.note(0, json!("Closed"));
    out.end_frame();
    out.packed
}

impl Writer {
    fn start(&mut self, debugger: usize) {
        self.note(debugger, json!({"DebuggerStarted": {"command": "rocgdb", "remote": false}}));
        if let Some(rank) = debugger.checked_sub(1) {
            let host = format!("node{}", rank / 8);
            let process = json!({"pid": 1000 + rank, "host": host, "program": "app", "rank": rank, "was_held": true});
            self.note(debugger, json!({"Following": process}));
        }
        self.line(debugger, r#"=thread-group-started,id="i1",pid="1000""#);
        self.line(debugger, r#"=thread-created,id="1",group-id="i1""#);
        for library in 0..LIBRARIES {
            let name = format!(r#""/usr/lib/x86_64-linux-gnu/library-{library}.so""#);
            let rest = r#"symbols-loaded="0",thread-group="i1",ranges=[{from="0x7ffff7fcc060",to="0x7ffff7ff0f51"}]"#;
            self.line(debugger, &format!("=library-loaded,id={name},target-name={name},host-name={name},{rest}"));
        }
        self.note(debugger, json!("DebuggerReady"));
        self.line(debugger, r#"*running,thread-id="all""#);
    }

    fn ask(&mut self, debugger: usize, query: Value, command: &str, text: &str, results: &str) {
        self.token += 1;
        self.entry(debugger, '>', &json!({"token": self.token, "query": query, "commands": [command]}).to_string());
        if !text.is_empty() {
            self.line(debugger, &format!(r#"~"{text}\n""#));
        }
        self.line(debugger, &format!("{}^done{results}", self.token));
    }

    fn note(&mut self, debugger: usize, note: Value) {
        self.entry(debugger, 'n', &note.to_string());
    }

    fn line(&mut self, debugger: usize, line: &str) {
        self.entry(debugger, '<', line);
    }

    fn entry(&mut self, debugger: usize, kind: char, text: &str) {
        if self.text.len() >= FRAME_TEXT {
            self.end_frame();
        }
        self.time += 20;
        writeln!(self.text, "{} {debugger} {kind} {text}", self.time).unwrap();
    }

    fn end_frame(&mut self) {
        self.packed.extend(zstd::bulk::compress(&std::mem::take(&mut self.text), 1).unwrap());
    }
}
