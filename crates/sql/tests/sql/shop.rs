//! A warehouse in a temporary folder, and short ways to fill it and to ask it.

use arrow::array::RecordBatch;
use itertools::Itertools;
use tempfile::TempDir;
use ziplake_engine::{Config, Engine, Ingest, Input, Rules, format_column};
use ziplake_sql::{Database, Error, Options, Outcome, Result, Session};

pub struct Shop {
    pub folder: TempDir,
    pub engine: Engine,
}

impl Shop {
    pub fn empty() -> Shop {
        let folder = tempfile::tempdir().unwrap();
        Shop { engine: Engine::open(folder.path(), &Config::default()).unwrap(), folder }
    }

    /// With `shop.users`, whose last two events are pending.
    pub fn new() -> Shop {
        let shop = Shop::empty();
        shop.create("shop.users", "id bigint, name string, tier string", |_| {});
        let head = "_event_op,_event_time,id,name,tier";
        let zipped = "upsert,2025-01-01,1,Ana,free\nupsert,2025-02-01,1,Ana,gold\nupsert,2025-01-10,2,Bo,gold\nupsert,2025-01-20,3,Cy,free";
        shop.ingest("shop.users", &format!("{head}\n{zipped}"));
        shop.defer("shop.users", &format!("{head}\nupsert,2025-03-01,2,Bo,free\ndelete,2025-03-10,3,,"));
        shop
    }

    /// The key is the first column, unless `choose` names another.
    pub fn create(&self, table: &str, columns: &str, choose: impl FnOnce(&mut Rules)) {
        let mut rules = Rules::default();
        rules.key = vec![columns.split(' ').next().unwrap().to_owned()];
        choose(&mut rules);
        self.engine.create(table, columns, &rules).unwrap();
    }

    /// Rows without a time are of the first of June.
    pub fn ingest(&self, table: &str, csv: &str) {
        self.ingest_with(table, csv, |_| {});
    }

    pub fn defer(&self, table: &str, csv: &str) {
        self.ingest_with(table, csv, |options| options.defer = true);
    }

    pub fn ingest_with(&self, table: &str, csv: &str, choose: impl FnOnce(&mut Ingest)) {
        let mut options = Ingest::default();
        options.at = (!csv.contains("_event_time")).then(|| "2025-06-01".to_owned());
        choose(&mut options);
        self.engine.ingest(table, &[Input::bytes("events", csv)], &options).unwrap();
    }

    /// The same warehouse as another process opens it, with nothing cached.
    pub fn reopened(&self, memory: u64) -> Engine {
        let mut config = Config::default();
        config.memory_bytes = memory;
        Engine::open(self.folder.path(), &config).unwrap()
    }

    pub fn session(&self) -> Session {
        session(&self.engine)
    }

    #[track_caller]
    pub fn ask(&self, sql: &str) -> String {
        run(&mut self.session(), sql).unwrap_or_else(|error| panic!("{}", error.pointing_into(sql)))
    }

    #[track_caller]
    pub fn refusal(&self, sql: &str) -> Error {
        run(&mut self.session(), sql).expect_err(sql)
    }

    /// Reports all the queries that give other rows, and not only the first.
    #[track_caller]
    pub fn check(&self, cases: &[(&str, &str)]) {
        let found = cases.iter().map(|(sql, expected)| (sql, expected, run(&mut self.session(), sql)));
        let wrong = found.filter(|(_, expected, found)| found.as_deref().ok() != Some(expected)).collect_vec();
        assert!(wrong.is_empty(), "{wrong:#?}");
    }
}

pub fn session(engine: &Engine) -> Session {
    Session::new(&Database::new(engine.clone(), Options::local()).unwrap())
}

/// The last statement's rows.
pub fn run(session: &mut Session, script: &str) -> Result<String> {
    ziplake_sql::parse(script)?.iter().try_fold(String::new(), |_, statement| text(session.run(statement)?))
}

/// Commas part the values, and semicolons the rows. A midnight in UTC is only its date and a `Z`.
pub fn text(outcome: Outcome) -> Result<String> {
    let Outcome::Rows(rows) = outcome else { return Ok(String::new()) };
    let lines = |rows: RecordBatch| {
        let columns = rows.columns().iter().map(|column| format_column(column).unwrap()).collect_vec();
        let line = |row: usize| columns.iter().map(|column| column[row].as_deref().unwrap_or("null")).join(",");
        (0..rows.num_rows()).map(line).collect_vec()
    };
    Ok(rows.collect::<Result<Vec<_>>>()?.into_iter().flat_map(lines).join(";").replace("T00:00:00Z", "Z"))
}
