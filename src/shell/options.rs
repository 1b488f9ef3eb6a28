//! Reads arguments as `getopt_long` does: flags bundled, split, long, or after the operands.

use super::value::Arg;

/// Which of a program's options take a value.
#[derive(Clone, Copy)]
pub struct Syntax {
    short: &'static str,
    long: &'static str,
    attached: &'static str,
    switches: &'static str,
    is_single_dash: bool,
}

impl Syntax {
    /// No option takes a value.
    pub const FLAGS: Self = Self::new("", "");

    /// Takes the letters, and the long names with spaces between.
    pub const fn new(short: &'static str, long: &'static str) -> Self {
        Self {
            short,
            long,
            attached: "",
            switches: "",
            is_single_dash: false,
        }
    }

    /// Adds letters whose value is optional, and so never the next argument.
    pub const fn attached(self, attached: &'static str) -> Self {
        Self { attached, ..self }
    }

    /// Adds long options that take no value, although they look like an abbreviation of one that
    /// does, as curl's `--head` does beside `--header`.
    pub const fn switches(self, switches: &'static str) -> Self {
        Self { switches, ..self }
    }

    /// For a program such as `openssl`, whose options are whole words after one dash or two.
    pub const fn single_dash(long: &'static str) -> Self {
        Self {
            is_single_dash: true,
            ..Self::new("", long)
        }
    }

    /// Whether `flag` is one of `names`, which are letters and long names with spaces between.
    pub fn is_among(&self, flag: &Flag<'_>, names: &str) -> bool {
        let given = flag.name.as_bytes();
        if names.is_empty() {
            return false;
        }
        if let (&[letter], false) = (given, flag.is_long) {
            return words(names).any(|name| matches!(name, &[only] if only == letter));
        }
        let may_abbreviate = || !given.is_empty() && !self.is_in_full(given);
        words(names).any(|name| match name.strip_prefix(given) {
            Some([]) => true,
            Some(_) => may_abbreviate(),
            None => false,
        })
    }

    fn is_in_full(&self, given: &[u8]) -> bool {
        self.is_single_dash || (words(self.long).chain(words(self.switches))).any(|w| w == given)
    }

