//! `wavebreak doctor`: prints one line for each check, and a remedy under each that did not pass.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use itertools::Itertools;

use super::config_options::ConfigOptions;
use super::target::DebuggerOptions;
use super::{Exit, print, selftest};
use crate::diagnosis::doctor::{Check, CheckResult, DebuggerFinding, DoctorEvidence};
use crate::gdb::{Debugger, Invocation, LiveSession};
use crate::journal::SessionInfo;
use crate::procedures::doctor::gather_evidence;
use crate::protocol::OsText;
use crate::report::doctor::{lines, subject};

/// A launcher may wait in a queue, and `rocminfo` for a busy GPU.
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Doctor {
    /// A program to check for device code and debug information. It is not run
    #[arg(value_hint = clap::ValueHint::ExecutablePath)]
    program: Option<OsString>,
    /// Also build and debug programs with known answers, and leave an archive for a bug report
    #[arg(long, conflicts_with_all = ["program", "launcher"])]
    selftest: bool,
    /// Let the self-test run kernels that never end. They can freeze a desktop that this GPU drives
    #[arg(long, requires = "selftest")]
    endless_kernels: bool,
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
        vec![Check::Debugger(DebuggerFinding::Fails { why: format!("{error:#}"), is_remote: invocation.is_remote() })]
    });
    let text = checks.iter().map(lines).join("");
    print(text.clone())?;
    let exit =
        if doctor.selftest { selftest::run(&invocation, &text, doctor.endless_kernels).await? } else { Exit::Well };
    let failed = checks.iter().filter(|check| check.result() == CheckResult::Failed).map(subject).join(", ");
    ensure!(failed.is_empty(), "these checks failed: {failed}");
    Ok(exit)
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
