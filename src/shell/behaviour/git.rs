//! `git`: the paths and URLs that its subcommands are given, and the forms that only read.

use super::address::split_remote;
use super::usage::Role::{Inspect, Parsed, Read, Text, Vacate, Write};
use super::usage::{Role, Teller, Usage, has_any, has_only, here, may_gain_options};
use crate::shell::options::{Item, Syntax};
use crate::shell::path;
use crate::shell::value::{Arg, Call};

/// The options that come before the subcommand.
pub const GIT: Syntax = Syntax::new("Cc", "git-dir work-tree namespace config-env");
const HISTORY: Syntax = Syntax::new(
    "GLnoOS",
    "output author committer grep since until after before max-count skip diff-filter contents",
);
const RESTORE: Syntax = Syntax::new("bBs", "source orphan");
const CLONE: Syntax = Syntax::new(
    "bcjou",
    "branch config depth jobs origin reference template filter separate-git-dir shallow-since",
);
const LISTING: Syntax = Syntax::new("", "sort format points-at");
const CONFIG: Syntax = Syntax::new("f", "file type default");

/// The subcommand as a call of its own.
fn subcommand<'a>(call: &Call<'a>) -> Option<(&'a [Arg<'a>], Call<'a>)> {
    let (options, rest) = GIT.split(call.args);
    let (name, args) = rest.split_first()?;
    Some((
        options,
        Call {
            name: name.text,
            args,
            ..*call
        },
    ))
}

pub fn describe<'a>(git: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    let Some((options, call)) = subcommand(git) else {
        return;
    };
    for flag in GIT.flags(options).filter(|flag| flag.is("C", "")) {
        teller.enter(flag.value.unwrap_or_default());
    }
    if !teller.directory.is_empty() {
        let role = if is_reading_form(&call) {
            Inspect
        } else {
            Write
        };
        teller.tell(role, here(&call));
    }
    match call.name {
        "diff" | "show" | "log" | "whatchanged" | "blame" | "annotate" | "cat-file" | "archive"
        | "diff-files" | "diff-index" | "diff-tree" | "difftool" => history(&call, teller),
        "checkout" | "restore" => restore(&call, teller),
        "config" => {
            let role = if is_reading_form(&call) { Read } else { Write };
            teller.tell(
                role,
                CONFIG.value(call.args, "f", "file").unwrap_or_default(),
            );
        }
        "clone" => clone(&call, teller),
        "mv" => super::transfer::describe(&call, teller),
        name => usage(name)
            .into_iter()
            .for_each(|usage| usage.tell(&call, teller)),
    }
}

#[rustfmt::skip]
fn usage(subcommand: &str) -> Option<&'static Usage> {
    Some(match subcommand {
        "grep" => &const {
            Usage::new("ABCefm", "max-depth max-count context", &[Text, Parsed(revision_or_path)])
                .modes(&[("e f", &[Parsed(revision_or_path)])]).options(&[("f", Read)])
        },
        "add" | "stage" => &const { Usage::new("", "chmod", &[Inspect]).recursive() },
        "hash-object" => &const { Usage::new("t", "path", &[Inspect]) },
        "commit" => &const {
            Usage::new("cCFmt", "file message author date fixup squash", &[Inspect])
                .options(&[("F file", Read)])
        },
        "apply" | "am" => &const {
            Usage::new("Cp", "directory exclude include whitespace", &[Read])
        },
        "format-patch" => &const {
            Usage::new("o", "output output-directory", &[])
                .options(&[("o output output-directory", Write)])
        },
        "rm" => &const {
            Usage::new("", "", &[Vacate]).modes(&[("n dry-run cached", &[Text])])
                .recursive_with("r")
        },
        // The rules for Git say what this loses.
        "clean" => &const {
            Usage::new("e", "exclude", &[Vacate]).modes(&[("n dry-run", &[Text])]).recursive()
                .or_here()
        },
        "init" => &const { Usage::new("b", "initial-branch template", &[Write]) },
        "worktree" => &const { Usage::new("bB", "reason", &[Text, Write, Text]).recursive() },
        "push" | "fetch" | "pull" | "ls-remote" => &const {
            Usage::new("josX", "repo depth push-option", &[Parsed(repository), Text])
                .options(&[("repo", Parsed(repository))])
        },
        "submodule" => &const {
            Usage::new("b", "branch name depth", &[Text, Parsed(repository), Text])
        },
        _ => return None,
    })
}

