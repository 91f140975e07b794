//! `sync`: keeps the history of a live database.

mod bars;
mod compare;
mod dry_run;
mod run;

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};
use ziplake_engine::spelling::{names, pair};
use ziplake_engine::{Backlog, Engine, ErrorKind};
use ziplake_sources::{Config, Sources, UrlSource};

use crate::args::{RuleArgs, size};
use crate::context::Context;
use crate::failure::{Exit, Failure, Result};
use crate::messages;

/// While so much waits for the worker in one table, the reading waits too. These are `serve`'s defaults.
const BACKLOG_LIMIT: Backlog = Backlog { events: 1_000_000, commits: 10_000 };
const NO_LIMIT: Backlog = Backlog { events: u64::MAX, commits: u64::MAX };

/// Keep the history of a PostgreSQL, MySQL or MariaDB database, until stopped
///
/// It loads every table, and then follows the database's log, with the worker beside it. New tables and migrations are
/// followed too. A table with a fault is parked with a suggested fix, and the others continue. After a stop or a kill,
/// the same command resumes where it stopped.
///
/// The password comes as for the database's own client: from PGPASSWORD or ~/.pgpass, and from ~/.my.cnf or MYSQL_PWD.
/// In a list of columns, TABLE.COLUMN names one table's, and a bare name those of all tables.
#[derive(Args)]
#[command(group = ArgGroup::new("task").args(["once", "dry_run", "compare", "detach"]))]
// The database's log orders its events, so only the default is accepted.
#[command(mut_arg("order", |order| order.hide(true)))]
#[command(after_help = "Examples:
  ziplake sync postgres://me@db/shop --dry-run
  ziplake sync postgres://me@db/shop --exclude 'tmp_*' --exclude-columns users.password_hash
  ziplake sync mysql://me@db/shop --once
  ziplake sync postgres://me@db/shop --compare")]
pub struct Sync {
    /// postgres://USER@HOST/DATABASE or mysql://USER@HOST/DATABASE
    #[arg(value_name = "URL", required_unless_present = "config")]
    url: Option<String>,
    /// In place of a URL and its options: a file of sources as `serve` takes it, which can set each table's rules
    #[arg(long, value_name = "FILE", conflicts_with_all = ["url", "SourceArgs", "RuleArgs"])]
    config: Option<PathBuf>,

