//! Queries that read and write the registers of a thread's innermost frame.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::mi::{self, Value};
use crate::protocol::*;

/// No register has more lanes, or more 32-bit words.
const MAX_WORDS: usize = 64;

queries! {
    /// A wave has only the registers that its kernel uses, and their numbers differ between architectures.
    pub struct RegisterNames {
        pub thread: ThreadId,
    }

    pub struct RegisterValues {
        pub thread: ThreadId,
        pub numbers: Vec<u16>,
        /// Also ask for GDB's own reading: flags by name, a code address with its symbol.
        pub decoded: bool,
    }

    /// The slow way to a vector register, which no `set print` option can cut short.
    pub struct RegisterLanes {
        pub thread: ThreadId,
        pub name: String,
        pub wave_size: u32,
    }

    pub struct WriteRegisters {
        pub thread: ThreadId,
        pub writes: Vec<RegisterWrite>,
    }

    pub struct RegisterWrite {
        pub name: String,
        pub lane: Option<Lane>,
        pub bits: u64,
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct NamedRegister {
    pub number: u16,
    pub name: Box<str>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RegisterValue {
    pub contents: Contents,
    pub decoded: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    Number(u64),
    /// One word for each lane of a wave, or of a host's SIMD register.
    Words(Arc<[u32]>),
    /// `<unavailable>`, a list that a `set print` option cut short, or a shape that we do not know.
    Text(String),
}

impl Query for RegisterNames {
    type Answer = Vec<NamedRegister>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![format!("-data-list-register-names --thread {}", self.thread)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<NamedRegister>> {
        let names = (0..=u16::MAX).zip(nth(replies, 0)?.get("register-names").items());
        Ok(names
            .filter(|(_, name)| !name.is(""))
            .map(|(number, name)| NamedRegister { number, name: name.text().into() })
            .collect())
    }

    fn scope(&self) -> Scope {
        Scope::Thread(self.thread)
    }
}

impl Query for RegisterValues {
    /// In the order of `numbers`.
    type Answer = Vec<RegisterValue>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let (thread, numbers) = (self.thread, self.numbers.iter().join(" "));
        let list =
            |format| format!("-data-list-register-values --thread {thread} --frame 0 --language c {format} {numbers}");
        [list('x')].into_iter().chain(self.decoded.then(|| list('N'))).collect()
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<RegisterValue>> {
        let texts = |reply: &Reply| -> FxHashMap<u16, String> {
            let text = |item: Value| Some((item.get("number").parse()?, item.get("value").text()));
            reply.get("register-values").items().filter_map(text).collect()
        };
        let (hex, decoded) = (texts(nth(replies, 0)?), nth(replies, 1).map(texts).unwrap_or_default());
        let value = |number| RegisterValue {
            contents: Contents::read(hex.get(number).map_or("<unavailable>", String::as_str).into()),
            decoded: decoded.get(number).cloned(),
        };
        Ok(self.numbers.iter().map(value).collect())
    }

    fn scope(&self) -> Scope {
        Scope::Thread(self.thread)
    }
}

impl Contents {
    pub fn read(text: String) -> Self {
        // An x86 SIMD register is a union of arrays.
        let list = text.split_once("_int32 = ").map_or(&*text, |(_, rest)| rest);
        let words = || read_words(list.strip_prefix('{')?.split_once('}')?.0);
        match parse_integer(&text) {
            Some(number) => Self::Number(number),
            None => words().map_or(Self::Text(text.split_whitespace().join(" ")), |words| Self::Words(words.into())),
        }
    }
}

/// In decimal, GDB prints a lane as a signed number.
fn word_of(number: u64) -> Option<u32> {
    u32::try_from(number).ok().or_else(|| i32::try_from(number.cast_signed()).ok().map(i32::cast_unsigned))
}

/// `0x0, 0x7 <repeats 63 times>`, perhaps with `[0] = ` before each. A list that ends in `...` is none.
fn read_words(list: &str) -> Option<Vec<u32>> {
    let mut words = Vec::new();
    for item in list.split(',').map(str::trim) {
        let item = item.strip_prefix('[').map_or(Some(item), |rest| Some(rest.split_once("] = ")?.1))?;
        let (word, count) = match item.split_once(" <repeats ") {
            Some((word, rest)) => (word, rest.strip_suffix(" times>")?.parse().ok()?),
            None => (item, 1),
        };
        if count > MAX_WORDS - words.len() {
            return None;
        }
        words.extend(std::iter::repeat_n(word_of(parse_integer(word)?)?, count));
    }
    Some(words)
}

impl Query for RegisterLanes {
    type Answer = Arc<[u32]>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let lanes = (0..self.wave_size).map(|lane| format!("${}[{lane:#x}]", self.name)).join(",");
        let formats = (0..self.wave_size).map(|_| "%u").join(",");
        let options = format!("--thread {} --frame 0 --language c", self.thread);
        vec![console(&options, format!("printf \"{formats}\\n\",{lanes}"))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Arc<[u32]>> {
        // A warning that C is not the frame's language can come before or after the numbers.
        let words = nth(replies, 0)?.text().lines().find_map(read_words);
        words.map(Arc::from).ok_or_else(|| Unavailable::because(format!("{} cannot be read", self.name)))
    }

    fn scope(&self) -> Scope {
        Scope::Thread(self.thread)
    }
}

impl Query for WriteRegisters {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let assignment = |RegisterWrite { name, lane, bits }: &RegisterWrite| {
            format!("${name}{} = {bits:#x}", lane.map(|lane| format!("[{lane:#x}]")).unwrap_or_default())
        };
        let expression = mi::quote(self.writes.iter().map(assignment).join(", "));
        vec![format!("-data-evaluate-expression --thread {} --frame 0 --language c {expression}", self.thread)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn scope(&self) -> Scope {
        Scope::Write
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_vector_however_gdb_is_set_to_print_it() {
        let expected = Contents::Words([1, 7, 7, 0xffff_ffff].into());
        for text in [
            "{0x1, 0x7, 0x7, 0xffffffff}",
            "{0x1, 0x7 <repeats 2 times>, 0xffffffff}",
            "{\n  [0x0] = 0x1,\n  [0x1] = 0x7 <repeats 2 times>,\n  [0x3] = 0xffffffff\n}",
            "{v2_double = {0x1, 0x2}, v4_int32 = {0x1, 0x7, 0x7, 0xffffffff}, uint128 = 0x3}",
        ] {
            assert_eq!(Contents::read(text.into()), expected, "{text}");
        }
    }

    #[test]
    fn a_list_that_was_cut_short_is_not_taken_for_the_register() {
        for text in ["{0x1, 0x2...}", "{0x1 <repeats 32 times>...}", "{...}", "{0x1 <repeats 99999999999 times>}"] {
            assert_eq!(Contents::read(text.into()), Contents::Text(text.into()));
        }
    }
}
