//! Queries that keep MI's pipes to MI, and that share them with terminals, interrupts and files behind a launcher.
//!
//! Those need a GDB with Python. The others find out things about a process that MI does not report.

use std::sync::Arc;

use crate::protocol::*;

/// Begins a line of ours among those of GDB's standard input and standard error. `link.py` has the format.
pub const FRAME_MARK: u8 = 0x1e;

queries! {
    /// Keeps shells and Python off MI's pipes, and ends GDB when its input ends, whatever it is doing.
    pub struct ProtectPipes;

    /// After this, GDB's standard input may carry frames.
    pub struct OpenLink;

    /// A terminal on GDB's machine, whose input and output travel as frames.
    pub struct OpenRemoteTerminal {
        pub inferior: InferiorId,
    }

    pub struct ReadSource {
        pub file: OsText,
        pub largest: u64,
    }

    /// Whether GDB itself started the current process, as against attaching or connecting to it.
    pub struct IsChild;

    /// Whether a process that GDB traces has had SIGKILL.
    pub struct WasKilled {
        pub pid: u32,
    }
}

/// It is asked first, so it captures no text: that would be a launcher's banner, or an init file's errors.
impl Query for ProtectPipes {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", python(include_str!("../python/protect_pipes.py")))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }
}

/// Makes GDB ignore SIGTERM, and end on SIGURG instead.
pub fn ignore_sigterm() -> Console {
    Console { lines: vec![python(include_str!("../python/ignore_sigterm.py"))], read_only: true }
}

impl Query for OpenLink {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", python(include_str!("../python/link.py")))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for OpenRemoteTerminal {
    type Answer = OsText;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", format!("python __import__('_wavebreak_link').open_terminal({})", self.inferior.0))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<OsText> {
        labelled(replies, "terminal ").map(OsText::new)
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for ReadSource {
    /// The text, and whether the file is newer than the program.
    type Answer = (Arc<str>, bool);

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let call = format!("show_source(bytes({:?}), {})", self.file.bytes(), self.largest);
        vec![console("", python(&format!("{}\n{call}", include_str!("../python/read_source.py"))))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Self::Answer> {
        let source: Result<_, String> =
            serde_json::from_str(&labelled(replies, "source ")?).map_err(Unavailable::because)?;
        source.map_err(|reason| Unavailable::because(format_args!("{reason} on the debugger's machine")))
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for IsChild {
    type Answer = bool;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", "info program")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<bool> {
        Ok(nth(replies, 0)?.text().contains("running image of child"))
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for WasKilled {
    type Answer = bool;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", posix_shell(format!("cat /proc/{}/status 2>/dev/null", self.pid)))]
    }

    /// The signal stays pending for as long as the dead process is traced.
    fn read(&self, replies: &[Reply]) -> Fact<bool> {
        const SIGKILL_BIT: u64 = 1 << 8;
        let pending = u64::from_str_radix(labelled(replies, "ShdPnd:")?.trim(), 16).map_err(Unavailable::because)?;
        Ok(pending & SIGKILL_BIT != 0 && labelled(replies, "TracerPid:")?.trim() != "0")
    }

    fn captures_output(&self) -> bool {
        true
    }
}

/// The rest of the line that begins with `label`. A user's hooks may print other lines.
fn labelled(replies: &[Reply], label: &str) -> Fact<String> {
    let text = nth(replies, 0)?.text();
    let rest = text.lines().find_map(|line| line.strip_prefix(label));
    rest.map(str::to_owned).ok_or_else(|| Unavailable::because(text.trim()))
}
