//! Queries about threads, their stacks and GDB's selection.

use std::sync::Arc;

use bstr::ByteSlice;
use rustc_hash::FxHashMap;

use crate::mi::{self, Value};
use crate::protocol::*;

/// Deep enough for any real stack, and quick on a runaway recursion.
pub const MAX_STACK: usize = 500;

queries! {
    /// Lists every thread with its frame. Reading each wave's arguments would treble the cost, so they are left out.
    pub struct ListThreads {
        /// The user's `print frame-arguments`, to restore.
        pub frame_arguments: String,
    }

    /// Makes GDB notice waves that have ended, which it does only when it stops or lists.
    pub struct RefreshThreads;

    pub struct Backtrace {
        pub thread: ThreadId,
    }

    /// Moves GDB's own selection, which only console commands use.
    pub enum Select {
        Thread(Context),
        Inferior(InferiorId),
    }

    pub struct CurrentInferior;

    /// An expression of ours, in C whatever the frame's language. It gives GDB's text for the value.
    pub struct Evaluate {
        pub context: Context,
        pub expression: String,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Identity {
    Wave(WaveId),
    /// GDB's target-id.
    Host(Arc<str>),
}

#[derive(Clone, Debug)]
pub struct ListedThread {
    pub id: ThreadId,
    pub identity: Identity,
    pub name: Option<Arc<str>>,
    pub frame: Option<Arc<Frame>>,
    pub running: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ThreadList {
    pub threads: Vec<ListedThread>,
    pub current: Option<ThreadId>,
}

impl Query for ListThreads {
    type Answer = ThreadList;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let set = |value: &str| format!("-gdb-set print frame-arguments {value}");
        vec![set("presence"), "-thread-info".into(), set(&self.frame_arguments)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<ThreadList> {
        // The middle one: a raw log has the list alone.
        let reply = nth(replies, replies.len() / 2)?;
        // Thousands of waves are at only a few addresses, so they share frames and names.
        let mut frames = FxHashMap::<&[u8], Option<Arc<Frame>>>::default();
        let mut names = FxHashMap::<&[u8], Option<Arc<str>>>::default();
        let threads = reply.get("threads").items().filter_map(|tuple| {
            let (frame, name) = (tuple.get("frame"), tuple.get("name"));
            // For the current thread GDB lists the selected frame, as in `frame={level="1",…}`.
            let innermost = || Frame::read(frame).filter(|_| frame.get("level").parse().unwrap_or(0u32) == 0);
            Some(ListedThread {
                id: tuple.get("id").parse()?,
                identity: read_identity(tuple.get("target-id")),
                name: names.entry(name.raw()).or_insert_with(|| name.string().map(Arc::from)).clone(),
                frame: frames.entry(frame.raw()).or_insert_with(|| innermost().map(Arc::new)).clone(),
                running: tuple.get("state").is("running"),
            })
        });
        Ok(ThreadList { threads: threads.collect(), current: reply.get("current-thread-id").parse() })
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}

fn read_identity(target_id: Value) -> Identity {
    let wave = target_id.raw().to_str().ok().and_then(WaveId::parse);
    wave.map_or_else(|| Identity::Host(target_id.text().into()), Identity::Wave)
}

impl Query for RefreshThreads {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec!["-list-thread-groups".into()]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }
}

impl Query for Backtrace {
    type Answer = Vec<Frame>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![format!("-stack-list-frames --thread {} --no-frame-filters 0 {}", self.thread, MAX_STACK - 1)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<Frame>> {
        Ok(nth(replies, 0)?.get("stack").items().filter_map(Frame::read).collect())
    }

    fn scope(&self) -> Scope {
        Scope::Thread(self.thread)
    }
}

impl Query for Select {
    type Answer = ();

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        match self {
            Self::Inferior(inferior) => vec![console("", format!("inferior {inferior}"))],
            Self::Thread(Context { thread, frame, lane }) => {
                let lane = lane.filter(|_| can.lanes).map(|lane| format!("-l {lane} ")).unwrap_or_default();
                vec![format!("-thread-select {lane}{thread}"), format!("-stack-select-frame {frame}")]
            }
        }
    }

    /// A running thread can be selected, though none of its frames can.
    fn read(&self, replies: &[Reply]) -> Fact<()> {
        nth(replies, 0).map(drop)
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for CurrentInferior {
    type Answer = InferiorId;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", "output/d $_inferior")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<InferiorId> {
        nth(replies, 0)?.text().lines().last().unwrap_or_default().trim().parse().map_err(Unavailable::because)
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for Evaluate {
    type Answer = String;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        vec![format!(
            "-data-evaluate-expression {} --language c {}",
            self.context.options(can),
            mi::quote(&self.expression)
        )]
    }

    fn read(&self, replies: &[Reply]) -> Fact<String> {
        Ok(nth(replies, 0)?.get("value").text())
    }

    fn scope(&self) -> Scope {
        Scope::Stop(Some(self.context.thread))
    }

    fn disturbs_selection(&self) -> bool {
        self.context.lane.is_some()
    }
}
