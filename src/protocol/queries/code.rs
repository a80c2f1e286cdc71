//! Queries about the program's code: instructions, files, functions and source text.

use std::ops::Range;
use std::sync::Arc;

use bstr::ByteSlice;
use itertools::Itertools;

use crate::isa;
use crate::mi::{self, Value};
use crate::protocol::*;

/// A function that reaches this far from the PC is read in windows, so that GDB stays quick.
const REACH: u64 = 24 << 10;
/// The bytes on either side of a window's centre.
pub const HALF_WINDOW: u64 = 4 << 10;
/// A window may begin inside an instruction. Decoding falls back into step well within this many.
const UNSURE_INSTRUCTIONS: usize = 32;
const MAX_FUNCTIONS: usize = 20_000;

queries! {
    /// Decides how much to disassemble around an address.
    pub struct MeasureFunction {
        pub thread: ThreadId,
        pub address: Address,
    }

    /// The thread gives the architecture, so it must be a wave for device code.
    pub struct Disassemble {
        pub thread: ThreadId,
        pub address: Address,
        pub extent: Extent,
    }

    #[derive(Copy)]
    pub enum Extent {
        Function,
        /// From `start`, which is the function's own if `aligned`.
        Window { start: Address, aligned: bool },
    }

    /// Where `main` is.
    pub struct MainSource;

    pub struct SourceFiles;

    /// The program, libraries and GPU code files that were built from a source file.
    pub struct ObjectFilesOf {
        pub file: OsText,
    }

    /// Whether GPU code that was built from a source file is loaded.
    pub struct HasGpuCodeOf {
        pub file: OsText,
    }

    /// The functions with debug information whose names hold the text, in any letter case.
    pub struct Functions {
        pub containing: String,
    }

    /// A file's text, for a GDB on another machine.
    pub struct ListSource {
        pub file: OsText,
    }
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Instruction {
    pub address: Address,
    /// From the start of the function.
    pub offset: Option<u32>,
    pub text: Box<str>,
    pub source: Option<SourceLine>,
}

/// The instructions of one function, or of a window of it, in address order.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub instructions: Vec<Instruction>,
    /// Whether the function may have instructions before or after these.
    pub cut_before: bool,
    pub cut_after: bool,
}

impl Listing {
    pub fn index_of(&self, address: Address) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, |instruction| instruction.address).ok()
    }

    pub fn at(&self, address: Address) -> Option<&Instruction> {
        self.index_of(address).map(|index| &self.instructions[index])
    }

    /// The form that the `isa` module reads.
    pub fn texts(&self) -> Vec<(u64, &str)> {
        self.instructions.iter().map(|instruction| (instruction.address.0, &*instruction.text)).collect()
    }

    /// Where a breakpoint for this address may lie: there, or on the `s_clause` that binds it.
    pub fn breakpoint_place(&self, address: Address) -> Address {
        let near =
            self.index_of(address).map(|index| &self.instructions[index.saturating_sub(isa::MAX_CLAUSE)..=index]);
        let near: Vec<_> = near.into_iter().flatten().map(|one| (one.address.0, &*one.text)).collect();
        isa::clause_around(&near, address.0).map_or(address, Address)
    }

    /// Whether `address` is here with enough around it to fill a screen.
    pub fn covers(&self, address: Address) -> bool {
        const MARGIN: usize = 120;
        self.index_of(address).is_some_and(|index| {
            (index >= MARGIN || !self.cut_before) && (index + MARGIN < self.instructions.len() || !self.cut_after)
        })
    }
}

fn disassemble(thread: ThreadId, range: Range<u64>, mode: u8) -> String {
    format!("-data-disassemble --thread {thread} -s {:#x} -e {:#x} -- {mode}", range.start, range.end)
}

