//! `wavebreak doctor`: prints one line for each check, and a remedy under each that did not pass.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use itertools::Itertools;

use super::config_options::ConfigOptions;
use super::target::DebuggerOptions;
use super::{Exit, print};
use crate::diagnosis::doctor::{Check, CheckResult, DoctorEvidence};
use crate::gdb::{Debugger, Invocation, LiveSession};
use crate::journal::SessionInfo;
use crate::procedures::doctor::gather_evidence;
use crate::protocol::OsText;

/// A launcher may wait in a queue, and `rocminfo` for a busy GPU.
const TIMEOUT: Duration = Duration::from_secs(120);
const WIDTH: usize = 100;

#[derive(clap::Args)]
pub struct Doctor {
    /// A program to check for device code and debug information. It is not run
    #[arg(value_hint = clap::ValueHint::ExecutablePath)]
    program: Option<OsString>,
    #[command(flatten)]
    debugger: DebuggerOptions,
    #[command(flatten)]
    config: ConfigOptions,
}

/// A failed check is a fault of the set-up, and so an error.
pub async fn run(doctor: &Doctor) -> Result<Exit> {
    let invocation = doctor.debugger.invocation(&doctor.config.load()?.config)?;
    let live =
        LiveSession::open(tempfile::tempfile().context("cannot make a temporary file")?, SessionInfo::default())?;
    let evidence = gather(&live, &invocation, doctor.program.as_ref().map(OsText::new)).await;
    live.close().await;
    let checks = evidence.map(|evidence| evidence.checks()).unwrap_or_else(|error| {
        let remedy = match invocation.is_remote() {
            true => "Try the launcher by itself, and give the debugger's path on that machine with --gdb PATH.",
            false => "ROCgdb is ROCm's rocm-gdb package. Check that it starts by itself.",
        };
        vec![Check::new("debugger", CheckResult::Failed, format!("{error:#}")).remedy(remedy)]
    });
    print(checks.iter().map(lines).join(""))?;
    let failed =
        checks.iter().filter(|check| check.verdict == CheckResult::Failed).map(|check| check.subject).join(", ");
    ensure!(failed.is_empty(), "these checks failed: {failed}");
    Ok(Exit::Well)
}

async fn gather(live: &LiveSession, invocation: &Invocation, program: Option<OsText>) -> Result<DoctorEvidence> {
    let gdb = Debugger::spawn(live, invocation, |command| {
        // ROCm keeps rocminfo beside rocgdb, and neither need be on PATH.
        let folder = Path::new(&invocation.words[0]).parent().filter(|folder| *folder != Path::new(""));
        if let Some((folder, mut path)) = folder.zip(std::env::var_os("PATH")).filter(|_| !invocation.is_remote()) {
            path.extend([":".as_ref(), folder.as_os_str()]);
            command.env("PATH", path);
        }
    })?;
    let examined = tokio::time::timeout(TIMEOUT, gather_evidence(&gdb, program.as_ref())).await;
    examined.ok().with_context(|| format!("`{}` did not answer in {TIMEOUT:?}", invocation.name()))?
}

fn lines(check: &Check) -> String {
    let verdict = match check.verdict {
        CheckResult::Ok => "ok",
        CheckResult::Unknown => "unknown",
        CheckResult::Limited => "limited",
        CheckResult::Failed => "FAILED",
    };
    let head = format!("{verdict:8} {:15} ", check.subject);
    let indent = " ".repeat(head.len());
    let fill = |first: &str, text: &str| {
        let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(&indent);
        let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::fill(&text.replace(char::is_control, " "), options) + "\n"
    };
    fill(&head, &check.finding) + &check.remedy.as_ref().map(|remedy| fill(&indent, remedy)).unwrap_or_default()
}
