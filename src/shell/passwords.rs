//! Passwords that only their place in a command gives away, such as that of `mysql -pWORD`.

use std::ops::Range;

use super::options::Syntax;
use super::syntax::Span;
use super::value::Arg;

const STAND_IN: &str = "[REDACTED_SECRET]";

/// How a program takes a password on its command line.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// The value of one of these letters, or of one of these long options.
    Value(&'static str, &'static str),
    /// The same, before the first operand, which is another command.
    Leading(&'static str),
    /// Joined to the letter, which alone asks for a prompt.
    Attached(&'static str),
    /// What follows the user's name and this separator.
    AfterUser(&'static str, &'static str, char),
    /// `-p` of the `login` subcommand.
    Login,
    /// OpenSSL's `pass:WORD`.
    Source,
}

/// The form that `program` has, beyond the `--password` that any may have.
pub fn form(program: &str) -> Option<Form> {
    Some(match program {
        "mysql" | "mysqladmin" | "mysqlcheck" | "mysqldump" | "mysqlimport" | "mariadb"
        | "mariadb-admin" | "mariadb-dump" | "7z" | "7za" | "rar" | "unrar" => Form::Attached("p"),
        "mongo" | "mongosh" | "mongodump" | "mongoexport" | "mongoimport" | "mongorestore"
        | "cqlsh" | "cypher-shell" => Form::Value("p", ""),
        "zip" | "unzip" | "sqlcmd" | "bcp" | "ipmitool" | "mosquitto_pub" | "mosquitto_sub" => {
            Form::Value("P", "")
        }
        "ldapadd" | "ldapdelete" | "ldapmodify" | "ldapsearch" | "ldapwhoami" => {
            Form::Value("w", "")
        }
        "redis-cli" | "valkey-cli" => Form::Value("a", "pass"),
        "ssh-keygen" => Form::Value("NP", ""),
        "gpg" | "gpg2" => Form::Value("", "passphrase"),
        "wget" => Form::Value("", "ftp-password http-password proxy-password"),
        "sshpass" => Form::Leading("p"),
        "curl" => Form::AfterUser("uU", "user proxy-user", ':'),
        "http" | "https" | "xh" => Form::AfterUser("a", "auth", ':'),
        "smbclient" | "rpcclient" => Form::AfterUser("U", "user", '%'),
        "az" | "cf" | "docker" | "helm" | "nerdctl" | "oc" | "podman" | "skopeo" => Form::Login,
        "openssl" => Form::Source,
        _ => return None,
    })
}

/// Whether `program` hands a command to a container or a host, where the walk does not follow it.
pub fn runs_elsewhere(program: &str) -> bool {
    matches!(
        program,
        "docker" | "docker-compose" | "kubectl" | "nerdctl" | "oc" | "podman" | "ssh" | "sshpass"
    )
}

impl Form {
    /// The one that any program may have.
    pub const COMMON: Self = Self::Value("", "password");

    /// The passwords among a program's arguments. Each is the end of an argument.
    pub fn find<'a>(self, args: &'a [Arg<'a>]) -> Vec<Arg<'a>> {
        match self {
            Self::Value(short, long) => values(Syntax::new(short, long), args, short, long),
            Self::Leading(short) => {
                let syntax = Syntax::new("dfpP", "");
                values(syntax, syntax.split(args).0, short, "")
            }
            Self::Attached(letter) => {
                let value = |arg: &Arg<'a>| arg.strip_prefix("-")?.strip_prefix(letter);
                args.iter().filter_map(value).collect()
            }
            Self::AfterUser(short, long, separator) => {
                let password = |pair: Arg<'a>| match pair.text.split_once(separator)? {
                    // An API key is often given as a user with no password.
                    (_, "") => Some(pair),
                    (user, _) => Some(pair.skip(user.len() + 1)),
                };
                let pairs = Self::Value(short, long).find(args);
                pairs.into_iter().filter_map(password).collect()
            }
            Self::Login => match args.iter().take(3).position(|arg| arg.text == "login") {
                Some(at) => Self::Value("p", "").find(&args[at..]),
                None => Vec::new(),
            },
            Self::Source => args
                .iter()
                .filter_map(|a| a.strip_prefix("pass:"))
                .collect(),
        }
    }
}

fn values<'a>(syntax: Syntax, args: &'a [Arg<'a>], short: &str, long: &str) -> Vec<Arg<'a>> {
    // `--` ends the options of one program, and another may follow it.
    (args.split(|arg| arg.text == "--"))
        .flat_map(|args| syntax.flags(args))
        .filter(|flag| flag.is(short, "") || long.split(' ').any(|name| flag.is_exactly(name)))
        .filter_map(|flag| flag.value)
        .collect()
}

/// `command` with a stand-in for each run of `spans`.
pub fn hide(command: &str, mut spans: Vec<Span>) -> String {
    spans.sort_unstable_by_key(|span| span.start);
    let (mut output, mut copied) = (String::with_capacity(command.len()), 0);
    for span in spans {
        if span.start as usize >= command.len().min(span.end as usize) {
            continue;
        }
        let Range { start, end } = span.within(command);
        if start > copied || output.is_empty() {
            output.push_str(&command[copied..start]);
            output.push_str(STAND_IN);
        }
        copied = copied.max(end);
    }
    output.push_str(&command[copied..]);
    output
}
