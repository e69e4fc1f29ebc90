//! Long coding conversations, made from a seed.

use std::collections::VecDeque;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::json;

use crate::prose::Prose;
use crate::{Message, Part, Role};

/// The most files in the imagined repository. Past it, a new file takes the place of an old one.
const FILES: usize = 300;

/// A coding conversation with `calls` replies by the model, of about 1,000 tokens each with their results.
pub fn conversation(seed: u64, calls: usize) -> Vec<Message> {
    Conversation::new(seed, calls).collect()
}

/// The identifiers in a generated text that occur nowhere else in its conversation, for tests of search.
pub fn rare_identifiers(text: &str) -> impl Iterator<Item = &str> {
    static RARE: LazyLock<Regex> = LazyLock::new(|| Regex::new("[a-z]+_zq[0-9a-f]{8}").expect("a valid pattern"));
    RARE.find_iter(text).map(|found| found.as_str())
}

struct File {
    path: String,
    lines: Vec<String>,
}

/// Lines of a file that the agent has read.
#[derive(Clone, Copy)]
struct Excerpt {
    file: usize,
    start: usize,
    end: usize,
}

/// [`conversation`] as an iterator, which needs little memory however long it runs.
///
/// The user sets one task after another. For each, the agent searches and reads, then edits and runs tests, and
/// reports. An edit quotes lines that were read before, at times during an earlier task.
pub struct Conversation {
    prose: Prose,
    calls_left: usize,
    ready: VecDeque<Message>,
    files: Vec<File>,
    /// The newest comes last.
    excerpts: Vec<Excerpt>,
    /// The replies that the task has had, and will have.
    step: usize,
    steps: usize,
    serial: u32,
}

impl Iterator for Conversation {
    type Item = Message;

    fn next(&mut self) -> Option<Message> {
        if self.ready.is_empty() && self.calls_left > 0 {
            self.calls_left -= 1;
            self.advance();
        }
        self.ready.pop_front()
    }
}

impl Conversation {
    /// The conversation of this seed, with `calls` replies by the model.
    pub fn new(seed: u64, calls: usize) -> Self {
        Self {
            prose: Prose::new(seed),
            calls_left: calls,
            ready: VecDeque::new(),
            files: Vec::new(),
            excerpts: Vec::new(),
            step: 0,
            steps: 0,
            serial: 0,
        }
    }

    /// Adds one reply, with the user's message before it or the results after it.
    fn advance(&mut self) {
        if self.step == self.steps {
            (self.step, self.steps) = (0, self.size(3, 45));
            let request = self.request();
            self.ready.push_back(Message::user(request));
        }
        self.step += 1;
        let mut reply = Message::new(Role::Assistant, []);
        if self.chance(45) {
            reply.parts.push(Part::thinking(self.words(60, 1_500)));
        }
        if self.step == self.steps || self.calls_left == 0 {
            reply.parts.push(Part::text(self.words(200, 2_000)));
            return self.ready.push_back(reply);
        }
        if self.chance(40) {
            reply.parts.push(Part::text(self.words(20, 250)));
        }
        let mut results = Message::new(Role::User, []);
        let exploring = self.step * 3 <= self.steps || self.excerpts.is_empty();
        for _ in 0..if exploring && self.chance(25) { 2 + self.prose.below(2) } else { 1 } {
            let (call, output) = self.use_tool(exploring);
            let call = call.with_id(format!("call_{:08}", self.next_serial()));
            let error = output.is_err();
            results.parts.push(Part { error, ..Part::result(&call, output.unwrap_or_else(|failure| failure)) });
            reply.parts.push(call);
        }
        self.ready.extend([reply, results]);
    }

    fn use_tool(&mut self, exploring: bool) -> (Part, Result<String, String>) {
        match (exploring, self.prose.below(100)) {
            (true, 0..50) | (false, 0..14) => self.read(),
            (true, 50..80) | (false, 14..24) => self.grep(),
            (true, _) | (false, 24..38) => self.git_log(),
            (false, 38..72) => self.edit(),
            (false, 72..76) => self.write(),
            (false, _) => self.run_tests(),
        }
    }

    fn request(&mut self) -> String {
        if self.serial > 0 && self.chance(15) {
            return self.prose.pick(&["continue", "Yes, go ahead.", "Run the tests again, please."]).into();
        }
        let ask = self.prose.one_of(&[
            "Please make `#f` #v the #a #n.",
            "The #n tests fail since the last #n change. Find out why and fix it.",
            "Add a way to #v each #n, and do not touch the #n code.",
            "Review how we #v the #n, then simplify it.",
        ]);
        let paste = if self.chance(10) { format!("\n\n{}", self.test_output(60, true)) } else { String::new() };
        format!("{ask} {}{paste}", self.words(30, 600))
    }

    fn read(&mut self) -> (Part, Result<String, String>) {
        let file = if self.files.is_empty() || self.chance(45) { self.new_file(60, 900) } else { self.known_file() };
        let total = self.files[file].lines.len();
        let length = if total < 260 { total } else { self.size(40, 260) };
        let start = self.prose.below(total - length + 1);
        self.note(Excerpt { file, start, end: start + length });
        let File { path, lines } = &self.files[file];
        let numbered: Vec<_> =
            (start..start + length).map(|index| format!("{:>6}\t{}", index + 1, lines[index])).collect();
        (Part::call("read", json!({"file_path": path, "offset": start + 1, "limit": length})), Ok(numbered.join("\n")))
    }

