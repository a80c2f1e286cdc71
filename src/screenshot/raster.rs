//! Screens as pixels, in DejaVu Sans Mono.

use std::io::Write;
use std::ops::Range;

use ab_glyph::{Font, FontRef, point};
use anyhow::{Result, ensure};
use itertools::iproduct;
use ratatui::buffer::Buffer;
use ratatui::layout::Size;
use ratatui::style::Modifier;
use rustc_hash::FxHashMap;

use super::box_drawing::{self, CORNER_RADIUS, Corner, PixelRect, STROKE};
use super::cells::{self, BASELINE, CELL_HEIGHT, CELL_WIDTH, FONT_SIZE, ScreenCell};
use crate::theme::Rgb;

/// A picture this large takes about 170 MB to make.
const MAX_PIXELS: u64 = 40_000_000;

pub fn png(screen: &Buffer) -> Result<Vec<u8>> {
    let mut canvas = Canvas::new(screen.area.as_size(), cells::background(screen))?;
    for screen_cell in cells::cells(screen) {
        canvas.paint(&screen_cell);
    }
    let mut bytes = Vec::new();
    let mut writer = canvas.encoder(&mut bytes, png::ColorType::Rgb).write_header()?;
    writer.write_image_data(canvas.pixels.as_flattened())?;
    writer.finish()?;
    Ok(bytes)
}

pub(super) struct Canvas {
    width: u32,
    height: u32,
    pixels: Vec<Rgb>,
    letters: FxHashMap<(char, Modifier), Vec<GlyphPixel>>,
}

/// One pixel of a letter, relative to its cell.
struct GlyphPixel {
    x: i32,
    y: i32,
    opacity: u8,
}

impl Canvas {
    pub fn new(screen: Size, page_colour: Rgb) -> Result<Canvas> {
        let (width, height) = cells::picture_size(screen);
        ensure!(
            u64::from(width) * u64::from(height) <= MAX_PIXELS,
            "a {screen} screen is past the limit of {} megapixels for a PNG; use a smaller one",
            MAX_PIXELS / 1_000_000
        );
        let pixels = vec![page_colour; (width * height) as usize];
        Ok(Canvas { width, height, pixels, letters: FxHashMap::default() })
    }

    pub fn whole(&self) -> PixelRect {
        PixelRect { x: 0, y: 0, width: self.width, height: self.height }
    }

    pub fn encoder<W: Write>(&self, output: W, colour: png::ColorType) -> png::Encoder<'static, W> {
        let mut encoder = png::Encoder::new(output, self.width, self.height);
        encoder.set_color(colour);
        // Letters repeat exactly, which deflate exploits best with the pixels left as they are.
        encoder.set_filter(png::Filter::NoFilter);
        encoder
    }

    pub fn rows(&self, patch: PixelRect) -> impl Iterator<Item = &[Rgb]> {
        self.spans(patch).map(|span| &self.pixels[span])
    }

    pub fn fill(&mut self, patch: PixelRect, colour: Rgb) {
        for span in self.spans(patch) {
            self.pixels[span].fill(colour);
        }
    }

    /// Paints a tile without touching its neighbours, so that it can be repainted alone.
    pub fn paint(&mut self, screen_cell: &ScreenCell) {
        self.fill(PixelRect::of(screen_cell), screen_cell.background);
        let drawing = box_drawing::drawing(screen_cell);
        for &patch in &drawing.patches {
            self.fill(patch, drawing.colour);
        }
        if let Some(corner) = drawing.corner {
            self.paint_corner(corner, drawing.colour);
        }
        if drawing.needs_font {
            for letter in screen_cell.symbol.chars() {
                self.paint_letter(screen_cell, letter);
            }
        }
    }

    fn paint_corner(&mut self, Corner { centre, side }: Corner, colour: Rgb) {
        let reach = (CORNER_RADIUS + STROKE) as i32;
        let along =
            |centre: u32, side: i32, step: i32| centre.saturating_add_signed(if side > 0 { step } else { -1 - step });
        for (across, down) in iproduct!(0..reach, 0..reach) {
            let distance = ((across as f32 + 0.5).powi(2) + (down as f32 + 0.5).powi(2)).sqrt();
            let cover = (STROKE + 1) as f32 / 2.0 - (distance - CORNER_RADIUS as f32).abs();
            let (x, y) = (along(centre.0, side.0, across), along(centre.1, side.1, down));
            let pixel = &mut self.pixels[(y * self.width + x) as usize];
            *pixel = cells::mix(*pixel, colour, opacity(cover));
        }
    }

    fn paint_letter(&mut self, screen_cell: &ScreenCell, letter: char) {
        let glyph_pixels = self.letters.entry((letter, screen_cell.modifier));
        let indent = (screen_cell.width() - CELL_WIDTH) as i32 / 2;
        for glyph_pixel in glyph_pixels.or_insert_with(|| rasterise(letter, screen_cell.modifier)) {
            let (x, y) = ((glyph_pixel.x + indent) as u32, glyph_pixel.y as u32);
            if x < screen_cell.width() && y < CELL_HEIGHT {
                let pixel = &mut self.pixels[((screen_cell.top() + y) * self.width + screen_cell.left() + x) as usize];
                *pixel = cells::mix(*pixel, screen_cell.foreground, glyph_pixel.opacity);
            }
        }
    }

    fn spans(&self, patch: PixelRect) -> impl Iterator<Item = Range<usize>> + use<> {
        let stride = self.width;
        (patch.y..patch.y + patch.height).map(move |y| {
            let start = (y * stride + patch.x) as usize;
            start..start + patch.width as usize
        })
    }
}

