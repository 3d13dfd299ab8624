import { defineConfig } from "vitest/config";

// What Stryker runs for each mutant of src/core. The random schedules would take hours there.
export default defineConfig({
	test: { include: ["test/unit/*.test.ts"], exclude: ["**/{config,schedules,discover}.test.ts"], testTimeout: 90_000 },
});
