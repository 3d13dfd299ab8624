// Puts a session's parts together. Hooks and commands work through the result.

import { childRules } from "../agents/family.ts";
import { HealthStore } from "../core/health/store.ts";
import { Alerts } from "../report/alerts.ts";
import { VERSION } from "../sdk.ts";
import { HealthFile } from "../store/file.ts";
import { healthOn } from "../store/health-server.ts";
import { LedgerStore } from "../store/ledger.ts";
import { SharedBackend } from "../store/shared.ts";
import { Server } from "../store/valkey.ts";
import { Accounts } from "./accounts/accounts.ts";
import { Credentials } from "./accounts/credentials.ts";
import { Models } from "./models/models.ts";
import { Selection } from "./models/selection.ts";
import { Spending } from "./models/spending.ts";
import type { Shared } from "./recovery/driver.ts";
import { claimSummaries } from "./recovery/summary.ts";
import { Turn } from "./recovery/turn.ts";
import { Waiter } from "./recovery/waiter.ts";
import { SessionWorld } from "./recovery/world.ts";
import type { Safety } from "./safety.ts";
import type { Session } from "./session.ts";
import { ShellCommands } from "./shell-commands.ts";
import { Cures } from "./transcript/cures.ts";
import { QueueMirror } from "./transcript/queue-mirror.ts";

export interface Services extends Shared {
	selection: Selection;
	queue: QueueMirror;
	server: Server | undefined;
	turn: Turn;
	shells: ShellCommands;
	claimSummaries(signal: AbortSignal): void;
	close(): Promise<void>;
}

export function createServices(session: Session, safety: Safety, isStartup: boolean): Services {
	session.open();
	const { ctx, output, settings, subagentName } = session;
	const warn = (problem: string): void => output.warnOnce(problem);
	const { memory } = session.home;
	const healthPath = session.statePath("health-v1.json");
	const local = healthPath ? new HealthFile(healthPath, warn) : memory.health;
	const server = settings.store.url ? new Server(settings.store.url, warn) : undefined;
	const backend = new SharedBackend(...(server ? [healthOn(server)] : []), local);
	const [cures, waiter, alerts] = [new Cures(session), new Waiter(ctx), new Alerts(session)];
	const spending = new Spending(
		session,
		new LedgerStore(session.statePath("spend-v1.json") ?? memory.ledger, server),
		alerts,
	);
	const credentials = new Credentials(session.access);
	const accounts = new Accounts(session);
	const models = new Models(session, accounts, spending, subagentName === undefined ? undefined : childRules(session));
	const world = new SessionWorld(session, new HealthStore(backend, () => Date.now()), credentials, spending);
	const shared = { session, safety, world, models, accounts, credentials, cures, waiter, alerts };
	const selection = new Selection(session, models);
	if (settings.enabled) selection.restore(isStartup);
	const queue = new QueueMirror(ctx);
	const turn = new Turn(shared, selection, queue);
	const shells = new ShellCommands(session, alerts);
	if (!memory.hasLoggedLoad)
		session.debug(() => `loaded on pi ${VERSION}; budgets ${JSON.stringify(world.limits().maxRetries)}`);
	memory.hasLoggedLoad ||= settings.debug;
	return {
		...shared,
		selection,
		queue,
		server,
		turn,
		shells,
		claimSummaries: (signal) => claimSummaries(shared, () => selection.primary, signal),
		async close() {
			waiter.shutDown();
			shells.close();
			turn.standDown();
			await turn.driver.attempts.close();
			await Promise.all([backend.close(), alerts.finish()]);
		},
	};
}
