//! The things on screen that a theme can colour, and their names in theme files.

macro_rules! roles {
    ($($role:ident = $name:literal,)*) => {
        /// What a piece of the screen means. Panes ask for a role, never for a colour.
        ///
        /// The `*Line` and `Selection*` roles are backgrounds, patched over coloured text.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Role {
            $($role,)*
        }

        impl Role {
            pub(super) const ALL: [Role; [$($name),*].len()] = [$(Role::$role),*];

            pub(super) fn name(self) -> &'static str {
                match self {
                    $(Role::$role => $name,)*
                }
            }
        }
    };
}

// No name is another's dotted prefix, so that each can be written in TOML without quotes.
roles! {
    Background = "background",
    Text = "text",
    Dim = "dim",
    Stale = "stale",
    Accent = "accent",
    Error = "error",
    Warning = "warning",
    Success = "success",
    Border = "border.plain",
    BorderFocused = "border.focused",
    Title = "title.plain",
    TitleFocused = "title.focused",
    Tab = "tab",
    Header = "header.bar",
    HeaderBrand = "header.brand",
    Key = "key",
    Hint = "hint",
    Selection = "selection.focused",
    SelectionUnfocused = "selection.unfocused",
    Popup = "popup",
    Match = "match",
    Caption = "caption",
    Prompt = "prompt",
    LineNumber = "gutter.line_number",
    WaveCount = "gutter.wave_count",
    CurrentLine = "line.current",
    CurrentMarker = "marker.current",
    LinkedLine = "line.linked",
    FaultLine = "line.fault",
    FaultMarker = "marker.fault",
    Candidate = "marker.candidate",
    Breakpoint = "breakpoint.set",
    BreakpointPending = "breakpoint.pending",
    WaveStopped = "wave.stopped",
    WaveRunning = "wave.running",
    WaveFaulted = "wave.faulted",
    WaveBarrier = "wave.barrier",
    LaneActive = "lane.active",
    LaneInactive = "lane.inactive",
    LaneUnused = "lane.unused",
    LaneHit = "lane.hit",
    LaneFault = "lane.fault",
    Function = "function",
    Path = "path",
    Address = "address",
    Changed = "changed",
    Exception = "exception",
    IsaScalar = "isa.scalar",
    IsaVector = "isa.vector",
    IsaMatrix = "isa.matrix",
    IsaScalarMemory = "isa.scalar_memory",
    IsaVectorMemory = "isa.vector_memory",
    IsaLds = "isa.lds",
    IsaBranch = "isa.branch",
    IsaWait = "isa.wait",
    IsaBarrier = "isa.barrier",
    IsaTrap = "isa.trap",
    IsaVectorRegister = "isa.vector_register",
    IsaScalarRegister = "isa.scalar_register",
    IsaModifier = "isa.modifier",
    SyntaxKeyword = "syntax.keyword",
    SyntaxGpu = "syntax.gpu",
    SyntaxType = "syntax.type",
    SyntaxFunction = "syntax.function",
    SyntaxString = "syntax.string",
    SyntaxNumber = "syntax.number",
    SyntaxComment = "syntax.comment",
    SyntaxPreprocessor = "syntax.preprocessor",
    SyntaxOperator = "syntax.operator",
    PhaseStarting = "phase.starting",
    PhaseMain = "phase.main",
    PhaseRunning = "phase.running",
    PhaseKernel = "phase.kernel",
    PhaseExited = "phase.exited",
    PhaseFailed = "phase.failed",
}
