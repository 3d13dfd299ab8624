import { limitsFrom } from "../../config/limits.ts";
import { classify } from "../../core/failure/classify.ts";
import type { ErrorReport } from "../../core/failure/evidence.ts";
import type { Failure } from "../../core/failure/failure.ts";
import { UserPatterns } from "../../core/failure/user-patterns.ts";
import type { HealthStore } from "../../core/health/store.ts";
import { isSentReply } from "../../core/message.ts";
import type { Choices } from "../../core/policy/candidates.ts";
import { FailureRate } from "../../core/policy/failure-rate.ts";
import type { Limits } from "../../core/policy/limits.ts";
import type { World } from "../../core/world.ts";
import type { Spending } from "../../features/spending/spending.ts";
import type { Credentials } from "../accounts/credentials.ts";
import type { Session } from "../session.ts";
import { piReading } from "../transcript/replacements.ts";

const POLL_MS = 200;

/** The world as the attempts of one session see it, apart from the choice of models, which is each request's own. */
export class SessionWorld {
	readonly #session: Session;
	readonly #store: HealthStore;
	readonly #credentials: Credentials;
	readonly #spending: Spending;
	readonly #failureRate = new FailureRate();
	#patterns: UserPatterns | undefined;

	constructor(session: Session, store: HealthStore, credentials: Credentials, spending: Spending) {
		this.#session = session;
		this.#store = store;
		this.#credentials = credentials;
		this.#spending = spending;
	}

	limits(): Limits {
		const { settings, config, driver } = this.#session;
		const host = this.#session.hostSettings().retry ?? {};
		const keepsTrying = driver !== "off" && settings.retry.driver === "extension";
		return limitsFrom({
			settings,
			host,
			piRetries: driver !== "extension",
			keepsTrying,
			isSet: (...keys) => config.isSet(...keys),
		});
	}

	classify(report: ErrorReport, nowMs: number): Failure {
		const { settings, output } = this.#session;
		if (this.#patterns?.sources !== settings.retry.patterns) {
			this.#patterns = new UserPatterns(settings.retry.patterns, (problem) => output.warnOnce(problem));
		}
		return classify(report, nowMs, piReading, this.#patterns);
	}

	with(choices: (isSized: boolean) => Choices): World {
		return {
			store: this.#store,
			failureRate: this.#failureRate,
			pollMs: POLL_MS,
			now: () => Date.now(),
			random: Math.random,
			limits: () => this.limits(),
			choices,
			hasAnswered: (provider) => this.#hasAnswered(provider),
			credentialOf: (target) => this.#credentials.fingerprintOf(target),
			identityOf: (target) => this.#credentials.identityOf(target),
			refresh: () => this.#spending.refresh(),
		};
	}

	#hasAnswered(provider: string): boolean {
		return this.#session.ctx.sessionManager.getBranch().some((entry) => {
			const reply = entry.type === "message" && entry.message.role === "assistant" ? entry.message : undefined;
			return reply?.provider === provider && isSentReply(reply) && reply.content.length > 0;
		});
	}
}
