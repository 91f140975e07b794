//! Answers a client's messages in turn: simple queries, and the steps of extended ones.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use pgwire::messages::PgWireFrontendMessage as Request;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, CloseComplete, Describe, Execute, Parse, ParseComplete, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse, ReadyForQuery, TransactionStatus};
use ziplake_sql::{Control, Error, Outcome, Prepared, ScalarValue, Session};

use super::client::Client;
use super::fault::{DUPLICATE_PORTAL, FAILED_TRANSACTION, Fault, LIMIT_EXCEEDED, SHUTDOWN, UNKNOWN_PORTAL};
use super::parameters;
use super::portal::{Cursor, Formats, description};
use super::statements::{Statement, Statements};
use crate::app::App;

const MOST_PORTALS: usize = 16;
/// Parameters of more bytes are read on a thread that may block.
const FEW_BYTES: usize = 4096;
const PROTOCOL: &str = "postgres";

/// A statement with its parameters' values.
struct Portal {
    statement: Arc<Statement>,
    formats: Formats,
    /// Until it is started.
    values: Option<Vec<ScalarValue>>,
    /// While it is suspended.
    cursor: Option<Cursor>,
}

pub(super) struct Connection<'a> {
    client: Client<'a>,
    app: &'a App,
    statements: Statements,
    portals: HashMap<String, Portal>,
    status: TransactionStatus,
}

