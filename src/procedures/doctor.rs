//! Gathers `wavebreak doctor`'s evidence. All of it comes through the debugger, so it is of the debugger's machine.
//!
//! The user's program is read, never run.

use anyhow::{Context as _, Result};

use super::launch::explain;
use crate::diagnosis::doctor::{BuildInfo, DeviceCode, DoctorEvidence, Program, WhyUnread};
use crate::gdb::Debugger;
use crate::protocol::*;

const TRIAL_PROGRAM: &str = "/bin/sh";
/// The most device code that is read. It passes through MI as text.
const MAX_BYTES: u64 = 64 << 20;
const CHUNK: u64 = 1 << 20;

pub async fn gather_evidence(gdb: &Debugger, program: Option<&OsText>) -> Result<DoctorEvidence> {
    gdb.tell(ProtectPipes);
    gdb.tell(Configure { non_stop: false });
    let probed = gdb
        .ask(DetectCapabilities)
        .await
        .context("it does not answer as GDB does")
        .map_err(|error| explain(gdb, error))?;
    let mut evidence = DoctorEvidence {
        command: gdb.target().command.clone(),
        lacks_python: gdb.target().lacks_python,
        probed: DebuggerInfo::clone(&probed),
        machine: gdb.ask(DescribeMachine).await.ok().map(|machine| Machine::clone(&machine)),
        ..DoctorEvidence::default()
    };
    if let Some(path) = program {
        let contents = read_program(gdb, path).await.map_err(|unavailable| unavailable.to_string());
        evidence.program = Some(Program { name: path.file_name().into(), contents });
    }
    // A program inherits the debugger's environment.
    if let Some(pid) = probed.pid {
        evidence.xnack =
            gdb.ask(DetectXnack { inferior: InferiorId::FIRST, pid }).await.as_deref().cloned().unwrap_or_default();
    }
    if let Err(unavailable) = try_a_process(gdb, &mut evidence).await {
        evidence.cannot_start = Some(unavailable.to_string());
    }
    evidence.warnings = gdb.target().warnings.clone();
    if gdb.target().has_ended() {
        return Err(explain(gdb, Unavailable::Ended.into()));
    }
    Ok(evidence)
}

/// GPUs are listed, and precise memory is granted, only for a process. This one runs no instruction of its own.
async fn try_a_process(gdb: &Debugger, evidence: &mut DoctorEvidence) -> Fact<()> {
    let inferior = InferiorId::FIRST;
    gdb.ask(LoadProgram { inferior, path: OsText::new(TRIAL_PROGRAM) }).await?;
    gdb.ask(Console { lines: vec!["starti".into()], read_only: true }).await?;
    gdb.until(|target| target.raw_stops > 0).await?;
    if evidence.probed.can.topology {
        evidence.agents = gdb.ask(Topology).await.map(|devices| devices.agents.clone()).unwrap_or_default();
    }
    if evidence.probed.can.gpu && gdb.ask(Set::precise_memory(inferior, true)).await.is_ok() {
        evidence.precision = gdb.ask(PreciseMemory { inferior }).await.ok().map(|precision| *precision);
    }
    Ok(())
}

async fn read_program(gdb: &Debugger, path: &OsText) -> Fact<BuildInfo> {
    gdb.ask(LoadProgram { inferior: InferiorId::FIRST, path: path.clone() }).await?;
    let has_host_lines = gdb.ask(MainSource).await.is_ok();
    let sections = gdb.ask(Sections).await?;
    let section = |wanted| sections.iter().find(|(name, _)| name == wanted).map(|(_, range)| range.clone());
    let Some(bundles) = section(".hip_fatbin") else {
        let unread = section(".llvm.offloading").map(|_| WhyUnread::OffloadImages);
        return Ok(BuildInfo { has_host_lines, device: DeviceCode { objects: Vec::new(), unread } });
    };
    let size = bundles.end.saturating_sub(bundles.start);
    let mut bytes = Vec::new();
    for offset in (0..size.min(MAX_BYTES)).step_by(CHUNK as usize) {
        let (start, length) = (Pointer::global(bundles.start + offset), CHUNK.min(size - offset));
        bytes.extend_from_slice(gdb.ask(ReadBytes { context: None, start, length, keep: false }).await?.from(0));
    }
    let mut device = DeviceCode::read(&bytes);
    if (bytes.len() as u64) < size {
        device.unread = Some(WhyUnread::TooLarge);
    }
    Ok(BuildInfo { has_host_lines, device })
}
