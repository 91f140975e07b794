//! The crate's API, through real files.
#![allow(clippy::unwrap_used)]

mod bulk;
mod damage;
mod faults;
mod history;
mod indexes;
mod maintenance;
mod model;
mod property;
mod released;
mod schema;
mod shop;
mod simulation;
mod sources;
