//! Queries that spare a rank the list of all its waves.

use crate::protocol::*;

queries! {
    /// How many waves are at each pc. It needs a GDB with Python.
    pub struct CountWaves;

    /// The waves at one position, which is one for each dispatch that has it.
    pub struct FindWaves {
        /// As a wave's name has it: `(3,0,0)/1`.
        pub position: String,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WaveCount {
    pub waves: usize,
    pub example: ThreadId,
}

impl Query for CountWaves {
    type Answer = Vec<WaveCount>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        vec![console("", python(include_str!("../python/count_waves.py")))]
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<WaveCount>> {
        let count = |line: &str| {
            let (waves, example) = line.strip_prefix("waves ")?.split_once(' ')?;
            Some(WaveCount { waves: waves.parse::<u32>().ok()? as usize, example: example.trim().parse().ok()? })
        };
        Ok(nth(replies, 0)?.text().lines().filter_map(count).collect())
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }

    fn disturbs_selection(&self) -> bool {
        true
    }
}

impl Query for FindWaves {
    type Answer = Vec<ThreadId>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let pattern = self.position.replace('(', "[(]").replace(')', "[)]");
        vec![console("", format!("thread find ^AMDGPU Wave [^ ]* {pattern}$"))]
    }

    /// GDB prints `Thread 9 has target id 'AMDGPU Wave 1:1:1:7 (1,0,0)/2'`.
    fn read(&self, replies: &[Reply]) -> Fact<Vec<ThreadId>> {
        let id = |line: &str| line.strip_prefix("Thread ")?.split_once(" has target id ")?.0.parse().ok();
        Ok(nth(replies, 0)?.text().lines().filter_map(id).collect())
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}
