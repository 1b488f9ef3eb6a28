//! Compiles a middleware list into a plan.
//!
//! A [`Member`] says which hooks one middleware has. The [`Plan`] says which graph nodes are
//! needed, the order of the hooks in each, and the layers around a model or tool call. Guards are
//! put in a safe order where they are neighbours, and an unsafe order is a [`PlanError`].

use std::fmt;
use std::str::FromStr;

use rustc_hash::FxHashSet;

/// A hook that LangChain runs as a graph node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeHook {
    /// Once, at the start of a run.
    BeforeAgent,
    /// Before each model call.
    BeforeModel,
    /// After each model call.
    AfterModel,
    /// Once, at the end of a run.
    AfterAgent,
}

impl NodeHook {
    /// Every node hook, in the order in which a run meets them.
    pub const ALL: [Self; 4] = [
        Self::BeforeAgent,
        Self::BeforeModel,
        Self::AfterModel,
        Self::AfterAgent,
    ];

    /// The method's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::BeforeAgent => "before_agent",
            Self::BeforeModel => "before_model",
            Self::AfterModel => "after_model",
            Self::AfterAgent => "after_agent",
        }
    }
}

/// A hook that wraps a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WrapHook {
    /// Around a model call.
    Model,
    /// Around a tool call.
    Tool,
}

impl WrapHook {
    /// Both wrap hooks.
    pub const ALL: [Self; 2] = [Self::Model, Self::Tool];

    /// The method's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Model => "wrap_model_call",
            Self::Tool => "wrap_tool_call",
        }
    }

    /// The guards' order, outermost first.
    fn order(self) -> [Stage; 7] {
        use Stage::*;
        match self {
            Self::Model => [Subagents, Output, Loops, Receipts, Pii, Budget, Shell],
            Self::Tool => [Receipts, Budget, Loops, Pii, Shell, Output, Subagents],
        }
    }

    /// What goes wrong if `outer` wraps `inner`. Other departures from the order are harmless.
    fn harm(self, outer: Stage, inner: Stage) -> Option<&'static str> {
        use Stage::*;
        Some(match (self, outer, inner) {
            (Self::Tool, Subagents, _) => "a delegation would get past that guard",
            (Self::Tool, Output, Receipts) => "receipts would not hash what the model is shown",
            (Self::Tool, Pii, Receipts) => {
                "receipts would be made from restored values, and refusals would leave none"
            }
            (Self::Tool, _, Receipts) => "the calls that it refuses would leave no receipt",
            (Self::Tool, Shell, Pii) => {
                "it would judge a command before its placeholders are restored"
            }
            (Self::Tool, Output, Pii) => "stored output would be read back without that guard",
            (Self::Model, Pii, Subagents | Output) => {
                "text added to a request after redaction would reach the model unchecked"
            }
            _ => return None,
        })
    }
}

/// Which of our guards a middleware is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Delegation.
    Subagents,
    /// The receipt ledger.
    Receipts,
    /// The token budget.
    Budget,
    /// The loop guard.
    Loops,
    /// Redaction.
    Pii,
    /// The shell guard.
    Shell,
    /// Large outputs.
    Output,
}

impl FromStr for Stage {
    type Err = PlanError;

    fn from_str(name: &str) -> Result<Self, PlanError> {
        Ok(match name {
            "subagents" => Self::Subagents,
            "receipts" => Self::Receipts,
            "budget" => Self::Budget,
            "loops" => Self::Loops,
            "pii" => Self::Pii,
            "shell" => Self::Shell,
            "output" => Self::Output,
            _ => return Err(PlanError::UnknownStage(name.to_owned())),
        })
    }
}

/// How a member's wrap hook is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapper {
    /// Through the member's own method.
    Python,
    /// In the native pipeline, which neighbouring guards share.
    Native,
}

/// One middleware, as far as planning needs to know it.
#[derive(Clone, Debug, Default)]
pub struct Member {
    /// Its name, which must be unique unless it is `internal`.
    pub name: String,
    /// A layer that a dispatcher added for itself.
    pub internal: bool,
    /// Set for our guards.
    pub stage: Option<Stage>,
    /// For each [`NodeHook`] that it has, the jumps that the hook declares.
    pub nodes: [Option<Vec<String>>; 4],
    /// Each [`WrapHook`] that it has.
    pub wraps: [Option<Wrapper>; 2],
}

/// A list that cannot work. Each message gives the reason and the remedy.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum PlanError {
    #[error("{0:?} is not one of the guards' stages")]
    UnknownStage(String),
    #[error(
        "two middleware are named {0}, and a paused run finds its place by name. \
         Remove one, or give it another `name`."
    )]
    SameName(String),
    #[error(
        "{first} and {second} are the same guard, and would share one state. \
         Keep one, and configure it to do the work of both."
    )]
    SameStage { first: String, second: String },
    #[error(
        "{outer} cannot be outside {inner} in {hook}: {harm}. List {inner} before {outer}, or \
         move {between} from between them, so that they can be put in order."
    )]
    Order {
        outer: String,
        inner: String,
        between: String,
        hook: &'static str,
        harm: &'static str,
    },
}

