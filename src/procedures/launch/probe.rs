//! Gets the probe into the program that GDB starts, on GDB's own machine.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::Launch;
use crate::gdb::Debugger;
use crate::journal::{Note, Unseen};
use crate::probe;
use crate::protocol::*;

/// Where the program's descendants announce that they use a GPU.
#[derive(Clone, Default)]
pub enum FollowPaths {
    /// The caller deals with children itself.
    #[default]
    Unused,
    None {
        why: String,
    },
    In {
        folder: PathBuf,
        /// The probe's file, if the usual one may be missing on other nodes.
        library: Option<PathBuf>,
    },
}

/// The variables to add to `given`. If the probe cannot be installed there are none, and the user is told.
pub async fn environment(
    gdb: &Debugger,
    launch: &Launch,
    paths: &FollowPaths,
    given: &[(OsText, OsText)],
) -> Vec<(OsText, OsText)> {
    let not_followed = |why: &str| gdb.note(Note::Unseen(Unseen::Children { why: why.into() }));
    let (follow, shared_library) = match paths {
        FollowPaths::In { folder, library } if is_shared(gdb, folder).await => (Some(folder.clone()), library.clone()),
        // `follow` will keep the two alike.
        FollowPaths::In { folder, .. } => {
            let far = probe::far_folder::path(folder);
            let made = gdb.ask(RunShell { script: probe::far_folder::make_script(&far) }).await;
            let is_made = made.is_ok_and(|output| output.contains("folder: made"));
            if !is_made {
                not_followed("the debugger's machine lacks wavebreak's folder, and its /tmp cannot hold one");
            }
            (is_made.then(|| far.into()), None)
        }
        FollowPaths::None { why } => {
            not_followed(why);
            (None, None)
        }
        FollowPaths::Unused => (None, None),
    };
    if !launch.track_allocations && follow.is_none() {
        return Vec::new();
    }
    // GDB has the rest of the program's environment: that of its own machine, and what init files set.
    let inherited = probe::EXTENDED_VARIABLES.map(|name| (name, gdb.ask(Environment { name: name.into() })));
    let library = match shared_library {
        Some(library) => Ok(library),
        None => install(gdb, launch).await,
    };
    let mut present = Vec::new();
    for (name, inherited) in inherited {
        let inherited = inherited.await.ok().and_then(|value| value.as_deref().map(OsText::new));
        let given = given.iter().rfind(|(given, _)| given.bytes() == name.as_bytes()).map(|(_, value)| value.clone());
        present.extend(given.or(inherited).map(|value| (name, OsString::from(value.path()))));
    }
    let present = |name: &str| present.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone());
    match library {
        Ok(library) => {
            let preload = probe::Preload { library, track_allocations: launch.track_allocations, follow };
            preload
                .environment(present)
                .into_iter()
                .map(|(name, value)| (OsText::new(name), OsText::new(value)))
                .collect()
        }
        Err(error) => {
            gdb.note(Note::Warning(format!("{error:#}")));
            follow.inspect(|_| not_followed("the probe cannot be installed"));
            Vec::new()
        }
    }
}

async fn is_shared(gdb: &Debugger, folder: &Path) -> bool {
    !gdb.target().remote || gdb.ask(OwnsFile { path: OsText::new(folder) }).await.is_ok_and(|is_owned| *is_owned)
}

async fn install(gdb: &Debugger, launch: &Launch) -> Result<PathBuf> {
    let path = if launch.invocation.is_remote() { install_behind_launcher(gdb).await } else { probe::install() };
    path.context("The probe that notes allocations and launches cannot be installed")
}

/// Only the first session on a machine sends the file.
async fn install_behind_launcher(gdb: &Debugger) -> Result<PathBuf> {
    let find = InstallProbe { script: probe::find_script() };
    let known = gdb.target().fresh(&find.clone().into()).and_then(|answer| answer.clone().ok());
    if let Some(answer) = known {
        return Ok(downcast(&find, &answer).path().into());
    }
    let path = match gdb.ask(find).await {
        Ok(path) => path,
        Err(_) => {
            let mut scripts = probe::install_scripts();
            let last = scripts.pop().unwrap_or_default();
            scripts.into_iter().for_each(|script| gdb.tell(RunShell { script }));
            gdb.ask(InstallProbe { script: last }).await?
        }
    };
    Ok(path.path().into())
}
