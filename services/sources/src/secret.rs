//! A password. The configuration names the environment variable that holds it, and nothing can print it.

use std::fmt;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[derive(Clone)]
pub struct Secret {
    variable: String,
    value: String,
}

impl Secret {
    /// One that was not named by a variable, such as the password in a URL.
    pub fn given(value: String) -> Secret {
        Secret { variable: String::new(), value }
    }

    pub fn expose(&self) -> &str {
        &self.value
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "${}", self.variable)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(given: D) -> Result<Secret, D::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Reference {
            env: String,
        }

        // serde's own message would quote what stands here, which is likely the secret itself.
        let by_name = || D::Error::custom(r#"a secret is given by its environment variable, as { env = "NAME" }"#);
        let Reference { env: variable } = Reference::deserialize(given).map_err(|_| by_name())?;
        if variable.is_empty() || !variable.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(by_name());
        }
        match std::env::var(&variable) {
            Ok(value) => Ok(Secret { variable, value }),
            Err(_) => Err(D::Error::custom(format!("the environment variable {variable} is not set, or is not UTF-8"))),
        }
    }
}
