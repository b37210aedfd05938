//! The `[budget]` table.

use std::{fmt, str::FromStr};

use jiff::{Timestamp, tz::TimeZone};
use serde::{Deserialize, Serialize};
use vigil_protocol::status;

use super::TimeOfDay;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Budget {
    pub usd: Option<Dollars>,
    pub tokens: Option<std::num::NonZeroU64>,
    pub quota: Option<Percent>,
    pub until: Option<TimeOfDay>,
}

impl Budget {
    /// The limits for a night that goes on from `now`.
    pub(crate) fn counted_from(self, now: Timestamp, zone: &TimeZone) -> status::Budget {
        status::Budget {
            usd: self.usd.map(|usd| usd.0),
            tokens: self.tokens.map(Into::into),
            quota: self.quota.map(|quota| quota.0),
            until: self.until.and_then(|until| until.next(now, zone)),
        }
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = limits_in_words(
            self.usd.map(|usd| usd.0),
            self.tokens.map(Into::into),
            self.quota.map(|quota| quota.0),
            self.until,
        );
        f.write_str(words.as_deref().unwrap_or("none"))
    }
}

/// As in `$20.00, until 07:00`. `None` if there is no limit.
pub(crate) fn limits_in_words(
    usd: Option<f64>,
    tokens: Option<u64>,
    quota: Option<u8>,
    until: Option<impl fmt::Display>,
) -> Option<String> {
    let limits = [
        usd.map(|usd| format!("${usd:.2}")),
        tokens.map(|tokens| {
            if tokens.is_multiple_of(1_000_000) {
                format!("{}M tokens", tokens / 1_000_000)
            } else {
                format!("{tokens} tokens")
            }
        }),
        quota.map(|quota| format!("{quota}% of a subscription")),
        until.map(|until| format!("until {until}")),
    ];
    let limits: Vec<String> = limits.into_iter().flatten().collect();
    (!limits.is_empty()).then(|| limits.join(", "))
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Dollars(pub f64);

impl TryFrom<f64> for Dollars {
    type Error = String;

    fn try_from(amount: f64) -> Result<Self, String> {
        if amount.is_finite() && amount > 0.0 {
            Ok(Self(amount))
        } else {
            Err("give an amount above 0, such as 20".into())
        }
    }
}

impl FromStr for Dollars {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let amount = text.trim().trim_start_matches('$').parse::<f64>();
        amount.map_err(|_| format!("`{text}` is not an amount; write it like 20 or 7.50"))?.try_into()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Percent(pub u8);

impl TryFrom<f64> for Percent {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        let is_valid = (1.0..=100.0).contains(&share) && share.fract() == 0.0;
        is_valid.then_some(Self(share as u8)).ok_or("give a whole percentage from 1 to 100, such as 80")
    }
}

impl FromStr for Percent {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().trim_end_matches('%').parse().unwrap_or(f64::NAN).try_into()
    }
}
