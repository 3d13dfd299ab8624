import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { billedTokens, Clinic, Machine, sentWith } from "../../harness/clinic.ts";
import { conversation, HIDDEN_CAUSES } from "../../harness/hidden-causes.ts";
import { seededRandom } from "../../harness/simulation.ts";
import { LONGEST_TTL_MS } from "../../src/core/health/state.ts";
import { blocksOf, callsOf, charsOf, textOf, toolsOf } from "../../src/core/message.ts";
import { scrambled } from "../../src/features/repair/diagnosis/filler.ts";
import { neededDiagnosis } from "../../src/features/repair/diagnosis/need.ts";
import { MAX_PROBES } from "../../src/features/repair/diagnosis/run.ts";
import { classOf } from "./class-of.ts";
import { holds, MINUTE } from "./support.ts";

const history = conversation();
const NAMES = Object.keys(HIDDEN_CAUSES);
const MUTE = "400 The call could not be completed.";
const holdsAny = (names) => (request) => names.some((name) => HIDDEN_CAUSES[name][0](request));
const rejecting = (rejects, error = MUTE) =>
	new Machine((request) => request.model === "a/1" && rejects(request) && error);
const diagnose = (messages, rejects, error?) => new Clinic(rejecting(rejects, error)).ask(messages);
const asSent = ({ history, payload }) => ({ history, payload });
const UNCHANGED = sentWith(history, []);

