//! Says in one line what a common instruction does.

use itertools::Itertools;

use super::access::{Access, AccessKind, Space};
use super::class::Class;
use super::instruction::{Instruction, Operand};
use super::text::starts_with_any;

/// One plain line with the instruction's own operands, such as "v4 = v2 × v3 + v1, in each active
/// lane". `None` for host code, rare instructions and modifiers that would make the line untrue.
pub fn describe(text: &str) -> Option<String> {
    let instruction = Instruction::parse(text)?;
    if let Some(access) = Access::decode(text) {
        return memory(&instruction, &access);
    }
    if let Some(line) = fixed(instruction.mnemonic) {
        return fill(line, &instruction.operands);
    }
    match instruction.class {
        Class::Wait => wait(&instruction),
        Class::Branch => branch(&instruction),
        Class::Trap => Some(trap(&instruction).to_owned()),
        Class::Matrix if instruction.operands.len() == 4 && instruction.modifiers.is_empty() => {
            let line = "{0} = {1} × {2} + {3}, as matrices spread over the wave's lanes";
            fill(line, &instruction.operands)
                .filter(|_| !starts_with_any(instruction.operation(), &["smfmac", "swmmac"]))
        }
        Class::Scalar => computation(&instruction),
        Class::Vector => {
            let mut line = computation(&instruction)?;
            if let Some(second) = &instruction.dual {
                line = format!("{line} and {}", computation(second)?);
            }
            Some(line + ", in each active lane")
        }
        _ => None,
    }
}

/// Instructions with a line of their own, in which `{0}` is the first operand.
fn fixed(mnemonic: &str) -> Option<&'static str> {
    Some(match mnemonic {
        "s_endpgm" => "end the wave",
        "s_barrier" | "s_barrier_wait" => "wait for the other waves of the workgroup",
        "s_barrier_signal" => "tell the workgroup that this wave has reached the barrier",
        "s_nop" => "do nothing for a few cycles",
        "s_sleep" => "sleep for about {0} × 64 cycles",
        "s_delay_alu" | "s_clause" => "a scheduling hint that changes no value",
        "s_branch" => "jump",
        "s_getpc_b64" => "{0} = the address of the next instruction",
        "s_setpc_b64" => "jump or return to the address in {0}",
        "s_swappc_b64" => "call the address in {1}, with the return address in {0}",
        "s_call_b64" => "call, with the return address in {0}",
        "s_memtime" | "s_memrealtime" => "{0} = the clock",
        "v_readlane_b32" => "{0} = lane {2} of {1}",
        "v_readfirstlane_b32" => "{0} = the first active lane of {1}",
        "v_writelane_b32" => "lane {2} of {0} = {1}",
        _ => return None,
    })
}

/// The value of an operation, in which `{0}` is the first source.
fn formula(operation: &str) -> Option<&'static str> {
    Some(match operation {
        "mov" | "movk" | "accvgpr_read" | "accvgpr_write" | "accvgpr_mov" => "{0}",
        "add" | "add_co" | "add_nc" | "addk" => "{0} + {1}",
        "sub" | "sub_co" | "sub_nc" => "{0} - {1}",
        "subrev" | "subrev_co" | "subrev_nc" => "{1} - {0}",
        "addc" | "addc_co" | "add_co_ci" => "{0} + {1} + the carry in {2}",
        "subb" | "subb_co" | "sub_co_ci" => "{0} - {1} - the borrow in {2}",
        "add3" => "{0} + {1} + {2}",
        "mul" | "mul_lo" | "mulk" => "{0} × {1}",
        "mul_hi" => "the high half of {0} × {1}",
        "fma" | "mad" | "mad_co" | "fmaak" | "fmamk" | "madak" | "madmk" => "{0} × {1} + {2}",
        "fmac" | "mac" => "{1} × {2} + {0}",
        "min" | "min_num" => "min({0}, {1})",
        "max" | "max_num" => "max({0}, {1})",
        "min3" | "min3_num" => "min({0}, {1}, {2})",
        "max3" | "max3_num" => "max({0}, {1}, {2})",
        "and" => "{0} & {1}",
        "or" => "{0} | {1}",
        "xor" => "{0} ^ {1}",
        "not" => "~{0}",
        "andn2" | "and_not1" => "{0} & ~{1}",
        "orn2" | "or_not1" => "{0} | ~{1}",
        "or3" => "{0} | {1} | {2}",
        "and_or" => "({0} & {1}) | {2}",
        "lshl" => "{0} << {1}",
        "lshr" => "{0} >> {1}",
        "ashr" => "{0} >> {1}, keeping the sign",
        "lshlrev" => "{1} << {0}",
        "lshrrev" => "{1} >> {0}",
        "ashrrev" => "{1} >> {0}, keeping the sign",
        "lshl_add" => "({0} << {1}) + {2}",
        "lshl_or" => "({0} << {1}) | {2}",
        "add_lshl" => "({0} + {1}) << {2}",
        "bfe" => "{2} bits of {0} from bit {1}",
        "cndmask" => "{1} if the lane's bit of {2} is set, else {0}",
        "cselect" => "{0} if {2} is set, else {1}",
        "rcp" | "rcp_iflag" => "1 / {0}",
        "sqrt" => "sqrt({0})",
        "rsq" => "1 / sqrt({0})",
        "exp" => "2 to the power {0}",
        "log" => "log2({0})",
        "ldexp" => "{0} × 2 to the power {1}",
        "floor" => "floor({0})",
        "ceil" => "ceil({0})",
        "trunc" => "trunc({0})",
        "abs" => "abs({0})",
        _ => return None,
    })
}

