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

/// What stands before a row of an explanation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Label {
    Topic(Topic),
    HowSure,
    Next,
    /// Other faults.
    Others,
    /// The instruction.
    Code,
}

impl Label {
    pub const WIDTH: usize = "how sure".len();

    pub fn word(self) -> &'static str {
        match self {
            Self::Topic(Topic::What) => "what",
            Self::Topic(Topic::Who) => "who",
            Self::Topic(Topic::Where) => "where",
            Self::Topic(Topic::Launch) => "launch",
            Self::Topic(Topic::Host) => "host",
            Self::HowSure => "how sure",
            Self::Next => "next",
            Self::Others => "others",
            Self::Code => "code",
        }
    }

    /// The order of the rows. Topics keep the order of their sentences, since one may lean on another.
    pub fn rank(self) -> u8 {
        match self {
            Self::Topic(Topic::Host) => 1,
            Self::Topic(_) => 0,
            Self::Code => 2,
            Self::HowSure => 3,
            Self::Next => 4,
            Self::Others => 5,
        }
    }
}

/// The sentences of each topic, in the order in which the topics first come.
pub fn by_topic(sentences: &[Sentence]) -> Vec<(Topic, Vec<&str>)> {
    let mut topics: Vec<(Topic, Vec<&str>)> = Vec::new();
    for Sentence { topic, text } in sentences {
        match topics.iter_mut().find(|(known, _)| known == topic) {
            Some((_, texts)) => texts.push(text),
            None => topics.push((*topic, vec![text])),
        }
    }
    topics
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
