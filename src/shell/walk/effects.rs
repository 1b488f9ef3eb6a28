//! Shows what each call does to the rules, and records it if the effects are wanted.

use bumpalo::collections::Vec;

use super::{Stream, Walk};
use crate::shell::behaviour::{self, Access, Listener};
use crate::shell::effects::{Action, FileUse, Invocation};
use crate::shell::path;
use crate::shell::rules::{self, Rule};
use crate::shell::syntax::{Operator, Span, Word};
use crate::shell::value::{self, Arg, Call, Taint};

/// Passes on what one call does, and keeps what is needed to follow secrets through it.
struct OneCall<'w, 'a> {
    walk: &'w mut Walk<'a>,
    call: &'w Call<'a>,
    read: Taint,
    written: Vec<'a, Arg<'a>>,
    hosts: Vec<'a, &'a str>,
}

impl<'a> Listener<'a> for OneCall<'_, 'a> {
    fn file(&mut self, access: Access<'a>) {
        self.walk.access(access, self.call.name, self.call.span);
        match access.action {
            _ if access.machine.is_some() || access.keeps_content => {}
            Action::Read => self.read |= self.walk.secrets_in(access.path),
            Action::Write => self.written.push(access.path),
            Action::Delete => {}
        }
    }

    fn host(&mut self, host: &'a str) {
        self.hosts.push(host);
    }

    fn concat(&self, parts: &[&'a str]) -> &'a str {
        self.walk.concat(parts)
    }

    fn is_directory(&self, path: Arg<'a>) -> bool {
        self.walk.judge.is_directory(path)
    }
}

impl<'a> Walk<'a> {
    /// Follows a call that runs no other command. Returns whether it may print a secret, as a taint.
    pub(super) fn describe(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Taint {
        if self.judge.effects.is_some() && !behaviour::only_reads(call) {
            self.seen.changes += 1;
        }
        let mut heard = OneCall {
            call,
            read: Taint::NONE,
            written: Vec::new_in(self.arena),
            hosts: Vec::new_in(self.arena),
            walk: self,
        };
        behaviour::describe(call, &mut heard);
        let OneCall {
            read,
            written,
            hosts,
            ..
        } = heard;
        if hosts.is_empty() {
            for file in written {
                self.note_saved(file, (read | stdin.taint).only(Taint::SECRET));
            }
            return read;
        }
        let given = call.args.iter().map(Arg::taint);
        let carried = given.fold(read | stdin.taint, |all, taint| all | taint);
        for host in hosts {
            self.contact(host, carried, call.span);
        }
        Taint::NONE
    }

    /// Follows a redirect to or from `file`.
    pub(super) fn open(&mut self, file: Arg<'a>, operator: Operator, span: Span) {
        if path::is_stream(file.text) {
            return;
        }
        let socket = (file.text.strip_prefix("/dev/tcp/")).or(file.text.strip_prefix("/dev/udp/"));
        if let Some(address) = socket {
            let host = address.split('/').next().unwrap_or_default();
            return self.contact(host, Taint::NONE, span);
        }
        if operator != Operator::Read {
            self.seen.changes += 1;
            self.access(Access::new(Action::Write, file), "", span);
        }
        if operator != Operator::Write && !file.taint().has(Taint::FILE) {
            // An unknown file may be one of bash's names for a socket.
            self.seen.changes += usize::from(file.text.starts_with('\0'));
            self.access(Access::new(Action::Read, file), "", span);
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
        let machine = (access.machine.map(value::host_or_unknown)).or(self.judge.machine);
        let text = access.path.text;
        let written = (text.contains("..") || text.ends_with('/')).then(|| {
            let is_relative = !(text.starts_with(['/', '\0']) || self.judge.directory.is_empty());
            let start = [self.judge.directory, "/"].map(|part| if is_relative { part } else { "" });
            value::spell_out(&[start[0], start[1], text].concat()).0
        });
        let file = FileUse {
            written,
            is_partial: access.is_partial,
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

    /// Notes that `host` is contacted, and is sent text of the taint `carried`.
    pub(super) fn contact(&mut self, host: &str, carried: Taint, span: Span) {
        self.seen.changes += 1;
        let leaks = carried.has(Taint::SECRET) && !is_loopback(host);
        if leaks {
            self.judge.report(Rule::SendCredentials, span);
        }
        if let Some(effects) = &mut self.judge.effects {
            let host = spell_host(host);
            effects.sent_secrets.extend(leaks.then(|| host.clone()));
            effects.hosts.push(host);
        }
    }

    /// Records that `name` is set to something that may change what later calls do.
    #[cold]
    pub(super) fn record_variable(&mut self, name: &str) {
        let effects = self.judge.effects.get_or_insert_default();
        effects.variables.push((name.into(), self.running));
    }

    /// Follows the assignments before a call, which hold only for that call.
    #[cold]
    pub(super) fn record_assignments(&mut self, assignments: &[Word<'a>], stdin: Stream<'a>) {
        let mut spelled = std::vec::Vec::new();
        for word in assignments {
            let assignment = self.expand(word, stdin);
            let known = self.judge.effects.get_or_insert_default().variables.len();
            self.assign(assignment, true);
            (self.judge.effects.get_or_insert_default().variables).truncate(known);
            spelled.push(value::spell_out(assignment.text).0);
        }
        self.assignments = spelled;
    }

    /// Runs `follow`, and records `call` as the parent of the calls that it finds.
    #[cold]
    #[inline(never)]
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
            assignments: std::mem::take(&mut self.assignments),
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

fn spell_host(host: &str) -> String {
    match value::spell_out(host) {
        (name, unknown) if unknown.is_empty() => name.to_lowercase(),
        (with_variables, _) => with_variables,
    }
}

/// Whether `host` is a name or an address of this machine.
pub fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
        || host.eq_ignore_ascii_case("localhost")
}
