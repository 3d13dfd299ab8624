import { describe, expect, test } from "vitest";
import { portsWith } from "../../harness/ports.ts";
import { DEFAULT_LIMITS, seededRandom } from "../../harness/simulation.ts";
import { HEALTHY } from "../../src/core/health/state.ts";
import { HealthStore } from "../../src/core/health/store.ts";
import { Recovery, releaseAll } from "../../src/core/recovery.ts";
import { keyOf, targetOf } from "../../src/core/target.ts";
import { MemoryBackend } from "../../src/store/memory.ts";
import { candidate, failure, MINUTE, target } from "./support.ts";

const HOUR = 60 * MINUTE;

/** Processes that share a store and a clock, which moves only when one of them sleeps. */
function machine(keys = ["a/1"], limits = {}) {
	const clock = { nowMs: 1_000_000 };
	const store = new HealthStore(new MemoryBackend(), () => clock.nowMs);
	const nextId = seededRandom(1);

	function start(fields = {}) {
		const self = {
			active: target(keys[0]),
			mayReturn: true,
			key: "old",
			steps: [],
			onSleep: () => {},
			refuses: [],
			permits: [],
			told: [],
			...fields,
		};
		const ports = portsWith(
			{
				// Only a lease's name is drawn at random, so that no delay has jitter.
				clock: { now: () => clock.nowMs, random: () => 0.5 + nextId() / 1e6, pollMs: 200 },
				store,
				limits: () => ({ ...DEFAULT_LIMITS, ...limits }),
			},
			() => ({
				active: self.active,
				primary: keys[0],
				mayReturn: self.mayReturn,
				candidates: keys.map((key) => candidate(key)),
			}),
			{ hasAnswered: () => false, credentialOf: async () => self.key, identityOf: async () => self.identity },
		);
		const recovery = new Recovery(ports, self.remedies);
		const controls = {
			async move(step, isRequestAtFault) {
				self.steps.push({ ...step, isRequestAtFault });
				if (self.refuses.includes(step.model)) return false;
				self.active = targetOf(step.model, step.account);
				return true;
			},
			async sleep(step) {
				self.steps.push(step);
				if ((await self.onSleep(step)) === false) return false;
				clock.nowMs = Math.max(clock.nowMs, step.checkAtMs);
				return true;
			},
		};
		function ended() {
			releaseAll(self.permits);
			return { target: self.active, sentAtMs: clock.nowMs, endedAtMs: clock.nowMs };
		}
		return Object.assign(self, {
			recovery,
			pace: ports.admissions[0],
			/** Where the request goes, and after how long. */
			async send(stage = "send") {
				const fromMs = clock.nowMs;
				const step = await recovery.advance(stage, controls);
				self.permits = step?.permits ?? [];
				return step?.action === "send" ? `${keyOf(self.active)} after ${clock.nowMs - fromMs}` : step;
			},
			async fail(name, traits, more) {
				const tell = (_incident, step, isDiagnosis) => self.told.push([step.reason, isDiagnosis]);
				return (await recovery.onFailure({ ...ended(), failure: failure(name, traits), ...more }, tell, {})).step;
			},
			reply: (more) => recovery.onAnswer({ ...ended(), ...more }, {}),
		});
	}
	return { clock, store, start, one: start(), other: start() };
}

const cancel = () => false;
/** The headers of a reply that leave so many requests for the next 30 s. */
const leaving = (requests) => ({
	headers: { "x-ratelimit-remaining-requests": `${requests}`, "x-ratelimit-reset-requests": "30s" },
	usage: { output: 1, totalTokens: 1 },
});

test("a healthy request goes at once, and leaves no trace", async () => {
	const { one, store } = machine(["a/1", "b/1"]);
	expect(await one.send()).toBe("a/1 after 0");
	await one.reply();
	expect(await store.snapshot()).toBe(HEALTHY);
});

