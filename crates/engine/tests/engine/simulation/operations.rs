//! What operators do.

use std::sync::Arc;

use ziplake_engine::{Alter, Config, CopyOptions, Engine, Erase, Ingest};

use super::actor::Actor;
use super::ledger::{DROPPED, Effect, Intent};
use super::schedule::SECOND;
use crate::shop::TABLE;

impl Actor {
    pub fn repair(&mut self) {
        match self.rng.u8(..8) {
            0..4 if self.setting.erases => self.erase(),
            0 | 4 => self.drop_column(),
            _ => self.rebuild(),
        }
    }

    /// None of this changes the table.
    pub fn look_after(&mut self) {
        match self.rng.u8(..9) {
            8 => self.upgrade(),
            0 => self.salvage(),
            1 => self.replay(),
            2 => _ = self.attempt("clear the rejects", None, |actor| actor.warehouse.clear_rejects(TABLE)),
            3 | 4 => self.rename(),
            _ => self.copy(),
        }
    }

    /// One that fails is tried again, or left to the workers.
    fn erase(&mut self) {
        let bar = self.rng.bool();
        let keys = (0..self.rng.u8(1..4)).map(|_| self.rng.i64(0..self.setting.keys) | i64::from(bar));
        let keys: Vec<i64> = keys.collect();
        let request = Erase { keys: keys.iter().map(|key| vec![key.to_string()]).collect(), bar, progress: None };
        let what = format!("{} {keys:?}", if bar { "bar" } else { "erase" });
        let intent = Arc::new(Intent::new(Effect::Bar(if bar { keys } else { Vec::new() })));
        let erase = |actor: &mut Actor| actor.table()?.erase_all(&request).map(drop);
        if self.rng.bool() {
            self.insist(&what, &intent, erase);
        } else {
            self.attempt(&what, Some(&intent), erase);
        }
    }

    fn drop_column(&mut self) {
        let mut change = Alter::default();
        change.drop.push(DROPPED.to_owned());
        self.attempt("drop a column", None, |actor| actor.table()?.alter(&change));
    }

    fn upgrade(&mut self) {
        let mut change = Alter::default();
        change.set.insert("format-version".to_owned(), "3".to_owned());
        self.attempt("upgrade to Iceberg's version 3", None, |actor| actor.table()?.alter(&change));
    }

    fn rebuild(&mut self) {
        let mut model = self.world().ledger().last().model.clone();
        let rules = model.choose_rules(&mut self.rng, !self.setting.erases);
        let intent = Arc::new(Intent::new(Effect::Rebuild(model)));
        self.attempt(&format!("rebuild under {rules:?}"), Some(&intent), |actor| actor.table()?.rebuild(&rules));
    }

    /// To another name and back, while the others go on using the first.
    fn rename(&mut self) {
        const OTHER: &str = "shop.people";
        self.attempt("rename", None, |actor| actor.warehouse.rename_table(TABLE, OTHER));
        self.link.wait(self.rng.i64(0..SECOND));
        for _ in 0..100 {
            if !self.world().is_renamed() {
                return;
            }
            self.attempt("rename back", None, |actor| actor.warehouse.rename_table(OTHER, TABLE));
        }
        self.world().fail("the table cannot get its name back");
    }

    /// No file is ever lost here, whatever it looks like to one who is slow.
    fn salvage(&mut self) {
        if let Some(Ok(salvaged)) = self.attempt("salvage", None, |actor| actor.table()?.salvage(true, None))
            && !salvaged.files.is_empty()
        {
            self.world().fail(&format!("salvage gave up a file that was not lost: {:?}", salvaged.files));
        }
    }

    /// The rejects' times are unreadable, so all must stay.
    fn replay(&mut self) {
        let replay = |actor: &mut Actor| actor.table()?.replay_rejects(&Ingest::default());
        if let Some(Ok(replayed)) = self.attempt("replay", None, replay)
            && replayed.replayed > 0
        {
            self.world().fail(&format!("a bad record was taken: {replayed:?}"));
        }
    }

    /// Copies twice to a real folder, which is then moved. What is there must be one state from the last good copy's span.
    fn copy(&mut self) {
        let folder = tempfile::tempdir().unwrap();
        let [first, moved] = ["first", "moved"].map(|name| folder.path().join(name));
        let (destination, mut span) = (Engine::open_for_copy(&first, &Config::default()).unwrap(), None);
        for _ in 0..2 {
            let start = self.world().ledger().states.len() - 1;
            let copy = |actor: &mut Actor| actor.warehouse.copy_to(&destination, &CopyOptions::default());
            span = match self.attempt("copy", None, copy) {
                Some(Ok(_)) => Some(start),
                _ => span,
            };
        }
        let Some(start) = span else { return };
        drop(destination);
        std::fs::rename(&first, &moved).unwrap();
        let copy = Engine::open(&moved, &Config::default()).unwrap();
        copy.relocate(None).unwrap();
        self.check_copy(&copy.table(TABLE).unwrap(), start);
    }
}
