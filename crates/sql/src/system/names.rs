//! What is fixed in `pg_catalog`: the oids of its own objects, and how it writes names.

use datafusion::sql::sqlparser::keywords::{ALL_KEYWORDS, ALL_KEYWORDS_INDEX, RESERVED_FOR_TABLE_ALIAS};

/// What the warehouse is called where SQL asks for a database.
pub(crate) const DATABASE: &str = "ziplake";
pub(super) const PG_CATALOG: i64 = 11;
pub(super) const INFORMATION_SCHEMA: i64 = 13_000;
/// The one role, which has the name that the client gave.
pub(super) const OWNER: i64 = 10;
/// The access methods of tables and of keys.
pub(super) const ICEBERG: i64 = 2;
pub(super) const BTREE: i64 = 403;

/// The tables that have rows.
const FILLED: &[(&str, i64)] = &[
    ("pg_am", 2601),
    ("pg_attribute", 1249),
    ("pg_class", 1259),
    ("pg_constraint", 2606),
    ("pg_database", 1262),
    ("pg_get_keywords", 12_000),
    ("pg_index", 2610),
    ("pg_indexes", 12_001),
    ("pg_namespace", 2615),
    ("pg_roles", 12_002),
    ("pg_settings", 12_003),
    ("pg_tables", 12_004),
    ("pg_type", 1247),
    ("pg_user", 12_005),
    ("pg_views", 12_006),
];

/// A table of things that ziplake does not have.
pub(super) struct Empty {
    name: &'static str,
    oid: i64,
    /// Its columns' names by type, with spaces between.
    pub numbers: &'static str,
    pub texts: &'static str,
    pub flags: &'static str,
}

const fn empty(name: &'static str, oid: i64, numbers: &'static str, texts: &'static str, flags: &'static str) -> Empty {
    Empty { name, oid, numbers, texts, flags }
}

const EMPTY: &[Empty] = &[
    empty("pg_attrdef", 2604, "oid adrelid adnum", "adbin", ""),
    empty("pg_collation", 3456, "oid collnamespace collowner collencoding", "collname collprovider", ""),
    empty("pg_depend", 2608, "classid objid objsubid refclassid refobjid refobjsubid", "deptype", ""),
    empty("pg_description", 2609, "objoid classoid objsubid", "description", ""),
    empty("pg_enum", 3501, "oid enumtypid enumsortorder", "enumlabel", ""),
    empty("pg_extension", 3079, "oid extowner extnamespace", "extname extversion", "extrelocatable"),
    empty("pg_foreign_table", 3118, "ftrelid ftserver", "", ""),
    empty("pg_inherits", 2611, "inhrelid inhparent inhseqno", "", "inhdetachpending"),
    empty("pg_matviews", 12_007, "", "schemaname matviewname matviewowner tablespace definition", "ispopulated"),
    empty("pg_opclass", 2616, "oid opcmethod opcnamespace opcintype", "opcname", "opcdefault"),
    empty("pg_partitioned_table", 3350, "partrelid partnatts partdefid", "partstrat", ""),
    empty("pg_policy", 3256, "oid polrelid", "polname polcmd polqual polwithcheck", "polpermissive"),
    empty("pg_proc", 1255, "oid pronamespace proowner prolang prorettype pronargs", "proname prokind", "proretset"),
    empty("pg_publication", 6104, "oid pubowner", "pubname", "puballtables"),
    empty("pg_publication_namespace", 6237, "oid pnpubid pnnspid", "", ""),
    empty("pg_publication_rel", 6106, "oid prpubid prrelid", "prqual", ""),
    empty("pg_range", 3541, "rngtypid rngsubtype rngmultitypid", "", ""),
    empty("pg_rewrite", 2618, "oid ev_class", "rulename ev_type ev_enabled", "is_instead"),
    empty("pg_sequence", 2224, "seqrelid seqtypid seqstart seqincrement seqmax seqmin seqcache", "", "seqcycle"),
    empty("pg_shdescription", 2396, "objoid classoid", "description", ""),
    empty("pg_statistic_ext", 3381, "oid stxrelid stxnamespace stxstattarget", "stxname", ""),
    empty("pg_tablespace", 1213, "oid spcowner", "spcname", ""),
    empty("pg_trigger", 2620, "oid tgrelid tgfoid tgconstraint", "tgname tgenabled", "tgisinternal"),
];

pub(super) fn empty_table(name: &str) -> Option<&'static Empty> {
    EMPTY.iter().find(|table| table.name == name)
}

pub(super) fn system_tables() -> impl Iterator<Item = (&'static str, i64)> {
    FILLED.iter().copied().chain(EMPTY.iter().map(|table| (table.name, table.oid)))
}

pub(super) fn system_oid(name: &str) -> Option<i64> {
    system_tables().find(|(known, _)| *known == name).map(|(_, oid)| oid)
}

/// The words that cannot be an alias without quotes, in lower case.
pub(super) fn reserved_words() -> Vec<String> {
    let words = ALL_KEYWORDS.iter().zip(ALL_KEYWORDS_INDEX);
    words
        .filter(|(_, keyword)| RESERVED_FOR_TABLE_ALIAS.contains(keyword))
        .map(|(word, _)| word.to_lowercase())
        .collect()
}

/// In double quotes, unless it is a plain word in lower case.
pub(super) fn quoted(name: &str) -> String {
    let is_word = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|character| matches!(character, 'a'..='z' | '0'..='9' | '_'));
    let keyword = ALL_KEYWORDS.binary_search(&name.to_uppercase().as_str()).ok().map(|at| ALL_KEYWORDS_INDEX[at]);
    match is_word && keyword.is_none_or(|keyword| !RESERVED_FOR_TABLE_ALIAS.contains(&keyword)) {
        true => name.to_owned(),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

/// The parts of a name such as `shop."Users"`.
pub(super) fn parts(name: &str) -> Vec<String> {
    let (mut parts, mut part, mut is_quoted) = (Vec::new(), String::new(), false);
    let mut characters = name.trim().chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '"' if is_quoted && characters.next_if_eq(&'"').is_some() => part.push('"'),
            '"' => is_quoted = !is_quoted,
            '.' if !is_quoted => parts.push(std::mem::take(&mut part)),
            _ if is_quoted => part.push(character),
            _ => part.extend(character.to_lowercase()),
        }
    }
    parts.push(part);
    parts
}
