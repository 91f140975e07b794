//! The keys that every database's section of the configuration has.

/// Declares a section with its own fields and the shared ones, and its method `options`.
///
/// A flattened struct would share them too, but serde could then not refuse a misspelt key. `heartbeat` is among a
/// section's own fields, as its default differs.
macro_rules! database_section {
    ($visibility:vis struct $name:ident { $($own_fields:tt)* }) => {
        #[derive(Debug, Default, serde::Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        $visibility struct $name {
            $($own_fields)*
            tables: Option<Vec<String>>,
            #[serde(default)]
            exclude: Vec<String>,
            #[serde(default)]
            unmasked_columns: Vec<String>,
            backdate: Option<String>,
            #[serde(default, deserialize_with = "crate::units::some_duration")]
            commit_interval: Option<std::time::Duration>,
            #[serde(default, deserialize_with = "crate::units::some_size")]
            load_chunk: Option<u64>,
            #[serde(default, deserialize_with = "crate::units::some_duration")]
            reread_interval: Option<std::time::Duration>,
        }

        impl $name {
            /// `zone` is that of a time without an offset.
            fn options(
                &self,
                table_rules: std::collections::BTreeMap<String, $crate::database::TableRules>,
                zone: Option<&str>,
            ) -> Result<$crate::database::Options, String> {
                let usual = $crate::database::Options::default();
                Ok($crate::database::Options {
                    tables: self.tables.clone(),
                    exclude: self.exclude.clone(),
                    unmasked_columns: self.unmasked_columns.clone(),
                    table_rules,
                    commit_interval: self.commit_interval.unwrap_or(usual.commit_interval),
                    heartbeat: self.heartbeat,
                    backdate: $crate::database::backdate(self.backdate.as_deref(), zone)?,
                    load_chunk_bytes: self.load_chunk.unwrap_or(usual.load_chunk_bytes),
                    reread_interval: self.reread_interval.unwrap_or(usual.reread_interval),
                    ..usual
                })
            }
        }
    };
}

pub(crate) use database_section;
