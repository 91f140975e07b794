//! Tips for the flags that people bring from other tools, where clap would suggest one that is merely spelled alike.

use clap::error::{ContextKind, ContextValue, ErrorKind};

pub fn with_tip(mut error: clap::Error) -> clap::Error {
    let flag = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let tip = match (error.kind(), flag.split([' ', '=']).next().unwrap_or_default()) {
        (ErrorKind::InvalidValue, "--output") => "-o chooses a format; a file is named with --out FILE",
        (ErrorKind::UnknownArgument, "--format") => "the format of a result is chosen with -o",
        (ErrorKind::UnknownArgument, "--limit") => "for the first rows of a result, pipe -o csv or -o json into head",
        (ErrorKind::UnknownArgument, "--at") => "the state at a time is shown by 'get' and 'scan'",
        (ErrorKind::UnknownArgument, "--key") => {
            "--key is for a new table; a key's values follow the table: ziplake get TABLE 42"
        }
        _ => return error,
    };
    // The usage line would show the flag that clap suggests.
    error.remove(ContextKind::Usage);
    error.remove(ContextKind::SuggestedArg);
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}
