// No event lets an extension choose a request's key, end it without ending the run, or see a summary's request. A
// wrapper round the provider does. It outlives `/reload` and is shared by subagents, so it holds nothing of a session:
// a request is recognised by its abort signal.

import type { Api, Model, Provider, SimpleStreamOptions } from "@earendil-works/pi-ai";
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import { processWide } from "../../process-wide.ts";
import { lazyStream } from "../../sdk.ts";
import { type Access, onAccount } from "../accounts/keys.ts";

export type PiModel = Model<Api>;
export type Registry = ExtensionContext["modelRegistry"];
export type Stream = Provider["streamSimple"];

/** A request as pi hands it to a provider. */
export interface Call {
	model: PiModel;
	context: Parameters<Stream>[1];
	options: SimpleStreamOptions;
}

export type Send = (call: Call) => ReturnType<Stream>;
export type Relay = (call: Call, send: Send) => ReturnType<Stream>;

interface Claims {
	bySignal: WeakMap<AbortSignal, { relay: Relay; sessionId?: string }>;
	bySession: Map<string, Relay>;
	/** The signals of requests that have been through a wrapper of ours. */
	passed: WeakSet<AbortSignal>;
}

const claims = processWide<Claims>("claims.3", () => ({
	bySignal: new WeakMap(),
	bySession: new Map(),
	passed: new WeakSet(),
}));

/** Hands the requests that carry this signal to `relay`, until the returned function is called. */
export function claimSignal(signal: AbortSignal, relay: Relay, sessionId?: string): () => void {
	const claim = { relay, sessionId };
	claims.bySignal.set(signal, claim);
	return () => {
		if (claims.bySignal.get(signal) === claim) claims.bySignal.delete(signal);
	};
}

/** The same for pi's other requests in a session, which keep its cache warm. */
export function claimSession(sessionId: string, relay: Relay): () => void {
	claims.bySession.set(sessionId, relay);
	return () => {
		if (claims.bySession.get(sessionId) === relay) claims.bySession.delete(sessionId);
	};
}

/** pi gives this key to each request of its own, with a value or without. */
const isPis = (options: SimpleStreamOptions): boolean => "maxRetryDelayMs" in options;

function relayFor(options: SimpleStreamOptions): Relay | undefined {
	const { signal, sessionId = "" } = options;
	const claim = signal && claims.bySignal.get(signal);
	if (claim && (claim.sessionId ?? sessionId) === sessionId) return claim.relay;
	return isPis(options) ? claims.bySession.get(sessionId) : undefined;
}

export function outermost(registry: Registry, id: string): Stream | undefined {
	return (registry.getRegisteredNativeProvider(id) ?? registry.getRegisteredProviderConfig(id))?.streamSimple;
}

const WRAPPER = Symbol.for("pi-resilience.wrapper.2");

export function wrapperOf(stream: unknown): Wrapper | undefined {
	return typeof stream === "function" ? Reflect.get(stream, WRAPPER) : undefined;
}

/** Stands before one provider. A call that is not ours goes on as it came, but for the account in use. */
export class Wrapper {
	readonly inner: Provider;
	/** The protocols that it has been put before. */
	readonly apis: Api[] = [];
	readonly #access: Access;
	/** Several homes share pi's registry, so nothing says whose account an unclaimed call should follow. */
	#isShared = false;

	constructor(inner: Provider, access: Access) {
		this.inner = inner;
		this.#access = access;
	}

	get liveAccount(): string | undefined {
		return this.#isShared ? undefined : this.#access.memory.liveAccounts.get(this.inner.id);
	}

	serve({ memory }: Access): void {
		this.#isShared ||= memory !== this.#access.memory;
	}

	/** `isSimple` says which of the provider's two methods a call was meant for. */
	method(isSimple: (options: SimpleStreamOptions) => boolean): Stream {
		const stream: Stream = (model, context, options = {}) => {
			const call = { model, context, options };
			const name = isSimple(options) || isPis(options) ? "streamSimple" : "stream";
			const relay = name === "streamSimple" ? relayFor(options) : undefined;
			return this.#handle(call, relay, (sent) => this.inner[name](sent.model, sent.context, sent.options));
		};
		return Object.assign(stream, { [WRAPPER]: this });
	}

	#handle(call: Call, relay: Relay | undefined, pass: Send): ReturnType<Stream> {
		const { registry, memory } = this.#access;
		const { signal } = call.options;
		if (wrapperOf(outermost(registry, this.inner.id)) !== this) memory.layered.add(this.inner.id);
		if (signal && claims.passed.has(signal)) return pass(call);
		const send: Send = (sent) => {
			// The mark needs a signal that is this request's alone, and a relay has usually made one.
			const own = sent.options.signal === signal ? undefined : sent.options.signal;
			const marked = own ?? AbortSignal.any(signal ? [signal] : []);
			claims.passed.add(marked);
			return pass({ ...sent, options: { ...sent.options, signal: marked } });
		};
		if (relay) return relay(call, send);
		// Other extensions, and subagents without us, follow the account in use.
		const { liveAccount } = this;
		if (liveAccount === undefined && memory.renewedKeys.size === 0) return pass(call);
		return lazyStream(call.model, async () => send(await onAccount(this.#access, call, liveAccount)));
	}
}
