import { defineConfig } from "vitest/config";

export default defineConfig({
	test: { include: ["test/hosts/*.test.ts"], testTimeout: 90_000, hookTimeout: 300_000 },
});
