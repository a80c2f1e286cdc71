//! Keeps a flood of output out of the journal, and says how much was left out. The writer never waits.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

/// This much output is journalled whole. Beyond it, only the tail of each period is.
const BURST: usize = 4 << 20;
const TAIL: usize = 16 << 10;
const PERIOD: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct LimitedOutput(Rc<RefCell<State>>);

struct State {
    deliver: Box<dyn Fn(Vec<u8>)>,
    /// How many more bytes may pass whole. It grows by [`TAIL`] each second.
    allowance: usize,
    refilled: Instant,
    /// The latest bytes of a flood, and how many came before them.
    tail: Vec<u8>,
    dropped: usize,
}

impl LimitedOutput {
    pub fn new(deliver: impl Fn(Vec<u8>) + 'static) -> Self {
        let (deliver, refilled) = (Box::new(deliver), Instant::now());
        Self(Rc::new(RefCell::new(State { deliver, allowance: BURST, refilled, tail: Vec::new(), dropped: 0 })))
    }

    pub fn push(&self, bytes: &[u8]) {
        let state = &mut *self.0.borrow_mut();
        if state.tail.is_empty() {
            let regained = (state.refilled.elapsed().as_secs_f64() * TAIL as f64) as usize;
            (state.allowance, state.refilled) = (BURST.min(state.allowance + regained), Instant::now());
            if let Some(left) = state.allowance.checked_sub(bytes.len()) {
                state.allowance = left;
                return (state.deliver)(bytes.into());
            }
            let output = self.clone();
            spawn_local(async move {
                sleep(PERIOD).await;
                output.flush();
            });
        }
        state.tail.extend(bytes);
        state.dropped += state.tail.drain(..state.tail.len().saturating_sub(TAIL)).len();
    }

    /// Delivers the tail of a flood now. A program's last lines must be there when it stops.
    pub fn flush(&self) {
        let state = &mut *self.0.borrow_mut();
        if state.dropped > 0 {
            let dropped = std::mem::take(&mut state.dropped);
            (state.deliver)(format!("\n[wavebreak: {dropped} bytes of output were not kept]\n").into());
        }
        if !state.tail.is_empty() {
            (state.deliver)(std::mem::take(&mut state.tail));
            (state.allowance, state.refilled) = (0, Instant::now());
        }
    }

    pub async fn read_to_end(self, mut output: impl AsyncRead + Unpin) {
        let mut buffer = vec![0; 8 << 10];
        while let Ok(length @ 1..) = output.read(&mut buffer).await {
            self.push(&buffer[..length]);
            tokio::task::yield_now().await;
        }
        self.flush();
    }
}
