//! Screens in, files out, read back by a PNG decoder and a terminal emulator.

use std::io::Cursor;
use std::time::Duration;

use ratatui::layout::Rect;
use ratatui::style::{Color, Stylize};
use ratatui::text::Line;
use serde_json::{Value, json};

use super::cells::{CELL_HEIGHT, CELL_WIDTH, MARGIN};
use super::*;

struct Picture {
    width: u32,
    pixels: Vec<[u8; 3]>,
}

impl Picture {
    fn of(screen: &Buffer) -> Picture {
        let mut reader = png::Decoder::new(Cursor::new(png(screen).unwrap())).read_info().unwrap();
        let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
        let width = reader.next_frame(&mut bytes).unwrap().width;
        Picture { width, pixels: bytes.as_chunks().0.to_vec() }
    }

    /// The pixel at a distance from the corner of the first cell.
    fn at(&self, x: u32, y: u32) -> [u8; 3] {
        self.pixels[((MARGIN + y) * self.width + MARGIN + x) as usize]
    }
}

/// Screens in which a wide symbol comes, moves and goes, colours change, and the size does.
fn frame_buffers() -> [Buffer; 5] {
    let line = |text: &'static str| Line::from(text.fg(Color::Rgb(9, 99, 199)).on_red().bold());
    [
        Buffer::with_lines([line("╭─ abc ─╮"), "unchanged".into()]),
        Buffer::with_lines([line("╭─ 漢c ─╮"), "unchanged".into()]),
        Buffer::with_lines([line("╭─ a漢 ─╮"), "unchanged".into()]),
        Buffer::with_lines([line("╭─ a   ─╮").italic(), "unchanged".into()]),
        Buffer::with_lines(["small"]),
    ]
}

fn screencast(name: &str, screens: &[Buffer]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    let mut screencast = Screencast::create(&path, 9, 2).unwrap();
    for (second, screen) in (0..).zip(screens) {
        screencast.frame(Duration::from_secs(second), screen).unwrap();
        screencast.frame(Duration::from_millis(second * 1000 + 500), screen).unwrap();
    }
    screencast.finish(Duration::from_secs(100)).unwrap();
    std::fs::read(path).unwrap()
}

#[test]
fn text_has_wide_symbols_once_and_no_trailing_blanks_or_controls() {
    let mut screen = Buffer::with_lines(["漢字 e\u{301}   ", "", " x"]);
    screen[(0, 2)].set_symbol("\x1b");
    screen.area = Rect { x: 3, y: 4, ..screen.area };
    assert_eq!(text(&screen), "漢字 e\u{301}\n\n\u{fffd}x\n");
}

#[test]
fn svg_places_and_escapes_each_character() {
    let svg = svg(&Buffer::with_lines([Line::from("漢 <a>&".fg(Color::Rgb(1, 2, 3)))]));
    let word = r##"<text x="48 60 72 84" y="31" fill="#010203">&lt;a&gt;&amp;</text>"##;
    assert!(svg.contains(word), "{svg}");
}

#[test]
fn lines_and_blocks_have_no_seams() {
    let white = [255; 3];
    let screen = Buffer::with_lines(["╭──╮██", "│  │██", "╰──╯  "].map(|line| Line::from(line.white())));
    let picture = Picture::of(&screen);
    let (w, h) = (CELL_WIDTH, CELL_HEIGHT);
    let is_lit = |x, y| picture.at(x, y)[0] > 230;
    assert!((w - 1..=3 * w).all(|x| is_lit(x, h / 2) && is_lit(x, 2 * h + h / 2)));
    assert!((h - 7..2 * h + 7).all(|y| is_lit(w / 2, y) && is_lit(3 * w + w / 2, y)));
    assert!(itertools::iproduct!(4 * w..6 * w, 0..2 * h).all(|(x, y)| picture.at(x, y) == white));
    assert!(!is_lit(w / 2 - 1, h / 2 - 1), "the corner is round");
    assert!(svg(&screen).contains("M60 12h24v24h-24z"));
}

#[test]
fn default_colours_are_light_on_dark_and_can_be_reversed() {
    let picture = Picture::of(&Buffer::with_lines([Line::from(vec!["  ".into(), " ".reversed()])]));
    assert!(picture.at(0, 0)[0] < 40 && picture.at(2 * CELL_WIDTH, 0)[0] > 200);
}

