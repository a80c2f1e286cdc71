//! A workgroup's whole LDS as an array.
//!
//! The compiler often gives a `__shared__` array no address, but the source and its type still tell what it holds.

use super::element::{ElementType, NumberFormat};
use super::region::{DeclaredType, MemoryRequest};
use crate::inspect::dispatch::lds_bytes;
use crate::inspect::known;
use crate::protocol::*;
use crate::session::Lookup;

/// What to show for the focused wave. `given` has the type, the shape and the view that the user chose, if any.
pub fn request(lookup: &Lookup, given: &MemoryRequest) -> Fact<MemoryRequest> {
    let wave = lookup.target.focused_thread().filter(|thread| thread.is_wave());
    let wave = wave.ok_or(Unavailable::because("only a wave has LDS; select one first"))?;
    let (bytes, declared) = (lds_bytes(lookup, wave), declared_type(lookup));
    let (bytes, declared) = (bytes?, known(declared)?.flatten());
    if bytes == 0 {
        return Err(Unavailable::because("this launch has no LDS"));
    }
    let natural = declared.as_ref().and_then(|it| it.element).unwrap_or(ElementType::new(NumberFormat::Float, 4));
    let element = given.element.unwrap_or(natural);
    let count = given.count.unwrap_or(bytes.div_ceil(element.bytes));
    let row = declared.and_then(|it| it.columns).map(|columns| columns.saturating_mul(natural.bytes) / element.bytes);
    let columns = given.columns.or(row.filter(|&row| row > 0 && count.is_multiple_of(row) && given.count.is_none()));
    Ok(MemoryRequest { expression: "local#0".into(), element: Some(element), count: Some(count), columns, ..*given })
}

/// That of the last `__shared__` above the focused line, or else of the first below it.
fn declared_type(lookup: &Lookup) -> Fact<Option<DeclaredType>> {
    let Some(context) = lookup.target.focus.context() else { return Ok(None) };
    let frame = lookup.frame(context.thread, context.frame)?;
    let Some(SourceLine { file, line }) = &frame.source else { return Ok(None) };
    let text = lookup.source(file)?;
    let mut lines = (1..=*line).rev().chain(line + 1..=text.lines());
    let declaration = |number| {
        let (before, rest) = text.line(number)?.split("//").next()?.split_once("__shared__")?;
        let words = format!("{} {}", before.replace("extern", ""), rest.split(['[', ';', ',', '=']).next()?);
        let (type_name, name) = words.trim_end().rsplit_once([' ', '\t'])?;
        Some((type_name.to_owned(), name.to_owned()))
    };
    let Some((type_name, name)) = lines.find_map(declaration) else { return Ok(None) };
    // GDB has the type with a template's arguments and the sizes filled in.
    let variables = known(lookup.get(Variables { site: EvaluationContext::new(context, frame) }))?;
    let listed = variables.into_iter().flatten().find(|variable| variable.name == name);
    let listed = listed.map(|variable| DeclaredType::read(&variable.type_name)).filter(|it| it.element.is_some());
    Ok(Some(listed.unwrap_or_else(|| DeclaredType::read(&type_name))))
}
