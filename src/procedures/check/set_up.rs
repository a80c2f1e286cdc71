//! Gets a debugger and its program ready for the checks, or says why they cannot be done.

use anyhow::{Result, ensure};
use tokio::task::spawn_local;

use crate::diagnosis::Advice;
use crate::gdb::Debugger;
use crate::journal::{CheckKind, CheckSettings, CheckStep, Finding, Note};
use crate::probe;
use crate::procedures::execution;
use crate::protocol::*;

/// Starts the task that takes the probe's stops.
pub fn start(gdb: &Debugger, settings: &std::sync::Arc<CheckSettings>) -> Result<()> {
    let Some(first) = settings.kinds.first() else { return Ok(()) };
    let name = gdb.target().command.clone();
    ensure!(
        gdb.target().capabilities().gpu,
        "--check {first} needs a debugger that sees the GPU, which `{name}` does not; use ROCgdb"
    );
    if let Some(kind) = settings.kinds.iter().find(|kind| !kind.guards_buffers()) {
        ensure!(!gdb.target().lacks_python, "--check {kind} needs a debugger with Python, which `{name}` lacks");
    }
    gdb.note(Note::Check(CheckStep::Asked(settings.clone())));
    spawn_local(super::serve(gdb.clone()));
    Ok(())
}

/// The settings with which a second run would get the line that a finding lacks.
pub fn for_second_run(settings: &CheckSettings, advice: &Advice, finding: &Finding) -> Option<CheckSettings> {
    let guarding = |kind| settings.kinds.iter().map(|&old| if old.guards_buffers() { kind } else { old }).collect();
    Some(match *advice {
        Advice::GuardStart => CheckSettings { kinds: guarding(CheckKind::MemoryBefore), ..settings.clone() },
        Advice::GuardEnd { alignment } => {
            CheckSettings { kinds: guarding(CheckKind::Memory), alignment, ..settings.clone() }
        }
        Advice::RerunSavingAll => CheckSettings { saves_all_at: finding.launch.as_ref()?.number, ..settings.clone() },
        _ => return None,
    })
}

/// Starts the program again with other settings.
pub async fn run_again(gdb: &Debugger, settings: &CheckSettings) -> Result<()> {
    let inferior = gdb.target().focus.inferior;
    execution::ready_to_run(gdb, inferior).await?;
    for (name, value) in environment(settings) {
        gdb.ask(SetVariable { inferior, name: name.to_string(), value: Some(value) }).await?;
    }
    gdb.note(Note::Check(CheckStep::Asked(settings.clone().into())));
    execution::run(gdb).await
}

/// The variables to add after the probe's own.
pub fn environment(settings: &CheckSettings) -> Vec<(OsText, OsText)> {
    if settings.kinds.is_empty() {
        return Vec::new();
    }
    let mut variables = vec![probe::check_variable(check_setting(
        CheckKind::ALL.map(|kind| settings.has(kind)),
        settings.alignment,
        settings.saves_all_at.unwrap_or(0),
    ))];
    if settings.guarding().is_some() {
        // Each of these packs buffers into larger blocks, inside which nothing can be guarded.
        let switches =
            ["HSA_DISABLE_FRAGMENT_ALLOCATOR", "PYTORCH_NO_CUDA_MEMORY_CACHING", "PYTORCH_NO_HIP_MEMORY_CACHING"];
        variables.extend(switches.map(|name| (name, "1".into())));
        variables.push(("HSA_SVM_GUARD_PAGES", probe::GUARD_PAGES.to_string()));
    }
    variables.into_iter().map(|(name, value)| (OsText::new(name), OsText::new(value))).collect()
}
