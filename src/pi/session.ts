import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Config, type Flags } from "../config/config.ts";
import type { Settings } from "../config/settings.ts";
import type { Trust } from "../config/sources.ts";
import { fullName } from "../core/chain.ts";
import { CallStreak } from "../core/guard/call-streak.ts";
import { Output } from "../report/output.ts";
import { getAgentDir, SettingsManager, VERSION } from "../sdk.ts";
import type { Attempt, Watch } from "./attempt/attempt.ts";
import { wantsPlaceholderSignatures } from "./attempt/gemini.ts";
import { processState } from "./process-state.ts";
import { QueueMirror } from "./transcript/queue-mirror.ts";

export type HostSettings = ReturnType<ExtensionAPI["getSettings"]>;

export type Guard = <Event, Result>(
	handler: (event: Event, session: Session) => Result | Promise<Result>,
) => (event: Event, ctx: ExtensionContext) => Promise<Result | undefined>;

/** What keeps a fault of ours from ending the user's run. */
export interface Safety {
	guard: Guard;
	fault(error: unknown, ctx: ExtensionContext): void;
}

/** The boundaries and context edits that recovery is built on came in 0.87. */
export const HOST_CAN_RECOVER = VERSION.localeCompare("0.87", "en", { numeric: true }) >= 0;

/** Both subagent packages put this on a line of its own. A child that inherits its parent's prompt has two. */
const SUBAGENT_TAG = /^<active_agent name="([^"\n]+)"\s?\/>$/gm;

/** One pi session as a healthy run needs it. Subagents share the process, and each has its own. */
export class Session {
	readonly pi: ExtensionAPI;
	readonly ctx: ExtensionContext;
	readonly safety: Safety;
	readonly config: Config;
	readonly output: Output;
	readonly queue: QueueMirror;
	readonly streak: CallStreak = new CallStreak();
	readonly subagentName: string | undefined;
	readonly healthPath: string;
	/** The turn's request, while it is under way. */
	attempt: Attempt | undefined;
	openDialogs = 0;

	constructor(pi: ExtensionAPI, ctx: ExtensionContext, flags: Flags, safety: Safety) {
		const agentDir = getAgentDir();
		const { PI_RETRY_CONFIG: retryConfig, PI_RESILIENCE_STORE: storeUrl } = process.env;
		this.pi = pi;
		this.ctx = ctx;
		this.safety = safety;
		this.subagentName = [...ctx.getSystemPrompt().matchAll(SUBAGENT_TAG)].at(-1)?.[1];
		this.healthPath = join(agentDir, "resilience", "health-v1.json");
		this.output = new Output(ctx, join(agentDir, "resilience", "debug.log"), this.subagentName !== undefined);
		this.queue = new QueueMirror(ctx);
		this.config = new Config({
			places: { agentDir, cwd: ctx.cwd, retryConfig, storeUrl },
			flags,
			trust: () => this.trust(),
			lastGood: processState.lastGoodSettings,
		});
	}

	async open(): Promise<void> {
		const problems = await this.config.load();
		for (const [provider, account] of processState.liveAccounts) {
			if (!this.settings.enabled || !this.settings.accounts[provider]?.[account])
				processState.liveAccounts.delete(provider);
		}
		if (!this.settings.enabled) return;
		for (const problem of problems) this.output.warnOnce(problem);
		this.#warnOfOverlap();
		if (!HOST_CAN_RECOVER) {
			this.output.warnOnce(
				`On pi ${VERSION}, pi's own loop does the retrying. Everything else needs pi 0.87 or newer.`,
			);
		}
	}

	get settings(): Settings {
		return this.config.settings;
	}

	get fallbackEnabled(): boolean {
		return processState.fallbackSwitches.get(this.ctx.sessionManager.getSessionId()) ?? this.settings.fallback.enabled;
	}

	set fallbackEnabled(enabled: boolean) {
		processState.fallbackSwitches.set(this.ctx.sessionManager.getSessionId(), enabled);
	}

	/** Of every chain in the settings. */
	get chainEntries(): string[] {
		const { chain, byModel, agents } = this.settings.fallback;
		return [chain, ...Object.values(byModel), ...Object.values(agents)].flat();
	}

	get modelName(): string {
		return this.ctx.model ? fullName(this.ctx.model) : "";
	}

	/** A virtual model's router sees a failure only through pi's own retry, and does its own falling back. */
	get isRouted(): boolean {
		return this.ctx.model?.api === "pi-virtual";
	}

	/** Who retries errors: we do, pi does with our help, or pi does alone. */
	get driver(): "extension" | "pi" | "off" {
		const { enabled, driver } = this.settings.retry;
		if (!enabled) return "off";
		return HOST_CAN_RECOVER && !this.isRouted ? driver : "pi";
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
		return (await import("./trust.ts")).trustOf(this.ctx, this.subagentName !== undefined);
	}

	debug(line: () => string): void {
		if (this.settings.debug) this.output.log(line());
	}

	endAttempt(): Attempt | undefined {
		const { attempt } = this;
		this.attempt = undefined;
		attempt?.land();
		return attempt;
	}

	/** What a request is watched for. Whoever has turned pi's idle timeout off expects long silences. */
	watch(): Watch {
		const { stall, guards } = this.settings;
		const isIdleOff = ["0", "disabled"].includes(String(this.hostSettings().httpIdleTimeoutMs).toLowerCase());
		return {
			timeoutMs: isIdleOff && !this.config.isSet("stall", "timeoutMs") ? 0 : stall.timeoutMs,
			firstTokenMs: stall.firstTokenMs,
			repetition: guards.repetition,
			isPaused: () => this.openDialogs > 0,
			isOn: () => this.settings.enabled,
		};
	}

	needsEngine(): boolean {
		const { pace, accounts } = this.settings;
		const isConfigured = [pace, accounts].some((setting) => Object.keys(setting).length > 0);
		// A long-lived pi has time to spare, and others should hear of its first throttle at once.
		return this.ctx.hasUI || isConfigured || wantsPlaceholderSignatures(this.ctx.model) || this.#healthMentionsModel();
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
