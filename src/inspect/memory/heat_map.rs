//! A matrix in memory, reduced to as many blocks as a pane has cells, with its extremes and its NaNs.

use std::ops::Range;
use std::sync::Arc;

use super::pages::{Pages, page_start};
use super::region::Region;
use crate::inspect::lanes::scalar::{self, Scalar};
use crate::protocol::*;

/// The most that one map reads. A larger matrix is mapped one window at a time.
const MAX_BYTES: u64 = 1 << 20;
const TILE_COLUMNS: u64 = 1024;
/// Memory with no shape is mapped in rows of a wave's width.
const USUAL_COLUMNS: u64 = 64;

/// The part of a matrix that one map covers.
#[derive(Clone, Debug, PartialEq)]
pub struct MatrixWindow {
    pub region: Region,
    /// Of the whole matrix.
    pub width: u64,
    pub rows: Range<u64>,
    pub columns: Range<u64>,
}

#[derive(Debug, Default)]
pub struct HeatMap {
    /// The rows and columns of the matrix in one block.
    pub block: (u64, u64),
    pub blocks: Vec<Vec<HeatBlock>>,
    /// The least and the greatest finite value.
    pub extremes: Option<(Scalar, Scalar)>,
    pub nans: u64,
    pub infinities: u64,
    pub unreadable: u64,
    /// The first NaN or infinity.
    pub first_odd: Option<u64>,
}

/// A block shows its most notable element.
#[derive(Clone, Copy, Debug)]
pub struct HeatBlock {
    pub heat: Heat,
    pub index: u64,
}

/// From the least notable to the most.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Heat {
    Outside,
    Value(f64),
    Unreadable,
    Infinite,
    NotANumber,
}

impl MatrixWindow {
    /// The window that holds this element.
    pub fn around(region: Region, index: u64) -> Self {
        let width = region.columns.unwrap_or(USUAL_COLUMNS.min(region.len()));
        let (height, most) = (region.len().div_ceil(width), MAX_BYTES / region.element.bytes);
        let columns = if region.len() <= most { width } else { width.min(TILE_COLUMNS) };
        let rows = match region.count {
            None => USUAL_COLUMNS.min(most / columns),
            // Each row of a wide matrix costs a page or two of its own.
            Some(_) if columns < width => (most / columns).min(MAX_BYTES / MEMORY_PAGE),
            Some(_) => most.div_ceil(columns),
        };
        let span = |at: u64, size: u64, end: u64| at / size * size..(at / size * size + size).min(end);
        Self { region, width, rows: span(index / width, rows, height), columns: span(index % width, columns, width) }
    }

    pub fn is_whole(&self) -> bool {
        self.columns == (0..self.width) && self.rows == (0..self.region.len().div_ceil(self.width))
    }

    /// Asks for every page. Gives them all, and whether any is stale.
    pub fn pages(&self, pages: &mut Pages) -> Fact<(Vec<Arc<Readable>>, bool)> {
        let mut starts: Vec<Pointer> = Vec::new();
        // Whole rows follow one another, and a matrix can have a million of them.
        let runs: Vec<_> = if self.columns == (0..self.width) {
            std::iter::once(self.row(self.rows.start).start..self.row(self.rows.end - 1).end).collect()
        } else {
            self.rows.clone().map(|row| self.row(row)).collect()
        };
        for run in runs.into_iter().filter(|run| !run.is_empty()) {
            let first = self.region.pointer(run.start);
            let bytes = first.address.0 % MEMORY_PAGE + (run.end - run.start) * self.region.element.bytes;
            starts.extend((0..bytes.div_ceil(MEMORY_PAGE)).map(|page| page_start(first).plus(page * MEMORY_PAGE)));
        }
        let read: Vec<_> = starts.into_iter().map(|start| pages.page(start)).collect();
        let read = read.into_iter().collect::<Fact<Vec<_>>>()?;
        Ok((read.iter().map(|page| page.now.clone()).collect(), read.iter().any(|page| page.stale)))
    }

    /// Reduces the window to at most this many rows and columns of blocks.
    pub fn map(&self, pages: &mut Pages, most_rows: u64, most_columns: u64) -> Fact<HeatMap> {
        let (rows, columns) = (self.rows.end - self.rows.start, self.columns.end - self.columns.start);
        let block = (rows.div_ceil(most_rows.max(1)), columns.div_ceil(most_columns.max(1)));
        let empty = vec![HeatBlock { heat: Heat::Outside, index: 0 }; columns.div_ceil(block.1) as usize];
        let mut map = HeatMap { block, blocks: vec![empty; rows.div_ceil(block.0) as usize], ..HeatMap::default() };
        let mut extremes: Option<[(f64, u64); 2]> = None;
        let element = self.region.element;
        for row in self.rows.clone() {
            let blocks = &mut map.blocks[((row - self.rows.start) / block.0) as usize];
            for (column, index) in (0..).zip(self.row(row)) {
                let bits = pages.cell(self.region.pointer(index), element.bytes)?.bits;
                let heat = bits.map_or(Heat::Unreadable, |bits| Heat::of(&element.value(bits)));
                match (heat, bits) {
                    (Heat::Value(value), Some(bits)) => {
                        let [least, most] = extremes.get_or_insert([(value, bits); 2]);
                        // Large integers can round to one `f64`.
                        let order = |(other, other_bits): (f64, u64)| match value == other && bits != other_bits {
                            true => element.value(bits).order(&element.value(other_bits)),
                            false => value.total_cmp(&other),
                        };
                        if order(*least).is_lt() {
                            *least = (value, bits);
                        } else if order(*most).is_gt() {
                            *most = (value, bits);
                        }
                    }
                    (Heat::NotANumber, _) => map.nans += 1,
                    (Heat::Infinite, _) => map.infinities += 1,
                    _ => map.unreadable += 1,
                }
                if heat >= Heat::Infinite {
                    map.first_odd.get_or_insert(index);
                }
                let shown = &mut blocks[(column / block.1) as usize];
                if heat > shown.heat {
                    *shown = HeatBlock { heat, index };
                }
            }
        }
        map.extremes = extremes.map(|[least, most]| (element.value(least.1), element.value(most.1)));
        Ok(map)
    }

    /// The indices of one row's elements.
    fn row(&self, row: u64) -> Range<u64> {
        row * self.width + self.columns.start..(row * self.width + self.columns.end).min(self.region.len())
    }
}

impl HeatMap {
    /// From 0 for the least value to 1 for the greatest.
    pub fn fraction(&self, value: f64) -> f64 {
        match self.extremes.as_ref().and_then(|(least, most)| least.magnitude().zip(most.magnitude())) {
            Some((least, most)) if least < most => scalar::fraction(value, least, most),
            _ => 0.0,
        }
    }
}

impl Heat {
    pub fn of(value: &Scalar) -> Self {
        match value.magnitude() {
            Some(value) => Self::Value(value),
            None if *value == Scalar::Single(f32::NAN) || *value == Scalar::Double(f64::NAN) => Self::NotANumber,
            None => Self::Infinite,
        }
    }
}
