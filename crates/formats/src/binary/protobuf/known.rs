//! The message types that stand for one value, such as a time.

use prost_reflect::{FieldDescriptor, MapKey, MessageDescriptor};

pub(super) enum Known {
    Timestamp,
    Date,
    TimeOfDay,
    /// With its precision and its scale, if the field's options give those.
    Decimal(Option<u64>, Option<i16>),
    /// Its one field, which may then be null.
    Wrapper(FieldDescriptor),
}

impl Known {
    /// `field` is the one that has this type.
    pub fn of(message: &MessageDescriptor, field: Option<&FieldDescriptor>) -> Option<Known> {
        let parameter = |name| field.and_then(|field| parameter(field, name));
        Some(match message.full_name() {
            "google.protobuf.Timestamp" => Known::Timestamp,
            "google.type.Date" => Known::Date,
            "google.type.TimeOfDay" => Known::TimeOfDay,
            "confluent.type.Decimal" => Known::Decimal(
                parameter("precision").and_then(|digits| digits.parse().ok()),
                parameter("scale").and_then(|digits| digits.parse().ok()),
            ),
            _ if message.parent_file().name() == "google/protobuf/wrappers.proto" => {
                Known::Wrapper(message.get_field(1)?)
            }
            _ => return None,
        })
    }
}

/// From the options that Confluent's converter gives a field.
fn parameter(field: &FieldDescriptor, name: &str) -> Option<String> {
    let (options, extension) = (field.options(), field.parent_pool().get_extension_by_name("confluent.field_meta")?);
    let meta = options.has_extension(&extension).then(|| options.get_extension(&extension))?;
    let parameters = meta.as_message()?.get_field_by_name("params")?;
    Some(parameters.as_map()?.get(&MapKey::String(name.to_owned()))?.as_str()?.to_owned())
}
