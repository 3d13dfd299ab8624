import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import {
	type ExtensionAPI,
	type ExtensionContext,
	getAgentDir,
	SettingsManager,
	VERSION,
} from "@earendil-works/pi-coding-agent";
import type { Assignment } from "../config/assignments.ts";
import { Config, type Flags } from "../config/config.ts";
import type { Settings } from "../config/settings.ts";
import type { Trust } from "../config/sources.ts";
import { bearsOnRequests } from "../entries.ts";
import type { HttpResponse } from "../failure/failure.ts";
import { Output } from "../ui/output.ts";
import type { Engine } from "./engine.ts";
import type { Lifecycle } from "./lifecycle.ts";
import { QueueMirror } from "./queue.ts";
import { StallWatch } from "./stall.ts";

export type HostSettings = ReturnType<ExtensionAPI["getSettings"]>;

/** The request to the model that is under way. */
export type Request =
	| { kind: "none" }
	| { kind: "sent"; model: string; sentAtMs: number; response?: HttpResponse }
	/** We have aborted it. `draft` is the editor's text from before pi added the queued messages to it. */
	| { kind: "interrupted"; why: "stall" | "reroute"; model: string; sentAtMs: number; draft: string };

/** What must outlive `/reload`, which runs every module anew. */
interface ProcessMemory {
	lastGoodSettings: Map<string, Assignment[]>;
	/** `/fallback on` and `off`, by session id. */
	fallbackSwitches: Map<string, boolean>;
	loggedLoad: boolean;
}

const MEMORY_KEY: unique symbol = Symbol.for("pi-resilience.memory.1");
const processGlobals: typeof globalThis & { [MEMORY_KEY]?: ProcessMemory } = globalThis;
processGlobals[MEMORY_KEY] ??= { lastGoodSettings: new Map(), fallbackSwitches: new Map(), loggedLoad: false };
const memory: ProcessMemory = processGlobals[MEMORY_KEY];

/** The boundaries and context edits that recovery is built on came in 0.87. */
export const HOST_CAN_RECOVER = VERSION.localeCompare("0.87", "en", { numeric: true }) >= 0;

/** Both subagent packages put this on a line of its own. A child that inherits its parent's prompt has two. */
const SUBAGENT_TAG = /^<active_agent name="([^"\n]+)"\s?\/>$/gm;

/** One pi session as a healthy run needs it. Subagents share the process, and each has its own. */
export class Session {
	readonly pi: ExtensionAPI;
	readonly ctx: ExtensionContext;
	readonly lifecycle: Lifecycle;
	readonly config: Config;
	readonly output: Output;
	readonly queue: QueueMirror;
	readonly stall: StallWatch;
	readonly subagentName: string | undefined;
	readonly healthPath: string;
	request: Request = { kind: "none" };
	engine: Engine | undefined;
	#loadingEngine: Promise<Engine> | undefined;

	constructor(pi: ExtensionAPI, ctx: ExtensionContext, lifecycle: Lifecycle, flags: Flags) {
		const agentDir = getAgentDir();
		this.pi = pi;
		this.ctx = ctx;
		this.lifecycle = lifecycle;
		this.subagentName = [...ctx.getSystemPrompt().matchAll(SUBAGENT_TAG)].at(-1)?.[1];
		this.healthPath = join(agentDir, "resilience", "health-v1.json");
		this.output = new Output(ctx, join(agentDir, "resilience", "debug.log"), this.subagentName !== undefined);
		this.queue = new QueueMirror(ctx);
		this.stall = new StallWatch(() => {
			this.loadEngine()
				.then((engine) => engine.onStall())
				.catch((error) => lifecycle.fault(error, ctx));
		});
		this.config = new Config({
			places: { agentDir, cwd: ctx.cwd, retryConfig: process.env.PI_RETRY_CONFIG },
			flags,
			trust: () => this.trust(),
			lastGood: memory.lastGoodSettings,
		});
	}

	async open(isStartup: boolean): Promise<this> {
		const problems = await this.config.load();
		if (!this.settings.enabled) return this;
		for (const problem of problems) this.output.warnOnce(problem);
		this.#warnOfOverlap();
		if (!HOST_CAN_RECOVER) {
			this.output.warnOnce(
				`On pi ${VERSION}, pi's own loop does the retrying. Everything else needs pi 0.87 or newer.`,
			);
		}
		if (!memory.loggedLoad && this.settings.debug) {
			memory.loggedLoad = true;
			this.output.log(
				`loaded on pi ${VERSION}; budgets ${JSON.stringify((await this.loadEngine()).judge.limits().maxRetries)}`,
			);
		}
		if (HOST_CAN_RECOVER && this.ctx.sessionManager.getBranch().some(bearsOnRequests)) {
			(await this.loadEngine()).route.restore(isStartup);
		}
		return this;
	}

