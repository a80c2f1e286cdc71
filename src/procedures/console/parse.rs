//! Reads the user's console lines: which form a block, and which would block GDB or swallow MI commands.

use crate::protocol::ResumeKind;

/// What a line asks for. GDB takes any unambiguous start of a command, and so does this.
#[derive(Debug, PartialEq)]
pub enum Command<'a> {
    /// `run`, `start` or `starti`, with its arguments.
    Run {
        arguments: &'a str,
    },
    Step {
        resume_kind: ResumeKind,
        count: u32,
    },
    /// Any other command that sets the program going.
    Resume,
    Interrupt,
    Detach,
    /// `set startup-with-shell off`.
    NoStartupShell,
    Shell(String),
    SetArguments(&'a str),
    Layout(&'a str),
    Locking(&'a str),
    Quit,
    Refused(&'static str),
    Plain {
        read_only: bool,
    },
}

/// A command's full name, and the fewest letters that GDB takes for it.
type Name = (&'static str, usize);

const STEP_COMMANDS: [(Name, &str, ResumeKind); 6] = [
    (("next", 4), "n", ResumeKind::Next),
    (("step", 4), "s", ResumeKind::Step),
    (("nexti", 5), "ni", ResumeKind::NextInstruction),
    (("stepi", 5), "si", ResumeKind::StepInstruction),
    (("finish", 4), "fin", ResumeKind::Finish),
    (("until", 3), "u", ResumeKind::Until),
];
const RESUMES: [Name; 8] =
    [("continue", 4), ("c", 1), ("fg", 2), ("advance", 3), ("jump", 1), ("signal", 3), ("until", 3), ("u", 1)];
const READ_ONLY: [Name; 19] = [
    ("info", 1),
    ("backtrace", 2),
    ("bt", 2),
    ("where", 3),
    ("list", 1),
    ("help", 1),
    ("show", 3),
    ("up", 2),
    ("down", 3),
    ("frame", 1),
    ("ptype", 2),
    ("whatis", 3),
    ("disassemble", 5),
    ("echo", 2),
    ("break", 1),
    ("tbreak", 2),
    ("delete", 1),
    ("enable", 2),
    ("disable", 3),
];
const PRINTS: [Name; 4] = [("print", 1), ("output", 3), ("x", 1), ("printf", 6)];

impl<'a> Command<'a> {
    /// `line` has no trailing `&`.
    pub fn read(line: &'a str) -> Self {
        let (word, rest) = split_word(line);
        let is = |name| abbreviates(word, name);
        let resume_kind = STEP_COMMANDS
            .iter()
            .find(|&&(name, alias, _)| is(name) || word == alias)
            .map(|&(_, _, resume_kind)| resume_kind);
        let count = if rest.is_empty() {
            Some(1)
        } else {
            rest.parse().ok().filter(|_| resume_kind != Some(ResumeKind::Until))
        };
        match (resume_kind, count) {
            (Some(resume_kind), Some(count)) => return Self::Step { resume_kind, count },
            (Some(_), None) => return Self::Resume,
            _ => {}
        }
        let (second, value) = split_word(rest);
        match word {
            _ if is(("run", 1)) || word == "start" || word == "starti" => Self::Run { arguments: rest },
            _ if RESUMES.into_iter().any(is) => Self::Resume,
            _ if is(("interrupt", 6)) => Self::Interrupt,
            _ if is(("detach", 3)) => Self::Detach,
            "set" if abbreviates(second, ("startup-with-shell", 9)) && matches!(value, "off" | "0" | "no") => {
                Self::NoStartupShell
            }
            _ if is(("quit", 1)) || word == "exit" => Self::Quit,
            _ if (is(("shell", 3)) || word == "!") && rest.is_empty() => {
                Self::Refused("an interactive shell would take over the debugger's input; use :suspend instead")
            }
            _ if is(("shell", 3)) || word == "!" => Self::Shell(rest.to_owned()),
            "make" => Self::Shell(line.to_owned()),
            "set" if abbreviates(second, ("args", 3)) => Self::SetArguments(value),
            "layout" | "focus" | "fs" => Self::Layout(rest),
            "tui" if second == "layout" || second == "focus" => Self::Layout(value),
            "tui" if second == "reg" => Self::Layout("regs"),
            "tui" | "winheight" | "refresh" => Self::Layout(""),
            "set" if abbreviates(second, ("scheduler-locking", 8)) => Self::Locking(value),
            "set" if second == "mi-async" || second == "target-async" => Self::Refused("wavebreak needs mi-async on"),
            "set" if second == "logging" && matches!(split_word(value), ("redirect", "" | "on" | "1" | "yes")) => {
                Self::Refused("that would send MI to the log too; use `pipe COMMAND | cat >FILE`")
            }
            "pi" | "python-interactive" if rest.is_empty() => {
                Self::Refused("an interactive Python would take over the debugger's input; use `python … end`")
            }
            "gr" | "guile-repl" | "explore" | "actions" => {
                Self::Refused("that command would take over the debugger's input")
            }
            "edit" => Self::Refused("use :edit to open the current line in $EDITOR"),
            _ => {
                let only_prints = PRINTS.into_iter().any(is)
                    && !rest.contains(['=', '('])
                    && !rest.contains("++")
                    && !rest.contains("--");
                let only_selects = (is(("thread", 1)) || word == "lane") && value.is_empty();
                Self::Plain {
                    read_only: only_prints || only_selects || READ_ONLY.into_iter().any(is) && second != "apply",
                }
            }
        }
    }
}

/// Which of a job's debuggers a console command is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reach {
    Selected,
    /// Those of the chosen ranks that are stopped, or that run.
    StoppedRanks,
    RunningRanks,
    /// It sets GDB up, so later ranks run it too.
    EveryDebugger,
    /// It is about the next run.
    Root,
    /// `run` and `kill`.
    WholeJob,
}

impl Reach {
    pub fn of(lines: &[String]) -> Self {
        const SETUP: [Name; 6] =
            [("dprintf", 2), ("catch", 3), ("handle", 3), ("skip", 2), ("directory", 3), ("define", 3)];
        const SETTINGS: [Name; 5] =
            [("print", 1), ("substitute-path", 3), ("language", 2), ("amdgpu", 3), ("listsize", 3)];
        const NEXT_RUN: [Name; 3] = [("args", 3), ("environment", 3), ("cwd", 3)];
        let line = lines.first().map_or("", |line| line.trim().trim_end_matches('&').trim_end());
        let (word, rest) = split_word(line);
        let (setting, value) = split_word(rest);
        let is_setting = |names: &[Name]| {
            matches!(word, "set" | "unset")
                && !value.starts_with('=')
                && names.iter().any(|&it| abbreviates(setting, it))
        };
        match Command::read(line) {
            _ if SETUP.into_iter().any(|name| abbreviates(word, name)) || is_setting(&SETTINGS) => Self::EveryDebugger,
            _ if lines.len() > 1 => Self::Selected,
            _ if is_setting(&NEXT_RUN) => Self::Root,
            Command::Run { .. } => Self::WholeJob,
            _ if abbreviates(word, ("kill", 1)) && rest.is_empty() => Self::WholeJob,
            // An address means nothing in another process.
            Command::Resume if rest.starts_with('*') || abbreviates(word, ("jump", 1)) => Self::Selected,
            Command::Resume if abbreviates(word, ("signal", 3)) => Self::Selected,
            Command::Step { .. } | Command::Resume => Self::StoppedRanks,
            Command::Interrupt => Self::RunningRanks,
            _ => Self::Selected,
        }
    }
}

/// For `break PLACE if CONDITION` and `condition N CONDITION`: the line up to the condition, the place, and the condition.
pub fn split_condition(line: &str) -> Option<(&str, &str, &str)> {
    const WITH_IF: [Name; 6] =
        [("break", 1), ("tbreak", 2), ("hbreak", 2), ("thbreak", 3), ("watch", 2), ("rwatch", 2)];
    let line = line.trim();
    let (word, rest) = split_word(line);
    let (place, condition) = if abbreviates(word, ("condition", 4)) {
        ("", split_word(rest.strip_prefix("-force").unwrap_or(rest)).1)
    } else if WITH_IF.into_iter().any(|name| abbreviates(word, name)) {
        let starts_word = |at: usize| at == 0 || rest[..at].ends_with([' ', '\t']);
        let is_keyword = |&(at, _): &(usize, &str)| starts_word(at) && rest[at + 2..].starts_with([' ', '\t', '(']);
        let (at, _) = rest.match_indices("if").find(is_keyword)?;
        (rest[..at].trim(), rest[at + 2..].trim_start())
    } else {
        return None;
    };
    Some((line.strip_suffix(condition)?, place, condition)).filter(|_| !condition.is_empty())
}

/// Whether the line is `thread N`.
pub fn selects_thread(line: &str) -> bool {
    let (word, rest) = split_word(line);
    abbreviates(word, ("thread", 1)) && rest.starts_with(|first: char| first.is_ascii_digit())
}

fn split_word(line: &str) -> (&str, &str) {
    let line = line.trim();
    let end = if line.starts_with(['!', '|']) {
        Some(1)
    } else {
        line.find(|character: char| !character.is_ascii_alphanumeric() && !"-_.".contains(character))
    };
    let (word, rest) = line.split_at(end.unwrap_or(line.len()));
    (word, rest.trim())
}

fn abbreviates(word: &str, (name, shortest): Name) -> bool {
    word.len() >= shortest && name.starts_with(word)
}

/// Gathers lines into whole commands: one line, or a block up to its `end`.
#[derive(Default)]
pub struct Blocks {
    lines: Vec<String>,
    /// For each open block, whether its body is text in which only `end` counts.
    open: Vec<bool>,
    continued: String,
}

impl Blocks {
    pub fn push(&mut self, line: &str) -> Option<Vec<String>> {
        // Blanks after the backslash cannot be seen. Only `echo` gives them a meaning: it keeps them.
        let is_echo = abbreviates(split_word(line).0, ("echo", 2));
        if let Some(start) = (if is_echo { line } else { line.trim_end() }).strip_suffix('\\') {
            self.continued += start;
            return None;
        }
        let mut line = std::mem::take(&mut self.continued) + line;
        let depth = self.open.len();
        let (word, rest) = split_word(&line);
        let is = |name| abbreviates(word, name);
        if line.trim() == "end" {
            self.open.pop();
        } else if self.open.last() != Some(&true) {
            let is_script = (is(("python", 2)) || is(("guile", 2))) && rest.is_empty();
            let is_code = (is(("compile", 5)) || word == "expression") && matches!(rest, "" | "code");
            if is_script || is_code || is(("document", 3)) {
                self.open.push(true);
            } else if word == "if" || is(("while", 3)) || is(("define", 3)) || is(("commands", 4)) {
                self.open.push(false);
            }
        }
        // Inside our `if 1`, GDB 13 answers `define f ` with `Junk in argument list: " "`.
        if self.open.len() > depth {
            line.truncate(line.trim_end().len());
        }
        self.lines.push(line);
        self.open.is_empty().then(|| std::mem::take(&mut self.lines))
    }

    /// Whether a command has begun and not ended.
    pub fn is_open(&self) -> bool {
        !self.open.is_empty() || !self.continued.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_what_would_block_gdb() {
        assert_eq!(Command::read("n"), Command::Step { resume_kind: ResumeKind::Next, count: 1 });
        assert_eq!(Command::read(" si 3"), Command::Step { resume_kind: ResumeKind::StepInstruction, count: 3 });
        assert_eq!(Command::read("r a b"), Command::Run { arguments: "a b" });
        for resume in ["c", "cont 3", "until 12", "advance f", "next n+1"] {
            assert_eq!(Command::read(resume), Command::Resume, "{resume}");
        }
        assert_eq!(Command::read("!ls -l"), Command::Shell("ls -l".into()));
        assert!(matches!(Command::read("pi"), Command::Refused(_)));
    }

    #[test]
    fn finds_the_condition_of_a_breakpoint() {
        assert_eq!(split_condition("b diff.c:3 if isnan(p)"), Some(("b diff.c:3 if ", "diff.c:3", "isnan(p)")));
        assert_eq!(split_condition("tbreak if(x)"), Some(("tbreak if", "", "(x)")));
        assert_eq!(split_condition("cond -force 2 i > 1"), Some(("cond -force 2 ", "", "i > 1")));
        for line in ["break iffy", "condition 2", "print a if b"] {
            assert_eq!(split_condition(line), None, "{line}");
        }
    }

    #[test]
    fn an_assignment_is_not_read_only() {
        assert_eq!(Command::read("p/x i"), Command::Plain { read_only: true });
        for write in ["p i = 1", "p f(1)", "p i++", "set var i = 1", "thread apply all p $v0[0] = 1", "return"] {
            assert_eq!(Command::read(write), Command::Plain { read_only: false }, "{write}");
        }
    }

    #[test]
    fn blanks_after_a_backslash_do_not_end_the_command() {
        let mut blocks = Blocks::default();
        let commands: Vec<_> = ["p 1 +\\ \t", "2", "echo a\\ "].iter().filter_map(|line| blocks.push(line)).collect();
        assert_eq!(commands, [["p 1 +2"], ["echo a\\ "]]);
    }

    #[test]
    fn the_head_of_a_block_loses_its_trailing_blanks() {
        let mut blocks = Blocks::default();
        let commands: Vec<_> =
            ["define f \t", "echo a\\ ", "end"].iter().filter_map(|line| blocks.push(line)).collect();
        assert_eq!(commands, [["define f", "echo a\\ ", "end"]]);
    }

    #[test]
    fn gathers_nested_blocks_but_not_those_of_python() {
        let mut blocks = Blocks::default();
        let lines = ["define f", "if $argc", "python", "if x:", "end", "end", "end", "p \\", "1"];
        let commands: Vec<_> = lines.iter().filter_map(|line| blocks.push(line)).collect();
        assert_eq!(commands, [&lines[..7], &["p 1"]]);
    }
}
