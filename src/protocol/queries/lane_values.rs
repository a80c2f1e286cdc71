//! Queries about a value in every lane of a wave, or of many waves.
//!
//! GDB reads one lane at a time. But a wave's private memory interleaves its lanes word by word, so a variable
//! that lives there is read for all of them at once, forty times as fast.

use std::sync::LazyLock;

use bstr::ByteSlice;
use itertools::Itertools;
use regex::Regex;

use super::variables::{list_variables, read_variables};
use crate::mi;
use crate::protocol::*;

/// The lane in which our reading of private memory is compared with GDB's. Lane 0 would not test the interleaving.
pub const WITNESS_LANE: Lane = 1;
const WORD: usize = 4;

queries! {
    /// A scalar at the same private address in every lane, read whole. `None` if it is anything else.
    pub struct FindPrivateScalar {
        /// Its lane is [`WITNESS_LANE`].
        pub site: EvaluationContext,
        pub name: String,
        pub wave_size: u32,
    }

    /// [`Variables`] in each of these lanes.
    pub struct LaneVariables {
        pub site: EvaluationContext,
        pub lanes: LaneSet,
    }

    pub struct EvaluateInLanes {
        pub site: EvaluationContext,
        pub guard: EvaluationSettings,
        pub expression: String,
        pub lanes: LaneSet,
    }

    /// The same range of `private_wave` memory in many waves of one inferior.
    pub struct ReadPrivate {
        pub threads: Vec<ThreadId>,
        /// An expression in C, for the innermost frame.
        pub address: String,
        pub bytes: usize,
    }

    /// The same by one loop in GDB's Python, which is ten times as fast. It fails as a whole, and before GDB 15.
    pub struct ReadPrivateAtOnce(pub ReadPrivate);

    /// Gives the active lanes in which an expression is not zero, in the innermost frame of each of many waves.
    pub struct TestLanes {
        pub guard: EvaluationSettings,
        pub tests: Vec<(EvaluationContext, String)>,
    }
}

/// How a scalar lies in a wave's private memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ScalarLayout {
    pub kind: ScalarKind,
    pub size: usize,
    /// In `private_lane`.
    pub address: usize,
    pub wave_size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScalarKind {
    Signed,
    Unsigned,
    Float,
    Boolean,
    Pointer,
}

#[derive(Clone, Debug)]
pub struct Storage {
    pub layout: ScalarLayout,
    pub bytes: Vec<u8>,
    /// GDB's own text for the value in [`WITNESS_LANE`].
    pub witness: String,
}

impl ScalarLayout {
    /// From `ptype`, which sees through typedefs, on a target where `long` has 64 bits.
    fn read(ptype: &str, address: &str, wave_size: u32) -> Option<Self> {
        use ScalarKind::*;
        let qualifiers = ["type", "=", "const", "volatile", "restrict", "__restrict__"];
        let name = ptype.split_whitespace().filter(|word| !qualifiers.contains(word)).join(" ");
        let sign = if name.contains("unsigned") { Unsigned } else { Signed };
        let (kind, size) = match name.trim_start_matches("unsigned ").trim_start_matches("signed ") {
            "float" => (Float, 4),
            "double" => (Float, 8),
            "bool" => (Boolean, 1),
            "char" => (sign, 1),
            "short" => (sign, 2),
            "int" => (sign, 4),
            "long" | "long long" => (sign, 8),
            _ if name.ends_with('*') => (Pointer, 8),
            _ => return None,
        };
        let address = parse_integer(address.split_once("private_lane#")?.1.split(' ').next()?)? as usize;
        address.is_multiple_of(size.min(WORD)).then_some(Self { kind, size, address, wave_size: wave_size as usize })
    }

    /// Where the lanes' values begin in `private_wave`, and how many bytes they take.
    pub fn wave_range(&self) -> (usize, usize) {
        ((self.address / WORD * WORD).saturating_mul(self.wave_size), self.size.max(WORD) * self.wave_size)
    }

    /// One lane's value, from the bytes of [`Self::wave_range`].
    pub fn bits(&self, bytes: &[u8], lane: Lane) -> Option<u64> {
        let word = |row: usize| {
            let start = (row * self.wave_size + usize::from(lane)) * WORD;
            Some(u64::from(u32::from_le_bytes(*bytes.get(start..)?.first_chunk()?)))
        };
        match self.size {
            8 => Some(word(0)? | word(1)? << 32),
            size => Some(word(0)? >> (self.address % WORD * 8) & ((1 << (size * 8)) - 1)),
        }
    }
}

