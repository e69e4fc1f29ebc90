//! Going on without Bilifold, in a conversation whose model has thought and then used our tools.

use bilifold_sim::{Action, Profile};
use serde_json::json;

use crate::bench::Bench;
use crate::hosts::{self, Host};

/// Gives the provider's refusals.
fn resume_without_bilifold(host: &Host) -> Vec<String> {
    let bench =
        Bench::new(Profile { pairs_reasoning: true, ..(host.profile)() }, |view| match view.result_of("bili_status") {
            _ if !view.has_tool("bili_status") => Action::text("All alone."),
            None => Action::call("bili_status", json!({})).thinking("First the status."),
            Some(_) => Action::text("All is well.").thinking("That looks fine."),
        });
    assert!(bench.run(&mut bench.launcher(host, &[], "Hello.")).stdout.contains("All is well."));
    let mut alone = bench.command(host, host.name, &[host.resume, &["Go on."]].concat());
    let mut running = bench.start(alone.env("NO_PROXY", "127.0.0.1"));
    bench.wait_for("the host to end", || running.status());
    assert!(bench.sandbox.read("stdout").contains("All alone."), "{}", bench.output());
    assert!(bench.turns().last().unwrap().contains("All is well."));
    bench.provider.ledger().refusals.into_iter().map(|refusal| refusal.message).collect()
}

#[test]
fn codex_keeps_no_reasoning_without_its_call() {
    assert_eq!(resume_without_bilifold(&hosts::CODEX), [""; 0]);
}

#[test]
fn pi_keeps_no_reasoning_without_its_call() {
    let host = Host {
        profile: Profile::responses,
        set_up: |bench, command| {
            (hosts::PI.set_up)(bench, command);
            let models = bench.sandbox.read(".pi/agent/models.json");
            bench.sandbox.write(".pi/agent/models.json", models.replace("openai-completions", "openai-responses"));
        },
        ..hosts::PI
    };
    assert_eq!(resume_without_bilifold(&host), [""; 0]);
}

#[test]
fn opencode_sends_its_reasoning_untied() {
    let host = Host {
        profile: Profile::responses,
        set_up: |bench, command| {
            (hosts::OPENCODE.set_up)(bench, command);
            command.env("OPENAI_API_KEY", "dummy").env("OPENAI_BASE_URL", format!("{}/v1", bench.provider.url()));
        },
        args: &["run", "-m", "openai/gpt-5.5"],
        resume: &["run", "-m", "openai/gpt-5.5", "--continue"],
        ..hosts::OPENCODE
    };
    assert_eq!(resume_without_bilifold(&host), [""; 0]);
}

#[test]
fn claude_gets_past_thinking_that_is_bound_to_a_view() {
    let refusals = resume_without_bilifold(&hosts::CLAUDE);
    assert!(matches!(&refusals[..], [only] if only.contains("bound to a different conversation")), "{refusals:?}");
}
