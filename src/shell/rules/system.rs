//! `privilege` and `system-power`.

use super::Rule;
use crate::shell::judge::Judge;
use crate::shell::options::Syntax;
use crate::shell::value::Call;

const SYSTEMCTL: Syntax = Syntax::new(
    "HMnopst",
    "host machine lines output property signal type message when job-mode",
);

pub fn check(judge: &mut Judge<'_>, call: &Call<'_>) {
    let action = match call.name {
        "sudo" | "su" | "doas" | "pkexec" => return judge.report(Rule::Privilege, call.span),
        "systemctl" => SYSTEMCTL.subcommand(call.args).map_or("", |(verb, _)| verb),
        name => name,
    };
    if matches!(action, "shutdown" | "reboot" | "halt" | "poweroff") {
        judge.report(Rule::SystemPower, call.span);
    }
}
