//! The parsers and the model, without the terminal, the runtime and their dependencies.

#[path = "../../src/procedures/console/parse.rs"]
pub mod command;
#[path = "../../src/config/duration.rs"]
pub mod config;
#[path = "../../src/inspect/mod.rs"]
pub mod inspect;
#[path = "../../src/isa/mod.rs"]
pub mod isa;
#[path = "../../src/journal/mod.rs"]
pub mod journal;
#[path = "../../src/mi/mod.rs"]
pub mod mi;
#[path = "../../src/protocol/mod.rs"]
pub mod protocol;
#[path = "../../src/replay/mod.rs"]
pub mod replay;
#[path = "../../src/script/parse.rs"]
pub mod script;
#[path = "../../src/session/mod.rs"]
pub mod session;

/// Where the script parser looks for `command`.
mod procedures {
    pub mod console {
        pub use crate::command as parse;
    }
}
