//! Providers' errors.

use bilifold_wire::Refusal;
use serde_json::json;

fn read(status: u16, message: &str) -> Option<Refusal> {
    let refusal = Refusal::read(status, json!({"error": {"message": message}}).to_string().as_bytes(), Some(2000));
    assert_eq!(Refusal::read(status, message.as_bytes(), Some(2000)), refusal, "as plain text: {message}");
    refusal
}

/// The input is 9,000 tokens, the window 8,192 and the reserve for output 2,000.
#[test]
fn each_overflow_gives_its_figures() {
    let (n, m, less_reserve) = (Some(9000), Some(8192), Some(6192));
    let openai = |rest| format!("This model's maximum context length is 8192 tokens. However, {rest}");
    for (message, counted, limit) in [
        ("prompt is too long: 9000 tokens > 8192 maximum", n, m),
        ("prompt is too long: 9,000 tokens > 8,192 maximum", n, m),
        ("input length and `max_tokens` exceed context limit: 9000 + 2000 > 8192", n, less_reserve),
        ("Input is too long for requested model", None, None),
        ("capability_rejected: prompt_too_long", None, None),
        ("Input tokens exceed the configured limit of 8192 tokens. Your messages resulted in 9000 tokens.", n, m),
        (&openai("your messages resulted in 9000 tokens."), n, m),
        ("Your input exceeds the context window of this model.", None, None),
        ("The input token count (9000) exceeds the maximum number of tokens allowed (8192).", n, m),
        ("The input token count exceeds the maximum number of tokens allowed 8192.", None, m),
        (
            &openai("you requested 2000 output tokens and your prompt contains at least 6193 input tokens"),
            None,
            less_reserve,
        ),
        (&openai("you requested 11000 tokens (9000 in the messages, 2000 in the completion)."), n, less_reserve),
        (&openai("you requested about 11000 tokens"), n, less_reserve),
        (
            &openai("you requested about 11000 tokens (8000 of text input, 1000 of tool input, 2000 in the output)"),
            n,
            less_reserve,
        ),
        (
            "'max_tokens' is too large: 2000. This model's maximum context length is 8192 tokens and your request has 9000",
            n,
            less_reserve,
        ),
        ("request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it", n, m),
        ("the prompt is longer than the context length currently available to the model", None, None),
        ("prompt too long; exceeded max context length by 808 tokens", None, None),
        ("Your request exceeded model token limit: 8192 (requested: 9000)", n, m),
        ("Prompt too long", None, None),
        ("Prompt exceeds max length", None, None),
        ("This model's maximum prompt length is 8192 but the request contains 9000 tokens.", n, m),
        ("prompt token count of 9000 exceeds the limit of 8192", n, m),
        ("Range of input length should be [1, 8192]", None, m),
        ("prompt is too long: 99999999999999999999999 tokens > 0 maximum", None, None),
    ] {
        for status in [200, 400, 500] {
            assert_eq!(read(status, message), Some(Refusal::Tokens { counted, limit }), "{message}");
        }
    }
}

#[test]
fn codes_and_fields_tell_where_the_message_does_not() {
    for (error, counted, limit) in [
        (r#"{"error":{"code":"context_length_exceeded"}}"#, None, None),
        (r#"{"error":{"code":"1261","message":"超长"}}"#, None, None),
        (
            r#"{"error":{"type":"exceed_context_size_error","n_prompt_tokens":9000,"n_ctx":8192}}"#,
            Some(9000),
            Some(8192),
        ),
    ] {
        assert_eq!(Refusal::read(400, error.as_bytes(), None), Some(Refusal::Tokens { counted, limit }), "{error}");
    }
}

#[test]
fn look_alikes_are_no_overflow() {
    for (status, message) in [
        (413, "Request too large for model `x` on tokens per minute (TPM): Limit 6000, Requested 9000"),
        (429, "Request too large for x on tokens per min (TPM): Limit 6000, Requested 9000"),
        (400, "Too many tokens, please wait before trying again."),
        (400, "max_tokens is too large: 9000. This model supports at most 4096 completion tokens"),
        (400, "Invalid 'tool_calls[0].id': string too long. Expected a string with maximum length 40"),
        (400, "request_json_values_limit_exceeded"),
        (413, "document_text_limit_exceeded"),
        (401, "prompt is too long"),
        // No shorter input would help.
        (400, "input length and `max_tokens` exceed context limit: 10 + 9000 > 8192"),
    ] {
        assert_eq!(read(status, message), None, "{message}");
    }
}

#[test]
fn other_refusals_are_told_apart() {
    for (status, message, refusal) in [
        (413, "", Refusal::Bytes),
        (413, "<html>Request Entity Too Large</html>", Refusal::Bytes),
        (400, "Request payload size exceeds the limit: 20971520 bytes.", Refusal::Bytes),
        (400, "image_dimensions_too_large", Refusal::Images),
        (
            400,
            "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
            Refusal::Thinking,
        ),
        (400, "Unexpected role 'user' after role 'tool'", Refusal::Turns),
        (500, "Conversation roles must alternate user/assistant/user/assistant", Refusal::Turns),
    ] {
        assert_eq!(read(status, message), Some(refusal), "{message}");
    }
}
