//! Names that people and agents type, and ids that only programs see.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// Text that is not the kind of id that was asked for.
#[derive(Debug, thiserror::Error)]
#[error("`{text}` is not {wanted}")]
pub struct BadId {
    text: String,
    wanted: &'static str,
}

macro_rules! stored_as_text {
    ($name:ident) => {
        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadId;

            fn try_from(text: String) -> Result<Self, BadId> {
                text.parse()
            }
        }
    };
}

macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident, $prefix:literal, $wanted:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $name(pub u32);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!("{}{}", $prefix, self.0))
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                let lower = text.trim().to_lowercase();
                let digits = lower.strip_prefix($prefix).unwrap_or(&lower);
                let bad = |_| BadId { text: text.into(), wanted: $wanted };
                digits.parse().map(Self).map_err(bad)
            }
        }

        stored_as_text!($name);
    };
}

/// A goal of the active plan: `g1`, `g2`, ... The rivals of `g1` work under the ids `g1b`, `g1c`, ...
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct GoalId(pub u32);

impl GoalId {
    /// A rival's letter counts in these, above the goal's number.
    const LETTER: u32 = 1 << 16;

    /// The id of this goal's `nth` rival, from 1.
    #[must_use]
    pub fn rival(self, nth: u8) -> Self {
        Self(self.planned().0 + u32::from(nth) * Self::LETTER)
    }

    /// The goal of the plan that this is, or is a rival of.
    #[must_use]
    pub fn planned(self) -> Self {
        Self(self.0 % Self::LETTER)
    }

    pub fn is_rival(self) -> bool {
        self != self.planned()
    }
}

impl fmt::Display for GoalId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = ('a'..='z').nth((self.0 / Self::LETTER) as usize).filter(|_| self.is_rival());
        f.pad(&format!("g{}{}", self.planned().0, String::from_iter(letter)))
    }
}

impl FromStr for GoalId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let lower = text.trim().to_lowercase();
        let rest = lower.strip_prefix('g').unwrap_or(&lower);
        let rival = (1..).zip('b'..='z').find_map(|(nth, letter)| Some((rest.strip_suffix(letter)?, nth)));
        let ((digits, nth), bad) =
            (rival.unwrap_or((rest, 0)), |_| BadId { text: text.into(), wanted: "a goal id such as g1" });
        digits.parse::<u16>().map(|number| Self(number.into()).rival(nth)).map_err(bad)
    }
}

stored_as_text!(GoalId);
numbered!(
    /// A question to the user: `q1`, `q2`, ...
    QuestionId, "q", "a question id such as q1"
);
numbered!(
    /// A check-in: `c1`, `c2`, ...
    CheckinId, "c", "a check-in id such as c1"
);
numbered!(
    /// A long command that vigil watches: `j1`, `j2`, ...
    JobId, "j", "a job id such as j1"
);
numbered!(
/// A plan that repeats: `s1`, `s2`, ...
ScheduleId, "s", "a schedule id such as s1"
);
numbered!(
    /// One launch of an agent. A restart keeps the agent's name and gets a new run.
    RunId, "run", "a run id such as run1"
);

/// What an agent is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Supervisor,
    Worker,
    Reviewer,
}

/// An agent: `supervisor`, the workers `w1`, `w2`, ... and the reviewers `r1`, `r2`, ...
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum AgentName {
    #[default]
    Supervisor,
    Worker(u32),
    Reviewer(u32),
}

impl AgentName {
    pub fn role(self) -> Role {
        match self {
            Self::Supervisor => Role::Supervisor,
            Self::Worker(_) => Role::Worker,
            Self::Reviewer(_) => Role::Reviewer,
        }
    }
}

impl fmt::Display for AgentName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Supervisor => f.pad("supervisor"),
            Self::Worker(n) => f.pad(&format!("w{n}")),
            Self::Reviewer(n) => f.pad(&format!("r{n}")),
        }
    }
}

impl FromStr for AgentName {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let lower = text.trim().to_lowercase();
        if lower == "supervisor" {
            return Ok(Self::Supervisor);
        }
        let number = |prefix: char| lower.strip_prefix(prefix)?.parse().ok();
        number('w')
            .map(Self::Worker)
            .or(number('r').map(Self::Reviewer))
            .ok_or_else(|| BadId { text: text.into(), wanted: "an agent name such as supervisor or w1" })
    }
}

stored_as_text!(AgentName);

/// The id of an intercom message, and the name of its file.
///
/// One sender's ids sort in the order they were sent, with no clock involved.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct MessageId(String);

impl MessageId {
    /// The daemon's `seq`th message.
    pub fn from_daemon(seq: u64) -> Self {
        Self(format!("m{seq:010}"))
    }

    /// The `seq`th message from the host of `run`.
    pub fn from_host(run: RunId, seq: u64) -> Self {
        Self(format!("run{:06}-{seq:010}", run.0))
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_read_as_people_type_them() {
        for text in ["g2", "G2", " 2 "] {
            assert_eq!(text.parse::<GoalId>().unwrap(), GoalId(2));
        }
        assert_eq!(
            ("G2c".parse::<GoalId>().unwrap(), &*GoalId(2).rival(2).to_string()),
            (GoalId(2).rival(2), "g2c")
        );
        assert_eq!("W3".parse::<AgentName>().unwrap(), AgentName::Worker(3));
        let error = "q2".parse::<GoalId>().unwrap_err();
        assert_eq!(error.to_string(), "`q2` is not a goal id such as g1");
    }

    #[test]
    fn message_ids_sort_in_sending_order() {
        assert!(MessageId::from_daemon(9) < MessageId::from_daemon(10));
        assert!(MessageId::from_host(RunId(9), 50) < MessageId::from_host(RunId(10), 1));
    }
}
