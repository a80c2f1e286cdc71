//! One rank's part in a job: its number, its files in the shared folder, and the alarm that ranks raise there.
//!
//! A launcher kills every rank soon after one fails, and Slurm signals GDB too. So a rank with a finding raises an
//! alarm, and stays until the others have saved where they stand.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep};

/// The variables that hold the rank and the number of ranks. MPI's own come first: `mpirun` inside a Slurm job
/// inherits Slurm's.
const LAUNCHERS: [(&str, &str); 8] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
    ("PALS_RANKID", "PALS_WORLD_SIZE"),
    ("FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("RANK", "WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("PMIX_RANK", ""),
];
const ALARM: &str = ".alarm";
const POLL: Duration = Duration::from_millis(500);
const MAX_STAY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rank {
    pub number: Option<u32>,
    pub of: Option<u32>,
}

impl Rank {
    pub fn from(variable: impl Fn(&str) -> Option<String>) -> Self {
        let number = |name| variable(name)?.trim().parse().ok();
        let found =
            LAUNCHERS.iter().find_map(|(rank, size)| Some(Self { number: Some(number(rank)?), of: number(size) }));
        found.unwrap_or_default()
    }

    /// `out.xml` becomes `out.rank-7.xml` where other ranks were given the same name.
    pub fn own_file(self, path: PathBuf) -> PathBuf {
        let Some(number) = self.number.filter(|_| self.of != Some(1)) else { return path };
        path.with_extension(format!("rank-{number}")).with_added_extension(path.extension().unwrap_or_default())
    }
}

pub struct Job {
    folder: PathBuf,
    rank: Rank,
    /// An alarm that an earlier job left.
    old_alarm: Option<String>,
}

impl Job {
    /// Makes the folder, and removes what an earlier run of this rank left in it.
    pub fn join(folder: &Path, rank: Rank) -> Result<Self> {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        let job = Self { folder: folder.into(), rank, old_alarm: std::fs::read_to_string(folder.join(ALARM)).ok() };
        for extension in ["json", "txt", "wbr"] {
            std::fs::remove_file(job.file(extension)).ok();
        }
        Ok(job)
    }

    pub fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("rank-{}.{extension}", self.rank.number.unwrap_or(0)))
    }

    pub fn save(&self, extension: &str, text: &str) -> Result<()> {
        self.replace(&self.file(extension), text)
    }

    /// Waits for another rank's alarm, and says whether that rank hangs.
    pub async fn alarm(&self) -> bool {
        while self.has_other_ranks() {
            sleep(POLL).await;
            if let Some(alarm) = self.new_alarm() {
                return alarm.starts_with("hang");
            }
        }
        std::future::pending().await
    }

    pub fn raise_alarm(&self, is_hang: bool) {
        if self.has_other_ranks() && self.new_alarm().is_none() {
            let text = format!("{} {:?}\n", if is_hang { "hang" } else { "failure" }, std::time::SystemTime::now());
            self.replace(&self.folder.join(ALARM), &text).ok();
        }
    }

    /// Returns when every rank has a report, or when it is plain that some will have none.
    pub async fn await_others(&self) {
        let (mut most, mut since) = (0, Instant::now());
        while self.has_other_ranks() && since.elapsed() < MAX_STAY {
            let names = self.folder.read_dir().into_iter().flatten().flatten().map(|file| file.file_name());
            let reports = names.filter(|name| rank_of_report(Path::new(name)).is_some()).count();
            if self.rank.of.is_some_and(|ranks| reports >= ranks as usize) {
                return;
            }
            if reports > most {
                (most, since) = (reports, Instant::now());
            }
            sleep(POLL).await;
        }
    }

    fn has_other_ranks(&self) -> bool {
        self.rank.number.is_some() && self.rank.of != Some(1)
    }

    fn new_alarm(&self) -> Option<String> {
        std::fs::read_to_string(self.folder.join(ALARM)).ok().filter(|alarm| Some(alarm) != self.old_alarm.as_ref())
    }

    /// A rank may be killed at any moment, and must not leave half a file.
    fn replace(&self, path: &Path, text: &str) -> Result<()> {
        let draft = self.file("part");
        let written = std::fs::write(&draft, text);
        written.and_then(|()| std::fs::rename(draft, path)).with_context(|| format!("cannot write {}", path.display()))
    }
}

/// 7 for `rank-7.json`.
pub fn rank_of_report(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix("rank-")?.strip_suffix(".json")?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(variables: &[(&str, &str)]) -> (Option<u32>, Option<u32>) {
        let rank =
            Rank::from(|name| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into()));
        (rank.number, rank.of)
    }

    #[test]
    fn mpirun_inside_a_slurm_job_numbers_the_ranks() {
        let slurm = [("SLURM_PROCID", "0"), ("SLURM_STEP_NUM_TASKS", "2")];
        assert_eq!(rank(&slurm), (Some(0), Some(2)));
        let both = [slurm, [("OMPI_COMM_WORLD_RANK", "5"), ("OMPI_COMM_WORLD_SIZE", "8")]].concat();
        assert_eq!(rank(&both), (Some(5), Some(8)));
        assert_eq!(rank(&[("RANK", "captain")]), (None, None));
    }
}
