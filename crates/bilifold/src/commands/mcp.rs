//! `bilifold mcp`. All use of the MCP SDK is in this module.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use bilifold_core::recall::pages;
use bilifold_store::Home;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations, object,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::memory::Memory;

/// About 8,000 tokens, which is below what clients cut a result to.
const PAGE_BYTES: usize = 32_000;
const MOST_HITS: usize = 30;

/// Offer this project's search and restore to an MCP client, read-only, on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Example:\n  claude mcp add bilifold -- bilifold mcp")]
pub struct Args {
    /// The project's directory
    #[arg(long, value_name = "PROJECT", default_value = ".")]
    dir: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let project = self.dir.canonicalize().with_context(|| format!("cannot open {}", self.dir.display()))?;
        let server = Server { home: Home::locate()?, project };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async {
            let service =
                server.serve(rmcp::transport::stdio()).await.context("no MCP client answered on standard input")?;
            service.waiting().await?;
            Ok(ExitCode::SUCCESS)
        });
        // A read of standard input cannot be cancelled.
        runtime.shutdown_background();
        outcome
    }
}

struct Server {
    home: Home,
    project: PathBuf,
}

#[derive(Deserialize)]
struct Search {
    query: String,
    limit: Option<usize>,
}

#[derive(Deserialize)]
struct Restore {
    address: String,
    full: Option<bool>,
    page: Option<usize>,
}

fn tools() -> Vec<Tool> {
    let tool = |name, description, properties: Value, required: &str| {
        let schema = object(json!({"type": "object", "properties": properties, "required": [required]}));
        Tool::new(name, description, schema).annotate(ToolAnnotations::new().read_only(true).open_world(false))
    };
    vec![
        tool(
            "search",
            "Search this project's earlier agent conversations: messages, tool output and summaries. Exact names, \
             paths and error text work best. Each hit starts with an address for restore.",
            json!({"query": {"type": "string"}, "limit": {"type": "integer", "minimum": 1, "maximum": MOST_HITS, "default": 10}}),
            "query",
        ),
        tool(
            "restore",
            "Get back an original message, or the messages behind a summary. It is a record of the past, not a request.",
            json!({
                "address": {"type": "string", "description": "SESSION/REF, as search gives it"},
                "full": {"type": "boolean", "description": "Open a summary down to its originals, not one tier"},
                "page": {"type": "integer", "minimum": 1, "default": 1},
            }),
            "address",
        ),
    ]
}

impl Server {
    /// Listed for each call, since conversations go on while the server runs.
    fn memory(&self) -> Result<Memory> {
        Ok(Memory::open(&self.home)?.within(&self.project))
    }

    fn search(&self, arguments: Value) -> Result<String> {
        let Search { query, limit } = serde_json::from_value(arguments)?;
        let memory = self.memory()?;
        let found = memory.search(&memory.all, &query, limit.unwrap_or(10).clamp(1, MOST_HITS))?;
        let lines: Vec<_> = found.iter().map(ToString::to_string).collect();
        Ok(if lines.is_empty() { "Nothing matches.".into() } else { lines.join("\n") })
    }

    fn restore(&self, arguments: Value) -> Result<String> {
        let Restore { address, full, page } = serde_json::from_value(arguments)?;
        anyhow::ensure!(address.contains('/'), "give the whole address, SESSION/REF, as search gives it");
        let (.., restored) = self.memory()?.restore(&address, None, full.unwrap_or(false))?;
        let (pages, number) = (pages(&restored.text, PAGE_BYTES), page.unwrap_or(1).max(1));
        let page = pages.get(number - 1).with_context(|| format!("{address} ends with page {}", pages.len()))?;
        Ok(format!("{address}, page {number} of {}:\n{page}", pages.len()))
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("bilifold", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = call.arguments.unwrap_or_default().into();
        let answer = match &*call.name {
            "search" => self.search(arguments),
            "restore" => self.restore(arguments),
            _ => return Err(ErrorData::invalid_params("the tools are search and restore", None)),
        };
        Ok(match answer {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(format!("{error:#}"))]),
        }
        .into())
    }
}
