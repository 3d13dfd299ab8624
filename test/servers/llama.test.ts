import { linkSync, renameSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { run } from "../../harness/commands.ts";
import { Daemon, freePort } from "../../harness/daemon.ts";
import { DONE, done } from "../../harness/replies.ts";
import { tinyModel } from "../../harness/tiny-model.ts";
import { until } from "../../harness/until.ts";
import { chain, expectDone, expectFailure, open } from "../support.ts";

const LOCAL = { model: "local/tiny", args: ["--no-tools", "--system-prompt", "Be brief."] };

async function withLlama(resilience?) {
	const pi = await open({
		models: { spare: done },
		resilience,
		settings: { retry: {} },
		files: { "tiny.gguf": tinyModel() },
	});
	const port = await freePort();
	const args = [
		"--host",
		"127.0.0.1",
		"--port",
		`${port}`,
		"-m",
		pi.path("tiny.gguf"),
		"--chat-template",
		"chatml",
		"-t",
		"1",
		"-np",
		"1",
	];
	const llama = pi.own(new Daemon("llama-server", port, args));
	const { providers } = JSON.parse(pi.read("agent/models.json"));
	const models = [{ id: "tiny", contextWindow: 65_536, maxTokens: 30_000 }];
	pi.write("agent/models.json", {
		providers: {
			...providers,
			local: { api: "openai-completions", baseUrl: `${llama.url}/v1`, apiKey: "our-key", models },
		},
	});
	const loaded = () =>
		expect.poll(async () => (await fetch(`${llama.url}/health`)).status, { timeout: 30_000 }).toBe(200);
	return { pi, llama, loaded, attempts: () => pi.stored("resilience.attempt") };
}

test("a server that is loading its model is waited for, and the chain is not used", async () => {
	const { pi, llama, attempts } = await withLlama(chain("spare"));
	// It first opens the file to size the model, and gets over a failure there. A pipe holds it at that point.
	renameSync(pi.path("tiny.gguf"), pi.path("real"));
	run("mkfifo pipe", pi.home);
	linkSync(pi.path("pipe"), pi.path("tiny.gguf"));
	await llama.start();
	const result = pi.print("Go.", LOCAL);
	await until(() => attempts().length >= 3);
	renameSync(pi.path("real"), pi.path("tiny.gguf"));
	writeFileSync(pi.path("pipe"), "");
	expectDone(await result);
	expect([attempts()[0], pi.asked]).toMatchObject([{ status: 503, rule: "loading" }, []]);
});

test("a prompt that overflows its context goes to a model that has room", async () => {
	const { pi, llama, loaded, attempts } = await withLlama(chain("spare"));
	await llama.start("--ctx-size", "512").then(loaded);
	expectDone(await pi.print("Go.", LOCAL));
	expect(attempts()).toEqual([]);
	expectDone(await pi.print("word ".repeat(500), LOCAL));
	expect([attempts().at(-1), pi.asked]).toMatchObject([{ class: "context_overflow", action: "switch" }, ["spare"]]);
});

test("a wrong key is not retried", async () => {
	const { pi, llama, loaded, attempts } = await withLlama();
	await llama.start("--api-key", "another-key").then(loaded);
	expectFailure(await pi.print("Go.", LOCAL), "refuses access (HTTP 401)");
	expect(attempts()).toMatchObject([{ class: "auth", action: "stop" }]);
});

test("a server that is killed in mid-stream, and started again, finishes the run", async () => {
	const { pi, llama, loaded, attempts } = await withLlama();
	await llama.start("--ignore-eos").then(loaded);
	const rpc = pi.rpc(LOCAL);
	await rpc.start();
	await until(() => rpc.events.some(({ type }) => type === "message_update"));
	await llama.kill();
	await until(() => attempts().length > 1);
	await llama.start();
	await rpc.settled();
	expect((await rpc.send("get_last_assistant_text")).data.text).toBe(DONE);
	expect(attempts().slice(0, 2)).toMatchObject([{ class: "transient" }, { rule: "unreachable" }]);
});

test("a conversation of ten times a context that models.json does not know of runs to its end", async () => {
	const { pi, llama, loaded, attempts } = await withLlama();
	await llama.start("--ctx-size", "4096").then(loaded);
	const rpc = pi.rpc(LOCAL);
	// The model has a token for each byte, so these are over 41,000 tokens.
	for (let turn = 0; turn < 60; turn++) {
		await rpc.run(`Note ${turn}: ${"abcdefghij".repeat(70)}`);
		expect((await rpc.send("get_last_assistant_text")).data.text).toBe(DONE);
	}
	expect(pi.stored("resilience.limit")[0]).toMatchObject({ tokens: 4096, isStated: true });
	expect(attempts().filter(({ status }) => status === 400).length).toBeLessThanOrEqual(2);
});
