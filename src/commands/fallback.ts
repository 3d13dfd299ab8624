import type { Engine } from "../host/engine.ts";
import { nameOf } from "../policy/chain.ts";
import { describeHealth } from "../ui/phrases.ts";
import type { Actions } from "./register.ts";
import { offNote, reload } from "./settings.ts";

export const FALLBACK_ACTIONS: Actions<"fallback"> = {
	"": async (engine, _argument, ctx) =>
		ctx.mode === "tui" ? (await import("../ui/menu/open.ts")).openMenu(engine, ctx) : status(engine),
	status,
	list,
	on: (engine) => switchFallback(engine, true),
	off: (engine) => switchFallback(engine, false),
	back,
	reload,
};

function chainLines({ roster, route }: Engine): string[] {
	const entries = roster.configuredChain(route.primary);
	if (entries.length === 0)
		return ["Chain: empty. Set one with /fallback in the TUI, or `fallback.chain` in resilience.json."];
	const lines = roster.assess(entries, route.primary).map((candidate, index) => {
		const written = entries[index] === candidate.model ? "" : ` (${entries[index]})`;
		return `  #${index + 1} ${candidate.model}${written}: ${describeHealth(candidate, Date.now())}`;
	});
	return ["Chain:", ...lines];
}

function status(engine: Engine): string {
	const { session, route, roster } = engine;
	const [primary] = roster.candidates(route.primary);
	return [
		...offNote(engine),
		`Fallback is ${session.fallbackEnabled ? "on" : "off"}${roster.isRouted ? ", but a virtual model does its own routing" : ""}.`,
		`Primary: ${route.primary && primary ? `${route.primary}: ${describeHealth(primary, Date.now())}` : "none"}`,
		`Active: ${session.modelName || "none"}`,
		...chainLines(engine),
	].join("\n");
}

function list(engine: Engine): string {
	const models = engine.session.ctx.modelRegistry.getAvailable().map((model) => `  ${nameOf(model)}`);
	return [...chainLines(engine), "Available models:", ...models].join("\n");
}

function switchFallback(engine: Engine, enabled: boolean): string {
	engine.session.fallbackEnabled = enabled;
	return [`Fallback is ${enabled ? "on" : "off"} for this session.`, ...offNote(engine)].join("\n");
}

async function back(engine: Engine): Promise<string> {
	const { route, session } = engine;
	const from = session.modelName;
	const { primary } = route;
	if (!(await route.switchTo(primary)))
		throw new Error(`pi cannot switch to ${primary}: it is unknown or has no credentials.`);
	engine.startAfresh();
	return from === primary
		? `Already on the primary, ${primary}. Any cooldown is cleared.`
		: `Back on ${primary} from ${from}.`;
}
