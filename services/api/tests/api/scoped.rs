//! A server whose configuration file declares a token for some tables, and tables with values that it must not see.

use serde_json::{Value, json};
use ziplake_api::Tokens;
use ziplake_engine::{Alter, Rules};

use crate::harness::{Answer, Service, config_file, lines};

/// The file names a variable for each secret, and a test cannot safely set one. So it takes one that Cargo sets.
pub const DECLARATION: &str = "[tokens.analyst]\nsecret = { env = \"CARGO_PKG_NAME\" }\n";
pub const ANALYST: &str = env!("CARGO_PKG_NAME");
/// The token for everything.
pub const OWNER: &str = "owner";
pub const READS_SHOP: &str = "read = ['shop.*']\nhide = ['shop.people.email']";
pub const WRITES_SHOP: &str = "read = ['shop.*']\nwrite = ['shop.*']\nhide = ['shop.people.email']";
/// It is in every email of `shop.people` and every row of `hr.pay`.
pub const SECRET: &str = "hush";
pub const PEOPLE: &str = "/api/v1/tables/shop.people";
pub const SQL: &str = "/api/v1/sql";

pub struct Scoped {
    pub service: Service,
}

/// A row of `shop.people` for a day of January 2025.
pub fn person(id: i64, day: u32, name: &str) -> Value {
    let (email, time) = (format!("{SECRET}-{name}@example.com"), format!("2025-01-{day:02}T00:00:00Z"));
    json!({"id": id, "email": email, "name": name, "_event_time": time})
}

impl Scoped {
    /// `rights` is the rest of the file. `shop.people` has zipped events, a pending one and a reject. Its email lies
    /// between two other columns, so that a slip in their places shows.
    pub fn start(rights: &str) -> Scoped {
        let file = config_file(&format!("{DECLARATION}{rights}"));
        let flags = ["--no-worker", "--sql-listen", "127.0.0.1:0", "--config", file.path().to_str().unwrap()];
        let scoped = Scoped { service: Service::start(&flags, Tokens::new(Some(OWNER.to_owned()), None).unwrap()) };
        let people = scoped.create("shop.people", "id bigint, email string, name string", "id");
        let bad = json!({"id": "none", "email": SECRET, "_event_time": "2025-01-01"});
        let events = lines([person(1, 1, "ann"), person(1, 5, "anna"), bad]);
        assert_eq!(scoped.owner("POST", &format!("{PEOPLE}/events?on-error=quarantine"), &events).ok()["rejected"], 1);
        people.zip().unwrap();
        scoped.push("shop.people", person(2, 6, "bob"));
        scoped.create("hr.pay", "id bigint, grade string", "id");
        scoped.push("hr.pay", json!({"id": 1, "grade": SECRET, "_event_time": "2025-01-01"}));
        scoped
    }

    pub fn create(&self, table: &str, columns: &str, key: &str) -> ziplake_engine::Table {
        let mut rules = Rules::default();
        rules.key = vec![key.to_owned()];
        self.service.warehouse.create(table, columns, &rules).unwrap()
    }

    pub fn alter_people(&self, change: impl FnOnce(&mut Alter)) {
        let mut alter = Alter::default();
        change(&mut alter);
        self.service.warehouse.table("shop.people").unwrap().alter(&alter).unwrap();
    }

    pub fn push(&self, table: &str, event: Value) {
        self.owner("POST", &format!("/api/v1/tables/{table}/events"), &lines([event])).ok();
    }

    pub fn owner(&self, method: &str, path: &str, body: &str) -> Answer {
        self.service.send(method, path, |request| request.bearer_auth(OWNER).body(body.to_owned()))
    }

    /// With the declared token. Whatever the answer is, it must not hold the secret.
    #[track_caller]
    pub fn ask(&self, method: &str, path: &str, body: &str) -> Answer {
        let answer = self.service.send(method, path, |request| request.bearer_auth(ANALYST).body(body.to_owned()));
        assert!(!answer.text().contains(SECRET), "{method} {path} {body}: {}", answer.text());
        answer
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Answer {
        self.ask("GET", path, "")
    }

    #[track_caller]
    pub fn sql(&self, query: &str) -> Answer {
        self.ask("POST", SQL, query)
    }
}
