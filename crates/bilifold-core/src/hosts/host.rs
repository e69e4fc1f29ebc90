//! What there is to know of a host.

/// Gives the value of one of a request's headers.
pub type Headers<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What one of a host's tools is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// Starts a sub-agent.
    SubAgent,
    /// Ends a sub-agent's work with its report.
    HandBack,
    /// Loads a skill.
    Skill,
    /// Replaces the whole to-do list.
    WriteTodos,
    /// Adds one item to the to-do list.
    AddTodo,
    /// Changes one item of the to-do list.
    ChangeTodo,
    /// Asks the user questions. Its result holds the answers.
    Ask,
    /// Switches to plan mode.
    EnterPlanMode,
    /// Asks the user to approve a plan.
    ProposePlan,
    /// Runs JavaScript that calls other tools.
    Script,
    /// Waits for a job or a sub-agent, or reads its output.
    Poll,
    /// Stops a job or a sub-agent.
    Stop,
}

/// What a text is that a host has put into the history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// It is of no use later, such as a token count or a repeated reminder.
    Status,
    /// Something happened, such as an interruption or a hook's objection.
    Event,
    /// An attached file, or a command's output.
    Output,
    /// The same, and so is the next part of its message.
    Attaching,
    /// A job or a sub-agent has ended.
    Report,
    /// The user ran a command of their own.
    UserCommand,
    /// A file has changed outside the conversation.
    FileChanged,
    /// A skill that the host has loaded for the user.
    Skill,
    /// A mode begins or ends, such as plan mode.
    Mode,
    /// The same, but the host says it again in each turn for which it holds.
    ModeOfTurn,
    /// It holds until the next text on this topic.
    Setting(&'static str),
    /// The rules of a folder. The first line names their file.
    Rules,
    /// It holds from now on, such as a list of new skills. A reminder that we do not know counts as this.
    Instruction,
    /// The rest is the user's own words.
    Typed,
    /// The rest is a plan that the user has approved.
    Plan,
}

/// One host's habits. A host's file fills in what applies, over [`Host::NONE`].
pub(super) struct Host {
    /// Its name, as a launcher spells it.
    pub name: &'static str,
    /// The header with the conversation's id.
    pub session_header: Option<&'static str>,
    /// The header with the id of a sub-agent that shares its parent's conversation id.
    pub agent_header: Option<&'static str>,
    /// The header with the id of a sub-agent's parent.
    pub parent_header: Option<&'static str>,
    /// Whether the headers say that a request is a side request.
    pub marks_side_request: fn(Headers) -> bool,
    /// How the last message of a side request starts.
    pub side_request_openings: &'static [&'static str],
    /// What stands before the project's directory in the system prompt or the opening.
    pub directory_label: Option<&'static str>,
    /// How a part of the system prompt starts that changes often, and that the model never reads.
    pub unread_prompt_opening: Option<&'static str>,
    /// How the text starts that opens its history, if a resume writes that anew and can drop the first prompt with it.
    pub renewed_opening: Option<&'static str>,
    /// How the history starts after the host's own compaction.
    pub compaction: Option<Compaction>,
    /// How texts start that it writes under the user's name. One that starts with a tag ends with that tag.
    pub notices: &'static [(&'static str, Notice)],
    /// How its reminders start, inside a `system-reminder` tag or as a paragraph of a system entry.
    pub reminders: &'static [(&'static str, Notice)],
    /// How the sentences start that it adds after the user's words or a plan.
    pub afterwords: &'static [&'static str],
    /// What it sends in the user's name to approve the plan of the last reply.
    pub plan_approvals: &'static [&'static str],
    /// Its tools, by their names in lower case and without `_`.
    pub tools: &'static [(&'static str, Tool)],
    /// How the result of a call that failed starts, in lower case.
    pub failure_openings: &'static [&'static str],
    /// How results start that say more than that.
    pub results: &'static [(&'static str, Reported)],
    /// What stands before the user's reason in the result of a refused call.
    pub reason_labels: &'static [&'static str],
    /// What stands before the error that has ended a script.
    pub script_error_label: Option<&'static str>,
    /// How that error ends if the user has refused a call of the script's.
    pub script_refusals: &'static [&'static str],
    /// What stands before the id of a job or a sub-agent that goes on in the background.
    pub job_labels: &'static [&'static str],
    /// What a result holds once such a job has ended.
    pub job_endings: &'static [&'static str],
    /// What a line of its own holds in the midst of a file's text.
    pub read_notes: &'static [&'static str],
    /// For a host without tools: if this line opens a call's result, whether the call asked the user something.
    pub text_result: fn(&str) -> Option<bool>,
    /// How such a result goes on when the user has had a say in the call.
    pub text_refusals: &'static [&'static str],
}

/// What the first words of a result report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reported {
    /// The user refused the call.
    Refused,
    /// The user stopped the call.
    Interrupted,
    /// The user's answers follow.
    Answered,
    /// The user approved the plan.
    Approved,
    /// The file is as an earlier result showed it.
    Unchanged,
}

/// How a host's summary of its own history is told from a new task.
#[derive(Clone, Copy)]
pub(super) enum Compaction {
    /// A line of the opening starts so.
    Line(&'static str),
    /// The same, and the host adds a reply after it.
    LineBeforeReply(&'static str),
    /// The opening is this question, and the first reply is the summary.
    Question(&'static str),
}

impl Host {
    pub const NONE: Self = Self {
        name: "",
        session_header: None,
        agent_header: None,
        parent_header: None,
        marks_side_request: |_| false,
        side_request_openings: &[],
        directory_label: None,
        unread_prompt_opening: None,
        renewed_opening: None,
        compaction: None,
        notices: &[],
        reminders: &[],
        afterwords: &[],
        plan_approvals: &[],
        tools: &[],
        failure_openings: &[],
        results: &[],
        reason_labels: &[],
        script_error_label: None,
        script_refusals: &[],
        job_labels: &[],
        job_endings: &[],
        read_notes: &[],
        text_result: |_| None,
        text_refusals: &[],
    };
}
