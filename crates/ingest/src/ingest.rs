//! From input files to the log: which files are new, which table they go to, and what it must become to hold them.

use std::collections::HashSet;
use std::ops::ControlFlow;

use arrow::compute::{max, min};
use arrow::datatypes::DataType;
use itertools::Itertools;
use ziplake_formats::{Decoded, Input, Options, SourceTable, Target};
use ziplake_history::dumps::marker;
use ziplake_history::event::{Events, Op};
use ziplake_lake::{Error, Result, Staging, TableName};
use ziplake_query::{Reader, Zipper, property};

use crate::append::{Appender, Taking};
use crate::destination::{self, Destination};
use crate::rejects::Rejects;
use crate::{Request, taken};

/// Starting again is rare: it takes a racing writer that creates or alters the table, or takes the same file.
const ATTEMPTS: usize = 20;

#[derive(Debug, Clone)]
pub struct Appended {
    pub table: TableName,
    pub created: bool,
    pub events: u64,
    pub rejected: u64,
    pub skipped_files: Vec<String>,
    pub added_columns: Vec<String>,
    pub warnings: Vec<String>,
}

pub fn input_error(error: ziplake_formats::Error) -> Error {
    Error::Invalid(error.to_string())
}

/// Appends the inputs to the log of `name`, or with `namespace.*` to that of each source table. Each table gets all
/// of its events or none; `appended` hears of each as it commits.
pub fn ingest(
    reader: &Reader,
    name: &str,
    inputs: &[Input],
    request: &Request,
    appended: &mut dyn FnMut(Appended),
) -> Result<()> {
    let Some(namespace) = name.strip_suffix(".*") else {
        return Job::run(reader, &name.parse()?, inputs, request, |job| job.append()).map(appended);
    };
    if request.checkpoint.is_some() {
        return Err(Error::Invalid(format!("a source has a position in each table, so it cannot append to {name}")));
    }
    let table_of = |source: &str| TableName::new(namespace, source.rsplit('.').next().unwrap_or(source));
    let existing = |source: Option<&str>| Zipper::find(&reader.lake, &table_of(source?).ok()?).ok()?;
    let options = request.options(&request.choices.calendar()?, None)?;
    let target = |source: Option<&str>| existing(source).map(|zipper| destination::target(&zipper, &request.renames));
    let mut routes = Vec::new();
    for SourceTable { name: source, key, .. } in
        ziplake_formats::survey(inputs, &options, &target).map_err(input_error)?
    {
        let source = source
            .ok_or_else(|| Error::Invalid(format!("{name} needs messages that name their table; plain rows do not")))?;
        routes.push((table_of(&source)?, source, key));
    }
    if let Some((a, b)) = routes.iter().sorted_by_key(|route| &route.0).tuple_windows().find(|(a, b)| a.0 == b.0) {
        return Err(Error::Invalid(format!(
            "{} and {} would both go to {}; take each with --source-table",
            a.1, b.1, a.0
        )));
    }
    for (table, source, key) in routes {
        let mut request = request.clone();
        // --key is for the tables that have none of their own.
        if key.is_some() || existing(Some(&source)).is_some() {
            request.choices.rules.remove(property::KEY);
        }
        request.options.source_table = Some(source);
        Job::run(reader, &table, inputs, &request, |job| job.append()).map(&mut *appended)?;
    }
    Ok(())
}

/// One attempt to give one table the inputs that it has not taken yet.
pub(crate) struct Job<'a> {
    pub reader: &'a Reader,
    pub request: &'a Request,
    pub existing: Option<Zipper>,
    pub inputs: Vec<Input>,
    pub options: Options,
    pub taking: Taking,
    pub report: Appended,
}

impl<'a> Job<'a> {
    pub fn run(
        reader: &'a Reader,
        name: &TableName,
        inputs: &[Input],
        request: &'a Request,
        work: impl Fn(&mut Job) -> Result<()>,
    ) -> Result<Appended> {
        let digests: Vec<u128> = match request.skip_taken {
            true => inputs.iter().map(Input::digest).try_collect().map_err(input_error)?,
            false => Vec::new(),
        };
        let attempt = || {
            let mut job = Job::new(reader, name, request)?;
            job.choose(inputs, &digests)?;
            if job.inputs.is_empty() && !inputs.is_empty() { Ok(()) } else { work(&mut job) }.map(|()| job.report)
        };
        let mut results = std::iter::repeat_with(attempt).take(ATTEMPTS - 1);
        results.find(|result| !result.as_ref().is_err_and(Error::is_stale)).unwrap_or_else(attempt)
    }

