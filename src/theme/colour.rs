//! Colours as words, as numbers and as xterm's 256 indices.

use ratatui::style::Color;

pub type Rgb = [u8; 3];

/// The terminal's own colours in index order, with a typical dark terminal's value for each.
const ANSI: [(&str, Color, u32); 16] = [
    ("black", Color::Black, 0x1d2027),
    ("red", Color::Red, 0xe8646f),
    ("green", Color::Green, 0x8cc570),
    ("yellow", Color::Yellow, 0xe2b964),
    ("blue", Color::Blue, 0x5a9cf0),
    ("magenta", Color::Magenta, 0xc47fe0),
    ("cyan", Color::Cyan, 0x52bac6),
    ("white", Color::Gray, 0xc5cad3),
    ("bright-black", Color::DarkGray, 0x666d7a),
    ("bright-red", Color::LightRed, 0xff8690),
    ("bright-green", Color::LightGreen, 0xaae08f),
    ("bright-yellow", Color::LightYellow, 0xf7d488),
    ("bright-blue", Color::LightBlue, 0x82b8ff),
    ("bright-magenta", Color::LightMagenta, 0xdda2f5),
    ("bright-cyan", Color::LightCyan, 0x7cd8e3),
    ("bright-white", Color::White, 0xffffff),
];

/// A colour's value, or `None` for the terminal's default. The first sixteen are typical values.
pub fn rgb(colour: Color) -> Option<Rgb> {
    match colour {
        Color::Rgb(r, g, b) => Some([r, g, b]),
        _ => colour_index(colour).map(indexed),
    }
}

/// A colour's place among the terminal's 256, if it has one.
pub fn colour_index(colour: Color) -> Option<u8> {
    match colour {
        Color::Indexed(index) => Some(index),
        named => (0..16).find(|&index| ANSI[usize::from(index)].1 == named),
    }
}

/// Parses `#rrggbb`, `#rgb`, an index, `default`, or one of the terminal's sixteen names.
pub(super) fn parse(word: &str) -> Option<Color> {
    if let Some(digits) = word.strip_prefix('#') {
        let digits = digits.chars().map(|digit| Some(digit.to_digit(16)? as u8));
        return match *digits.collect::<Option<Vec<u8>>>()? {
            [r, g, b] => Some(Color::Rgb(r * 17, g * 17, b * 17)),
            [r1, r0, g1, g0, b1, b0] => Some(Color::Rgb(r1 * 16 + r0, g1 * 16 + g0, b1 * 16 + b0)),
            _ => None,
        };
    }
    if let Ok(index) = word.parse::<u8>() {
        return Some(ANSI.get(usize::from(index)).map_or(Color::Indexed(index), |own| own.1));
    }
    let own = ANSI.iter().find(|own| own.0 == word).map(|own| own.1);
    own.or((word == "default").then_some(Color::Reset))
}

pub(super) fn is_terminals_own(colour: Color) -> bool {
    !matches!(colour, Color::Rgb(..) | Color::Indexed(_))
}

/// Goes `fraction` of the way between two colours, or picks the nearer if their values are unknown.
pub(super) fn blend(from: Color, to: Color, fraction: f64) -> Color {
    let known = |colour| rgb(colour).filter(|_| !is_terminals_own(colour));
    let Some((start, end)) = known(from).zip(known(to)) else {
        return if fraction < 0.5 { from } else { to };
    };
    let channel = |i: usize| (f64::from(start[i]) * (1.0 - fraction) + f64::from(end[i]) * fraction).round() as u8;
    Color::Rgb(channel(0), channel(1), channel(2))
}

/// The nearer of the nearest colour in xterm's cube and the nearest in its grey ramp.
pub(super) fn nearest_indexed(colour: Rgb) -> Color {
    let step = |value: u8| (0..6).min_by_key(|&step| cube_level(step).abs_diff(value));
    let [r, g, b] = colour.map(|value| step(value).unwrap_or(0));
    let cube = 16 + 36 * r + 6 * g + b;
    let mean = colour.into_iter().map(u32::from).sum::<u32>() / 3;
    let grey = 232 + (mean.saturating_sub(3) / 10).min(23) as u8;
    let distance = |index| -> u32 {
        let pairs = indexed(index).into_iter().zip(colour);
        pairs.map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum()
    };
    Color::Indexed(std::cmp::min_by_key(cube, grey, |&index| distance(index)))
}

fn indexed(index: u8) -> Rgb {
    match index {
        0..16 => {
            let [_, r, g, b] = ANSI[usize::from(index)].2.to_be_bytes();
            [r, g, b]
        }
        16..232 => [36, 6, 1].map(|place| cube_level((index - 16) / place % 6)),
        232.. => [8 + 10 * (index - 232); 3],
    }
}

fn cube_level(step: u8) -> u8 {
    if step == 0 { 0 } else { 55 + 40 * step }
}
