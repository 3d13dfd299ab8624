import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Flags } from "../config/config.ts";
import { oneLine } from "../ui/output.ts";
import { Session } from "./session.ts";

export type Handler<Event, Result> = (event: Event, session: Session) => Result | Promise<Result>;
export type Guarded<Event, Result> = (event: Event, ctx: ExtensionContext) => Promise<Result | undefined>;

export function registerFlags(pi: ExtensionAPI): void {
	pi.registerFlag("fallback", {
		type: "string",
		description: "Models to fall back to in this run, separated by commas",
	});
	pi.registerFlag("no-resilience", { type: "boolean", description: "Turn pi-resilience off for this run" });
	pi.registerFlag("resilience-debug", { type: "boolean", description: "Log pi-resilience's decisions" });
}

function readFlags(pi: ExtensionAPI): Flags {
	const fallback = pi.getFlag("fallback");
	return {
		fallback: typeof fallback === "string" ? splitList(fallback) : undefined,
		disabled: pi.getFlag("no-resilience") === true,
		debug: pi.getFlag("resilience-debug") === true,
	};
}

export function splitList(text: string): string[] {
	return text
		.split(",")
		.map((item) => item.trim())
		.filter(Boolean);
}

/** Opens the session on first use, and keeps a fault of ours from ending the user's run. */
export class Lifecycle {
	readonly #pi: ExtensionAPI;
	#opening: Promise<Session> | undefined;
	#faulted = false;

	constructor(pi: ExtensionAPI) {
		this.#pi = pi;
	}

	/** An SDK program that binds no extensions sends no `session_start`, so any event may be the first. */
	session(ctx: ExtensionContext, isStartup = false): Promise<Session> {
		this.#opening ??= new Session(this.#pi, ctx, this, readFlags(this.#pi)).open(isStartup);
		return this.#opening;
	}

	async close(): Promise<void> {
		const opening = this.#opening;
		this.#opening = undefined;
		await opening?.then(
			(session) => session.close(),
			() => undefined,
		);
	}

	/** Runs the handler while we are switched on and sound. */
	guard<Event, Result>(handler: Handler<Event, Result>): Guarded<Event, Result> {
		return async (event, ctx) => {
			if (this.#faulted) return undefined;
			try {
				const session = await this.session(ctx);
				return session.isActive ? await handler(event, session) : undefined;
			} catch (error) {
				this.fault(error, ctx);
				return undefined;
			}
		};
	}

	fault(error: unknown, ctx: ExtensionContext): void {
		if (this.#faulted) return;
		this.#faulted = true;
		const text = `pi-resilience hit a fault of its own and stands aside until /reload: ${oneLine(String(error))}`;
		this.#opening?.then(
			(session) => session.stall.disarm(),
			() => undefined,
		);
		if (ctx.hasUI) ctx.ui.notify(text, "error");
		else process.stderr.write(`${text}\n`);
	}
}
