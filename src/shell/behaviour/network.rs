//! The programs that contact the hosts in their arguments.

use super::address::split_scheme;
use super::usage::Role::{Host, Inspect, Parsed, Read, Text, Write};
use super::usage::{Teller, Usage};
use super::{http, transfer};
use crate::shell::options::Syntax;
use crate::shell::programs::is_versioned;
use crate::shell::value::{Arg, Call};

#[rustfmt::skip]
pub fn usage(program: &str) -> Option<&'static Usage> {
    Some(match program {
        "curl" => &const { Usage::read_by(http::curl) },
        "wget" => &const { Usage::read_by(http::wget) },
        "http" | "https" | "xh" | "xhs" => &const { Usage::read_by(http::httpie) },
        "nc" | "ncat" | "netcat" | "nc.traditional" | "nc.openbsd" => &const {
            Usage::new(
                "ceGgIiMmOoPpqsTVWwXx",
                "exec sh-exec proxy proxy-type wait output source-port",
                &[Host, Text],
            )
                .modes(&[("l listen U unixsock", &[Text])])
                .options(&[("x proxy", Host), ("o output", Write)])
        },
        "socat" => &const { Usage::new("bLtTW", "", &[Parsed(socat_address)]) },
        "telnet" => &const { Usage::new("belnSX", "", &[Host, Text]) },
        "sftp" => &const {
            Usage::new("BbcDFiJloPRSsX", "", &[Host, Write])
                .options(&[("b", Read), ("i F", Inspect), ("J", Host)])
        },
        "ftp" | "tftp" | "lftp" | "ncftp" => &const {
            Usage::new("cefoPu", "", &[Host, Text]).options(&[("o", Write)])
        },
        "ssh-copy-id" | "mosh" => &const {
            Usage::new("Fiop", "", &[Host, Text]).options(&[("i F", Inspect)])
        },
        "mail" | "mailx" | "mutt" | "sendmail" => &const {
            Usage::new("aAbcfrs", "subject attach", &[Parsed(recipient)])
                .options(&[("a A attach", Read), ("b c", Parsed(recipient))])
        },
        "ssh-keyscan" => &const { Usage::new("fptT", "", &[Host]) },
        "ping" | "ping6" => &const { Usage::new("cFiIlmMpQsStTwW", "", &[Host]) },
        "traceroute" | "traceroute6" | "tracepath" | "mtr" => &const {
            Usage::new("cfimpqsw", "", &[Host, Text])
        },
        "dig" | "drill" => &const {
            Usage::new("bcfkpqtxy", "", &[Parsed(dig_operand)])
                .options(&[("f", Read), ("q x", Host)])
        },
        "host" => &const { Usage::new("cNRtW", "", &[Host]) },
        "nslookup" => &const { Usage::of(Syntax::single_dash(""), &[Host]) },
        "whois" => &const { Usage::new("hp", "host port", &[Host]).options(&[("h host", Host)]) },

        "psql" | "pg_restore" | "pgcli" | "pg_isready" | "createdb" | "dropdb" => &const {
            POSTGRES
                .options(&[
                    ("h host", Host),
                    ("d dbname", Parsed(connection)),
                    ("f file", Read),
                    ("o output", Write),
                ])
        },
        "pg_dump" | "pg_dumpall" => &const {
            POSTGRES
                .options(&[("h host", Host), ("d dbname", Parsed(connection)), ("f file", Write)])
        },
        "mysql" | "mariadb" | "mysqldump" | "mariadb-dump" | "mysqladmin" | "mycli" => &const {
            Usage::of(
                Syntax::new("DehPSu",
                "host user port database execute result-file defaults-file",
            )
                .attached("p"), &[])
                .options(&[("h host", Host), ("result-file", Write), ("defaults-file", Inspect)])
        },
        "redis-cli" | "valkey-cli" => &const {
            Usage::new("ahnpsu", "", &[]).options(&[("h u", Host)])
        },
        "mongo" | "mongosh" | "mongodump" | "mongorestore" | "mongoexport"
        | "mongoimport" => &const {
            Usage::new("cdfhopu", "host uri eval file out", &[Parsed(connection)])
                .options(&[("h host uri", Host), ("file", Read), ("o out", Write)])
        },
        "clickhouse-client" => &const {
            Usage::new("hq", "host query", &[]).options(&[("h host", Host)])
        },

        "aws" | "gsutil" | "gcloud" | "docker" | "podman" | "kubectl" | "oc" => &const {
            Usage::read_by(transfer::describe_client)
        },
        "gh" => &const { Usage::read_by(github) },
        "npm" | "npx" | "pnpm" | "yarn" | "bun" | "uv" | "pipx" | "poetry" | "conda" | "cargo"
        | "gem" | "twine" | "helm"
        | "svn" | "hg" | "aria2c" | "lynx" | "w3m" | "ab" | "wrk" | "websocat" | "wscat"
        | "yt-dlp" => &const {
            Usage::read_by(urls)
        },
        _ if is_versioned(program, "pip") => &const { Usage::read_by(pip) },
        _ => return None,
    })
}

