//! Remembers what was worked out from a shared value, for rules that are too slow to run on every frame.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use crate::journal::DebuggerId;
use crate::session::{Lookup, Revision, Want};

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

/// Remembers a function of a [`Lookup`] until the session changes, so that all panes and frames share one result.
pub struct LookupMemo<Key, Value>(Memo<Revision, LookupKey<Key>, (Value, Vec<Want>)>);

#[derive(PartialEq)]
struct LookupKey<Key> {
    debugger: DebuggerId,
    is_live: bool,
    key: Key,
}

impl<Key: PartialEq, Value: Clone> LookupMemo<Key, Value> {
    pub const fn new() -> Self {
        Self(Memo::new())
    }

    /// The facts that `compute` lacked are asked of `lookup` each time, as if it had run again.
    pub fn get(&self, lookup: &Lookup, key: Key, compute: impl FnOnce(&Lookup) -> Value) -> Value {
        let key = LookupKey { debugger: lookup.debugger, is_live: lookup.is_live(), key };
        let (value, wants) = &*self.0.get(lookup.session.revision(), key, || {
            let fresh = lookup.without_wants();
            (compute(&fresh), fresh.into_wants())
        });
        wants.iter().for_each(|want| _ = lookup.want(want.clone()));
        value.clone()
    }
}
