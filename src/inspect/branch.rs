//! Which lanes of a wave took each side of the branch that it is in.

use super::memo::Memo;
use super::memory::pages::Pages;
use super::registers::{RegisterSet, lanes_of};
use crate::isa::{self, DivergentBranch, MaskWord, Register, RegisterFile, RegisterValues, Space};
use crate::protocol::*;
use crate::session::{Lookup, Thread};

#[derive(Clone, Debug, PartialEq)]
pub struct BranchSides {
    /// The line of the condition. It is unknown if the other lanes left at several, or left a loop.
    pub line: Option<SourceLine>,
    pub here: LaneSet,
    pub elsewhere: LaneSet,
}

/// The innermost branch of the wave's function at which its lanes parted. With all lanes active it asks for nothing.
pub fn sides(lookup: &Lookup, wave: &Thread) -> Fact<Option<BranchSides>> {
    thread_local!(static BRANCHES: Memo<Listing, Address, Vec<DivergentBranch>> = const { Memo::new() });
    let exec = lookup.get(ExecMask { thread: wave.id });
    let is_whole = |exec: &Exec| exec.active == LaneSet::first_n(exec.wave_size);
    match exec {
        Ok(exec) if is_whole(exec) => return Ok(None),
        // Over a link, the masks are worth asking for before it is known whether they are needed.
        Err(Unavailable::Pending) if lookup.target.remote => {}
        _ => _ = exec.clone()?,
    }
    let pc = lookup.frame(wave.id, 0)?.address;
    let listing = lookup.listing(wave.id, pc)?;
    let branches = BRANCHES.with(|memo| memo.get(listing, pc, || isa::divergent_branches(&listing.texts(), pc.0)));
    // All are asked for before any is awaited, so that they travel in one round trip.
    let masks: Vec<_> = branches.iter().map(|branch| mask(lookup, wave, branch)).collect();
    let &Exec { active, wave_size } = exec?;
    for (branch, mask) in branches.iter().zip(masks) {
        let elsewhere = LaneSet(mask? & !active.0 & LaneSet::first_n(wave_size).0);
        if !elsewhere.is_empty() {
            let line = branch.address.and_then(|address| listing.at(Address(address))?.source.clone());
            return Ok(Some(BranchSides { line, here: active, elsewhere }));
        }
    }
    Ok(None)
}

fn mask(lookup: &Lookup, wave: &Thread, branch: &DivergentBranch) -> Fact<u64> {
    let words: Vec<_> = branch.mask.iter().take(2).map(|word| read(lookup, wave, word)).collect();
    words.into_iter().rev().try_fold(0, |mask, word| Ok(mask << 32 | u64::from(word?)))
}

fn read(lookup: &Lookup, wave: &Thread, word: &MaskWord) -> Fact<u32> {
    let set = RegisterSet::of(lookup, wave.id)?;
    let values = |registers: Vec<Register>| {
        let value = |register: Register| match set.read_named(&register.whole_name())? {
            reading if reading.stale => Err(Unavailable::Pending),
            reading => Ok((register, lanes_of(&reading.now))),
        };
        registers.into_iter().map(value).collect::<Vec<_>>().into_iter().collect::<Fact<RegisterValues>>()
    };
    let value = match *word {
        MaskWord::Scalar(register) => values(vec![register])?.scalar(register),
        MaskWord::Lane(register, lane) => values(vec![register])?.vector(register, lane),
        MaskWord::Stack(ref load, lane) => {
            let registers = values(load.address_registers().into_iter().flat_map(|it| it.iter()).collect())?;
            let address = load.address(lane, &registers).ok_or(Unavailable::because("it is not decoded"))?;
            let (space, address) = load.resolve(address);
            let space = if space == Space::Private { AddressSpace::PrivateLane } else { AddressSpace::Global };
            let context = Context { lane: Some(lane as Lane), ..Context::of(wave.id) };
            let cell = Pages::new(lookup, context).cell(Pointer { space, address: Address(address) }, 4)?;
            if cell.stale { return Err(Unavailable::Pending) } else { cell.bits.map(|bits| bits as u32) }
        }
    };
    value.ok_or(Unavailable::because("the saved lanes cannot be read"))
}
