//! The frame of the page, and text and numbers as they stand in it.

const STYLE: &str = include_str!("style.css");

/// Text that stays text, between tags or in a quoted attribute.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

/// A whole page, from its title as text and its body as HTML.
pub fn document(title: &str, body: &str) -> String {
    let (title, version) = (escape(title), env!("CARGO_PKG_VERSION"));
    format!(
        r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{STYLE}</style>
</head>
<body>
<h1>{title}</h1>
{body}<footer>Written by lievae {version}.</footer>
</body>
</html>
"#
    )
}

pub fn section(heading: &str, body: &str) -> String {
    format!("<section>\n<h2>{heading}</h2>\n{body}\n</section>\n")
}

/// A number to three digits, or to the unit if it has more.
pub fn number(value: f64) -> String {
    if value == 0.0 {
        "0".into()
    } else if (1e-3..1e6).contains(&value.abs()) {
        let decimals = (2.0 - value.abs().log10().floor()).max(0.0) as usize;
        format!("{value:.decimals$}")
    } else {
        format!("{value:.2e}")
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
    fn markup_is_escaped_once() {
        assert_eq!(
            escape(r#"<a b="&lt;">"#),
            "&lt;a b=&quot;&amp;lt;&quot;&gt;"
        );
    }

    #[test]
    fn numbers_keep_three_digits() {
        assert_eq!(
            [0.0, 4.321e-7, 0.012_34, 1.0, 1554.9].map(number),
            ["0", "4.32e-7", "0.0123", "1.00", "1555"]
        );
    }
}
