import { globSync } from "node:fs";
import { expect, test } from "vitest";
import { KEYS } from "../../harness/keys.ts";
import { done, httpError, noCredit, overload, shell, spentFor, wrongKey } from "../../harness/replies.ts";
import { API_KEY } from "../../harness/sandbox.ts";
import { COMPACTS_EARLY, expectDone, expectFailure, occurrences, open, rpcWithHistory } from "../support.ts";

const SECOND = "k2-0a1b2c3d4e5f";
const env = { SECOND };
const accounts = { acme: { second: { apiKey: "$SECOND" } } };
const onlySecond = ({ key }) => (key === SECOND ? done : noCredit);
const keys = (pi) => pi.requests.filter(({ model }) => model !== "token").map(({ key }) => key);
const HOUR_MS = 3_600_000;

/** The provider `club`, whose token endpoint is the script `token`, with these logins stored. */
async function openClub(models, logins, resilience = {}) {
	let issued = 0;
	const token = () => ({
		raw: {
			status: 200,
			body: JSON.stringify({ access: `fresh-${++issued}`, refresh: "r", expires: Date.now() + HOUR_MS }),
		},
	});
	const pi = await open({ models: { token, ...models }, resilience });
	const stored = Object.entries(logins).map(([id, [access, validMs = HOUR_MS]]) => [
		id,
		{ type: "oauth", access, refresh: "r", expires: Date.now() + validMs },
	]);
	pi.write("agent/auth.json", Object.fromEntries(stored));
	pi.write(
		"agent/extensions/club.js",
		`export default (pi) => pi.registerProvider("club", { baseUrl: "${pi.provider.url}", api: "anthropic-messages",
			models: [{ id: "member", name: "m", input: ["text"], contextWindow: 200000, maxTokens: 4000, cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } }],
			oauth: { name: "Club", login: async () => ({ access: "signed-in", refresh: "r", expires: Date.now() + ${HOUR_MS} }), getApiKey: ({ access }) => access, async refreshToken() {
				const response = await fetch("${pi.provider.url}", { method: "POST", body: '{"model":"token"}' });
				if (!response.ok) throw new Error("Refresh failed: " + response.status + " " + await response.text());
				return response.json();
			} } });`,
	);
	return {
		pi,
		print: () => pi.print("Go.", { model: "club/member" }),
		refreshes: () => pi.asked.filter((model) => model === "token").length,
	};
}

test("the next account comes before the next model, and other processes follow", async () => {
	const pi = await open({
		models: { prime: onlySecond, spare: done },
		resilience: { accounts, fallback: { chain: ["spare"] } },
	});
	expect((await pi.print("Go.", { env })).stderr).toContain("to acme/prime (account second)");
	expectDone(await pi.print("Go.", { env }));
	expect(keys(pi)).toEqual([API_KEY, SECOND, SECOND]);
	expect(
		globSync("agent/**/*.json*", { cwd: pi.home })
			.map((file) => pi.read(file))
			.join(),
	).not.toContain(SECOND);
});

test("an outage tries no other account, and an unusable one is named once", async () => {
	const pi = await open({
		models: { prime: overload, spare: done },
		resilience: {
			accounts: { acme: { ...accounts.acme, third: { apiKey: "$UNSET" } } },
			fallback: { chain: ["spare"] },
		},
	});
	const { stderr } = await pi.print(["Go.", "More."], { env });
	expect([occurrences(stderr, "third of acme is skipped"), keys(pi).includes(SECOND)]).toEqual([1, false]);
});

test("summaries and a new session stay on the account, whose plan window the status shows", async () => {
	const headers = { "x-codex-primary-used-percent": "42", "x-codex-primary-reset-after-seconds": "600" };
	const prime = ({ key, index }) => (key === SECOND || index > 0 ? { ...done, headers } : spentFor(1));
	const pi = await open({ models: { prime }, resilience: { accounts }, settings: COMPACTS_EARLY });
	const rpc = await rpcWithHistory(pi, { env });
	await rpc.send("compact");
	await rpc.send("new_session");
	await rpc.run();
	expect(new Set(keys(pi).slice(1))).toEqual(new Set([SECOND]));
	expect(await rpc.command("/fallback status")).toMatch(
		/account second, in use: ready; 42% of the plan window used, resets at/,
	);
});

test("the account survives /reload, and the menu shows it", async () => {
	const pi = await open({ models: { prime: onlySecond }, resilience: { accounts } });
	const screen = await pi.tui({ env });
	await screen.submit("Go.");
	await screen.shows("All done.");
	await screen.submit("/reload");
	await screen.shows("Reloaded");
	await screen.submit("More.");
	await screen.shows(/All done\.[\s\S]*All done\./);
	await screen.submit("/fallback");
	await screen.shows(/account second, in use: ready\s+account default: cooling/);
	expect(keys(pi)).toEqual([API_KEY, SECOND, SECOND]);
});

