//! The options of `--check`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use itertools::Itertools;

use crate::journal::{CheckKind, CheckSettings};
use crate::procedures::{Debuggee, Launch};

/// What vector loads assume.
const USUAL_ALIGNMENT: u64 = 16;

#[derive(Args)]
pub struct CheckOptions {
    /// Find bugs that do not fault: memory, memory-before, nan, inf, lds, or all for memory,nan,lds
    #[arg(long, help_heading = "Checks", value_name = "KIND[,KIND]", value_delimiter = ',', value_parser = kinds)]
    check: Vec<Kinds>,
    /// Check only the kernels whose names hold this text, in which * stands for anything
    #[arg(long, help_heading = "Checks", value_name = "PATTERN", requires = "check")]
    kernel: Vec<String>,
    /// Align guarded buffers to this many bytes. An overrun within the alignment gets no line [default: 16]
    #[arg(long, help_heading = "Checks", value_name = "BYTES", requires = "check", value_parser = alignment)]
    check_alignment: Option<u64>,
    /// Go on past a NaN or an infinity that is stored in this buffer, or made at this line
    #[arg(long, help_heading = "Checks", value_name = "BUFFER|FILE:LINE", requires = "check")]
    check_ignore: Vec<String>,
}

#[derive(Clone)]
struct Kinds(Vec<CheckKind>);

impl CheckOptions {
    /// Refuses what cannot be checked, as far as the command line shows it.
    pub fn add_to(&self, launch: Launch) -> Result<Launch> {
        let settings = CheckSettings {
            kinds: self.check.iter().flat_map(|kinds| kinds.0.clone()).sorted().dedup().collect(),
            kernels: self.kernel.clone(),
            alignment: self.check_alignment.unwrap_or(USUAL_ALIGNMENT),
            ignored: self.check_ignore.clone(),
            saves_all_at: None,
        };
        if settings.kinds.is_empty() {
            return Ok(launch);
        }
        ensure!(
            launch.subject == Debuggee::Program && launch.program.is_some(),
            "--check needs a program to start: it cannot check a process that already runs, or a core file"
        );
        ensure!(launch.track_allocations, "--check needs the probe's tables, so leave --track-allocations on");
        ensure!(
            !(settings.has(CheckKind::Memory) && settings.has(CheckKind::MemoryBefore)),
            "--check memory puts a buffer's end against a guard, and memory-before its start, so they need a run each"
        );
        if let Some(kind) = settings.kinds.iter().find(|kind| !kind.guards_buffers()) {
            ensure!(
                !launch.non_stop,
                "--check {kind} holds all other waves while it steps one, so it cannot be --non-stop"
            );
        }
        ensure!(
            settings.ignored.is_empty() || settings.scanning().is_some(),
            "--check-ignore applies to --check nan and --check inf"
        );
        ensure!(
            self.check_alignment.is_none() || settings.has(CheckKind::Memory),
            "--check-alignment applies to --check memory"
        );
        Ok(Launch { checks: Arc::new(settings), ..launch })
    }

    /// An access that hits a guard is to get its line and its lanes.
    pub fn wants_precise_memory(&self) -> bool {
        self.check.iter().flat_map(|kinds| &kinds.0).any(|kind| kind.guards_buffers())
    }

    pub fn is_empty(&self) -> bool {
        self.check.is_empty()
    }
}

fn kinds(name: &str) -> Result<Kinds, String> {
    let name = name.trim().to_ascii_lowercase();
    if name == "all" {
        return Ok(Kinds(vec![CheckKind::Memory, CheckKind::Nan, CheckKind::Lds]));
    }
    let kind = CheckKind::ALL.into_iter().find(|kind| kind.name() == name);
    kind.map(|kind| Kinds(vec![kind]))
        .ok_or_else(|| format!("the kinds are {} and all", CheckKind::ALL.iter().join(", ")))
}

fn alignment(text: &str) -> Result<u64, &'static str> {
    let bytes = text.parse().ok().filter(|bytes: &u64| bytes.is_power_of_two() && *bytes <= 4096);
    bytes.ok_or("it must be a power of two, from 1 to 4096")
}
