//! Queries about a program that is written in Python.

use serde::{Deserialize, Serialize};

use crate::protocol::*;

queries! {
    /// The Python frames of a stopped process. On its own machine wavebreak reads them itself, and sends no command.
    /// Behind a launcher, this runs the `py-spy` that is installed there.
    pub struct PythonStacks {
        pub pid: u32,
    }

    /// Whether the process began with `AMD_SERIALIZE_KERNEL` set so that a launch waits for its kernel to end.
    pub struct LaunchesWait {
        pub pid: u32,
    }

    /// Makes GDB place breakpoints in Triton's kernels rightly. It needs a GDB with Python.
    pub struct WatchTritonBreakpoints;
}

/// Its fields have the names of py-spy's JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PythonThread {
    /// The `pthread_t`.
    pub thread_id: u64,
    /// Python knows it from 3.11 on.
    pub os_thread_id: Option<u64>,
    /// Innermost first.
    pub frames: Vec<PythonFrame>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PythonFrame {
    pub name: String,
    pub filename: String,
    /// 0 or less if it is unknown.
    pub line: i32,
}

impl PythonFrame {
    pub fn place(&self) -> CodePlace {
        let line = u32::try_from(self.line).ok().filter(|&line| line > 0);
        CodePlace { function: Some(self.name.clone()), file: Some(self.filename.clone()), line }
    }
}

impl Query for PythonStacks {
    /// The newest thread comes first.
    type Answer = Vec<PythonThread>;

    /// Each line is behind a tag, so that none reads as an MI record.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let dump = format!("py-spy dump --json --nonblocking --pid {}", self.pid);
        let script = format!(
            r#"{{ if command -v py-spy >/dev/null; then timeout 20 {dump}; else echo "py-spy is not on PATH on the debugger's machine"; fi; }} 2>&1 | sed "s/^/python: /""#
        );
        vec![console("", posix_shell(script))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<PythonThread>> {
        let text = nth(replies, 0)?.text();
        let lines: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("python: ")).collect();
        let complaint = lines.first().map_or("py-spy said nothing", |line| line.trim_start_matches("Error: "));
        serde_json::from_str(&lines.concat()).map_err(|_| Unavailable::because(complaint))
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}

impl Query for LaunchesWait {
    type Answer = bool;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let find = format!(r#"grep -zx "AMD_SERIALIZE_KERNEL=[23]" /proc/{}/environ"#, self.pid);
        vec![console("", posix_shell(format!("{find} >/dev/null 2>&1 && echo launches wait")))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<bool> {
        Ok(nth(replies, 0)?.text().contains("launches wait"))
    }

    fn scope(&self) -> Scope {
        Scope::Run
    }
}

impl Query for WatchTritonBreakpoints {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", python(include_str!("../python/triton_breakpoints.py")))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn captures_output(&self) -> bool {
        true
    }
}
