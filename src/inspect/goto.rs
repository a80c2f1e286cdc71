//! Finds a wave and lane by workgroup, work-item, global index or thread number.

use crate::journal::Focus;
use crate::protocol::*;
use crate::session::{Lookup, Target, Thread};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GotoTarget {
    Thread(ThreadId),
    Wave(Position),
    Workgroup(Dim3),
    WorkItem { workgroup: Dim3, item: Dim3 },
    Global(Dim3),
}

impl GotoTarget {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        if let Ok(thread) = text.strip_prefix("thread").unwrap_or(&text).trim().parse() {
            return Some(Self::Thread(thread));
        }
        if let Some(index) = text.strip_prefix("global").or(text.starts_with('[').then_some(&text)) {
            return Dim3::parse(index, 0).map(Self::Global);
        }
        if let Some((workgroup, item)) = text.split_once('[') {
            return Some(Self::WorkItem { workgroup: Dim3::parse(workgroup, 0)?, item: Dim3::parse(item, 0)? });
        }
        text.parse()
            .map(Self::Wave)
            .ok()
            .or_else(|| Dim3::parse(text.strip_prefix("workgroup").unwrap_or(&text), 0).map(Self::Workgroup))
    }

    /// Looks in the focused wave's dispatch first, then in its inferior, then everywhere.
    pub fn find(self, lookup: &Lookup) -> Fact<Focus> {
        match self {
            Self::Thread(id) => find_thread(lookup, id),
            Self::Workgroup(workgroup) => WaveFinder::new(lookup)?.wave(workgroup, None, None),
            Self::Wave(position) => {
                let finder = WaveFinder::new(lookup)?;
                finder.wave(finder.block_index(position), Some(position.wave), None)
            }
            Self::WorkItem { workgroup, item } => WaveFinder::new(lookup)?.work_item(workgroup, item),
            Self::Global(index) => WaveFinder::new(lookup)?.global(index),
        }
    }
}

/// A running thread can be selected too, so this works without a thread list.
fn find_thread(lookup: &Lookup, id: ThreadId) -> Fact<Focus> {
    if lookup.threads_listed() == Err(Unavailable::Pending) {
        return Err(Unavailable::Pending);
    }
    let thread = lookup.target.threads.get(id).ok_or(Unavailable::because(format!("there is no thread {id}")))?;
    Ok(lookup.target.focus_on(thread))
}

struct WaveFinder<'a> {
    lookup: &'a Lookup<'a>,
    /// The wave nearest to the focus. Positions are read in the geometry of its dispatch.
    nearest: &'a Thread,
    dispatch: Fact<&'a Dispatch>,
}

impl<'a> WaveFinder<'a> {
    fn new(lookup: &'a Lookup) -> Fact<Self> {
        lookup.threads_listed()?;
        let waves = lookup.target.threads.iter().filter(|thread| thread.wave().is_some());
        let nearest = waves.min_by_key(|wave| distance(lookup.target, wave));
        let nearest = nearest.ok_or(Unavailable::because("no wave is on the GPU"))?;
        let number = nearest.wave().and_then(|wave| wave.dispatch);
        let unknown = Unavailable::because("the dispatch is unknown");
        match lookup.devices().and_then(|devices| devices.dispatch(number).ok_or(unknown)) {
            Err(Unavailable::Pending) => Err(Unavailable::Pending),
            dispatch => Ok(Self { lookup, nearest, dispatch }),
        }
    }

    fn block_index(&self, position: Position) -> Dim3 {
        self.dispatch.as_ref().map_or(position.workgroup, |dispatch| dispatch.block_index(position))
    }

    fn global(&self, index: Dim3) -> Fact<Focus> {
        let size = self.dispatch.clone()?.workgroup;
        let workgroup = index.zip(size, |index, size| index / size.max(1));
        self.work_item(workgroup, index.zip(size, |index, size| index % size.max(1)))
    }

    fn work_item(&self, workgroup: Dim3, item: Dim3) -> Fact<Focus> {
        let dispatch = self.dispatch.clone()?;
        let size = dispatch.size_of(workgroup);
        if !dispatch.workgroups().holds(workgroup) {
            return Err(absence(Some(dispatch), workgroup, None));
        }
        if !size.holds(item) {
            let message = format!("there is no work-item {item} in workgroup {workgroup}, whose size is {size}");
            return Err(Unavailable::because(message));
        }
        let thread = self.lookup.target.focused_thread().filter(|thread| thread.is_wave()).unwrap_or(self.nearest).id;
        let wave_size = u64::from(self.lookup.get(ExecMask { thread })?.wave_size);
        let flat = size.flatten(item);
        self.wave(workgroup, Some((flat / wave_size) as u8), Some((flat % wave_size) as Lane))
    }

    /// Without a number, the workgroup's first wave.
    fn wave(&self, workgroup: Dim3, number: Option<u8>, lane: Option<Lane>) -> Fact<Focus> {
        let target = self.lookup.target;
        let fits = |(wave, at): &(&Thread, Position)| {
            // A lane was worked out for one geometry, and means nothing in another.
            let has_geometry = lane.is_none() || distance(target, wave) == distance(target, self.nearest);
            has_geometry && self.block_index(*at) == workgroup && number.is_none_or(|number| number == at.wave)
        };
        let waves = target.threads.iter().filter_map(|thread| Some((thread, thread.wave()?.position?)));
        let found = waves.filter(fits).min_by_key(|&(wave, at)| (distance(target, wave), at));
        let (wave, _) = found.ok_or_else(|| absence(self.dispatch.clone().ok(), workgroup, number))?;
        let focus = target.focus_on(wave);
        Ok(Focus { lane: lane.or(focus.lane), ..focus })
    }
}

/// Least for the focused wave's dispatch, and then for its inferior.
fn distance(target: &Target, wave: &Thread) -> (bool, bool) {
    let dispatch = |thread: &Thread| thread.wave()?.dispatch;
    (dispatch(wave) != target.focused_thread().and_then(dispatch), wave.inferior != target.focus.inferior)
}

fn absence(dispatch: Option<&Dispatch>, workgroup: Dim3, wave: Option<u8>) -> Unavailable {
    let name = wave.map_or(format!("workgroup {workgroup}"), |wave| format!("wave {workgroup}/{wave}"));
    Unavailable::because(match dispatch.map(Dispatch::workgroups) {
        Some(grid) if !grid.holds(workgroup) => {
            format!("{name} is not resident: it lies outside the grid of {grid} workgroups")
        }
        _ => format!("{name} is not resident: it has ended or has not begun"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_way_of_naming_a_wave() {
        let x = |x| Dim3 { x, y: 0, z: 0 };
        assert_eq!(GotoTarget::parse("Thread 9"), Some(GotoTarget::Thread(ThreadId(9))));
        assert_eq!(GotoTarget::parse("(15, 0, 0)/3"), Some(GotoTarget::Wave("15/3".parse().unwrap())));
        assert_eq!(GotoTarget::parse("(15)"), Some(GotoTarget::Workgroup(x(15))));
        assert_eq!(GotoTarget::parse("(15,0,0)[232]"), Some(GotoTarget::WorkItem { workgroup: x(15), item: x(232) }));
        assert_eq!(GotoTarget::parse("global 4072"), GotoTarget::parse("[4072,0,0]"));
        assert_eq!(GotoTarget::parse("(1,2,3,4)"), None);
    }
}