/// The start of a variable's range, as an expression for GDB. The mask drops the address space.
pub fn wave_range_start(name: &str, wave_size: usize) -> String {
    format!("(((long)&({name})&0xfffffffc)*{wave_size})")
}

/// The structure and the member in `a.b`, or in GDB's own spelling `((a).b)`.
fn split_member(expression: &str) -> Option<(&str, &str)> {
    let inner = expression.trim_end_matches(')');
    let (structure, member) = inner.rsplit_once('.').filter(|(_, member)| is_identifier(member))?;
    Some((structure.get(expression.len() - inner.len()..)?, member))
}

fn read_private(options: &str, address: &str, bytes: usize) -> String {
    format!("-data-read-memory-bytes {options} --language c {} {bytes}", mi::quote(format!("private_wave#{address}")))
}

/// The bytes from the start of the range, as far as they could be read.
fn read_contents(reply: &Reply) -> Option<Vec<u8>> {
    let block = reply.get("memory").items().next()?;
    read_hex(block.get("contents").raw()).filter(|_| parse_integer(&block.get("offset").text()) == Some(0))
}

macro_rules! in_many_lanes {
    () => {
        fn scope(&self) -> Scope {
            Scope::Stop(Some(self.site.context.thread))
        }

        fn disturbs_selection(&self) -> bool {
            true
        }
    };
}

impl Query for FindPrivateScalar {
    type Answer = Option<Storage>;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        let (options, wave_size) = (self.site.context.options(can), self.wave_size as usize);
        let mut commands = vec![
            self.site.evaluate(&format!("&({})", self.name), can),
            console(&options, format!("ptype {}", self.name)),
            self.site.evaluate(&self.name, can),
            read_private(&options, &wave_range_start(&self.name, wave_size), 2 * WORD * wave_size),
        ];
        commands.extend(split_member(&self.name).map(|(structure, _)| console(&options, format!("ptype {structure}"))));
        commands
    }

    fn read(&self, replies: &[Reply]) -> Fact<Option<Storage>> {
        let value = |index| nth(replies, index).ok().map(|reply| reply.get("value").text());
        let read = || {
            let layout = ScalarLayout::read(&nth(replies, 1).ok()?.text(), &value(0)?, self.wave_size)?;
            // GDB gives a bit field the address and the type of a whole number. Only its structure shows `int a : 3;`.
            if let Some(((_, member), structure)) = split_member(&self.name).zip(replies.get(4)) {
                let has = |end| structure.text().contains(&format!(" {member}{end}"));
                let is_whole = matches!(layout.kind, ScalarKind::Float | ScalarKind::Pointer) || has(";") && !has(" :");
                is_whole.then_some(())?;
            }
            let bytes = read_contents(nth(replies, 3).ok()?)?.get(..layout.wave_range().1)?.to_vec();
            Some(Storage { layout, bytes, witness: value(2)? })
        };
        Ok(read())
    }

    in_many_lanes!();
}

impl Query for LaneVariables {
    type Answer = Vec<(Lane, Vec<Variable>)>;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        self.lanes.iter().map(|lane| list_variables(&self.site.in_lane(Some(lane)), can)).collect()
    }

    fn read(&self, replies: &[Reply]) -> Fact<Self::Answer> {
        self.lanes.iter().zip(replies).map(|(lane, reply)| Ok((lane, read_variables(reply)?))).collect()
    }

    in_many_lanes!();
}

impl Query for EvaluateInLanes {
    /// Each lane's value, or GDB's message.
    type Answer = Vec<(Lane, Result<String, String>)>;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        self.guard.around(self.lanes.iter().map(|lane| self.site.in_lane(Some(lane)).evaluate(&self.expression, can)))
    }

    fn read(&self, replies: &[Reply]) -> Fact<Self::Answer> {
        let value = |reply: &Reply| {
            reply.ok().map(|reply| reply.get("value").text()).map_err(|unavailable| unavailable.to_string())
        };
        Ok(self.lanes.iter().zip(EvaluationSettings::inner(replies).iter().map(value)).collect())
    }

    in_many_lanes!();
}

