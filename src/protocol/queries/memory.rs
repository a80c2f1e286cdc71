//! Queries that find, read and write memory in any address space.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::variables::at_site;
use crate::protocol::*;

/// Memory is shown from aligned pages of this size, so that one unmapped page hides no other.
pub const MEMORY_PAGE: u64 = 4096;

/// An address with its space: `0x7f00`, `local#0x10`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Pointer {
    pub space: AddressSpace,
    pub address: Address,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum AddressSpace {
    Global,
    Generic,
    Local,
    PrivateLane,
    PrivateWave,
}

queries! {
    /// The user's expression's type, with typedefs resolved. The expression is not evaluated.
    pub struct TypeOf {
        pub site: EvaluationContext,
        pub guard: EvaluationSettings,
        pub expression: String,
    }

    /// The value of an expression, in the frame's language, that gives a pointer or an integer.
    pub struct AddressOf {
        pub site: EvaluationContext,
        pub guard: EvaluationSettings,
        pub expression: String,
    }

    pub struct ReadBytes {
        /// `None` reads the program's file.
        pub context: Option<Context>,
        pub start: Pointer,
        pub length: u64,
        /// Whether to keep the answer while the program is stopped.
        pub keep: bool,
    }

    pub struct WriteBytes {
        pub context: Context,
        pub start: Pointer,
        pub bytes: Vec<u8>,
    }
}

/// The parts of a range that could be read, each with its offset.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Readable(Vec<(u64, Vec<u8>)>);

impl Readable {
    /// The bytes from `offset` up to the next gap.
    pub fn from(&self, offset: u64) -> &[u8] {
        let mut tails = self.0.iter().filter_map(|(start, bytes)| bytes.get(offset.checked_sub(*start)? as usize..));
        tails.find(|tail| !tail.is_empty()).unwrap_or_default()
    }
}

impl AddressSpace {
    const ALL: [Self; 5] = [Self::Global, Self::Generic, Self::Local, Self::PrivateLane, Self::PrivateWave];

    pub fn name(self) -> &'static str {
        match self {
            Self::Global => "global",
            Self::Generic => "generic",
            Self::Local => "local",
            Self::PrivateLane => "private_lane",
            Self::PrivateWave => "private_wave",
        }
    }

    /// Whether each lane may see other bytes at one address.
    pub fn depends_on_lane(self) -> bool {
        matches!(self, Self::PrivateLane | Self::Generic)
    }
}

impl Pointer {
    pub fn global(address: u64) -> Self {
        Self { space: AddressSpace::Global, address: Address(address) }
    }

    pub fn plus(self, bytes: u64) -> Self {
        Self { address: Address(self.address.0.wrapping_add(bytes)), ..self }
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.space {
            AddressSpace::Global => self.address.fmt(formatter),
            space => formatter.pad(&format!("{}#{}", space.name(), self.address)),
        }
    }
}

impl FromStr for Pointer {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (name, number) = text.split_once('#').unwrap_or(("global", text));
        let space = AddressSpace::ALL.into_iter().find(|space| space.name() == name).ok_or(())?;
        Ok(Self { space, address: Address(parse_integer(number).ok_or(())?) })
    }
}

impl Query for TypeOf {
    type Answer = String;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        self.guard.around([console(&self.site.options(can), format!("ptype/mt ({})", self.expression))])
    }

    fn read(&self, replies: &[Reply]) -> Fact<String> {
        let text = nth(EvaluationSettings::inner(replies), 0)?.text();
        Ok(text.split_once("type = ").ok_or_else(|| Unavailable::because(text.trim()))?.1.trim().to_owned())
    }

    at_site!();
}

impl Query for AddressOf {
    type Answer = Pointer;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        self.guard.around([self.site.evaluate(&self.expression, can)])
    }

    /// A symbol or a string may follow the address.
    fn read(&self, replies: &[Reply]) -> Fact<Pointer> {
        let value = nth(EvaluationSettings::inner(replies), 0)?.get("value").text();
        let first = value.split(' ').next().unwrap_or_default();
        first.parse().map_err(|()| Unavailable::because(format!("{value:.60} is not an address")))
    }

    at_site!();
}

impl Query for ReadBytes {
    type Answer = Arc<Readable>;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        let options = self.context.map(|context| context.options(can) + " ").unwrap_or_default();
        vec![format!("-data-read-memory-bytes {options}--language c {} {}", self.start, self.length)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Arc<Readable>> {
        let reply = match nth(replies, 0) {
            Err(Unavailable::Refused(why)) if why.starts_with("Unable to read memory") => return Ok(Arc::default()),
            reply => reply?,
        };
        let blocks = reply
            .get("memory")
            .items()
            .map(|block| Some((block.get("offset").parse::<Address>()?.0, read_hex(block.get("contents").raw())?)));
        let blocks = blocks.collect::<Option<Vec<_>>>().ok_or(Unavailable::because("GDB's reply holds no bytes"))?;
        let joined = blocks.into_iter().coalesce(|(start, bytes), (next, more)| {
            if next.wrapping_sub(start) == bytes.len() as u64 {
                Ok((start, [bytes, more].concat()))
            } else {
                Err(((start, bytes), (next, more)))
            }
        });
        Ok(Arc::new(Readable(joined.collect())))
    }

    fn scope(&self) -> Scope {
        if self.keep { Scope::Stop(self.context.map(|context| context.thread)) } else { Scope::Once }
    }

    fn captures_output(&self) -> bool {
        true
    }

    fn disturbs_selection(&self) -> bool {
        self.context.is_some_and(|context| context.lane.is_some())
    }
}

impl Query for WriteBytes {
    type Answer = ();

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        let hex = self.bytes.iter().map(|byte| format!("{byte:02x}")).join("");
        vec![format!("-data-write-memory-bytes {} --language c {} {hex}", self.context.options(can), self.start)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn scope(&self) -> Scope {
        Scope::Write
    }

    fn disturbs_selection(&self) -> bool {
        self.context.lane.is_some()
    }
}
