//! The program's kernels and their lines, before any of them has loaded.
//!
//! GDB knows a kernel by its host stub, for which clang writes no line. So the line is looked for in the source's text.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::known;
use super::memo::Memo;
use crate::protocol::*;
use crate::session::{Lookup, SourceText};

/// The files that are read to find one kernel, and the lines that its head may take.
const MAX_FILES: usize = 64;
const MAX_HEAD_LINES: u32 = 40;

/// The program's own come first.
pub fn listed<'a>(lookup: &Lookup<'a>) -> Fact<&'a [String]> {
    if !lookup.target.capabilities().gpu {
        return Err(Unavailable::because("this debugger cannot stop in a kernel"));
    }
    lookup.latest(ListKernels).map(|(kernels, _)| &kernels[..])
}

/// Looks only in the files that have been read.
pub fn known_line(lookup: &Lookup, kernel: &str) -> Option<SourceLine> {
    lookup.session.source_files().into_iter().find_map(|file| line_in(lookup, file, kernel).ok().flatten())
}

/// Reads the program's files until one has the kernel.
pub fn find_line(lookup: &Lookup, kernel: &str) -> Fact<SourceLine> {
    if let Some(line) = known_line(lookup, kernel) {
        return Ok(line);
    }
    let own = lookup.get(SourceFiles)?.iter().filter(|file| !is_library_file(&file.to_string()));
    let is_for_gpu = |file: &OsText| [".hip", ".cu", ".cuh"].iter().any(|end| file.file_name().ends_with(end));
    for file in own.sorted_by_key(|file| !is_for_gpu(file)).take(MAX_FILES) {
        if let Some(line) = known(line_in(lookup, file.clone(), kernel))?.flatten() {
            return Ok(line);
        }
    }
    Err(Unavailable::because("its source was not found; a breakpoint on it will show where it is"))
}

fn line_in(lookup: &Lookup, file: OsText, kernel: &str) -> Fact<Option<SourceLine>> {
    thread_local!(static HEADS: Memo<SourceText, (), FxHashMap<String, u32>> = const { Memo::new() });
    let text = lookup.source(&file)?;
    let heads = HEADS.with(|memo| memo.get(text, (), || definitions(text)));
    Ok(heads.get(bare_name(kernel)).map(|&line| SourceLine { file, line }))
}

/// Each `__global__` function that has a body, with the line of its name.
fn definitions(text: &SourceText) -> FxHashMap<String, u32> {
    let code = |line| text.line(line).unwrap_or_default().split("//").next().unwrap_or_default();
    let definition = |first: u32| {
        let lines = (first..first + MAX_HEAD_LINES).map(code).join("\n");
        let head = &lines[..lines.find(['{', ';']).filter(|&end| lines[end..].starts_with('{'))?];
        let before = |at: usize| head[..at].trim_end();
        let word = |at| before(at).rsplit(|letter: char| !letter.is_alphanumeric() && letter != '_').next();
        let start = head.find("__global__")?;
        let mut names =
            head.match_indices('(').filter(|&(at, _)| at > start).filter_map(|(at, _)| Some((at, word(at)?)));
        // Attributes such as `__launch_bounds__` have parentheses too.
        let is_attribute = |name: &str| name.is_empty() || name.starts_with("__") || name.starts_with("amdgpu_");
        let (at, name) = names.find(|(_, name)| !is_attribute(name))?;
        Some((name.to_owned(), first + before(at).matches('\n').count() as u32))
    };
    (1..=text.lines()).rev().filter(|&line| code(line).contains("__global__")).filter_map(definition).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_definitions_behind_attributes_and_past_declarations() {
        let source = "__global__ void a(int);\n// __global__ void b() {}\ntemplate <int n>\n\
                      __global__ __launch_bounds__(n)\nvoid b (int x,\n int y)\n{}\nstatic __global__ void a(int) {}";
        let found = definitions(&SourceText::new(source.into(), false));
        assert_eq!(found.into_iter().sorted().collect_vec(), [("a".into(), 8), ("b".into(), 5)]);
    }
}
