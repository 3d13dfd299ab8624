import type {
	ExtensionAPI,
	ExtensionContext,
	ExtensionEvent,
	SessionShutdownEvent,
} from "@earendil-works/pi-coding-agent";
import { oneLine, toStderr } from "../report/output.ts";
import { registerSessionResourceCleanup } from "../sdk.ts";
import type { EventOf, Safety } from "./safety.ts";
import type { Services } from "./services.ts";

type OpenServices = (ctx: ExtensionContext, isStartup: boolean) => Services;

/** Opens and closes a session's services, and keeps a fault of ours from ending the user's run. */
export class FaultGuard implements Safety {
	readonly #pi: ExtensionAPI;
	readonly #open: OpenServices;
	#services: Services | undefined;
	#stopWatching: (() => void) | undefined;
	#faulted = false;

	constructor(pi: ExtensionAPI, open: OpenServices) {
		this.#pi = pi;
		this.#open = open;
		pi.on("session_shutdown", ({ reason }) => this.#close(reason));
	}

	/** The services, if they are open already. */
	get current(): Services | undefined {
		return this.#services;
	}

	/** An SDK program that binds no extensions sends no `session_start`, so any event may be the first. */
	services(ctx: ExtensionContext, isStartup = false): Services {
		if (this.#services) return this.#services;
		this.#services = this.#open(ctx, isStartup);
		const { session } = this.#services;
		// `session.dispose()` sends no event, and runs only these. Another session may have the same id.
		this.#stopWatching = registerSessionResourceCleanup((id) => {
			if (id !== session.id || !isStale(ctx)) return;
			session.home.memory.fallbackSwitches.delete(id);
			this.#faulted = true;
			this.#close().catch(() => {});
		});
		return this.#services;
	}

	/** Runs the handler while we are switched on and sound. A recovery that is under way is finished regardless. */
	on<Type extends ExtensionEvent["type"]>(
		type: Type,
		handler: (event: EventOf<Type>, services: Services) => unknown,
	): () => void {
		const guarded = async (event: EventOf<Type>, ctx: ExtensionContext): Promise<unknown> => {
			if (this.#faulted) return undefined;
			try {
				const services = this.services(ctx, "reason" in event && event.reason === "startup");
				if (services.session.settings.enabled || services.turn.isUnderWay) return await handler(event, services);
				services.turn.standDown();
			} catch (error) {
				this.fault(error, ctx);
			}
			return undefined;
		};
		return this.#pi.on(type as "turn_start", guarded as never);
	}

	fault(error: unknown, ctx: ExtensionContext): void {
		if (this.#faulted) return;
		this.#faulted = true;
		this.#services?.turn.standDown();
		const text = `pi-resilience hit a fault of its own and stands aside until /reload: ${oneLine(String(error))}`;
		if (ctx.hasUI) ctx.ui.notify(text, "error");
		else if (this.#services?.session.home.isOwn !== false) toStderr(`${text}\n`);
		else this.#services.session.note(text);
	}

	async #close(reason?: SessionShutdownEvent["reason"]): Promise<void> {
		this.#stopWatching?.();
		await this.#services?.close(reason);
		this.#services = undefined;
	}
}

/** pi shows this only by throwing. */
function isStale(ctx: ExtensionContext): boolean {
	try {
		return ctx.cwd === undefined;
	} catch {
		return true;
	}
}
