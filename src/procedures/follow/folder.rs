//! Chooses the folder in which a job's processes announce themselves.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};

use crate::probe;
use crate::probe::hold::{Follower, Timeouts};
use crate::procedures::Launch;
use crate::procedures::launch::FollowPaths;
use crate::procedures::rank::Rank;

pub struct Folder {
    pub follower: Arc<Follower>,
    /// The probe's file, if it is in a folder that the user named as shared.
    library: Option<PathBuf>,
}

/// Tries the folder that the user named, then the cache, which the nodes of a cluster often share, then local ones.
pub fn open(launch: &Launch) -> Result<Folder> {
    // With a wavebreak in each of thousands of ranks, their heartbeats must stay off the shared file system.
    let is_rank = Rank::own().is_one_of_several();
    let named = launch.follow.shared_folder.as_ref().filter(|_| !is_rank).map(|folder| probe::own_folder_in(folder));
    let usual = probe::usual_folders(!is_rank).into_iter();
    let mut refusals = Vec::new();
    for (parent, is_named) in named.map(|folder| (folder, true)).into_iter().chain(usual.map(|it| (it, false))) {
        match Follower::start(&parent, Timeouts::default()) {
            Ok(follower) => {
                let library = is_named.then(|| probe::install_in(&parent).ok()).flatten();
                return Ok(Folder { follower: Arc::new(follower), library });
            }
            Err(error) => refusals.push(format!("{error:#}")),
        }
    }
    bail!(refusals.join("; "))
}

impl Folder {
    pub fn paths(&self) -> FollowPaths {
        FollowPaths::In { folder: self.follower.folder().into(), library: self.library.clone() }
    }
}
