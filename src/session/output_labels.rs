//! Puts `[3] ` before each line that rank 3 prints. `probe/output_labels.rs` tells how the lines are told apart.

use super::{Line, Session, TextStyle};
use crate::journal::DebuggerId;
use crate::protocol::InferiorId;

/// The terminal's colours from green to cyan. Red would look like an error.
const COLOURS: [u8; 5] = [6, 2, 3, 5, 4];

impl Session {
    /// The root's output is the job's, in the order of arrival. `printed` is how many lines it has had already.
    pub(super) fn pass_output_to_root(&mut self, debugger: DebuggerId, printed: usize) {
        let Some(rank) = self.rank(debugger) else { return };
        let lines = rank.target.inferior(InferiorId::FIRST).into_iter().flat_map(|it| it.output.since(printed).0);
        let lines: Vec<_> = lines.map(|line| line.labelled(rank.name.number())).collect();
        if let Some(root) = self.root_mut() {
            lines.into_iter().for_each(|line| root.inferior_mut(InferiorId::FIRST).output.push_line(line));
        }
    }
}

impl Line {
    pub fn labelled(&self, number: u32) -> Self {
        self.part_labelled(0..self.text.len(), number)
    }

    fn part_labelled(&self, part: std::ops::Range<usize>, number: u32) -> Self {
        let label = TextStyle { color: Some(COLOURS[number as usize % COLOURS.len()]), bold: false };
        let mut line = Self { text: format!("[{number}] "), text_styles: vec![(0, label)], ..self.clone() };
        line.append(self, part);
        line
    }

    fn append(&mut self, other: &Self, part: std::ops::Range<usize>) {
        let styles = || other.text_styles.iter().copied();
        let first = styles().rfind(|&(start, _)| start <= part.start).unwrap_or_default().1;
        let later = styles().filter(|&(start, _)| part.start < start && start < part.end);
        let moved = |(start, style)| (start - part.start + self.text.len(), style);
        self.text_styles.extend([(part.start, first)].into_iter().chain(later).map(moved));
        self.text += &other.text[part];
    }

    /// Open MPI puts `[1,3]<stdout>:` before each piece that it passes on, so unfinished lines of several ranks can
    /// share a line. Gives a labelled line for each, or `None` if the line does not begin with a tag.
    pub(super) fn split_at_tags(&self) -> Option<Vec<Self>> {
        read_tag(&self.text)?;
        let tags = self.text.match_indices('[').filter_map(|(at, _)| Some((at, read_tag(&self.text[at..])?)));
        let (mut tags, mut lines) = (tags.peekable(), Vec::<(u32, Self)>::new());
        while let Some((at, (rank, length))) = tags.next() {
            let part = at + length..tags.peek().map_or(self.text.len(), |&(next, _)| next);
            match lines.iter_mut().find(|(owner, _)| *owner == rank) {
                Some((_, line)) => line.append(self, part),
                None => lines.push((rank, self.part_labelled(part, rank))),
            }
        }
        Some(lines.into_iter().map(|(_, line)| line).collect())
    }
}

/// The rank in the tag that `text` begins with, and the tag's length.
fn read_tag(text: &str) -> Option<(u32, usize)> {
    fn number(text: &str) -> Option<(u32, &str)> {
        let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        Some((digits.parse().ok()?, rest))
    }
    let (_job, rest) = number(text.strip_prefix('[')?)?;
    let (rank, rest) = number(rest.strip_prefix(',')?)?;
    let rest = rest.strip_prefix("]<stdout>:").or_else(|| rest.strip_prefix("]<stderr>:"))?;
    Some((rank, text.len() - rest.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_mpis_tags_become_labels() {
        let split = |text: &str| {
            let lines = Line { text: text.into(), ..Line::default() }.split_at_tags()?;
            Some(itertools::join(lines.iter().map(|line| &line.text), "|"))
        };
        assert_eq!(split("[1,12]<stderr>:a[3] é").unwrap(), "[12] a[3] é");
        assert_eq!(split("[1,0]<stdout>:a[1,1]<stdout>:b[1,0]<stdout>:c").unwrap(), "[0] ac|[1] b");
        assert_eq!(split("[1,2] is a list"), None);
    }
}
