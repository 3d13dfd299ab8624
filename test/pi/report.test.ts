import { expect, test } from "vitest";
import { done, noCredit, overload, repeat, spentFor, throttle } from "../../harness/replies.ts";
import { until } from "../../harness/until.ts";
import { chain, expectDone, jsonLines, open, reported } from "../support.ts";

const paid = { ...done, inputTokens: 100_000 };
const reportOf = async (pi) => JSON.parse((await pi.print("/retry report json")).stdout);

test("a job is one row, headed by its commonest cause, and the totals by model end the report", async () => {
	const pi = await open({
		models: { prime: [...repeat(3, throttle()), noCredit], spare: [overload, paid] },
		resilience: chain("spare"),
	});
	expectDone(await pi.print("Go.", { args: ["--name", "tidy"] }));
	const { sessions, models, spentInDayUsd } = await reportOf(pi);
	expect(sessions).toMatchObject([{ cause: "rate_limit", model: "acme/prime", lastCause: "transient", failures: 5 }]);
	expect(models).toMatchObject([
		{ model: "acme/prime", failures: 4, costUsd: 0 },
		{ model: "bolt/spare", failures: 1, costUsd: expect.closeTo(0.3) },
	]);
	expect(spentInDayUsd).toBeCloseTo(0.3);
	expect((await pi.print("/retry report")).stdout).toMatch(
		/\n\nRecovered at [^\n]* · tidy · 5 failures: rate limit on acme\/prime[^\n]*\$0\.30\n\n[^\n]*\$0\.30 in the last 24 hours\.\n\nModel +Failures +Waited +Spent\nacme\/prime +4 [^\n]*\nbolt\/spare +1 [^\n]*\$0\.30\n$/,
	);
});

test("a fork does not count its parent's failures and spending again", async () => {
	const pi = await open({ models: { prime: noCredit, spare: paid }, resilience: chain("spare") });
	const rpc = pi.rpc();
	await rpc.run("Go.");
	await rpc.send("clone");
	await rpc.run("Go on.");
	const { sessions, models } = await reportOf(pi);
	expect(sessions.map(({ fallbackCostUsd }) => fallbackCostUsd)).toEqual([expect.closeTo(0.3), expect.closeTo(0.3)]);
	expect(models).toMatchObject([{ failures: 1 }, { costUsd: expect.closeTo(0.6) }]);
});

test("a sleeping job shows when it wakes, alerts with its name, and takes a new chain from the user's file alone", async () => {
	const pi = await open({
		models: { prime: spentFor(7200), spare: done, large: done },
		resilience: { alert: { command: "cat >> alerts" } },
	});
	const job = pi.print("Go.", { args: ["--keep-trying", "8h", "--name", "night", "--approve"] });
	await until(() => pi.read("project/alerts")?.endsWith("\n"));
	const [alert] = jsonLines(pi.read("project/alerts"));
	expect([alert.name, Date.parse(alert.time) > 0]).toEqual(["night", true]);
	const [{ outcome, waitingUntil, waitedMs }] = await reported(pi);
	expect([outcome, Math.round((Date.parse(waitingUntil) - Date.now()) / 3_600_000), waitedMs > 0]).toEqual([
		"running",
		2,
		true,
	]);
	expect((await pi.print("/retry report")).stdout).toMatch(/^Waiting until .* · night · /m);
	pi.write("project/.pi/resilience.json", chain("large"));
	pi.write("agent/resilience.json", chain("spare"));
	expectDone(await job);
	expect(pi.asked).toEqual(["prime", "spare"]);
});

test("a job that sleeps at its limit on spending goes on when the limit is raised", async () => {
	const limitedTo = (maxSpendUsd) => ({ fallback: { chain: ["spare"], maxSpendUsd } });
	const pi = await open({ models: { prime: spentFor(7200), spare: done }, resilience: limitedTo(0) });
	const job = pi.print("Go.", { args: ["--keep-trying", "8h"] });
	await until(() => pi.stored("resilience.attempt").length);
	pi.write("agent/resilience.json", limitedTo(1));
	expectDone(await job);
});

test("a command that is the only prompt prints its answer, and an unknown one fails", async () => {
	const pi = await open({ models: { prime: done } });
	expect(await pi.print("/retry")).toMatchObject({
		code: 0,
		stdout: expect.stringMatching(/^Nothing is waiting\./),
		stderr: "",
	});
	expectDone(await pi.print(["/retry stats", "Go."]));
	expect(await pi.print("/retry nwo")).toMatchObject({
		code: 1,
		stdout: "",
		stderr: expect.stringContaining("Usage:"),
	});
	expect((await pi.print("/retry now")).stdout).toBe("");
});