#[test]
fn the_extension_chooses_the_format_at_any_size() {
    let folder = tempfile::tempdir().unwrap();
    for screen in [Buffer::default(), Buffer::with_lines(["╯"])] {
        for (name, start) in [("a.PNG", &b"\x89PNG"[..]), ("a.svg", b"<svg"), ("a.txt", text(&screen).as_bytes())] {
            save(&screen, &folder.path().join(name)).unwrap();
            assert!(std::fs::read(folder.path().join(name)).unwrap().starts_with(start));
        }
    }
    let refusal = save(&Buffer::default(), &folder.path().join("a.jpg")).unwrap_err();
    assert!(refusal.to_string().ends_with(".txt, .svg or .png"));
    assert!(Screencast::create(folder.path().join("a.gif"), 9, 2).is_err());
    let huge = png(&Buffer::empty(Rect::new(0, 0, 1000, 200))).unwrap_err();
    assert!(huge.to_string().contains("40 megapixels"), "{huge}");
}

#[test]
fn a_cast_plays_back_as_the_screens() {
    let frame_buffers = frame_buffers();
    let cast = String::from_utf8(screencast("a.cast", &frame_buffers)).unwrap();
    let lines: Vec<Value> = cast.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((&lines[0]["version"], &lines[0]["width"]), (&json!(2), &json!(9)));
    assert_eq!(cast.matches("unchanged").count(), 1);
    let times: Vec<_> = lines[1..].iter().map(|event| event[0].as_f64().unwrap()).collect();
    assert_eq!(times, [0.0, 0.0, 1.0, 2.0, 3.0, 4.0, 4.0, 100.0]);

    let cells = |count: u16| count.try_into().unwrap();
    let mut terminal = vt100::Parser::new(cells(2), cells(9), 0);
    for (second, frame_buffer) in frame_buffers.iter().enumerate() {
        for event in lines[1..].iter().filter(|event| event[0] == second as f64) {
            match (event[1].as_str().unwrap(), event[2].as_str().unwrap()) {
                ("r", "5x1") => terminal.set_size(cells(1), cells(5)),
                (_, output) => terminal.process(output.as_bytes()),
            }
        }
        assert_eq!(terminal.screen().contents() + "\n", text(frame_buffer));
        if second == 3 {
            let cell = terminal.screen().cell(0, 3).unwrap();
            let look = (cell.fgcolor(), cell.bgcolor(), cell.bold(), cell.italic());
            assert_eq!(look, (vt100::Color::Rgb(9, 99, 199), vt100::Color::Idx(1), true, true));
        }
    }
}

#[test]
fn an_animation_plays_back_as_the_screenshots() {
    let frame_buffers = frame_buffers();
    let mut reader = png::Decoder::new(Cursor::new(screencast("a.png", &frame_buffers))).read_info().unwrap();
    let (width, height) = reader.info().size();
    let mut shown = vec![[0; 3]; (width * height) as usize];
    let mut frames = Vec::new();
    for frame_buffer in &frame_buffers {
        let mut bytes = vec![0; shown.len() * 4];
        reader.next_frame(&mut bytes).unwrap();
        let frame = *reader.info().frame_control().unwrap();
        let places = itertools::iproduct!(0..frame.height, 0..frame.width);
        for ((y, x), &[r, g, b, opacity]) in places.zip(bytes.as_chunks().0) {
            if opacity > 0 {
                shown[((frame.y_offset + y) * width + frame.x_offset + x) as usize] = [r, g, b];
            }
        }
        let still = Picture::of(frame_buffer);
        let rows = shown.chunks(width as usize).zip(still.pixels.chunks(still.width as usize));
        assert!(rows.into_iter().all(|(shown, still)| shown.starts_with(still)), "{}", text(frame_buffer));
        frames.push((frame.width, frame.delay_num / frame.delay_den));
    }
    assert_eq!(frames[..2], [(width, 1), (2 * CELL_WIDTH, 1)]);
    assert_eq!(frames[4], (width, 96));
}

#[test]
fn an_animation_with_no_frames_is_still_a_picture() {
    let reader = png::Decoder::new(Cursor::new(screencast("a.png", &[]))).read_info().unwrap();
    assert_eq!(reader.info().animation_control().unwrap().num_frames, 1);
}