const POSTGRES: Usage = Usage::new(
    "cdfFhLopPTUv",
    "command dbname file host output port username set variable",
    &[Parsed(connection), Text],
);

/// Tells the host of each argument that is a URL, or that ends in one after `=` or `@`.
fn urls<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    for arg in call.args {
        let Some(end) = arg.text.find("://") else {
            continue;
        };
        let start = arg.text[..end].rfind(['=', '@']).map_or(0, |at| at + 1);
        let url = arg.text[start..].trim_start();
        if split_scheme(url).is_some() {
            teller.tell(Host, arg.with_text(url));
        }
    }
}

fn pip<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    const USAGE: Usage = Usage::new("cdrt", "requirement constraint dest target", &[]).options(&[
        ("r c requirement constraint", Parsed(local_file)),
        ("d t dest target", Write),
    ]);
    USAGE.tell(call, teller);
    urls(call, teller);
}

fn local_file<'a>(value: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    if split_scheme(value.text).is_none() {
        teller.tell(Read, value);
    }
}

fn github<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    const GIST: Usage = Usage::new("df", "desc filename", &[Text, Text, Read]);
    const UPLOAD: Usage = Usage::new("R", "repo", &[Text, Text, Text, Read]);
    const OTHER: Usage = Usage::new("F", "body-file notes-file env-file input", &[]).options(&[(
        "F body-file notes-file env-file input",
        Parsed(file_or_field),
    )]);
    let word = |at: usize| call.args.get(at).map_or("", |arg| arg.text);
    let (usage, host) = match (word(0), word(1)) {
        ("" | "alias" | "auth" | "completion" | "config" | "help" | "version", _) => return,
        ("gist", "create") => (GIST, "gist.github.com"),
        ("release", "upload") => (UPLOAD, "github.com"),
        _ => (OTHER, "github.com"),
    };
    usage.tell(call, teller);
    teller.listener.host(host);
}

/// A file, or for `gh api` a field such as `name=text` or `name=@file`.
fn file_or_field<'a>(value: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    match value.text.find('=') {
        Some(at) => teller.tell(Read, value.skip(at).strip_prefix("=@").unwrap_or_default()),
        None => teller.tell(Read, value),
    }
}

fn recipient<'a>(operand: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    if operand.text.contains('@') {
        teller.tell(Host, operand);
    }
}

/// A database's name, a URL, or settings such as `host=db port=5432`.
fn connection<'a>(value: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    if split_scheme(value.text).is_some() {
        teller.tell(Host, value);
    }
    for setting in value.text.split([' ', '?', '&']) {
        if let Some(("host" | "hostaddr", host)) = setting.split_once('=') {
            teller.tell(Host, value.with_text(host));
        }
    }
}

/// `@server`, a name, a record type or a `+setting`.
fn dig_operand<'a>(operand: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    if !operand.text.starts_with('+') && operand.text.contains(['.', '@', '\0']) {
        teller.tell(Host, operand);
    }
}

/// `KIND:what,options`, or a file's path.
fn socat_address<'a>(operand: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    let address = operand.text.split(',').next().unwrap_or_default();
    let (kind, rest) = address.split_once(':').unwrap_or(("", address));
    let family = kind
        .trim_end_matches("-connect")
        .trim_end_matches("-CONNECT");
    let is = |names: &[&str]| {
        let family = family.trim_end_matches(['4', '6']);
        names.iter().any(|name| family.eq_ignore_ascii_case(name))
    };
    if is(&["tcp", "udp", "ssl", "openssl", "socks", "proxy"]) {
        teller.tell(Host, operand.with_text(rest));
    } else if is(&["create", "creat"]) {
        teller.tell(Write, operand.with_text(rest));
    } else if is(&["file", "open", "gopen"]) || (kind.is_empty() && rest.contains('/')) {
        teller.tell(Read, operand.with_text(rest));
    }
}
