//! Lengths of time and schedules, as people type them.

use std::{fmt, str::FromStr};

use croner::{
    Cron,
    errors::CronError,
    parser::{CronParser, FixedTimeRule},
};
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil::Time, tz::TimeZone};
use serde::{Deserialize, Serialize};

const SHORTEST: SignedDuration = SignedDuration::from_secs(1);
const LONGEST: SignedDuration = SignedDuration::from_hours(24 * 365);

/// A length of time, such as `20m` or `1h 30m`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Length(pub SignedDuration);

impl FromStr for Length {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let span = text.trim().to_lowercase().parse::<Span>();
        match span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours())) {
            Ok(length) if (SHORTEST..=LONGEST).contains(&length) => Ok(Self(length)),
            Ok(_) => Err(format!("`{text}` is out of range; give from 1s to 365d")),
            Err(_) => Err(format!("`{text}` is not a length of time; write it like 30s, 20m or 1h30m")),
        }
    }
}

impl fmt::Display for Length {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#}", self.0)
    }
}

/// When something repeats: after each interval, or on a cron line in local time.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) enum Cadence {
    Every(Length),
    Cron(String),
}

impl Cadence {
    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Every(length) => format!("every {length}"),
            Self::Cron(line) => format!("on the schedule `{line}`"),
        }
    }

    /// The first time that it is due after `now`. Times missed before `now` are not made up.
    pub(crate) fn next(&self, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        match self {
            Self::Every(length) => Some(now + length.0),
            Self::Cron(line) => {
                let now = now.to_zoned_datetime(zone.clone());
                Some(cron(line).ok()?.find_next_occurrence(&now, false).ok()?.timestamp())
            }
        }
    }
}

impl Default for Cadence {
    fn default() -> Self {
        Self::Every(Length(SignedDuration::from_hours(1)))
    }
}

impl FromStr for Cadence {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if !text.starts_with('@') && text.split_whitespace().count() < 5 {
            let or_cron = |error| format!("{error}, or as a cron line like \"0 * * * *\"");
            return text.parse().map(Self::Every).map_err(or_cron);
        }
        cron(text).map_err(|error| format!("`{text}` is not a cron line: {error}"))?;
        let cadence = Self::Cron(text.into());
        match cadence.next(Timestamp::UNIX_EPOCH, &TimeZone::UTC) {
            Some(_) => Ok(cadence),
            None => Err(format!("the cron line `{text}` names a day that never comes")),
        }
    }
}

impl fmt::Display for Cadence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Every(length) => length.fmt(f),
            Self::Cron(line) => f.write_str(line),
        }
    }
}

/// By croner's default rule, `30 2,14 * * *` would skip 02:30 on the day that the clocks go forward.
fn cron(line: &str) -> Result<Cron, CronError> {
    CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(line)
}

/// A time on the local clock, such as `07:00`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct TimeOfDay(Time);

impl TimeOfDay {
    /// The first time after `now` that the clock shows it.
    pub(crate) fn next(self, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        Cadence::Cron(format!("{} {} * * *", self.0.minute(), self.0.hour())).next(now, zone)
    }
}

impl FromStr for TimeOfDay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let tight = text.to_uppercase().replace(' ', "");
        let time = ["%H:%M", "%I:%M%p", "%I%p"].iter().find_map(|format| Time::strptime(format, &tight).ok());
        time.map(Self).ok_or_else(|| format!("`{text}` is not a time of day; write it like \"07:00\""))
    }
}

impl fmt::Display for TimeOfDay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.strftime("%H:%M").fmt(f)
    }
}

macro_rules! stored_as_text {
    ($($name:ident),*) => {$(
        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }
    )*};
}

stored_as_text!(Length, Cadence, TimeOfDay);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_read_as_people_type_them() {
        for text in ["90m", "1h30m", "1h 30m", "1.5h", "90 min", "90 Minutes"] {
            assert_eq!(text.parse::<Length>().unwrap().to_string(), "1h 30m", "{text}");
        }
        assert_eq!("2d".parse::<Length>().unwrap().0.as_hours(), 48);
        for text in ["20", "0s", "-5m", "soon", "9999d"] {
            assert!(text.parse::<Length>().is_err(), "{text}");
        }
    }

    #[test]
    fn times_of_day_are_read_as_people_type_them() {
        for text in ["19:00", "7pm", "7:00 PM"] {
            assert_eq!(text.parse::<TimeOfDay>().unwrap().to_string(), "19:00", "{text}");
        }
        assert_eq!("7:05".parse::<TimeOfDay>().unwrap().to_string(), "07:05");
        assert!("7".parse::<TimeOfDay>().is_err());
    }

    #[test]
    fn a_cron_line_must_be_able_to_fire() {
        assert!("0 3 28 2 *".parse::<Cadence>().is_ok());
        assert!("0 3 30 2 *".parse::<Cadence>().unwrap_err().contains("never comes"));
    }

    #[test]
    fn cron_follows_local_time_across_a_clock_change() {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let next = |line: &str, now: &str| {
            line.parse::<Cadence>().unwrap().next(now.parse().unwrap(), &berlin).unwrap().to_string()
        };
        assert_eq!(next("0 7 * * *", "2026-03-27T12:00:00Z"), "2026-03-28T06:00:00Z");
        assert_eq!(next("0 7 * * *", "2026-03-28T12:00:00Z"), "2026-03-29T05:00:00Z");
        // 02:30 is skipped in spring, and comes twice in autumn. It fires once on each day.
        assert_eq!(next("30 2 * * *", "2026-03-28T12:00:00Z"), "2026-03-29T01:00:00Z");
        assert_eq!(next("30 2,14 * * *", "2026-03-28T20:00:00Z"), "2026-03-29T01:00:00Z");
        assert_eq!(next("30 2 * * *", "2026-10-25T00:30:00Z"), "2026-10-26T01:30:00Z");
    }
}
