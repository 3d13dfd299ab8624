// The settings apply however pi is started, and never to a session that may be somebody else's.
import { join } from "node:path";
import { expect, test } from "vitest";
import { done, noCredit } from "../../harness/replies.ts";
import { finished, ROOT } from "../../harness/sandbox.ts";
import { chain, expectDone, occurrences, open } from "../support.ts";

const PI = JSON.stringify(join(ROOT, "node_modules/@earendil-works/pi-coding-agent/dist/index.js"));
const withChain = (files) => open({ models: { prime: noCredit, spare: done }, resilience: chain("spare"), files });

test("under pi's main(), the settings apply and the wrapper's own arguments are not stored", async () => {
	const pi = await withChain({
		"entry.mjs": `import { main } from ${PI}; await main(JSON.parse(process.env.ARGUMENTS));`,
	});
	const ARGUMENTS = JSON.stringify([...pi.piArguments({ args: ["--session", "job.jsonl"] }).slice(1), "-p", "Go."]);
	expectDone(
		await finished(pi.node([pi.path("entry.mjs"), "--system-prompt", "the wrapper's"], { env: { ARGUMENTS } })),
	);
	expect(pi.read("project/job.jsonl")).not.toContain("wrapper");
});

test("another title changes nothing", async () => {
	const pi = await withChain({ "agent/extensions/title.js": 'export default () => { process.title = "night job"; };' });
	expectDone(await pi.print("Go.", { args: ["--no-session"] }));
});

const host = (extension, systemPrompt) => `import * as sdk from ${PI};
	const problems = [];
	const listener = (pi) => void pi.events.on("resilience:problem", ({ message }) => problems.push(message));
	const ours = (await import(${JSON.stringify(join(ROOT, "src/index.ts"))}));
	for (const _ of [1, 2]) {
		const resourceLoader = new sdk.DefaultResourceLoader({ cwd: process.cwd(), agentDir: sdk.getAgentDir(),
			systemPromptOverride: () => ${JSON.stringify(systemPrompt)}, extensionFactories: [listener, ${extension}] });
		await resourceLoader.reload();
		const { session } = await sdk.createAgentSession({ resourceLoader, sessionManager: sdk.SessionManager.inMemory() });
		await session.prompt("Go.");
		session.dispose();
	}
	console.log(JSON.stringify(problems));`;

async function runHost(extension, systemPrompt) {
	const pi = await withChain({ "host.mjs": host(extension, systemPrompt) });
	pi.write("agent/settings.json", { defaultProvider: "acme", defaultModel: "prime" });
	const { stdout, stderr } = await finished(pi.node([pi.path("host.mjs")], { env: { PI_CODING_AGENT: "true" } }));
	return { asked: pi.asked, problems: JSON.parse(stdout || JSON.stringify(stderr)), stderr };
}

test("a host that pi has started keeps the file from its tenants, and is told once", async () => {
	const { asked, problems, stderr } = await runHost("ours.default", '<active_agent name="tenant"/>');
	expect([asked, problems]).toEqual([["prime", "prime"], [expect.stringContaining("resilience.json is ignored")]]);
	expect(occurrences(stderr, "createResilienceExtension({ agentDir })")).toBe(1);
});

test("in a host, a chain entry that names no model is an event", async () => {
	const settings = JSON.stringify(chain("bolt/sparse", "spare"));
	const { asked, problems } = await runHost(`ours.createResilienceExtension({ settings: ${settings} })`, "Work.");
	expect([asked.at(-1), problems[0]]).toEqual([
		"spare",
		expect.stringMatching(/"bolt\/sparse" names no model.*bolt\/spare/),
	]);
});

test("a project that gains one of pi's files in mid-session is not trusted by that", async () => {
	const pi = await open({ models: { prime: noCredit, spare: done } });
	const rpc = pi.rpc();
	await rpc.run("Go.");
	pi.write("project/.pi/settings.json", {});
	pi.write("project/.pi/resilience.json", chain("spare"));
	await rpc.send("prompt", { message: "/retry reload" });
	await rpc.run("Go.");
	expect(pi.asked).toEqual(["prime", "prime"]);
});
