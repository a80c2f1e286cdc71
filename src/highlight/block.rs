//! Parsing one block of lines into scopes. The result depends only on the text and the block's
//! place in it, never on what was viewed before, so screenshots repeat exactly.

use std::ops::Range;

use ratatui::style::Style;
use rustc_hash::FxHashMap;
use syntect::easy::ScopeRangeIterator;
use syntect::parsing::{ParseState, Scope, ScopeStack, SyntaxSet};

use super::language::Language;
use crate::theme::{Role, Theme};

/// The lines in a block.
pub(super) const LINES: usize = 256;
/// How far above a block parsing may begin. Blocks this near the top are parsed from it.
const MAX_LINES_ABOVE: usize = 2 * LINES;
/// Longer lines are left plain, since the grammars take quadratic time on them.
const MAX_LINE: usize = 1000;

/// For a scope, the first prefix that fits decides. `None` is plain text.
const ROLES: &[(&str, Option<Role>)] = &[
    ("comment", Some(Role::SyntaxComment)),
    ("string", Some(Role::SyntaxString)),
    ("constant.numeric", Some(Role::SyntaxNumber)),
    ("constant.language", Some(Role::SyntaxNumber)),
    ("constant.character", Some(Role::SyntaxNumber)),
    ("constant.other.placeholder", Some(Role::SyntaxNumber)),
    ("keyword.control.import", Some(Role::SyntaxPreprocessor)),
    ("keyword.operator.word", Some(Role::SyntaxKeyword)),
    ("keyword.operator", Some(Role::SyntaxOperator)),
    ("keyword", Some(Role::SyntaxKeyword)),
    ("storage.type.numeric", Some(Role::SyntaxNumber)),
    ("storage.type.function", Some(Role::SyntaxKeyword)),
    ("storage.type", Some(Role::SyntaxType)),
    ("storage", Some(Role::SyntaxKeyword)),
    ("support.type", Some(Role::SyntaxType)),
    ("support.class", Some(Role::SyntaxType)),
    ("support.function", Some(Role::SyntaxFunction)),
    ("support.macro", Some(Role::SyntaxPreprocessor)),
    ("entity.name.function", Some(Role::SyntaxFunction)),
    ("entity.name.constant", Some(Role::SyntaxPreprocessor)),
    ("entity.name", Some(Role::SyntaxType)),
    ("variable.function", Some(Role::SyntaxFunction)),
    ("variable.language", Some(Role::SyntaxKeyword)),
    ("variable.annotation", Some(Role::SyntaxPreprocessor)),
    ("meta.interpolation", None),
];

#[derive(Default)]
pub(super) struct Block {
    lines: Vec<Box<[Token]>>,
    kinds: Vec<TokenKind>,
}

struct Token {
    bytes: Range<u16>,
    /// An index into the block's kinds.
    kind: u32,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum TokenKind {
    GpuWord,
    Scoped(Option<Role>, Box<[Scope]>),
}

impl Block {
    pub fn styles(&self, row: usize, theme: &Theme) -> Vec<(Range<usize>, Style)> {
        let mut styles: Vec<(Range<usize>, Style)> = Vec::new();
        for token in self.lines.get(row).into_iter().flatten() {
            let style = match &self.kinds[token.kind as usize] {
                TokenKind::GpuWord => Some(theme.style(Role::SyntaxGpu)),
                TokenKind::Scoped(role, scopes) => theme.source_style(scopes).or(role.map(|role| theme.style(role))),
            };
            let Some(style) = style else { continue };
            let bytes = usize::from(token.bytes.start)..usize::from(token.bytes.end);
            match styles.last_mut() {
                Some((last, same)) if last.end == bytes.start && *same == style => last.end = bytes.end,
                _ => styles.push((bytes, style)),
            }
        }
        styles
    }
}

pub(super) struct Parser {
    grammars: SyntaxSet,
    roles: Vec<(Scope, Option<Role>)>,
}

impl Parser {
    pub fn new() -> Parser {
        let scope = |name| Scope::new(name).expect("the scopes in ROLES are well formed");
        Parser {
            grammars: two_face::syntax::extra_newlines(),
            roles: ROLES.iter().map(|&(name, role)| (scope(name), role)).collect(),
        }
    }

    pub fn parse(&self, text: &str, language: Language, first_line: usize) -> Block {
        let Some(grammar) = self.grammars.find_syntax_by_name(language.grammar()) else {
            return Block::default();
        };
        let top = first_line.saturating_sub(MAX_LINES_ABOVE);
        let mut lines = text.lines().skip(top);
        let above: Vec<&str> = lines.by_ref().take(first_line - top).collect();
        let start = match top {
            0 => 0,
            _ => above.iter().rposition(|line| language.can_start_at(line)).unwrap_or(0),
        };
        let mut state = (ParseState::new(grammar), ScopeStack::new());
        for line in &above[start..] {
            self.scan(line, &mut state, |_, _| ());
        }

        let mut block = Block::default();
        let mut numbers = FxHashMap::default();
        for line in lines.take(LINES) {
            let mut tokens = Vec::new();
            self.classify(line, language, &mut state, |bytes, kind| {
                let kind = *numbers.entry(kind).or_insert_with_key(|kind| {
                    block.kinds.push(kind.clone());
                    block.kinds.len() as u32 - 1
                });
                tokens.push(Token { bytes: bytes.start as u16..bytes.end as u16, kind });
            });
            block.lines.push(tokens.into());
        }
        block
    }

    /// Reports a line's pieces in order, with GPU words cut out of whatever code holds them.
    fn classify(
        &self,
        line: &str,
        language: Language,
        state: &mut (ParseState, ScopeStack),
        mut found: impl FnMut(Range<usize>, TokenKind),
    ) {
        let mut gpu_words = None;
        self.scan(line, state, |mut bytes, scopes| {
            let role = self.role(scopes);
            let kind = || TokenKind::Scoped(role, scopes.into());
            if !matches!(role, Some(Role::SyntaxComment | Role::SyntaxString)) {
                for word in gpu_words.get_or_insert_with(|| language.gpu_words(line)).iter() {
                    let shared = word.start.max(bytes.start)..word.end.min(bytes.end);
                    if shared.is_empty() {
                        continue;
                    }
                    if bytes.start < shared.start {
                        found(bytes.start..shared.start, kind());
                    }
                    bytes.start = shared.end;
                    found(shared, TokenKind::GpuWord);
                }
            }
            if !bytes.is_empty() {
                found(bytes, kind());
            }
        });
    }

    /// Moves the grammar over one line, reporting each piece with its scopes.
    fn scan(
        &self,
        line: &str,
        (state, stack): &mut (ParseState, ScopeStack),
        mut found: impl FnMut(Range<usize>, &[Scope]),
    ) {
        if line.len() > MAX_LINE {
            return;
        }
        let ended = format!("{line}\n");
        let changes = state.parse_line(&ended, &self.grammars).unwrap_or_default();
        for (bytes, change) in ScopeRangeIterator::new(&changes, &ended) {
            let bytes = bytes.start..bytes.end.min(line.len());
            if stack.apply(change).is_ok() && !bytes.is_empty() {
                found(bytes, stack.as_slice());
            }
        }
    }

    /// The innermost scope that means something to us decides.
    fn role(&self, scopes: &[Scope]) -> Option<Role> {
        let rule = |scope: &Scope| self.roles.iter().find(|(prefix, _)| prefix.is_prefix_of(*scope));
        scopes.iter().rev().find_map(rule)?.1
    }
}
