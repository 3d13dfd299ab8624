import { expect, test } from "vitest";
import { done, hang, repeat, shell, throttle } from "../../harness/replies.ts";
import { expectDone, open } from "../support.ts";

/** Wraps the provider whenever it is not outermost, and counts its layers in a header. */
const layering = (event) => `let mine;
export default (pi) => pi.on("${event}", (_event, { modelRegistry: registry, model }) => {
	if (mine && registry.getRegisteredNativeProvider(model.provider)?.streamSimple === mine) return;
	const inner = registry.getProvider(model.provider);
	mine = (model, context, options) =>
		inner.streamSimple(model, context, { ...options, headers: { ...options.headers, layers: (options.headers?.layers ?? "") + "x" } });
	registry.registerProvider({ ...inner, streamSimple: mine });
});`;

test.each(["turn_start", "context_with_system"])(
	"another wrapper, put on at %s, adds no layer with each request",
	async (event) => {
		const prime = [...[1, 2, 3, 4, 5, 6].map((n) => shell(`true ${n}`)), hang, done];
		const pi = await open({
			models: { prime },
			resilience: { stall: { timeoutMs: 1500 } },
			files: { "agent/extensions/other.js": layering(event) },
		});
		expectDone(await pi.print());
		expect(pi.requests.slice(2).map(({ headers }) => headers.layers)).toEqual(repeat(6, pi.requests[2].headers.layers));
		expect(pi.requests[2].headers.layers).toMatch(/^x{1,3}$/);
	},
);

const TAKES_OVER = `let plain;
export default (pi) => {
	pi.on("session_start", (_event, ctx) => { plain = ctx.modelRegistry.getProvider("acme"); });
	pi.on("context_with_system", (_event, ctx) => void ctx.modelRegistry.registerProvider(plain));
};`;

test("a request that another extension takes from the wrapper keeps its stated wait, and its stall ends the run", async () => {
	const pi = await open({
		models: { prime: [throttle(1), hang] },
		resilience: { stall: { timeoutMs: 1500 } },
		files: { "agent/extensions/other.js": TAKES_OVER },
	});
	const rpc = pi.rpc();
	await rpc.run();
	expect(pi.requests[1].atMs - pi.requests[0].atMs).toBeGreaterThanOrEqual(1000);
	expect([pi.requests.length, rpc.settledRuns]).toEqual([2, 1]);
	expect(rpc.notices.join()).toContain("Ended the run: the model made no progress");
});
