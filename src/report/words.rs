//! Phrases that the explanations share.

use itertools::Itertools;

use crate::diagnosis::Certainty;
use crate::isa::{AccessKind, Space};
use crate::protocol::*;

/// `1 wave`, `9,728 waves`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(0);
    format!("{} {noun}{}", indicatif::HumanCount(count), if count == 1 { "" } else { "s" })
}

/// An address as ROCgdb takes it: `0x7f00`, `local#0x10`.
pub fn address(space: Space, address: u64) -> String {
    let prefix = match space {
        Space::Local => "local#",
        Space::Private => "private_lane#",
        _ => "",
    };
    format!("{prefix}{address:#x}")
}

pub fn certainty(certainty: Certainty) -> &'static str {
    match certainty {
        Certainty::Exact => "exact",
        Certainty::Likely => "likely",
        Certainty::Unknown => "unknown",
    }
}

/// A function without its template arguments, which can fill a screen.
pub fn short_name(function: &str) -> String {
    let name = without_return_type(function);
    match name.split_once('<') {
        Some((template, _)) if (name.len() > 32 || name.contains('{')) && !template.ends_with("operator") => {
            format!("{template}<…>")
        }
        _ => name.to_owned(),
    }
}

/// `main at app.hip:12`.
pub fn place(place: &CodePlace) -> String {
    let function = place.function.as_deref().map(|name| short_name(without_parameters(name)));
    function.into_iter().chain(line(place)).join(" at ")
}

/// `app.hip:12`.
pub fn line(place: &CodePlace) -> Option<String> {
    Some(format!("{}:{}", place.file.as_ref()?.rsplit('/').next()?, place.line?))
}

/// The subject of a sentence: `Lanes 40-63 of workgroup (15,0,0), work-items 232-255,`.
pub fn lanes(lanes: LaneSet, position: Option<Position>, dispatch: Option<&Dispatch>, wave_size: u32) -> String {
    let plural = if lanes.len() == 1 { "" } else { "s" };
    let (all, listed) = (lanes.to_string(), shortened(&lanes.to_string()));
    let subject =
        if listed == all { format!("Lane{plural} {all}") } else { format!("{} lanes ({listed})", lanes.len()) };
    let Some(position) = position else { return subject };
    let Some(dispatch) = dispatch else { return format!("{subject} of wave {position}") };
    let items: Vec<_> = lanes.iter().filter_map(|lane| dispatch.work_item(position, lane, wave_size)).collect();
    if items.len() != lanes.len() as usize {
        return format!("{subject} of wave {position}");
    }
    let is_row = dispatch.workgroup.volume() == u64::from(dispatch.workgroup.x);
    let is_run = !all.contains(',');
    let items = match &items[..] {
        _ if is_row => shortened(&ranges(items.iter().map(|item| item.x.into()))),
        [first, _, .., last] if is_run => format!("{first} to {last}"),
        [first, second, _, _, .., last] => format!("{first}, {second} … {last}"),
        few => few.iter().join(", "),
    };
    format!("{subject} of workgroup {}, work-item{plural} {items},", dispatch.block_index(position))
}

/// A long list of numbers or ranges without its middle: `1, 3, 5 … 63`.
pub fn shortened(list: &str) -> String {
    match list.split(", ").collect_vec()[..] {
        [first, second, third, _, _, .., last] => format!("{first}, {second}, {third} … {last}"),
        _ => list.into(),
    }
}

/// `` `out[4096…4119]` ``, or a few scattered elements by name, or else their number and their ends.
pub fn elements(name: &str, indices: impl IntoIterator<Item = i64>) -> String {
    let indices: Vec<_> = indices.into_iter().sorted().dedup().collect();
    let one = |index: &i64| format!("`{name}[{index}]`");
    match &indices[..] {
        [first, .., last] if first.abs_diff(*last) < indices.len() as u64 => format!("`{name}[{first}…{last}]`"),
        [first, _, _, .., last] => format!("{} elements from {} to {}", indices.len(), one(first), one(last)),
        few => few.iter().map(one).join(", "),
    }
}

pub fn noun(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read => "read",
        AccessKind::Write => "write",
        AccessKind::Atomic => "atomic",
    }
}

pub fn toward(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read => "from",
        AccessKind::Write => "to",
        AccessKind::Atomic => "on",
    }
}

pub fn verb(kind: AccessKind, subjects: u32) -> String {
    let verb = if kind == AccessKind::Atomic { "atomically update" } else { noun(kind) };
    format!("{verb}{}", if subjects == 1 { "s" } else { "" })
}

pub fn on_or_off(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

/// A path as a shell takes it.
pub fn quoted(path: &str) -> String {
    shlex::try_quote(path).map_or_else(|_| path.into(), Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn subject(set: &str, workgroup: &str) -> String {
        let size = |text| Dim3::parse(text, 1).unwrap();
        let dispatch = Dispatch {
            number: 1,
            grid: size("[4096,64]"),
            workgroup: size(workgroup),
            cluster: None,
            kernel: Address(0),
        };
        lanes(set.parse().unwrap(), "(15,0,0)/3".parse().ok(), Some(&dispatch), 32)
    }

    #[test]
    fn names_work_items_in_the_shape_of_their_workgroup() {
        assert_eq!(subject("3, 17-19", "[256]"), "Lanes 3, 17-19 of workgroup (15,0,0), work-items 99, 113-115,");
        assert_eq!(subject("5", "[16,16]"), "Lane 5 of workgroup (15,0,0), work-item (5,6,0),");
        assert_eq!(subject("8-31", "[16,16]"), "Lanes 8-31 of workgroup (15,0,0), work-items (8,6,0) to (15,7,0),");
    }

    #[test]
    fn shortens_a_long_list_of_lanes() {
        let expected = "7 lanes (1, 3, 5 … 30-31) of workgroup (15,0,0), work-items 97, 99, 101 … 126-127,";
        assert_eq!(subject("1, 3, 5, 7, 9, 30-31", "[256]"), expected);
    }

    #[test]
    fn folds_elements_only_where_they_are_adjacent() {
        assert_eq!(elements("a", [-1, -3, -2]), "`a[-3…-1]`");
        assert_eq!(elements("a", [7, 7, 9]), "`a[7]`, `a[9]`");
        assert_eq!(elements("a", [0, 2, 4, 6]), "4 elements from `a[0]` to `a[6]`");
    }
}
