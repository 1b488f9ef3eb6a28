//! A shape in words: one row for each path, written as a JSON Pointer.

use super::scan;
use super::shape::{Node, SAMPLES, Shape, TYPE_NAMES, Type};
use crate::output::lines::prefix;
use crate::output::preview::{Section, Source, clip, count, grouped};

const KEY_CHARS: usize = 60;
/// This many keys with values of one type are data, such as ids, and a few stand for all.
const MAP_KEYS: usize = 40;

struct Path<'a> {
    node: &'a Node<'a>,
    pointer: String,
    /// Lower ranks are shown first.
    rank: usize,
    /// How many objects could have had this key.
    among: usize,
}

/// The paths below the root, whose own pointer is `root`.
pub fn section(source: &Source, shape: &Shape, root: &str) -> Section {
    let mut pending = vec![Path {
        node: &shape.nodes[0],
        pointer: root.to_owned(),
        rank: 0,
        among: 0,
    }];
    let mut paths = Vec::new();
    while let Some(path) = pending.pop() {
        pending.extend(children(shape, &path).into_iter().rev());
        if !path.pointer.is_empty() && path.node.count > 0 {
            paths.push((paths.len(), path));
        }
    }
    paths.sort_by_key(|(_, path)| path.rank);
    let title = match shape.partial {
        true => "Some of the paths (* is any index):",
        false => "Paths (* is any index):",
    };
    let mut section = Section::new(title, 8).of(paths.len());
    // With many paths, naming them all matters more than examples.
    let width = (source.max_chars / paths.len().max(1)).clamp(64, source.width) - 40;
    for (place, path) in paths.into_iter().take(source.max_rows()) {
        section.push_at(place, row(&path, width));
    }
    section
}

fn children<'a>(shape: &'a Shape, parent: &Path<'a>) -> Vec<Path<'a>> {
    let node = parent.node;
    let child = |index: usize, step: &str, cost: usize, among: usize| Path {
        node: &shape.nodes[index],
        pointer: format!("{}/{step}", parent.pointer),
        rank: parent.rank + cost,
        among,
    };
    let types = |index: &usize| shape.nodes[*index].types.map(|count| count > 0);
    let is_map = node.members.len() >= MAP_KEYS
        && (node.members.windows(2)).all(|pair| types(&pair[0]) == types(&pair[1]));
    let mut children = Vec::new();
    for (position, &index) in node.members.iter().enumerate() {
        let key = shape.nodes[index].key;
        let key = match prefix(key, 8 * KEY_CHARS) {
            whole if whole.len() == key.len() => scan::decoded(key),
            start => start[1..].into(),
        };
        let step = clip(&key.replace('~', "~0").replace('/', "~1"), KEY_CHARS);
        let cost = match position {
            3.. if is_map => 200,
            _ => 10 + position / 4,
        };
        children.push(child(index, &step, cost, node.types[Type::Object as usize]));
    }
    if node.further != 0 {
        children.push(child(node.further, "(further keys)", 10, 0));
    }
    if node.items != 0 {
        children.push(child(node.items, "*", 1, 0));
    }
    children
}

fn row(path: &Path, width: usize) -> String {
    let node = path.node;
    let mut row = format!("{}: {}", path.pointer, summary(node));
    if node.count < path.among {
        row += &format!(", in {} of {}", grouped(node.count), grouped(path.among));
    }
    let mut left = width;
    for (index, sample) in node.samples.iter().take(SAMPLES).enumerate() {
        let sample = example(sample.text, width);
        let chars = sample.chars().count() + 2;
        match index {
            0 if node.count == 1 => row += " = ",
            0 => row += ", e.g. ",
            _ if chars > left.min(30) => break,
            _ => row += ", ",
        }
        row += &sample;
        left = left.saturating_sub(chars);
    }
    row
}

/// A scalar as written, except that `\u` escapes are spelled out, which costs fewer tokens.
fn example(sample: &str, width: usize) -> String {
    if sample.len() < 10_000 && sample.contains("\\u") {
        let text = serde_json::from_str::<String>(sample);
        if let Ok(quoted) = text.and_then(|text| serde_json::to_string(&text)) {
            return clip(&quoted, width);
        }
    }
    clip(sample, width)
}

/// The types of a node's values, with the sizes of containers.
pub fn summary(node: &Node) -> String {
    let mixed = node.types.iter().filter(|&&count| count > 0).count() > 1;
    let describe = |kind: usize| {
        let mut words = TYPE_NAMES[kind].to_owned();
        if let Some(noun) = ["key", "item"].get(kind) {
            match node.sizes[kind] {
                Some((least, most)) if least == most => {
                    words += &format!(" of {}", count(most, noun));
                }
                Some((least, most)) => {
                    words += &format!(" of {} to {} {noun}s", grouped(least), grouped(most));
                }
                None => {}
            }
            if let Some((_, size)) = node.open.filter(|open| open.0 as usize == kind) {
                let which = if node.count > 1 { ", the last" } else { "" };
                let whole = count(size, &format!("whole {noun}"));
                words += &format!("{which} with {whole} before the break");
            }
        }
        if mixed {
            words += &format!(" ×{}", grouped(node.types[kind]));
        }
        words
    };
    let present = (0..TYPE_NAMES.len()).filter(|&kind| node.types[kind] > 0);
    present.map(describe).collect::<Vec<_>>().join(" or ")
}
