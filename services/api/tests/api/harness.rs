//! A warehouse with the table `shop.users`, a server on it, and a blocking client.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use clap::Parser;
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use tokio::runtime::Runtime;
use ziplake_api::{ServeArgs, Server, Tokens};
use ziplake_engine::{Engine, Rules, Table};

pub const USERS: &str = "/api/v1/tables/shop.users";
/// How long a test waits for what must happen. It asserts no speed.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct Service {
    server: Option<Server>,
    pub warehouse: Engine,
    client: Client,
    runtime: Runtime,
    pub folder: TempDir,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

pub fn args(flags: &[&str]) -> ServeArgs {
    #[derive(Parser)]
    #[command(args_override_self = true)]
    struct Line {
        #[command(flatten)]
        serve: ServeArgs,
    }
    Line::parse_from([&["serve", "--listen", "127.0.0.1:0"], flags].concat()).serve
}

impl Service {
    /// Without a worker, so that nothing happens but what the test does.
    pub fn quiet(flags: &[&str]) -> Service {
        Service::start(&[flags, &["--no-worker"]].concat(), Tokens::default())
    }

    pub fn start(flags: &[&str], tokens: Tokens) -> Service {
        let folder = tempfile::tempdir().unwrap();
        let warehouse = Engine::open(folder.path(), &ziplake_engine::Config::default()).unwrap();
        let mut rules = Rules::default();
        rules.key = vec!["id".to_owned()];
        warehouse.create("shop.users", "id bigint, name string", &rules).unwrap();
        let server = Some(Server::start(warehouse.clone(), args(flags), tokens).unwrap());
        let client = Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
        Service { server, warehouse, client, runtime: Runtime::new().unwrap(), folder }
    }

    pub fn stop(&mut self) {
        if let Some(server) = self.server.take() {
            server.stop();
        }
    }

    pub fn restart(&mut self) {
        self.stop();
        self.warehouse = self.elsewhere();
        self.server = Some(Server::start(self.warehouse.clone(), args(&["--no-worker"]), Tokens::default()).unwrap());
    }

    /// The warehouse as another process has it: no cache and no news of commits in common with the server.
    pub fn elsewhere(&self) -> Engine {
        Engine::open(self.folder.path(), &ziplake_engine::Config::default()).unwrap()
    }

    pub fn users(&self) -> Table {
        self.elsewhere().table("shop.users").unwrap()
    }

    pub fn address(&self) -> String {
        self.server.as_ref().unwrap().address().to_string()
    }

    pub fn sql_address(&self) -> String {
        self.server.as_ref().unwrap().sql_address().unwrap().to_string()
    }

    /// 0 for a series that is absent.
    pub fn metric(&self, series: &str) -> f64 {
        let (page, start) = (self.get("/metrics").text(), format!("ziplake_{series} "));
        page.lines().find_map(|line| line.strip_prefix(&start)).map_or(0.0, |value| value.parse().unwrap())
    }

    pub fn send(&self, method: &str, path: &str, dress: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Answer {
        self.send_to(method, &format!("http://{}{path}", self.address()), dress)
    }

    /// For another server than this one.
    pub fn post_to(&self, url: &str, body: impl ToString) -> Answer {
        self.send_to("POST", url, |request| request.body(body.to_string()))
    }

    fn send_to(&self, method: &str, url: &str, dress: impl FnOnce(RequestBuilder) -> RequestBuilder) -> Answer {
        self.runtime.block_on(async {
            let request = self.client.request(Method::from_bytes(method.as_bytes()).unwrap(), url);
            let reply = dress(request).send().await.unwrap();
            let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
            Answer { status, headers, body: reply.bytes().await.unwrap().to_vec() }
        })
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path, |request| request)
    }

    pub fn post(&self, path: &str, body: impl ToString) -> Answer {
        self.send("POST", path, |request| request.body(body.to_string()))
    }

    pub fn push(&self, events: impl IntoIterator<Item = Value>) -> Answer {
        self.post(&format!("{USERS}/events"), lines(events))
    }

    /// The name in a key's open version.
    pub fn name(&self, id: i64) -> Option<String> {
        let answer = self.get(&format!("{USERS}/row?key={id}"));
        (answer.status != 404).then(|| answer.ok()["name"].as_str().unwrap().to_owned())
    }

    /// A connection on which `start` has been sent.
    pub fn connect(&self, start: &str) -> TcpStream {
        let mut stream = TcpStream::connect(self.address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(start.as_bytes()).unwrap();
        stream
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Asserts the status and the shape of an error, and that its type or its message holds `words`.
    #[track_caller]
    pub fn refused(&self, status: u16, words: &str) {
        assert_eq!(self.status, status, "{}", self.text());
        let error = &serde_json::from_slice::<Value>(&self.body).unwrap()["error"];
        assert_eq!(error["code"], status);
        assert!(error["type"] == words || error["message"].as_str().unwrap().contains(words), "{error}");
    }
}

/// A plain row for a day of January 2025.
pub fn upsert(id: i64, day: u32, name: &str) -> Value {
    json!({"id": id, "name": name, "_event_time": format!("2025-01-{day:02}T00:00:00Z")})
}

pub fn lines(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|event| format!("{event}\n")).collect()
}

/// One field of each object of an array.
#[track_caller]
pub fn each(objects: &Value, field: &str) -> Value {
    objects.as_array().unwrap().iter().map(|object| object[field].clone()).collect()
}

pub fn config_file(text: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file
}

/// All that the server sends until it closes the connection.
pub fn rest(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    text
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never came true");
        std::thread::sleep(Duration::from_millis(20));
    }
}
