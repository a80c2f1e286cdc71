//! What each check covered, and what it did not. A run without a finding is clean only so far.

use itertools::Itertools;
use serde::Serialize;

use super::counted_launches;
use crate::journal::*;
use crate::protocol::*;
use crate::report::words::{counted, short_name};
use crate::session::{Lookup, Target};

/// More kernels or buffers than this are only counted.
const MAX_NAMED: usize = 4;

#[derive(Clone, Debug, Serialize)]
pub struct CheckReport {
    pub kind: CheckKind,
    /// `12 launches of 3 kernels`.
    pub covered: String,
    pub not_covered: Vec<String>,
    /// It could check nothing, so the run is no pass.
    #[serde(skip)]
    pub is_impossible: bool,
}

/// What all processes of a job have counted and noted.
struct Totals<'a> {
    settings: &'a CheckSettings,
    counts: Vec<CheckCounts>,
    coverage: Vec<&'a KernelCoverage>,
}

impl CheckReport {
    /// `Check nan covered 12 launches of 3 kernels. Not covered: …`
    pub fn sentence(&self) -> String {
        let rest = if self.not_covered.is_empty() {
            String::new()
        } else {
            format!(" Not covered: {}.", self.not_covered.join("; "))
        };
        format!("Check {} covered {}.{rest}", self.kind, self.covered)
    }
}

/// One for each kind, over all processes of the job.
pub fn check_reports(lookup: &Lookup) -> Vec<CheckReport> {
    let settings = &lookup.target.checks.settings;
    if settings.kinds.is_empty() {
        return Vec::new();
    }
    let session = lookup.session;
    let debuggers = [session.root()].into_iter().chain(session.followed().map(|(debugger, ..)| debugger)).collect_vec();
    let targets = || debuggers.iter().map(|&debugger| session.target(debugger));
    let totals = Totals {
        settings,
        counts: debuggers.iter().filter_map(|&debugger| counts(&lookup.of(debugger))).collect(),
        coverage: targets().flat_map(|target| target.checks.coverage.iter()).collect(),
    };
    let obstacle = match totals.counts.is_empty() {
        _ if targets().any(Target::cannot_see_gpu) => Some("the debugger cannot see the GPU"),
        true if targets().any(|target| target.unseen().contains(&Unseen::NoProbe)) => {
            Some("the program did not load the probe")
        }
        true if targets().all(|target| !target.has_process()) => {
            Some("no process that was debugged used HIP and ended normally")
        }
        _ => None,
    };
    let report = |&kind: &CheckKind| {
        let (covered, not_covered) = match kind {
            CheckKind::Memory | CheckKind::MemoryBefore => totals.guards(kind),
            CheckKind::Nan | CheckKind::Inf => totals.scans(),
            CheckKind::Lds => totals.steps(),
        };
        let obstacle = obstacle.map(str::to_owned).or_else(|| totals.obstacle(kind));
        let covered = obstacle.as_ref().map_or(covered, |why| format!("nothing, because {why}"));
        CheckReport {
            kind,
            covered,
            not_covered: if obstacle.is_some() { Vec::new() } else { not_covered },
            is_impossible: obstacle.is_some(),
        }
    };
    settings.kinds.iter().map(report).collect()
}

/// The probe's own, while it can be read, and else those of its last stop.
fn counts(lookup: &Lookup) -> Option<CheckCounts> {
    let target = lookup.target;
    let has_probe = |inferior| target.inferior(inferior).is_some_and(|inferior| inferior.has_probe);
    let thread = target.threads.iter().find(|thread| !thread.is_wave() && has_probe(thread.inferior));
    let now = thread.and_then(|thread| lookup.get(ReadChecks { thread: thread.id }).ok());
    now.map(|state| state.counts).or(target.checks.counts)
}

