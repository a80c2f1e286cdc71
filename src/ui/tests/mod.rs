//! The whole screen on recordings: actions and clicks in, text out.

mod random_keys;

use std::path::Path;
use std::time::Duration;

use crossterm::event::{Event, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect, Size};
use ratatui::style::Modifier;

use super::{App, Settings, actions};
use crate::config::Config;
use crate::engine::Engine;
use crate::journal::{DebuggerId, Encoder, Entry, Note, SessionInfo};
use crate::protocol::LocationSpec;
use crate::replay::{self, Player};
use crate::screenshot;
use crate::theme::ColourDepth;

const PROCESS: [&str; 2] = [r#"=thread-group-started,id="i1",pid="9""#, r#"=thread-created,id="1",group-id="i1""#];
const RUNNING: &str = r#"*running,thread-id="all""#;
const STOP_ON_A_LINE: &str = r#"*stopped,reason="end-stepping-range",frame={addr="0x10",func="f",args=[],file="a.c",fullname="/a.c",line="3"},thread-id="1",stopped-threads="all""#;
const STOP_ON_NO_LINE: &str =
    r#"*stopped,reason="end-stepping-range",frame={addr="0x20",func="g",args=[]},thread-id="1",stopped-threads="all""#;

struct Viewer {
    app: App,
    size: Size,
}

impl Viewer {
    fn new(player: Player, size: Size) -> Self {
        let settings = Settings { config: Config::default(), depth: ColourDepth::None, themes: None };
        Self { app: App::new(Engine::replaying(player), settings).unwrap(), size }
    }

    fn demo(name: &str, width: u16, height: u16) -> Self {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("samples/recordings/{name}.wbr"));
        let mut player = Player::open(std::fs::read(path).unwrap()).unwrap();
        player.seek(player.first_stop_of_interest()).unwrap();
        Self::new(player, Size::new(width, height))
    }

    /// At the end of a session with one new process, in which GDB wrote these lines.
    fn after(lines: &[&str], last: Option<Note>) -> Self {
        let opening = [Note::Opened(SessionInfo::default()).into(), Note::DebuggerReady.into()];
        let received = PROCESS.iter().chain(lines).map(|&line| crate::journal::Event::Received(line.into()));
        let mut encoder = Encoder::new(Vec::new()).unwrap();
        for (second, event) in (0..).zip(opening.into_iter().chain(received).chain(last.map(Into::into))) {
            encoder.push(&Entry { at: Duration::from_secs(second), debugger: DebuggerId(0), event }).unwrap();
        }
        let mut player = Player::open(encoder.finish().unwrap()).unwrap();
        player.seek(replay::SeekTarget::End).unwrap();
        Self::new(player, Size::new(120, 40))
    }

    fn draw(&mut self) -> Buffer {
        let mut screen = Buffer::empty(Rect::new(0, 0, self.size.width, self.size.height));
        self.app.update_and_draw(&mut screen);
        screen
    }

    fn perform(&mut self, lines: &[&str]) -> &mut Self {
        for line in lines {
            self.draw();
            self.app.perform(line).unwrap();
        }
        self
    }

    /// Where the text last is on the screen.
    #[track_caller]
    fn find(&mut self, text: &str) -> Position {
        let screen = screenshot::text(&self.draw());
        let start = screen.rfind(text).unwrap_or_else(|| panic!("no {text} in\n{screen}"));
        let row = screen[..start].rsplit('\n').next().unwrap();
        Position::new(row.chars().count() as u16, screen[..start].matches('\n').count() as u16)
    }

    /// Clicks this many columns to the right of where the text begins.
    #[track_caller]
    fn click(&mut self, text: &str, right: i16) -> &mut Self {
        let Position { x, y: row } = self.find(text);
        let kind = MouseEventKind::Down(MouseButton::Left);
        let column = x.saturating_add_signed(right);
        self.app.handle(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }));
        self
    }

    #[track_caller]
    fn shows(&mut self, text: &str) -> &mut Self {
        self.find(text);
        self
    }

    #[track_caller]
    fn lacks(&mut self, text: &str) -> &mut Self {
        let screen = screenshot::text(&self.draw());
        assert!(!screen.contains(text), "{text} is in\n{screen}");
        self
    }
}

#[test]
fn a_process_that_has_yet_to_run_is_starting() {
    Viewer::after(&[], None).shows("○ starting").lacks("■ stopped");
    Viewer::after(&[RUNNING, STOP_ON_A_LINE], None).shows("■ stopped");
}

#[test]
fn no_pane_says_that_the_program_runs_once_its_debugger_has_died() {
    let died = || Some(Note::DebuggerEnded { reason: "gdb died".into() });
    for lines in [&[RUNNING][..], &[RUNNING, STOP_ON_A_LINE, RUNNING]] {
        let mut viewer = Viewer::after(lines, died());
        for pane in ["source", "isa", "stack", "values", "registers", "grid"] {
            viewer.perform(&[&format!("pane {pane}"), "zoom"]).lacks("running").perform(&["zoom"]);
        }
    }
}

