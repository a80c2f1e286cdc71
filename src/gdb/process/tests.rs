//! Any bytes, in any chunks, through the line reader and a session.

use bstr::ByteSlice;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::journal::{DebuggerId, Entry, Event};
use crate::session::Session;

const PIECES: &[&[u8]] = &[
    b"\n",
    b"\r\n",
    b"(gdb) \n",
    b"=thread-group-started,id=\"i1\",pid=\"7\"\n",
    b"=thread-group-exited,id=\"i1\"\n",
    b"=thread-created,id=\"1\",group-id=\"i1\"\n",
    b"=thread-created,id=\"2\",group-id=\"i9\"\n",
    b"=thread-exited,id=\"1\",group-id=\"i1\"\n",
    b"*running,thread-id=\"all\"\n",
    b"*stopped,reason=\"signal-received\",signal-name=\"SIGSEGV\",thread-id=\"2\",stopped-threads=\"all\"",
    b",frame={addr=\"0x10\",arch=\"amdgcn:gfx942\"}",
    b"=breakpoint-created,bkpt={number=\"1\"",
    b"1^done",
    b"~\"\\e[31m\\303",
    b"\"",
    b"}",
    b"\x1b]0;",
];

/// A pipe that gives its bytes in reads of these sizes, in turn.
struct Chunked<'a, Sizes>(&'a [u8], Sizes);

impl<Sizes: Iterator<Item = usize>> Read for Chunked<'_, Sizes> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(&mut buffer[..self.1.next().unwrap()])
    }
}

fn lines(bytes: &[u8], sizes: &[usize], longest: usize) -> Vec<Vec<u8>> {
    let (sender, mut slices) = mpsc::channel(bytes.len() + 1);
    read_lines(Chunked(bytes, sizes.iter().copied().cycle()), longest, &sender);
    std::iter::from_fn(|| slices.try_recv().ok()).flatten().collect()
}

proptest! {
    #![proptest_config(crate::seeded(128))]
    #[test]
    fn any_bytes_in_any_chunks_are_the_same_lines(
        pieces in prop::collection::vec(prop_oneof![5 => select(PIECES).prop_map(Vec::from), 1 => any::<Vec<u8>>()], 0..40),
        sizes in prop::collection::vec(1..200usize, 1..6),
    ) {
        let bytes = pieces.concat();
        let lines = lines(&bytes, &sizes, MAX_LINE);
        let whole = bytes.lines_with_terminator().map(|line| line.strip_suffix(b"\n").unwrap_or(line));
        prop_assert!(whole.eq(lines.iter().map(Vec::as_slice)));

        let mut session = Session::default();
        for line in lines {
            session.apply(&Entry { at: Duration::ZERO, debugger: DebuggerId::default(), event: Event::Received(line) });
            let threads = &session.current_target().threads;
            prop_assert_eq!(threads.running(), threads.iter().filter(|thread| thread.running).count());
        }
        prop_assert!(session.console.lines().all(|line| line.text.chars().all(|c| c == '\t' || !c.is_control())));
    }
}

#[test]
fn a_line_past_the_limit_is_cut_and_the_next_is_whole() {
    let longest = 1 << 20;
    let bytes = ["x".repeat(longest), "y".repeat(3 * longest), "z".into()].join("\n");
    let [fitting, cut, next] = &lines(bytes.as_bytes(), &[50_000], longest)[..] else { panic!("not three lines") };
    assert_eq!((fitting.len(), &next[..]), (longest, &b"z"[..]));
    assert_eq!(cut[KEPT_START - 1..].as_bstr(), "y [wavebreak: the rest is dropped; a line may have at most 1 MiB]");
}
