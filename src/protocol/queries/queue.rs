//! The packets of a GPU's queue, which tell how far the host has run ahead of a dispatch.

use crate::protocol::text::read_hex;
use crate::protocol::*;

const PACKET_BYTES: u64 = 64;
/// ROCm's largest queue.
const MAX_PACKETS: u64 = 1 << 17;

queries! {
    /// Needs [`Capabilities::topology`].
    pub struct PlaceInQueue {
        pub inferior: InferiorId,
        pub queue: u32,
        pub dispatch: u32,
    }

    /// A dispatch's own packet, and all that were queued after it. The thread is a host thread.
    pub struct ReadPackets {
        pub thread: ThreadId,
        pub place: QueuePlace,
    }

    /// Positions count packets since the queue was made.
    #[derive(Copy)]
    pub struct QueuePlace {
        ring: u64,
        capacity: u64,
        dispatch: u64,
        read: u64,
        write: u64,
    }
}

/// An AQL packet, as the HSA specification lays it out.
#[derive(Clone, Debug, PartialEq)]
pub enum Packet {
    /// Equal for dispatches of one kernel with one grid and one workgroup size.
    Dispatch(Vec<u8>),
    /// The host has taken the place, and has not filled it yet.
    Unwritten,
    Other,
}

impl QueuePlace {
    pub fn is_full(&self) -> bool {
        self.write - self.read >= self.capacity
    }
}

impl Query for PlaceInQueue {
    type Answer = QueuePlace;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let Self { inferior, queue, dispatch } = self;
        vec![format!("-queue-info {inferior}.{queue}"), format!("-dispatch-info {inferior}.{dispatch}")]
    }

    fn read(&self, replies: &[Reply]) -> Fact<QueuePlace> {
        let (queue, dispatch) = (nth(replies, 0)?.get("queues"), nth(replies, 1)?.get("dispatches"));
        let place = || {
            let (queue, dispatch) = (queue.items().next()?, dispatch.items().next()?);
            let number = |name| parse_integer(&queue.get(name).text());
            // `AMDGPU Dispatch 1:2:1 (PKID 7)`.
            let packet = dispatch.get("target-id").text().split_once("(PKID ")?.1.strip_suffix(')')?.parse().ok()?;
            let (ring, capacity) = (number("addr")?, number("size")? / PACKET_BYTES);
            Some(QueuePlace { ring, capacity, dispatch: packet, read: number("read")?, write: number("write")? })
        };
        let is_sound = |place: &QueuePlace| {
            let queued = place.write.saturating_sub(place.dispatch);
            place.read <= place.write && (1..=place.capacity).contains(&queued) && place.capacity <= MAX_PACKETS
        };
        place().filter(is_sound).ok_or(Unavailable::because("GDB does not tell where the dispatch is in its queue"))
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}

impl Query for ReadPackets {
    type Answer = Vec<Packet>;

    fn commands(&self, _: &Capabilities) -> Vec<String> {
        let QueuePlace { ring, capacity, dispatch, write, .. } = self.place;
        let (first, count) = (dispatch % capacity.max(1), write.saturating_sub(dispatch));
        let before_end = count.min(capacity.saturating_sub(first));
        let parts = [(first, before_end), (0, count - before_end)].into_iter().filter(|&(_, count)| count > 0);
        let read = |(first, count): (u64, u64)| {
            let (start, length) = (ring.wrapping_add(first * PACKET_BYTES), count * PACKET_BYTES);
            format!("-data-read-memory-bytes --thread {} --language c {start:#x} {length}", self.thread)
        };
        parts.map(read).collect()
    }

    fn read(&self, replies: &[Reply]) -> Fact<Vec<Packet>> {
        const INVALID: u8 = 1;
        const KERNEL_DISPATCH: u8 = 2;
        all_done(replies)?;
        let blocks = replies.iter().flat_map(|reply| reply.get("memory").items());
        let bytes: Vec<u8> = blocks.filter_map(|block| read_hex(block.get("contents").raw())).flatten().collect();
        let QueuePlace { dispatch, read, write, .. } = self.place;
        let packet = |(bytes, position): (&[u8], u64)| match bytes[0] {
            // The GPU marks the packets that it has read as invalid, and leaves the rest of them.
            INVALID if position >= read && position > dispatch => Packet::Unwritten,
            INVALID | KERNEL_DISPATCH => Packet::Dispatch([&bytes[4..10], &bytes[12..24], &bytes[32..40]].concat()),
            _ => Packet::Other,
        };
        let packets: Vec<_> = bytes.chunks_exact(PACKET_BYTES as usize).zip(dispatch..write).map(packet).collect();
        let is_whole = packets.len() as u64 == write.saturating_sub(dispatch);
        is_whole.then_some(packets).ok_or(Unavailable::because("the queue cannot be read"))
    }

    fn scope(&self) -> Scope {
        Scope::Stop(None)
    }
}
