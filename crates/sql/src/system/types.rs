//! PostgreSQL's types, as which clients see ziplake's.

use arrow::datatypes::{DataType, IntervalUnit, TimeUnit};
use ziplake_history::event::timestamptz;

#[derive(Debug, PartialEq, Eq)]
pub struct PgType {
    pub oid: u32,
    /// That of the array of it.
    pub array_oid: u32,
    /// As in `pg_type`.
    pub name: &'static str,
    /// As in `information_schema`.
    pub sql_name: &'static str,
    /// In bytes, or -1 if it varies.
    pub size: i16,
    pub(super) category: &'static str,
}

macro_rules! types {
    ($($constant:ident = $oid:literal $array:literal $name:literal $sql:literal $size:literal $category:literal;)*) => {
        impl PgType {
            $(pub const $constant: PgType = PgType {
                oid: $oid, array_oid: $array, name: $name, sql_name: $sql, size: $size, category: $category,
            };)*
            pub(super) const ALL: &[PgType] = &[$(PgType::$constant),*];
        }
    };
}

types! {
    BOOL = 16 1000 "bool" "boolean" 1 "B";
    BYTEA = 17 1001 "bytea" "bytea" -1 "U";
    NAME = 19 1003 "name" "name" 256 "S";
    INT8 = 20 1016 "int8" "bigint" 8 "N";
    INT2 = 21 1005 "int2" "smallint" 2 "N";
    INT4 = 23 1007 "int4" "integer" 4 "N";
    TEXT = 25 1009 "text" "text" -1 "S";
    OID = 26 1028 "oid" "oid" 4 "N";
    JSON = 114 199 "json" "json" -1 "U";
    FLOAT4 = 700 1021 "float4" "real" 4 "N";
    FLOAT8 = 701 1022 "float8" "double precision" 8 "N";
    BPCHAR = 1042 1014 "bpchar" "character" -1 "S";
    VARCHAR = 1043 1015 "varchar" "character varying" -1 "S";
    DATE = 1082 1182 "date" "date" 4 "D";
    TIME = 1083 1183 "time" "time without time zone" 8 "D";
    TIMESTAMP = 1114 1115 "timestamp" "timestamp without time zone" 8 "D";
    TIMESTAMPTZ = 1184 1185 "timestamptz" "timestamp with time zone" 8 "D";
    INTERVAL = 1186 1187 "interval" "interval" 16 "T";
    NUMERIC = 1700 1231 "numeric" "numeric" -1 "N";
    UUID = 2950 2951 "uuid" "uuid" 16 "U";
}