impl<'a> Connection<'a> {
    pub fn new(client: Client<'a>, app: &'a App) -> Connection<'a> {
        let (statements, portals) = Default::default();
        Connection { client, app, statements, portals, status: TransactionStatus::Idle }
    }

    pub async fn run(&mut self) -> Result<(), Fault> {
        self.client.report_settings()?;
        self.client.socket.send(&self.client.key.data)?;
        loop {
            if self.status == TransactionStatus::Idle {
                self.portals.clear();
            }
            self.client.socket.send(&ReadyForQuery::new(self.status))?;
            self.client.socket.flush().await?;
            // A client that is fetching a query's rows may finish.
            let is_fetching =
                self.status != TransactionStatus::Error && self.portals.values().any(|portal| portal.cursor.is_some());
            let first = tokio::select! {
                biased;
                () = self.app.stopped(), if !is_fetching => {
                    return Err(Fault::fatal(SHUTDOWN, "the server is shutting down"));
                }
                request = self.client.socket.message() => request?,
            };
            // A cancel that came too late for the last query is not meant for this one.
            self.client.key.requests.mark_unchanged();
            if !self.answer_until_ready(first).await? {
                return Ok(());
            }
        }
    }

    /// Answers a simple query, or the steps of extended ones up to their Sync. False if the client says goodbye.
    async fn answer_until_ready(&mut self, mut request: Request) -> Result<bool, Fault> {
        let mut has_failed = false;
        loop {
            let is_last = matches!(request, Request::Query(_)) && !has_failed;
            let answered = match request {
                Request::Terminate(_) => return Ok(false),
                Request::Sync(_) => return Ok(true),
                _ if has_failed => Ok(()),
                request => self.answer(request).await,
            };
            match answered {
                Ok(()) => self.client.socket.flush_if_full().await?,
                Err(fault) if fault.is_fatal => return Err(fault),
                Err(fault) => {
                    has_failed = true;
                    if self.status != TransactionStatus::Idle {
                        self.status = TransactionStatus::Error;
                    }
                    self.client.socket.send(&fault.response())?;
                    self.client.socket.flush().await?;
                }
            }
            if is_last {
                return Ok(true);
            }
            request = self.client.socket.message().await?;
        }
    }

    async fn answer(&mut self, request: Request) -> Result<(), Fault> {
        match request {
            Request::Query(query) => self.query(query.query).await,
            Request::Parse(parse) => self.parse(parse).await,
            Request::Bind(bind) => self.bind(bind).await,
            Request::Describe(describe) => self.describe(describe),
            Request::Execute(execute) => self.execute(execute).await,
            Request::Close(close) => {
                let name = close.name.unwrap_or_default();
                match close.target_type {
                    TARGET_TYPE_BYTE_STATEMENT => self.statements.remove(&name),
                    _ => drop(self.portals.remove(&name)),
                }
                self.client.socket.send(&CloseComplete::new())
            }
            Request::Flush(_) => self.client.socket.flush().await,
            _ => Err(Fault::violation("this message is not expected here")),
        }
    }

    async fn query(&mut self, sql: String) -> Result<(), Fault> {
        self.portals.remove("");
        let sql: Arc<str> = sql.into();
        let text = sql.clone();
        let parsed = self.client.work(move |_| ziplake_sql::parse(&text)).await?;
        let statements = parsed.map_err(|error| self.refusal(error, &sql))?;
        if statements.is_empty() {
            return self.client.socket.send(&EmptyQueryResponse::new());
        }
        for statement in statements {
            let control = Control::of(&statement);
            let run = move |session: &mut Session| session.run(&statement);
            if let Some(cursor) = self.start(&control, &sql, Formats::default(), run).await? {
                self.client.socket.send(&description(&cursor.schema(), &Formats::default(), true)?)?;
                cursor.send(&mut self.client, usize::MAX, &sql).await?;
            }
        }
        Ok(())
    }

    async fn parse(&mut self, Parse { name, query, type_oids, .. }: Parse) -> Result<(), Fault> {
        let name = name.unwrap_or_default();
        self.statements.make_room(&name, &query)?;
        let prepare = move |session: &mut Session| (Statement::prepare(session, &query, &type_oids), query);
        let (statement, sql) = self.client.work(prepare).await?;
        self.statements.insert(name, statement.map_err(|error| self.refusal(error, &sql))?);
        self.client.socket.send(&ParseComplete::new())
    }

    async fn bind(&mut self, bind: Bind) -> Result<(), Fault> {
        let statement = self.statements.get(bind.statement_name.as_deref().unwrap_or_default())?.clone();
        let name = bind.portal_name.unwrap_or_default();
        if !name.is_empty() && self.portals.contains_key(&name) {
            return Err(Fault::new(DUPLICATE_PORTAL, format!("portal {name:?} already exists")));
        }
        if !name.is_empty() && self.portals.len() >= MOST_PORTALS {
            return Err(Fault::new(
                LIMIT_EXCEEDED,
                format!("a connection can have at most {MOST_PORTALS} portals; close some"),
            ));
        }
        let given = Formats::new(bind.parameter_format_codes, bind.parameters.len())?;
        let bytes: usize = bind.parameters.iter().flatten().map(Bytes::len).sum();
        let bound = statement.clone();
        let read = move || parameters::values(&bind.parameters, &bound.parameter_oids, |at| given.is_binary(at));
        let values = if bytes <= FEW_BYTES { read()? } else { self.client.work(move |_| read()).await?? };
        let columns = statement.prepared.as_ref().and_then(Prepared::schema).map_or(0, |schema| schema.fields().len());
        let formats = Formats::new(bind.result_column_format_codes, columns)?;
        self.portals.insert(name, Portal { statement, formats, values: Some(values), cursor: None });
        self.client.socket.send(&BindComplete::new())
    }

    fn describe(&mut self, describe: Describe) -> Result<(), Fault> {
        let name = describe.name.unwrap_or_default();
        let (statement, formats) = if describe.target_type == TARGET_TYPE_BYTE_STATEMENT {
            let statement = self.statements.get(&name)?;
            self.client.socket.send(&ParameterDescription::new(statement.parameter_oids.clone()))?;
            (statement, &Formats::default())
        } else {
            let portal = self.portals.get(&name).ok_or_else(|| unknown_portal(&name))?;
            (&portal.statement, &portal.formats)
        };
        match statement.prepared.as_ref().and_then(Prepared::schema) {
            Some(schema) => {
                self.client.socket.send(&description(schema, formats, statement.parameter_oids.is_empty())?)
            }
            None => self.client.socket.send(&NoData::new()),
        }
    }

    async fn execute(&mut self, execute: Execute) -> Result<(), Fault> {
        let name = execute.name.unwrap_or_default();
        // A portal that fails is not put back.
        let mut portal = self.portals.remove(&name).ok_or_else(|| unknown_portal(&name))?;
        let statement = portal.statement.clone();
        let cursor = match (portal.values.take(), portal.cursor.take()) {
            _ if statement.prepared.is_none() => self.client.socket.send(&EmptyQueryResponse::new()).map(|()| None)?,
            (Some(values), _) => {
                let bound = statement.clone();
                let run = move |session: &mut Session| match &bound.prepared {
                    Some(prepared) => session.execute(prepared, &values),
                    None => Ok(Outcome::Done("")),
                };
                self.start(&statement.control, &statement.sql, portal.formats.clone(), run).await?
            }
            _ if self.status == TransactionStatus::Error => return Err(failed_transaction()),
            (None, None) => self.client.socket.send(&CommandComplete::new("SELECT 0".to_owned())).map(|()| None)?,
            (None, suspended) => suspended,
        };
        if let Some(cursor) = cursor {
            let limit = usize::try_from(execute.max_rows).ok().filter(|&rows| rows > 0).unwrap_or(usize::MAX);
            portal.cursor = cursor.send(&mut self.client, limit, &statement.sql).await?;
        }
        self.portals.insert(name, portal);
        Ok(())
    }

    /// Runs a statement. If that gives no rows, it is also answered.
    async fn start(
        &mut self,
        control: &Control,
        sql: &str,
        formats: Formats,
        run: impl FnOnce(&mut Session) -> Result<Outcome, Error> + Send + 'static,
    ) -> Result<Option<Cursor>, Fault> {
        let has_failed = self.status == TransactionStatus::Error;
        if has_failed && !matches!(control, Control::Commit | Control::Rollback | Control::RollbackToSavepoint) {
            return Err(failed_transaction());
        }
        let mut account = self.app.queries.begin(PROTOCOL);
        let outcome = match control {
            Control::Commit if has_failed => self.client.work(roll_back).await?,
            _ => self.client.work(run).await?,
        };
        let tag = match account.check(outcome).map_err(|error| Fault::in_query(error, sql))? {
            Outcome::Rows(rows) => return Ok(Some(Cursor::new(rows, formats, account))),
            Outcome::Done(tag) => tag,
        };
        account.succeeded();
        match control {
            Control::Begin => self.status = TransactionStatus::Transaction,
            Control::RollbackToSavepoint if has_failed => {
                self.status = TransactionStatus::Transaction;
            }
            Control::Commit | Control::Rollback => {
                self.status = TransactionStatus::Idle;
                self.portals.clear();
            }
            Control::Deallocate(None) => self.statements = Statements::default(),
            Control::Deallocate(Some(name)) => {
                self.statements.get(name)?;
                self.statements.remove(name);
            }
            _ => {}
        }
        self.client.report_settings()?;
        self.client.socket.send(&CommandComplete::new(tag.to_owned())).map(|()| None)
    }

    /// Counts a statement that fails before it runs.
    fn refusal(&self, error: Error, sql: &str) -> Fault {
        self.app.queries.begin(PROTOCOL).failed(&error);
        Fault::in_query(error, sql)
    }
}

/// What `COMMIT` does in a transaction that has failed.
fn roll_back(session: &mut Session) -> Result<Outcome, Error> {
    ziplake_sql::parse("ROLLBACK")?.iter().try_for_each(|statement| session.run(statement).map(drop))?;
    Ok(Outcome::Done("ROLLBACK"))
}

fn unknown_portal(name: &str) -> Fault {
    Fault::new(UNKNOWN_PORTAL, format!("portal {name:?} does not exist"))
}

fn failed_transaction() -> Fault {
    Fault::new(FAILED_TRANSACTION, "a statement of this transaction has failed; ROLLBACK ends it")
}
