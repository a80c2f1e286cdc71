//! `wavebreak doctor`'s checks. A check fails only on evidence: what cannot be found out is unknown.

mod check;
mod device_code;
pub mod selftest;

use itertools::Itertools;

pub use check::*;
pub use device_code::{CodeObject, DeviceCode, WhyUnread};

use crate::isa::Architecture;
use crate::protocol::*;

#[derive(Clone, Debug, Default)]
pub struct DoctorEvidence {
    pub command: String,
    pub lacks_python: bool,
    pub probed: DebuggerInfo,
    pub machine: Option<Machine>,
    /// Why a trial process could not be started under the debugger.
    pub cannot_start: Option<String>,
    /// What the debugger lists for the trial process.
    pub agents: Vec<Agent>,
    /// What the debugger warned of meanwhile.
    pub warnings: Vec<Warning>,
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

impl DoctorEvidence {
    pub fn checks(&self) -> Vec<Check> {
        let (command, version) = (self.command.clone(), self.probed.version.to_string());
        let mut checks = vec![
            Check::Debugger(DebuggerFinding::Works { command, version }),
            Check::Abilities(self.abilities()),
            Check::Gpus(self.gpus()),
            Check::DeviceFiles(self.device_files()),
            Check::Ptrace(self.ptrace()),
            Check::PreciseMemory(self.precise_memory()),
            Check::Xnack(self.xnack_mode()),
        ];
        checks.extend(self.lacks_python.then_some(Check::NoPython));
        checks.extend(self.program.iter().flat_map(|program| self.program_checks(program)));
        checks
    }

    /// Of the GPUs that can be debugged, as the debugger lists them or else as `rocminfo` does.
    fn architectures(&self) -> Vec<String> {
        let listed = self.agents.iter().filter(|agent| agent.supported).map(|agent| &agent.architecture);
        let reported = self.xnack.distinct_gpus().filter(|_| self.agents.is_empty()).map(|gpu| &gpu.architecture);
        listed.chain(reported).unique().cloned().collect()
    }

    fn abilities(&self) -> AbilityFinding {
        match self.probed.can {
            Capabilities { gpu: false, .. } => AbilityFinding::HostOnly,
            Capabilities { lanes: false, .. } => AbilityFinding::NoLanes,
            Capabilities { topology, hip_errors, .. } => AbilityFinding::Lanes { dispatches: topology, hip_errors },
        }
    }

    fn gpus(&self) -> GpuFinding {
        if let Some(warning) = self.warnings.iter().find(|warning| matches!(warning, Warning::GpuDebuggingOff(_))) {
            return GpuFinding::DebuggingOff(warning.clone());
        }
        let listed = |supported| {
            let agents = self.agents.iter().filter(|agent| agent.supported == supported);
            agents
                .map(|agent| Gpu { architecture: agent.architecture.clone(), name: Some(agent.name.clone()) })
                .collect_vec()
        };
        let (supported, unsupported) = (listed(true), listed(false));
        let in_rocminfo = self
            .xnack
            .distinct_gpus()
            .map(|gpu| Gpu { architecture: gpu.architecture.clone(), name: None })
            .collect_vec();
        let filters = self.machine.iter().flat_map(|machine| &machine.filters).map(ToString::to_string).collect_vec();
        match (supported.is_empty(), unsupported.is_empty()) {
            (false, true) => GpuFinding::Supported { gpus: supported, filters },
            (false, false) => GpuFinding::SomeUnsupported { supported, unsupported },
            (true, false) => GpuFinding::Unsupported(unsupported),
            _ if !in_rocminfo.is_empty() => GpuFinding::OnlyInRocminfo { gpus: in_rocminfo, filters },
            _ if !filters.is_empty() => GpuFinding::MayBeHidden { filters },
            _ if self.machine.as_ref().is_some_and(|machine| machine.kfd != DeviceFile::Usable) => GpuFinding::NoDriver,
            _ => GpuFinding::NoneListed,
        }
    }

    fn device_files(&self) -> DeviceFileFinding {
        let Some(Machine { kfd, render, .. }) = &self.machine else { return DeviceFileFinding::NoShell };
        let (path, file) = if *kfd == DeviceFile::Usable { ("/dev/dri/renderD*", render) } else { ("/dev/kfd", kfd) };
        let has_gpus =
            self.xnack.distinct_gpus().next().is_some() || (!self.agents.is_empty() && *file == DeviceFile::Missing);
        match *file != DeviceFile::Usable && has_gpus {
            true => DeviceFileFinding::NotNeeded { path },
            false => DeviceFileFinding::Checked { path, file: file.clone() },
        }
    }

