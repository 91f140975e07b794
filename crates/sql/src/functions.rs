//! Makes DataFusion's functions from closures.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

/// A function of one argument of any type. Functions of one name and type count as the same.
pub(crate) fn unary(
    name: impl Into<String>,
    returns: DataType,
    apply: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
) -> ScalarUDF {
    let signature = Signature::any(1, Volatility::Immutable);
    Unary { name: name.into(), signature, returns, apply: Arc::new(apply) }.into()
}

/// If `expr` is a call of `function`, its one argument.
pub(crate) fn argument_of<'a>(expr: &'a Expr, function: &ScalarUDF) -> Option<&'a Expr> {
    match expr {
        Expr::ScalarFunction(call) if *call.func == *function => call.args.first(),
        _ => None,
    }
}

struct Unary {
    name: String,
    signature: Signature,
    returns: DataType,
    apply: Arc<Apply>,
}

type Apply = dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync;

impl ScalarUDFImpl for Unary {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        match &call.args[..] {
            [ColumnarValue::Array(values)] => Ok((self.apply)(values)?.into()),
            [ColumnarValue::Scalar(value)] => {
                Ok(ScalarValue::try_from_array(&(self.apply)(&value.to_array()?)?, 0)?.into())
            }
            _ => internal_err!("{} takes one argument", self.name),
        }
    }
}

impl fmt::Debug for Unary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.name)
    }
}

impl PartialEq for Unary {
    fn eq(&self, other: &Unary) -> bool {
        (&self.name, &self.returns) == (&other.name, &other.returns)
    }
}

impl Eq for Unary {}

impl Hash for Unary {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
