//! What sets one model apart from another: format, limits and prices.

use crate::Quirk;

/// A model API's wire format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    /// Anthropic Messages.
    #[default]
    Anthropic,
    /// OpenAI Chat Completions.
    Chat,
    /// OpenAI Responses.
    Responses,
    /// Gemini `generateContent`.
    Gemini,
}

impl Format {
    /// Every format, for tests that run over all of them.
    pub const ALL: [Format; 4] = [Format::Anthropic, Format::Chat, Format::Responses, Format::Gemini];
}

/// Prices as multiples of a plain input token.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prices {
    /// A token read from the cache.
    pub read: f64,
    /// A token written to the cache. One written under a one-hour mark costs 2.
    pub write: f64,
    /// An output token.
    pub output: f64,
}

/// The tokens of one request, or of several.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Input read from the cache.
    pub read: u64,
    /// Input written to the cache.
    pub written: u64,
    /// Input that was neither.
    pub plain: u64,
    /// Output, reasoning included.
    pub output: u64,
}

impl Usage {
    /// The whole input: the size of the context.
    pub fn input(&self) -> u64 {
        self.read + self.written + self.plain
    }
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.written += other.written;
        self.plain += other.plain;
        self.output += other.output;
    }
}

/// A model. Start from a preset and change fields: `Profile { window: 20_000, ..Profile::chat() }`.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// The name that an agent asks for. The provider answers to any.
    pub model: String,
    /// The format that an agent speaks. The provider serves all four, each on its own path.
    pub format: Format,
    /// The most input tokens.
    pub window: u64,
    /// What tokens cost.
    pub prices: Prices,
    /// The shortest prefix that is cached, in tokens.
    pub cache_minimum: u64,
    /// For how many of the provider's requests an unused cache entry lives. One-hour marks live 12 times as long.
    pub cache_life: u64,
    /// The largest body, after decoding.
    pub max_bytes: usize,
    /// The most images in a request.
    pub max_images: usize,
    /// Whether reasoning is valid only after the prefix that it was written under.
    pub binds_thinking: bool,
    /// Responses: whether reasoning with an id must be followed by the very item that it led to, and not just by any.
    pub pairs_reasoning: bool,
    /// Anthropic: whether a request may force a tool call.
    pub allows_forced_tool: bool,
    /// Chat: whether replies carry `reasoning_content`, which must then come back, as at DeepSeek.
    pub reasoning_content: bool,
    /// Responses: whether an overflow is reported inside a stream with status 200.
    pub overflow_in_stream: bool,
    /// Gemini: whether the model gives its calls ids.
    pub call_ids: bool,
    /// The rules that it has beyond those of its format.
    pub quirks: Vec<Quirk>,
}

impl Profile {
    /// Claude Opus 4.5: a window of 200,000 tokens.
    pub fn anthropic() -> Self {
        Self {
            model: "claude-opus-4-5".into(),
            format: Format::Anthropic,
            window: 200_000,
            prices: Prices { read: 0.1, write: 1.25, output: 5.0 },
            cache_minimum: 4_096,
            cache_life: 30,
            max_bytes: 128 << 20,
            max_images: 100,
            binds_thinking: false,
            pairs_reasoning: false,
            allows_forced_tool: true,
            reasoning_content: false,
            overflow_in_stream: false,
            call_ids: true,
            quirks: Vec::new(),
        }
    }

    /// Claude Sonnet 5.6: a window of a million tokens, and thinking bound to its prefix.
    pub fn anthropic_1m() -> Self {
        Self {
            model: "claude-sonnet-5-6".into(),
            window: 1_000_000,
            prices: Prices { read: 0.05, write: 1.25, output: 5.0 },
            cache_minimum: 512,
            max_images: 600,
            binds_thinking: true,
            allows_forced_tool: false,
            ..Self::anthropic()
        }
    }

    /// GPT-5.4 mini over Chat Completions.
    pub fn chat() -> Self {
        Self {
            model: "gpt-5.4-mini".into(),
            format: Format::Chat,
            window: 272_000,
            prices: Prices { read: 0.1, write: 1.0, output: 6.0 },
            cache_minimum: 1_024,
            max_bytes: 512 << 20,
            max_images: 1_500,
            ..Self::anthropic()
        }
    }

    /// GPT-5.5 over Responses.
    pub fn responses() -> Self {
        Self { model: "gpt-5.5".into(), format: Format::Responses, window: 922_000, ..Self::chat() }
    }

    /// Gemini 3.1 Pro, whose calls have no ids.
    pub fn gemini() -> Self {
        Self {
            model: "gemini-3.1-pro-preview".into(),
            format: Format::Gemini,
            window: 1_048_576,
            cache_minimum: 4_096,
            max_bytes: 100 << 20,
            max_images: 3_600,
            call_ids: false,
            ..Self::chat()
        }
    }

    /// The preset for a format.
    pub fn of(format: Format) -> Self {
        match format {
            Format::Anthropic => Self::anthropic(),
            Format::Chat => Self::chat(),
            Format::Responses => Self::responses(),
            Format::Gemini => Self::gemini(),
        }
    }
}
