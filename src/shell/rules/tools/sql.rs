//! Finds the statements that lose data in SQL of any common dialect.
//!
//! It reads tokens and not a grammar, so that it also copes with a client's own commands and with
//! T-SQL, which needs no semicolons.

use crate::shell::value::has_anonymous;

/// What `DROP` loses data with. An index, a view or a function can be made again.
const HOLDS_DATA: &str = "table tables database schema keyspace columnfamily tablespace catalog \
                          owned sequence materialized stage user role measurement series";
/// What `ALTER TABLE … DROP` can name, other than a column or a partition.
const HOLDS_NO_DATA: &str = "constraint index key primary foreign unique check default not \
                             identity expression projection";
/// Statements that only mention what they hold.
const INERT: &str = "create grant revoke deny show help comment prepare explain pragma";
/// How many times a string that is executed may hold another.
const MAX_DEPTH: usize = 2;

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    /// A keyword, a name, a number or an unknown value.
    Word(&'a str),
    /// The content of a string or of a quoted name.
    Quoted(&'a str),
    Symbol(char),
}

impl Token<'_> {
    /// Whether this is one of `keywords`, which have spaces between.
    fn is(&self, keywords: &str) -> bool {
        matches!(self, Self::Word(word) if keywords.split(' ').any(|k| k.eq_ignore_ascii_case(word)))
    }
}

/// Whether `text` drops or truncates something, or deletes or overwrites every row of a table.
pub fn destroys(text: &str) -> bool {
    // Dialects differ on whether a backslash escapes a quote, so both readings count.
    read(text, false, 0) || (text.contains("\\'") && read(text, true, 0))
}

fn read(text: &str, escapes: bool, depth: usize) -> bool {
    let (mut rest, mut statement) = (text, Vec::new());
    // Changed rows count once it is clear that no `ROLLBACK` brings them back.
    let (mut in_transaction, mut has_changed_rows) = (false, false);
    while !rest.is_empty() {
        rest = next_statement(rest, escapes, &mut statement);
        let has = |keywords| statement.iter().any(|token| token.is(keywords));
        let Some(first) = statement.first() else {
            continue;
        };
        if first.is(INERT) && !(first.is("explain") && has("analyze")) {
            continue;
        }
        let runs_strings = depth < MAX_DEPTH && (first.is("do") || has("exec execute gexec"));
        let is_loss = |token: &Token<'_>| matches!(token, Token::Quoted(code) if read(code, escapes, depth + 1));
        if drops(&statement) || (runs_strings && statement.iter().any(is_loss)) {
            return true;
        }
        if first.is("rollback") && in_transaction && !has("to") {
            (in_transaction, has_changed_rows) = (false, false);
        }
        has_changed_rows |= changes_every_row(&statement);
        in_transaction = first.is("begin start") || (in_transaction && !first.is("commit end"));
        if has_changed_rows && !in_transaction {
            return true;
        }
    }
    has_changed_rows
}