describe("a diagnosis", () => {
	test("finds one or two hidden causes, changes nothing else, and bills at most three times the request", () =>
		holds(
			fc.asyncProperty(
				fc.subarray(NAMES, { minLength: 1, maxLength: 2 }),
				fc.constantFrom(200, 100_000),
				async (names, chars) => {
					const messages = conversation(chars);
					const { outcome, changes, requests } = await diagnose(messages, holdsAny(names));
					expect(outcome).toBe("answered");
					expect(changes.map(({ repair }) => repair).sort()).toEqual(
						names.map((name) => HIDDEN_CAUSES[name][1]).sort(),
					);
					expect(billedTokens(requests)).toBeLessThanOrEqual((3 * charsOf(messages)) / 4);
					const cured = sentWith(messages, changes).history;
					const order = cured.flatMap((one) =>
						one.role === "toolResult" ? [] : [one.role, ...callsOf(one).map(({ id }) => id)],
					);
					expect(cured.map((one) => one.toolCallId ?? one.role)).toEqual(order);
					expect(requests.filter(({ payload }) => !payload.mask)).toEqual([]);
				},
			),
			120,
		));

	test("sends the request again as it is before any probe", async () => {
		const { requests } = await diagnose(history, holdsAny(["a known field"]));
		expect(requests.slice(0, 3).map(({ isProbe }) => isProbe)).toEqual([false, false, true]);
		expect(asSent(requests[1])).toEqual(UNCHANGED);
	});

	test("takes no blips for a cause, wherever three of them fall", () =>
		holds(
			fc.asyncProperty(fc.subarray([1, 2, 3, 4, 5, 6, 7, 8, 9], { maxLength: 3 }), async (blips) => {
				const result = await diagnose(history, ({ index }) => index === 0 || blips.includes(index));
				expect(result).toMatchObject({ outcome: "answered", changes: [] });
			}),
		));

	test.each([0.3, 0.5])(
		"leaves no lasting cure on a pool that rejects a share of %d at random, in any of 100 seeds",
		async (share) => {
			const longest = [];
			for (let seed = 1; seed <= 100; seed++) {
				const random = seededRandom(seed);
				const session = new Clinic(rejecting(() => random() < share));
				let marks = "";
				for (let turn = 0; turn < 60; turn++) marks += (await session.ask(history)).changes.length > 0 ? "x" : " ";
				longest.push(Math.max(...marks.split(" ").map(({ length }) => length)));
			}
			expect(longest.filter((turns) => turns > 0).length).toBeLessThan(share === 0.3 ? 3 : 20);
			expect(Math.max(...longest)).toBeLessThan(12);
		},
	);

	test.each([
		["the effort", { from: "medium", to: "low" }],
		["the output cap", { maxTokens: 16_384 }],
		["a tool's schema", { tool_3: "mended" }],
		["a tool's name", { tool_5: "omitted" }],
	])("gives %s the mildest change that is answered", async (name, edit) => {
		expect((await diagnose(history, holdsAny([name]))).changes).toMatchObject([{ edit }]);
	});

	test.each([
		["too-many-images", 2, (request) => request.history.flatMap(blocksOf).filter(({ data }) => data).length],
		["too-many-tools", 5, (request) => toolsOf(request.history).length],
	])("tells %s from one that is bad", async (repair, max, count) => {
		expect((await diagnose(history, (request) => count(request) > max)).changes).toEqual([{ repair, edit: { max } }]);
	});

	test.each([3000, 30_000])(
		"blames no part of a history with results of %i characters that is too large",
		async (chars) => {
			const result = await diagnose(conversation(chars), (request) => charsOf(request.history) > 5 * chars);
			expect(result).toMatchObject({ outcome: "room", changes: [] });
		},
	);

	test("never finds a size by elimination", async () => {
		const result = await diagnose(conversation(30_000), ({ isProbe }) => !isProbe);
		expect(result).toMatchObject({ outcome: "stopped", explanation: expect.stringContaining("No cause was found") });
	});

	test.each([
		["the prompt", (request) => request.history.some((message) => textOf(message).includes("Do the task."))],
		["the system prompt", (request) => request.history.some((message) => textOf(message).includes("Work well."))],
		["tools", (request) => toolsOf(request.history).length > 0],
		["mask", ({ payload }) => payload.mask],
	])("never gives up %s, and names that", async (what, rejects) => {
		const result = await diagnose(history.slice(0, 2), rejects);
		expect(result).toMatchObject({ outcome: "stopped", changes: [], explanation: expect.stringContaining(what) });
	});

	test("ends at its bound", async () => {
		const { outcome, requests } = await diagnose(history, holdsAny(NAMES));
		expect(outcome).toBe("stopped");
		expect(requests.filter(({ isProbe }) => isProbe).length).toBeLessThanOrEqual(MAX_PROBES);
	});

	test("has a filler with the words, digits and marks of the original, and none of its text", () => {
		const text = "The worker read 1,234 rows from ../../etc/passwd, 然后停止。";
		const shape = (one) =>
			one
				.replace(/[a-z]/gi, "a")
				.replace(/\d/g, "0")
				.replace(/[^\sa0]/g, ".");
		expect([shape(scrambled(text)), /worker|\.\.\/|passwd|停止|234/.test(scrambled(text))]).toEqual([
			shape(text),
			false,
		]);
	});

	test("has a filler for a word of any length", () => {
		expect(scrambled("a".repeat(200_000))).toHaveLength(200_000);
	});

	test.each([
		["400 Hm.", {}, "whole"],
		["402 Hm.", {}, "whole"],
		["402 Insufficient credits", {}, undefined],
		["404 Hm.", {}, "whole"],
		['401 {"code":"invalid_api_key"}', {}, undefined],
		['401 {"code":"invalid_api_key"}', { hasAnswered: true }, "whole"],
		['403 {"code":"account_suspended"}', { hasAnswered: true }, undefined],
		["500 Hm.", {}, "whole"],
		["500 The server is overloaded", {}, undefined],
		["503 Hm.", { largestTokens: 50_000 }, "size"],
		["429 Requests with a long context need extra usage", { largestTokens: 50_000 }, "size"],
		['429 {"code":"insufficient_quota"}', { largestTokens: 50_000 }, undefined],
		["429 Try again in 3s", { largestTokens: 50_000 }, undefined],
		["400 The input was flagged", {}, undefined],
		["400 The input was flagged", { endsInResults: true }, "whole"],
		["400 Output may hold inappropriate content", { endsInResults: true }, undefined],
	])("for %s, given %o, is %s", (text, circumstances, expected) => {
		const given = { hasAnswered: false, endsInResults: false, largestTokens: 0, ...circumstances };
		expect(neededDiagnosis(classOf(text), { ...given, largestTokens: () => given.largestTokens })).toBe(expected);
	});
});

