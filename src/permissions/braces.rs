//! Expands `{a,b}` and `{1..3}` in a path pattern.

const MAX_PATTERNS: usize = 512;

/// The patterns that `pattern` stands for, or `None` if there are too many.
pub fn expand(pattern: &str) -> Option<Vec<String>> {
    let (mut done, mut waiting) = (Vec::new(), vec![pattern.to_owned()]);
    while let Some(text) = waiting.pop() {
        match first_group(&text) {
            Some((before, choices, after)) => {
                waiting.extend(choices.iter().map(|one| format!("{before}{one}{after}")));
            }
            None => done.push(text),
        }
        if done.len() + waiting.len() > MAX_PATTERNS {
            return None;
        }
    }
    done.sort_unstable();
    done.dedup();
    Some(done)
}

/// The choices of the first innermost group, between the text before it and the text after it.
fn first_group(text: &str) -> Option<(&str, Vec<String>, &str)> {
    let (mut open, mut is_escaped) = (None, false);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            _ if is_escaped => {}
            b'{' => open = Some(at),
            b'}' => {
                if let Some(start) = open.take()
                    && let Some(choices) = choices(&text[start + 1..at])
                {
                    return Some((&text[..start], choices, &text[at + 1..]));
                }
            }
            _ => {}
        }
        is_escaped = !is_escaped && byte == b'\\';
    }
    None
}

fn choices(group: &str) -> Option<Vec<String>> {
    if group.contains(',') {
        return Some(group.split(',').map(String::from).collect());
    }
    let (from, to) = group.split_once("..")?;
    if let (Ok(a), Ok(b)) = (from.parse::<u64>(), to.parse::<u64>()) {
        let width = if from.starts_with('0') { from.len() } else { 0 };
        let numbers = (a.min(b)..=a.max(b)).take(MAX_PATTERNS + 1);
        return Some(numbers.map(|number| format!("{number:0width$}")).collect());
    }
    let (a, b) = (from.parse::<char>().ok()?, to.parse::<char>().ok()?);
    let letters = (a.min(b)..=a.max(b)).take(MAX_PATTERNS + 1);
    Some(letters.map(String::from).collect())
}
