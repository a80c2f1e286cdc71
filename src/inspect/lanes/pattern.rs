//! Says in a line what a value is across the lanes of a wave: `4096 + 4·lane, except lane 37 = NaN`.
//! The ranks of a job can stand in for the lanes.
//!
//! A formula is shown only if it gives the exact value of every lane that is not listed as an exception.

use std::fmt;

use itertools::Itertools;

use super::scalar::{Scalar, fraction};
use crate::protocol::{Lane, LaneSet, ranges};

/// More different values than this do not fit a line.
const MAX_GROUPS: usize = 4;
const MAX_RANGES: usize = 6;
/// The widths of the rows in which workgroups of two or three dimensions lie across a wave.
const ROW_WIDTHS: [u32; 5] = [2, 4, 8, 16, 32];
/// How many formulas of a kind are tried, however many ranks there are.
const MAX_TRIES: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    pub shape: PatternKind,
    /// The lanes that the shape leaves out, by value.
    pub exceptions: Vec<Group>,
    unit: Unit,
}

/// What the values belong to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Lane,
    Rank,
    Process,
}

/// A value, and the lanes that have it, in order.
type Group = (Scalar, Vec<u32>);
/// A shape, and its exceptions.
type Fit = (PatternKind, Vec<Group>);

#[derive(Clone, Debug, PartialEq)]
pub enum PatternKind {
    NoLanes,
    Uniform(Scalar),
    Formula(Formula),
    /// A few values, each with its lanes.
    Groups(Vec<Group>),
    /// No rule: the least and the greatest.
    Range(Scalar, Scalar),
    /// No rule and no order: how many values there are.
    Various(usize),
}

/// `base + step·lane`, or with rows, `base + step·(lane%width) + stride·(lane/width)`.
#[derive(Clone, Debug, PartialEq)]
pub struct Formula {
    base: Scalar,
    step: Scalar,
    rows: Option<(u32, i128)>,
}

/// The height of one lane in a sparkline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    /// The lane has no value, as when it is inactive.
    Absent,
    /// NaN, an infinity, or text among numbers.
    Odd,
    /// From 0 for the least to 7 for the greatest.
    Height(u8),
}

impl Pattern {
    /// `values` are in the order of their lanes. Inactive lanes are left out.
    pub fn of(values: &[(Lane, Scalar)]) -> Self {
        Self::across(Unit::Lane, &values.iter().map(|(lane, value)| ((*lane).into(), value.clone())).collect_vec())
    }

    pub fn across(unit: Unit, values: &[(u32, Scalar)]) -> Self {
        let (shape, exceptions) = best_fit(unit, values);
        Self { shape, exceptions, unit }
    }

    /// The lanes that are exceptions.
    pub fn odd_lanes(&self) -> LaneSet {
        self.exceptions.iter().flat_map(|(_, lanes)| lanes).filter_map(|&lane| Lane::try_from(lane).ok()).collect()
    }

    pub fn is_uniform(&self) -> bool {
        matches!(self.shape, PatternKind::Uniform(_)) && self.exceptions.is_empty()
    }

    /// What follows the shape, to be shown in a colour of its own: `except lane 37 = NaN`.
    pub fn exceptions_text(&self) -> Option<String> {
        let one = |(value, lanes): &Group| format!("{} = {value}", self.unit.named(lanes));
        (!self.exceptions.is_empty()).then(|| format!("except {}", self.exceptions.iter().map(one).join("; ")))
    }

    pub fn shape_text(&self) -> String {
        match &self.shape {
            PatternKind::NoLanes => "no active lanes".into(),
            PatternKind::Uniform(value) => value.to_string(),
            PatternKind::Formula(formula) => formula.text(self.unit.noun(1)),
            PatternKind::Groups(groups) if self.unit != Unit::Process && are_even_and_odd(groups) => {
                let even = groups[0].1[0] as usize % 2;
                format!("{} in even {}, {} in odd", groups[even].0, self.unit.noun(2), groups[1 - even].0)
            }
            PatternKind::Groups(groups) => {
                let has_lists = groups.iter().any(|(_, lanes)| count_ranges(lanes) > 1);
                let mut texts = groups.iter().enumerate().map(|(index, (value, lanes))| match index {
                    0 => format!("{value} in {}", self.unit.named(lanes)),
                    _ => format!("{value} in {}", as_ranges(lanes)),
                });
                texts.join(if has_lists { "; " } else { ", " })
            }
            PatternKind::Range(least, most) => format!("{least} … {most}"),
            PatternKind::Various(count) => format!("{count} different values"),
        }
    }
}

