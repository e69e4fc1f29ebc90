//! Reading what a real host has saved, where that is no plain file.

use std::fs;

use bilifold_sim::{Action, Profile};
use serde_json::Value;

use crate::bench::{Bench, run};
use crate::hosts::OPENCODE;

#[test]
fn opencodes_database_gives_what_its_export_does() {
    let bench = Bench::new(Profile::anthropic(), |view| match view.result_of("bash") {
        None => run(view, "node part.cjs 1").thinking("Run it."),
        Some(_) => Action::text("The checks pass."),
    });
    let opencode =
        |args: &[&[&str]]| bench.run(bench.command(&OPENCODE, "opencode", &args.concat()).env("NO_PROXY", "127.0.0.1"));
    opencode(&[OPENCODE.args, &["Run the checks."]]);
    opencode(&[OPENCODE.resume, &["And again."]]);
    let (user, database) = (&bench.sandbox, bench.sandbox.path(".local/share/opencode/opencode.db"));
    let before = fs::read(&database).unwrap();

    let replay = |what: &str| user.ok(&["replay", "--json", what]).parse::<Value>().unwrap();
    let mine = replay("--mine");
    assert_eq!(mine["conversations"][0]["calls"], 4);
    assert!(user.ok(&["import", "--mine"]).contains("Conversations imported: 1"));
    assert!(user.ok(&["search", "quartzheron1X"]).contains("m00003"));
    assert!(user.ok(&["import", "../.local/share/opencode"]).contains("Already imported: 1"));
    assert!(fs::read(&database).unwrap() == before);

    let id = mine["conversations"][0]["name"].as_str().unwrap();
    let export = user.write("chat.json", opencode(&[&["export", id]]).stdout).display().to_string();
    assert_eq!(replay(&export)["total"], mine["total"]);
    assert!(user.ok(&["import", &export]).contains("Already imported: 1"));

    // A damaged row costs its own message, and a damaged file is named.
    let db = rusqlite::Connection::open(&database).unwrap();
    db.execute("UPDATE part SET data = '{' WHERE id = (SELECT max(id) FROM part)", []).unwrap();
    user.run(&["replay", "--mine"]).assert_says(0, &format!("opencode.db ({id}): message 6"));
    user.write(".local/share/opencode/opencode-dev.db", "Not a database.");
    user.run(&["replay", "--mine"]).assert_says(1, "opencode-dev.db: cannot be read as opencode's database");
}
