import type { AssistantMessage } from "@earendil-works/pi-ai";
import { headerBudgets } from "../failure/rate-headers.ts";
import { claimProbe } from "../health/cooldown.ts";
import { forget, learnFromFailure, learnFromSuccess } from "../health/learn.ts";
import { type Booking, bookLane, bookQueues } from "../health/pace.ts";
import type { Health, HealthChange } from "../health/state.ts";
import { providerOf } from "../policy/chain.ts";
import type { Verdict } from "../policy/decide.ts";
import type { Engine } from "./engine.ts";
import type { Incident } from "./judge.ts";
import type { Request } from "./session.ts";

/** This session's reads and writes of the health that all processes share. */
export class Ledger {
	readonly #engine: Engine;

	constructor(engine: Engine) {
		this.#engine = engine;
	}

	onFailure({ model, failure, atMs }: Incident, verdict: Verdict, sentAtMs: number): void {
		const { judge, roster } = this.#engine;
		if (roster.isRouted) return;
		const backoff = this.#statedGapsMs(model).size > 0 ? undefined : judge.limits().rateLimitBackoff;
		const setback = { model, failure, verdict, sentAtMs, nowMs: atMs, backoff };
		this.#share((health) => learnFromFailure(health, setback));
	}

	onSuccess({ model, sentAtMs, response }: Extract<Request, { kind: "sent" }>, { usage }: AssistantMessage): void {
		const { cooldowns, lanes } = this.#engine.health.read();
		if (!lanes[model] && Object.keys(cooldowns).length === 0) return;
		const gapsMs = headerBudgets(response?.headers ?? {}, Date.now()).map(({ unit, remaining, resetMs }) => {
			const requestsLeft = unit === "tokens" ? remaining / Math.max(1, usage.totalTokens) : remaining;
			return resetMs / (requestsLeft + 1);
		});
		const affordableGapMs = gapsMs.length > 0 ? Math.max(...gapsMs) : undefined;
		const success = { sentAtMs, affordableGapMs, backoff: this.#engine.judge.limits().rateLimitBackoff };
		this.#share((health) => learnFromSuccess(health, model, success));
	}

	forget(model: string): void {
		this.#share((health) => forget(health, model));
	}

	/** Whether this process is the one to try a model whose long cooldown is due for a probe. */
	async claimProbe(model: string): Promise<"not_due" | "won" | "lost"> {
		const { health } = this.#engine;
		const known = health.read();
		if (claimProbe(known, model, Date.now()) === known) return "not_due";
		let won = false;
		await health.update((latest) => {
			const claimed = claimProbe(latest, model, Date.now());
			won = claimed !== latest;
			return claimed;
		});
		return won ? "won" : "lost";
	}

	/** The next free slot for the model, and the state in which it was taken; nothing if the model is not paced. */
	async bookSlot(model: string): Promise<Booking | undefined> {
		const gapsMs = this.#statedGapsMs(model);
		if (gapsMs.size > 0) return this.#book((health) => bookQueues(health, gapsMs, Date.now()));
		if (!this.#engine.health.read().lanes[model]) return undefined;
		return this.#book((health) => bookLane(health, model, Date.now()));
	}

	/** A slot in a second queue at the stated pace, for requests that are about to leave. */
	async bookDeparture(model: string): Promise<Booking | undefined> {
		const gapsMs = new Map(Array.from(this.#statedGapsMs(model), ([key, gapMs]) => [`leaving ${key}`, gapMs]));
		return gapsMs.size > 0 ? this.#book((health) => bookQueues(health, gapsMs, Date.now())) : undefined;
	}

	async #book(take: (health: Health) => Booking): Promise<Booking | undefined> {
		let booking: Booking | undefined;
		await this.#engine.health.update((latest) => {
			booking = take(latest);
			return booking.health;
		});
		return booking;
	}

	/** Takes the lock only for a change that changes something, and never makes the run wait for it. */
	#share(change: HealthChange): void {
		const { health } = this.#engine;
		const known = health.read();
		if (change(known) !== known) void health.update(change);
	}

	#statedGapsMs(model: string): Map<string, number> {
		const names = [model, providerOf(model), `${providerOf(model)}/*`].map((name) => name.toLowerCase());
		const limits = Object.entries(this.#engine.session.settings.pace).filter(([key]) =>
			names.includes(key.toLowerCase()),
		);
		return new Map(limits.map(([key, { requestsPerMinute }]) => [key.toLowerCase(), 60_000 / requestsPerMinute]));
	}
}
