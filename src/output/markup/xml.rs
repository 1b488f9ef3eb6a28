//! XML: the tree of element names, each with its count and its first instance.

use rustc_hash::FxHashMap;

use super::tags::{Tags, Token, append_words};
use crate::output::lines::Numbers;
use crate::output::preview::{Description, Section, Source, clip, count, grouped};
use crate::output::synopsis::Kind;

const MAX_DEPTH: usize = 8;
const MAX_PATHS: usize = 2000;

/// All the elements that have one path from the root.
struct Path<'a> {
    depth: usize,
    line: usize,
    tag: &'a str,
    text: &'a str,
    count: usize,
    children: Vec<usize>,
}

pub fn describe(source: &Source) -> Option<Description> {
    let mut paths: Vec<Path> = Vec::new();
    let mut known = FxHashMap::default();
    let mut numbers = Numbers::new(source.lines);
    let mut open: Vec<(usize, &str)> = Vec::new();
    // Open elements that are too deep or too various to have a path.
    let mut untracked = 0usize;
    let (mut elements, mut closed, mut outside) = (0, 0, 0);
    for (at, token) in Tags::new(source.text) {
        match token {
            Token::Open { name, tag, empty } => {
                elements += 1;
                closed += usize::from(empty);
                let parent = open.last().map(|parent| parent.0);
                let mut index = known.get(&(parent, name)).copied();
                if untracked > 0 {
                    index = None;
                } else if index.is_none() && open.len() < MAX_DEPTH && paths.len() < MAX_PATHS {
                    let new = paths.len();
                    paths.push(Path {
                        depth: open.len(),
                        line: numbers.at(at),
                        tag,
                        text: "",
                        count: 0,
                        children: Vec::new(),
                    });
                    if let Some(parent) = parent {
                        paths[parent].children.push(new);
                    }
                    known.insert((parent, name), new);
                    index = Some(new);
                }
                match index {
                    Some(index) => {
                        paths[index].count += 1;
                        open.extend((!empty).then_some((index, name)));
                    }
                    None => untracked += usize::from(!empty),
                }
            }
            Token::Close(_) if untracked > 0 => untracked -= 1,
            Token::Close(name) if open.pop()?.1 == name => closed += 1,
            Token::Close(_) => return None,
            Token::Text(text) => match open.last() {
                None => outside += text.trim().len(),
                Some(&(index, _)) => {
                    let path = &mut paths[index];
                    if path.count == 1 && path.text.is_empty() && untracked == 0 {
                        path.text = text.trim();
                    }
                }
            },
        }
    }
    // A tag or two around other text, as tools wrap their results in, is not a document.
    let prose = elements < 10 && source.total_lines > 20 * elements;
    if closed == 0 || prose || outside * 10 > source.text.len() {
        return None;
    }
    let cut = if open.is_empty() { "" } else { ", cut short" };
    let headline = format!("XML{cut}: {}", count(elements, "element"));
    let [_, tail] = source.ends([1, 4], [1, 1]);
    let sections = vec![tree(source, &paths), tail];
    Some(Description::new(Kind::Xml, headline, sections))
}

fn tree(source: &Source, paths: &[Path]) -> Section {
    let roots = (0..paths.len()).filter(|&index| paths[index].depth == 0);
    let mut pending: Vec<usize> = roots.rev().collect();
    let mut ordered = Vec::new();
    while let Some(index) = pending.pop() {
        ordered.push((ordered.len(), &paths[index]));
        pending.extend(paths[index].children.iter().rev());
    }
    ordered.sort_by_key(|(_, path)| path.depth);
    let title = "The first element of each path, and how many there are:";
    let mut section = Section::new(title, 8).of(paths.len());
    for (place, path) in ordered.into_iter().take(source.max_rows()) {
        let mut first = String::new();
        append_words(&mut first, path.tag, source.width * 4);
        append_words(&mut first, path.text, source.width * 4);
        let (indent, first) = ("  ".repeat(path.depth), clip(&first, source.width * 2 / 3));
        let row = format!("{}: {indent}{first} ×{}", path.line, grouped(path.count));
        section.push_at(place, row);
    }
    section
}
