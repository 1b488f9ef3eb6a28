//! The one matcher behind every kind of pattern that has `*`.

/// Whether `pattern` matches all of `text`.
///
/// A token that `is_star` stands for any text, and any other for one character that it `takes`.
/// Only the latest star is ever tried again, so for a given pattern the time is linear in the text.
#[inline]
pub fn matches<T>(
    mut pattern: impl Iterator<Item = T> + Clone,
    text: &str,
    is_star: impl Fn(&T) -> bool,
    takes: impl Fn(T, char) -> bool,
) -> bool {
    let mut text = text.chars();
    let mut after_star = None;
    loop {
        let token = pattern.next();
        if token.as_ref().is_some_and(&is_star) {
            if pattern.clone().next().is_none() {
                return true;
            }
            after_star = Some((pattern.clone(), text.clone()));
            continue;
        }
        let is_taken = match (token, text.next()) {
            (token, None) => return token.is_none(),
            (token, Some(c)) => token.is_some_and(|token| takes(token, c)),
        };
        if !is_taken {
            // The latest star takes one more character.
            let Some((rest_of_pattern, rest_of_text)) = &mut after_star else {
                return false;
            };
            rest_of_text.next();
            (pattern, text) = (rest_of_pattern.clone(), rest_of_text.clone());
        }
    }
}

/// Whether `pattern`, in which only `*` is special, matches all of `text`.
pub fn text_matches(pattern: &str, text: &str) -> bool {
    matches(
        pattern.chars(),
        text,
        |c| *c == '*',
        |wanted, c| wanted == c,
    )
}