describe("a stated wait", () => {
	async function throttled(keys, limits) {
		const world = machine(keys, limits);
		await world.one.fail("rate_limit", { waitMs: 5000 });
		return world;
	}

	test("holds this process and the others, but not the choice of a model", async () => {
		const { one, other, clock } = await throttled();
		expect([await one.send("choose"), await other.send("choose"), await other.send()]).toEqual([
			"a/1 after 0",
			"a/1 after 0",
			"a/1 after 5000",
		]);
		expect(other.steps[0]).toEqual({
			action: "wait",
			cause: "rate_limit",
			untilMs: clock.nowMs,
			checkAtMs: clock.nowMs - 4800,
		});
	});

	test("ends when the user says so, and a good reply then clears it for all", async () => {
		const { one, other } = await throttled();
		other.recovery.sendNow();
		expect(await other.send()).toBe("a/1 after 0");
		await other.reply();
		expect(await one.send("wait")).toBe("a/1 after 0");
	});

	test("is recorded even if the user has changed model since, whose choice then stands", async () => {
		const { one, other } = machine(["a/1", "b/1"]);
		one.active = target("b/1");
		const step = await one.fail("rate_limit", { waitMs: 5000 }, { target: target("a/1") });
		expect([step.model, step.reason, await other.send()]).toEqual(["b/1", "you chose it", "a/1 after 5000"]);
	});

	test("holds the next request also where pi's loop does the retrying", async () => {
		const { one, clock } = machine();
		const times = { sentAtMs: clock.nowMs, endedAtMs: clock.nowMs };
		await one.recovery.shareStatedWait({ target: one.active, failure: failure("quota"), ...times });
		expect(one.recovery.request.hold.kind).toBe("none");
		await one.recovery.shareStatedWait({
			target: one.active,
			failure: failure("rate_limit", { waitMs: 5000 }),
			...times,
		});
		expect(await one.send()).toBe("a/1 after 5000");
	});

	test("is not begun if it ends after the deadline", async () => {
		const { other, clock } = await throttled(undefined, { keepTryingMs: 4999 });
		expect(await other.send()).toMatchObject({ action: "stop", reopening: { model: "a/1", atMs: clock.nowMs + 5000 } });
	});

	test("is no longer for a clock that is set back", async () => {
		const { one, clock } = machine();
		one.recovery.waitUntil(clock.nowMs + 1000);
		one.onSleep = cancel;
		expect(await one.send()).toBeUndefined();
		clock.nowMs -= HOUR;
		one.onSleep = () => {};
		expect(await one.send()).toBe("a/1 after 1000");
	});

	test.each([
		[0, 0],
		[HOUR, MINUTE],
	])("for a quota, with a patience of %i ms, holds another process for %i ms", async (quotaPatienceMs, waitMs) => {
		const { one, other } = machine(undefined, { quotaPatienceMs });
		await one.fail("quota", { waitMs: MINUTE });
		expect(await other.send()).toBe(`a/1 after ${waitMs}`);
	});
});

