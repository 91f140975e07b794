//! A column's type as the server's catalog declares it, and how to select its values as the binlog has them.

use super::charset::Charset;
use super::column::{Dated, Kind};
use super::server::quoted;

pub(super) struct ColumnType {
    /// Such as `int`.
    pub family: String,
    /// Such as `int(11) unsigned`.
    pub full: String,
    pub precision: Option<u8>,
    /// Or the digits of a second.
    pub scale: Option<u8>,
    pub charset: Option<String>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Literal {
    Number,
    Text,
    Bytes,
}

impl ColumnType {
    pub fn kind(&self) -> Kind {
        let (precision, scale) = (self.precision.unwrap_or(0), self.scale.unwrap_or(0));
        let integer = |bits| Kind::integer(bits, self.full.contains("unsigned"));
        match self.family.as_str() {
            _ if self.is_compressed() => Kind::Unsupported,
            "tinyint" | "smallint" | "mediumint" | "year" => Kind::Int,
            "int" => integer(32),
            "bigint" => integer(64),
            "bit" => Kind::integer(precision.into(), true),
            "decimal" => Kind::Decimal { precision, scale },
            "float" => Kind::Float,
            "double" => Kind::Double,
            "date" => Kind::Dated(Dated::Date),
            "datetime" => Kind::Dated(Dated::DateTime(scale)),
            "timestamp" => Kind::Dated(Dated::Timestamp(scale)),
            "time" => Kind::Time(scale),
            "json" => Kind::Text(Charset::UTF8),
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" | "enum" | "set" => {
                Kind::string(self.charset.as_deref().unwrap_or("binary"))
            }
            "binary" | "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" | "vector" => Kind::Binary,
            "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring" | "multipolygon"
            | "geometrycollection" | "geomcollection" | "inet4" | "inet6" => Kind::Binary,
            "uuid" => Kind::Uuid,
            _ => Kind::Unsupported,
        }
    }

    pub fn expression(&self, column: &str) -> String {
        let column = quoted(column);
        match self.family.as_str() {
            "bit" => format!("CAST({column} AS UNSIGNED)"),
            "uuid" | "inet4" | "inet6" => format!("CAST({column} AS BINARY)"),
            // It holds the whole year, but shows two digits. YEAR() takes the zero year for 1900.
            "year" if self.full == "year(2)" => format!("IF(YEAR({column}) = 1900, 0, YEAR({column}))"),
            _ => column,
        }
    }

    /// How a key's value is spelled in a condition that follows the index's order. None where that is not sure.
    pub fn literal(&self) -> Option<Literal> {
        match self.family.as_str() {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "decimal" => Some(Literal::Number),
            "char" | "varchar" | "date" | "datetime" | "timestamp" | "uuid" => Some(Literal::Text),
            "binary" | "varbinary" => Some(Literal::Bytes),
            _ => None,
        }
    }

    /// Whether it is a time in the format of MySQL 5.5, which a comment marks.
    pub fn is_old_time(&self) -> bool {
        self.full.ends_with("*/") && !self.is_compressed()
    }

    fn is_compressed(&self) -> bool {
        self.full.ends_with("COMPRESSED*/")
    }

    /// Why its kind is unsupported, and what mends that. `table` is as SQL takes it.
    pub fn obstacle(&self, table: &str, column: &str, is_nullable: bool) -> String {
        let plain =
            self.full.rsplit_once(" /*").filter(|_| self.is_compressed()).map_or(&*self.full, |(plain, _)| plain);
        let (cause, charset) = match self.charset.as_deref() {
            Some(name) if Kind::string(name) == Kind::Unsupported => (format!("character set {name}"), Some("utf8mb4")),
            charset if self.is_compressed() => (format!("type {}", self.full), charset),
            _ => return format!("column {column}: the type {} is not supported", self.full),
        };
        let charset = charset.map(|name| format!(" CHARACTER SET {name}")).unwrap_or_default();
        let required = if is_nullable { "" } else { " NOT NULL" };
        format!(
            "column {column}: the {cause} is not supported: run ALTER TABLE {table} MODIFY {} {plain}{charset}{required}, \
             with any default that it has",
            quoted(column)
        )
    }
}
