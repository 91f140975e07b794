//! The command line of `ziplake serve`.

use std::num::{NonZeroU16, NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Clone, clap::Args)]
pub struct ServeArgs {
    /// The address to listen on; any but loopback needs ZIPLAKE_TOKEN or ZIPLAKE_READ_TOKEN
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8181", value_parser = address)]
    pub listen: String,

    /// Also answer SQL over PostgreSQL's protocol at this address; the password is a token
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    pub sql_listen: Option<String>,

    /// A PEM file with the server's certificate chain; both addresses then take only TLS
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// A PEM file with the certificate's private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// Leave zipping, compaction and indexing to a `ziplake worker` elsewhere
    #[arg(long)]
    pub no_worker: bool,

    /// Make pushes durable in the SQL catalog, and commit them to each table's log only this often [default: commit each at once]
    #[arg(long, value_name = "DURATION", value_parser = commit_interval)]
    pub commit_interval: Option<Duration>,

    /// A TOML file that declares the PostgreSQL, MySQL and Kafka sources to read, and tokens for some tables
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// The largest request body, after unpacking
    #[arg(long, value_name = "SIZE", default_value = "16MiB", value_parser = size, help_heading = "Limits")]
    pub max_body: usize,

    /// The most keys in one lookup, and events in one page of the change feed
    #[arg(long, value_name = "N", default_value_t = 10_000, help_heading = "Limits")]
    #[arg(value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    pub max_batch: usize,

    /// Refuse pushes to a table, and pause its sources, while this many of its events are not zipped yet
    #[arg(long, value_name = "EVENTS", default_value = "1000000", help_heading = "Limits")]
    pub max_pending: NonZeroU64,

    /// Refuse pushes to a table, and pause its sources, while this many of its commits are not zipped yet
    #[arg(long, value_name = "COMMITS", default_value = "10000", help_heading = "Limits")]
    pub max_pending_commits: NonZeroU64,

    /// How many events a second may be pushed to one table [default: no limit]
    #[arg(long, value_name = "EVENTS", help_heading = "Limits")]
    pub max_rate: Option<NonZeroU64>,

    /// How many SQL queries run at once, each within --memory; eight times as many may wait. Lookups by key do not count
    #[arg(long, value_name = "N", default_value = "4", help_heading = "Limits")]
    pub max_queries: NonZeroU16,

    /// The most clients that may be connected to --sql-listen at once
    #[arg(long, value_name = "N", default_value = "100", help_heading = "Limits")]
    pub max_sql_connections: NonZeroU16,

    /// The longest that an SQL query may take, until its last row is read
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = timeout, help_heading = "Limits")]
    pub sql_timeout: Duration,

    /// The longest that a request may take to arrive, a client may pause in reading a reply, a feed reader may wait, and a shutdown may last
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = timeout, help_heading = "Limits")]
    pub timeout: Duration,
}

impl ServeArgs {
    pub(crate) fn sql_options(&self) -> ziplake_sql::Options {
        let max_queries = NonZeroUsize::from(self.max_queries);
        ziplake_sql::Options { reads_files: false, timeout: Some(self.sql_timeout), max_queries, low_priority: true }
    }

    pub(crate) fn backlog_limit(&self) -> ziplake_engine::Backlog {
        ziplake_engine::Backlog { events: self.max_pending.get(), commits: self.max_pending_commits.get() }
    }
}

fn address(text: &str) -> Result<String, String> {
    let port = text.rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
    port.map(|_| text.to_owned()).ok_or_else(|| "give a host and a port, such as 127.0.0.1:8181".to_owned())
}

fn size(text: &str) -> Result<usize, String> {
    let bytes = text.parse::<bytesize::ByteSize>().ok().and_then(|size| usize::try_from(size.as_u64()).ok());
    bytes.filter(|&bytes| bytes > 0).ok_or_else(|| "give a size such as 16MiB".to_owned())
}

fn timeout(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero() && *duration <= DAY);
    duration.ok_or_else(|| "give a duration of up to a day, such as 30s".to_owned())
}

fn commit_interval(text: &str) -> Result<Duration, String> {
    let allowed = Duration::from_millis(10)..=Duration::from_secs(3600);
    let interval = humantime::parse_duration(text).ok().filter(|interval| allowed.contains(interval));
    interval.ok_or_else(|| "give a duration from 10ms to 1h, such as 10s".to_owned())
}
