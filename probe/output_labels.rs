//! Lets a session tell which rank printed each line. Only output that goes to the session's terminal is touched.
//!
//! A launcher passes its ranks' output on, so it is told to label that itself. A process that prints straight to the
//! terminal is given a terminal of its own.

use core::ffi::{CStr, c_char, c_int};

use crate::hold_protocol::*;
use crate::system::{self, File};

/// The start of a launcher's name, and the variable that makes it label its ranks' output.
const LAUNCHERS: [(&[u8], &CStr); 4] = [
    (b"mpirun", c"OMPI_MCA_orte_tag_output"),
    (b"mpiexec", c"OMPI_MCA_orte_tag_output"),
    (b"orterun", c"OMPI_MCA_orte_tag_output"),
    (b"srun", c"SLURM_LABELIO"),
];
/// With these, the launcher may write the output to files, or in a form that another program reads.
const OUTPUT_OPTIONS: [&[u8]; 7] = [b"-o", b"-e", b"--out", b"--err", b"--xml", b"-xml", b"--pty"];
const OUTPUT_VARIABLES: [&CStr; 4] =
    [c"SLURM_STDOUTMODE", c"SRUN_OUTPUT", c"SRUN_ERROR", c"OMPI_MCA_orte_output_filename"];
const STREAMS: [(usize, &CStr); 2] = [(1, c"/proc/self/fd/1"), (2, c"/proc/self/fd/2")];

#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn at_start() {
        ask_launcher_for_labels();
    }
    at_start
};

fn ask_launcher_for_labels() -> Option<()> {
    unsafe extern "C" {
        fn setenv(name: *const c_char, value: *const c_char, overwrite: c_int) -> c_int;
    }
    let name = system::process_name();
    let (_, variable) = LAUNCHERS.iter().find(|(launcher, _)| name.starts_with(launcher))?;
    let folder = File::private_folder(system::variable(FOLDER_VARIABLE)?)?;
    let mut buffer = [0; 4096];
    let mut arguments = system::read_file(c"/proc/self/cmdline", &mut buffer).split(|&byte| byte == 0);
    let is_redirected = arguments.any(|argument| OUTPUT_OPTIONS.iter().any(|option| argument.starts_with(option)))
        || OUTPUT_VARIABLES.iter().any(|name| system::variable(name).is_some());
    if !is_redirected && STREAMS.iter().all(|(_, link)| is_session_terminal(&folder, link)) {
        // SAFETY: both are C strings, and the launcher has not started a thread yet.
        unsafe { setenv(variable.as_ptr(), c"1".as_ptr(), 0) };
    }
    Some(())
}

/// `file`, in the folder, has the name of the terminal that wavebreak has opened for this process, if it has.
pub fn move_to_own_terminal(folder: &File, file: &CStr) -> Option<()> {
    let mut buffer = [0; 64];
    let terminal = File::terminal(CStr::from_bytes_until_nul(folder.open_inside(file)?.read(&mut buffer)).ok()?)?;
    for (descriptor, _) in STREAMS.iter().filter(|(_, link)| is_session_terminal(folder, link)) {
        terminal.replace(*descriptor);
    }
    Some(())
}

fn is_session_terminal(folder: &File, link: &CStr) -> bool {
    let (mut name, mut stream) = ([0; 64], [0; 64]);
    let name = folder.open_inside(TERMINAL_FILE).and_then(|file| file.read(&mut name).strip_suffix(b"\0"));
    name == Some(system::read_link(link, &mut stream))
}
