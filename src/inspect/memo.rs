//! Remembers what was worked out from a shared value, for rules that are too slow to run on every frame.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::{Arc, Weak};

const MAX_ENTRIES: usize = 64;

pub struct Memo<Source, Key, Value>(RefCell<VecDeque<MemoEntry<Source, Key, Value>>>);

struct MemoEntry<Source, Key, Value> {
    /// Holding it keeps its address from being used again.
    source: Weak<Source>,
    key: Key,
    value: Rc<Value>,
}

impl<Source, Key: PartialEq, Value> Memo<Source, Key, Value> {
    pub const fn new() -> Self {
        Self(RefCell::new(VecDeque::new()))
    }

    /// `compute` must depend on `source` and `key` alone.
    pub fn get(&self, source: &Arc<Source>, key: Key, compute: impl FnOnce() -> Value) -> Rc<Value> {
        let is_it = |kept: &&MemoEntry<_, _, _>| kept.source.as_ptr() == Arc::as_ptr(source) && kept.key == key;
        if let Some(kept) = self.0.borrow().iter().find(is_it) {
            return kept.value.clone();
        }
        let value = Rc::new(compute());
        let mut all = self.0.borrow_mut();
        all.retain(|kept| kept.source.strong_count() > 0);
        all.truncate(MAX_ENTRIES - 1);
        all.push_front(MemoEntry { source: Arc::downgrade(source), key, value: value.clone() });
        value
    }
}