    /// Catch up to now, zip, and exit
    #[arg(long)]
    once: bool,
    /// Show the tables, and every obstacle with its fix; change nothing. Exits with 1 if there is an obstacle
    #[arg(long)]
    dry_run: bool,
    /// Check the current rows against the database's, also under traffic. Exits with 1 on a difference
    #[arg(long)]
    compare: bool,
    /// With --compare: fix the differences
    #[arg(long, requires = "compare")]
    repair: bool,
    /// Drop PostgreSQL's slot and publication; the tables here stay
    #[arg(long)]
    detach: bool,

    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    rules: RuleArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Source")]
struct SourceArgs {
    /// The namespace, by default the database's name. A schema other than public goes to NAMESPACE_SCHEMA
    #[arg(long, value_name = "NAMESPACE")]
    into: Option<String>,
    /// Take only these tables, as TABLE or SCHEMA.TABLE, where * stands for any text
    #[arg(long, value_name = "PATTERNS")]
    tables: Vec<String>,
    /// Leave these tables out
    #[arg(long, value_name = "PATTERNS")]
    exclude: Vec<String>,
    /// Store these columns in the clear, although they may be an excluded or hashed one that was copied or renamed
    #[arg(long, value_name = "COLS")]
    unmasked_columns: Vec<String>,
    /// The key of the tables that have none of their own
    #[arg(long, value_name = "COLS")]
    key: Vec<String>,
    /// Store a column under another name; repeatable
    #[arg(long, value_name = "SOURCE=NAME", value_parser = pair)]
    rename: Vec<(String, String)>,
    /// Make the rows of each table's first snapshot valid from this time, so that older facts find a row
    #[arg(long, value_name = "TIME")]
    backdate: Option<String>,
    /// A row that cannot be stored parks its table (the default), or goes to TABLE__rejects
    #[arg(long, value_name = "ACTION", value_parser = ["fail", "quarantine"], ignore_case = true)]
    on_error: Option<String>,
    /// The least time between two commits; by default 1s
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    commit_interval: Option<Duration>,
    /// Advance the stored watermark of idle tables this often, for other engines' schedulers; by default never
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    heartbeat: Option<Duration>,
    /// How much of a table each commit of a load takes, and so the most that a kill loses; by default 256MiB
    #[arg(long, value_name = "SIZE", value_parser = size)]
    load_chunk: Option<u64>,
    /// Dates to store as text, as TABLE.COLUMN: this keeps PostgreSQL's infinity, and MySQL's zero dates and 1980-00-00
    #[arg(long, value_name = "COLS")]
    text_dates: Vec<String>,
    /// PostgreSQL's replication slot; by default one of ziplake's own
    #[arg(long, value_name = "NAME")]
    slot: Option<String>,
    /// PostgreSQL's publication. One that you have created is used as it is
    #[arg(long, value_name = "NAME")]
    publication: Option<String>,
}

impl SourceArgs {
    fn with(self, url: String, rules: RuleArgs) -> UrlSource {
        UrlSource {
            url,
            into: self.into,
            tables: names(&self.tables),
            exclude: names(&self.exclude),
            unmasked_columns: names(&self.unmasked_columns),
            rules: rules.with_key(&self.key),
            rename: self.rename,
            quarantine: self.on_error.is_some_and(|action| action.eq_ignore_ascii_case("quarantine")),
            backdate: self.backdate,
            commit_interval: self.commit_interval,
            heartbeat: self.heartbeat,
            load_chunk_bytes: self.load_chunk,
            text_dates: names(&self.text_dates),
            slot: self.slot,
            publication: self.publication,
        }
    }
}

impl Sync {
    /// Whether it tells what it does in its log. On a terminal, the progress bars do that.
    pub fn is_daemon(&self) -> bool {
        let ends_by_itself = self.once || self.dry_run || self.compare || self.detach;
        !ends_by_itself && !messages::shows_progress()
    }

    pub fn run(self, context: &Context) -> Result {
        let config = match &self.config {
            Some(path) => Config::read(path).map_err(Failure::Source)?,
            None => self.source.with(self.url.unwrap_or_default(), self.rules).into_config().map_err(Failure::Usage)?,
        };
        if self.compare {
            let warehouse = context.warehouse()?;
            compare::run(context, &warehouse, &Sources::new(&warehouse, config, NO_LIMIT), self.repair)
        } else if self.dry_run {
            with_warehouse_if_any(context, |warehouse| {
                dry_run::run(context, &Sources::new(warehouse, config, NO_LIMIT))
            })
        } else if self.detach {
            detach(&Sources::new(&context.warehouse_or_new()?, config, NO_LIMIT))
        } else if self.once {
            let warehouse = context.warehouse_or_new()?;
            run::once(context, &warehouse, &Sources::new(&warehouse, config, NO_LIMIT))
        } else {
            let warehouse = context.warehouse_or_new()?;
            run::until_stopped(&warehouse, &Sources::new(&warehouse, config, BACKLOG_LIMIT))
        }
    }
}

/// Where there is no warehouse yet, an empty one stands in for it, so that none is left behind.
fn with_warehouse_if_any(context: &Context, work: impl FnOnce(&Engine) -> Result) -> Result {
    match context.warehouse() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let folder =
                tempfile::tempdir().map_err(|source| Failure::Write { place: "a temporary folder".into(), source })?;
            work(&Engine::open(folder.path(), &ziplake_engine::Config::default())?)
        }
        warehouse => work(&warehouse?),
    }
}

fn detach(sources: &Sources) -> Result {
    for source in sources.databases() {
        match &source.detach().map_err(Failure::Source)?[..] {
            [] => messages::note(&format!(
                "Dropped nothing for the source {}. On PostgreSQL, give the warehouse and options of its sync; MySQL has \
                 nothing to drop.",
                source.status().source
            )),
            dropped => messages::note(&format!("Dropped {}. The tables here stay.", dropped.join(" and "))),
        }
    }
    Ok(Exit::Done)
}
