//! Parses `Tool` and `Tool(specifier)`.

use super::command::CommandPattern;
use super::pattern::{Anchor, Pattern};
use super::{RuleList, Verdict};

const MAX_LENGTH: usize = 16 * 1024;
const READERS: [&str; 5] = ["Read", "Glob", "Grep", "LS", "NotebookRead"];
const WRITERS: [&str; 4] = ["Edit", "Write", "MultiEdit", "NotebookEdit"];
const OTHERS: [&str; 4] = ["Bash", "WebFetch", "Agent", "Task"];
/// Claude Code's other tools that take a specifier. It is compared with each argument.
const BY_ARGUMENT: [&str; 7] = [
    "Cd",
    "LSP",
    "Monitor",
    "PowerShell",
    "Skill",
    "SlashCommand",
    "WebSearch",
];

/// A rule that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the rule `{rule}` {cause}")]
pub struct RuleError {
    rule: String,
    cause: String,
    /// Whether it is a slip, and not a rule for some other product or release.
    is_typo: bool,
}

impl RuleError {
    pub(super) fn new(rule: &str, cause: impl Into<String>) -> Self {
        Self {
            rule: rule.chars().take(200).collect(),
            cause: cause.into(),
            is_typo: false,
        }
    }

    fn typo(rule: &str, cause: impl Into<String>) -> Self {
        Self {
            is_typo: true,
            ..Self::new(rule, cause)
        }
    }
}

#[derive(Debug)]
pub struct Rule {
    pub text: String,
    pub verdict: Verdict,
    pub target: Target,
}

