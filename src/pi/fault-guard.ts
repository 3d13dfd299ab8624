import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Flags, splitList } from "../config/config.ts";
import { bearsOnRequests } from "../report/entries.ts";
import { oneLine, toStderr } from "../report/output.ts";
import type { Services } from "./services.ts";
import { type Guard, HOST_CAN_RECOVER, Session } from "./session.ts";

export function registerFlags(pi: ExtensionAPI): void {
	pi.registerFlag("fallback", {
		type: "string",
		description: "Models to fall back to in this run, separated by commas",
	});
	pi.registerFlag("keep-trying", { type: "string", description: "How long to keep trying a request, such as 8h" });
	pi.registerFlag("no-resilience", { type: "boolean", description: "Turn pi-resilience off for this run" });
	pi.registerFlag("resilience-debug", { type: "boolean", description: "Log pi-resilience's decisions" });
}

function readFlags(pi: ExtensionAPI): Flags {
	const [fallback, keepTrying] = [pi.getFlag("fallback"), pi.getFlag("keep-trying")];
	return {
		fallback: typeof fallback === "string" ? splitList(fallback) : undefined,
		keepTrying: typeof keepTrying === "string" ? keepTrying : undefined,
		disabled: pi.getFlag("no-resilience") === true,
		debug: pi.getFlag("resilience-debug") === true,
	};
}

/** Opens the session on first use and the engine on demand, and keeps a fault of ours from ending the user's run. */
export class FaultGuard {
	readonly #pi: ExtensionAPI;
	#opening: Promise<Session> | undefined;
	#session: Session | undefined;
	#loading: Promise<Services> | undefined;
	#faulted = false;
	/** Present once it has been loaded. */
	services: Services | undefined;

	constructor(pi: ExtensionAPI) {
		this.#pi = pi;
	}

	/** The session, if it is open already. */
	get current(): Session | undefined {
		return this.#session;
	}

	/** An SDK program that binds no extensions sends no `session_start`, so any event may be the first. */
	session(ctx: ExtensionContext, isStartup = false): Promise<Session> {
		this.#opening ??= this.#open(ctx, isStartup);
		return this.#opening;
	}

	loadEngine(session: Session): Promise<Services> {
		this.#loading ??= import("./services.ts").then(async ({ createEngine }) => {
			this.services = await createEngine(session);
			return this.services;
		});
		return this.#loading;
	}

	/** The services, if the next request may have to wait, go elsewhere or be changed. */
	async engineIfNeeded(session: Session): Promise<Services | undefined> {
		return this.services ?? (session.needsEngine() ? this.loadEngine(session) : undefined);
	}

	async close(): Promise<void> {
		await this.#opening?.catch(() => undefined);
		this.#session?.endAttempt();
		await (await this.#loading?.catch(() => undefined))?.close();
		[this.#opening, this.#session, this.#loading, this.services] = [undefined, undefined, undefined, undefined];
	}

	/** Runs the handler while we are switched on and sound. A recovery that is under way is finished regardless. */
	readonly guard: Guard = (handler) => async (event, ctx) => {
		if (this.#faulted) return undefined;
		try {
			// Every chunk of a stream comes through here, so nothing is awaited without need.
			const session = this.#session ?? (await this.session(ctx));
			if (session.settings.enabled || this.services?.turn.isUnderWay) {
				const result = handler(event, session);
				return result instanceof Promise ? await result : result;
			}
			this.#standDown();
		} catch (error) {
			this.fault(error, ctx);
		}
		return undefined;
	};

	fault(error: unknown, ctx: ExtensionContext): void {
		if (this.#faulted) return;
		this.#faulted = true;
		this.#standDown();
		const text = `pi-resilience hit a fault of its own and stands aside until /reload: ${oneLine(String(error))}`;
		if (ctx.hasUI) ctx.ui.notify(text, "error");
		else toStderr(`${text}\n`);
	}

	#standDown(): void {
		this.#session?.endAttempt();
		this.services?.turn.request.attempts.gate.giveBack();
	}

	async #open(ctx: ExtensionContext, isStartup: boolean): Promise<Session> {
		const session = new Session(this.#pi, ctx, readFlags(this.#pi), this);
		await session.open();
		const { enabled, debug, accounts, store } = session.settings;
		const isResumed = enabled && HOST_CAN_RECOVER && ctx.sessionManager.getBranch().some(bearsOnRequests);
		if (isResumed || (enabled && (debug || store.url || Object.keys(accounts).length > 0))) {
			(await this.loadEngine(session)).selection.restore(isStartup);
		}
		this.#session = session;
		return session;
	}
}
