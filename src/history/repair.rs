//! Puts a history in the order that providers demand: each call's one result right behind it.

use std::collections::{HashMap, VecDeque};

/// A message's part in tool calling.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Role {
    /// It makes the calls with these ids.
    Calls(Vec<String>),
    /// It answers the call with this id.
    Result(String),
    /// None.
    Other,
}

/// One message of the repaired history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// The message at this index.
    Keep(usize),
    /// A result to make up, for a message's nth call.
    Unanswered {
        /// The message's index.
        message: usize,
        /// The call's position in it.
        call: usize,
    },
}

/// The repaired order, or `None` if the history is sound. Results without a call are dropped.
pub fn repair<'a>(roles: impl Iterator<Item = &'a Role> + Clone) -> Option<Vec<Slot>> {
    if in_call_order(roles.clone()) {
        return None;
    }
    // Some providers reuse ids, so a result belongs to the latest message that has its id.
    let mut waiting: HashMap<&str, (usize, VecDeque<usize>)> = HashMap::new();
    let mut slots = Vec::new();
    let mut groups = Vec::new();
    let mut count = 0;
    for (index, role) in roles.enumerate() {
        count += 1;
        match role {
            Role::Other => slots.push(Slot::Keep(index)),
            Role::Calls(ids) => {
                slots.push(Slot::Keep(index));
                groups.push(slots.len()..slots.len() + ids.len());
                for (call, id) in ids.iter().enumerate() {
                    let (owner, open) = waiting.entry(id).or_default();
                    if std::mem::replace(owner, index) != index {
                        open.clear();
                    }
                    open.push_back(slots.len());
                    slots.push(Slot::Unanswered {
                        message: index,
                        call,
                    });
                }
            }
            Role::Result(id) => {
                let slot = waiting
                    .get_mut(id.as_str())
                    .and_then(|(_, open)| open.pop_front());
                if let Some(slot) = slot {
                    slots[slot] = Slot::Keep(index);
                }
            }
        }
    }
    // Results keep the order that they came in: it is valid, and may have been sent already.
    for group in groups {
        slots[group].sort_by_key(|slot| match *slot {
            Slot::Keep(index) => index,
            Slot::Unanswered { .. } => usize::MAX,
        });
    }
    let unchanged = slots.iter().copied().eq((0..count).map(Slot::Keep));
    (!unchanged).then_some(slots)
}

fn in_call_order<'a>(mut roles: impl Iterator<Item = &'a Role>) -> bool {
    while let Some(role) = roles.next() {
        let sound = match role {
            Role::Other => true,
            Role::Result(_) => false,
            Role::Calls(ids) => ids
                .iter()
                .all(|id| matches!(roles.next(), Some(Role::Result(to)) if to == id)),
        };
        if !sound {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `AB` makes calls a and b, `a` answers a, `-` is any other message.
    fn repaired(history: &str) -> Option<String> {
        let words: Vec<_> = history.split(' ').collect();
        let role = |word: &&str| match *word {
            "-" => Role::Other,
            id if id == id.to_lowercase() => Role::Result(id.to_owned()),
            ids => Role::Calls(ids.to_lowercase().chars().map(String::from).collect()),
        };
        let roles: Vec<_> = words.iter().map(role).collect();
        let word = |slot| match slot {
            Slot::Keep(index) => words[index],
            Slot::Unanswered { .. } => "?",
        };
        Some(
            repair(roles.iter())?
                .into_iter()
                .map(word)
                .collect::<Vec<_>>()
                .join(" "),
        )
    }

    #[test]
    fn sound_histories_are_left_alone() {
        assert_eq!(repaired("- AB a b - A a"), None);
        assert_eq!(repaired("- AB b a -"), None);
        assert_eq!(repaired("AA a a"), None);
    }

    #[test]
    fn results_are_added_moved_and_dropped() {
        assert_eq!(repaired("AB b -").unwrap(), "AB b ? -");
        assert_eq!(repaired("A - a").unwrap(), "A a -");
        assert_eq!(repaired("z - A a a").unwrap(), "- A a");
        assert_eq!(repaired("A - A a").unwrap(), "A ? - A a");
    }
}
