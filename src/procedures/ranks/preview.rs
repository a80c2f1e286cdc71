//! Finds the source of the program that a launcher will start, so that breakpoints can be set in it before the run.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::gdb::Debugger;
use crate::procedures::Launch;
use crate::protocol::*;

/// Takes the first argument that is an executable with a `main` in its debug information. Says whether there was one.
pub async fn show_launched_program(gdb: &Debugger, launch: &Launch) -> bool {
    let folder = launch.directory.as_ref().map_or(Path::new(""), OsText::path);
    let paths = launch.arguments.iter().map(|argument| folder.join(argument.path()));
    let programs: Vec<_> = paths.filter(|path| !launch.invocation.is_remote() && is_executable(path)).collect();
    for path in programs {
        let Ok(inferior) = gdb.ask(AddSpareInferior).await.map(|inferior| *inferior) else { return false };
        gdb.tell(LoadProgram { inferior, path: OsText::new(path) });
        gdb.tell(Select::Inferior(inferior));
        let main = gdb.ask(MainSource);
        gdb.tell(Select::Inferior(InferiorId::FIRST));
        gdb.ask(RemoveInferior { inferior }).await.ok();
        if main.await.is_ok() {
            return true;
        }
    }
    false
}

fn is_executable(path: &Path) -> bool {
    let mut start = [0; 4];
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *b"\x7fELF"
}
