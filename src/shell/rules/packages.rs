//! `package-install`: installing outside a project's own dependency tree.

use super::Rule;
use crate::shell::judge::Judge;
use crate::shell::options::Syntax;
use crate::shell::programs::is_versioned;
use crate::shell::syntax::Span;
use crate::shell::value::{Arg, Call};

const PIP: Syntax = Syntax::new(
    "i",
    "python proxy log retries timeout cert client-cert cache-dir trusted-host index-url \
     exists-action use-feature use-deprecated",
);
const UV: Syntax = Syntax::new("p", "directory project cache-dir config-file color python");
const APT: Syntax = Syntax::new("acot", "option config-file target-release");
const DNF: Syntax = Syntax::new(
    "cdex",
    "config enablerepo disablerepo repo exclude installroot releasever setopt",
);
const APK: Syntax = Syntax::new("pX", "root repository arch cache-dir");
const CARGO: Syntax = Syntax::new("CZ", "color config");
const NPM: Syntax = Syntax::new(
    "Cw",
    "prefix registry location loglevel workspace dir filter",
);

pub fn check(judge: &mut Judge<'_>, call: &Call<'_>) {
    if installs(call.name, call.args) {
        judge.report(Rule::PackageInstall, call.span);
    }
}

/// Judges `python -m module`.
pub fn check_module(judge: &mut Judge<'_>, module: &str, args: &[Arg<'_>], span: Span) {
    if matches!(module, "pip" | "pipx" | "uv") && installs(module, args) {
        judge.report(Rule::PackageInstall, span);
    }
}

#[inline(always)]
fn installs<'a>(name: &str, mut args: &'a [Arg<'a>]) -> bool {
    let (syntax, verb) = match name {
        "pipx" | "conda" | "brew" | "gem" => (Syntax::FLAGS, "install"),
        "apt" | "apt-get" => (APT, "install"),
        "dnf" | "yum" => (DNF, "install"),
        "cargo" | "go" => (CARGO, "install"),
        "apk" => (APK, "add"),
        "uv" => {
            let Some(("pip", rest)) = UV.subcommand(args) else {
                return false;
            };
            args = rest;
            (PIP, "install")
        }
        "npm" | "pnpm" => {
            let location = NPM.value(args, "", "location");
            return matches!(NPM.subcommand(args), Some(("install" | "i" | "add", _)))
                && (location.is_some_and(|place| place.text == "global")
                    || NPM.flags(args).any(|flag| {
                        flag.is("g", "global") && flag.value.is_none_or(|on| on.text != "false")
                    }));
        }
        _ if is_versioned(name, "pip") => (PIP, "install"),
        _ => return false,
    };
    // `+nightly` picks cargo's toolchain.
    let mut operands = syntax
        .operands(args)
        .filter(|arg| !arg.text.starts_with('+'));
    operands.next().is_some_and(|first| first.text == verb)
}