fn computation(instruction: &Instruction) -> Option<String> {
    // Modifiers clamp results, pick halves or read other lanes.
    if !instruction.modifiers.is_empty() {
        return None;
    }
    let parts = instruction.operation().split('_').filter(|&part| part != "dual");
    let (types, name): (Vec<_>, Vec<_>) = parts.partition(|part| is_type(part));
    let name = name.join("_");
    let operands = with_true_constants(instruction);
    let (results, named) = operands.split_at_checked(instruction.destination_count())?;
    if let ("cmp" | "cmpk" | "cmpx", relation) = name.split_once('_').unwrap_or_default() {
        return comparison(instruction, relation, named);
    }
    let destination = results.first()?;
    if let Some(operation) = name.strip_suffix("_saveexec") {
        let mask = fill(formula(operation)?, &[named.first()?.as_str(), "exec"])?;
        return Some(format!("{destination} = exec, then exec = {mask}"));
    }
    if let ("cvt", [to, from]) = (name.as_str(), &types[..]) {
        return Some(format!("{destination} = {} converted from {from} to {to}", named.first()?));
    }
    let mut sources = named.to_vec();
    match name.as_str() {
        "fmac" | "mac" | "addk" | "mulk" => sources.insert(0, destination.clone()),
        "cndmask" => sources.push("vcc".to_owned()),
        // `s_bfe` packs position and width into one operand, which the formula does not fit.
        "bfe" => {}
        _ if instruction.class == Class::Scalar => sources.push("scc".to_owned()),
        _ => {}
    }
    let value = fill(formula(&name)?, &sources)?;
    Some(match results.get(1).filter(|&carry| carry != "null") {
        Some(carry) => format!("{destination} = {value}, with the carry out in {carry}"),
        None => format!("{destination} = {value}"),
    })
}

fn comparison(instruction: &Instruction, relation: &str, sources: &[String]) -> Option<String> {
    let test = match relation {
        "eq" => "{0} == {1}",
        // Unlike `!=`, this is false for a NaN.
        "lg" if instruction.mnemonic.contains("_f") => "{0} < {1} or {0} > {1}",
        "ne" | "neq" | "lg" => "{0} != {1}",
        "lt" => "{0} < {1}",
        "le" => "{0} <= {1}",
        "gt" => "{0} > {1}",
        "ge" => "{0} >= {1}",
        "nlt" => "not {0} < {1}",
        "nle" => "not {0} <= {1}",
        "ngt" => "not {0} > {1}",
        "nge" => "not {0} >= {1}",
        "u" => "{0} or {1} is NaN",
        "o" => "neither {0} nor {1} is NaN",
        _ => return None,
    };
    let test = fill(test, sources)?;
    Some(format!("{} = ({test})", instruction.writes().iter().join(" = ")))
}

fn memory(instruction: &Instruction, access: &Access) -> Option<String> {
    let size = match access.bytes {
        1 => "1 byte".to_owned(),
        bytes => format!("{bytes} bytes"),
    };
    let space = match access.space {
        Space::Global => "",
        Space::Generic => "flat address ",
        Space::Private => "private address ",
        Space::Local => "LDS address ",
    };
    let mut place = format!("{space}{}", access.mode);
    match access.second {
        Some(distance @ 0..) => place += &format!(" and {distance} bytes further on"),
        Some(distance) => place += &format!(" and {} bytes before", -distance),
        None => {}
    }
    let data = data_operands(instruction, access);
    let line = match (access.kind, access.destination) {
        (AccessKind::Read, Some(to)) => format!("load {size} from {place} into {to}"),
        (AccessKind::Read, None) => format!("load {size} from {place} into LDS"),
        (AccessKind::Write, _) if instruction.has("lds") => return None,
        (AccessKind::Write, _) => format!("store {size} of {data} to {place}"),
        (AccessKind::Atomic, result) => {
            let is_noise = |part: &str| is_type(part) || matches!(part, "buffer" | "atomic" | "rtn" | "x2");
            let name = instruction.operation().split('_').filter(|part| !is_noise(part)).join(" ");
            let old = result.map(|to| format!(", with the old value into {to}")).unwrap_or_default();
            format!("atomic {name} of {data} on {size} at {place}{old}")
        }
    };
    Some(if access.per_lane { line + ", in each active lane" } else { line })
}

