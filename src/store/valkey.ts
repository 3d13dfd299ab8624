import { isIP } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Valkey } from "iovalkey";
import { withoutCredentials } from "../core/failure/redact.ts";

/** A repair holds for up to a week. */
const EXPIRY_MS = 8 * 24 * 3_600_000;
/** A new connection takes several round trips. */
const CONNECT_TIMEOUT_MS = 2000;
const TIMEOUT_MS = 600;
const RECONNECT_EVERY_MS = 2000;
/** A smaller change in the clocks' difference is the network's jitter. */
const CLOCK_STEP_MS = 100;
/** An answer is used again for this many round trips, so that a distant server does not slow each look. */
const FRESH_ROUND_TRIPS = 4;
const DISTANT_MS = 20;
const MAX_CONFLICTS = 200;

/** Sets the key if its digest is the one given, and returns what it holds then. A value need not be text. */
const COMPARE_AND_SET = `
local held = redis.call('GET', KEYS[1]) or ''
local isSet = redis.sha1hex(held) == ARGV[1]
if isSet then held = ARGV[2]; redis.call('SET', KEYS[1], held, 'PX', ARGV[3]) end
local time = redis.call('TIME')
return { isSet and 1 or 0, isSet and '' or held, redis.sha1hex(held), time[1] * 1000 + math.floor(time[2] / 1000) }`;

interface Held {
	text: string;
	digest: string;
	freshUntilMs: number;
}

/** Texts under keys of a Valkey or Redis server. Nothing here rejects: while it is out of order, it gives nothing. */
export class Server {
	/** How far its clock is ahead of ours. */
	aheadMs = 0;
	readonly #url: string;
	readonly #report: (problem: string) => void;
	readonly #held = new Map<string, Held>();
	#client: Promise<Valkey> | undefined;
	#state: "up" | "down" | "closed" = "up";
	/** Why it is out of order, or last was. */
	#problem: string | undefined;

	constructor(url: string, report: (problem: string) => void) {
		this.#url = url;
		this.#report = report;
	}

	get host(): string {
		return URL.parse(this.#url)?.host || "store.url";
	}

	read(key: string): Promise<string | undefined> {
		return this.#whileUp(key, async () => {
			if (performance.now() >= (this.#held.get(key)?.freshUntilMs ?? 0)) await this.#exchange(key);
			return this.#held.get(key)?.text ?? "";
		});
	}

	/** Replaces the text atomically. `change` may run more than once. */
	update(key: string, change: (text: string) => string): Promise<string | undefined> {
		return this.#whileUp(key, () => this.#write(key, change));
	}

	/** Writes the key as it is, and gives what is wrong if that fails. */
	async check(key: string): Promise<string | undefined> {
		return (await this.update(key, (text) => text)) === undefined ? this.#problem : undefined;
	}

	close(): void {
		this.#state = "closed";
		this.#disconnect();
	}

	async #write(key: string, change: (text: string) => string): Promise<string> {
		if (!this.#held.has(key)) await this.#exchange(key);
		for (let conflicts = 0; conflicts < MAX_CONFLICTS; conflicts++) {
			const { text, digest } = this.#held.get(key) as Held;
			const replacement = change(text);
			if (await this.#exchange(key, digest, replacement)) return replacement;
			// Many writers at once would otherwise keep beating each other.
			if (conflicts % 2 === 1) await sleep(Math.random() * Math.min(conflicts * 4, 40));
		}
		throw new Error("too many others write to it");
	}

	async #exchange(key: string, digest = "", replacement = ""): Promise<boolean> {
		// Hosted servers close a connection that has been idle.
		if (this.#client && (await this.#client).status !== "ready") this.#disconnect();
		this.#client ??= connect(this.#url);
		const client = await this.#client;
		const askedAtMs = Date.now();
		const answer = client.call("EVAL", COMPARE_AND_SET, 1, key, digest, replacement, EXPIRY_MS);
		const [isSet, text, newDigest, serverMs] = (await within(TIMEOUT_MS, answer)) as [number, string, string, number];
		const roundTripMs = Date.now() - askedAtMs;
		// The server read its clock between the question and the answer.
		const bounded = Math.min(Math.max(this.aheadMs, serverMs - Date.now()), serverMs - askedAtMs);
		if (Math.abs(bounded - this.aheadMs) > CLOCK_STEP_MS) this.aheadMs = bounded;
		const freshUntilMs = roundTripMs < DISTANT_MS ? 0 : performance.now() + FRESH_ROUND_TRIPS * roundTripMs;
		this.#held.set(key, { text: isSet ? replacement : text, digest: newDigest, freshUntilMs });
		return isSet === 1;
	}

	async #whileUp(key: string, use: () => Promise<string>): Promise<string | undefined> {
		if (this.#state !== "up") return undefined;
		try {
			return await use();
		} catch (error) {
			if (this.#state === "up") this.#onDown(key, error as Error);
			return undefined;
		}
	}

	#onDown(key: string, { message }: Error): void {
		const isNews = this.#problem === undefined;
		this.#state = "down";
		this.#problem = causeOf(withoutCredentials(message, [URL.parse(this.#url)?.password ?? ""]));
		if (isNews)
			this.#report(
				`The store at ${this.host} cannot be used (${this.#problem}). The local one is used until it is back.`,
			);
		void this.#reconnect(key);
	}

	/** In the background, so that no request waits for it. A server that is full still reads, so only a write counts. */
	async #reconnect(key: string): Promise<void> {
		for (let pauseMs = 0; this.#state === "down"; pauseMs = RECONNECT_EVERY_MS) {
			this.#disconnect();
			await sleep(pauseMs, undefined, { ref: false });
			const written =
				this.#state === "down" ? await this.#write(key, (text) => text).catch(() => undefined) : undefined;
			if (written !== undefined && this.#state === "down") this.#state = "up";
		}
		if (this.#state === "closed") this.#disconnect();
	}

	#disconnect(): void {
		this.#client?.then(
			(client) => client.disconnect(),
			() => {},
		);
		this.#client = undefined;
	}
}

