//! The shell's side of a folder for announcements on a machine that lacks wavebreak's own. [`super::hold`] describes
//! its files. Each script is POSIX, and what is put into one is a number, an id, or a path that needs no quotes.

use std::path::Path;

use super::hold::Timeouts;
use super::hold_protocol::{ANNOUNCEMENT_SUFFIX, REPLY_SUFFIX};

/// It has the random name of our own folder.
pub fn path(own: &Path) -> String {
    format!("/tmp/{}", own.file_name().unwrap_or_default().display())
}

/// For GDB's `shell`. It prints `folder: made`, and removes the folder when that GDB has ended.
pub fn make_script(folder: &str) -> String {
    let remove = format!("while kill -0 $PPID; do sleep 1; done; {}", remove_script(folder));
    let make = format!("mkdir {folder} && ( ({remove}) >/dev/null 2>&1 &)");
    let is_ours = format!("[ ! -L {folder} ] && [ -O {folder} ]");
    format!("umask 077; {is_ours} || {{ {make}; }} && cd {folder} && {} && echo folder: made", beat(0))
}

/// Every process that waits there then runs on.
pub fn remove_script(folder: &str) -> String {
    format!("rm -rf {folder}")
}

/// Shows a sign of life and runs `replies`. Then it prints `wavebreak ID BASE64` for each announcement, and
/// `wavebreak end`. The shell ends if the folder is not there.
pub fn exchange_script(folder: &str, count: u64, replies: &str) -> String {
    let print = format!(r#"echo wavebreak "${{file%{ANNOUNCEMENT_SUFFIX}}}" "$(base64 <"$file" | tr -d '\n')""#);
    let list = format!(r#"for file in *{ANNOUNCEMENT_SUFFIX}; do [ -f "$file" ] && {print}; done"#);
    format!("umask 077; cd {folder} && [ -O . ] || exit; {}; {replies} {list}; echo wavebreak end\n", beat(count))
}

/// `reply` is one field, without its zero byte.
pub fn reply_script(id: &str, reply: &str) -> String {
    if reply.is_empty() { String::new() } else { format!(r"printf '{reply}\000' >{id}{REPLY_SUFFIX};") }
}

pub fn forget_script(id: &str) -> String {
    format!("rm -f {id}{ANNOUNCEMENT_SUFFIX} {id}{REPLY_SUFFIX};")
}

/// It writes in place, so that a process never reads an empty file.
fn beat(count: u64) -> String {
    let Timeouts { silence, hold } = Timeouts::default();
    let (silence, hold) = (silence.as_millis(), hold.as_millis());
    format!(r"printf 'count={count:012}\000silence_ms={silence}\000hold_ms={hold}\000' 1<>heartbeat")
}
