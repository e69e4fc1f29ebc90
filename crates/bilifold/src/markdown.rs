//! Other people's text inside our Markdown, where it must stay text.

/// A file name or an id on one line: as it is if it is ordinary, and else as code, with control characters escaped.
pub fn name(name: &str) -> String {
    let ordinary = name.chars().all(|c| c.is_alphanumeric() || "._-/".contains(c))
        && !name.split(['.', '-', '/']).any(|word| word.starts_with('_'));
    if ordinary { name.into() } else { code(name) }
}

/// Words on one line: as they are unless they hold markup, and else as code.
pub fn words(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let ordinary = !line.contains(|c: char| c.is_control() || "\\`*[]<>&~".contains(c))
        && !line.split(|c: char| c != '_' && !c.is_alphanumeric()).any(|word| word.starts_with('_'));
    if ordinary { line } else { code(&line) }
}

fn code(text: &str) -> String {
    let visible = |c: char| if matches!(c, '"' | '\'' | '\\') { c.to_string() } else { c.escape_debug().to_string() };
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let pad = if text.starts_with(['`', ' ']) || text.ends_with(['`', ' ']) { " " } else { "" };
    format!("{fence}{pad}{}{pad}{fence}", text.chars().map(visible).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text() {
        assert_eq!(
            [name("src/my_file.rs"), name("__init__.py"), name("`a\nb")],
            ["src/my_file.rs", "`__init__.py`", "`` `a\\nb ``"]
        );
        assert_eq!([words("Add tax,\n then test"), words("<b>x</b>")], ["Add tax, then test", "`<b>x</b>`"]);
    }
}
