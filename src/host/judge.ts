import { setTimeout as sleep } from "node:timers/promises";
import { classify } from "../failure/classify.ts";
import type { ErrorReport } from "../failure/evidence.ts";
import type { Failure } from "../failure/failure.ts";
import { excerptOf } from "../failure/redact.ts";
import { UserPatterns } from "../failure/user-patterns.ts";
import { type Burst, withStanding } from "../policy/burst.ts";
import { decide, type Situation, type Verdict } from "../policy/decide.ts";
import { type Limits, limitsFrom } from "../policy/limits.ts";
import { plain } from "../ui/output.ts";
import type { Engine } from "./engine.ts";
import type { Demand } from "./roster.ts";
import { HOST_CAN_RECOVER } from "./session.ts";

/** pi has just resolved the credential, so asking again is quick unless a refresh hangs. */
const CREDENTIAL_LOOKUP_MS = 100;

/** A failure of one model, with the error as it may be stored and shown. */
export interface Incident {
	model: string;
	failure: Failure;
	error: string;
	/** Waits count from here, and not from when we got round to it. */
	atMs: number;
}

/** Who retries errors: we do, pi does with our help, or pi does alone. */
export type Driver = "extension" | "pi" | "off";

/** Gathers what pi knows and puts it to the classifier and the policy. It has no effects. */
export class Judge {
	readonly #engine: Engine;
	#patterns: UserPatterns | undefined;

	constructor(engine: Engine) {
		this.#engine = engine;
	}

	get driver(): Driver {
		const { enabled, driver } = this.#engine.session.settings.retry;
		if (!enabled) return "off";
		return HOST_CAN_RECOVER && !this.#engine.roster.isRouted ? driver : "pi";
	}

	limits(): Limits {
		const { session } = this.#engine;
		return limitsFrom(session.settings, session.hostSettings().retry ?? {}, this.driver !== "extension");
	}

	async diagnose(model: string, report: ErrorReport, atMs: number = Date.now()): Promise<Incident> {
		const { settings, output } = this.#engine.session;
		if (this.#patterns?.sources !== settings.retry.patterns) {
			this.#patterns = new UserPatterns(settings.retry.patterns, (problem) => output.warnOnce(problem));
		}
		const failure = classify(report, atMs, this.#patterns);
		return { model, failure, atMs, error: plain(excerptOf(report.errorMessage ?? "", await this.#secretsOf(model))) };
	}

	decide(
		{ model, failure, atMs }: Incident,
		burst: Burst,
		compaction: Situation["compaction"],
		demand?: Demand,
	): Verdict {
		const { roster, route } = this.#engine;
		const { primary } = route;
		const maySwitch = primary !== model || roster.chain(primary).length > 0;
		const candidates = roster.candidates(primary, demand ?? (maySwitch ? roster.conversation() : undefined));
		const limits = this.limits();
		return decide(failure, {
			nowMs: atMs,
			random: Math.random(),
			active: model,
			primary,
			candidates,
			burst,
			limits,
			compaction,
		});
	}

	/** The user chose another model while the request was under way, so that one is asked at once. */
	deferToUser({ model, failure }: Incident, burst: Burst): Verdict {
		const chosen = this.#engine.session.modelName;
		return {
			decision: { action: "switch", atMs: Date.now(), model: chosen, skipped: [], reason: "you chose it" },
			burst: withStanding(burst, model, { failures: { [failure.class]: 1 }, delayedMs: 0, last: failure }),
			blame: "request",
		};
	}

	/** Providers echo keys of any shape, so the very ones that were sent are looked for. */
	async #secretsOf(name: string): Promise<string[]> {
		const { roster, session } = this.#engine;
		const model = roster.find(name);
		if (!model) return [];
		const lookupEnded = new AbortController();
		const auth = await Promise.race([
			session.ctx.modelRegistry.getApiKeyAndHeaders(model),
			sleep(CREDENTIAL_LOOKUP_MS, undefined, { signal: lookupEnded.signal }),
		]).finally(() => lookupEnded.abort());
		if (!auth?.ok) return [];
		const headers = Object.entries(auth.headers ?? {}).filter(([header]) =>
			/auth|key|token|secret|cookie/i.test(header),
		);
		return [auth.apiKey, ...headers.map(([, value]) => value?.replace(/^Bearer /i, ""))].filter(
			(secret) => secret !== undefined,
		);
	}
}
