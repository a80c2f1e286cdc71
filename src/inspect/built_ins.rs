//! HIP's `threadIdx` and its kin, from a wave's name and its dispatch. ROCgdb has them only from ROCm 7.11.

use crate::protocol::*;
use crate::session::Lookup;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Vector {
    ThreadIdx,
    BlockIdx,
    BlockDim,
    GridDim,
}

/// One axis of a vector, such as `threadIdx.x`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BuiltIn {
    pub vector: Vector,
    /// 0 is `x`.
    pub axis: usize,
}

/// Where a wave is in its dispatch.
#[derive(Clone)]
pub struct WaveInGrid {
    dispatch: Dispatch,
    position: Position,
}

impl Vector {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "threadIdx" => Self::ThreadIdx,
            "blockIdx" => Self::BlockIdx,
            "blockDim" => Self::BlockDim,
            "gridDim" => Self::GridDim,
            _ => return None,
        })
    }
}

impl BuiltIn {
    pub fn named(vector: &str, axis: &str) -> Option<Self> {
        Some(Self { vector: Vector::named(vector)?, axis: ["x", "y", "z"].iter().position(|&name| name == axis)? })
    }

    pub fn is_never_zero(self) -> bool {
        matches!(self.vector, Vector::BlockDim | Vector::GridDim)
    }

    fn of(self, vector: Dim3) -> u32 {
        [vector.x, vector.y, vector.z][self.axis]
    }
}

impl WaveInGrid {
    /// `None` on a host thread, or where the dispatch is not known.
    pub fn of(lookup: &Lookup, thread: ThreadId) -> Fact<Option<Self>> {
        let thread = lookup.thread(thread)?;
        if !thread.is_wave() || !lookup.target.capabilities().topology {
            return Ok(None);
        }
        let devices = lookup.devices()?;
        let known = thread.wave().and_then(|wave| wave.position.zip(devices.dispatch(wave.dispatch)));
        Ok(known.map(|(position, dispatch)| Self { dispatch: dispatch.clone(), position }))
    }

    pub fn value(&self, built_in: BuiltIn, lane: Lane, wave_size: u32) -> u32 {
        built_in.of(match built_in.vector {
            Vector::ThreadIdx => self.dispatch.work_item(self.position, lane, wave_size).unwrap_or_default(),
            Vector::BlockIdx => self.dispatch.block_index(self.position),
            Vector::BlockDim => self.dispatch.workgroup,
            Vector::GridDim => self.dispatch.workgroups(),
        })
    }

    /// The same as an expression for GDB, which is valid in every lane.
    pub fn expression(&self, built_in: BuiltIn) -> String {
        if built_in.vector != Vector::ThreadIdx {
            return format!("{}u", self.value(built_in, 0, 0));
        }
        let size = self.dispatch.size_of(self.dispatch.block_index(self.position));
        let stride = built_in.of(Dim3 { x: 1, y: size.x, z: size.x.saturating_mul(size.y) });
        format!("((unsigned)(({}*8*sizeof($exec)+$_lane)/{stride}%{}))", self.position.wave, built_in.of(size))
    }
}
