import { expect, test } from "vitest";
import { planOf } from "../../harness/twins/plan.ts";

test.each([
	["throttle", 0.35],
	["quota", 0.15],
])("of the twins' faults, the share of the kind %s is at least %d", (wanted, share) => {
	const faulty = Array.from({ length: 3000 }, (_, seed) => planOf(seed)).filter(({ fault }) => fault);
	expect(faulty.filter(({ kind }) => kind === wanted).length / faulty.length).toBeGreaterThanOrEqual(share);
});
