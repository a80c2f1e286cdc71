//! From gfx10 on, `s_clause` makes the instructions after it run as one. No breakpoint may lie among them.

use super::Listing;
use super::graph::position;
use super::instruction::Instruction;

/// The operand's low bits are the clause's length, less one.
pub const MAX_CLAUSE: usize = 64;

pub fn is_clause(text: &str) -> bool {
    text.starts_with("s_clause")
}

/// The address of the `s_clause` whose clause holds the instruction at `address`.
pub fn clause_around(listing: &Listing, address: u64) -> Option<u64> {
    let mut earlier = listing[..position(listing, address)?].iter().rev().take(MAX_CLAUSE).enumerate();
    let (between, &(start, text)) = earlier.find(|(_, (_, text))| is_clause(text))?;
    (between <= Instruction::parse(text)?.last_integer()? as usize % MAX_CLAUSE).then_some(start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clause_holds_one_more_than_its_operand() {
        let load = "global_load_b32 v0, v[0:1], off";
        let listing = [(0, "s_clause 0x1"), (4, load), (12, load), (20, load)];
        assert_eq!([0, 4, 12, 20].map(|address| clause_around(&listing, address)), [None, Some(0), Some(0), None]);
    }
}
