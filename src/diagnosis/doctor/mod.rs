//! `wavebreak doctor`'s verdicts. A check fails only on evidence, and then says what to do.

mod device_code;

use itertools::Itertools;

use device_code::CodeObject;
pub use device_code::DeviceCode;

use super::words::on_or_off;
use crate::isa::Architecture;
use crate::protocol::*;

const CONTAINER: &str = "In a container, pass --device=/dev/kfd --device=/dev/dri.";

#[derive(Clone, Debug, Default)]
pub struct DoctorEvidence {
    pub command: String,
    pub probed: DebuggerInfo,
    pub machine: Option<Machine>,
    /// Why a trial process could not be started under the debugger.
    pub cannot_start: Option<String>,
    /// What the debugger lists for the trial process.
    pub agents: Vec<Agent>,
    /// What the debugger warned of meanwhile.
    pub warnings: Vec<String>,
    pub precision: Option<PreciseMemoryState>,
    pub xnack: XnackEvidence,
    pub program: Option<Program>,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub name: String,
    /// GDB's message, if it cannot load the file.
    pub contents: Result<BuildInfo, String>,
}

#[derive(Clone, Debug, Default)]
pub struct BuildInfo {
    pub has_host_lines: bool,
    pub device: DeviceCode,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub subject: &'static str,
    pub verdict: CheckResult,
    pub finding: String,
    pub remedy: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckResult {
    Ok,
    Unknown,
    /// Debugging works, with less.
    Limited,
    Failed,
}

impl Check {
    pub fn new(subject: &'static str, verdict: CheckResult, finding: impl Into<String>) -> Self {
        Self { subject, verdict, finding: finding.into(), remedy: None }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}

impl DoctorEvidence {
    pub fn checks(&self) -> Vec<Check> {
        let mut checks = vec![
            Check::new("debugger", CheckResult::Ok, format!("{}: {}", self.command, self.probed.version)),
            self.abilities(),
            self.gpus(),
            self.device_files(),
            self.ptrace(),
            self.precise_memory(),
            self.xnack_mode(),
        ];
        checks.extend(self.program.iter().flat_map(|program| self.program_checks(program)));
        checks
    }

    /// Of the GPUs that can be debugged, as the debugger lists them or else as `rocminfo` does.
    fn architectures(&self) -> Vec<&str> {
        let listed = self.agents.iter().filter(|agent| agent.supported).map(|agent| &*agent.architecture);
        let reported = self.xnack.distinct_gpus().filter(|_| self.agents.is_empty()).map(|gpu| &*gpu.architecture);
        listed.chain(reported).unique().collect()
    }

    fn abilities(&self) -> Check {
        let check = |verdict, finding: &str| Check::new("abilities", verdict, finding);
        let remedy = "Install ROCgdb, which is ROCm's rocm-gdb package, or name it with --gdb PATH.";
        match self.probed.can {
            Capabilities { gpu: false, .. } => {
                check(CheckResult::Failed, "this GDB has no AMD GPU support, so it debugs host code only")
                    .remedy(remedy)
            }
            Capabilities { lanes: false, .. } => {
                check(CheckResult::Limited, "waves and registers, but no lanes, address spaces or dispatches")
                    .remedy(remedy)
            }
            Capabilities { topology, hip_errors, .. } => {
                let more = [topology.then_some(", dispatches"), hip_errors.then_some(", catching HIP errors")];
                check(CheckResult::Ok, &format!("waves, lanes, address spaces{}", more.iter().flatten().join("")))
            }
        }
    }

