//! The host in a URL or an address, and the two halves of `host:path`.

/// The host in a URL with or without its scheme, or in `user@host:port`. An IPv6 address loses
/// its brackets. A path and a `file:` URL have no host.
pub fn host_of(text: &str) -> Option<&str> {
    let rest = match split_scheme(text) {
        Some((scheme, _)) if is_local_scheme(scheme) => return None,
        Some((_, rest)) => rest,
        None => text,
    };
    let end = rest.bytes().position(|b| matches!(b, b'/' | b'?' | b'#'));
    let authority = &rest[..end.unwrap_or(rest.len())];
    let address = &authority[authority
        .bytes()
        .rposition(|b| b == b'@')
        .map_or(0, |at| at + 1)..];
    let colon = address.bytes().position(|b| b == b':');
    let host = match address.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next()?,
        None if colon.is_some() && address.parse::<std::net::Ipv6Addr>().is_ok() => address,
        None => address[..colon.unwrap_or(address.len())].trim_end_matches('.'),
    };
    (!host.is_empty() && host != "-").then_some(host)
}

/// The scheme of a URL, and what follows its `://`.
pub fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let in_scheme = |b: &u8| b.is_ascii_alphanumeric() || b"+-.".contains(b);
    let (scheme, rest) = text.split_at(text.bytes().take_while(in_scheme).count());
    Some((scheme, rest.strip_prefix("://")?))
}

fn is_local_scheme(scheme: &str) -> bool {
    scheme.eq_ignore_ascii_case("file") || matches!(scheme, "git+file" | "unix" | "sqlite")
}

/// The host and the path of `[user@]host:path` or of a URL, as `scp`, `rsync` and `git` read them.
pub fn split_remote(text: &str) -> Option<(&str, &str)> {
    if let Some((_, rest)) = split_scheme(text) {
        return Some((
            host_of(text)?,
            &rest[rest.find('/').unwrap_or(rest.len())..],
        ));
    }
    let first = text.split('/').next()?;
    let colon = match first.find("]:") {
        Some(bracket) => bracket + 1,
        None => first.find(':')?,
    };
    // One letter before the colon is a Windows drive.
    let host = host_of(&text[..colon]).filter(|_| colon > 1)?;
    Some((host, text[colon..].trim_start_matches(':')))
}
