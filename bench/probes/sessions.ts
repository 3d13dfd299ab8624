// A host's program. It prints the heap for each live session, and for each that it has disposed of, in bytes.
import { setTimeout as sleep } from "node:timers/promises";
import {
	type AgentSession,
	createAgentSession,
	DefaultResourceLoader,
	getAgentDir,
	SessionManager,
} from "@earendil-works/pi-coding-agent";

const [LIVE, DISPOSED] = [100, 1000];
const [cwd, agentDir, entry] = [process.cwd(), getAgentDir(), process.argv[2]];
const ours = entry ? await import(entry) : undefined;
const references: WeakRef<object>[] = [];

async function start(): Promise<AgentSession> {
	const extensionFactories = [ours?.createResilienceExtension({ agentDir: null }) ?? (() => {})];
	const resourceLoader = new DefaultResourceLoader({ cwd, agentDir, extensionFactories });
	await resourceLoader.reload();
	const { session } = await createAgentSession({ resourceLoader, sessionManager: SessionManager.inMemory() });
	await session.prompt("Go.");
	references.push(new WeakRef(session.sessionManager));
	return session;
}

async function heapBytes(): Promise<number> {
	for (let round = 0; round < 5; round++) await sleep(100).then(() => globalThis.gc?.());
	return process.memoryUsage().heapUsed;
}

async function churn(count: number): Promise<void> {
	for (let made = 0; made < count; made++) (await start()).dispose();
}

await churn(LIVE);
const firstBytes = await heapBytes();
await churn(DISPOSED);
const laterBytes = await heapBytes();
const left = references.filter((reference) => reference.deref()).length;
const live: AgentSession[] = [];
while (live.length < LIVE) live.push(await start());
const liveBytes = ((await heapBytes()) - laterBytes) / live.length;
console.log(JSON.stringify({ liveBytes, leftBytes: (laterBytes - firstBytes) / DISPOSED, left }));
for (const session of live) session.dispose();
