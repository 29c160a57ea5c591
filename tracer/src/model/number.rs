//! Reads whole numbers in the forms that people type.

/// What may stand between groups of three digits.
const SEPARATORS: [char; 6] = [',', '_', '\'', ' ', '\u{a0}', '\u{202f}'];

/// Reads a whole number such as `1000`, `1,000`, `1_000`, `1k`, `2.5M`, `1e6` or `0x400`, in any
/// letter case. The suffixes `k`, `M` and `G` are powers of 1,000.
///
/// `1.000` and `1,5` are refused, because their meaning depends on the country.
pub(crate) fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    if let Some(digits) = text.strip_prefix("0x") {
        return u64::from_str_radix(&digits.replace('_', ""), 16).ok();
    }
    let text = without_digit_groups(text.strip_prefix('+').unwrap_or(&text));
    let (number, suffix) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let exponent: u32 = match suffix {
        "" => return number.parse().ok(),
        "k" => 3,
        "m" => 6,
        "g" => 9,
        _ => suffix.strip_prefix('e')?.parse().ok()?,
    };
    let number = number.trim_end();
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let fraction = fraction.trim_end_matches('0');
    let scale = 10u64.checked_pow(exponent.checked_sub(fraction.len().try_into().ok()?)?)?;
    let digits: u64 = format!("{whole}{fraction}").parse().ok()?;
    digits.checked_mul(scale)
}

/// Takes the separators out of a leading number such as `1,000,000`, and keeps what follows it.
/// Text whose groups do not have three digits is returned as it is.
pub(crate) fn without_digit_groups(text: &str) -> String {
    let is_in_number = |c: char| c.is_ascii_digit() || SEPARATORS.contains(&c);
    let end = text.find(|c| !is_in_number(c)).unwrap_or(text.len());
    let (number, rest) = text.split_at(text[..end].trim_end().len());
    let mut groups = number.split(SEPARATORS);
    let starts_well = |first: &str| (1..=3).contains(&first.len()) && !first.starts_with('0');
    match groups.next().is_some_and(starts_well) && groups.all(|group| group.len() == 3) {
        true => number.replace(SEPARATORS, "") + rest,
        false => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_gives_the_same_number() {
        assert_eq!(parse_number("2.5k"), Some(2500));
        for text in [
            "10000",
            " +10000\r\n",
            "10,000",
            "10_000",
            "10 000",
            "10'000",
            "10k",
            "10 K",
            "10.0k",
            "0.01M",
            "1e4",
            "1E+4",
            "0x2710",
        ] {
            assert_eq!(parse_number(text), Some(10_000), "{text}");
        }
        assert_eq!(parse_number("1,500k"), Some(1_500_000));
        assert_eq!(parse_number("18446744073709551615"), Some(u64::MAX));
    }

    #[test]
    fn ambiguous_fractional_and_huge_numbers_are_refused() {
        for text in [
            "",
            "k",
            "1.000",
            "1,5",
            "1,5k",
            "0,500k",
            "1,0000",
            ",100",
            "1.5",
            "1.2345k",
            "-1",
            "1e-3",
            "1e20",
            "99999999999G",
            "10kk",
            "1 2",
            "ten",
            "١٠",
        ] {
            assert_eq!(parse_number(text), None, "{text}");
        }
    }
}
