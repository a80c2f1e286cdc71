//! The actions that wait or write. They are listed here, and carried out by the `script` module.

use super::{Action, ActionGroup};

pub const ACTIONS: ActionGroup = ActionGroup {
    title: "Scripts",
    pane: None,
    actions: &[
        Action::scripted("key", "Press keys, such as F10 ctrl-c j").takes("KEY…"),
        Action::scripted("type", "Type text").takes("TEXT"),
        Action::scripted("wait", "Wait for a stop, the program's end, or text on the screen").takes("stop|exit|TEXT"),
        Action::scripted("timeout", "Set how long later lines may wait; at first 60s").takes("DURATION"),
        Action::scripted("sleep", "Let time pass, such as 500ms or 2s").takes("DURATION"),
        Action::scripted("caption", "Show a caption, or remove it").takes("[TEXT]"),
        Action::scripted("expect", "Fail unless the screen holds the text").takes("TEXT"),
        Action::scripted("expect-not", "Fail if the screen holds the text").takes("TEXT"),
        Action::scripted("assert", "Check a value of the report, by its JSON pointer")
            .takes("POINTER = VALUE|POINTER ~ REGEX"),
        Action::scripted("screen", "Print the screen as text on standard output"),
        Action::scripted("screenshot", "Save the screen as .svg, .png or .txt").takes("FILE"),
        Action::scripted("state", "Print the threads, the focus and the breakpoints as one line of JSON"),
        Action::scripted("report", "Write the JSON report to a file, or to standard output").takes("[FILE]"),
    ],
};
