//! Any text as a script. Its steps stay in order, and no command holds a line break.
#![no_main]

use wavebreak_fuzz::command::Command;
use wavebreak_fuzz::script::{Script, StepKind, duration};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let Ok(script) = Script::parse("fuzz", &text) else { return };
    assert!(script.steps.is_sorted_by(|earlier, later| earlier.line < later.line));
    for step in &script.steps {
        assert!(step.line <= text.lines().count());
        match &step.kind {
            StepKind::Gdb(lines) => {
                assert!(!lines.is_empty() && !lines.concat().contains('\n'));
                lines.iter().for_each(|line| _ = Command::read(line));
            }
            StepKind::Action(action) => _ = action.split_once(' ').map(|(_, argument)| duration(argument)),
        }
    }
});
