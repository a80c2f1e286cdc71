//! Changed cells as the escape sequences that draw them, for the terminal and for a cast.
//!
//! crossterm's own depend on the environment, and write even the 16 named colours in the 256-colour form, which a
//! terminal that has only those may not know.

use std::io::{self, Write};

use ratatui::buffer::Cell;
use ratatui::style::{Color, Modifier};

use crate::theme::colour_index;

const MODIFIERS: [(Modifier, u8); 6] = [
    (Modifier::BOLD, 1),
    (Modifier::DIM, 2),
    (Modifier::ITALIC, 3),
    (Modifier::UNDERLINED, 4),
    (Modifier::REVERSED, 7),
    (Modifier::CROSSED_OUT, 9),
];

/// Moves the cursor and changes the style only where it must, and leaves the style plain.
pub fn write_cells(output: &mut impl Write, changes: &[(u16, u16, &Cell)]) -> io::Result<()> {
    let (mut cursor, mut pen) = (None, None);
    for &(x, y, cell) in changes {
        if cursor != Some((x, y)) {
            write!(output, "\x1b[{};{}H", y + 1, x + 1)?;
        }
        let style = (cell.fg, cell.bg, cell.modifier);
        if pen != Some(style) {
            write_style(output, cell)?;
        }
        output.write_all(cell.symbol().as_bytes())?;
        (cursor, pen) = (Some((x + 1, y)), Some(style));
    }
    if pen.is_some() {
        output.write_all(b"\x1b[m")?;
    }
    Ok(())
}

fn write_style(output: &mut impl Write, cell: &Cell) -> io::Result<()> {
    output.write_all(b"\x1b[0")?;
    for (_, code) in MODIFIERS.iter().filter(|(modifier, _)| cell.modifier.contains(*modifier)) {
        write!(output, ";{code}")?;
    }
    for (colour, base) in [(cell.fg, 30), (cell.bg, 40)] {
        match (colour, colour_index(colour)) {
            (Color::Rgb(red, green, blue), _) => write!(output, ";{};2;{red};{green};{blue}", base + 8)?,
            (Color::Indexed(index), _) => write!(output, ";{};5;{index}", base + 8)?,
            (_, Some(dark @ 0..8)) => write!(output, ";{}", base + dark)?,
            (_, Some(bright)) => write!(output, ";{}", base + 60 + (bright - 8))?,
            (_, None) => {}
        }
    }
    output.write_all(b"m")
}
