//! A scalar's value in each active lane of a wave, by the quickest way that is sure to be right.

use crate::inspect::Scalar;
use crate::inspect::memory::element::{ElementType, NumberFormat};
use crate::protocol::*;
use crate::session::Lookup;

/// What to ask of each lane.
#[derive(Clone, Debug, PartialEq)]
pub enum LaneRequest {
    /// The nth of a frame's [`Variables`], and its name unless an inner one hides it.
    Local(usize, Option<String>),
    /// A member or element of a local, and so at one address in every lane.
    Part(String),
    Expression(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct LaneValues {
    pub values: Vec<(Lane, Scalar)>,
    pub wave_size: u32,
    pub stale: bool,
}

pub fn read_lanes(
    lookup: &Lookup,
    site: &EvaluationContext,
    spread: &LaneRequest,
    type_name: &str,
) -> Fact<LaneValues> {
    if !lookup.target.capabilities().lanes {
        return Err(Unavailable::because("this debugger cannot read lanes"));
    }
    let (&Exec { active: lanes, wave_size }, old_lanes) = lookup.latest(ExecMask { thread: site.context.thread })?;
    if let LaneRequest::Local(_, Some(name)) | LaneRequest::Part(name) = spread {
        match lookup.latest(stored_query(site, name, wave_size)) {
            Ok((Some(storage), stale)) if is_confirmed(storage) => {
                let values =
                    lanes.iter().filter_map(|lane| Some((lane, decode(storage.layout, &storage.bytes, lane)?)));
                return Ok(LaneValues { values: values.collect(), wave_size, stale: stale || old_lanes });
            }
            Err(Unavailable::Pending) => return Err(Unavailable::Pending),
            _ => {}
        }
    }
    // The lanes are part of the query, so it waits until they are known for this stop. Over a link that costs more
    // than asking again for the few steps that change them.
    if old_lanes && !lookup.target.remote {
        lookup.get(ExecMask { thread: site.context.thread })?;
    }
    let site = site.in_lane(None);
    let (texts, stale): (Vec<_>, _) = match spread {
        _ if lanes.is_empty() => (Vec::new(), false),
        LaneRequest::Local(index, _) => {
            let (listed, stale) = lookup.latest(LaneVariables { site, lanes })?;
            let value = |variables: &[Variable]| variables.get(*index)?.value.clone();
            (listed.iter().filter_map(|(lane, variables)| Some((*lane, value(variables)?))).collect(), stale)
        }
        LaneRequest::Part(expression) | LaneRequest::Expression(expression) => {
            let (guard, expression) = (evaluation_settings(lookup)?, expression.clone());
            let (values, stale) = lookup.latest(EvaluateInLanes { site, guard, expression, lanes })?;
            (values.iter().map(|(lane, value)| (*lane, value.clone().unwrap_or("<error".into()))).collect(), stale)
        }
    };
    let float_bytes = float_bytes(type_name, texts.iter().map(|(_, text)| text.as_str()));
    let read = |text: &str| match text {
        _ if text.starts_with("<error") => Scalar::Text("unreadable".into()),
        _ => Scalar::read(without_reference_address(text), float_bytes),
    };
    Ok(LaneValues {
        values: texts.iter().map(|(lane, text)| (*lane, read(text))).collect(),
        wave_size,
        stale: stale || old_lanes,
    })
}

/// The user's current settings, which are restored after the evaluation.
pub fn evaluation_settings(lookup: &Lookup) -> Fact<EvaluationSettings> {
    match lookup.latest(ShowEvaluationSettings)? {
        (_, true) if !lookup.target.is_running() => Err(Unavailable::Pending),
        (guard, _) => Ok(guard.clone()),
    }
}

/// A local's place in private memory, if it has one and GDB reads the same value there.
pub fn private_storage<'a>(lookup: &Lookup<'a>, site: &EvaluationContext, name: &str) -> Fact<Option<&'a Storage>> {
    let wave_size = lookup.get(ExecMask { thread: site.context.thread })?.wave_size;
    Ok(lookup.get(stored_query(site, name, wave_size))?.as_ref().filter(|storage| is_confirmed(storage)))
}

pub fn is_private_scalar(lookup: &Lookup, site: &EvaluationContext, name: &str) -> Fact<bool> {
    let wave_size = lookup.get(ExecMask { thread: site.context.thread })?.wave_size;
    Ok(lookup.get(stored_query(site, name, wave_size))?.is_some())
}

pub fn decode(layout: ScalarLayout, bytes: &[u8], lane: Lane) -> Option<Scalar> {
    let bits = layout.bits(bytes, lane)?;
    let kind = match layout.kind {
        ScalarKind::Boolean if bits < 2 => return Some(Scalar::Text((bits == 1).to_string())),
        ScalarKind::Unsigned | ScalarKind::Boolean => NumberFormat::Unsigned,
        ScalarKind::Signed => NumberFormat::Signed,
        ScalarKind::Float => NumberFormat::Float,
        ScalarKind::Pointer => NumberFormat::Hex,
    };
    Some(ElementType::new(kind, layout.size as u64).value(bits))
}

/// The size of a floating-point value. Behind a typedef, only the values tell that it is one, and the wider is safe.
pub(in crate::inspect) fn float_bytes<'a>(type_name: &str, mut texts: impl Iterator<Item = &'a str>) -> Option<usize> {
    let is_fraction =
        |text: &str| text.contains("nan(") || text.parse::<f64>().is_ok() && text.parse::<i128>().is_err();
    match type_name.trim_start_matches("const ").trim_end_matches([' ', '&']) {
        "float" | "real(kind=4)" => Some(4),
        "double" | "real(kind=8)" => Some(8),
        _ => texts.any(is_fraction).then_some(8),
    }
}

/// GDB prints a reference as `@0x7ffe: 5`.
pub(in crate::inspect) fn without_reference_address(text: &str) -> &str {
    text.strip_prefix('@').and_then(|rest| rest.split_once(": ")).map_or(text, |(_, value)| value)
}

fn stored_query(site: &EvaluationContext, name: &str, wave_size: u32) -> FindPrivateScalar {
    FindPrivateScalar { site: site.in_lane(Some(WITNESS_LANE)), name: name.into(), wave_size }
}

fn is_confirmed(Storage { layout, bytes, witness }: &Storage) -> bool {
    let float_bytes = (layout.kind == ScalarKind::Float).then_some(layout.size);
    decode(*layout, bytes, WITNESS_LANE) == Some(Scalar::read(witness, float_bytes))
}
