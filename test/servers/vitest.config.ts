import { defineConfig } from "vitest/config";
import { missingPrograms } from "../../harness/daemon.ts";

const missing = missingPrograms();
if (missing.length > 0) {
	console.error(missing.join("\n"));
	process.exit(1);
}

export default defineConfig({
	test: { include: ["test/servers/*.test.ts"], testTimeout: 90_000, maxWorkers: 2 },
});