impl Unit {
    fn noun(self, count: usize) -> &'static str {
        let nouns = match self {
            Self::Lane => ["lane", "lanes"],
            Self::Rank => ["rank", "ranks"],
            Self::Process => ["process", "processes"],
        };
        nouns[usize::from(count != 1)]
    }

    fn named(self, lanes: &[u32]) -> String {
        format!("{} {}", self.noun(lanes.len()), as_ranges(lanes))
    }
}

fn best_fit(unit: Unit, values: &[(u32, Scalar)]) -> Fit {
    let groups = group(values.iter());
    let whole = |shape| (shape, Vec::new());
    match &groups[..] {
        [] => return whole(PatternKind::NoLanes),
        [(value, _)] => return whole(PatternKind::Uniform(value.clone())),
        _ => {}
    }
    // Pids follow each other only by chance.
    let in_formulas = if unit == Unit::Process { &[] } else { values };
    let line = best_formula(in_formulas, lines(in_formulas));
    if let Some(line) = line.as_ref().filter(|(_, exceptions)| exceptions.is_empty()) {
        return line.clone();
    }
    if let Some(fit) = mostly_uniform(&groups, values.len()) {
        return fit;
    }
    if is_brief(&groups) || (unit != Unit::Process && are_even_and_odd(&groups)) {
        return whole(PatternKind::Groups(groups));
    }
    [line, best_formula(in_formulas, planes(in_formulas))]
        .into_iter()
        .flatten()
        .min_by_key(|(_, exceptions)| exceptions.iter().map(|(_, lanes)| lanes.len()).sum::<usize>())
        .or_else(|| range(values))
        .unwrap_or(whole(PatternKind::Various(groups.len())))
}

/// One level for each lane of a wave of `wave_size` lanes. Equal values are drawn at half height.
pub fn levels(values: &[(impl Copy + Into<usize>, Scalar)], wave_size: usize) -> Vec<Level> {
    let extremes = values.iter().filter_map(|(_, value)| value.magnitude()).minmax().into_option();
    let mut levels = vec![Level::Absent; wave_size];
    for (lane, value) in values {
        if let Some(level) = levels.get_mut((*lane).into()) {
            *level = match (value.magnitude(), extremes) {
                (Some(value), Some((least, most))) if least < most => {
                    Level::Height((fraction(value, least, most) * 7.0).round() as u8)
                }
                (Some(_), _) => Level::Height(3),
                (None, _) => Level::Odd,
            };
        }
    }
    levels
}

impl Level {
    pub fn glyph(self) -> char {
        match self {
            Self::Absent => '·',
            Self::Odd => '✖',
            Self::Height(height) => ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][usize::from(height.min(7))],
        }
    }

    /// One level for several lanes, where there is no room for each. An odd lane is never hidden.
    pub fn of_several(levels: &[Self]) -> Self {
        let heights =
            levels.iter().filter_map(|level| if let Self::Height(height) = level { Some(*height) } else { None });
        if levels.contains(&Self::Odd) { Self::Odd } else { heights.max().map_or(Self::Absent, Self::Height) }
    }
}

fn group<'a>(values: impl Iterator<Item = &'a (u32, Scalar)>) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for (lane, value) in values {
        match groups.iter_mut().find(|(known, _)| known == value) {
            Some((_, lanes)) => lanes.push(*lane),
            None => groups.push((value.clone(), vec![*lane])),
        }
    }
    groups
}

fn as_ranges(lanes: &[u32]) -> String {
    ranges(lanes.iter().map(|&lane| lane.into()))
}

fn count_ranges(lanes: &[u32]) -> usize {
    lanes.chunk_by(|lane, next| lane.checked_add(1) == Some(*next)).count()
}

fn is_brief(groups: &[Group]) -> bool {
    groups.len() <= MAX_GROUPS && groups.iter().map(|(_, lanes)| count_ranges(lanes)).sum::<usize>() <= MAX_RANGES
}

