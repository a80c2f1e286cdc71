//! The arguments that a wave's kernel was launched with.
//!
//! Optimised code keeps no parameter in a place that the debugger knows, so they are read from the launch's own block.

use std::ops::Range;

use super::{known, known_if_asked, signature};
use crate::protocol::*;
use crate::session::{Lookup, Thread};

const MAX_PARAMETERS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: String,
    /// GDB's text. Without an `address` it is the present value, which the kernel may have changed.
    pub value: String,
    /// Its bytes in the launch's block.
    pub address: Option<Range<u64>>,
    /// The size of what it points to, for a kernel whose types the debugger does not know.
    pub pointee_size: Option<u64>,
}

/// Each parameter's name, and an expression for the value that the launch gave it. It is empty unless the frame is a
/// wave's kernel. While a step's answers are on their way it uses the last ones, so that no row disappears.
pub fn as_launched(lookup: &Lookup, frame: Context) -> Option<Vec<(String, String)>> {
    let wave = lookup.thread(frame.thread).ok().filter(|thread| thread.is_wave())?;
    let (stack, _) = lookup.latest(Backtrace { thread: wave.id }).ok()?;
    let kernel = (stack.len() == frame.frame as usize + 1).then_some(Context { lane: None, ..frame })?;
    let dispatch = wave.wave()?.dispatch.filter(|_| lookup.target.capabilities().topology)?;
    let names = lookup.latest(ParameterNames { thread: kernel.thread, frame: kernel.frame });
    let (launch, _) = lookup.latest(DispatchMemory { inferior: wave.inferior, dispatch }).ok()?;
    let (names, _) = names.ok()?;
    let number = |expression| Ok(parse_integer(lookup.latest(Evaluate { context: kernel, expression })?.0));
    let places = lay_out(lookup, kernel, launch, names, number).ok()?;
    Some(names.iter().zip(places).map(|(name, place)| (name.clone(), object_at(name, place.start))).collect())
}

/// An expression for the object at an address that has the type of `like`.
pub fn object_at(like: &str, address: u64) -> String {
    format!("{{__typeof__({like})}}{address:#x}")
}

/// What the debugger tells of the memory of a wave's launch. Any part may be missing.
pub fn launch_memory(lookup: &Lookup, wave: &Thread) -> Fact<LaunchMemory> {
    let dispatch = wave.wave().and_then(|id| id.dispatch).filter(|_| lookup.target.capabilities().topology);
    let launch = dispatch.map(|dispatch| lookup.get(DispatchMemory { inferior: wave.inferior, dispatch }));
    Ok(known_if_asked(launch)?.copied().unwrap_or_default())
}

/// `kernel` is the wave's outermost frame.
pub fn parameters(lookup: &Lookup, kernel: Context, launch: &LaunchMemory) -> Fact<Vec<Parameter>> {
    // It is needed next, and so travels in this round trip.
    launch.kernel.map(|address| lookup.get(SymbolAt { thread: kernel.thread, address }));
    let Some(names) = known(lookup.get(ParameterNames { thread: kernel.thread, frame: kernel.frame }))? else {
        return Ok(Vec::new());
    };
    if names.is_empty() {
        return from_metadata(lookup, kernel, launch);
    }
    let places = lay_out(lookup, kernel, launch, names, |expression| positive_number(lookup, kernel, expression))?;
    let parameter = |(index, name): (usize, &String)| {
        let evaluate = |expression| known(lookup.get(Evaluate { context: kernel, expression }));
        let launched = places.get(index).map(|place| evaluate(object_at(name, place.start))).transpose()?.flatten();
        let address = launched.and(places.get(index).cloned());
        let value = if launched.is_some() { launched } else { evaluate(name.clone())? };
        Ok(value.map(|value| Parameter { name: name.clone(), value: value.clone(), address, pointee_size: None }))
    };
    // All are asked for before the first error returns.
    let parameters: Vec<Fact<_>> = names.iter().take(MAX_PARAMETERS).enumerate().map(parameter).collect();
    parameters.into_iter().filter_map(Result::transpose).collect()
}

fn from_metadata(lookup: &Lookup, kernel: Context, launch: &LaunchMemory) -> Fact<Vec<Parameter>> {
    let parameter = |signature::LaunchedArgument { name, expression, address, pointee_size, .. }| {
        let value = known(lookup.get(Evaluate { context: kernel, expression }))?;
        Ok(value.map(|value| Parameter { name, value: value.clone(), address: Some(address), pointee_size }))
    };
    let arguments = signature::arguments(lookup, lookup.thread(kernel.thread)?, launch)?;
    let parameters: Vec<Fact<_>> = arguments.into_iter().take(MAX_PARAMETERS).map(parameter).collect();
    parameters.into_iter().filter_map(Result::transpose).collect()
}

/// The value of an expression, if it is a number above 0.
pub fn positive_number(lookup: &Lookup, context: Context, expression: String) -> Fact<Option<u64>> {
    let text = known(lookup.get(Evaluate { context, expression }))?;
    Ok(text.and_then(|text| parse_integer(text)).filter(|&number| number > 0))
}

/// The bytes of each parameter, as far as their types are known.
fn lay_out(
    lookup: &Lookup,
    kernel: Context,
    launch: &LaunchMemory,
    names: &[String],
    number: impl Fn(String) -> Fact<Option<u64>>,
) -> Fact<Vec<Range<u64>>> {
    // A parameter without a name is not listed, and would shift all that follow it.
    let symbol = known_if_asked(launch.kernel.map(|address| lookup.get(SymbolAt { thread: kernel.thread, address })))?;
    let is_each_named = symbol.and_then(|symbol| count_parameters(symbol)).is_none_or(|count| count == names.len());
    let Some(block) = launch.arguments.filter(|_| is_each_named) else { return Ok(Vec::new()) };
    let measure = |name| [format!("sizeof({name})"), format!("_Alignof(__typeof__({name}))")].map(&number);
    let (mut places, mut offset) = (Vec::new(), 0_u64);
    for [size, alignment] in names.iter().take(MAX_PARAMETERS).map(measure).collect::<Vec<_>>() {
        let (Some(size), Some(start)) = (size?, alignment?.and_then(|to| offset.checked_next_multiple_of(to))) else {
            break;
        };
        offset = start.saturating_add(size);
        places.push(block.0.wrapping_add(start)..block.0.wrapping_add(offset));
    }
    Ok(places)
}

/// `None` for a C symbol, which does not say.
fn count_parameters(symbol: &str) -> Option<usize> {
    let list = symbol[without_parameters(symbol).len()..].strip_prefix('(')?.strip_suffix(')')?;
    let mut depth = 0;
    let commas = list.chars().filter(|letter| {
        depth += i32::from("<({".contains(*letter)) - i32::from(">)}".contains(*letter));
        *letter == ',' && depth == 0
    });
    Some(commas.count() + usize::from(!list.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_the_parameters_of_a_symbol() {
        assert_eq!(count_parameters("void each<main::{lambda(int, int)#1}>(main::{lambda(int, int)#1}, int)"), Some(2));
        assert_eq!(count_parameters("scale(View<float, 2>, void (*)(int, int), int)"), Some(3));
        assert_eq!((count_parameters("idle()"), count_parameters("plain_c")), (Some(0), None));
    }
}
