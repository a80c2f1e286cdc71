//! The threads of which only the numbers are known. They are kept as ranges, so a rank's waves cost nothing until
//! they are listed.

use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Default)]
pub(super) struct AnnouncedThreads {
    /// The end of each range, by its start.
    ranges: BTreeMap<u32, u32>,
    count: usize,
}

impl AnnouncedThreads {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn contains(&self, id: u32) -> bool {
        self.ranges.range(..=id).next_back().is_some_and(|(_, &end)| id < end)
    }

    pub fn add(&mut self, ids: Range<u32>) {
        self.remove(ids.clone());
        self.count += ids.len();
        match self.ranges.range_mut(..ids.start).next_back() {
            Some((_, end)) if *end == ids.start => *end = ids.end,
            _ if ids.is_empty() => {}
            _ => drop(self.ranges.insert(ids.start, ids.end)),
        }
    }

    /// Gives how many of them there were.
    pub fn remove(&mut self, ids: Range<u32>) -> usize {
        let before = self.count;
        while let Some((&start, &end)) = self.ranges.range(..ids.end).next_back()
            && start.max(ids.start) < end.min(ids.end)
        {
            self.ranges.remove(&start);
            self.count -= (start.max(ids.start)..end.min(ids.end)).len();
            self.ranges.extend([(start, ids.start), (ids.end, end)].into_iter().filter(|(start, end)| start < end));
        }
        before - self.count
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn behaves_as_a_set(changes in prop::collection::vec((any::<bool>(), 0..30u32, 0..9u32), 0..20)) {
            let (mut ranges, mut set) = (AnnouncedThreads::default(), BTreeSet::new());
            for (adds, first, count) in changes {
                let ids = first..first + count;
                if adds {
                    ranges.add(ids.clone());
                    set.extend(ids);
                } else {
                    prop_assert_eq!(ranges.remove(ids.clone()), ids.filter(|id| set.remove(id)).count());
                }
                prop_assert_eq!(ranges.len(), set.len());
                prop_assert!((0..40).all(|id| ranges.contains(id) == set.contains(&id)));
            }
        }
    }
}
