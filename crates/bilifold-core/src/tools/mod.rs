//! The four tools that are added to each request and answered in hidden rounds.

pub mod arguments;
mod compress;
mod decompress;
mod status;

use crate::conversation::Conversation;
use crate::digest::Hasher;
use crate::fit::Size;
use crate::input::Input;
use crate::json::Json;
use crate::message::{Entry, Kind};
use crate::recall::{self, Archive, Recall};
use crate::rounds::{Answer, Round};
use crate::search::{self, Hit};
use crate::tokens;

/// The name of the tool that folds.
pub const COMPRESS: &str = "bili_compress";
const DECOMPRESS: &str = "bili_decompress";
const SEARCH: &str = "bili_search";
const STATUS: &str = "bili_status";

/// A tool as it is declared to the model.
pub struct Tool {
    /// Its name.
    pub name: &'static str,
    /// What it is for. This is all the standing guidance that the model gets.
    pub description: &'static str,
    /// The JSON Schema of its arguments, in the subset that every provider takes.
    pub schema: &'static str,
}

/// Our tools, always all of them and in this order, so that the cache holds.
pub const TOOLS: [Tool; 4] = [
    Tool {
        name: COMPRESS,
        description: "Fold finished ranges of this conversation into summaries that you write. Bilifold, the context \
            manager, tags user messages and tool results with refs in <acp> tags (never write one) and folds in the \
            background, so call this only when told to, or when a long stretch is of no more use. Keep exact names, \
            what is done, what is open, and dead ends. Ids are refs or block ids.",
        schema: r#"{"type":"object","properties":{"content":{"type":"array","items":{"type":"object","properties":{"startId":{"type":"string"},"endId":{"type":"string"},"summary":{"type":"string"},"topic":{"type":"string"}},"required":["startId","endId","summary"]}},"topic":{"type":"string"},"summaryMaxChars":{"type":"integer"}},"required":["content"]}"#,
    },
    Tool {
        name: DECOMPRESS,
        description: "Restore a folded original exactly. blockId is a ref (comes inline, in pages) or a block id (goes \
            to a file unless inline). full: down to the originals, not one tier.",
        schema: r#"{"type":"object","properties":{"blockId":{"type":"string"},"full":{"type":"boolean"},"inline":{"type":"boolean"},"toFile":{"type":"boolean"},"page":{"type":"integer"}},"required":["blockId"]}"#,
    },
    Tool {
        name: SEARCH,
        description: "Search all of this conversation by keyword, folded parts too. Use it before you guess, ask again \
            or redo work that is out of view.",
        schema: r#"{"type":"object","properties":{"query":{"type":"string"},"limit":{"type":"integer"}},"required":["query"]}"#,
    },
    Tool {
        name: STATUS,
        description: "Show context use, blocks and foldable ranges.",
        schema: r#"{"type":"object","properties":{"scope":{"type":"string","enum":["compressed","uncompressed"]},"view":{"type":"string","enum":["ranges","messages"]},"tool":{"type":"string"},"sort":{"type":"string","enum":["size","age"]},"limit":{"type":"integer"}}}"#,
    },
];

/// Whether a tool's name is one of ours.
pub fn is_ours(name: &str) -> bool {
    TOOLS.iter().any(|tool| tool.name == name)
}

/// The estimate of what our tools add to a request.
pub fn tokens() -> u64 {
    TOOLS.iter().flat_map(|tool| [tool.name, tool.description, tool.schema]).map(|text| tokens::of_text(text) + 4).sum()
}

/// Where restored text and images can be saved for the host's own tools to read.
pub trait Folder {
    /// Saves text under a name of our making, and gives the file's path or why it failed.
    fn save_text(&self, name: &str, text: &str) -> Result<String, String>;

    /// The same for an image or a document in base64, adding the right ending to the name.
    fn save_media(&self, name: &str, base64: &str) -> Result<String, String>;
}

/// All that the tools work on.
pub struct Desk<'a> {
    /// The request under way.
    pub input: Input<'a>,
    /// Its conversation.
    pub conversation: &'a mut Conversation,
    /// Its rounds so far.
    pub rounds: &'a [Round],
    /// The store.
    pub archive: &'a dyn Archive,
    /// Our private folder.
    pub folder: &'a dyn Folder,
}