    pub fn read<'a>(self, args: &'a [Arg<'a>]) -> Options<'a> {
        Options {
            syntax: self,
            rest: args,
            bundle: Arg::default(),
            ended: false,
        }
    }

    pub fn operands<'a>(self, args: &'a [Arg<'a>]) -> impl Iterator<Item = Arg<'a>> {
        self.read(args).filter_map(|item| match item {
            Item::Operand(operand) => Some(operand),
            Item::Flag(_) => None,
        })
    }

    pub fn flags<'a>(self, args: &'a [Arg<'a>]) -> impl Iterator<Item = Flag<'a>> {
        self.read(args).filter_map(|item| match item {
            Item::Flag(flag) => Some(flag),
            Item::Operand(_) => None,
        })
    }

    /// Whether any argument is one of the letters in `short`, or `--long`.
    pub fn has(self, args: &[Arg<'_>], short: &str, long: &str) -> bool {
        self.flags(args).any(|flag| flag.is(short, long))
    }

    /// The value last given to an option.
    pub fn value<'a>(self, args: &'a [Arg<'a>], short: &str, long: &str) -> Option<Arg<'a>> {
        let given = self.flags(args).filter(|flag| flag.is(short, long));
        given.last()?.value
    }

    /// Splits off the options that precede the first operand.
    pub fn split<'a>(self, args: &'a [Arg<'a>]) -> (&'a [Arg<'a>], &'a [Arg<'a>]) {
        let mut options = self.read(args);
        let found = options.any(|item| matches!(item, Item::Operand(_)));
        args.split_at(args.len() - options.rest.len() - usize::from(found))
    }

    /// The first operand, and the arguments after it.
    pub fn subcommand<'a>(self, args: &'a [Arg<'a>]) -> Option<(&'a str, &'a [Arg<'a>])> {
        let (first, rest) = self.split(args).1.split_first()?;
        Some((first.text, rest))
    }
}

pub enum Item<'a> {
    Flag(Flag<'a>),
    Operand(Arg<'a>),
}

pub struct Flag<'a> {
    name: &'a str,
    is_long: bool,
    pub value: Option<Arg<'a>>,
}

impl Flag<'_> {
    /// Whether this is one of the letters in `short`, or `--long` or an abbreviation of it.
    pub fn is(&self, short: &str, long: &str) -> bool {
        if self.is_long {
            !self.name.is_empty() && long.starts_with(self.name)
        } else {
            has_letter(short, self.name.as_bytes()[0])
        }
    }

    /// Whether this is `--long`, in full.
    pub fn is_exactly(&self, long: &str) -> bool {
        self.is_long && self.name == long
    }
}

fn words(list: &str) -> impl Iterator<Item = &[u8]> {
    list.as_bytes().split(|&b| b == b' ')
}

fn has_letter(letters: &str, letter: u8) -> bool {
    letters.bytes().any(|b| b == letter)
}

pub struct Options<'a> {
    syntax: Syntax,
    /// The arguments not yet read.
    pub rest: &'a [Arg<'a>],
    bundle: Arg<'a>,
    /// `--` has been read.
    pub ended: bool,
}

impl<'a> Options<'a> {
    fn next_argument(&mut self) -> Option<Arg<'a>> {
        self.rest.split_off_first().copied()
    }

    fn short(&mut self, letter: u8) -> Flag<'a> {
        let name = &self.bundle.text[..1];
        self.bundle = self.bundle.skip(1);
        let required = has_letter(self.syntax.short, letter);
        let value = if self.bundle.text.is_empty() {
            required.then(|| self.next_argument()).flatten()
        } else {
            (required || has_letter(self.syntax.attached, letter))
                .then(|| std::mem::take(&mut self.bundle))
        };
        Flag {
            name,
            is_long: false,
            value,
        }
    }

    fn long(&mut self, option: Arg<'a>) -> Flag<'a> {
        let mut valued = words(self.syntax.long);
        // What looks like an abbreviation may be a flag of its own, such as curl's `--head`,
        // so it swallows no option.
        let may_abbreviate = self
            .rest
            .first()
            .is_some_and(|next| !next.text.starts_with('-'));
        let given = option.text.as_bytes();
        let syntax = self.syntax;
        let takes_value = |name: &[u8]| {
            name == given
                || (may_abbreviate && name.starts_with(given) && !syntax.is_in_full(given))
        };
        let (name, value) = match option.text.split_once('=') {
            Some((name, _)) => (name, Some(option.skip(name.len() + 1))),
            None if valued.any(takes_value) => (option.text, self.next_argument()),
            None => (option.text, None),
        };
        Flag {
            name,
            is_long: true,
            value,
        }
    }
}

impl<'a> Iterator for Options<'a> {
    type Item = Item<'a>;

    #[inline]
    fn next(&mut self) -> Option<Item<'a>> {
        loop {
            // The letters stop at an unknown value.
            if let Some(letter) = self.bundle.text.bytes().next().filter(u8::is_ascii_graphic) {
                return Some(Item::Flag(self.short(letter)));
            }
            let arg = self.next_argument()?;
            match arg.text.as_bytes() {
                _ if self.ended => return Some(Item::Operand(arg)),
                b"--" => self.ended = true,
                [b'-', b'-', ..] => return Some(Item::Flag(self.long(arg.skip(2)))),
                [b'-', _, ..] if self.syntax.is_single_dash => {
                    return Some(Item::Flag(self.long(arg.skip(1))));
                }
                [b'-', _, ..] => self.bundle = arg.skip(1),
                _ => return Some(Item::Operand(arg)),
            }
        }
    }
}
