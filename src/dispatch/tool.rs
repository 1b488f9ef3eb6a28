//! A tool call: receipt opened, budget checked, placeholders restored, shell commands judged.

use std::time::Instant;

use super::model::unix_us;
use super::{Agent, Pipeline, Texts, lock};
use crate::budget::Level;
use crate::receipts::{self, Draft, Status};
use crate::shell::Verdict;

/// A tool call's arguments.
pub trait Arguments: Texts {
    /// The hash of their canonical form.
    fn sha256(&self) -> Result<[u8; 32], Self::Error>;

    /// Judges each shell command that they hold. One that is not text is judged as blank.
    fn judge(
        &self,
        judge: &(dyn Fn(&str) -> Verdict + Sync),
    ) -> Result<Vec<(String, Verdict)>, Self::Error>;
}

/// A receipt that waits for its call's result.
pub struct Opened {
    /// The receipt's id.
    pub id: String,
    /// When the call reached the guards, in Unix microseconds.
    pub started_us: u64,
    clock: Instant,
    args_sha256: [u8; 32],
}

/// What the guards found before a call.
#[derive(Default)]
pub struct Checked {
    /// Its receipt.
    pub opened: Option<Opened>,
    /// The cap that is spent. If there is one, the later stages did not run.
    pub exhausted: Option<Level>,
    /// Placeholders that this thread does not hold. If there are any, nothing was judged.
    pub unresolved: Vec<String>,
    /// Its shell commands, as the tool would get them.
    pub commands: Vec<(String, Verdict)>,
}

impl Pipeline {
    /// Everything that happens before the tool runs.
    ///
    /// `withheld` lists the types that this tool may not have back. `None` restores nothing.
    pub fn before_tool<A: Arguments>(
        &self,
        agent: &Agent,
        arguments: &mut A,
        withheld: Option<&[String]>,
    ) -> Result<Checked, A::Error> {
        let mut checked = Checked::default();
        if self.receipts.is_some() {
            let (id, started_us, clock) = (receipts::new_id(), unix_us(), Instant::now());
            checked.opened = Some(Opened {
                id,
                started_us,
                clock,
                args_sha256: arguments.sha256()?,
            });
        }
        if self.budget.is_some() {
            checked.exhausted = lock(&agent.account).exhausted(&agent.tab);
        }
        if checked.exhausted.is_some() {
            return Ok(checked);
        }
        if let (Some(_), Some(withheld)) = (&self.pii, withheld) {
            arguments.edit(&mut |_, text| {
                let restored =
                    lock(&agent.vault).restore_written(text, &|e| !withheld.contains(&e.kind));
                checked.unresolved.extend(restored.unknown);
                Ok(restored.text)
            })?;
        }
        if let Some(shell) = self
            .shell
            .as_ref()
            .filter(|_| checked.unresolved.is_empty())
        {
            checked.commands = arguments.judge(&|command| shell.classify(command).verdict)?;
        }
        Ok(checked)
    }
}

impl Opened {
    /// The receipt of a call that ends now with this output. Verdicts are the caller's to add.
    pub fn draft(
        &self,
        agent: &Agent,
        (tool_name, tool_call_id): (&str, &str),
        status: Status,
        (output_sha256, output_bytes): ([u8; 32], u64),
    ) -> Draft {
        Draft {
            id: self.id.clone(),
            agent: agent.name.clone(),
            task: agent.is_child.then(|| agent.tab.clone()),
            tool_name: tool_name.to_owned(),
            tool_call_id: tool_call_id.to_owned(),
            status,
            verdicts: Vec::new(),
            started_us: self.started_us,
            duration_us: self.clock.elapsed().as_micros() as u64,
            args_sha256: self.args_sha256,
            output_sha256,
            output_bytes,
            output_ref: None,
            children: None,
        }
    }
}
