use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::memory::{import, transcript, two_projects};

#[test]
fn a_client_searches_and_restores_this_project_alone() {
    let user = two_projects();
    let mut server = user.command(&["mcp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, mut output) = (server.stdin.take().unwrap(), BufReader::new(server.stdout.take().unwrap()).lines());
    let mut ask = |method: &str, params: Value| {
        writeln!(input, "{}", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})).unwrap();
        let answer: Value = serde_json::from_str(&output.next().unwrap().unwrap()).unwrap();
        if method == "initialize" {
            writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).unwrap();
        }
        answer["result"].clone()
    };
    let hello =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    assert_eq!(ask("initialize", hello)["serverInfo"]["name"], "bilifold");
    let tools = ask("tools/list", json!({}))["tools"].take();
    let tools: Vec<_> = tools
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| json!([tool["name"], tool["annotations"]["readOnlyHint"]]))
        .collect();
    assert_eq!(tools, [json!(["search", true]), json!(["restore", true])]);

    let mut call = |name: &str, arguments: Value| {
        let result = ask("tools/call", json!({"name": name, "arguments": arguments}));
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    };
    let hits = call("search", json!({"query": "roundTax"})).unwrap();
    assert!(hits.starts_with("here/m00005") && !hits.contains("secretive"), "{hits}");
    assert!(call("restore", json!({"address": "here/m00005"})).unwrap().ends_with("at line 7"));
    assert!(call("restore", json!({"address": "away/m00003"})).unwrap_err().contains("no conversation"));
    assert!(call("search", json!({})).unwrap_err().contains("query"));

    let long = "a line of output\n".repeat(3000);
    import(&user, &transcript(&user, "later", "project", "2020-02-02", &[&long]));
    let pages = [1, 2].map(|page| call("restore", json!({"address": "later/m3", "page": page})).unwrap());
    assert_eq!(pages.map(|page| page.split_once(" of 2:\n").unwrap().1.to_owned()).concat(), long);

    drop(input);
    assert!(server.wait().unwrap().success());
}
