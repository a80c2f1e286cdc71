//! Lets the view catch up with the session: its messages, its `layout` commands, its stops and the moment.

use std::time::Duration;

use anyhow::Result;

use super::layout::{CodePanes, Moment};
use super::panes::fault;
use super::{App, PaneId};
use crate::inspect::kernels;
use crate::session::{Lookup, Want};

/// A run shorter than this is a step, which leaves the lower pane alone.
const LONG_RUN: Duration = Duration::from_millis(400);

/// What the view has caught up with.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Seen {
    pub messages: usize,
    pub moment: Moment,
    stops: usize,
    layouts: usize,
    resumes: usize,
    /// Where the console's latest reply begins.
    reply: Option<usize>,
}

impl App {
    /// Gives the facts that this still needs.
    pub(super) fn follow(&mut self) -> Vec<Want> {
        let session = self.session();
        let lookup = Lookup::new(&session, session.current, self.engine.is_live());
        let now = Seen {
            messages: session.message_count,
            moment: self.moment(&lookup),
            stops: session.stops,
            layouts: session.layout.0,
            resumes: session.resumes,
            reply: session.reply().filter(|_| lookup.is_live()).map(|reply| reply.start),
        };
        let before = std::mem::replace(&mut self.seen, now);
        if now.resumes != before.resumes && before.resumes > 0 {
            self.status = None;
        }
        if now.messages > before.messages && session.last_message_at_resume == now.resumes {
            self.status = session.last_message.as_ref().map(|(message_kind, text)| (*message_kind, text.to_string()));
        }
        if now.stops != before.stops {
            self.layout.show_code();
        }
        if now.moment != before.moment || now.stops != before.stops {
            self.layout.follow(before.moment, now.moment);
        }
        if now.layouts != before.layouts
            && let Err(error) = self.choose_layout(&session.layout.1)
        {
            self.show_error(error);
        }
        // A step looks for barriers in the wave's function, and should not have to wait for it.
        if let Some(wave) = lookup.target.focused_thread().filter(|thread| thread.is_wave() && !self.shows_timeline()) {
            wave.frame.as_ref().map(|frame| lookup.listing(wave.id, frame.address));
        }
        // On a small screen the console is a tab, and its reply must be seen.
        let has_kernels_come = now.moment == Moment::KernelsListed && now.moment != before.moment;
        let is_new_reply = now.reply != before.reply || has_kernels_come && session.has_had_command();
        if now.reply.is_some() && is_new_reply && self.layout.focused != PaneId::Log {
            self.layout.reveal(PaneId::Console);
        }
        lookup.into_wants()
    }

    fn moment(&self, lookup: &Lookup) -> Moment {
        let target = lookup.target;
        let is_stopped = match target.focused_thread() {
            Some(thread) if target.non_stop => !thread.running && !target.hides_stops() && target.stops > 0,
            _ => target.stop.is_some() && !target.is_running(),
        };
        let is_step = matches!(self.seen.moment, Moment::Stopped | Moment::Explained)
            && self.engine.now().saturating_sub(target.resumed_at) < LONG_RUN;
        if fault::has_explanation(target) {
            Moment::Explained
        } else if target.has_process() {
            if is_stopped || is_step { Moment::Stopped } else { Moment::Running }
        } else if target.inferiors.values().any(|inferior| inferior.ending.is_some()) {
            Moment::Ended
        } else if !lookup.session.is_stress() && kernels::listed(lookup).is_ok_and(|kernels| !kernels.is_empty()) {
            Moment::KernelsListed
        } else {
            Moment::Empty
        }
    }

    /// Follows GDB's `layout` and `focus` commands, which AMD's guide teaches.
    pub(super) fn choose_layout(&mut self, name: &str) -> Result<()> {
        match name {
            "src" => self.layout.choose_code(Some(CodePanes::Source)),
            "asm" => self.layout.choose_code(Some(CodePanes::Isa)),
            "split" => self.layout.choose_code(Some(CodePanes::Both)),
            "auto" => self.layout.choose_code(None),
            "next" | "prev" => self.layout.choose_next_code(self.arrangement.shows(PaneId::Isa)),
            "cmd" => self.show(PaneId::Console),
            "" => {}
            "regs" | "reg" => self.layout.reveal(PaneId::Registers),
            _ => anyhow::bail!("there is no layout `{name}`; use src, asm, split, auto or regs"),
        }
        Ok(())
    }
}
