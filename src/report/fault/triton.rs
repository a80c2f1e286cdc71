//! What the report says of a fault in a Triton kernel.

use serde::Serialize;

use crate::diagnosis::Cause;
use crate::diagnosis::fault::{MemoryCall, TritonFault};
use crate::report::{Sentence, Topic};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TritonReport {
    /// `tl.program_id` of the axes 0, 1 and 2.
    pub program_id: Option<[u32; 3]>,
    /// `tl.load`.
    pub call: Option<String>,
    pub has_mask: Option<bool>,
}

impl TritonReport {
    pub fn of(TritonFault { program_id, call, .. }: &TritonFault) -> Self {
        let (call, has_mask) = call.clone().map(|call| (call.name, call.has_mask)).unzip();
        Self { program_id: program_id.map(|id| [id.x, id.y, id.z]), call, has_mask }
    }
}

pub fn sentence(fault: &TritonFault, cause: Cause) -> Option<Sentence> {
    let program = fault.program_id.map(|id| format!("program id {id}"));
    let within = program.as_ref().map(|program| format!(", in {program}")).unwrap_or_default();
    let likely = if fault.is_exact { "" } else { " likely" };
    Some(match fault.suspect(cause) {
        Some(MemoryCall { name, has_mask: false }) => {
            Topic::What.sentence(format!("A mask is{likely} missing from `{name}`{within}."))
        }
        Some(MemoryCall { name, .. }) => {
            Topic::What.sentence(format!("The mask of `{name}`{likely} lets it through{within}."))
        }
        None => Topic::Who.sentence(format!("It is in {}.", program?)),
    })
}