/** The client is loaded only here, since few need it. */
async function connect(address: string): Promise<Valkey> {
	const url = URL.parse(address);
	if (!url || !/^(?:redis|valkey)s?:$/.test(url.protocol))
		throw new Error("its URL is not a valkey://, valkeys://, redis:// or rediss:// one");
	const database = url.pathname.slice(1);
	if (!/^\d*$/.test(database)) throw new Error("the database in its URL is not a number");
	const host = url.hostname.replace(/^\[|\]$/g, "");
	const { Valkey } = await import("iovalkey");
	const client = new Valkey({
		host,
		port: Number(url.port || 6379),
		// Servers behind one address are told apart by the name in the hello.
		tls: /(?:rediss|valkeys):/.test(url.protocol) ? { servername: isIP(host) ? undefined : host } : undefined,
		lazyConnect: true,
		enableReadyCheck: false,
		retryStrategy: () => null,
		disconnectTimeout: 0,
	});
	let cause: Error | undefined;
	client.on("error", (error: Error) => {
		cause = error;
	});
	const signIn = [url.username, url.password].filter(Boolean).map(decodeURIComponent);
	// The client would only log a refusal of these, and go on in database 0.
	const greet = async (): Promise<void> => {
		await client.connect();
		// Each exchange has a timer of its own, so an idle connection need not keep a program alive.
		client.stream.unref();
		await Promise.all([
			url.password && client.call("AUTH", ...signIn),
			Number(database) && client.call("SELECT", database),
		]);
	};
	return within(CONNECT_TIMEOUT_MS, greet()).then(
		() => client,
		(error) => {
			client.disconnect();
			throw cause ?? error;
		},
	);
}

function causeOf(message: string): string {
	if (/DB index|SELECT is not allowed/i.test(message)) return "it has no database of that number";
	const short = message.replace(/ script: [\da-f]{40}.*/s, "");
	return /NOPERM|ACL/.test(message) ? `an ACL right is missing: ${short}` : short;
}

function within<Result>(timeoutMs: number, work: Promise<Result>): Promise<Result> {
	return new Promise((resolve, reject) => {
		// After a busy spell, an answer that has arrived is read before the timer is believed.
		const timer = setTimeout(() => setImmediate(reject, new Error("it does not answer")), timeoutMs);
		work.then(resolve, reject).finally(() => clearTimeout(timer));
	});
}
