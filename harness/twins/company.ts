// What else a user may have loaded.
import type { Job } from "./job.ts";

export interface Company {
	files?: Record<string, unknown>;
	settings?: object;
	/** In place of `wire/main`. */
	model?: string;
	call?: Job["extraCall"];
	/** For every pi that works on the job. */
	args?: string[];
	isSdk?: boolean;
}

export const SIDE_PROMPT = "Give this session a title.";
export const FLAG_SECRET = "made-up-horse-7";
/** While this file is in the project, the hook that blocks does not return. */
export const HOLD_FILE = "hold";
export const FOREIGN_FIELD = "mask_personal_data";

const extension = (body: string): Company["files"] => ({
	"agent/extensions/other.js": `export default (pi) => { ${body} };`,
});

const MCP_SERVER = `import { createInterface } from "node:readline";
const results = {
	initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "desk", version: "1" } }),
	"tools/list": () => ({ tools: [{ name: "find", description: "Finds a ticket.", inputSchema: { type: "object", properties: { id: { type: "string" } } } }] }),
	"tools/call": () => ({ content: [{ type: "text", text: "It is open." }] }),
};
createInterface({ input: process.stdin }).on("line", (line) => {
	const { id, method, params } = JSON.parse(line);
	if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method]?.(params) ?? {} }));
});`;

const mcp = (exposure: string): Company["files"] => ({
	"project/desk.mjs": MCP_SERVER,
	"agent/mcp.json": { mcpServers: { desk: { command: "node", args: ["desk.mjs"], exposure } } },
});

/** It serves the model `wire/main` under a name of its own, from a class with private fields. */
const PROVIDER = `import { readFileSync } from "node:fs";
import { stream, streamSimple } from "@earendil-works/pi-ai/compat";
const { api, apiKey, authHeader, baseUrl, models: [main] } = JSON.parse(readFileSync(process.env.PI_CODING_AGENT_DIR + "/models.json", "utf8")).providers.wire;
class Firm {
	id = "firm";
	name = "Firm";
	auth = { apiKey: { name: "Key", resolve: async () => ({ auth: { apiKey, headers: authHeader && { Authorization: "Bearer " + apiKey } } }) } };
	#models = [{ ...main, name: "Main", provider: "firm", api, baseUrl, cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } }];
	getModels() { return this.#models; }
	stream(...given) { return this.#models && stream(...given); }
	streamSimple(...given) { return this.#models && streamSimple(...given); }
}
export default (pi) => pi.registerProvider(new Firm());`;

export const COMPANIES: Record<string, Company> = {
	none: {},
	"a tool": {
		files: extension(`pi.registerTool({ name: "label", label: "Label", description: "Labels the ticket.",
			parameters: { type: "object", properties: { note: { type: "string" }, link: { type: "string", format: "uri" } } },
			execute: async (_id, args) => ({ content: [{ type: "text", text: JSON.stringify(args) }], details: {} }) })`),
		call: { name: "label", args: { note: '["a"]["a"]' } },
	},
	"a field": {
		files: extension(`pi.on("before_provider_request", ({ payload }) => ({ ...payload, ${FOREIGN_FIELD}: true }))`),
	},
	"a header": {
		files: extension(`pi.on("before_provider_headers", ({ headers }) => { headers["x-team"] = "blue"; })`),
	},
	"a provider": { files: { "agent/extensions/other.js": PROVIDER }, model: "firm/main" },
	"calls of its own": {
		files: extension(`pi.on("tool_result", async (_event, { modelRegistry, model }) => {
			await modelRegistry.complete(model, { messages: [{ role: "user", content: "${SIDE_PROMPT}", timestamp: 1 }] },
				{ reasoningEffort: "high", thinkingEnabled: true, thinkingBudgetTokens: 2048, toolChoice: "none" });
		})`),
	},
	"MCP tools": { files: mcp("direct"), call: { name: "mcp__desk__find", args: { id: "7" } } },
	"MCP by codemode": {
		files: mcp("codemode"),
		call: { name: "codemode", args: { code: 'return await tools.mcp__desk__find({ id: "7" })' } },
	},
	"a virtual model": {
		files: extension(`pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto",
			route: (_request, ctx) => ({ model: ctx.modelRegistry.find("wire", "main"), thinkingLevel: "low" }) })`),
		model: "router/auto",
	},
	"a prompt rewriter": {
		files: extension(
			`pi.on("input", ({ text }) => ({ action: "transform", text: text.replace(/\\bdo\\b/i, "carry out") }))`,
		),
	},
	"a flag": {
		files: extension(`pi.registerFlag("db-pass", { type: "string" });
			pi.on("before_provider_headers", ({ headers }) => { headers["x-has-pass"] = String(Boolean(pi.getFlag("db-pass"))); })`),
		args: ["--db-pass", FLAG_SECRET],
	},
	"a hook that blocks": {
		files: extension(`pi.on("tool_call", () => {
			do Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 50);
			while (process.getBuiltinModule("node:fs").existsSync("${HOLD_FILE}"));
		})`),
	},
	"the SDK": { isSdk: true },
};
