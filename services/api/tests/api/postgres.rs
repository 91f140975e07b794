//! PostgreSQL's protocol byte by byte, for what real clients do not send. `tests/interop` has those.

use std::io::{Read, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use pgwire::api::auth::sasl::scram::gen_salted_password;
use ring::{digest, hmac};
use ziplake_api::Tokens;

use crate::harness::{PATIENCE, Service};
use crate::scoped::{ANALYST, OWNER, READS_SHOP, SECRET, Scoped};

const LISTEN: [&str; 2] = ["--sql-listen", "127.0.0.1:0"];
const STARTUP: &[u8] = b"\0\0\0\x10\0\x03\0\0user\0a\0\0";

struct Client(TcpStream);

impl Client {
    fn connect(service: &Service, first: &[u8]) -> Client {
        let mut stream = TcpStream::connect(service.sql_address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(first).unwrap();
        Client(stream)
    }

    fn logged_in(service: &Service) -> Client {
        let mut client = Client::connect(service, STARTUP);
        assert!(client.replies().ends_with("K Z:I"));
        client
    }

    fn send(&mut self, message_type: u8, body: &[u8]) -> &mut Client {
        self.0.write_all(&[&[message_type][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()).unwrap();
        self
    }

    /// The next message's type and body, unless the server has hung up.
    fn receive(&mut self) -> Option<(u8, Vec<u8>)> {
        let mut header = [0; 5];
        self.0.read_exact(&mut header).ok()?;
        let mut body = vec![0; u32::from_be_bytes(header[1..].try_into().unwrap()) as usize - 4];
        self.0.read_exact(&mut body).unwrap();
        Some((header[0], body))
    }

    /// Logs in by SCRAM-SHA-256.
    fn with_password(service: &Service, password: &str) -> Client {
        let mut client = Client::connect(service, STARTUP);
        client.receive().unwrap();
        client.send(b'p', b"SCRAM-SHA-256\0\0\0\0\x0bn,,n=,r=abc");
        let challenge = String::from_utf8(client.receive().unwrap().1.split_off(4)).unwrap();
        let parts: Vec<&str> = challenge.split(',').map(|part| &part[2..]).collect();
        let salt = BASE64_STANDARD.decode(parts[1]).unwrap();
        let sign = |key: &[u8], text: &str| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes());
        let key = sign(&gen_salted_password(password, &salt, parts[2].parse().unwrap()), "Client Key");
        let (stored, last) = (digest::digest(&digest::SHA256, key.as_ref()), format!("c=biws,r={}", parts[0]));
        let signature = sign(stored.as_ref(), &format!("n=,r=abc,{challenge},{last}"));
        let proof: Vec<u8> = key.as_ref().iter().zip(signature.as_ref()).map(|(a, b)| a ^ b).collect();
        client.send(b'p', format!("{last},p={}", BASE64_STANDARD.encode(proof)).as_bytes());
        assert!(client.replies().ends_with("K Z:I"));
        client
    }

    fn query(&mut self, text: &str) -> &mut Client {
        self.send(b'Q', format!("{text}\0").as_bytes())
    }

    /// The messages' bodies, until the server is ready.
    fn text(&mut self) -> String {
        let messages = std::iter::from_fn(|| self.receive()).take_while(|(message_type, _)| *message_type != b'Z');
        messages.map(|(_, body)| String::from_utf8_lossy(&body).into_owned()).collect()
    }

    /// The messages' types, until the server is ready or has hung up; with an error's code and a transaction's status.
    fn replies(&mut self) -> String {
        let mut seen = Vec::new();
        while let Some((message_type, body)) = self.receive() {
            let text = String::from_utf8_lossy(&body);
            seen.push(match message_type {
                b'E' => format!("E:{}", text.split('\0').find_map(|field| field.strip_prefix('C')).unwrap()),
                b'Z' => format!("Z:{text}"),
                other => char::from(other).to_string(),
            });
            if message_type == b'Z' {
                break;
            }
        }
        seen.join(" ")
    }
}

#[test]
fn a_portal_gives_its_rows_some_at_a_time_until_its_transaction_ends() {
    let service = Service::quiet(&LISTEN);
    let mut client = Client::logged_in(&service);
    let (bind, two_rows) = (b"p\0s\0\0\0\0\0\0\0", b"p\0\0\0\0\x02");
    assert_eq!(client.send(b'Q', b"BEGIN\0").replies(), "C Z:T");
    client.send(b'P', b"s\0SELECT * FROM generate_series(1, 3)\0\0\0").send(b'B', bind).send(b'D', b"Pp\0");
    assert_eq!(client.send(b'E', two_rows).send(b'S', b"").replies(), "1 2 T D D s Z:T");
    assert_eq!(client.send(b'E', two_rows).send(b'S', b"").replies(), "D C Z:T");
    assert_eq!(client.send(b'Q', b"COMMIT\0").replies(), "C Z:I");
    // After an error, all is passed over until the Sync.
    assert_eq!(client.send(b'E', two_rows).send(b'B', bind).send(b'S', b"").replies(), "E:34000 Z:I");

    for name in b'a'..=b'q' {
        client.send(b'B', &[&[name], &bind[1..]].concat());
    }
    assert_eq!(client.send(b'S', b"").replies(), "2 ".repeat(16) + "E:54000 Z:I");
}

#[test]
fn a_malformed_or_huge_message_ends_only_its_connection() {
    let service = Service::quiet(&LISTEN);
    for (message_type, body) in [(b'B', &b"\0\0\0\0\0\x01\0\0\0\x09"[..]), (b'E', b""), (b'Q', b"\xff\0"), (b'F', b"")]
    {
        assert_eq!(Client::logged_in(&service).send(message_type, body).replies(), "E:08P01");
    }
    let mut client = Client::logged_in(&service);
    client.0.write_all(b"Q\x10\0\0\0").unwrap();
    assert_eq!(client.replies(), "E:54000");
    assert_eq!(Client::connect(&service, b"GET / HTTP/1.1\r\n\r\n").replies(), "E:08P01");
    assert_eq!(Client::logged_in(&service).send(b'Q', b"SELECT 1;\0").replies(), "T D C Z:I");
}

#[test]
fn before_the_login_a_client_has_little_room_and_time_and_no_queries() {
    let tokens = || Tokens::new(Some("secret".to_owned()), None).unwrap();
    let service = Service::start(&[&LISTEN[..], &["--no-worker"]].concat(), tokens());
    assert_eq!(Client::connect(&service, STARTUP).send(b'Q', b"SELECT 1\0").replies(), "R E:08P01");
    assert_eq!(Client::connect(&service, STARTUP).send(b'p', &[b'x'; 10_000]).replies(), "R E:54000");
    assert_eq!(Client::connect(&service, STARTUP).send(b'p', b"SCRAM-SHA-256\0").replies(), "R E:08P01");

    let hasty = Service::start(&[&LISTEN[..], &["--no-worker", "--timeout", "100ms"]].concat(), tokens());
    assert_eq!(Client::connect(&hasty, b"").0.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_password_brings_the_tables_and_columns_of_its_token() {
    let scoped = Scoped::start(READS_SHOP);
    let [mut owner, mut analyst] = [OWNER, ANALYST].map(|token| Client::with_password(&scoped.service, token));
    for query in [
        "SELECT * FROM shop.people",
        "SELECT * FROM shop.people WHERE id = 1",
        "SELECT * FROM shop.people__changes",
        "DISCARD ALL; SELECT * FROM shop.people__history",
        "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT * FROM shop.people; COMMIT",
    ] {
        assert!(owner.query(query).text().contains(SECRET), "{query}");
        let seen = analyst.query(query).text();
        assert!(seen.contains("anna") && !seen.contains(SECRET) && !seen.contains("email"), "{query}: {seen}");
    }
    analyst.send(b'P', b"\0SELECT * FROM shop.people WHERE id = $1\0\0\0");
    analyst.send(b'B', b"\0\0\0\0\0\x01\0\0\0\x011\0\0").send(b'D', b"P\0").send(b'E', b"\0\0\0\0\0");
    let seen = analyst.send(b'S', b"").text();
    assert!(seen.contains("anna") && !seen.contains(SECRET) && !seen.contains("email"), "{seen}");

    assert_eq!(analyst.query("SELECT id FROM shop.people ORDER BY email").replies(), "E:42703 Z:I");
    assert_eq!(analyst.query("SELECT * FROM hr.pay").replies(), "E:42P01 Z:I");
    let seen = analyst.query("SELECT * FROM shop.people__rejects").text();
    assert!(seen.contains("this token hides") && !seen.contains(SECRET), "{seen}");
}
