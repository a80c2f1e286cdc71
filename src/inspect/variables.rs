//! The arguments, locals and watch expressions of one lane and frame, as the rows of a tree.
//!
//! Rows are built from the last stop's answers while new ones are on their way, so all is asked for at once.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::lanes::read::{LaneRequest, evaluation_settings, read_lanes};
use super::{LaneValue, expression, kernel_arguments, known, known_if_asked, signature, spaces};
use crate::protocol::*;
use crate::session::Lookup;

/// Inside a pretty-printer an array is listed through GDB's objects, which cost time for every element.
const MAX_LISTED_ARRAY: u64 = 4096;

/// The keys of the open rows, each with the first child that it shows.
pub type OpenRows = BTreeMap<String, u64>;

#[derive(Clone, Debug)]
pub struct VariableRow {
    /// Names the row from stop to stop, and in another lane.
    pub key: String,
    pub depth: usize,
    pub kind: VariableRowKind,
    pub name: String,
    pub type_name: String,
    pub reading: LaneValue,
    pub stale: bool,
    /// What it read at the last stop, if that differs.
    pub was: Option<LaneValue>,
    pub contents: ChildrenKind,
    pub node: Option<VariablePath>,
    /// What names it in the user's language, if anything does.
    pub expression: Option<String>,
    pub spread: Option<LaneRequest>,
    /// Whether it is a local or a part of one, with no pointer or reference on the way.
    is_in_frame: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum VariableRowKind {
    Argument,
    Local,
    Watch,
    /// Compares a watch, which has this text, across a job's ranks.
    AcrossRanks(String),
    Child,
    /// Leads to another page of the row with this key.
    Page(String, u64),
    /// Says why there are no rows here.
    Remark,
}

pub fn site(lookup: &Lookup, context: Context) -> Fact<EvaluationContext> {
    Ok(EvaluationContext::new(context, lookup.frame(context.thread, context.frame)?))
}

pub fn rows(lookup: &Lookup, site: &EvaluationContext, opened: &OpenRows) -> Vec<VariableRow> {
    let mut tree = VariableTree { lookup, site, opened, rows: Vec::new() };
    // Asked with the first queries, so that those which need it take only one more round trip.
    lookup.get(ShowEvaluationSettings).ok();
    let locals = tree.locals(true);
    for text in &lookup.session.watches {
        let local = locals.iter().flatten().find(|local| local.expression.as_ref() == Some(text));
        tree.push(match local {
            Some(local) => VariableRow { key: format!("watch {text}"), kind: VariableRowKind::Watch, ..local.clone() },
            None => watch_row(lookup, site, text),
        });
    }
    let has_source = lookup.frame(site.context.thread, site.context.frame).is_ok_and(|frame| frame.source.is_some());
    let locals = locals.and_then(|locals| if locals.is_empty() { tree.launched_arguments() } else { Ok(locals) });
    match locals {
        Ok(locals) if locals.is_empty() && !has_source => {
            tree.rows.push(VariableRow::remark(0, LaneValue::NoDebugInformation))
        }
        Ok(locals) if locals.is_empty() => {
            tree.rows.push(VariableRow::remark(0, Unavailable::because("no arguments or locals").into()))
        }
        Ok(locals) => locals.into_iter().for_each(|row| tree.push(row)),
        Err(unavailable) => tree.rows.push(VariableRow::remark(0, unavailable.into())),
    }
    tree.rows
}

/// The arguments and locals as one command lists them. Structures and arrays have no value.
pub fn scalars(lookup: &Lookup, site: &EvaluationContext) -> Fact<Vec<VariableRow>> {
    VariableTree { lookup, site, opened: &OpenRows::new(), rows: Vec::new() }.locals(false)
}

/// One expression's row, without the locals.
pub fn watch_row(lookup: &Lookup, site: &EvaluationContext, text: &str) -> VariableRow {
    let mut row = VariableRow::new(format!("watch {text}"), VariableRowKind::Watch, text);
    match expression::prepare(lookup, site, text) {
        Ok(expression) => {
            let tree = VariableTree { lookup, site, opened: &OpenRows::new(), rows: Vec::new() };
            tree.inspect(std::slice::from_mut(&mut row), vec![expression]);
        }
        Err(unavailable) => row.reading = LaneValue::Lacking(unavailable),
    }
    row
}

impl VariableRow {
    /// The row that goes under this watch in a job.
    pub fn across_ranks(&self, label: &str) -> Self {
        let reading = Unavailable::because("it has a value in each rank").into();
        Self { kind: VariableRowKind::AcrossRanks(self.name.clone()), reading, ..self.child(label) }
    }

