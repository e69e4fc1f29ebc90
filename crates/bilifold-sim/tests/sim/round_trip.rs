use bilifold_sim::{Action, Error, Format, Gate, Kind, Message, Part, Point, Profile, Role};
use serde_json::{Value, json};

use crate::{modes, reader, start};

#[tokio::test]
async fn the_provider_sees_what_the_agent_holds() {
    for (profile, stream) in modes() {
        let profile = Profile { binds_thinking: true, reasoning_content: true, ..profile };
        let (provider, mut agent) = start(profile, |view| reader(view).chunks(7)).await;
        (agent.stream, agent.zstd) = (stream, stream);
        agent.history.push(Message::new(Role::User, [Part::text("A picture"), Part::image(280, 56, 100)]));
        agent.run("Read them.", |call| format!("file {}", call.json()["path"])).await.unwrap();
        let answer = agent.run("Again.", |_| "日本語\n\"quoted\"".into()).await.unwrap();

        assert_eq!(answer.text(), "It says: 日本語\n\"quoted\"");
        assert_eq!(Some(answer.usage), provider.log()[3].usage);
        let views = provider.views();
        assert!(views.windows(2).all(|pair| pair[1].extends(&pair[0]) && !pair[0].extends(&pair[1])));
        agent.history.pop();
        let held: Vec<_> = agent.history.into_iter().flat_map(|message| message.parts).collect();
        assert_eq!(views[3].parts().map(|part| Part { cache: None, ..part.clone() }).collect::<Vec<_>>(), held);
        assert_eq!(held.iter().filter(|part| part.kind == Kind::Thinking).count(), 3);
    }
}

#[tokio::test]
async fn a_broken_reply_is_never_taken_for_a_whole_one() {
    for (profile, stream) in modes() {
        for point in [Point::Opened, Point::FirstOutput, Point::BeforeClose] {
            let (_provider, mut agent) = start(profile.clone(), move |view| match view.tail_text().lines().last() {
                Some("die") => reader(view).at(point).die(),
                Some("cut") => reader(view).at(point).cut(),
                _ => reader(view).at(point).fail(529, "Overloaded"),
            })
            .await;
            agent.stream = stream;
            assert!(matches!(agent.say("die").await, Err(Error::Connection(_))));
            assert!(matches!(agent.say("cut").await, Err(Error::Malformed { .. })));
            match agent.say("fail").await {
                Err(Error::Stream(event)) if stream => assert!(event.contains("Overloaded")),
                Err(Error::Status { status: 529, .. }) if !stream => {}
                other => panic!("{other:?}"),
            }
        }
    }
}

#[tokio::test]
async fn a_stream_with_a_repeated_or_missing_piece_is_malformed() {
    let cases = [
        (Format::Anthropic, "message_start", "event: ping", "second message_start"),
        (Format::Anthropic, "content_block_stop", "event: content_block_start", "index"),
        (Format::Chat, "\"finish_reason\":\"tool_calls\"", "data: [DONE]", "after finish_reason"),
        (Format::Responses, "response.created", "event: response.completed", "sequence_number"),
        (Format::Gemini, "finishReason", "data: ", "after finishReason"),
    ];
    for (format, repeated, before, problem) in cases {
        let (_provider, mut agent) = start(Profile::of(format), reader).await;
        let raw = agent.say("Go.").await.unwrap().raw;
        let frame = raw.split_inclusive("\n\n").find(|frame| frame.contains(repeated)).unwrap();
        let (head, tail) = raw.split_at(raw.rfind(before).unwrap());
        let spliced = format!("{head}{frame}{tail}");
        let (_provider, mut agent) = start(Profile::of(format), move |_| Action::http(200, &spliced)).await;
        let error = agent.say("Go.").await.unwrap_err();
        assert!(matches!(&error, Error::Malformed { problem: found, .. } if found.contains(problem)), "{error}");
    }
}

