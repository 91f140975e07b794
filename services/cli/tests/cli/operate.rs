//! The worker, and the commands that look after a table.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use serde_json::Value;

use crate::shell::{Shell, column};

/// Only so that a silent daemon fails the test instead of hanging it.
const PATIENCE: Duration = Duration::from_secs(60);

/// A process, and the lines that it prints.
struct Daemon(Child, mpsc::Receiver<String>);

impl Daemon {
    fn start(shell: &Shell, line: &str) -> Daemon {
        let mut command = shell.command(&format!("exec {line} --log-format json 2>&1"));
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut printed = BufReader::new(child.stdout.take().unwrap()).lines();
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || printed.try_for_each(|line| sender.send(line.unwrap())));
        Daemon(child, lines)
    }

    fn lines(&self) -> impl Iterator<Item = String> {
        std::iter::from_fn(|| self.1.recv_timeout(PATIENCE).ok())
    }

    /// The next log line whose message is `message`.
    fn logged(&self, message: &str) -> Value {
        let mut logs = self.lines().map(|line| serde_json::from_str::<Value>(&line).unwrap());
        logs.find(|line| line["message"] == message).unwrap()
    }

    fn stop(mut self, shell: &Shell, signal: &str) -> Option<i32> {
        shell.ok(&format!("kill -{signal} {}", self.0.id()));
        self.0.wait().unwrap().code()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn the_worker_zips_a_new_table_says_why_and_stops_on_a_signal() {
    for signal in ["TERM", "INT"] {
        let shell = Shell::new();
        let worker = Daemon::start(&shell, "ziplake worker");
        worker.logged("watching for commits");
        shell.ok("ziplake ingest shop.users examples/users.jsonl --key id --defer");
        shell.ok("ziplake wait shop.users --until 2025-06-01 --timeout 2m");
        let job = worker.logged("zip");
        assert_eq!(job["table"], "shop.users");
        assert_ne!(job["reason"].as_str().unwrap(), "");
        assert_eq!(worker.stop(&shell, signal), Some(0));
    }
}

#[test]
fn a_damaged_table_does_not_hold_up_the_others() {
    let shell = Shell::with_users();
    shell.lose_a_file();
    shell.ok("printf 'id,tier\\n1,free\\n' | ziplake ingest shop.users - --at 2025-07-01 --defer");
    let worker = Daemon::start(&shell, "ziplake worker --concurrency 1");
    assert_eq!(worker.logged("maintenance failed")["table"], "shop.users");
    shell.ok("ziplake ingest sound examples/users.jsonl --key id --defer");
    shell.ok("ziplake wait sound --until 2025-06-01 --timeout 2m");
    assert_eq!(worker.stop(&shell, "TERM"), Some(0));
}

#[test]
fn serve_answers_and_stops_on_a_signal() {
    let shell = Shell::with_users();
    let server = Daemon::start(&shell, "ziplake serve --listen 127.0.0.1:0 --no-worker");
    let address = server.lines().find_map(|line| Some(line.strip_prefix("listening on http://")?.to_owned()));
    let mut connection = TcpStream::connect(address.unwrap()).unwrap();
    write!(connection, "GET /api/v1/tables/shop.users/row?key=1 HTTP/1.0\r\nHost: localhost\r\n\r\n").unwrap();
    let reply = std::io::read_to_string(connection).unwrap();
    assert!(reply.contains(shell.ok("ziplake get shop.users 1 -o json").trim()), "{reply}");
    assert_eq!(server.stop(&shell, "TERM"), Some(0));
}

#[test]
fn wait_gives_up_and_says_where_the_watermark_stands() {
    let shell = Shell::with_users();
    let reached = shell.json("ziplake wait shop.users --until '2025-06-01 09:55:00' --timeout 0s");
    assert_eq!(column(&reached, "watermark"), ["2025-06-01T09:55:00Z"]);
    let late = shell.exits(1, "ziplake wait shop.users --until '2025-06-01 09:55:01' --timeout 0s");
    assert!(late.stderr.contains("it is 2025-06-01T09:55:00Z"), "{late:?}");
    assert!(late.stderr.contains("up to 2025-06-01T10:10:00Z, but the watermark stays 15m behind"), "{late:?}");
    let quiet = shell.exits(1, "ziplake wait shop.users --until '2025-06-01 10:10:01' --timeout 0s");
    assert!(quiet.stderr.contains("must send heartbeats"), "{quiet:?}");
    shell.ok("ziplake alter shop.users --set ziplake.lateness=0s");
    shell.ok("ziplake wait shop.users --until '2025-06-01 10:10:00' --timeout 0s");
}

#[test]
fn status_shows_what_is_due_until_maintain_has_done_it() {
    let shell = Shell::new();
    for id in 0..9 {
        shell.ok(&format!("printf 'id,v\\n{id},a\\n' | ziplake ingest t - --key id --at 2025-01-01"));
    }
    let before = shell.ok("ziplake status t");
    assert!(["1.00 ≥ 0.25", "0/9", "│ compact"].iter().all(|part| before.contains(part)), "{before}");
    assert!(shell.ok("ziplake maintain t").contains("9 → 1"));
    let after = shell.ok("ziplake status t");
    assert!(after.contains("1/1") && after.contains("Nothing is due."), "{after}");
}

#[test]
fn advice_follows_the_queries() {
    let shell = Shell::with_users();
    shell.ok("ziplake scan shop.users --where \"tier = 'gold'\"");
    let advice = shell.json("ziplake advise shop.users");
    let hottest = &advice[0]["columns"][0];
    assert_eq!((hottest["column"].as_str(), hottest["queries"].as_u64()), (Some("tier"), Some(1)));
    assert!(shell.ok("ziplake advise shop.users").contains("│ tier"));
}

#[test]
fn verify_names_a_fault_and_a_mend_that_works() {
    let shell = Shell::with_users();
    assert!(shell.ok("ziplake verify shop.users").contains("no faults"));
    let lose_the_metadata = |shell: &Shell| shell.ok("rm warehouse/shop/users/metadata/*.json; printf metadata.json");
    for lose in [Shell::lose_a_file, lose_the_metadata] {
        let lost = lose(&shell);
        let said = shell.exits(1, "ziplake scan shop.users --all").stderr;
        assert!(said.contains(&lost) && said.contains("ziplake verify"), "{said}");
        let report = shell.exits(1, "ziplake verify shop.users").stdout;
        assert!(report.contains(&lost), "{report}");
        shell.ok(report.lines().find_map(|line| line.strip_prefix("  mend ")).unwrap());
        shell.ok("ziplake verify shop.users");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let shell = Shell::new();
    shell.ok("ziplake completions bash > script");
    let complete = |words: &str| {
        let ask = r#"COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _ziplake ziplake "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}""#;
        shell.ok(&format!("bash -c '. ./script; COMP_WORDS=({words}); {ask}; echo ${{COMPREPLY[*]}}'"))
    };
    assert_eq!(complete("ziplake hist"), "history\n");
    assert_eq!(complete("ziplake scan --wh"), "--where\n");
}

#[test]
fn inline_maintenance_gives_a_new_index_to_the_old_files_too() {
    let shell = Shell::with_many(10);
    shell.ok("ziplake alter many --set ziplake.compaction.inline=true");
    let indexed = |id: u32| {
        shell.write("more.csv", &format!("id,name\n{id},new\n"));
        let report = shell.json("ziplake ingest many more.csv --at 2025-01-02").remove(0);
        let is_wanted = |job: &&Value| job["job"] == "index" && job["table"] == "default.many";
        report["jobs"].as_array().unwrap().iter().find(is_wanted).unwrap()["files_in"].clone()
    };
    assert_eq!([indexed(10), indexed(11)], [2, 1]);
    shell.ok("ziplake alter many --set ziplake.index.bitmap=name");
    assert_eq!([indexed(12), indexed(13)], [4, 1]);
}

#[test]
fn erase_names_the_keys_that_it_did_not_find() {
    let shell = Shell::new();
    shell.ok("printf 'mail,n\\na@x,1\\nb@x,2\\nc@x,3\\n' | ziplake ingest t - --key mail --at 2025-01-01");
    shell.write("keys.csv", "mail\na@x\nB@x\nc@x \n");
    for flag in ["--dry-run", "--bar"] {
        let ran = shell.exits(0, &format!("ziplake erase t --keys keys.csv {flag}"));
        assert!(ran.stderr.contains(r#"has no data for 2 of the keys: "B@x", "c@x ""#), "{ran:?}");
        assert_eq!(ran.stdout.starts_with("Erased 1 key from"), flag == "--bar", "{ran:?}");
    }
    shell.ok("ziplake create numbers --key id --columns 'id int' && ziplake verify '*'");
    assert!(shell.exits(1, "ziplake erase numbers 101,102").stderr.contains("an argument of its own"));
}
