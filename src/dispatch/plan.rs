//! Compiles a middleware list into a plan.
//!
//! A [`Member`] says which hooks one middleware has. The [`Plan`] says which graph nodes are
//! needed, the order of the hooks in each, and the layers around a model or tool call. Guards are
//! put in a safe order where they are neighbours, and an unsafe order is a [`PlanError`].

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Role, WrapHook};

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

/// How a member's wrap hook is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapper {
    /// Through the member's own method.
    Own,
    /// As stages, in one layer that neighbouring guards share.
    Stages,
}

/// One middleware, as far as planning needs to know it.
#[derive(Clone, Debug, Default)]
pub struct Member {
    /// Its name, which must be unique unless it is `internal`.
    pub name: String,
    /// A part that a dispatcher added for itself. It has no wrong place, and may have no name.
    pub internal: bool,
    /// Set for our guards.
    pub role: Option<Role>,
    /// Set for a guard of which a list may hold only one. Its subclasses have the same kind.
    pub kind: Option<String>,
    /// For each [`NodeHook`] that it has, the jumps that the hook declares.
    pub nodes: [Option<Vec<String>>; 4],
    /// Each [`WrapHook`] that it has.
    pub wraps: [Option<Wrapper>; 2],
}

/// A list that cannot work. Each message gives the reason and the remedy.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
pub enum PlanError {
    #[error(
        "two middleware are named {0}, and a paused run finds its place by name. \
         Remove one, or give it another `name`."
    )]
    SameName(String),
    #[error(
        "{first} and {second} are the same guard, and would share one state. \
         Keep one, and configure it to do the work of both."
    )]
    SameKind { first: String, second: String },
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

    /// The layers around a call, outermost first. The members of one layer run as its stages.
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
            let names = layer.iter().map(|&index| &*self.members[index].name);
            let names: Vec<_> = names.filter(|name| !name.is_empty()).collect();
            write!(out, "\n  {}. {}", position + 1, names.join(" + "))?;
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

fn check_unique(members: &[Member]) -> Result<(), PlanError> {
    let mut names = FxHashSet::default();
    let mut kinds = FxHashMap::default();
    for member in members {
        if let Some(kind) = &member.kind
            && let Some(first) = kinds.insert(kind, &member.name)
        {
            return Err(PlanError::SameKind {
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
    for neighbours in order.split_mut(|&index| members[index].role.is_none()) {
        neighbours.sort_by_key(|&index| members[index].role.map(|role| hook.place(role)));
    }
    check_order(members, &order, hook)?;
    let has_stages = |index: usize| members[index].wraps[hook as usize] == Some(Wrapper::Stages);
    let fuse = |&a: &usize, &b: &usize| has_stages(a) && has_stages(b);
    Ok(order.chunk_by(fuse).map(<[usize]>::to_vec).collect())
}

fn check_order(members: &[Member], order: &[usize], hook: WrapHook) -> Result<(), PlanError> {
    let at = |position: usize| &members[order[position]];
    let guards: Vec<_> = (0..order.len())
        .filter(|&position| !at(position).internal)
        .filter_map(|position| Some((position, at(position).role?)))
        .collect();
    for (seen, &(outer, outer_role)) in guards.iter().enumerate() {
        for &(inner, inner_role) in &guards[seen + 1..] {
            if let Some(harm) = hook.harm(outer_role, inner_role) {
                let between = (outer..inner).map(at).filter(|m| m.role.is_none());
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

    const ROLES: &str = "delegate record limit watch conceal judge store";

    /// A word that names a role is a guard, overridden if it ends in `!`. `tool` wraps tool
    /// calls only, `model` model calls only, and any other word wraps both.
    fn plan(words: &str) -> Result<Plan, PlanError> {
        let member = |word: &str| {
            let role = word.trim_end_matches('!').parse().ok();
            let has_stages = role.is_some() && !word.ends_with('!');
            let wrapper = [Wrapper::Own, Wrapper::Stages][usize::from(has_stages)];
            Member {
                name: word.to_owned(),
                role,
                kind: role.map(|role| format!("{role:?}")),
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
        let mut words: Vec<_> = ROLES.split(' ').collect();
        for _ in 0..100 {
            rng.shuffle(&mut words);
            let words = words.join(" ");
            let tool = "record+limit+watch+conceal+judge+store+delegate";
            assert_eq!(shape(&words, WrapHook::Tool), tool);
            let model = "delegate+store+watch+record+conceal+limit+judge";
            assert_eq!(shape(&words, WrapHook::Model), model);
        }
    }

    #[test]
    fn an_overridden_guard_keeps_its_place_and_the_others_stay_fused() {
        let tool = shape("store judge conceal! limit record", WrapHook::Tool);
        assert_eq!(tool, "record+limit conceal! judge+store");
    }

    #[test]
    fn only_a_member_with_the_hook_separates_guards() {
        assert_eq!(
            shape("judge model conceal", WrapHook::Tool),
            "conceal+judge"
        );
        assert_eq!(
            shape("judge model conceal", WrapHook::Model),
            "judge model conceal"
        );
    }

    #[test]
    fn exactly_the_harmful_orders_are_refused() {
        for outer in ROLES.split(' ') {
            for inner in ROLES.split(' ').filter(|&inner| inner != outer) {
                let on_tools = outer == "delegate"
                    || inner == "record"
                    || (inner == "conceal" && ["judge", "store"].contains(&outer));
                let on_model = outer == "conceal" && ["delegate", "store"].contains(&inner);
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
            plan("judge a b conceal").unwrap_err().to_string(),
            "judge cannot be outside conceal in wrap_tool_call: it would judge a command before its \
             placeholders are restored. List conceal before judge, or move a, b from between them, \
             so that they can be put in order."
        );
        assert!(matches!(
            plan("conceal conceal"),
            Err(PlanError::SameKind { .. })
        ));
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
