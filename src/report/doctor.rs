//! `wavebreak doctor`'s checks in words: a line for each, and a remedy under each that did not pass.

use itertools::Itertools;

use super::words::on_or_off;
use crate::diagnosis::doctor::*;
use crate::protocol::DeviceFile;

const WIDTH: usize = 100;
const CONTAINER: &str = "In a container, pass --device=/dev/kfd --device=/dev/dri.";

pub const WITHOUT_PYTHON: &str = "This GDB has no Python. A step cannot pass a kernel's printf, so continue to a breakpoint \
    there. Breakpoint conditions cannot use threadIdx or blockIdx.";

/// What a check found, and what to do about it.
struct CheckText {
    finding: String,
    remedy: Option<String>,
}

fn found(finding: impl Into<String>) -> CheckText {
    CheckText { finding: finding.into(), remedy: None }
}

impl CheckText {
    fn remedy(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}

pub fn subject(check: &Check) -> &'static str {
    match check {
        Check::Debugger(_) => "debugger",
        Check::Abilities(_) => "abilities",
        Check::NoPython => "Python",
        Check::Gpus(_) => "GPUs",
        Check::DeviceFiles(_) => "/dev/kfd",
        Check::Ptrace(_) => "ptrace",
        Check::PreciseMemory(_) => "precise memory",
        Check::Xnack(_) => "XNACK",
        Check::Program(_) => "program",
        Check::DeviceCode(_) => "device code",
        Check::DeviceLines(_) => "device lines",
    }
}

pub fn lines(check: &Check) -> String {
    let result = match check.result() {
        CheckResult::Ok => "ok",
        CheckResult::Unknown => "unknown",
        CheckResult::Limited => "limited",
        CheckResult::Failed => "FAILED",
    };
    let head = format!("{result:8} {:15} ", subject(check));
    let indent = " ".repeat(head.len());
    let fill = |first: &str, text: &str| {
        let options = textwrap::Options::new(WIDTH).initial_indent(first).subsequent_indent(&indent);
        let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
        textwrap::fill(&text.replace(char::is_control, " "), options) + "\n"
    };
    let CheckText { finding, remedy } = describe(check);
    fill(&head, &finding) + &remedy.map(|remedy| fill(&indent, &remedy)).unwrap_or_default()
}

fn describe(check: &Check) -> CheckText {
    match check {
        Check::Debugger(finding) => debugger(finding),
        Check::Abilities(finding) => abilities(finding),
        Check::NoPython => {
            found(WITHOUT_PYTHON).remedy("ROCm has a ROCgdb for each of several Pythons. Install one of those Pythons.")
        }
        Check::Gpus(finding) => gpus(finding),
        Check::DeviceFiles(finding) => device_files(finding),
        Check::Ptrace(finding) => ptrace(finding),
        Check::PreciseMemory(finding) => precise_memory(finding),
        Check::Xnack(finding) => xnack(finding),
        Check::Program(finding) => program(finding),
        Check::DeviceCode(finding) => device_code(finding),
        Check::DeviceLines(finding) => device_lines(finding),
    }
}

fn debugger(finding: &DebuggerFinding) -> CheckText {
    match finding {
        DebuggerFinding::Works { command, version } => found(format!("{command}: {version}")),
        DebuggerFinding::Fails { why, is_remote: true } => found(why)
            .remedy("Try the launcher by itself, and give the debugger's path on that machine with --gdb PATH."),
        DebuggerFinding::Fails { why, is_remote: false } => {
            found(why).remedy("ROCgdb is ROCm's rocm-gdb package. Check that it starts by itself.")
        }
    }
}

fn abilities(finding: &AbilityFinding) -> CheckText {
    let remedy = "Install ROCgdb, which is ROCm's rocm-gdb package, or name it with --gdb PATH.";
    match *finding {
        AbilityFinding::HostOnly => {
            found("this GDB has no AMD GPU support, so it debugs host code only").remedy(remedy)
        }
        AbilityFinding::NoLanes => {
            found("waves and registers, but no lanes, address spaces or dispatches").remedy(remedy)
        }
        AbilityFinding::Lanes { dispatches, hip_errors } => {
            let more = [dispatches.then_some(", dispatches"), hip_errors.then_some(", catching HIP errors")];
            found(format!("waves, lanes, address spaces{}", more.iter().flatten().join("")))
        }
    }
}