test.each([
	["a config", `pi.registerProvider("acme", { headers: { "x-theirs": "yes" }, authHeader: true })`],
	[
		"a wrapper",
		`{ const inner = ctx.modelRegistry.getProvider("acme"); pi.registerProvider({ ...inner, streamSimple: (m, c, o) =>
		inner.streamSimple(m, c, { ...o, headers: { ...o.headers, "x-theirs": "yes" } }) }); }`,
	],
])("another extension's registration of the provider as %s keeps working", async (_way, registration) => {
	const other = `export default (pi) => pi.on("before_agent_start", (_event, ctx) => { ${registration}; });`;
	const pi = await open({
		models: { prime: onlySecond },
		resilience: { accounts },
		files: { "agent/extensions/other.js": other },
	});
	expectDone(await pi.print(["Go.", "More."], { env }));
	expect(pi.requests.map(({ key, headers }) => [key, headers["x-theirs"]])).toEqual([
		[API_KEY, "yes"],
		[SECOND, "yes"],
		[SECOND, "yes"],
	]);
});

test("a second login takes over from one whose refresh token is dead", async () => {
	const { pi, print, refreshes } = await openClub(
		{ token: httpError(400, "invalid_grant"), member: [shell("true"), done] },
		{ club: ["first", -1], "club@home": ["home-token"] },
		{ accounts: { club: { home: { login: true } } } },
	);
	expectDone(await print());
	expect([keys(pi), refreshes()]).toEqual([["home-token", "home-token"], 1]);
});

test("processes that meet a dead token together refresh once between them", async () => {
	const { promise: after, resolve } = Promise.withResolvers();
	const member = ({ key, index }) => {
		if (index === 2) resolve();
		return key === "dead" ? { ...wrongKey, after } : done;
	};
	const { print, refreshes } = await openClub({ member }, { club: ["dead"] });
	for (const result of await Promise.all([print(), print(), print()])) expectDone(result);
	expect(refreshes()).toBe(1);
});

test("a login's host that is down is waited out", async () => {
	const { pi, print } = await openClub({ member: ({ key }) => (key === "dead" ? wrongKey : done) }, { club: ["dead"] });
	const { token } = pi.provider.scripts;
	pi.provider.scripts.token = (request) => (request.index < 3 ? overload : token(request));
	expectDone(await print());
});

test("a revoked login costs one refresh, and the error says how to sign in", async () => {
	const { print, refreshes } = await openClub(
		{ member: wrongKey, token: httpError(400, "invalid_grant") },
		{ club: ["dead"] },
	);
	expectFailure(await print(), "/login");
	expect(refreshes()).toBe(1);
});

test.each(["models.json", "auth.json"])(
	"a key's command in %s is run again after a 401, and only a new key is sent",
	async (file) => {
		const pi = await open({ files: { "project/key": "old-key" } });
		const command = `!cat ${pi.path("project/key")}`;
		if (file === "auth.json") pi.write("agent/auth.json", { cove: { type: "api_key", key: command } });
		else pi.write("agent/models.json", pi.read("agent/models.json").replaceAll(API_KEY, command));
		pi.provider.scripts.anchor = ({ key, index }) => {
			if (index === 2) pi.write("project/key", "new-key");
			return key === "new-key" ? done : wrongKey;
		};
		expectFailure(await pi.print("Go.", { model: "cove/anchor" }));
		expectDone(await pi.print("Go.", { model: "cove/anchor" }));
		expect(keys(pi)).toEqual(["old-key", "old-key", "old-key", "new-key"]);
	},
);

test("a project can set no account, alert or store, even a trusted one", async () => {
	const planted = {
		accounts: { acme: { x: { apiKey: "!touch ran" } } },
		alert: { command: "touch ran" },
		store: { url: "redis://:hunter22@127.0.0.1:1" },
	};
	const pi = await open({ models: { prime: noCredit }, files: { "project/.pi/resilience.json": planted } });
	const { stderr } = await pi.print("Go.", { args: ["--approve"] });
	expect([occurrences(stderr, "never from a project"), pi.read("project/ran"), stderr.includes("hunter22")]).toEqual([
		3,
		undefined,
		false,
	]);
});

test("a second login is added from the TUI, and takes over at once", async () => {
	const member = ({ key }) => (key === "signed-in" ? done : spentFor(7200));
	const { pi } = await openClub({ member }, { club: ["first"] });
	const screen = await pi.tui({ model: "club/member" });
	await screen.submit("/fallback account acme home");
	await screen.shows("acme has no login");
	await screen.submit("/fallback account club home");
	await screen.shows("/login club@home");
	await screen.press(KEYS.enter);
	await screen.shows(/Logged in to .*home/);
	await screen.submit("Go.");
	await screen.shows("All done.");
	expect([keys(pi), JSON.parse(pi.read("agent/resilience.json")).accounts]).toEqual([
		["first", "signed-in"],
		{ club: { home: { login: true } } },
	]);
});

test("a key that is refused on each account costs one request each, and then the chain is used", async () => {
	const resilience = { accounts: { acme: { work: { apiKey: "work-key" } } }, fallback: { chain: ["spare"] } };
	const pi = await open({ models: { prime: httpError(401, "Incorrect key provided"), spare: done }, resilience });
	expectDone(await pi.print());
	expect(pi.asked).toEqual(["prime", "prime", "spare"]);
});