impl Query for MeasureFunction {
    type Answer = Extent;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let one = |address: u64| disassemble(self.thread, address..address.saturating_add(1), 0);
        vec![one(self.address.0), one(self.address.0.saturating_add(REACH))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Extent> {
        let offset = |index| Ok(nth(replies, index)?.get("asm_insns").get("").get("offset").parse::<u64>());
        let (here, further): (Fact<_>, Fact<_>) = (offset(0), offset(1));
        let window = |back, aligned| Extent::Window { start: Address(self.address.0.saturating_sub(back)), aligned };
        Ok(match here? {
            None => window(0, true),
            Some(offset) if offset < REACH && further != Ok(Some(offset + REACH)) => Extent::Function,
            Some(offset) => window(offset.min(HALF_WINDOW), offset <= HALF_WINDOW),
        })
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

impl Query for Disassemble {
    type Answer = Arc<Listing>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![match self.extent {
            Extent::Function => format!("-data-disassemble --thread {} -a {} -- 4", self.thread, self.address),
            Extent::Window { start, .. } => {
                disassemble(self.thread, start.0..self.address.0.saturating_add(HALF_WINDOW), 4)
            }
        }]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Arc<Listing>> {
        let mut rows: Vec<(Value, Option<SourceLine>)> = Vec::new();
        let mut last_file: Option<OsText> = None;
        for item in nth(replies, 0)?.get("asm_insns").items() {
            if item.get("address").exists() {
                rows.push((item, None));
                continue;
            }
            let mut source = SourceLine::read(item);
            if let Some(source) = &mut source {
                source.file =
                    last_file.take().filter(|last| *last == source.file).unwrap_or_else(|| source.file.clone());
                last_file = Some(source.file.clone());
            }
            rows.extend(item.get("line_asm_insn").items().map(|row| (row, source.clone())));
        }

        let is_centre = |row: &Value| row.get("address").parse() == Some(self.address);
        let function = rows.iter().find(|(row, _)| is_centre(row)).map(|(row, _)| row.get("func-name").raw());
        let function =
            function.ok_or_else(|| Unavailable::because(format!("no instruction starts at {}", self.address)))?;
        let mut listing = Listing::default();
        if let Extent::Window { aligned, .. } = self.extent {
            listing.cut_before = !aligned;
            listing.cut_after = rows.last().is_some_and(|(row, _)| row.get("func-name").raw() == function);
            rows.retain(|(row, _)| row.get("func-name").raw() == function);
            rows.drain(..if aligned { 0 } else { UNSURE_INSTRUCTIONS.min(rows.len()) });
        }
        listing.instructions = rows.into_iter().filter_map(|(row, source)| read_instruction(row, source)).collect();
        listing.instructions.sort_by_key(|instruction| instruction.address);
        Ok(Arc::new(listing))
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

fn read_instruction(row: Value, source: Option<SourceLine>) -> Option<Instruction> {
    let text = row.get("inst").text().split_whitespace().join(" ").into();
    Some(Instruction { address: row.get("address").parse()?, offset: row.get("offset").parse(), text, source })
}

impl Query for MainSource {
    type Answer = SourceLine;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec!["-file-list-exec-source-file".into(), console("", "info line main")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<SourceLine> {
        let source = SourceLine::read(nth(replies, 0)?.results.root())
            .ok_or(Unavailable::because("GDB named no source file"))?;
        // That reply has the line from which GDB would list `main`, which differs between releases.
        let line =
            nth(replies, 1).ok().and_then(|reply| reply.text().strip_prefix("Line ")?.split(' ').next()?.parse().ok());
        Ok(SourceLine { line: line.unwrap_or(source.line), ..source })
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for SourceFiles {
    type Answer = Vec<OsText>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec!["-file-list-exec-source-files".into()]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<OsText>> {
        Ok(nth(replies, 0)?
            .get("files")
            .items()
            .filter_map(|file| OsText::read(file.get("fullname")))
            .unique()
            .collect())
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

impl Query for ObjectFilesOf {
    type Answer = Vec<OsText>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let pattern = self.file.file_name().replace(|letter: char| !letter.is_ascii_alphanumeric(), ".*");
        vec![format!("-file-list-exec-source-files --group-by-objfile --basename -- {}", mi::quote(pattern))]
    }

    /// GPU code is named as in `file:///lib/libfill.so#offset=8192&size=4096`.
    fn read(&self, replies: &[Reply]) -> Fact<Vec<OsText>> {
        let is_it = |source: mi::Value| OsText::read(source.get("fullname")).is_some_and(|name| name == self.file);
        let owners = nth(replies, 0)?.get("files").items().filter(|object| object.get("sources").items().any(is_it));
        let path =
            |name: String| OsText::new(name.trim_start_matches("file://").split("#offset").next().unwrap_or_default());
        Ok(owners.map(|object| path(object.get("filename").text())).collect())
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

impl Query for HasGpuCodeOf {
    type Answer = bool;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        ObjectFilesOf { file: self.file.clone() }.commands(can)
    }

    fn read(&self, replies: &[Reply]) -> Fact<bool> {
        let is_it = |source: mi::Value| OsText::read(source.get("fullname")).is_some_and(|name| name == self.file);
        let mut on_gpu = nth(replies, 0)?.get("files").items().filter(|it| it.get("filename").text().contains("://"));
        Ok(on_gpu.any(|object| object.get("sources").items().any(is_it)))
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

impl Query for Functions {
    type Answer = Vec<(String, SourceLine)>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let letters = self.containing.chars().filter(|letter| letter.is_ascii_alphanumeric() || *letter == '_');
        let pattern =
            letters.map(|letter| format!("[{}{}]", letter.to_ascii_lowercase(), letter.to_ascii_uppercase())).join("");
        let name = if pattern.is_empty() { String::new() } else { format!(" --name {}", mi::quote(pattern)) };
        vec![format!("-symbol-info-functions{name} --max-results {MAX_FUNCTIONS}")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Self::Answer> {
        let files = nth(replies, 0)?.get("symbols").get("debug").items();
        let functions = files.flat_map(|file| {
            let path = OsText::read(file.get("fullname")).unwrap_or_default();
            file.get("symbols").items().filter_map(move |symbol| {
                Some((symbol.get("name").text(), SourceLine { file: path.clone(), line: symbol.get("line").parse()? }))
            })
        });
        Ok(functions.unique().collect())
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

impl Query for ListSource {
    type Answer = String;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let quote: &[u8] = if self.file.bytes().contains(&b'\'') { b"\"" } else { b"'" };
        vec![console("", [b"list ", quote, self.file.bytes(), quote, b":1,10000000"].concat())]
    }

    /// A missing file is `^done` too, with a warning or with `1\tin FILE`.
    fn read(&self, replies: &[Reply]) -> Fact<String> {
        let output = nth(replies, 0)?.text();
        let mut lines = Vec::new();
        for (number, text) in output.lines().filter_map(|line| line.split_once('\t')) {
            if number.parse() == Ok(lines.len() + 1) {
                lines.push(text);
            }
        }
        let name = self.file.file_name();
        match lines[..] {
            [] => Err(Unavailable::because(output.trim())),
            [only] if only.contains(&*name) && (only.starts_with("in ") || only.contains(": No such file")) => {
                Err(Unavailable::because("not found on the debugger's machine"))
            }
            _ => Ok(bstr::join("\n", lines).to_str_lossy().into_owned()),
        }
    }

    fn captures_output(&self) -> bool {
        true
    }
}
