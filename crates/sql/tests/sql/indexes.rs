//! Filters, sidecars, automatic indexes, advice, statistics and sort orders.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::path::PathBuf;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use fastrand::Rng;
use serde_json::{Value, json};
use ziplake_engine::{Alter, Engine, Ingest, Input, Maintain, Rules, Table, View};
use ziplake_sql::Scan;

struct Shop {
    folder: tempfile::TempDir,
    warehouse: Engine,
    table: Table,
    commits: u32,
}

impl Shop {
    fn new(columns: &str, properties: &[(&str, &str)]) -> Shop {
        let folder = tempfile::tempdir().unwrap();
        let warehouse = Engine::open(folder.path(), &ziplake_engine::Config::default()).unwrap();
        let mut rules = Rules::default();
        rules.key = vec!["id".into()];
        let properties = [("ziplake.compaction.trigger", "off")].iter().chain(properties);
        rules.properties = properties.map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let table = warehouse.create("shop.t", columns, &rules).unwrap();
        Shop { folder, warehouse, table, commits: 0 }
    }

    /// Twelve files, whose bounds on `tier` and `mail` all span the values of the others.
    fn with_a_rare_tier(properties: &[(&str, &str)]) -> Shop {
        let mut shop = Shop::new("id bigint, tier string, mail string, age int", properties);
        for file in 0..12 {
            let tier = |row: usize| ["basic", "top", if file == 7 { "rare" } else { "basic" }][row % 3];
            let row = |row| json!({"id": row * 12 + file, "tier": tier(row), "mail": format!("{row}@{file}"), "age": row % 90});
            shop.ingest((0..300).map(row), false);
        }
        shop
    }

    fn ingest(&mut self, rows: impl Iterator<Item = Value>, defer: bool) {
        self.commits += 1;
        let mut options = Ingest::default();
        (options.at, options.defer) = (Some(format!("2025-03-{:02}", self.commits)), defer);
        let lines: Vec<String> = rows.map(|row| row.to_string()).collect();
        self.warehouse.ingest("shop.t", &[Input::bytes("rows.jsonl", lines.join("\n"))], &options).unwrap();
    }

    fn set(&self, name: &str, value: &str) -> ziplake_engine::Result<()> {
        let mut change = Alter::default();
        change.set.insert(name.into(), value.into());
        self.table.alter(&change)
    }

    /// The names of the jobs that ran.
    fn maintain(&self, force: bool) -> BTreeSet<String> {
        let mut options = Maintain::default();
        options.force = force;
        self.table.maintain(&options).unwrap().jobs.into_iter().map(|job| job.job).collect()
    }

    /// The rows that match, and the data files that a process with a cold cache opens for them.
    fn cost(&self, condition: &str) -> (usize, u64) {
        let warehouse = Engine::open(self.folder.path(), &ziplake_engine::Config::default()).unwrap();
        let rows = scan(&warehouse.table("shop.t").unwrap().view().unwrap(), Some(condition), "id").len();
        (rows, warehouse.counters().files_read)
    }

    fn ask(&self, times: usize, condition: &str) {
        let view = self.table.view().unwrap();
        (0..times).for_each(|_| _ = scan(&view, Some(condition), "id"));
    }

    fn files(&self, folder: &str) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.folder.path().join("shop/t").join(folder)).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }
}

/// A `bigint` column of all the versions that match, sorted.
fn scan(view: &View, condition: Option<&str>, column: &str) -> Vec<i64> {
    let (mut scan, mut values) = (Scan::default(), Vec::new());
    (scan.all, scan.filter, scan.select) = (true, condition.map(Into::into), Some(vec![column.into()]));
    let mut sink = |rows: &RecordBatch| {
        values.extend(rows.column(0).as_primitive::<Int64Type>().values());
        ControlFlow::Continue(())
    };
    ziplake_sql::scan(view, &scan, &mut sink).unwrap_or_else(|error| panic!("{condition:?}: {error}"));
    values.sort_unstable();
    values
}

/// Every column has this many values, which are known to the model by their rank alone.
const RANKS: u8 = 40;
type Ranks = [Option<u8>; COLUMNS.len()];

/// A column's name, its type, and the value of each rank.
type Column = (&'static str, &'static str, fn(i64) -> Value);

