//! Changed cells as the escape sequences that draw them, for the terminal and for a cast.
//!
//! crossterm's own depend on the environment, and write even the 16 named colours in the 256-colour form, which a
//! terminal that has only those may not know.

use std::io::{self, Write};

use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use unicode_width::UnicodeWidthStr;

use crate::theme::colour_index;

const MODIFIERS: [(Modifier, u8); 6] = [
    (Modifier::BOLD, 1),
    (Modifier::DIM, 2),
    (Modifier::ITALIC, 3),
    (Modifier::UNDERLINED, 4),
    (Modifier::REVERSED, 7),
    (Modifier::CROSSED_OUT, 9),
];

/// The colours and modifiers in which the terminal writes.
#[derive(Clone, Copy, PartialEq)]
struct TerminalStyle {
    foreground: Color,
    background: Color,
    modifiers: Modifier,
}

const PLAIN: TerminalStyle =
    TerminalStyle { foreground: Color::Reset, background: Color::Reset, modifiers: Modifier::empty() };

/// Moves the cursor and changes the style only as far as it must, for users are on ssh. It leaves the style plain.
pub fn write_cells(output: &mut impl Write, changes: &[(u16, u16, &Cell)]) -> io::Result<()> {
    let (mut cursor, mut current) = (None, PLAIN);
    for &(x, y, cell) in changes {
        match cursor {
            Some(at) if at == (x, y) => {}
            Some((column, row)) if row == y && column < x => write!(output, "\x1b[{}G", x + 1)?,
            _ => write!(output, "\x1b[{};{}H", y + 1, x + 1)?,
        }
        let wanted = TerminalStyle::of(cell);
        let is_blank = cell.symbol() == " " && wanted.is_blank_as(current);
        if wanted != current && !is_blank {
            change_style(output, std::mem::replace(&mut current, wanted), wanted)?;
        }
        output.write_all(cell.symbol().as_bytes())?;
        cursor = Some((x + 1, y));
    }
    if current != PLAIN {
        output.write_all(b"\x1b[m")?;
    }
    Ok(())
}

/// Whether a cell is a space that looks like the one which is there, whatever its text colour.
pub fn is_same_blank(shown: &Buffer, x: u16, y: u16, cell: &Cell) -> bool {
    // The cell after a wide character holds a space, though the terminal shows half of that character there.
    let is_covered = x > 0 && shown[(x - 1, y)].symbol().width() > 1;
    let old = &shown[(x, y)];
    let are_spaces = cell.symbol() == " " && old.symbol() == " ";
    are_spaces && !is_covered && TerminalStyle::of(cell).is_blank_as(TerminalStyle::of(old))
}

impl TerminalStyle {
    fn of(cell: &Cell) -> Self {
        Self { foreground: cell.fg, background: cell.bg, modifiers: cell.modifier }
    }

    /// Whether a space looks the same in both.
    fn is_blank_as(self, other: Self) -> bool {
        let marking = Modifier::UNDERLINED | Modifier::REVERSED | Modifier::CROSSED_OUT;
        self.background == other.background && !(self.modifiers | other.modifiers).intersects(marking)
    }
}

fn change_style(output: &mut impl Write, mut from: TerminalStyle, to: TerminalStyle) -> io::Result<()> {
    let mut codes = Vec::new();
    // Not every terminal can end one modifier alone.
    if !to.modifiers.contains(from.modifiers) {
        from = PLAIN;
        codes.push("0".into());
    }
    let begun = MODIFIERS.iter().filter(|(modifier, _)| (to.modifiers - from.modifiers).contains(*modifier));
    codes.extend(begun.map(|(_, code)| code.to_string()));
    codes.extend((to.foreground != from.foreground).then(|| colour_code(to.foreground, 30)));
    codes.extend((to.background != from.background).then(|| colour_code(to.background, 40)));
    write!(output, "\x1b[{}m", codes.join(";"))
}

/// `base` is 30 for the foreground and 40 for the background.
fn colour_code(colour: Color, base: u8) -> String {
    match (colour, colour_index(colour)) {
        (Color::Rgb(red, green, blue), _) => format!("{};2;{red};{green};{blue}", base + 8),
        (Color::Indexed(index), _) => format!("{};5;{index}", base + 8),
        (_, Some(dark @ 0..8)) => (base + dark).to_string(),
        (_, Some(bright)) => (base + 60 + (bright - 8)).to_string(),
        (_, None) => (base + 9).to_string(),
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZero;

    use ratatui::layout::Rect;
    use ratatui::style::Style;

    use super::*;

    #[test]
    fn a_terminal_shows_each_of_many_random_frames() {
        let colours = [
            (Color::Reset, vt100::Color::Default),
            (Color::LightRed, vt100::Color::Idx(9)),
            (Color::Indexed(200), vt100::Color::Idx(200)),
            (Color::Rgb(1, 2, 3), vt100::Color::Rgb(1, 2, 3)),
        ];
        let expected = |colour| colours.iter().find(|pair| pair.0 == colour).unwrap().1;
        let area = Rect::new(0, 0, 12, 3);
        let mut random = fastrand::Rng::with_seed(1);
        let mut terminal = vt100::Parser::new(NonZero::new(area.height).unwrap(), NonZero::new(area.width).unwrap(), 0);
        let mut shown = Buffer::empty(area);
        for _ in 0..300 {
            let mut frame = shown.clone();
            for _ in 0..8 {
                let [foreground, background] = [(); 2].map(|()| random.choice(colours).unwrap().0);
                let modifiers = random.choice([Modifier::empty(), Modifier::BOLD, Modifier::REVERSED]).unwrap();
                let style = Style::reset().fg(foreground).bg(background).add_modifier(modifiers);
                let text = random.choice(["a", "  ", "b c"]).unwrap();
                frame.set_string(random.u16(..area.width), random.u16(..area.height), text, style);
            }
            let mut bytes = Vec::new();
            let mut changes = shown.diff(&frame);
            changes.retain(|&(x, y, cell)| !is_same_blank(&shown, x, y, cell));
            write_cells(&mut bytes, &changes).unwrap();
            terminal.process(&bytes);
            for at in area.positions() {
                let (cell, seen) = (&frame[at], terminal.screen().cell(at.y, at.x).unwrap());
                let is_reversed = cell.modifier.contains(Modifier::REVERSED);
                assert_eq!(seen.contents().trim(), cell.symbol().trim());
                assert_eq!((seen.bgcolor(), seen.inverse()), (expected(cell.bg), is_reversed));
                if is_reversed || cell.symbol() != " " {
                    assert_eq!(
                        (seen.fgcolor(), seen.bold()),
                        (expected(cell.fg), cell.modifier.contains(Modifier::BOLD))
                    );
                }
            }
            shown = frame;
        }
    }
}