describe("the route", () => {
	const CHAIN = ["a/1", "b/1", "c/1"];

	test("leaves a closed model for all, and returns to the first that reopens", async () => {
		const { one, other, clock } = machine(CHAIN);
		await one.fail("quota", { waitMs: HOUR });
		await one.send();
		await one.fail("rate_limit", { waitMs: MINUTE });
		expect([await one.send(), await other.send()]).toEqual(["c/1 after 0", "c/1 after 0"]);
		expect(other.steps).toMatchObject([{ reason: "it is cooling down", cause: "quota", isRequestAtFault: false }]);
		await one.reply();
		clock.nowMs += MINUTE;
		expect(await one.send()).toBe("b/1 after 0");
		expect(one.steps.at(-1).reason).toBe("an earlier model may answer again");
	});

	test("holds a fault of the request against no model", async () => {
		const { one, other } = machine(CHAIN);
		await one.fail("invalid_request");
		expect([await one.send(), await other.send(), one.steps[0].isRequestAtFault]).toEqual([
			"b/1 after 0",
			"a/1 after 0",
			true,
		]);
	});

	test("holds nothing against models that could not be reached when none could", async () => {
		const { one, store } = machine(["a/1", "b/1"]);
		for (let tries = 0; tries < 3; tries++) {
			await one.send();
			await one.fail("transient", { trait: "unreachable" });
		}
		expect((await store.snapshot()).cooldowns).toEqual({});
	});

	test("passes over a model that pi refuses, and leaves one that is off the chain", async () => {
		const { start } = machine(CHAIN);
		const one = start({ active: target("z/1"), refuses: ["a/1"] });
		expect([await one.send(), one.steps[0].reason]).toEqual(["b/1 after 0", "it left the chain"]);
	});

	test("ties a rejection to its credential", async () => {
		const { one, other, start } = machine(CHAIN);
		await one.fail("auth", { trait: "key_rejected" }, { credential: "old" });
		expect([await other.send(), await start({ key: "new" }).send()]).toEqual(["b/1 after 0", "a/1 after 0"]);
	});

	test("lets one process probe a long cooldown that is due", async () => {
		const { one, other, start, clock } = machine(CHAIN);
		await one.fail("quota", { waitMs: 5 * HOUR });
		clock.nowMs += HOUR / 2;
		expect(await Promise.all([other.send(), start().send()])).toEqual(["a/1 after 0", "b/1 after 0"]);
		expect(await other.send()).toBe("a/1 after 0");
	});

	test("holds the one that probes to a wait that is stated in the meantime", async () => {
		const { one, other, clock } = machine();
		await one.fail("quota", { waitMs: HOUR / 2 });
		clock.nowMs += HOUR / 2;
		await other.send("choose");
		await one.fail("rate_limit", { waitMs: 5000 });
		expect(await other.send()).toBe("a/1 after 5000");
	});

	test("follows the user: to the next model, and back to a fresh start", async () => {
		const { one } = machine(["a/1", "a@two/1", "b/1"]);
		await one.fail("rate_limit", { waitMs: 5000 });
		expect([await one.recovery.leave(), await one.send()]).toEqual([true, "b/1 after 0"]);
		expect(one.steps[0]).toMatchObject({ reason: "you left it", isRequestAtFault: true });
		one.active = target("a/1");
		await one.recovery.startAfresh(one.active);
		expect(await one.send()).toBe("a/1 after 0");
		expect(await machine().one.recovery.leave()).toBe(false);
	});

	test.each([
		[2, ["a/1", "a/1", "a/1", "b/1"]],
		[3, Array(4).fill("a/1")],
	])("with one request in %i failing, retries go to %j", async (every, expected) => {
		const { one, clock } = machine(CHAIN);
		const retriedOn = [];
		for (let request = 0; retriedOn.length < 4; request++) {
			if (request % every === 0) {
				await one.fail("transient");
				await one.send();
				retriedOn.push(keyOf(one.active));
			}
			await one.reply();
		}
		clock.nowMs += 4 * MINUTE;
		expect([retriedOn, await one.send()]).toEqual([expected, `${expected[3]} after 0`]);
	});
});

describe("remedies", () => {
	function proposing(applied, fields, result = () => ({ kind: "resend" })) {
		const apply = async (incident) => {
			applied.push(fields.name);
			return result(incident);
		};
		return {
			propose: (incident) =>
				incident.isCauseKnown
					? []
					: [{ kind: "change", description: fields.name, ...fields, apply: () => apply(incident) }],
		};
	}

	test.each([
		[["content", "quality"], "quality"],
		[["quality", "none"], "none"],
		[["none", "content"], "none"],
	])("that propose losses of %j compete, and only the one that loses least is applied", async (losses, chosen) => {
		const applied = [];
		const one = machine().start({ remedies: losses.map((loss) => proposing(applied, { name: loss, loss })) });
		expect([(await one.fail("invalid_request")).repair, applied]).toEqual([chosen, [chosen]]);
	});

	test("lose to a healthy fallback if they cost anything, and nothing is applied", async () => {
		const applied = [];
		const one = machine(["a/1", "b/1"]).start({ remedies: [proposing(applied, { name: "dull", loss: "quality" })] });
		expect([(await one.fail("invalid_request")).action, applied]).toEqual(["switch", []]);
	});

	test("use up no retry, and are sent after their own delay", async () => {
		const one = machine(["a/1", "b/1"]).start({
			remedies: [proposing([], { name: "fix", loss: "none", delayMs: 300 })],
		});
		await one.fail("invalid_request");
		expect(await one.fail("invalid_request")).toMatchObject({ action: "retry", retry: 1, repair: "fix", nudge: false });
		expect(await one.send()).toBe("a/1 after 300");
	});

	test("that only diagnose come after any change, and have the policy decide again", async () => {
		const applied = [];
		const found = (incident) => ({ kind: "reconsider", incident: { ...incident, isCauseKnown: true } });
		const diagnosis = proposing(applied, { name: "look", kind: "diagnosis", loss: "none" }, found);
		await machine()
			.start({ remedies: [diagnosis, proposing(applied, { name: "cut", loss: "content" })] })
			.fail("invalid_request");
		const one = machine().start({ remedies: [diagnosis] });
		await one.fail("invalid_request");
		expect([applied, one.told]).toEqual([
			["cut", "look"],
			[
				["look", true],
				["a retry would fail the same way", false],
			],
		]);
	});
});

