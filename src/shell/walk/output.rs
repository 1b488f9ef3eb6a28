//! What a command prints, as far as its text tells.

use bumpalo::collections::{String, Vec};

use super::parameters::ends_in_homes;
use super::{Spelled, Stream, Walk};
use crate::shell::options::Syntax;
use crate::shell::syntax::{Kind, Piece, Pipeline, Word};
use crate::shell::value::{Arg, Call, Taint, UNKNOWN};
use crate::shell::{path, programs};

impl<'a> Walk<'a> {
    /// What `call`, which runs no other command, prints.
    pub(super) fn output(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Stream<'a> {
        let mut output = Stream::default();
        let prints_arguments = matches!(call.name, "echo" | "printf");
        for &arg in call.args {
            if prints_arguments {
                output.taint |= arg.taint();
            } else if call.name == "cat" || arg.text.starts_with('\0') {
                output.taint |= self.content(arg);
            }
        }
        if programs::is_fetch(call) {
            self.seen.fetches += 1;
            let mut prints = true;
            for file in programs::fetched_files(call) {
                self.note_saved(file, Taint::FETCHED);
                prints = false;
            }
            if prints {
                output.taint |= Taint::FETCHED;
            }
        } else if programs::is_decode(call) {
            output.taint |= Taint::DECODED;
        } else if call.name == "echo" {
            output.text = Some(self.spelled(Syntax::FLAGS.split(call.args).1, false));
        } else if call.name == "printf" && !self.judge.keeps_text() {
            output.text = self.printed(call).map(|words| self.spelled(words, false));
        } else if matches!(call.name, "printenv" | "set") && call.args.is_empty() {
            output.taint |= Taint::SECRET;
        } else if call.name == "cat" && call.args.iter().all(|arg| path::is_stdin(arg.text)) {
            output = stdin;
        } else if self.concurrency.piped {
            output.text = self.listed(call, stdin);
        }
        if prints_arguments || output.text.is_some() {
            output.taint |= self.restored_in(output.text.map_or(call.args, |text| text.words));
        }
        output
    }

    /// The text that `printf` prints, for a format with no directive or with only `%s`.
    fn printed(&mut self, call: &Call<'a>) -> Option<&'a [Arg<'a>]> {
        match call.args {
            [format] if !format.text.contains('%') => {
                let text = self.arena.alloc_str(&format.text.replace("\\n", "\n"));
                Some(self.arena.alloc([format.with_text(text)]))
            }
            [format, _] if format.text == "%s" => Some(&call.args[1..]),
            [format, lines @ ..] if format.text == "%s\\n" => {
                let line = |arg: &Arg<'a>| arg.with_text(self.concat(&[arg.text, "\n"]));
                Some(self.arena.alloc_slice_fill_iter(lines.iter().map(line)))
            }
            _ => None,
        }
    }

    /// Globs that match the names which `call` lists, as `*` does for `ls`.
    fn listed(&mut self, call: &Call<'a>, stdin: Stream<'a>) -> Option<&'a Spelled<'a>> {
        let globs = match (call.name, call.args) {
            ("ls", args) => {
                let options = args.iter().take_while(|arg| lists_only_names(arg.text));
                &args[options.count()..]
            }
            ("git", [verb, rest @ ..]) if verb.text == "ls-files" => {
                rest.iter().all(|arg| arg.text == "-z").then_some(&[][..])?
            }
            // All but a few names are taken for all of them.
            ("grep", [option, _]) if option.text.starts_with("-v") && stdin.words().len() == 1 => {
                self.judge.filters_names = true;
                stdin.words()
            }
            _ => return None,
        };
        if self.judge.keeps_text() || !globs.iter().all(|arg| arg.globs) {
            return None;
        }
        let everything = Arg {
            globs: true,
            ..call.word.with_text("*")
        };
        Some(match globs {
            [] => self.spelled(self.arena.alloc([everything]), false),
            _ => self.spelled(globs, false),
        })
    }

    /// The names that `xargs` or `read` would take from `stdin`, if the command spells them out.
    pub(super) fn names_in(&mut self, stdin: Stream<'a>) -> Option<&'a [Arg<'a>]> {
        let words = stdin.words();
        if words.is_empty() || stdin.taint != Taint::NONE {
            return None;
        }
        let mut names = Vec::new_in(self.arena);
        for word in words {
            self.afford(word.text.len() + 1).then_some(())?;
            let name = word.text.strip_suffix('\n').unwrap_or(word.text);
            if name.is_empty() || name.contains([' ', '\t', '\n', '\'', '"', '\\', '\0']) {
                return None;
            }
            names.push(word.with_computed(name));
        }
        Some(names.into_bump_slice())
    }

    /// Appends the output of a command substitution or its marker, and returns whether that is a
    /// glob. `text` is the part of the word before it.
    #[inline(never)]
    pub(super) fn substitute(
        &mut self,
        piece: Piece<'a>,
        taint: Taint,
        text: &mut String<'a>,
    ) -> bool {
        let is_bare = |option: &&str| matches!(*option, "-d" | "-q" | "--directory");
        let is_in_tmp = |arg: &&str| *arg == "-t" || arg.starts_with("/tmp/");
        match &self.only_command(piece)[..] {
            ["pwd"] | ["pwd", "-L" | "-P"] | ["realpath", "."] | ["readlink", "-f", "."] => {
                text.push_str(self.working_directory());
            }
            ["git", "rev-parse", "--show-toplevel"] if self.is_in_workspace_root() => {
                text.push_str(self.working_directory());
            }
            ["whoami"] if ends_in_homes(text) => text.push('~'),
            ["ls", options @ ..]
                if text.is_empty()
                    && options.iter().all(|option| lists_only_names(option))
                    && self.afford(1) =>
            {
                text.push('*');
                return true;
            }
            ["mktemp", args @ ..] if args.iter().all(is_bare) || args.iter().any(is_in_tmp) => {
                text.push_str("/tmp/tmp.");
                taint.mark("", text);
            }
            _ => taint.mark("", text),
        }
        false
    }

    fn is_in_workspace_root(&self) -> bool {
        !self.judge.directory.is_empty() && self.judge.directory == self.judge.policy.workspace
    }

    /// The words of a substitution that is one simple command, and none for any other.
    fn only_command(&self, piece: Piece<'a>) -> Vec<'a, &'a str> {
        let mut texts = Vec::new_in(self.arena);
        match piece {
            Piece::Output([Pipeline { stages: [only], .. }]) => {
                if let Kind::Simple { words, .. } = only.kind {
                    texts.extend(words.iter().map(|word| word.literal().unwrap_or(UNKNOWN)));
                }
            }
            Piece::Backticks(parts @ [part]) => {
                let code = Word::new(parts, part.span).literal().unwrap_or_default();
                texts.extend(code.split_ascii_whitespace());
            }
            _ => {}
        }
        texts
    }
}

/// Whether `argument` is an option with which `ls` still prints every name, and nothing else.
fn lists_only_names(argument: &str) -> bool {
    (argument.strip_prefix('-'))
        .is_some_and(|letters| letters.bytes().all(|b| b"1aAdrtU".contains(&b)))
}
