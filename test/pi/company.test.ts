// Virtual models. Twin runs cover the other company that an extension keeps.
import { expect, test } from "vitest";
import { done, noCredit, overload, repeat, shell } from "../../harness/replies.ts";
import { chain, expectDone, expectFailure, open } from "../support.ts";

const routerTo = (provider, id) => ({
	"agent/extensions/router.js": `export default (pi) => pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto",
		route: (_request, ctx) => ({ model: ctx.modelRegistry.find("${provider}", "${id}"), thinkingLevel: "off" }) });`,
});

test("in the chain it is a fallback like any other, and is left when it fails", async () => {
	const models = { prime: noCredit, spare: noCredit, anchor: done };
	const pi = await open({ models, files: routerTo("bolt", "spare"), resilience: chain("router/auto", "anchor") });
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "spare", "anchor"]);
});

test("in the chain its replies count against the limit", async () => {
	const spare = ({ index }) => ({ ...shell(`true ${index}`), inputTokens: 100_000 });
	const pi = await open({
		models: { prime: noCredit, spare },
		files: routerTo("bolt", "spare"),
		resilience: chain("router/auto"),
	});
	expectFailure(await pi.print("Go.", { args: ["--max-spend", "0.5"] }), "--max-spend");
	expect(pi.asked.filter((model) => model === "spare")).toHaveLength(2);
});

test.each([
	[
		["--fallback", "spare"],
		[...repeat(4, "prime"), "spare"],
	],
	[["--keep-trying", "1h"], repeat(7, "prime")],
])("as the primary it gets %j once pi's own retries are spent", async (args, asked) => {
	const pi = await open({
		models: { prime: [...repeat(6, overload), done], spare: done },
		files: routerTo("acme", "prime"),
	});
	expectDone(await pi.print("Go.", { model: "router/auto", args }));
	expect(pi.asked).toEqual(asked);
});