    fn ptrace(&self) -> PtraceFinding {
        let scope = self.machine.as_ref().map(|machine| (machine.ptrace_scope.unwrap_or(0), machine.may_trace_any));
        match (&self.cannot_start, scope) {
            (Some(_), Some((3, _))) => PtraceFinding::Forbidden,
            (Some(_), Some((2, false))) => PtraceFinding::OnlyRoot,
            (Some(why), _) => PtraceFinding::CannotStart(why.clone()),
            (None, Some((1.., false))) => PtraceFinding::CannotAttach,
            (None, Some(_)) => PtraceFinding::CanStartAndAttach,
            (None, None) => PtraceFinding::CanStart,
        }
    }

    fn precise_memory(&self) -> PreciseMemoryFinding {
        let architectures = self.architectures();
        let lacking =
            architectures.iter().filter(|name| !Architecture::of(name).has_precise_memory).cloned().collect_vec();
        match self.precision {
            _ if architectures.is_empty() => PreciseMemoryFinding::NoGpu,
            None => PreciseMemoryFinding::NotAsked,
            Some(PreciseMemoryState { in_effect: false, .. }) => PreciseMemoryFinding::Refused,
            Some(_) if !self.agents.is_empty() && !lacking.is_empty() => PreciseMemoryFinding::Unsafe(lacking),
            Some(_) if !self.agents.is_empty() => PreciseMemoryFinding::Available,
            // With no agent listed, no GPU could have refused it.
            Some(_) if lacking.is_empty() => PreciseMemoryFinding::LikelyAvailable,
            Some(_) => PreciseMemoryFinding::LikelyMissing(lacking),
        }
    }

    fn xnack_mode(&self) -> XnackFinding {
        let modes = self.architectures().into_iter().map(|name| self.xnack.mode(&name, None).map(|on| (name, on)));
        match modes.collect::<Option<Vec<_>>>() {
            Some(modes) if modes.is_empty() => XnackFinding::NoGpu,
            Some(modes) => XnackFinding::Known(modes),
            None => XnackFinding::Unknown,
        }
    }

    fn program_checks(&self, Program { name, contents }: &Program) -> Vec<Check> {
        let built = match contents {
            Ok(built) => built,
            Err(why) => return vec![Check::Program(ProgramFinding::CannotLoad(why.clone()))],
        };
        let mut checks = vec![
            Check::Program(ProgramFinding::Loaded { name: name.clone(), has_debug_info: built.has_host_lines }),
            Check::DeviceCode(self.device_code(&built.device)),
        ];
        checks.extend(self.device_lines(&built.device).map(Check::DeviceLines));
        checks
    }

    fn device_code(&self, code: &DeviceCode) -> DeviceCodeFinding {
        let targets = code.objects.iter().map(|object| &object.target).unique().cloned().collect();
        let has_code = |gpu: &String| {
            let mode = self.xnack.mode(gpu, None);
            let agrees = |object: &CodeObject| object.xnack().zip(mode).is_none_or(|(built, mode)| built == mode);
            code.objects.iter().any(|object| object.runs_on(gpu) && agrees(object))
        };
        let (covered, missing): (Vec<_>, Vec<_>) = self.architectures().into_iter().partition(has_code);
        let needs_xnack =
            missing.iter().find_map(|gpu| code.objects.iter().find(|object| object.runs_on(gpu))?.xnack());
        match code.unread {
            _ if missing.is_empty() && !covered.is_empty() => DeviceCodeFinding::Matches { targets },
            Some(why) => DeviceCodeFinding::Unread(why),
            None if code.objects.is_empty() => DeviceCodeFinding::None,
            None if missing.is_empty() => DeviceCodeFinding::NoGpu { targets },
            None => DeviceCodeFinding::Mismatch { targets, missing, needs_xnack, runs_on_some: !covered.is_empty() },
        }
    }

    fn device_lines(&self, code: &DeviceCode) -> Option<DeviceLinesFinding> {
        let gpus = self.architectures();
        let is_relevant = |object: &&CodeObject| gpus.is_empty() || gpus.iter().any(|gpu| object.runs_on(gpu));
        let known = code.objects.iter().filter(is_relevant).map(|object| object.has_debug_info).collect_vec();
        let count = |wanted| known.iter().filter(|has| **has == Some(wanted)).count();
        Some(match (count(true), count(false)) {
            _ if known.is_empty() => return None,
            (0, 0) => DeviceLinesFinding::CompiledAtLoad,
            (_, 0) => DeviceLinesFinding::Present,
            (0, _) if code.unread.is_none() => DeviceLinesFinding::Missing,
            (with, without) => DeviceLinesFinding::PartlyMissing { without, total: with + without },
        })
    }
}
