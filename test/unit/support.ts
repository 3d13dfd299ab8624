import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { onTestFinished } from "vitest";

export const NOW_MS = Date.parse("2026-03-10T12:00:00Z");

/** Seeded, so that every run tries the same inputs. */
export const holds = (property, numRuns = 300) => fc.assert(property, { seed: 20260310, numRuns });

export const failure = (failureClass, fields = {}) => ({
	class: failureClass,
	rule: "test",
	reason: "test",
	...fields,
});

export function scratchFolder() {
	const folder = mkdtempSync(join(tmpdir(), "pi-resilience-"));
	onTestFinished(() => rmSync(folder, { recursive: true }));
	return folder;
}
