//! `curl`, `wget` and HTTPie: their URLs, the files that they send, and the files that they save.

use super::address::split_scheme;
use super::usage::Role::{Host, Inspect, Log, Parsed, Read, Write};
use super::usage::{Teller, Usage, has_any};
use crate::shell::options::Syntax;
use crate::shell::path;
use crate::shell::value::{Arg, Call};

pub const CURL: Syntax = Syntax::new(
    "AbcCdDeEFHKmoPQrtTuUwxXyYz",
    "output data data-raw data-binary data-urlencode data-ascii header user user-agent write-out \
     request url json form form-string upload-file output-dir max-time connect-timeout retry \
     retry-delay retry-max-time referer cookie cookie-jar dump-header config cert key cacert \
     capath cert-type key-type pubkey netrc-file proxy preproxy proxy-user proxy-header noproxy \
     socks4 socks4a socks5 socks5-hostname resolve connect-to doh-url range continue-at limit-rate \
     max-redirs max-filesize oauth2-bearer aws-sigv4 unix-socket interface trace trace-ascii \
     stderr url-query variable proto proto-redir ciphers tls-max time-cond speed-limit speed-time \
     keepalive-time mail-from mail-rcpt quote etag-save etag-compare request-target pass",
)
.switches("head netrc");

pub const WGET: Syntax = Syntax::new(
    "aABDeiIlnoOPQRtTUwX",
    "output-document header post-data post-file body-data body-file method output-file \
     append-output input-file directory-prefix user password http-user http-password user-agent \
     referer tries timeout wait waitretry level accept reject domains limit-rate execute progress \
     load-cookies save-cookies certificate private-key ca-certificate cut-dirs",
);

pub fn curl<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    const USAGE: Usage = Usage::of(CURL, &[Host]).options(&[
        (
            "d H w data data-binary data-ascii json header write-out",
            Parsed(file_after_at),
        ),
        ("data-urlencode url-query variable", Parsed(named_file)),
        ("F form", Parsed(form_file)),
        ("T upload-file", Read),
        ("b cookie", Parsed(cookies)),
        (
            "url x proxy preproxy socks4 socks4a socks5 socks5-hostname doh-url",
            Host,
        ),
        ("resolve connect-to", Parsed(substitute_host)),
        ("E K cert key cacert config netrc-file", Inspect),
        (
            "c D cookie-jar dump-header trace trace-ascii stderr etag-save",
            Log,
        ),
    ]);
    USAGE.tell(call, teller);
    let (mut keeps_names, mut saves) = (false, false);
    for flag in CURL.flags(call.args) {
        keeps_names |= flag.is("O", "remote-name-all");
        saves |= flag.is("o", "output");
        if let Some(directory) = flag.value.filter(|_| flag.is_exactly("output-dir")) {
            teller.enter(directory);
        }
    }
    if !saves && !keeps_names {
        return;
    }
    for flag in CURL.flags(call.args).filter(|flag| flag.is("o", "output")) {
        let file = flag.value.unwrap_or_default();
        let is_direct = teller.directory.is_empty() || file.text.starts_with('/');
        teller.tell(if is_direct { Write } else { Log }, file);
    }
    if keeps_names {
        (CURL.operands(call.args)).for_each(|url| save_under_its_name(url, teller));
    }
}

pub fn wget<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    const USAGE: Usage = Usage::of(WGET, &[Host]).options(&[
        ("O output-document", Write),
        ("i post-file body-file input-file", Read),
        (
            "certificate private-key ca-certificate load-cookies",
            Inspect,
        ),
        ("o a output-file append-output save-cookies", Log),
        ("e execute", Parsed(proxy_setting)),
    ]);
    USAGE.tell(call, teller);
    if !has_any(WGET, call.args, "O output-document spider") {
        teller.enter(
            WGET.value(call.args, "P", "directory-prefix")
                .unwrap_or_default(),
        );
        (WGET.operands(call.args)).for_each(|url| save_under_its_name(url, teller));
    }
}