/// The name of a remote says nothing of its host.
fn repository<'a>(operand: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    if let Some((host, _)) = split_remote(operand.text) {
        teller.listener.host(host);
    }
}

fn clone<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    let mut operands = CLONE.operands(call.args);
    let Some(source) = operands.next() else {
        return;
    };
    match split_remote(source.text) {
        Some((host, _)) => teller.listener.host(host),
        None if source.text.starts_with('\0') => teller.tell(Role::Host, source),
        None => teller.tree(Read, source.strip_prefix("file://").unwrap_or(source), true),
    }
    let name = path::basename(source.text.trim_end_matches('/').trim_end_matches(".git"));
    let name = source.with_text(name.rsplit(':').next().unwrap_or(name));
    teller.tree(Write, operands.next().unwrap_or(name), true);
}

/// Describes a subcommand that takes revisions, and then paths.
fn history<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    let has_separator = call.args.iter().any(|arg| arg.text == "--");
    let mut items = HISTORY.read(call.args);
    while let Some(item) = items.next() {
        match item {
            Item::Operand(path) if items.ended => teller.tree(Read, path, true),
            Item::Operand(revision) if has_separator && !revision.text.contains(':') => {}
            Item::Operand(operand) => revision_or_path(operand, teller),
            Item::Flag(flag) => match flag.value {
                Some(file) if flag.is_exactly("output") || flag.is("o", "") => {
                    teller.tell(Write, file)
                }
                Some(file) if flag.is_exactly("contents") => teller.tell(Read, file),
                Some(lines) if flag.is("L", "") => {
                    let file = lines.text.rsplit_once(':').unwrap_or_default().1;
                    teller.tell(Read, lines.with_text(file));
                }
                _ => {}
            },
        }
    }
}

fn revision_or_path<'a>(operand: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    match operand.text.rsplit_once(':') {
        Some((_, file)) => teller.tell(Read, operand.with_text(file)),
        None if is_revision(operand.text) => {}
        None => teller.tree(Read, operand, true),
    }
}

/// Whether `text` is far likelier to be a revision than a path.
fn is_revision(text: &str) -> bool {
    let is_range = text.contains("..") && !text.split('/').any(|name| name == "..");
    let first = text.split(['/', '~', '^', '@']).next().unwrap_or(text);
    is_range
        || matches!(text, "main" | "master" | "develop" | "@")
        || matches!(
            first,
            "HEAD" | "FETCH_HEAD" | "ORIG_HEAD" | "origin" | "upstream" | "refs"
        )
        || (first.len() >= 7 && first.bytes().all(|b| b.is_ascii_hexdigit()))
        || !text.contains(['/', '.']) && text.contains(['~', '^', '{'])
}

fn restore<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    let has = |names| has_any(RESTORE, call.args, names);
    if has("b B orphan") || (has("S staged") && !has("W worktree")) {
        return;
    }
    let (mut items, mut may_be_branch) = (RESTORE.read(call.args), call.name == "checkout");
    while let Some(item) = items.next() {
        let Item::Operand(operand) = item else {
            continue;
        };
        if !std::mem::take(&mut may_be_branch) || items.ended || looks_like_path(operand.text) {
            teller.tree(Write, operand, true);
        }
    }
}

/// Whether `word` is likelier to name a file than a branch, a tag or a commit.
pub fn looks_like_path(word: &str) -> bool {
    const COMMON: &str =
        "Dockerfile Gemfile LICENSE Makefile Procfile README app lib packages src tests";
    const BRANCHES: &str =
        "bugfix chore dependabot feat feature fix hotfix origin release renovate upstream";
    let is_in = |folders: &str| (folders.split(' ')).any(|one| word.split('/').next() == Some(one));
    let name = word.rsplit('/').next().unwrap_or(word);
    // Git allows none of these in the name of a ref.
    let is_no_ref = word.starts_with(['/', '.'])
        || word == ":/"
        || word.ends_with('/')
        || name.starts_with('.')
        || word.contains('*');
    let is_version = (name.trim_start_matches('v')).starts_with(|c: char| c.is_ascii_digit())
        && !name.contains('_');
    let has_extension = name.rsplit_once('.').is_some_and(|(_, extension)| {
        extension.starts_with(|c: char| c.is_ascii_lowercase())
            && extension.bytes().all(|b| b.is_ascii_alphanumeric())
            && extension != "x"
            && !extension.starts_with("rc")
    });
    is_no_ref
        || (has_extension && !is_version && !word.contains("..") && !is_in(BRANCHES))
        || is_in(COMMON)
}

