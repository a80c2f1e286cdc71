//! A GPU fault leaves two core files: the ROCm runtime writes the GPU's, and Linux the host's. ROCgdb reads them only
//! after `roccoremerge` has joined them (ROCgdb's manual, "AMD GPU core dumps").

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context as _, Result, bail, ensure};
use tempfile::TempDir;

use super::headers::{CoreFile, why_incomplete};
use crate::gdb::Invocation;

/// Dropping it removes the file, which GDB keeps open.
pub struct Merged {
    pub path: PathBuf,
    pub halves: [PathBuf; 2],
    _folder: TempDir,
}

/// Takes either half. Gives `None` for a core that is whole, or a host's core that has no other half.
pub async fn with_other_half(path: &Path, invocation: &Invocation) -> Result<Option<Merged>> {
    let Some(given) = CoreFile::read(path).filter(|core| core.is_gpu_half || !core.has_gpu_state) else {
        return Ok(None);
    };
    match (other_half(&given), given.is_gpu_half) {
        (Some(host), true) => merge(host.path, given.path, invocation).await.map(Some),
        (Some(gpu), false) => merge(given.path, gpu.path, invocation).await.map(Some),
        (None, false) => Ok(None),
        (None, true) => bail!(
            "it has only the GPU's state, and the host's core of the same crash is not beside it. \
             /proc/sys/kernel/core_pattern says where that went; from systemd, fetch it with `coredumpctl dump PID -o core`"
        ),
    }
}

/// Names differ between ROCm's releases and between sites, so every core file beside it and here is tried.
fn other_half(given: &CoreFile) -> Option<CoreFile> {
    let folders = [folder_of(&given.path), Path::new(".")];
    let files = folders.into_iter().flat_map(Path::read_dir).flatten().flatten();
    let cores = files.filter_map(|file| CoreFile::read(&file.path()));
    let halves = cores.filter(|core| are_halves(given, core) || are_halves(core, given));
    halves.min_by_key(|core| core.modified.duration_since(given.modified).unwrap_or_else(|later| later.duration()))
}

/// Linux lists every mapping in the host's core, also those whose contents only the GPU's has. That tells crashes apart
/// as long as addresses are randomised. If they are not, the pid in `gpucore.PID` does.
fn are_halves(host: &CoreFile, gpu: &CoreFile) -> bool {
    let name = gpu.path.file_name().unwrap_or_default().to_string_lossy();
    let pid = name.strip_prefix("gpucore.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok());
    gpu.is_gpu_half
        && !host.has_gpu_state
        && pid.zip(host.pid).is_none_or(|(one, other)| one == other)
        && !gpu.mappings.is_empty()
        && gpu.mappings.iter().all(|mapping| host.mappings.contains(mapping))
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

async fn merge(host: PathBuf, gpu: PathBuf, invocation: &Invocation) -> Result<Merged> {
    for half in [&host, &gpu] {
        if let Some(why) = why_incomplete(half) {
            bail!("{} cannot be merged: {why}", half.display());
        }
    }
    let tool = invocation.rocm_tool("roccoremerge").with_context(|| {
        let (host, gpu) = (host.display(), gpu.display());
        format!("{host} and {gpu} must be merged, and `roccoremerge`, which comes with ROCgdb, is not installed")
    })?;
    // A core can take gigabytes, and its own folder is the likeliest to have the room.
    let mut builder = tempfile::Builder::new();
    builder.prefix("wavebreak-core-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder.tempdir_in(std::path::absolute(folder_of(&host))?).or_else(|_| builder.tempdir())?;
    let path = folder.path().join("core");
    let mut command = tokio::process::Command::new(&tool);
    command.arg(&path).arg(std::path::absolute(&host)?).arg(std::path::absolute(&gpu)?);
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "{} failed: {}", tool.display(), String::from_utf8_lossy(&output.stderr).trim());
    Ok(Merged { path, halves: [host, gpu], _folder: folder })
}
