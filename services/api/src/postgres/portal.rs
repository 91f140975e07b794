//! A query's rows on their way to the client, who may take them some at a time.

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema, SchemaRef};
use bytes::{BufMut, BytesMut};
use pgwire::messages::data::{DataRow, FieldDescription, RowDescription};
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::CommandComplete;
use ziplake_sql::{PgType, Rows};

use super::client::Client;
use super::fault::{Fault, LIMIT_EXCEEDED, PROTOCOL_VIOLATION};
use super::values;
use crate::queries::Account;

/// So many rows are written at a stretch, on a thread that lookups share.
const ROWS_AT_ONCE: usize = 256;

/// Which values are binary: none, all, or as given for each.
#[derive(Clone, Default)]
pub(super) struct Formats(Vec<i16>);

impl Formats {
    pub fn new(codes: Vec<i16>, values: usize) -> Result<Formats, Fault> {
        let fits = (codes.len() <= 1 || codes.len() == values) && codes.iter().all(|code| matches!(code, 0 | 1));
        let unfit = || Fault::new(PROTOCOL_VIOLATION, format!("the format codes do not fit {values} values"));
        fits.then_some(Formats(codes)).ok_or_else(unfit)
    }

    pub fn is_binary(&self, at: usize) -> bool {
        self.0.get(at).or(self.0.first()) == Some(&1)
    }
}

/// A decimal's scale may follow from a parameter's value, so it is told only if it `is_final`.
pub(super) fn description(schema: &Schema, formats: &Formats, is_final: bool) -> Result<RowDescription, Fault> {
    column_count(schema)?;
    let field = |(at, field): (usize, &FieldRef)| {
        let (name, pg_type) = (field.name().replace('\0', ""), PgType::of(field.data_type()));
        let modifier = if is_final { PgType::modifier(field.data_type()) } else { -1 };
        FieldDescription::new(name, 0, 0, pg_type.oid, pg_type.size, modifier, formats.is_binary(at).into())
    };
    Ok(RowDescription::new(schema.fields().iter().enumerate().map(field).collect()))
}

fn column_count(schema: &Schema) -> Result<i16, Fault> {
    i16::try_from(schema.fields().len()).map_err(|_| Fault::new(LIMIT_EXCEEDED, "the result has too many columns"))
}

/// Dropping it ends the query.
pub(super) struct Cursor {
    rows: Rows,
    /// What is left of a batch.
    unsent: Option<RecordBatch>,
    formats: Formats,
    account: Account,
}

impl Cursor {
    pub fn new(rows: Rows, formats: Formats, account: Account) -> Cursor {
        Cursor { rows, unsent: None, formats, account }
    }

    pub fn schema(&self) -> SchemaRef {
        self.rows.schema()
    }

    /// Sends up to `limit` rows, and then says whether there may be more. If so, it gives itself back.
    pub async fn send(mut self, client: &mut Client<'_>, limit: usize, sql: &str) -> Result<Option<Cursor>, Fault> {
        let mut sent = 0;
        while sent < limit {
            let batch = match self.unsent.take() {
                Some(rest) => Ok(Some(rest)),
                None => client.wait(self.rows.next_batch()).await?.transpose(),
            };
            let Some(batch) = self.account.check(batch).map_err(|error| Fault::in_query(error, sql))? else {
                self.account.succeeded();
                client.socket.send(&CommandComplete::new(format!("SELECT {sent}")))?;
                return Ok(None);
            };
            let count = batch.num_rows().min(limit - sent).min(ROWS_AT_ONCE);
            if count == batch.num_rows() {
                self.write(client, &batch)?;
            } else {
                self.write(client, &batch.slice(0, count))?;
                self.unsent = Some(batch.slice(count, batch.num_rows() - count));
                tokio::task::yield_now().await;
            }
            sent += count;
            client.socket.flush_if_full().await?;
        }
        // A client that takes no more has had all that it asked for.
        self.account.succeeded();
        client.socket.send(&PortalSuspended::new())?;
        Ok(Some(self))
    }

    fn write(&self, client: &mut Client<'_>, batch: &RecordBatch) -> Result<(), Fault> {
        let writer = |(at, column)| values::writer(column, self.formats.is_binary(at), client.zone);
        let writers: Vec<_> = batch.columns().iter().enumerate().map(writer).collect::<Result<_, _>>()?;
        let mut message = DataRow::new(BytesMut::with_capacity(256), column_count(batch.schema_ref())?);
        for row in 0..batch.num_rows() {
            let data = &mut message.data;
            data.clear();
            for (column, write) in batch.columns().iter().zip(&writers) {
                // The length of a null, which a value overwrites.
                data.put_i32(-1);
                if column.is_valid(row) {
                    let start = data.len();
                    write(row, data).ok_or_else(|| values::out_of_range(column.data_type()))?;
                    // A row that is too long for this is refused when it is sent.
                    let length = (data.len() - start) as u32;
                    data[start - 4..start].copy_from_slice(&length.to_be_bytes());
                }
            }
            client.socket.send(&message)?;
        }
        Ok(())
    }
}
