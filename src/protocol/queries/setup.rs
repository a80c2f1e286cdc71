//! Queries that set GDB up, and give it a program, a process or a core file.

use bstr::ByteSlice;

use crate::protocol::*;

queries! {
    /// On gfx11 and gfx12, makes each kernel that loads from now on wait for its last stores. It needs Python.
    pub struct KeepFaultsVisible;

    /// The file that an inferior runs, which the user may have changed with `file`.
    pub struct ProgramFile {
        pub inferior: InferiorId,
    }

    /// The settings that GDB refuses once a program has started.
    pub struct Configure {
        pub non_stop: bool,
    }

    pub struct DetectCapabilities;

    /// A `set` command. `setting` is its text after that word.
    pub struct Set {
        pub inferior: Option<InferiorId>,
        pub setting: OsText,
    }

    pub struct ShowSetting {
        pub name: String,
    }

    /// Sets or unsets one variable of an inferior's environment.
    pub struct SetVariable {
        pub inferior: InferiorId,
        pub name: String,
        pub value: Option<OsText>,
    }

    pub struct AddInferior;

    /// Like [`AddInferior`], but GDB's notices of it stay out of the console.
    pub struct AddSpareInferior;

    pub struct RemoveInferior {
        pub inferior: InferiorId,
    }

    pub struct LoadProgram {
        pub inferior: InferiorId,
        pub path: OsText,
    }

    /// The first one only notes which file the program is. It needs a GDB with Python.
    pub struct ReloadIfRebuilt {
        pub inferior: InferiorId,
    }

    /// All that an inferior needs before it runs. A new one inherits none of it.
    pub struct Prepare {
        pub inferior: InferiorId,
        pub arguments: Vec<OsText>,
        /// Shell syntax of our own, put after the arguments.
        pub redirection: String,
        pub environment: Vec<(OsText, OsText)>,
        pub directory: Option<OsText>,
        pub terminal: Option<OsText>,
    }

    pub struct Attach {
        pub pid: u32,
    }

    pub struct OpenCore {
        pub path: OsText,
    }

    pub struct Kill {
        pub inferior: InferiorId,
    }
}

impl Query for Configure {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let non_stop = if self.non_stop { "non-stop on" } else { "non-stop off" };
        // A debuginfod server that never answers would stall GDB. The user can switch it on again.
        let settings = [
            "mi-async on",
            non_stop,
            "confirm off",
            "breakpoint pending on",
            "charset UTF-8",
            "style enabled off",
            "debuginfod enabled off",
        ];
        settings.iter().map(|setting| format!("-gdb-set {setting}")).chain(["-enable-pretty-printing".into()]).collect()
    }

    /// Only the first two matter: a GDB may be built without iconv, debuginfod or Python.
    fn read(&self, replies: &[Reply]) -> Fact<()> {
        nth(replies, 0).and(nth(replies, 1)).map(drop)
    }

    fn captures_output(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug, Default)]
pub struct DebuggerInfo {
    pub can: Capabilities,
    /// The first line of the banner.
    pub version: String,
    pub frame_arguments: String,
    /// GDB's pid on its own machine.
    pub pid: Option<u32>,
}

impl Query for DetectCapabilities {
    type Answer = DebuggerInfo;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let commands = [
            "-gdb-show amdgpu precise-memory",
            "-info-gdb-mi-command lane-info",
            "-info-gdb-mi-command dispatch-info",
            "-info-gdb-mi-command catch-hiperr",
            "-gdb-version",
            "-gdb-show print frame-arguments",
        ];
        // `ProtectPipes` has set the variable if GDB has Python, whose `shell` is slow to load.
        let by_shell = posix_shell("echo pid $PPID");
        let own_pid = format!(
            "{}\n{}\nelse\nprintf \"pid %d\\n\", $_wavebreak_pid\nend",
            console("", "if $_isvoid($_wavebreak_pid)"),
            by_shell.as_bstr()
        );
        commands.map(String::from).into_iter().chain([own_pid]).collect()
    }

    fn read(&self, replies: &[Reply]) -> Fact<DebuggerInfo> {
        let exists = |index| nth(replies, index).is_ok_and(|reply| reply.get("command").get("exists").is("true"));
        Ok(DebuggerInfo {
            can: Capabilities {
                gpu: nth(replies, 0).is_ok(),
                lanes: exists(1),
                topology: exists(2),
                hip_errors: exists(3),
            },
            version: nth(replies, 4)?.text().lines().next().unwrap_or_default().to_owned(),
            frame_arguments: nth(replies, 5)?.get("value").text(),
            pid: nth(replies, 6)
                .ok()
                .and_then(|reply| reply.text().lines().find_map(|line| line.strip_prefix("pid ")?.parse().ok())),
        })
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Set {
    pub fn global(setting: &str) -> Self {
        Self { inferior: None, setting: OsText::new(setting) }
    }

    pub fn precise_memory(inferior: InferiorId, on: bool) -> Self {
        Self {
            inferior: Some(inferior),
            setting: OsText::new(format!("amdgpu precise-memory {}", if on { "on" } else { "off" })),
        }
    }

    pub fn substitute_path(from: &OsText, to: &OsText) -> Self {
        let setting = [b"substitute-path ", &gdb_word(from)[..], b" ", &gdb_word(to)].concat();
        Self { inferior: None, setting: setting[..].into() }
    }
}

impl Query for Set {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console(
            &self.inferior.map(InferiorId::option).unwrap_or_default(),
            [b"set ", self.setting.bytes()].concat(),
        )]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn disturbs_selection(&self) -> bool {
        self.inferior.is_some()
    }
}

