//! Checks the receipts that an answer cites against those that its agent earned.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::{Receipt, Status};

/// Bad citations kept in a record, and those spelled out in its warning.
const KEPT: usize = 50;
const SHOWN: usize = 5;
/// No provider allows a longer tool name.
const NAME_CHARS: usize = 128;

/// What an agent did, and whether its answer's citations agree.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct ExecutionRecord {
    /// The number of calls, by tool and then by status.
    pub calls: BTreeMap<String, BTreeMap<String, usize>>,
    /// The ids that were cited rightly, each once.
    pub cited: Vec<String>,
    /// The first 50 distinct citations that the receipts do not bear out.
    pub bad_citations: Vec<BadCitation>,
    /// Whether there are no receipts at all.
    pub no_tool_called: bool,
}

/// A citation that the receipts do not bear out.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct BadCitation {
    /// The id as cited.
    pub id: String,
    /// What is wrong with it.
    pub reason: Reason,
    /// The tool that the citation names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cited_tool: Option<String>,
    /// The tool that the receipt is for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actual_tool: Option<String>,
}

/// Why a citation is bad.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// No receipt has this id.
    UnknownId,
    /// The receipt is for another tool than the one named.
    WrongTool,
    /// The call failed.
    FailedCall,
    /// A guard refused the call.
    RefusedCall,
}

impl ExecutionRecord {
    /// A short note for the model that reads the answer, if something is wrong.
    pub fn warning(&self) -> Option<String> {
        let shown = self.bad_citations.iter().take(SHOWN);
        let mut faults: Vec<String> = shown.map(BadCitation::describe).collect();
        if self.bad_citations.len() > SHOWN {
            faults.push("further citations are bad too".into());
        }
        let succeeded = |by: &BTreeMap<_, _>| by.contains_key(Status::Success.as_str());
        if self.no_tool_called {
            faults.insert(
                0,
                "no tool was called, so nothing was looked up or done".into(),
            );
        } else if !self.calls.values().any(succeeded) {
            faults.insert(0, "no tool call succeeded".into());
        }
        (!faults.is_empty()).then(|| format!("[Unverified: {}.]", faults.join("; ")))
    }
}

impl BadCitation {
    fn describe(&self) -> String {
        let id = &self.id;
        let cited = self.cited_tool.as_deref().unwrap_or_default();
        let actual = self.actual_tool.as_deref().unwrap_or_default();
        match self.reason {
            Reason::UnknownId => format!("{id} is cited, but there is no such receipt"),
            Reason::WrongTool => format!("{id} is cited as {cited}, but was a call to {actual}"),
            Reason::FailedCall => format!("{id} is cited, but that {actual} call failed"),
            Reason::RefusedCall => format!("{id} is cited, but that {actual} call was refused"),
        }
    }
}

/// Compares `answer` with the receipts in `lines`. Malformed lines count for nothing.
pub fn check(answer: &str, lines: &[&str]) -> ExecutionRecord {
    let parse = |line: &&str| Receipt::parse(line.as_bytes());
    let receipts: Vec<Receipt> = lines.iter().filter_map(parse).collect();
    let mut record = ExecutionRecord {
        no_tool_called: receipts.is_empty(),
        ..ExecutionRecord::default()
    };
    for receipt in &receipts {
        let by_status = record.calls.entry(short(&receipt.tool_name)).or_default();
        *by_status.entry(receipt.status.as_str().into()).or_default() += 1;
    }
    let known: Known = receipts.iter().map(|r| (r.id.as_str(), r)).collect();
    let mut seen = HashSet::new();
    for (id, tool) in brackets(answer).flat_map(|bracket| citations(&bracket, &known)) {
        let receipt = find(&known, id);
        let id = receipt.map_or(id, |receipt| &receipt.id);
        let reason = match receipt {
            None => Some(Reason::UnknownId),
            Some(r) if tool.is_some_and(|t| !names(t, &r.tool_name)) => Some(Reason::WrongTool),
            Some(r) if r.status == Status::Error => Some(Reason::FailedCall),
            Some(r) if r.status == Status::Refused => Some(Reason::RefusedCall),
            Some(_) => None,
        };
        match reason {
            _ if !seen.insert((id, reason.map(|reason| reason as u8))) => {}
            None => record.cited.push(id.into()),
            Some(reason) if record.bad_citations.len() < KEPT => {
                record.bad_citations.push(BadCitation {
                    id: short(id),
                    reason,
                    cited_tool: tool.map(short),
                    actual_tool: receipt.map(|receipt| short(&receipt.tool_name)),
                });
            }
            Some(_) => {}
        }
    }
    record
}

