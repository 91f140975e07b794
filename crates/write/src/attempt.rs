//! The steps that `ingest` and `import` share: which files are new, what the table must become to hold them, and the
//! commit.

use std::collections::HashSet;
use std::ops::ControlFlow;

use itertools::Itertools;
use ziplake_formats::{Decoded, Input, Options, SourceTable, Target};
use ziplake_lake::{Error, Result, TableName};
use ziplake_table::{Reader, Zipper, property};
use ziplake_wording::option;

use crate::append::{Appender, Taking};
use crate::destination::{self, Destination};
use crate::give_way::give_way;
use crate::hash_key::hash_key;
use crate::masking::Masking;
use crate::rejects::Rejects;
use crate::{Request, bar, input_error, namespace_rules, taken};

/// Starting again is rare: it takes a racing writer that creates or alters the table, or takes the same file.
const ATTEMPTS: usize = 20;

#[derive(Debug, Clone)]
pub struct Appended {
    pub table: TableName,
    pub created: bool,
    pub events: u64,
    pub rejected: u64,
    /// In a replay, the line and the reason of each record that is still bad.
    pub still_bad: Vec<(u64, String)>,
    /// With [`Request::count_reordered`].
    pub reordered: u64,
    pub skipped_files: Vec<String>,
    pub added_columns: Vec<String>,
    pub warnings: Vec<String>,
}

/// The decoder's own verdict, which tells whether a wider table would take the input.
pub(crate) type Verdict = std::result::Result<(), ziplake_formats::Error>;

/// One attempt to give one table the inputs that it has not taken yet.
pub(crate) struct Attempt<'a> {
    pub reader: &'a Reader,
    pub request: &'a Request,
    pub existing: Option<Zipper>,
    pub inputs: Vec<Input>,
    pub options: Options,
    pub masking: Masking,
    pub taking: Taking,
    pub report: Appended,
    /// What became of the guessed types that did not suit the inputs.
    retyped: Vec<String>,
}

impl<'a> Attempt<'a> {
    pub fn run(
        reader: &Reader,
        name: &TableName,
        inputs: &[Input],
        request: &Request,
        work: impl Fn(&mut Attempt) -> Result<()>,
    ) -> Result<Appended> {
        let digests: Vec<u128> = match request.skip_taken {
            true => inputs.iter().map(Input::digest).try_collect().map_err(input_error)?,
            false => Vec::new(),
        };
        let request = &namespace_rules::for_table(request, name);
        let once = || {
            let mut attempt = Attempt::new(reader, name, request)?;
            attempt.choose(inputs, &digests)?;
            if !attempt.inputs.is_empty() || inputs.is_empty() {
                work(&mut attempt).map_err(|error| attempt.with_retyped(error))?;
            }
            attempt.report.warnings.splice(0..0, attempt.retyped);
            Ok(attempt.report)
        };
        let mut results = std::iter::repeat_with(once).take(ATTEMPTS - 1);
        results.find(|result| !result.as_ref().is_err_and(Error::is_stale)).unwrap_or_else(once)
    }

