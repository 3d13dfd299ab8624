import { describe, expect, onTestFinished, test } from "vitest";
import { noisePng } from "../../harness/png.ts";
import { AWS_ENV, PROTOCOLS, serveProtocol } from "../../harness/protocols.ts";
import { DONE } from "../../harness/replies.ts";
import { expectDone, open } from "../support.ts";

const done = { text: DONE };
const spent = { status: 429, code: "usage_limit_reached", message: "The usage limit has been reached" };

async function openOn(protocol, script, { resilience = {}, files = {}, provider = "wire", entry = {}, env = {} } = {}) {
	const { api, via, key = String } = protocol;
	const server = await serveProtocol(protocol, script);
	onTestFinished(server.stop);
	const accounts = { [provider]: { work: { apiKey: key("second-key") } } };
	const settings = api.includes("codex") && via !== "websocket" ? { transport: "sse" } : {};
	const pi = await open({ settings, resilience: { accounts, ...resilience }, files });
	const models = [{ id: "model", reasoning: true, input: ["text", "image"], maxTokens: 32_000 }];
	pi.write("agent/models.json", {
		providers: {
			[provider]: { api, apiKey: key("first-key"), baseUrl: server.url, models, ...protocol.provider, ...entry },
		},
	});
	const print = (prompts = "Go.") => pi.print(prompts, { model: `${provider}/model`, env: { ...AWS_ENV, ...env } });
	return { pi, print, heard: server.heard };
}

const inOrder = (moves) => (_request, heard) => moves[heard.length - 1] ?? done;

describe.each(Object.entries(PROTOCOLS))("on %s", (_name, protocol) => {
	test("a stated wait, a bad image, an outage, a stall, a cut, a blank and a spent account are survived", async () => {
		const [sound, bad] = [noisePng(1), noisePng(2)];
		const moves = [
			{ status: 429, message: "Slow down", headers: { "retry-after": "1" } },
			{ status: 400, message: "Could not process image" },
			{ status: 503, message: "Overloaded" },
			{ text: "Hal", ending: "hang" },
			{ text: "Hal", ending: "cut" },
			{ text: "" },
			{ ...spent, headers: { "retry-after": "7200" } },
		];
		const { pi, print, heard } = await openOn(protocol, inOrder(moves), {
			resilience: { stall: { timeoutMs: 2500 } },
			files: { "project/a.png": sound, "project/b.png": bad },
		});
		expectDone(await print(["@a.png", "@b.png", "Go."]));
		const classes = ["rate_limit", "invalid_request", "transient", "stalled", "transient", "empty", "quota"];
		expect(pi.stored("resilience.attempt").map((one) => one.class)).toEqual(classes);
		expect(heard[1].atMs - heard[0].atMs).toBeGreaterThanOrEqual(1000);
		const { body, headers } = heard.at(-1);
		expect([sound.toString("base64"), bad.toString("base64"), '"Hal"'].map((part) => body.includes(part))).toEqual([
			true,
			false,
			false,
		]);
		expect([headers.includes("first-key"), headers.includes("second-key")]).toEqual([false, true]);
	});

	test("a cap that is rejected without a word is found, and a stream that stays open is complete", async () => {
		const isRejected = ({ body }) =>
			protocol.api.includes("codex") ? body.includes('"include"') : /okens":32000/.test(body);
		const ending = protocol.via ? undefined : "left open";
		const script = (request) =>
			isRejected(request)
				? { status: 400, message: "No." }
				: { ...done, ending: request.body.includes("Go.") ? ending : undefined };
		const { pi, print } = await openOn(protocol, script);
		expectDone(await print());
		expect(pi.stored("resilience.repair").map(({ edit }) => edit)).toEqual([
			protocol.api.includes("codex") ? ["include"] : { maxTokens: 16_384 },
		]);
	});
});

test("on Codex's WebSocket, a socket that has reached its age limit is no rejection", async () => {
	const tooOld = { status: 400, code: "websocket_connection_limit_reached", message: "Connection limit reached." };
	const { pi, print } = await openOn(PROTOCOLS["Codex on a WebSocket"], inOrder([tooOld, tooOld, tooOld, tooOld]));
	expectDone(await print());
	expect(pi.stored("resilience.attempt").filter((one) => one.class !== "transient")).toEqual([]);
});

test("Cloudflare's gateway gets the second account's key in its own header, and in no other", async () => {
	const env = { CLOUDFLARE_ACCOUNT_ID: "a", CLOUDFLARE_GATEWAY_ID: "g" };
	const { print, heard } = await openOn(PROTOCOLS["chat completions"], inOrder([spent]), {
		provider: "cloudflare-ai-gateway",
		env,
	});
	expectDone(await print());
	const carrying = Object.entries(JSON.parse(heard[1].headers)).filter(([, value]) => /-key/.test(value));
	expect(carrying).toEqual([["cf-aig-authorization", "Bearer second-key"]]);
});

test("Copilot is told that a nudge is the agent's request", async () => {
	const { print, heard } = await openOn(PROTOCOLS.Anthropic, inOrder([{ text: "" }, { text: "" }]), {
		provider: "github-copilot",
	});
	expectDone(await print());
	expect(heard.map(({ headers }) => JSON.parse(headers)["x-initiator"])).toEqual(["user", "user", "agent"]);
});

test("a finish reason on every chunk does not end a reply that pauses", async () => {
	const chunk = (content) => ({ id: "r", choices: [{ index: 0, delta: { content }, finish_reason: "stop" }] });
	const dialect = { frames: () => [[chunk("It is safe"), chunk(" to delete them")], [chunk(" after Friday.")]] };
	const { print } = await openOn({ api: "openai-completions", dialect }, () => ({ pauseMs: 4000 }));
	expect(await print()).toMatchObject({ code: 0, stdout: "It is safe to delete them after Friday.\n" });
});
