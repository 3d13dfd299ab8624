import { expect, test } from "vitest";
import { soak } from "../../bench/soak/soak.ts";

test("a short soak, with a kill -9 during a wait and then --continue", { timeout: 240_000 }, async () => {
	const { counts, problems } = await soak(150, 1);
	expect(problems).toEqual([]);
	expect(counts.faults).toBeGreaterThan(30);
});
