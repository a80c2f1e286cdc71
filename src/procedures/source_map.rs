//! Says where source files are, when the program names another folder.

use anyhow::Result;

use crate::gdb::Debugger;
use crate::protocol::{OsText, Set};

pub async fn add_rule(gdb: &Debugger, from: OsText, to: OsText) -> Result<()> {
    if gdb.target().remote {
        gdb.ask(Set::substitute_path(&from, &to)).await?;
    }
    gdb.map_source(from, to);
    Ok(())
}
