//! Shows shares and decimals, faster than the standard formatting does.

use std::fmt::{self, Display};

/// A share from 0 to 1, and how many decimals to show of it in percent.
pub(super) struct Percent(pub f64, pub usize);

impl Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Decimal(100.0 * self.0, self.1).fmt(f)?;
        f.write_str("%")
    }
}

/// A number, and from 1 to 9 decimals. It shows as `{:.N}` does, in a fraction of the time.
pub(super) struct Decimal(pub f64, pub usize);

impl Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(value, decimals) = *self;
        let unit = 10u64.pow(decimals as u32);
        let scaled = value * unit as f64;
        let rounded = (scaled + 0.5) as u64;
        // Scaling can round a value to an exact half, so such values take the slow, exact path.
        if !(0.0..1e15).contains(&scaled) || rounded as f64 == scaled + 0.5 {
            return write!(f, "{value:.decimals$}");
        }
        let mut digits = itoa::Buffer::new();
        f.write_str(digits.format(rounded / unit))?;
        f.write_str(".")?;
        f.write_str(&digits.format(unit + rounded % unit)[1..])
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn decimals_round_as_the_standard_library_does() {
        for whole in [7.0, 200.0, 1000.0, 8000.0] {
            for (part, decimals) in (0..9000).zip([1, 2, 2].into_iter().cycle()) {
                let value = 100.0 * (f64::from(part) / whole);
                let shown = super::Decimal(value, decimals).to_string();
                assert_eq!(shown, format!("{value:.decimals$}"));
            }
        }
    }
}
