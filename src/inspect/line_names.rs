//! Decides from the source's text beside which lines each variable's value belongs.
//!
//! The values are those of now. So none is shown below the current line, none for another variable of the same name,
//! and above the current line each only once: where it was last set, or else last used.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::protocol::{ExpressionLanguage, bare_name, is_identifier};
use crate::session::SourceText;

/// A function that begins further up than this has values on its current line only.
const MAX_LINES: u32 = 400;
const MAX_LINE_BYTES: usize = 1000;
/// A name after any other word is being declared.
const BEFORE_USES: [&str; 13] =
    ["return", "else", "case", "do", "throw", "delete", "new", "sizeof", "and", "or", "not", "call", "to"];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Declared,
    Set,
    Read,
}

struct Mention {
    name: String,
    line: u32,
    role: Role,
    /// The number of the mention that declared it, if one was seen.
    declaration: Option<usize>,
}

struct Declaration {
    mention: usize,
    depth: usize,
    /// As in `for (int i…)`: it ends with the statement.
    is_in_parentheses: bool,
}

pub struct LineNames {
    mentions: Vec<Mention>,
    current: u32,
}

impl LineNames {
    pub fn new(text: &SourceText, language: ExpressionLanguage, function: &str, current: u32) -> Self {
        let tokens_of = |line| tokens(text.line(line).unwrap_or_default(), language);
        let begins =
            |&line: &u32| tokens_of(line).windows(2).any(|pair| pair[0] == bare_name(function) && pair[1] == "(");
        let start = (current.saturating_sub(MAX_LINES).max(1)..=current).rev().find(begins).unwrap_or(current);

        let (mut mentions, mut scope) = (Vec::<Mention>::new(), Vec::<Declaration>::new());
        let (mut depth, mut parentheses, mut live) = (0usize, 0usize, Vec::new());
        for line in start..=current {
            if line == current {
                live = scope.iter().map(|declaration| declaration.mention).collect();
            }
            let tokens = tokens_of(line);
            for (at, token) in tokens.iter().enumerate() {
                match &**token {
                    "(" => parentheses += 1,
                    ")" => parentheses = parentheses.saturating_sub(1),
                    "{" => depth += 1,
                    "}" | ";" if parentheses == 0 || token == "}" => {
                        depth = depth.saturating_sub(usize::from(token == "}"));
                        scope.retain(|it| it.depth < depth || it.depth == depth && !it.is_in_parentheses);
                    }
                    _ => {
                        let Some(role) = role_of(&tokens, at) else { continue };
                        if role == Role::Declared {
                            scope.push(Declaration {
                                mention: mentions.len(),
                                depth,
                                is_in_parentheses: parentheses > 0,
                            });
                        }
                        let is_its = |&number: &usize| mentions.get(number).is_none_or(|it| it.name == *token);
                        let declaration = scope.iter().rev().map(|it| it.mention).find(is_its);
                        mentions.push(Mention { name: token.clone(), line, role, declaration });
                    }
                }
            }
        }
        // A variable that the current line declares has no value yet, unless that line is the function's head.
        let in_scope = |name: &str| live.iter().rev().copied().find(|&number| mentions[number].name == name);
        let is_live = |it: &Mention| it.declaration == in_scope(&it.name) || start == current && begins(&current);
        let kept = mentions.iter().map(is_live).collect_vec();
        Self { mentions: mentions.into_iter().zip(kept).filter_map(|(it, kept)| kept.then_some(it)).collect(), current }
    }

    /// The names for each line from `first` on, in the order of the line.
    pub fn place(&self, first: u32) -> BTreeMap<u32, Vec<&str>> {
        let in_view = || self.mentions.iter().filter(|it| it.line >= first);
        let is_shown = |mention: &&Mention| {
            let same = || in_view().filter(|it| it.name == mention.name);
            let set = same().rfind(|it| it.line < self.current && it.role != Role::Read);
            mention.line == self.current || set.or(same().next_back()).is_some_and(|it| it.line == mention.line)
        };
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for (line, name) in in_view().filter(is_shown).map(|it| (it.line, &*it.name)).unique() {
            lines.entry(line).or_default().push(name);
        }
        lines
    }
}

