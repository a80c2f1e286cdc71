//! A scratch folder with compiled programs, and the arithmetic of results.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

pub const WAVEBREAK: &str = env!("CARGO_BIN_EXE_wavebreak");

pub struct Fixtures(tempfile::TempDir);

impl Fixtures {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// The user's own settings must not reach any front end.
    pub fn environment(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        ["HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"].into_iter().map(|name| (name, self.0.path()))
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .envs(self.environment())
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        command
    }

    /// Builds a HIP program, named as its source is, into the folder.
    pub fn compile(&self, source: impl AsRef<Path>, flags: &[&str]) {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
        timed(
            self.command("hipcc")
                .args(["-g", "-O0"])
                .args(flags)
                .arg(&source)
                .arg("-o")
                .arg(source.file_stem().unwrap()),
        );
    }
}

/// Runs a command that must succeed, and gives its milliseconds.
pub fn timed(command: &mut Command) -> f64 {
    let began = Instant::now();
    assert!(command.status().unwrap().success(), "{command:?} failed");
    milliseconds(began, Instant::now())
}

pub fn milliseconds(from: Instant, to: Instant) -> f64 {
    to.saturating_duration_since(from).as_secs_f64() * 1000.0
}

/// NaN if there are no values.
pub fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut values: Vec<_> = values.into_iter().filter(|value| !value.is_nan()).collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() * percent / 100).or(values.last()).copied().unwrap_or(f64::NAN)
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50)
}

/// How many rounds each figure is the median of.
pub fn rounds() -> usize {
    std::env::var("WAVEBREAK_ROUNDS").ok().and_then(|rounds| rounds.parse().ok()).unwrap_or(5)
}

/// A line of `/proc/PID/status`, such as `VmHWM`, in MB.
pub fn memory(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

fn task_files(pid: u32, name: &str) -> Vec<String> {
    let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    tasks.filter_map(|task| std::fs::read_to_string(task.path().join(name)).ok()).collect()
}

/// A process and all its descendants.
pub fn process_tree(pid: u32) -> Vec<u32> {
    let children = task_files(pid, "children").join(" ");
    [pid]
        .into_iter()
        .chain(children.split_whitespace().flat_map(|child| process_tree(child.parse().unwrap())))
        .collect()
}

pub fn cpu_milliseconds(pid: u32) -> f64 {
    task_files(pid, "schedstat").iter().filter_map(|text| text.split(' ').next()?.parse::<f64>().ok()).sum::<f64>()
        / 1e6
}

/// Calls `pause`, which takes a tenth of a second, until the process tree has been nearly idle for one.
pub fn settle(pid: u32, mut pause: impl FnMut()) {
    let used = || process_tree(pid).into_iter().map(cpu_milliseconds).sum::<f64>();
    loop {
        let before = used();
        pause();
        if used() - before < 5.0 {
            return;
        }
    }
}

pub fn kill_process_tree(child: &mut std::process::Child) {
    for pid in process_tree(child.id()).into_iter().filter_map(|pid| rustix::process::Pid::from_raw(pid as i32)) {
        rustix::process::kill_process(pid, rustix::process::Signal::KILL).ok();
    }
    child.wait().ok();
}
