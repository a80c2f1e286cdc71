//! Chooses each inferior's GPU, and tells whether that GPU can be debugged in several processes at once.

use anyhow::{Result, ensure};

use super::StressSettings;
use crate::gdb::Debugger;
use crate::isa::Architecture;
use crate::journal::Note;
use crate::protocol::*;

const RUNTIME_LIST: &str = "ROCR_VISIBLE_DEVICES";
/// HIP reads the second if the first is unset.
const HIP_LISTS: [&str; 2] = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"];

/// The GPUs that the run may use, as `ROCR_VISIBLE_DEVICES` names them.
#[derive(Debug, PartialEq)]
pub struct GpuChoice {
    /// Never empty.
    devices: Vec<String>,
    /// Only a live process can tell how many more there are.
    is_open: bool,
    /// Those of HIP's lists that are set. They count among the runtime's GPUs, of which an inferior sees only one.
    overridden: Vec<&'static str>,
}

impl GpuChoice {
    /// Reads GDB's environment and not ours: behind `srun`, only that one names the job's GPUs.
    pub async fn make(gdb: &Debugger, settings: &StressSettings) -> Result<Self> {
        let variable = |name: &'static str| {
            let given = settings.launch.environment.iter().rfind(|(key, _)| key.bytes() == name.as_bytes());
            let inherited = gdb.ask(Environment { name: name.into() });
            async move { Fact::Ok(given.map(|(_, value)| value.to_string()).or((*inherited.await?).clone())) }
        };
        let (runtime, hip, cuda) =
            tokio::try_join!(variable(RUNTIME_LIST), variable(HIP_LISTS[0]), variable(HIP_LISTS[1]))?;
        Self::among(settings.device.as_deref(), runtime.as_deref(), [hip.as_deref(), cuda.as_deref()], settings.spread)
    }

    fn among(device: Option<&str>, runtime: Option<&str>, lists: [Option<&str>; 2], spread: bool) -> Result<Self> {
        let entries = |list: &str| -> Vec<String> {
            list.split(',').map(str::trim).filter(|entry| !entry.is_empty()).map(String::from).collect()
        };
        let (runtime, hip) = (runtime.map(entries), lists[0].or(lists[1]).map(entries));
        let overridden: Vec<_> =
            HIP_LISTS.into_iter().zip(lists).filter_map(|(name, list)| list.and(Some(name))).collect();
        let mut devices = match (device, &runtime, &hip) {
            (Some(device), ..) => vec![device.to_owned()],
            (None, Some(runtime), Some(hip)) => {
                let picked: Vec<_> =
                    hip.iter().map_while(|index| runtime.get(index.parse::<usize>().ok()?).cloned()).collect();
                // Schedulers set both lists to the same absolute numbers.
                if picked.is_empty() { runtime.clone() } else { picked }
            }
            (None, Some(list), None) | (None, None, Some(list)) => list.clone(),
            (None, None, None) => vec!["0".into()],
        };
        let name = overridden.first().filter(|_| runtime.is_none()).unwrap_or(&RUNTIME_LIST);
        ensure!(!devices.is_empty(), "{name} is empty, which hides every GPU; unset it, or pass --device");
        devices.truncate(if spread { usize::MAX } else { 1 });
        Ok(Self { devices, is_open: spread && runtime.is_none() && hip.is_none(), overridden })
    }

    /// Counts the machine's GPUs, if no list names them.
    pub async fn widen(&mut self, gdb: &Debugger, inferior: InferiorId) {
        if !self.is_open {
            return;
        }
        let own_pid = gdb.target().info.pid;
        let count = match agents(gdb, inferior).await.len() {
            0 => seen_by(gdb, inferior, own_pid).await.len(),
            listed => listed,
        };
        if count == 0 {
            gdb.note(Note::Warning(format!("No GPU is listed, so --spread uses one; name them in {RUNTIME_LIST}")));
        }
        self.devices = (0..count.max(1)).map(|index| index.to_string()).collect();
    }

    pub fn device(&self, row: usize) -> &str {
        &self.devices[row % self.devices.len()]
    }

    pub fn environment(&self, row: usize) -> Vec<(OsText, OsText)> {
        let pairs =
            [(RUNTIME_LIST, self.device(row))].into_iter().chain(self.overridden.iter().map(|&name| (name, "0")));
        pairs.map(|(name, value)| (OsText::new(name), OsText::new(value))).collect()
    }

    /// The architecture of a GPU that takes one debugged process and would get more.
    ///
    /// The driver claims every GPU that a debugged process may open, whichever of them it uses.
    pub async fn single_process_architecture(gdb: &Debugger, inferior: InferiorId, inferiors: usize) -> Option<String> {
        if inferiors < 2 || !gdb.target().capabilities().gpu {
            return None;
        }
        let mut listed = agents(gdb, inferior).await;
        if listed.is_empty() {
            let pid = gdb.target().inferior(inferior)?.pid;
            listed = seen_by(gdb, inferior, pid).await;
        }
        listed.into_iter().find(|architecture| Architecture::of(architecture).debugs_one_process)
    }
}

/// The architecture of each GPU that GDB lists. It may list none before the runtime has loaded.
async fn agents(gdb: &Debugger, inferior: InferiorId) -> Vec<String> {
    if !gdb.target().capabilities().topology {
        return Vec::new();
    }
    let Ok(devices) = gdb.ask(Topology).await else { return Vec::new() };
    devices.agents.iter().filter(|agent| agent.inferior == inferior).map(|agent| agent.architecture.clone()).collect()
}

/// The architecture of each GPU that `rocminfo` finds in the environment of this process.
async fn seen_by(gdb: &Debugger, inferior: InferiorId, pid: Option<u32>) -> Vec<String> {
    let Some(pid) = pid else { return Vec::new() };
    let Ok(evidence) = gdb.ask(DetectXnack { inferior, pid }).await else { return Vec::new() };
    evidence.distinct_gpus().map(|gpu| gpu.architecture.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn devices(runtime: Option<&str>, hip: Option<&str>, spread: bool) -> String {
        GpuChoice::among(None, runtime, [hip, None], spread)
            .map_or_else(|error| error.to_string(), |choice| choice.devices.join(" "))
    }

    #[test]
    fn keeps_to_the_gpus_that_the_job_was_given() {
        assert_eq!(devices(None, None, false), "0");
        assert_eq!(devices(Some(" 3, 5"), None, false), "3");
        assert_eq!(devices(Some("GPU-ab,5"), None, true), "GPU-ab 5");
        assert_eq!(devices(Some("3,5"), Some("1"), true), "5");
        assert_eq!(devices(Some("3,5"), Some("3,5"), true), "3 5");
        assert_eq!(devices(None, Some("2"), false), "2");
        assert!(devices(Some(""), None, false).contains("hides every GPU"));
    }

    #[test]
    fn cudas_list_stands_in_for_hips() {
        let choose = |lists| GpuChoice::among(None, None, lists, false).unwrap().environment(0);
        let pair = |name, value| (OsText::new(name), OsText::new(value));
        assert_eq!(choose([None, Some("3")]), [pair(RUNTIME_LIST, "3"), pair("CUDA_VISIBLE_DEVICES", "0")]);
        assert_eq!(choose([Some("1"), Some("3")])[0], pair(RUNTIME_LIST, "1"));
    }
}
