//! What a `*stopped` record says.

use std::sync::Arc;

use crate::mi::Value;
use crate::protocol::*;

#[derive(Clone, Debug, PartialEq)]
pub struct Stop {
    pub reason: StopReason,
    pub thread: Option<ThreadId>,
    /// GDB's current lane. At a fault it is not the faulting one.
    pub lane: Option<Lane>,
    pub hit_lanes: Option<LaneSet>,
    pub frame: Option<Arc<Frame>>,
    /// The threads that stopped, unless all did.
    pub only: Option<Vec<ThreadId>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StopReason {
    Breakpoint(BreakpointId),
    Watchpoint {
        expression: String,
        old: Option<String>,
        new: Option<String>,
    },
    HipError {
        name: String,
        text: String,
    },
    /// The process is about to end, and has never read the error of a `<<<>>>` launch. The probe stops it.
    UnreadLaunchError,
    /// The probe needs the debugger for a check. The session never shows this stop.
    Check,
    /// A check has found a bug. The session makes this stop up.
    Finding,
    Stepped,
    Finished {
        value: Option<String>,
    },
    Signal(Signal),
    Exited(i32),
    /// The process died of this signal.
    Terminated(Signal),
    /// The wave that was being stepped, by its name, ran off the end of its kernel.
    WaveEnded(String),
    Attached,
    /// GDB's own word, or nothing after a silent breakpoint.
    Other(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signal {
    pub name: String,
    pub meaning: String,
}

impl Signal {
    /// Whether the program did something wrong, as against being stopped on request.
    pub fn is_fault(&self) -> bool {
        matches!(&*self.name, "SIGSEGV" | "SIGBUS" | "SIGILL" | "SIGFPE" | "SIGABRT" | "SIGTRAP" | "SIGSYS")
    }

    pub fn is_memory_fault(&self) -> bool {
        matches!(&*self.name, "SIGSEGV" | "SIGBUS")
    }

    pub fn is_interrupt(&self) -> bool {
        matches!(&*self.name, "SIGINT" | "SIGSTOP" | "0")
    }
}

impl Stop {
    pub fn without_thread(reason: StopReason) -> Self {
        Self { reason, thread: None, lane: None, hit_lanes: None, frame: None, only: None }
    }

    pub fn read(record: Value) -> Self {
        let threads = record.get("stopped-threads");
        Self {
            reason: StopReason::read(record),
            thread: record.get("thread-id").parse(),
            lane: record.get("lane-id").parse(),
            hit_lanes: record.get("hit-lanes").parse(),
            frame: Frame::read(record.get("frame")).map(Arc::new),
            only: (threads.exists() && !threads.is("all")).then(|| threads.items().filter_map(Value::parse).collect()),
        }
    }

    /// Whether it was an interrupt, an attach or a request to end, as against something that the program did.
    pub fn is_from_outside(&self) -> bool {
        match &self.reason {
            StopReason::Signal(signal) => signal.is_interrupt() || signal.name == "SIGTERM",
            reason => *reason == StopReason::Attached,
        }
    }

    pub fn ends_process(&self) -> bool {
        matches!(self.reason, StopReason::Exited(_) | StopReason::Terminated(_))
    }
}

impl StopReason {
    /// Whether the program did something that the user must hear of, whatever we were waiting for.
    pub fn is_event(&self) -> bool {
        match self {
            Self::Signal(signal) => !signal.is_interrupt(),
            reason => matches!(reason, Self::Watchpoint { .. } | Self::HipError { .. }),
        }
    }

    fn read(record: Value) -> Self {
        let text = |name| record.get(name).text();
        let signal = || Signal { name: text("signal-name"), meaning: text("signal-meaning") };
        if record.get("hiperr-code").exists() {
            return Self::HipError { name: text("hiperr-name"), text: text("hiperr-str") + &text("hiperr-text") };
        }
        match (&*text("reason"), record.get("bkptno").parse()) {
            ("breakpoint-hit", Some(id)) => Self::Breakpoint(id),
            ("watchpoint-trigger" | "read-watchpoint-trigger" | "access-watchpoint-trigger", _) => {
                let value = record.get("value");
                Self::Watchpoint {
                    expression: ["wpt", "hw-rwpt", "hw-awpt"].map(|name| record.get(name).get("exp").text()).concat(),
                    old: value.get("old").string(),
                    new: value.get("new").string().or_else(|| value.get("value").string()),
                }
            }
            ("end-stepping-range" | "location-reached", _) => Self::Stepped,
            ("function-finished", _) => Self::Finished { value: record.get("return-value").string() },
            ("signal-received", _) if record.get("frame").get("func").is(UNREAD_ERROR_TRAP) => Self::UnreadLaunchError,
            ("signal-received", _)
                if record.get("frame").get("func").is(CHECK_TRAP) && record.get("signal-name").is("SIGTRAP") =>
            {
                Self::Check
            }
            ("signal-received", _) => Self::Signal(signal()),
            ("exited-normally", _) => Self::Exited(0),
            ("exited", _) => Self::Exited(exit_code(record).unwrap_or(1)),
            ("exited-signalled", _) => Self::Terminated(signal()),
            (other, _) => Self::Other(other.to_owned()),
        }
    }
}

/// GDB writes exit codes in octal.
pub(super) fn exit_code(record: Value) -> Option<i32> {
    i32::from_str_radix(&record.get("exit-code").string()?, 8).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mi::Results;

    fn read(results: &str) -> Stop {
        Stop::read(Results::parse(results.as_bytes()).unwrap().root())
    }

    #[test]
    fn exit_codes_are_octal() {
        assert_eq!(read(r#",reason="exited",exit-code="012""#).reason, StopReason::Exited(10));
    }

    #[test]
    fn reads_a_wave_stop_in_non_stop_mode() {
        let stop = read(
            r#",reason="breakpoint-hit",bkptno="1",hit-lanes="0 2-4",thread-id="9",lane-id="2",stopped-threads=["9"]"#,
        );
        assert_eq!((stop.hit_lanes, stop.lane, stop.only), (Some(LaneSet(0b11101)), Some(2), Some(vec![ThreadId(9)])));
    }

    #[test]
    fn reads_both_spellings_of_a_hip_error() {
        for field in ["hiperr-str", "hiperr-text"] {
            let stop = read(&format!(
                r#",bkptno="2",reason="breakpoint-hit",hiperr-code="2",hiperr-name="hipErrorOutOfMemory",{field}="no room""#
            ));
            assert_eq!(
                stop.reason,
                StopReason::HipError { name: "hipErrorOutOfMemory".into(), text: "no room".into() }
            );
        }
    }
}