fn are_even_and_odd(groups: &[Group]) -> bool {
    let parity = |lanes: &[u32]| lanes.iter().map(|lane| lane % 2).all_equal_value().ok();
    matches!(groups, [(_, one), (_, other)]
        if one.len() > 2 && parity(one).zip(parity(other)).is_some_and(|(one, other)| one != other))
}

fn mostly_uniform(groups: &[Group], lanes: usize) -> Option<Fit> {
    let usual = groups.iter().position(|(_, group)| group.len() * 4 >= lanes * 3)?;
    let mut exceptions = groups.to_vec();
    let shape = PatternKind::Uniform(exceptions.remove(usual).0);
    (is_brief(&exceptions) || exceptions.len() == 1).then_some((shape, exceptions))
}

/// The formula that fits the most lanes, if it fits at least half of them and the exceptions are short to list.
fn best_formula(values: &[(u32, Scalar)], candidates: impl Iterator<Item = Formula>) -> Option<Fit> {
    let mut best: Option<(Formula, usize)> = None;
    for formula in candidates.dedup() {
        let allowed = best.as_ref().map_or(values.len() / 2 + 1, |(_, misses)| *misses);
        let misses = values.iter().filter(|(lane, value)| !formula.gives(*lane, value)).take(allowed).count();
        // Any two points lie on a line, and any three on a plane.
        let evidence = formula.rows.map_or(3, |(width, _)| width.max(4) as usize + 2);
        if misses < allowed && values.len() - misses >= evidence {
            best = Some((formula, misses));
            if misses == 0 {
                break;
            }
        }
    }
    let (formula, _) = best?;
    let exceptions = group(values.iter().filter(|(lane, value)| !formula.gives(*lane, value)));
    is_brief(&exceptions).then_some((PatternKind::Formula(formula), exceptions))
}

/// The lines through neighbouring lanes.
fn lines(values: &[(u32, Scalar)]) -> impl Iterator<Item = Formula> {
    values.iter().tuple_windows().step_by(1 + values.len() / (MAX_TRIES + 1)).filter_map(
        |((lane, value), (next_lane, next))| {
            let (lane, apart) = (i128::from(*lane), i128::from(*next_lane) - i128::from(*lane));
            let (base, step) = match value.integer().zip(next.integer()) {
                Some((whole, next)) => {
                    let step = next.checked_sub(whole)?.checked_div(apart)?;
                    (value.with_integer(whole.checked_sub(step.checked_mul(lane)?)?)?, Scalar::Integer(step))
                }
                None => {
                    let step = (next.decimal()? - value.decimal()?) / apart as f64;
                    (value.with_decimal(value.decimal()? - step * lane as f64)?, value.with_decimal(step)?)
                }
            };
            (step.magnitude()? != 0.0).then_some(Formula { base, step, rows: None })
        },
    )
}

/// The planes through a lane, the next one and the one a row on, tried at a few places.
fn planes(values: &[(u32, Scalar)]) -> impl Iterator<Item = Formula> {
    let at = |lane: u32| values[values.binary_search_by_key(&lane, |(lane, _)| *lane).ok()?].1.integer();
    ROW_WIDTHS
        .into_iter()
        .cartesian_product(values.iter().step_by(7 * (1 + values.len() / (MAX_TRIES + 1))))
        .filter_map(move |(width, (lane, value))| {
            let whole = value.integer()?;
            let (step, stride) =
                (at(lane.checked_add(1)?)?.checked_sub(whole)?, at(lane.checked_add(width)?)?.checked_sub(whole)?);
            let offset =
                step.checked_mul((lane % width).into())?.checked_add(stride.checked_mul((lane / width).into())?)?;
            let base = value.with_integer(whole.checked_sub(offset)?)?;
            (step.checked_mul(width.into())? != stride).then_some(Formula {
                base,
                step: Scalar::Integer(step),
                rows: Some((width, stride)),
            })
        })
}

fn range(values: &[(u32, Scalar)]) -> Option<Fit> {
    let kind = &values.iter().find(|(_, value)| value.magnitude().is_some())?.1;
    let is_ordered = |value: &Scalar| value.magnitude().is_some() && value.is_like(kind);
    let ordered = values.iter().map(|(_, value)| value).filter(|value| is_ordered(value));
    let (least, most) = ordered.minmax_by(|one, other| one.order(other)).into_option()?;
    let exceptions = group(values.iter().filter(|(_, value)| !is_ordered(value)));
    let shape = if least == most {
        PatternKind::Uniform(least.clone())
    } else {
        PatternKind::Range(least.clone(), most.clone())
    };
    (exceptions.len() <= MAX_GROUPS).then_some((shape, exceptions))
}

