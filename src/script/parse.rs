//! Reads a script into steps. A block of GDB's, such as `define`, is one step.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::procedures::console::parse::Blocks;

pub struct Script {
    pub name: String,
    pub steps: Vec<Step>,
}

#[derive(Debug, PartialEq)]
pub struct Step {
    pub line: usize,
    pub kind: StepKind,
}

#[derive(Debug, PartialEq)]
pub enum StepKind {
    Gdb(Vec<String>),
    /// Without its colon.
    Action(String),
}

impl Script {
    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let mut steps = Vec::new();
        let mut blocks = Blocks::default();
        let mut first = 0;
        for (line, text) in (1..).zip(text.lines()) {
            if !blocks.is_open() {
                first = line;
                if text.trim().is_empty() || text.trim_start().starts_with('#') {
                    continue;
                }
                if let Some(action) = text.trim().strip_prefix(':') {
                    steps.push(Step { line, kind: StepKind::Action(action.trim_start().to_owned()) });
                    continue;
                }
            }
            steps.extend(blocks.push(text).map(|lines| Step { line: first, kind: StepKind::Gdb(lines) }));
        }
        if blocks.is_open() {
            bail!("{name}:{first}: this block has no `end`");
        }
        Ok(Self { name: name.to_owned(), steps })
    }
}

impl std::fmt::Display for StepKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Gdb(lines) => formatter.write_str(lines.first().map_or("", |line| line.trim())),
            Self::Action(line) => write!(formatter, ":{line}"),
        }
    }
}

pub fn duration(text: &str) -> Result<Duration> {
    let duration = crate::config::parse_duration(text).filter(|duration| duration.as_secs() <= 86_400);
    duration.with_context(|| format!("`{text}` is not a duration of up to a day, such as 500ms or 2s"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_one_step_and_holds_no_actions() {
        let script = Script::parse("s", "# start\r\n\r\ndefine f\r\n:x\r\nend\r\n\t:key n \r\n").unwrap();
        let block = StepKind::Gdb(vec!["define f".into(), ":x".into(), "end".into()]);
        assert_eq!(
            script.steps,
            [Step { line: 3, kind: block }, Step { line: 6, kind: StepKind::Action("key n".into()) }]
        );
    }

    #[test]
    fn names_the_block_that_never_ends() {
        assert_eq!(Script::parse("s", "run\nif 1\n").err().unwrap().to_string(), "s:2: this block has no `end`");
    }

    #[test]
    fn reads_durations() {
        assert_eq!(["500ms", "1.5 S", "2"].map(|text| duration(text).unwrap().as_millis()), [500, 1500, 2000]);
        assert!(duration("-1s").is_err() && duration("1e30").is_err());
    }
}