describe("a passing fault", () => {
	const WORDS = [
		"Hm.",
		"Unknown parameter: 'store'",
		"Invalid image",
		"Unsupported reasoning_effort",
		"Input too long",
	];
	const hits = fc.constantFrom(
		() => true,
		...NAMES.map((name) => HIDDEN_CAUSES[name][0]),
		(request) => charsOf(request.history) > 6000,
	);

	test("changes nothing while pi alone would be retrying, whatever it hits and names", () =>
		holds(
			fc.asyncProperty(
				hits,
				fc.constantFrom(429, 500, 502, 503, 504),
				fc.constantFrom(...WORDS),
				fc.nat(14_000),
				async (isHit, status, words, ms) => {
					const machine = new Machine(
						(request) => request.atMs <= machine.seen[0].atMs + ms && isHit(request) && `${status} ${words}`,
					);
					const { outcome, requests } = await new Clinic(machine).ask(history);
					expect(outcome).toBe("answered");
					expect(requests.map(asSent)).toEqual(requests.map(() => UNCHANGED));
				},
			),
		));

	test("of any length leaves no change once it has ended, but for text that a filter refused", () =>
		holds(
			fc.asyncProperty(
				hits,
				fc.constantFrom(400, 403, 422, 500, 503),
				fc.constantFrom(...WORDS),
				fc.double({ min: 0, max: 9.5, noNaN: true }),
				async (isHit, status, words, digits) => {
					const lastsMs = 10 ** digits;
					const machine = new Machine((request) => request.atMs < endMs && isHit(request) && `${status} ${words}`);
					const endMs = machine.nowMs + lastsMs;
					const session = new Clinic(machine);
					for (; machine.nowMs < endMs; machine.nowMs += lastsMs / 8) await session.ask(history);
					// A term is never much longer than the fault has lasted.
					machine.nowMs = Math.max(machine.nowMs, endMs) + Math.min(LONGEST_TTL_MS, 60 * MINUTE + 6 * lastsMs);
					for (const one of [session, new Clinic(machine)]) {
						const { outcome, changes, requests } = await one.ask(history);
						const kept = changes.filter(({ repair }) => !(repair === "blocked-text" && status < 500));
						expect([outcome, requests.length, kept]).toEqual(["answered", 1, []]);
					}
				},
			),
			200,
		));
});

test("a rejection that came by chance once slows no later repair", async () => {
	const requestsAfter = async (chanceError, answers) => {
		const machine = new Machine(({ index, payload }) =>
			index === 0 ? chanceError : index > answers + 1 && "store" in payload && "400 Unsupported parameter: 'store'",
		);
		const session = new Clinic(machine);
		for (let turn = 0; turn <= answers; turn++) await session.ask(history);
		return (await session.ask(history)).requests.length;
	};
	expect([
		await requestsAfter("500 Hm.", 0),
		await requestsAfter("400 Hm.", 16),
		await requestsAfter("400 Hm.", 15),
	]).toEqual([2, 2, 8]);
});

