//! Reads the folder, and starts a task for each process that is new in it.

use std::rc::{Rc, Weak};
use std::time::Duration;

use tokio::task::{spawn_blocking, spawn_local};
use tokio::time::{Instant, sleep};

use super::attach;
use super::state::State;

/// A shared file system sends no notice of another node's files. Processes mostly come together, so the folder is
/// read less often the longer none has come.
const MIN_POLL: Duration = Duration::from_millis(10);
const MAX_POLL: Duration = Duration::from_millis(200);

pub async fn watch(state: Weak<State>) {
    let mut last_news = Instant::now();
    while let Some(state) = state.upgrade().filter(|state| state.follower().is_some()) {
        if look(&state).await {
            last_news = Instant::now();
        }
        drop(state);
        sleep((last_news.elapsed() / 32).clamp(MIN_POLL, MAX_POLL)).await;
    }
}

/// Says whether there was a new process.
pub async fn look(state: &Rc<State>) -> bool {
    // Neither a file server that stalls nor a big folder may hold up a key. The thread must not keep the folder.
    let Some(follower) = state.follower().map(std::sync::Arc::downgrade) else { return false };
    let known = state.announced.borrow().clone();
    let read = spawn_blocking(move || {
        let follower = follower.upgrade()?;
        let new = follower.ids().ok()?.into_iter().filter(|id| !known.contains(id));
        Some(new.filter_map(|id| follower.announcement(&id)).collect::<Vec<_>>())
    });
    let mut has_news = false;
    for announcement in read.await.ok().flatten().unwrap_or_default() {
        if !state.is_ending.get() && state.announced.borrow_mut().insert(announcement.id.clone()) {
            state.announced_here.borrow_mut().extend(announcement.is_local.then_some(announcement.pid));
            spawn_local(attach::held(state, announcement));
            has_news = true;
        }
    }
    has_news
}