describe("budgets", () => {
	test.each([
		[false, "retry"],
		[true, "stop"],
	])("after a reply that is no progress (%s), a second loop leads to a %s", async (isNoProgress, action) => {
		const { one } = machine();
		await one.fail("loop");
		await one.reply({ isNoProgress });
		expect((await one.fail("loop")).action).toBe(action);
	});
});

describe("an outage", () => {
	async function down() {
		const world = machine();
		await world.one.fail("transient");
		await world.other.fail("transient");
		return world;
	}

	test("is probed by one process at a time", async () => {
		const { one, other } = await down();
		expect(await one.send()).toBe("a/1 after 500");
		await one.fail("transient");
		expect([await other.send(), await one.send()]).toEqual(["a/1 after 500", "a/1 after 500"]);
	});

	test("is over for all at the first good reply", async () => {
		const { one, other } = await down();
		await other.reply();
		expect(await one.send()).toBe("a/1 after 0");
		await one.fail("transient");
		await other.reply();
		expect(await one.send()).toBe("a/1 after 500");
	});

	test("ends with another's good reply for each request, and not only for a session's first", async () => {
		const { one, other, clock } = machine();
		for (const _outage of [1, 2]) {
			await one.fail("transient");
			await other.reply();
			expect(await one.send()).toBe("a/1 after 0");
			await one.reply();
			clock.nowMs += MINUTE;
		}
	});

	test("is probed less and less often, but not by a failure that was no probe", async () => {
		const { one, start, store } = await down();
		const strikes = async () => (await store.snapshot()).outages["a/1"].strikes;
		await one.send();
		await one.fail("transient");
		await start().fail("transient");
		expect(await strikes()).toBe(2);
	});

	test("begins anew if nobody has probed it for a minute", async () => {
		const { one, start, store, clock } = await down();
		await one.send();
		await one.fail("transient");
		clock.nowMs += 2 * MINUTE;
		await start().fail("transient");
		expect((await store.snapshot()).outages["a/1"]).toEqual({
			sinceMs: clock.nowMs,
			nextAtMs: clock.nowMs + 500,
			strikes: 1,
		});
	});

	test("outlives a good reply to a request from before it", async () => {
		const { one, other, clock } = await down();
		await other.reply({ sentAtMs: clock.nowMs - 1 });
		expect([await one.send(), one.steps[0].cause]).toEqual(["a/1 after 500", "delay"]);
	});

	test.each([
		["a stated wait", ["a/1"], "transient", { waitMs: 500 }],
		["a chain to go to", ["a/1", "b/1"], "transient", {}],
		["a fault of the request", ["a/1"], "unknown", {}],
	])("is not shared after %s", async (_name, keys, name, traits) => {
		const { one, store } = machine(keys);
		await one.fail(name, traits);
		expect((await store.snapshot()).outages).toEqual({});
	});

	test("is not what a throttle is: another's reply does not end its backoff", async () => {
		const { one, other } = machine();
		await one.fail("rate_limit");
		await other.reply();
		expect(await one.send()).toBe("a/1 after 2000");
	});

	test("is forgotten when the request is closed", async () => {
		const { one, store } = await down();
		await one.recovery.abandon();
		expect(await store.snapshot()).toEqual(HEALTHY);
	});
});

