//! Comparing paths as agents write them: absolute or relative, with `..`, and with either kind of slash.

/// A path without `.` and `..`, below `folder` if it is relative.
pub fn resolve(folder: &str, path: &str) -> String {
    let is_absolute = path.starts_with(['/', '\\', '~']) || path.get(1..2) == Some(":");
    let whole = if is_absolute || folder.is_empty() { path.to_owned() } else { format!("{folder}/{path}") };
    let mut parts: Vec<&str> = Vec::new();
    for (at, part) in whole.split(['/', '\\']).enumerate() {
        match part {
            "" if at > 0 => {}
            "." => {}
            ".." if parts.last().is_some_and(|last| !matches!(*last, "" | "..")) => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// The last part of a path.
pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Whether two resolved paths can name one file. Links and unknown working folders can make any start differ, so
/// only the file's name and its folder's can tell them apart.
pub fn may_be_same(one: &str, other: &str) -> bool {
    // Each call is compared with each excerpt, and splitting bytes starts faster than splitting text.
    let [one, other] = [one, other].map(|path| path.as_bytes().rsplit(|&byte| byte == b'/'));
    one.zip(other)
        .take(2)
        .take_while(|(one, other)| !matches!(*one, b".." | b"~") && !matches!(*other, b".." | b"~"))
        .all(|(one, other)| one.eq_ignore_ascii_case(other))
}

/// Whether a change to `target`, a file or a folder, can reach the file at `path`.
pub fn may_reach(target: &str, path: &str) -> bool {
    // A relative path may lie in any folder.
    let may_be_folder = !name(target).contains('.') && !path.starts_with('/');
    target.is_empty()
        || may_be_folder
        || may_be_same(target, path)
        || path.split('/').any(|part| part.eq_ignore_ascii_case(name(target)))
}

/// The folder that most of these absolute paths lie in, with its last slash. Naming it once shortens them all.
pub fn common_folder<'a>(paths: impl Iterator<Item = &'a str>) -> &'a str {
    let mut paths: Vec<_> = paths.filter(|path| path.starts_with('/')).collect();
    paths.sort_unstable();
    let Some(&middle) = paths.get(paths.len() / 2) else { return "" };
    let holds_most =
        |folder: &&str| paths.iter().filter(|path| path.starts_with(folder)).count() * 5 >= paths.len() * 4;
    let mut folders = middle.rmatch_indices('/').map(|(at, _)| &middle[..=at]);
    folders.find(holds_most).filter(|folder| folder.len() > 8 && paths.len() > 1).unwrap_or("")
}
