import { keepDistance } from "../features/pace/queue.ts";
import { hasReopened, mustWaitOut } from "./health/cooldown.ts";
import { type Health, limitKeyOf, type Outage, withRow } from "./health/state.ts";
import type { Permit } from "./health/store.ts";
import { type Backoff, backoffMs } from "./policy/backoff.ts";
import type { Candidate } from "./policy/candidates.ts";
import { statedLimits } from "./policy/limits.ts";
import type { Wait } from "./step.ts";
import type { Target } from "./target.ts";
import type { World } from "./world.ts";

/** Processes that fail together record it in any order. */
const CLOCK_SLACK_MS = 150;

/** The wait that a failure has called for. */
export interface Delay {
	untilMs: number;
	/** When the request failed. */
	sinceMs?: number;
	/** No other target could be asked then, so one that turns up takes the request. */
	isForWantOfAnother?: boolean;
	/** What it rests on. If another process gets a good reply, the wait is over. */
	restsOn?: "cooldown" | "outage";
	/** Present where all who wait on the target share one probe. */
	probeBackoff?: Backoff;
}

/** What holds one request back from its target: a delay, a stated wait, a shared probe, and then the queue. */
export class Gate {
	readonly #world: World;
	readonly id: string;
	#delay: Delay | undefined;
	#permit: Permit | undefined;
	#checkedAtMs = 0;
	#wasWoken = false;
	#guessEndsAtMs = Number.POSITIVE_INFINITY;
	/** The user has said to send it, whatever we know. */
	isForced = false;
	/** The attempt is the one probe of an outage. */
	holdsProbe = false;

	constructor(world: World) {
		this.#world = world;
		this.id = world.random().toString(36).slice(2);
	}

	get permit(): Permit | undefined {
		return this.#permit;
	}

	get delay(): Readonly<Delay> | undefined {
		return this.#delay;
	}

	/** Starts over for the next attempt. */
	reset(delay?: Delay): void {
		this.giveBack();
		this.#delay = delay;
		this.#guessEndsAtMs = Number.POSITIVE_INFINITY;
		this.isForced = false;
		this.holdsProbe = false;
	}

	/** A pace that we only guessed holds a prompt of the user's no longer than one backoff. */
	onPrompt(): void {
		this.#guessEndsAtMs = this.#world.now() + this.#world.limits().rateLimitBackoff.baseMs;
	}

	giveBack(): void {
		this.#permit?.giveBack();
		this.#permit = undefined;
	}

	/** The wait for the request's own delay, if that is not over. */
	delayed(health: Health, target: Target): Wait | undefined {
		const delay = this.#delay;
		const nowMs = this.#world.now();
		// A clock that is set back must not lengthen the wait.
		if (delay && nowMs < this.#checkedAtMs) delay.untilMs -= this.#checkedAtMs - nowMs;
		this.#checkedAtMs = nowMs;
		if (!delay || nowMs >= delay.untilMs) return undefined;
		// Only once for an outage, or others' replies would use up the retries of a request that always fails.
		const isOutageOver = delay.restsOn === "outage" && !this.#wasWoken && !this.#outageIn(health, target);
		if (!isOutageOver && !(delay.restsOn === "cooldown" && hasReopened(health, target, delay.sinceMs ?? 0))) {
			return this.#wait("delay", delay.untilMs);
		}
		this.#wasWoken ||= isOutageOver;
		this.#delay = undefined;
		return undefined;
	}

	/** The wait that the provider has stated, to this process or another, or for another's probe. */
	async closed(target: Target, cooldown: Candidate["cooldown"], deadlineMs: number): Promise<Wait | undefined> {
		const { store, limits, now } = this.#world;
		const isNear = cooldown?.stated && cooldown.untilMs - now() <= limits().quotaPatienceMs;
		if (cooldown && (isNear || mustWaitOut(cooldown))) return this.#wait(cooldown.cause, cooldown.untilMs);
		const backoff = this.#delay?.probeBackoff;
		if (!backoff) return undefined;
		const probeAtMs = await store.transact((health, nowMs): [Health, number | undefined] => {
			const outage = this.#outageIn(health, target);
			this.holdsProbe = outage !== undefined;
			if (!outage || nowMs >= deadlineMs) return [health, undefined];
			if (nowMs < outage.nextAtMs && outage.nextAtMs <= nowMs + backoff.capMs) return [health, outage.nextAtMs];
			const nextAtMs = nowMs + backoffMs(backoff, outage.strikes);
			return [withRow(health, "outages", limitKeyOf(health, target), { ...outage, nextAtMs }), undefined];
		});
		if (probeAtMs !== undefined) return this.#wait("delay", Math.min(probeAtMs, deadlineMs));
		this.#delay = undefined;
		return undefined;
	}

	/** Takes a place in the target's queue, and says how long it is until the request's turn. */
	async queue(target: Target, health: Health): Promise<Wait | undefined> {
		const { store, limits, pollMs } = this.#world;
		const { pace, rateLimitBackoff } = limits();
		this.#permit = await store.reserve({
			id: this.id,
			key: limitKeyOf(health, target),
			stated: statedLimits(pace, target),
			guessEndsAtMs: this.#guessEndsAtMs,
			longestGuessMs: rateLimitBackoff.capMs,
			pollMs,
		});
		return this.#permit.wait;
	}

	/** The last short wait of a paced request, as it is about to leave. */
	async distance(target: Target): Promise<Wait | undefined> {
		const stated = statedLimits(this.#world.limits().pace, target).filter(({ gapMs }) => gapMs > 0);
		if (this.isForced || stated.length === 0) return undefined;
		const untilMs = await this.#world.store.transact((health, nowMs) => keepDistance(health, stated, nowMs));
		return untilMs > this.#world.now() ? { action: "wait", cause: "pace", untilMs, checkAtMs: untilMs } : undefined;
	}

	/** An outage that began after this request failed is another one, and a good reply came between them. */
	#outageIn(health: Health, target: Target): Outage | undefined {
		const outage = health.outages[limitKeyOf(health, target)];
		return outage && outage.sinceMs <= (this.#delay?.sinceMs ?? 0) + CLOCK_SLACK_MS ? outage : undefined;
	}

	#wait(cause: Wait["cause"], untilMs: number): Wait {
		this.giveBack();
		return { action: "wait", cause, untilMs, checkAtMs: Math.min(untilMs, this.#world.now() + this.#world.pollMs) };
	}
}
