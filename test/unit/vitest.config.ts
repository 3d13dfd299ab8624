import { defineConfig } from "vitest/config";

// What Stryker runs for each mutant of the policy and the breaker. The simulations would take hours there.
export default defineConfig({
	test: {
		include: ["test/unit/{breaker,decide,health,pace,proposals,recovery}.test.ts"],
		isolate: false,
	},
});