const COLUMNS: [Column; 14] = [
    ("small", "int", |rank| json!(rank - 20)),
    ("large", "bigint", |rank| json!((rank - 20) << 58)),
    ("price", "decimal(9,2)", |rank| json!(format!("{:.2}", (rank - 20) as f64 * 1.25))),
    ("wide", "decimal(30,4)", |rank| json!(format!("{}00000000000000000000.0001", rank * 2 - 41))),
    ("score", "double", float),
    ("ratio", "float", float),
    ("name", "string", |rank| json!(if rank == 0 { String::new() } else { format!("é{rank:02}") })),
    ("note", "string", |rank| json!(format!("{}{}{rank:02}", rank / 8, "long ".repeat(20)))),
    ("day", "date", |rank| json!(format!("{}-02-03", 1950 + rank))),
    ("seen", "timestamptz", |rank| json!(format!("{}-02-03T04:05:06.000007Z", 1950 + rank))),
    ("wall", "timestamp", |rank| json!(format!("{}-02-03 04:05:06", 1950 + rank))),
    ("clock", "time", |rank| json!(format!("12:{rank:02}:00"))),
    ("token", "uuid", |rank| json!(format!("{:02x}000000-0000-4000-8000-000000000000", rank * 6))),
    ("flag", "boolean", |rank| json!(rank > 0)),
];

fn float(rank: i64) -> Value {
    if rank + 1 == i64::from(RANKS) { json!("NaN") } else { json!((rank - 20) as f64 / 10.0) }
}

/// A rank near `usual`, or at times any, or null.
fn rank(rng: &mut Rng, column: usize, usual: u8) -> Option<u8> {
    let rank = if rng.u8(..100) == 0 { rng.u8(..RANKS) } else { (usual + rng.u8(..3)) % RANKS };
    (rng.u8(..40) > 0).then_some(if COLUMNS[column].1 == "boolean" { rank % 2 } else { rank })
}

/// A random condition, and whether it is true of each row; None is unknown.
fn condition(rng: &mut Rng, depth: u8, rows: &[Ranks]) -> (String, Vec<Option<bool>>) {
    let or = |a: Option<bool>, b: Option<bool>| if a == Some(true) || b == Some(true) { Some(true) } else { a.and(b) };
    let not = |a: Option<bool>| a.map(|a| !a);
    if depth > 0 && rng.u8(..4) > 0 {
        let ((a, left), (b, right)) = (condition(rng, depth - 1, rows), condition(rng, depth - 1, rows));
        let pairs = left.into_iter().zip(right);
        return match rng.u8(..6) {
            0 => (format!("NOT ({a})"), pairs.map(|(a, _)| not(a)).collect()),
            1 => (format!("({a}) IS NOT TRUE"), pairs.map(|(a, _)| Some(a != Some(true))).collect()),
            2 | 3 => (format!("({a}) OR ({b})"), pairs.map(|(a, b)| or(a, b)).collect()),
            _ => (format!("({a}) AND ({b})"), pairs.map(|(a, b)| not(or(not(a), not(b)))).collect()),
        };
    }
    let column = rng.usize(..COLUMNS.len());
    let (name, _, value) = COLUMNS[column];
    let [x, y] = [rng.u8(..RANKS), rng.u8(..RANKS)].map(|usual| rank(rng, column, usual));
    let [a, b] = [x, y].map(|rank| rank.map_or("NULL".into(), |rank| value(rank.into()).to_string().replace('"', "'")));
    let holds = |test: fn(Ordering) -> bool, cell: Option<u8>, rank: Option<u8>| Some(test(cell?.cmp(&rank?)));
    let each = |truth: &dyn Fn(Option<u8>) -> Option<bool>| rows.iter().map(|row| truth(row[column])).collect();
    let listed = |cell| or(holds(Ordering::is_eq, cell, x), holds(Ordering::is_eq, cell, y));
    match rng.u8(..11) {
        0 | 1 => (format!("{name} = {a}"), each(&|cell| holds(Ordering::is_eq, cell, x))),
        2 => (format!("{name} <> {a}"), each(&|cell| holds(Ordering::is_ne, cell, x))),
        3 => (format!("{name} < {a}"), each(&|cell| holds(Ordering::is_lt, cell, x))),
        4 => (format!("{a} <= {name}"), each(&|cell| holds(Ordering::is_ge, cell, x))),
        5 => (format!("{name} IN ({a}, {b})"), each(&listed)),
        6 => (format!("{name} NOT IN ({a}, {b})"), each(&|cell| not(listed(cell)))),
        7 => (format!("{name} IS NOT DISTINCT FROM {a}"), each(&|cell| Some(cell == x))),
        8 => (format!("{name} IS NULL"), each(&|cell| Some(cell.is_none()))),
        9 => {
            let tens = rng.u8(1..4);
            (format!("name LIKE 'é{tens}%'"), rows.iter().map(|row| Some(row[6]? / 10 == tens)).collect())
        }
        _ => {
            let outside = |cell| or(holds(Ordering::is_lt, cell, x), holds(Ordering::is_gt, cell, y));
            (format!("{name} BETWEEN {a} AND {b}"), each(&|cell| not(outside(cell))))
        }
    }
}