fn rasterise(letter: char, modifier: Modifier) -> Vec<GlyphPixel> {
    let font = face(letter, modifier);
    let em = font.units_per_em().expect("the embedded fonts state their em");
    let scale = FONT_SIZE as f32 * font.height_unscaled() / em;
    let glyph = font.glyph_id(letter).with_scale_and_position(scale, point(0.0, BASELINE as f32));
    let mut glyph_pixels = Vec::new();
    if let Some(outline) = font.outline_glyph(glyph) {
        let origin = outline.px_bounds().min;
        outline.draw(|x, y, cover| {
            let (x, y) = (origin.x as i32 + x as i32, origin.y as i32 + y as i32);
            glyph_pixels.push(GlyphPixel { x, y, opacity: opacity(cover) });
        });
    }
    glyph_pixels.retain(|glyph_pixel| glyph_pixel.opacity > 0);
    glyph_pixels
}

/// The font's licence, as the font itself holds it.
pub fn font_licence() -> String {
    let names = ttf_parser::Face::parse(dejavu::sans_mono::regular(), 0).expect("the embedded fonts are valid").names();
    let licence =
        names.into_iter().filter(|name| name.name_id == ttf_parser::name_id::LICENSE).find_map(|name| name.to_string());
    format!("# DejaVu Sans Mono\n\n{}\n\n", licence.unwrap_or_default())
}

fn face(letter: char, modifier: Modifier) -> FontRef<'static> {
    let bytes = if modifier.contains(Modifier::BOLD) {
        dejavu::sans_mono::bold()
    } else if modifier.contains(Modifier::ITALIC) && letter.is_alphanumeric() {
        // The oblique face lacks many symbols.
        dejavu::sans_mono::oblique()
    } else {
        dejavu::sans_mono::regular()
    };
    FontRef::try_from_slice(bytes).expect("the embedded fonts are valid")
}

/// Sixteen levels look as smooth as 256, and compress better.
fn opacity(cover: f32) -> u8 {
    (cover.clamp(0.0, 1.0) * 15.0).round() as u8 * 17
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_face_has_our_symbols() {
        for modifier in [Modifier::empty(), Modifier::BOLD, Modifier::ITALIC] {
            for symbol in "▶✖●○◌■▸▾·…␣✔⚠→←↑↓×›◆µ⁰¹²³⁴⁵⁶⁷⁸⁹\u{fffd}".chars()
            {
                assert_ne!(face(symbol, modifier).glyph_id(symbol).0, 0, "{symbol}");
            }
        }
    }
}
