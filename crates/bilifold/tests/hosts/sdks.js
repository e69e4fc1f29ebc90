// Has an official SDK stream a reply, answer its tool calls and stream the next. Prints what the SDK made of both.
// Each SDK finds the base URL in the environment.

/** @typedef {{ text: string, calls: { name: string, input: unknown }[] }} Reply */

const [api, model] = process.argv.slice(2);
const options = { apiKey: "dummy", maxRetries: 0 };
const question = "How is the weather?";
const tool = { name: "weather", description: "Tells the weather" };
const parameters = { type: "object", properties: { city: { type: "string" } } };

/** @type {Record<string, () => AsyncGenerator<Reply>>} */
const conversations = {
  async *anthropic() {
    const client = new (await import("@anthropic-ai/sdk")).default(options);
    const messages = [{ role: "user", content: question }];
    const tools = [{ ...tool, input_schema: parameters }];
    for (;;) {
      const { content } = await client.messages.stream({ model, max_tokens: 4096, messages, tools }).finalMessage();
      const calls = content.filter((block) => block.type === "tool_use");
      const results = calls.map(({ id }) => ({ type: "tool_result", tool_use_id: id, content: "Sun" }));
      messages.push({ role: "assistant", content }, { role: "user", content: results });
      yield {
        text: content.map((block) => block.text ?? "").join(""),
        calls: calls.map(({ name, input }) => ({ name, input })),
      };
    }
  },

  async *chat() {
    const client = new (await import("openai")).default(options);
    const messages = [{ role: "user", content: question }];
    const tools = [{ type: "function", function: { ...tool, parameters } }];
    for (;;) {
      const { content, tool_calls } = await client.chat.completions.stream({ model, messages, tools }).finalMessage();
      const calls = tool_calls ?? [];
      messages.push({ role: "assistant", content, tool_calls });
      messages.push(...calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: "Sun" })));
      yield { text: content, calls: calls.map((call) => withParsedArguments(call.function)) };
    }
  },

  async *responses() {
    const client = new (await import("openai")).default(options);
    const input = [{ role: "user", content: question }];
    const tools = [{ type: "function", ...tool, parameters }];
    for (;;) {
      const stream = client.responses.stream({
        model,
        input,
        tools,
        store: false,
        include: ["reasoning.encrypted_content"],
      });
      const streamed = [];
      stream.on("response.output_item.done", ({ item }) => streamed.push(item));
      const { output } = await stream.finalResponse();
      const calls = output.filter((item) => item.type === "function_call");
      input.push(
        ...streamed,
        ...calls.map(({ call_id }) => ({ type: "function_call_output", call_id, output: "Sun" })),
      );
      const parts = output.filter((item) => item.type === "message").flatMap((item) => item.content);
      yield { text: parts.map((part) => part.text).join(""), calls: calls.map(withParsedArguments) };
    }
  },

  async *gemini() {
    const client = new (await import("@google/genai")).GoogleGenAI(options);
    const functionDeclarations = [{ ...tool, parametersJsonSchema: parameters }];
    const chat = client.chats.create({ model, config: { tools: [{ functionDeclarations }] } });
    let message = [{ text: question }];
    for (;;) {
      const parts = [];
      for await (const chunk of await chat.sendMessageStream({ message })) {
        parts.push(...(chunk.candidates?.[0].content?.parts ?? []).filter((part) => !part.thought));
      }
      const calls = parts.flatMap((part) => part.functionCall ?? []);
      message = calls.map(({ id, name }) => ({ functionResponse: { id, name, response: { output: "Sun" } } }));
      yield {
        text: parts.map((part) => part.text ?? "").join(""),
        calls: calls.map(({ name, args }) => ({ name, input: args })),
      };
    }
  },
};

/** @param {{ name: string, arguments: string }} call */
function withParsedArguments(call) {
  return { name: call.name, input: JSON.parse(call.arguments) };
}

const conversation = conversations[api]();
console.log(JSON.stringify([(await conversation.next()).value, (await conversation.next()).value]));
