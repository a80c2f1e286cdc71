//! Queries about the device: agents, queues, dispatches, lanes and precise memory.

use crate::mi::Value;
use crate::protocol::*;

queries! {
    /// Needs [`Capabilities::topology`].
    pub struct Topology;

    /// The sum of all queues' read positions, which shows kernels that are too short for any sample to catch.
    /// Needs [`Capabilities::topology`].
    pub struct PacketsRead;

    /// Read from `exec`, which is quicker than `-lane-info` and works with upstream GDB.
    pub struct ExecMask {
        pub thread: ThreadId,
    }

    pub struct PreciseMemory {
        pub inferior: InferiorId,
    }
}

#[derive(Clone, Debug, Default)]
pub struct Devices {
    pub agents: Vec<Agent>,
    pub queues: Vec<Queue>,
    pub dispatches: Vec<Dispatch>,
}

#[derive(Clone, Debug)]
pub struct Agent {
    pub inferior: InferiorId,
    pub number: u32,
    pub supported: bool,
    pub architecture: String,
    pub name: String,
    /// PCI `dddd:bb:dd.f`, or `bb:dd.f` before ROCm 6.2.
    pub location: String,
    pub simds: Option<u64>,
    pub wave_slots: Option<u64>,
}

#[derive(Clone, Debug)]
pub struct Queue {
    pub number: u32,
    pub kind: String,
}

#[derive(Clone, Debug)]
pub struct Dispatch {
    pub number: u32,
    /// In work-items, like `workgroup` and `cluster`.
    pub grid: Dim3,
    pub workgroup: Dim3,
    pub cluster: Option<Dim3>,
    pub kernel: Address,
}

impl Devices {
    pub fn agent(&self, number: Option<u32>) -> Option<&Agent> {
        self.agents.iter().find(|agent| Some(agent.number) == number)
    }

    pub fn dispatch(&self, number: Option<u32>) -> Option<&Dispatch> {
        self.dispatches.iter().find(|dispatch| Some(dispatch.number) == number)
    }
}

impl Dispatch {
    /// HIP's `gridDim`.
    pub fn workgroups(&self) -> Dim3 {
        self.grid.zip(self.workgroup, |grid, workgroup| grid.div_ceil(workgroup.max(1)))
    }

    /// HIP's `blockIdx`: the wave's workgroup in the grid, not in its cluster.
    pub fn block_index(&self, position: Position) -> Dim3 {
        let (Some(size), Some(cluster)) = (self.cluster, position.cluster) else { return position.workgroup };
        let per_cluster = size.zip(self.workgroup, |items, workgroup| items / workgroup.max(1));
        cluster.zip(per_cluster, u32::saturating_mul).zip(position.workgroup, u32::saturating_add)
    }

    /// The size of one workgroup, which is smaller at the grid's edge.
    pub fn size_of(&self, block_index: Dim3) -> Dim3 {
        let origin = block_index.zip(self.workgroup, u32::saturating_mul);
        self.grid.zip(origin, u32::saturating_sub).zip(self.workgroup, u32::min)
    }

    /// HIP's `threadIdx`, or `None` for a lane beyond the workgroup's last work-item.
    pub fn work_item(&self, position: Position, lane: Lane, wave_size: u32) -> Option<Dim3> {
        let (size, flat) = (self.size_of(self.block_index(position)), position.flat_work_item(lane, wave_size));
        (flat < size.volume()).then(|| size.unflatten(flat))
    }

    /// How many waves the whole dispatch has, resident or not.
    pub fn waves(&self, wave_size: u32) -> u64 {
        let parts = |grid: u32, size: u32| [(grid / size.max(1), size), (1, grid % size.max(1))];
        let (grid, size) = (self.grid, self.workgroup);
        itertools::iproduct!(parts(grid.x, size.x), parts(grid.y, size.y), parts(grid.z, size.z))
            .map(|(x, y, z)| {
                let (count, size) = (Dim3 { x: x.0, y: y.0, z: z.0 }, Dim3 { x: x.1, y: y.1, z: z.1 });
                count.volume().saturating_mul(size.volume().div_ceil(wave_size.max(1).into()))
            })
            .fold(0, u64::saturating_add)
    }
}