impl PgType {
    /// Of a table's or a result's column. Lists, structs and maps are JSON.
    pub fn of(data_type: &DataType) -> &'static PgType {
        match data_type {
            DataType::Boolean => &PgType::BOOL,
            DataType::Int32 => &PgType::INT4,
            DataType::Int64 => &PgType::INT8,
            DataType::Float32 => &PgType::FLOAT4,
            DataType::Float64 => &PgType::FLOAT8,
            DataType::Date32 => &PgType::DATE,
            DataType::Time64(_) => &PgType::TIME,
            DataType::Timestamp(_, None) => &PgType::TIMESTAMP,
            DataType::Timestamp(_, Some(_)) => &PgType::TIMESTAMPTZ,
            DataType::Duration(_) | DataType::Interval(_) => &PgType::INTERVAL,
            DataType::FixedSizeBinary(16) => &PgType::UUID,
            DataType::Binary | DataType::LargeBinary | DataType::FixedSizeBinary(_) => &PgType::BYTEA,
            decimal if decimal.is_decimal() => &PgType::NUMERIC,
            nested if nested.is_nested() => &PgType::JSON,
            _ => &PgType::TEXT,
        }
    }

    pub fn with_oid(oid: u32) -> Option<&'static PgType> {
        PgType::ALL.iter().find(|known| known.oid == oid)
    }

    /// The type of the elements, if `oid` is that of an array.
    pub fn in_array(oid: u32) -> Option<&'static PgType> {
        PgType::ALL.iter().find(|known| known.array_oid == oid)
    }

    /// What a parameter of this type is to a query.
    pub fn data_type(&self) -> DataType {
        match *self {
            PgType::BOOL => DataType::Boolean,
            PgType::BYTEA => DataType::LargeBinary,
            PgType::INT2 | PgType::INT4 | PgType::INT8 | PgType::OID => DataType::Int64,
            PgType::FLOAT4 => DataType::Float32,
            PgType::FLOAT8 => DataType::Float64,
            PgType::DATE => DataType::Date32,
            PgType::TIME => DataType::Time64(TimeUnit::Microsecond),
            PgType::TIMESTAMP => DataType::Timestamp(TimeUnit::Microsecond, None),
            PgType::TIMESTAMPTZ => timestamptz(),
            PgType::INTERVAL => DataType::Interval(IntervalUnit::MonthDayNano),
            PgType::NUMERIC => DataType::Decimal128(38, 10),
            PgType::UUID => DataType::FixedSizeBinary(16),
            _ => DataType::Utf8,
        }
    }

    /// A decimal's precision and scale in one number, as PostgreSQL packs them. Other types have -1.
    pub fn modifier(data_type: &DataType) -> i32 {
        match *data_type {
            DataType::Decimal128(precision, scale @ 0..) => (i32::from(precision) << 16 | i32::from(scale)) + 4,
            _ => -1,
        }
    }

    pub(super) fn with_modifier(&self, modifier: i64) -> String {
        match (self, modifier.checked_sub(4)) {
            (&PgType::NUMERIC, Some(packed @ 0..)) => format!("numeric({},{})", packed >> 16, packed & 0xffff),
            _ => self.sql_name.to_owned(),
        }
    }
}

/// The elements of an array of one dimension in PostgreSQL's spelling, such as `{1,"a b",NULL}`. None if it is not one.
pub fn array_elements(text: &str) -> Option<Vec<Option<String>>> {
    let mut rest = text.trim().strip_prefix('{')?.strip_suffix('}')?.trim();
    let mut elements = Vec::new();
    while !rest.is_empty() {
        let (element, after) = match rest.strip_prefix('"') {
            Some(quoted) => until_quote(quoted).map(|(element, after)| (Some(element), after))?,
            None => {
                let (word, after) = rest.split_at(rest.find([',', '{', '}', '"', '\\']).unwrap_or(rest.len()));
                let word = Some(word.trim()).filter(|word| !word.is_empty())?;
                ((!word.eq_ignore_ascii_case("null")).then(|| word.to_owned()), after)
            }
        };
        elements.push(element);
        rest = match after.trim_start() {
            "" => "",
            more => Some(more.strip_prefix(',')?.trim_start()).filter(|next| !next.is_empty())?,
        };
    }
    Some(elements)
}

/// The text before the closing quote, without its backslashes, and what follows the quote.
fn until_quote(text: &str) -> Option<(String, &str)> {
    let (mut element, mut characters) = (String::new(), text.chars());
    loop {
        match characters.next()? {
            '"' => return Some((element, characters.as_str())),
            '\\' => element.push(characters.next()?),
            other => element.push(other),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::array_elements;

    #[test]
    fn arrays_are_read_as_postgres_writes_them() {
        let text = |text: &str| Some(text.to_owned());
        assert_eq!(array_elements("{}"), Some(vec![]));
        let elements = vec![text("1"), text("a,\"b"), None, text("NULL")];
        assert_eq!(array_elements(r#"{1, "a,\"b" ,NULL,"NULL"}"#), Some(elements));
        for malformed in ["1,2", "{1,}", "{,1}", "{{1},{2}}", r#"{"a}"#, r#"{"a"b}"#] {
            assert_eq!(array_elements(malformed), None, "{malformed}");
        }
    }
}
