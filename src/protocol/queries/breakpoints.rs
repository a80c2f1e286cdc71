//! Breakpoints, watchpoints and catchpoints as GDB describes them, and the queries that change them.

use itertools::Itertools;

use crate::mi::{self, Value};
use crate::protocol::*;

/// The probe passes this place at each launch.
pub const EVERY_LAUNCH: &str = "wavebreak_every_launch";
/// Without the probe, this is where each `<<<>>>` goes.
pub const HIP_LAUNCH: &str = "hipLaunchKernel";

#[derive(Clone, Debug, PartialEq)]
pub struct Breakpoint {
    pub id: BreakpointId,
    /// GDB's word: `breakpoint`, `hw watchpoint`, `catchpoint`, `dprintf`…
    pub kind: String,
    pub enabled: bool,
    pub temporary: bool,
    /// The location or expression as it was asked for.
    pub requested: String,
    pub condition: Option<String>,
    pub thread: Option<ThreadId>,
    pub hits: u64,
    pub commands: Vec<String>,
    /// Empty while a breakpoint is pending. Those that were disabled one by one are left out.
    pub locations: Vec<Location>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub address: Address,
    pub function: Option<String>,
    pub source: Option<SourceLine>,
    /// GDB cannot parse the condition here, and so never stops here.
    pub has_invalid_condition: bool,
}

impl Breakpoint {
    /// Reads each `bkpt` among these pairs. In mi2, its locations follow it as nameless tuples.
    pub fn read_all(pairs: Value) -> Vec<Self> {
        let mut breakpoints: Vec<Self> = Vec::new();
        for item in pairs.items() {
            match (item.name(), breakpoints.last_mut()) {
                (b"bkpt", _) => breakpoints.extend(Self::read(item)),
                (b"", Some(last)) => last.locations.extend(Location::read(item)),
                _ => {}
            }
        }
        breakpoints
    }

    fn read(tuple: Value) -> Option<Self> {
        let enabled_locations = tuple.get("locations").items().filter(|location| !location.get("enabled").is("n"));
        Some(Self {
            id: tuple.get("number").parse()?,
            kind: tuple.get("type").text(),
            enabled: !tuple.get("enabled").is("n"),
            temporary: tuple.get("disp").is("del"),
            requested: ["what", "original-location", "pending"]
                .iter()
                .find_map(|name| tuple.get(name).string())
                .unwrap_or_default(),
            condition: tuple.get("cond").string(),
            thread: tuple.get("thread").parse(),
            hits: tuple.get("times").parse().unwrap_or(0),
            commands: tuple.get("script").items().map(Value::text).collect(),
            locations: [tuple].into_iter().chain(enabled_locations).filter_map(Location::read).collect(),
        })
    }

    /// Whether it stops at a place in the code, as a watchpoint or catchpoint does not.
    pub fn is_in_code(&self) -> bool {
        self.kind.ends_with("breakpoint") || self.kind == "dprintf"
    }

    pub fn is_at_every_launch(&self) -> bool {
        [EVERY_LAUNCH, HIP_LAUNCH].contains(&&*self.requested)
    }

    pub fn is_hardware_watchpoint(&self) -> bool {
        self.kind == "hw watchpoint"
    }

    /// Whether it means the same in another run, as one at an address or for one thread does not.
    pub fn is_valid_in_other_runs(&self) -> bool {
        self.kind == "breakpoint" && !self.temporary && self.thread.is_none() && !self.requested.starts_with('*')
    }

    /// What was asked for, without a file's folder.
    pub fn short_location(&self) -> String {
        if self.requested == EVERY_LAUNCH {
            return "every launch".into();
        }
        let short = |(file, line)| format!("{}:{line}", OsText::new(file).file_name());
        self.requested_line().map_or_else(|| self.requested.clone(), short)
    }

