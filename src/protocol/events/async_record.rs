//! What GDB says unasked: asynchronous records, and console lines that have no MI form.

use std::ops::Range;

use crate::mi::Value;
use crate::protocol::*;

#[derive(Clone, Debug)]
pub enum AsyncRecord {
    /// One thread, or all.
    Running(Option<ThreadId>),
    Stopped(Stop),
    InferiorAdded(InferiorId),
    InferiorRemoved(InferiorId),
    ProcessStarted {
        inferior: InferiorId,
        pid: Option<u32>,
    },
    /// There is no code after a signal, a kill or a detach.
    ProcessEnded {
        inferior: InferiorId,
        code: Option<i32>,
    },
    ThreadCreated {
        thread: ThreadId,
        inferior: InferiorId,
    },
    ThreadExited(ThreadId),
    Selected(Context),
    LibraryLoaded {
        inferior: Option<InferiorId>,
        id: String,
        /// Set for a code object.
        gpu_uri: Option<String>,
        ranges: Vec<Range<Address>>,
    },
    LibraryUnloaded {
        inferior: Option<InferiorId>,
        id: String,
    },
    BreakpointChanged(Breakpoint),
    BreakpointDeleted(BreakpointId),
    SettingChanged {
        name: String,
        value: String,
    },
    MemoryChanged,
}

impl AsyncRecord {
    pub fn read(class: &[u8], record: Value) -> Option<Self> {
        let id = record.get("id");
        Some(match class {
            b"running" => Self::Running(record.get("thread-id").parse()),
            b"stopped" => Self::Stopped(Stop::read(record)),
            b"thread-created" => Self::ThreadCreated { thread: id.parse()?, inferior: record.get("group-id").parse()? },
            b"thread-exited" => Self::ThreadExited(id.parse()?),
            b"thread-group-added" => Self::InferiorAdded(id.parse()?),
            b"thread-group-removed" => Self::InferiorRemoved(id.parse()?),
            b"thread-group-started" => Self::ProcessStarted { inferior: id.parse()?, pid: record.get("pid").parse() },
            b"thread-group-exited" => {
                Self::ProcessEnded { inferior: id.parse()?, code: super::stop::exit_code(record) }
            }
            b"thread-selected" => Self::Selected(Context {
                thread: id.parse()?,
                frame: record.get("frame").get("level").parse().unwrap_or(0),
                lane: record.get("lane-id").parse(),
            }),
            b"library-loaded" => Self::LibraryLoaded {
                inferior: record.get("thread-group").parse(),
                id: id.text(),
                gpu_uri: Some(record.get("host-name").text())
                    .filter(|name| name.starts_with("file://") || name.starts_with("memory://")),
                ranges: record
                    .get("ranges")
                    .items()
                    .filter_map(|range| Some(range.get("from").parse()?..range.get("to").parse()?))
                    .collect(),
            },
            b"library-unloaded" => {
                Self::LibraryUnloaded { inferior: record.get("thread-group").parse(), id: id.text() }
            }
            b"breakpoint-created" | b"breakpoint-modified" => {
                Self::BreakpointChanged(Breakpoint::read_all(record).pop()?)
            }
            b"breakpoint-deleted" => Self::BreakpointDeleted(id.parse()?),
            b"cmd-param-changed" => {
                Self::SettingChanged { name: record.get("param").text(), value: record.get("value").text() }
            }
            b"memory-changed" => Self::MemoryChanged,
            _ => return None,
        })
    }
}

/// A console or log line that carries a fact.
#[derive(Clone, Debug, PartialEq)]
pub enum ConsoleEvent {
    /// The next stop is a memory fault whose PC is late.
    ImpreciseFault,
    /// GDB carries on without the GPU, or without something that the user asked of it.
    Warning(Warning),
    /// In a core file, the only record of a wave's signal.
    CoreWave {
        thread: ThreadId,
        signal: Signal,
    },
    CoreSignal(Signal),
    /// The program started a child, and GDB let it go.
    Forked,
    Executed {
        pid: u32,
    },
}

/// Something that stays wrong for the rest of the session. The text is GDB's, or for `Other` may be our own.
#[derive(Clone, Debug, PartialEq)]
pub enum Warning {
    GpuDebuggingOff(String),
    /// It concerns one GPU, and the others can be debugged.
    GpuUnsupported(String),
    PreciseMemoryRefused(String),
    Other(String),
}

