//! `git-destructive`: commands that lose work for good.

use super::Rule;
use crate::shell::behaviour::GIT;
use crate::shell::judge::Judge;
use crate::shell::options::Syntax;
use crate::shell::value::Call;

const CLEAN: Syntax = Syntax::new("e", "exclude");
const PUSH: Syntax = Syntax::new("o", "push-option repo receive-pack exec");

pub fn check(judge: &mut Judge<'_>, call: &Call<'_>) {
    if call.name != "git" {
        return;
    }
    let destroys = match GIT.subcommand(call.args) {
        Some(("reset", args)) => Syntax::FLAGS.has(args, "", "hard"),
        Some(("clean", args)) => CLEAN.has(args, "f", "force") && !CLEAN.has(args, "n", "dry-run"),
        Some(("push", args)) => PUSH.has(args, "f", "force") && !PUSH.has(args, "n", "dry-run"),
        _ => false,
    };
    if destroys {
        judge.report(Rule::GitDestructive, call.span);
    }
}
