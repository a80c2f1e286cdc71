//! Which registers an instruction reads and writes, named in its text or not.

use itertools::Itertools;

use super::class::Class;
use super::instruction::Instruction;
use super::register::{Bank, Registers};
use super::text::starts_with_any;

/// Scalar operations whose first operand is a source.
const SCALAR_WITHOUT_RESULT: &[&str] = &[
    "cmp",
    "bitcmp",
    "set",
    "rfe_",
    "cbranch_",
    "store_",
    "buffer_store_",
    "scratch_store_",
    "dcache_",
    "atc_probe",
    "prefetch_",
    "buffer_prefetch_",
    "alloc_vgpr",
    "wakeup",
];
/// Vector operations whose second operand receives a carry or a flag.
const WITH_CARRY_OUT: &[&str] = &[
    "add_co_",
    "sub_co_",
    "subrev_co_",
    "addc_",
    "subb_",
    "subbrev_",
    "div_scale_",
    "mad_u64_u32",
    "mad_i64_i32",
    "mad_co_",
];
/// Operations that exchange their two operands.
const SWAPS: &[&str] = &["swap_b", "swaprel_", "permlane16_swap", "permlane32_swap"];
/// Operations whose result depends on what the destination held.
const ACCUMULATING: &[&str] = &[
    "fmac_",
    "mac_",
    "pk_fmac_",
    "dual_fmac_",
    "dual_dot2acc_",
    "dot2c_",
    "dot4c_",
    "dot8c_",
    "dot2acc_",
    "smfmac_",
    "swmmac_",
    "writelane_",
    "addk_",
    "mulk_",
    "cmov",
    "bitset",
];
/// Scalar operations that set `scc`, besides those that write `exec` implicitly.
const SETTING_SCC: &[&str] = &[
    "cmp",
    "bitcmp",
    "add",
    "sub",
    "min_",
    "max_",
    "abs",
    "and",
    "or",
    "xor",
    "nand",
    "nor",
    "xnor",
    "not_",
    "lshl",
    "lshr",
    "ashr",
    "bfe_",
    "wqm_",
    "bcnt",
    "quadmask_",
    "barrier_signal_isfirst",
];
const USING_SCC: &[&str] = &["cselect_", "cmov", "addc_", "subb_", "add_co_ci_", "sub_co_ci_", "cbranch_scc"];
/// LDS operations that return a value without `_rtn` in their name.
const LDS_WITH_RESULT: &[&str] = &[
    "read",
    "load",
    "swizzle",
    "permute",
    "bpermute",
    "append",
    "consume",
    "ordered_count",
    "param_load",
    "direct_load",
];

impl Instruction<'_> {
    /// The registers that the instruction may change, implicit ones last. A call's callee is not
    /// counted, and a write through `m0` (`v_movreld`) is given as its whole bank.
    pub fn writes(&self) -> Vec<Registers> {
        let operation = self.operation();
        let named = self.operands.iter().take(self.destination_count());
        let mut written: Vec<_> = named.filter_map(|operand| operand.registers()).collect();
        if starts_with_any(operation, &["movreld", "movrelsd", "swaprel"]) {
            written = written.iter().map(|to| Registers::new(to.bank, 0, 256)).collect();
        }
        if operation == "set_gpr_idx_on" {
            // Until it is turned off, `m0` shifts the registers that vector instructions name.
            written.extend([Registers::new(Bank::Vector, 0, 256), Registers::M0]);
        }
        if self.saves_exec() || operation.starts_with("cmpx_") {
            written.push(Registers::EXEC);
        }
        if self.sets_scc() {
            written.push(Registers::SCC);
        }
        written.extend(self.dual.iter().flat_map(|second| second.writes()));
        written
    }

    /// The registers that the instruction uses, implicit ones last. `exec` is left out where it
    /// only picks the active lanes.
    pub fn reads(&self) -> Vec<Registers> {
        let operation = self.operation();
        let is = |prefixes| starts_with_any(operation, prefixes);
        let is_scalar = self.mnemonic.starts_with("s_");
        let results = if self.reads_destination() { 0 } else { self.destination_count() };
        let implicit = [
            (Registers::EXEC, self.saves_exec() || is(&["cbranch_exec"])),
            (Registers::VCC, is(&["cbranch_vcc", "div_fmas_", "dual_cndmask_"])),
            (Registers::SCC, is_scalar && is(USING_SCC)),
            (Registers::M0, is(&["movrel", "swaprel"]) || self.loads_into_lds()),
        ];
        (self.operands.iter().skip(results))
            .filter_map(|operand| operand.registers())
            .chain(implicit.iter().filter_map(|&(registers, used)| used.then_some(registers)))
            .chain(self.dual.iter().flat_map(|second| second.reads()))
            .unique()
            .collect()
    }

    /// The mnemonic without its family: `add_f32` for `v_add_f32`.
    pub(super) fn operation(&self) -> &str {
        self.mnemonic.split_once('_').map_or("", |(_, rest)| rest)
    }

    /// How many of the leading operands receive results.
    pub(super) fn destination_count(&self) -> usize {
        let operation = self.operation();
        let is = |prefixes| starts_with_any(operation, prefixes);
        let has_result = match self.class {
            Class::Vector if is(WITH_CARRY_OUT) || is(SWAPS) => return 2,
            // From gfx10 on, `v_cmpx` writes `exec` alone.
            Class::Vector if is(&["cmpx_"]) => self.operands.len() > 2,
            Class::Vector | Class::Matrix => true,
            Class::VectorMemory | Class::ScalarMemory if operation.contains("atomic") => self.atomic_returns(),
            Class::VectorMemory => !is(&["store", "prefetch"]) && !self.loads_into_lds(),
            Class::Scalar | Class::ScalarMemory | Class::Branch => !is(SCALAR_WITHOUT_RESULT),
            Class::Lds => is(LDS_WITH_RESULT) || operation.contains("_rtn"),
            Class::Wait | Class::Barrier | Class::Trap | Class::Other => false,
        };
        usize::from(has_result)
    }

    /// Whether a load goes straight to the LDS address in `m0`, and so names no destination.
    pub(super) fn loads_into_lds(&self) -> bool {
        self.class == Class::VectorMemory && (self.has("lds") || self.mnemonic.contains("_lds_"))
    }

    fn atomic_returns(&self) -> bool {
        (self.modifiers.iter()).any(|flag| matches!(*flag, "glc" | "sc0") || flag.contains("RETURN"))
    }

    fn reads_destination(&self) -> bool {
        let operation = self.operation();
        // These atomics return the old value in the registers that held the new one.
        let in_place = starts_with_any(self.mnemonic, &["buffer_", "image_", "s_"]);
        starts_with_any(operation, ACCUMULATING)
            || starts_with_any(operation, SWAPS)
            || (in_place && operation.contains("atomic"))
    }

    fn saves_exec(&self) -> bool {
        self.mnemonic.contains("_saveexec_") || self.mnemonic.contains("_wrexec_")
    }

    fn sets_scc(&self) -> bool {
        let operation = self.operation();
        let is_float = operation.ends_with("_f32") || operation.ends_with("_f16");
        let is_silent = (is_float && !operation.starts_with("cmp")) || operation.contains("_nc_");
        self.mnemonic.starts_with("s_") && starts_with_any(operation, SETTING_SCC) && !is_silent
    }
}