#[test]
fn a_filtered_scan_gives_the_rows_of_a_plain_evaluation() {
    let seed = std::env::var("SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("SEED={seed}");
    let mut rng = Rng::with_seed(seed);
    let declared = COLUMNS.map(|(name, data_type, _)| format!("{name} {data_type}")).join(", ");
    let mut some_columns =
        || COLUMNS.iter().filter(|_| rng.bool()).map(|column| column.0).collect::<Vec<_>>().join(",");
    let (blooms, bitmaps) = (some_columns(), some_columns());
    let properties =
        [("ziplake.index.bloom", &*blooms), ("ziplake.index.bitmap", &bitmaps), ("write.parquet.page-row-limit", "16")];
    let mut shop = Shop::new(&format!("id bigint, serial bigint, {declared}"), &properties);

    // By `serial`. Each commit replaces some rows of those before, and the last stays in the log's tail.
    let mut rows: Vec<Ranks> = Vec::new();
    for commit in 0..6 {
        let starts = COLUMNS.map(|_| rng.u8(..RANKS));
        let events = (0..120).map(|place| {
            let id = commit * 100 + u32::from(place);
            if rng.u8(..20) == 0 {
                return json!({"id": id, "_event_op": "delete"});
            }
            let ranks: Ranks = std::array::from_fn(|column| rank(&mut rng, column, starts[column] + place / 16));
            let mut event = json!({"id": id, "serial": rows.len(), "_event_op": "upsert"});
            for ((name, _, value), rank) in COLUMNS.iter().zip(ranks) {
                event[name] = rank.map_or(Value::Null, |rank| value(rank.into()));
            }
            rows.push(ranks);
            event
        });
        shop.ingest(events, commit == 5);
        if commit == 3 {
            assert!(shop.maintain(false).contains("index"));
        }
    }
    let view = shop.table.view().unwrap();
    assert!(view.pending_events() > 0);
    assert_eq!(scan(&view, None, "serial").len(), rows.len());
    for _ in 0..80 {
        let depth = rng.u8(..4);
        let (sql, truths) = condition(&mut rng, depth, &rows);
        let expected: Vec<i64> = (0..).zip(truths).filter(|(_, truth)| *truth == Some(true)).map(|(n, _)| n).collect();
        assert_eq!(scan(&view, Some(&sql), "serial"), expected, "{sql}");
        assert_eq!(scan(&view.without_index(), Some(&sql), "serial"), expected, "without indexes: {sql}");
    }
}

#[test]
fn a_column_without_a_page_index_is_still_filtered() {
    // Parquet writes none for a column in which a page has only NaNs.
    let mut shop = Shop::new("id bigint, score double", &[("write.parquet.page-row-limit", "16")]);
    shop.ingest((0..64).map(|id| json!({"id": id, "score": if id < 40 { json!("NaN") } else { json!(id) }})), false);
    assert_eq!([shop.cost("score < 50").0, shop.cost("score > 50").0], [10, 53]);
}

#[test]
fn bitmaps_and_bloom_filters_combine_to_skip_files() {
    let shop = Shop::with_a_rare_tier(&[("ziplake.index.bitmap", "tier,age"), ("ziplake.index.bloom", "mail")]);
    assert_eq!(shop.cost("tier = 'rare'"), (100, 12));
    assert_eq!(shop.cost("age > 90 OR mail IS NULL"), (0, 0));
    shop.maintain(false);
    assert_eq!(shop.cost("tier = 'rare'"), (100, 1));
    assert_eq!(shop.cost("tier NOT IN ('basic', 'top')"), (100, 1));
    assert_eq!(shop.cost("tier = 'rare' OR mail = '15@3'"), (101, 2));
    // Every file has both values, but never in one row.
    assert_eq!(shop.cost("tier = 'top' AND age IN (3, 6)"), (0, 0));
}

#[test]
fn a_damaged_or_deleted_sidecar_changes_no_answer_and_is_written_again() {
    let shop = Shop::with_a_rare_tier(&[("ziplake.index.bitmap", "tier")]);
    shop.maintain(false);
    assert!(shop.maintain(false).is_empty());
    let sidecars = shop.files("_index");
    let sound: Vec<_> = sidecars.iter().map(|path| std::fs::read(path).unwrap()).collect();
    std::fs::write(&sidecars[0], &sound[0][..sound[0].len() / 2]).unwrap();
    std::fs::write(&sidecars[1], &sound[2]).unwrap();
    std::fs::write(&sidecars[2], [&sound[2][..8], &[0; 1000], &sound[2][1008..]].concat()).unwrap();
    assert_eq!(shop.cost("tier = 'rare'").0, 100);
    assert_eq!(shop.table.verify().unwrap().len(), 3);
    assert!(shop.maintain(false).contains("index"));
    std::fs::remove_file(&sidecars[3]).unwrap();
    assert!(shop.maintain(false).contains("index"));
    assert!(sidecars.iter().map(|path| std::fs::read(path).unwrap()).eq(sound));
}

#[test]
fn a_bitmap_on_too_many_values_is_built_once_and_still_skips() {
    let mut shop = Shop::new("id bigint, code bigint", &[("ziplake.index.bitmap", "code")]);
    shop.ingest((0..5000).map(|id| json!({"id": id, "code": id * 2})), false);
    assert!(shop.maintain(false).contains("index"));
    assert!(shop.maintain(false).is_empty());
    assert_eq!(
        [shop.cost("code = 9000"), shop.cost("code = 9001"), shop.cost("code <> 2")],
        [(1, 1), (0, 0), (4999, 1)]
    );
}

#[test]
fn queries_earn_indexes_and_leave_no_values_behind() {
    let shop = Shop::with_a_rare_tier(&[]);
    shop.ask(19, "tier = 'rare' AND mail = '2@7' AND age > 1");
    shop.maintain(false);
    assert_eq!(shop.cost("tier = 'rare' AND mail = '2@7'"), (1, 12));
    shop.ask(130, "age < 5");
    let counts = shop.files("_stats");
    assert!(counts.len() <= 64 && counts.iter().all(|path| !std::fs::read_to_string(path).unwrap().contains("rare")));

    assert!(shop.maintain(false).contains("index"));
    let advice = shop.table.advise(false).unwrap();
    let columns: Vec<_> = advice.columns.iter().map(|c| (&*c.column, c.queries, c.index.as_deref())).collect();
    let expected =
        [("age", 149, None), ("tier", 20, Some("bitmap")), ("mail", 20, Some("bloom")), ("id", 0, Some("bloom"))];
    assert_eq!(columns, expected);
    assert_eq!((advice.columns[1].distinct_values, advice.sort.as_deref()), (Some(3), Some("age")));
    assert_eq!([shop.cost("tier = 'rare'"), shop.cost("mail = '2@7'")], [(100, 1), (1, 1)]);
    assert!(shop.maintain(false).is_empty());
}

#[test]
fn queries_side_by_side_are_never_counted_twice() {
    let shop = Shop::new("id bigint, tier string", &[]);
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| shop.ask(100, "tier = 'top'"))));
    let counted = shop.table.advise(false).unwrap().columns[0].queries;
    assert!((65..=400).contains(&counted), "{counted}");
}

