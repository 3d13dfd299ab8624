import { expect, test } from "vitest";
import { sightingsIn, spentInDayUsd, withSpending } from "../../src/features/spending/ledger.ts";

const HOUR_MS = 3_600_000;

test("spending that is dated a year ahead counts for a day from when it is first seen", () => {
	const ledger = withSpending({}, "fast clock", 3, 9000 * HOUR_MS);
	const first = sightingsIn(ledger, {}, 100 * HOUR_MS);
	const spentAt = (hour) => spentInDayUsd(ledger, hour * HOUR_MS, sightingsIn(ledger, first, hour * HOUR_MS));
	expect([100, 123, 124].map(spentAt)).toEqual([3, 3, 0]);
});
