import { join } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Config, type Flags } from "../config/config.ts";
import type { Settings } from "../config/settings.ts";
import type { Trust } from "../config/sources.ts";
import { fullName } from "../core/chain.ts";
import { Output } from "../report/output.ts";
import { getAgentDir, SettingsManager } from "../sdk.ts";
import type { Watch } from "./attempt/attempt.ts";
import { processState } from "./process-state.ts";
import { trustOf } from "./trust.ts";

export type HostSettings = ReturnType<ExtensionAPI["getSettings"]>;

/** Both subagent packages put this on a line of its own. A child that inherits its parent's prompt has two. */
const SUBAGENT_TAG = /^<active_agent name="([^"\n]+)"\s?\/>$/gm;

/** One pi session, with its settings and its voice. Subagents share the process, and each has its own. */
export class Session {
	readonly pi: ExtensionAPI;
	readonly ctx: ExtensionContext;
	readonly config: Config;
	readonly output: Output;
	readonly subagentName: string | undefined;
	/** The folder of our own files. */
	readonly stateDir: string;
	openDialogs = 0;

	constructor(pi: ExtensionAPI, ctx: ExtensionContext, flags: Flags) {
		const agentDir = getAgentDir();
		const { PI_RETRY_CONFIG: retryConfig, PI_RESILIENCE_STORE: storeUrl } = process.env;
		this.pi = pi;
		this.ctx = ctx;
		this.subagentName = [...ctx.getSystemPrompt().matchAll(SUBAGENT_TAG)].at(-1)?.[1];
		this.stateDir = join(agentDir, "resilience");
		this.output = new Output(ctx, join(this.stateDir, "debug.log"), this.subagentName !== undefined);
		this.config = new Config({
			places: { agentDir, cwd: ctx.cwd, retryConfig, storeUrl },
			flags,
			trust: () => this.trust(),
			lastGood: processState.lastGoodSettings,
		});
	}

	open(): void {
		const problems = this.config.load();
		for (const [provider, account] of processState.liveAccounts) {
			if (!this.settings.enabled || !this.settings.accounts[provider]?.[account])
				processState.liveAccounts.delete(provider);
		}
		if (!this.settings.enabled) return;
		for (const problem of problems) this.output.warnOnce(problem);
		this.#warnOfOverlap();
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

	/** Why only pi's own loop can recover a request, if so. A router sees a failure only through pi's own retry. */
	get whyLeftToPi(): string | undefined {
		return this.ctx.model?.api === "pi-virtual" ? "a virtual model does its own routing" : undefined;
	}

	/** Who retries errors: we do, pi does with our help, or pi does alone. */
	get driver(): "extension" | "pi" | "off" {
		const { enabled, driver } = this.settings.retry;
		if (!enabled) return "off";
		return this.whyLeftToPi ? "pi" : driver;
	}

	/** pi's settings, with only what the user has set. Before `getSettings` existed, they come from its files. */
	hostSettings(): HostSettings {
		if (typeof this.pi.getSettings === "function") return this.pi.getSettings();
		const files = SettingsManager.create(this.ctx.cwd, getAgentDir());
		const user = files.getGlobalSettings();
		const project = this.ctx.isProjectTrusted() ? files.getProjectSettings() : {};
		return { ...user, ...project, retry: { ...user.retry, ...project.retry } };
	}

	trust(): Trust {
		return trustOf(this.ctx, this.subagentName !== undefined);
	}

	debug(line: () => string): void {
		if (this.settings.debug) this.output.log(line());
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