    fn new(reader: &'a Reader, name: &TableName, request: &'a Request) -> Result<Attempt<'a>> {
        let existing = Zipper::find(&reader.lake, name)?;
        if let Some(checkpoint) = &request.checkpoint {
            checkpoint.check(name, existing.as_ref().map(|zipper| &zipper.log))?;
        }
        if let Some(replay) = &request.replay {
            replay.check(name, existing.as_ref())?;
        }
        let mut options = match &existing {
            Some(zipper) => {
                request.choices.confirm(zipper).and_then(|()| request.options(&zipper.rules, zipper.frozen))?
            }
            None => request.options(&request.choices.calendar()?, None)?,
        };
        let masking = Masking::new(existing.as_ref(), &request.choices, &request.renames)?;
        masking.apply(&mut options)?;
        if !options.masks.hashed.is_empty() {
            options.masks.key = Some(hash_key(&reader.lake, existing.as_ref())?);
        }
        let report = Appended {
            table: name.clone(),
            created: existing.is_none(),
            events: 0,
            rejected: 0,
            still_bad: Vec::new(),
            reordered: 0,
            skipped_files: Vec::new(),
            added_columns: Vec::new(),
            warnings: Vec::new(),
        };
        let taking = Taking { checkpoint: request.checkpoint.clone(), ..Taking::default() };
        Ok(Attempt {
            reader,
            request,
            existing,
            inputs: Vec::new(),
            options,
            masking,
            taking,
            report,
            retyped: Vec::new(),
        })
    }

    /// A type gives way in a commit of its own, which stands even if the input is then refused.
    fn with_retyped(&self, error: Error) -> Error {
        match error.refusal().filter(|_| !self.retyped.is_empty()) {
            Some(cause) => Error::refused(std::iter::once(&cause).chain(&self.retyped).join("\n  "), error),
            None => error,
        }
    }

    /// Leaves out the files that were taken already. A dump is one whole: without some files, their keys would end.
    fn choose(&mut self, inputs: &[Input], contents: &[u128]) -> Result<()> {
        let digest = |&content| taken::digest(content, &self.options);
        let digests = contents.iter().map(digest).collect_vec();
        let skipping = self.request.skip_taken && self.request.replace.is_none();
        let mut known = match self.existing.as_ref().filter(|_| skipping) {
            Some(zipper) => taken::all(&self.reader.lake, &zipper.log)?,
            None => HashSet::new(),
        };
        self.taking.once = skipping && !(self.options.dump && digests.iter().any(|digest| known.contains(digest)));
        let all_known = digests.iter().all(|digest| known.contains(digest));
        for (index, input) in inputs.iter().enumerate() {
            let digest = digests.get(index).copied();
            // It may be known from the table, or from an earlier input of this call.
            let is_known = digest.is_some_and(|digest| known.contains(&digest));
            known.extend(digest);
            let is_part_of_new_dump = self.options.dump && !all_known;
            if skipping && is_known && !is_part_of_new_dump {
                self.report.skipped_files.push(input.name().to_owned());
            } else {
                self.inputs.push(input.clone());
                self.taking.digests.extend(digest);
            }
        }
        Ok(())
    }

    /// What the inputs hold; None if they hold no row. The guessed types that do not suit them give way first.
    pub fn survey(&mut self) -> Result<Option<SourceTable>> {
        // Each turn moves a column on to a more general type, or settles its type, so the turns end.
        loop {
            let surveyed = self.survey_once()?;
            let Some((found, mut zipper)) = surveyed.as_ref().zip(self.existing.clone()) else { return Ok(surveyed) };
            if found.giving_way.is_empty() {
                return Ok(surveyed);
            }
            for column in found.fields.iter().positions(|field| found.giving_way.contains_key(field.name())) {
                self.retyped.extend(give_way(self.reader, &zipper, column, found)?);
                zipper = zipper.reload(&self.reader.lake)?;
            }
            self.existing = Some(zipper);
        }
    }

    fn survey_once(&self) -> Result<Option<SourceTable>> {
        let target = self.existing.as_ref().map(|zipper| destination::target(zipper, &self.request.renames));
        let mut found =
            ziplake_formats::survey(&self.inputs, &self.options, &|_| target.clone()).map_err(input_error)?;
        if found.len() > 1 && found.iter().any(|table| table.name.is_none()) {
            return Err(Error::Invalid(
                "the input mixes plain rows and a connector's messages; ingest them separately".to_owned(),
            ));
        }
        if found.len() > 1 {
            return Err(Error::Invalid(format!(
                "the input mixes the tables {}; take one with {source_table}, or each into its own with `{}.*`",
                ziplake_formats::some_of(found.iter().filter_map(|table| table.name.as_deref())),
                self.report.table.namespace(),
                source_table = option("source-table")
            )));
        }
        Ok(found.pop())
    }

    pub fn destination(&mut self, surveyed: Option<&SourceTable>) -> Result<Destination> {
        let (request, name) = (self.request, &self.report.table);
        let mut properties = self.masking.properties(surveyed, &self.options.masks);
        // A live source has checked the names against its database, and leaves excluded columns out of its batches.
        let unchecked = surveyed.filter(|_| !self.inputs.iter().all(Input::is_logged));
        match (&self.existing, surveyed) {
            (Some(zipper), _) => {
                for (rule, column) in unchecked.into_iter().flat_map(|surveyed| self.masking.unmatched(surveyed)) {
                    let warning = format!("{rule} now has {column:?}, though the input has no such column yet");
                    self.report.warnings.push(warning);
                }
                let new_columns = surveyed.and_then(|surveyed| surveyed.fields.get(zipper.source.len()..));
                properties.extend(request.choices.untracked_with(zipper, new_columns.unwrap_or_default()));
                Destination::existing(zipper, surveyed, &request.renames, properties)
            }
            (None, Some(surveyed)) => {
                let mut choices = request.choices.clone();
                if let Some(key) = &surveyed.key {
                    choices.rules.entry(property::KEY).or_insert_with(|| key.join(","));
                }
                let key = choices.rules.get(property::KEY).map_or("", String::as_str);
                unchecked.map_or(Ok(()), |surveyed| self.masking.check_names(surveyed, key))?;
                Destination::new(&self.reader.lake, name, surveyed, false, &choices, &request.renames, properties)
            }
            (None, None) => {
                let cause = self.missed_source_table().map_or(String::new(), |cause| format!(": {cause}"));
                Err(Error::NoRows(format!("the input holds no valid row from which to create {name}{cause}")))
            }
        }
    }

    /// For an input that gave no event: says so if `--source-table` names none of the tables that it has.
    pub fn missed_source_table(&self) -> Option<String> {
        let wanted = self.options.source_table.as_ref()?;
        let every_table = Options { source_table: None, dump: false, quarantine: true, ..self.options.clone() };
        let found = ziplake_formats::survey(&self.inputs, &every_table, &|_| None).ok()?;
        let others = found.iter().filter_map(|table| table.name.as_ref()).take(40).join(", ");
        (!others.is_empty()).then(|| {
            format!(
                "{source_table} {wanted} matches no row of the input, which has {others}",
                source_table = option("source-table")
            )
        })
    }

    /// Gives `take` each batch.
    pub fn decode(&self, target: &Target, mut take: impl FnMut(Decoded) -> Result<()>) -> Result<Verdict> {
        let (total, mut taken) = (self.inputs.iter().map(Input::size).sum(), Ok(()));
        let decoded = ziplake_formats::decode(&self.inputs, &self.options, target, &mut |decoded| {
            (self.request.progress)("reading", decoded.bytes_read, total);
            taken = self.reader.cancel.check().and_then(|()| take(decoded));
            if taken.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        taken.map(|()| decoded)
    }

    pub fn commit(&mut self, destination: &Destination, appender: Appender, mut rejects: Rejects) -> Result<()> {
        (self.report.rejected, self.report.still_bad) = (rejects.count, rejects.take_reasons());
        self.report.warnings.extend((appender.barred > 0).then(|| bar::warning(appender.barred)));
        self.report.added_columns.clone_from(&destination.added_columns);
        let is_new =
            |column: &str| destination.base.is_none() || destination.added_columns.iter().any(|name| name == column);
        self.report.warnings.extend(destination::warnings(&destination.zipper, is_new));

        let (total, mut done) = (u64::from(appender.events), 0);
        let written = |rows| {
            done += rows as u64;
            (self.request.progress)("appending", done, total);
        };
        let warning = appender.commit(&self.taking, written, || {
            rejects.commit(self.reader, &self.report.table, destination.base.as_ref())
        })?;
        self.report.warnings.extend(warning);
        Ok(())
    }
}
