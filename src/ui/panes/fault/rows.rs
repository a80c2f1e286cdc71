//! The rows of the Fault pane, laid out for a width.

use itertools::Itertools;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::diagnosis::{Advice, Certainty};
use crate::protocol::Lane;
use crate::report::Sentence;
use crate::report::fault::InstructionReport;
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::panes::isa::token_styles;
use crate::ui::widgets::{styled, wrap};

/// The spans of a strip for each eight lanes: the lanes, and a gap.
const CELLS_OF_EIGHT: usize = 9;

pub struct FaultRows<'a> {
    cx: &'a DrawContext<'a>,
    width: u16,
    pub lines: Vec<Line<'static>>,
    pub strips: Vec<StripRow>,
}

/// Where a run of lanes lies.
pub struct StripRow {
    pub row: usize,
    pub column: u16,
    pub width: u16,
    pub first_lane: Lane,
}

impl<'a> FaultRows<'a> {
    pub fn new(cx: &'a DrawContext<'a>, width: u16) -> Self {
        Self { cx, width, lines: Vec::new(), strips: Vec::new() }
    }

    pub fn headline(&mut self, text: &str, certainty: Option<Certainty>) {
        let style = self.cx.style(Role::Error).bold();
        self.wrap_beside(Span::styled("✖ ", style), style, self.code(), text);
        let (role, word) = match certainty {
            Some(Certainty::Exact) => (Role::Success, "exact"),
            Some(Certainty::Likely) => (Role::Warning, "likely"),
            Some(Certainty::Unknown) | None => return,
        };
        self.append_right(Span::styled(format!(" {word} "), self.cx.style(role).reversed()));
    }

    pub fn prose(&mut self, role: Role, text: &str) {
        self.wrap_beside(Span::raw("  "), self.cx.style(role), self.code(), text);
    }

    /// Sentences as one paragraph.
    pub fn sentences(&mut self, sentences: &[Sentence]) {
        if !sentences.is_empty() {
            self.prose(Role::Text, &sentences.iter().map(|sentence| &sentence.text).join(" "));
        }
    }

    pub fn item(&mut self, text: &str) {
        self.wrap_beside(self.cx.span(Role::Dim, "  - "), self.cx.style(Role::Text), self.code(), text);
    }

    pub fn heading(&mut self, text: &str) {
        self.gap();
        self.lines.push(Line::from(self.cx.span(Role::Title, format!("  {text}"))));
    }

    pub fn gap(&mut self) {
        self.lines.push(Line::default());
    }

    pub fn advice<'t>(&mut self, advice: impl IntoIterator<Item = &'t Advice>) {
        for (index, advice) in advice.into_iter().enumerate() {
            if index == 0 {
                self.heading("Try next");
            }
            self.item(&advice.to_string());
        }
    }

    /// A key, and what it would do.
    pub fn offer(&mut self, action: &str, text: &str) {
        let key = self.cx.span(Role::Key, format!("  {} ", self.cx.key(action)));
        self.wrap_beside(key, self.cx.style(Role::Accent), self.code(), text);
    }

    /// The lanes on one row if they fit, else in halves or quarters.
    pub fn strip(&mut self, strip: Line<'static>, note: Option<String>) {
        let indent = if self.width > 72 { 2 } else { 0 };
        let fits = |eights: &usize| eights * CELLS_OF_EIGHT - 1 + indent <= self.width.into();
        let eights = [8, 4, 2].into_iter().find(fits).unwrap_or(1);
        for (part, spans) in strip.spans.chunks(eights * CELLS_OF_EIGHT).enumerate() {
            let first_lane = (part * eights * 8) as Lane;
            let spans = spans.iter().take(eights * CELLS_OF_EIGHT - 1).cloned();
            self.strips.push(StripRow {
                row: self.lines.len(),
                column: indent as u16,
                width: spans.len() as u16,
                first_lane,
            });
            self.lines.push([Span::raw(" ".repeat(indent))].into_iter().chain(spans).collect());
        }
        if let (Some(note), Some(last)) = (note, self.lines.last_mut())
            && last.width() + note.chars().count() + 2 <= self.width.into()
        {
            last.push_span(self.cx.span(Role::Address, format!("  {note}")));
        }
    }

    pub fn instruction(&mut self, instruction: &InstructionReport, certainty: Certainty) {
        let (text, cx) = (&instruction.text, self.cx);
        let mark = match certainty {
            Certainty::Exact => cx.span(Role::FaultMarker, "✖ "),
            _ => cx.span(Role::Candidate, "? "),
        };
        let file = instruction.file.as_deref().and_then(|file| file.rsplit('/').next());
        let place = file.zip(instruction.line).map(|(file, line)| cx.span(Role::Path, format!("  {file}:{line}")));
        let code = styled(text, &token_styles(cx, text), 1, 0..self.width.into());
        self.lines.push([mark].into_iter().chain(code).chain(place).collect());
    }

    fn code(&self) -> Style {
        self.cx.style(Role::Accent).bold()
    }

    fn append_right(&mut self, span: Span<'static>) {
        let Some(last) = self.lines.last_mut() else { return };
        if let Some(gap @ 1..) = usize::from(self.width).checked_sub(last.width() + span.width()) {
            last.spans.extend([Span::raw(" ".repeat(gap)), span]);
        }
    }

    /// Wraps text beside a bullet. What is shown in backticks is drawn as code, without them.
    fn wrap_beside(&mut self, bullet: Span<'static>, plain: Style, code: Style, text: &str) {
        let indent = bullet.width();
        let (mut bullet, mut is_code) = (Some(bullet), false);
        for row in wrap(text, self.width.saturating_sub(indent as u16)) {
            let mut line = Line::from(bullet.take().unwrap_or_else(|| Span::raw(" ".repeat(indent))));
            for (index, piece) in row.split('`').enumerate() {
                is_code ^= index > 0;
                line.push_span(Span::styled(piece.to_owned(), if is_code { code } else { plain }));
            }
            self.lines.push(line);
        }
    }
}
