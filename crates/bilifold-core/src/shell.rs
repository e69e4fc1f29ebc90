//! Guesses from a command line which files it shows and which it may change. Nothing here runs anything.

/// The words of each simple command, without quotes, and whether a pipe feeds it.
fn commands(line: &str) -> Vec<(Vec<String>, bool)> {
    let mut commands = vec![(vec![String::new()], false)];
    let (mut quote, mut chars) = (None, line.chars().peekable());
    while let Some(c) = chars.next() {
        let Some((words, _)) = commands.last_mut() else { break };
        match (quote, c) {
            (Some(open), _) if c == open => quote = None,
            (None, '\'' | '"') => quote = Some(c),
            (None, '&') if words.last().is_some_and(|word| word.ends_with('>')) => _ = words.pop(),
            (None, ';' | '&' | '|' | '\n') => {
                let doubled = chars.next_if_eq(&c).is_some();
                commands.push((vec![String::new()], c == '|' && !doubled));
            }
            (None, ' ' | '\t') => words.push(String::new()),
            _ => match words.last_mut() {
                Some(word) => word.push(c),
                None => words.push(c.into()),
            },
        }
    }
    commands.iter_mut().for_each(|(words, _)| words.retain(|word| !word.is_empty()));
    commands.retain(|(words, _)| !words.is_empty());
    commands
}

fn is_file(word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word);
    !word.starts_with('-')
        && (name.contains('.') || word.contains('/'))
        && name.contains(char::is_alphabetic)
        && !word.contains(['*', '$', '>', '<', ' ', ',', '\n'])
}

/// The files whose lines make up the command's whole output.
pub fn files_shown(line: &str) -> Vec<String> {
    let mut files: Vec<String> = Vec::new();
    for (words, piped) in commands(line) {
        let prints =
            matches!(&*words[0], "cat" | "head" | "tail" | "nl") || words.starts_with(&["sed".into(), "-n".into()]);
        if words.iter().any(|word| word.starts_with('>') || word.starts_with("<<")) {
            return Vec::new();
        } else if prints && !piped {
            files.extend(words[1..].iter().filter(|word| is_file(word)).cloned());
        } else if !prints && !matches!(&*words[0], "cd" | "echo" | "printf") {
            return Vec::new();
        }
    }
    files.dedup();
    files
}

/// What a command may have changed.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Reach {
    /// It moves the whole work tree, as a checkout does.
    pub everything: bool,
    /// Files and folders that it names.
    pub paths: Vec<String>,
}

/// What a command may have changed.
pub fn reach(line: &str) -> Reach {
    const MOVES: [&str; 10] =
        ["checkout", "switch", "stash", "merge", "rebase", "pull", "restore", "apply", "cherry-pick", "revert"];
    const HARMLESS: [&str; 5] = ["-b", "-c", "list", "show", "--staged"];
    const WRITERS: [&str; 7] = ["mv", "cp", "rm", "tee", "patch", "truncate", "rustfmt"];
    const SCRIPTS: [&str; 5] = ["python", "python3", "node", "perl", "ruby"];
    let mut reach = Reach::default();
    for (words, _) in commands(line) {
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&&**word));
        let mut named: Vec<_> = words[1..].iter().filter(|word| is_file(word)).cloned().collect();
        if words[0] == "git" && (has(&MOVES) || has(&["--hard"])) && !has(&HARMLESS) {
            reach.everything |= !has(&["--", "restore", "--ours", "--theirs"]) || named.is_empty();
        } else if SCRIPTS.contains(&&*words[0]) && ["write", "-i", "-pi", "-0pi"].iter().any(|word| line.contains(word))
        {
            named = line
                .split(|c: char| c.is_whitespace() || "'\"()=".contains(c))
                .filter(|word| is_file(word))
                .map(Into::into)
                .collect();
        } else if !(WRITERS.contains(&&*words[0]) || has(&["mv", "rm", "--write", "--fix"]) || writes_in_place(&words))
        {
            let targets = words.windows(2).filter(|pair| matches!(&*pair[0], ">" | ">>")).map(|pair| &*pair[1]);
            let joined =
                words.iter().filter_map(|word| word.strip_prefix('>')).map(|word| word.trim_start_matches('>'));
            named = targets.chain(joined).filter(|word| is_file(word)).map(Into::into).collect();
        }
        reach.paths.extend(named);
    }
    reach
}

fn writes_in_place(words: &[String]) -> bool {
    let flag = |wanted: &str| words.iter().any(|word| word.starts_with(wanted));
    (words.iter().any(|word| word == "sed") && (flag("-i") || flag("--in-place")))
        || (words[0].contains("fmt") && flag("-w"))
}
