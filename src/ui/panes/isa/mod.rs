//! The instructions around the focused frame's PC, linked to the source pane's line.

mod operands;

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{Pane, PaneId};
use crate::isa::{self, Class, Token};
use crate::protocol::{Address, Fact, Frame, Instruction, Listing, Unavailable};
use crate::report::words::short_name;
use crate::session::Lookup;
use crate::theme::Role;
use crate::ui::widgets::{BreakpointMark, CodeView, Gutter, Move, draw_hint, occurrences, put, put_right, styled};
use crate::ui::{Action, ActionGroup, DrawContext};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "ISA pane",
    pane: Some(PaneId::Isa),
    actions: &[Action::new("follow-branch", "Go to the target of the branch under the cursor", |app, _| {
        app.panes.isa.follow_branch()
    })
    .keys(&["enter"])
    .hint("follow")],
};

#[derive(Default)]
pub struct IsaPane {
    listing: Option<Arc<Listing>>,
    function: Option<String>,
    view: CodeView,
    /// The PC or faulting instruction that was last followed, and for which stop.
    anchor: Option<(Address, usize)>,
    /// An address to show in place of the PC's surroundings, where the user went further than they reach.
    other_function: Option<Address>,
}

impl IsaPane {
    pub fn cursor_instruction(&self) -> Option<&Instruction> {
        self.listing.as_ref()?.instructions.get(self.view.cursor.index)
    }

    fn follow_branch(&mut self) -> Result<()> {
        let instruction = self.cursor_instruction().context("there is no instruction under the cursor")?;
        let target = Address(
            isa::branch_target(instruction.address.0, &instruction.text).context("this instruction names no target")?,
        );
        let index = self.listing.as_ref().and_then(|listing| listing.index_of(target));
        if index.is_none() {
            self.other_function = Some(target);
        }
        self.view.lead_to(index.unwrap_or(self.view.cursor.index));
        Ok(())
    }

    /// Finds the listing to show, and goes to a new PC.
    fn follow_pc(&mut self, cx: &DrawContext) -> Fact<()> {
        let frame = shown_frame(cx)?;
        let anchor =
            (cx.focused_fault().map_or(frame.address, |mark| mark.instruction.address), cx.lookup.session.stops);
        let is_new = self.anchor != Some(anchor);
        if is_new {
            self.other_function = None;
        }
        let centre = self.other_function.unwrap_or(frame.address);
        let listing = cx.lookup.listing(cx.target.focus.thread.ok_or(Unavailable::Running)?, centre)?;
        if is_new || !self.listing.as_ref().is_some_and(|shown| Arc::ptr_eq(shown, listing)) {
            let index = listing.index_of(self.other_function.unwrap_or(anchor.0)).or(listing.index_of(centre));
            let index = index.unwrap_or(0);
            self.view.cursor.jump_with(index, listing.index_of(frame.address).map_or(0, |pc| pc.saturating_sub(index)));
        }
        self.function =
            (self.other_function.is_none() || listing.at(frame.address).is_some()).then(|| short_name(frame.name()));
        (self.anchor, self.listing) = (Some(anchor), Some(listing.clone()));
        Ok(())
    }

    fn follow_link(&mut self, cx: &DrawContext, listing: &Listing) {
        let here = self.cursor_instruction().and_then(|instruction| instruction.source.clone());
        let Some(line) = self.view.exchange(&mut cx.link.borrow_mut(), here) else { return };
        let is_on_line = |instruction: &Instruction| instruction.source.as_ref() == Some(&line);
        if let Some(index) = listing.instructions.iter().position(is_on_line) {
            self.view.cursor.jump(index);
        }
    }

    fn draw_rows(&mut self, cx: &DrawContext, listing: &Listing, is_stale: bool, area: Rect, buf: &mut Buffer) {
        let (target, inferior) = (cx.target, cx.target.focus.inferior);
        let pc = shown_frame(cx).ok().filter(|_| !is_stale).map(|frame| frame.address);
        let linked = cx.link.borrow().line.clone();
        let branch_target = self
            .cursor_instruction()
            .and_then(|instruction| isa::branch_target(instruction.address.0, &instruction.text));
        let label_width = listing.instructions.last().map_or(0, |last| label(last).len());
        self.view.gutter_width = (Gutter::width(cx) + label_width + 1) as u16;
        let shows_lines = area.width >= 64;

        let window = self.view.cursor.window(listing.instructions.len(), area.height);
        for (row, index) in area.rows().zip(window.clone()) {
            let instruction = &listing.instructions[index];
            let address = instruction.address;
            let here = target
                .breakpoints
                .values()
                .filter(|breakpoint| breakpoint.locations.iter().any(|location| location.address == address));
            let gutter = Gutter {
                breakpoint: here.map(|breakpoint| BreakpointMark::of(breakpoint, false)).max(),
                fault: cx
                    .fault_marks()
                    .iter()
                    .filter(|mark| mark.inferior == inferior && mark.instruction.address == address)
                    .map(|mark| mark.certainty)
                    .min(),
                is_current: pc == Some(address),
                waves: target.threads.wave_groups().at_address.get(&(inferior, address)).copied().unwrap_or(0),
                is_linked: linked.is_some() && instruction.source == linked,
                has_cursor: index == self.view.cursor.index,
            };
            let mut spans = gutter.spans(cx);
            let is_target = branch_target == Some(address.0);
            let role = if is_target || gutter.has_cursor { Role::Accent } else { Role::LineNumber };
            spans.push(
                cx.span(role, format!("{:>label_width$}{}", label(instruction), if is_target { '›' } else { ' ' })),
            );
            spans.extend(self.instruction_spans(cx, listing, instruction, is_stale, area.width));
            gutter.shade(cx, PaneId::Isa, row, buf);
            let starts_line = index == window.start || listing.instructions[index - 1].source != instruction.source;
            let source =
                instruction.source.as_ref().filter(|_| shows_lines && starts_line).map(|source| format!(" {source} "));
            let used = put(buf, row, &Line::from(spans));
            if let Some(source) = source.filter(|source| usize::from(used) + source.len() <= area.width.into()) {
                put_right(buf, row, &Line::from(cx.span(Role::LineNumber, source)));
            }
        }
    }

