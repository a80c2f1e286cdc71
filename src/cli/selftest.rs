//! `wavebreak doctor --selftest`: builds the programs with known answers, debugs each as a user would, and packs the
//! results into one archive.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use anyhow::{Context as _, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::process::Command;

use super::{Exit, print};
use crate::diagnosis::doctor::selftest::{Case, cases};
use crate::gdb::Invocation;
use crate::report::selftest::{CaseResult, heading, row};

const ARCHIVE: &str = "wavebreak-selftest";
/// Seconds before an endless kernel is sampled, and before any other program is taken to hang.
const ENDLESS_TIMEOUT: &str = "5";
const TIMEOUT: &str = "120";

struct Selftest<'a> {
    hipcc: PathBuf,
    invocation: &'a Invocation,
    /// The programs are built and run in `build`. Only `results` is packed.
    build: PathBuf,
    results: PathBuf,
}

/// `checks` is what the doctor has printed so far.
pub async fn run(invocation: &Invocation, checks: &str, endless_kernels: bool) -> Result<Exit> {
    let hipcc = invocation.rocm_tool("hipcc").context("the self-test needs `hipcc`, on PATH or in $ROCM_PATH/bin")?;
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let selftest = Selftest { hipcc, invocation, build: folder.path().into(), results: folder.path().join(ARCHIVE) };
    fs::create_dir(&selftest.results)?;

    let (mut table, mut has_failure) = (heading(), false);
    print(table.clone())?;
    for case in cases() {
        let result = if case.known.is_endless() && !endless_kernels {
            CaseResult::Endless
        } else {
            selftest.try_case(&case).await.unwrap_or_else(|error| CaseResult::Failed(format!("{error:#}")))
        };
        has_failure |= result.is_failure();
        table += &row(case.name, &result);
        print(row(case.name, &result))?;
    }
    let compiler = selftest.output("hipcc", Command::new(&selftest.hipcc).arg("--version")).await?;
    let (version, compiler) = (env!("CARGO_PKG_VERSION"), String::from_utf8_lossy(&compiler.stdout));
    fs::write(selftest.results.join("summary.txt"), format!("wavebreak {version}\n{compiler}\n{checks}{table}"))?;
    let archive = pack(&selftest.results).context("cannot write the archive in this folder")?;
    print(format!("\nAttach {} to a bug report. It holds none of your code.\n", archive.display()))?;
    Ok(if has_failure { Exit::Finding } else { Exit::Well })
}

impl Selftest<'_> {
    async fn try_case(&self, Case { name, source, known }: &Case) -> Result<CaseResult> {
        let (file, result) = (format!("{name}.hip"), |extension| self.results.join(name).with_extension(extension));
        fs::write(self.build.join(&file), source)?;
        let mut compile = Command::new(&self.hipcc);
        let compiled = self.output(name, compile.arg("-g").args(&known.flags).args([&file, "-o", name])).await?;
        ensure!(compiled.status.success(), "hipcc: {}", last_line(&compiled));

        let mut debug = Command::new(std::env::current_exe()?);
        if let (Some(line), Some(find)) = (known.line, &known.find) {
            fs::write(self.build.join("script"), format!("break {file}:{line}\nrun\n:find {find}\n:report\n"))?;
            debug.args(["--headless", "--script", "script"]);
        } else {
            debug.args(["triage", "--json", "--timeout", if known.is_endless() { ENDLESS_TIMEOUT } else { TIMEOUT }]);
        }
        // The user's init files and settings are theirs, and stay out of the recordings.
        debug.arg("--gdb").arg(shlex::try_join(self.invocation.words.iter().map(String::as_str))?).arg("--nx");
        debug.envs(["XDG_CONFIG_HOME", "XDG_STATE_HOME"].map(|variable| (variable, &self.build)));
        // The answers are for buffers that each end at an unmapped page.
        debug.env("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1").envs(&known.env);
        debug.arg("--record").arg(result("wbr")).arg(format!("./{name}")).args(&known.args);
        let debugged = self.output(name, &mut debug).await?;
        let report = serde_json::from_slice(&debugged.stdout).ok().with_context(|| last_line(&debugged))?;
        fs::write(result("json"), &debugged.stdout)?;
        Ok(CaseResult::Marked(known.mark(&report)))
    }

    /// Runs a command, and keeps its errors in `NAME.log`.
    async fn output(&self, name: &str, command: &mut Command) -> Result<Output> {
        let output = command.current_dir(&self.build).stdin(Stdio::null()).output().await?;
        if !output.stderr.is_empty() {
            fs::write(self.results.join(name).with_extension("log"), &output.stderr)?;
        }
        Ok(output)
    }
}

fn last_line(output: &Output) -> String {
    let errors = String::from_utf8_lossy(&output.stderr);
    errors.trim().lines().last().map_or_else(|| output.status.to_string(), str::to_owned)
}

/// The archive gets a new name each time, so it replaces nothing.
fn pack(results: &Path) -> Result<PathBuf> {
    let file = tempfile::Builder::new().prefix(&format!("{ARCHIVE}-")).suffix(".tar.gz").tempfile_in(".")?;
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.append_dir_all(ARCHIVE, results)?;
    let (_, path) = archive.into_inner()?.finish()?.keep()?;
    Ok(path.file_name().unwrap_or_default().into())
}
