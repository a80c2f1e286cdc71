//! `--check lds`: steps a few workgroups of a launch from one access to LDS to the next, while the rest are held.

use anyhow::{Context as _, Result, ensure};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::checking::{CheckedLaunch, Checking};
use super::kernel_entry::{EnteredWorkgroup, enter};
use super::stepper::{Event, Stepper};
use crate::diagnosis::lds::{self, Conflict, LdsAccess, LdsHistory};
use crate::inspect::known;
use crate::isa::{self, Access, AccessKind, Register, Registers, Space};
use crate::journal::*;
use crate::protocol::*;
use crate::session::Lookup;

/// A workgroup is left after this many stops, so that no kernel costs more than seconds.
const MAX_STOPS: u64 = 2000;
/// A flat instruction that has reached global memory this often, and never LDS, gets no more stops.
const MAX_GLOBAL: u32 = 8;
/// LDS starts with any contents. With these, a write that was not seen cannot be taken for none.
const UNWRITTEN: u8 = 0x5a;

pub async fn check(checking: &Checking<'_>, launch: &CheckedLaunch) -> Result<Option<Finding>> {
    ensure!(checking.gdb.target().capabilities().lanes, "this debugger cannot read LDS");
    let entered = enter(checking, CheckKind::Lds, launch, None).await?;
    ensure!(!entered.is_empty(), "its launch failed");
    // The last is the likeliest to be at the edge of the data.
    let chosen = [0, entered.len() - 1].into_iter().dedup().map(|index| &entered[index]);
    let of = launch.named.grid.unwrap_or_default().volume();
    let (mut workgroups, mut is_whole) = (0, true);
    let mut outcome = None;
    for workgroup in chosen {
        let mut run = WorkgroupRun::new(checking, launch, workgroup).await?;
        outcome = run.step_through().await?;
        (workgroups, is_whole) = (workgroups + 1, is_whole && run.stops < MAX_STOPS);
        run.stepper.finish();
        if outcome.is_some() || !is_whole {
            break;
        }
    }
    checking.cover(CheckKind::Lds, &launch.kernel, CoveredExtent::Stepped { workgroups, of, is_whole });
    Ok(outcome)
}

fn may_reach_lds(listing: &Listing) -> Vec<Address> {
    let reaches = |text: &str| Access::decode(text).is_some_and(|it| matches!(it.space, Space::Local | Space::Generic));
    listing.instructions.iter().filter(|it| reaches(&it.text)).map(|it| it.address).collect()
}

struct WorkgroupRun<'a> {
    checking: &'a Checking<'a>,
    launch: &'a CheckedLaunch,
    position: Dim3,
    stepper: Stepper<'a>,
    size: u64,
    history: LdsHistory,
    register_numbers: FxHashMap<Box<str>, u16>,
    /// Each instruction that has reached LDS, as it was first seen, and its line's text.
    sites: FxHashMap<Address, (WaveSite, String)>,
    positions: FxHashMap<ThreadId, Position>,
    global_accesses: FxHashMap<Address, u32>,
    /// Another wave may yet write those bytes before the barrier, which would make it a race.
    unwritten_read: Option<LdsAccess>,
    stops: u64,
}

impl<'a> WorkgroupRun<'a> {
    async fn new(checking: &'a Checking<'a>, launch: &'a CheckedLaunch, workgroup: &EnteredWorkgroup) -> Result<Self> {
        let (gdb, first) = (checking.gdb, workgroup.waves[0]);
        let size = launch.description.shared + launch.named.shared;
        let fill =
            WriteBytes { context: Context::of(first), start: lds_start(), bytes: vec![UNWRITTEN; size as usize] };
        gdb.ask(fill).await.context("cannot write LDS")?;
        let registers = gdb.ask(RegisterNames { thread: first }).await?;
        let position = |&wave: &ThreadId| Some((wave, gdb.target().threads.get(wave)?.wave()?.position?));
        Ok(Self {
            checking,
            launch,
            position: workgroup.position,
            stepper: Stepper::new(checking, &workgroup.waves, &may_reach_lds),
            size,
            history: LdsHistory::new(size as usize),
            register_numbers: registers.iter().map(|register| (register.name.clone(), register.number)).collect(),
            sites: FxHashMap::default(),
            positions: workgroup.waves.iter().filter_map(position).collect(),
            global_accesses: FxHashMap::default(),
            unwritten_read: None,
            stops: 0,
        })
    }

