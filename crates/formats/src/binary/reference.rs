//! The schemas that a schema in a registry refers to.

pub struct Reference {
    /// What a Protobuf schema imports it as.
    pub name: String,
    pub text: String,
}