fn gpus(finding: &GpuFinding) -> CheckText {
    let list = |gpus: &[Gpu]| {
        let name = |gpu: &Gpu| match &gpu.name {
            Some(name) => format!("{} ({name})", gpu.architecture),
            None => gpu.architecture.clone(),
        };
        gpus.iter().map(name).sorted().dedup_with_count().map(|(count, name)| format!("{count} × {name}")).join(", ")
    };
    let filtered = |filters: &[String]| match filters {
        [] => String::new(),
        _ => format!("; programs see only what {} allows", filters.join(" and ")),
    };
    let none = "neither the debugger nor rocminfo lists one";
    match finding {
        GpuFinding::DebuggingOff(warning) => found(warning.to_string())
            .remedy("End any other debugger on this GPU, and use an amdgpu driver and a rocgdb of one ROCm release."),
        GpuFinding::Supported { gpus, filters } => found(list(gpus) + &filtered(filters)),
        GpuFinding::OnlyInRocminfo { gpus, filters } => {
            found(format!("{}, by rocminfo{}", list(gpus), filtered(filters)))
        }
        GpuFinding::SomeUnsupported { supported, unsupported } => {
            found(format!("{}; the debugger does not support {}", list(supported), list(unsupported)))
                .remedy("Keep the program off that one with ROCR_VISIBLE_DEVICES.")
        }
        GpuFinding::Unsupported(gpus) => found(format!("the debugger does not support {}", list(gpus)))
            .remedy("Use a ROCm release that lists this GPU, with its driver and firmware."),
        GpuFinding::MayBeHidden { filters } => {
            found(format!("none is listed, and {} may hide them", filters.join(" and ")))
                .remedy("Unset that, and check again.")
        }
        GpuFinding::NoDriver => found(none)
            .remedy("Run on a machine with an AMD GPU; from a login node, add --launcher \"srun -N1\" or the like."),
        GpuFinding::NoneListed => {
            found(none).remedy("Run rocminfo, which says why; or stop a program in a kernel and type `info agents`.")
        }
    }
}

fn device_files(finding: &DeviceFileFinding) -> CheckText {
    match finding {
        DeviceFileFinding::NoShell => found("the debugger could not run a shell to look"),
        DeviceFileFinding::NotNeeded { path } => {
            found(format!("{path} cannot be opened, but the GPUs are reached without it"))
        }
        DeviceFileFinding::Checked { file: DeviceFile::Usable, .. } => {
            found("readable and writable, and so is a render node")
        }
        DeviceFileFinding::Checked { path, file: DeviceFile::Missing } => found(format!("{path} does not exist"))
            .remedy(format!("Load the driver: sudo modprobe amdgpu. {CONTAINER}")),
        DeviceFileFinding::Checked { path, file: DeviceFile::Denied { group } } => {
            found(format!("no permission to use {path}"))
                .remedy(format!("Join its group and log in again: sudo usermod -aG {group} $USER. {CONTAINER}"))
        }
    }
}

fn ptrace(finding: &PtraceFinding) -> CheckText {
    match finding {
        PtraceFinding::Forbidden => found("kernel.yama.ptrace_scope is 3, which forbids all debugging")
            .remedy("Have it set to 0 or 1 in /etc/sysctl.d, and reboot."),
        PtraceFinding::OnlyRoot => found("kernel.yama.ptrace_scope is 2, so only root may debug")
            .remedy("sudo sysctl kernel.yama.ptrace_scope=1"),
        PtraceFinding::CannotStart(why) => found(format!("the debugger cannot start /bin/sh: {why}")).remedy(
            "Check that $SHELL works. In a container, pass --cap-add=SYS_PTRACE --security-opt seccomp=unconfined.",
        ),
        PtraceFinding::CannotAttach => found("programs can be started, but -p cannot attach to one")
            .remedy("To attach: sudo sysctl kernel.yama.ptrace_scope=0"),
        PtraceFinding::CanStartAndAttach => found("a trial process ran under the debugger, and Yama does not limit -p"),
        PtraceFinding::CanStart => found("a trial process ran under the debugger"),
    }
}

fn precise_memory(finding: &PreciseMemoryFinding) -> CheckText {
    let remedy = "A fault stops late, so wavebreak ranks the accesses that may have caused it.";
    match finding {
        PreciseMemoryFinding::NoGpu => found("there is no GPU to ask"),
        PreciseMemoryFinding::NotAsked => found("the debugger could not be asked"),
        PreciseMemoryFinding::Refused => found("the debugger could not switch it on").remedy(remedy),
        PreciseMemoryFinding::Unsafe(architectures) => {
            found(format!("the driver accepts it, but on {} it can hang a correct kernel", architectures.join(", ")))
                .remedy("Do not pass --precise-memory. Triage leaves it off.")
        }
        PreciseMemoryFinding::Available => found("available: --precise-memory makes faults exact"),
        PreciseMemoryFinding::LikelyAvailable => found("likely available: --precise-memory makes faults exact"),
        PreciseMemoryFinding::LikelyMissing(architectures) => {
            found(format!("likely not available on {}", architectures.join(", "))).remedy(remedy)
        }
    }
}

