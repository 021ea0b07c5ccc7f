//! The frame of the page, and text as it stands in it.

const STYLE: &str = include_str!("style.css");

/// Text that stays text, between tags or in a quoted attribute. XML allows no control character.
pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(
            |c: char| c.is_control() && !c.is_ascii_whitespace() || c == '\x0c',
            "\u{fffd}",
        )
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
<title>{title} · lievae report</title>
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

/// A table of text. The first row and the first column are heads.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let row = |(down, cells): (usize, Vec<String>)| {
        let cell = |(across, text): (usize, &String)| {
            let tag = if down == 0 || across == 0 { "th" } else { "td" };
            format!("<{tag}>{}</{tag}>", escape(text))
        };
        format!(
            "<tr>{}</tr>\n",
            cells.iter().enumerate().map(cell).collect::<String>()
        )
    };
    let rows: String = rows.into_iter().enumerate().map(row).collect();
    format!("<div class=\"wide\"><table>\n{rows}</table></div>\n")
}

/// A row of a [`table`], from its cells with `|` between.
pub fn heads(cells: &str) -> Vec<String> {
    cells.split('|').map(String::from).collect()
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
}