impl Warning {
    /// GDB's own lines begin with `amd-dbgapi: `, and those of that library with `warning: ` or `fatal error: `.
    fn about_gpus(line: &str) -> Option<Self> {
        const ONE_GPU: [&str; 2] = ["architecture not supported", "'s firmware version"];
        const ALL_GPUS: [&str; 5] = [
            "unable to enable GPU debugging",
            "could not attach to process",
            "agent is busy",
            "AMD GPU driver's version",
            "AMD GPU runtime's r_debug",
        ];
        let is_fatal = line.trim_start_matches("amd-dbgapi: ").starts_with("fatal error: ");
        let after = |prefix| line.split_once(prefix).map(|(_, text)| text);
        let text = after("amd-dbgapi: ").or(after("warning: ")).or(is_fatal.then_some(line))?;
        let text = text.trim_start_matches("warning: ").to_owned();
        let has = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        match has(&ONE_GPU) {
            true => Some(Self::GpuUnsupported(text)),
            false => (is_fatal || has(&ALL_GPUS)).then_some(Self::GpuDebuggingOff(text)),
        }
    }
}

impl std::fmt::Display for Warning {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::GpuDebuggingOff(why) => write!(formatter, "GPU debugging is off: {why}"),
            Self::GpuUnsupported(why) => write!(formatter, "One GPU cannot be debugged: {why}"),
            Self::PreciseMemoryRefused(text) | Self::Other(text) => formatter.write_str(text),
        }
    }
}

impl ConsoleEvent {
    pub fn read(line: &str) -> Option<Self> {
        const WARNINGS: [&str; 5] = [
            "private memory access is disabled",
            "reporting could not be enabled",
            "may not match specified executable",
            "is truncated",
            "extending past end of file",
        ];
        let line = line.trim();
        if line.starts_with("Warning: precise memory violation signal reporting is not enabled") {
            return Some(Self::ImpreciseFault);
        }
        if let Some(warning) = Warning::about_gpus(line) {
            return Some(Self::Warning(warning));
        }
        if let Some((_, text)) = line.split_once("warning: ")
            && WARNINGS.iter().any(|phrase| text.contains(phrase))
        {
            let kind = if text.contains("precise memory") { Warning::PreciseMemoryRefused } else { Warning::Other };
            return Some(Self::Warning(kind(text.to_owned())));
        }
        if line.starts_with("[Detaching after ") && line.contains("fork from child ") {
            return Some(Self::Forked);
        }
        if let Some((pid, _)) = line.strip_prefix("process ").and_then(|rest| rest.split_once(" is executing new ")) {
            return Some(Self::Executed { pid: pid.parse().ok()? });
        }
        if let Some(rest) = line.strip_prefix("Program terminated with signal ") {
            let (name, meaning) = rest.trim_end_matches('.').split_once(", ")?;
            return Some(Self::CoreSignal(Signal { name: name.into(), meaning: meaning.into() }));
        }
        let (thread, rest) = line.strip_prefix("Thread ")?.split_once(" (AMDGPU Wave ")?;
        let name = rest.split_once(") stopped because of ")?.1.trim_end_matches('.');
        Some(Self::CoreWave {
            thread: thread.parse().ok()?,
            signal: Signal { name: name.into(), meaning: String::new() },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_debugger_librarys_warnings() {
        let banner = |line| match ConsoleEvent::read(line) {
            Some(ConsoleEvent::Warning(warning)) => warning.to_string(),
            _ => String::new(),
        };
        for (line, start) in [
            ("warning: At least one agent is busy (debugging may be", "GPU debugging is off: At least one agent"),
            ("warning: AMD GPU driver's version 1.6 not supported (version", "GPU debugging is off: AMD GPU driver"),
            ("warning: amd-dbgapi: could not attach to process 7 (error)", "GPU debugging is off: could not attach"),
            ("fatal error: corrupted control stack", "GPU debugging is off: fatal error: corrupted"),
            ("warning: os_agent_id 9: `gfx90c' architecture not supported.", "One GPU cannot be debugged"),
            ("amd-dbgapi: warning: AMD GPU gpu_id 9's firmware version 3 not supported", "One GPU cannot"),
            ("warning: flat_scratch may be corrupted, private memory access is disabled", "flat_scratch may"),
        ] {
            assert!(banner(line).starts_with(start), "{line}: {}", banner(line));
        }
        assert_eq!(banner("warning: Debugging vfork is not supported"), "");
    }
}
