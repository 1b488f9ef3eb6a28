//! The value of an argument that is made of strings and well-known functions on paths.

use super::{Language, Reader};
use crate::shell::path::HOME;
use crate::shell::value::UNKNOWN;

/// Calls nest no deeper than this in an argument that is read.
const MAX_DEPTH: usize = 8;

impl Reader<'_> {
    /// Reads terms that `+`, `.` or `/` join.
    pub(super) fn expression(&mut self, depth: usize) -> Option<String> {
        let mut text = self.term(depth)?;
        loop {
            if self.eat("/") {
                text.push('/');
            } else if !(self.eat("+") || (self.language == Language::Scripting && self.eat(". "))) {
                if self.eat(".split()") || self.at_end_of_value() {
                    return Some(text);
                }
                return Some(text + UNKNOWN);
            }
            text += self.term(depth).as_deref().unwrap_or(UNKNOWN);
        }
    }

    /// Whether no method, operator or further term follows, which would make another value.
    fn at_end_of_value(&self) -> bool {
        match self.rest() {
            [] | [b',' | b')' | b']' | b'}' | b';', ..] => true,
            // Without parentheses, a keyword or the next statement may follow.
            [next, ..] => self.language == Language::Scripting && !b".%[<*?".contains(next),
        }
    }

    pub(super) fn term(&mut self, depth: usize) -> Option<String> {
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
        let ends = |names: &[&str]| names.iter().any(|end| name.ends_with(end));
        let known = match function {
            "" => return None,
            "homedir" => Some(HOME),
            "getcwd" => Some("."),
            _ if ends(&["Path.home", "Dir.home", "env.HOME"]) => Some(HOME),
            _ if ends(&["Path.cwd", "process.cwd", "Deno.cwd", "Dir.pwd"]) => Some("."),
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
}
