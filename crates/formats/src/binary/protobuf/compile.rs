//! Compiles a `.proto` file with those that it imports.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use prost_reflect::FileDescriptor;
use prost_reflect::prost_types::FileDescriptorProto;
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use crate::binary::reference::Reference;
use crate::limits::MAX_NESTING;

const MAIN: &str = "ziplake/schema.proto";

/// A registry has these built in, and so lists none of them among a schema's references. Only their layout matters here.
const BUILT_IN: [(&str, &str); 7] = [
    (
        "confluent/meta.proto",
        r#"package confluent;
           import "google/protobuf/descriptor.proto";
           message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
           extend google.protobuf.FileOptions { Meta file_meta = 1088; }
           extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
           extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
           extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
           extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
    ("confluent/type/decimal.proto", DECIMAL),
    ("confluent/types/decimal.proto", DECIMAL),
    ("google/type/date.proto", "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    (
        "google/type/timeofday.proto",
        "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
    (
        "google/type/money.proto",
        "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    ("google/type/latlng.proto", "package google.type; message LatLng { double latitude = 1; double longitude = 2; }"),
];
const DECIMAL: &str =
    "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }";

/// By their names.
struct Sources(HashMap<String, String>);

pub(super) fn compile(text: &str, references: &[Reference]) -> Result<FileDescriptor, String> {
    let built_in = BUILT_IN.map(|(name, text)| (name.to_owned(), format!("syntax = \"proto3\"; {text}")));
    let referred = references.iter().map(|other| (other.name.clone(), other.text.clone()));
    let sources = Sources(built_in.into_iter().chain(referred).chain([(MAIN.to_owned(), text.to_owned())]).collect());
    if sources.0.values().any(|text| is_too_deep(text)) {
        return Err(format!("its types are nested too deeply; the limit is {MAX_NESTING} levels"));
    }
    let mut files = ChainFileResolver::new();
    files.add(GoogleFileResolver::new());
    files.add(sources);
    let mut compiler = Compiler::with_file_resolver(files);
    compiler.include_imports(true).open_file(MAIN).map_err(|error| error.to_string())?;
    compiler.descriptor_pool().get_file_by_name(MAIN).ok_or_else(|| "it is empty".to_owned())
}

/// The compiler descends as far as the braces go.
fn is_too_deep(text: &str) -> bool {
    let deeper = |depth: usize, byte| match byte {
        b'{' => Some(depth + 1).filter(|&depth| depth <= MAX_NESTING),
        b'}' => Some(depth.saturating_sub(1)),
        _ => Some(depth),
    };
    text.bytes().try_fold(0, deeper).is_none()
}

impl FileResolver for Sources {
    /// A registry has a schema as source text, or as it was compiled, in base64.
    fn open_file(&self, name: &str) -> Result<File, Error> {
        let text = self.0.get(name).ok_or_else(|| Error::file_not_found(name))?;
        let Ok(compiled) = BASE64_STANDARD.decode(text) else { return File::from_source(name, text) };
        // A later value of a field replaces an earlier one, and this keeps the options that prost would drop.
        let renamed = FileDescriptorProto { name: Some(name.to_owned()), ..FileDescriptorProto::default() };
        File::decode_file_descriptor_proto(&[compiled, renamed.encode_to_vec()].concat()[..]).map_err(Error::new)
    }
}
