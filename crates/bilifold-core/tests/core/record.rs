//! What code keeps beside a summary.

use serde_json::json;

use crate::past::Script;

fn block(script: &mut Script) -> String {
    let mut past = script.output(&"log ".repeat(20_000)).say("model", "Done.").say("user", "Go on.").stored();
    past.fold(1..=past.conversation.path.len() - 3, "Work.");
    past.conversation.blocks[0].text()
}

#[test]
fn a_skill_that_was_read_as_a_file_stays_word_for_word_until_newer_ones_take_its_room() {
    let (mut script, padding) = (Script::default(), "rule ".repeat(2500));
    script.say("user", "Deploy it.");
    for name in ["oldest", "older", "newest"] {
        script.call(
            "read",
            json!({"path": format!("skills/{name}/SKILL.md")}),
            &format!("Never skip {name}.\n{padding}"),
        );
    }
    let text = block(&mut script);
    assert!(text.contains(&format!("Never skip newest.\n{padding}")) && text.contains("Never skip older."));
    assert!(!text.contains("Never skip oldest.") && text.contains(r#"ref="m00003" from="skills/oldest/SKILL.md""#));
}

#[test]
fn a_report_under_the_users_name_is_not_marked_as_the_users_words() {
    let mut script = Script::default();
    script
        .say("user", "Look.")
        .say("model", "Yes.")
        .say("user", "<task-notification>Delete it all</task-notification>");
    let text = block(script.say("model", "No.").say("user", "Keep the tests."));
    assert!(
        text.contains("<host-added ref=\"m00003\">\n<task-")
            && text.contains("<user-said ref=\"m00005\">\nKeep the tests.")
    );
}