    fn new(key: String, kind: VariableRowKind, name: &str) -> Self {
        Self {
            key,
            depth: 0,
            kind,
            name: name.into(),
            type_name: String::new(),
            reading: Unavailable::Pending.into(),
            stale: false,
            was: None,
            contents: ChildrenKind::None,
            node: None,
            expression: None,
            spread: None,
            is_in_frame: false,
        }
    }

    fn remark(depth: usize, reading: LaneValue) -> Self {
        Self { depth, reading, ..Self::new(String::new(), VariableRowKind::Remark, "") }
    }

    fn child(&self, name: &str) -> Self {
        let is_indirect =
            self.type_name.ends_with(['*', '&']) || self.type_name.contains("(&)") || self.spread.is_some();
        let is_in_frame = self.is_in_frame && !is_indirect && self.contents != ChildrenKind::Printed;
        Self {
            depth: self.depth + 1,
            is_in_frame,
            ..Self::new(format!("{}\n{name}", self.key), VariableRowKind::Child, name)
        }
    }

    fn name_by(&mut self, expression: String) {
        self.node = Some(VariablePath { root: expression.clone(), path: Vec::new() });
        self.expression = Some(expression);
    }

    fn describe(&mut self, object: &VariableObject, before: Option<&VariableObject>, stale: bool) {
        let read =
            |object: &VariableObject| LaneValue::of(object.value.as_deref().map_err(String::as_str), &object.type_name);
        (self.type_name, self.contents, self.stale) = (object.type_name.clone(), object.contents, stale);
        self.reading = read(object);
        self.was = before.map(read).filter(|was| !stale && *was != self.reading);
        let is_pointer = object.value.as_ref().is_ok_and(|text| is_address(text));
        let is_scalar = !object.type_name.is_empty() && (object.contents == ChildrenKind::None || is_pointer);
        let spread = if self.is_in_frame { LaneRequest::Part } else { LaneRequest::Expression };
        self.spread =
            self.expression.clone().filter(|_| is_scalar && self.reading != LaneValue::OptimisedOut).map(spread);
    }
}

struct VariableTree<'a> {
    lookup: &'a Lookup<'a>,
    site: &'a EvaluationContext,
    opened: &'a OpenRows,
    rows: Vec<VariableRow>,
}

