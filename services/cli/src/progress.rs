//! A progress bar on standard error, shown only on a terminal and gone when the work ends.

use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::messages;

/// Runs `work` under a spinner, which turns into a bar once `work` reports how far it is.
pub fn during<T>(doing: &'static str, work: impl FnOnce(Option<ziplake_engine::Progress>) -> T) -> T {
    if !messages::shows_progress() {
        return work(None);
    }
    let style = |template| ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let unmeasured = style("{spinner} {msg} {elapsed}");
    let measured = style("{spinner} {msg:10} {bar:32} {percent:>3}% {elapsed}");

    let bar = ProgressBar::no_length().with_style(unmeasured.clone()).with_message(doing);
    bar.enable_steady_tick(Duration::from_millis(100));
    let shown = bar.clone();
    let result = work(Some(Arc::new(move |stage, done, total| {
        if shown.length() != Some(total) || shown.message() != stage {
            shown.set_style(if total == 0 { unmeasured.clone() } else { measured.clone() });
            shown.set_length(total);
            shown.set_message(stage);
        }
        shown.set_position(done);
    })));
    bar.finish_and_clear();
    result
}
