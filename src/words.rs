//! Numbers as they stand in text.

/// A number to three digits, or to the unit if it has more.
pub fn number(value: f64) -> String {
    digits(value, 3)
}

/// A number to two digits, for a key or an axis.
pub fn short(value: f64) -> String {
    digits(value, 2).replace('-', "−")
}

fn digits(value: f64, digits: usize) -> String {
    match decimals(value, digits) {
        _ if value == 0.0 => "0".into(),
        Some(decimals) => format!("{value:.decimals$}"),
        None => format!("{value:.*e}", digits - 1),
    }
}

/// The decimals that show so many digits; `None` if the number needs an exponent.
fn decimals(value: f64, digits: usize) -> Option<usize> {
    // 0.9996 rounds to 1, and then has a digit before the point.
    let rounded_up = value.abs() / (1.0 - 0.5 * 0.1f64.powi(digits as i32));
    let places = digits as f64 - 1.0 - rounded_up.log10().floor();
    (1e-3..1e6)
        .contains(&value.abs())
        .then_some(places.max(0.0) as usize)
}

/// A number and its standard error, to the same decimal unless the error is far smaller.
pub fn with_error(value: f64, error: Option<f64>) -> String {
    let Some(error) = error else {
        return number(value);
    };
    let needed = -error.log10().floor();
    match decimals(value, 3) {
        Some(own) if needed <= own as f64 + 2.0 => {
            let decimals = own.max(needed as usize);
            format!("{value:.decimals$} ± {error:.decimals$}")
        }
        _ => format!("{} ± {}", number(value), digits(error, 1)),
    }
}

/// How many of a whole: "none", "all" or "3".
pub fn part(part: usize, whole: usize) -> String {
    match part {
        0 => "none".into(),
        _ if part == whole => "all".into(),
        _ => part.to_string(),
    }
}

/// A count with its noun: "1 step", "2,000 steps".
pub fn count(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", indicatif::HumanCount(count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        assert_eq!(
            [0.0, 4.321e-7, 0.012_34, 0.9996, 1554.9].map(number),
            ["0", "4.32e-7", "0.0123", "1.00", "1555"]
        );
    }

    #[test]
    fn an_error_is_never_rounded_away() {
        let shown = [(1.234, 0.056), (12.34, 0.004), (4.321e-7, 2e-8)];
        assert_eq!(
            shown.map(|(value, error)| with_error(value, Some(error))),
            ["1.23 ± 0.06", "12.340 ± 0.004", "4.32e-7 ± 2e-8"]
        );
    }
}
