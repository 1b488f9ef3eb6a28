//! The kinds of text that a pattern can ask for by name, because no wildcard describes them.

use super::sql;
use crate::shell::behaviour::looks_like_path;
use crate::shell::value::has_anonymous;

type Test = fn(&str) -> bool;

const KINDS: [(&str, Test); 5] = [
    ("{sql}", sql::destroys),
    ("{redis}", flushes_redis),
    ("{mongodb}", destroys_in_mongodb),
    ("{path}", looks_like_path),
    ("{output}", has_anonymous),
];

pub fn kind(name: &str) -> Result<Test, String> {
    let found = KINDS.iter().find(|(known, _)| *known == name);
    found.map(|(_, test)| *test).ok_or_else(|| {
        let known = KINDS.map(|(known, _)| known).join(", ");
        format!("{name:?} is not one of {known}")
    })
}

/// `text` has one command on each line. The lines of `echo -e` end in a written `\n`.
fn flushes_redis(text: &str) -> bool {
    let lines = text.lines().flat_map(|line| line.split("\\n"));
    let mut commands =
        lines.filter_map(|line| line.split([' ', '\t', '\\']).find(|w| !w.is_empty()));
    commands
        .any(|name| name.eq_ignore_ascii_case("flushall") || name.eq_ignore_ascii_case("flushdb"))
}

fn destroys_in_mongodb(script: &str) -> bool {
    const CALLS: [&str; 11] = [
        ".dropDatabase(",
        ".drop(",
        ".dropAllUsers(",
        ".deleteMany()",
        ".deleteMany({})",
        ".deleteMany({},",
        ".remove()",
        ".remove({})",
        ".remove({},",
        "Command({drop:",
        "Command({dropDatabase:",
    ];
    let code = bare_javascript(script);
    CALLS.iter().any(|call| code.contains(call))
}

/// `script` without spaces and comments. A string that is a key loses its quotes, and any other
/// string is left empty.
fn bare_javascript(script: &str) -> String {
    let (mut code, mut rest) = (String::new(), script);
    while let Some(first) = rest.chars().next() {
        let after = |end: &str| rest[2..].split_once(end).unwrap_or_default().1;
        rest = match first {
            '/' if rest.starts_with("//") => after("\n"),
            '/' if rest.starts_with("/*") => after("*/"),
            '"' | '\'' | '`' => {
                let (content, after) = sql::split_string(rest, true);
                let is_key = after.trim_start().starts_with(':')
                    && content.bytes().all(|b| b.is_ascii_alphanumeric());
                code.push_str(if is_key { content } else { "''" });
                after
            }
            _ => {
                code.extend((!first.is_whitespace()).then_some(first));
                &rest[first.len_utf8()..]
            }
        };
    }
    code
}
