import { defineConfig } from "vitest/config";

export default defineConfig({
	test: {
		include: ["test/{unit,pi}/**/*.test.ts"],
		testTimeout: 90_000,
		// Much of the time goes on waiting.
		maxWorkers: 3,
	},
});
