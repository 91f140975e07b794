//! What the benchmarks must time inside a process. `benches/run` prepares the tables and reads the JSON that this prints.

mod lookup;
#[cfg(feature = "sqlite")]
mod sqlite;
mod topic;

use std::error::Error;
use std::fs::File;
use std::ops::ControlFlow;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::ipc::writer::StreamWriter;
use serde_json::{Value, json};
use ziplake::{Ingest, Input, Scan, Warehouse};
use ziplake_formats::{Options, Target};

/// The same as the `ziplake` binary's.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TABLE: &str = "bench.users";

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Decodes a file to the table's columns several times, and saves the last result as an Arrow stream.
fn decode(warehouse: &str, file: &str, repeats: usize, out: &str) -> Result<Value> {
    let schema = Warehouse::open(warehouse)?.table(TABLE)?.view()?.schema();
    let source = schema.fields().iter().take(schema.index_of("valid_from")?);
    let fields = source.map(|field| field.as_ref().clone().with_nullable(true)).collect();
    let target = Target { fields, key: vec![schema.index_of("id")?], ..Target::default() };
    let (mut seconds, mut batches) = (Vec::new(), Vec::new());
    let inputs =
        if file.ends_with(".topic") { vec![topic::input(file)?] } else { ziplake_formats::Input::open(file.as_ref())? };
    for _ in 0..repeats {
        batches.clear();
        let began = Instant::now();
        ziplake_formats::decode(&inputs, &Options::default(), &target, &mut |decoded| {
            batches.push(decoded.events);
            ControlFlow::Continue(())
        })?;
        seconds.push(began.elapsed().as_secs_f64());
    }
    let mut writer = StreamWriter::try_new(File::create(out)?, batches.first().ok_or("no events")?.schema_ref())?;
    batches.iter().try_for_each(|batch| writer.write(batch))?;
    writer.finish()?;
    Ok(json!({ "seconds": seconds }))
}

/// Commits each file of a folder by itself, and zips at every `zip_every`th.
fn commit(warehouse: &str, folder: &str, zip_every: usize) -> Result<Value> {
    let (warehouse, mut options, mut reports) = (Warehouse::open(warehouse)?, Ingest::default(), Vec::new());
    options.rules.key = vec!["id".to_owned()];
    for (input, number) in Input::open(folder)?.into_iter().zip(1usize..) {
        options.defer = !number.is_multiple_of(zip_every);
        reports.extend(warehouse.ingest(TABLE, &[input], &options)?);
    }
    Ok(json!({ "reports": reports }))
}

/// Loads the table, plans a query, and reads the keys that match from the files that it chose.
fn query(warehouse: &str, condition: &str) -> Result<Value> {
    let (warehouse, mut scan, mut rows) = (Warehouse::open(warehouse)?, Scan::default(), 0);
    (scan.all, scan.filter, scan.select) = (true, Some(condition.to_owned()), Some(vec!["id".to_owned()]));
    let began = Instant::now();
    warehouse.table(TABLE)?.view()?.without_index().scan(&scan, &mut |batch: &RecordBatch| {
        rows += batch.num_rows();
        ControlFlow::Continue(())
    })?;
    Ok(json!({ "seconds": began.elapsed().as_secs_f64(), "rows": rows, "files": warehouse.counters().files_read }))
}

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let report = match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["decode", warehouse, file, repeats, out] => decode(warehouse, file, repeats.parse()?, out)?,
        ["apache-avro", file] => topic::decode_with_apache_avro(file)?,
        ["commit", warehouse, folder, zip_every] => commit(warehouse, folder, zip_every.parse()?)?,
        ["query", warehouse, condition] => query(warehouse, condition)?,
        ["lookup", warehouse, cache_bytes, row_cache_bytes, asks] => {
            lookup::run(warehouse, cache_bytes.parse()?, row_cache_bytes.parse()?, asks)?
        }
        #[cfg(feature = "sqlite")]
        ["sqlite", database, cache_bytes, asks] => sqlite::run(database, cache_bytes.parse()?, asks)?,
        // As `cargo bench` and `cargo test --all-targets` call it.
        [] | ["--bench"] => json!("the benchmarks are run by benches/run"),
        _ => return Err(format!("cannot do {words:?}; benches/run builds this with the feature `sqlite`").into()),
    };
    println!("{report}");
    Ok(())
}
