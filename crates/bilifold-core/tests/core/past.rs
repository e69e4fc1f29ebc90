//! A conversation's past, in a wire format of the tests' own and an archive in memory.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use bilifold_core::block::Author;
use bilifold_core::conversation::Conversation;
use bilifold_core::fold::{self, Draft};
use bilifold_core::history::{History, Layout};
use bilifold_core::ids::Ref;
use bilifold_core::input::{Head, Input};
use bilifold_core::json::Json;
use bilifold_core::message::{Message, Owned, Part, Role, Shapes};
use bilifold_core::models::{Learned, Model};
use bilifold_core::path::Anchor;
use bilifold_core::recall::{Archive, Recall};
use bilifold_core::settings::Settings;
use bilifold_core::{original, terms};
use serde_json::{Value, json};

/// Each message is one part, named by its first key.
struct Plain;

impl Shapes for Plain {
    fn name(&self) -> &'static str {
        "plain"
    }

    fn message(&self, json: Json) -> Option<Message> {
        let (first, id) = (json.members().find(|member| !matches!(member.key, b"id" | b"name"))?, json.get("id"));
        let text = |role| Message::new(role, vec![Part::text(role, json, first.value)]);
        Some(match first.key {
            b"user" => text(Role::User),
            b"model" => text(Role::Model),
            b"system" => text(Role::System),
            b"call" => Message::new(Role::Model, vec![Part::call(json, id, json.get("name"), first.value)]),
            _ => Message::new(Role::User, vec![Part::result(json, id, &[first.value], Vec::new())]),
        })
    }

    fn user_message(&self, text: &str, _: Option<&str>) -> String {
        json!({"user": text}).to_string()
    }

    fn text_part(&self, text: &str) -> String {
        json!(text).to_string()
    }

    fn result(&self, id: &str, _: &str, text: &str) -> String {
        json!({"id": id, "result": text}).to_string()
    }

    fn around_results(&self) -> Option<(&'static str, &'static str)> {
        None
    }
}

/// A history in the making.
#[derive(Default)]
pub struct Script(Vec<Value>);

impl Script {
    /// Adds what `user`, `model` or `system` says.
    pub fn say(&mut self, who: &str, text: &str) -> &mut Self {
        self.0.push(json!({who: text}));
        self
    }

    pub fn call(&mut self, name: &str, arguments: Value, result: &str) -> &mut Self {
        let id = format!("call{}", self.0.len());
        self.0.extend([json!({"id": id, "name": name, "call": arguments}), json!({"id": id, "result": result})]);
        self
    }

    pub fn output(&mut self, result: &str) -> &mut Self {
        self.call("bash", json!({"command": "run"}), result)
    }

    pub fn stored(&self) -> Past {
        let bytes = serde_json::to_vec(&self.0).unwrap();
        let (layout, _) = Layout::read(&Plain, &bytes, &Layout::default()).unwrap();
        let history = History { shapes: &Plain, bytes: &bytes, layout: &layout };
        let mut conversation = Conversation::default();
        conversation.extend(history, Vec::new());
        conversation.path.iter_mut().zip(0..).for_each(|(node, row)| node.row = Some(row));
        let step = |depth| {
            let originals = original::originals(history.entries(depth), Ref(0));
            let text: String = originals.iter().flat_map(|original| [&original.text, "\n"]).collect();
            let text = terms::uncoloured(&text);
            let terms = terms::distinct(&text, &terms::lower(&text)).into_iter().map(String::from).collect();
            (history.entries(depth).map(|entry| Owned::read(&Plain, entry.bytes).unwrap()).collect(), terms)
        };
        let steps = (0..history.steps().len()).map(step).collect();
        Past {
            conversation,
            steps,
            is_down: false,
            model: "claude-opus-4-5",
            settings: Settings::default(),
            bytes,
            layout,
        }
    }
}

pub struct Past {
    pub conversation: Conversation,
    /// Whether the store fails.
    pub is_down: bool,
    pub model: &'static str,
    pub settings: Settings,
    steps: Vec<(Vec<Owned>, HashSet<String>)>,
    bytes: Vec<u8>,
    layout: Layout,
}

impl Past {
    pub fn recall(&self) -> Recall<'_> {
        let live = Some(History { shapes: &Plain, bytes: &self.bytes, layout: &self.layout });
        Recall { conversation: &self.conversation, archive: self, live }
    }

    pub fn fold(&mut self, depths: RangeInclusive<usize>, summary: &str) {
        let (first, last) = (*depths.start(), Anchor::at(&self.conversation.path, *depths.end()));
        let draft = Draft { first, last, topic: String::new(), summary: summary.into(), author: Author::Model };
        self.with(|input, conversation| fold::land(input, conversation, &draft)).unwrap();
    }

    /// Works on the conversation as a request for it would.
    pub fn with<T>(&mut self, job: impl FnOnce(Input, &mut Conversation) -> T) -> T {
        let model = Model::resolve(self.model, &self.settings, None, Learned::default());
        let history = History { shapes: &Plain, bytes: &self.bytes, layout: &self.layout };
        job(Input { history, head: &Head::default(), model: &model, settings: &self.settings }, &mut self.conversation)
    }
}

impl Archive for Past {
    fn step(&self, row: i64) -> Option<Vec<Owned>> {
        (!self.is_down).then(|| self.steps[row as usize].0.clone())
    }

    fn find(&self, terms: &[&str], rows: RangeInclusive<i64>, visit: &mut dyn FnMut(i64) -> bool) -> bool {
        let holds_all = |&row: &i64| terms.iter().all(|&term| self.steps[row as usize].1.contains(term));
        _ = !self.is_down && rows.rev().filter(holds_all).all(visit);
        !self.is_down
    }
}

/// Up to `most` of the pieces, picked at random and joined.
pub fn jumble(random: &mut fastrand::Rng, pieces: &[&str], most: usize) -> String {
    (0..random.usize(..=most)).map(|_| pieces[random.usize(..pieces.len())]).collect()
}