    async fn step_through(&mut self) -> Result<Option<Finding>> {
        while self.stops < MAX_STOPS {
            let work = CheckWork::Stepping { workgroup: self.position, instructions: self.stops };
            self.checking.progress(CheckKind::Lds, &self.launch.kernel, work);
            let event = self.stepper.next_before_barrier().await?;
            if let Some(Event::At(wave, instruction)) = &event {
                self.stops += 1;
                let Some(access) = self.read_access(*wave, instruction).await? else { continue };
                if let Some(finding) = self.examine(access).await? {
                    return Ok(Some(finding));
                }
            } else if let Some(read) = self.unwritten_read.take() {
                return self.finding(&read, None, LdsProblem::Uninitialized).await.map(Some);
            } else if matches!(self.stepper.cross_barrier().await?, Event::End) {
                break;
            } else {
                self.stops += self.positions.len() as u64;
                self.history.barrier();
            }
        }
        Ok(None)
    }

    /// `None` if no lane reaches LDS.
    async fn read_access(&mut self, wave: ThreadId, instruction: &Instruction) -> Result<Option<LdsAccess>> {
        let access = Access::decode(&instruction.text).context("an instruction is not understood")?;
        let registers = self.read_registers(wave, &access).await?;
        let active = LaneSet(registers.exec().context("cannot read `exec`")?);
        let (mut lanes, mut is_private) = (Vec::new(), false);
        for lane in active.iter() {
            let first = access.address(lane.into(), &registers).context("cannot read an address register")?;
            for address in [first].into_iter().chain(access.second_address(lane.into(), &registers)) {
                match access.resolve(address) {
                    (Space::Local, offset) => lanes.push((lane, offset as u32)),
                    (space, _) => is_private = space == Space::Private,
                }
            }
        }
        let address = instruction.address;
        if lanes.is_empty() {
            // Unoptimised code reaches its own variables by flat instructions too.
            let count = self.global_accesses.entry(address).or_default();
            *count += u32::from(!active.is_empty());
            if (is_private || *count >= MAX_GLOBAL) && !self.sites.contains_key(&address) {
                self.stepper.forget(address);
            }
            return Ok(None);
        }
        if !self.sites.contains_key(&address) {
            let site = self.checking.site(wave, instruction, active).await?;
            let line = site.lines.first();
            let text = |lookup: &Lookup| {
                let source = line.map(|line| known(lookup.source(&line.file))).transpose()?.flatten();
                Ok::<_, Unavailable>(
                    source.zip(line).and_then(|(source, at)| source.line(at.line)).unwrap_or_default().to_owned(),
                )
            };
            let text = self.checking.gdb.gather(text).await?;
            self.sites.insert(address, (site, text));
        }
        let is_wait = access.kind == AccessKind::Read && lds::is_spin_wait(&self.sites[&address].1);
        Ok(Some(LdsAccess {
            wave,
            instruction: address,
            kind: access.kind,
            bytes: access.bytes,
            lanes,
            active,
            is_wait,
        }))
    }

    async fn read_registers(&self, thread: ThreadId, access: &Access) -> Result<isa::RegisterValues> {
        let wanted =
            access.address_registers().into_iter().chain([Registers::EXEC]).flat_map(Registers::iter).collect_vec();
        let number = |register: &Register| self.register_numbers.get(&*register.whole_name()).copied();
        let numbers = wanted.iter().map(number).collect::<Option<_>>().context("the wave lacks an address register")?;
        let values = self.checking.gdb.ask(RegisterValues { thread, numbers, decoded: false }).await?;
        let words = |value: &RegisterValue| match &value.contents {
            Contents::Number(number) => vec![*number],
            Contents::Words(words) => words.iter().map(|&word| word.into()).collect(),
            Contents::Text(_) => Vec::new(),
        };
        Ok(wanted.into_iter().zip(values.iter().map(words)).collect())
    }

    async fn examine(&mut self, access: LdsAccess) -> Result<Option<Finding>> {
        // Libraries such as rocPRIM read past their data on purpose, and drop what they get.
        let source = self.sites[&access.instruction].0.instruction.source.as_ref();
        let may_be_dropped = access.kind == AccessKind::Read && source.is_some_and(is_in_library);
        if let Some(past) = self.history.past_end(&access).filter(|_| !may_be_dropped) {
            return self.finding(&past, None, LdsProblem::PastEnd).await.map(Some);
        }
        let is_overwritten = self.sites[&access.instruction].0.instruction.text.contains("xchg");
        if self.unwritten_read.is_none()
            && let Some(read) = self.history.unwritten(&access).filter(|_| !may_be_dropped && !is_overwritten)
        {
            let contents = self.read_lds(access.wave).await?;
            self.unwritten_read = read.narrowed(|range| contents[range].iter().all(|&byte| byte == UNWRITTEN));
        }
        let conflicts = self.without_equal_writes(&access).await?;
        self.history.record(access.clone());
        match conflicts.first() {
            Some(first) => self.race(&access, first.earlier, &conflicts).await.map(Some),
            None => Ok(None),
        }
    }

