// Puts a session's parts together. Hooks and commands work through the result.
import { HealthStore } from "../core/health/store.ts";
import { Owner } from "../features/jobs/owner.ts";
import { RunRecord } from "../features/jobs/run-record.ts";
import { ShellCommands } from "../features/jobs/shell-commands.ts";
import { openProvenRepairs } from "../features/repair/storage.ts";
import { LedgerStore } from "../features/spending/ledger-store.ts";
import { Spending } from "../features/spending/spending.ts";
import { Alerts } from "../report/alerts.ts";
import { VERSION } from "../sdk.ts";
import { HealthFile } from "../store/file.ts";
import { healthOn } from "../store/health-server.ts";
import { SharedBackend } from "../store/shared.ts";
import { Server } from "../store/valkey.ts";
import { Accounts } from "./accounts/accounts.ts";
import { Credentials } from "./accounts/credentials.ts";
import { Sender } from "./attempt/sender.ts";
import { Catalog } from "./models/catalog.ts";
import { Models } from "./models/models.ts";
import { Selection } from "./models/selection.ts";
import { Windows } from "./models/windows.ts";
import type { SessionParts } from "./recovery/dispatcher.ts";
import { Turn } from "./recovery/turn.ts";
import { Waiter } from "./recovery/waiter.ts";
import { SessionWorld } from "./recovery/world.ts";
import type { Safety } from "./safety.ts";
import type { Session } from "./session.ts";
import { QueueMirror } from "./transcript/queue-mirror.ts";

export interface Services extends SessionParts {
	queue: QueueMirror;
	server: Server | undefined;
	turn: Turn;
	shells: ShellCommands;
	close(): Promise<void>;
}

export function createServices(session: Session, safety: Safety, isStartup: boolean): Services {
	session.open();
	const { ctx, output, settings } = session;
	const { memory } = session.home;
	const warn = (problem: string): void => output.warnOnce(problem);
	const healthPath = session.statePath("health-v1.json");
	const server = settings.store.url ? new Server(settings.store.url, warn) : undefined;
	const backend = new SharedBackend(
		...(server ? [healthOn(server)] : []),
		healthPath ? new HealthFile(healthPath, warn) : memory.health,
	);
	const store = new HealthStore(backend, () => Date.now());
	const [catalog, waiter, alerts] = [new Catalog(ctx), new Waiter(ctx), new Alerts(session)];
	const ledger = new LedgerStore(session.statePath("spend-v1.json") ?? memory.ledger, server);
	const spending = new Spending(session, ledger, alerts, store);
	const [credentials, accounts] = [new Credentials(session.access), new Accounts(session)];
	const cures = openProvenRepairs(session, store, catalog, credentials);
	const models = new Models(session, accounts, { catalog, spending, windows: new Windows(session, cures) });
	const world = new SessionWorld(session, store, credentials, spending);
	const selection = new Selection(session, models, accounts);
	if (settings.enabled) selection.restore(isStartup);
	const sender = new Sender(session, catalog, spending);
	const [owner, record] = [new Owner(session), new RunRecord(session, alerts)];
	const parts = {
		session,
		safety,
		world,
		models,
		selection,
		accounts,
		credentials,
		cures,
		sender,
		waiter,
		alerts,
		owner,
		record,
	};
	const queue = new QueueMirror(ctx);
	const turn = new Turn(parts, queue);
	const shells = new ShellCommands(session, alerts);
	if (!memory.hasLoggedLoad)
		session.debug(() => `loaded on pi ${VERSION}; budgets ${JSON.stringify(world.limits().maxRetries)}`);
	memory.hasLoggedLoad ||= settings.debug;
	return {
		...parts,
		queue,
		server,
		turn,
		shells,
		async close() {
			owner.release();
			shells.close();
			turn.standDown();
			waiter.shutDown();
			await turn.driver.attempts.close();
			await Promise.all([backend.close(), alerts.finish()]);
		},
	};
}
