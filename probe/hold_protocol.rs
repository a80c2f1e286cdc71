//! The names that the probe and wavebreak share. `src/probe/hold.rs` describes the protocol.

use core::ffi::CStr;

/// `off` makes the probe note nothing.
pub const TRACK_VARIABLE: &CStr = c"WAVEBREAK_PROBE_TRACK";
/// With checks, its value is this and then their setting, as `check_layout.rs` describes it.
pub const CHECK_PREFIX: &str = "check=";
/// The pages on each side of a guarded buffer that the runtime is asked to leave unmapped.
pub const GUARD_PAGES: u64 = 256;
/// The folder in which processes announce themselves. Without it, none is held.
pub const FOLDER_VARIABLE: &CStr = c"WAVEBREAK_PROBE_FOLDER";
/// The number of the launch before which a second run wants to stop.
pub const LAUNCH_VARIABLE: &CStr = c"WAVEBREAK_PROBE_LAUNCH";

pub const HEARTBEAT_FILE: &CStr = c"heartbeat";
pub const ANNOUNCEMENT_SUFFIX: &str = ".process";
pub const REPLY_SUFFIX: &str = ".reply";
/// In a session, this has the name of the job's terminal, and a file of a pid with that suffix has a process's own.
pub const TERMINAL_FILE: &CStr = c"terminal";
pub const OWN_TERMINAL_SUFFIX: &str = ".terminal";

/// Together these tell whether two processes mean the same by a pid.
pub const BOOT_ID: &CStr = c"/proc/sys/kernel/random/boot_id";
pub const PID_NAMESPACE: &CStr = c"/proc/self/ns/pid";

/// What launchers tell a process about its place in the job.
pub const RANK_VARIABLES: &str = "RANK LOCAL_RANK WORLD_SIZE OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_LOCAL_RANK \
    OMPI_COMM_WORLD_SIZE PMIX_RANK PMI_RANK PMI_SIZE MV2_COMM_WORLD_RANK PALS_RANKID ALPS_APP_PE FLUX_TASK_RANK \
    FLUX_JOB_SIZE JSM_NAMESPACE_RANK SLURM_PROCID SLURM_LOCALID SLURM_NTASKS SLURM_JOB_ID SLURM_STEP_ID \
    SLURMD_NODENAME SLURM_STEP_NUM_TASKS MV2_COMM_WORLD_SIZE PALS_WORLD_SIZE TORCHELASTIC_RUN_ID";

/// The values of `state` in an announcement.
pub mod state {
    pub const HELD: &str = "held";
    pub const ATTACHED: &str = "attached";
    pub const RELEASED: &str = "released";
    pub const GAVE_UP: &str = "gave-up";
}

/// The value of a field, in a file of `name=value` fields that each end with a zero byte.
pub fn field<'a>(file: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let mut fields = file.split_inclusive(|&byte| byte == 0);
    fields.find_map(|field| field.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?.strip_suffix(b"\0"))
}

pub fn number(file: &[u8], name: &str) -> Option<u64> {
    decimal(field(file, name)?)
}

pub fn decimal(digits: &[u8]) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0u64, |value, &digit| {
        value.checked_mul(10)?.checked_add(digit.is_ascii_digit().then(|| u64::from(digit - b'0'))?)
    })
}
