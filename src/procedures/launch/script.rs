//! Scripts as programs. GDB loads only ELF files, so it is given a program that executes the script.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rustix::fs::Access;

use super::{Debuggee, Launch};
use crate::protocol::OsText;

/// It runs a file with no `#!` line in `sh`, as a shell does, and leaves the environment as it is.
const ENV: &str = "/usr/bin/env";

/// The launch that GDB needs, if the program is a script on this machine.
pub fn of_local_script(launch: &Launch) -> Result<Option<Launch>> {
    let Some(path) = local_script(launch) else { return Ok(None) };
    ensure!(
        rustix::fs::access(&path, Access::EXEC_OK).is_ok(),
        "cannot run {0}: it is not in executable format, and has no permission to run as a script; `chmod +x {0}` gives it",
        path.display()
    );
    let path = if launch.directory.is_some() { std::path::absolute(path)? } else { path };
    Ok(Some(through_env(launch, &path)))
}

pub fn local_script(launch: &Launch) -> Option<PathBuf> {
    let is_run_here = launch.subject == Debuggee::Program && !launch.invocation.is_remote();
    let typed = launch.program.as_ref().filter(|_| is_run_here)?.path();
    // GDB looks in the present folder first, and then on PATH.
    let path = match typed.components().count() {
        _ if !typed.is_file() => which::which(typed).ok()?,
        1 => Path::new(".").join(typed),
        _ => typed.into(),
    };
    let mut start = Vec::new();
    File::open(&path).ok()?.take(80).read_to_end(&mut start).ok()?;
    (start.starts_with(b"#!") || !(start.is_empty() || start.contains(&0) || start.starts_with(b"\x7fELF")))
        .then_some(path)
}

pub fn through_env(launch: &Launch, script: &Path) -> Launch {
    let script = OsText::new(script);
    // `env` would take these names for a variable or an option.
    let is_misread = script.bytes().contains(&b'=') || script.bytes().starts_with(b"-");
    let (program, options) = if is_misread { ("/bin/sh", &["-c", r#"exec "$0" "$@""#][..]) } else { (ENV, &[][..]) };
    let arguments = options.iter().map(OsText::new).chain([script]).chain(launch.arguments.iter().cloned());
    Launch { program: Some(OsText::new(program)), arguments: arguments.collect(), ..launch.clone() }
}
