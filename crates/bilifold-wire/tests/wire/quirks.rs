//! The ways of single servers.

use bilifold_core::cost::Measure;
use bilifold_core::history::{Kind, OwnedEntry};
use bilifold_core::json::Json;
use bilifold_wire::sse::Framer;
use bilifold_wire::{ANTHROPIC, CHAT, Failure, GEMINI, RESPONSES, Refusal};
use serde_json::{Value, json};

use crate::clients::events;
use crate::support::{join, messages, stream};

/// A Chat stream of these deltas.
fn chat(deltas: impl IntoIterator<Item = Value>) -> String {
    let chunks = deltas.into_iter().map(|delta| json!({"choices": [{"delta": delta}]}));
    stream(chunks.chain([json!({"choices": [{"finish_reason": "stop"}]})])) + "data: [DONE]\n\n"
}

fn chat_message(deltas: impl IntoIterator<Item = Value>) -> Value {
    messages(&join(CHAT, &[chat(deltas)]).unwrap().1[0]).remove(0)
}

fn chat_call(index: Option<u64>, id: &str, name: &str) -> Value {
    let mut call = json!({"id": id, "function": {"name": name, "arguments": "{}"}});
    index.inspect(|index| call["index"] = json!(index));
    call
}

/// The pieces of calls that the host gets for these, which come in one delta.
fn calls_shown(calls: &[Value]) -> Value {
    let (out, said) = join(CHAT, &[chat([json!({"tool_calls": calls})])]).unwrap();
    assert_eq!(messages(&said[0])[0]["tool_calls"].as_array().unwrap().len(), calls.len());
    events(&out)[0]["choices"][0]["delta"]["tool_calls"].clone()
}

#[test]
fn reasoning_goes_back_in_the_field_that_it_came_in() {
    for key in ["reasoning", "reasoning_content", "novel_thoughts"] {
        let deltas =
            [json!({key: "a ", "channel": "x"}), json!({key: "b", "channel": "x"}), json!({key: null, "content": "c"})];
        assert_eq!(chat_message(deltas), json!({"role": "assistant", key: "a b", "channel": "x", "content": "c"}));
    }
    let without =
        chat_message([json!({"reasoning_content": null, "tool_calls": [chat_call(Some(0), "a", "bili_status")]})]);
    assert_eq!(without["reasoning_content"], "");
}

#[test]
fn a_gateways_reasoning_details_go_back_whole_and_in_order() {
    let pieces = [
        json!({"type": "reasoning.text", "index": 0, "text": "a"}),
        json!({"type": "reasoning.text", "index": 0, "text": "b", "signature": ""}),
        json!({"type": "reasoning.text", "index": 0, "signature": "S"}),
        json!({"type": "reasoning.text", "index": 0, "text": "c", "signature": "T"}),
        json!({"type": "reasoning.encrypted", "index": 0, "data": "D"}),
        json!({"type": "reasoning.encrypted", "index": 0, "data": "E"}),
    ];
    let deltas = pieces.iter().map(|piece| json!({"reasoning_details": [piece]})).chain([json!({"content": "x"})]);
    let first = json!({"type": "reasoning.text", "index": 0, "text": "ab", "signature": "S"});
    assert_eq!(chat_message(deltas)["reasoning_details"], json!([first, pieces[3], pieces[4], pieces[5]]));
}

#[test]
fn chat_calls_are_told_apart_however_they_are_numbered() {
    let three = |[a, b, c]: [Option<u64>; 3], ids: [&str; 3]| {
        [chat_call(a, ids[0], "read"), chat_call(b, ids[1], "bili_search"), chat_call(c, ids[2], "bash")]
    };
    let from_one = three([Some(1), Some(2), Some(3)], ["a", "b", "c"]);
    assert_eq!(calls_shown(&from_one), json!([from_one[0], chat_call(Some(2), "c", "bash")]));
    for calls in [three([Some(0); 3], ["a", "b", "c"]), three([None; 3], ["a", "b", "c"]), three([None; 3], [""; 3])] {
        assert_eq!(calls_shown(&calls), json!([calls[0], calls[2]]));
    }
}

#[test]
fn a_chat_call_without_arguments_reaches_the_host() {
    let stream = chat([json!({"tool_calls": [{"index": 0, "id": "a", "function": {"name": "bili"}}]})]);
    assert_eq!(join(CHAT, &[&stream]).unwrap().0, stream);
}

