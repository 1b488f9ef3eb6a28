//! Shows what each call does to the rules, and records it if the effects are wanted.

use super::Walk;
use crate::shell::behaviour::{self, Access, Listener};
use crate::shell::effects::{FileUse, Invocation};
use crate::shell::rules;
use crate::shell::syntax::Span;
use crate::shell::value::{self, Arg, Call};

struct OneCall<'w, 'a> {
    walk: &'w mut Walk<'a>,
    call: &'w Call<'a>,
}

impl<'a> Listener<'a> for OneCall<'_, 'a> {
    fn file(&mut self, access: Access<'a>) {
        self.walk.access(access, self.call.name, self.call.span);
    }

    fn host(&mut self, host: &'a str) {
        self.walk.contact(host);
    }

    fn concat(&self, parts: &[&'a str]) -> &'a str {
        self.walk.concat(parts)
    }

    fn is_directory(&self, path: Arg<'a>) -> bool {
        self.walk.judge.is_directory(path)
    }
}

impl<'a> Walk<'a> {
    /// Follows a call that runs no other command.
    pub(super) fn describe(&mut self, call: &Call<'a>) {
        behaviour::describe(call, &mut OneCall { walk: self, call });
        if self.judge.effects.is_some() && !behaviour::only_reads(call) {
            self.seen.changes += 1;
        }
    }

    pub(super) fn concat(&self, parts: &[&str]) -> &'a str {
        let length = parts.iter().map(|part| part.len()).sum();
        let mut text = bumpalo::collections::String::with_capacity_in(length, self.arena);
        text.extend(parts.iter().copied());
        text.into_bump_str()
    }

    /// `program` is empty for a redirect.
    pub(super) fn access(&mut self, access: Access<'a>, program: &str, span: Span) {
        if !access.is_of_file() {
            return;
        }
        rules::check_access(&mut self.judge, &access, program, span);
        if self.judge.effects.is_some() {
            self.record_access(&access, !program.is_empty());
        }
    }

    #[cold]
    fn record_access(&mut self, access: &Access<'a>, is_by_call: bool) {
        let (path, unknown) = value::spell_out(&self.judge.locate_file(access));
        let machine = access.machine.or(self.judge.machine);
        let file = FileUse {
            action: access.action,
            path: if path.is_empty() { ".".into() } else { path },
            unknown,
            machine: machine.map(|machine| value::spell_out(machine).0),
            is_glob: access.path.globs,
            is_recursive: access.is_recursive,
            call: self.running.filter(|_| is_by_call),
        };
        self.judge.effects.get_or_insert_default().files.push(file);
    }

    pub(super) fn contact(&mut self, host: &str) {
        self.seen.changes += 1;
        if let Some(effects) = &mut self.judge.effects {
            effects.hosts.push(value::spell_out(host).0.to_lowercase());
        }
    }

    /// Runs `follow`, and records `call` as the parent of the calls that it finds.
    #[cold]
    pub(super) fn recorded<T>(
        &mut self,
        call: &Call<'a>,
        follow: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let words = std::iter::once(&call.word).chain(call.args);
        let calls = &mut self.judge.effects.get_or_insert_default().calls;
        let (index, parent, changes) = (calls.len(), self.running, self.seen.changes);
        calls.push(Invocation {
            words: words.map(|word| value::spell_out(word.text).0).collect(),
            parent,
            is_read_only: false,
        });
        self.running = Some(index);
        let output = follow(self);
        self.running = parent;
        let calls = &mut self.judge.effects.get_or_insert_default().calls;
        calls[index].is_read_only = self.seen.changes == changes;
        output
    }
}
