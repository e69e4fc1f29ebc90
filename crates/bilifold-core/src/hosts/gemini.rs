//! Gemini CLI.

use super::host::{Compaction, Host, Notice, Reported, Tool};

pub(super) const HOST: Host = Host {
    name: "gemini",
    renewed_opening: Some("<session_context>"),
    compaction: Some(Compaction::LineBeforeReply("<state_snapshot>")),
    side_request_openings: &[
        "Generate a new <state_snapshot>",
        "A previous <state_snapshot> exists",
        "Critically evaluate the <state_snapshot>",
    ],
    notices: &[
        ("--- Content from referenced files ---", Notice::Status),
        ("Content from @", Notice::Attaching),
        ("--- End of content ---", Notice::Status),
        ("<session_context>", Notice::Setting("environment")),
        ("<hook_context>", Notice::Event),
        ("Here is the user's editor context", Notice::Status),
        ("Here is a summary of changes in the user's editor context", Notice::Status),
        ("I ran the following shell command:", Notice::UserCommand),
    ],
    tools: &[
        ("invokeagent", Tool::SubAgent),
        ("completetask", Tool::HandBack),
        ("activateskill", Tool::Skill),
        ("writetodos", Tool::WriteTodos),
        ("askuser", Tool::Ask),
        ("enterplanmode", Tool::EnterPlanMode),
        ("exitplanmode", Tool::ProposePlan),
    ],
    results: &[("[Operation Cancelled]", Reported::Refused), ("Plan approved", Reported::Approved)],
    read_notes: &[
        "IMPORTANT: The file content has been truncated",
        "Status: Showing lines ",
        "Action: To read more of the file",
        "--- FILE CONTENT (truncated) ---",
        "... [truncated]",
        "Process Group PGID: ",
    ],
    ..Host::NONE
};
