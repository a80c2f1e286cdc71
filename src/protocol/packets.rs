//! Whether the GPU's queues move, which shows kernels that are too short for any sample to catch.

use super::*;

questions! {
    /// The sum of all queues' read positions. Needs [`Capabilities::topology`].
    pub struct PacketsRead;
}

impl Question for PacketsRead {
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
