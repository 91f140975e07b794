//! A table's files by partition, as the policy sees them.

use itertools::Itertools;
use ziplake_history::Rules;
use ziplake_lake::Result;
use ziplake_lake::file::{Role, compaction_packs_tighter};
use ziplake_table::{Side, Sort, TableFile, View};

use crate::policy::File;

pub(crate) struct Members<'a> {
    pub label: String,
    pub planned: Vec<&'a TableFile>,
    pub files: Vec<File>,
    /// Whether the watermark has left its month behind.
    pub ended: bool,
}

/// The role of the files that are in the history's sort order, if it has one other than the key.
pub(crate) fn cluster_role(view: &View, side: Side) -> Result<Option<Role>> {
    let sort = Sort::of(view.zipper())?;
    Ok((side == Side::History && !sort.columns().is_empty()).then(|| Role::Cluster(sort.fingerprint(view.zipper()))))
}

/// The partitions that `files` lie in, in order.
pub(crate) fn partitions<'a>(view: &View, side: Side, files: &'a [TableFile]) -> Result<Vec<Members<'a>>> {
    let (zipper, clustered) = (view.zipper(), cluster_role(view, side)?);
    let calendar = if side == Side::History { &zipper.rules } else { &Rules::default() };
    let watermark = zipper.watermark()?.map(|time| calendar.instant(time));
    let is_open = |file: &TableFile| side == Side::History && file.span.0 >= zipper.rules.open_end();
    let packs_tighter = compaction_packs_tighter(&zipper.history)?;
    let facts = |file: &&TableFile| File {
        bytes: file.entry().bytes(),
        rows: file.entry().rows(),
        deleted_rows: file.live.deleted_rows(),
        delete_files: file.live.deletes.iter().filter(|delete| delete.target().is_some()).count(),
        commit: matches!(file.role, Role::Append | Role::Flush | Role::Zip | Role::Foreign)
            .then(|| file.live.sequence()),
        sealed: file.role == Role::Seal || Some(file.role) == clustered,
        unclustered: clustered.is_some_and(|role| role != file.role),
        loose: match side {
            Side::Log => file.role == Role::Append && file.live.sequence() == 1,
            Side::History => file.role == Role::Zip && is_open(file) && packs_tighter,
        },
        open: is_open(file),
    };
    let members = |(partition, planned): (_, Vec<&'a TableFile>)| Members {
        label: zipper.table(side).partition_label(partition),
        files: planned.iter().map(facts).collect(),
        ended: planned.iter().all(|file| Some(calendar.next_month(file.span.1)) <= watermark),
        planned,
    };
    let groups = files.iter().into_group_map_by(|file| file.entry().partition());
    Ok(groups.into_iter().map(members).sorted_by(|a, b| a.label.cmp(&b.label)).collect())
}