type Known<'a> = HashMap<&'a str, &'a Receipt>;

fn find<'a>(known: &Known<'a>, word: &str) -> Option<&'a Receipt> {
    let lowered = || known.get(word.to_ascii_lowercase().as_str());
    known.get(word).or_else(lowered).copied()
}

fn short(name: &str) -> String {
    name.chars().take(NAME_CHARS).collect()
}

/// OpenAI's models know their tools as `functions.NAME`.
fn names(cited: &str, tool: &str) -> bool {
    let bare = cited.strip_prefix("functions.").unwrap_or(cited);
    cited == tool || bare.eq_ignore_ascii_case(tool)
}

struct Bracket<'a> {
    inside: &'a str,
    /// In a fenced block, a subscript or a link, where `[r1]` has other meanings.
    in_code: bool,
}

/// The innermost brackets of each line, square or as Chinese text writes them.
fn brackets(answer: &str) -> impl Iterator<Item = Bracket<'_>> {
    let mut fenced = false;
    answer.lines().flat_map(move |line| {
        let start = line.trim_start();
        let fence = |mark: &str| start.strip_prefix(mark).is_some_and(|s| !s.contains("```"));
        fenced ^= fence("```") || fence("~~~");
        let (fenced, mut open, mut subscript) = (fenced, None, false);
        let marks = line.match_indices(['[', ']', '【', '】', '［', '］']);
        marks.filter_map(move |(at, mark)| {
            if matches!(mark, "[" | "【" | "［") {
                // In `grid[r1][r2]` the second bracket is whatever the first was.
                subscript = (subscript && line[..at].ends_with(']'))
                    || line[..at].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
                open = Some(at + mark.len());
                return None;
            }
            let rest = &line[at + mark.len()..];
            Some(Bracket {
                inside: &line[open.take()?..at],
                in_code: fenced || subscript || rest.starts_with('('),
            })
        })
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Word {
    /// A real id, or one shaped so like ours that it can be nothing else.
    Id,
    /// `r1`: an id only in a bracket that holds nothing but citations.
    Numbered,
    Name,
    Other,
}

fn classify(word: &str, known: &Known) -> Word {
    if find(known, word).is_some() {
        return Word::Id;
    }
    if let Some(rest) = word.strip_prefix('r')
        && rest
            .bytes()
            .all(|b| b.is_ascii_digit() || b.is_ascii_lowercase())
    {
        if !rest.is_empty() && rest.bytes().all(|b| b.is_ascii_digit()) {
            return Word::Numbered;
        }
        // `resnet50` and `rfc8785` are names: their digits all come last.
        let stem = rest.trim_end_matches(|c: char| c.is_ascii_digit());
        let digits = stem.bytes().filter(u8::is_ascii_digit).count();
        let leading = rest.starts_with(|c: char| c.is_ascii_digit());
        if (6..=16).contains(&rest.len()) && (leading || digits >= 2) {
            return Word::Id;
        }
    }
    let in_name = |c: char| c.is_alphanumeric() || "_-.:/".contains(c);
    if word.starts_with(|c: char| c.is_alphabetic() || c == '_') && word.chars().all(in_name) {
        Word::Name
    } else {
        Word::Other
    }
}

/// Each id in a bracket, with the tool if exactly one name follows it.
fn citations<'a>(bracket: &Bracket<'a>, known: &Known) -> Vec<(&'a str, Option<&'a str>)> {
    let words: Vec<(&str, Word)> = bracket
        .inside
        .split(|c: char| c.is_whitespace() || ",;，；、：".contains(c))
        .map(|word| word.trim_matches(['`', '*', ':', '.', '(', ')', '^', '\\']))
        .filter(|word| !matches!(*word, "" | "and" | "&"))
        .map(|word| (word, classify(word, known)))
        .collect();
    let is_id = |word: &(&str, Word)| matches!(word.1, Word::Id | Word::Numbered);
    let groups = || words.chunk_by(|_, next| !is_id(next));
    let plain =
        |group: &[(&str, Word)]| is_id(&group[0]) && matches!(group, [_] | [_, (_, Word::Name)]);
    let only_citations = !bracket.in_code && groups().all(plain);
    groups()
        .filter(|group| group[0].1 == Word::Id || only_citations)
        .map(|group| match group {
            [(id, _), (tool, Word::Name)] => (*id, Some(*tool)),
            _ => (group[0].0, None),
        })
        .collect()
}
