//! Queries about variables and expressions in one lane. No variable object outlives the query that made it.

use crate::mi::{self, Value};
use crate::protocol::*;

/// How many children are listed at once.
pub const CHILDREN_AT_ONCE: u64 = 64;
/// Bounds a preview, and with it the time that a pretty-printer spends on garbage.
const PREVIEW_ELEMENTS: u32 = 64;
const OBJECT: &str = "wavebreak";
/// C++ members hang under children of these names.
const ACCESS: [&str; 3] = ["public", "protected", "private"];

queries! {
    /// Where an expression is read.
    pub struct EvaluationContext {
        pub context: Context,
        /// Keeps a variable from being compared with its namesake in another function.
        pub function: String,
        pub dialect: ExpressionLanguage,
    }

    #[derive(Copy)]
    pub enum ExpressionLanguage {
        C,
        Fortran,
    }

    /// The user's own settings, to restore after an expression was read under ours.
    pub struct EvaluationSettings {
        pub may_call_functions: String,
        pub print_elements: String,
    }

    pub struct ShowEvaluationSettings;

    /// Arguments and locals, innermost block first. Only scalars come with values.
    pub struct Variables {
        pub site: EvaluationContext,
    }

    /// The value and type of each expression, and whether it can be opened.
    pub struct Inspect {
        pub site: EvaluationContext,
        pub guard: EvaluationSettings,
        pub expressions: Vec<String>,
    }

    /// An expression, and the way down from it to a value that may have none, as inside a pretty-printer.
    pub struct VariablePath {
        pub root: String,
        /// For each level, the child's index in its parent and the end of its name.
        pub path: Vec<(u64, String)>,
    }

    /// One page. GDB makes an object for every element of a plain array whatever the range, so ask only of small ones.
    pub struct Children {
        pub site: EvaluationContext,
        pub guard: EvaluationSettings,
        pub node: VariablePath,
        pub from: u64,
    }

    pub struct Assign {
        pub site: EvaluationContext,
        pub guard: EvaluationSettings,
        pub node: VariablePath,
        pub value: String,
    }

    /// Watches the memory that an expression names now.
    pub struct WatchLocation {
        pub site: EvaluationContext,
        pub guard: EvaluationSettings,
        pub expression: String,
    }

    /// For each name, its size if GDB places it at `local#0x0`.
    pub struct SizeAtStartOfLds {
        pub site: EvaluationContext,
        pub names: Vec<String>,
    }

    /// Whether GDB has the string functions that come with its Python.
    pub struct HasStringFunctions;
}

impl ExpressionLanguage {
    pub fn of(file: &str) -> Self {
        let extension = file.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase());
        match extension.as_deref() {
            Some("f" | "for" | "ftn" | "fpp" | "f77" | "f90" | "f95" | "f03" | "f08") => Self::Fortran,
            _ => Self::C,
        }
    }
}

impl EvaluationContext {
    pub fn new(context: Context, frame: &Frame) -> Self {
        let dialect = frame
            .source
            .as_ref()
            .map_or(ExpressionLanguage::C, |source| ExpressionLanguage::of(&source.file.file_name()));
        Self { context, function: frame.name().to_string(), dialect }
    }

    pub fn in_lane(&self, lane: Option<Lane>) -> Self {
        Self { context: Context { lane, ..self.context }, ..self.clone() }
    }

    /// Fortran is named, because its `/=` would assign if the user had set another language.
    pub(super) fn options(&self, can: &Capabilities) -> String {
        self.context.options(can) + if self.dialect == ExpressionLanguage::Fortran { " --language fortran" } else { "" }
    }

    pub(super) fn evaluate(&self, expression: &str, can: &Capabilities) -> String {
        format!("-data-evaluate-expression {} {}", self.options(can), mi::quote(expression))
    }

    fn create(&self, expression: &str, can: &Capabilities) -> String {
        format!("-var-create {} {OBJECT} * {}", self.options(can), mi::quote(expression))
    }

    fn list(&self, values: &str, object: &str, range: std::ops::Range<u64>, can: &Capabilities) -> String {
        let (options, object) = (self.options(can), mi::quote(object));
        format!("-var-list-children {options} --{values}-values {object} {} {}", range.start, range.end)
    }

    /// The commands that make the node's object, and its name.
    fn descend(&self, node: &VariablePath, can: &Capabilities) -> (Vec<String>, String) {
        let (mut commands, mut object) = (vec![self.create(&node.root, can)], OBJECT.to_owned());
        for (index, name) in &node.path {
            commands.push(self.list("no", &object, *index..index + 1, can));
            object += name;
        }
        (commands, object)
    }
}