#[tokio::test]
async fn a_gate_holds_the_rest_of_a_stream_and_sees_the_caller_leave() {
    for format in Format::ALL {
        let gate = Gate::new();
        let action = Action::text("early later").thinking("Hm.").pause(&gate);
        let (_provider, mut agent) = start(Profile::of(format), move |_| action.clone()).await;
        agent.history.push(Message::user("Go."));
        let mut response = agent.post(&agent.path(), agent.body().to_string()).await.unwrap();
        let mut seen = String::new();
        while !seen.contains("early") {
            seen.push_str(str::from_utf8(&response.chunk().await.unwrap().unwrap()).unwrap());
        }
        assert!(!seen.contains("later"));
        drop(response);
        gate.abandoned().await;
        gate.open();
        assert_eq!(agent.send().await.unwrap().text(), "early later");
    }
}

#[tokio::test]
async fn scripted_errors_headers_and_fields_arrive() {
    for (profile, stream) in modes() {
        let (provider, mut agent) = start(profile, |view| match view.messages.len() {
            1 => Action::error(429, "Slow down").header("retry-after", "3"),
            _ => Action::text("Fine.").field("novel", json!([1])).insert(": keep-alive\n\n"),
        })
        .await;
        agent.stream = stream;
        let Err(Error::Status { status: 429, headers, body }) = agent.say("One.").await else { panic!("no 429") };
        assert_eq!(headers["retry-after"], "3");
        assert_eq!(body.parse::<Value>().unwrap()["error"]["message"], "Slow down");
        assert_eq!(agent.say("Two.").await.unwrap().body["novel"], json!([1]));
        assert_eq!(provider.ledger().requests, 1);
    }
}

#[tokio::test]
async fn safeguards_get_a_verdict_for_each_call() {
    let (_provider, mut agent) = start(Profile::anthropic(), reader).await;
    agent.fields.insert("safeguards".into(), json!([{"type": "dangerous_tool_use"}]));
    let answer = agent.say("Go.").await.unwrap();
    let verdicts = answer.body["safeguard_results"][0]["status"]["tool_uses"].as_object().unwrap();
    assert!(verdicts.keys().eq(answer.calls().iter().map(|call| &call.id)));
}

#[tokio::test]
async fn token_counts_match_the_bill_and_are_free() {
    let paths = [
        (Format::Anthropic, "/any/prefix/v1/messages/count_tokens?beta=true", "input_tokens"),
        (Format::Responses, "/v1/responses/input_tokens", "input_tokens"),
        (Format::Gemini, "/v1beta/models/m:countTokens", "totalTokens"),
    ];
    for (format, path, field) in paths {
        let (provider, mut agent) = start(Profile::of(format), reader).await;
        agent.history.push(Message::user("Count me."));
        let count = agent.post(path, agent.body().to_string()).await.unwrap().text().await.unwrap();
        assert_eq!(count.parse::<Value>().unwrap()[field], agent.send().await.unwrap().usage.input());
        assert_eq!(provider.ledger().requests, 1);
    }
}

#[tokio::test]
async fn a_lone_surrogate_is_ordinary_input() {
    let (_provider, mut agent) = start(Profile::anthropic(), |view| Action::text(view.tail_text())).await;
    agent.history.push(Message::user("HERE"));
    let body = agent.body().to_string().replace("HERE", r"\ud83d \ud83d\ude00 \\ud83d");
    let answer = agent.read(agent.post(&agent.path(), body).await.unwrap()).await.unwrap();
    assert_eq!(answer.text(), "\u{fffd} 😀 \\ud83d");
}

#[tokio::test]
async fn responses_takes_tools_in_items_and_custom_calls() {
    let (provider, mut agent) = start(Profile::responses(), |view| match view.result_of("exec") {
        None => Action::reply([Part::custom_call("exec", "ls()").with_field("namespace", "functions")]),
        Some(text) => Action::text(text),
    })
    .await;
    let tools = json!([{"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]}]);
    let item = Part::other(json!({"type": "additional_tools", "role": "developer", "tools": tools}));
    (agent.tools, agent.history) = (Vec::new(), vec![Message::new(Role::System, [item])]);
    assert_eq!(agent.run("List.", |call| format!("ran {}", call.text)).await.unwrap().text(), "ran ls()");
    assert!(provider.views()[0].has_tool("exec"));
    let input = &agent.body()["input"];
    assert_eq!((&input[2]["namespace"], &input[3]["type"]), (&json!("functions"), &json!("custom_tool_call_output")));
}
