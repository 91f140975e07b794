//! Durations and sizes, as the configuration spells them.

use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

pub(crate) fn duration<'de, D: Deserializer<'de>>(given: D) -> Result<Duration, D::Error> {
    humantime::parse_duration(&String::deserialize(given)?).map_err(|_| D::Error::custom("give a duration, such as 5s"))
}

pub(crate) fn some_duration<'de, D: Deserializer<'de>>(given: D) -> Result<Option<Duration>, D::Error> {
    duration(given).map(Some)
}

pub(crate) fn duration_or_off<'de, D: Deserializer<'de>>(given: D) -> Result<Option<Duration>, D::Error> {
    let text = Some(String::deserialize(given)?).filter(|text| !text.eq_ignore_ascii_case("off"));
    let duration = text.map(|text| humantime::parse_duration(&text)).transpose();
    duration.map_err(|_| D::Error::custom("give a duration, such as 5s, or \"off\""))
}

pub(crate) fn some_size<'de, D: Deserializer<'de>>(given: D) -> Result<Option<u64>, D::Error> {
    let size = String::deserialize(given)?.parse::<bytesize::ByteSize>();
    size.map(|size| Some(size.0)).map_err(|_| D::Error::custom("give a size, such as 64MiB"))
}
