//! How much of a subscription's allowance is used, as its provider last said.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// One stretch of time over which a provider counts use.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Window {
    pub minutes: u32,
    /// In percent, and by everything that uses the account.
    pub used: f64,
    pub resets: Timestamp,
}

impl Window {
    pub const FIVE_HOURS: u32 = 5 * 60;
    pub const WEEK: u32 = 7 * 24 * 60;

    /// Whether its reset is worth waiting for in one night.
    pub fn is_short(&self) -> bool {
        self.minutes <= 12 * 60
    }
}

/// As in `42% of its 5 hours`.
impl std::fmt::Display for Window {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let length = match self.minutes {
            Self::WEEK => "week".into(),
            minutes @ ..120 => format!("{minutes} minutes"),
            minutes @ ..2880 => format!("{} hours", minutes / 60),
            minutes => format!("{} days", minutes / (24 * 60)),
        };
        write!(f, "{:.0}% of its {length}", self.used.floor())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    /// The shortest comes first.
    pub windows: Vec<Window>,
}
