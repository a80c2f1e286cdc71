//! The stop before a kernel's first launch on a device. This is where the checks that look at kernels get control.

use anyhow::{Result, ensure};

use super::Process;
use super::checking::{CheckedLaunch, Checking, kernel_of, name_launch};
use crate::journal::{CheckKind, CoveredExtent, Finding};
use crate::protocol::*;

pub async fn check(
    checking: &Checking<'_>,
    process: &mut Process,
    host: ThreadId,
    state: &CheckState,
) -> Result<Option<Finding>> {
    let (mangled, named) = name_launch(checking, host, state).await?;
    let (kernel, settings) = (kernel_of(&named), &checking.settings);
    if !settings.kernels.is_empty() && !settings.kernels.iter().any(|pattern| matches(pattern, &kernel)) {
        return checking.answer(host, ProbeAnswer::LeaveKernelOut).await.map(|()| None);
    }
    let description = match checking.gdb.ask(DescribeKernel { name: mangled.clone() }).await {
        Ok(description) => description,
        Err(why) => {
            let kinds = settings.scanning().into_iter().chain(settings.has(CheckKind::Lds).then_some(CheckKind::Lds));
            kinds.for_each(|kind| checking.cover(kind, &kernel, CoveredExtent::Failed(why.to_string())));
            return Ok(None);
        }
    };
    process.kernels.insert(mangled, description.clone());
    let launch = CheckedLaunch { host, named, kernel, description };
    let scans = match settings.scanning() {
        Some(kind) => attempt(checking, kind, &launch, plan_scans(checking, kind, &launch)).await?.is_some(),
        None => false,
    };
    let has_lds = settings.has(CheckKind::Lds) && launch.description.shared + launch.named.shared > 0;
    checking.answer(host, ProbeAnswer::FirstLaunch { scans, watches: has_lds }).await?;
    if !has_lds {
        return Ok(None);
    }
    Ok(attempt(checking, CheckKind::Lds, &launch, super::lds::check(checking, &launch)).await?.flatten())
}

/// A check that fails for one kernel says so in its coverage, and the program goes on.
async fn attempt<T>(
    checking: &Checking<'_>,
    kind: CheckKind,
    launch: &CheckedLaunch,
    work: impl Future<Output = Result<T>>,
) -> Result<Option<T>> {
    work.await.map(Some).or_else(|error| {
        checking.cover(kind, &launch.kernel, CoveredExtent::Failed(format!("{error:#}")));
        if checking.is_abandoned(&error) { Err(error) } else { Ok(None) }
    })
}

async fn plan_scans(checking: &Checking<'_>, kind: CheckKind, launch: &CheckedLaunch) -> Result<()> {
    ensure!(launch.description.fits_plan(), "its arguments hold too many pointers");
    checking.answer(launch.host, ProbeAnswer::Plan(&launch.description)).await?;
    checking.cover(kind, &launch.kernel, CoveredExtent::Scanned);
    Ok(())
}

/// Whether a name holds the pattern's parts in their order.
fn matches(pattern: &str, name: &str) -> bool {
    pattern.split('*').try_fold(name, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}
