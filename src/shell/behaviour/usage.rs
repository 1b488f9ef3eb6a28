//! The form in which the tables say what a program's options and operands mean.

use super::{Access, Listener, host_of};
use crate::shell::effects::Action;
use crate::shell::options::{Item, Syntax};
use crate::shell::path;
use crate::shell::value::{Arg, Call, UNKNOWN};

/// What an operand, or the value of an option, is to a program.
#[derive(Clone, Copy)]
pub enum Role {
    /// Neither a file nor a host.
    Text,
    /// A file whose content may reach the output or a host.
    Read,
    /// A path that is listed or examined, or a file that is only used, such as a key.
    Inspect,
    Write,
    /// A side file that is written, such as a log.
    Log,
    /// A file that is read and then written.
    Edit,
    Delete,
    /// A path that is deleted with no loss.
    Vacate,
    /// A host, or a URL with or without its scheme.
    Host,
    /// The next argument is a second value of the option, and has this role.
    Then(&'static Role),
    /// The text has a syntax of its own, which this function reads.
    Parsed(for<'a> fn(Arg<'a>, &mut Teller<'_, 'a>)),
}

/// When a call that names nothing to write and no host is certain to only read.
#[derive(Clone, Copy)]
enum Safety {
    Never,
    /// Unless it has one of these options.
    Unless(&'static str),
    If(fn(&Call<'_>) -> bool),
}

type Describe = for<'a> fn(&Call<'a>, &mut Teller<'_, 'a>);

/// What a program does with its arguments. Options are named as for [`Syntax::is_among`].
#[derive(Clone, Copy)]
pub struct Usage {
    syntax: Syntax,
    /// The roles of the operands in order. The last one repeats.
    operands: &'static [Role],
    /// Options that give the operands other roles. The first row that applies wins.
    modes: &'static [(&'static str, &'static [Role])],
    options: &'static [(&'static str, Role)],
    /// The options with which it descends into directories.
    recursive_with: &'static str,
    is_recursive: bool,
    /// With no file among its operands, it uses the working directory.
    defaults_to_here: bool,
    safety: Safety,
    /// Reads the arguments, if the fields above cannot express them.
    reader: Option<Describe>,
}

impl Usage {
    /// A program that is never certain to only read.
    pub const fn of(syntax: Syntax, operands: &'static [Role]) -> Self {
        Self {
            syntax,
            operands,
            modes: &[],
            options: &[],
            recursive_with: "",
            is_recursive: false,
            defaults_to_here: false,
            safety: Safety::Never,
            reader: None,
        }
    }

    /// The same, from the letters and the long names of the options that take a value.
    pub const fn new(short: &'static str, long: &'static str, operands: &'static [Role]) -> Self {
        Self::of(Syntax::new(short, long), operands)
    }

    pub const fn read_by(reader: Describe) -> Self {
        Self {
            reader: Some(reader),
            ..Self::of(Syntax::FLAGS, &[])
        }
    }