impl Query for ShowSetting {
    type Answer = String;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![format!("-gdb-show {}", self.name)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<String> {
        Ok(nth(replies, 0)?.get("value").text())
    }
}

impl Query for SetVariable {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let command = match &self.value {
            Some(value) => [b"set environment ", self.name.as_bytes(), b"=", value.bytes()].concat(),
            None => [b"unset environment ", self.name.as_bytes()].concat(),
        };
        vec![console(&self.inferior.option(), command)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn captures_output(&self) -> bool {
        true
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

impl Query for AddInferior {
    type Answer = InferiorId;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec!["-add-inferior".into()]
    }

    fn read(&self, replies: &[Reply]) -> Fact<InferiorId> {
        nth(replies, 0)?.get("inferior").parse().ok_or(Unavailable::because("GDB named no new inferior"))
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for AddSpareInferior {
    type Answer = InferiorId;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", "add-inferior")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<InferiorId> {
        let added = |line: &str| line.strip_prefix("Added inferior ")?.split(' ').next()?.parse().ok();
        nth(replies, 0)?.text().lines().find_map(added).ok_or(Unavailable::because("GDB named no new inferior"))
    }

    fn captures_output(&self) -> bool {
        true
    }
}

impl Query for RemoveInferior {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![format!("-remove-inferior i{}", self.inferior)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }
}

impl Query for LoadProgram {
    type Answer = ();

    /// `-file-exec-and-symbols` cannot take a name with a newline or a byte that is not UTF-8.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console(&self.inferior.option(), [b"file ", &gdb_word(&self.path)[..]].concat())]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

impl Query for KeepFaultsVisible {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", python(include_str!("../python/keep_faults_visible.py")))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }
}

impl Query for ReloadIfRebuilt {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console(&self.inferior.option(), python(include_str!("../python/reload_program.py")))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn captures_output(&self) -> bool {
        true
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

impl Query for Prepare {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let arguments = self.arguments.iter().map(|argument| shell_word(argument.bytes()));
        let arguments = bstr::join(" ", arguments.chain([self.redirection.clone().into_bytes()]));
        let mut settings = vec![[b"args ", &arguments[..]].concat()];

        // `set environment` trims its value, so one with outer blanks is set by a shell instead.
        // `env` would take a program whose path holds `=` for one more variable.
        let (padded, plain): (Vec<_>, Vec<_>) =
            self.environment.iter().partition(|(_, value)| value.bytes().trim_ascii() != value.bytes());
        let assignment = |(name, value): &&(OsText, OsText)| [name.bytes(), b"=", value.bytes()].concat();
        settings.extend(plain.iter().map(|pair| [b"environment ", &assignment(pair)[..]].concat()));
        if !padded.is_empty() {
            let exports = bstr::join(" ", padded.iter().map(assignment).map(shell_word));
            let script = [b"export ", &exports[..], br#"; exec "$0" "$@""#].concat();
            settings.push([b"exec-wrapper /bin/sh -c ", &shell_word(script)[..]].concat());
        }
        // `set cwd` trims too.
        settings.extend(self.directory.iter().map(|directory| {
            let here = if directory.bytes().first().is_some_and(u8::is_ascii_whitespace) { "./" } else { "" };
            [b"cwd ", here.as_bytes(), directory.bytes(), b"/"].concat()
        }));
        settings.extend(self.terminal.iter().map(|terminal| [b"inferior-tty ", terminal.bytes()].concat()));
        settings.iter().map(|setting| console(&self.inferior.option(), [b"set ", &setting[..]].concat())).collect()
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn captures_output(&self) -> bool {
        true
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

impl Query for Attach {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![format!("-target-attach {}", self.pid)]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }
}

impl Query for ProgramFile {
    type Answer = Option<OsText>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec!["-list-thread-groups".into()]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Self::Answer> {
        let mut groups = nth(replies, 0)?.get("groups").items();
        let own = groups.find(|group| group.get("id").parse() == Some(self.inferior));
        Ok(own.and_then(|group| group.get("executable").bytes()).map(|path| path[..].into()))
    }
}

impl Query for OpenCore {
    type Answer = ();

    /// Older releases take the rest of the line as the name, and newer ones want it quoted.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", [b"core-file ", self.path.bytes()].concat())]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }
}

impl OpenCore {
    /// The spelling for a GDB that splits the name into words (16 and later).
    pub fn quoted(&self) -> Self {
        Self { path: gdb_word(&self.path)[..].into() }
    }
}

impl Query for Kill {
    type Answer = ();

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console(&self.inferior.option(), "kill")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<()> {
        all_done(replies)
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

/// One word for the console commands that split their arguments.
fn gdb_word(text: &OsText) -> Vec<u8> {
    [b"\"", &text.bytes().replace(r"\", r"\\").replace("\"", "\\\"")[..], b"\""].concat()
}