impl EvaluationSettings {
    /// Keeps the commands from calling the program's functions.
    pub(super) fn around(&self, commands: impl IntoIterator<Item = String>) -> Vec<String> {
        let set = |calls: &str, elements: &str| {
            [format!("-gdb-set may-call-functions {calls}"), format!("-gdb-set print elements {elements}")]
        };
        let (ours, theirs) =
            (set("off", &PREVIEW_ELEMENTS.to_string()), set(&self.may_call_functions, &self.print_elements));
        ours.into_iter().chain(commands).chain(theirs).collect()
    }

    /// The replies to the commands that [`Self::around`] was given.
    pub(super) fn inner<'a, 'b>(replies: &'a [Reply<'b>]) -> &'a [Reply<'b>] {
        replies.get(2..replies.len().saturating_sub(2)).unwrap_or_default()
    }
}

impl Query for ShowEvaluationSettings {
    type Answer = EvaluationSettings;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec!["-gdb-show may-call-functions".into(), "-gdb-show print elements".into()]
    }

    fn read(&self, replies: &[Reply]) -> Fact<EvaluationSettings> {
        let value = |index| nth(replies, index).map(|reply| reply.get("value").text());
        Ok(EvaluationSettings { may_call_functions: value(0)?, print_elements: value(1)? })
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub name: String,
    pub is_argument: bool,
    pub type_name: String,
    pub value: Option<String>,
}

pub(super) fn read_variables(reply: &Reply) -> Fact<Vec<Variable>> {
    let read = |tuple: Value| Variable {
        name: tuple.get("name").text(),
        is_argument: tuple.get("arg").is("1"),
        type_name: tuple.get("type").text(),
        value: tuple.get("value").string(),
    };
    Ok(reply.ok()?.get("variables").items().map(read).collect())
}

pub(super) fn list_variables(site: &EvaluationContext, can: &Capabilities) -> String {
    format!("-stack-list-variables {} --no-frame-filters --simple-values", site.context.options(can))
}

/// What all the queries about an [`EvaluationContext`] have in common.
macro_rules! at_site {
    () => {
        fn scope(&self) -> Scope {
            Scope::Stop(Some(self.site.context.thread))
        }

        fn disturbs_selection(&self) -> bool {
            self.site.context.lane.is_some()
        }
    };
}
pub(super) use at_site;

impl Query for Variables {
    type Answer = Vec<Variable>;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        vec![list_variables(&self.site, can)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<Variable>> {
        read_variables(nth(replies, 0)?)
    }

    at_site!();
}

/// What GDB says of a value.
#[derive(Clone, Debug, PartialEq)]
pub struct VariableObject {
    pub type_name: String,
    /// GDB's text for the value, or its message.
    pub value: Result<String, String>,
    pub contents: ChildrenKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ChildrenKind {
    None,
    Elements(u64),
    /// Those of a structure, or what a pointer points to.
    Members,
    /// A pretty-printer's.
    Printed,
}

impl VariableObject {
    fn read(tuple: Value) -> Self {
        let (value, count) = (tuple.get("value").text(), tuple.get("numchild").parse().unwrap_or(0));
        let contents = match count {
            _ if tuple.get("displayhint").is("string") => ChildrenKind::None,
            _ if tuple.get("dynamic").is("1") => ChildrenKind::Printed,
            0 => ChildrenKind::None,
            _ if value == format!("[{count}]") => ChildrenKind::Elements(count),
            _ => ChildrenKind::Members,
        };
        let value = if value.is_empty() { Err("Cannot access memory".into()) } else { Ok(value) };
        Self { type_name: tuple.get("type").text(), value, contents }
    }
}

impl Query for Inspect {
    type Answer = Vec<VariableObject>;

