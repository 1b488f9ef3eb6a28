//! Notes what each call does with the markers in its arguments, when values are to be quoted.

use super::{Stream, Walk, machines};
use crate::shell::options::Syntax;
use crate::shell::programs::{self, Program};
use crate::shell::quoting::{Use, markers};
use crate::shell::value::{Arg, Call, Taint};
use crate::shell::{passwords, path};

impl<'a> Walk<'a> {
    /// Returns whether it has followed `call` into a shell that the rules do not look into.
    #[cold]
    pub(super) fn note_slots(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> bool {
        // These may be writing a file back, so its text must not change.
        let keeps_text = matches!(call.name, "echo" | "printf" | "cat" | "tee");
        let input = stdin.words();
        let names = call.args.iter().map(|arg| path::basename(arg.text));
        let takes_code = programs::interpreter(call).is_some()
            || std::iter::once(call.name).chain(names).any(takes_code);
        for arg in call.args.iter().chain(input) {
            let delimiter = (call.name == "sed").then(|| sed_delimiter(arg.text));
            let json = arg.text.trim_start().strip_prefix(['{', '[']);
            let is_json = json.is_some_and(|rest| rest.trim_start().starts_with(['"', '{']));
            for (index, quote) in enclosing_quotes(arg.text) {
                let used = match (delimiter.flatten(), quote) {
                    (Some(delimiter), _) => Use::Replacement(delimiter),
                    (None, Some(b'"')) if is_json && !keeps_text => Use::Json,
                    (None, Some(quote)) if takes_code => Use::Delimited(quote),
                    _ => Use::Plain,
                };
                self.set_use(index, used);
            }
        }
        if call.name == "printf"
            && let Some(format) = Syntax::new("v", "").split(call.args).1.first()
        {
            markers(format.text).for_each(|(.., index)| self.set_use(index, Use::Format));
        }
        !keeps_text && self.follow_other_shell(call, stdin)
    }

    /// The taint that shows `args` to hold a marker.
    pub(super) fn restored_in(&self, args: &[Arg<'a>]) -> Taint {
        match !self.judge.slots.is_empty() && args.iter().any(has_marker) {
            true => Taint::RESTORED,
            false => Taint::NONE,
        }
    }

    /// Notes that a shell runs text which the walk cannot spell out, as in `eval "$command"`.
    pub(super) fn note_unfollowed(&mut self, taint: Taint) {
        self.judge.runs_restored |= taint.has(Taint::RESTORED);
    }

    fn set_use(&mut self, index: usize, used: Use) {
        if let Some(slot) = self.judge.slots.get_mut(index) {
            slot.used = used;
        }
    }

    /// Follows `ssh host …`, `docker exec … sh -c …`, `$SHELL -c …` and their like.
    fn follow_other_shell(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> bool {
        let as_shell = |args: &[Arg<'a>]| {
            let argv = [&[call.word.with_text("sh")], args].concat();
            &*self.arena.alloc_slice_copy(&argv)
        };
        let after = |word: &str| {
            let at = call.args.iter().position(|arg| arg.text == word)?;
            Some(&call.args[at + 1..])
        };
        let words = match call.name {
            "ssh" => machines::ssh_command(call.args).map_or(&[][..], |(_, words)| words),
            "adb" => after("shell").unwrap_or_default(),
            "gcloud" | "vagrant" => command_among(after("ssh").unwrap_or_default()),
            "concurrently" | "flock" | "parallel" | "runuser" | "script" | "tmux" => {
                command_among(call.args)
            }
            _ => &[],
        };
        if !words.is_empty() {
            self.forked(|walk| walk.code(words, stdin));
            return true;
        }
        let argv = if call.name == "ssh" {
            as_shell(&[])
        } else if ["SHELL\x01", "BASH\x01"].contains(&call.name.get(2..).unwrap_or_default()) {
            as_shell(call.args)
        } else {
            let runs_elsewhere = passwords::runs_elsewhere(call.name);
            let starts_shell = |&index: &usize| {
                let inner = Call::new(&call.args[index..call.args.len().min(index + 8)]);
                match inner.as_ref().and_then(programs::shell) {
                    Some(Program::Code(_)) => true,
                    Some(Program::Stdin) => runs_elsewhere,
                    _ => runs_elsewhere && path::basename(call.args[index].text) == "ssh",
                }
            };
            // A shell's or a wrapper's own arguments are followed by the walk itself.
            let is_followed = programs::shell(call).is_some() || Self::is_wrapper(call.name);
            match (0..call.args.len()).find(starts_shell) {
                Some(index) if !is_followed => &call.args[index..],
                _ => return false,
            }
        };
        self.inner(argv, stdin, call.span);
        true
    }
}

fn has_marker(arg: &Arg<'_>) -> bool {
    markers(arg.text).next().is_some()
}

/// The argument that is a whole command with a marker in it, as in `tmux new 'login …'`.
fn command_among<'a>(args: &'a [Arg<'a>]) -> &'a [Arg<'a>] {
    let command = (args.iter()).find(|arg| has_marker(arg) && arg.text.contains(' '));
    command.map_or(&[], std::slice::from_ref)
}

/// Whether this program reads a language with strings of its own.
fn takes_code(program: &str) -> bool {
    program.contains("sql") && !program.contains([' ', '.'])
        || matches!(
            program,
            "awk" | "gawk" | "jq" | "yq" | "python" | "python3" | "node" | "ruby" | "php" | "perl"
        )
        || matches!(
            program,
            "mariadb" | "mongo" | "mongosh" | "duckdb" | "clickhouse-client" | "osascript"
        )
}

/// The byte that parts the pieces of the `s/old/new/` before the first marker, or ends an address.
fn sed_delimiter(script: &str) -> Option<u8> {
    let head = &script.as_bytes()[..markers(script).next()?.0];
    let command = head.windows(2).enumerate().rev().find_map(|(at, pair)| {
        let is_command = pair[0] == b's'
            && head[..at]
                .last()
                .is_none_or(|&b| b.is_ascii_digit() || b" \n;{}/$".contains(&b));
        (is_command && pair[1].is_ascii_punctuation()).then_some(pair[1])
    });
    command.or(head.contains(&b'/').then_some(b'/'))
}

/// The number of each marker in `text`, with the quote that is open there on its line.
fn enclosing_quotes(text: &str) -> impl Iterator<Item = (usize, Option<u8>)> {
    let (bytes, mut at, mut open) = (text.as_bytes(), 0, None);
    markers(text).map(move |(start, _, index)| {
        while at < start {
            match bytes[at] {
                b'\\' => at += 1,
                b'\n' => open = None,
                quote if open == Some(quote) => open = None,
                quote @ (b'\'' | b'"') => open = open.or(Some(quote)),
                _ => {}
            }
            at += 1;
        }
        (index, open)
    })
}
