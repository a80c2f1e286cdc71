//! What became of each rank of a job, above the selected rank's own explanation.

use ratatui::text::Line;

use crate::report::job::{self, Finding, Urgency};
use crate::report::words::counted;
use crate::theme::Role;
use crate::ui::widgets::wrap;
use crate::ui::{DrawContext, PaneId};

/// Without the keyboard, the pane shows this many findings, each on one row.
const FEW_FINDINGS: usize = 4;

/// They take a report of every rank, and so are kept until one stops or moves on.
#[derive(Default)]
pub struct JobFindings {
    findings: Vec<Finding>,
    /// The moment from which they were worked out, if they lacked nothing.
    source: Option<([usize; 4], bool)>,
}

impl JobFindings {
    pub fn lines(&mut self, cx: &DrawContext, width: u16) -> Vec<Line<'static>> {
        let session = cx.lookup.session;
        if !session.is_job() {
            return Vec::new();
        }
        let count = |is_it: fn(&crate::session::Target) -> bool| session.followed().filter(|it| is_it(it.1)).count();
        let counts =
            [session.debugger_stops, session.resumes, count(|it| it.sampling().is_some()), count(|it| it.has_ended())];
        let source = Some((counts, cx.lookup.is_live()));
        if self.source != source {
            let fresh = cx.lookup.without_wants();
            self.findings = job::report(&fresh).findings;
            let lacking = fresh.into_wants();
            self.source = source.filter(|_| lacking.is_empty());
            lacking.into_iter().for_each(|want| _ = cx.lookup.want(want));
        }

        let is_whole = cx.focused == PaneId::Fault;
        let shown =
            if is_whole || self.findings.len() <= FEW_FINDINGS { self.findings.len() } else { FEW_FINDINGS - 1 };
        let mut lines = Vec::new();
        for finding in &self.findings[..shown] {
            let role = if finding.urgency <= Urgency::Crash { Role::Error } else { Role::Text };
            let rows = if is_whole { wrap(&finding.line(), width) } else { vec![finding.line()] };
            lines.extend(rows.into_iter().map(|row| Line::from(cx.span(role, row))));
        }
        if let rest @ 1.. = self.findings.len() - shown {
            lines.push(Line::from(cx.span(Role::Dim, format!("  and {}", counted(rest, "more finding")))));
        }
        let name = session.rank(cx.lookup.debugger).map_or("the launcher".into(), |rank| rank.name.to_string());
        lines.push(Line::from(cx.span(Role::Dim, format!("{:─<1$}", format!("── {name} "), width.into()))));
        lines
    }
}
