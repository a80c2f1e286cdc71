//! `wavebreak merge`: reads the reports that triage left in a folder, and prints them as one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Exit, print_verdict};
use crate::procedures::triage::{Job, rank_of_report};
use crate::report::FORMAT;
use crate::report::merge::{RankReport, merge};

/// A report of a full GPU is about a megabyte.
const MAX_REPORT: u64 = 64 << 20;
const MAX_COMPLAINTS: usize = 10;

#[derive(clap::Args)]
pub struct Merge {
    /// The folder that `wavebreak triage --out` wrote to
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    folder: PathBuf,
    /// Print the merged report as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Merge) -> Result<Exit> {
    let folder = arguments.folder.display();
    let files = arguments.folder.read_dir().with_context(|| format!("cannot read the folder {folder}"))?;
    let mut files: Vec<_> =
        files.flatten().filter_map(|file| Some((rank_of_report(&file.path())?, file.path()))).collect();
    ensure!(!files.is_empty(), "{folder} holds no rank-N.json; `wavebreak triage --out {folder} PROGRAM` writes them");
    files.sort();
    files.dedup_by_key(|(rank, _)| *rank);

    let (mut reports, mut complaints) = (Vec::new(), Vec::new());
    for (rank, path) in files {
        match read(&path) {
            Ok(report) => reports.push((rank, report)),
            Err(error) => complaints.push(format!("cannot read {}: {error:#}", path.display())),
        }
    }
    ensure!(!reports.is_empty(), "{}", complaints[0]);
    let (is_whole, unlisted) = (complaints.is_empty(), complaints.len().saturating_sub(MAX_COMPLAINTS));
    complaints.truncate(MAX_COMPLAINTS);
    complaints.extend((unlisted > 0).then(|| format!("{unlisted} more reports cannot be read")));

    let job = Job::latest(&arguments.folder);
    if let Some(ranks) = reports.iter().find(|(_, it)| it.job == job).and_then(|(_, it)| it.of_followed_ranks())
        && reports.iter().filter(|(_, report)| report.job == job).count() == 1
    {
        reports = ranks;
    }
    let merged = merge(&reports, job, complaints);
    let text = if arguments.json { serde_json::to_string_pretty(&merged)? + "\n" } else { merged.text() };
    print_verdict(&text)?;
    Ok(if is_whole && merged.is_clean() { Exit::Well } else { Exit::Finding })
}

fn read(path: &Path) -> Result<RankReport> {
    let metadata = path.metadata()?;
    ensure!(metadata.is_file(), "not a regular file");
    ensure!(metadata.len() <= MAX_REPORT, "larger than {} MiB, the limit for a report", MAX_REPORT >> 20);
    let text = std::fs::read_to_string(path)?;
    let mut report: RankReport = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
    ensure!(report.format == FORMAT, "its format is {}, and this release reads format {FORMAT}", report.format);
    // The folder may have been copied from the cluster.
    let beside = path.with_extension("wbr");
    if report.recording.is_some() && beside.exists() {
        report.recording = Some(beside.display().to_string());
    }
    Ok(report)
}
