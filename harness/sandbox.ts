import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import {
	existsSync,
	globSync,
	mkdirSync,
	mkdtempSync,
	readFileSync,
	realpathSync,
	rmSync,
	writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { text as readText } from "node:stream/consumers";
import type { Daemon } from "./daemon.ts";
import { MAX_OUTPUT_TOKENS, Provider, type Received, type Script } from "./provider.ts";
import { Rpc } from "./rpc.ts";
import { Screen } from "./screen.ts";

export const ROOT = dirname(import.meta.dirname);
export const API_KEY = "plain-secret-value";

/** pi's own backoff settings, short enough for a long burst to take a moment. */
export const FAST = { retry: { baseDelayMs: 2, maxAgentDelayMs: 10 } };

export interface Setup {
	/** By model id. */
	models?: Record<string, Script>;
	/** pi's `settings.json`. */
	settings?: object;
	/** Our `resilience.json`. */
	resilience?: object;
	/** Text or JSON, by path under the home, which holds `agent/` and `project/`. */
	files?: Record<string, unknown>;
	/** What `-e` loads; this checkout unless given. */
	extensions?: string[];
	/** The folder whose `node_modules` holds the pi to run. */
	host?: string;
}

export interface Launch {
	args?: string[];
	/** `null` leaves the choice to pi. */
	model?: string | null;
	/** In place of those of the set-up. */
	extensions?: string[];
	env?: Record<string, string>;
}

export interface Finished {
	code: number | null;
	stdout: string;
	stderr: string;
}

export interface StoredEntry {
	type: string;
	customType?: string;
	data?: Record<string, unknown>;
	message?: Record<string, unknown>;
}

function catalog(url: string): object {
	const model = (id: string, fields: object = {}): object => ({
		id,
		reasoning: true,
		input: ["text", "image"],
		contextWindow: 200_000,
		maxTokens: MAX_OUTPUT_TOKENS,
		...fields,
	});
	const openAi = {
		api: "openai-completions",
		baseUrl: `${url}/v1`,
		apiKey: API_KEY,
		compat: { supportsReasoningEffort: true },
	};
	return {
		providers: {
			acme: { ...openAi, name: "Acme", models: [model("prime"), model("twin")] },
			bolt: {
				...openAi,
				name: "Bolt",
				models: [
					model("spare", { cost: { input: 3, output: 15, cacheRead: 0, cacheWrite: 0 } }),
					model("small", { contextWindow: 20_000 }),
					model("large", { contextWindow: 1_000_000 }),
					model("textual", { input: ["text"] }),
				],
			},
			cove: { api: "anthropic-messages", baseUrl: url, apiKey: API_KEY, name: "Cove", models: [model("anchor")] },
		},
	};
}

/** A throwaway home in which the real pi runs against scripted models on loopback. */
export class Sandbox {
	readonly home: string = realpathSync(mkdtempSync(join(tmpdir(), "pi-sandbox-")));
	readonly provider: Provider;
	readonly #setup: Setup;
	readonly #children: ChildProcess[] = [];
	readonly #daemons: Daemon[] = [];

	private constructor(setup: Setup, provider: Provider) {
		this.#setup = setup;
		this.provider = provider;
	}

	static async create(setup: Setup = {}): Promise<Sandbox> {
		const sandbox = new Sandbox(setup, await new Provider(setup.models ?? {}).start());
		mkdirSync(sandbox.path("project"));
		sandbox.sendTo(sandbox.provider.url);
		sandbox.write("agent/settings.json", { quietStartup: true, ...setup.settings });
		if (setup.resilience) sandbox.write("agent/resilience.json", setup.resilience);
		for (const [path, content] of Object.entries(setup.files ?? {})) sandbox.write(path, content);
		return sandbox;
	}

	get requests(): Received[] {
		return this.provider.requests;
	}

	/** The models that were asked, in order. */
	get asked(): string[] {
		return this.requests.map(({ model }) => model);
	}

	get env(): Record<string, string> {
		const PATH = [dirname(process.execPath), join(ROOT, "node_modules", ".bin"), process.env.PATH].join(delimiter);
		return {
			PATH,
			HOME: this.home,
			USERPROFILE: this.home,
			PI_CODING_AGENT_DIR: this.path("agent"),
			PI_OFFLINE: "1",
			PI_TELEMETRY: "0",
		};
	}

	/** Has pi send its requests to this address, such as a proxy's. */
	sendTo(url: string): void {
		this.write("agent/models.json", catalog(url));
	}

	/** The server ends with the sandbox. */
	own(daemon: Daemon): Daemon {
		this.#daemons.push(daemon);
		return daemon;
	}

	path(relative: string): string {
		return join(this.home, relative);
	}

	write(relative: string, content: unknown): void {
		mkdirSync(dirname(this.path(relative)), { recursive: true });
		writeFileSync(
			this.path(relative),
			typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content),
		);
	}

	read(relative: string): string | undefined {
		return existsSync(this.path(relative)) ? readFileSync(this.path(relative), "utf8") : undefined;
	}

	/** Every entry of every session. */
	transcript(): StoredEntry[] {
		const lines = globSync("agent/sessions/**/*.jsonl", { cwd: this.home }).flatMap(
			(file) => this.read(file)?.trim().split("\n") ?? [],
		);
		// A pi that is killed may leave its last line unfinished.
		return lines.filter((line) => line.endsWith("}")).map((line) => JSON.parse(line));
	}

	stored(customType: string): StoredEntry["data"][] {
		return this.transcript().flatMap((entry) => (entry.customType === customType ? [entry.data] : []));
	}

	/** Starts node in the project. */
	node(args: string[], options: SpawnOptions = {}): ChildProcess {
		const child = spawn(process.execPath, args, {
			cwd: this.path("project"),
			...options,
			env: { ...this.env, ...options.env },
		});
		this.#children.push(child);
		return child;
	}

	get piEntry(): string {
		const folder = join(this.#setup.host ?? ROOT, "node_modules", "@earendil-works", "pi-coding-agent");
		return join(folder, JSON.parse(readFileSync(join(folder, "package.json"), "utf8")).bin.pi);
	}

	piArguments({ args = [], model = "acme/prime", extensions = this.#setup.extensions ?? [ROOT] }: Launch): string[] {
		return [this.piEntry, ...extensions.flatMap((path) => ["-e", path]), ...(model ? ["--model", model] : []), ...args];
	}

	/** Runs `pi -p` to its end. */
	print(prompts: string | string[] = "Go.", launch: Launch = {}): Promise<Finished> {
		return finished(this.node([...this.piArguments(launch), "-p", ...[prompts].flat()], { env: launch.env }));
	}

	rpc(launch: Launch = {}): Rpc {
		return new Rpc(this.node([...this.piArguments(launch), "--mode", "rpc"], { env: launch.env }));
	}

	tui(launch: Launch = {}, columns = 100, rows = 40): Promise<Screen> {
		const args = ["--import", new URL("pipe-terminal.ts", import.meta.url).href, ...this.piArguments(launch)];
		const env = { TERM: "xterm-256color", COLUMNS: String(columns), LINES: String(rows), ...launch.env };
		return new Screen(this.node(args, { env, stdio: ["pipe", "pipe", "pipe", "ipc"] }), columns, rows).ready();
	}

	async close(): Promise<void> {
		const running = this.#children.filter((child) => child.exitCode === null && child.signalCode === null);
		await Promise.all(running.map((child) => child.kill("SIGKILL") && once(child, "exit")));
		await Promise.all(this.#daemons.map((daemon) => daemon.kill()));
		this.provider.stop();
		rmSync(this.home, { recursive: true, force: true, maxRetries: 10 });
	}
}

export async function finished(child: ChildProcess): Promise<Finished> {
	child.stdin?.end();
	const [stdout = "", stderr = ""] = await Promise.all([
		...[child.stdout, child.stderr].map((stream) => (stream ? readText(stream) : "")),
		once(child, "exit").then(() => ""),
	]);
	return { code: child.exitCode, stdout, stderr };
}
