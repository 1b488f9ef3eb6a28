//! What the fuzz targets share.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use rustix::time::{ClockId, clock_gettime};

/// Options and cuts come from a hash of the input, so that an input is plain text.
pub fn rng_for(data: &[u8]) -> Rng {
    let mut hasher = DefaultHasher::new();
    data.hash(&mut hasher);
    Rng::with_seed(hasher.finish())
}

/// `count` random character boundaries of `text`, sorted. They may repeat.
pub fn cuts(text: &str, count: usize, rng: &mut Rng) -> Vec<usize> {
    let mut cut = || (rng.usize(..=text.len())..).find(|&at| text.is_char_boundary(at));
    let mut cuts: Vec<usize> = (0..count).filter_map(|_| cut()).collect();
    cuts.sort_unstable();
    cuts
}

/// The ranges into which `cuts` divide `0..length`.
pub fn pieces(cuts: &[usize], length: usize) -> Vec<Range<usize>> {
    let starts = [0].into_iter().chain(cuts.iter().copied());
    let ends = cuts.iter().copied().chain([length]);
    starts.zip(ends).map(|(start, end)| start..end).collect()
}

/// For one input in 128, repeats two parts of it and fails if `work` slows down out of proportion.
///
/// Eight times the text may take 24 times the CPU time; quadratic work takes 64. A failure needs
/// that at two steps in a row, so noise alone does not cause one.
pub fn assert_linear(text: &str, rng: &mut Rng, work: impl Fn(&str)) {
    if rng.u8(..128) != 0 {
        return;
    }
    let parts = pieces(&cuts(text, 4, rng), text.len());
    let [head, first, middle, second, tail] = [0, 1, 2, 3, 4].map(|i| &text[parts[i].clone()]);
    let first = short(first, rng);
    let second = if rng.bool() { short(second, rng) } else { "" };
    if first.is_empty() {
        return;
    }
    let time = |bytes: usize| {
        let times = (bytes / (first.len() + second.len())).max(1);
        let (first, second) = (first.repeat(times), second.repeat(times));
        let grown = [head, &first, middle, &second, tail].concat();
        let start = cpu_time();
        work(&grown);
        cpu_time() - start
    };
    let (small, medium) = (time(2_000), time(16_000));
    if medium < Duration::from_millis(1) || medium < small * 16 {
        return;
    }
    let large = time(128_000);
    assert!(
        large < medium * 24 || time(128_000) < medium * 24,
        "{small:?}, {medium:?}, {large:?} for {head:?} + {first:?} * n + {middle:?} + {second:?} * n + {tail:?}"
    );
}

/// Short units repeat more often, and so show more.
fn short<'a>(text: &'a str, rng: &mut Rng) -> &'a str {
    let chars = 1 << rng.usize(..8);
    let end = text.char_indices().nth(rng.usize(1..=chars));
    end.map_or(text, |(at, _)| &text[..at])
}

fn cpu_time() -> Duration {
    let now = clock_gettime(ClockId::ThreadCPUTime);
    now.try_into().expect("CPU time is not negative")
}
