//! What lies at each path of a JSON text, gathered in the pass that validates it.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::items;
use super::scan::{self, Scanned, Stop, peek, space};

/// Deeper values are validated but not described, which also bounds the recursion.
const MAX_DEPTH: usize = 10;
const MAX_NODES: usize = 4096;
/// An object's further keys share one node.
const MAX_KEYS: usize = 256;
pub const SAMPLES: usize = 3;
/// Samples come from this many values of each type at the start.
const SAMPLED: usize = 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Object,
    Array,
    String,
    Number,
    Boolean,
    Null,
}

pub const TYPE_NAMES: [&str; 6] = ["object", "array", "string", "number", "boolean", "null"];

/// The smallest and the largest size of the complete containers of one type.
pub type Sizes = Option<(usize, usize)>;

#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub text: &'a str,
    kind: Type,
    /// Which value of its type it was, from 1.
    place: usize,
}

/// All the values at one path, with array indexes left out. A link of 0 means none.
#[derive(Default)]
pub struct Node<'a> {
    /// With its quotes. Empty for the root, an array's items and an object's further keys.
    pub key: &'a str,
    pub count: usize,
    pub types: [usize; 6],
    pub sizes: [Sizes; 2],
    /// The type of the container in which the scan stopped, and its complete entries.
    pub open: Option<(Type, usize)>,
    /// The first distinct values of each type.
    pub samples: Vec<Sample<'a>>,
    pub members: Vec<usize>,
    pub items: usize,
    pub further: usize,
    /// The member that came first, and the one that followed this, when last seen. Records
    /// mostly repeat their order of keys, so one comparison finds a key's node.
    first: usize,
    next: usize,
}

impl<'a> Node<'a> {
    fn offer(&mut self, sample: Sample<'a>) {
        let alike = || self.samples.iter().filter(|held| held.kind == sample.kind);
        if alike().count() < SAMPLES && alike().all(|held| held.text != sample.text) {
            self.samples.push(sample);
        }
    }

    fn widen(&mut self, kind: usize, (least, most): (usize, usize)) {
        let held = self.sizes[kind].unwrap_or((least, most));
        self.sizes[kind] = Some((held.0.min(least), held.1.max(most)));
    }
}

pub struct Shape<'a> {
    text: &'a str,
    /// The root comes first.
    pub nodes: Vec<Node<'a>>,
    members: FxHashMap<(usize, &'a str), usize>,
    /// The most members of one node.
    widest: usize,
    /// Whether some values have no node.
    pub partial: bool,
    /// The offset from which a long array may be shared among the cores.
    share_from: usize,
}

impl<'a> Shape<'a> {
    pub fn new(text: &'a str) -> Self {
        Self {
            text,
            nodes: vec![Node::default()],
            members: FxHashMap::default(),
            widest: 0,
            partial: false,
            share_from: usize::MAX,
        }
    }

    /// The same, but one that shares long arrays among the cores if `split`.
    pub fn sharing(text: &'a str, split: bool) -> Self {
        Self {
            share_from: if split { 0 } else { usize::MAX },
            ..Self::new(text)
        }
    }

    /// Scans the value at `at` into the root.
    pub fn add(&mut self, at: usize) -> Scanned {
        self.value(0, at, 0)
    }

    /// The same, for a value that lies `depth` levels down in its document.
    pub fn add_nested(&mut self, at: usize, depth: usize) -> Scanned {
        self.value(0, at, depth)
    }

    /// Adds the values of `later`, unless a limit would make their order matter.
    pub fn join(&mut self, later: &Self) -> bool {
        self.join_at(0, later, 0)
    }

    fn join_at(&mut self, node: usize, later: &Self, depth: usize) -> bool {
        let fits = self.nodes.len() + later.nodes.len() < MAX_NODES
            && self.widest + later.widest < MAX_KEYS;
        if fits {
            self.partial |= later.partial;
            self.merge(node, later, 0, depth);
        }
        fits
    }

