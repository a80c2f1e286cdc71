//! Any keys, actions and mouse events, at any size, on every recording that is shipped.

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crossterm::event::{Event, KeyCode, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use fastrand::Rng;
use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};

use crate::config::{Config, parse_key};
use crate::engine::Engine;
use crate::replay::Player;
use crate::theme::ColourDepth;
use crate::ui::{App, MAX_SCREEN, PaneId, Settings, actions};

const EVENTS_PER_PANE: usize = 40;
const ARGUMENTS: &str = "0|1|63|64|-1|65536|4294967295|18446744073709551615|1e308|nan|start|end|previous|faster|split|\
    asm|regs|next|(0,0,0)/0|(15,0,0)[232]|[4072]|(4294967295,4294967295,4294967295)/255|workgroup|queue|state|stack|\
    i|out|in[i]@256|0xffffffffffffffff|local#0|f32|u8 3x5|f64 0x0|v0|s[0:1]|exec|漢字 é|\u{1b}[2J|\"|(|";

/// `WAVEBREAK_SEEDS=N` tries N seeds, and `WAVEBREAK_RECORDINGS` names another folder.
#[test]
fn no_input_at_any_size_causes_a_panic() {
    let seeds = std::env::var("WAVEBREAK_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    let shipped = Path::new(env!("CARGO_MANIFEST_DIR")).join("samples/recordings");
    let folder = std::env::var_os("WAVEBREAK_RECORDINGS").map_or(shipped, PathBuf::from);
    let recordings = folder.read_dir().unwrap().map(|file| file.unwrap().path()).sorted().collect_vec();
    assert!(!recordings.is_empty());
    let cases = (0..seeds).cartesian_product(&recordings).zip(0..);
    let failed = cases.filter(|&((_, path), seed)| catch_unwind(|| mash(path, seed)).is_err()).collect_vec();
    assert!(failed.is_empty(), "{failed:?}");
}

fn mash(recording: &Path, seed: u64) {
    let mut random = Rng::with_seed(seed);
    let player = Player::open(std::fs::read(recording).unwrap()).unwrap();
    let highlight = player.first_stop_of_interest();
    let config = Config { ascii: seed % 4 == 3, ..Config::default() };
    let settings = Settings { config, depth: ColourDepth::of(false, "xterm", ""), themes: None };
    let mut app = App::new(Engine::replaying(player), settings).unwrap();
    for &pane in PaneId::ALL {
        app.engine.seek(highlight).unwrap();
        app.overlay = None;
        // At a stop, the first frame brings the code or the fault to the front.
        draw(&mut app, Size::new(80, 24));
        let mut size = any_size(&mut random);
        for _ in 0..EVENTS_PER_PANE {
            match random.u8(..20) {
                0..5 => size = any_size(&mut random),
                5..7 => app.show(pane),
                7..12 => app.handle(any_mouse(&mut random, size)),
                12 => app.engine.tick(Duration::from_millis(random.u64(..2000))),
                _ => act(&mut app, &mut random, pane),
            }
            // Events can arrive faster than frames are drawn.
            if random.u8(..6) > 0 {
                draw(&mut app, size);
            }
        }
    }
}

fn draw(app: &mut App, size: Size) {
    let mut screen = Buffer::empty(Rect::new(0, 0, size.width, size.height));
    app.update_and_draw(&mut screen);
    assert!(screen.content.iter().all(|cell| !cell.symbol().contains(char::is_control)), "{screen:?}");
}

fn any_size(random: &mut Rng) -> Size {
    match random.u8(..12) {
        0..2 => Size::new(random.u16(..5), random.u16(..5)),
        2..4 => Size::new(random.u16(..16), random.u16(..50)),
        4..6 => Size::new(random.u16(..140), random.u16(..14)),
        6..8 => Size::new(random.u16(..50), random.u16(..30)),
        8 if random.bool() => Size::new(MAX_SCREEN.width, random.u16(..12)),
        8 => Size::new(random.u16(..24), MAX_SCREEN.height),
        9 => Size::new(80, 24),
        _ => Size::new(random.u16(98..130), random.u16(26..40)),
    }
}

fn any_mouse(random: &mut Rng, size: Size) -> Event {
    use MouseEventKind::*;
    let left = MouseButton::Left;
    let kind = random.choice([Down(left), Down(left), Down(left), Drag(left), Up(left), ScrollUp, ScrollDown]).unwrap();
    // The terminal may have grown since the last frame.
    let mut within = |length: u16| if random.u8(..16) == 0 { random.u16(..) } else { random.u16(..=length) };
    Event::Mouse(MouseEvent {
        kind,
        column: within(size.width),
        row: within(size.height),
        modifiers: KeyModifiers::NONE,
    })
}

/// Half of the time it is one of the pane's own actions, or a move of its cursor.
fn act(app: &mut App, random: &mut Rng, pane: PaneId) {
    let is_own = random.bool();
    let groups = actions::groups().filter(|group| {
        !is_own || group.pane == Some(pane) || group.actions.iter().any(|action| action.name == "cursor-up")
    });
    let action = random.choice(groups.flat_map(|group| group.actions).collect_vec()).unwrap();
    let argument = random.choice(ARGUMENTS.split('|').collect_vec()).unwrap();
    let key = random.choice(action.bindings().collect_vec()).map(|(key, _)| parse_key(key).unwrap().into());
    match (random.u8(..10), key) {
        (0, _) => app.handle(Event::Paste(argument.into())),
        (1, _) => app.handle(Event::Key(random.choice([KeyCode::Esc, KeyCode::Enter, KeyCode::Tab]).unwrap().into())),
        (2..8, Some(key)) => app.handle(Event::Key(key)),
        _ if action.argument.is_empty() => _ = app.perform(action.name),
        _ => _ = app.perform(&format!("{} {argument}", action.name)),
    }
}
