//! Dates, times and intervals as PostgreSQL counts and writes them. Each writer gives None for a value out of range.

use std::fmt::Write;

use bytes::BytesMut;
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};
use chrono_tz::Tz;

/// PostgreSQL counts from 2000-01-01.
pub(super) const EPOCH_DAYS: i32 = 10_957;
pub(super) const DAY: i64 = 86_400_000_000;
pub(super) const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * DAY;

pub(super) struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

/// None beyond the calendar, where a value stands for an infinity.
pub(super) fn date_of(days: i32) -> Option<NaiveDate> {
    DateTime::from_timestamp(i64::from(days) * 86_400, 0).map(|time| time.date_naive())
}

pub(super) fn write_date(days: i32, out: &mut BytesMut) -> Option<()> {
    let Some(date) = date_of(days) else { return write_infinity(days < 0, out) };
    write_day(date, out)?;
    write_era(date, out)
}

/// With a zone, it is an instant.
pub(super) fn write_timestamp(micros: i64, zone: Option<Tz>, out: &mut BytesMut) -> Option<()> {
    let Some(utc) = DateTime::from_timestamp_micros(micros) else { return write_infinity(micros < 0, out) };
    let east = zone.map(|zone| zone.offset_from_utc_datetime(&utc.naive_utc()).fix().local_minus_utc());
    // East of Greenwich, the open versions' end would be in the year 10000, which many clients cannot read.
    let east = east.map(|east| if (utc.year(), utc.ordinal()) == (9999, 365) { 0 } else { east });
    let local = micros + i64::from(east.unwrap_or(0)) * 1_000_000;
    let date = date_of(local.div_euclid(DAY) as i32)?;
    write_day(date, out)?;
    out.write_char(' ').ok()?;
    write_time(local.rem_euclid(DAY), out)?;
    if let Some(east) = east {
        let (sign, seconds) = (if east < 0 { '-' } else { '+' }, east.abs());
        write!(out, "{sign}{:02}", seconds / 3600).ok()?;
        match (seconds / 60 % 60, seconds % 60) {
            (0, 0) => {}
            (minutes, 0) => write!(out, ":{minutes:02}").ok()?,
            (minutes, seconds) => write!(out, ":{minutes:02}:{seconds:02}").ok()?,
        }
    }
    write_era(date, out)
}

pub(super) fn write_time(micros: i64, out: &mut BytesMut) -> Option<()> {
    let (sign, micros) = (if micros < 0 { "-" } else { "" }, micros.unsigned_abs());
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    write!(out, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60).ok()?;
    if fraction > 0 {
        write!(out, ".{}", format!("{fraction:06}").trim_end_matches('0')).ok()?;
    }
    Some(())
}

/// As in `1 year 2 mons -3 days +04:05:06`.
pub(super) fn write_interval(interval: &Interval, out: &mut BytesMut) -> Option<()> {
    let parts = [(interval.months / 12, "year"), (interval.months % 12, "mon"), (interval.days, "day")];
    let (mut space, mut follows_negative) = ("", false);
    for (count, unit) in parts.into_iter().filter(|(count, _)| *count != 0) {
        let plus = if follows_negative && count > 0 { "+" } else { "" };
        write!(out, "{space}{plus}{count} {unit}{}", if count == 1 { "" } else { "s" }).ok()?;
        (space, follows_negative) = (" ", count < 0);
    }
    if interval.micros == 0 && !space.is_empty() {
        return Some(());
    }
    write!(out, "{space}{}", if follows_negative && interval.micros > 0 { "+" } else { "" }).ok()?;
    write_time(interval.micros, out)
}

fn write_day(date: NaiveDate, out: &mut BytesMut) -> Option<()> {
    write!(out, "{:04}-{:02}-{:02}", date.year_ce().1, date.month(), date.day()).ok()
}

fn write_era(date: NaiveDate, out: &mut BytesMut) -> Option<()> {
    out.write_str(if date.year_ce().0 { "" } else { " BC" }).ok()
}

fn write_infinity(is_negative: bool, out: &mut BytesMut) -> Option<()> {
    out.write_str(if is_negative { "-infinity" } else { "infinity" }).ok()
}