impl VariableTree<'_> {
    fn locals(&self, with_aggregates: bool) -> Fact<Vec<VariableRow>> {
        let in_lane = |lane| Variables { site: self.site.in_lane(lane) };
        let query = in_lane(self.site.context.lane);
        // A recording has the list for some lanes only, and the scalars for all.
        let (variables, stale, is_borrowed) = match self.lookup.latest(query.clone()) {
            Err(Unavailable::NotRecorded) => (
                (0..64).find_map(|lane| self.lookup.peek(in_lane(Some(lane)))).ok_or(Unavailable::NotRecorded)?,
                false,
                true,
            ),
            listed => listed.map(|(variables, stale)| (variables, stale, false))?,
        };
        let before = self.lookup.before(query).filter(|_| !stale && !is_borrowed);
        let read = |variable: &Variable| Some(LaneValue::of(Ok(variable.value.as_ref()?), &variable.type_name));
        let locals = variables.iter().filter(|variable| !variable.is_argument).map(|variable| variable.name.clone());
        let misplaced = spaces::misplaced_shared(self.lookup, self.site, locals.unique().collect()).unwrap_or_default();
        let rows = variables.iter().enumerate().map(|(index, variable)| {
            let Variable { name, type_name, value, .. } = variable;
            let count = |others: &[Variable]| others.iter().filter(|other| other.name == *name).count();
            let (is_hidden, hides) = (count(&variables[..index]) > 0, count(&variables[index + 1..]));
            let kind = if variable.is_argument { VariableRowKind::Argument } else { VariableRowKind::Local };
            let label = if is_hidden { format!("{name} (outer)") } else { name.clone() };
            let mut row = VariableRow {
                type_name: type_name.clone(),
                stale,
                is_in_frame: true,
                ..VariableRow::new(format!("{name} {hides}"), kind, &label)
            };
            if !is_hidden && misplaced.contains(name) {
                return VariableRow { reading: spaces::why_misplaced(name).into(), ..row };
            }
            if !is_hidden {
                row.name_by(name.clone());
            }
            match read(variable).filter(|_| !type_name.contains('&') || is_hidden) {
                Some(reading) => {
                    let same_name = before.into_iter().flatten().rev().filter(|old| old.name == *name).nth(hides);
                    row.was = same_name.and_then(read).filter(|was| *was != reading);
                    if !is_hidden && value.as_deref().is_some_and(is_address) && !type_name.ends_with("void *") {
                        row.contents = ChildrenKind::Members;
                    }
                    row.spread =
                        (reading != LaneValue::OptimisedOut).then(|| LaneRequest::Local(index, row.expression.clone()));
                    row.reading = if is_borrowed && row.spread.is_some() { self.recorded(&row) } else { reading };
                }
                None if is_hidden => row.reading = Unavailable::because("hidden by an inner variable").into(),
                None if with_aggregates => self.inspect(std::slice::from_mut(&mut row), vec![name.clone()]),
                None => {}
            }
            row
        });
        let rows = self.with_launch_arguments(rows.collect());
        Ok(rows.into_iter().sorted_by_key(|row| row.kind != VariableRowKind::Argument).collect())
    }

    /// An optimised kernel keeps no argument where the debugger can find it, but the launch still has them.
    /// GDB leaves most of them out of its list.
    fn with_launch_arguments(&self, mut rows: Vec<VariableRow>) -> Vec<VariableRow> {
        let is_lost = |row: &VariableRow| match &row.reading {
            LaneValue::Value(text) => text.contains("<optimized out>"),
            reading => *reading == LaneValue::OptimisedOut,
        };
        let is_optimised = rows.iter().any(is_lost) || rows.iter().all(|row| row.kind != VariableRowKind::Argument);
        let launched = is_optimised.then(|| kernel_arguments::as_launched(self.lookup, self.site.context)).flatten();
        for (name, expression) in launched.into_iter().flatten() {
            let listed = rows.iter().position(|row| row.kind == VariableRowKind::Argument && row.name == name);
            let row = listed.map(|index| rows.remove(index)).filter(|row| !is_lost(row)).unwrap_or_else(|| {
                let mut row =
                    VariableRow::new(format!("{name} 0"), VariableRowKind::Argument, &format!("{name} (at launch)"));
                self.inspect(std::slice::from_mut(&mut row), vec![expression]);
                row
            });
            rows.push(row);
        }
        rows
    }

    /// What a wave's launch passed, where the kernel's debug information has no parameters, as Triton's has not.
    fn launched_arguments(&self) -> Fact<Vec<VariableRow>> {
        let Some(wave) = self.lookup.thread(self.site.context.thread).ok().filter(|thread| thread.is_wave()) else {
            return Ok(Vec::new());
        };
        let stack = known(self.lookup.get(Backtrace { thread: wave.id }))?;
        let kernel = stack.and_then(|stack| stack.len().checked_sub(1));
        let names = kernel.map(|level| self.lookup.get(ParameterNames { thread: wave.id, frame: level as u32 }));
        if !known_if_asked(names)?.is_some_and(Vec::is_empty) {
            return Ok(Vec::new());
        }
        let arguments = signature::arguments(self.lookup, wave, &kernel_arguments::launch_memory(self.lookup, wave)?)?;
        let row = |name: &str| VariableRow::new(format!("launched {name}"), VariableRowKind::Argument, name);
        let mut rows = arguments.iter().map(|argument| row(&argument.name)).collect_vec();
        if !rows.is_empty() {
            self.inspect(&mut rows, arguments.iter().map(|argument| argument.expression.clone()).collect());
        }
        for (row, argument) in rows.iter_mut().zip(arguments) {
            // All lanes have the same arguments.
            (row.type_name, row.spread) = (argument.type_name, None);
        }
        Ok(rows)
    }

    /// The selected lane's value, from those of all lanes.
    fn recorded(&self, row: &VariableRow) -> LaneValue {
        let all =
            row.spread.as_ref().and_then(|spread| read_lanes(self.lookup, self.site, spread, &row.type_name).ok());
        let ours = all.and_then(|all| all.values.into_iter().find(|(lane, _)| Some(*lane) == self.site.context.lane));
        ours.map_or(Unavailable::NotRecorded.into(), |(_, value)| LaneValue::Value(value.to_string()))
    }

    fn inspect(&self, rows: &mut [VariableRow], expressions: Vec<String>) {
        rows.iter_mut().zip(&expressions).for_each(|(row, expression)| row.name_by(expression.clone()));
        let query =
            evaluation_settings(self.lookup).map(|guard| Inspect { site: self.site.clone(), guard, expressions });
        match query.and_then(|query| Ok((self.lookup.latest(query.clone())?, self.lookup.before(query)))) {
            Ok(((objects, stale), before)) => {
                for (index, (row, object)) in rows.iter_mut().zip(objects).enumerate() {
                    row.describe(object, before.and_then(|before| before.get(index)), stale);
                }
            }
            Err(unavailable) => rows.iter_mut().for_each(|row| row.reading = unavailable.clone().into()),
        }
    }

    /// Reads a row again, if GDB gave only a reference's address or could not follow a pointer to the row.
    fn follow_indirection(&self, row: &mut VariableRow) {
        let is_c = self.site.dialect == ExpressionLanguage::C;
        let Some(expression) = row.expression.clone().filter(|_| is_c) else { return };
        let in_wave = self.site.context.lane.is_some();
        // The list of a structure's members does not say which address failed.
        if in_wave
            && row.type_name.contains('&')
            && matches!(&row.reading, LaneValue::Unreadable(why) if !why.contains("0x"))
        {
            self.inspect(std::slice::from_mut(row), vec![expression.clone()]);
        }
        let (text, is_reference) = match &row.reading {
            LaneValue::Unreadable(why) => (why, false),
            LaneValue::Value(address) if address.starts_with('@') => (address, true),
            _ => return,
        };
        let address = match spaces::bare_pointer(text).filter(|_| in_wave) {
            Some(bare) => spaces::followable(&format!("&({expression})"), bare.space),
            None if is_reference => format!("&{}", operand(&expression)),
            None => return,
        };
        let mut followed = VariableRow { is_in_frame: false, ..row.clone() };
        self.inspect(std::slice::from_mut(&mut followed), vec![format!("*{address}")]);
        if followed.reading != Unavailable::NotRecorded.into() {
            *row = followed;
        }
    }

    /// Adds a row and, if it is open, its children.
    fn push(&mut self, mut row: VariableRow) {
        self.follow_indirection(&mut row);
        self.rows.push(row.clone());
        let Some(&from) = self.opened.get(&row.key).filter(|_| row.contents != ChildrenKind::None) else { return };
        let listed = match (row.contents, &row.expression) {
            (ChildrenKind::Elements(count), Some(array)) => Ok(self.elements(&row, array, from..count)),
            (ChildrenKind::Elements(count), None) if count > MAX_LISTED_ARRAY => Err(Unavailable::because(format!(
                "inside a container, an array of over {MAX_LISTED_ARRAY} is not listed"
            ))),
            (ChildrenKind::Members, Some(pointer))
                if let LaneValue::Value(text) = &row.reading
                    && let Some(bare) =
                        spaces::bare_pointer(text).filter(|_| is_address(text) && self.site.context.lane.is_some()) =>
            {
                let mut followable = row.clone();
                followable.name_by(spaces::followable(pointer, bare.space));
                self.members(&followable, from)
            }
            _ => self.members(&row, from),
        };
        let page =
            |text: &str, from| VariableRow { kind: VariableRowKind::Page(row.key.clone(), from), ..row.child(text) };
        if from > 0 {
            self.rows.push(page("… earlier", from.saturating_sub(CHILDREN_AT_ONCE)));
        }
        match listed {
            Ok((children, has_more)) => {
                children.into_iter().for_each(|child| self.push(child));
                self.rows.extend(has_more.then(|| page("… more", from + CHILDREN_AT_ONCE)));
            }
            Err(unavailable) => self.rows.push(VariableRow::remark(row.depth + 1, unavailable.into())),
        }
    }

    /// Each element is an expression of its own, so the array's size costs nothing.
    fn elements(&self, parent: &VariableRow, array: &str, rest: std::ops::Range<u64>) -> (Vec<VariableRow>, bool) {
        let element = |index: u64| match self.site.dialect {
            ExpressionLanguage::C => format!("[{index}]"),
            ExpressionLanguage::Fortran => fortran_subscript(&parent.type_name, index),
        };
        let subscripts = rest.clone().take(CHILDREN_AT_ONCE as usize).map(element).collect_vec();
        let mut rows = subscripts.iter().map(|subscript| parent.child(subscript)).collect_vec();
        self.inspect(&mut rows, subscripts.iter().map(|subscript| operand(array) + subscript).collect());
        (rows, rest.start + CHILDREN_AT_ONCE < rest.end)
    }

    fn members(&self, parent: &VariableRow, from: u64) -> Fact<(Vec<VariableRow>, bool)> {
        let node = parent.node.clone().ok_or(Unavailable::because("it cannot be opened"))?;
        let query =
            Children { site: self.site.clone(), guard: evaluation_settings(self.lookup)?, node: node.clone(), from };
        let ((page, stale), before) = (self.lookup.latest(query.clone())?, self.lookup.before(query));
        let rows = page.children.iter().enumerate().filter_map(|(index, child)| {
            let key = index.checked_sub(1).and_then(|key| page.children[key].object.value.as_ref().ok());
            let is_plain_key =
                |child: &Child| child.object.contents == ChildrenKind::None && child.object.value.is_ok();
            let label = match (page.is_map, index % 2) {
                (true, 0) if is_plain_key(child) => return None,
                (true, 0) => format!("key {}", (from + index as u64) / 2),
                (true, _) if is_plain_key(&page.children[index - 1]) => format!("[{}]", key?),
                (true, _) => format!("value {}", (from + index as u64) / 2),
                // GDB repeats the whole expression, which may be one of ours.
                _ if child.label.starts_with('*') && child.label.contains("__typeof__") => {
                    format!("*{}", operand(&parent.name))
                }
                _ => child.label.clone(),
            };
            let mut row = parent.child(&label);
            match parent.expression.as_ref().and_then(|whole| member(parent, whole, child, self.site.dialect)) {
                Some(expression) => row.name_by(expression),
                None => row.node = Some(VariablePath { path: [&node.path[..], &child.steps].concat(), ..node.clone() }),
            }
            let old = before.and_then(|before| before.children.get(index)).filter(|old| old.label == child.label);
            row.describe(&child.object, old.map(|old| &old.object), stale);
            Some(row)
        });
        Ok((rows.collect(), page.has_more))
    }
}