    pub const fn options(self, options: &'static [(&'static str, Role)]) -> Self {
        Self { options, ..self }
    }

    pub const fn modes(self, modes: &'static [(&'static str, &'static [Role])]) -> Self {
        Self { modes, ..self }
    }

    pub const fn recursive(mut self) -> Self {
        self.is_recursive = true;
        self
    }

    pub const fn recursive_with(mut self, options: &'static str) -> Self {
        self.recursive_with = options;
        self
    }

    pub const fn or_here(mut self) -> Self {
        self.defaults_to_here = true;
        self
    }

    /// The program changes nothing but what its roles say, and runs no other.
    pub const fn safe(self) -> Self {
        self.safe_unless("")
    }

    pub const fn safe_unless(mut self, options: &'static str) -> Self {
        self.safety = Safety::Unless(options);
        self
    }

    /// `test` must also allow for arguments that vary.
    pub const fn safe_if(mut self, test: fn(&Call<'_>) -> bool) -> Self {
        self.safety = Safety::If(test);
        self
    }

    pub fn describe<'a>(&self, call: &Call<'a>, listener: &mut dyn Listener<'a>) {
        self.tell(call, &mut Teller::new(listener));
    }

    pub fn tell<'a>(&self, call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
        if let Some(reader) = self.reader {
            return reader(call, teller);
        }
        if self.operands.is_empty() && self.options.is_empty() {
            return;
        }
        let (mut mode, mut is_recursive) = (self.modes.len(), self.is_recursive);
        if !self.modes.is_empty() || !self.recursive_with.is_empty() {
            for flag in self.syntax.flags(call.args) {
                let applies = |(names, _): &(&str, _)| self.syntax.is_among(&flag, names);
                mode = self.modes[..mode].iter().position(applies).unwrap_or(mode);
                is_recursive |= self.syntax.is_among(&flag, self.recursive_with);
            }
        }
        let roles = self.modes.get(mode).map_or(self.operands, |mode| mode.1);
        let (mut items, mut count) = (self.syntax.read(call.args), 0);
        while let Some(item) = items.next() {
            match item {
                Item::Operand(operand) => {
                    if let Some(&role) = roles.get(count).or(roles.last()) {
                        teller.tree(role, operand, is_recursive);
                    }
                    count += 1;
                }
                Item::Flag(flag) => {
                    let Some(value) = flag.value else { continue };
                    let mut rows = self.options.iter();
                    match rows.find(|(names, _)| self.syntax.is_among(&flag, names)) {
                        Some((_, Role::Then(role))) => {
                            let second = items.rest.split_off_first().copied();
                            teller.tell(**role, second.unwrap_or_default());
                        }
                        Some(&(_, role)) => teller.tell(role, value),
                        None => {}
                    }
                }
            }
        }
        // Without recursion, a program that reads content takes its standard input instead.
        if let Some(&role) = roles.last()
            && self.defaults_to_here
            && count < roles.len()
            && (is_recursive || !matches!(role, Role::Read))
        {
            teller.tree(role, here(call), is_recursive);
        }
    }

    pub fn only_reads(&self, call: &Call<'_>) -> bool {
        let is_fixed = || !may_gain_options(self.syntax, call.args);
        let has_safe_options = match self.safety {
            Safety::Never => false,
            Safety::Unless("") => self.options.iter().all(|row| row.1.is_harmless()) || is_fixed(),
            Safety::Unless(names) => is_fixed() && !has_any(self.syntax, call.args, names),
            Safety::If(test) => test(call),
        };
        // One argument that varies may become several, as in `uniq *.txt`. Some programs also take
        // an option after an operand for their output file, as in `xxd file -p`.
        let is_dashed = |arg: &Arg<'_>| arg.text.len() > 1 && arg.text.starts_with('-');
        let may_shift = !self.operands.iter().all(|role| role.is_harmless())
            && (call.args.iter().any(Arg::varies)
                || self.syntax.split(call.args).1.iter().any(is_dashed));
        let mut changes = Changes(false);
        self.describe(call, &mut changes);
        has_safe_options && !may_shift && !changes.0
    }
}

impl Role {
    fn is_harmless(self) -> bool {
        match self {
            Self::Text | Self::Read | Self::Inspect => true,
            Self::Then(role) => role.is_harmless(),
            _ => false,
        }
    }
}

/// The working directory, as an argument of `call`.
pub fn here<'a>(call: &Call<'a>) -> Arg<'a> {
    call.word.with_text(".")
}

