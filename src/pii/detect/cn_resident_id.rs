//! `cn_resident_id`: a province, a real date of birth and the mod-11 check of GB 11643.

use std::ops::Range;

use super::number::{Number, value};
use crate::pii::chars;

fn is_date(year: u32, month: u32, day: u32) -> bool {
    let days = match month {
        2 => 28 + u32::from(year.is_multiple_of(4) && !matches!(year, 1800 | 1900)),
        4 | 6 | 9 | 11 => 30,
        1..=12 => 31,
        _ => 0,
    };
    (1800..2100).contains(&year) && (1..=days).contains(&day)
}

pub fn at(number: &Number) -> Option<Range<usize>> {
    let groups = match number.sizes() {
        [17 | 18, ..] => 1,
        [6, 8, 3 | 4, ..] => 3,
        [6, 4, 4, 3 | 4, ..] => 4,
        _ => return None,
    };
    let (digits, text, end) = (number.first(groups), number.text, number.end(groups));
    let (check, range) = match digits.get(17) {
        Some(&digit) => (u32::from(digit), number.take(groups)?),
        None => {
            let tens = ["X", "x", "Ｘ", "ｘ"];
            let ten = tens
                .iter()
                .find(|x| text[end..].starts_with(x.as_bytes()))?;
            (10, number.start..end + ten.len())
        }
    };
    let sum = digits[..17].iter().fold(0, |s, &d| (s + u32::from(d)) * 2);
    let province = value(&digits[..2]);
    let valid = matches!(province, 11..=15 | 21..=23 | 31..=37 | 41..=46 | 50..=54 | 61..=65 | 71 | 81..=83)
        && is_date(
            value(&digits[6..10]),
            value(&digits[10..12]),
            value(&digits[12..14]),
        )
        && (sum + check) % 11 == 1;
    (valid && number.is_parted_by(groups, b" -") && chars::ends_word(text, range.end))
        .then_some(range)
}
