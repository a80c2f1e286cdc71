//! One table of what differs between GPU architectures, and the names that differ between them.

use super::text::{split_mnemonic, starts_with_any};

/// A processor, or a family of them.
#[derive(Clone, Copy, Debug)]
pub struct Architecture {
    /// How the processors' names begin.
    prefix: &'static str,
    /// The driver can make a wave stop at the very instruction that faults.
    pub has_precise_memory: bool,
    /// It can replay an access. RDNA 2 and later cannot.
    pub has_xnack: bool,
    /// It keeps the debugger's settings in registers of the whole device, so only one process can be debugged.
    pub debugs_one_process: bool,
    /// It reaches the stack through a buffer, so its stack pointer counts the bytes of all lanes.
    pub scales_stack_pointer: bool,
    /// Optimised code frees a wave's vector registers after its last store. A wave that faults later ends unseen.
    pub frees_registers_early: bool,
    /// It has `s_clause`.
    pub has_clauses: bool,
    /// The generic target whose code it runs.
    generic_target: Option<&'static str>,
}

const OTHER: Architecture = Architecture {
    prefix: "",
    has_precise_memory: false,
    has_xnack: false,
    debugs_one_process: false,
    scales_stack_pointer: false,
    frees_registers_early: false,
    has_clauses: true,
    generic_target: None,
};
const GFX9: Architecture =
    Architecture { prefix: "gfx9", has_xnack: true, has_clauses: false, scales_stack_pointer: true, ..OTHER };
const VEGA: Architecture = Architecture { generic_target: Some("gfx9-generic"), ..GFX9 };
const CDNA3: Architecture =
    Architecture { generic_target: Some("gfx9-4-generic"), scales_stack_pointer: false, ..GFX9 };
const GFX10: Architecture = Architecture { debugs_one_process: true, scales_stack_pointer: true, ..OTHER };
const GFX11: Architecture = Architecture { frees_registers_early: true, ..OTHER };

/// The first row that fits counts.
const TABLE: &[Architecture] = &[
    Architecture { prefix: "gfx900", debugs_one_process: true, ..VEGA },
    Architecture { prefix: "gfx902", ..VEGA },
    Architecture { prefix: "gfx904", ..VEGA },
    Architecture { prefix: "gfx906", debugs_one_process: true, ..VEGA },
    Architecture { prefix: "gfx908", debugs_one_process: true, ..GFX9 },
    Architecture { prefix: "gfx909", ..VEGA },
    Architecture { prefix: "gfx90a", has_precise_memory: true, ..GFX9 },
    Architecture { prefix: "gfx90c", ..VEGA },
    Architecture { prefix: "gfx94", has_precise_memory: true, ..CDNA3 },
    Architecture { prefix: "gfx950", has_precise_memory: true, ..CDNA3 },
    Architecture { prefix: "gfx95", ..CDNA3 },
    GFX9,
    Architecture { prefix: "gfx101", generic_target: Some("gfx10-1-generic"), ..GFX10 },
    Architecture { prefix: "gfx103", generic_target: Some("gfx10-3-generic"), ..GFX10 },
    Architecture { prefix: "gfx110", generic_target: Some("gfx11-generic"), ..GFX11 },
    Architecture { prefix: "gfx115", generic_target: Some("gfx11-generic"), ..GFX11 },
    Architecture { prefix: "gfx120", generic_target: Some("gfx12-generic"), ..GFX11 },
    Architecture { prefix: "gfx1250", has_precise_memory: true, ..OTHER },
];

/// The register that says whether a wave has faulted: before gfx12, and from it on.
pub const FAULT_FLAG_REGISTERS: [&str; 2] = ["trapsts", "excp_flag_priv"];
/// The same for arithmetic exceptions.
pub const ARITHMETIC_FLAG_REGISTERS: [&str; 2] = ["trapsts", "excp_flag_user"];

