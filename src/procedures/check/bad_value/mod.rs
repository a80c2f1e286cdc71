//! Explains a NaN or an infinity that the probe has found in a launch's buffers, or decides that it is no finding.

mod repeat;
mod store;
mod trace;

use anyhow::{Context as _, Result};

use super::Process;
use super::checking::{CheckedLaunch, Checking, kernel_of, name_launch};
use super::slack::host_call;
use crate::inspect::hip_calls::{self, Probe};
use crate::inspect::known;
use crate::journal::*;
use crate::procedures::execution::interrupt::stop_all;
use crate::protocol::*;
use crate::session::Lookup;
use trace::Traced;

const MAX_CALLS: usize = 4096;

/// Tells a buffer from a later one at the same address.
pub type BufferKey = (u64, Callers);

/// One bad element, and the launch that left it.
struct Lead<'a> {
    checking: &'a Checking<'a>,
    launch: CheckedLaunch,
    kind: CheckKind,
    scan: &'a Scan,
}

pub async fn examine(
    checking: &Checking<'_>,
    process: &mut Process,
    host: ThreadId,
    state: &CheckState,
    scan: &Scan,
) -> Result<Option<Finding>> {
    let (mangled, named) = name_launch(checking, host, state).await?;
    let description = process.kernels.get(&mangled).context("the probe scans a kernel unasked")?.clone();
    let launch = CheckedLaunch { host, kernel: kernel_of(&named), named, description };
    let kind = if scan.stored.format.value(scan.stored.bits).is_nan() { CheckKind::Nan } else { CheckKind::Inf };
    let lead = Lead { checking, launch, kind, scan };
    let (stored, key) = lead.name(&scan.stored).await?;
    let mut given = None;
    if let Some(elements) = &scan.given {
        let (buffer, key) = lead.name(elements).await?;
        let is_excused = process.excused.contains(&key) || checking.settings.ignored.contains(&buffer.name);
        given = Some((ValueOrigin::Given { buffer, source: lead.source(elements).await? }, is_excused));
    }

    let verdict = if process.excused.contains(&key) || checking.settings.ignored.contains(&stored.name) {
        Err(WhyLeft::Ignored)
    } else if given.is_none() && !is_as_arithmetic_gives(&scan.stored) {
        Err(WhyLeft::NotNumbers)
    } else {
        let Some(traced) = lead.trace(given.as_ref().map(|(origin, _)| origin)).await? else { return Ok(None) };
        lead.judge(traced, given.is_some_and(|(_, is_excused)| is_excused))
    };
    // Its bad values would otherwise be found again at every launch, and in every buffer that they spread to.
    let why = verdict.as_ref().err().copied().unwrap_or(WhyLeft::Reported);
    checking.answer(host, ProbeAnswer::SkipBuffer).await?;
    process.excused.push(key);
    let left = CoveredExtent::BufferLeft { buffer: stored.name.clone(), why };
    checking.cover(kind, &lead.launch.kernel, left);
    Ok(verdict.ok().map(|Traced { place, is_exact, origin }| Finding {
        kind,
        thread: place.as_ref().map_or(host, |(wave, _)| *wave),
        site: place.map(|(_, site)| site),
        is_exact,
        launch: Some(lead.launch.named.clone()),
        defect: Defect::BadValue(BadValue { stored, origin }),
    }))
}

/// Arithmetic gives a NaN no payload, so one that has a payload is an integer or the like, such as -1. Some
/// conversions to `bf16` set all its bits.
fn is_as_arithmetic_gives(&BadElements { format, bits, .. }: &BadElements) -> bool {
    bits & ((1 << (format.fraction_bits() - 1)) - 1) == 0 || (format == FloatFormat::Bf16 && bits == 0x7fff)
}