    /// Whether it is so large that [`Shape::join`] is likely to refuse it.
    pub fn is_crowded(&self) -> bool {
        self.nodes.len() >= MAX_NODES / 2 || self.widest >= MAX_KEYS / 2
    }

    fn merge(&mut self, index: usize, later: &Self, from: usize, depth: usize) {
        let (node, more) = (&mut self.nodes[index], &later.nodes[from]);
        for &sample in &more.samples {
            let place = node.types[sample.kind as usize] + sample.place;
            if place <= SAMPLED {
                node.offer(Sample { place, ..sample });
            }
        }
        node.count += more.count;
        for (count, more) in node.types.iter_mut().zip(more.types) {
            *count += more;
        }
        for (kind, sizes) in more.sizes.into_iter().enumerate() {
            sizes.into_iter().for_each(|sizes| node.widen(kind, sizes));
        }
        for &from in &more.members {
            let member = self.member(index, later.nodes[from].key, depth);
            self.merge(member, later, from, depth + 1);
        }
        if more.items != 0 {
            let items = self.items_of(index, depth);
            self.merge(items, later, more.items, depth + 1);
        }
    }

    #[inline(always)]
    fn items_of(&mut self, node: usize, depth: usize) -> usize {
        if self.nodes[node].items == 0 {
            self.nodes[node].items = self.new_node("", depth);
        }
        self.nodes[node].items
    }

    #[inline(always)]
    fn value(&mut self, node: usize, at: usize, depth: usize) -> Scanned {
        let bytes = self.text.as_bytes();
        let (kind, end) = match peek(bytes, at) {
            b'"' => (Type::String, scan::string(bytes, at)?),
            b'{' => return self.object(node, at, depth),
            b'[' => return self.array(node, at, depth),
            b't' => (Type::Boolean, scan::word(bytes, at, b"true")?),
            b'f' => (Type::Boolean, scan::word(bytes, at, b"false")?),
            b'n' => (Type::Null, scan::word(bytes, at, b"null")?),
            _ => (Type::Number, scan::number(bytes, at)?),
        };
        if self.count(node, kind) <= SAMPLED && kind != Type::Null {
            self.sample(node, kind, at..end);
        }
        Ok(end)
    }

    #[inline(always)]
    fn count(&mut self, node: usize, kind: Type) -> usize {
        let node = &mut self.nodes[node];
        node.count += 1;
        node.types[kind as usize] += 1;
        node.types[kind as usize]
    }

    #[cold]
    fn sample(&mut self, node: usize, kind: Type, range: Range<usize>) {
        // A number at the very end may have lost digits.
        if range.end < self.text.len() {
            let (node, text) = (&mut self.nodes[node], &self.text[range]);
            let place = node.types[kind as usize];
            node.offer(Sample { text, kind, place });
        }
    }

    #[cold]
    fn new_node(&mut self, key: &'a str, depth: usize) -> usize {
        if depth >= MAX_DEPTH || self.nodes.len() >= MAX_NODES {
            self.partial = true;
            return 0;
        }
        self.nodes.push(Node {
            key,
            ..Node::default()
        });
        self.nodes.len() - 1
    }

    #[inline(always)]
    fn close(&mut self, node: usize, kind: Type, size: usize, end: Scanned) -> Scanned {
        let node = &mut self.nodes[node];
        if end.is_ok() {
            node.widen(kind as usize, (size, size));
        } else {
            node.open = Some((kind, size));
        }
        end
    }

    fn array(&mut self, node: usize, at: usize, depth: usize) -> Scanned {
        self.count(node, Type::Array);
        let mut size = 0;
        let end = self.items(node, at, depth, &mut size);
        self.close(node, Type::Array, size, end)
    }

