//! What the tasks that follow one job share.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::LocalBoxFuture;
use rustc_hash::{FxHashMap, FxHashSet};
use tokio::sync::{Notify, Semaphore};

use super::folder::Folder;
use super::process_tree::ProcessTree;
use crate::gdb::{Debugger, LiveSession};
use crate::journal::{JobProcess, MessageKind, Note, Unseen};
use crate::probe::hold::Follower;
use crate::procedures::Launch;

pub struct State {
    pub live: LiveSession,
    pub launch: Launch,
    /// `None` if nothing is to be held.
    pub folder: Option<Result<Folder>>,
    pub hooks: RefCell<Option<Hooks>>,
    /// The ids of the announcements that have been taken up, and the pids of those from this machine.
    pub announced: RefCell<FxHashSet<String>>,
    pub announced_here: RefCell<FxHashSet<u32>>,
    pub attaching: Cell<usize>,
    /// Every debugger but the root that has not ended, and those of them that have attached.
    pub started: RefCell<Vec<Debugger>>,
    pub attached: RefCell<Vec<Debugger>>,
    /// Limits the debuggers that start at once on each other node.
    pub logins: RefCell<FxHashMap<String, Rc<Semaphore>>>,
    /// Counts the jobs that have been ended. A task that finds it changed belongs to one of those.
    pub ended_jobs: Cell<u64>,
    pub is_ending: Cell<bool>,
    pub changed: Notify,
}

#[derive(Clone)]
pub struct Hooks {
    pub root: Debugger,
    pub settings: &'static [&'static str],
    pub prepare: Rc<dyn Fn(Debugger) -> LocalBoxFuture<'static, ()>>,
}

impl State {
    pub fn new(live: &LiveSession, launch: &Launch, folder: Option<Result<Folder>>) -> Self {
        Self {
            live: live.clone(),
            launch: launch.clone(),
            folder,
            hooks: RefCell::default(),
            announced: RefCell::default(),
            announced_here: RefCell::default(),
            attaching: Cell::new(0),
            started: RefCell::default(),
            attached: RefCell::default(),
            logins: RefCell::default(),
            ended_jobs: Cell::new(0),
            is_ending: Cell::new(false),
            changed: Notify::new(),
        }
    }

    pub fn follower(&self) -> Option<&Arc<Follower>> {
        Some(&self.folder.as_ref()?.as_ref().ok()?.follower)
    }

    pub fn root(&self) -> Option<Debugger> {
        self.hooks.borrow().as_ref().map(|hooks| hooks.root.clone())
    }

    /// The root's processes, if they are on this machine.
    pub fn root_pids(&self, tree: &ProcessTree) -> Vec<u32> {
        let Some(root) = self.root().filter(|root| !root.target().remote) else { return Vec::new() };
        let pids: Vec<_> = root.target().inferiors.values().filter_map(|inferior| inferior.pid).collect();
        // `--gdb` may lead into a container, or `target remote` to another machine, where pids mean other processes.
        let gdb = root.target().info.pid.filter(|&gdb| tree.is_below(gdb, std::process::id()));
        pids.into_iter().filter(|&pid| gdb.is_some_and(|gdb| tree.is_below(pid, gdb))).collect()
    }

    /// The job's processes on this machine, with those that have lost their parent.
    pub fn local_processes(&self, tree: &ProcessTree) -> Vec<u32> {
        let roots = self.root_pids(tree);
        let marked = self.follower().map(|follower| tree.announcing_in(follower.folder())).unwrap_or_default();
        let known = [tree.in_groups_of(&roots), roots, marked].concat();
        itertools::Itertools::unique(tree.below(&known).into_iter().chain(known)).collect()
    }

    /// Says that a process runs with no debugger.
    pub fn note_unseen(&self, process: JobProcess, was_attached: bool, why: String) {
        let Some(root) = self.root() else { return };
        let unseen = Unseen::Process { process, was_attached, why };
        root.message(MessageKind::Notice, unseen.to_string());
        root.note(Note::Unseen(unseen));
    }
}
