import { join } from "node:path";
import { expect } from "vitest";
import { HealthFile } from "../../src/store/file.ts";
import { MemoryBackend } from "../../src/store/memory.ts";
import { SharedBackend } from "../../src/store/shared.ts";
import { storeContract } from "../store-contract.ts";
import { scratchFolder } from "./support.ts";

storeContract("memory", () => {
	const backend = new MemoryBackend();
	return () => backend;
});

storeContract("a file", () => {
	const path = join(scratchFolder(), "new", "health-v1.json");
	return () => new SharedBackend(new HealthFile(path, expect.unreachable));
});
