//! Every query and note that release 0.1.0 stored is still read, and is written back as the same JSON.
//!
//! The names in this file are those of format 1. They stay as they are when a type is renamed.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use bstr::ByteSlice;
use serde_json::Value;

use super::format;

const QUERIES: &str = "
    Configure Probe Set AddInferior LoadProgram Prepare Environment Attach OpenCore Kill GuardPipes OpenLink
    OpenFarTerminal ReadSource IsChild WasKilled Run Resume Interrupt SetLocking SendSignal ListThreads
    RefreshThreads Backtrace Select CurrentInferior ExecMask Evaluate Topology PacketsRead PreciseMemory ProbeXnack
    MeasureFunction Disassemble MainSource SourceFiles Functions ListSource Kernels DispatchMemory ParameterNames
    SymbolAt InlinedCalls ExamineWaves ListMappings TrackAllocations ListAllocations CatchHipErrors InsertBreakpoint
    ChangeBreakpoints RegisterNames RegisterValues RegisterLanes WriteRegisters TypeOf AddressOf ReadBytes
    WriteBytes ShowGuard Variables Inspect Children Assign WatchLocation HasStringFunctions Stored LaneVariables
    AcrossLanes ReadPrivate ReadPrivateAtOnce TestLanes Console Complete";

/// Only `doctor` and the import of raw MI logs use these, and neither leaves a recording.
const QUERIES_NEVER_STORED: [&str; 3] = ["Survey", "Sections", "ListBreakpoints"];

const NOTES: &str = "
    Opened Closed DebuggerStarted DebuggerReady DebuggerEnded Typed Said Warned Focused Locked Layout Examined Hide
    Reveal SourcesMoved Watches Sampled Searched/Began Searched/Covered Searched/Ended Shared/Waiting Shared/Locked
    Shared/Recovering Shared/Recovered Stress/Planned Stress/RoundBegan Stress/Enrolled Stress/Aimed Stress/Ordered
    Stress/Planted Stress/Paused Stress/Failed Stress/Examined Stress/Silent Stress/RoundEnded Stress/Retried
    Stress/Finished";

fn stored_lines() -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/recordings/0.1.0");
    let files = folder.read_dir().unwrap().map(|file| file.unwrap().path());
    let recordings = files.filter(|file| file.extension().is_some_and(|extension| extension == "wbr"));
    let texts = recordings.map(|file| zstd::decode_all(File::open(file).unwrap()).unwrap());
    texts.flat_map(|text| text.lines().skip(1).map(Vec::from).collect::<Vec<_>>()).collect()
}

/// The tag and the payload of a line whose payload is JSON.
fn json_of(line: &[u8]) -> Option<(u8, Value)> {
    match line.splitn_str(4, " ").collect::<Vec<_>>()[..] {
        [_, _, &[tag @ (b'>' | b'n' | b's')], payload] => Some((tag, serde_json::from_slice(payload).unwrap())),
        _ => None,
    }
}

/// The name of an enum's variant, as serde writes it.
fn variant(value: &Value) -> &str {
    value.as_str().or_else(|| Some(value.as_object()?.keys().next()?)).unwrap()
}

/// Whether the two are equal, but for fields that only `new` has.
fn is_kept(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            old.iter().all(|(key, old)| new.get(key).is_some_and(|new| is_kept(old, new)))
        }
        (Value::Array(old), Value::Array(new)) => {
            old.len() == new.len() && old.iter().zip(new).all(|(old, new)| is_kept(old, new))
        }
        _ => old == new,
    }
}

#[track_caller]
fn assert_round_trip(line: &[u8]) {
    let entry = format::read(line).unwrap_or_else(|| panic!("cannot read {}", line.as_bstr()));
    let mut written = Vec::new();
    format::write(&entry, &mut written).unwrap();
    let is_same = match json_of(line).zip(json_of(&written)) {
        Some(((old_tag, old), (new_tag, new))) => old_tag == new_tag && is_kept(&old, &new),
        None => written.strip_suffix(b"\n") == Some(line),
    };
    assert!(is_same, "{}\nis written back as\n{}", line.as_bstr(), written.as_bstr());
}

#[test]
fn the_recordings_hold_every_query_and_note() {
    let (mut queries, mut notes) = (BTreeSet::new(), BTreeSet::new());
    for (tag, json) in stored_lines().iter().filter_map(|line| json_of(line)) {
        match (tag, variant(&json)) {
            (b'>', _) => queries.insert(variant(&json["query"]).to_owned()),
            (b'n', name @ ("Searched" | "Shared" | "Stress")) => {
                notes.insert(format!("{name}/{}", variant(&json[name])))
            }
            (b'n', name) => notes.insert(name.to_owned()),
            _ => continue,
        };
    }
    assert_eq!(queries, QUERIES.split_whitespace().map(String::from).collect());
    assert_eq!(notes, NOTES.split_whitespace().map(String::from).collect());
}

#[test]
fn every_entry_is_written_back_the_same() {
    stored_lines().iter().for_each(|line| assert_round_trip(line));
    for name in QUERIES_NEVER_STORED {
        assert_round_trip(format!(r#"0 0 > {{"token":1,"query":{{"{name}":null}},"commands":[]}}"#).as_bytes());
    }
}