/// A flag of one of [`FAULT_FLAG_REGISTERS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultFlag {
    /// A bad address is flagged with it.
    PageFault,
    BadAddress,
    IllegalInstruction,
}

impl FaultFlag {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            // gfx10 and gfx11 have the second name.
            "XNACK_ERROR" | "UTC_ERROR" => Some(Self::PageFault),
            // gfx12 has the second name.
            "MEM_VIOL" | "MEMVIOL" => Some(Self::BadAddress),
            "ILLEGAL_INST" => Some(Self::IllegalInstruction),
            _ => None,
        }
    }
}

impl Architecture {
    /// `name` is a processor, such as `gfx942`. One that is not in the table has none of its features.
    pub fn of(name: &str) -> Self {
        TABLE.iter().copied().find(|row| name.starts_with(row.prefix)).unwrap_or(OTHER)
    }

    /// Whether a wave starts with all three work-item ids in `v0`, and not in `v0` to `v2`.
    pub fn packs_work_item_ids(self) -> bool {
        self.prefix == "gfx90a" || !self.reaches_stack_by_buffer()
    }

    /// Whether the stack is reached by `buffer_*` instructions, and not by `scratch_*`.
    pub fn reaches_stack_by_buffer(self) -> bool {
        self.prefix == "gfx9" || starts_with_any(self.prefix, &["gfx90", "gfx10"])
    }

    /// Whether this processor runs code that was built for `target`, a processor or a generic target.
    pub fn runs(processor: &str, target: &str) -> bool {
        match target.strip_suffix("-generic") {
            None => target == processor || target == "amdgcnspirv",
            Some(_) if TABLE.iter().any(|row| row.generic_target == Some(target)) => {
                Self::of(processor).generic_target == Some(target)
            }
            // A family that is newer than the table, such as `gfx12-5-generic`.
            Some(family) => processor.starts_with(&family.replace('-', "")),
        }
    }
}

/// Whether the wave ends here. From gfx11 on, it may give its vector registers up just before.
pub fn ends_wave(text: &str) -> bool {
    text.starts_with("s_endpgm") || frees_vector_registers(text)
}

pub(super) fn frees_vector_registers(text: &str) -> bool {
    text.starts_with("s_sendmsg") && text.contains("DEALLOC_VGPRS")
}

/// `s_sleep`, or gfx12's `s_sleep_var`.
pub fn is_sleep(text: &str) -> bool {
    text.starts_with("s_sleep")
}

/// `s_swappc_b64`, or gfx1250's `s_swap_pc_i64`.
pub fn is_indirect_call(text: &str) -> bool {
    text.starts_with("s_swap")
}

/// `s_setpc_b64`, or gfx1250's `s_set_pc_i64`: a return, or a call that ends a function.
pub fn is_indirect_jump(text: &str) -> bool {
    starts_with_any(text, &["s_setpc", "s_set_pc"])
}

/// A jump to the return address.
pub fn is_return(text: &str) -> bool {
    is_indirect_jump(text) && text.contains("s[30:31]")
}

/// Whether it is two operations in one instruction, as from gfx11 on.
pub fn is_dual_issue(text: &str) -> bool {
    text.starts_with("v_dual_")
}

pub fn is_comparison(text: &str) -> bool {
    starts_with_any(text, &["v_cmp", "s_cmp", "s_bitcmp"])
}

/// Whether it moves a scalar register to or from one lane of a vector register, as a spill does.
pub fn is_lane_move(text: &str) -> bool {
    matches!(split_mnemonic(text).0, "v_readlane_b32" | "v_writelane_b32")
}

/// The trap that a failed `assert` and `abort()` compile to.
pub fn is_abort_trap(text: &str) -> bool {
    text.split_whitespace().eq(["s_trap", "2"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_row_is_hidden_by_an_earlier_one() {
        assert!(TABLE.iter().all(|row| Architecture::of(row.prefix).prefix == row.prefix));
    }
}