impl Lead<'_> {
    fn is_bad(&self, value: f64) -> bool {
        if self.kind == CheckKind::Nan { value.is_nan() } else { value.is_infinite() }
    }

    fn progress(&self, work: CheckWork) {
        self.checking.progress(self.kind, &self.launch.kernel, work);
    }

    fn is_typed(&self) -> bool {
        let pointer = self.launch.description.pointers.get(self.scan.stored.index);
        pointer.is_some_and(|pointer| pointer.target != PointerTarget::Unknown)
    }

    /// `None` if the launch did not store the value after all.
    async fn trace(&self, given: Option<&ValueOrigin>) -> Result<Option<Traced>> {
        let obstacle = self.scan.obstacle.or(self.launch.description.has_heap.then_some(RepeatObstacle::DeviceHeap));
        let why = match obstacle {
            Some(obstacle) => WhyNotTraced::CannotRepeat(obstacle),
            None => match trace::trace(self, given).await {
                Ok(Some(traced)) => return Ok(Some(traced)),
                Ok(None) => WhyNotTraced::NotSeenAgain,
                // What the scan has found is a finding even so.
                Err(error) if self.checking.hidden_stops.check().is_err() => WhyNotTraced::Failed(error.to_string()),
                Err(error) if self.checking.is_abandoned(&error) => return Err(error),
                Err(error) => WhyNotTraced::Failed(format!("{error:#}")),
            },
        };
        if self.checking.gdb.target().threads.running() > 0 {
            stop_all(self.checking.gdb).await?;
        }
        if obstacle.is_none() && self.checking.hidden_stops.check().is_ok() {
            repeat::run_to_end(self).await?;
            if self.scan.is_unchanged {
                store::set_element(self, self.scan.stored.bits).await?;
            }
        }
        if let (WhyNotTraced::Failed(why), true) = (&why, self.scan.is_unchanged) {
            self.checking.cover(self.kind, &self.launch.kernel, CoveredExtent::Failed(why.clone()));
        }
        // The output may hold old values that nothing reads, so only another buffer is taken for the source.
        let is_input = self.scan.given.as_ref().is_some_and(|given| given.index != self.scan.stored.index);
        let origin = given.filter(|_| is_input && obstacle.is_some()).cloned().unwrap_or(ValueOrigin::NotTraced(why));
        Ok((!self.scan.is_unchanged).then_some(Traced { place: None, is_exact: false, origin }))
    }

    fn judge(&self, traced: Traced, is_given_excused: bool) -> Result<Traced, WhyLeft> {
        let is_ignored = |line: &SourceLine| {
            let place = format!("/{}:{}", line.file, line.line);
            self.checking
                .settings
                .ignored
                .iter()
                .any(|ignored| place.ends_with(&format!("/{}", ignored.trim_start_matches("./"))))
        };
        let may_be_integer = !self.is_typed() && self.scan.stored.bits == 0x7fff;
        match &traced.origin {
            _ if traced.place.iter().flat_map(|(_, site)| &site.lines).any(is_ignored) => Err(WhyLeft::Ignored),
            ValueOrigin::Given { .. } if is_given_excused => Err(WhyLeft::Ignored),
            ValueOrigin::Made { .. } => Ok(traced),
            _ if may_be_integer => Err(WhyLeft::NotNumbers),
            _ => Ok(traced),
        }
    }

    async fn name(&self, elements: &BadElements) -> Result<(NamedElements, BufferKey)> {
        let pointer = self.launch.description.pointers.get(elements.index).context("the probe names no argument")?;
        let name = pointer.name.clone().unwrap_or_else(|| match pointer.within {
            0 => format!("argument {}", pointer.argument + 1),
            within => format!("argument {} at byte {within}", pointer.argument + 1),
        });
        let named = |lookup: &Lookup, probe: &Probe| {
            let allocation = self.allocation(lookup, elements.pointer)?;
            let made_by = allocation.map(|allocation| allocation.made_by.clone()).unwrap_or_default();
            let (size, allocated_at) = (allocation.map(|it| it.end() - elements.pointer), probe.place(&made_by)?);
            let named = NamedElements { name: name.clone(), elements: elements.clone(), size, allocated_at };
            Ok((named, (elements.pointer, made_by)))
        };
        self.checking.with_probe(self.launch.host, named).await
    }

    /// How the first of these elements got into its buffer.
    async fn source(&self, elements: &BadElements) -> Result<ValueSource> {
        let address = elements.first_address();
        let source = |lookup: &Lookup, probe: &Probe| {
            let memory = |address| Ok(self.allocation(lookup, address)?.and_then(|allocation| allocation.memory));
            for call in probe.calls().take(MAX_CALLS) {
                let Some(call) = known(call)? else { break };
                let is_from_host = match call.work {
                    HipWork::Allocate { start, .. } if start == elements.allocation => break,
                    HipWork::Copy { to, from, size, .. } if address.wrapping_sub(to) < size => {
                        !matches!(memory(from)?, Some(MemoryKind::Device | MemoryKind::Mapped | MemoryKind::Ipc))
                    }
                    HipWork::Fill { to, size } if address.wrapping_sub(to) < size => false,
                    _ => continue,
                };
                let call = host_call(probe, call)?;
                return Ok(if is_from_host {
                    ValueSource::CopiedFromHost(call)
                } else {
                    ValueSource::Transferred(call)
                });
            }
            Ok(match memory(address)? {
                Some(MemoryKind::Managed | MemoryKind::Pinned | MemoryKind::Registered) => ValueSource::HostMemory,
                _ => ValueSource::Unknown,
            })
        };
        self.checking.with_probe(self.launch.host, source).await
    }

    fn allocation<'a>(&self, lookup: &Lookup<'a>, address: u64) -> Fact<Option<&'a Allocation>> {
        let allocations = hip_calls::allocations(lookup, lookup.thread(self.launch.host)?)?;
        Ok(allocations.and_then(|all| all.below(address)).filter(|allocation| address < allocation.end()))
    }
}
