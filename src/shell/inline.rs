//! Finds the literal shell commands and file operations in a program of another language.
//!
//! It reads only strings, comments and calls, in one pass. Whatever is computed is unknown.

use super::path::HOME;
use super::syntax::Span;
use super::value::UNKNOWN;

/// Calls nest no deeper than this in an argument that is read.
const MAX_DEPTH: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Python,
    JavaScript,
    /// Perl, Ruby and PHP, in which backticks run a command and a call needs no parentheses.
    Scripting,
    /// Lua, R and awk.
    Other,
}

/// What a call in the program does.
#[derive(Debug, PartialEq)]
pub enum Operation {
    /// A shell runs this text.
    Shell(String),
    /// A program runs with exactly these words.
    Run(Vec<String>),
    Delete {
        path: String,
        is_recursive: bool,
    },
    Open {
        path: String,
        writes: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Callee {
    Runs,
    RemovesTree,
    Removes,
    Opens,
    Writes,
}

/// The operations in `code`, each with its place.
pub fn operations(code: &str, language: Language) -> Vec<(Operation, Span)> {
    let mut reader = Reader {
        code,
        at: 0,
        language,
        has_process_module: code.contains("subprocess") || code.contains("child_process"),
    };
    let mut found = Vec::new();
    while reader.skip_blanks() {
        let start = reader.at;
        if let Some(operation) = reader.next_operation() {
            reader.eat(")");
            found.push((operation, Span::new(start, reader.at)));
        }
    }
    found
}

struct Reader<'c> {
    code: &'c str,
    at: usize,
    language: Language,
    has_process_module: bool,
}

impl<'c> Reader<'c> {
    fn rest(&self) -> &'c [u8] {
        &self.code.as_bytes()[self.at..]
    }

    fn eat(&mut self, text: &str) -> bool {
        let is_next = self.skip_blanks() && self.rest().starts_with(text.as_bytes());
        self.at += if is_next { text.len() } else { 0 };
        is_next
    }

    fn skip_past(&mut self, end: &str) {
        let found = memchr::memmem::find(self.rest(), end.as_bytes());
        self.at = found.map_or(self.code.len(), |found| self.at + found + end.len());
    }

    /// Skips white space and comments, and returns whether any code is left.
    fn skip_blanks(&mut self) -> bool {
        let is_javascript = self.language == Language::JavaScript;
        loop {
            match self.rest() {
                [] => return false,
                [byte, ..] if byte.is_ascii_whitespace() => self.at += 1,
                [b'#', ..] if !is_javascript => self.skip_past("\n"),
                [b'/', b'/', ..] if is_javascript => self.skip_past("\n"),
                [b'/', b'*', ..] if is_javascript => self.skip_past("*/"),
                _ => return true,
            }
        }
    }

