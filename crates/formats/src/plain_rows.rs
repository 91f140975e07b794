//! Inputs that are read as rows and not as changes, with the columns and types that they have themselves.

use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields};
use ziplake_history::event::with_id;

use crate::decode::decode;
use crate::error::Error;
use crate::input::Input;
use crate::options::Options;
use crate::survey::survey;
use crate::target::Target;
use crate::text::Text;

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

    /// Has a column read as this type, whatever its values look like.
    pub fn set_type(&mut self, column: usize, data_type: &DataType) {
        let mut fields = self.target.fields.to_vec();
        fields[column] = Field::clone(&fields[column]).with_data_type(data_type.clone()).into();
        self.target.fields = fields.into();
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

/// The first line of a text that is not blank. None for an input that is no text.
pub fn first_line(input: &Input, options: &Options) -> Option<String> {
    let text = Text::open(input, input.content().ok()?, options).ok()?;
    let line =
        text.head().0.split(|&byte| byte == b'\n' || byte == b'\r').find(|line| !line.trim_ascii().is_empty())?;
    String::from_utf8(line.to_vec()).ok()
}