impl Desk<'_> {
    /// Answers the calls of our tools in a reply. `unparsed` holds, by call id, arguments that were not valid JSON.
    pub fn answer<'e>(&mut self, reply: impl Iterator<Item = Entry<'e>>, unparsed: &[(String, String)]) -> Vec<Answer> {
        let size = Size::now(self.input, self.conversation, self.rounds);
        let free = (crate::fit::BRIM - size.load).max(0.0) * self.input.capacity() as f64;
        let mut room = self.conversation.state.meter.estimate(free as u64);
        let (mut answers, mut after) = (Vec::new(), 0);
        for (entry, call) in reply.flat_map(|entry| entry.message.of(Kind::Call).map(move |call| (entry, call))) {
            if !is_ours(&call.name) {
                after += 1;
                continue;
            }
            let written = &*arguments::written(entry, call, unparsed);
            let outcome =
                self.run(&call.name, written).and_then(|text| match room.checked_sub(tokens::of_text(&text)) {
                    None if text.len() > 600 => {
                        Err("the window has no room for the answer. Ask for less, use toFile, or fold first".into())
                    }
                    left => {
                        room = left.unwrap_or(0);
                        Ok(text)
                    }
                });
            answers.push(Answer {
                id: call.id.to_string(),
                name: call.name.to_string(),
                useful: outcome.is_ok(),
                text: outcome.unwrap_or_else(|error| format!("Error: {error}.")),
                after,
                call: Hasher::default().bytes(&*call.name).bytes(written).finish(),
            });
        }
        answers
    }

    fn run(&mut self, name: &str, written: &str) -> Result<String, String> {
        let object = arguments::object(written);
        let json = Json::valid(object.as_bytes());
        match name {
            COMPRESS => compress::run(self.input, self.conversation, written),
            DECOMPRESS => decompress::run(self.recall(), self.folder, json, self.page_bytes()),
            SEARCH => {
                let query = json.any(&["query", "q", "pattern", "text"]);
                let query = if json.is_object() { arguments::words(query) } else { written.to_owned() };
                if query.trim().is_empty() {
                    return Err(r#"give a query, as in {"query": "connection refused"}"#.into());
                }
                let limit = json.get("limit").number().filter(|&limit| limit > 0).map_or(10, |limit| limit.min(50));
                Ok(list(self.recall(), &search::search(self.recall(), &query, limit as usize), self.page_bytes()))
            }
            _ => status::run(self.input, self.conversation, self.rounds, json),
        }
    }

    fn recall(&self) -> Recall<'_> {
        Recall { conversation: self.conversation, archive: self.archive, live: Some(self.input.history) }
    }

    fn page_bytes(&self) -> usize {
        (self.input.budget(self.input.settings.core_overrides.page_tokens, 12).max(100) * tokens::BYTES_PER_TOKEN)
            as usize
    }
}

/// Hits as the model reads them, within one page.
pub fn list(recall: Recall, hits: &[Hit], page_bytes: usize) -> String {
    let mut out = String::new();
    for hit in hits {
        let restored = (hit.bytes > page_bytes).then(|| recall.restore(hit.id, false).ok()).flatten();
        let page = restored.map(|restored| {
            let mut end = 0;
            let before = recall::pages(&restored.text, page_bytes).into_iter().take_while(|page| {
                end += page.len();
                end <= hit.offset
            });
            format!(", page {}", before.count() + 1)
        });
        let size = tokens::short(hit.bytes as u64 / tokens::BYTES_PER_TOKEN);
        let lines: String = hit.lines.iter().flat_map(|line| ["  | ", line, "\n"]).collect();
        let entry = format!("{} ({}, {size} tokens{})\n{lines}", hit.id, hit.label, page.unwrap_or_default());
        if !out.is_empty() && out.len() + entry.len() > page_bytes {
            break;
        }
        out += &entry;
    }
    if out.is_empty() {
        "Nothing matches. Try other words: exact names, paths or error text work best.".into()
    } else {
        out + "bili_decompress restores any of these."
    }
}