#[test]
fn a_frame_with_no_line_has_no_line_under_the_cursor() {
    let mut viewer = Viewer::after(&[RUNNING, STOP_ON_A_LINE, RUNNING, STOP_ON_NO_LINE], None);
    viewer.perform(&["seek 1"]).draw();
    assert!(matches!(actions::cursor_place(&viewer.app), Ok(LocationSpec::Line { line: 3, .. })));
    viewer.perform(&["seek 2"]).shows("No line information");
    assert!(actions::cursor_place(&viewer.app).is_err());
}

#[test]
fn the_start_of_a_recording_names_no_file_from_later() {
    Viewer::demo("step", 120, 40).perform(&["seek start"]).shows("Starting the debugger").lacks("reduce.hip");
}

#[test]
fn a_search_that_comes_before_the_source_waits_for_it() {
    let mut viewer = Viewer::demo("step", 120, 40);
    viewer.perform(&["seek start"]).shows("Starting the debugger");
    viewer.app.perform("seek 1").and_then(|()| viewer.app.perform("search __shared__")).unwrap();
    viewer.draw();
    assert!(viewer.app.failure.is_none() && viewer.app.pending_actions.is_empty());
}

#[test]
fn a_click_under_the_instructions_selects_none() {
    let mut viewer = Viewer::demo("value", 120, 40);
    viewer.perform(&["layout split"]);
    let selected = |viewer: &Viewer| viewer.app.panes.isa.cursor_instruction().unwrap().address;
    viewer.draw();
    let before = selected(&viewer);
    viewer.click("load 4 bytes", 0);
    assert!(selected(&viewer) == before && viewer.app.failure.is_none());
    viewer.click("flat_store_dword", 0);
    assert!(selected(&viewer) < before);
}

#[test]
fn a_click_on_the_strip_selects_that_lane() {
    Viewer::demo("fault", 100, 40).click("✖✖✖✖✖✖✖✖ ", 2).shows("· lane 58\n").shows("lane 58 → 0x");
}

#[test]
fn the_cursor_among_values_outlasts_a_time_with_few_rows() {
    let mut viewer = Viewer::demo("value", 80, 24);
    viewer.perform(&["pane values", "search weight", "goto thread 1"]).lacks("weight  ");
    viewer.perform(&["goto (3,0,0)/1", "open-value"]).shows("▾ weight");
}

#[test]
fn help_cuts_no_key_short() {
    Viewer::demo("fault", 200, 60).perform(&["help"]).shows("pagedown ctrl-d page-down");
}

#[test]
fn clicks_open_a_value_and_select_its_lanes() {
    let mut viewer = Viewer::demo("value", 80, 24);
    viewer.perform(&["goto (3,0,0)/1"]).click("Values", 0).click("weight  ", 0);
    viewer.shows("lane 12").click("1.1331484", 0).shows("· lane 2\n").click("▾ weight", 0).lacks("lane 12");
}

#[test]
fn clicks_open_a_register_and_move_a_cursor_that_shows_without_colour() {
    let mut viewer = Viewer::demo("fault", 120, 40);
    viewer.click("Registers", 0).click("457e6800", 0);
    let (clicked, beside, screen) = (viewer.find("457e6800"), viewer.find("457e7800"), viewer.draw());
    assert_eq!([clicked, beside].map(|at| screen[at].modifier.contains(Modifier::REVERSED)), [true, false]);
    viewer.lacks("457c1800").click("0x457c0800 + ", -5).shows("457c1800");
}

#[test]
fn a_small_screen_shows_the_way_to_what_it_hides() {
    Viewer::demo("value", 80, 24).shows("tab pane").shows("¹Waves").shows("⁷Regs").shows(" more ─╯");
}

#[test]
fn a_recording_offers_no_changes() {
    let mut viewer = Viewer::demo("step", 200, 60);
    viewer.perform(&["pane values"]).shows("= compare").lacks("e edit").lacks("W watchpoint");
    viewer.perform(&["pane breakpoints"]).shows("enter show").lacks("x delete");
}

#[test]
fn source_and_isa_share_a_row_only_where_both_can_be_read() {
    let rows = |width| {
        let mut viewer = Viewer::demo("fault", width, 36);
        [viewer.find("╭ stencil.hip").y, viewer.find("ISA · smooth").y]
    };
    assert!(matches!((rows(120), rows(119)), ([source, beside], [above, below]) if source == beside && above < below));
}

#[test]
fn a_drag_moves_the_divider_under_the_mouse() {
    let mut viewer = Viewer::demo("fault", 140, 44);
    for (title, right, down) in [("╭ ISA", -6, 0), ("╭ Stack", 0, 1), ("╭ Console", 0, -1), ("╭ ⁵Fault", 4, 0)]
    {
        let before = viewer.find(title);
        // A corner belongs to two dividers.
        let (column, row) = if right == 0 { (before.x + 28, before.y) } else { (before.x, before.y + 2) };
        let mut send = |kind, column, row| {
            viewer.app.handle(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }))
        };
        send(MouseEventKind::Down(MouseButton::Left), column, row);
        send(
            MouseEventKind::Drag(MouseButton::Left),
            column.saturating_add_signed(right),
            row.saturating_add_signed(down),
        );
        let moved = Position::new(before.x.saturating_add_signed(right), before.y.saturating_add_signed(down));
        assert_eq!(viewer.find(title), moved, "{title}");
    }
}
