//! Gives each process of a job that uses a GPU a debugger of its own.
//!
//! The command that the user gave runs under the root debugger. The probe holds every other process when it first
//! opens the GPU, and announces it in a folder (`probe/hold.rs`). This module watches that folder.

mod attach;
mod end;
mod folder;
mod node_launcher;
mod process_tree;
mod relay;
mod state;
mod watch;

use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use itertools::Itertools;
use tokio::task::spawn_local;

pub use node_launcher::check_node_launcher;

use super::launch::FollowPaths;
use super::{Debuggee, Launch};
use crate::gdb::{Debugger, LiveSession};
use crate::journal::{JobProcess, Note};
use process_tree::ProcessTree;
use state::{Hooks, State};

/// Each takes a debugger, at a moment when the user waits for the report.
const MAX_LATE_RANKS: usize = 32;

#[derive(Clone)]
pub struct Following(Rc<State>);

impl Following {
    /// Makes the folder. When the last clone is dropped, the folder goes and every held process runs on.
    pub fn new(live: &LiveSession, launch: &Launch) -> Self {
        let is_wanted = launch.follow.is_on && launch.subject == Debuggee::Program;
        Self(Rc::new(State::new(live, launch, is_wanted.then(|| folder::open(launch)))))
    }

    /// For the root's [`super::launch::Setup`].
    pub fn folder(&self) -> FollowPaths {
        match &self.0.folder {
            Some(Ok(folder)) => folder.paths(),
            Some(Err(error)) => FollowPaths::None { why: format!("{error:#}") },
            None => FollowPaths::None { why: "--follow is off".into() },
        }
    }

    /// Follows the processes that `root` starts. Each new debugger is given `settings`, attaches, and is handed to
    /// `prepare` with its process stopped. A later call replaces all three.
    pub fn start(&self, root: &Debugger, settings: &'static [&'static str], prepare: impl AsyncFn(Debugger) + 'static) {
        let prepare = Rc::new(prepare);
        let prepare = Rc::new(move |gdb| {
            let prepare = prepare.clone();
            async move { prepare(gdb).await }.boxed_local()
        });
        if self.0.hooks.replace(Some(Hooks { root: root.clone(), settings, prepare })).is_none() {
            spawn_local(watch::watch(Rc::downgrade(&self.0)));
        }
        let launcher = &self.0.launch.invocation.launcher;
        if let Some(follower) = self.0.follower().filter(|_| !launcher.is_empty()) {
            spawn_local(relay::relay(root.clone(), launcher.clone(), Arc::downgrade(follower)));
        }
    }

    /// Attaches to each process below `pid` that has loaded the GPU's runtime. They are left stopped.
    pub async fn attach_descendants(&self, pid: u32) {
        if self.0.launch.follow.is_on && !self.0.launch.invocation.is_remote() {
            let found = ProcessTree::read().below(&[pid]).into_iter().filter(|&pid| process_tree::has_gpu_runtime(pid));
            let found = found.filter_map(process_tree::describe);
            join_all(found.map(|process| attach::running(&self.0, process))).await;
        }
    }

    /// Attaches to the ranks on this machine that have not opened the GPU, to tell where they wait.
    pub async fn attach_late_ranks(&self) {
        let (known, may_lack_ranks) = {
            let session = self.0.live.session();
            let known = session.followed().map(|(_, _, process)| process.rank).collect_vec();
            let has_children = session.target(session.root()).has_forked
                && self.0.launch.follow.is_on
                && !self.0.launch.invocation.is_remote();
            // The children of a wavebreak that is itself a rank have its variables.
            (known, has_children && !session.info.is_rank)
        };
        if may_lack_ranks {
            let tree = ProcessTree::read();
            // A rank's program comes after the scripts that started it.
            let found = tree.parents_first(self.0.local_processes(&tree)).into_iter().rev();
            let found = found.filter_map(process_tree::describe).collect_vec();
            let announced =
                found.iter().filter(|it| self.0.announced_here.borrow().contains(&it.pid)).map(|it| it.rank);
            let known = [known, announced.collect()].concat();
            let late = found.into_iter().filter(|it| it.ranks > Some(1) && !known.contains(&it.rank));
            let late = late.unique_by(|process| process.rank).take(MAX_LATE_RANKS);
            join_all(late.map(|process| attach::running(&self.0, process))).await;
        }
    }

    /// The debuggers that have their process now, apart from the root.
    pub fn debuggers(&self) -> Vec<Debugger> {
        let attached = self.0.attached.borrow();
        attached.iter().filter(|gdb| gdb.target().has_process() && !gdb.target().has_ended()).cloned().collect()
    }

    /// Whether a process is waiting for its debugger.
    pub fn is_attaching(&self) -> bool {
        self.0.attaching.get() > 0
    }

    /// Waits until a process has been announced, has got its debugger, or has been given up.
    pub async fn changed(&self) {
        self.0.changed.notified().await;
    }

    /// Reads the folder at once, so that [`Self::is_attaching`] is up to date.
    pub async fn look(&self) {
        watch::look(&self.0).await;
    }

    /// The job's processes on this machine that have no child, by their pids.
    pub fn local_leaves(&self) -> Vec<u32> {
        let tree = ProcessTree::read();
        self.0.local_processes(&tree).into_iter().filter(|&pid| !tree.has_children(pid)).collect()
    }

    /// The same, described.
    pub fn described_leaves(&self) -> Vec<JobProcess> {
        self.local_leaves().into_iter().filter_map(process_tree::describe).collect()
    }

    /// Ends a followed process's debugger, and says why. The process runs on.
    pub async fn give_up(&self, gdb: &Debugger, why: String) {
        gdb.note(Note::DebuggerEnded { reason: why });
        gdb.kill();
        // The loss has been noted once it is off the list.
        while self.0.attached.borrow().iter().any(|other| other.id() == gdb.id()) {
            self.changed().await;
        }
    }

    /// Stops what stands between the root and the followed processes, until [`Self::end_job`]. A terminal's ctrl-c
    /// reaches such an `mpirun` too, and it would kill its ranks before they have been sampled.
    pub fn pause_launchers(&self) {
        end::pause_launchers(&self.0);
    }

    /// Ends every process of the job, and the followed processes' debuggers. An attached job is left alone.
    pub async fn end_job(&self) {
        end::end_job(&self.0).await;
    }
}