    fn new(reader: &'a Reader, name: &TableName, request: &'a Request) -> Result<Job<'a>> {
        let existing = Zipper::find(&reader.lake, name)?;
        if let Some(checkpoint) = &request.checkpoint {
            checkpoint.check(name, existing.as_ref().map(|zipper| &zipper.log))?;
        }
        let options = match &existing {
            Some(zipper) => {
                request.choices.confirm(zipper).and_then(|()| request.options(&zipper.rules, zipper.frozen))?
            }
            None => request.options(&request.choices.calendar()?, None)?,
        };
        let report = Appended {
            table: name.clone(),
            created: existing.is_none(),
            events: 0,
            rejected: 0,
            skipped_files: Vec::new(),
            added_columns: Vec::new(),
            warnings: Vec::new(),
        };
        let taking = Taking { checkpoint: request.checkpoint.clone(), ..Taking::default() };
        Ok(Job { reader, request, existing, inputs: Vec::new(), options, taking, report })
    }

    /// Leaves out the files that were taken already. A dump is one whole: without some files, their keys would end.
    fn choose(&mut self, inputs: &[Input], contents: &[u128]) -> Result<()> {
        let digest = |&content| taken::digest(content, self.options.at, self.options.source_table.as_deref());
        let digests = contents.iter().map(digest).collect_vec();
        let skipping = self.request.skip_taken && self.request.replace.is_none();
        let mut known = match self.existing.as_ref().filter(|_| skipping) {
            Some(zipper) => taken::all(&self.reader.lake, &zipper.log)?,
            None => HashSet::new(),
        };
        self.taking.once = skipping && !(self.options.dump && digests.iter().any(|digest| known.contains(digest)));
        let all_known = digests.iter().all(|digest| known.contains(digest));
        for (input, digest) in inputs.iter().zip(digests.iter().map(Some).chain(std::iter::repeat(None))) {
            if skipping && digest.is_some_and(|&digest| !known.insert(digest)) && (all_known || !self.options.dump) {
                self.report.skipped_files.push(input.name().to_owned());
            } else {
                self.inputs.push(input.clone());
                self.taking.digests.extend(digest);
            }
        }
        Ok(())
    }

    /// What the inputs hold; None if they hold no row.
    pub fn survey(&self) -> Result<Option<SourceTable>> {
        let target = self.existing.as_ref().map(|zipper| destination::target(zipper, &self.request.renames));
        let mut found =
            ziplake_formats::survey(&self.inputs, &self.options, &|_| target.clone()).map_err(input_error)?;
        if found.len() > 1 {
            return Err(Error::Invalid(format!(
                "the input mixes the tables {}; take one with --source-table, or each into its own with `{}.*`",
                found.iter().map(|table| table.name.as_deref().unwrap_or("(plain rows)")).join(", "),
                self.report.table.namespace()
            )));
        }
        Ok(found.pop())
    }

    pub fn destination(&self, surveyed: Option<&SourceTable>) -> Result<Destination> {
        let (request, name) = (self.request, &self.report.table);
        match (&self.existing, surveyed) {
            (Some(zipper), _) => Destination::existing(zipper, surveyed, &request.renames),
            (None, Some(surveyed)) => {
                let mut choices = request.choices.clone();
                if let Some(key) = &surveyed.key {
                    choices.rules.entry(property::KEY).or_insert_with(|| key.join(","));
                }
                Destination::new(&self.reader.lake, name, &surveyed.fields, &choices, &request.renames, request.check)
            }
            (None, None) => {
                let of_table =
                    self.options.source_table.as_ref().map_or(String::new(), |source| format!(" of {source}"));
                Err(Error::Invalid(format!("the input holds no valid row{of_table} from which to create {name}")))
            }
        }
    }

    /// Gives `take` each batch. The inner error is the decoder's own.
    pub fn decode(
        &self,
        target: &Target,
        mut take: impl FnMut(Decoded) -> Result<()>,
    ) -> Result<std::result::Result<(), ziplake_formats::Error>> {
        let (total, mut taken) = (self.inputs.iter().map(Input::size).sum(), Ok(()));
        let decoded = ziplake_formats::decode(&self.inputs, &self.options, target, &mut |decoded| {
            (self.request.progress)("reading", decoded.bytes_read, total);
            taken = take(decoded);
            if taken.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        taken.map(|()| decoded)
    }

    pub fn commit(&self, appender: Appender, rejects: Rejects) -> Result<()> {
        let (total, mut done) = (u64::from(appender.events), 0);
        let written = |rows| {
            done += rows as u64;
            (self.request.progress)("appending", done, total);
        };
        appender.commit(&self.taking, written, || rejects.commit(self.reader, &self.report.table)).map(drop)
    }

    /// Most inputs fit their table, and are read once. One that does not is surveyed, and read again.
    fn append(&mut self) -> Result<()> {
        if self.options.dump && self.inputs.iter().all(|input| input.size() == 0) {
            return Err(Error::Invalid(
                "the dump is an empty file, and would delete every key; a truncate event does that".to_owned(),
            ));
        }
        if self.existing.is_some() {
            match self.append_to(&self.destination(None)?)? {
                Err(error) if error.is_outgrown() => {}
                appended => return appended.map_err(input_error),
            }
        }
        match self.survey()? {
            None if self.existing.is_none() && self.request.checkpoint.is_some() => self.await_first_row(),
            surveyed => self.append_to(&self.destination(surveyed.as_ref())?)?.map_err(input_error),
        }
    }

    /// A stream may well begin with no row. There is no log to hold its position yet, but its bad records are kept.
    fn await_first_row(&mut self) -> Result<()> {
        let mut rejects = Rejects::new(self.reader, self.request.now);
        self.decode(&Target::default(), |decoded| rejects.push(&decoded.rejects))?.map_err(input_error)?;
        (self.report.created, self.report.rejected) = (false, rejects.count);
        rejects.commit(self.reader, &self.report.table)
    }

    fn append_to(&mut self, destination: &Destination) -> Result<std::result::Result<(), ziplake_formats::Error>> {
        let zipper = &destination.zipper;
        let staging = Staging::new(&self.reader.lake, &zipper.log);
        let (mut appender, mut rejects) =
            (Appender::new(self.reader, destination, &staging)?, Rejects::new(self.reader, self.request.now));
        let window = self.request.window(zipper)?;
        if let Some(window) = &window {
            appender.push(&marker(&zipper.events, Op::Retract, window.start, Some(window.end.into()))?)?;
        }
        if let Some(at) = self.options.at.filter(|_| self.options.dump) {
            appender.push(&marker(&zipper.events, Op::Truncate, at, None)?)?;
        }
        let (markers, mut strays) = (appender.events, false);
        let decoded = self.decode(&destination::target(zipper, &self.request.renames), |decoded| {
            if let Some(reject) = decoded.rejects.first().filter(|_| self.options.dump) {
                let (file, line, reason) = (&reject.file, reject.line, &reject.reason);
                return Err(Error::Invalid(format!(
                    "{file}:{line}: {reason}; a dump cannot set a row aside, as its key would end"
                )));
            }
            if let Some(window) = &window {
                let times = Events::of(&decoded.events)?.times;
                strays |= [min(times), max(times)].into_iter().flatten().any(|time| !window.contains(&time));
            }
            appender.heartbeat = appender.heartbeat.max(decoded.heartbeat);
            rejects.push(&decoded.rejects)?;
            appender.push(&decoded.events)
        })?;
        if decoded.is_ok() {
            (self.report.events, self.report.rejected) = ((appender.events - markers).into(), rejects.count);
            self.report.added_columns.clone_from(&destination.added_columns);
            let is_new = |name: &String| destination.base.is_none() || destination.added_columns.contains(name);
            for field in zipper
                .source
                .iter()
                .filter(|field| matches!(field.data_type(), DataType::Time64(_)) && is_new(field.name()))
            {
                self.report.warnings.push(format!(
        "Spark cannot open a table with a column of type time; if it must, run `ziplake alter {} --retype {}=string`", zipper.name(), field.name()));
            }
            if strays {
                self.report.warnings.push(
                    "some events lie outside the --replace window: they were added, and replace nothing".to_owned(),
                );
            }
            self.commit(appender, rejects)?;
        }
        Ok(decoded)
    }
}
