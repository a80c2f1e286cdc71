//! One rank's part in a job: its files in the shared folder, and the alarm that ranks raise there.
//!
//! A launcher kills every rank soon after one fails. So a rank with a finding raises an alarm, and stays until the
//! others have saved their state.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::Rank;
use crate::output::{FileKind, OutputFile, is_out_of_space};
use crate::report::triage::{JobIdentity, TriageResult};

const ALARM: &str = ".alarm";
/// Holds the identity of the latest job that used the folder.
const LATEST_JOB: &str = ".job";
const POLL: Duration = Duration::from_millis(500);
/// How long a failed rank waits for one more report.
const MAX_WAIT: Duration = Duration::from_secs(10);

pub struct Job {
    folder: PathBuf,
    rank: Rank,
    program: String,
    identity: JobIdentity,
    /// An alarm that an earlier job left.
    old_alarm: Option<String>,
}

impl Job {
    /// Makes the folder, and removes what an earlier run of this rank left in it, unless that is another program's
    /// finding.
    pub fn join(folder: &Path, rank: &Rank, program: &str) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| format!("cannot make the folder {}", folder.display()))?;
        let mut job = Self {
            folder: folder.into(),
            rank: rank.clone(),
            program: program.into(),
            identity: JobIdentity { id: rank.job_id.clone(), ranks: rank.of, run: 0 },
            old_alarm: fs::read_to_string(folder.join(ALARM)).ok(),
        };
        job.report().check()?;
        let announced = job.announce();
        let cleared = [job.page(), OutputFile::new(job.recording(), FileKind::Recording), job.report()];
        cleared.map(|file| file.clear()).into_iter().collect::<Result<()>>()?;
        announced.or_else(|error| if is_out_of_space(&error) { Ok(()) } else { Err(error) })?;
        Ok(job)
    }

    /// The job whose reports count in this folder, if a rank has noted it there.
    pub fn latest(folder: &Path) -> Option<JobIdentity> {
        read_json(&folder.join(LATEST_JOB))
    }

    /// Joins the folder's latest job or begins a new one. A rank takes part in a job only once, so this needs no help
    /// from the launcher. Ranks that start together all choose the same number, so it needs no lock either.
    fn announce(&mut self) -> Result<()> {
        #[derive(Deserialize)]
        struct EarlierReport {
            job: JobIdentity,
        }
        let earlier = read_json(&self.start_marker())
            .or_else(|| read_json(&self.file("json")).map(|report: EarlierReport| report.job));
        match Self::latest(&self.folder) {
            Some(latest) if self.could_be(&latest) && earlier.as_ref() != Some(&latest) => self.identity = latest,
            latest => {
                let last_run = latest.iter().chain(&earlier).map(|job| job.run).max().unwrap_or(0);
                self.identity.run = last_run.wrapping_add(1);
                self.replace(&self.folder.join(LATEST_JOB), &serde_json::to_string(&self.identity)?)?;
            }
        }
        self.replace(&self.start_marker(), &serde_json::to_string(&self.identity)?)
    }

    /// A rank that the previous job lacked cannot tell at its start that a new job has begun, so this looks again.
    pub fn identity(&self) -> JobIdentity {
        let is_ours = |latest: &JobIdentity| self.could_be(latest) && latest.run > self.identity.run;
        Self::latest(&self.folder).filter(is_ours).unwrap_or_else(|| self.identity.clone())
    }

    pub fn recording(&self) -> PathBuf {
        self.file("wbr")
    }

    pub fn save(&self, result: &TriageResult) -> Result<()> {
        self.save_report(result)?;
        if result.has_exited() { self.page().clear() } else { self.page().write(result.page.plain()) }
    }

    pub fn save_report(&self, report: &impl Serialize) -> Result<()> {
        self.report().write(serde_json::to_string_pretty(report)? + "\n")?;
        fs::remove_file(self.start_marker()).ok();
        Ok(())
    }

    /// Waits for another rank's alarm, and says whether that rank hangs.
    pub async fn alarm(&self) -> bool {
        while self.rank.has_others() {
            sleep(POLL).await;
            if let Some(alarm) = self.new_alarm() {
                return alarm.starts_with("hang");
            }
        }
        std::future::pending().await
    }

    pub fn raise_alarm(&self, is_hang: bool) {
        if self.rank.has_others() && self.new_alarm().is_none() {
            let text = format!("{} {:?}\n", if is_hang { "hang" } else { "failure" }, SystemTime::now());
            self.replace(&self.folder.join(ALARM), &text).ok();
        }
    }

    /// Returns when every rank has a report, or when it is plain that some will have none.
    pub async fn wait_for_others(&self) {
        let (mut most, mut since) = (0, Instant::now());
        while self.rank.has_others() && since.elapsed() < MAX_WAIT {
            let reports = self.count_new_reports();
            if self.rank.of.is_some_and(|ranks| reports >= ranks as usize) {
                return;
            }
            if reports > most {
                (most, since) = (reports, Instant::now());
            }
            sleep(POLL).await;
        }
    }

    /// Goes by the files' times: thousands of ranks cannot all read each other's reports.
    fn count_new_reports(&self) -> usize {
        let modified = |path: &Path| path.metadata().and_then(|metadata| metadata.modified()).ok();
        let job_began = modified(&self.folder.join(LATEST_JOB));
        let paths = self.folder.read_dir().into_iter().flatten().flatten().map(|file| file.path());
        paths.filter(|path| rank_of_report(path).is_some() && modified(path) >= job_began).count()
    }

    fn could_be(&self, job: &JobIdentity) -> bool {
        (&job.id, job.ranks) == (&self.identity.id, self.identity.ranks)
    }

    fn new_alarm(&self) -> Option<String> {
        fs::read_to_string(self.folder.join(ALARM)).ok().filter(|alarm| Some(alarm) != self.old_alarm.as_ref())
    }

    fn file(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("rank-{}.{extension}", self.rank.number.unwrap_or(0)))
    }

    fn report(&self) -> OutputFile {
        OutputFile::new(self.file("json"), FileKind::Report).about(&self.program)
    }

    fn page(&self) -> OutputFile {
        OutputFile::new(self.file("txt"), FileKind::Summary)
    }

    /// Holds the job's identity until the report does, for a rank that is killed before then.
    fn start_marker(&self) -> PathBuf {
        self.folder.join(format!(".rank-{}.started", self.rank.number.unwrap_or(0)))
    }

    /// Writes one of the folder's hidden files. Other ranks must never read half of it.
    fn replace(&self, path: &Path, text: &str) -> Result<()> {
        let draft = self.start_marker().with_extension("part");
        let written = fs::write(&draft, text).and_then(|()| fs::rename(draft, path));
        written.with_context(|| format!("cannot write in {}", self.folder.display()))
    }
}

/// 7 for `rank-7.json`.
pub fn rank_of_report(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.strip_prefix("rank-")?.strip_suffix(".json")?.parse().ok()
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    path.is_file().then(|| serde_json::from_slice(&fs::read(path).ok()?).ok())?
}