    #[inline(always)]
    fn items(&mut self, node: usize, start: usize, depth: usize, size: &mut usize) -> Scanned {
        let bytes = self.text.as_bytes();
        let mut at = space(bytes, start + 1);
        if peek(bytes, at) == b']' {
            return Ok(at + 1);
        }
        let items = self.items_of(node, depth);
        let long_from = start + bytes.len() / items::TRIAL;
        loop {
            at = match items {
                0 => scan::value(bytes, at)?,
                _ => self.value(items, at, depth + 1)?,
            };
            *size += 1;
            at = space(bytes, at);
            while at >= self.share_from && at >= long_from && items != 0 && peek(bytes, at) == b','
            {
                at = self.share(items, start..at, depth + 1, size);
            }
            match peek(bytes, at) {
                b',' => at = space(bytes, at + 1),
                b']' => return Ok(at + 1),
                _ => return Err(Stop(at)),
            }
        }
    }

    /// Adds to `node` a window of the items that follow `covered`. Returns where they end.
    #[cold]
    fn share(
        &mut self,
        node: usize,
        covered: Range<usize>,
        depth: usize,
        size: &mut usize,
    ) -> usize {
        let mut at = covered.end;
        let (parts, end) = items::window(self.text, covered, depth);
        for part in parts {
            if part.range.start != at || !self.join_at(node, &part.shape, depth) {
                break;
            }
            (at, *size) = (part.range.end, *size + part.count);
        }
        // An array that goes on though its parts did not fit will not fit them next time either.
        let failed = at < end && peek(self.text.as_bytes(), at) == b',';
        self.share_from = if failed { usize::MAX } else { end };
        at
    }

    fn object(&mut self, node: usize, at: usize, depth: usize) -> Scanned {
        self.count(node, Type::Object);
        let mut size = 0;
        let end = self.entries(node, at, depth, &mut size);
        self.close(node, Type::Object, size, end)
    }

    #[inline(always)]
    fn entries(&mut self, node: usize, at: usize, depth: usize, size: &mut usize) -> Scanned {
        let bytes = self.text.as_bytes();
        let mut at = space(bytes, at + 1);
        if peek(bytes, at) == b'}' {
            return Ok(at + 1);
        }
        let (mut previous, mut member) = (0, self.nodes[node].first);
        loop {
            let key = self.nodes[member].key.as_bytes();
            if !key.is_empty() && starts_with(&bytes[at..], key) {
                at = scan::colon(bytes, at + key.len())?;
            } else {
                let (end, value) = scan::key(bytes, at)?;
                member = self.member(node, &self.text[at..end], depth);
                match previous {
                    0 => self.nodes[node].first = member,
                    _ => self.nodes[previous].next = member,
                }
                at = value;
            }
            at = match member {
                0 => scan::value(bytes, at)?,
                _ => self.value(member, at, depth + 1)?,
            };
            (previous, member) = (member, self.nodes[member].next);
            *size += 1;
            at = space(bytes, at);
            match peek(bytes, at) {
                b',' => at = space(bytes, at + 1),
                b'}' => return Ok(at + 1),
                _ => return Err(Stop(at)),
            }
        }
    }

    fn member(&mut self, node: usize, key: &'a str, depth: usize) -> usize {
        if let Some(&member) = self.members.get(&(node, key)) {
            return member;
        }
        if self.nodes[node].members.len() >= MAX_KEYS {
            if self.nodes[node].further == 0 {
                self.nodes[node].further = self.new_node("", depth);
            }
            return self.nodes[node].further;
        }
        let member = self.new_node(key, depth);
        if member != 0 {
            self.nodes[node].members.push(member);
            self.widest = self.widest.max(self.nodes[node].members.len());
            self.members.insert((node, key), member);
        }
        member
    }
}

/// Keys are short, and a call to `memcmp` costs more than comparing them.
#[inline(always)]
fn starts_with(bytes: &[u8], key: &[u8]) -> bool {
    let Some(bytes) = bytes.get(..key.len()) else {
        return false;
    };
    match key.len() {
        4..8 => {
            bytes.first_chunk::<4>() == key.first_chunk()
                && bytes.last_chunk::<4>() == key.last_chunk()
        }
        8..=16 => {
            bytes.first_chunk::<8>() == key.first_chunk()
                && bytes.last_chunk::<8>() == key.last_chunk()
        }
        _ => bytes == key,
    }
}