#[derive(Debug)]
pub enum Target {
    /// Any of these names, with wildcards.
    Tool(Vec<String>),
    /// A tool's name, and a pattern for one of [`super::Call::arguments`].
    Argument(&'static str, String),
    Command(CommandPattern),
    Host(String),
    Path(PathRule),
}

impl Target {
    pub fn command(&self) -> Option<&CommandPattern> {
        match self {
            Self::Command(pattern) => Some(pattern),
            _ => None,
        }
    }
}

#[derive(Debug)]
pub struct PathRule {
    pub writes: bool,
    /// A bare `Read` or `Edit` has none, and matches every path.
    pub patterns: Vec<Pattern>,
    /// Those of the `!` rules that follow it.
    pub exceptions: Vec<Pattern>,
}

/// Adds to `skipped` the rules that a lenient list may leave out.
pub fn parse_list(list: &RuleList, skipped: &mut Vec<RuleError>) -> Result<Vec<Rule>, RuleError> {
    let mut rules = Vec::new();
    for text in &list.rules {
        match add(text.trim(), list.verdict, &mut rules) {
            Err(error) if list.is_lenient && !error.is_typo => skipped.push(error),
            outcome => outcome?,
        }
    }
    Ok(rules)
}

fn add(text: &str, verdict: Verdict, rules: &mut Vec<Rule>) -> Result<(), RuleError> {
    let (name, specifier) = split(text)?;
    let objects = verdict != Verdict::Allow;
    let writes = WRITERS.contains(&name);
    let is_about_paths = writes || READERS.contains(&name);
    let fault = |cause| RuleError::new(text, cause);
    let target = match (name, specifier) {
        ("Read" | "Edit", None | Some("*")) => path_rule(writes, Vec::new()),
        (_, None | Some("*")) => Target::Tool(tool_names(name, objects)),
        (_, Some(path)) if is_about_paths && is_quoted_or_several(path) => {
            return Err(fault("must hold one path, without quotes"));
        }
        ("Bash", Some(command)) if objects && command.ends_with(": *") => {
            return Err(fault(
                "has a space in `:*`. Write Bash(ls *) or Bash(ls:*).",
            ));
        }
        (_, Some(path)) if is_about_paths => match path.strip_prefix('!') {
            Some(exception) => {
                let patterns = Pattern::gitignore(exception, false).map_err(fault)?;
                add_exceptions(rules, writes, &patterns);
                return Ok(());
            }
            None => path_rule(writes, Pattern::gitignore(path, objects).map_err(fault)?),
        },
        ("Bash", Some(command)) => Target::Command(CommandPattern::new(command).map_err(fault)?),
        ("WebFetch", Some(domain)) => Target::Host(host(domain).map_err(fault)?),
        ("Agent" | "Task", Some(agent)) => Target::Argument("Agent", agent.to_lowercase()),
        (_, Some(argument)) => match BY_ARGUMENT.iter().find(|tool| **tool == name) {
            Some(tool) => Target::Argument(tool, argument.replace(":*", "*").to_lowercase()),
            None => {
                return Err(fault(
                    "gives a specifier to a tool that takes none. Write the tool's name alone, or \
                     use Read(path), Edit(path), Bash(command), WebFetch(domain:host) or \
                     Agent(name).",
                ));
            }
        },
    };
    rules.push(Rule {
        text: text.into(),
        verdict,
        target,
    });
    Ok(())
}

fn is_quoted_or_several(path: &str) -> bool {
    path.starts_with(['"', '\'']) || path.contains(", ")
}

fn path_rule(writes: bool, patterns: Vec<Pattern>) -> Target {
    Target::Path(PathRule {
        writes,
        patterns,
        exceptions: Vec::new(),
    })
}

fn add_exceptions(earlier: &mut [Rule], writes: bool, patterns: &[Pattern]) {
    for rule in earlier {
        if let Target::Path(path) = &mut rule.target
            && path.writes == writes
            && (path.patterns.first()).is_some_and(|first| first.anchor == Anchor::Project)
        {
            path.exceptions.extend_from_slice(patterns);
        }
    }
}

/// The tool's name and the specifier.
fn split(text: &str) -> Result<(&str, Option<&str>), RuleError> {
    let unbalanced = "has unbalanced parentheses. Write Tool or Tool(specifier).";
    if text.len() > MAX_LENGTH {
        return Err(RuleError::new(text, "is too long"));
    }
    let (name, specifier) = match text.split_once('(') {
        Some((name, rest)) => (name, Some(rest.strip_suffix(')'))),
        None => (text, None),
    };
    let is_in_name = |c: char| c.is_alphanumeric() || "_-.*:/".contains(c);
    if name.is_empty() || !name.chars().all(is_in_name) || name.starts_with(['.', '/']) {
        let cause = "does not start with a tool's name. Write Tool or Tool(specifier).";
        return Err(match text.contains(')') && specifier.is_none() {
            true => RuleError::typo(text, unbalanced),
            false => RuleError::new(text, cause),
        });
    }
    if let Some(meant) = meant(name, specifier.is_some()) {
        let cause = format!("names no tool. Did you mean {meant}(…)?");
        return Err(RuleError::typo(text, cause));
    }
    match specifier.map(|inner| inner.map(str::trim)) {
        None => Ok((name, None)),
        Some(None) => Err(RuleError::typo(text, unbalanced)),
        Some(Some("")) => Err(RuleError::new(text, "has nothing in its parentheses")),
        Some(Some(inner)) if !is_balanced(inner) => Err(RuleError::new(text, unbalanced)),
        Some(Some(inner)) => Ok((name, Some(inner))),
    }
}

/// Parentheses in quotes or behind a backslash do not count.
fn is_balanced(text: &str) -> bool {
    let (mut depth, mut quote, mut chars) = (0_usize, None, text.chars());
    while let Some(c) = chars.next() {
        match c {
            '\\' => drop(chars.next()),
            _ if quote.is_some() => quote = quote.filter(|open| *open != c),
            '"' | '\'' => quote = Some(c),
            '(' => depth += 1,
            ')' if depth == 0 => return false,
            ')' => depth -= 1,
            _ => {}
        }
    }
    // An apostrophe in a path opens no quote, so what follows it is not known.
    depth == 0 || quote.is_some()
}

/// The known name that `name` is a slip for. Without a specifier it may be any tool's own name.
fn meant(name: &str, has_specifier: bool) -> Option<&'static str> {
    let mut known = READERS.iter().chain(&WRITERS).chain(&OTHERS).copied();
    let is_own_name =
        !has_specifier && (name.contains('*') || !name.starts_with(char::is_uppercase));
    if is_own_name || known.clone().chain(BY_ARGUMENT).any(|one| one == name) {
        return None;
    }
    let given = name.to_lowercase().into_bytes();
    known.find(|one| {
        let one = one.to_lowercase().into_bytes();
        let same_start = given.iter().zip(&one).take_while(|(a, b)| a == b).count();
        let (a, b) = (&given[same_start..], &one[same_start..]);
        let same_end = a.iter().rev().zip(b.iter().rev());
        let same_end = same_end.take_while(|(a, b)| a == b).count();
        match (&a[..a.len() - same_end], &b[..b.len() - same_end]) {
            ([], []) => true,
            ([a, b], [c, d]) => a == d && b == c,
            ([] | [_], [] | [_]) => has_specifier && one.len() > 2,
            // `Bash:rm` and `Read:.env`.
            ([b':', ..], []) => true,
            _ => false,
        }
    })
}

fn tool_names(name: &str, objects: bool) -> Vec<String> {
    let Some(rest) = name.strip_prefix("mcp__") else {
        return vec![if name == "Task" { "Agent" } else { name }.into()];
    };
    let (server, tool) = rest.split_once("__").unwrap_or((rest, "*"));
    let mut names = vec![name.into(), format!("mcp__{server}__{tool}")];
    // LangChain's MCP adapters put only the server's name before a tool's.
    if objects && !server.contains('*') {
        names.push(format!("{server}_{tool}"));
    }
    names
}

fn host(specifier: &str) -> Result<String, &'static str> {
    let wrong = "must name a host in ASCII, as WebFetch(domain:example.com) does";
    let given = specifier.strip_prefix("domain:").ok_or(wrong)?.trim();
    // Ports are not told apart.
    let host = match (given.strip_prefix('['), given.split_once(':')) {
        (Some(address), _) => address.split_once(']').ok_or(wrong)?.0,
        (None, Some((host, port))) if port == "*" || port.parse::<u16>().is_ok() => host,
        _ => given,
    };
    let is_valid = |b: u8| b.is_ascii_alphanumeric() || b"-_.*:".contains(&b);
    if host.is_empty() || host.starts_with('.') || !host.bytes().all(is_valid) {
        return Err(wrong);
    }
    Ok(host.trim_end_matches('.').to_ascii_lowercase())
}
