//! The programs that view, filter, list and change local files.

use super::usage::Role::{
    Delete, Edit, Host, Inspect, Log, Parsed, Read, Text, Then, Vacate, Write,
};
use super::usage::{Teller, Usage, has_any, has_only, may_gain_options};
use super::{archives, awk, git, sed, transfer};
use crate::shell::options::Syntax;
use crate::shell::value::{Arg, Call};

/// A program that prints what it reads from its operands.
const fn viewer(short: &'static str, long: &'static str) -> Usage {
    Usage::new(short, long, &[Read]).safe()
}

/// A program that looks at its operands, and shows none of their content.
const fn lister(short: &'static str, long: &'static str) -> Usage {
    Usage::new(short, long, &[Inspect]).safe()
}

/// A program whose first operand is a pattern, unless an option gives that.
const fn searcher(short: &'static str, long: &'static str) -> Usage {
    Usage::of(
        Syntax::new(short, long).switches("binary ignore"),
        &[Text, Read],
    )
    .modes(&[("e f regexp file", &[Read])])
    .options(&[("f file", Read), ("exclude-from ignore-file", Inspect)])
    .or_here()
}

#[rustfmt::skip]
pub fn usage(program: &str) -> Option<&'static Usage> {
    Some(match program {
        "cat" | "rev" | "zcat" | "gzcat" | "bzcat" | "xzcat" | "lzcat" | "comm" | "tsort" | "sum"
        | "md5sum" | "sha1sum" | "sha224sum" | "sha256sum" | "sha384sum" | "sha512sum"
        | "size" | "readelf" => &const { viewer("", "") },
        "cksum" | "shasum" | "b2sum" | "md5" => &const { viewer("al", "algorithm length") },
        "head" => &const { viewer("cn", "bytes lines") },
        "tail" => &const { viewer("cns", "bytes lines pid sleep-interval") },
        "tac" => &const { viewer("s", "separator") },
        "nl" => &const {
            viewer(
                "bdfhilnsvw",
                "body-numbering number-format number-separator number-width starting-line-number",
            )
        },
        "wc" => &const { viewer("", "files0-from").options(&[("files0-from", Read)]) },
        "cut" => &const { viewer("bcdf", "bytes characters delimiter fields output-delimiter") },
        "paste" => &const { viewer("d", "delimiters") },
        "join" => &const { viewer("12aejotv", "") },
        "column" => &const { viewer("cosN", "separator output-separator table-columns") },
        "fold" | "fmt" => &const { viewer("w", "width") },
        "expand" | "unexpand" => &const { viewer("t", "tabs") },
        "pr" => &const { viewer("hlowW", "header length indent width") },
        "strings" => &const { viewer("entT", "bytes encoding radix target") },
        "od" => &const { viewer("AjNSt", "address-radix skip-bytes read-bytes format endian") },
        "hexdump" | "hd" => &const {
            viewer("efns", "format format-file length skip").options(&[("f format-file", Read)])
        },
        "xxd" => &const {
            Usage::of(
                Syntax::single_dash("c cols g groupsize l len n name o s seek R"),
                &[Read, Write],
            )
                .safe()
        },
        "base64" | "base32" | "basenc" => &const {
            viewer("bow", "wrap input output").options(&[("input", Read), ("o output", Write)])
        },
        "iconv" => &const {
            viewer("fot", "from-code to-code output").options(&[("o output", Write)])
        },
        "sort" => &const {
            viewer(
                "kotST",
                "key output field-separator buffer-size temporary-directory files0-from \
                 compress-program parallel",
            )
                .options(&[("o output", Write), ("files0-from", Read)])
                .safe_unless("compress-program T temporary-directory")
        },
        "shuf" => &const {
            viewer("ino", "input-range head-count output").modes(&[("e echo", &[Text])])
                .options(&[("o output", Write)])
        },
        "uniq" => &const {
            Usage::new("fsw", "skip-fields skip-chars check-chars", &[Read, Write]).safe()
        },
        "cmp" => &const { Usage::new("in", "ignore-initial bytes", &[Read, Read, Text]).safe() },
        "diff" => &const { DIFF.safe() },
        "diff3" | "sdiff" | "colordiff" | "zdiff" | "delta" | "difft" => &DIFF,
        "less" | "more" | "most" | "zless" | "zmore" => &const {
            Usage::of(PAGER, &[Parsed(paged)]).options(&[("o O log-file", Log)]).safe_if(only_pages)
        },
        "bat" | "batcat" => &const {
            viewer(
                "Hlmr",
                "language line-range highlight-line style theme color paging pager tabs wrap",
            )
                .safe_if(is_plain_bat)
        },
        "nm" | "objdump" | "ldd" | "look" | "zstdcat" | "lz4cat" | "xmllint" | "pdfinfo"
        | "pygmentize" | "highlight" | "glow" | "view" | "hexyl" | "pv" | "xclip" | "open"
        | "xdg-open" | "csvlook" => &const {
            Usage::new("", "", &[Read])
        },
        "json.tool" => &const { Usage::new("", "indent", &[Read, Write]) },
        "diffstat" => &const { viewer("opw", "").options(&[("o", Write)]) },
        "pdftotext" => &const {
            Usage::of(Syntax::single_dash("f l r x y W H enc"), &[Read, Write])
        },

        "grep" | "egrep" | "fgrep" => &const { GREP.safe() },
        "zgrep" | "zegrep" | "zfgrep" | "bzgrep" | "xzgrep" | "ugrep" => &GREP,
        "rg" => &const {
            searcher(
                "ABCdEefgjMmrTt",
                "regexp file after-context before-context context max-count glob iglob type \
                 type-not replace max-depth color colors sort sortr max-columns max-filesize \
                 threads encoding engine type-add type-clear ignore-file pre pre-glob \
                 context-separator path-separator hostname-bin",
            )
                .modes(&[("files", &[Inspect]), ("e f regexp file", &[Read])])
                .recursive()
                .safe_unless("pre hostname-bin")
        },
        "ag" | "ack" => &const {
            Usage::new("ABCGgm", "ignore ignore-dir depth pager", &[Text, Read]).recursive()
                .or_here().safe_unless("pager output ackrc")
        },
        "sed" | "gsed" => &const { Usage::read_by(sed::describe).safe_if(sed::only_reads) },
        "awk" | "gawk" | "mawk" | "nawk" => &const {
            Usage::read_by(awk::describe).safe_if(awk::only_reads)
        },
        "jq" | "gojq" | "jaq" => &const {
            Usage::of(
                Syntax::new("L", "arg argjson slurpfile rawfile argfile indent").switches("slurp"),
                &[Text, Read],
            )
                .modes(&[("f from-file", &[Read])])
                .options(&[
                    ("arg argjson", Then(&Text)),
                    ("slurpfile rawfile argfile", Then(&Read)),
                ])
                .safe_if(|call| call.name != "jaq")
        },
        "yq" => &const { Usage::read_by(yq).safe_if(is_plain_yq) },

        "ls" | "dir" | "vdir" | "exa" | "eza" | "lsd" => &const {
            lister("I", "ignore hide sort time-style format width block-size level")
                .recursive_with("R recursive").or_here()
        },
        "tree" => &const {
            lister("HILPTo", "filelimit charset sort timefmt").options(&[("o", Write)]).recursive()
                .or_here().safe_if(is_plain_tree)
        },
        "du" => &const {
            lister("BdtX", "block-size max-depth threshold exclude exclude-from files0-from")
                .options(&[("files0-from", Read)]).recursive().or_here()
        },
        "fd" | "fdfind" => &const {
            Usage::new(
                "deEjSt",
                "max-depth min-depth extension exclude type size changed-within changed-before",
                &[Text, Inspect],
            )
                .modes(&[("x X exec exec-batch", &[Text])]).recursive().or_here()
                .safe_unless("x X exec exec-batch")
        },
        "stat" => &const { lister("c", "format printf") },
        "df" => &const { lister("Btx", "block-size type exclude-type") },
        "file" => &const {
            lister("efFmP", "files-from magic-file").options(&[("f files-from", Read)])
                .safe_unless("C compile")
        },
        "realpath" | "readlink" | "lsattr" | "getfacl" | "namei" => &const {
            lister("", "relative-to relative-base")
        },
        "test" | "[" => &const { Usage::read_by(test).safe_if(is_plain_test) },

        "cp" | "mv" | "ln" | "link" | "install" | "rsync" | "scp" => &const {
            Usage::read_by(transfer::describe)
        },
        "rm" => &const { Usage::new("", "", &[Delete]).recursive_with("r R recursive") },
        "unlink" => &const { Usage::new("", "", &[Delete]) },
        "rimraf" => &const { Usage::new("", "", &[Delete]).recursive() },
        "shred" => &const { Usage::new("ns", "iterations size random-source", &[Delete]) },
        "rmdir" => &const { Usage::new("", "", &[Vacate]) },
        "trash" | "trash-put" => &const { Usage::new("", "", &[Vacate]).recursive() },
        "touch" => &const { Usage::new("drt", "date reference time", &[Write]) },
        "mkdir" | "mkfifo" => &const { Usage::new("m", "mode", &[Write]) },
        "tee" | "sponge" => &const { Usage::new("", "", &[Write]).safe() },
        "truncate" => &const { Usage::new("rs", "reference size", &[Write]) },
        "fallocate" => &const { Usage::new("lo", "length offset", &[Write]) },
        "dd" => &const { Usage::new("", "", &[Parsed(dd_operand)]) },
        // A mode such as `-x` looks like an option, and leaves every operand a file.
        "chmod" | "chown" | "chgrp" | "chattr" => &const {
            Usage::new("", "reference from", &[Text, Write])
                .modes(&[("reference r w x X s t i", &[Write])]).recursive_with("R recursive")
        },
        "setfacl" => &const {
            Usage::new("mMxX", "modify remove set", &[Write]).recursive_with("R recursive")
        },
        "split" => &const {
            Usage::new(
                "abClnt",
                "suffix-length bytes line-bytes lines number separator",
                &[Read, Write],
            )
        },
        "csplit" => &const {
            Usage::new("bfn", "prefix suffix-format digits", &[Read, Text])
                .options(&[("f prefix", Write)])
        },
        "patch" => &const {
            Usage::new(
                "BdDFiopruVYz",
                "directory input output strip reject-file fuzz suffix",
                &[Edit, Read],
            )
                .modes(&[("dry-run o output", &[Read])])
                .options(&[
                    ("i input", Read),
                    ("o output d directory", Write),
                    ("r reject-file", Log),
                ])
        },
        "dos2unix" | "unix2dos" => &const { Usage::new("c", "", &[Edit]) },
        "vi" | "vim" | "nvim" | "ex" | "vimdiff" => &const {
            Usage::new("ciSTuUwW", "cmd", &[Parsed(edited)])
        },
        "ed" | "nano" | "pico" | "emacs" | "micro" | "hx" | "code" | "gedit"
        | "sudoedit" => &const {
            Usage::new("p", "eval", &[Parsed(edited)])
        },
        "perl" | "ruby" => &const {
            Usage::of(Syntax::new("eEI", "").attached("CdDFimMrxV"), &[Text])
                .modes(&[("i", &[Edit]), ("n p", &[Read])])
        },

        "tar" | "gtar" | "bsdtar" => &const {
            Usage::read_by(archives::tar).safe_if(archives::only_lists)
        },
        "gzip" | "gunzip" | "pigz" | "bzip2" | "bunzip2" | "xz" | "unxz" | "zstd"
        | "unzstd" => &const {
            Usage::read_by(archives::compress).safe_if(archives::only_prints)
        },
        "zip" => &const {
            Usage::new("bnPtZ", "password", &[Write, Read]).recursive_with("r R recurse-paths")
        },
        "unzip" => &const { Usage::read_by(archives::unzip).safe_if(archives::unzip_only_prints) },
        "zipinfo" => &const { Usage::new("", "", &[Read, Text]).safe() },
        "7z" | "7za" | "7zz" => &const { Usage::read_by(archives::seven_zip) },

        "openssl" => &const {
            Usage::of(
                Syntax::single_dash("in out key inkey keyout signkey cert CA CAkey CAfile config \
                 kfile connect proxy"),
                &[Text],
            )
                .options(&[
                    ("in", Read), ("out keyout", Write), ("connect proxy", Host),
                    ("key inkey signkey cert CA CAkey CAfile config kfile", Inspect),
                ])
        },
        "gpg" | "gpg2" | "age" => &const {
            Usage::new("oru", "output recipient local-user passphrase homedir keyserver", &[Read])
                .options(&[("o output", Write)])
        },
        "ssh-keygen" => &const {
            Usage::new("abCEfFImNnOPRstVz", "", &[Text]).options(&[("f", Edit)])
        },
        "ssh-add" => &const { Usage::new("Et", "", &[Inspect]) },
        "sqlite3" | "duckdb" => &const {
            Usage::of(
                Syntax::single_dash("cmd c init separator newline nullvalue vfs"),
                &[Parsed(database), Text],
            )
                .modes(&[("readonly", &[Read, Text])]).options(&[("init", Read)])
        },
        "cc" | "gcc" | "g++" | "clang" | "clang++" | "rustc" => &const {
            Usage::of(Syntax::new("DILlox", "").attached("fgmsUW"), &[]).options(&[("o", Write)])
        },
        "git" => &const { Usage::read_by(git::describe).safe_if(git::only_reads) },
        _ => return None,
    })
}

