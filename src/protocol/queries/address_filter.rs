//! A breakpoint condition that holds only for a wave whose access leaves good memory. It needs a GDB with Python.

use std::ops::Range;

use itertools::Itertools;

use crate::isa::{Access, Bank};
use crate::protocol::*;

queries! {
    /// Defines the function that [`address_filter`] calls, anew for each list. The ranges are in order and apart.
    pub struct DefineAddressFilter {
        pub ranges: Vec<Range<u64>>,
    }
}

impl Query for DefineAddressFilter {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let ranges = self.ranges.iter().map(|range| format!("[{},{}]", range.start, range.end)).join(",");
        vec![console(
            "",
            python(&format!("{}\nAddressFilter([{ranges}])", include_str!("../python/address_filter.py"))),
        )]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn captures_output(&self) -> bool {
        true
    }
}

/// The condition for a breakpoint on this instruction, if its address is a plain sum of numbered registers.
pub fn address_filter(instruction: &str) -> Option<String> {
    let access = Access::decode(instruction)?;
    let (terms, constant) = access.global_sum()?;
    terms.iter().all(|(register, _)| matches!(register.bank, Bank::Vector | Bank::Scalar)).then_some(())?;
    let terms = terms.iter().map(|(register, factor)| format!("['{register}',{factor}]")).join(",");
    Some(format!("$_wavebreak_strays(\"[{},{constant},[{terms}]]\")", access.bytes))
}
