//! Reads screens as a person does: by pane, marker and line number.

use regex::Regex;

use crate::support::Outcome;

/// The screens that `:screen` printed, each beginning with its header.
pub fn screens(outcome: &Outcome) -> Vec<String> {
    let mut screens: Vec<String> = Vec::new();
    for line in outcome.stdout.lines() {
        if [" wavebreak ", " replay ", " the past "].iter().any(|brand| line.starts_with(brand)) {
            screens.push(String::new());
        }
        if let Some(screen) = screens.last_mut() {
            screen.extend([line, "\n"]);
        }
    }
    screens
}

/// The rows inside the pane whose border holds `title`.
pub fn pane(screen: &str, title: &str) -> Vec<String> {
    let rows: Vec<Vec<char>> = screen.lines().map(|row| row.chars().collect()).collect();
    let corners =
        rows.iter().enumerate().flat_map(|(y, row)| (0..row.len()).filter(|&x| row[x] == '╭').map(move |x| (x, y)));
    let mut frames =
        corners.filter_map(|(x, y)| Some((x, y, x + rows[y][x..].iter().position(|&glyph| glyph == '╮')?)));
    let found = frames.find(|&(x, y, right)| String::from_iter(&rows[y][x..right]).contains(title));
    let (x, y, right) = found.unwrap_or_else(|| panic!("no pane is titled {title}:\n{screen}"));
    rows[y + 1..]
        .iter()
        .take_while(|row| row.get(x) == Some(&'│'))
        .map(|row| String::from_iter(&row[x + 1..right.min(row.len())]))
        .collect()
}

/// The only row of a pane that holds `marker`.
pub fn marked_row(screen: &str, title: &str, marker: char) -> String {
    let rows: Vec<_> =
        pane(screen, title).into_iter().filter(|row| row.chars().take(3).any(|glyph| glyph == marker)).collect();
    assert_eq!(rows.len(), 1, "expected one {marker} in {title}:\n{screen}");
    rows[0].clone()
}

/// The number of the source line that has `▶`.
pub fn current_line(screen: &str, file: &str) -> u32 {
    let row = marked_row(screen, file, '▶');
    let number =
        Regex::new(r"▶ *(?:\d+ +)?(\d+) ").unwrap().captures(&row).unwrap_or_else(|| panic!("no number in {row}"));
    number[1].parse().unwrap()
}