    /// An object has no summary in GDB 13, and gives no reason for a failure, so the expression is evaluated too.
    fn commands(&self, can: &Capabilities) -> Vec<String> {
        self.guard.around(self.expressions.iter().flat_map(|expression| {
            [self.site.evaluate(expression, can), self.site.create(expression, can), format!("-var-delete {OBJECT}")]
        }))
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<VariableObject>> {
        let read = |replies: &[Reply]| {
            let value =
                nth(replies, 0).map(|reply| reply.get("value").text()).map_err(|unavailable| unavailable.to_string());
            let Ok(object) = nth(replies, 1).map(|reply| VariableObject::read(reply.results.root())) else {
                return VariableObject { type_name: String::new(), value, contents: ChildrenKind::None };
            };
            let is_too_large = value.as_ref().is_err_and(|message| message.contains("max-value-size"));
            if is_too_large { object } else { VariableObject { value, ..object } }
        };
        Ok(EvaluationSettings::inner(replies).chunks(3).map(read).collect())
    }

    at_site!();
}

#[derive(Clone, Debug)]
pub struct Child {
    pub label: String,
    /// What to add to the parent's [`VariablePath::path`].
    pub steps: Vec<(u64, String)>,
    pub object: VariableObject,
}

#[derive(Clone, Debug)]
pub struct ChildrenPage {
    pub children: Vec<Child>,
    pub has_more: bool,
    /// Keys and values alternate.
    pub is_map: bool,
}

impl Query for Children {
    type Answer = ChildrenPage;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        let (mut commands, object) = self.site.descend(&self.node, can);
        commands.push(self.site.list("all", &object, self.from..self.from + CHILDREN_AT_ONCE, can));
        commands
            .extend(ACCESS.map(|access| self.site.list("all", &format!("{object}.{access}"), 0..u16::MAX.into(), can)));
        commands.push(format!("-var-delete {OBJECT}"));
        self.guard.around(commands)
    }

    fn read(&self, replies: &[Reply]) -> Fact<ChildrenPage> {
        let replies = EvaluationSettings::inner(replies);
        nth(replies, 0)?;
        let (first, object) = (1 + self.node.path.len(), self.node.path.iter().map(|(_, name)| name.as_str()));
        let object = OBJECT.to_owned() + &object.collect::<String>();
        let read = |parent: &str, index, tuple: Value| {
            let name = tuple.get("name").text();
            let steps = vec![(index, name.strip_prefix(parent).unwrap_or(&name).to_owned())];
            Child { label: tuple.get("exp").text(), steps, object: VariableObject::read(tuple) }
        };
        let listing = nth(replies, first)?;
        let mut children = Vec::new();
        for (index, tuple) in (self.from..).zip(listing.get("children").items()) {
            let child = read(&object, index, tuple);
            match ACCESS.iter().position(|access| *access == child.label && child.object.type_name.is_empty()) {
                None => children.push(child),
                Some(access) => {
                    let members = (0..).zip(nth(replies, first + 1 + access)?.get("children").items());
                    children.extend(members.map(|(index, member)| {
                        let member = read(&tuple.get("name").text(), index, member);
                        Child { steps: [child.steps.clone(), member.steps].concat(), ..member }
                    }));
                }
            }
        }
        Ok(ChildrenPage {
            children,
            has_more: listing.get("has_more").is("1"),
            is_map: listing.get("displayhint").is("map"),
        })
    }

    at_site!();
}

impl Query for Assign {
    type Answer = ();

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        if self.node.path.is_empty() {
            return self.guard.around([self.site.evaluate(&format!("({}) = ({})", self.node.root, self.value), can)]);
        }
        let (mut commands, object) = self.site.descend(&self.node, can);
        let (options, object, value) = (self.site.options(can), mi::quote(object), mi::quote(&self.value));
        commands.extend([format!("-var-assign {options} {object} {value}"), format!("-var-delete {OBJECT}")]);
        self.guard.around(commands)
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(EvaluationSettings::inner(replies))
    }

    fn scope(&self) -> Scope {
        Scope::Write
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

impl Query for WatchLocation {
    type Answer = ();

    /// `-break-watch` has no `-location`, and a watchpoint on a local's name would follow one lane's frame.
    fn commands(&self, can: &Capabilities) -> Vec<String> {
        self.guard.around([console(&self.site.options(can), format!("watch -location {}", self.expression))])
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(EvaluationSettings::inner(replies))
    }

    fn captures_output(&self) -> bool {
        true
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

impl Query for SizeAtStartOfLds {
    type Answer = Vec<Option<u64>>;

    fn commands(&self, can: &Capabilities) -> Vec<String> {
        let both = |name| [format!("&{name}"), format!("sizeof({name})")];
        self.names.iter().flat_map(both).map(|expression| self.site.evaluate(&expression, can)).collect()
    }

    fn read(&self, replies: &[Reply]) -> Fact<Self::Answer> {
        let size = |pair: &[Reply]| {
            let address = pair[0].get("value").text();
            address.split(' ').find(|word| word.strip_prefix("local#").and_then(parse_integer) == Some(0))?;
            parse_integer(&pair[1].get("value").text())
        };
        Ok(replies.chunks_exact(2).map(size).collect())
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }
}

impl Query for HasStringFunctions {
    type Answer = bool;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![format!("-data-evaluate-expression --language c {}", mi::quote(r#"$_regex("a", "a")"#))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<bool> {
        Ok(nth(replies, 0).is_ok())
    }
}
