//! Starts GDB in a session of its own, and turns its three pipes into channels.

use std::io::{self, Read};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Result, anyhow};
use rustix::process::Signal;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;

use super::Invocation;

/// Forty times the list of a full GPU's waves. The rest of a longer line is dropped.
const MAX_LINE: usize = 128 << 20;
/// How much of such a line is kept: enough for its token, and to tell what it was.
const KEPT_START: usize = 200;
/// Lines are handed over in slices of this many, so that a key never waits behind a burst.
const SLICE: usize = 256;

pub struct Process {
    pub child: Child,
    pub lines: mpsc::Receiver<Vec<Vec<u8>>>,
}

pub fn spawn(invocation: &Invocation, customise: impl FnOnce(&mut Command)) -> Result<Process> {
    let words = invocation.command_line();
    let (output, output_end) = io::pipe()?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).stdin(Stdio::piped()).stdout(output_end).stderr(Stdio::piped());
    // SAFETY: these calls are single system calls, which are safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            // A background job starts with SIGINT ignored. GDB's Python would keep that, and nothing in it could be cancelled.
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            // Its own session keeps the terminal's signals from it. SIGTERM makes it kill or detach, even if we are killed.
            // This fails if `customise` gave it a process group instead, which does the same.
            rustix::process::setsid().ok();
            Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?)
        });
    }
    customise(&mut command);
    let child = command.spawn().map_err(|error| {
        let reason = if error.kind() == io::ErrorKind::NotFound && !words[0].contains('/') {
            "not on PATH".into()
        } else {
            error.to_string()
        };
        let (name, remedy) = match invocation {
            Invocation { is_fallback: true, .. } => ("rocgdb` or `gdb", "install ROCm or pass --gdb PATH"),
            _ if invocation.is_remote() => (&*words[0], "check --launcher"),
            _ => (&*words[0], "install ROCm or pass --gdb PATH"),
        };
        anyhow!("cannot start `{name}`: {reason}; {remedy}")
    })?;
    let (sender, lines) = mpsc::channel(16);
    std::thread::Builder::new().stack_size(128 << 10).spawn(move || read_lines(output, MAX_LINE, &sender))?;
    Ok(Process { child, lines })
}

pub fn describe(status: io::Result<ExitStatus>) -> String {
    status.map_or_else(|error| error.to_string(), |status| status.to_string())
}

fn read_lines(mut output: impl Read, longest: usize, slices: &mpsc::Sender<Vec<Vec<u8>>>) -> Option<()> {
    let mut buffer = vec![0; 64 << 10];
    let (mut line, mut is_cut) = (Vec::new(), false);
    let mut short_reads = 0u32;
    loop {
        let length = match output.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return slices.blocking_send(Vec::from_iter((!line.is_empty()).then_some(line))).ok(),
            Ok(length) => length,
        };
        let mut slice = Vec::new();
        let mut is_idle = false;
        for piece in bstr::ByteSlice::lines_with_terminator(&buffer[..length]) {
            let text = piece.strip_suffix(b"\n");
            let wanted = text.unwrap_or(piece);
            if !is_cut && line.len() + wanted.len() > longest {
                let notice =
                    format!(" [wavebreak: the rest is dropped; a line may have at most {} MiB]", longest >> 20);
                (line, is_cut) = ([&line[..KEPT_START.min(line.len())], notice.as_bytes()].concat(), true);
            } else if !is_cut {
                line.extend_from_slice(wanted);
            }
            is_cut &= text.is_none();
            is_idle = text.is_some() && (line.starts_with(b"(gdb)") || line.starts_with(b"*stopped"));
            if text.is_some() {
                slice.push(std::mem::take(&mut line));
            }
            if slice.len() == SLICE {
                slices.blocking_send(std::mem::take(&mut slice)).ok()?;
            }
        }
        if !slice.is_empty() {
            slices.blocking_send(slice).ok()?;
        }
        short_reads = if is_idle { 0 } else { short_reads.saturating_add(1) };
        if length < 4096 {
            std::thread::sleep(pause_after(short_reads));
        }
    }
}

/// GDB writes each record of a burst separately, and waking up for each one slows GDB down. A step has only a few.
fn pause_after(short_reads: u32) -> Duration {
    Duration::from_micros(match short_reads {
        0..8 => 0,
        8..64 => 100,
        _ => 1000,
    })
}

#[cfg(test)]
mod tests;
