//! Finds the literal shell commands and file operations in a program of another language.
//!
//! It reads only strings, comments and calls, in one pass. Whatever is computed is unknown.

mod expression;
mod tokens;

use super::syntax::Span;
use super::value::UNKNOWN;

/// A call's options are looked for in this many bytes after its first argument.
const MAX_OPTIONS_LENGTH: usize = 160;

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
    /// The program changes its working directory.
    Enter(String),
    /// The program makes a request to this URL.
    Request(String),
    /// A command runs in this directory.
    Within(String, Box<Self>),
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
    Enters,
    Requests,
}

/// The operations in `code`, each with its place.
pub fn operations(code: &str, language: Language) -> Vec<(Operation, Span)> {
    let mut reader = Reader {
        code,
        at: 0,
        language,
        has_process_module: code.contains("subprocess") || code.contains("child_process"),
        process_alias: (code.split_once("import subprocess as "))
            .and_then(|(_, rest)| rest.split([' ', '\n', ';', ',']).next()),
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
    /// The name under which Python's `subprocess` is imported.
    process_alias: Option<&'c str>,
}

impl<'c> Reader<'c> {
    /// Reads at least one byte.
    fn next_operation(&mut self) -> Option<Operation> {
        let is_scripting = self.language == Language::Scripting;
        let runs = is_scripting && self.rest()[0] == b'`' && self.at_start_of_value();
        if is_scripting && let Some(line) = self.quoted_command() {
            return Some(Operation::Shell(line));
        }
        if let Some(text) = self.string() {
            return runs.then_some(Operation::Shell(text));
        }
        let start = self.at;
        let name = self.name();
        if name.is_empty() {
            self.at += 1;
            return None;
        }
        if matches!(name, "Path" | "pathlib.Path") && self.rest().starts_with(b"(") {
            self.at = start;
            return self.path_method();
        }
        let callee = self.callee(name)?;
        if !self.eat("(") && !is_scripting {
            return None;
        }
        for keyword in ["args=", "path=", "file=", "url="] {
            self.eat(keyword);
        }
        match callee {
            Callee::Runs => {
                let command = self.command()?;
                Some(match self.option("cwd") {
                    true => Operation::Within(self.directory(), Box::new(command)),
                    false => command,
                })
            }
            Callee::Enters => Some(Operation::Enter(self.directory())),
            Callee::Requests => self.expression(0).map(Operation::Request),
            _ => self.file_operation(callee),
        }
    }

    /// Whether a value may start here. Elsewhere, a backtick is likelier to be in a regular
    /// expression, as in a substitution that edits Markdown.
    fn at_start_of_value(&self) -> bool {
        let before = self.code.as_bytes()[..self.at].trim_ascii_end();
        let ends = |ends: &[&str]| ends.iter().any(|end| before.ends_with(end.as_bytes()));
        before.is_empty()
            || self.code.as_bytes()[before.len()..self.at].contains(&b'\n')
            || ends(&["=", "(", ",", ";", " {", "print", "puts", "say", "echo"])
    }

    /// Reads Perl's `qx(…)` or Ruby's `%x(…)`, unless something is interpolated into it.
    fn quoted_command(&mut self) -> Option<String> {
        let [b'q' | b'%', b'x', opener, inside @ ..] = self.rest() else {
            return None;
        };
        let closer = b")}]/"[b"({[/".iter().position(|known| known == opener)?];
        let end = (inside.iter()).position(|b| [closer, *opener, b'$', b'#'].contains(b))?;
        (inside[end] == closer).then(|| {
            self.at += "qx()".len() + end;
            String::from_utf8_lossy(&inside[..end]).into_owned()
        })
    }

    /// Moves to the value of the option `name`, if the call is given it among its next arguments.
    fn option(&mut self, name: &str) -> bool {
        let arguments = self.rest().iter().take(MAX_OPTIONS_LENGTH);
        let length = arguments.take_while(|&&b| b != b')').count();
        let Some(at) = memchr::memmem::find(&self.rest()[..length], name.as_bytes()) else {
            return false;
        };
        let before = self.at;
        self.at += at + name.len();
        let is_given = ["=", ":", "':", "\":"].iter().any(|sign| self.eat(sign));
        if !is_given {
            self.at = before;
        }
        is_given
    }

    fn directory(&mut self) -> String {
        self.expression(0).unwrap_or_else(|| UNKNOWN.into())
    }

    /// Reads `Path(…)` and the method that is called on it.
    fn path_method(&mut self) -> Option<Operation> {
        let path = self.term(0).filter(|path| !path.starts_with(UNKNOWN))?;
        if self.eat(".unlink(") {
            let is_recursive = false;
            return Some(Operation::Delete { path, is_recursive });
        }
        let writes = self.eat(".write_") || self.eat(".touch(");
        (writes || self.eat(".read_")).then_some(Operation::Open { path, writes })
    }

    fn callee(&self, name: &str) -> Option<Callee> {
        let (owner, function) = name.rsplit_once(['.', ':']).unwrap_or(("", name));
        let is_scripting = self.language == Language::Scripting;
        let is_process = self.has_process_module
            && (matches!(owner, "" | "subprocess" | "child_process" | "cp")
                || self.process_alias == Some(owner));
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
            "removeSync" | "emptyDirSync" if owner != "Deno" => Callee::RemovesTree,
            "get" | "post" | "put" | "patch" | "delete"
                if matches!(owner, "requests" | "httpx" | "axios" | "http" | "https") =>
            {
                Callee::Requests
            }
            "urlopen" | "urlretrieve" | "Request" | "fetch" => Callee::Requests,
            "chdir" => Callee::Enters,
            "read" | "readlines" if owner == "File" => Callee::Opens,
            "write" if owner == "File" => Callee::Writes,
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
            let is_recursive = callee == Callee::RemovesTree
                || (has_options && self.option("recursive") && !self.eat("false"));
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
}
