//! Makes a function that takes any arguments, and works a row at a time. That is fast enough for a catalog.

use std::fmt;
use std::hash::{Hash, Hasher};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{self, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
};

use super::rows::Value;
use crate::error::Result;

/// Those of one row. One that is missing counts as null.
pub(super) struct Arguments(Vec<ScalarValue>);

impl Arguments {
    pub fn text(&self, at: usize) -> Option<&str> {
        self.0.get(at)?.try_as_str()?
    }

    /// Also from text, and 0 or 1 from a boolean.
    pub fn number(&self, at: usize) -> Option<i64> {
        self.0.get(at)?.cast_to(&DataType::Int64).ok()?.try_into().ok()
    }
}

pub(super) fn row_function<V: Value>(
    name: &str,
    apply: impl Fn(&Arguments) -> Result<V> + Send + Sync + 'static,
) -> ScalarUDF {
    let signature = Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Immutable);
    let returns = V::array(Vec::new()).data_type().clone();
    let apply = Box::new(move |rows: &[Arguments]| Ok(V::array(rows.iter().map(&apply).collect::<Result<_>>()?)));
    RowFunction { name: name.to_owned(), signature, returns, apply }.into()
}

struct RowFunction {
    name: String,
    signature: Signature,
    returns: DataType,
    apply: Box<Apply>,
}

type Apply = dyn Fn(&[Arguments]) -> Result<ArrayRef> + Send + Sync;

impl ScalarUDFImpl for RowFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> common::Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> common::Result<ColumnarValue> {
        let is_constant = call.args.iter().all(|argument| matches!(argument, ColumnarValue::Scalar(_)));
        let arguments = |row| {
            let value = |argument: &ColumnarValue| match argument {
                ColumnarValue::Array(values) => ScalarValue::try_from_array(values, row),
                ColumnarValue::Scalar(value) => Ok(value.clone()),
            };
            call.args.iter().map(value).collect::<common::Result<_>>().map(Arguments)
        };
        let count = if is_constant { 1 } else { call.number_rows };
        let values = (self.apply)(&(0..count).map(arguments).collect::<common::Result<Vec<_>>>()?)?;
        Ok(if is_constant { ScalarValue::try_from_array(&values, 0)?.into() } else { values.into() })
    }
}

impl fmt::Debug for RowFunction {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)
    }
}

/// Within one query, a name stands for one function.
impl PartialEq for RowFunction {
    fn eq(&self, other: &RowFunction) -> bool {
        self.name == other.name
    }
}

impl Eq for RowFunction {}

impl Hash for RowFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
