import { setTimeout as sleep } from "node:timers/promises";
import { withoutCredentials } from "../core/failure/redact.ts";
import { HEALTHY, type Health } from "../core/health/state.ts";
import type { HealthChange } from "../core/health/store.ts";
import { parseHealth, serializeHealth } from "./format.ts";
import type { Medium } from "./shared.ts";

export const HEALTH_KEY = "pi-resilience:v1:health";
/** Long cooldowns are probed every half hour, which writes the key again. */
const EXPIRY_MS = 24 * 3_600_000;
const TIMEOUT_MS = 300;
const RECONNECT_TIMEOUT_MS = 5000;
const RECONNECT_EVERY_MS = 2000;
/** A smaller change in the clocks' difference is the network's jitter. */
const CLOCK_STEP_MS = 100;
const MAX_CONFLICTS = 200;

/** Sets the key if it still holds what the caller read, and else returns what it holds, with the server's time. */
const COMPARE_AND_SET = `
local held = redis.call('GET', KEYS[1]) or ''
local isSet = ARGV[2] ~= '' and held == ARGV[1]
if isSet then redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end
local time = redis.call('TIME')
return { isSet and 1 or 0, isSet and '' or held, time[1] * 1000 + math.floor(time[2] / 1000) }`;

interface Client {
	call(...command: string[]): Promise<unknown>;
	disconnect(): void;
}

/** The client is loaded only here, since few need it. */
async function connect(url: string): Promise<Client> {
	if (!/^rediss?:\/\//.test(url) || !URL.canParse(url)) throw new Error("its URL is not a redis:// or rediss:// one");
	const { Valkey } = await import("iovalkey");
	const client = new Valkey(url, { retryStrategy: () => null, enableReadyCheck: false });
	// Errors reach us through the command that they end.
	return client.on("error", () => {});
}

export function healthServerAt(url: string, report: (problem: string) => void): Medium {
	return new HealthServer(url, report);
}

/** Health under one key of a Valkey or Redis server. Its times go by the server's clock. */
class HealthServer implements Medium {
	readonly #url: string;
	readonly #report: (problem: string) => void;
	#client: Promise<Client> | undefined;
	#state: "up" | "down" | "closed" = "up";
	#reported = false;
	#held = "";
	#aheadMs = 0;

	constructor(url: string, report: (problem: string) => void) {
		this.#url = url;
		this.#report = report;
	}

	load(): Promise<Health | undefined> {
		return this.#whileUp(async () => {
			await this.#exchange("", "", TIMEOUT_MS);
			return this.#health();
		});
	}

	commit(change: HealthChange): Promise<Health | undefined> {
		return this.#whileUp(async () => {
			for (let conflicts = 0; conflicts < MAX_CONFLICTS; conflicts++) {
				const [held, changed] = [this.#held, change(this.#health())];
				if (await this.#exchange(held, serializeHealth(changed, this.#aheadMs), TIMEOUT_MS)) return changed;
				// Many writers at once would otherwise keep beating each other.
				if (conflicts % 2 === 1) await sleep(Math.random() * Math.min(conflicts * 4, 40));
			}
			throw new Error("too many others write to it");
		});
	}

	close(): void {
		this.#state = "closed";
		this.#disconnect();
	}

	#health(): Health {
		try {
			return parseHealth(this.#held, Date.now(), this.#aheadMs).health;
		} catch {
			// The key is not there yet, or is damaged; the next change replaces it.
			return HEALTHY;
		}
	}

	async #exchange(expected: string, replacement: string, timeoutMs: number): Promise<boolean> {
		this.#client ??= connect(this.#url);
		const client = await this.#client;
		const askedAtMs = Date.now();
		const command = ["EVAL", COMPARE_AND_SET, "1", HEALTH_KEY, expected, replacement, String(EXPIRY_MS)];
		const [isSet, held, serverMs] = await within(
			timeoutMs,
			client.call(...command) as Promise<[number, string, number]>,
		);
		// The server read its clock between the question and the answer.
		const bounded = Math.min(Math.max(this.#aheadMs, serverMs - Date.now()), serverMs - askedAtMs);
		if (Math.abs(bounded - this.#aheadMs) > CLOCK_STEP_MS) this.#aheadMs = bounded;
		this.#held = isSet ? replacement : held;
		return isSet === 1;
	}

	async #whileUp(use: () => Promise<Health>): Promise<Health | undefined> {
		if (this.#state !== "up") return undefined;
		try {
			return await use();
		} catch (error) {
			if (this.#state === "up") this.#onDown(error as Error);
			return undefined;
		}
	}

	#onDown(error: Error): void {
		this.#state = "down";
		const { host = "its URL", password = "" } = URL.parse(this.#url) ?? {};
		const cause = withoutCredentials(error.message, [password]);
		if (!this.#reported)
			this.#report(`The store at ${host} cannot be used (${cause}). The local one is used until it is back.`);
		this.#reported = true;
		void this.#reconnect();
	}

	/** In the background, so that no request waits for it. */
	async #reconnect(): Promise<void> {
		for (let pauseMs = 0; this.#state === "down"; pauseMs = RECONNECT_EVERY_MS) {
			this.#disconnect();
			await sleep(pauseMs, undefined, { ref: false });
			const isBack =
				this.#state === "down" &&
				(await this.#exchange("", "", RECONNECT_TIMEOUT_MS).then(
					() => true,
					() => false,
				));
			if (isBack && this.#state === "down") this.#state = "up";
		}
	}

	#disconnect(): void {
		this.#client?.then(
			(client) => client.disconnect(),
			() => {},
		);
		this.#client = undefined;
	}
}

function within<Result>(timeoutMs: number, work: Promise<Result>): Promise<Result> {
	return new Promise((resolve, reject) => {
		// After a busy spell, an answer that has arrived is read before the timer is believed.
		const timer = setTimeout(() => setImmediate(reject, new Error("it does not answer")), timeoutMs);
		work.then(resolve, reject).finally(() => clearTimeout(timer));
	});
}
