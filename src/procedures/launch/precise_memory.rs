//! Asks for precise memory only where it is safe, unless the user insists.
//!
//! Drivers from before May 2025 accept it on gfx11 and gfx12, where a wave then hangs at `s_clause` (Linux, f82d27dcff93).

use anyhow::Result;

use crate::gdb::Debugger;
use crate::isa::Architecture;
use crate::journal::Note;
use crate::protocol::*;

/// `is_default` says that the user did not ask for it.
pub async fn request(gdb: &Debugger, inferior: InferiorId, is_default: bool) -> Result<()> {
    let known = gdb.target().gpus_without_precise_memory.clone();
    let lacking = match known {
        Some(lacking) => lacking,
        None => {
            let all = gdb.ask(ListArchitectures).await.unwrap_or_default();
            let lacking: Vec<_> =
                all.iter().filter(|name| !Architecture::of(name).has_precise_memory).cloned().collect();
            gdb.note(Note::GpusWithoutPreciseMemory(lacking.clone()));
            lacking
        }
    };
    if let Some(name) = lacking.first() {
        if is_default {
            return Ok(());
        }
        gdb.note(Note::Warning(format!(
            "{name} has no precise memory. If an older driver accepts it, a correct kernel can hang."
        )));
    }
    gdb.ask(Set::precise_memory(inferior, true)).await?;
    Ok(())
}
