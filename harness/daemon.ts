import { type ChildProcess, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

/** How to get each program that the tests and benchmarks need. */
const SOURCES = {
	jq: "apt-get install jq",
	nginx: "apt-get install nginx-light",
	"llama-server": "micromamba create -p DIR -c conda-forge llama.cpp",
	// In one folder with llama.cpp, Ollama loads that one's libggml and crashes.
	ollama: "micromamba create -p A_DIR_OF_ITS_OWN -c conda-forge 'ollama=*=cpu*'",
	"valkey-server": "micromamba create -p DIR -c conda-forge valkey-server",
};

type Program = keyof typeof SOURCES;

export function missingPrograms(): string[] {
	return Object.entries(SOURCES)
		.filter(([name]) => spawnSync(name, ["-h"]).error)
		.map(([name, source]) => `${name} is not on the PATH. Get it with: ${source}`);
}

export async function freePort(): Promise<number> {
	const probe = createServer().listen(0, "127.0.0.1");
	await once(probe, "listening");
	const { port } = probe.address() as AddressInfo;
	await once(probe.close(), "close");
	return port;
}

/** A real server on a loopback port, which it keeps when it is started again. */
export class Daemon {
	readonly port: number;
	readonly #program: Program;
	readonly #args: string[];
	readonly #env: NodeJS.ProcessEnv | undefined;
	#child: ChildProcess | undefined;

	constructor(program: Program, port: number, args: string[], env?: NodeJS.ProcessEnv) {
		this.#program = program;
		this.port = port;
		this.#args = args;
		this.#env = env;
	}

	get url(): string {
		return `http://127.0.0.1:${this.port}`;
	}

	/** Resolves once it listens. */
	async start(...more: string[]): Promise<this> {
		const child = spawn(this.#program, [...this.#args, ...more], {
			stdio: ["ignore", "ignore", "pipe"],
			env: this.#env,
		});
		this.#child = child;
		let log = "";
		child.stderr.on("data", (chunk) => {
			log = `${log}${chunk}`.slice(-4000);
		});
		await once(child, "spawn").catch(() => Promise.reject(new Error(missingPrograms().join("\n"))));
		while (child.exitCode === null && child.signalCode === null) {
			const socket = connect(this.port, "127.0.0.1");
			const isUp = await once(socket, "connect").catch(() => false);
			socket.destroy();
			if (isUp) return this;
			await sleep(20);
		}
		throw new Error(`${this.#program} did not start:\n${log}`);
	}

	signal(name: NodeJS.Signals): void {
		this.#child?.kill(name);
	}

	async kill(): Promise<void> {
		// Ollama runs each model in a process of its own, which it must get to end.
		if (this.#child?.kill(this.#program === "ollama" ? "SIGTERM" : "SIGKILL")) await once(this.#child, "exit");
	}
}
