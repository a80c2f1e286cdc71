//! How many colours the terminal has, and making do with few or none.

use ratatui::style::{Color, Style};

use super::{Role, colour};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColourDepth {
    None,
    Ansi16,
    Ansi256,
    True,
}

impl ColourDepth {
    /// Decides from the `NO_COLOR`, `TERM` and `COLORTERM` environment variables.
    pub fn of(no_color: bool, term: &str, colorterm: &str) -> ColourDepth {
        const TRUE_COLOUR_TERMS: [&str; 7] =
            ["direct", "truecolor", "kitty", "alacritty", "ghostty", "wezterm", "foot"];
        let term_has = |word: &str| term.split('-').any(|part| part == word);
        let promised = matches!(&*colorterm.to_ascii_lowercase(), "truecolor" | "24bit");
        if no_color || ["dumb", "mono", "vt100", "vt102", "vt220"].into_iter().any(term_has) {
            ColourDepth::None
        } else if promised || TRUE_COLOUR_TERMS.into_iter().any(term_has) {
            ColourDepth::True
        } else if term.contains("256") {
            ColourDepth::Ansi256
        } else {
            ColourDepth::Ansi16
        }
    }

    /// Smaller depths are not handled a colour at a time: `Theme::load` replaces the whole theme.
    pub(super) fn fit(self, colour: Color) -> Color {
        match (self, colour) {
            (ColourDepth::Ansi256, Color::Rgb(r, g, b)) => colour::nearest_indexed([r, g, b]),
            _ => colour,
        }
    }
}

/// A role's look with no colour. Themes have no say, since most mark the selection by colour alone.
pub(super) fn without_colour(role: Role) -> Style {
    use Role::*;
    let plain = Style::new();
    match role {
        Selection | Caption => plain.reversed().not_dim(),
        HeaderBrand | Match | Exception => plain.reversed().bold(),
        SelectionUnfocused | CurrentLine | FaultLine => plain.bold().not_dim(),
        LinkedLine => plain.not_dim(),
        Accent | Error | Warning | BorderFocused | TitleFocused | Key | Prompt | WaveCount | CurrentMarker
        | FaultMarker | Candidate | Breakpoint | WaveFaulted | LaneHit | LaneFault | Changed | IsaTrap
        | SyntaxKeyword | SyntaxGpu | PhaseKernel | PhaseFailed => plain.bold().not_dim(),
        Dim | Stale | Border | Tab | LineNumber | BreakpointPending | LaneInactive | LaneUnused | IsaWait
        | IsaModifier | SyntaxComment => plain.dim(),
        _ => plain,
    }
}