    fn instruction_spans<'a>(
        &self,
        cx: &DrawContext,
        listing: &Listing,
        instruction: &Instruction,
        is_stale: bool,
        width: u16,
    ) -> Vec<Span<'a>> {
        // A target in this function reads better as its offset than as a word count and a mangled name.
        let target =
            isa::branch_target(instruction.address.0, &instruction.text).and_then(|target| listing.at(Address(target)));
        let text =
            if target.is_some() { instruction.text.split(' ').next().unwrap_or_default() } else { &instruction.text };
        let mut styles = token_styles(cx, text);
        styles.extend(occurrences(text, &self.view.pattern).into_iter().map(|range| (range, cx.style(Role::Match))));
        if is_stale {
            styles = vec![(0..text.len(), cx.style(Role::Stale))];
        }
        let mut spans = styled(text, &styles, 1, self.view.column..self.view.column + usize::from(width));
        spans.extend(target.map(|target| {
            cx.span(
                Role::IsaBranch,
                format!(" {} {}", if target.address <= instruction.address { '↑' } else { '↓' }, label(target)),
            )
        }));
        spans
    }
}

impl Pane for IsaPane {
    fn draw(&mut self, cx: &DrawContext, mut area: Rect, buf: &mut Buffer) {
        let followed = self.follow_pc(cx);
        let is_stale = matches!(followed, Err(Unavailable::Running | Unavailable::Pending));
        match (followed, self.listing.clone()) {
            (Err(unavailable), listing) if !is_stale || listing.is_none() => {
                (self.listing, self.function, self.anchor, self.other_function) = (None, None, None, None);
                draw_hint(cx, unavailable, area, buf);
            }
            (_, Some(listing)) => {
                self.follow_link(cx, &listing);
                let footer = operands::reserve(cx, &mut area);
                self.draw_rows(cx, &listing, is_stale, area, buf);
                if let Some(instruction) = self.cursor_instruction() {
                    operands::draw(cx, instruction, footer, buf);
                }
            }
            (_, None) => {}
        }
    }

    fn title(&self, _: &DrawContext) -> Option<String> {
        self.function.as_ref().map(|function| format!("ISA · {function:.40}"))
    }

    fn go(&mut self, resume_kind: Move) {
        self.view.go(resume_kind);
        // A long function is read in windows. Near the edge of one, the next is fetched.
        if let (Some(listing), Some(instruction)) = (&self.listing, self.cursor_instruction())
            && !listing.covers(instruction.address)
        {
            self.other_function = Some(instruction.address);
        }
    }

    fn click(&mut self, at: Position) -> Option<String> {
        self.listing.as_ref()?;
        self.view.click(at)
    }

    fn search(&mut self, pattern: Option<&str>, backwards: bool) -> Result<()> {
        let instructions = &self.listing.as_ref().context("there are no instructions to search")?.instructions;
        let text_of = |index: usize| &*instructions[index].text;
        self.view.search(pattern, backwards, instructions.len(), text_of, "among these instructions")
    }

    fn copy(&self, _: &Lookup) -> Fact<String> {
        let instruction = self.cursor_instruction().ok_or(Unavailable::because("there is no instruction to copy"))?;
        Ok(format!("{} {}", instruction.address, instruction.text))
    }
}

/// A fault in a header's function is blamed on its caller's line, but its instruction is in the innermost frame.
fn shown_frame<'a>(cx: &DrawContext<'a>) -> Fact<&'a Frame> {
    cx.focused_fault().map_or_else(|| cx.frame(), |mark| cx.lookup.frame(mark.thread, 0))
}

fn label(instruction: &Instruction) -> String {
    instruction.offset.map_or_else(|| instruction.address.to_string(), |offset| format!("+{offset}"))
}

/// The colours of an instruction's text.
pub(super) fn token_styles(cx: &DrawContext, text: &str) -> Vec<(Range<usize>, Style)> {
    let class = isa::class(text);
    isa::tokens(text).into_iter().map(|(range, token)| (range, cx.style(role_of(token, class)))).collect()
}

fn role_of(token: Token, class: Class) -> Role {
    match (token, class) {
        (Token::VectorRegister, _) => Role::IsaVectorRegister,
        (Token::ScalarRegister, _) => Role::IsaScalarRegister,
        (Token::Number, _) => Role::SyntaxNumber,
        (Token::Modifier, _) => Role::IsaModifier,
        (Token::Symbol, _) => Role::Function,
        (Token::Mnemonic, Class::Scalar | Class::Other) => Role::IsaScalar,
        (Token::Mnemonic, Class::Vector) => Role::IsaVector,
        (Token::Mnemonic, Class::Matrix) => Role::IsaMatrix,
        (Token::Mnemonic, Class::ScalarMemory) => Role::IsaScalarMemory,
        (Token::Mnemonic, Class::VectorMemory) => Role::IsaVectorMemory,
        (Token::Mnemonic, Class::Lds) => Role::IsaLds,
        (Token::Mnemonic, Class::Branch) => Role::IsaBranch,
        (Token::Mnemonic, Class::Wait) => Role::IsaWait,
        (Token::Mnemonic, Class::Barrier) => Role::IsaBarrier,
        (Token::Mnemonic, Class::Trap) => Role::IsaTrap,
    }
}
