//! `bili_decompress`.

use super::{Folder, arguments};
use crate::ids::{Id, Ref};
use crate::json::Json;
use crate::recall::{self, Recall, Restored};
use crate::tokens;

/// The most attachments that one answer names.
const MOST_NAMED: usize = 20;

pub(super) fn run(recall: Recall, folder: &dyn Folder, json: Json, page_bytes: usize) -> Result<String, String> {
    let id = if json.is_object() {
        arguments::words(json.any(&["blockId", "block_id", "id", "ref"]))
    } else {
        json.raw().into()
    };
    if id.is_empty() {
        return Err("give blockId: a ref or a block id".into());
    }
    let id = id.parse::<Id>().map_err(|error| error.to_string())?;
    let [full, inline, to_file] = json.fields(["full", "inline", "toFile"]).map(arguments::flag);
    let (full, page) = (full.unwrap_or(false), json.get("page").number());
    let restored = recall.restore(id, full).map_err(|missing| missing.to_string())?;

    let mut notes = saved_media(folder, &restored);
    let wants_file = match (to_file, inline) {
        (Some(true), _) => true,
        (_, Some(inline)) => !inline,
        (Some(false), None) => false,
        (None, None) => matches!(id, Id::Block(_)) && page.is_none(),
    };
    if wants_file {
        // The name is ours, whatever the model passed as toFile, so nothing is written outside the folder.
        match folder.save_text(&format!("{id}{}.txt", if full { "-full" } else { "" }), &restored.text) {
            Ok(path) => {
                let (size, lines) = (tokens::short(tokens::of_text(&restored.text)), restored.text.lines().count());
                return Ok(format!(
                    "{id} ({size} tokens, {lines} lines) is saved at {path}\n{notes}\
                     Read or grep that file, or call again with inline: true to get it in pages."
                ));
            }
            Err(reason) => notes += &format!("It could not be saved to a file ({reason}), so it comes inline.\n"),
        }
    }
    let pages = recall::pages(&restored.text, page_bytes);
    let number = page.unwrap_or(1).max(1) as usize;
    let page = pages.get(number - 1).ok_or_else(|| format!("{id} ends with page {}", pages.len()))?;
    let label = if restored.label.is_empty() { String::new() } else { format!(" ({})", restored.label) };
    let place = match pages.len() {
        1 => String::new(),
        count if number == count => format!(", page {number} of {count}"),
        count => format!(", page {number} of {count} (ask for page {} to go on)", number + 1),
    };
    Ok(format!("{notes}{id}{label} as it was{place}:\n{page}"))
}

fn saved_media(folder: &dyn Folder, restored: &Restored) -> String {
    let line = |(index, (id, data)): (usize, &(Ref, String))| {
        if data.starts_with("http") && data.contains("://") {
            return format!("An attachment of {id} is at {}\n", crate::text::one_line(data, 2000));
        }
        match folder.save_media(&format!("{id}-{}", index + 1), data.rsplit(',').next().unwrap_or(data)) {
            Ok(path) => format!("An attachment of {id} is saved at {path}\n"),
            Err(reason) => format!("An attachment of {id} could not be saved: {reason}\n"),
        }
    };
    let mut lines: Vec<_> = restored.media.iter().enumerate().map(line).collect();
    if lines.len() > MOST_NAMED {
        let between = MOST_NAMED - 1..lines.len() - 1;
        let note = format!("The next {} are numbered likewise, up to the last:\n", between.len());
        lines.splice(between, [note]);
    }
    lines.concat()
}
