//! The arguments of a kernel whose debug information has none, from its code object and the launch's block.

use std::ops::Range;

use super::known;
use crate::protocol::*;
use crate::session::{Lookup, Thread};

/// Of a structure that is passed by value, this many words are shown.
const MAX_WORDS: u32 = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct LaunchedArgument {
    /// `arg0` and so on, where it is unknown.
    pub name: String,
    /// As the kernel's language spells it, or else its size.
    pub type_name: String,
    /// Gives GDB's value for it.
    pub expression: String,
    pub address: Range<u64>,
    pub pointee_size: Option<u64>,
}

/// Empty if they cannot be found.
pub fn arguments(lookup: &Lookup, wave: &Thread, launch: &LaunchMemory) -> Fact<Vec<LaunchedArgument>> {
    let (Some(entry), Some(block)) = (launch.kernel, launch.arguments) else { return Ok(Vec::new()) };
    let Some(code_object) = lookup.target.inferior(wave.inferior).and_then(|inferior| inferior.code_object_at(entry))
    else {
        return Ok(Vec::new());
    };
    let declared = known(lookup.get(KernelSignature { thread: wave.id, code_object: code_object.into(), entry }))?;
    Ok(declared.into_iter().flatten().enumerate().map(|(index, declared)| launched(index, declared, block)).collect())
}

fn launched(index: usize, declared: &DeclaredArgument, block: Address) -> LaunchedArgument {
    let DeclaredArgument { name, type_name, offset, size, is_pointer } = declared;
    let start = block.0.wrapping_add((*offset).into());
    let (c_type, scalar_size) = scalar(type_name).unzip();
    let c_type = match (c_type.flatten(), size) {
        (pointee, _) if *is_pointer => format!("{} *", pointee.unwrap_or("void")),
        (Some(c_type), _) if scalar_size == Some((*size).into()) => c_type.into(),
        (_, 1) => "unsigned char".into(),
        (_, 2) => "short".into(),
        (_, 4) => "int".into(),
        // Any word may be a pointer.
        (_, 8) => "void *".into(),
        _ if size % 8 == 0 => format!("void *[{}]", (size / 8).clamp(1, MAX_WORDS)),
        _ => format!("int[{}]", (size / 4).clamp(1, MAX_WORDS)),
    };
    LaunchedArgument {
        name: if name.is_empty() { format!("arg{index}") } else { name.clone() },
        type_name: match is_pointer {
            _ if !type_name.is_empty() => type_name.clone(),
            true => "pointer".into(),
            false => format!("{size} bytes"),
        },
        expression: format!("{{{c_type}}}{start:#x}"),
        address: start..start.saturating_add((*size).into()),
        pointee_size: scalar_size.filter(|_| *is_pointer),
    }
}

/// GDB's built-in type for a number, or for what a pointer points to, if it has one; and its size.
fn scalar(type_name: &str) -> Option<(Option<&'static str>, u64)> {
    // Triton puts the star first, and C++ last.
    let target = type_name.strip_prefix('*').or(type_name.strip_suffix('*')).unwrap_or(type_name);
    Some(match target.trim_end_matches(" const") {
        "f64" | "double" => (Some("double"), 8),
        "f32" | "float" => (Some("float"), 4),
        "i64" | "long" | "long long" => (Some("long"), 8),
        "u64" | "unsigned long" | "unsigned long long" => (Some("unsigned long"), 8),
        "i32" | "int" => (Some("int"), 4),
        "u32" | "unsigned int" => (Some("unsigned int"), 4),
        "i16" | "short" => (Some("short"), 2),
        "f16" | "bf16" | "_Float16" | "__half" => (None, 2),
        // GDB would print a pointer to `char` as text.
        "i8" | "i1" | "bool" | "char" | "signed char" | "unsigned char" => (None, 1),
        small_float if small_float.starts_with("f8") => (None, 1),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(type_name: &str, size: u32, is_pointer: bool) -> (String, Option<u64>) {
        let declared =
            DeclaredArgument { name: String::new(), type_name: type_name.into(), offset: 8, size, is_pointer };
        let argument = launched(1, &declared, Address(0x100));
        (argument.expression, argument.pointee_size)
    }

    #[test]
    fn reads_each_argument_as_the_type_that_is_known() {
        assert_eq!(check("*f32", 8, true), ("{float *}0x108".into(), Some(4)));
        assert_eq!(check("*bf16", 8, true), ("{void *}0x108".into(), Some(2)));
        assert_eq!(check("double const*", 8, true), ("{double *}0x108".into(), Some(8)));
        assert_eq!(check("float**", 8, true), ("{void *}0x108".into(), None));
        assert_eq!(check("f32", 4, false), ("{float}0x108".into(), None));
        assert_eq!(check("View<float>", 24, false), ("{void *[3]}0x108".into(), None));
    }
}
