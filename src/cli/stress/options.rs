//! The options of `wavebreak stress`, and their checks.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};

use crate::cli::unattended::{GpuLockOptions, seconds};
use crate::journal::{Order, Spawn, StressPlan};
use crate::procedures::launch::gcn_run;
use crate::procedures::stress::StressSettings;
use crate::procedures::{Debuggee, Launch};

#[derive(Args)]
#[command(next_help_heading = "The test")]
pub struct TestOptions {
    /// How many inferiors
    #[arg(short = 'n', long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u16).range(1..))]
    inferiors: u16,
    /// Where each must stop: a kernel, FILE:LINE or a host function [default: the program's only kernel]
    #[arg(long, value_name = "LOCATION")]
    kernel: Option<String>,
    /// Run rounds of N/2, N and 2N
    #[arg(long)]
    sweep: bool,
    /// Run each round K times, to find flaky failures and latency percentiles
    #[arg(long, value_name = "K", default_value_t = 1, value_parser = value_parser!(u16).range(1..))]
    repeat: u16,
    /// Where the inferiors come from
    #[arg(long, value_enum, value_name = "HOW", default_value_t)]
    spawn: Spawn,
    /// [default: overlapped, or serial with a GDB that is slow at that]
    #[arg(long, value_enum)]
    order: Option<Order>,
    /// The GPU for all, by index or UUID [default: the first in ROCR_VISIBLE_DEVICES, else 0]
    #[arg(long, value_name = "D", value_parser = device)]
    device: Option<String>,
    /// Deal the inferiors round the GPUs
    #[arg(long, conflicts_with = "device")]
    spread: bool,
    /// Keep the breakpoint in, and require exactly N wave hits from each inferior
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    expect_hits: Option<u64>,
    /// Pause once all are stopped in the kernel
    #[arg(long)]
    hold: bool,
    /// How long a round may go with no inferior advancing [default: 30 + 2N]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
}

#[derive(Args)]
pub struct ReportOptions {
    /// Print the report as JSON, and nothing else on standard output
    #[arg(long, help_heading = "Reports")]
    pub json: bool,
    /// Write JUnit XML, with a test case for each inferior
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    pub junit: Option<PathBuf>,
    /// Put the summary, the JSON report and the recording in this folder
    #[arg(long, value_name = "DIR", help_heading = "Reports")]
    pub out: Option<PathBuf>,
}

impl TestOptions {
    pub fn settings(&self, launch: Launch, sharing: &GpuLockOptions, has_screen: bool) -> Result<StressSettings> {
        ensure!(launch.subject == Debuggee::Program, "stress starts its own processes, so it takes no -p or --core");
        ensure!(
            launch.follow.node_launcher.is_none() && launch.follow.shared_folder.is_none(),
            "stress follows no job, so it takes no --node-launcher or --shared-folder"
        );
        ensure!(launch.program.is_some(), "stress needs a program: wavebreak stress [OPTIONS] PROGRAM [ARGS…]");
        ensure!(
            !self.spread || self.spawn != Spawn::Fork,
            "--spread cannot go with --spawn fork: children inherit their parent's GPU"
        );
        ensure!(
            !self.sweep || self.spawn != Spawn::Fork,
            "--sweep cannot go with --spawn fork: the program decides how many children it has"
        );
        let count = usize::from(self.inferiors);
        let sizes = if self.sweep { vec![count / 2, count, count * 2] } else { vec![count] };
        let rounds = sizes.into_iter().filter(|&size| size > 0).flat_map(|size| vec![size; self.repeat.into()]);
        let settings = StressSettings {
            plan: StressPlan {
                rounds: rounds.collect(),
                spawn: self.spawn,
                expect_hits: self.expect_hits,
                hold: self.hold,
            },
            is_device_program: gcn_run::is_behind_runner(&launch),
            launch: Launch { non_stop: true, ..launch },
            sharing: sharing.settings(),
            kernel: self.kernel.clone(),
            device: self.device.clone(),
            spread: self.spread,
            order: self.order,
            timeout: self.timeout,
            keep_failures: has_screen,
        };
        settings.check_limits()?;
        Ok(settings)
    }
}

fn device(text: &str) -> Result<String, &'static str> {
    let is_one =
        !text.is_empty() && text.chars().all(|character| character.is_ascii_alphanumeric() || character == '-');
    is_one.then(|| text.into()).ok_or("expected one GPU's index or UUID; --spread uses several")
}
