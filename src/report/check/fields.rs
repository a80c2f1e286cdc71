//! A finding in the fields of a fault's report.

use super::{bad_value, lds, slack};
use crate::diagnosis::Certainty;
use crate::journal::*;
use crate::protocol::*;
use crate::report::fault::{BufferReport, FaultReport};

/// Fills in what a finding knows, and a signal would have left to the wave's registers.
pub fn complete(report: &mut FaultReport, finding: &Finding) {
    (report.signal, report.check) = (None, Some(finding.kind));
    report.active_lanes = finding.site.as_ref().map(|site| site.active);
    report.waves = usize::from(finding.site.is_some());
    match &finding.defect {
        Defect::SlackWritten(written) => {
            let [first, last] = written.bytes.map(|offset| Address(written.start.wrapping_add_signed(offset)));
            (report.address, report.address_range, report.access) = (Some(first), Some([first, last]), Some("write"));
            report.explanation = slack::HOW_SURE.into();
            report.buffer = Some(BufferReport {
                name: written.name.clone(),
                offset: written.bytes[0],
                size: Some(written.size),
                allocated_at: written.allocated_by.place.clone(),
                freed_at: None,
                certainty: Certainty::Exact,
                stray_lanes: None,
            });
        }
        Defect::Lds(defect) => {
            (report.access, report.bytes) = (Some(crate::report::words::noun(defect.access)), Some(defect.bytes));
            report.address = Some(Address(u64::from(defect.offset as u32)));
            report.explanation = lds::how_sure(finding).into();
            report.conflict = lds::ConflictReport::of(defect);
            report.buffer = Some(BufferReport {
                name: defect.element.as_ref().map(|element| element.name.clone()),
                offset: defect.offset,
                size: Some(defect.size),
                allocated_at: None,
                freed_at: None,
                certainty: Certainty::Likely,
                stray_lanes: None,
            });
        }
        Defect::BadValue(value @ BadValue { stored, origin }) => {
            let address = stored.elements.first_address();
            report.address = Some(Address(address));
            report.explanation = bad_value::how_sure(finding, origin);
            report.value = Some(bad_value::ValueReport::of(value));
            report.operands =
                if let ValueOrigin::Made { operands, .. } = origin { Some(operands.clone()) } else { None };
            report.buffer = Some(BufferReport {
                name: Some(stored.name.clone()),
                offset: address.wrapping_sub(stored.elements.pointer).cast_signed(),
                size: stored.size,
                allocated_at: stored.allocated_at.clone(),
                freed_at: None,
                certainty: Certainty::Exact,
                stray_lanes: None,
            });
        }
    }
}
