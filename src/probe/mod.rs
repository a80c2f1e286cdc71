//! wavebreak's side of the probe: its file, the environment that loads it, and the processes that it holds.
//!
//! The probe's own source is in `probe/`, and `protocol` reads its tables. This module knows no session.

mod environment;
pub mod far_folder;
pub mod hold;
#[path = "../../probe/hold_protocol.rs"]
mod hold_protocol;
mod library;

pub use environment::{EXTENDED_VARIABLES, FOLDER_VARIABLE_NAME, LAUNCH_VARIABLE_NAME, Preload, check_variable};
pub use hold_protocol::{GUARD_PAGES, OWN_TERMINAL_SUFFIX, TERMINAL_FILE};
pub use library::{find_script, install, install_in, install_scripts, own_folder_in, usual_folders};
