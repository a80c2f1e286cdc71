//! Redrawing a finished screen for terminals and fonts that have only ASCII.

use ratatui::buffer::{Buffer, Cell};
use unicode_width::UnicodeWidthStr;

/// Replaces every symbol outside ASCII, keeping styles and columns.
pub fn to_ascii(buffer: &mut Buffer) {
    let width = usize::from(buffer.area.width).max(1);
    for row in buffer.content.chunks_mut(width) {
        for x in 0..row.len() {
            let symbol = row[x].symbol();
            if symbol.is_ascii() {
                continue;
            }
            let columns = symbol.width().max(1);
            let replacement = if is_product(row, x) { '*' } else { symbol.chars().next().map_or('?', look_alike) };
            // The cells that a wide character covered have no style of their own.
            let cell = row[x].set_char(replacement).clone();
            let end = (x + columns).min(row.len());
            row[x + 1..end].fill(cell);
        }
    }
}

/// The dot of `4·lane` or `4·(lane/8)` must not become a decimal point.
fn is_product(row: &[Cell], x: usize) -> bool {
    let text = || row[x..].iter().take("·(lane".chars().count()).map(Cell::symbol).collect::<String>();
    row[x].symbol() == "·" && ["·lane", "·(lane"].iter().any(|product| text().starts_with(product))
}

fn look_alike(symbol: char) -> char {
    match symbol {
        '\0'..='\x7f' => symbol,
        '─' | '━' | '┄' | '┈' | '╌' | '╴' | '╶' | '–' | '—' | '−' | '▃' | '▔' => '-',
        '│' | '┃' | '║' | '┆' | '┊' | '╎' | '╵' | '╷' | '▌'..='▐' | '▕' | '↕' | '⏸' => '|',
        '═' | '≡' | '▅' | '▄' | '▀' | '↔' => '=',
        '╱' => '/',
        '╲' => '\\',
        '─'..='╿' | '▆' | '✔' | '✓' | '±' => '+',
        '█' | '■' | '▉'..='▋' => '#',
        '▓' | '▇' => '%',
        '░' | '·' | '▂' | '∙' => '.',
        '▁' | '␣' => '_',
        '▶' | '▷' | '▸' | '►' | '›' | '»' | '→' | '↳' | '⇒' | '≥' | '❯' => '>',
        '◀' | '◁' | '◂' | '◄' | '‹' | '«' | '←' | '↵' | '⏎' | '≤' => '<',
        '▾' | '▼' | '▽' | '↓' => 'v',
        '▴' | '▲' | '△' | '↑' => '^',
        '✖' | '✘' | '✗' => 'X',
        '×' => 'x',
        '●' | '•' | '★' | '◉' | '▪' | '\u{2801}'..='\u{28ff}' => '*',
        '○' | '◇' | '□' | '◦' | '◐'..='◓' => 'o',
        '◌' | '⋮' | '▒' => ':',
        '…' | '≈' | '⋯' => '~',
        '⚠' | '≠' => '!',
        '◆' | '↻' | '↺' | '⟳' => '@',
        'µ' | 'μ' => 'u',
        '¹' => '1',
        '²' => '2',
        '³' => '3',
        '⁰' | '⁴'..='⁹' => char::from_digit(u32::from(symbol) - u32::from('⁰'), 10).unwrap_or('?'),
        '‘' | '’' => '\'',
        '“' | '”' => '"',
        '\u{a0}' | '\u{2800}' => ' ',
        _ => '?',
    }
}

#[cfg(test)]
mod tests {
    use ratatui::style::Stylize;

    use super::*;

    #[test]
    fn symbols_keep_their_columns_and_styles() {
        let mut screen = Buffer::with_lines(["╭─ a·b ─╮".into(), "│▶✖●○█░…│".into(), "│漢e\u{301}é 16│ ".red()]);
        to_ascii(&mut screen);
        let expected = Buffer::with_lines(["+- a.b -+".into(), "|>X*o#.~|".into(), "|??e? 16| ".red()]);
        assert_eq!(screen, expected);
    }

    #[test]
    fn a_product_stays_one() {
        let mut screen = Buffer::with_lines(["4·lane + 2·(lane/8) · lane 3"]);
        to_ascii(&mut screen);
        assert_eq!(screen, Buffer::with_lines(["4*lane + 2*(lane/8) . lane 3"]));
    }
}