/// What a store or an atomic sends to memory.
fn data_operands(instruction: &Instruction, access: &Access) -> String {
    let comes_first =
        !access.per_lane || instruction.mnemonic.contains("buffer_") || instruction.mnemonic.contains("addtid");
    let operands = instruction.operands.iter().map(|operand| operand.registers());
    if comes_first {
        return operands.take(1).flatten().join("");
    }
    let after_address = operands.skip(instruction.destination_count() + 1).flatten();
    after_address.filter(|registers| registers.bank.is_vector()).join(" and ")
}

fn wait(instruction: &Instruction) -> Option<String> {
    let number = instruction.last_integer();
    let counts = match instruction.mnemonic.strip_prefix("s_wait")? {
        "cnt" => vec![
            ("vector memory accesses", instruction.value("vmcnt")),
            ("scalar and LDS accesses", instruction.value("lgkmcnt")),
        ],
        "cnt_vscnt" | "_storecnt" => vec![("vector stores", number)],
        "_loadcnt" => vec![("vector loads", number)],
        "_kmcnt" => vec![("scalar loads", number)],
        "_dscnt" => vec![("LDS accesses", number)],
        pair @ ("_loadcnt_dscnt" | "_storecnt_dscnt") => {
            let first = if pair.starts_with("_load") { "vector loads" } else { "vector stores" };
            vec![(first, Some(number? >> 8 & 0x3f)), ("LDS accesses", Some(number? & 0x3f))]
        }
        _ => return None,
    };
    let waits = counts.iter().filter_map(|&(what, count)| match count? {
        0 => Some(format!("all {what}")),
        count => Some(format!("all but {count} of the {what}")),
    });
    let waits = waits.collect_vec().join(" and ");
    (!waits.is_empty()).then(|| format!("wait for {waits}"))
}

fn branch(instruction: &Instruction) -> Option<String> {
    let condition = match instruction.mnemonic.strip_prefix("s_cbranch_")? {
        "scc0" => "scc is 0",
        "scc1" => "scc is 1",
        "vccz" => "vcc is 0",
        "vccnz" => "vcc is not 0",
        "execz" => "no lane is active",
        "execnz" => "any lane is active",
        _ => return None,
    };
    Some(format!("jump if {condition}"))
}

fn trap(instruction: &Instruction) -> &'static str {
    match instruction.operands.first() {
        Some(Operand::Integer(2)) => "abort: a failed assert, abort() or __builtin_trap()",
        Some(Operand::Integer(3)) => "stop in the debugger: __builtin_debugtrap()",
        _ => "enter the trap handler",
    }
}

/// Whether part of a mnemonic is a type, such as `f32`. The 24-bit ones are not, since they also
/// cut their operands short.
fn is_type(part: &str) -> bool {
    matches!(part.strip_prefix(['b', 'i', 'u', 'f']), Some("16" | "32" | "64"))
}

/// The operands as text. The disassembler prints a float literal as its bits, and the signed 16-bit
/// constant of `s_movk_i32` and the like as if it were unsigned.
fn with_true_constants(instruction: &Instruction) -> Vec<String> {
    let mnemonic = instruction.mnemonic;
    let is_short = starts_with_any(mnemonic, &["s_movk", "s_addk", "s_mulk", "s_cmpk"]);
    // The exponent of `v_ldexp_f32` is an integer.
    let has_float_sources = mnemonic.ends_with("_f32") && !mnemonic.contains("ldexp");
    (instruction.operands.iter())
        .map(|operand| match *operand {
            Operand::Integer(bits) if is_short && mnemonic.ends_with("_i32") => (bits as i16).to_string(),
            Operand::Integer(bits @ 0x80_0000..) if has_float_sources => {
                format!("{:?}", f32::from_bits(bits as u32))
            }
            _ => operand.to_string(),
        })
        .collect()
}

/// Replaces each `{N}`. `None` if there is no such operand.
fn fill(template: &str, operands: &[impl ToString]) -> Option<String> {
    let mut pieces = template.split('{');
    let mut line = pieces.next()?.to_owned();
    for piece in pieces {
        let (position, rest) = piece.split_once('}')?;
        line += &operands.get(position.parse::<usize>().ok()?)?.to_string();
        line += rest;
    }
    Some(line)
}