	async close(): Promise<void> {
		this.stall.disarm();
		await this.engine?.close();
	}

	get settings(): Settings {
		return this.config.settings;
	}

	/** A recovery that is under way is finished even if the user turns us off meanwhile. */
	get isActive(): boolean {
		return this.settings.enabled || this.engine?.recovery.isUnderWay === true;
	}

	get fallbackEnabled(): boolean {
		return memory.fallbackSwitches.get(this.ctx.sessionManager.getSessionId()) ?? this.settings.fallback.enabled;
	}

	set fallbackEnabled(enabled: boolean) {
		memory.fallbackSwitches.set(this.ctx.sessionManager.getSessionId(), enabled);
	}

	get modelName(): string {
		const { model } = this.ctx;
		return model ? `${model.provider}/${model.id}` : "";
	}

	/** pi's settings, with only what the user has set. Before `getSettings` existed, they come from its files. */
	hostSettings(): HostSettings {
		if (typeof this.pi.getSettings === "function") return this.pi.getSettings();
		const files = SettingsManager.create(this.ctx.cwd, getAgentDir());
		const user = files.getGlobalSettings();
		const project = this.ctx.isProjectTrusted() ? files.getProjectSettings() : {};
		return { ...user, ...project, retry: { ...user.retry, ...project.retry } };
	}

	async trust(): Promise<Trust> {
		return (await import("./trust.ts")).trustOf(this);
	}

	debug(line: () => string): void {
		if (this.settings.debug) this.output.log(line());
	}

	beginRequest(): void {
		if (this.request.kind === "interrupted") return;
		this.request = { kind: "sent", model: this.modelName, sentAtMs: Date.now() };
		this.debug(() => `active for provider ${this.ctx.model?.provider}, model ${this.ctx.model?.id}`);
		if (HOST_CAN_RECOVER) this.stall.arm(this.stallTimeoutMs());
	}

	endRequest(): Request {
		const { request } = this;
		this.request = { kind: "none" };
		this.stall.disarm();
		return request;
	}

	/** Whoever has turned pi's idle timeout off expects long silences. */
	stallTimeoutMs(): number {
		const { timeoutMs } = this.settings.stall;
		if (this.config.isSet("stall", "timeoutMs")) return timeoutMs;
		return ["0", "disabled"].includes(String(this.hostSettings().httpIdleTimeoutMs).toLowerCase()) ? 0 : timeoutMs;
	}

	loadEngine(): Promise<Engine> {
		this.#loadingEngine ??= import("./engine.ts").then(async ({ createEngine }) => {
			this.engine = await createEngine(this);
			return this.engine;
		});
		return this.#loadingEngine;
	}

	/**
	 * The engine, if the next request may have to wait or go elsewhere. A chain loads it beforehand, so that a switch
	 * is immediate, and so does a long-lived pi, so that others hear of its first throttle in time.
	 */
	async engineIfNeeded(): Promise<Engine | undefined> {
		const { pace, fallback } = this.settings;
		const isConfigured = [pace, fallback.chain, fallback.byModel].some((setting) => Object.keys(setting).length > 0);
		const isNeeded = this.engine || this.ctx.hasUI || isConfigured || this.#healthMentionsModel();
		return isNeeded ? this.loadEngine() : undefined;
	}

	#healthMentionsModel(): boolean {
		if (!existsSync(this.healthPath)) return false;
		try {
			const text = readFileSync(this.healthPath, "utf8");
			return [this.modelName, `${this.ctx.model?.provider}/*`].some((key) => text.includes(JSON.stringify(key)));
		} catch {
			// The store will say what is wrong with the file.
			return true;
		}
	}

	/** pi numbers the commands of one name: `/retry:1`, `/retry:2`. */
	#warnOfOverlap(): void {
		const numbered = this.pi
			.getCommands()
			.filter(({ name }) => /^(?:retry|fallback|retry-model-config):\d+$/.test(name));
		if (numbered.length === 0) return;
		const owners = numbered.map(({ name, sourceInfo }) => `/${name} (${sourceInfo.path})`).join(", ");
		this.output.warnOnce(
			`Another extension overlaps with this one, and both may retry the same failure. Remove one: ${owners}.`,
		);
	}
}