    /// The file, as the user wrote it, and the line, if that is what was asked for.
    pub fn requested_line(&self) -> Option<(&str, u32)> {
        let explicit = self.requested.strip_prefix("-source ").and_then(|rest| rest.rsplit_once(" -line "));
        let (file, line) = explicit.or_else(|| self.requested.rsplit_once(':'))?;
        Some((file.trim_matches(['"', '\'']), line.parse().ok()?))
    }
}

impl Location {
    fn read(tuple: Value) -> Option<Self> {
        let function = tuple.get("func").string().or_else(|| tuple.get("at").string());
        Some(Self {
            address: tuple.get("addr").parse()?,
            function,
            source: SourceLine::read(tuple),
            has_invalid_condition: tuple.get("enabled").is("N"),
        })
    }
}

queries! {
    /// Pending until its code loads, if need be.
    pub struct InsertBreakpoint {
        pub place: LocationSpec,
        pub temporary: bool,
        pub condition: Option<String>,
        pub thread: Option<ThreadId>,
        /// Ours, and so hidden from the user.
        pub internal: bool,
    }

    pub enum LocationSpec {
        Line { file: OsText, line: u32 },
        Address(Address),
        /// Anything that `break` takes.
        Location(String),
    }

    pub struct ChangeBreakpoints {
        pub ids: Vec<BreakpointId>,
        pub change: Change,
    }

    pub enum Change {
        Enable,
        Disable,
        Delete,
        /// Empty to stop always.
        Condition(String),
    }

    pub struct ListBreakpoints;

    /// Defines [`AXIS_FUNCTION`], for conditions on `threadIdx` and `blockIdx`. It needs a GDB with Python.
    pub struct DefineAxisFunction;
}

impl InsertBreakpoint {
    pub fn at(place: LocationSpec) -> Self {
        Self { place, temporary: false, condition: None, thread: None, internal: false }
    }
}

impl Query for InsertBreakpoint {
    type Answer = Breakpoint;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let words = [
            Some("-break-insert -f".to_owned()),
            self.temporary.then(|| "-t".into()),
            // A condition cannot be checked against device code that has not loaded.
            self.condition.as_ref().map(|condition| format!("--force-condition -c {}", mi::quote(condition))),
            self.thread.map(|thread| format!("-p {thread}")),
            Some(match &self.place {
                LocationSpec::Line { file, line } => format!("--source {} --line {line}", mi::quote(file.bytes())),
                LocationSpec::Address(address) => format!("*{address}"),
                LocationSpec::Location(location) => format!("-- {}", mi::quote(location)),
            }),
        ];
        vec![words.into_iter().flatten().join(" ")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Breakpoint> {
        Breakpoint::read_all(nth(replies, 0)?.results.root()).pop().ok_or(Unavailable::because("GDB set no breakpoint"))
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for ChangeBreakpoints {
    type Answer = ();

    /// With no numbers these commands would change every breakpoint.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let ids = self.ids.iter().join(" ");
        match &self.change {
            _ if self.ids.is_empty() => Vec::new(),
            Change::Enable => vec![format!("-break-enable {ids}")],
            Change::Disable => vec![format!("-break-disable {ids}")],
            Change::Delete => vec![format!("-break-delete {ids}")],
            Change::Condition(condition) if condition.is_empty() => {
                self.ids.iter().map(|id| format!("-break-condition {id}")).collect()
            }
            Change::Condition(condition) => {
                self.ids.iter().map(|id| format!("-break-condition --force {id} {}", mi::quote(condition))).collect()
            }
        }
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for ListBreakpoints {
    type Answer = Vec<Breakpoint>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec!["-break-list".into()]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<Breakpoint>> {
        Ok(Breakpoint::read_all(nth(replies, 0)?.get("BreakpointTable").get("body")))
    }
}

pub const AXIS_FUNCTION: &str = "$_wavebreak_axis";

impl Query for DefineAxisFunction {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", python(include_str!("../python/axis.py")))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn captures_output(&self) -> bool {
        true
    }
}