#[test]
fn automatic_indexes_can_be_turned_off_and_counting_may_fail() {
    let shop = Shop::with_a_rare_tier(&[("ziplake.index.auto", "false")]);
    shop.ask(25, "tier = 'rare'");
    shop.maintain(false);
    let counts = shop.folder.path().join("shop/t/_stats");
    std::fs::remove_dir_all(&counts).unwrap();
    std::fs::write(&counts, "not a folder").unwrap();
    assert_eq!(shop.cost("tier = 'rare'"), (100, 12));
}

#[test]
fn statistics_follow_the_current_snapshot() {
    let mut shop = Shop::new("id bigint, tier string", &[]);
    for (ids, expected) in [(0..600, "600"), (300..900, "900")] {
        shop.ingest(ids.map(|id| json!({"id": id, "tier": expected})), false);
        assert!(shop.maintain(false).contains("statistics"));
        assert!(shop.maintain(false).is_empty());
        let metadata = shop.warehouse.lake().load(&"shop.t".parse().unwrap()).unwrap().metadata;
        let [file] = metadata.statistics_iter().collect::<Vec<_>>()[..] else { panic!("not one statistics file") };
        assert_eq!(Some(file.snapshot_id), metadata.current_snapshot_id());
        assert_eq!(file.blob_metadata[0].properties["ndv"], expected);
        assert_eq!(shop.files("metadata").iter().filter(|path| path.extension().unwrap() == "stats").count(), 1);
    }
}

