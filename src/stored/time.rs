//! Reads the times that people type, and writes times with their zone.

use crate::derive::Span;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime, civil};
use serde::{Serialize, Serializer};
use std::time::Duration;

/// A number of fewer digits is more likely a mistake than a time before 2001.
const LEAST_UNIX_TIME: f64 = 1e9;
/// In seconds. Another host's clock, as an alert has it, may be ahead by so much.
const CLOCKS_DIFFER: f64 = 60.0;

/// A Unix time, which people and JSON get in the local zone.
#[derive(Clone, Copy, PartialEq)]
pub struct Moment(pub f64);

#[derive(Clone, Copy, Serialize)]
pub struct Window {
    pub start: Moment,
    pub end: Moment,
}

impl Moment {
    pub fn now() -> Moment {
        Moment::of(Timestamp::now())
    }

    fn of(timestamp: Timestamp) -> Moment {
        Moment(timestamp.as_millisecond() as f64 / 1000.0)
    }

    pub fn parse(text: &str) -> Result<Moment, String> {
        Moment::parse_at(text, &ZonedDateTime::now())
    }

    fn parse_at(text: &str, now: &ZonedDateTime) -> Result<Moment, String> {
        let (text, present) = (text.trim(), Moment::of(now.timestamp()).0);
        let local = |time: civil::DateTime| time.to_zoned_datetime(now.time_zone().clone()).ok();
        let of_day = || {
            let formats = ["%H:%M", "%H:%M:%S"].into_iter();
            let time =
                formats.filter_map(|format| civil::Time::strptime(format, text).ok()).next()?;
            let days = [now.date(), now.date().yesterday().ok()?];
            days.into_iter().filter_map(|day| local(day.to_datetime(time))).find(|at| at <= now)
        };
        let absolute = || {
            let zoned = || of_day().or_else(|| local(text.parse().ok()?));
            text.parse().ok().or_else(|| Some(zoned()?.timestamp())).map(|at| Moment::of(at).0)
        };
        let age = || {
            let words = text.to_lowercase();
            let bare =
                words.trim_start_matches("now").trim_start_matches('-').trim_end_matches("ago");
            let age = if words == "now" {
                Duration::ZERO
            } else {
                humantime::parse_duration(bare.trim()).ok()?
            };
            Some(present - age.as_secs_f64())
        };
        let unix = || text.parse::<f64>().ok().filter(|&at| at >= LEAST_UNIX_TIME);
        match unix().or_else(age).or_else(absolute) {
            Some(at) if at > present + CLOCKS_DIFFER => Err("that is in the future".into()),
            Some(at) if at >= LEAST_UNIX_TIME => Ok(Moment(at.min(present))),
            Some(_) => Err("that is too long ago".into()),
            None => Err("write 2027-01-02T03:12:00Z, a local time such as 03:12, an age such as 40m, or a Unix time".into()),
        }
    }

    fn zoned(self) -> ZonedDateTime {
        let timestamp = Timestamp::from_millisecond((self.0 * 1000.0).round() as i64);
        timestamp.unwrap_or_default().to_zoned_datetime(TimeZone::system())
    }

    /// With its date, unless that is the date of `beside`.
    pub fn beside(self, beside: Moment) -> String {
        let is_same_day = self.zoned().date() == beside.zoned().date();
        self.zoned().strftime(if is_same_day { "%T" } else { "%F %T" }).to_string()
    }

    /// As `--at` takes it.
    pub fn rfc3339(self) -> String {
        self.zoned().strftime("%FT%T%.f%:z").to_string()
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, into: S) -> Result<S::Ok, S::Error> {
        into.serialize_str(&self.rfc3339())
    }
}

impl From<Span> for Window {
    fn from(span: Span) -> Window {
        Window { start: Moment(span.start), end: Moment(span.end) }
    }
}

/// Such as `2027-01-02 03:07:00 to 03:12:00 CET`.
impl std::fmt::Display for Window {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [start, end] = [self.start, self.end].map(Moment::zoned);
        let format = if start.offset() == end.offset() { "%F %T" } else { "%F %T %Z" };
        let (from, to) = (start.strftime(format), self.end.beside(self.start));
        write!(out, "{from} to {to} {}", end.strftime("%Z"))
    }
}

/// Rounded up, as `--duration` takes it.
pub fn length(seconds: f64) -> String {
    let whole = Duration::from_secs((seconds - 0.1).ceil().max(1.0) as u64);
    humantime::format_duration(whole).to_string().replace(' ', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gives_its_time_and_a_time_of_day_is_the_last_one() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        // The clocks went forward at 02:00 that day.
        let now = civil::date(2027, 3, 28).at(9, 0, 0, 0).to_zoned_datetime(zone).unwrap();
        let hours_ago = |text| {
            Moment::parse_at(text, &now).map(|at| (Moment::of(now.timestamp()).0 - at.0) / 3600.0)
        };
        for (text, hours) in [
            ("03:30", 5.5),
            ("3:30:00", 5.5),
            ("01:00", 7.0),
            ("23:00", 9.0),
            ("09:01", 22.0 + 59.0 / 60.0),
            ("2027-03-28T06:00:00Z", 1.0),
            ("2027-03-28t01:00:00-05:00", 1.0),
            ("2027-03-27 09:00", 23.0),
            ("1806213600", 1.0),
            ("90m", 1.5),
            (" 1h 30m Ago", 1.5),
            ("now-2d", 48.0),
            ("now", 0.0),
        ] {
            assert!((hours_ago(text).expect(text) - hours).abs() < 1e-9, "{text}");
        }
        assert_eq!(hours_ago("2027-03-28 10:00"), Err("that is in the future".into()));
        for text in ["", "40", "25:00", "last night", "100years", "inf"] {
            assert!(hours_ago(text).is_err(), "{text}");
        }
    }
}