#[test]
fn arguments_are_replayed_as_json_whatever_came() {
    let replayed = |arguments: Value| {
        let call = json!({"index": 0, "id": "a", "function": {"name": "bili_search", "arguments": arguments}});
        let said = join(CHAT, &[chat([json!({"tool_calls": [call]})])]).unwrap().1.remove(0);
        (messages(&said)[0]["tool_calls"][0]["function"]["arguments"].as_str().unwrap().to_owned(), said.unparsed)
    };
    assert_eq!(replayed(json!("")), ("{}".into(), vec![]));
    assert_eq!(replayed(json!({"query": "x"})), (r#"{"query":"x"}"#.into(), vec![]));
    assert_eq!(replayed(json!("{oops")), (r#"{"unparsed":"{oops"}"#.into(), vec![("a".into(), "{oops".into())]));
}

#[test]
fn a_reply_of_thinking_and_blank_text_has_no_speech() {
    for (format, message) in [
        (CHAT, json!({"role": "assistant", "reasoning_content": "hm", "content": "\n\n"})),
        (
            GEMINI,
            json!({"role": "model", "parts": [{"text": "hm", "thought": true}, {"text": "", "thoughtSignature": "S"}]}),
        ),
    ] {
        let parts = OwnedEntry::read(format, message.to_string()).unwrap().message.parts;
        assert_eq!(parts.iter().map(|part| part.kind).collect::<Vec<_>>(), [Kind::Thinking]);
    }
}

#[test]
fn cached_tokens_are_read_under_each_vendors_name() {
    for body in [
        json!({"choices": [{"message": {}}], "usage": {"prompt_tokens": 10, "prompt_cache_hit_tokens": 4}}),
        json!({"choices": [{"message": {}, "usage": {"prompt_tokens": 10, "cached_tokens": 4}}]}),
        json!({"choices": [{"message": {}}], "timings": {"prompt_n": 6, "cache_n": 4, "predicted_n": 1}}),
    ] {
        let usage = CHAT.read_whole(Json::valid(body.to_string().as_bytes())).unwrap().usage.unwrap();
        assert_eq!((usage.input(), usage.read), (10, 4));
    }
}

#[test]
fn after_server_tools_the_context_is_that_of_the_last_pass() {
    let pass = |kind, tokens| json!({"type": kind, "input_tokens": 0, "cache_creation_input_tokens": tokens});
    let passes = [pass("message", 10), pass("message", 20), pass("compaction", 5)];
    let body = json!({"content": [], "usage": {"input_tokens": 35, "iterations": passes}}).to_string();
    assert_eq!(ANTHROPIC.read_whole(Json::valid(body.as_bytes())).unwrap().usage.unwrap().input(), 20);
}

#[test]
fn responses_without_indexes_are_followed_by_their_ids() {
    let message = json!({"type": "message", "id": "msg", "role": "assistant"});
    let call = |id, name| json!({"type": "function_call", "call_id": id, "name": name, "arguments": "{}"});
    let items = [message, call("ours", "bili_status"), call("theirs", "bash")];
    let of_items = |kind| items.iter().map(move |item| json!({"type": kind, "item": item}));
    let deltas = ["msg", "ours", "theirs"].map(|id| json!({"type": "response.delta", "item_id": id}));
    let all: Vec<_> =
        of_items("response.output_item.added").chain(deltas).chain(of_items("response.output_item.done")).collect();
    let completed = |output: Value| json!({"type": "response.completed", "response": {"output": output}});

    let (out, said) = join(RESPONSES, &[stream(all.iter().chain([&completed(json!([]))]))]).unwrap();
    let shown = all.into_iter().filter(|event| !event.to_string().contains("ours"));
    assert_eq!(events(&out), shown.chain([completed(json!([items[0], items[2]]))]).collect::<Vec<_>>());
    assert_eq!(messages(&said[0]), items);
}

#[test]
fn reasoning_is_left_unfinished_only_before_a_call_of_ours() {
    let reasoning = |id| json!({"type": "reasoning", "id": id, "summary": []});
    let call = |name| json!({"type": "function_call", "call_id": name, "name": name, "arguments": "{}"});
    let join_for_codex = |items: &[Value]| {
        let of_item =
            |item| ["added", "done"].map(|end| json!({"type": format!("response.output_item.{end}"), "item": item}));
        let closing = json!({"type": "response.completed", "response": {"output": items}});
        let sent = stream(items.iter().flat_map(of_item).chain([closing]));
        let (mut joiner, mut framer, mut out) = (RESPONSES.joiner(), Framer::default(), Vec::new());
        joiner.allow_unfinished();
        framer.push(sent.as_bytes());
        std::iter::from_fn(|| framer.pop()).for_each(|frame| joiner.frame(&frame, &mut out).unwrap());
        let said = joiner.said().unwrap();
        joiner.close(&mut out);
        (sent, String::from_utf8(out).unwrap(), said)
    };
    let (sent, out, said) = join_for_codex(&[reasoning("a"), reasoning("b"), call("bash"), reasoning("last")]);
    assert_eq!((out, said.withheld), (sent, vec![]));

    let items = [reasoning("theirs"), call("bash"), reasoning("ours"), call("bili_status")];
    let (_, out, said) = join_for_codex(&items);
    let done = events(&out).into_iter().filter(|event| event["type"] == "response.output_item.done");
    assert_eq!(done.map(|event| event["item"].clone()).collect::<Vec<_>>(), items[..2]);
    assert_eq!((messages(&said), said.withheld), (items.to_vec(), vec![items[2].to_string()]));
}

#[test]
fn a_signature_stays_on_the_very_part_that_had_it() {
    let parts = [json!({"text": "a"}), json!({"text": "", "thoughtSignature": "S"}), json!({"text": "b"})];
    let wrapped = |candidate| json!({"response": {"candidates": [candidate]}});
    let chunks = parts.iter().map(|part| wrapped(json!({"content": {"parts": [part]}, "finishReason": "STOP"})));
    let said = join(GEMINI, &[stream(chunks)]).unwrap().1.remove(0);
    assert_eq!((messages(&said), said.ended_freely), (vec![json!({"role": "model", "parts": parts})], true));
}

#[test]
fn an_edited_event_keeps_its_other_lines() {
    let event = |index| {
        format!(
            ": note\r\nid: 7\r\nevent: content_block_start\r\ndata: {{\"type\":\"content_block_start\",\"index\":{index}}}\r\n\r\n"
        )
    };
    let ours = json!({"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "bili_status"}});
    let stop = stream([json!({"type": "message_stop"})]);
    assert_eq!(join(ANTHROPIC, &[stream([ours]) + &event(1) + &stop]).unwrap().0, event(0) + &stop);
}

#[test]
fn an_overflow_inside_a_stream_is_recognised() {
    let error =
        json!({"code": "context_length_exceeded", "message": "Your input exceeds the context window of this model."});
    for (format, stream) in [
        (RESPONSES, stream([json!({"type": "error", "error": error})])),
        (
            RESPONSES,
            stream([json!({"type": "response.failed", "response": {"instructions": "rate limit", "error": error}})]),
        ),
        (CHAT, stream([json!({"choices": [{"finish_reason": "error", "error": error}]})])),
        (CHAT, "error: {\"code\":400,\"type\":\"exceed_context_size_error\"}\n\ndata: [DONE]\n\n".into()),
        (GEMINI, format!("{:#}\n", json!({"error": error}))),
    ] {
        let Err(Failure::Error(error)) = join(format, &[&stream]) else { panic!("{stream}") };
        let excess = bilifold_wire::Excess { measure: Measure::Tokens, counted: None, limit: None, is_doubtful: false };
        assert_eq!(Refusal::read(200, error.as_bytes(), None), Refusal::Size(excess));
    }
}

#[test]
fn a_reply_that_ran_out_of_window_says_so() {
    let finished = |reason, text| json!({"choices": [{"message": {"content": text}, "finish_reason": reason}]});
    for (format, body, expected) in [
        (ANTHROPIC, json!({"content": [], "stop_reason": "model_context_window_exceeded"}), (true, false)),
        (CHAT, finished("model_context_window_exceeded", "a"), (true, false)),
        (CHAT, finished("length", ""), (false, true)),
        (CHAT, finished("length", "a"), (false, false)),
    ] {
        let said = format.read_whole(Json::valid(body.to_string().as_bytes())).unwrap();
        assert_eq!((said.hit_window, said.is_blank_at_limit), expected, "{body}");
    }
}

#[test]
fn usage_that_is_summed_over_server_tools_is_not_taken_for_the_context() {
    let start = json!({"type": "message_start", "message": {"usage": {"input_tokens": 100}}});
    let usage = json!({"input_tokens": 400, "output_tokens": 7, "server_tool_use": {"web_search_requests": 3}});
    let delta = json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage});
    // It also lacks `message_stop`, as some gateways' streams do.
    let usage = join(ANTHROPIC, &[stream([start, delta])]).unwrap().1[0].usage.unwrap();
    assert_eq!((usage.input(), usage.output), (100, 7));
}

#[test]
fn any_line_end_and_any_ending_that_hosts_take_will_do() {
    let usual = chat([json!({"content": "a"}), json!({"content": "b"})]);
    let without_reason = stream([json!({"choices": [{"delta": {"content": "ab"}}]})]) + "data: [DONE]\n\n";
    let ends = [("\n", "\r\n"), ("\n", "\r"), ("\n\n", "\n"), ("data: [DONE]\n\n", ""), ("[DONE]\n\n", "[DONE]")];
    for odd in ends.map(|(old, new)| usual.replace(old, new)).into_iter().chain([without_reason]) {
        let (out, said) = join(CHAT, &[&odd]).unwrap();
        assert_eq!((&out, &messages(&said[0])[0]["content"]), (&odd, &json!("ab")));
    }
}
