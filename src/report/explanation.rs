//! The words that every kind of verdict has: a headline, sentences and advice.

use serde::Serialize;

use crate::diagnosis::Advice;

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// One line with no address in it, so that it is equal between runs and ranks.
    pub headline: String,
    /// The most important comes first.
    pub sentences: Vec<Sentence>,
    /// What to try next, best first.
    pub next: Vec<Advice>,
}

/// One or two whole sentences, not wrapped. Names from the source are in backticks. In JSON it is the text alone.
#[derive(Clone, Debug)]
pub struct Sentence {
    pub topic: Topic,
    pub text: String,
}

/// The question that a sentence answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    /// What went wrong.
    What,
    /// Which lanes and waves, and what they did.
    Who,
    /// At which address, or through which calls.
    Where,
    /// Which launch the wave belongs to.
    Launch,
    /// What the host did and does.
    Host,
}

impl Topic {
    pub fn sentence(self, text: impl Into<String>) -> Sentence {
        Sentence { topic: self, text: text.into() }
    }
}

impl Serialize for Sentence {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}
