//! What shells, interpreters, downloaders and decoders make of their arguments.

use super::behaviour::{CURL, WGET};
use super::inline::Language;
use super::options::{Item, Syntax};
use super::path;
use super::value::{Arg, Call};

/// Where a shell or an interpreter gets its program.
pub enum Program<'a> {
    Stdin,
    Code(Arg<'a>),
    Script(Arg<'a>),
    /// `python -m`: the module, and its arguments.
    Module(&'a str, &'a [Arg<'a>]),
    /// It only checks syntax or prints its version.
    Nothing,
}

impl<'a> Program<'a> {
    pub fn from_script(script: Option<&Arg<'a>>) -> Self {
        match script {
            Some(script) if !path::is_stdin(script.text) => Self::Script(*script),
            _ => Self::Stdin,
        }
    }

    /// The script or the module that `interpreter` runs, as if it were called directly.
    pub fn as_call(&self, interpreter: &Call<'a>) -> Option<Call<'a>> {
        let (word, args) = match *self {
            Self::Module(module, args) => (interpreter.word.with_text(module), args),
            Self::Script(script) => (script, arguments_after(interpreter, &script)?),
            _ => return None,
        };
        Some(Call {
            word,
            name: path::basename(word.text),
            args,
            span: interpreter.span,
        })
    }
}

/// The arguments of `call` that follow `arg`, if that is a whole one of them.
pub fn arguments_after<'a>(call: &Call<'a>, arg: &Arg<'a>) -> Option<&'a [Arg<'a>]> {
    let at = (call.args.iter()).position(|other| std::ptr::eq(other.text, arg.text))?;
    Some(&call.args[at + 1..])
}

/// Whether `name` is `program`, with or without a version such as `3.12`.
pub fn is_versioned(name: &str, program: &str) -> bool {
    name.strip_prefix(program)
        .is_some_and(|version| version.bytes().all(|b| b.is_ascii_digit() || b == b'.'))
}

#[inline(always)]
pub fn shell<'a>(call: &Call<'a>) -> Option<Program<'a>> {
    if !matches!(call.name, "sh" | "bash" | "dash" | "zsh" | "ksh" | "ash") {
        return None;
    }
    Some(program_of_shell(call))
}

#[inline(never)]
fn program_of_shell<'a>(call: &Call<'a>) -> Program<'a> {
    // Unlike getopt, a shell takes `+x`, and finds the value of `-o` in the next argument.
    let (mut rest, mut code, mut stdin, mut dry) = (call.args, false, false, false);
    while let Some((arg, after)) = rest.split_first() {
        let (sign, letters) = match arg.text.as_bytes() {
            [sign @ (b'-' | b'+'), letters @ ..] if !letters.is_empty() => (*sign, letters),
            _ => break,
        };
        rest = after;
        match letters {
            b"-" => break,
            b"-rcfile" | b"-init-file" => rest = rest.get(1..).unwrap_or_default(),
            b"-help" | b"-version" => return Program::Nothing,
            [b'-', ..] => {}
            _ => {
                for letter in letters.iter().take_while(|b| b.is_ascii_alphabetic()) {
                    match letter {
                        b'c' => code = true,
                        b's' => stdin = true,
                        b'n' => dry = sign == b'-',
                        b'o' | b'O'
                            if rest.split_off_first().is_some_and(|o| o.text == "noexec") =>
                        {
                            dry = sign == b'-';
                        }
                        _ => {}
                    }
                }
            }
        }
    }
    match rest.first() {
        _ if dry => Program::Nothing,
        Some(text) if code => Program::Code(*text),
        None if code => Program::Nothing,
        _ if stdin => Program::Stdin,
        script => Program::from_script(script),
    }
}

/// An interpreter's options: those with values, those whose value is code or a script, and
/// those with which it runs nothing.
struct Interpreter {
    syntax: Syntax,
    code: &'static str,
    script: &'static str,
    inert: &'static str,
}

