//! One pass over a large text, shared among the cores.
//!
//! Each part starts at a guess of where a record does. The part before shows whether the guess was
//! right, and if not the part is scanned again. The cuts depend on the text alone, never on the
//! number of cores.

use std::ops::Range;

use crate::process::par_map;

/// Less takes a few milliseconds, and waking the pool costs too large a share of that.
pub const SPLIT_BYTES: usize = 4 << 20;
/// Few, since each holds its own findings and may run on to the end of the text.
const PARTS: usize = 16;

/// What a pass has found so far.
pub trait Scan: Send {
    /// Takes in the records that start in `range`, and returns where the next one starts.
    fn run(&mut self, range: Range<usize>) -> usize;

    /// Takes in what a scan of the next part found, unless `run` could find anything else there.
    fn join(&mut self, later: Self) -> bool;
}

/// `range` in parts if `split`, each cut moved forward by `align`.
pub fn cut(range: Range<usize>, split: bool, align: impl Fn(usize) -> usize) -> Vec<Range<usize>> {
    let (mut parts, mut start) = (Vec::new(), range.start);
    for index in 1..if split { PARTS } else { 0 } {
        let at = range.start + range.len() / PARTS * index;
        if at > start {
            let end = align(at).min(range.end);
            parts.push(std::mem::replace(&mut start, end)..end);
        }
    }
    parts.push(start..range.end);
    parts
}

/// `map` of each part. A single one stays on this thread.
pub fn map<R: Send>(
    parts: &[Range<usize>],
    map: impl Fn(Range<usize>) -> R + Send + Sync,
) -> Vec<R> {
    match parts {
        [whole] => vec![map(whole.clone())],
        _ => par_map(parts, |part| map(part.clone())),
    }
}

/// Runs `whole` over `parts`, with scans from `new` to help. Returns where it stopped.
pub fn scan<S: Scan>(whole: &mut S, parts: &[Range<usize>], new: impl Fn() -> S + Sync) -> usize {
    if let [part] = parts {
        return whole.run(part.clone());
    }
    let guesses = par_map(parts, |part| {
        let mut scan = new();
        (scan.run(part.clone()), scan)
    });
    let mut at = parts[0].start;
    for (part, (next, guess)) in parts.iter().zip(guesses) {
        at = match at == part.start && whole.join(guess) {
            true => next,
            false => whole.run(at..part.end.max(at)),
        };
    }
    at
}
