//! The command line's reference, written from its definition.

use clap::{Arg, Command};
use itertools::Itertools;

pub fn reference() -> String {
    let mut root = ziplake_cli::definition();
    root.build();
    let own = |command: &Command| {
        let listed = |arg: &&Arg| !arg.is_global_set() && arg.get_id() != "help" && !arg.is_hide_set();
        command.get_arguments().filter(listed).cloned().collect_vec()
    };
    let commands = root.get_subcommands().filter(|command| command.get_name() != "help").collect_vec();
    let shared = ["Rules", "Reading files"];
    let under = |heading, arg: &Arg| arg.get_help_heading() == Some(heading);

    let mut text = format!("\n### Global options\n{}", options(root.get_arguments().filter(|arg| arg.is_global_set())));
    for heading in shared {
        let all = commands.iter().flat_map(|command| own(command)).filter(|arg| under(heading, arg)).collect_vec();
        text += &format!("\n### {heading}\n{}", options(all.iter().unique_by(|arg| arg.get_id())));
    }
    for &command in &commands {
        let usage = command.clone().render_usage().to_string().replace("Usage: ", "");
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
        let about = about.split("\n\n").map(|paragraph| format!("{}.", paragraph.trim_end_matches('.'))).join(" ");
        let args = own(command);
        let links = shared.iter().filter(|heading| args.iter().any(|arg| under(heading, arg)));
        let links =
            links.map(|heading| format!("[{heading}](#{})", heading.to_lowercase().replace(' ', "-"))).join(" and ");
        let also = if links.is_empty() { links } else { format!(" It also takes the options under {links}.") };
        text += &format!("\n### {}\n\n`{usage}`\n\n{}{also}\n", command.get_name(), escape(&about));

        // The page explains tables and keys once, above the reference.
        let is_value = |arg: &Arg| arg.is_positional() && ["table", "key"].contains(&arg.get_id().as_str());
        text += &options(args.iter().filter(|arg| !is_value(arg) && !shared.iter().any(|heading| under(heading, arg))));
        if let Some(examples) = command.get_after_help().map(ToString::to_string) {
            text += &format!("\n```sh\n{}\n```\n", examples.lines().skip(1).map(str::trim).join("\n"));
        }
    }
    text
}

fn options<'a>(args: impl Iterator<Item = &'a Arg>) -> String {
    let rows = args.map(option).join("");
    if rows.is_empty() { rows } else { format!("\n| Option | Meaning |\n| --- | --- |\n{rows}") }
}

fn option(arg: &Arg) -> String {
    let takes_value = arg.get_action().takes_values();
    let choices = arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).join(r"\|");
    let names = arg.get_value_names().unwrap_or_default().iter().join(" ").replace('|', r"\|");
    let value = if choices.is_empty() { names } else { choices };
    let short = arg.get_short().map(|short| format!("-{short},"));
    let long = arg.get_long().map(|long| format!("--{long}"));
    let spelling = short.into_iter().chain(long).chain(takes_value.then_some(value)).join(" ");

    let mut meaning = escape(&arg.get_help().unwrap().to_string());
    if let ([default], true) = (arg.get_default_values(), takes_value) {
        meaning += &format!(". Default: `{}`", default.display());
    }
    if let Some(variable) = arg.get_env() {
        meaning += &format!(". Also `{}`", variable.display());
    }
    format!("| `{spelling}` | {meaning} |\n")
}

fn escape(text: &str) -> String {
    text.replace('<', "&lt;").replace('|', r"\|").replace('*', r"\*")
}
