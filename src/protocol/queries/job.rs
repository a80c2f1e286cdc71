//! Queries about the machine on which a debugger runs, for following a job across machines.

use crate::protocol::*;

queries! {
    /// The boot id and the pid namespace. Only where both are equal does a pid mean the same process.
    pub struct MachineId;

    /// Whether the debugger's user owns a file of this name there.
    pub struct OwnsFile {
        pub path: OsText,
    }

    /// A POSIX script of ours. The answer is what it printed.
    pub struct RunShell {
        pub script: String,
    }

    /// Kills the process group that this process leads, if it leads one.
    pub struct KillProcessGroup {
        pub leader: u32,
    }
}

impl Query for MachineId {
    type Answer = String;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let script = r#"echo "machine: $(cat /proc/sys/kernel/random/boot_id)$(readlink /proc/self/ns/pid)""#;
        vec![console("", posix_shell(script))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<String> {
        let text = nth(replies, 0)?.text();
        let id = text.lines().find_map(|line| Some(line.split_once("machine: ")?.1.trim_end().to_owned()));
        id.ok_or(Unavailable::because("the debugger did not say on which machine it runs"))
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for OwnsFile {
    type Answer = bool;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let script = [b"test -O ", &shell_word(self.path.bytes())[..], b" && echo file: owned"].concat();
        vec![console("", posix_shell(script))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<bool> {
        Ok(nth(replies, 0)?.text().contains("file: owned"))
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for RunShell {
    type Answer = String;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", posix_shell(&self.script))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<String> {
        Ok(nth(replies, 0)?.text().into_owned())
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for KillProcessGroup {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        // To `kill`, -1 means every process, and -0 its own group.
        let script = (self.leader > 1).then(|| format!("kill -s KILL -- -{} 2>/dev/null", self.leader));
        script.into_iter().map(|script| console("", posix_shell(script))).collect()
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }
}