const GREP: Usage = searcher(
    "ABCdDefm",
    "regexp file after-context before-context context max-count include exclude exclude-dir label \
     binary-files devices directories exclude-from group-separator",
)
.recursive_with("r R recursive dereference-recursive");

const DIFF: Usage = Usage::new(
    "CDFILSUWxX",
    "label exclude exclude-from from-file to-file ignore-matching-lines width",
    &[Read],
)
.options(&[("from-file to-file", Read), ("X exclude-from", Inspect)])
.recursive_with("r recursive");

const PAGER: Syntax = Syntax::new("oOpP", "pattern log-file prompt");
const YQ: Syntax = Syntax::new(
    "Iops",
    "indent output-format input-format split-exp from-file",
);

/// For a pager or an editor, an operand that starts with `+` is a command.
fn paged<'a>(operand: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    if !operand.text.starts_with('+') {
        teller.tell(Read, operand);
    }
}

fn edited<'a>(operand: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    if !operand.text.starts_with('+') {
        teller.tell(Edit, operand);
    }
}

fn database<'a>(operand: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    if operand.text != ":memory:" {
        teller.tell(Edit, operand);
    }
}

fn dd_operand<'a>(operand: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    if let Some(file) = operand.strip_prefix("if=") {
        teller.tell(Read, file);
    } else if let Some(file) = operand.strip_prefix("of=") {
        teller.tell(Write, file);
    }
}

