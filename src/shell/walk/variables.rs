//! The values that a command gives its variables. Of several, the latest in the text counts.

use bumpalo::collections::String;
use hashbrown::{DefaultHashBuilder, HashMap};

use super::Walk;
use crate::shell::value::{self, Arg, Taint};

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    /// It may hold markers, for the parts that are unknown.
    pub text: &'a str,
    /// It stands for any name that its wildcards match, as in `for file in *.log`.
    pub globs: bool,
    /// The machine whose shell has the variable.
    machine: Option<&'a str>,
}

pub(super) struct Values<'a> {
    known: HashMap<&'a str, Value<'a>>,
    /// What each change replaced, to be put back when a child process ends.
    replaced: Vec<(&'a str, Option<Value<'a>>)>,
    /// Bytes that values and further passes over loops may still add. This keeps the time linear.
    fuel: usize,
}

impl<'a> Values<'a> {
    pub fn new(fuel: usize, hasher: DefaultHashBuilder) -> Self {
        Self {
            known: HashMap::with_hasher(hasher),
            replaced: Vec::new(),
            fuel,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// A point to which [`Self::restore`] can go back.
    pub fn mark(&self) -> usize {
        self.replaced.len()
    }

    #[inline]
    pub fn restore(&mut self, mark: usize) {
        while self.replaced.len() > mark {
            match self.replaced.pop() {
                Some((name, Some(value))) => self.known.insert(name, value),
                Some((name, None)) => self.known.remove(name),
                None => break,
            };
        }
    }

    pub fn forget(&mut self, name: &'a str) {
        if let Some(old) = self.known.remove(name) {
            self.replaced.push((name, Some(old)));
        }
    }
}

impl<'a> Walk<'a> {
    /// Gives `name` an unknown value of this taint.
    pub(super) fn set_variable(&mut self, name: &'a str, taint: Taint, extends: bool) {
        if self.judge.effects.is_some() && !is_harmless(name) {
            self.seen.changes += 1;
            self.record_variable(name);
        }
        if !self.values.is_empty() {
            self.values.forget(name);
        }
        if !(extends || self.uncertain || self.variables.is_empty()) {
            self.cleared.extend(self.variables.remove_entry(name));
        }
        if taint != Taint::NONE {
            *self.variables.entry(name).or_default() |= taint;
        }
    }

    pub(super) fn taint_of(&self, variable: &str) -> Taint {
        let taint = self.variables.get(variable).copied().unwrap_or_default();
        // To send a token to its own service is everyday work, so no rule counts it.
        match self.judge.effects.is_some() && names_secret(variable) {
            true => taint | Taint::SECRET,
            false => taint,
        }
    }

    /// An allow-list must not trust a value, since a command can change one in ways that we miss.
    fn follows_values(&self) -> bool {
        !self.judge.keeps_text() && self.judge.policy.allow_only.is_none()
    }

    /// Pays for `bytes` of values, if there is fuel for them.
    pub(super) fn afford(&mut self, bytes: usize) -> bool {
        let left = self.values.fuel.checked_sub(bytes);
        self.values.fuel = left.unwrap_or(self.values.fuel);
        if let (None, Some(effects)) = (left, &mut self.judge.effects) {
            effects.is_complete = false;
        }
        left.is_some() && self.follows_values()
    }

    /// Gives `name` the value `arg`. An empty one counts as unknown, since it is often a default
    /// that a function or a sourced file replaces.
    pub(super) fn set_value(&mut self, name: &'a str, arg: Arg<'a>, globs: bool) {
        let is_unknown = value::split_marker(arg.text) == Some(("", ""));
        if arg.text.is_empty() || is_unknown || !self.follows_values() {
            self.values.forget(name);
            if !arg.text.is_empty() && !arg.text.starts_with('\0') {
                self.judge.non_empty.insert(name);
            }
            return;
        }
        let Some(text) = self.with_named_markers(arg.text, name) else {
            return self.values.forget(name);
        };
        let value = Value {
            text,
            globs,
            machine: self.judge.machine,
        };
        let old = self.values.known.insert(name, value);
        self.values.replaced.push((name, old));
    }

    /// An unknown part is the same wherever the variable is used, so it takes the variable's name.
    fn with_named_markers(&mut self, text: &'a str, variable: &str) -> Option<&'a str> {
        if !text.contains('\0') {
            return Some(text);
        }
        let (mut named, mut rest) = (String::new_in(self.arena), text);
        while let Some(start) = rest.find('\0') {
            let (name, after) = value::split_marker(&rest[start..])?;
            let name = if name.is_empty() { variable } else { name };
            self.afford(name.len()).then_some(())?;
            named.push_str(&rest[..start]);
            Taint::NONE.mark(name, &mut named);
            rest = after;
        }
        named.push_str(rest);
        Some(named.into_bump_str())
    }

    /// The value of `name`, unless it is unknown or may hold tainted output.
    pub(super) fn value_of(&mut self, name: &str) -> Option<Value<'a>> {
        let value = *self.values.known.get(name)?;
        let is_usable = value.machine == self.judge.machine && self.taint_of(name) == Taint::NONE;
        (is_usable && self.afford(value.text.len())).then_some(value)
    }

    /// Notes the variables that a test looks at, as in `[ -n "$DIR" ] && …`.
    pub(super) fn note_tested(&mut self, arg: Arg<'a>) {
        self.judge.filters_names |= arg.globs && arg.is_computed;
        if let Some((name, "")) = value::split_marker(arg.text) {
            self.judge.non_empty.insert(name);
        }
    }
}

/// Whether `name` is like `GITHUB_TOKEN`, `DB_PASSWORD` or `apiKey`, and not like `CACHE_KEY`.
fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let mut words = name.rsplit('_');
    let (last, before) = (
        words.next().unwrap_or_default(),
        words.next().unwrap_or_default(),
    );
    let ordinary = "CACHE CONTINUATION ISSUE NEXT OBJECT PAGE PARTITION PROJECT PUBLIC S3 SORT";
    if ordinary.split(' ').any(|word| word == before) {
        return false;
    }
    [
        "TOKEN",
        "SECRET",
        "PASSWORD",
        "PASSWD",
        "APIKEY",
        "CREDENTIALS",
    ]
    .iter()
    .any(|word| last.ends_with(word))
        || (matches!(last, "KEY" | "PASS" | "PAT") && last.len() < name.len())
}

/// Whether setting `name` is certain not to change what a program runs or writes.
fn is_harmless(name: &str) -> bool {
    !name.bytes().any(|b| b.is_ascii_uppercase())
        || name.starts_with("LC_")
        || matches!(name, "LANG" | "TZ" | "NO_COLOR" | "COLUMNS")
}
