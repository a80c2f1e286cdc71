//! What the launcher's environment variables say about this process.

use std::path::PathBuf;

use itertools::Itertools;

struct Launcher {
    rank: &'static str,
    size: &'static str,
    /// Ways to name the job, of which the first that is set counts. The values of several variables are joined.
    job: &'static [&'static [&'static str]],
}

const SLURM_JOB: &[&str] = &["SLURM_JOB_ID"];
const OPEN_MPI_RANK: &str = "OMPI_COMM_WORLD_RANK";

/// MPI's own come first: `mpirun` inside a Slurm job inherits Slurm's variables.
const LAUNCHERS: [Launcher; 8] = [
    Launcher { rank: OPEN_MPI_RANK, size: "OMPI_COMM_WORLD_SIZE", job: &[&["PMIX_NAMESPACE"], SLURM_JOB] },
    Launcher {
        rank: "PMI_RANK",
        size: "PMI_SIZE",
        job: &[&["PMI_JOBID"], &["PALS_APID"], &["FLUX_JOB_ID"], SLURM_JOB],
    },
    Launcher { rank: "MV2_COMM_WORLD_RANK", size: "MV2_COMM_WORLD_SIZE", job: &[SLURM_JOB] },
    Launcher { rank: "PALS_RANKID", size: "PALS_WORLD_SIZE", job: &[&["PALS_APID"]] },
    Launcher { rank: "FLUX_TASK_RANK", size: "FLUX_JOB_SIZE", job: &[&["FLUX_JOB_ID"]] },
    // Scripts set RANK too, and may start each rank as a step of its own, or as a task of a job array.
    Launcher { rank: "RANK", size: "WORLD_SIZE", job: &[&["SLURM_ARRAY_JOB_ID"], SLURM_JOB, &["TORCHELASTIC_RUN_ID"]] },
    Launcher {
        rank: "SLURM_PROCID",
        size: "SLURM_STEP_NUM_TASKS",
        job: &[&["SLURM_JOB_ID", "SLURM_STEP_ID"], SLURM_JOB],
    },
    Launcher { rank: "PMIX_RANK", size: "", job: &[&["PMIX_NAMESPACE"]] },
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rank {
    pub number: Option<u32>,
    pub of: Option<u32>,
    pub job_id: Option<String>,
    /// Slurm ends a job with SIGTERM to each of its processes, GDB and the program included.
    pub is_under_slurm: bool,
    /// Slurm sends SIGKILL 30 seconds after SIGTERM, by default. Open MPI's `mpirun` waits for one second.
    pub has_time_after_sigterm: bool,
}

impl Rank {
    /// That of wavebreak itself.
    pub fn own() -> Self {
        Self::from(|name| std::env::var(name).ok())
    }

    pub fn from(variable: impl Fn(&str) -> Option<String>) -> Self {
        let number = |name| variable(name)?.trim().parse().ok();
        // torchrun is started once on each node, often by another launcher, whose rank is then the node's.
        let torchrun = LAUNCHERS.iter().filter(|it| it.rank == "RANK" && variable("TORCHELASTIC_RUN_ID").is_some());
        let launcher = torchrun.chain(&LAUNCHERS).find(|launcher| number(launcher.rank).is_some());
        let job_id = |names: &&[&str]| {
            Some(names.iter().map(|name| variable(name)).collect::<Option<Vec<_>>>()?.iter().join("."))
        };
        let is_under_slurm = job_id(&SLURM_JOB).is_some();
        Self {
            number: launcher.and_then(|launcher| number(launcher.rank)),
            of: launcher.and_then(|launcher| number(launcher.size)),
            job_id: launcher.and_then(|launcher| launcher.job.iter().find_map(job_id)),
            is_under_slurm,
            has_time_after_sigterm: is_under_slurm && variable(OPEN_MPI_RANK).is_none(),
        }
    }

    /// Unlike [`Self::has_others`], it does not hold for a batch script, which has a number and no size.
    pub fn is_one_of_several(&self) -> bool {
        self.of.is_some_and(|ranks| ranks > 1)
    }

    pub fn has_others(&self) -> bool {
        self.number.is_some() && self.of != Some(1)
    }

    /// `out.xml` becomes `out.rank-7.xml` where other ranks were given the same name. `/dev/stdout` stays as it is.
    pub fn own_file(&self, path: PathBuf) -> PathBuf {
        let is_stream = path.parent().is_some_and(|folder| folder.as_os_str() == "/dev" || folder.ends_with("/dev/fd"));
        let Some(number) = self.number.filter(|_| self.has_others() && !is_stream) else { return path };
        path.with_extension(format!("rank-{number}")).with_added_extension(path.extension().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(variables: &[(&str, &str)]) -> (Option<u32>, Option<u32>, Option<String>) {
        let rank =
            Rank::from(|name| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into()));
        (rank.number, rank.of, rank.job_id)
    }

    #[test]
    fn mpirun_inside_a_slurm_job_numbers_the_ranks() {
        let slurm =
            [("SLURM_PROCID", "0"), ("SLURM_STEP_NUM_TASKS", "2"), ("SLURM_JOB_ID", "41"), ("SLURM_STEP_ID", "3")];
        assert_eq!(rank(&slurm), (Some(0), Some(2), Some("41.3".into())));
        let mpi = [("OMPI_COMM_WORLD_RANK", "5"), ("OMPI_COMM_WORLD_SIZE", "8"), ("PMIX_NAMESPACE", "977")];
        assert_eq!(rank(&[&slurm[..], &mpi].concat()), (Some(5), Some(8), Some("977".into())));
        let torchrun = [("RANK", "11"), ("WORLD_SIZE", "16"), ("TORCHELASTIC_RUN_ID", "none")];
        assert_eq!(rank(&[&mpi[..], &torchrun].concat()), (Some(11), Some(16), Some("none".into())));
        assert_eq!(rank(&[("RANK", "captain")]), (None, None, None));
    }
}
