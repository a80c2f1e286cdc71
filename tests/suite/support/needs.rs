//! What a test needs of the machine, decided when the test runs.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use libtest_mimic::{Completion, Failed, Trial};

/// Lists, with commas, the requirements that must be met: `host,gpu,knobs,mpirun,WAVEBREAK_MI_CORPUS`.
const REQUIRE: &str = "WAVEBREAK_REQUIRE";
/// Set to 1, it allows endless kernels on real hardware.
const ENDLESS_KERNELS: &str = "WAVEBREAK_ENDLESS_KERNELS";

#[derive(Clone, Copy)]
pub enum Need {
    /// `gdb` and `cc`.
    Host,
    /// `rocgdb` and `hipcc`.
    Gpu,
    /// The software device, whose `SOFTGPU_*` variables hardware ignores. Implies `Gpu`.
    Knobs,
    /// A GPU that may run a kernel which never ends. That can freeze a desktop, so hardware must opt in. Implies `Gpu`.
    EndlessKernel,
    /// A kernel that writes core files into the program's folder.
    CoreFiles,
    /// A `rocgdb` with Python.
    GdbPython,
    /// Slurm's programs, and root's right to make namespaces, for [`super::Slurm`].
    Slurm,
    /// A program on PATH. The requirement has the program's name.
    Program(&'static str),
    /// Outside data, named by an environment variable. The requirement has the variable's name.
    Data(&'static str),
}

/// Makes a module's tests from groups of `NEEDS => FUNCTIONS`:
/// `trials![Need::Gpu, Need::Program("mpirun") => one, another; => needs_nothing]`.
macro_rules! trials {
    ($($($need:expr),* => $($test:ident),+ $(,)?);+ $(;)?) => {{
        let mut trials = Vec::new();
        $(
            let needs: &[$crate::support::Need] = &[$($need),*];
            $(
                let name = concat!(module_path!(), "::", stringify!($test));
                let name = name.trim_start_matches(concat!(env!("CARGO_CRATE_NAME"), "::"));
                trials.push($crate::support::trial(name, needs, $test));
            )+
        )+
        trials
    }};
}
pub(crate) use trials;

/// One test, which fails by panicking. Call it directly for tests that are made in a loop.
pub fn trial(name: &str, needs: &[Need], test: impl FnOnce() + Send + 'static) -> Trial {
    let needs = needs.to_vec();
    Trial::ignorable_test(name, move || {
        let required = env::var(REQUIRE).unwrap_or_default();
        Ok(match reason_to_ignore(&needs, &required)? {
            Some(reason) => Completion::ignored_with(reason),
            None => {
                test();
                Completion::Completed
            }
        })
    })
}

/// Where the data of a [`Need::Data`] is.
pub fn data(variable: &str) -> PathBuf {
    let path = env::var_os(variable).expect("the test declares Need::Data for this variable");
    std::path::absolute(path).expect("the variable is not empty")
}

/// Why a test cannot run, if it cannot. It is a failure when what is missing is required.
pub(super) fn reason_to_ignore(needs: &[Need], required: &str) -> Result<Option<String>, Failed> {
    let mut reason = None;
    for need in needs {
        let Err(why) = need.check() else { continue };
        let requirement = need.requirement();
        if required.split(',').any(|name| name.trim().eq_ignore_ascii_case(requirement)) {
            return Err(format!("{REQUIRE} lists {requirement}, but {why}").into());
        }
        reason.get_or_insert(why);
    }
    Ok(reason)
}

impl Need {
    fn requirement(self) -> &'static str {
        match self {
            Need::Host => "host",
            Need::Gpu => "gpu",
            Need::Knobs => "knobs",
            Need::EndlessKernel => "endless",
            Need::CoreFiles => "cores",
            Need::GdbPython => "gdb-python",
            Need::Slurm => "slurm",
            Need::Program(name) | Need::Data(name) => name,
        }
    }

    fn check(self) -> Result<(), String> {
        match self {
            Need::Host => on_path("gdb").and(on_path("cc")),
            Need::Gpu => on_path("rocgdb").and(on_path("hipcc")),
            Need::Knobs => {
                Need::Gpu.check()?;
                let why = "hipcc is not the software device's, so SOFTGPU_* has no effect";
                SOFTWARE_DEVICE.then_some(()).ok_or_else(|| why.to_owned())
            }
            Need::EndlessKernel => {
                Need::Gpu.check()?;
                let is_allowed = *SOFTWARE_DEVICE || env::var(ENDLESS_KERNELS).is_ok_and(|value| value == "1");
                let why = format!("an endless kernel can freeze a desktop; {ENDLESS_KERNELS}=1 runs it");
                is_allowed.then_some(()).ok_or(why)
            }
            Need::CoreFiles => {
                let pattern = std::fs::read_to_string("/proc/sys/kernel/core_pattern").unwrap_or_default();
                let is_allowed = rustix::process::getrlimit(rustix::process::Resource::Core).maximum.is_none();
                let why = "core files are limited, or their pattern is not `core` or `core.%p`";
                (is_allowed && ["core", "core.%p"].contains(&pattern.trim()))
                    .then_some(())
                    .ok_or_else(|| why.to_owned())
            }
            Need::GdbPython => {
                let tried = Command::new("rocgdb").args(["-nx", "-batch", "-ex", "python pass"]).output();
                tried
                    .is_ok_and(|tried| tried.status.success())
                    .then_some(())
                    .ok_or_else(|| "rocgdb has no Python".into())
            }
            Need::Slurm => {
                ["slurmctld", "slurmd", "srun", "munged", "ip", "nsenter"].into_iter().try_for_each(on_path)?;
                let unshared = Command::new("unshare").args(["--net", "--uts", "true"]).output();
                let why = "Slurm is started in a network namespace, which takes root with CAP_SYS_ADMIN";
                unshared.is_ok_and(|output| output.status.success()).then_some(()).ok_or_else(|| why.to_owned())
            }
            Need::Program(name) => on_path(name),
            Need::Data(variable) => match env::var_os(variable).map(PathBuf::from) {
                None => Err(format!("{variable} is not set")),
                Some(path) if path.exists() => Ok(()),
                Some(path) => Err(format!("{variable} names {path:?}, which does not exist")),
            },
        }
    }
}

static SOFTWARE_DEVICE: LazyLock<bool> = LazyLock::new(|| {
    let version = Command::new("hipcc").arg("--version").output();
    version.is_ok_and(|version| String::from_utf8_lossy(&version.stdout).contains("softgpu"))
});

fn on_path(name: &str) -> Result<(), String> {
    which::which(name).map(drop).map_err(|_| format!("{name} is not on PATH"))
}