    async fn without_equal_writes(&mut self, access: &LdsAccess) -> Result<Vec<Conflict>> {
        let is_own = |access: &LdsAccess| !self.sites[&access.instruction].0.lines.first().is_some_and(is_in_library);
        let mut conflicts = self.history.conflicts(access);
        conflicts.retain(|conflict| is_own(access) || is_own(self.history.access(conflict.earlier)));
        let is_write = |conflict: &Conflict| self.history.access(conflict.earlier).kind == AccessKind::Write;
        if access.kind == AccessKind::Write && !conflicts.is_empty() && conflicts.iter().all(is_write) {
            let before = self.read_lds(access.wave).await?;
            self.stepper.step(access.wave).await?;
            let after = self.read_lds(access.wave).await?;
            conflicts.retain(|conflict| before[conflict.byte] != after[conflict.byte]);
        }
        Ok(conflicts)
    }

    async fn read_lds(&self, wave: ThreadId) -> Result<Vec<u8>> {
        let read = ReadBytes { context: Some(Context::of(wave)), start: lds_start(), length: self.size, keep: false };
        let contents = self.checking.gdb.ask(read).await?.from(0).to_vec();
        ensure!(contents.len() as u64 == self.size, "cannot read LDS");
        Ok(contents)
    }

    async fn race(&self, later: &LdsAccess, earlier: usize, conflicts: &[Conflict]) -> Result<Finding> {
        let shared = conflicts.iter().filter(|it| it.earlier == earlier).map(|it| it.byte).collect_vec();
        let involved = |access: &LdsAccess| access.narrowed(|range| shared.iter().any(|byte| range.contains(byte)));
        let pair = involved(self.history.access(earlier)).zip(involved(later)).context("a conflict has no lanes")?;
        let (write, other) = if pair.1.kind == AccessKind::Write { (pair.1, pair.0) } else { pair };
        let write_is_first = self.history.runs_before(write.instruction, other.instruction);
        let problem = LdsProblem::Race { other: Box::new(self.site(&other)), other_access: other.kind, write_is_first };
        self.finding(&write, Some(&other), problem).await
    }

    fn site(&self, access: &LdsAccess) -> WaveSite {
        let (position, site) = (self.positions.get(&access.wave).copied(), self.sites[&access.instruction].0.clone());
        WaveSite { position, lanes: access.lane_set(), active: access.active, ..site }
    }

    async fn finding(&self, access: &LdsAccess, other: Option<&LdsAccess>, problem: LdsProblem) -> Result<Finding> {
        let (site, both) = (self.site(access), || [access].into_iter().chain(other));
        // An index of -1 wraps round.
        let offset = i64::from(access.lanes[0].1.cast_signed());
        let uses = both().map(|it| &*self.sites[&it.instruction].1).collect_vec();
        let narrowest = both().map(|it| it.bytes).min().unwrap_or(access.bytes);
        let element = |lookup: &Lookup| {
            let Some(line) = site.lines.first() else { return Ok::<_, Unavailable>(None) };
            let Some(source) = known(lookup.source(&line.file))? else { return Ok(None) };
            let text = (1..=source.lines()).filter_map(|number| source.line(number)).collect_vec();
            Ok(lds::element_at(&text, line.line as usize, &uses, offset, narrowest))
        };
        let element = self.checking.gdb.gather(element).await?;
        // Waves may order themselves with atomics and flags in ways that are not followed.
        let orders_itself = |(site, text): &(WaveSite, String)| {
            lds::is_spin_wait(text)
                || Access::decode(&site.instruction.text).is_some_and(|it| it.kind == AccessKind::Atomic)
        };
        let is_exact = other.is_none() || !self.sites.values().any(orders_itself);
        let defect = LdsDefect { problem, access: access.kind, offset, bytes: access.bytes, element, size: self.size };
        let launch = Some(self.launch.named.clone());
        Ok(Finding {
            kind: CheckKind::Lds,
            thread: access.wave,
            site: Some(site),
            is_exact,
            launch,
            defect: Defect::Lds(defect),
        })
    }
}

fn lds_start() -> Pointer {
    Pointer { space: AddressSpace::Local, address: Address(0) }
}

fn is_in_library(line: &SourceLine) -> bool {
    is_library_file(&line.file.to_string())
}
