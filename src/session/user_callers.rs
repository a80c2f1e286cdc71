//! The program's own lines behind waves that are in library code, such as `threadIdx.x` or `atomicAdd`.
//!
//! GDB places a wave in the innermost function at its pc. If that was inlined, one backtrace tells the program's line
//! for every wave there. If it was called, each wave may have come from another line, and needs its own.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Thread;
use crate::protocol::{Frame, InferiorId, ThreadId, library_frames};

/// Past this many, the callers of single waves are forgotten. Most are those of waves that have moved on.
const MAX_CALLED: usize = 4096;

#[derive(Clone)]
pub struct UserCaller {
    pub level: u32,
    /// It has the wave's pc as its address.
    pub frame: Arc<Frame>,
}

#[derive(Clone)]
enum LibraryCode {
    Inlined(UserCaller),
    Called,
    /// The whole kernel is the library's.
    Kernel,
}

#[derive(Clone, Default)]
pub struct UserCallers {
    by_frame: FxHashMap<(InferiorId, Arc<Frame>), LibraryCode>,
    /// Each holds for as long as the wave has not moved since that tick.
    called: FxHashMap<ThreadId, (u64, Option<UserCaller>)>,
}

impl UserCallers {
    pub fn of(&self, wave: &Thread) -> Option<&UserCaller> {
        match self.code_at(wave)? {
            LibraryCode::Inlined(caller) => Some(caller),
            _ => self.of_call(wave)?.as_ref(),
        }
    }

    /// What this wave's own backtrace said, if it is in a call to library code.
    pub(super) fn of_call(&self, wave: &Thread) -> Option<&Option<UserCaller>> {
        self.called.get(&wave.id).filter(|(tick, _)| *tick == wave.moved_at).map(|(_, caller)| caller)
    }

    /// Whether no wave's backtrace has told yet how the library code at this wave's pc was reached.
    pub(super) fn lacks_place(&self, wave: &Thread) -> bool {
        let is_in_header = |frame: &Arc<Frame>| frame.on_gpu() && frame.source.is_some() && !frame.is_user_code();
        wave.frame.as_ref().is_some_and(is_in_header) && self.code_at(wave).is_none()
    }

    pub(super) fn lacks_call(&self, wave: &Thread) -> bool {
        matches!(self.code_at(wave), Some(LibraryCode::Called)) && self.of_call(wave).is_none()
    }

    pub(super) fn learn(&mut self, wave: &Thread, stack: &[Frame]) {
        let Some(innermost) = &wave.frame else { return };
        let level = library_frames(stack);
        let user = stack.get(level).filter(|_| level > 0);
        let caller = user.map(|frame| UserCaller {
            level: level as u32,
            frame: Arc::new(Frame { address: innermost.address, ..frame.clone() }),
        });
        // Inlined frames share their address with the frame that holds them.
        let is_inlined = |frame: &Frame| frame.address == innermost.address;
        let code = match caller {
            Some(caller) if user.is_some_and(is_inlined) => LibraryCode::Inlined(caller),
            None if stack.iter().all(is_inlined) => LibraryCode::Kernel,
            caller => {
                if self.called.len() >= MAX_CALLED {
                    self.called.clear();
                }
                self.called.insert(wave.id, (wave.moved_at, caller));
                LibraryCode::Called
            }
        };
        self.by_frame.insert((wave.inferior, innermost.clone()), code);
    }

    fn code_at(&self, wave: &Thread) -> Option<&LibraryCode> {
        self.by_frame.get(&(wave.inferior, wave.frame.clone()?))
    }
}