fn drops(statement: &[Token<'_>]) -> bool {
    let alters_table = matches!(statement, [a, b, ..] if a.is("alter") && b.is("table"));
    let cascades = statement.last().is_some_and(|last| last.is("cascade"));
    statement.windows(2).any(|pair| match pair[1] {
        Token::Symbol(symbol) => symbol == '[' && pair[0].is("truncate"),
        next if pair[0].is("truncate") => !next.is("from as on or"),
        _ if !pair[0].is("drop") => false,
        next if alters_table => !next.is(HOLDS_NO_DATA),
        next => next.is(HOLDS_DATA) || (cascades && next.is("type domain extension")),
    })
}

fn changes_every_row(statement: &[Token<'_>]) -> bool {
    let mut parts = statement.split_inclusive(|token| token.is("delete update"));
    let Some(mut before) = parts.next() else {
        return false;
    };
    parts.any(|part| {
        let Some((verb, earlier)) = std::mem::replace(&mut before, part).split_last() else {
            return false;
        };
        // In `ON DELETE`, `FOR UPDATE` and `MERGE … THEN DELETE`, the word starts no statement.
        let is_first = matches!(earlier.last(), None | Some(Token::Symbol('(' | ')')));
        let is_column =
            (earlier.last()).is_some_and(|t| t.is("select") || *t == Token::Symbol(','));
        let starts_statement = match verb.is("delete") {
            true => is_first || (part[0].is("from where") && !is_column),
            false => is_first && part.iter().any(|token| token.is("set")),
        };
        starts_statement && is_unconditional(part)
    })
}

/// Whether the tokens after `DELETE` or `UPDATE` have no `WHERE`, or one that is always true.
fn is_unconditional(tokens: &[Token<'_>]) -> bool {
    let (mut depth, mut condition) = (0_usize, None::<Vec<Token<'_>>>);
    for token in tokens {
        match (token, &mut condition) {
            (Token::Symbol('('), _) => depth += 1,
            (Token::Symbol(')'), _) if depth == 0 => break,
            (Token::Symbol(')'), _) => depth -= 1,
            (_, None) if depth == 0 && token.is("where") => condition = Some(Vec::new()),
            (_, None) if depth == 0 && token.is("join") => return false,
            (_, None) if depth == 0 && token.is("select") => break,
            (_, Some(_)) if depth == 0 && token.is("returning") => break,
            // An `OR` in brackets, such as that of a subquery, does not split the condition.
            (_, Some(found)) if depth > 0 && token.is("or") => found.push(Token::Symbol('|')),
            (_, Some(found)) => found.push(*token),
            (_, None) => {}
        }
    }
    let is_true = |term: &[Token<'_>]| match term {
        [only] => only.is("true 1"),
        [
            Token::Word(left) | Token::Quoted(left),
            Token::Symbol('='),
            right,
        ] => term[0] == *right && !has_anonymous(left),
        _ => false,
    };
    condition.is_none_or(|condition| {
        (condition.split(|token| token.is("or")))
            .any(|branch| branch.split(|token| token.is("and")).all(is_true))
    })
}

/// Puts the tokens of the first statement in `tokens`, and returns the text after it.
fn next_statement<'a>(mut text: &'a str, escapes: bool, tokens: &mut Vec<Token<'a>>) -> &'a str {
    let after = |text: &'a str, end: &str| text.split_once(end).unwrap_or_default().1;
    let is_in_word =
        |c: char| c.is_alphanumeric() || c == '_' || (c.is_control() && !c.is_whitespace());
    tokens.clear();
    while let Some(first) = text.chars().next() {
        let rest = &text[first.len_utf8()..];
        text = match first {
            ';' => return rest,
            '-' if rest.starts_with('-') => after(rest, "\n"),
            // MySQL runs what is in `/*!50000 … */`.
            '/' if rest.starts_with("*!") => {
                rest[2..].trim_start_matches(|c: char| c.is_ascii_digit())
            }
            '/' if rest.starts_with('*') => after(&rest[1..], "*/"),
            // A comment of MySQL or CQL, or a command of SQLite's shell.
            '#' | '/' | '.' if tokens.is_empty() => after(rest, "\n"),
            // The white space of `echo -e`.
            '\\' if rest.starts_with(['n', 'r', 't']) => &rest[1..],
            '\\' if rest.starts_with("gexec") => rest,
            // Another command of psql or mysql ends the statement.
            '\\' => return &rest[rest.find(['\n', ';', '\\']).unwrap_or(rest.len())..],
            '\'' | '"' | '`' => {
                let (content, rest) = split_string(text, escapes);
                tokens.push(Token::Quoted(content));
                rest
            }
            '$' if rest.trim_start_matches(is_in_word).starts_with('$') => {
                let (tag, body) = text.split_at(text.len() - after(rest, "$").len());
                let (content, rest) = body.split_once(tag).unwrap_or((body, ""));
                tokens.push(Token::Quoted(content));
                rest
            }
            _ if is_in_word(first) => {
                let (word, rest) =
                    text.split_at(text.find(|c| !is_in_word(c)).unwrap_or(text.len()));
                // `GO` on a line of its own ends a batch of T-SQL.
                if word.eq_ignore_ascii_case("go") && rest.starts_with(['\n', '\r']) {
                    return rest;
                }
                tokens.push(Token::Word(word));
                rest
            }
            _ if first.is_whitespace() => rest,
            _ => {
                tokens.push(Token::Symbol(first));
                rest
            }
        };
    }
    text
}

/// The content of the string that starts `text`, and what follows it. The quote is ASCII.
pub fn split_string(text: &str, escapes: bool) -> (&str, &str) {
    let (bytes, mut at) = (text.as_bytes(), 1);
    while let Some(&byte) = bytes.get(at) {
        if byte == bytes[0] {
            return (&text[1..at], &text[at + 1..]);
        }
        at += 1 + usize::from(escapes && byte == b'\\');
    }
    (&text[1..], "")
}
