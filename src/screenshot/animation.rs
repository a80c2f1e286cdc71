//! Animated PNG. Its header counts the frames, so changed cells are kept and painted at the end.

use std::io::BufWriter;
use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use ratatui::buffer::{Buffer, Cell};
use ratatui::layout::Size;

use super::box_drawing::PixelRect;
use super::cells::{self, ScreenCell, blank};
use super::raster::Canvas;
use crate::output::Draft;

/// Browsers stretch a very short frame to 100 ms, so changes this close share a frame.
const MIN_FRAME: Duration = Duration::from_millis(20);

pub(super) struct Animation {
    file: Draft,
    first_size: Size,
    steps: Vec<ChangedCells>,
}

struct ChangedCells {
    at: Duration,
    size: Size,
    changes: Vec<(u16, u16, Cell)>,
}

impl Animation {
    pub fn new(file: Draft, first_size: Size) -> Animation {
        Animation { file, first_size, steps: Vec::new() }
    }

    pub fn frame(&mut self, at: Duration, size: Size, changes: &[(u16, u16, &Cell)]) {
        let changes = changes.iter().map(|&(x, y, cell)| (x, y, cell.clone())).collect();
        self.steps.push(ChangedCells { at, size, changes });
    }

    pub fn finish(mut self, end: Duration) -> Result<()> {
        if self.steps.is_empty() {
            self.frame(Duration::ZERO, self.first_size, &[]);
        }
        let tick = |step: &ChangedCells| step.at.as_millis() / MIN_FRAME.as_millis();
        let frames = self.steps.chunk_by(|a, b| tick(a) == tick(b)).collect_vec();
        let ends = frames[1..].iter().map(|steps| steps[0].at).chain([end]);
        let largest = self.steps.iter().fold(Size::ZERO, |most, ChangedCells { size, .. }| {
            Size::new(most.width.max(size.width), most.height.max(size.height))
        });

        let mut canvas = Canvas::new(largest, [0; 3])?;
        let mut output = BufWriter::new(self.file);
        let mut encoder = canvas.encoder(&mut output, png::ColorType::Rgba);
        encoder.set_animated(u32::try_from(frames.len())?, 0)?;
        encoder.set_blend_op(png::BlendOp::Over)?;
        let mut writer = encoder.write_header()?;
        let mut screen = blank(self.first_size);
        let mut painted = None;
        for (steps, end) in frames.iter().zip(ends) {
            steps.iter().for_each(|step| step.apply(&mut screen));
            let patches = repaint(&mut canvas, painted.as_ref(), &screen);
            let (bounds, pixels) = overlay(&canvas, &patches);
            let (count, per_second) = delay(end - steps[0].at);
            writer.set_frame_delay(count, per_second)?;
            writer.reset_frame_position()?;
            writer.set_frame_dimension(bounds.width, bounds.height)?;
            writer.set_frame_position(bounds.x, bounds.y)?;
            writer.write_image_data(pixels.as_flattened())?;
            painted = Some(screen.clone());
        }
        writer.finish()?;
        Ok(output.into_inner().map_err(|error| error.into_error())?.finish()?)
    }
}

impl ChangedCells {
    fn apply(&self, screen: &mut Buffer) {
        if screen.area.as_size() != self.size {
            *screen = blank(self.size);
        }
        for (x, y, cell) in &self.changes {
            screen[(*x, *y)].clone_from(cell);
        }
    }
}

/// Brings the canvas from `painted` to `screen`, and returns the parts that changed.
fn repaint(canvas: &mut Canvas, painted: Option<&Buffer>, screen: &Buffer) -> Vec<PixelRect> {
    let page_colour = cells::background(screen);
    let Some(painted) = painted.filter(|old| old.area == screen.area && cells::background(old) == page_colour) else {
        canvas.fill(canvas.whole(), page_colour);
        cells::cells(screen).for_each(|screen_cell| canvas.paint(&screen_cell));
        return vec![canvas.whole()];
    };
    let place = |screen_cell: &ScreenCell| (screen_cell.y, screen_cell.x);
    let pairs = cells::cells(painted).merge_join_by(cells::cells(screen), |a, b| place(a).cmp(&place(b)));
    let changed = pairs.map(|pair| pair.left_and_right()).filter_map(|(old, new)| new.filter(|_| old != new));
    changed
        .map(|screen_cell| {
            canvas.paint(&screen_cell);
            PixelRect::of(&screen_cell)
        })
        .collect()
}

/// The smallest rectangle around the patches, and its pixels, transparent outside them.
fn overlay(canvas: &Canvas, patches: &[PixelRect]) -> (PixelRect, Vec<[u8; 4]>) {
    let x = patches.iter().map(|patch| patch.x).min().unwrap_or(0);
    let y = patches.iter().map(|patch| patch.y).min().unwrap_or(0);
    let width = patches.iter().map(|patch| patch.x + patch.width - x).max().unwrap_or(1);
    let height = patches.iter().map(|patch| patch.y + patch.height - y).max().unwrap_or(1);
    let mut pixels = vec![[0; 4]; (width * height) as usize];
    for &patch in patches {
        for (row, colours) in (patch.y - y..).zip(canvas.rows(patch)) {
            let start = (row * width + patch.x - x) as usize;
            for (pixel, &[r, g, b]) in pixels[start..].iter_mut().zip(colours) {
                *pixel = [r, g, b, u8::MAX];
            }
        }
    }
    (PixelRect { x, y, width, height }, pixels)
}

/// A frame's time as a fraction of a second, whose parts have sixteen bits.
fn delay(time: Duration) -> (u16, u16) {
    match u16::try_from(time.max(MIN_FRAME).as_millis()) {
        Ok(milliseconds) => (milliseconds, 1000),
        Err(_) => (u16::try_from(time.as_secs()).unwrap_or(u16::MAX), 1),
    }
}