    fn gpus(&self) -> Check {
        let check = |verdict, finding: String| Check::new("GPUs", verdict, finding);
        let counted = |names: Vec<String>| {
            names.iter().sorted().dedup_with_count().map(|(count, name)| format!("{count} × {name}")).join(", ")
        };
        let named = |supported| {
            let agents = self.agents.iter().filter(|agent| agent.supported == supported);
            counted(agents.map(|agent| format!("{} ({})", agent.architecture, agent.name)).collect())
        };
        let filters = self.machine.iter().flat_map(|machine| &machine.filters).join(" and ");
        let seen_with =
            if filters.is_empty() { String::new() } else { format!("; programs see only what {filters} allows") };
        let reported = counted(self.xnack.distinct_gpus().map(|gpu| gpu.architecture.clone()).collect());
        let (usable, unusable) = (named(true), named(false));
        if let Some(warning) = self.warnings.iter().find(|warning| warning.starts_with(ConsoleEvent::GPU_IS_OFF)) {
            return check(CheckResult::Failed, warning.clone()).remedy(
                "End any other debugger on this GPU, and use an amdgpu driver and a rocgdb of one ROCm release.",
            );
        }
        match (usable.is_empty(), unusable.is_empty()) {
            (false, true) => check(CheckResult::Ok, usable + &seen_with),
            (false, false) => {
                check(CheckResult::Limited, format!("{usable}; the debugger does not support {unusable}"))
                    .remedy("Keep the program off that one with ROCR_VISIBLE_DEVICES.")
            }
            (true, false) => check(CheckResult::Failed, format!("the debugger does not support {unusable}"))
                .remedy("Use a ROCm release that lists this GPU, with its driver and firmware."),
            _ if !reported.is_empty() => check(CheckResult::Ok, format!("{reported}, by rocminfo{seen_with}")),
            _ if !filters.is_empty() => {
                check(CheckResult::Unknown, format!("none is listed, and {filters} may hide them"))
                    .remedy("Unset that, and check again.")
            }
            _ if self.machine.as_ref().is_some_and(|machine| machine.kfd != DeviceFile::Usable) => {
                check(CheckResult::Failed, "neither the debugger nor rocminfo lists one".into()).remedy(
                    "Run on a machine with an AMD GPU; from a login node, add --launcher \"srun -N1\" or the like.",
                )
            }
            _ => check(CheckResult::Unknown, "neither the debugger nor rocminfo lists one".into())
                .remedy("Run rocminfo, which says why; or stop a program in a kernel and type `info agents`."),
        }
    }

    fn device_files(&self) -> Check {
        let check = |verdict, finding: &str| Check::new("/dev/kfd", verdict, finding);
        let Some(Machine { kfd, render, .. }) = &self.machine else {
            return check(CheckResult::Unknown, "the debugger could not run a shell to look");
        };
        let (name, file) = if *kfd == DeviceFile::Usable { ("/dev/dri/renderD*", render) } else { ("/dev/kfd", kfd) };
        match file {
            DeviceFile::Usable => check(CheckResult::Ok, "readable and writable, and so is a render node"),
            // As under an emulator.
            _ if self.xnack.distinct_gpus().next().is_some()
                || (!self.agents.is_empty() && *file == DeviceFile::Missing) =>
            {
                check(CheckResult::Ok, &format!("{name} cannot be opened, but the GPUs are reached without it"))
            }
            DeviceFile::Missing => check(CheckResult::Failed, &format!("{name} does not exist"))
                .remedy(format!("Load the driver: sudo modprobe amdgpu. {CONTAINER}")),
            DeviceFile::Denied { group } => check(CheckResult::Failed, &format!("no permission to use {name}"))
                .remedy(format!("Join its group and log in again: sudo usermod -aG {group} $USER. {CONTAINER}")),
        }
    }

    fn ptrace(&self) -> Check {
        let check = |verdict, finding: &str| Check::new("ptrace", verdict, finding);
        let scope = self.machine.as_ref().map(|machine| (machine.ptrace_scope.unwrap_or(0), machine.may_trace_any));
        match (&self.cannot_start, scope) {
            (Some(_), Some((3, _))) => {
                check(CheckResult::Failed, "kernel.yama.ptrace_scope is 3, which forbids all debugging")
                    .remedy("Have it set to 0 or 1 in /etc/sysctl.d, and reboot.")
            }
            (Some(_), Some((2, false))) => {
                check(CheckResult::Failed, "kernel.yama.ptrace_scope is 2, so only root may debug")
                    .remedy("sudo sysctl kernel.yama.ptrace_scope=1")
            }
            (Some(why), _) => check(CheckResult::Failed, &format!("the debugger cannot start /bin/sh: {why}")).remedy(
                "Check that $SHELL works. In a container, pass --cap-add=SYS_PTRACE --security-opt seccomp=unconfined.",
            ),
            (None, Some((1.., false))) => {
                check(CheckResult::Limited, "programs can be started, but -p cannot attach to one")
                    .remedy("To attach: sudo sysctl kernel.yama.ptrace_scope=0")
            }
            (None, Some(_)) => {
                check(CheckResult::Ok, "a trial process ran under the debugger, and Yama does not limit -p")
            }
            (None, None) => check(CheckResult::Ok, "a trial process ran under the debugger"),
        }
    }

