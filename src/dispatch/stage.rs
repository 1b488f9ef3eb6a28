//! The guard interface, and the loop over the stages of one layer.
//!
//! A stage is one guard's part in one agent's run. The loop never waits: when a stage returns
//! something, whether a decision or work that must be waited for, the loop hands it to the host.
//! The host deals with it, and then lets the same [`Walk`] go on with the next stage.

use super::{Role, WrapHook};

/// A point in a call at which stages run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    /// A model call has begun, and its tools and system prompt may still change.
    PrepareRequest,
    /// One message is new to the model.
    View,
    /// The request is complete, and is about to be sent.
    BeforeModel,
    /// The model call has ended, with or without a reply.
    AfterModel,
    /// A tool is about to run.
    BeforeTool,
    /// A tool call has a result, a refusal or an error.
    AfterTool,
}

impl Hook {
    /// Every hook.
    pub const ALL: [Self; 6] = [
        Self::PrepareRequest,
        Self::View,
        Self::BeforeModel,
        Self::AfterModel,
        Self::BeforeTool,
        Self::AfterTool,
    ];

    /// The name of the hook's method.
    pub fn name(self) -> &'static str {
        match self {
            Self::PrepareRequest => "prepare_request",
            Self::View => "view",
            Self::BeforeModel => "before_model",
            Self::AfterModel => "after_model",
            Self::BeforeTool => "before_tool",
            Self::AfterTool => "after_tool",
        }
    }

    fn call(self) -> WrapHook {
        match self {
            Self::BeforeTool | Self::AfterTool => WrapHook::Tool,
            _ => WrapHook::Model,
        }
    }
}

/// The types of the program that makes the calls.
pub trait Host {
    /// What a hook is given: the call, and for [`Hook::View`] the message too.
    type Input;
    /// What a hook may return.
    type Outcome;
    /// What a hook may fail with.
    type Error;
}

/// One guard's part in one run, written in Rust or in the host's language.
pub trait Stage<H: Host>: Send + Sync {
    /// Whether it implements `hook`. Only those hooks are run.
    fn has(&self, hook: Hook) -> bool;

    /// Runs `hook`. `None` means that the call goes on.
    fn run(&self, hook: Hook, input: &H::Input) -> Result<Option<H::Outcome>, H::Error>;
}

/// The stages of one layer, in order for each hook.
pub struct Stages<H: Host> {
    stages: Vec<Box<dyn Stage<H>>>,
    order: [Vec<usize>; Hook::ALL.len()],
}

/// How far one hook has gone through the stages.
pub struct Walk {
    hook: Hook,
    position: usize,
}

impl Walk {
    /// A walk that starts at the first stage.
    pub fn new(hook: Hook) -> Self {
        Self { hook, position: 0 }
    }
}

impl<H: Host> Stages<H> {
    /// Orders `stages` by role. Those that share a role keep the order in which they are given.
    pub fn new(stages: Vec<(Role, Box<dyn Stage<H>>)>) -> Self {
        let order = Hook::ALL.map(|hook| {
            let mut order: Vec<_> = (0..stages.len())
                .filter(|&index| stages[index].1.has(hook))
                .collect();
            order.sort_by_key(|&index| hook.call().place(stages[index].0));
            // A result comes back through the stages from the innermost to the outermost.
            if matches!(hook, Hook::AfterModel | Hook::AfterTool) {
                order.reverse();
            }
            order
        });
        let stages = stages.into_iter().map(|(_, stage)| stage).collect();
        Self { stages, order }
    }

    /// Runs stages until one returns something. `None` means that the walk is over.
    pub fn advance(
        &self,
        walk: &mut Walk,
        input: &H::Input,
    ) -> Result<Option<H::Outcome>, H::Error> {
        while let Some(&index) = self.order[walk.hook as usize].get(walk.position) {
            walk.position += 1;
            if let Some(outcome) = self.stages[index].run(walk.hook, input)? {
                return Ok(Some(outcome));
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Names;

    impl Host for Names {
        type Input = ();
        type Outcome = &'static str;
        type Error = ();
    }

    /// A stage without a `view` hook, whose other hooks return its name unless that is empty.
    impl Stage<Names> for &'static str {
        fn has(&self, hook: Hook) -> bool {
            hook != Hook::View
        }

        fn run(&self, _: Hook, _: &()) -> Result<Option<&'static str>, ()> {
            Ok(Some(*self).filter(|name| !name.is_empty()))
        }
    }

    fn outcomes(hook: Hook) -> Vec<&'static str> {
        let stage = |role, name| (role, Box::new(name) as Box<dyn Stage<Names>>);
        let stages = Stages::new(vec![
            stage(Role::Judge, "first judge"),
            stage(Role::Store, "store"),
            stage(Role::Conceal, ""),
            stage(Role::Judge, "second judge"),
        ]);
        let mut walk = Walk::new(hook);
        std::iter::from_fn(|| stages.advance(&mut walk, &()).unwrap()).collect()
    }

    #[test]
    fn each_kind_of_call_has_its_order_and_results_come_back_in_reverse() {
        let (first, second) = ("first judge", "second judge");
        assert_eq!(outcomes(Hook::BeforeTool), [first, second, "store"]);
        assert_eq!(outcomes(Hook::AfterTool), ["store", second, first]);
        assert_eq!(outcomes(Hook::BeforeModel), ["store", first, second]);
        assert!(outcomes(Hook::View).is_empty());
    }
}
