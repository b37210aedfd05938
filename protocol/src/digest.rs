//! The small summary of a transcript that a host keeps, and that the worker view is made from.

use std::{collections::VecDeque, fmt, iter::Sum, ops::AddAssign};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What model requests have cost.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Spend {
    pub requests: u64,
    pub tokens: u64,
    /// How many of those were read from the provider's cache.
    pub cached_tokens: u64,
    /// The cost of the requests that had a price.
    pub usd: f64,
    /// The tokens that had none.
    pub unpriced_tokens: u64,
}

impl Spend {
    /// What was added to a running total since it stood at `earlier`.
    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            requests: self.requests.saturating_sub(earlier.requests),
            tokens: self.tokens.saturating_sub(earlier.tokens),
            cached_tokens: self.cached_tokens.saturating_sub(earlier.cached_tokens),
            usd: (self.usd - earlier.usd).max(0.0),
            unpriced_tokens: self.unpriced_tokens.saturating_sub(earlier.unpriced_tokens),
        }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, more: Self) {
        self.requests = self.requests.saturating_add(more.requests);
        self.tokens = self.tokens.saturating_add(more.tokens);
        self.cached_tokens = self.cached_tokens.saturating_add(more.cached_tokens);
        self.usd += more.usd;
        self.unpriced_tokens = self.unpriced_tokens.saturating_add(more.unpriced_tokens);
    }
}

impl Sum for Spend {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut total = Self::default();
        parts.for_each(|part| total += part);
        total
    }
}

impl fmt::Display for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let round = |tokens: u64| match tokens {
            ..10_000 => tokens.to_string(),
            10_000..10_000_000 => format!("{}k", tokens / 1_000),
            _ => format!("{}M", tokens / 1_000_000),
        };
        match (self.tokens, self.cached_tokens) {
            (0, _) => return f.write_str("nothing"),
            (all, 0) => write!(f, "{} tokens, ", round(all))?,
            (all, cached) => write!(f, "{} tokens ({} cached), ", round(all), round(cached))?,
        }
        match self.unpriced_tokens {
            0 => write!(f, "${:.2}", self.usd),
            unpriced if unpriced == self.tokens => f.write_str("cost unknown"),
            _ => write!(f, "${:.2} plus an unknown cost", self.usd),
        }
    }
}

/// An agent's recent work. Its size is bounded however long the transcript grows.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Digest {
    /// The latest turns, oldest first.
    pub turns: VecDeque<Turn>,
    /// How many turns there have been in all.
    pub total_turns: u64,
    /// The files written through the agent's own edit tools, latest last.
    pub files: VecDeque<String>,
    pub latest_error: Option<Mishap>,
    pub compactions: u32,
    pub spend: Spend,
    pub context: Option<ContextFill>,
    /// How many calls were blocked as repeats.
    pub blocked_calls: u32,
    /// How many edits changed no byte.
    pub idle_edits: u32,
    /// The files that it has rewritten many times, with how many.
    pub churn: Vec<(String, u32)>,
    /// The calls that have returned and whose work goes on.
    pub background: Vec<Call>,
    /// The id of the latest reply that is counted in `spend`.
    pub last_reply: Option<String>,
    /// Transcript rows and events of a kind that the adapter does not know.
    pub skipped_rows: u64,
}

/// One message in a transcript.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub at: Option<Timestamp>,
    pub speaker: Speaker,
    pub text: String,
    pub calls: Vec<Call>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    Agent,
    Person,
    Mail,
}

/// One tool call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: String,
    pub tool: String,
    /// What it was about: the command, the path or the query.
    pub subject: String,
    /// Whether it hands work to another agent.
    pub subagent: bool,
    /// `None` while it runs.
    pub result: Option<CallResult>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallResult {
    pub failed: bool,
    /// The end of the output.
    pub tail: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mishap {
    pub at: Option<Timestamp>,
    /// The tool call that failed, or the model.
    pub source: String,
    pub text: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextFill {
    pub tokens: u64,
    pub window: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unpriced_model_never_reads_as_free() {
        let priced = Spend { requests: 1, tokens: 12_000, usd: 0.5, ..Spend::default() };
        let unpriced = Spend { requests: 1, tokens: 900, unpriced_tokens: 900, ..Spend::default() };
        assert_eq!(priced.to_string(), "12k tokens, $0.50");
        assert_eq!(unpriced.to_string(), "900 tokens, cost unknown");
        assert_eq!(Spend { cached_tokens: 9000, ..priced }.to_string(), "12k tokens (9000 cached), $0.50");
        let both: Spend = [priced, unpriced].into_iter().sum();
        assert_eq!(both.to_string(), "12k tokens, $0.50 plus an unknown cost");
    }
}
