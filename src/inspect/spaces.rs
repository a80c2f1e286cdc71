//! Makes up for two gaps in how ROCgdb and the compiler place data in LDS and on the stack.

use std::sync::LazyLock;

use regex::Regex;

use super::known;
use crate::isa::Space;
use crate::protocol::*;
use crate::session::Lookup;

/// Before ROCm 10.2, a pointer to the stack or LDS is a bare number, and GDB cannot follow it. This finds such a number
/// in a value or in an error, and says where it points.
pub fn bare_pointer(text: &str) -> Option<Pointer> {
    static NUMBER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:^|[ @])0x([0-9a-f]{13})\b").expect("it is valid"));
    with_space(u64::from_str_radix(&NUMBER.captures(text)?[1], 16).ok()?)
}

pub fn with_space(address: u64) -> Option<Pointer> {
    match Space::Generic.resolve(address) {
        (Space::Local, offset) => Some(Pointer { space: AddressSpace::Local, address: Address(offset) }),
        (Space::Private, offset) => Some(Pointer { space: AddressSpace::PrivateLane, address: Address(offset) }),
        _ => None,
    }
}

/// An expression for `pointer` that GDB can follow. It holds in every lane, wherever that lane's pointer points.
pub fn followable(pointer: &str, space: AddressSpace) -> String {
    let aperture = if space == AddressSpace::Local { Space::LOCAL_APERTURE } else { Space::PRIVATE_APERTURE };
    let (number, space) = (format!("(unsigned long)({pointer})"), space.name());
    format!("({number}>>32=={aperture:#x}?(__typeof__({pointer})){space}#(unsigned){number}:({pointer}))")
}

/// Those of these names whose values would be another variable's.
///
/// The compiler says that every `__shared__` variable is at `local#0x0`. That is sure only of one that fills the LDS.
pub fn misplaced_shared(lookup: &Lookup, site: &EvaluationContext, names: Vec<String>) -> Fact<Vec<String>> {
    let wave = lookup.thread(site.context.thread)?;
    let dispatch = wave.wave().and_then(|id| id.dispatch).filter(|_| lookup.target.capabilities().topology);
    let launch = dispatch.map(|dispatch| lookup.latest(DispatchMemory { inferior: wave.inferior, dispatch }));
    let launch = launch.map(known).transpose()?.flatten().map(|(launch, _)| *launch).unwrap_or_default();
    if names.is_empty() || launch.shared == Some(0) || !wave.is_wave() || !lookup.target.capabilities().lanes {
        return Ok(Vec::new());
    }
    let site = site.in_lane(None);
    let Some((sizes, _)) = known(lookup.latest(SizeAtStartOfLds { site: site.clone(), names: names.clone() }))? else {
        return Ok(Vec::new());
    };
    // The launch's size includes dynamic shared memory. The kernel's descriptor begins with that of the rest.
    let descriptor = launch.descriptor.filter(|_| sizes.iter().any(|size| size.is_some() && *size != launch.shared));
    let read = |at| Evaluate { context: Context::of(wave.id), expression: format!("*(unsigned *){at}") };
    let fixed = descriptor.map(|at| known(lookup.latest(read(at)))).transpose()?.flatten();
    let fixed = fixed.and_then(|(text, _)| parse_integer(text));
    let is_misplaced = |size: &Option<u64>| size.is_some() && *size != launch.shared && *size != fixed;
    Ok(names.into_iter().zip(sizes).filter(|(_, size)| is_misplaced(size)).map(|(name, _)| name).collect())
}

pub fn why_misplaced(name: &str) -> Unavailable {
    Unavailable::because(format!("the compiler does not say where in LDS `{name}` is; try :memory local#0"))
}