/// `None` for anything but a variable's name.
fn role_of(tokens: &[String], at: usize) -> Option<Role> {
    let token = |offset: isize| at.checked_add_signed(offset).and_then(|at| tokens.get(at)).map_or("", String::as_str);
    let is_name = |token: &str| is_identifier(token) && !token.starts_with(|first: char| first.is_ascii_digit());
    let (before, after) = (token(-1), token(1));
    if !is_name(token(0)) || [".", "->", "::"].contains(&before) || after == "::" {
        return None;
    }
    let is_type = |token: &str| is_name(token) && !BEFORE_USES.contains(&token);
    let ends_type = before == ">" || ["*", "&", "**", "&&", "*&"].contains(&before) && is_type(token(-2));
    let assigns = after.ends_with('=') && !["==", "!=", "<=", ">="].contains(&after);
    Some(match () {
        _ if is_type(before) || ends_type && after == "=" => Role::Declared,
        _ if before != "*" && (assigns || [before, after].iter().any(|it| ["++", "--"].contains(it))) => Role::Set,
        _ => Role::Read,
    })
}

/// The words and operators of a line, without its comments and strings.
fn tokens(line: &str, language: ExpressionLanguage) -> Vec<String> {
    const OPERATORS: [&str; 21] = [
        "<<=", ">>=", "->", "::", "++", "--", "==", "!=", "<=", ">=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=",
        "&&", "**", "*&",
    ];
    let is_fortran = language == ExpressionLanguage::Fortran;
    let mut rest = line[..line.floor_char_boundary(MAX_LINE_BYTES)].trim();
    // These lie inside a comment of several lines, or are for the preprocessor.
    if rest.starts_with("* ") || rest.starts_with('#') {
        return Vec::new();
    }
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let through = |from: usize, end: &str| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        let (length, is_token) = match first {
            '!' if is_fortran => break,
            '/' if rest.starts_with("//") => break,
            '/' if rest.starts_with("/*") => (through(2, "*/"), false),
            '"' | '\'' => {
                let mut is_escaped = false;
                let is_end = |letter| {
                    let is_end = letter == first && !is_escaped;
                    is_escaped = letter == '\\' && !is_escaped;
                    is_end
                };
                (rest[1..].find(is_end).map_or(rest.len(), |at| at + 2), false)
            }
            _ if first.is_alphanumeric() || first == '_' => {
                (rest.find(|letter: char| !letter.is_alphanumeric() && letter != '_').unwrap_or(rest.len()), true)
            }
            _ => (OPERATORS.iter().find(|it| rest.starts_with(**it)).map_or(first.len_utf8(), |it| it.len()), true),
        };
        tokens.extend(is_token.then(|| match &rest[..length] {
            "%" if is_fortran => ".".into(),
            token if is_fortran => token.to_lowercase(),
            token => token.into(),
        }));
        rest = rest[length..].trim_start();
    }
    tokens
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The current line is the last. Gives `line:names` for these variables.
    fn placed(source: &str, variables: &str) -> String {
        let text = SourceText::new(source.into(), false);
        let names = LineNames::new(&text, ExpressionLanguage::C, "void ns::f<int>", source.lines().count() as u32);
        let known = |names: Vec<&str>| names.into_iter().filter(|name| variables.split(' ').contains(name)).join(",");
        let lines = names.place(1).into_iter().map(|(line, names)| (line, known(names)));
        lines.filter(|(_, names)| !names.is_empty()).map(|(line, names)| format!("{line}:{names}")).join(" ")
    }

    #[test]
    fn shows_a_value_where_it_was_last_set_and_on_the_current_line() {
        let source = "int n;\nvoid f(int n) {\n int a = 1, b;\n a += n;\n b = p.a; // n\n g(a, \"b\\\" n\");";
        assert_eq!(placed(source, "a b n"), "2:n 4:a 5:b 6:a");
    }

    #[test]
    fn never_shows_a_value_for_another_variable_of_that_name() {
        let loops = "void f() {\n for (int i = 0; i < 3; i++) {\n  g(i);\n }\n for (int i = 0; ; ) g(i);\n";
        assert_eq!(placed(&format!("{loops} h();"), "i"), "");
        assert_eq!(placed(&format!("{loops} for (int i = 0; i < 9; i++)\n  h(i);"), "i"), "6:i 7:i");
        assert_eq!(placed("void f(int i) {\n { float *i = 0;\n i++; }\n h(i);", "i"), "1:i 4:i");
    }

    #[test]
    fn a_variable_has_no_value_before_its_declaration_has_run() {
        assert_eq!(placed("void f(int n) {\n int i = n * 2;", "i n"), "1:n 2:n");
    }
}
