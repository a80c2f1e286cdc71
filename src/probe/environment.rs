//! The variables that load the probe into a program and its descendants.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use bstr::ByteSlice;

use super::hold_protocol::{CHECK_PREFIX, FOLDER_VARIABLE, LAUNCH_VARIABLE, TRACK_VARIABLE};

pub const FOLDER_VARIABLE_NAME: &str = name(FOLDER_VARIABLE);
pub const LAUNCH_VARIABLE_NAME: &str = name(LAUNCH_VARIABLE);

/// Every variable that [`Preload::environment`] sets.
const VARIABLES: [&str; 4] = ["LD_PRELOAD", "ASAN_OPTIONS", name(TRACK_VARIABLE), FOLDER_VARIABLE_NAME];

/// Those of them whose present value is kept.
pub const EXTENDED_VARIABLES: [&str; 2] = [VARIABLES[0], VARIABLES[1]];

/// A shared AddressSanitizer would end the program, because it is not the first library.
const ASAN_OPTION: &[u8] = b"verify_asan_link_order=0";

/// What the probe is to do in a program.
#[derive(Clone, Debug, PartialEq)]
pub struct Preload {
    /// The probe's file, on the program's machine.
    pub library: PathBuf,
    pub track_allocations: bool,
    /// The folder of a [`super::hold::Follower`].
    pub follow: Option<PathBuf>,
}

impl Preload {
    /// The variables to set. `present` gives the value that the program would otherwise get.
    pub fn environment(&self, present: impl Fn(&str) -> Option<OsString>) -> Vec<(&'static str, OsString)> {
        let [preload, asan, track, folder] = VARIABLES;
        let asan_options = present(asan).unwrap_or_default();
        let asan_options = asan_options.as_bytes().split_str(":").filter(|&one| !one.is_empty() && one != ASAN_OPTION);
        // Ours are always set, because an outer wavebreak may have set them otherwise.
        vec![
            (preload, self.among(&present(preload).unwrap_or_default())),
            (asan, OsString::from_vec(bstr::join(":", asan_options.chain([ASAN_OPTION])))),
            (track, if self.track_allocations { "on" } else { "off" }.into()),
            (folder, self.follow.clone().unwrap_or_default().into()),
        ]
    }

    /// The user's libraries keep their place in front. The probe must only precede those that it stands in for.
    fn among(&self, preloaded: &OsStr) -> OsString {
        let starts = |library: &[u8], start: &str| {
            library.rsplit_str("/").next().is_some_and(|name| name.starts_with(start.as_bytes()))
        };
        let libraries = preloaded.as_bytes().split(|byte| b" :".contains(byte));
        let mut libraries: Vec<_> =
            libraries.filter(|one| !one.is_empty() && !starts(one, "libwavebreak-probe")).collect();
        let is_replaced = |library: &&[u8]| ["libamdhip64", "libc.so"].iter().any(|start| starts(library, start));
        libraries.insert(
            libraries.iter().position(is_replaced).unwrap_or(libraries.len()),
            self.library.as_os_str().as_bytes(),
        );
        OsString::from_vec(bstr::join(":", libraries))
    }
}

/// The variable that switches the probe's checks on. It takes the place of the one that [`Preload`] sets.
pub fn check_variable(setting: u64) -> (&'static str, String) {
    (name(TRACK_VARIABLE), format!("{CHECK_PREFIX}{setting}"))
}

const fn name(variable: &'static CStr) -> &'static str {
    match variable.to_str() {
        Ok(name) => name,
        Err(_) => panic!("the names of our variables are ASCII"),
    }
}