pub fn httpie<'a>(call: &Call<'a>, teller: &mut Teller<'_, 'a>) {
    const SYNTAX: Syntax = Syntax::new(
        "aAops",
        "auth auth-type output print style pretty session verify cert cert-key proxy timeout raw",
    );
    const USAGE: Usage = Usage::of(SYNTAX, &[]).options(&[
        ("o output", Write),
        ("cert cert-key", Inspect),
        ("proxy", Parsed(proxy_for_protocol)),
    ]);
    USAGE.tell(call, teller);
    let mut operands = SYNTAX.operands(call.args).peekable();
    let has_several = SYNTAX.operands(call.args).nth(1).is_some();
    operands.next_if(|method| {
        has_several
            && method.text != "localhost"
            && method.text.bytes().all(|b| b.is_ascii_alphabetic())
    });
    match operands.next() {
        Some(url) if url.text.starts_with(':') && !url.text.starts_with("://") => {
            teller.listener.host("localhost");
        }
        url => teller.tell(Host, url.unwrap_or_default()),
    }
    for item in operands {
        // `name@file`, `name=@file` and `name:=@file` send a file, and `name=a@b` does not.
        if let Some((name, file)) = item.text.split_once('@')
            && !name.trim_end_matches(['=', ':']).contains(['=', ':'])
        {
            send(
                item.with_text(file.split(';').next().unwrap_or(file)),
                teller,
            );
        }
    }
}

fn save_under_its_name<'a>(url: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    let rest = split_scheme(url.text).map_or(url.text, |(_, rest)| rest);
    let rest = rest.split(['?', '#']).next().unwrap_or(rest);
    let name = match path::basename(rest) {
        name if name.contains('\0') => teller.listener.concat(&["./", name]),
        name if name.is_empty() || name.len() == rest.len() => "index.html",
        name => name,
    };
    teller.tell(
        Log,
        Arg {
            globs: false,
            ..url.with_text(name)
        },
    );
}

/// The shell does not expand a `~` after `@`, but whoever wrote one meant the home directory.
fn send<'a>(file: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    match file.text.strip_prefix("~/") {
        Some(rest) => {
            let text = teller.listener.concat(&[path::HOME, "/", rest]);
            teller.tell(Read, file.with_text(text));
        }
        None => teller.tell(Read, file),
    }
}

/// `@file`.
fn file_after_at<'a>(value: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    send(value.strip_prefix("@").unwrap_or_default(), teller);
}

/// `@file` or `name@file`, but not `name=text`.
fn named_file<'a>(value: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    if let Some(at) = value.text.find(['@', '=']) {
        file_after_at(value.skip(at), teller);
    }
}

/// `name=@file` or `name=<file`, perhaps with `;type=…` after it.
fn form_file<'a>(value: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    let content = value.text.split_once('=').unwrap_or_default().1;
    let files = content.strip_prefix(['@', '<']).unwrap_or_default();
    for file in files.split(';').next().unwrap_or(files).split(',') {
        send(value.with_text(file.trim_matches('"')), teller);
    }
}

fn cookies<'a>(value: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    if !value.text.contains('=') {
        teller.tell(Inspect, value);
    }
}

/// `host:port:other`, with which the request goes to `other`.
fn substitute_host<'a>(value: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    teller.tell(
        Host,
        value.with_text(value.text.splitn(3, ':').nth(2).unwrap_or_default()),
    );
}

/// `https_proxy=URL`.
fn proxy_setting<'a>(value: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    if let Some(("http_proxy" | "https_proxy" | "ftp_proxy", url)) = value.text.split_once('=') {
        teller.tell(Host, value.with_text(url));
    }
}

/// `protocol:URL`.
fn proxy_for_protocol<'a>(value: Arg<'a>, teller: &mut Teller<'_, 'a>) {
    teller.tell(
        Host,
        value.with_text(value.text.split_once(':').unwrap_or_default().1),
    );
}