describe("a proven repair", () => {
	const termsOf = async (name, count) => {
		const machine = rejecting(holdsAny([name]));
		const session = new Clinic(machine);
		const terms = [];
		while (terms.length < count) {
			const { requests } = await session.ask(history);
			const [{ sinceMs, untilMs }] = session.proven.all();
			terms.push([(untilMs - sinceMs) / MINUTE, requests.length]);
			machine.nowMs = untilMs;
		}
		return terms;
	};

	test("lasts five minutes if it loses anything, grows to a week, and costs one rejection a term", async () => {
		const terms = await termsOf("the effort", 8);
		expect(terms.map(([minutes]) => minutes)).toEqual([5, 20, 80, 320, 1280, 5120, 10_080, 10_080]);
		expect(terms.slice(1).map(([, requests]) => requests)).toEqual(Array(7).fill(2));
		expect((await termsOf("long ids", 1))[0][0]).toBe(60);
	});

	test.each([
		["a known field", 1],
		["an image", undefined],
	])("for %s serves the next session only if it loses no content, and no other address", async (name, requests) => {
		const machine = rejecting(holdsAny([name]));
		const first = await new Clinic(machine).ask(history);
		expect((await new Clinic(machine).ask(history)).requests.length).toBe(requests ?? first.requests.length);
		machine.endpoint = "second";
		expect(asSent((await new Clinic(machine).ask(history)).requests[0])).toEqual(UNCHANGED);
	});

	test.each([
		["a known field", ["b/1", "a/1", "a/1"], [false, true, false]],
		["an image", ["b/1", "b/1", "b/1"], [false, true, false]],
	])("for %s, with a healthy fallback, is looked for at the second rejection", async (name, answering, isProbed) => {
		const machine = rejecting(holdsAny([name]));
		const runs = [];
		for (const _ of answering) runs.push((await new Clinic(machine, ["b/1"]).ask(history)).requests);
		expect(runs.map((requests) => requests.at(-1).model)).toEqual(answering);
		expect(runs.map((requests) => requests.some(({ isProbe }) => isProbe))).toEqual(isProbed);
	});

	describe("that loses quality", () => {
		const NAMED = "400 Unsupported parameter: 'store'";
		const isChanged = async (machine) =>
			(await new Clinic(machine).ask(history)).requests[0].payload.store === undefined;

		test("reaches other sessions once a second session has needed it, and only on the same credential", async () => {
			const machine = rejecting(({ payload }) => "store" in payload, NAMED);
			expect([await isChanged(machine), await isChanged(machine), await isChanged(machine)]).toEqual([
				false,
				false,
				true,
			]);
			machine.credential = "second";
			expect(await isChanged(machine)).toBe(false);
		});

		test("reaches them once a retest has borne it out", async () => {
			const machine = rejecting(({ payload }) => "store" in payload, NAMED);
			const session = new Clinic(machine);
			await session.ask(history);
			machine.nowMs += 6 * MINUTE;
			await session.ask(history);
			expect(await isChanged(machine)).toBe(true);
		});

		test("in a tool holds only for the same schema", async () => {
			const machine = rejecting(holdsAny(["a tool's schema"]));
			await new Clinic(machine).ask(history);
			expect((await new Clinic(machine).ask(history)).requests).toHaveLength(1);
			machine.schemas = "second";
			expect(asSent((await new Clinic(machine).ask(history)).requests[0])).toEqual(UNCHANGED);
		});

		test("and that version 0.4.0 shared lasts until it expires", async () => {
			const machine = rejecting(() => false);
			const [sinceMs, untilMs] = [machine.nowMs, machine.nowMs + MINUTE];
			const old = {
				repair: "optional-parameter",
				edit: ["store"],
				scope: "a/1",
				endpoint: "first",
				sinceMs,
				untilMs,
				strikes: 1,
			};
			await machine.backend.update((health) => ({ ...health, cures: { old } }));
			expect(await isChanged(machine)).toBe(true);
			machine.nowMs = untilMs;
			expect(await isChanged(machine)).toBe(false);
		});
	});

	test("is looked for once the fallback has failed too", async () => {
		const machine = new Machine((request) =>
			request.model === "b/1" ? '429 {"code":"insufficient_quota"}' : holdsAny(["an image"])(request) && MUTE,
		);
		const { outcome, changes } = await new Clinic(machine, ["b/1"]).ask(history);
		expect([outcome, changes.map(({ repair }) => repair)]).toEqual(["answered", ["unreadable-image"]]);
	});
});
