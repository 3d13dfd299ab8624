import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { onTestFinished } from "vitest";
import { targetAt } from "../../harness/simulation.ts";

export const NOW_MS = Date.parse("2026-03-10T12:00:00Z");

/** Seeded, so that every run tries the same inputs. */
export const holds = (property, numRuns = 300) => fc.assert(property, { seed: 20260310, numRuns });

export const failure = (failureClass, fields = {}) => ({
	class: failureClass,
	rule: "test",
	reason: "test",
	...fields,
});

export const MINUTE = 60_000;

export const target = targetAt;

export const candidate = (key, fields = {}) => ({ target: target(key), contextWindow: 100, ...fields });

export function scratchFolder() {
	const folder = mkdtempSync(join(tmpdir(), "pi-resilience-"));
	onTestFinished(() => rmSync(folder, { recursive: true }));
	return folder;
}

export const text = (said) => ({ type: "text", text: said });

export const call = (id, name = "bash", input = {}) => ({ type: "toolCall", id, name, arguments: input });

export const user = (content) => ({ role: "user", content });

export const reply = (...content) => ({ role: "assistant", provider: "a", model: "1", stopReason: "stop", content });
