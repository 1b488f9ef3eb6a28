//! Follows the literal commands and file operations in `python -c`, `node -e` and their like.

use super::{Stream, Walk};
use crate::shell::behaviour::{self, Access};
use crate::shell::effects::Action;
use crate::shell::inline::{self, Language, Operation};
use crate::shell::options::Syntax;
use crate::shell::syntax::Span;
use crate::shell::value::{Arg, Call, Taint};

impl<'a> Walk<'a> {
    /// Follows the code that `call` gives to a program which no rule counts as an interpreter.
    pub(super) fn other_code(&mut self, call: &Call<'a>) {
        const EVAL: Syntax = Syntax::new("ec", "eval");
        let (code, language) = match (call.name, call.args) {
            ("deno", [verb, .., code]) if verb.text == "eval" => {
                (Some(*code), Language::JavaScript)
            }
            ("bun" | "tsx" | "ts-node", args) => {
                (EVAL.value(args, "e", "eval"), Language::JavaScript)
            }
            ("pypy" | "pypy3" | "ipython", args) => (EVAL.value(args, "c", ""), Language::Python),
            ("lua" | "luajit" | "Rscript", args) => (EVAL.value(args, "e", ""), Language::Other),
            ("awk" | "gawk" | "mawk", args) => {
                let code = args.iter().find(|arg| arg.text.contains("system"));
                (code.copied(), Language::Other)
            }
            _ => return,
        };
        self.foreign_code(code.as_slice(), language);
    }

    /// Reads `words`, joined by spaces, as a program in `language`.
    pub(super) fn foreign_code(&mut self, words: &[Arg<'a>], language: Language) {
        if self.judge.keeps_text() {
            return;
        }
        self.read_again(words, |walk, code| {
            walk.beyond(|walk| {
                for (operation, span) in inline::operations(code, language) {
                    walk.operate(operation, span);
                }
            });
        });
    }

    fn operate(&mut self, operation: Operation, span: Span) {
        let arena = self.arena;
        let word = |text: &str| Arg {
            text: arena.alloc_str(text),
            span,
            ..Arg::default()
        };
        let argv = match operation {
            Operation::Shell(line) => {
                // The text is a guess, so its syntax errors are not reported.
                let follow = |walk: &mut Self, text| walk.script(text, Stream::default(), false);
                self.forked(|walk| walk.read_again(&[word(&line)], follow));
                return;
            }
            Operation::Request(url) => {
                let host = behaviour::host_of(&url).filter(|_| url.starts_with("http"));
                return host.map_or((), |host| self.contact(host, Taint::NONE, span));
            }
            Operation::Enter(directory) => return self.change_directory(word(&directory)),
            Operation::Within(directory, command) => {
                return self.forked(|walk| {
                    walk.change_directory(word(&directory));
                    walk.operate(*command, span);
                });
            }
            Operation::Open { path, writes } => {
                let action = if writes { Action::Write } else { Action::Read };
                return self.access(Access::new(action, word(&path)), "open", span);
            }
            Operation::Run(words) => &*arena.alloc_slice_fill_iter(words.iter().map(|w| word(w))),
            Operation::Delete { path, is_recursive } => {
                let flags = if is_recursive { "-rf" } else { "-f" };
                arena.alloc(["rm", flags, "--", &path].map(word))
            }
        };
        self.forked(|walk| walk.inner(argv, Stream::default(), span));
    }
}
