//! Lists what one debugger's run could not observe.

use itertools::Itertools;

use super::Target;
use crate::journal::Unseen;
use crate::protocol::Warning;

impl Target {
    pub fn unseen(&self) -> Vec<Unseen> {
        let reason = if self.core_lacks_gpu_state() { Unseen::GpuStateNotInCore } else { Unseen::Gpu };
        let lacks_ids =
            |class: &super::wave_groups::WaveClass| class.example.wave().is_some_and(|id| id.position.is_none());
        let ids = self.threads.wave_groups().classes.iter().any(lacks_ids).then_some(Unseen::WaveIds);
        let gpu = self.cannot_see_gpu().then_some(reason);
        let lacked_probe = self.inferiors.values().any(|inferior| inferior.lacked_probe);
        let probe = (lacked_probe && !self.tracks_allocations).then_some(Unseen::NoProbe);
        let noted = self.noted_unseen.iter().filter(|it| self.has_forked || !matches!(it, Unseen::Children { .. }));
        let unread = self.inferiors.values().flat_map(|inferior| inferior.unread_code_objects());
        let files = unread.filter_map(|uri| uri.strip_prefix("file://")?.split('#').next()).unique();
        let unread = files.map(|file| Unseen::CodeObjectUnread(file.into()));
        gpu.or(probe)
            .into_iter()
            .chain(ids)
            .chain(unread)
            .chain(noted.cloned())
            .chain(self.breakpoint_problems())
            .collect()
    }

    /// Whether the program may have waves on a GPU that this debugger would not show.
    pub fn cannot_see_gpu(&self) -> bool {
        // One GPU that is not supported, such as an integrated one, may stand beside one that is.
        let lacks_code = self.uses_gpu_runtime() && !self.inferiors.values().any(|inferior| inferior.has_had_gpu_code);
        let was_switched_off = self.warnings.iter().any(|warning| match warning {
            Warning::GpuDebuggingOff(_) => !self.inferiors.values().any(|inferior| inferior.has_gpu_code()),
            Warning::GpuUnsupported(_) => lacks_code,
            _ => false,
        });
        was_switched_off || (!self.capabilities().gpu && self.uses_gpu_runtime()) || self.core_lacks_gpu_state()
    }

    pub fn core_lacks_gpu_state(&self) -> bool {
        self.origin == super::ProcessOrigin::Core
            && self.capabilities().gpu
            && self.uses_gpu_runtime()
            && !self.inferiors.values().any(|inferior| inferior.has_gpu_code())
    }

    pub(super) fn uses_gpu_runtime(&self) -> bool {
        self.inferiors.values().any(|inferior| inferior.uses_gpu_runtime)
    }

    /// A new run is a new job.
    pub(super) fn forget_children(&mut self) {
        self.has_forked = false;
        self.noted_unseen.retain(|unseen| {
            !matches!(unseen, Unseen::Process { .. } | Unseen::LeftRunning { .. } | Unseen::NotSampled(_))
        });
    }

    pub(super) fn note_unseen(&mut self, unseen: &Unseen) {
        if !self.noted_unseen.contains(unseen) {
            self.noted_unseen.push(unseen.clone());
        }
    }
}

/// Every language's route to an AMD GPU loads one of these.
pub fn is_gpu_runtime(library: &str) -> bool {
    let name = library.rsplit('/').next().unwrap_or(library);
    ["libamdhip64", "libhsa-runtime64"].iter().any(|runtime| name.starts_with(runtime))
}
