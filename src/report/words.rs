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
    let places = digits as f64 - 1.0 - value.abs().log10().floor();
    (1e-3..1e6)
        .contains(&value.abs())
        .then_some(places.max(0.0) as usize)
}

/// A number and its standard error, to the same decimal if that shows the error.
pub fn with_error(value: f64, error: Option<f64>) -> String {
    match (
        error,
        decimals(value, 3),
        error.and_then(|error| decimals(error, 1)),
    ) {
        (Some(error), Some(own), Some(needed)) => {
            let decimals = own.max(needed);
            format!("{value:.decimals$} ± {error:.decimals$}")
        }
        (Some(error), ..) => format!("{} ± {}", number(value), digits(error, 1)),
        (None, ..) => number(value),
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
            [0.0, 4.321e-7, 0.012_34, 1.0, 1554.9].map(number),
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
