// The kernel says whether a process on this machine lives. It accepts a connection to the process's socket even while
// the process is busy or stopped, and refuses one once the process is dead.

import { readFileSync, rmSync } from "node:fs";
import { connect, createServer } from "node:net";
import { hostname, tmpdir } from "node:os";
import { basename, join } from "node:path";
import { fingerprint } from "../../../core/failure/redact.ts";

/** The kernel cuts a longer path short. */
const MAX_SOCKET_PATH_BYTES = 100;
const SOCKET_NAME = /^pi-resilience-\w+\.sock$/;

export interface LifeSign {
	machine: string;
	socket: string;
	pid: number;
}

/** Clones of one image share a host name, and on Linux the id of the boot tells them apart. */
function thisMachine(): string {
	try {
		return fingerprint(hostname() + readFileSync("/proc/sys/kernel/random/boot_id", "utf8"));
	} catch {
		return fingerprint(hostname());
	}
}

function socketPath(id: string): string {
	const name = `pi-resilience-${id}.sock`;
	if (process.platform === "win32") return `\\\\.\\pipe\\${name}`;
	const path = join(tmpdir(), name);
	return Buffer.byteLength(path) <= MAX_SOCKET_PATH_BYTES ? path : join("/tmp", name);
}

/** Listens until `stop` is called. If it cannot, others go by the heartbeat. */
export function showLife(id: string): { sign: LifeSign; stop(): void } {
	const sign = { machine: thisMachine(), socket: socketPath(id), pid: process.pid };
	const server = createServer((connection) => connection.destroy());
	server.on("error", () => {});
	server.listen({ path: sign.socket, exclusive: true }).unref();
	return { sign, stop: () => server.close() };
}

/** A socket that is missing proves nothing: it may be in another container, or have been cleaned away. */
export async function askKernel({ machine, socket, pid }: LifeSign): Promise<"alive" | "dead" | "unknown"> {
	if (machine !== thisMachine() || !SOCKET_NAME.test(basename(socket))) return "unknown";
	const errorCode = await new Promise<string | undefined>((resolve) => {
		const connection = connect(socket, () => {
			connection.destroy();
			resolve(undefined);
		});
		connection.on("error", ({ code }: NodeJS.ErrnoException) => resolve(code));
	});
	// A socket whose backlog is full gives EAGAIN on Linux. On macOS it refuses, as a dead one does.
	if (errorCode === undefined || errorCode === "EAGAIN") return "alive";
	return errorCode === "ECONNREFUSED" && (process.platform === "linux" || isGone(pid)) ? "dead" : "unknown";
}

/** A process that is killed leaves its socket's file behind. */
export function removeSocketOf({ machine, socket }: LifeSign): void {
	if (machine === thisMachine() && SOCKET_NAME.test(basename(socket))) rmSync(socket, { force: true });
}

function isGone(pid: number): boolean {
	try {
		return !process.kill(pid, 0);
	} catch (error) {
		return (error as NodeJS.ErrnoException).code === "ESRCH";
	}
}
