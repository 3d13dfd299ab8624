import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { done, forbidden, noCredit, repeat, shell, throttle } from "../../harness/replies.ts";
import { ROOT } from "../../harness/sandbox.ts";
import { until } from "../../harness/until.ts";
import { expectDone, nextOf, open } from "../support.ts";

const FINDINGS = { text: "The child's findings." };
const work = shell("echo once >> ran");
const isChild = (request) => request.text.includes("<active_agent");
const childModels = (pi) => pi.requests.filter(isChild).map(({ model }) => model);
const agentFile = (frontmatter = "") =>
	`---\nname: helper\ndescription: Helps\ntools: bash\n${frontmatter}\n---\nHelp.`;

/** The parent delegates once and then finishes. On `prime` and `twin` the child gets `childReplies`. */
function family(call, childReplies) {
	const parentReplies = [{ call }, done];
	const script = (request) => nextOf(isChild(request) ? childReplies : parentReplies);
	return { prime: script, twin: script, "*": FINDINGS };
}

const PACKAGES = {
	"@tintinweb/pi-subagents": {
		call: {
			name: "Agent",
			input: { subagent_type: "helper", description: "Help", prompt: "Work.", run_in_background: false },
		},
		settings: {},
	},
	"pi-subagents": {
		call: { name: "subagent", input: { agent: "helper", task: "Work.", async: false } },
		settings: { subagents: { defaultSubagentOnlyExtensions: [join(ROOT, "src/index.ts")] } },
	},
};

function openFamily(name, childReplies, { call = PACKAGES[name].call, files = {}, fallback = {} } = {}) {
	return open({
		extensions: [],
		models: family(call, childReplies),
		settings: { packages: [ROOT, join(ROOT, "node_modules", name)], ...PACKAGES[name].settings },
		resilience: { fallback: { chain: ["large"], ...fallback } },
		files: { "agent/agents/helper.md": agentFile(), ...files },
	});
}

/** Runs the parent, which must stay on its own model, and returns what the child's tool gave it. */
async function delegate(pi, args = []) {
	expectDone(await pi.print("Go.", { args }));
	const last = pi.requests.at(-1);
	expect([last.model, isChild(last)]).toEqual(["prime", false]);
	return JSON.stringify(last.conversation.at(-1));
}

describe.each(Object.keys(PACKAGES))("a child of %s", (name) => {
	test("survives a burst of 429s in the middle of its work", async () => {
		const pi = await openFamily(name, [work, ...repeat(8, throttle()), FINDINGS]);
		expect(await delegate(pi)).toContain(FINDINGS.text);
		expect(pi.read("project/ran")).toBe("once\n");
		expect(childModels(pi)).toEqual(repeat(10, "prime"));
	});

	test("moves to its own chain on a 403, and leaves the parent alone", async () => {
		const pi = await openFamily(name, [work, forbidden], { fallback: { chain: [], agents: { helper: ["spare"] } } });
		const result = await delegate(pi);
		expect(result).toContain(FINDINGS.text);
		expect(result).not.toContain("model_verification_failed");
		expect(childModels(pi)).toEqual(["prime", "prime", "spare"]);
	});
});

describe("the chain of a child", () => {
	const name = "@tintinweb/pi-subagents";
	const pinned = (frontmatter = "") => agentFile(`model: acme/twin\n${frontmatter}`);
	test.each([
		["is the main agent's by default", pinned(), {}, ["twin", "large"]],
		["comes from its file next", pinned("fallbackModels: [anchor]"), {}, ["twin", "anchor"]],
		[
			"comes from the settings first",
			pinned("fallbackModels: [anchor]"),
			{ agents: { helper: ["spare"] } },
			["twin", "spare"],
		],
		["may be empty", pinned(), { agents: { helper: [] } }, ["twin"]],
	])("%s", async (_rule, file, fallback, expected) => {
		const pi = await openFamily(name, [forbidden], { files: { "agent/agents/helper.md": file }, fallback });
		await delegate(pi);
		expect([...new Set(childModels(pi))]).toEqual(expected);
	});

	test.each([
		[[], "large"],
		[["--approve"], "anchor"],
	])("with %j, a project's files lead it to %s", async (args, expected) => {
		const files = {
			"project/.pi/settings.json": {},
			"project/.pi/resilience.json": { fallback: { chain: ["anchor"] } },
			"agent/agents/helper.md": pinned(),
		};
		const pi = await openFamily(name, [forbidden], { files });
		await delegate(pi, args);
		expect(childModels(pi)).toEqual(["twin", expected]);
	});
});

describe("pi-subagents, which rejects a pinned child that changed its model,", () => {
	const name = "pi-subagents";
	const { call } = PACKAGES[name];
	const pinnedFile = { "agent/agents/helper.md": agentFile("model: acme/twin") };

	test.each([
		["its file", { files: pinnedFile }],
		["the call", { call: { ...call, input: { ...call.input, model: "acme/twin" } } }],
	])("gets only retries from a child pinned by %s", async (_by, setup) => {
		const pi = await openFamily(name, [throttle(1), FINDINGS], { ...setup, fallback: { patienceMs: 0 } });
		expect(await delegate(pi)).toContain(FINDINGS.text);
		expect(childModels(pi)).toEqual(["twin", "twin"]);
	});

	test("accepts a fallback that its modelResponseAliases name", async () => {
		const aliases = { "agent/extensions/subagent/config.json": { modelResponseAliases: { "acme/twin": ["spare"] } } };
		const pi = await openFamily(name, [forbidden], {
			files: { ...pinnedFile, ...aliases },
			fallback: { chain: ["large", "spare"] },
		});
		const result = await delegate(pi);
		expect(result).toContain(FINDINGS.text);
		expect(result).not.toContain("model_verification_failed");
		expect(childModels(pi)).toEqual(["twin", "spare"]);
	});

	test("lets a background child that inherits its model fall back", async () => {
		const background = { ...call, input: { ...call.input, async: true } };
		const pi = await openFamily(name, [work, forbidden], {
			call: background,
			fallback: { chain: [], agents: { helper: ["spare"] } },
		});
		await pi.rpc().start();
		const report = await until(() =>
			pi.requests.find((request) => !isChild(request) && request.text.includes(FINDINGS.text)),
		);
		expect(report.text).not.toContain("model_verification_failed");
		expect(childModels(pi)).toEqual(["prime", "prime", "spare"]);
	});
});

test.each(Object.keys(PACKAGES))("a child of %s uses the account that its parent is on", async (name) => {
	const pi = await openFamily(name, [work, FINDINGS]);
	const { prime } = pi.provider.scripts;
	pi.provider.scripts.prime = (request) => (request.key === "second-key" ? prime(request) : noCredit);
	pi.write("agent/resilience.json", { accounts: { acme: { second: { apiKey: "second-key" } } } });
	expect(await delegate(pi)).toContain(FINDINGS.text);
	expect(pi.requests.filter(({ key }) => key !== "second-key")).toHaveLength(1);
});