const PYTHON: Interpreter = Interpreter {
    syntax: Syntax::new("cmWX", "check-hash-based-pycs"),
    code: "c",
    script: "",
    inert: "Vh",
};
const PERL: Interpreter = Interpreter {
    syntax: Syntax::new("eEI", "").attached("CdDFimMxV"),
    code: "eE",
    script: "",
    inert: "cvVh",
};
const RUBY: Interpreter = Interpreter {
    syntax: Syntax::new("eCEIr", "encoding").attached("FiKWx"),
    code: "e",
    script: "",
    inert: "ch",
};
const NODE: Interpreter = Interpreter {
    syntax: Syntax::new(
        "erC",
        "eval require import loader input-type conditions env-file",
    ),
    code: "e",
    script: "",
    inert: "cvh",
};
const PHP: Interpreter = Interpreter {
    syntax: Syntax::new("rBREfFcdStz", ""),
    code: "rBRE",
    script: "fF",
    inert: "lvhimsSw",
};

#[inline(always)]
pub fn interpreter<'a>(call: &Call<'a>) -> Option<(Program<'a>, Language)> {
    let version = call
        .name
        .bytes()
        .rev()
        .take_while(|&b| b.is_ascii_digit() || b == b'.');
    let name = &call.name[..call.name.len() - version.count()];
    let (interpreter, language) = match name {
        "python" => (&PYTHON, Language::Python),
        "perl" => (&PERL, Language::Scripting),
        "ruby" => (&RUBY, Language::Scripting),
        "node" | "nodejs" => (&NODE, Language::JavaScript),
        "php" => (&PHP, Language::Scripting),
        _ => return None,
    };
    Some((program_of(call, name, interpreter), language))
}

#[inline(never)]
fn program_of<'a>(call: &Call<'a>, language: &str, interpreter: &Interpreter) -> Program<'a> {
    let (mut options, mut prints) = (interpreter.syntax.read(call.args), false);
    while let Some(item) = options.next() {
        let flag = match item {
            Item::Flag(flag) => flag,
            Item::Operand(operand) if prints => return Program::Code(operand),
            // For PHP, what follows `--` is for the script, and never is the script.
            Item::Operand(_) if language == "php" && options.ended => break,
            Item::Operand(operand) => return Program::from_script(Some(&operand)),
        };
        let is_print = language.starts_with("node") && flag.is("p", "print");
        prints |= is_print;
        return match flag.value {
            Some(code) if is_print || flag.is(interpreter.code, "eval") => Program::Code(code),
            Some(script) if flag.is(interpreter.script, "") => Program::from_script(Some(&script)),
            Some(module) if language == "python" && flag.is("m", "") => {
                Program::Module(module.text, options.rest)
            }
            _ if flag.is(interpreter.inert, "version") || flag.is("", "check") => Program::Nothing,
            _ => continue,
        };
    }
    Program::Stdin
}

pub fn is_fetch(call: &Call<'_>) -> bool {
    matches!(call.name, "curl" | "wget")
}

/// The files that a downloader is told to write.
pub fn fetched_files<'a>(call: &Call<'a>) -> impl Iterator<Item = Arg<'a>> + use<'a> {
    let (syntax, short, long) = match call.name {
        "curl" => (CURL, "o", "output"),
        _ => (WGET, "O", "output-document"),
    };
    syntax
        .flags(call.args)
        .filter(move |flag| flag.is(short, long))
        .filter_map(|flag| flag.value)
        .filter(|file| !matches!(file.text, "-" | "/dev/stdout" | "/dev/fd/1"))
}

pub fn is_decode(call: &Call<'_>) -> bool {
    let mut words = call.args.iter().map(|arg| arg.text);
    match call.name {
        "base64" | "base32" => Syntax::new("w", "wrap").has(call.args, "dD", "decode"),
        "xxd" => words.any(|word| word.starts_with("-r") || word == "-pr"),
        "openssl" => matches!(words.next(), Some("enc" | "base64")) && words.any(|w| w == "-d"),
        _ => false,
    }
}