    /// Replaces lines by as many new ones, so that the other excerpts stay true.
    fn edit(&mut self) -> (Part, Result<String, String>) {
        let age = self.size(1, if self.step.is_multiple_of(6) { 16 } else { 5 }).min(self.excerpts.len());
        let excerpt = self.excerpts[self.excerpts.len() - age];
        let length = self.size(3, 24).min(excerpt.end - excerpt.start);
        let start = excerpt.start + self.prose.below(excerpt.end - excerpt.start - length + 1);
        let (new, failed) = (self.prose.statements(length), self.chance(4));
        let File { path, lines } = &mut self.files[excerpt.file];
        let old = &mut lines[start..start + length];
        let arguments =
            json!({"file_path": path, "old_string": old.join("\n"), "new_string": new[..length].join("\n")});
        if failed {
            return (Part::call("edit", arguments), Err(format!("{path} has changed since it was read.")));
        }
        old.clone_from_slice(&new[..length]);
        (Part::call("edit", arguments), Ok(format!("Updated {path}.")))
    }

    fn write(&mut self) -> (Part, Result<String, String>) {
        let file = self.new_file(30, 200);
        self.note(Excerpt { file, start: 0, end: self.files[file].lines.len() });
        let File { path, lines } = &self.files[file];
        (Part::call("write", json!({"file_path": path, "content": lines.join("\n")})), Ok(format!("Created {path}.")))
    }

    fn grep(&mut self) -> (Part, Result<String, String>) {
        let (pattern, most) = (self.prose.fill("_#n"), self.size(4, 90));
        let first = self.prose.below(self.files.len().max(1));
        let mut hits = Vec::new();
        for File { path, lines } in self.files.iter().cycle().skip(first).take(self.files.len().min(12)) {
            let found = lines.iter().enumerate().filter(|(_, line)| line.contains(&pattern));
            hits.extend(found.take(most - hits.len()).map(|(index, line)| format!("{path}:{}:{line}", index + 1)));
        }
        let output = if hits.is_empty() { "No matches.".into() } else { hits.join("\n") };
        (Part::call("grep", json!({"pattern": pattern, "path": "src"})), Ok(output))
    }

    fn git_log(&mut self) -> (Part, Result<String, String>) {
        let count = self.size(3, 80);
        let mut log: Vec<_> = (1..count).map(|_| self.prose.fill("#x #n: #v the #a #n in #f")).collect();
        log.push(format!("{} {}", self.prose.fill("#x #n: remove"), self.rare_identifier()));
        (Part::call("bash", json!({"command": format!("git log --oneline -{count}")})), Ok(log.join("\n")))
    }

    fn run_tests(&mut self) -> (Part, Result<String, String>) {
        let (tests, failed) = (self.size(4, 200), self.chance(35));
        let output = self.test_output(tests, failed);
        let call = Part::call("bash", json!({"command": self.prose.fill("cargo test #n::")}));
        (call, if failed { Err(output) } else { Ok(output) })
    }

    fn test_output(&mut self, tests: usize, failed: bool) -> String {
        let mut lines = vec![format!("running {tests} tests")];
        lines.extend((1..tests).map(|_| self.prose.fill("test #n::tests::#f_when_#a ... ok")));
        let rare = self.rare_identifier();
        lines.push(format!("test regression::{rare} ... {}", if failed { "FAILED" } else { "ok" }));
        lines.push(self.prose.fill(if failed {
            "\npanicked at src/#n/#n.rs:#d:9:\nassertion failed: #a #n\n  left: #d\n right: #d\n\ntest result: FAILED"
        } else {
            "\ntest result: ok; finished in 0.#ds"
        }));
        lines.join("\n")
    }

    fn new_file(&mut self, shortest: usize, longest: usize) -> usize {
        let lines = self.size(shortest, longest);
        let path = format!("{}_{}.rs", self.prose.fill("src/#n/#f"), self.next_serial());
        let file = File { path, lines: self.prose.functions(lines) };
        if self.files.len() < FILES {
            self.files.push(file);
            return self.files.len() - 1;
        }
        let index = self.prose.below(FILES);
        self.files[index] = file;
        self.excerpts.retain(|excerpt| excerpt.file != index);
        index
    }

    /// Mostly a file that is in play.
    fn known_file(&mut self) -> usize {
        if self.excerpts.is_empty() || self.chance(30) {
            return self.prose.below(self.files.len());
        }
        self.excerpts[self.prose.below(self.excerpts.len())].file
    }

    fn note(&mut self, excerpt: Excerpt) {
        self.excerpts.push(excerpt);
        if self.excerpts.len() > 16 {
            self.excerpts.remove(0);
        }
    }

    fn rare_identifier(&mut self) -> String {
        // An odd factor scatters the numbers and keeps them distinct.
        format!("{}_zq{:08x}", self.prose.fill("#n"), self.next_serial().wrapping_mul(0x9e37_79b1))
    }

    fn next_serial(&mut self) -> u32 {
        self.serial += 1;
        self.serial
    }

    fn words(&mut self, shortest: usize, longest: usize) -> String {
        let bytes = self.size(shortest, longest);
        self.prose.text(bytes)
    }

    /// Small sizes are common and large ones rare.
    fn size(&mut self, least: usize, most: usize) -> usize {
        let ceiling = 1 + self.prose.below(most - least + 1);
        least + self.prose.below(ceiling)
    }

    fn chance(&mut self, percent: usize) -> bool {
        self.prose.below(100) < percent
    }
}
