//! Point lookups, each timed from the key as text to the last value read, and checked against the expected answer.

use std::time::Instant;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type, TimestampMicrosecondType};
use serde_json::{Value, json};
use ziplake::{Config, Time, Warehouse};

use crate::{Result, TABLE};

/// A copy of a row's values, so that each engine has to read them all.
#[derive(Default)]
pub struct Answer {
    pub numbers: Vec<i64>,
    pub text: Vec<u8>,
}

impl Answer {
    fn read(&mut self, (batch, row): (&RecordBatch, usize)) -> Result<()> {
        for column in batch.columns() {
            match column.data_type() {
                DataType::Utf8 => self.text.extend_from_slice(column.as_string::<i32>().value(row).as_bytes()),
                DataType::Int64 => self.numbers.push(column.as_primitive::<Int64Type>().value(row)),
                DataType::Decimal128(..) => {
                    self.numbers.push(column.as_primitive::<Decimal128Type>().value(row) as i64)
                }
                DataType::Timestamp(..) => {
                    self.numbers.push(column.as_primitive::<TimestampMicrosecondType>().value(row))
                }
                other => return Err(format!("cannot read a column of {other}").into()),
            }
        }
        Ok(())
    }
}

/// The seconds that `get` took for each line of `asks`, which holds a key, a time in microseconds and the answer.
///
/// `between` is called after each, off the clock.
pub fn timed(
    asks: &str,
    mut get: impl FnMut(&str, i64, &mut Answer) -> Result<()>,
    mut between: impl FnMut(),
) -> Result<Vec<f64>> {
    let (mut seconds, mut answer) = (Vec::new(), Answer::default());
    for line in std::fs::read_to_string(asks)?.lines() {
        let [key, at, expected] = line.split('\t').collect::<Vec<_>>()[..] else {
            return Err(format!("{asks}: not three fields: {line}").into());
        };
        let at = at.parse()?;
        let began = Instant::now();
        get(key, at, &mut answer)?;
        seconds.push(began.elapsed().as_secs_f64());
        let given = format!("{:?} {}", answer.numbers, String::from_utf8_lossy(&answer.text));
        if given != expected {
            return Err(format!("key {key} at {at} gave {given}, not {expected}").into());
        }
        answer.numbers.clear();
        answer.text.clear();
        between();
    }
    Ok(seconds)
}

/// Also says how many bytes had been read from files after each lookup, which tells the misses of the cache.
pub fn run(warehouse: &str, cache_bytes: u64, row_cache_bytes: u64, asks: &str) -> Result<Value> {
    let mut config = Config::default();
    (config.cache_bytes, config.row_cache_bytes) = (cache_bytes, row_cache_bytes);
    config.disk_cache = Some(format!("{warehouse}.cache").into());
    let warehouse = Warehouse::open_with(warehouse, &config)?;
    let (view, mut bytes_read) = (warehouse.table(TABLE)?.view()?, Vec::new());
    let get = |key: &str, at, answer: &mut Answer| {
        let row = view.get(&view.key(&[key])?, Time::from_timestamp_micros(at))?;
        row.map_or(Ok(()), |row| answer.read(row.in_place()))
    };
    let seconds = timed(asks, get, || bytes_read.push(warehouse.counters().bytes_read))?;
    Ok(json!({ "seconds": seconds, "bytes_read": bytes_read, "row_cache_bytes": warehouse.counters().row_cache_bytes }))
}
