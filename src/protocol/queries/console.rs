//! Queries that carry the user's own console commands.

use crate::mi;
use crate::protocol::*;

queries! {
    /// One command, or a block with all its lines.
    pub struct Console {
        pub lines: Vec<String>,
        /// Known to change nothing that the panes show.
        pub read_only: bool,
    }

    pub struct Complete {
        pub text: String,
    }
}

impl Console {
    /// Sets what GDB does with a signal. As a block of several lines, it prints no table.
    pub fn handle(signal: &str, actions: &str) -> Self {
        Self { lines: vec![format!("handle {signal} {actions}"), "echo".into()], read_only: true }
    }
}

impl Query for Console {
    type Answer = ();

    /// GDB reads a block's body from MI's own input. If the block's head failed, the body would run
    /// as commands; inside `if 1` it is all read first.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        match &self.lines[..] {
            [line] => vec![console("", line)],
            block => vec![format!("{}\n{}\nend", console("", "if 1"), block.join("\n"))],
        }
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn scope(&self) -> Scope {
        if self.read_only { Scope::Once } else { Scope::Write }
    }

    fn captures_output(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug)]
pub struct Completions {
    /// The longest text that all matches begin with.
    pub common: Option<String>,
    pub matches: Vec<String>,
}

impl Query for Complete {
    type Answer = Completions;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![format!("-complete {}", mi::quote(&self.text))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Completions> {
        let reply = nth(replies, 0)?;
        Ok(Completions {
            common: reply.get("completion").string(),
            matches: reply.get("matches").items().map(mi::Value::text).collect(),
        })
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}