impl Query for ReadPrivate {
    /// One entry for each wave.
    type Answer = Vec<Option<Vec<u8>>>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let read = |thread| read_private(&format!("--thread {thread} --frame 0"), &self.address, self.bytes);
        self.threads.iter().map(read).collect()
    }

    fn read(&self, replies: &[Reply]) -> Fact<Self::Answer> {
        Ok(replies.iter().map(|reply| read_contents(reply).filter(|bytes| bytes.len() == self.bytes)).collect())
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for ReadPrivateAtOnce {
    type Answer = Vec<Option<Vec<u8>>>;

    /// `--thread` makes GDB restore the selection that the loop moves. The record is written past GDB's own
    /// streams, which would take longer to quote it than the loop takes.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let ReadPrivate { threads, address, bytes } = &self.0;
        let Some(first) = threads.first() else { return Vec::new() };
        let pointer = format!("gdb.parse_and_eval('(char(*)[{bytes}])private_wave#{address}')");
        let (once, each) = if parse_integer(address).is_some() { (&*pointer, "p") } else { ("0", &*pointer) };
        // GDB reads its input one byte at a time, so the list is kept short.
        let runs = threads.iter().map(|thread| (thread.0, thread.0));
        let runs = runs.coalesce(|run, next| if next.0 == run.1 + 1 { Ok((run.0, next.1)) } else { Err((run, next)) });
        let numbers = runs.map(|(first, last)| format!("*range({first},{})", last + 1)).join(",");
        let waves = "{t.global_num:t for t in gdb.selected_inferior().threads()}";
        let memory = format!("b''.join([w[n].switch() or {each}.dereference().bytes for n in [{numbers}]])");
        let write = format!(r#"print('~"bytes',{memory}.hex()+'"',file=open(1,'w',closefd=False),flush=True)"#);
        let script = format!("python (lambda w={waves},p={once}:{write})()");
        vec![console(&format!("--thread {first} --frame 0 --language c"), script)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Self::Answer> {
        let ReadPrivate { threads, bytes, .. } = &self.0;
        let digits = nth(replies, 0)?.output.rsplit_once_str("bytes ").map(|(_, digits)| digits);
        let memory = digits.and_then(read_hex).filter(|memory| Some(memory.len()) == bytes.checked_mul(threads.len()));
        let memory = memory.ok_or(Unavailable::because("Python gave no memory"))?;
        Ok(memory.chunks(*bytes.max(&1)).map(|stretch| Some(stretch.to_vec())).collect())
    }

    fn captures_output(&self) -> bool {
        true
    }
}

/// What a search learnt of one wave.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WaveTestResult {
    pub lanes: LaneSet,
    /// Why some or all of its lanes could not be tested.
    pub problem: Option<String>,
}

impl Query for TestLanes {
    type Answer = Vec<WaveTestResult>;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        self.guard.around(self.tests.iter().map(|(site, test)| {
            console(&site.options(can), format!(r#"lane apply all -active -q -c printf "<%d:%d>\n", $_lane, {test}"#))
        }))
    }

    /// The marks are searched for, because `apply` commands can wrap their output in MI's quoting a second time.
    fn read(&self, replies: &[Reply]) -> Fact<Vec<WaveTestResult>> {
        static MARK: LazyLock<Regex> = LazyLock::new(|| Regex::new("<([0-9]+):(-?[0-9]+)>").expect("it is valid"));
        let read = |reply: &Reply| {
            let text = reply.text();
            let lanes =
                MARK.captures_iter(&text).filter(|mark| &mark[2] != "0").filter_map(|mark| mark[1].parse().ok());
            let message = text.lines().find(|line| line.contains(' ')).map(str::to_owned);
            WaveTestResult {
                lanes: lanes.collect(),
                problem: reply.ok().err().map(|unavailable| unavailable.to_string()).or(message),
            }
        };
        Ok(EvaluationSettings::inner(replies).iter().map(read).collect())
    }

    fn captures_output(&self) -> bool {
        true
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

impl WaveTestResult {
    pub fn failed(problem: impl std::fmt::Display) -> Self {
        Self { lanes: LaneSet::default(), problem: Some(problem.to_string()) }
    }
}
