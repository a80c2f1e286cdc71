//! Finds a wave and lane by workgroup, work-item, global index or thread number.

use super::{Lookup, Thread};
use crate::journal::Focus;
use crate::protocol::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Destination {
    Thread(ThreadId),
    Wave(Position),
    Workgroup(Dim3),
    WorkItem { workgroup: Dim3, item: Dim3 },
    Global(Dim3),
}

impl Destination {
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
        let target = lookup.target;
        if let Self::Thread(id) = self {
            lookup.placed().or_else(|lack| if lack == Lack::Pending { Err(lack) } else { Ok(()) })?;
            return target
                .threads
                .get(id)
                .map(|thread| target.focus_on(thread))
                .ok_or(Lack::because(format!("there is no thread {id}")));
        }
        lookup.placed()?;
        let own = target.focused_thread().and_then(Thread::wave).and_then(|wave| wave.dispatch);
        let distance = |thread: &&Thread| {
            (thread.wave().map(|wave| wave.dispatch) != Some(own), thread.inferior != target.focus.inferior)
        };
        let waves = || target.threads.iter().filter(|thread| thread.wave().is_some());
        let nearest = waves().min_by_key(distance).ok_or(Lack::because("no wave is on the GPU"))?;
        let dispatch = match lookup.devices() {
            Err(Lack::Pending) => return Err(Lack::Pending),
            devices => devices.and_then(|devices| {
                devices
                    .dispatch(nearest.wave().and_then(|wave| wave.dispatch))
                    .ok_or(Lack::because("the dispatch is unknown"))
            }),
        };
        let block_index = |position: Position| {
            dispatch.as_ref().map_or(position.workgroup, |dispatch| dispatch.block_index(position))
        };

        let (workgroup, wave, lane) = match self {
            Self::Wave(position) => (block_index(position), Some(position.wave), None),
            Self::WorkItem { workgroup, item } => work_item(lookup, dispatch.clone()?, nearest, workgroup, item)?,
            Self::Global(index) => {
                let size = dispatch.clone()?.workgroup.zip(index, |size, _| size.max(1));
                work_item(
                    lookup,
                    dispatch.clone()?,
                    nearest,
                    index.zip(size, |index, size| index / size),
                    index.zip(size, |index, size| index % size),
                )?
            }
            Self::Workgroup(workgroup) => (workgroup, None, None),
            Self::Thread(_) => unreachable!("threads were handled above"),
        };
        let fits = |thread: &&Thread| {
            let is_near = lane.is_none() || distance(thread) == distance(&nearest);
            is_near
                && thread
                    .wave()
                    .and_then(|id| id.position)
                    .is_some_and(|at| block_index(at) == workgroup && wave.is_none_or(|wave| wave == at.wave))
        };
        let found =
            waves().filter(fits).min_by_key(|thread| (distance(thread), thread.wave().and_then(|wave| wave.position)));
        let focus = target.focus_on(found.ok_or_else(|| absence(dispatch.ok(), workgroup, wave))?);
        Ok(Focus { lane: lane.or(focus.lane), ..focus })
    }
}

fn work_item(
    lookup: &Lookup,
    dispatch: &Dispatch,
    example: &Thread,
    workgroup: Dim3,
    item: Dim3,
) -> Fact<(Dim3, Option<u8>, Option<Lane>)> {
    let size = dispatch.size_of(workgroup);
    if !dispatch.workgroups().holds(workgroup) {
        return Err(absence(Some(dispatch), workgroup, None));
    }
    if !size.holds(item) {
        return Err(Lack::because(format!(
            "there is no work-item {item} in workgroup {workgroup}, whose size is {size}"
        )));
    }
    let thread = lookup.target.focused_thread().filter(|thread| thread.is_wave()).unwrap_or(example).id;
    let wave_size = u64::from(lookup.get(ExecMask { thread })?.wave_size);
    let flat = size.flatten(item);
    Ok((workgroup, Some((flat / wave_size) as u8), Some((flat % wave_size) as Lane)))
}

fn absence(dispatch: Option<&Dispatch>, workgroup: Dim3, wave: Option<u8>) -> Lack {
    let name = wave.map_or(format!("workgroup {workgroup}"), |wave| format!("wave {workgroup}/{wave}"));
    Lack::because(match dispatch.map(Dispatch::workgroups) {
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
        assert_eq!(Destination::parse("Thread 9"), Some(Destination::Thread(ThreadId(9))));
        assert_eq!(Destination::parse("(15, 0, 0)/3"), Some(Destination::Wave("15/3".parse().unwrap())));
        assert_eq!(Destination::parse("(15)"), Some(Destination::Workgroup(x(15))));
        assert_eq!(Destination::parse("(15,0,0)[232]"), Some(Destination::WorkItem { workgroup: x(15), item: x(232) }));
        assert_eq!(Destination::parse("global 4072"), Destination::parse("[4072,0,0]"));
        assert_eq!(Destination::parse("(1,2,3,4)"), None);
    }
}