#[test]
fn a_small_commit_adds_to_the_statistics_without_reading_the_old_sidecars() {
    let mut shop = Shop::new("id bigint, tier string", &[("ziplake.compaction.inline", "true")]);
    let published = |shop: &Shop| {
        let metadata = shop.warehouse.lake().load(&"shop.t".parse().unwrap()).unwrap().metadata;
        let file = metadata.statistics_for_snapshot(metadata.current_snapshot_id().unwrap()).unwrap();
        file.blob_metadata.iter().map(|blob| blob.properties["ndv"].clone()).collect::<Vec<_>>()
    };
    shop.ingest((0..600).map(|id| json!({"id": id, "tier": "a"})), false);
    shop.ingest((600..620).map(|id| json!({"id": id, "tier": "b"})), false);
    assert_eq!(published(&shop), ["620", "2"]);

    // This process has found them sound, and so does not check them again.
    let old = shop.files("_index");
    old.iter().for_each(|sidecar| std::fs::write(sidecar, "").unwrap());
    shop.ingest((610..650).map(|id| json!({"id": id, "tier": "c"})), false);
    assert_eq!(published(&shop), ["650", "3"]);
    assert!(old.iter().any(|sidecar| sidecar.metadata().unwrap().len() == 0));
}

#[test]
fn the_advised_z_order_skips_files_on_either_column() {
    let mut shop = Shop::new("id bigint, city string, spent bigint", &[("ziplake.index.auto", "false")]);
    let mut rng = Rng::with_seed(1);
    let row =
        |id| json!({"id": id, "city": format!("city number {:03}", rng.u32(..500)), "spent": rng.i64(0..500).pow(4)});
    shop.ingest((0..60_000).map(row), false);
    let conditions = ["city = 'city number 150'", "spent = 100000000"];
    let before = conditions.map(|condition| shop.cost(condition).0);
    assert_eq!(shop.table.advise(true).unwrap().sort, None);
    conditions.iter().for_each(|condition| shop.ask(20, condition));
    let advice = shop.table.advise(true).unwrap();
    assert_eq!((advice.sort.as_deref(), advice.applied), (Some("zorder(city,spent)"), true));
    assert_eq!(shop.table.advise(false).unwrap().sort, None);

    shop.set("write.target-file-size-bytes", "8192").unwrap();
    shop.maintain(true);
    let (_, all) = shop.cost("city <> ''");
    assert!(all >= 16, "{all}");
    for (condition, rows) in conditions.into_iter().zip(before) {
        let (found, files) = shop.cost(condition);
        assert!(found == rows && files <= all / 2, "{condition}: {found} rows in {files} of {all} files");
    }
}

#[test]
fn a_wrong_index_or_order_is_refused_when_it_is_set() {
    let shop = Shop::new("id bigint, tier string, tags array<string>", &[]);
    for (name, value, why) in [
        ("ziplake.sort", "zorder(tier,id", "bracket"),
        ("ziplake.sort", "tier,TIER", "twice"),
        ("ziplake.sort", "hilbert(id,tier)", "zorder(a,b)"),
        ("ziplake.index.bloom", "tags", "a list"),
        ("ziplake.index.bitmap", "tire", "no column"),
        ("ziplake.index.auto", "often", "often"),
    ] {
        let refusal = shop.set(name, value).unwrap_err().to_string();
        assert!(refusal.contains(why), "{refusal}");
    }
}