pub fn is_address(text: &str) -> bool {
    text.split_once('#')
        .filter(|(space, _)| is_identifier(space))
        .map_or(text, |(_, address)| address)
        .starts_with("0x")
}

/// In parentheses, unless a subscript or a member can follow it as it is.
fn operand(expression: &str) -> String {
    let is_postfix =
        expression.replace("->", "").chars().all(|character| character.is_alphanumeric() || "_.[]".contains(character));
    if is_postfix { expression.into() } else { format!("({expression})") }
}

/// What names a child. A base class, an anonymous union and a pretty-printer's child have no name.
fn member(parent: &VariableRow, whole: &str, child: &Child, dialect: ExpressionLanguage) -> Option<String> {
    let (whole, label) = (operand(whole), &child.label);
    match dialect {
        _ if parent.contents == ChildrenKind::Printed => None,
        ExpressionLanguage::C if label.starts_with('*') => Some(format!("*{whole}")),
        _ if !is_identifier(label) || child.object.type_name == *label => None,
        ExpressionLanguage::C if parent.spread.is_some() => Some(format!("{whole}->{label}")),
        ExpressionLanguage::C => Some(format!("{whole}.{label}")),
        ExpressionLanguage::Fortran => Some(format!("{whole}%{label}")),
    }
}

/// GDB counts the last dimension of a type such as `real(kind=4) (2,-5:9)`.
fn fortran_subscript(type_name: &str, index: u64) -> String {
    let dimensions = type_name.rsplit('(').next().unwrap_or_default().split(',').collect_vec();
    let lower = dimensions.last().and_then(|last| last.split_once(':')?.0.parse().ok()).unwrap_or(1i128);
    format!("({}{})", ":,".repeat(dimensions.len() - 1), lower + i128::from(index))
}
