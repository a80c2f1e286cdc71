//! A hang's samples, for as long as the program stands where the last one left it.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::Target;
use crate::journal::Sampling;

pub struct Sampled {
    pub sampling: Arc<Sampling>,
    /// Room for what a diagnosis derives from the samples, which is too slow to derive for every frame.
    pub verdict: OnceLock<Box<dyn Any + Send + Sync>>,
    departures: usize,
}

impl Target {
    pub fn sampled(&self) -> Option<&Sampled> {
        self.sampled.as_deref().filter(|sampled| sampled.departures == self.departures)
    }

    pub(super) fn keep_samples(&mut self, sampling: &Arc<Sampling>) {
        let sampled = Sampled { sampling: sampling.clone(), verdict: OnceLock::new(), departures: self.departures };
        self.sampled = Some(Arc::new(sampled));
    }
}
