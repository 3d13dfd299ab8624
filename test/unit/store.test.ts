import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { withRow } from "../../src/core/health/state.ts";
import { HealthStore } from "../../src/core/health/store.ts";
import { merged, spentInDayUsd, withSpending } from "../../src/features/spending/ledger.ts";
import { LedgerStore } from "../../src/features/spending/ledger-store.ts";
import { HealthFile } from "../../src/store/file.ts";
import { MemoryBackend } from "../../src/store/memory.ts";
import { SharedBackend } from "../../src/store/shared.ts";
import { ledgerContract, storeContract } from "../store-contract.ts";
import { scratchFolder } from "./support.ts";

storeContract("memory", () => {
	const backend = new MemoryBackend();
	return () => backend;
});

storeContract("a file", () => {
	const path = join(scratchFolder(), "new", "health-v1.json");
	return () => new SharedBackend(new HealthFile(path, expect.unreachable));
});

ledgerContract("a file", () => {
	const path = join(scratchFolder(), "new", "spend-v1.json");
	return () => new LedgerStore(path);
});

test("the ledger stays small through a million requests in three days, and counts the last day's", () => {
	const stepMs = (3 * 24 * 3_600_000) / 1e6;
	let ledger = {};
	// A hundred at a time, to keep the test quick.
	for (let request = 0; request < 1e6; request += 100)
		ledger = withSpending(ledger, "one", 0.03, Math.floor(request * stepMs));
	expect(JSON.stringify(ledger).length).toBeLessThan(4096);
	expect(spentInDayUsd(ledger, 1e6 * stepMs)).toBeCloseTo(100, 0);
	expect(merged(ledger, ledger, 2e6 * stepMs)).toEqual({});
});

test("a damaged ledger is not taken for an empty one, and what is added meanwhile is kept", async () => {
	const path = join(scratchFolder(), "spend-v1.json");
	const ledger = new LedgerStore(path);
	writeFileSync(path, '{"version":1,"machines":{"a":{"1":"x"}}}');
	await ledger.add(2);
	expect(ledger.problem).toContain("is damaged");
	writeFileSync(path, '{"version":1,"machines":{}}');
	await ledger.refresh();
	expect(ledger).toMatchObject({ spentInDayUsd: 2, problem: undefined });
});

test("what another process has learned during a request is seen at its reply", async () => {
	let nowMs = 1000;
	const backend = new MemoryBackend();
	const [ours, other] = [1, 2].map(() => new HealthStore(backend, () => nowMs));
	await ours.snapshot();
	await other.report((health) => withRow(health, "concurrencyLimits", "a/1", { sinceMs: nowMs, seenAtMs: nowMs }));
	nowMs += 200;
	expect(Object.keys((await ours.snapshot()).concurrencyLimits)).toEqual(["a/1"]);
});
