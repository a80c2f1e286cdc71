//! Which waves belong together.

use super::Thread;
use crate::protocol::{Dim3, InferiorId};

/// Equal for the waves of one workgroup, and for no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Workgroup {
    inferior: InferiorId,
    dispatch: u32,
    cluster: Option<Dim3>,
    /// As the waves' names spell it.
    pub position: Dim3,
}

impl Thread {
    /// Unknown for a wave that began before an attach.
    pub fn workgroup(&self) -> Option<Workgroup> {
        let wave = self.wave()?;
        let (dispatch, at) = wave.dispatch.zip(wave.position)?;
        Some(Workgroup { inferior: self.inferior, dispatch, cluster: at.cluster, position: at.workgroup })
    }

    /// Where the dispatches are unknown, the waves of one queue count as one dispatch.
    pub fn shares_dispatch_with(&self, other: &Self) -> bool {
        let dispatch = |thread: &Self| thread.wave().map(|wave| (wave.queue, wave.dispatch));
        self.inferior == other.inferior && dispatch(self) == dispatch(other)
    }
}