    fn precise_memory(&self) -> Check {
        let check = |verdict, finding: &str| Check::new("precise memory", verdict, finding);
        let remedy = "A fault stops late, so wavebreak ranks the accesses that may have caused it.";
        let architectures = self.architectures();
        let lacking =
            architectures.iter().filter(|architecture| !Architecture::of(architecture).has_precise_memory).join(", ");
        match self.precision {
            _ if architectures.is_empty() => check(CheckResult::Unknown, "there is no GPU to ask"),
            None => check(CheckResult::Unknown, "the debugger could not be asked"),
            Some(PreciseMemoryState { in_effect: false, .. }) => {
                check(CheckResult::Limited, "the debugger could not switch it on").remedy(remedy)
            }
            Some(_) if !self.agents.is_empty() => {
                check(CheckResult::Ok, "available: --precise-memory makes faults exact")
            }
            // With no agent listed, there was nobody to refuse.
            Some(_) if lacking.is_empty() => {
                check(CheckResult::Ok, "likely available: --precise-memory makes faults exact")
            }
            Some(_) => check(CheckResult::Unknown, &format!("likely not available on {lacking}")).remedy(remedy),
        }
    }

    fn xnack_mode(&self) -> Check {
        let check = |verdict, finding: String| Check::new("XNACK", verdict, finding);
        let modes = self.architectures().into_iter().map(|name| Some((name, self.xnack.mode(name, None)?)));
        match modes.collect::<Option<Vec<_>>>().as_deref() {
            Some([]) => check(CheckResult::Unknown, "there is no GPU to ask".into()),
            Some(modes) => check(
                CheckResult::Ok,
                modes.iter().map(|(name, on)| format!("{} for {name}", on_or_off(*on))).join(", "),
            ),
            None => check(
                CheckResult::Unknown,
                "rocminfo does not tell, so a fault may be either of two instructions".into(),
            )
            .remedy("Put rocminfo on PATH, or choose the mode with --xnack on or --xnack off."),
        }
    }

    fn program_checks(&self, Program { name, contents }: &Program) -> Vec<Check> {
        let built = match contents {
            Ok(built) => built,
            Err(why) => {
                let remedy = "Name the executable itself, by its path on the debugger's machine.";
                return vec![Check::new("program", CheckResult::Failed, why).remedy(remedy)];
            }
        };
        let host = if built.has_host_lines {
            Check::new("program", CheckResult::Ok, format!("{name} has debug information for its host code"))
        } else {
            Check::new(
                "program",
                CheckResult::Limited,
                format!("{name} has no debug information for its main function"),
            )
            .remedy("Build it with -g, and do not strip it.")
        };
        [host, self.device_code(&built.device)].into_iter().chain(self.device_lines(&built.device)).collect()
    }

    fn device_code(&self, code: &DeviceCode) -> Check {
        let check = |verdict, finding: String| Check::new("device code", verdict, finding);
        let targets = code.objects.iter().map(|object| &object.target).unique().join(", ");
        let runs_on = |gpu: &&str| {
            let mode = self.xnack.mode(gpu, None);
            let agrees = |object: &CodeObject| object.xnack().zip(mode).is_none_or(|(built, mode)| built == mode);
            code.objects.iter().any(|object| object.runs_on(gpu) && agrees(object))
        };
        let (served, unserved): (Vec<_>, Vec<_>) = self.architectures().into_iter().partition(runs_on);
        let options = unserved.iter().map(|gpu| format!("--offload-arch={gpu}")).join(" ");
        let other_mode =
            unserved.iter().find_map(|gpu| code.objects.iter().find(|object| object.runs_on(gpu))?.xnack());
        let verdict = if served.is_empty() { CheckResult::Failed } else { CheckResult::Limited };
        match (code.unread, other_mode) {
            _ if unserved.is_empty() && !served.is_empty() => check(CheckResult::Ok, format!("built for {targets}")),
            (Some(why), _) => check(CheckResult::Unknown, format!("there is some, but {why}"))
                .remedy("`llvm-objdump --offloading PROGRAM` lists it."),
            _ if code.objects.is_empty() => {
                check(CheckResult::Unknown, "none in this file; a library may bring it".into())
                    .remedy("If the kernels are in a library, give that to wavebreak doctor.")
            }
            _ if unserved.is_empty() => {
                check(CheckResult::Unknown, format!("built for {targets}; no GPU is known to compare"))
            }
            (_, Some(on)) => check(verdict, format!("built for {targets}, but XNACK is {}", on_or_off(!on)))
                .remedy(format!("Run with --xnack {}, or build with {options}", on_or_off(on))),
            _ => check(verdict, format!("built for {targets}, not for {}", unserved.join(", ")))
                .remedy(format!("Build with {options}")),
        }
    }

