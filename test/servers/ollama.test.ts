import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { Daemon, freePort } from "../../harness/daemon.ts";
import { DONE, done } from "../../harness/replies.ts";
import { tinyModel } from "../../harness/tiny-model.ts";
import { expectDone, expectFailure, open } from "../support.ts";

const CHAT = "{{ range .Messages }}{{ .Role }}: {{ .Content }}\n{{ end }}assistant:";
const WITH_TOOLS = `{{ range .Tools }}{{ . }}{{ end }}${CHAT}`;
const BRIEF = ["--no-tools", "--system-prompt", "Be brief."];

async function withOllama(windowTokens, template) {
	const files = { "tiny.gguf": tinyModel(), Modelfile: `FROM ./tiny.gguf\nTEMPLATE """${template}"""\n` };
	const pi = await open({ models: { spare: done }, settings: { retry: {} }, files });
	const port = await freePort();
	const env = {
		...pi.env,
		OLLAMA_HOST: `127.0.0.1:${port}`,
		OLLAMA_NO_CLOUD: "1",
		OLLAMA_CONTEXT_LENGTH: String(windowTokens),
	};
	const ollama = await pi.own(new Daemon("ollama", port, ["serve"], env)).start();
	await promisify(execFile)("ollama", ["create", "tiny", "-f", pi.path("Modelfile")], { env });
	const { providers } = JSON.parse(pi.read("agent/models.json"));
	const local = { api: "openai-completions", baseUrl: `${ollama.url}/v1`, apiKey: "none", models: [{ id: "tiny" }] };
	const compat = { supportsDeveloperRole: false };
	pi.write("agent/models.json", { providers: { ...providers, local: { ...local, compat } } });
	return pi;
}

test("in a conversation of five times its window, no reply to a cut prompt is kept", async () => {
	const pi = await withOllama(4096, CHAT);
	const rpc = pi.rpc({ model: "local/tiny", args: BRIEF });
	for (let turn = 0; turn < 30; turn++) {
		await rpc.run(`Note ${turn}: ${"abcdefghij".repeat(70)}`);
		expect((await rpc.send("get_last_assistant_text")).data.text).toBe(DONE);
	}
	// The model has a token for each byte, so between compactions each count is 700 above the one before.
	const counts = pi.transcript().flatMap(({ type, message }) => {
		if (type === "compaction") return 0;
		return message?.stopReason === "stop" ? message.usage.input + message.usage.cacheRead : [];
	});
	expect(counts.filter((count, at) => count > 0 && count < (counts[at - 1] ?? 0) + 700)).toEqual([]);
	expect([counts.filter(Boolean).length, Math.max(...counts) < 4096]).toEqual([30, true]);
	expect(pi.stored("resilience.limit")[0]).toMatchObject({ tokens: 4096, isStated: true });
});

test("a window that is too small for the system prompt is named with its setting, or the chain is used", async () => {
	const pi = await withOllama(2048, WITH_TOOLS);
	const launch = { model: "local/tiny" };
	expectFailure(await pi.print("Go.", launch), "2048 tokens", "OLLAMA_CONTEXT_LENGTH");
	const { code, stdout } = await pi.print("/fallback check", launch);
	expect([code, stdout]).toEqual([1, expect.stringMatching(/✗ local\/tiny.*its window is 2048 tokens, too few/)]);
	expectDone(await pi.print("Go.", { ...launch, args: ["--fallback", "spare"] }));
	expect(pi.asked).toEqual(["spare"]);
});

test("a window that is large enough changes nothing, and the check gives it", async () => {
	const pi = await withOllama(16_384, WITH_TOOLS);
	expect(await pi.print("Go.", { model: "local/tiny" })).toEqual({ code: 0, stdout: `${DONE}\n`, stderr: "" });
	const { code, stdout } = await pi.print("/fallback check", { model: "local/tiny" });
	expect([code, stdout]).toEqual([0, expect.stringContaining("its window is 16384 tokens, not the listed")]);
});

test("a model without tools keeps them, and the error says what it cannot take", async () => {
	const pi = await withOllama(16_384, CHAT);
	expectFailure(await pi.print("Go.", { model: "local/tiny" }), "does not support tools");
	expect(pi.stored("resilience.repair")).toEqual([]);
});

test("a conversation that comes near its window, and fits, is never called cut", async () => {
	const pi = await withOllama(4096, CHAT);
	const rpc = pi.rpc({ model: "local/tiny", args: BRIEF });
	for (let turn = 0; turn < 5; turn++) await rpc.run(`Note ${turn}: ${"abcdefghij".repeat(70)}`);
	const { usage } = pi.transcript().findLast(({ message }) => message?.role === "assistant").message;
	expect(usage.input + usage.cacheRead).toBeGreaterThan(0.85 * 4096);
	// The record of the session's flags is the only entry that pi alone would not have written.
	const added = pi.transcript().filter(({ type }) => ["compaction", "context_edit", "custom"].includes(type));
	expect(added.map(({ type, customType }) => customType ?? type)).toEqual(["resilience.run"]);
});
