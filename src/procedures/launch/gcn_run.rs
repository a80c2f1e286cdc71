//! Programs that are themselves amdgcn ELF files, as GCC builds them. A host program must load and run them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context as _, Result};
use object::Endianness;
use object::elf::{EM_AMDGPU, FileHeader64};
use object::read::elf::FileHeader;

use crate::procedures::{Debuggee, Launch};
use crate::protocol::OsText;

const RUNNER: &str = "AMDGCN_AMDHSA_RUN";

/// Puts the runner in the place of such a program, which becomes its argument. Any other launch is left as it is.
pub fn through_runner(mut launch: Launch) -> Result<Launch> {
    let Some(program) = launch.program.clone().filter(|program| is_device_program(program.path())) else {
        return Ok(launch);
    };
    let command = runner_command();
    let words = if Path::new(&command).is_file() { Some(vec![command.clone()]) } else { shlex::split(&command) };
    let (runner, options) =
        words.as_deref().and_then(<[_]>::split_first).with_context(|| format!("{RUNNER} is no command: {command}"))?;
    launch.program = Some(if launch.invocation.is_remote() {
        OsText::new(runner)
    } else {
        OsText::new(which::which(runner).ok().with_context(|| {
            format!(
                "{program} is a GPU program, and its runner `{runner}` was not found; name GCC's gcn-run in {RUNNER}"
            )
        })?)
    });
    if launch.subject == Debuggee::Program {
        // The runner may start in another folder.
        let program = OsText::new(std::path::absolute(program.path())?);
        launch.arguments.splice(..0, options.iter().map(OsText::new).chain([program]));
    }
    Ok(launch)
}

/// Whether [`through_runner`] changed this launch.
pub fn is_behind_runner(launch: &Launch) -> bool {
    let runner = runner_command();
    let is_runner = launch.program.as_ref().is_some_and(|program| runner.contains(&*program.file_name()));
    is_runner && launch.arguments.iter().any(|argument| is_device_program(argument.path()))
}

fn runner_command() -> String {
    std::env::var(RUNNER).ok().filter(|text| !text.trim().is_empty()).unwrap_or("gcn-run".into())
}

fn is_device_program(path: &Path) -> bool {
    let mut bytes = [0; size_of::<FileHeader64<Endianness>>()];
    let was_read = path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut bytes)).is_ok();
    let header = FileHeader64::<Endianness>::parse(&bytes[..]);
    was_read && header.is_ok_and(|header| header.e_machine(Endianness::Little) == EM_AMDGPU)
}
