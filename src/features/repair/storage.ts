// The session's proven repairs are entries of its transcript, whose messages stay as they were.

import type { SessionBeforeCompactEvent, SessionEntry } from "@earendil-works/pi-coding-agent";
import { fingerprint } from "../../core/failure/redact.ts";
import type { HealthStore } from "../../core/health/store.ts";
import { nameOf, type Target } from "../../core/target.ts";
import type { ContextWindow } from "../../core/window.ts";
import type { Credentials } from "../../pi/accounts/credentials.ts";
import type { Catalog } from "../../pi/models/catalog.ts";
import type { Session } from "../../pi/session.ts";
import { dataOf, sinceRetest } from "../../report/entries.ts";
import { BLOCKED_TEXT } from "./kinds/blocked.ts";
import { SMALLER_WINDOW } from "./kinds/window.ts";
import { type ProvenRepair, ttlMs } from "./proven-repair.ts";
import { ProvenRepairs } from "./proven-repairs.ts";
import { editedHistory } from "./repairs.ts";

type Preparation = Pick<SessionBeforeCompactEvent["preparation"], "messagesToSummarize" | "turnPrefixMessages">;

export function openProvenRepairs(
	{ ctx, pi }: Session,
	store: HealthStore,
	catalog: Catalog,
	credentials: Credentials,
): ProvenRepairs {
	function endpointOf(target: Target): [string, string] {
		const { baseUrl, api, contextWindow, maxTokens } = catalog.find(nameOf(target)) ?? {};
		return [fingerprint(`${baseUrl} ${api}`), fingerprint(`${contextWindow} ${maxTokens}`)];
	}
	function save(proven: ProvenRepair): void {
		const { repair, edit, scope, ...lifetime } = proven;
		if (repair !== SMALLER_WINDOW.name) pi.appendEntry("resilience.repair", { version: 1, ...proven });
		else pi.appendEntry("resilience.limit", { version: 1, model: scope, ...(edit as ContextWindow), ...lifetime });
	}
	function schemasOf(names: readonly string[]): string {
		const tools = pi.getAllTools();
		return fingerprint(JSON.stringify(names.map((wanted) => tools.find(({ name }) => name === wanted)?.parameters)));
	}
	return new ProvenRepairs(
		{
			store,
			now: Date.now,
			endpointOf,
			schemasOf,
			credentialOf: (target) => credentials.latestIdentityOf(target),
			save,
		},
		sinceRetest(ctx.sessionManager.getEntries()).flatMap(repairIn),
	);
}

/** An entry from before repairs expired opens as one that began at its timestamp. */
function repairIn(entry: SessionEntry): ProvenRepair[] {
	const limit = dataOf(entry, "resilience.limit");
	const edit = limit && { tokens: limit.tokens, scale: limit.scale, isStated: limit.isStated };
	const stored = limit
		? { ...limit, repair: SMALLER_WINDOW.name, scope: limit.model, edit }
		: dataOf(entry, "resilience.repair");
	if (!stored) return [];
	const { repair, scope, endpoint, sign, strikes = 1, sinceMs = Date.parse(entry.timestamp) } = stored;
	const endMs = stored.strikes === undefined ? sinceMs + ttlMs(stored, 1) : stored.untilMs;
	return [
		{
			repair,
			edit: stored.edit,
			scope,
			endpoint,
			sign,
			credential: "credential" in stored ? stored.credential : undefined,
			schemas: "schemas" in stored ? stored.schemas : undefined,
			strikes,
			sinceMs,
			untilMs: Number.isFinite(endMs) ? endMs : undefined,
		},
	];
}

/** pi writes a summary's request from the originals, which would be blocked again. */
export function withholdFrom(preparation: Preparation, repairs: ProvenRepairs): void {
	const blocked = repairs
		.all()
		.filter(({ repair, untilMs }) => repair === BLOCKED_TEXT.name && !(Number(untilMs) <= Date.now()));
	for (const part of ["messagesToSummarize", "turnPrefixMessages"] as const) {
		preparation[part] = editedHistory(blocked, preparation[part]) as Preparation[typeof part];
	}
}
