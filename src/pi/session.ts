import { join } from "node:path";
import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { Config } from "../config/config.ts";
import { limitsFrom } from "../config/limits.ts";
import type { Settings } from "../config/settings.ts";
import type { Trust } from "../config/sources.ts";
import { fullName } from "../core/chain.ts";
import type { Limits } from "../core/policy/limits.ts";
import { processWide } from "../process-wide.ts";
import { latestOfRun, type NoteEntry } from "../report/entries.ts";
import { publish } from "../report/events.ts";
import { Output, toStderr } from "../report/output.ts";
import { SettingsManager } from "../sdk.ts";
import type { Access } from "./accounts/keys.ts";
import type { Watch } from "./attempt/attempt.ts";
import { readFlags } from "./flags.ts";
import type { Home, Homes } from "./home.ts";
import { trustOf, wasAskedToTrust } from "./trust.ts";

export type HostSettings = ReturnType<ExtensionAPI["getSettings"]>;

/** Both subagent packages put this on a line of its own. A child that inherits its parent's prompt has two. */
const SUBAGENT_TAG = /^<active_agent name="([^"\n]+)"\s?\/>$/gm;

/** pi's exported `main()` loads this built-in extension, and the SDK does not. */
const LOADED_ONLY_BY_MAIN = "builtin:llama.cpp";

/** pi closes the job's session before it opens the next, so one that opens beside it is another extension's. */
const job = processWide<{ sessionId?: string }>("job-session.1", () => ({}));

/** One pi session, with its settings and its output. Subagents share the process, and each has its own. */
export class Session {
	readonly pi: ExtensionAPI;
	readonly ctx: ExtensionContext;
	readonly id: string;
	readonly home: Home;
	readonly access: Access;
	readonly config: Config;
	readonly output: Output;
	readonly subagentName: string | undefined;
	/** Whether it is the session that pi's command line started, and no subagent's, host's or other extension's. */
	readonly isJob: boolean;
	openDialogs = 0;
	readonly #wasAskedToTrust: boolean;
	#hostSettings: HostSettings | undefined;

	constructor(pi: ExtensionAPI, ctx: ExtensionContext, homes: Homes) {
		this.pi = pi;
		this.ctx = ctx;
		this.id = ctx.sessionManager.getSessionId();
		this.subagentName = [...ctx.getSystemPrompt().matchAll(SUBAGENT_TAG)].at(-1)?.[1];
		const isFromMain = pi.getCommands().some(({ sourceInfo }) => sourceInfo?.path === LOADED_ONLY_BY_MAIN);
		this.home = homes.of({
			sessionDir: ctx.sessionManager.getSessionDir(),
			isSubagent: this.subagentName !== undefined,
			isFromMain,
		});
		this.isJob = this.home.isPi && this.subagentName === undefined && (isFromMain || job.sessionId === undefined);
		if (this.isJob) job.sessionId = this.id;
		this.#wasAskedToTrust = wasAskedToTrust(ctx.cwd, this.home);
		const { agentDir, settings, isOwn, memory } = this.home;
		const { PI_RETRY_CONFIG: retryConfig, PI_RESILIENCE_STORE: storeUrl } = isOwn
			? process.env
			: ({} as NodeJS.ProcessEnv);
		this.access = { registry: ctx.modelRegistry, memory, authPath: agentDir && join(agentDir, "auth.json") };
		// A subagent may share its parent's terminal, where a line on stderr would tear the screen.
		const mayUseStderr = isOwn && this.subagentName === undefined && ctx.mode !== "tui";
		this.output = new Output(ctx, this.statePath("debug.log"), mayUseStderr, (message) => {
			publish(this, "problem", { message });
			if (!isOwn) this.note(message);
		});
		this.config = new Config({
			origin: settings ?? (agentDir ? { agentDir, cwd: ctx.cwd, retryConfig, storeUrl } : []),
			flags: readFlags(pi, latestOfRun(ctx.sessionManager.getEntries(), "flags") ?? [], isOwn),
			trust: () => this.trust(),
			lastGood: memory.lastGoodSettings,
		});
	}

	open(): void {
		const problems = this.config.load();
		const { liveAccounts } = this.home.memory;
		for (const [provider, account] of liveAccounts) {
			if (!this.settings.enabled || !this.settings.accounts[provider]?.[account]) liveAccounts.delete(provider);
		}
		if (!this.settings.enabled) return;
		for (const problem of problems) this.output.warnOnce(problem);
		this.#warnOfOverlap();
		if (this.home.isFileIgnored) this.#warnOfIgnoredFile();
	}

