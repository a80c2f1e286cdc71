//! Lays a dispatch's workgroups out in cells, and decides what each cell shows.

use itertools::Itertools;
use ratatui::layout::Size;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::protocol::*;
use crate::session::{Target, Thread};
use crate::theme::Role;

/// For places, the most crowded first. The rest share the last.
const PLACE_MARKS: [(&str, Role); 6] = [
    ("■", Role::WaveStopped),
    ("●", Role::WaveBarrier),
    ("◆", Role::Accent),
    ("▲", Role::Success),
    ("▼", Role::Function),
    ("○", Role::Text),
];

pub struct GridMap {
    pub shape: GridShape,
    pub cells: Vec<Option<GridCell>>,
    /// The most important first.
    pub legend: Vec<Mark>,
    pub resident: usize,
}

#[derive(Clone, Copy)]
pub struct GridCell {
    /// The most important of its waves, and that wave's index in the legend.
    pub thread: ThreadId,
    pub mark: usize,
    pub waves: usize,
}

pub struct Mark {
    pub glyph: &'static str,
    pub role: Role,
    pub label: String,
    pub waves: usize,
}

/// A flat grid is wrapped into rows; any other has a row for each y and z. A cell may stand for a block of workgroups.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GridShape {
    pub workgroups: Dim3,
    pub columns: usize,
    pub rows: usize,
    pub cell_width: u16,
    /// The workgroups in a row, and in a cell across and down.
    width: u64,
    across: u64,
    down: u64,
}

impl GridShape {
    pub fn new(workgroups: Dim3, room: Size) -> Self {
        let (count, room_rows) = (workgroups.volume().max(1), u64::from(room.height.max(1)));
        let fit = |cell_width: u16| {
            let room_columns = u64::from((room.width / cell_width).max(1));
            let (width, across, down) = if count == u64::from(workgroups.x) {
                let columns = 1 << room_columns.ilog2();
                let across = count.div_ceil(columns * room_rows).next_power_of_two();
                ((columns * across).min(count), across, 1)
            } else {
                let width = u64::from(workgroups.x.max(1));
                (width, width.div_ceil(room_columns), count.div_ceil(width).div_ceil(room_rows))
            };
            let (columns, rows) = (width.div_ceil(across) as usize, count.div_ceil(width).div_ceil(down) as usize);
            Self { workgroups, columns, rows, cell_width, width, across, down }
        };
        Some(fit(2)).filter(|wide| wide.across == 1).unwrap_or_else(|| fit(1))
    }

    pub fn cell_of(&self, workgroup: Dim3) -> Option<usize> {
        let index = self.workgroups.holds(workgroup).then(|| self.workgroups.flatten(workgroup))?;
        Some((index / self.width / self.down) as usize * self.columns + (index % self.width / self.across) as usize)
    }

    /// `None` past the end of the grid.
    pub fn first_in(&self, cell: usize) -> Option<Dim3> {
        let (row, column) = ((cell / self.columns) as u64, (cell % self.columns) as u64);
        let index = row.checked_mul(self.down)?.checked_mul(self.width)?.checked_add(column * self.across)?;
        (index < self.workgroups.volume()).then(|| self.workgroups.unflatten(index))
    }

    pub fn per_cell(&self) -> u64 {
        self.across.saturating_mul(self.down)
    }
}

pub fn block_of(thread: &Thread, dispatch: Option<&Dispatch>) -> Option<Dim3> {
    let position = thread.wave()?.position?;
    Some(dispatch.map_or(position.workgroup, |dispatch| dispatch.block_index(position)))
}

impl GridMap {
    /// Without `dispatch`, the grid is drawn as far as resident waves show it to reach.
    pub fn new(target: &Target, number: u32, dispatch: Option<&Dispatch>, by_state: bool, room: Size) -> Self {
        let waves =
            target.threads.iter().filter(|thread| thread.wave().is_some_and(|wave| wave.dispatch == Some(number)));
        let waves = waves.filter_map(|thread| Some((thread, block_of(thread, dispatch)?))).collect_vec();
        let reach = || {
            waves
                .iter()
                .fold(Dim3::default(), |all, (_, block)| all.zip(*block, |all, at| all.max(at.saturating_add(1))))
        };
        let shape = GridShape::new(dispatch.map_or_else(reach, Dispatch::workgroups), room);

        let mark = |(glyph, role), label: &str| Mark { glyph, role, label: label.into(), waves: 0 };
        let mut legend = vec![
            mark(("★", Role::Exception), "found"),
            mark(("✖", Role::WaveFaulted), "faulted"),
            mark(("▷", Role::WaveRunning), "running"),
        ];
        let mut marks = FxHashMap::default();
        if by_state {
            legend.push(mark(("●", Role::Breakpoint), "reported a breakpoint"));
            marks.extend(
                waves.iter().filter(|(thread, _)| thread.hit_lanes.is_some()).map(|(thread, _)| (thread.id, 3)),
            );
        } else {
            let places = target
                .threads
                .wave_groups()
                .groups
                .iter()
                .filter(|group| group.dispatch == Some(number) && !group.faulted);
            let places = places.collect_vec();
            let others = places.len().saturating_sub(PLACE_MARKS.len() - 1);
            for (index, place) in places.iter().enumerate() {
                if index == 0 || index >= others {
                    let label = if index == 0 && others > 1 {
                        format!("{others} other places")
                    } else {
                        place.frame.place().to_string()
                    };
                    legend.push(mark(PLACE_MARKS[(places.len() - 1 - index).min(PLACE_MARKS.len() - 1)], &label));
                }
                marks.extend(place.threads.iter().map(|&thread| (thread, legend.len() - 1)));
            }
        }
        legend.push(mark(("■", Role::WaveStopped), "stopped"));
        let hits = target.fresh_search().into_iter().flat_map(|search| &search.covered.hits);
        let found: FxHashSet<_> = hits.map(|hit| hit.thread).collect();

        let mut cells: Vec<Option<GridCell>> = vec![None; shape.columns * shape.rows];
        for (thread, block) in &waves {
            let mark = match () {
                _ if found.contains(&thread.id) => 0,
                _ if thread.fault.is_some() => 1,
                _ if thread.running => 2,
                _ => marks.get(&thread.id).copied().unwrap_or(legend.len() - 1),
            };
            legend[mark].waves += 1;
            if let Some(cell) = shape.cell_of(*block).and_then(|cell| cells.get_mut(cell)) {
                let best =
                    cell.filter(|cell| cell.mark <= mark).unwrap_or(GridCell { thread: thread.id, mark, waves: 0 });
                *cell = Some(GridCell { waves: cell.map_or(0, |cell| cell.waves) + 1, ..best });
            }
        }
        Self { shape, cells, legend, resident: waves.iter().map(|(_, block)| block).collect::<FxHashSet<_>>().len() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn every_workgroup_has_a_cell_in_view(
            x in prop_oneof![1..200u32, 1..u32::MAX], y in prop_oneof![Just(1), 1..65536u32], z in 1..3u32,
            (width, height) in (1..200u16, 1..50u16), index in any::<u64>(),
        ) {
            let workgroups = Dim3 { x, y, z };
            let shape = GridShape::new(workgroups, Size::new(width, height));
            prop_assert!(shape.columns <= usize::from(width) && shape.rows <= usize::from(height));
            let cell = shape.cell_of(workgroups.unflatten(index % workgroups.volume())).unwrap();
            prop_assert!(cell < shape.columns * shape.rows);
            prop_assert_eq!(shape.cell_of(shape.first_in(cell).unwrap()), Some(cell));
        }
    }
}