    fn device_lines(&self, code: &DeviceCode) -> Option<Check> {
        let check = |verdict, finding: &str| Check::new("device lines", verdict, finding);
        let gpus = self.architectures();
        let is_relevant = |object: &&CodeObject| gpus.is_empty() || gpus.iter().any(|gpu| object.runs_on(gpu));
        let known = code.objects.iter().filter(is_relevant).map(|object| object.has_debug_info).collect_vec();
        let remedy = "Compile the kernels with -g, and with -O0 for dependable variables.";
        let count = |wanted| known.iter().filter(|has| **has == Some(wanted)).count();
        Some(match (count(true), count(false)) {
            _ if known.is_empty() => return None,
            (0, 0) => check(CheckResult::Unknown, "the code is compiled only when it loads"),
            (_, 0) => check(CheckResult::Ok, "the device code has debug information"),
            (0, _) if code.unread.is_none() => check(
                CheckResult::Failed,
                "the device code has no debug information, so kernels have no lines or variables",
            )
            .remedy(remedy),
            (with, without) => check(
                CheckResult::Limited,
                &format!("{without} of {} code objects have no debug information", with + without),
            )
            .remedy(remedy),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn agent(architecture: &str, supported: bool) -> Agent {
        let (architecture, name) = (architecture.into(), "Radeon".into());
        Agent { inferior: InferiorId::FIRST, number: 1, supported, architecture, name, location: String::new() }
    }

    fn workstation() -> DoctorEvidence {
        let can = Capabilities { gpu: true, lanes: true, topology: true, hip_errors: false };
        let machine = Machine { kfd: DeviceFile::Usable, render: DeviceFile::Usable, ..Machine::default() };
        DoctorEvidence {
            probed: DebuggerInfo { can, ..DebuggerInfo::default() },
            machine: Some(machine),
            agents: vec![agent("gfx1100", true)],
            ..DoctorEvidence::default()
        }
    }

    #[track_caller]
    fn check(change: impl FnOnce(&mut DoctorEvidence), subject: &str, verdict: CheckResult, text: &str) {
        let mut evidence = workstation();
        change(&mut evidence);
        let checks = evidence.checks();
        let check = checks.iter().find(|check| check.subject == subject).unwrap();
        assert!(check.verdict == verdict && format!("{check:?}").contains(text), "{check:?}");
        assert!(checks.iter().all(|check| check.verdict != CheckResult::Failed || check.remedy.is_some()));
        assert!(
            verdict == CheckResult::Failed || checks.iter().all(|check| check.verdict != CheckResult::Failed),
            "{checks:?}"
        );
    }

    fn machine(evidence: &mut DoctorEvidence) -> &mut Machine {
        evidence.machine.as_mut().unwrap()
    }

    #[test]
    fn fails_on_evidence_with_a_remedy() {
        let denied = DeviceFile::Denied { group: "render".into() };
        check(|it| machine(it).render = denied, "/dev/kfd", CheckResult::Failed, "usermod -aG render");
        check(|it| it.agents[0].supported = false, "GPUs", CheckResult::Failed, "does not support 1 × gfx1100");
        check(|it| it.warnings.push("GPU debugging is off: busy".into()), "GPUs", CheckResult::Failed, "busy");
        check(|it| it.cannot_start = Some("ptrace: not permitted".into()), "ptrace", CheckResult::Failed, "SYS_PTRACE");
    }

    #[test]
    fn raises_no_alarm_while_a_gpu_can_be_debugged() {
        check(|it| machine(it).kfd = DeviceFile::Missing, "/dev/kfd", CheckResult::Ok, "without it");
        check(|it| it.agents.push(agent("gfx1036", false)), "GPUs", CheckResult::Limited, "ROCR_VISIBLE_DEVICES");
        check(|it| machine(it).ptrace_scope = Some(1), "ptrace", CheckResult::Limited, "cannot attach");
        let refused = PreciseMemoryState { asked: true, in_effect: false };
        check(|it| it.precision = Some(refused), "precise memory", CheckResult::Limited, "stops late");
    }

    #[test]
    fn what_it_cannot_know_is_no_failure() {
        check(|it| it.machine = None, "/dev/kfd", CheckResult::Unknown, "shell");
        check(|it| it.agents.clear(), "GPUs", CheckResult::Unknown, "info agents");
        check(|_| {}, "XNACK", CheckResult::Unknown, "--xnack");
        let other = CodeObject { target: "gfx942".into(), has_debug_info: Some(false) };
        let built =
            BuildInfo { has_host_lines: true, device: DeviceCode { objects: vec![other], unread: Some("zlib") } };
        let program = Program { name: "app".into(), contents: Ok(built) };
        check(|it| it.program = Some(program), "device code", CheckResult::Unknown, "zlib");
    }
}
