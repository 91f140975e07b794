//! The flags that name the columns which say what a plain row's event is.

use clap::Args;
use ziplake_engine::Ingest;

#[derive(Args)]
pub struct RoleArgs {
    /// The column that says insert, update, upsert, delete or truncate; by default _event_op, or else all are upserts
    #[arg(long, value_name = "COL", help_heading = "Plain rows")]
    op_column: Option<String>,
    /// The column with the time of each change; by default _event_time
    #[arg(long, value_name = "COL", help_heading = "Plain rows")]
    time_column: Option<String>,
    /// The column that orders changes of the same time; by default _event_position
    #[arg(long, value_name = "COL", help_heading = "Plain rows")]
    sequence_column: Option<String>,
    /// The column that marks a deleted row, by being true or by holding a time
    #[arg(long, value_name = "COL", help_heading = "Plain rows")]
    deleted_column: Option<String>,
}

impl RoleArgs {
    pub fn apply(self, options: &mut Ingest) {
        (options.op_column, options.time_column) = (self.op_column, self.time_column);
        (options.sequence_column, options.deleted_column) = (self.sequence_column, self.deleted_column);
    }
}
