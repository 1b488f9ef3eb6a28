//! How a program that a rule file describes reads its arguments.
//!
//! Most of these programs do not use `getopt_long`, which `options::Syntax` follows. They take no
//! abbreviations, and some write a long option with one dash.

use rustc_hash::FxHashMap;
use serde::Deserialize;

use crate::shell::value::Arg;

/// A `[programs.NAME]` table.
#[derive(Default, Deserialize)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a table of a program's keys"
)]
pub struct Description {
    aliases: Vec<String>,
    options: String,
    global_options: String,
    dry_run: String,
    single_dash: bool,
    ignore_case: bool,
}

/// Where an option finds its value.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Takes {
    /// In the same argument, or else in the next.
    Value,
    /// Only in the same argument, as in `mysql -pWORD`.
    AttachedValue,
}

/// Options by their names without dashes.
type OptionTable = FxHashMap<Box<str>, Takes>;

#[derive(Debug)]
pub struct Program {
    /// Each is a program, or a program and a subcommand with a space between.
    pub names: Vec<String>,
    pub ignores_case: bool,
    options: OptionTable,
    global_options: OptionTable,
    dry_run: OptionTable,
    single_dash: bool,
}

/// An option that a call gives.
pub struct Given<'a> {
    /// It has no dashes, so that of `--` is empty.
    pub name: &'a str,
    pub value: Option<&'a str>,
}

impl Given<'_> {
    /// Whether it is anything but a switch that is turned off, such as `--dry-run=none`.
    pub fn is_on(&self) -> bool {
        !matches!(self.value, Some("false" | "False" | "none" | "0"))
    }
}

#[derive(Default)]
pub struct Arguments<'a> {
    pub operands: Vec<&'a str>,
    pub options: Vec<Given<'a>>,
}

impl Program {
    pub fn new(name: &str, description: Description) -> Result<Self, String> {
        let mut names = description.aliases;
        names.insert(0, name.into());
        for name in &names {
            let is_word = |word: &str| {
                !word.is_empty() && !word.starts_with(['-', '!', '<', '{']) && word != "..."
            };
            let has_mark = name.contains(['/', '*', '?', '|']);
            if has_mark || !name.split(' ').all(is_word) || name.split(' ').count() > 2 {
                return Err(format!(
                    "{name:?} must be a program's name, with no directory and no wildcard"
                ));
            }
        }
        let table = |key: &str, listed: &str| {
            let entry = |option: &str| {
                let name = option.trim_start_matches('-');
                let (name, takes) = match name.strip_suffix('=') {
                    Some(name) => (name, Takes::AttachedValue),
                    None => (name, Takes::Value),
                };
                if !option.starts_with('-')
                    || name.is_empty()
                    || name.contains([',', '|', '=', '*'])
                {
                    return Err(format!(
                        "`{key}` has {option:?}; list options with spaces between, as in \"-n --name\""
                    ));
                }
                check_dashes(option.trim_end_matches('='), description.single_dash)
                    .map_err(|problem| format!("`{key}`: {problem}"))?;
                Ok((name.into(), takes))
            };
            let entries = listed.split_whitespace().map(entry);
            entries.collect::<Result<OptionTable, String>>()
        };
        Ok(Self {
            names,
            ignores_case: description.ignore_case,
            options: table("options", &description.options)?,
            global_options: table("global_options", &description.global_options)?,
            dry_run: table("dry_run", &description.dry_run)?,
            single_dash: description.single_dash,
        })
    }

    /// Refuses an option that this program would read as several.
    pub fn check_option(&self, option: &str) -> Result<(), String> {
        check_dashes(option, self.single_dash)
    }

    /// Splits `args`. If there is a `subcommand`, it must be the first operand, and is left out.
    pub fn read<'a>(
        &self,
        mut args: &[Arg<'a>],
        mut subcommand: Option<&str>,
    ) -> Option<Arguments<'a>> {
        let (mut read, mut has_ended) = (Arguments::default(), false);
        while let Some(arg) = args.split_off_first() {
            let text = arg.text;
            if has_ended || text.len() < 2 || !text.starts_with('-') {
                match subcommand.take() {
                    Some(wanted) if wanted != text => return None,
                    Some(_) => {}
                    None => read.operands.push(text),
                }
            } else if text == "--" {
                // Before any operand, it is that of a runner: `minikube kubectl -- delete -f x`.
                has_ended = !read.operands.is_empty();
                if has_ended && !args.is_empty() {
                    let (name, value) = ("", None);
                    read.options.push(Given { name, value });
                }
            } else if text == "-h" && args.is_empty() {
                // With nothing after it, it cannot be the option that names a host.
                let (name, value) = ("help", None);
                read.options.push(Given { name, value });
            } else {
                self.read_options(text, &mut args, &mut read);
            }
        }
        subcommand.is_none().then_some(read)
    }

    /// Reads one long option or one bundle of letters, and any value that it takes from `rest`.
    fn read_options<'a>(&self, text: &'a str, rest: &mut &[Arg<'a>], read: &mut Arguments<'a>) {
        let is_long = self.single_dash || text.starts_with("--");
        let mut unread = text.trim_start_matches('-');
        while let Some(letter) = unread.chars().next() {
            let length = match is_long {
                true => unread.find('=').unwrap_or(unread.len()),
                false => letter.len_utf8(),
            };
            let (name, after) = unread.split_at(length);
            let global = (self.global_options.get(name)).filter(|_| read.operands.is_empty());
            let takes = global.or_else(|| self.options.get(name));
            let value = match (after.strip_prefix('='), takes) {
                (Some(value), _) => Some(value),
                (None, Some(Takes::Value)) if after.is_empty() => {
                    rest.split_off_first().map(|next| next.text)
                }
                (None, Some(_)) => Some(after),
                (None, None) => None,
            };
            if global.is_none() && !name.is_empty() {
                read.options.push(Given { name, value });
            }
            unread = if value.is_some() { "" } else { after };
        }
    }

    /// Whether the call only asks for help, or is a dry run.
    pub fn only_shows(&self, arguments: &Arguments<'_>) -> bool {
        let mut options = arguments.options.iter();
        let dry_run = (options.clone()).rfind(|option| self.dry_run.contains_key(option.name));
        arguments.operands.first() == Some(&"help")
            || options.any(|option| option.name == "help")
            || dry_run.is_some_and(Given::is_on)
    }
}

fn check_dashes(option: &str, single_dash: bool) -> Result<(), String> {
    if single_dash || option.starts_with("--") || option.chars().count() == 2 {
        return Ok(());
    }
    Err(format!(
        "{option:?} would be read as a bundle of letters; write each letter apart, or set \
         `single_dash = true` for the program"
    ))
}
