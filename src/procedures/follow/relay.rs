//! Follows a job behind `--launcher` where the other side lacks our folder, as in a container.
//!
//! The job then announces itself in a folder of that side. A second run of the launcher starts a shell there, through
//! which that folder and ours are kept alike.

use std::process::Stdio;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use base64::Engine;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::gdb::Debugger;
use crate::journal::{Note, Unseen};
use crate::probe::far_folder;
use crate::probe::hold::{Follower, State};
use crate::protocol::*;

const POLL: Duration = Duration::from_millis(100);
const MAX_SILENCE: Duration = Duration::from_secs(15);
/// A second run of these would be a new job, and might wait in the queue.
const SCHEDULERS: [&str; 5] = ["srun", "salloc", "bsub", "qrsh", "flux"];

/// Returns when the root's debugger or the folder is gone. A program with no children costs no second launch.
pub async fn relay(root: Debugger, launcher: Vec<String>, follower: Weak<Follower>) {
    let has_forked = root.until(|target| target.has_forked).await.is_ok();
    let Some(folder) = follower.upgrade().filter(|_| has_forked).map(|it| it.folder().to_owned()) else { return };
    if !root.ask(OwnsFile { path: OsText::new(&folder) }).await.is_ok_and(|is_shared| !*is_shared) {
        return;
    }
    let far = far_folder::path(&folder);
    let failure = tokio::select! {
        relayed = keep_alike(&launcher, &far, &follower) => relayed.err(),
        _ = root.until(|_| false) => None,
    };
    if let Some(error) = failure {
        root.tell(RunShell { script: far_folder::remove_script(&far) });
        let why = format!("{error:#}; name a folder that both sides have with --shared-folder");
        root.note(Note::Unseen(Unseen::Children { why }));
    }
}

async fn keep_alike(launcher: &[String], far: &str, follower: &Weak<Follower>) -> Result<()> {
    let name = launcher[0].rsplit('/').next().unwrap_or_default();
    ensure!(!SCHEDULERS.contains(&name), "the debugger's machine lacks wavebreak's folder");
    let mut command = Command::new(&launcher[0]);
    command.args(&launcher[1..]).arg("sh").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    // SAFETY: `setsid` is safe between fork and exec. Without it, ssh could ask for a password on our screen.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    let mut shell = command.kill_on_drop(true).spawn().with_context(|| format!("cannot start `{name}` again"))?;
    let (mut input, output) = shell.stdin.take().zip(shell.stdout.take()).context("the shell has no pipes")?;
    let mut lines = BufReader::new(output).split(b'\n');

    let (mut count, mut replies) = (0, String::new());
    loop {
        count += 1;
        let exchange = async {
            let script = far_folder::exchange_script(far, count, &std::mem::take(&mut replies));
            input.write_all(script.as_bytes()).await.ok();
            while let Some(line) = lines.next_segment().await? {
                match Vec::from_iter(String::from_utf8_lossy(&line).split(' '))[..] {
                    ["wavebreak", "end"] => return Ok(()),
                    ["wavebreak", id, text] => {
                        replies += &follower.upgrade().map(|it| copy(&it, id, text)).unwrap_or_default()
                    }
                    _ => {}
                }
            }
            bail!("a second `{name}` ended, or led to another machine")
        };
        timeout(MAX_SILENCE, exchange).await.with_context(|| format!("a second `{name}` gave no answer"))??;
        sleep(POLL).await;
        if follower.strong_count() == 0 {
            return Ok(());
        }
    }
}

/// Copies one announcement to our folder, and gives the commands that take our reply back.
fn copy(follower: &Arc<Follower>, id: &str, text: &str) -> String {
    let text = base64::engine::general_purpose::STANDARD.decode(text).unwrap_or_default();
    match follower.copy_announcement(id, &text).ok().zip(follower.announcement(id)) {
        Some((reply, announcement)) if announcement.state == State::Held => far_folder::reply_script(id, &reply),
        Some(_) => far_folder::forget_script(id),
        None => String::new(),
    }
}