impl Query for Topology {
    type Answer = Devices;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        ["-agent-info", "-queue-info", "-dispatch-info"].map(String::from).into()
    }

    fn read(&self, replies: &[Reply]) -> Fact<Devices> {
        all_done(replies)?;
        let rows = |name| replies.iter().flat_map(move |reply| reply.get(name).items());
        Ok(Devices {
            agents: rows("agents").filter_map(read_agent).collect(),
            queues: rows("queues")
                .filter_map(|row| Some(Queue { number: qualified(row)?.1, kind: row.get("type").text() }))
                .collect(),
            dispatches: rows("dispatches").filter_map(read_dispatch).collect(),
        })
    }

    fn scope(&self) -> Scope {
        Scope::ThreadList
    }
}

impl Query for PacketsRead {
    type Answer = u64;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec!["-queue-info".into()]
    }

    fn read(&self, replies: &[Reply]) -> Fact<u64> {
        let queues = nth(replies, 0)?.get("queues").items();
        Ok(queues.filter_map(|queue| parse_integer(&queue.get("read").text())).fold(0, u64::saturating_add))
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}

/// `id="INFERIOR.NUMBER"`.
fn qualified(row: Value) -> Option<(InferiorId, u32)> {
    let id = row.get("id").string()?;
    let (inferior, number) = id.split_once('.').unwrap_or(("1", &id));
    Some((inferior.parse().ok()?, number.parse().ok()?))
}

fn read_agent(row: Value) -> Option<Agent> {
    let (inferior, number) = qualified(row)?;
    Some(Agent {
        inferior,
        number,
        supported: !row.get("state").is("U"),
        architecture: row.get("architecture").text(),
        name: row.get("name").text(),
        location: row.get("location").text(),
        simds: row.get("cores").parse(),
        wave_slots: row.get("threads").parse(),
    })
}

fn read_dispatch(row: Value) -> Option<Dispatch> {
    let size = |name| Dim3::parse(&row.get(name).text(), 1);
    Some(Dispatch {
        number: qualified(row)?.1,
        grid: size("grid")?,
        workgroup: size("workgroup")?,
        cluster: size("cluster"),
        kernel: row.get("kernel-function").parse().unwrap_or_default(),
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exec {
    pub active: LaneSet,
    pub wave_size: u32,
}

impl Query for ExecMask {
    type Answer = Exec;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let evaluate = |expression| {
            format!("-data-evaluate-expression --thread {} --frame 0 --language c {expression}", self.thread)
        };
        vec![evaluate("$exec"), evaluate("sizeof($exec)")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Exec> {
        let number = |index| {
            parse_integer(&nth(replies, index)?.get("value").text())
                .ok_or(Unavailable::because("`exec` cannot be read"))
        };
        let wave_size = if number(1)? == 4 { 32 } else { 64 };
        Ok(Exec { active: LaneSet(number(0)? & LaneSet::first_n(wave_size).0), wave_size })
    }

    fn scope(&self) -> Scope {
        Scope::Thread(self.thread)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PreciseMemoryState {
    pub asked: bool,
    pub in_effect: bool,
}

impl Query for PreciseMemory {
    type Answer = PreciseMemoryState;

    /// The console's text has the effect in every release; MI has it only in ROCgdb.
    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console(&self.inferior.option(), "show amdgpu precise-memory")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<PreciseMemoryState> {
        let text = nth(replies, 0)?.text();
        Ok(PreciseMemoryState { asked: text.contains(" is on"), in_effect: text.contains("currently enabled") })
    }

    fn scope(&self) -> Scope {
        Scope::Process
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dispatch(grid: &str, workgroup: &str, cluster: &str) -> Dispatch {
        let size = |text| Dim3::parse(text, 1);
        Dispatch {
            number: 1,
            grid: size(grid).unwrap(),
            workgroup: size(workgroup).unwrap(),
            cluster: size(cluster),
            kernel: Address(0),
        }
    }

    #[test]
    fn clips_workgroups_at_the_edge_of_the_grid() {
        let dispatch = dispatch("[1000]", "[256]", "-");
        assert_eq!((dispatch.waves(64), dispatch.waves(32)), (16, 32));
        let last = "(3,0,0)/3".parse().unwrap();
        assert_eq!(dispatch.work_item(last, 39, 64).map(|item| item.x), Some(231));
        assert_eq!(dispatch.work_item(last, 40, 64), None);
    }

    #[test]
    fn finds_the_block_index_inside_a_cluster() {
        let position = "(2,0,0)/(1,0,0)/0".parse().unwrap();
        assert_eq!(dispatch("[2048,1,1]", "[256,1,1]", "[512,1,1]").block_index(position).x, 5);
    }
}
