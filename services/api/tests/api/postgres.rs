//! PostgreSQL's protocol byte by byte, for what real clients do not send. `tests/interop` has those.

use std::io::{Read, Write};
use std::net::TcpStream;

use ziplake_api::Tokens;

use crate::harness::{PATIENCE, Service};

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

    /// The messages' types, until the server is ready or has hung up; with an error's code and a transaction's status.
    fn replies(&mut self) -> String {
        let (mut seen, mut header) = (Vec::new(), [0; 5]);
        while header[0] != b'Z' && self.0.read_exact(&mut header).is_ok() {
            let mut body = vec![0; u32::from_be_bytes(header[1..].try_into().unwrap()) as usize - 4];
            self.0.read_exact(&mut body).unwrap();
            let text = String::from_utf8_lossy(&body);
            seen.push(match header[0] {
                b'E' => format!("E:{}", text.split('\0').find_map(|field| field.strip_prefix('C')).unwrap()),
                b'Z' => format!("Z:{text}"),
                other => char::from(other).to_string(),
            });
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
