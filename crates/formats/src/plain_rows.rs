//! Inputs that are read as rows and not as changes, with the columns and types that they have themselves.

use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;
use ziplake_history::event::with_id;

use crate::decode::decode;
use crate::error::Error;
use crate::input::Input;
use crate::options::Options;
use crate::survey::survey;
use crate::target::Target;

pub struct PlainRows {
    inputs: Vec<Input>,
    options: Options,
    target: Target,
}

impl PlainRows {
    /// Goes through the inputs once, to learn their columns.
    pub fn survey(inputs: Vec<Input>, options: Options) -> Result<PlainRows, Error> {
        let options = Options { rows_only: true, ..options };
        let Some(surveyed) = survey(&inputs, &options, &|_| None)?.into_iter().next() else {
            return Err(Error::invalid(inputs.first().map_or("the input", Input::name), "it holds no row"));
        };
        let fields = surveyed.fields.into_iter().zip(1..).map(|(field, id)| with_id(field, id)).collect();
        Ok(PlainRows { inputs, options, target: Target { fields, ..Target::default() } })
    }

    pub fn fields(&self) -> &Fields {
        &self.target.fields
    }

    /// Gives `sink` the rows in their order.
    pub fn read(&self, sink: &mut dyn FnMut(RecordBatch) -> ControlFlow<()>) -> Result<(), Error> {
        decode(&self.inputs, &self.options, &self.target, &mut |mut decoded| {
            // Those of an event follow the input's own.
            for last in (self.fields().len()..decoded.events.num_columns()).rev() {
                decoded.events.remove_column(last);
            }
            sink(decoded.events)
        })
    }
}
