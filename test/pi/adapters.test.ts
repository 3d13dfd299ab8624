import { once } from "node:events";
import { describe, expect, onTestFinished, test } from "vitest";
import { WebSocketServer } from "ws";
import { awsFrame } from "../../harness/protocols.ts";
import { done, shell, throttle } from "../../harness/replies.ts";
import { until } from "../../harness/until.ts";
import { expectDone, expectFailure, nextOf, open } from "../support.ts";

const json = (status, body, headers = {}) => ({ raw: { status, body: JSON.stringify(body) }, headers });
const events = (...frames) => ({
	raw: {
		status: 200,
		body: frames
			.map((frame) => `${frame.type ? `event: ${frame.type}\n` : ""}data: ${JSON.stringify(frame)}\n\n`)
			.join(""),
	},
	headers: { "content-type": "text/event-stream" },
});

const openAiThrottle = json(429, {
	error: { code: "rate_limit_exceeded", message: "Limit reached. Try again in 2s, or see billing." },
});
const openAiQuota = json(429, { error: { type: "insufficient_quota", message: "Check your plan." } });
const responseFailed = events(
	{ type: "response.created", response: { id: "r" } },
	{ type: "response.failed", response: { error: { code: "server_error", message: "The server had an error" } } },
);
const googleQuota = (quotaId) =>
	json(429, {
		error: {
			code: 429,
			status: "RESOURCE_EXHAUSTED",
			message: "Quota exceeded; check billing.",
			details: [{ violations: [{ quotaId }] }, { retryDelay: "2s" }],
		},
	});
const bedrock = (message) => json(429, { message }, { "x-amzn-errortype": "ThrottlingException" });
const codexToken = `e30.${btoa(JSON.stringify({ "https://api.openai.com/auth": { chatgpt_account_id: "account" } }))}.x`;

const ADAPTERS = {
	"openai-completions": [
		openAiThrottle,
		openAiQuota,
		events({ choices: [{ delta: { content: "Hal" } }] }, { error: { message: "The server had an error" } }),
	],
	"openai-responses": [openAiThrottle, openAiQuota, responseFailed],
	"openai-codex-responses": [
		json(429, { error: { code: "rate_limit_exceeded", message: "Slow down" } }, { "retry-after": "2" }),
		json(429, {
			error: { type: "usage_limit_reached", plan_type: "plus", resets_at: Math.round(Date.now() / 1000) + 7200 },
		}),
		responseFailed,
	],
	"anthropic-messages": [
		json(429, { type: "error", error: { type: "rate_limit_error", message: "Error" } }, { "retry-after": "2" }),
		json(
			429,
			{ type: "error", error: { type: "rate_limit_error", message: "Error" } },
			{ "anthropic-ratelimit-unified-status": "rejected" },
		),
		events(
			{ type: "message_start", message: { id: "m", usage: {} } },
			{ type: "error", error: { type: "overloaded_error", message: "Overloaded" } },
		),
	],
	"google-generative-ai": [
		googleQuota("GenerateRequestsPerMinutePerProject"),
		googleQuota("GenerateRequestsPerDayPerProject"),
		events(
			{ candidates: [{ content: { parts: [{ text: "Hal" }] } }] },
			{ error: { code: 503, status: "UNAVAILABLE", message: "Try later" } },
		),
	],
	"mistral-conversations": [
		json(429, { object: "error", message: "Rate limit exceeded", type: "rate_limited", code: "1300" }),
		json(429, { object: "error", message: "Monthly token limit exceeded" }),
		events({ id: "m", choices: [{ delta: { content: "Hal" } }] }, { error: "broken" }),
	],
	"bedrock-converse-stream": [
		bedrock("Too many tokens, please wait before trying again."),
		bedrock("Too many tokens per day, please wait before trying again."),
		{
			raw: {
				status: 200,
				body: Buffer.concat([
					awsFrame({ ":message-type": "event", ":event-type": "messageStart" }, { role: "assistant" }),
					awsFrame(
						{ ":message-type": "exception", ":exception-type": "modelStreamErrorException" },
						{ message: "The stream broke." },
					),
				]),
			},
		},
	],
};

describe.each(Object.entries(ADAPTERS))("through pi's %s adapter", (api, replies) => {
	test.each(["rate_limit", "quota", "transient"].map((expected, index) => [expected, replies[index]]))(
		"%s is recognised",
		async (expected, reply) => {
			const pi = await open({ models: { "*": reply }, settings: { retry: { enabled: false }, transport: "sse" } });
			const apiKey = api.includes("codex") ? codexToken : "key";
			pi.write("agent/models.json", {
				providers: { wire: { api, apiKey, baseUrl: pi.provider.url, models: [{ id: "model" }] } },
			});
			const env = {
				AWS_BEDROCK_SKIP_AUTH: "1",
				AWS_BEDROCK_FORCE_HTTP1: "1",
				AWS_REGION: "us-east-1",
				AWS_MAX_ATTEMPTS: "1",
				AWS_EC2_METADATA_DISABLED: "true",
			};
			const { stderr } = await pi.print("Go.", { model: "wire/model", env });
			expect(pi.requests.length, stderr).toBeGreaterThan(0);
			expect(pi.stored("resilience.attempt"), stderr).toMatchObject([{ class: expected }]);
		},
	);
});

test("on Codex's WebSocket, the status and the reset come from the raw event", async () => {
	const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
	onTestFinished(() => server.close());
	await once(server, "listening");
	const error = { type: "usage_limit_reached", message: "The usage limit has been reached", resets_in_seconds: 7200 };
	server.on("connection", (socket) =>
		socket.on("message", () => socket.send(JSON.stringify({ type: "error", status: 429, error }))),
	);
	const pi = await open();
	const baseUrl = `http://127.0.0.1:${server.address().port}`;
	pi.write("agent/models.json", {
		providers: { wire: { api: "openai-codex-responses", apiKey: codexToken, baseUrl, models: [{ id: "model" }] } },
	});
	expectFailure(await pi.print("Go.", { model: "wire/model" }), /resets at .*, in (2h|1h 59m)/);
	expect(pi.stored("resilience.attempt")).toMatchObject([{ class: "quota", status: 429 }]);
});

test("a response to cache warming is not taken for the request's own", async () => {
	const anchor = [{ ...shell("true"), inputTokens: 100_000 }, { text: "Hal", ending: "hang" }, done];
	const isWarming = ({ body }) => body.max_tokens === 1;
	const script = (request) => (isWarming(request) ? throttle(600) : nextOf(anchor));
	const eager = `import { writeFileSync } from "node:fs";
		export default (pi) => {
			pi.on("cache_warming_decision", () => ({ action: "warm" }));
			pi.on("after_provider_response", ({ status }) => status === 429 && writeFileSync("warmed", "yes"));
		};`;
	const pi = await open({ models: { anchor: script }, files: { "agent/extensions/eager.js": eager } });
	const catalog = JSON.parse(pi.read("agent/models.json"));
	Object.assign(catalog.providers.cove.models[0], { reasoning: false, promptCache: { short: 11 } });
	pi.write("agent/models.json", catalog);
	const result = pi.print("Go.", { model: "cove/anchor" });

	await until(() => pi.read("project/warmed"));
	pi.provider.dropConnections();
	expectDone(await result);
	expect(pi.stored("resilience.attempt").map((one) => [one.class, one.resetAtMs])).toEqual([["transient", undefined]]);
});
