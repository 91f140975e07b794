//! Makes DataFusion's functions from closures, and from its own.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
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

type Invoke = fn(&ScalarUDF, ScalarFunctionArgs) -> Result<ColumnarValue>;

/// A function with the name and the types of `inner`, each call of which goes to `invoke`.
pub(crate) fn wrapped(inner: &Arc<ScalarUDF>, invoke: Invoke) -> Arc<ScalarUDF> {
    Arc::new(Wrapped { inner: inner.clone(), invoke }.into())
}

#[derive(Debug)]
struct Wrapped {
    inner: Arc<ScalarUDF>,
    invoke: Invoke,
}

impl ScalarUDFImpl for Wrapped {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(given)
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        self.inner.return_type(given)
    }

    fn return_field_from_args(&self, given: ReturnFieldArgs) -> Result<FieldRef> {
        self.inner.return_field_from_args(given)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        (self.invoke)(&self.inner, call)
    }
}

impl PartialEq for Wrapped {
    fn eq(&self, other: &Wrapped) -> bool {
        self.inner == other.inner
    }
}

impl Eq for Wrapped {}

impl Hash for Wrapped {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.inner.hash(state);
    }
}