impl Formula {
    fn gives(&self, lane: u32, value: &Scalar) -> bool {
        value.is_like(&self.base)
            && match (self.base.integer().zip(self.step.integer()), value) {
                (Some((base, step)), _) => {
                    let (column, row, stride) =
                        self.rows.map_or((lane, 0, 0), |(width, stride)| (lane % width, lane / width, stride));
                    let sum = || {
                        base.checked_add(step.checked_mul(column.into())?)?.checked_add(stride.checked_mul(row.into())?)
                    };
                    sum().is_some() && sum() == value.integer()
                }
                (None, Scalar::Single(value)) => self.decimal_at(lane).is_some_and(|sum| sum as f32 == *value),
                (None, _) => self.decimal_at(lane).is_some_and(|sum| Some(sum) == value.magnitude()),
            }
    }

    /// From the numbers as they are shown, so that the text is what was checked.
    fn decimal_at(&self, lane: u32) -> Option<f64> {
        Some(self.base.decimal()? + self.step.decimal()? * f64::from(lane))
            .filter(|sum| (*sum as f32).is_finite() || matches!(self.base, Scalar::Double(_)))
    }

    fn text(&self, lane: &str) -> String {
        let terms = match self.rows {
            None => vec![(self.step.clone(), lane.to_owned())],
            Some((width, stride)) => {
                vec![
                    (self.step.clone(), format!("({lane}%{width})")),
                    (Scalar::Integer(stride), format!("({lane}/{width})")),
                ]
            }
        };
        let mut text = if self.base.magnitude() == Some(0.0) { String::new() } else { self.base.to_string() };
        for (factor, name) in terms.iter().filter(|(factor, _)| factor.magnitude() != Some(0.0)) {
            let factor = factor.to_string();
            let size = factor.trim_start_matches('-');
            text += match (text.is_empty(), factor.starts_with('-')) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &if size == "1" { name.clone() } else { format!("{size}·{name}") };
        }
        text
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.exceptions_text() {
            Some(exceptions) => write!(formatter, "{}, {exceptions}", self.shape_text()),
            None => formatter.pad(&self.shape_text()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn wave(value: impl Fn(i128) -> Scalar) -> Vec<(Lane, Scalar)> {
        (0..64).map(|lane| (lane, value(lane.into()))).collect()
    }

    #[track_caller]
    fn check(values: Vec<(Lane, Scalar)>, expected: &str) {
        assert_eq!(Pattern::of(&values).to_string(), expected);
    }

    #[test]
    fn names_patterns() {
        use Scalar::*;
        check(vec![], "no active lanes");
        check(wave(|_| Integer(7)), "7");
        check(wave(Integer), "lane");
        check(wave(|lane| Integer(63 - lane)), "63 - lane");
        check(wave(|lane| Integer(lane / 32)), "0 in lanes 0-31, 1 in 32-63");
        check(wave(|lane| Integer(lane % 2)), "0 in even lanes, 1 in odd");
        check(wave(|lane| Integer(lane % 16)), "(lane%16)");
        check(wave(|lane| Integer(5 + lane % 8 + lane / 8 * 100)), "5 + (lane%8) + 100·(lane/8)");
        check(wave(|lane| Integer(lane * lane)), "0 … 3969");
        check(wave(|lane| Integer(if lane < 40 { lane } else { -1 })), "lane, except lanes 40-63 = -1");
        check(wave(|lane| Integer(if lane == 0 { 9 } else { 2 * lane })), "2·lane, except lane 0 = 9");
        check(wave(|lane| Integer((lane == 3).into())), "0, except lane 3 = 1");
        check(wave(|lane| Scalar::hex(0x7f00 + 4 * lane as u64)), "0x7f00 + 4·lane");
        check(wave(|lane| Text(format!("case {lane}"))), "64 different values");
        check(vec![(3, Integer(1)), (9, Integer(7))], "1 in lane 3, 7 in 9");
        check(wave(Integer).into_iter().skip(1).step_by(2).collect(), "lane");
    }

    #[test]
    fn floats_follow_a_line_only_to_their_last_bit() {
        use Scalar::*;
        let with_nan = |lane| if lane == 37 { f32::NAN } else { 4096.0 + 4.0 * lane as f32 };
        check(wave(|lane| Single(with_nan(lane))), "4096 + 4·lane, except lane 37 = NaN");
        check(wave(|lane| Single((0.1 * lane as f64) as f32)), "0.1·lane");
        check(wave(|lane| Single(if lane == 8 { 8.000001 } else { lane as f32 })), "lane, except lane 8 = 8.000001");
        check(wave(|lane| Double(1.0 / lane as f64)), "0.015873015873015872 … 1, except lane 0 = inf");
        check(wave(|_| Single(f32::NAN)), "NaN");
    }

    #[test]
    fn ranks_have_patterns_too_however_many() {
        let across = |unit, value: fn(i128) -> i128| {
            Pattern::across(unit, &(0..1024).map(|rank| (rank, Scalar::Integer(value(rank.into())))).collect_vec())
        };
        let broken_line = |rank| if rank == 700 { -1 } else { 8 * rank };
        assert_eq!(across(Unit::Rank, broken_line).to_string(), "8·rank, except rank 700 = -1");
        assert_eq!(across(Unit::Rank, |rank| rank % 8).to_string(), "(rank%8)");
        assert_eq!(across(Unit::Process, |pid| pid).to_string(), "0 … 1023");
    }

    #[test]
    fn a_sparkline_shows_odd_and_absent_lanes() {
        let values = [0.0, 7.0, f64::NAN, 2.0]
            .into_iter()
            .zip(0..)
            .map(|(value, lane)| (lane as Lane, Scalar::Double(value)))
            .collect_vec();
        let levels = levels(&values, 5);
        assert_eq!(levels.iter().map(|level| level.glyph()).collect::<String>(), "▁█✖▃·");
        assert_eq!(levels.chunks(2).map(|pair| Level::of_several(pair).glyph()).collect::<String>(), "█✖·");
    }

    /// Works a formula out from its text, as a reader would.
    fn evaluate(formula: &str, lane: i128) -> i128 {
        let factor = |text: &str| match text.trim_matches(['(', ')']).strip_prefix("lane") {
            Some("") => lane,
            Some(rest) if rest.starts_with('%') => lane % rest[1..].parse::<i128>().unwrap(),
            Some(rest) => lane / rest[1..].parse::<i128>().unwrap(),
            None => text.parse().unwrap(),
        };
        let term = |text: &str| {
            text.trim_start_matches('-').split('·').map(factor).product::<i128>()
                * if text.starts_with('-') { -1 } else { 1 }
        };
        formula.replace(" - ", " + -").split(" + ").map(term).sum()
    }

    proptest! {
        #![proptest_config(crate::seeded(400))]

        #[test]
        fn what_is_claimed_holds_in_every_lane(
            (base, step, stride, width) in (-9..9i128, -3..3i128, -9..9i128, 0..7u32),
            active in prop_oneof![Just(u64::MAX), any::<u64>(), any::<u8>().prop_map(u64::from)],
            spoilt in prop::collection::btree_map(0..64u8, -5..5i128, 0..7),
        ) {
            let value = |lane: Lane| base + step * i128::from(lane % (1 << width)) + stride * i128::from(lane >> width);
            let values = LaneSet(active).iter().map(|lane| (lane, Scalar::Integer(*spoilt.get(&lane).unwrap_or(&value(lane))))).collect_vec();
            let pattern = Pattern::of(&values);
            for (lane, value) in &values {
                let in_group = |groups: &[Group]| groups.iter().find(|(_, lanes)| lanes.contains(&(*lane).into())).map(|(value, _)| value.clone());
                let holds = in_group(&pattern.exceptions).map_or_else(|| match &pattern.shape {
                    PatternKind::Uniform(all) => all == value,
                    PatternKind::Formula(formula) => Some(evaluate(&formula.text("lane"), (*lane).into())) == value.integer(),
                    PatternKind::Groups(groups) => in_group(groups).as_ref() == Some(value),
                    PatternKind::Range(least, most) => (least.integer()..=most.integer()).contains(&value.integer()),
                    PatternKind::NoLanes | PatternKind::Various(_) => false,
                }, |exception| exception == *value);
                prop_assert!(holds, "lane {lane} = {value}, but the pattern is {pattern}");
            }
        }
    }
}