    /// Reads a name with its qualifiers, such as `os.path.join` or `File::Path::rmtree`.
    fn name(&mut self) -> &'c str {
        let is_part = |b: &&u8| b.is_ascii_alphanumeric() || b"_.:$".contains(b);
        let start = self.at;
        self.at += self.rest().iter().take_while(is_part).count();
        self.code.get(start..self.at).unwrap_or_default()
    }

    /// Reads at least one byte.
    fn next_operation(&mut self) -> Option<Operation> {
        // After a slash, a backtick is likelier a part of a regular expression.
        let runs = self.language == Language::Scripting
            && self.rest()[0] == b'`'
            && !self.code.as_bytes()[..self.at].ends_with(b"/");
        if let Some(text) = self.string() {
            return runs.then_some(Operation::Shell(text));
        }
        let name = self.name();
        if name.is_empty() {
            self.at += 1;
            return None;
        }
        let callee = self.callee(name)?;
        if !self.eat("(") && self.language != Language::Scripting {
            return None;
        }
        match callee {
            Callee::Runs => self.command(),
            _ => self.file_operation(callee),
        }
    }

    fn callee(&self, name: &str) -> Option<Callee> {
        let (owner, function) = name.rsplit_once(['.', ':']).unwrap_or(("", name));
        let is_scripting = self.language == Language::Scripting;
        let is_process = self.has_process_module
            && matches!(owner, "" | "subprocess" | "sp" | "child_process" | "cp");
        let is_files = matches!(
            owner,
            "os" | "fs" | "fs.promises" | ".promises" | "fse" | "Deno" | "File" | "FileUtils"
        ) || (owner.is_empty() && self.language != Language::Python);
        Some(match function {
            "system" | "popen" if matches!(owner, "" | "os" | "io" | "IO" | "Kernel") => {
                Callee::Runs
            }
            "execute" if owner == "os" => Callee::Runs,
            "exec" | "shell_exec" | "passthru" | "spawn" if is_scripting && owner.is_empty() => {
                Callee::Runs
            }
            "exec" | "spawn" | "execFile" if is_process && self.language != Language::Python => {
                Callee::Runs
            }
            "run" | "call" if is_process && self.language == Language::Python => Callee::Runs,
            "Popen" | "check_call" | "check_output" | "getoutput" | "getstatusoutput"
            | "execSync" | "spawnSync" | "execFileSync" => Callee::Runs,
            "rmtree"
            | "remove_tree"
            | "rm_rf"
            | "rm_r"
            | "remove_dir"
            | "remove_entry"
            | "remove_entry_secure"
            | "rimraf"
            | "rimrafSync" => Callee::RemovesTree,
            "rmSync" | "rmdirSync" | "unlinkSync" => Callee::Removes,
            "rm" | "rm_f" | "rmdir" | "unlink" if is_files => Callee::Removes,
            "remove" | "removeSync" | "delete" if is_files && !owner.is_empty() => Callee::Removes,
            "open" if matches!(owner, "" | "File") => Callee::Opens,
            "readFileSync" | "readFile" | "file_get_contents" | "fopen" => Callee::Opens,
            "writeFileSync" | "writeFile" | "appendFileSync" | "file_put_contents" => {
                Callee::Writes
            }
            _ => return None,
        })
    }

    /// Reads a command line, a list of words, or a program that more words follow.
    fn command(&mut self) -> Option<Operation> {
        let mut words = Vec::new();
        if !self.eat("[") {
            let line = self.expression(0).filter(|line| line != UNKNOWN)?;
            let has_more = self.eat(",")
                && (self.eat("[") || (self.language == Language::Scripting && self.at_string()));
            if !has_more || line.contains(' ') {
                return Some(Operation::Shell(line));
            }
            words.push(line);
        }
        while let Some(word) = self.expression(0) {
            words.push(word);
            if !self.eat(",") {
                break;
            }
        }
        Some(Operation::Run(words))
    }

    fn file_operation(&mut self, callee: Callee) -> Option<Operation> {
        let path = self
            .expression(0)
            .filter(|path| !path.starts_with(UNKNOWN))?;
        let has_options = self.eat(",");
        if matches!(callee, Callee::Removes | Callee::RemovesTree) {
            let options = self.rest().iter().take(80).take_while(|&&b| b != b')');
            let options = &self.rest()[..options.count()];
            let is_recursive = callee == Callee::RemovesTree
                || has_options && memchr::memmem::find(options, b"recursive").is_some();
            return Some(Operation::Delete { path, is_recursive });
        }
        if self.eat("mode") {
            self.eat("=");
        }
        let mode = (has_options && self.at_string()).then(|| self.string());
        let writes = callee == Callee::Writes
            || (mode.flatten()).is_some_and(|mode| mode.starts_with(['w', 'a', 'x']));
        Some(Operation::Open { path, writes })
    }

    /// Reads terms that `+`, `.` or `/` join.
    fn expression(&mut self, depth: usize) -> Option<String> {
        let mut text = self.term(depth)?;
        loop {
            if self.eat("/") {
                text.push('/');
            } else if !(self.eat("+") || (self.language == Language::Scripting && self.eat(". "))) {
                // A method or an operator makes something else of the text.
                if self.eat(".split()") || !matches!(self.rest(), [b'.' | b'%' | b'[', ..]) {
                    return Some(text);
                }
                return Some(text + UNKNOWN);
            }
            text += self.term(depth).as_deref().unwrap_or(UNKNOWN);
        }
    }

    fn term(&mut self, depth: usize) -> Option<String> {
        if self.at_string() {
            let mut text = self.string()?;
            while self.language == Language::Python && self.at_string() {
                text += &self.string()?;
            }
            return Some(text);
        }
        let homes = [
            "os.environ['HOME']",
            "os.environ[\"HOME\"]",
            "$ENV{HOME}",
            "ENV['HOME']",
        ];
        if homes.iter().any(|home| self.eat(home)) || self.eat("require('os').homedir()") {
            return Some(HOME.into());
        }
        let start = self.at;
        let name = self.name();
        let function = name.rsplit('.').next().unwrap_or_default();
        let known = match function {
            "" => return None,
            "home" | "homedir" | "HOME" => Some(HOME),
            "getcwd" | "cwd" | "pwd" => Some("."),
            _ => None,
        };
        if let Some(path) = known.filter(|_| name.len() > function.len()) {
            let is_whole = self.eat("()") || !self.rest().starts_with(b"(");
            return Some(if is_whole { path } else { UNKNOWN }.into());
        }
        let keeps_path = matches!(
            function,
            "Path"
                | "str"
                | "abspath"
                | "resolve"
                | "expanduser"
                | "expand_path"
                | "join"
                | "split"
        );
        if self.callee(name).is_some() {
            self.at = start;
            return None;
        }
        if !keeps_path || depth == MAX_DEPTH || !self.eat("(") {
            return Some(UNKNOWN.into());
        }
        let mut path = self.expression(depth + 1)?;
        while self.eat(",") {
            path.push('/');
            path += self.expression(depth + 1).as_deref().unwrap_or(UNKNOWN);
        }
        if !self.eat(")") {
            path += UNKNOWN;
        }
        let expands = function.starts_with("expand") || self.eat(".expanduser()");
        if expands && (path == "~" || path.starts_with("~/")) {
            path.replace_range(..1, HOME);
        }
        Some(path)
    }

    /// The length of a Python string's prefix, such as the `f` of `f"…"`, if a string is next.
    fn prefix_length(&self) -> Option<usize> {
        let is_prefix = |b: &&u8| self.language == Language::Python && b"rbfuRBFU".contains(b);
        let length = self.rest().iter().take(2).take_while(is_prefix).count();
        matches!(self.rest().get(length), Some(b'\'' | b'"' | b'`')).then_some(length)
    }

    fn at_string(&mut self) -> bool {
        self.skip_blanks() && self.prefix_length().is_some()
    }

    /// Reads a string, with an unknown value for whatever is interpolated into it.
    fn string(&mut self) -> Option<String> {
        let (prefix, rest) = self.rest().split_at(self.prefix_length()?);
        let has_prefix = |letter: u8| prefix.iter().any(|b| b.eq_ignore_ascii_case(&letter));
        let is_triple = self.language == Language::Python && rest.starts_with(&[rest[0]; 3]);
        let quote = &rest[..if is_triple { 3 } else { 1 }];
        let opener: &[u8] = match (self.language, rest[0]) {
            (Language::Python, _) if has_prefix(b'f') => b"{",
            (Language::JavaScript, b'`') => b"${",
            (Language::Scripting, b'"' | b'`') => b"#{",
            _ => b"",
        };
        // Ending a short string with its line limits what a quote in a regular expression can hide.
        let is_one_line = !is_triple && rest[0] != b'`' && self.language != Language::Scripting;
        self.at += prefix.len() + quote.len();
        let mut text = Vec::new();
        loop {
            let rest = self.rest();
            let (bytes, length): (&[u8], _) = match rest {
                [] => break,
                [b'\n', ..] if is_one_line => break,
                _ if rest.starts_with(quote) => {
                    self.at += quote.len();
                    break;
                }
                [b'\\', _, ..] if has_prefix(b'r') => (&rest[..2], 2),
                [b'\\', b'n', ..] => (b"\n", 2),
                [b'\\', b't', ..] => (b"\t", 2),
                [b'\\', b'\\' | b'\'' | b'"' | b'`', ..] => (&rest[1..2], 2),
                _ if !opener.is_empty() && rest.starts_with(opener) => {
                    let inside = rest.iter().position(|&b| b == b'}' || b == quote[0]);
                    let end = inside.map_or(rest.len(), |at| at + usize::from(rest[at] == b'}'));
                    (UNKNOWN.as_bytes(), end)
                }
                _ => (&rest[..1], 1),
            };
            text.extend(bytes);
            self.at += length;
        }
        Some(String::from_utf8_lossy(&text).into_owned())
    }
}
