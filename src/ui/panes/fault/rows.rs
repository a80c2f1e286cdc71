//! The labelled rows of an explanation, laid out for a width.

use itertools::Itertools;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::diagnosis::{Advice, Certainty};
use crate::report::fault::InstructionReport;
use crate::report::{Label, Sentence, Topic, by_topic};
use crate::theme::Role;
use crate::ui::DrawContext;
use crate::ui::panes::isa::token_styles;
use crate::ui::widgets::{styled, wrap};

/// From this width on, the labels stand in from the edge, under the headline's text.
const ROOMY: u16 = 90;

pub struct FaultRows<'a> {
    cx: &'a DrawContext<'a>,
    width: u16,
    headline: Vec<Line<'static>>,
    rows: Vec<(Label, Vec<Line<'static>>)>,
}

impl<'a> FaultRows<'a> {
    pub fn new(cx: &'a DrawContext<'a>, width: u16) -> Self {
        Self { cx, width, headline: Vec::new(), rows: Vec::new() }
    }

    pub fn headline(&mut self, text: &str, certainty: Option<Certainty>) {
        let style = self.cx.style(Role::Error).bold();
        let badge = match certainty {
            Some(Certainty::Exact) => Some((Role::Success, " exact ")),
            Some(Certainty::Likely) => Some((Role::Warning, " likely ")),
            Some(Certainty::Unknown) | None => None,
        };
        self.headline = self.wrap_beside(Span::styled("✖ ", style), style, text, self.width);
        if let Some(((role, word), last)) = badge.zip(self.headline.last_mut())
            && let Some(gap @ 1..) = usize::from(self.width).checked_sub(last.width() + word.len())
        {
            last.spans.extend([Span::raw(" ".repeat(gap)), Span::styled(word, self.cx.style(role).reversed())]);
        }
    }

    pub fn prose(&mut self, label: Label, role: Role, text: &str) {
        self.add(label, self.wrap_beside(Span::raw(""), self.cx.style(role), text, self.text_width()));
    }

    /// The sentences of each topic are one paragraph.
    pub fn sentences(&mut self, sentences: &[Sentence]) {
        for (topic, texts) in by_topic(sentences) {
            self.prose(Label::Topic(topic), Role::Text, &texts.join(" "));
        }
    }

    pub fn how_sure(&mut self, text: &str) {
        self.prose(Label::HowSure, Role::Dim, text);
    }

    pub fn advice<'t>(&mut self, advice: impl IntoIterator<Item = &'t Advice>) {
        advice.into_iter().for_each(|advice| self.prose(Label::Next, Role::Text, &advice.to_string()));
    }

    /// A key, and what it would do.
    pub fn offer(&mut self, label: Label, action: &str, text: &str) {
        let key = self.cx.span(Role::Key, format!("{} ", self.cx.key(action)));
        self.add(label, self.wrap_beside(key, self.cx.style(Role::Accent), text, self.text_width()));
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
        self.add(Label::Code, vec![[mark].into_iter().chain(code).chain(place).collect()]);
    }

    /// The rows that are worth taking from the code. The ISA pane and the tree have the others too.
    pub fn needed_height(&self) -> usize {
        self.headline.len() + self.rows.iter().filter(|row| !self.is_extra(row.0)).map(|row| row.1.len()).sum::<usize>()
    }

    /// Makes it fit where that can be done: the extra rows go first, and then the reasons for the certainty.
    pub fn shorten_to(&mut self, height: usize) {
        let excess = |this: &Self| {
            (this.headline.len() + this.rows.iter().map(|row| row.1.len()).sum::<usize>()).saturating_sub(height)
        };
        while let Some(extra) = self.rows.iter().rposition(|row| self.is_extra(row.0)).filter(|_| excess(self) > 0) {
            self.rows.remove(extra);
        }
        let (excess, width) = (excess(self), self.text_width());
        if let Some((_, lines)) = self.rows.iter_mut().find(|row| row.0 == Label::HowSure && excess > 0) {
            let rest = lines.split_off(lines.len().saturating_sub(excess).max(1));
            // It runs on past the edge, where it gets its ellipsis.
            if let Some(last) = lines.last_mut().filter(|_| !rest.is_empty()) {
                last.push_span(" ");
                last.extend(rest.into_iter().flatten());
                last.push_span("·".repeat(usize::from(width + 1).saturating_sub(last.width())));
            }
        }
    }

    pub fn into_lines(self) -> Vec<Line<'static>> {
        let (cx, width) = (self.cx, usize::from(self.label_width()));
        let indent = if self.width >= ROOMY { "  " } else { "" };
        let rows = self.rows.into_iter().sorted_by_key(|(label, _)| label.rank()).flat_map(|(label, lines)| {
            lines.into_iter().enumerate().map(move |(index, line)| {
                let word = format!("{indent}{}", if index == 0 { label.word() } else { "" });
                [cx.span(Role::Function, format!("{word:width$}"))].into_iter().chain(line).collect()
            })
        });
        self.headline.into_iter().chain(rows).collect()
    }

    /// Once the launch is known, where the host waits says little more.
    fn is_extra(&self, label: Label) -> bool {
        let has_launch = || self.rows.iter().any(|row| row.0 == Label::Topic(Topic::Launch));
        label == Label::Code || (label == Label::Topic(Topic::Host) && has_launch())
    }

    fn add(&mut self, label: Label, lines: Vec<Line<'static>>) {
        match self.rows.iter_mut().find(|row| row.0 == label) {
            Some((_, own)) => own.extend(lines),
            None => self.rows.push((label, lines)),
        }
    }

    fn label_width(&self) -> u16 {
        Label::WIDTH as u16 + if self.width >= ROOMY { 4 } else { 1 }
    }

    fn text_width(&self) -> u16 {
        self.width.saturating_sub(self.label_width())
    }

    /// Wraps text beside a bullet. What is shown in backticks is drawn as code, without them.
    fn wrap_beside(&self, bullet: Span<'static>, plain: Style, text: &str, width: u16) -> Vec<Line<'static>> {
        let (indent, code) = (bullet.width(), self.cx.style(Role::Accent).bold());
        let (mut bullet, mut is_code) = (Some(bullet), false);
        let line = |row: String| {
            let mut line = Line::from(bullet.take().unwrap_or_else(|| Span::raw(" ".repeat(indent))));
            for (index, piece) in row.split('`').enumerate() {
                is_code ^= index > 0;
                line.push_span(Span::styled(piece.to_owned(), if is_code { code } else { plain }));
            }
            line
        };
        wrap(text, width.saturating_sub(indent as u16)).into_iter().map(line).collect()
    }
}
