//! The callers of a HIP call, and the names of kernels.

use serde::Deserialize;

use super::{layout, read_memory, records};
use crate::protocol::*;

queries! {
    /// The return addresses of [`Callers::InProbe`], innermost first.
    pub struct ReadCallers {
        pub thread: ThreadId,
        pub list: u64,
    }

    /// The place of the call that returns to an address, and then the calls through which it was inlined.
    /// Those need Python.
    pub struct CallSite {
        pub thread: ThreadId,
        pub return_address: Address,
    }

    /// A C++ name as GDB writes it. Any other name stays as it is.
    pub struct Demangle {
        pub name: String,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(untagged)]
pub enum Callers {
    /// The address of a list in the probe, or 0 if it had no room for one.
    InProbe(u64),
    /// Innermost first. Release 0.1.0 recorded these.
    Named(Vec<CodePlace>),
}

impl Callers {
    /// Empty until they have been looked up.
    pub fn places(&self) -> &[CodePlace] {
        if let Self::Named(places) = self { places } else { &[] }
    }
}

impl Default for Callers {
    fn default() -> Self {
        Self::InProbe(0)
    }
}

impl Query for ReadCallers {
    type Answer = Vec<Address>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![read_memory(self.thread, Address(self.list), size_of::<layout::Callers>() as u64)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<Address>> {
        let addresses = records::<layout::Callers>(nth(replies, 0)?)?.into_iter().flatten();
        Ok(addresses.take_while(|&address| address != 0).map(Address).collect())
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

impl Query for CallSite {
    type Answer = Vec<CodePlace>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let (options, end) = (format!("--thread {}", self.thread), self.return_address);
        let inside = Address(end.0.saturating_sub(1));
        let program = format!("{}\nshow_places({inside})", include_str!("../../python/places_at.py"));
        vec![format!("-data-disassemble {options} -s {inside} -e {end} -- 4"), console(&options, python(&program))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<CodePlace>> {
        let text = nth(replies, 1).map(Reply::text).unwrap_or_default();
        let places = text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("place ")?).ok());
        let mut places: Vec<CodePlace> = places.collect();
        if places.is_empty() {
            let first = nth(replies, 0)?.get("asm_insns").items().next().ok_or(Unavailable::because("no code"))?;
            let instruction = first.get("line_asm_insn").items().next().unwrap_or(first);
            let (file, line) = SourceLine::read(first).map(|source| (source.file.to_string(), source.line)).unzip();
            places.push(CodePlace { function: instruction.get("func-name").string(), file, line });
        }
        for place in &mut places {
            place.function = place.function.as_deref().map(|name| without_parameters(name).to_owned());
        }
        Ok(places)
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

impl Query for Demangle {
    type Answer = String;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        // The name comes from the program's memory, and a newline would begin another command.
        let name = self.name.replace(|letter: char| !letter.is_ascii_graphic(), "?");
        vec![console("", format!("demangle -l c++ -- {name}"))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<String> {
        Ok(nth(replies, 0).map_or_else(|_| self.name.clone(), |reply| reply.text().trim().to_owned()))
    }

    fn scope(&self) -> Scope {
        Scope::Run
    }
}
