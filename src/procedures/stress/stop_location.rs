//! Chooses where the inferiors must stop, and whether a stop in host code counts.

use anyhow::{Result, bail, ensure};

use super::StressSettings;
use crate::gdb::Debugger;
use crate::journal::{HostStops, Note, StressStep};
use crate::protocol::Kernels;

/// How many kernels an error lists.
const KERNELS_LISTED: usize = 40;

/// Journals the aim. The debugger's current inferior has the program loaded.
pub async fn choose(gdb: &Debugger, settings: &StressSettings) -> Result<()> {
    let kernels = gdb.ask(Kernels).await.map_or_else(|_| Vec::new(), |kernels| kernels.to_vec());
    let location = match (&settings.kernel, &kernels[..]) {
        (Some(location), _) => location.clone(),
        (None, _) if settings.is_device_program => "main".into(),
        (None, [only]) => only.clone(),
        (None, []) => bail!("found no HIP kernel in the program; name a kernel or a host function with --kernel"),
        (None, several) => {
            let more = if several.len() > KERNELS_LISTED { "\n  …" } else { "" };
            let listed = several[..several.len().min(KERNELS_LISTED)].join("\n  ");
            bail!("the program has {} kernels; choose one with --kernel:\n  {listed}{more}", several.len())
        }
    };
    let is_on_device = kernels.contains(&location) || (settings.is_device_program && location == "main");
    ensure!(
        !is_on_device || gdb.target().capabilities().gpu,
        "`{}` cannot debug a GPU, so it would never stop in {location}; use rocgdb, or name a host function with --kernel",
        settings.launch.invocation.name()
    );
    let line = location.rsplit_once(':').and_then(|(_, line)| line.trim().parse().ok());
    let host_stops = match line {
        _ if is_on_device => HostStops::Never,
        Some(line) if !kernels.is_empty() => HostStops::AtLine(line),
        _ => HostStops::Anywhere,
    };
    gdb.note(Note::Stress(StressStep::Aimed { location, host_stops, kernels }));
    Ok(())
}