/// What to run, and in which order. Members are given by their index in the list.
#[derive(Debug)]
pub struct Plan {
    members: Vec<Member>,
    layers: [Vec<Vec<usize>>; 2],
}

impl Plan {
    /// Plans `members`, the first of which is outermost.
    pub fn new(members: Vec<Member>) -> Result<Self, PlanError> {
        check_unique(&members)?;
        let [model, tool] = WrapHook::ALL.map(|hook| layers(&members, hook));
        let layers = [model?, tool?];
        Ok(Self { members, layers })
    }

    /// The members whose hooks share this node, in running order. Empty if it is not needed.
    pub fn node(&self, hook: NodeHook) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.members.len())
            .filter(|&index| self.members[index].nodes[hook as usize].is_some())
            .collect();
        if matches!(hook, NodeHook::AfterModel | NodeHook::AfterAgent) {
            order.reverse();
        }
        order
    }

    /// Every jump that some hook of this node declares.
    pub fn jumps(&self, hook: NodeHook) -> Vec<&str> {
        let declared = self.members.iter().flat_map(|m| &m.nodes[hook as usize]);
        let mut jumps: Vec<_> = declared.flatten().map(String::as_str).collect();
        jumps.sort_unstable();
        jumps.dedup();
        jumps
    }

    /// The layers around a call, outermost first. Several members in one run as one, natively.
    pub fn layers(&self, hook: WrapHook) -> &[Vec<usize>] {
        &self.layers[hook as usize]
    }

    fn explain_node(&self, out: &mut fmt::Formatter<'_>, hook: NodeHook) -> fmt::Result {
        let order = self.node(hook);
        if !order.is_empty() {
            write!(out, "\n{}: one node", hook.name())?;
        }
        for (position, &index) in order.iter().enumerate() {
            let member = &self.members[index];
            write!(out, "\n  {}. {}", position + 1, member.name)?;
            if let Some(jumps @ [_, ..]) = member.nodes[hook as usize].as_deref() {
                write!(out, " (can jump to {})", jumps.join(", "))?;
            }
        }
        Ok(())
    }

    fn explain_wrap(&self, out: &mut fmt::Formatter<'_>, hook: WrapHook) -> fmt::Result {
        if !self.layers(hook).is_empty() {
            write!(out, "\n{}: outermost first", hook.name())?;
        }
        for (position, layer) in self.layers(hook).iter().enumerate() {
            let names: Vec<_> = layer.iter().map(|&i| &*self.members[i].name).collect();
            write!(out, "\n  {}. {}", position + 1, names.join(" + "))?;
            if self.members[layer[0]].is_native(hook) {
                out.write_str(" (native)")?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = self.members.iter().filter(|m| !m.internal).count();
        let hooks = NodeHook::ALL.map(|hook| self.node(hook).len());
        write!(
            out,
            "{listed} middleware; graph nodes: {} (unfused: {})",
            hooks.iter().filter(|&&count| count > 0).count(),
            hooks.iter().sum::<usize>(),
        )?;
        self.explain_node(out, NodeHook::BeforeAgent)?;
        self.explain_node(out, NodeHook::BeforeModel)?;
        self.explain_wrap(out, WrapHook::Model)?;
        self.explain_node(out, NodeHook::AfterModel)?;
        self.explain_wrap(out, WrapHook::Tool)?;
        self.explain_node(out, NodeHook::AfterAgent)
    }
}

impl Member {
    fn is_native(&self, hook: WrapHook) -> bool {
        self.stage.is_some() && self.wraps[hook as usize] == Some(Wrapper::Native)
    }
}

fn check_unique(members: &[Member]) -> Result<(), PlanError> {
    let mut names = FxHashSet::default();
    let mut guards: [Option<&str>; 7] = [None; 7];
    for member in members {
        if let Some(stage) = member.stage
            && let Some(first) = guards[stage as usize].replace(&member.name)
        {
            return Err(PlanError::SameStage {
                first: first.to_owned(),
                second: member.name.clone(),
            });
        }
        if !member.internal && !names.insert(&member.name) {
            return Err(PlanError::SameName(member.name.clone()));
        }
    }
    Ok(())
}

fn layers(members: &[Member], hook: WrapHook) -> Result<Vec<Vec<usize>>, PlanError> {
    let mut order: Vec<_> = (0..members.len())
        .filter(|&index| members[index].wraps[hook as usize].is_some())
        .collect();
    let rank = |&index: &usize| {
        let stage = members[index].stage;
        hook.order().iter().position(|&other| Some(other) == stage)
    };
    for run in order.split_mut(|&index| members[index].stage.is_none()) {
        run.sort_by_key(rank);
    }
    check_order(members, &order, hook)?;
    let fuse = |&a: &usize, &b: &usize| members[a].is_native(hook) && members[b].is_native(hook);
    Ok(order.chunk_by(fuse).map(<[usize]>::to_vec).collect())
}

fn check_order(members: &[Member], order: &[usize], hook: WrapHook) -> Result<(), PlanError> {
    let at = |position: usize| &members[order[position]];
    // At most seven, since no stage appears twice.
    let guards: Vec<_> = (0..order.len())
        .filter_map(|position| Some((position, at(position).stage?)))
        .collect();
    for (seen, &(outer, outer_stage)) in guards.iter().enumerate() {
        for &(inner, inner_stage) in &guards[seen + 1..] {
            if let Some(harm) = hook.harm(outer_stage, inner_stage) {
                let between = (outer..inner).map(at).filter(|m| m.stage.is_none());
                return Err(PlanError::Order {
                    outer: at(outer).name.clone(),
                    inner: at(inner).name.clone(),
                    between: between.map(|m| &*m.name).collect::<Vec<_>>().join(", "),
                    hook: hook.name(),
                    harm,
                });
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAGES: &str = "subagents receipts budget loops pii shell output";

    /// A word that names a stage is that guard, overridden if it ends in `!`. `tool` wraps tool
    /// calls only, `model` model calls only, and any other word wraps both.
    fn plan(words: &str) -> Result<Plan, PlanError> {
        let member = |word: &str| {
            let stage = word.trim_end_matches('!').parse().ok();
            let native = stage.is_some() && word != "subagents" && !word.ends_with('!');
            let wrapper = [Wrapper::Python, Wrapper::Native][usize::from(native)];
            Member {
                name: word.to_owned(),
                stage,
                wraps: ["tool", "model"].map(|other| (word != other).then_some(wrapper)),
                ..Member::default()
            }
        };
        Plan::new(words.split_whitespace().map(member).collect())
    }

    fn shape(words: &str, hook: WrapHook) -> String {
        let plan = plan(words).unwrap();
        let layers = plan.layers(hook).iter().map(|layer| {
            let names: Vec<_> = layer.iter().map(|&i| &*plan.members[i].name).collect();
            names.join("+")
        });
        layers.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn neighbouring_guards_are_sorted_and_fused_whatever_their_order() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut words: Vec<_> = STAGES.split(' ').collect();
        for _ in 0..100 {
            rng.shuffle(&mut words);
            let words = words.join(" ");
            let tool = "receipts+budget+loops+pii+shell+output subagents";
            assert_eq!(shape(&words, WrapHook::Tool), tool);
            let model = "subagents output+loops+receipts+pii+budget+shell";
            assert_eq!(shape(&words, WrapHook::Model), model);
        }
    }

    #[test]
    fn an_overridden_guard_keeps_its_place_and_the_others_stay_native() {
        let tool = shape("output shell pii! budget receipts", WrapHook::Tool);
        assert_eq!(tool, "receipts+budget pii! shell+output");
    }

    #[test]
    fn only_a_member_with_the_hook_separates_guards() {
        assert_eq!(shape("shell model pii", WrapHook::Tool), "pii+shell");
        assert_eq!(shape("shell model pii", WrapHook::Model), "shell model pii");
    }

    #[test]
    fn exactly_the_harmful_orders_are_refused() {
        for outer in STAGES.split(' ') {
            for inner in STAGES.split(' ').filter(|&inner| inner != outer) {
                let on_tools = outer == "subagents"
                    || inner == "receipts"
                    || (inner == "pii" && ["shell", "output"].contains(&outer));
                let on_model = outer == "pii" && ["subagents", "output"].contains(&inner);
                for (between, harmful) in [("tool", on_tools), ("model", on_model)] {
                    let words = format!("{outer} {between} {inner}");
                    assert_eq!(plan(&words).is_err(), harmful, "{words}");
                }
            }
        }
    }

    #[test]
    fn a_refusal_gives_the_reason_and_the_remedy() {
        assert_eq!(
            plan("shell a b pii").unwrap_err().to_string(),
            "shell cannot be outside pii in wrap_tool_call: it would judge a command before its \
             placeholders are restored. List pii before shell, or move a, b from between them, \
             so that they can be put in order."
        );
        assert!(matches!(plan("pii pii"), Err(PlanError::SameStage { .. })));
        assert_eq!(plan("a a").unwrap_err(), PlanError::SameName("a".into()));
    }

    #[test]
    fn after_hooks_run_backwards_and_jumps_are_pooled() {
        let member = |name: &str, jumps: &[&str]| {
            let hook = Some(jumps.iter().map(|&jump| jump.to_owned()).collect());
            Member {
                name: name.to_owned(),
                nodes: [None, hook.clone(), hook, None],
                ..Member::default()
            }
        };
        let members = vec![member("a", &["tools", "end"]), member("b", &["end"])];
        let plan = Plan::new(members).unwrap();
        assert_eq!(plan.node(NodeHook::BeforeModel), [0, 1]);
        assert_eq!(plan.node(NodeHook::AfterModel), [1, 0]);
        assert!(plan.node(NodeHook::AfterAgent).is_empty());
        assert_eq!(plan.jumps(NodeHook::AfterModel), ["end", "tools"]);
    }
}
