import { describe, expect, test } from "vitest";
import { coolDown, cooldownOf } from "../src/core/circuit-breaker.ts";
import { HEALTHY, withRow } from "../src/core/health/state.ts";
import { HealthStore } from "../src/core/health/store.ts";
import { reserve } from "../src/features/pace/reserve.ts";

const A = { provider: "a", model: "1" };

const applicant = (id, limit) => ({
	id,
	key: "a/1",
	stated: [{ scope: "a", gapMs: 0, maxInFlight: Number.POSITIVE_INFINITY, ...limit }],
	guessEndsAtMs: 0,
	longestGuessMs: 0,
	pollMs: 200,
});

/** What every place for health must do. `newPlace` gives a function that connects one more process to an empty one. */
export function storeContract(name, newPlace) {
	async function processes(count) {
		const connect = await newPlace();
		const backends = await Promise.all(Array.from({ length: count }, connect));
		const shared = () => Promise.all(backends.map((backend) => backend.update((health) => health)));
		return { stores: backends.map((backend) => new HealthStore(backend, Date.now)), shared };
	}

	describe(`health in ${name}`, () => {
		test("starts healthy", async () => {
			expect(await (await processes(1)).stores[0].snapshot()).toEqual(HEALTHY);
		});

		test("shows a report to its sender at once, and then to the others", async () => {
			const { stores, shared } = await processes(2);
			const setback = { target: A, failure: { class: "quota", waitMs: 60_000 }, sentAtMs: 0, nowMs: Date.now() };
			await stores[0].report((health) => coolDown(health, setback));
			const seenBy = async (store) => cooldownOf(await store.snapshot(), A, Date.now());
			expect(await seenBy(stores[0])).toMatchObject({ cause: "quota", untilMs: setback.nowMs + 60_000 });
			await shared();
			expect(await seenBy(stores[1])).toEqual(await seenBy(stores[0]));
		});

		test("loses no update", async () => {
			const { stores } = await processes(8);
			const count = (health, nowMs) => {
				const strikes = (health.outages["a/1"]?.strikes ?? 0) + 1;
				return [withRow(health, "outages", "a/1", { sinceMs: nowMs, nextAtMs: nowMs, strikes }), strikes];
			};
			const counts = await Promise.all([...stores, ...stores, ...stores].map((store) => store.transact(count)));
			expect(counts.toSorted((a, b) => a - b)).toEqual(counts.map((_, index) => index + 1));
		});

		test("gives one slot to one process", async () => {
			const { stores } = await processes(6);
			const permits = await Promise.all(
				stores.map((store, id) => reserve(store, applicant(`${id}`, { gapMs: 60_000 }), Date.now)),
			);
			expect(permits.filter(({ wait }) => !wait)).toHaveLength(1);
		});

		test("gives a permit out again once it is back", async () => {
			const { stores, shared } = await processes(2);
			const permitOf = (id) => reserve(stores[id], applicant(`${id}`, { maxInFlight: 1 }), Date.now);
			const first = await permitOf(0);
			expect([first, await permitOf(1)]).toMatchObject([
				{ wait: undefined, renew: expect.any(Function) },
				{ wait: { cause: "concurrency" }, renew: undefined },
			]);
			first.release();
			await shared();
			expect((await permitOf(1)).wait).toBeUndefined();
		});
	});
}

/** The same for the ledger. */
export function ledgerContract(name, newPlace) {
	describe(`the ledger in ${name}`, () => {
		test("loses no cent of 64 writers, and a newcomer reads the sum", async () => {
			const connect = await newPlace();
			const writers = Array.from({ length: 64 }, connect);
			await Promise.all(writers.map((writer) => writer.add(0.01).then(() => writer.add(0.02))));
			const reader = connect();
			await reader.refresh();
			expect(reader).toMatchObject({ spentInDayUsd: 1.92, problem: undefined, isServerAway: false });
		});
	});
}