/// Whether `args` have one of the options in `names`.
pub fn has_any(syntax: Syntax, args: &[Arg<'_>], names: &str) -> bool {
    (syntax.flags(args)).any(|flag| syntax.is_among(&flag, names))
}

/// Whether it is certain that `call` has no options but those in `names`.
pub fn has_only(syntax: Syntax, call: &Call<'_>, names: &str) -> bool {
    !may_gain_options(syntax, call.args)
        && (syntax.flags(call.args)).all(|flag| syntax.is_among(&flag, names))
}

/// Whether the shell may turn `arg` into an option that it does not look like.
pub fn may_be_option(arg: &Arg<'_>) -> bool {
    let fixed = arg
        .text
        .split(['*', '?', '[', '('])
        .next()
        .unwrap_or_default();
    let is_operand = fixed.starts_with(|c: char| c.is_alphanumeric() || "./_".contains(c));
    let is_value = fixed.starts_with("--") && fixed.contains('=');
    arg.is_computed || arg.text.contains('\0') || (arg.globs && !is_operand && !is_value)
}

/// Whether one of the arguments before any `--` may turn into an option.
pub fn may_gain_options(syntax: Syntax, args: &[Arg<'_>]) -> bool {
    let (mut items, mut open) = (syntax.read(args), 0);
    while items.next().is_some() && !items.ended {
        open = args.len() - items.rest.len();
    }
    args[..open].iter().any(may_be_option)
}

/// Tells a listener what an argument means, given its role.
pub struct Teller<'l, 'a> {
    pub listener: &'l mut dyn Listener<'a>,
    /// Where relative paths start, after an option such as `git -C`. It is empty before one.
    pub directory: &'a str,
    /// The paths that are being told are indirect, in the sense of [`Access::is_indirect`].
    is_indirect: bool,
}

impl<'l, 'a> Teller<'l, 'a> {
    fn new(listener: &'l mut dyn Listener<'a>) -> Self {
        Self {
            listener,
            directory: "",
            is_indirect: false,
        }
    }

    pub fn tell(&mut self, role: Role, arg: Arg<'a>) {
        self.tree(role, arg, false);
    }

    pub fn indirect(&mut self, role: Role, arg: Arg<'a>) {
        self.is_indirect = true;
        self.tell(role, arg);
        self.is_indirect = false;
    }

    /// Like [`Self::tell`], and says whether everything under a directory is meant too.
    pub fn tree(&mut self, role: Role, arg: Arg<'a>, is_recursive: bool) {
        let action = match role {
            Role::Text | Role::Then(_) => return,
            Role::Host => return self.address(arg),
            Role::Parsed(parse) => return parse(arg, self),
            Role::Edit => {
                self.tree(Role::Read, arg, is_recursive);
                Action::Write
            }
            Role::Read | Role::Inspect => Action::Read,
            Role::Write | Role::Log => Action::Write,
            Role::Delete | Role::Vacate => Action::Delete,
        };
        if !arg.text.is_empty() && (arg.text != "-" || action == Action::Delete) {
            self.listener.file(Access {
                is_recursive,
                keeps_content: matches!(role, Role::Inspect),
                is_indirect: self.is_indirect || matches!(role, Role::Log),
                is_recoverable: matches!(role, Role::Vacate),
                ..Access::new(action, self.located(arg))
            });
        }
    }

    fn address(&mut self, address: Arg<'a>) {
        let is_file = (address.text.get(..6)).is_some_and(|s| s.eq_ignore_ascii_case("file:/"));
        if is_file {
            let rest = address.skip("file:".len());
            let rest = rest.strip_prefix("//localhost").unwrap_or(rest);
            let path = rest.text.split(['?', '#']).next().unwrap_or_default();
            self.tell(Role::Read, rest.with_text(path));
        } else if let Some(host) = host_of(address.text) {
            self.listener.host(host);
        }
    }

    /// Makes later relative paths start in `directory`.
    pub fn enter(&mut self, directory: Arg<'a>) {
        if directory.text.is_empty() {
            return;
        }
        let text = self.located(directory).text;
        let is_short = text.len() <= path::MAX_DIRECTORY;
        self.directory = if is_short { text } else { UNKNOWN };
    }

    /// `path` as seen from the working directory of the call.
    pub fn located(&self, path: Arg<'a>) -> Arg<'a> {
        let directory = self.directory;
        if directory.is_empty() || path.text.is_empty() || path.text.starts_with(['/', '\0']) {
            return path;
        }
        path.with_text(self.listener.concat(&[directory, "/", path.text]))
    }
}

/// Notes whether a call writes, deletes or contacts anything.
struct Changes(bool);

impl<'a> Listener<'a> for Changes {
    fn file(&mut self, access: Access<'a>) {
        self.0 |= access.action != Action::Read && !path::is_stream(access.path.text);
    }

    fn host(&mut self, _: &'a str) {
        self.0 = true;
    }

    fn concat(&self, _: &[&'a str]) -> &'a str {
        UNKNOWN
    }

    fn is_directory(&self, _: Arg<'a>) -> bool {
        false
    }
}