	close(): void {
		if (this.isJob && job.sessionId === this.id) job.sessionId = undefined;
	}

	/** The path of a file of our own, if we may have any. */
	statePath(name: string): string | undefined {
		return this.home.agentDir && join(this.home.agentDir, "resilience", name);
	}

	/** Tells a host, whose stderr is not ours, of a problem. */
	note(line: string): void {
		const entry: NoteEntry = { version: 1, kind: "problem", model: this.modelName, line, details: [] };
		this.pi.appendEntry("resilience.note", entry);
	}

	get settings(): Settings {
		return this.config.settings;
	}

	/** Whether it is the job of a `pi -p` or a `pi --mode json`. */
	get isUnattendedJob(): boolean {
		return this.isJob && !this.ctx.hasUI;
	}

	get fallbackEnabled(): boolean {
		return this.home.memory.fallbackSwitches.get(this.id) ?? this.settings.fallback.enabled;
	}

	set fallbackEnabled(enabled: boolean) {
		this.home.memory.fallbackSwitches.set(this.id, enabled);
	}

	/** Of every chain in the settings. */
	get chainEntries(): string[] {
		const { chain, byModel, agents } = this.settings.fallback;
		return [chain, ...Object.values(byModel), ...Object.values(agents)].flat();
	}

	get modelName(): string {
		return this.ctx.model ? fullName(this.ctx.model) : "";
	}

	/** Why pi's own loop makes the first retries, if so. A router sees a failure only through that. */
	get whyLeftToPi(): string | undefined {
		return this.ctx.model?.api === "pi-virtual" ? "a virtual model does its own routing" : undefined;
	}

	/** Who retries errors: we do, pi does with our help, or pi does alone. */
	get driver(): "extension" | "pi" | "off" {
		const { enabled, driver } = this.settings.retry;
		if (!enabled) return "off";
		return this.whyLeftToPi ? "pi" : driver;
	}

	/** pi's settings, with only what the user has set. pi clones them for each look, so they are kept until `lookAgain`. */
	hostSettings(): HostSettings {
		this.#hostSettings ??= typeof this.pi.getSettings === "function" ? this.pi.getSettings() : this.#hostFiles();
		return this.#hostSettings;
	}

	get doesPiRetry(): boolean {
		const { enabled, maxRetries } = this.hostSettings().retry ?? {};
		return enabled !== false && maxRetries !== 0;
	}

	lookAgain(): void {
		this.#hostSettings = undefined;
	}

	limits(): Limits {
		const { settings, config, driver } = this;
		return limitsFrom({
			settings,
			host: this.hostSettings().retry ?? {},
			piRetries: driver !== "extension",
			keepsTrying: driver !== "off" && settings.retry.driver === "extension",
			isSet: (...keys) => config.isSet(...keys),
		});
	}

	trust(): Trust {
		return trustOf(this.ctx, this.home, {
			isSubagent: this.subagentName !== undefined,
			wasAsked: this.#wasAskedToTrust,
		});
	}

	debug(line: () => string): void {
		if (this.settings.debug) this.output.log(line());
	}

	/** What a request is watched for. Whoever has turned pi's idle timeout off expects long silences. */
	watch(): Watch {
		const { stall } = this.settings;
		const isIdleOff = ["0", "disabled"].includes(String(this.hostSettings().httpIdleTimeoutMs).toLowerCase());
		return {
			timeoutMs: isIdleOff && !this.config.isSet("stall", "timeoutMs") ? 0 : stall.timeoutMs,
			firstTokenMs: stall.firstTokenMs,
			isPaused: () => this.openDialogs > 0,
			isOn: () => this.settings.enabled,
		};
	}

	/** For a pi without `getSettings`. */
	#hostFiles(): HostSettings {
		if (!this.home.agentDir) return {};
		const files = SettingsManager.create(this.ctx.cwd, this.home.agentDir);
		const user = files.getGlobalSettings();
		const project = this.ctx.isProjectTrusted() ? files.getProjectSettings() : {};
		return { ...user, ...project, retry: { ...user.retry, ...project.retry } };
	}

	/** Whoever wrote the file expects its limits to hold, and may read neither the transcript nor a notice. */
	#warnOfIgnoredFile(): void {
		const problem =
			"resilience.json is ignored, since pi does not say which agent folder this session uses. Load the extension with createResilienceExtension({ agentDir }), or with agentDir: null to use no folder.";
		this.output.warnOnce(problem);
		if (!this.ctx.hasUI) toStderr(`pi-resilience: ${problem}\n`);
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
