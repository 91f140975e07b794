//! The login: SCRAM-SHA-256 (RFC 5802), with any of the server's tokens as the password.

use base64::prelude::{BASE64_STANDARD, Engine};
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, gen_salted_password, random_nonce};
use pgwire::messages::startup::Authentication;
use ring::{digest, hmac};
use subtle::ConstantTimeEq;

use super::fault::{Fault, WRONG_PASSWORD};
use super::layout::{text, value};
use super::socket::Socket;
use crate::tokens::{Caller, Tokens};

const PLAIN: &str = "SCRAM-SHA-256";
/// With channel binding: the proof covers the certificate that the client saw.
const BOUND: &str = "SCRAM-SHA-256-PLUS";

/// All tokens have one salt, since it is sent before the client shows which of them it has.
pub(super) struct Secrets {
    salt: String,
    salted_tokens: Vec<(Vec<u8>, Caller)>,
}

impl Secrets {
    pub fn new(tokens: &Tokens) -> Secrets {
        let salt = random_nonce();
        let salted = |token| gen_salted_password(token, salt.as_bytes(), SCRAM_ITERATIONS);
        let salted_tokens = tokens.all().iter().map(|(token, caller)| (salted(token), caller.clone())).collect();
        Secrets { salt: BASE64_STANDARD.encode(salt), salted_tokens }
    }

    /// Without tokens anyone may enter, as the server then listens only on loopback. `end_point` is the hash of the
    /// connection's certificate.
    pub async fn authenticate(&self, socket: &mut Socket, end_point: Option<&[u8]>) -> Result<Caller, Fault> {
        if self.salted_tokens.is_empty() {
            return Ok(Caller::anyone());
        }
        let malformed = || Fault::violation("a SCRAM message is malformed, or does not fit this connection");
        let mechanisms = end_point.map(|_| BOUND).into_iter().chain([PLAIN]).map(str::to_owned).collect();
        socket.send(&Authentication::SASL(mechanisms))?;
        socket.flush().await?;

        let first = socket.password_message().await?;
        let first = ClientFirst::read(&first, end_point).ok_or_else(malformed)?;
        let nonce = format!("{}{}", first.nonce, random_nonce());
        let challenge = format!("r={nonce},s={},i={SCRAM_ITERATIONS}", self.salt);
        socket.send(&Authentication::SASLContinue(challenge.clone().into()))?;
        socket.flush().await?;

        let last = socket.password_message().await?;
        let (signed, proof) =
            str::from_utf8(&last).ok().and_then(|last| last.rsplit_once(",p=")).ok_or_else(malformed)?;
        let expected = [format!("c={}", BASE64_STANDARD.encode(&first.binding)), format!("r={nonce}")];
        if !signed.split(',').take(2).eq(expected.iter().map(String::as_str)) {
            return Err(malformed());
        }
        let proof = BASE64_STANDARD.decode(proof).map_err(|_| malformed())?;
        let exchange = format!("{},{challenge},{signed}", first.bare);
        let proven = self.salted_tokens.iter().find(|(token, _)| proof_of(token, &exchange).ct_eq(&proof).into());
        let (token, caller) = proven.ok_or_else(|| {
            Fault::fatal(
                WRONG_PASSWORD,
                "password authentication failed: the password must be one of the server's tokens",
            )
        })?;
        let signature = sign(sign(token, "Server Key").as_ref(), &exchange);
        socket.send(&Authentication::SASLFinal(format!("v={}", BASE64_STANDARD.encode(signature)).into()))?;
        Ok(caller.clone())
    }
}

struct ClientFirst<'a> {
    /// The message without its header.
    bare: &'a str,
    nonce: &'a str,
    /// What the client's last message must repeat.
    binding: Vec<u8>,
}

impl<'a> ClientFirst<'a> {
    fn read(mut body: &'a [u8], end_point: Option<&[u8]>) -> Option<ClientFirst<'a>> {
        let mechanism = text(&mut body)?;
        let (flag, bare) = str::from_utf8(value(&mut body)??).ok()?.split_once(",,")?;
        let bound_to = match (mechanism, flag, end_point) {
            (BOUND, "p=tls-server-end-point", Some(hash)) => hash,
            // `y` says that the client saw no offer of binding. If one was made, someone has removed it.
            (PLAIN, "n", _) | (PLAIN, "y", None) => &[],
            _ => return None,
        };
        let nonce = bare.strip_prefix("n=")?.split(',').nth(1)?.strip_prefix("r=")?;
        Some(ClientFirst { bare, nonce, binding: [flag.as_bytes(), b",,", bound_to].concat() })
    }
}

fn proof_of(salted_token: &[u8], exchange: &str) -> Vec<u8> {
    let client_key = sign(salted_token, "Client Key");
    let signature = sign(digest::digest(&digest::SHA256, client_key.as_ref()).as_ref(), exchange);
    client_key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect()
}

fn sign(key: &[u8], message: &str) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz_seeds::{check_damaged, seeds};

    fn read(seed: &[u8]) -> Option<Vec<u8>> {
        ClientFirst::read(seed, Some(b"hash")).map(|first| first.binding)
    }

    #[test]
    fn damaged_seeds_cause_no_panic() {
        for (name, seed) in seeds("wire_scram") {
            assert!(read(&seed).is_some(), "{name}");
        }
        check_damaged("wire_scram", read);
    }
}
