import { defineConfig } from "vitest/config";

// What Stryker runs for each mutant of src/core. The simulations would take hours there.
export default defineConfig({
	test: {
		include: ["test/unit/*.test.ts"],
		exclude: ["**/{config,discover,schedules,simulation}.test.ts"],
		isolate: false,
		testTimeout: 90_000,
	},
});
