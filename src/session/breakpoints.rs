//! Where breakpoints show in the source, which is not always where GDB has put them yet.

use super::Target;
use crate::protocol::{Breakpoint, Location, OsText};

impl Target {
    pub fn enabled_breakpoints(&self) -> usize {
        self.breakpoints.values().filter(|breakpoint| breakpoint.enabled && !breakpoint.temporary).count()
    }

    pub fn is_on_gpu(&self, location: &Location) -> bool {
        self.inferiors.values().any(|inferior| inferior.is_gpu_code(location.address))
    }

    /// Until device code loads, a line in a kernel lands on the next host line. This tells whether that may be so.
    pub fn may_move(&self, breakpoint: &Breakpoint) -> bool {
        let Some((_, requested)) = breakpoint.requested_line() else { return false };
        let is_settled = |location: &Location| {
            self.is_on_gpu(location) || location.source.as_ref().is_some_and(|source| source.line == requested)
        };
        self.capabilities().gpu
            && !breakpoint.locations.iter().any(is_settled)
            && !self.inferiors.values().any(|inferior| inferior.has_gpu_code())
    }

    /// The lines of `file` that show this breakpoint, each with whether it is really there.
    pub fn lines_of<'a>(
        &self,
        breakpoint: &'a Breakpoint,
        file: &'a OsText,
    ) -> impl Iterator<Item = (u32, bool)> + use<'a> {
        let is_tentative = breakpoint.locations.is_empty() || self.may_move(breakpoint);
        let requested = breakpoint
            .requested_line()
            .filter(|(name, _)| is_tentative && file.path().ends_with(name.trim_start_matches("./")));
        let sources = breakpoint.locations.iter().filter_map(|location| location.source.as_ref());
        let real =
            sources.filter(move |source| !is_tentative && source.file == *file).map(|source| (source.line, true));
        requested.map(|(_, line)| (line, false)).into_iter().chain(real)
    }
}
