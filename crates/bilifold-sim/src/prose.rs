//! Seeded words, sentences and lines of code.

use fastrand::Rng;

const NOUNS: &[&str] = &[
    "account", "address", "archive", "batch", "branch", "bucket", "buffer", "cache", "channel", "checksum", "client",
    "column", "commit", "config", "cursor", "deadline", "digest", "document", "entry", "event", "field", "filter",
    "frame", "handle", "header", "index", "invoice", "job", "journal", "key", "label", "layout", "lease", "limit",
    "lock", "manifest", "member", "metric", "node", "offset", "order", "owner", "packet", "page", "payload", "peer",
    "policy", "pool", "query", "queue", "quota", "range", "record", "region", "replica", "report", "request", "route",
    "row", "rule", "schema", "scope", "segment", "session", "shard", "signal", "snapshot", "socket", "source", "span",
    "state", "stream", "table", "target", "task", "tenant", "ticket", "timer", "token", "topic", "user", "version",
    "volume", "window", "worker",
];
const VERBS: &[&str] = &[
    "apply", "build", "check", "claim", "close", "collect", "compare", "decode", "drain", "emit", "encode", "expand",
    "fetch", "find", "flush", "format", "insert", "join", "load", "merge", "open", "parse", "prune", "publish", "read",
    "refresh", "register", "release", "remove", "render", "reset", "resolve", "retry", "scan", "select", "send",
    "sort", "split", "store", "update", "validate", "verify", "wrap", "write",
];
const ADJECTIVES: &[&str] = &[
    "active", "cached", "current", "default", "dirty", "empty", "expired", "final", "first", "idle", "invalid", "last",
    "local", "missing", "nested", "next", "old", "partial", "pending", "raw", "remote", "shared", "stale", "unknown",
];

// In a template, `#` and a letter stand for a word; see `Prose::fill`.
const SENTENCES: &[&str] = &[
    "The #a #n has to #v its #n before the #n can #v.",
    "We should #v the #n only when the #n is #a.",
    "`#f` does not #v the #a #n, so the #n stays #a.",
    "If the #n is #a, #v it and then #v the #n.",
    "That leaves #d #a entries in the #n after each #n.",
    "It looks as if `#T` can #v a #n that is still #a.",
    "Next, #v the #n in `#f` and keep the #a #n as it is.",
    "The #n and the #n share one #n, which is why the #n is #a.",
];
const STATEMENTS: &[&str] = &[
    "    let #i = self.#i.#f(&#n)?;",
    "    let mut #i = #T::with_capacity(#n.len() + #d);",
    "    let #i: Vec<#T> = #n.iter().filter(|#n| #n.is_#a()).collect();",
    "    if #i.is_#a() && #n.#i > #d {\n        return Err(Error::#T(#n.id));\n    }",
    "    for #n in self.#i.values() {\n        #n.#f(&mut #i, #d)?;\n    }",
    "    // The #n may be #a here, so #v the #n first.",
    "    debug!(#n = %#i, \"failed to #v the #a #n\");",
    "    self.#i.insert(#n.#n.clone(), #T::new(#i));",
    "    match #n.#f() {\n        Some(#n) => self.#f(#n),\n        None => #i += 1,\n    }",
    "    assert_eq!(#n.#f(), #d);",
    "    let #n = #n.lock().await;",
];

/// How many names of each kind are in use at a time.
const RECENT: usize = 3;

/// A source of text that depends only on its seed.
pub(crate) struct Prose {
    rng: Rng,
    /// Nouns, variables, functions and types in use. Real code repeats its names, which is why it compresses well.
    recent: [String; 4 * RECENT],
}

impl Prose {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), recent: Default::default() }
    }

    /// A number below `bound`, the same on every platform.
    pub fn below(&mut self, bound: usize) -> usize {
        self.rng.u32(..bound as u32) as usize
    }

    pub fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.below(choices.len())]
    }

    /// Replaces `#n` by a noun, `#v` by a verb, `#a` by an adjective, `#i` by a variable, `#f` by a function,
    /// `#T` by a type, `#d` by a number and `#x` by a hash.
    pub fn fill(&mut self, template: &str) -> String {
        let mut pieces = template.split('#');
        let mut text = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (slot, rest) = piece.split_at(1);
            text.push_str(&self.word(slot));
            text.push_str(rest);
        }
        text
    }

    fn word(&mut self, slot: &str) -> String {
        let recent = "nifT".find(slot).map(|kind| kind * RECENT + self.below(RECENT));
        if let Some(index) = recent.filter(|index| !self.recent[*index].is_empty())
            && self.below(100) < 85
        {
            return self.recent[index].clone();
        }
        let word = match slot {
            "n" => self.pick(NOUNS).into(),
            "v" => self.pick(VERBS).into(),
            "a" => self.pick(ADJECTIVES).into(),
            "i" => self.fill("#a_#n"),
            "f" => self.fill("#v_#n"),
            "T" => [self.pick(NOUNS), self.pick(NOUNS)].map(|noun| noun[..1].to_uppercase() + &noun[1..]).concat(),
            "d" => self.rng.u32(1..500).to_string(),
            _ => format!("{:07x}", self.rng.u32(..1 << 28)),
        };
        if let Some(index) = recent {
            self.recent[index].clone_from(&word);
        }
        word
    }

    /// One of `templates`, filled.
    pub fn one_of(&mut self, templates: &[&str]) -> String {
        let template = self.pick(templates);
        self.fill(template)
    }

    /// Whole sentences, up to the first that reaches `bytes`.
    pub fn text(&mut self, bytes: usize) -> String {
        let mut text = self.one_of(SENTENCES);
        while text.len() < bytes {
            text.push(' ');
            text.push_str(&self.one_of(SENTENCES));
        }
        text
    }

    /// Whole statements, up to the first that reaches `lines`.
    pub fn statements(&mut self, lines: usize) -> Vec<String> {
        let mut code = Vec::new();
        while code.len() < lines {
            code.extend(self.one_of(STATEMENTS).lines().map(String::from));
        }
        code
    }

    /// Whole functions, up to the first that reaches `lines`.
    pub fn functions(&mut self, lines: usize) -> Vec<String> {
        let mut code = Vec::new();
        while code.len() < lines {
            code.push(format!("/// {}", self.text(0)));
            code.push(self.fill("pub fn #f(&mut self, #n: &#T) -> Result<#T> {"));
            let body = 3 + self.below(16);
            code.extend(self.statements(body));
            code.extend([self.fill("    Ok(#n)"), "}".into(), String::new()]);
        }
        code
    }
}
