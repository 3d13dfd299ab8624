import { fullName, globPattern } from "../core/chain.ts";
import { SpendingFeature } from "../features/spending/feature.ts";
import type { Services } from "../pi/services.ts";
import { chainHealth } from "../ui/health.ts";
import { openMenu } from "../ui/menu/open.ts";
import { addLogin } from "./account.ts";
import { add, remove } from "./chain.ts";
import { check } from "./check.ts";
import { next } from "./next.ts";
import { offNote, reload } from "./settings.ts";
import type { Actions } from "./subcommands.ts";

const MAX_LISTED = 40;

export const FALLBACK_ACTIONS: Actions<"fallback"> = {
	"": (services, _argument, ctx) => (ctx.mode === "tui" ? openMenu(services, ctx) : status(services)),
	status,
	list,
	add,
	remove,
	account: addLogin,
	check,
	next,
	on: (services) => switchFallback(services, true),
	off: (services) => switchFallback(services, false),
	back,
	reload,
};

/** The primary's line, and the chain's. */
async function healthLines(services: Services): Promise<[primary: string, chain: string[]]> {
	const { primary } = services.selection;
	const entries = services.models.configuredChain(primary);
	const [own, ...rows] = (await chainHealth(services))(primary, entries).map(({ name, entry, state, accounts }) =>
		[`${name}${entry === name ? "" : ` (${entry})`}: ${state}`, ...accounts].join("\n     "),
	);
	const chain =
		entries.length > 0
			? ["Chain:", ...rows.map((row, index) => `  #${index + 1} ${row}`)]
			: ["Chain: empty. Set one with /fallback add."];
	return [primary && own ? own : "none", chain];
}

async function status(services: Services): Promise<string> {
	const { session, features } = services;
	const [primary, chain] = await healthLines(services);
	return [
		...offNote(services),
		`Fallback is ${session.fallbackEnabled ? "on" : "off"}${session.fallbackEnabled && session.whyLeftToPi ? ", once pi's own retries are spent" : ""}.`,
		`Primary: ${primary}`,
		`Active: ${session.modelName || "none"}`,
		...chain,
		...features.find(SpendingFeature).spending.lines,
	].join("\n");
}

async function list(services: Services, filter: string): Promise<string> {
	const patterns = filter.split(/\s+/).map((word) => globPattern(`*${word}*`));
	const names = services.session.ctx.modelRegistry
		.getAvailable()
		.map(fullName)
		.filter((name) => patterns.every((pattern) => pattern.test(name)));
	const shown = filter ? names : names.slice(0, MAX_LISTED);
	const more =
		names.length > shown.length
			? [`  and ${names.length - shown.length} more; /fallback list <filter> narrows them`]
			: [];
	const available =
		names.length > 0
			? ["Available models:", ...shown.map((name) => `  ${name}`), ...more]
			: ["No available model matches."];
	return [...(await healthLines(services))[1], ...available].join("\n");
}

function switchFallback(services: Services, enabled: boolean): string {
	const { session, selection } = services;
	session.fallbackEnabled = enabled;
	const note = !enabled && selection.isOnFallback ? ` The next request goes to ${selection.primary}.` : "";
	return [`Fallback is ${enabled ? "on" : "off"} for this session.${note}`, ...offNote(services)].join("\n");
}

async function back({ selection, session, turn, accounts }: Services): Promise<string> {
	const from = session.modelName;
	const { primary } = selection;
	if (!(await selection.switchTo(accounts.targetFor(primary), { reason: "you went back" })))
		throw new Error(`pi cannot switch to ${primary}: it is unknown or has no credentials.`);
	await turn.startAfresh();
	return from === primary
		? `Already on the primary, ${primary}. Any cooldown is cleared.`
		: `Back on ${primary} from ${from}.`;
}