fn xnack(finding: &XnackFinding) -> CheckText {
    match finding {
        XnackFinding::NoGpu => found("there is no GPU to ask"),
        XnackFinding::Known(modes) => {
            found(modes.iter().map(|(architecture, on)| format!("{} for {architecture}", on_or_off(*on))).join(", "))
        }
        XnackFinding::Unknown => found("rocminfo does not tell, so a fault may be either of two instructions")
            .remedy("Put rocminfo on PATH, or choose the mode with --xnack on or --xnack off."),
    }
}

fn program(finding: &ProgramFinding) -> CheckText {
    match finding {
        ProgramFinding::CannotLoad(why) => {
            found(why).remedy("Name the executable itself, by its path on the debugger's machine.")
        }
        ProgramFinding::Loaded { name, has_debug_info: true } => {
            found(format!("{name} has debug information for its host code"))
        }
        ProgramFinding::Loaded { name, has_debug_info: false } => {
            found(format!("{name} has no debug information for its main function"))
                .remedy("Build it with -g, and do not strip it.")
        }
    }
}

fn device_code(finding: &DeviceCodeFinding) -> CheckText {
    match finding {
        DeviceCodeFinding::Matches { targets } => found(format!("built for {}", targets.join(", "))),
        DeviceCodeFinding::Unread(why) => {
            let why = match why {
                WhyUnread::UnknownFormat => "part of it is in a form that wavebreak cannot read",
                WhyUnread::Zlib => "it is compressed with zlib, which wavebreak does not unpack",
                WhyUnread::OffloadImages => "it is in offload images, which wavebreak does not read",
                WhyUnread::TooLarge => "only its first 64 MiB were read",
            };
            found(format!("there is some, but {why}")).remedy("`llvm-objdump --offloading PROGRAM` lists it.")
        }
        DeviceCodeFinding::None => found("none in this file; a library may bring it")
            .remedy("If the kernels are in a library, give that to wavebreak doctor."),
        DeviceCodeFinding::NoGpu { targets } => {
            found(format!("built for {}; no GPU is known to compare", targets.join(", ")))
        }
        DeviceCodeFinding::Mismatch { targets, missing, needs_xnack, .. } => {
            let options = missing.iter().map(|gpu| format!("--offload-arch={gpu}")).join(" ");
            let targets = targets.join(", ");
            match *needs_xnack {
                Some(on) => found(format!("built for {targets}, but XNACK is {}", on_or_off(!on)))
                    .remedy(format!("Run with --xnack {}, or build with {options}", on_or_off(on))),
                None => found(format!("built for {targets}, not for {}", missing.join(", ")))
                    .remedy(format!("Build with {options}")),
            }
        }
    }
}

fn device_lines(finding: &DeviceLinesFinding) -> CheckText {
    let remedy = "Compile the kernels with -g, and with -O0 for dependable variables.";
    match finding {
        DeviceLinesFinding::CompiledAtLoad => found("the code is compiled only when it loads"),
        DeviceLinesFinding::Present => found("the device code has debug information"),
        DeviceLinesFinding::Missing => {
            found("the device code has no debug information, so kernels have no lines or variables").remedy(remedy)
        }
        DeviceLinesFinding::PartlyMissing { without, total } => {
            found(format!("{without} of {total} code objects have no debug information")).remedy(remedy)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::*;

    fn agent(architecture: &str, supported: bool) -> Agent {
        let (architecture, name) = (architecture.into(), "Radeon".into());
        Agent {
            inferior: InferiorId::FIRST,
            number: 1,
            supported,
            architecture,
            name,
            location: String::new(),
            simds: None,
            wave_slots: None,
        }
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
        let check = checks.iter().find(|check| super::subject(check) == subject).unwrap();
        let CheckText { finding, remedy } = describe(check);
        assert!(check.result() == verdict && format!("{finding} {remedy:?}").contains(text), "{check:?}");
        assert!(checks.iter().all(|check| check.result() != CheckResult::Failed || describe(check).remedy.is_some()));
        assert!(
            verdict == CheckResult::Failed || checks.iter().all(|check| check.result() != CheckResult::Failed),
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
        check(|it| it.warnings.push(Warning::GpuDebuggingOff("busy".into())), "GPUs", CheckResult::Failed, "busy");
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
        let built = BuildInfo {
            has_host_lines: true,
            device: DeviceCode { objects: vec![other], unread: Some(WhyUnread::Zlib) },
        };
        let program = Program { name: "app".into(), contents: Ok(built) };
        check(|it| it.program = Some(program), "device code", CheckResult::Unknown, "zlib");
    }
}
