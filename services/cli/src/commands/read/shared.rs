//! The flags that several reads share.

use clap::Args;
use serde::Serialize;
use ziplake_engine::{Time, View};

use crate::args::TableArg;
use crate::context::{Context, open_table};
use crate::failure::Result;
use crate::messages;

#[derive(Args)]
pub(super) struct KnownAt {
    /// Answer from only the events that ziplake had committed by this time
    #[arg(long, value_name = "TIME")]
    pub known_at: Option<String>,
}

impl KnownAt {
    pub fn apply(&self, view: &View) -> ziplake_engine::Result<View> {
        time(view, self.known_at.as_deref())?.map_or_else(|| Ok(view.clone()), |time| view.known_at(time))
    }

    /// To end a sentence about what was found.
    pub fn phrase(&self) -> String {
        self.known_at.as_ref().map_or(String::new(), |time| format!(", as known at {time}"))
    }
}

#[derive(Args)]
pub(super) struct Access {
    /// Do not use the index sidecars; the answer is the same
    #[arg(long)]
    no_index: bool,
    /// End stderr with a line of JSON that counts the files and bytes read
    #[arg(long)]
    explain: bool,
}

#[derive(Serialize)]
struct Explanation {
    files_total: u64,
    files_read: u64,
    bytes_read: u64,
    bloom_checks: u64,
    bloom_skips: u64,
}

impl Access {
    pub fn read(&self, context: &Context, table: &TableArg, read: impl FnOnce(&View) -> Result) -> Result {
        let warehouse = context.warehouse()?;
        let view = open_table(&warehouse, &table.name)?.view()?;
        let view = if self.no_index { view.without_index() } else { view };
        let exit = read(&view)?;
        if self.explain {
            let counters = warehouse.counters();
            messages::line(&serde_json::to_string(&Explanation {
                files_total: view.files(),
                files_read: counters.files_read,
                bytes_read: counters.bytes_read,
                bloom_checks: counters.bloom_checks,
                bloom_skips: counters.bloom_skips,
            })?);
        }
        Ok(exit)
    }
}

pub(super) fn time(view: &View, text: Option<&str>) -> ziplake_engine::Result<Option<Time>> {
    text.map(|text| view.time(text)).transpose()
}