pub fn only_reads(git: &Call<'_>) -> bool {
    let Some((options, call)) = subcommand(git) else {
        return false;
    };
    // `-c` and `--exec-path` can make any subcommand run a program.
    let is_plain = |flag| GIT.is_among(&flag, "C P no-pager no-optional-locks literal-pathspecs");
    !options.iter().any(Arg::varies) && GIT.flags(options).all(is_plain) && is_reading_form(&call)
}

fn is_reading_form(call: &Call<'_>) -> bool {
    let has = |names| has_any(Syntax::FLAGS, call.args, names);
    let first = call.args.first().map(|arg| arg.text);
    // Any of these words counts wherever it stands, since few of the options are known here.
    let only_shows = || {
        let syntax = Syntax::FLAGS.switches("text filter");
        let runs = "output ext-diff textconv filters show-signature open-files-in-pager help";
        let is_open = |at: usize| at > 0 && takes_any_value(call.args[at - 1].text);
        let end = (0..call.args.len()).find(|&at| call.args[at].text == "--" && !is_open(at));
        let options = &call.args[..end.unwrap_or(call.args.len())];
        options
            .chunks(1)
            .all(|one| !may_gain_options(syntax, one) && !has_any(syntax, one, runs))
    };
    match call.name {
        "status" | "diff" | "log" | "show" | "blame" | "annotate" | "shortlog" | "whatchanged"
        | "rev-parse" | "rev-list" | "ls-files" | "ls-tree" | "cat-file" | "describe"
        | "name-rev" | "merge-base" | "show-ref" | "show-branch" | "for-each-ref" | "diff-tree"
        | "diff-files" | "diff-index" | "range-diff" | "cherry" | "count-objects"
        | "check-ignore" | "check-attr" | "version" => only_shows(),
        "grep" => {
            only_shows()
                && !call
                    .args
                    .chunks(1)
                    .any(|one| has_any(Syntax::FLAGS, one, "O"))
        }
        "stash" | "notes" => matches!(first, Some("list" | "show")) && only_shows(),
        "worktree" => first == Some("list") && only_shows(),
        "submodule" => first == Some("status") && only_shows(),
        "reflog" => {
            let verb = Syntax::new("n", "").operands(call.args).next();
            verb.is_none_or(|verb| matches!(verb.text, "show" | "HEAD")) && only_shows()
        }
        "remote" => matches!(first, Some("get-url")) || has_no_operands(call, "v verbose"),
        "branch" | "tag" => {
            const LISTS: &str = "l list contains no-contains merged no-merged";
            let options = "a r v n i l all remotes verbose list show-current color no-color sort \
                           format points-at contains no-contains merged no-merged";
            has_only(LISTING, call, options)
                && (has_any(LISTING, call.args, LISTS) || has_no_operands(call, options))
        }
        "config" => {
            let options = "l f list get get-all get-regexp global system local file show-origin \
                           show-scope name-only type bool int";
            let mut operands = CONFIG.operands(call.args);
            let gets = match operands.next() {
                Some(key) if key.text.contains('.') => operands.next().is_none(),
                verb => verb.is_none_or(|verb| matches!(verb.text, "get" | "list")),
            };
            !call.args.iter().any(Arg::varies) && has_only(CONFIG, call, options) && gets
        }
        "apply" => {
            has("check stat numstat") && has_only(Syntax::FLAGS, call, "check stat numstat v")
        }
        _ => false,
    }
}

/// Whether the argument `text` may be an option that takes a `--` after it for its value.
fn takes_any_value(text: &str) -> bool {
    text.starts_with('-') && !text.contains('=') && !text.ends_with(|c: char| c.is_ascii_digit())
}

fn has_no_operands(call: &Call<'_>, options: &'static str) -> bool {
    has_only(LISTING, call, options)
        && !call.args.iter().any(Arg::varies)
        && LISTING.operands(call.args).next().is_none()
}
