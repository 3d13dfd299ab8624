// Puts together the parts that deal with failures. Commands work through the result.
import type { SessionBeforeCompactEvent, SessionBeforeTreeEvent } from "@earendil-works/pi-coding-agent";
import { classify } from "../core/failure/classify.ts";
import { excerptOf } from "../core/failure/redact.ts";
import { HealthStore } from "../core/health/store.ts";
import { rejectionOf, repairsFor } from "../core/repair/repairs.ts";
import { targetOf } from "../core/target.ts";
import { Alerts } from "../report/alerts.ts";
import { VERSION } from "../sdk.ts";
import { HealthFile } from "../store/file.ts";
import { type Medium, SharedBackend } from "../store/shared.ts";
import { Accounts } from "./accounts/accounts.ts";
import { Credentials } from "./accounts/credentials.ts";
import { Models } from "./models/models.ts";
import { Selection } from "./models/selection.ts";
import { processState } from "./process-state.ts";
import type { Shared } from "./recovery/driver.ts";
import { relaySummaries } from "./recovery/summary.ts";
import { Turn } from "./recovery/turn.ts";
import { Waiter } from "./recovery/waiter.ts";
import { SessionWorld } from "./recovery/world.ts";
import type { Session } from "./session.ts";
import { Cures } from "./transcript/cures.ts";
import { carryFileLists } from "./transcript/file-lists.ts";
import { piReading } from "./transcript/replacements.ts";

export interface Services extends Shared {
	selection: Selection;
	turn: Turn;
	beforeSummary(event: SessionBeforeCompactEvent | SessionBeforeTreeEvent): undefined;
	close(): Promise<void>;
}

export async function createEngine(session: Session): Promise<Services> {
	const { ctx, output, settings, subagentName } = session;
	const warn = (problem: string): void => output.warnOnce(problem);
	const child =
		subagentName === undefined ? undefined : await (await import("../agents/family.ts")).childRules(session);
	const backend = new SharedBackend(
		...(await serverAt(settings.store.url, warn)),
		new HealthFile(session.healthPath, warn),
	);
	const credentials = new Credentials(ctx);
	const accounts = new Accounts(session);
	const models = new Models(session, accounts, child);
	const world = new SessionWorld(session, new HealthStore(backend, () => Date.now()), credentials);
	const [cures, waiter, alerts] = [new Cures(session), new Waiter(ctx), new Alerts(session)];
	const shared = { session, world, models, accounts, credentials, cures, waiter, alerts };
	const selection = new Selection(session, models);
	const turn = new Turn(shared, selection);
	if (!processState.loggedLoad)
		session.debug(() => `loaded on pi ${VERSION}; budgets ${JSON.stringify(world.limits().maxRetries)}`);
	processState.loggedLoad ||= settings.debug;
	return {
		...shared,
		selection,
		turn,
		beforeSummary(event) {
			if (event.type === "session_before_compact") carryFileLists(event);
			relaySummaries(shared, () => selection.primary, event.signal);
		},
		async close() {
			waiter.shutDown();
			await turn.request.attempts.close();
			await Promise.all([backend.close(), alerts.finish()]);
		},
	};
}

/** Goes through what is slow at first, with no effect. V8 compiles a pattern on its first use, and again on its second. */
export async function rehearse(): Promise<void> {
	await import("../locked-file.ts");
	for (const error of ["400 Hm.", "400 Well."]) {
		const report = { errorMessage: excerptOf(error, ["a rehearsal"]) };
		const request = { target: targetOf(""), history: [], payload: {} };
		repairsFor(rejectionOf(report, request), classify(report, 0, piReading));
	}
}

async function serverAt(url: string, warn: (problem: string) => void): Promise<Medium[]> {
	if (!url) return [];
	try {
		return [await (await import("../store/valkey.ts")).healthServerAt(url, warn)];
	} catch (error) {
		warn(`The shared store cannot be used: ${(error as Error).message}. The local one is used instead.`);
		return [];
	}
}