impl Totals<'_> {
    fn sum(&self, count: fn(&CheckCounts) -> u64) -> u64 {
        self.counts.iter().map(count).fold(0, u64::saturating_add)
    }

    /// `nan` and `inf` share theirs.
    fn extents(&self, kind: CheckKind) -> impl Iterator<Item = (&str, &CoveredExtent)> {
        let is_own = move |other: CheckKind| other == kind || (other.scans_buffers() && kind.scans_buffers());
        self.coverage.iter().filter(move |it| is_own(it.kind)).map(|it| (&*it.kernel, &it.extent))
    }

    fn obstacle(&self, kind: CheckKind) -> Option<String> {
        let failure = |(_, extent): (&str, &CoveredExtent)| match extent {
            CoveredExtent::Failed(why) => Some(why.clone()),
            _ => None,
        };
        let is_unmatched = self.coverage.is_empty() && self.sum(|it| it.left_out) > 0 && !kind.guards_buffers();
        match self.extents(kind).map(failure).collect::<Option<Vec<_>>>() {
            _ if is_unmatched => Some(format!("no kernel's name matches {}", self.settings.kernels.join(" or "))),
            failures => failures?.into_iter().next(),
        }
    }

    fn guards(&self, kind: CheckKind) -> (String, Vec<String>) {
        let buffers = |count: fn(&CheckCounts) -> u64, what: &str| {
            let count = self.sum(count);
            (count > 0).then(|| format!("{} {what}", counted(count, "buffer")))
        };
        let reads = match (kind, self.settings.alignment - 1) {
            (CheckKind::MemoryBefore, _) => "reads past a buffer's end within its last page".into(),
            (_, 0) => "reads before a buffer's start within its first page".into(),
            (_, slack) => format!("reads up to {} past a buffer's end, or before its start", counted(slack, "byte")),
        };
        let gaps = [
            buffers(|it| it.unguarded, "after guards ran out"),
            buffers(|it| it.unguardable, "of managed, pinned, pitched or pooled memory"),
            buffers(|it| it.without_pattern, "whose slack cannot be read"),
            Some(reads),
            Some("LDS, stacks and `__device__` variables".into()),
        ];
        let in_all = if self.settings.kernels.is_empty() { "" } else { ", in all kernels" };
        (format!("{}{in_all}", counted(self.sum(|it| it.guarded), "buffer")), gaps.into_iter().flatten().collect())
    }

    fn scans(&self) -> (String, Vec<String>) {
        let extents = || self.extents(CheckKind::Nan);
        let kernels =
            extents().filter(|(_, extent)| **extent == CoveredExtent::Scanned).map(|(kernel, _)| kernel).unique();
        let left = |wanted: WhyLeft, what: &str| {
            let buffers = extents().filter_map(|(kernel, extent)| match extent {
                CoveredExtent::BufferLeft { buffer, why } if *why == wanted => {
                    Some(format!("`{buffer}` in {}", short_name(kernel)))
                }
                _ => None,
            });
            listed(buffers).map(|buffers| format!("{buffers}, {what}"))
        };
        let gaps = [
            left(WhyLeft::Ignored, "after an ignored value"),
            left(WhyLeft::Reported, "after a finding"),
            left(WhyLeft::NotNumbers, "which holds other data too"),
            self.launches(|it| it.too_large, "whose buffers could not be saved"),
            self.launches(|it| it.untyped, "with untyped buffers, for a lone f16 or bf16"),
            Some("memory that no argument points into".into()),
        ];
        let covered =
            format!("{} of {}", counted_launches(self.sum(|it| it.scanned)), counted(kernels.count(), "kernel"));
        (covered, self.unchecked_kernels(CheckKind::Nan).into_iter().chain(gaps.into_iter().flatten()).collect())
    }

    fn steps(&self) -> (String, Vec<String>) {
        let stepped = || {
            self.extents(CheckKind::Lds).filter_map(|(kernel, extent)| match *extent {
                CoveredExtent::Stepped { workgroups, of, is_whole } => Some((kernel, workgroups, of, is_whole)),
                _ => None,
            })
        };
        let (workgroups, of) = stepped().fold((0, 0), |sums, (_, count, of, _)| (sums.0 + count, sums.1 + of));
        let covered = format!("{workgroups} of {}, in the first launch of", counted(of, "workgroup"));
        let covered = match stepped().map(|(kernel, ..)| kernel).unique().collect_vec()[..] {
            [] => return ("no kernel: none was seen to use LDS".into(), self.unchecked_kernels(CheckKind::Lds)),
            [kernel] => format!("{covered} {}", short_name(kernel)),
            ref kernels => format!("{covered} each of {} kernels", kernels.len()),
        };
        let long = listed(stepped().filter(|&(.., is_whole)| !is_whole).map(|(kernel, ..)| short_name(kernel)));
        let gaps =
            [long.map(|kernels| format!("the later steps of {kernels}")), Some("other workgroups and launches".into())];
        (covered, self.unchecked_kernels(CheckKind::Lds).into_iter().chain(gaps.into_iter().flatten()).collect())
    }

    /// The gaps that all checks of kernels have.
    fn unchecked_kernels(&self, kind: CheckKind) -> Vec<String> {
        let failed = self.extents(kind).filter_map(|(kernel, extent)| match extent {
            CoveredExtent::Failed(why) => Some(format!("{} ({why})", short_name(kernel))),
            _ => None,
        });
        let gaps = [
            listed(failed),
            self.launches(|it| it.left_out, "that --kernel leaves out"),
            self.launches(|it| it.in_graphs, "of a graph or during its capture"),
            self.launches(|it| it.unfinished, "while a kernel ran for over 10 s"),
            self.launches(|it| it.undescribed, "whose arguments are unknown").filter(|_| kind.scans_buffers()),
        ];
        gaps.into_iter().flatten().collect()
    }

    fn launches(&self, count: fn(&CheckCounts) -> u64, what: &str) -> Option<String> {
        let count = self.sum(count);
        (count > 0).then(|| format!("{} {what}", counted_launches(count)))
    }
}

fn listed(names: impl Iterator<Item = String>) -> Option<String> {
    let names = names.unique().collect_vec();
    let more = (names.len() > MAX_NAMED).then(|| format!("{} more", names.len() - MAX_NAMED));
    (!names.is_empty()).then(|| names.iter().take(MAX_NAMED).cloned().chain(more).join(", "))
}
