//! All that can be asked of a database source.

use super::checkpoint::{Checkpoint, Progress};
use super::compare::{Compared, compare};
use super::follow::follow;
use super::inspect::{Inspection, inspect};
use super::interface::Database;
use super::options::Options;
use super::standing::Standing;
use crate::{Feed, Result};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Task {
    /// Until the feed is stopping.
    Follow,
    /// Up to the present.
    CatchUp,
    Inspect,
    Compare {
        repairs: bool,
    },
    Detach,
}

pub(crate) enum Outcome {
    Stopped,
    /// The source's tables.
    CaughtUp(Vec<String>),
    Inspected(Inspection),
    Compared(Vec<Compared>),
    /// What was removed from the database.
    Detached(Vec<String>),
}

pub(crate) fn perform<D: Database>(task: Task, database: &D, feed: &Feed, options: &Options) -> Result<Outcome> {
    Ok(match task {
        Task::Follow => follow(database, feed, options, None).map(|()| Outcome::Stopped)?,
        Task::CatchUp => {
            // A server that cannot be followed may not be able to tell its present either.
            let goal = database.present(true).or_else(|error| match database.obstacles()? {
                obstacles if obstacles.is_empty() => Err(error),
                obstacles => Err(crate::Error::Obstacles(obstacles)),
            })?;
            follow(database, feed, options, Some(&goal))?;
            let progress = Checkpoint::read(feed)?.progress::<D::Position>(&database.label())?;
            Outcome::CaughtUp(progress.into_iter().flat_map(|progress| progress.standings.into_keys()).collect())
        }
        Task::Inspect => Outcome::Inspected(inspect(database, feed, options)?),
        Task::Compare { repairs } => Outcome::Compared(compare(database, feed, options, repairs)?),
        Task::Detach => {
            let (mut checkpoint, dropped) = (Checkpoint::read(feed)?, database.detach()?);
            // If nothing was dropped, the log can still go on from the checkpoint.
            let progress = checkpoint.progress::<D::Position>(&database.label())?.filter(|_| !dropped.is_empty());
            if let Some(mut progress) = progress {
                progress.standings.values_mut().for_each(|standing| *standing = Standing::Waiting);
                checkpoint.save(feed, Progress { is_detached: true, ..progress }, None)?;
            }
            Outcome::Detached(dropped)
        }
    })
}