fn only_pages(call: &Call<'_>) -> bool {
    matches!(call.name, "less" | "more")
        && !call.args.iter().any(|arg| arg.text.starts_with('+'))
        && has_only(PAGER, call, "n N R r S F X i")
}

fn is_plain_bat(call: &Call<'_>) -> bool {
    let syntax = Syntax::new("lr", "language line-range style color paging");
    let options = "l r p n A P language line-range style color paging plain number";
    has_only(syntax, call, options) && !call.args.iter().any(|arg| arg.text == "cache")
}

/// `tree` takes the value of each letter in a bundle from the arguments that follow.
fn is_plain_tree(call: &Call<'_>) -> bool {
    !may_gain_options(Syntax::FLAGS, call.args)
        && !(Syntax::FLAGS.flags(call.args)).any(|flag| flag.is("oR", ""))
}

fn yq<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    let edits = has_any(YQ, call.args, "i inplace in-place");
    let is_verb = |arg: &Arg<'_>| matches!(arg.text, "e" | "eval" | "ea" | "eval-all");
    let mut operands = YQ.operands(call.args).skip_while(is_verb).peekable();
    // The expression may be left out.
    let is_file = |arg: &Arg<'_>| {
        let extension = arg.text.rsplit_once('.').unwrap_or_default();
        !extension.0.is_empty() && matches!(extension.1, "yaml" | "yml" | "json" | "toml" | "xml")
    };
    match YQ.value(call.args, "", "from-file") {
        Some(expression) => teller.tell(Read, expression),
        None => drop(operands.next_if(|first| !is_file(first))),
    }
    operands.for_each(|file| teller.tell(if edits { Edit } else { Read }, file));
}

fn is_plain_yq(call: &Call<'_>) -> bool {
    let options = "I o p r e y P M C N indent output-format input-format raw-output";
    has_only(YQ, call, options) && !call.args.iter().any(|arg| arg.text.contains("system"))
}

fn test<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    for pair in call.args.windows(2) {
        if matches!(pair[0].text.as_bytes(), [b'-', letter] if b"bcdefghkLprsSuwx".contains(letter))
        {
            teller.tell(Inspect, pair[1]);
        }
    }
}

/// Bash evaluates the subscript in `-v 'a[…]'`, which may run a command. A value that varies is
/// safe only as one word, and as the operand of an operator that is written out.
fn is_plain_test(call: &Call<'_>) -> bool {
    let is_operator = |at: usize| {
        let is_one = |arg: &Arg<'_>| arg.text.starts_with(['-', '=']) || arg.text == "!=";
        call.args
            .get(at)
            .is_some_and(|arg| is_one(arg) && !arg.varies())
    };
    call.args.iter().enumerate().all(|(at, arg)| {
        !matches!(arg.text, "-v" | "-R")
            && !arg.may_split
            && (!arg.varies() || is_operator(at + 1) || is_operator(at.wrapping_sub(1)))
    })
}