describe("a stated pace", () => {
	test("gives a cancelled request's slot back", async () => {
		const { one, other, start } = machine(undefined, { pace: { a: { requestsPerMinute: 60 } } });
		await one.send();
		for (let escapes = 0; escapes < 3; escapes++) expect(await start({ onSleep: cancel }).send()).toBeUndefined();
		expect([await other.send("wait"), await other.send()]).toEqual(["a/1 after 0", "a/1 after 1000"]);
	});

	test("keeps its distance as requests leave, unless the user hurries one", async () => {
		const { one, other, clock } = machine(undefined, { pace: { a: { requestsPerMinute: 60 } } });
		await one.send();
		await other.send();
		const distance = ({ permits }) => permits[0]?.lastWait();
		expect([await distance(one), await distance(other)]).toMatchObject([
			undefined,
			{ cause: "pace", untilMs: clock.nowMs + 1000 },
		]);
		other.recovery.sendNow();
		expect([await other.send(), await distance(other)]).toEqual(["a/1 after 0", undefined]);
	});

	test("leaves no pace to be learned", async () => {
		const { one, store } = machine(undefined, { pace: { a: { requestsPerMinute: 60 } } });
		await one.fail("rate_limit");
		expect((await store.snapshot()).adaptiveRates).toEqual({});
	});

	test("frees a permit with the reply, and that of a killed process within seconds", async () => {
		const { one, other, start } = machine(undefined, { pace: { a: { maxInFlight: 1 } } });
		await one.send();
		await one.reply();
		expect([await other.send(), await start().send()]).toEqual(["a/1 after 0", "a/1 after 4000"]);
	});
});

describe("a learned limit", () => {
	test("on concurrency is not believed after one stray throttle", async () => {
		const { one, other, clock } = machine();
		const sentAtMs = clock.nowMs - 1;
		await other.fail("rate_limit");
		clock.nowMs += 1000;
		await one.reply({ sentAtMs });
		await one.send();
		await other.recovery.abandon();
		await other.send();
		expect(other.steps).toEqual([]);
	});

	test("on concurrency holds the next request until one ends", async () => {
		const { one, other, clock } = machine();
		await other.fail("rate_limit", { trait: "concurrency" });
		clock.nowMs += 1000;
		await one.send();
		other.onSleep = ({ cause }) => cause === "concurrency" && one.reply();
		await other.recovery.abandon();
		expect([await other.send(), other.steps.length]).toEqual(["a/1 after 20", 1]);
	});

	test("that the provider names is believed at once", async () => {
		const { one, store } = machine();
		await one.fail("rate_limit", { trait: "concurrency" });
		const { concurrencyLimits, adaptiveRates } = await store.snapshot();
		expect([concurrencyLimits["a/1"].limit, adaptiveRates]).toEqual([1, {}]);
	});

	test("is forgotten, with its crowd, once the headers show room", async () => {
		const { one, store } = machine();
		await one.fail("rate_limit");
		await one.reply(leaving(100));
		expect(await store.snapshot()).toEqual(HEALTHY);
	});
});

test("a permit that is renewed stays taken", async () => {
	const { one, other, clock } = machine(undefined, { pace: { a: { maxInFlight: 1 } } });
	await one.send();
	clock.nowMs += 3000;
	one.permits[0].renew();
	expect(await other.send()).toBe("a/1 after 4000");
});

test("a pace that was guessed holds a new prompt for one backoff at most", async () => {
	const { one, other } = machine();
	await one.fail("rate_limit");
	await one.reply(leaving(0));
	other.pace.onPrompt(other.recovery.request);
	expect(await other.send()).toBe("a/1 after 2000");
	expect(await one.send()).toBe("a/1 after 30000");
});
