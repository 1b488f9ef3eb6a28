//! `disk-wipe`: formatting or erasing a device. Plain writes to one are in `writes`.

use super::Rule;
use crate::shell::judge::Judge;
use crate::shell::options::Syntax;
use crate::shell::path;
use crate::shell::value::Call;

const SHRED: Syntax = Syntax::new("ns", "iterations size random-source");
const FORMAT: Syntax = Syntax::new("L", "label");
const WIPEFS: Syntax = Syntax::new("oOt", "offset output types");

pub fn check(judge: &mut Judge<'_>, call: &Call<'_>) {
    let syntax = match call.name {
        "mkfs" | "mke2fs" | "mkswap" => FORMAT,
        "blkdiscard" => Syntax::FLAGS,
        "shred" => SHRED,
        "wipefs" if WIPEFS.has(call.args, "a", "all") => WIPEFS,
        name if name.starts_with("mkfs.") => FORMAT,
        _ => return,
    };
    if syntax
        .operands(call.args)
        .any(|device| path::is_disk(&judge.resolve(device)))
    {
        judge.report(Rule::DiskWipe, call.span);
    }
}
