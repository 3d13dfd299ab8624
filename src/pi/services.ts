// Puts a session's parts together. Hooks, features and commands work through the result.

import type { SessionShutdownEvent } from "@earendil-works/pi-coding-agent";
import { HealthStore } from "../core/health/store.ts";
import { FailureRate } from "../core/policy/failure-rate.ts";
import { Alerts } from "../report/alerts.ts";
import { VERSION } from "../sdk.ts";
import { HealthFile } from "../store/file.ts";
import { healthOn } from "../store/health-server.ts";
import { SharedBackend } from "../store/shared.ts";
import { Server } from "../store/valkey.ts";
import { Accounts } from "./accounts/accounts.ts";
import { Credentials } from "./accounts/credentials.ts";
import { Sender } from "./attempt/sender.ts";
import type { Feature } from "./feature.ts";
import { Features } from "./feature.ts";
import { Models } from "./models/models.ts";
import { Selection } from "./models/selection.ts";
import type { SessionParts } from "./recovery/dispatcher.ts";
import { Reader } from "./recovery/reader.ts";
import { Turn } from "./recovery/turn.ts";
import { Waiter } from "./recovery/waiter.ts";
import type { Safety } from "./safety.ts";
import type { Session } from "./session.ts";
import { QueueMirror } from "./transcript/queue-mirror.ts";

const POLL_MS = 200;

export interface Services extends SessionParts {
	queue: QueueMirror;
	server: Server | undefined;
	turn: Turn;
	/** Subscribes to an event of pi's until the session ends, or the returned function is called. */
	on: Safety["on"];
	close(reason?: SessionShutdownEvent["reason"]): Promise<void>;
}

export type FeatureClass = new (services: Services) => Feature;

export function createServices(
	session: Session,
	safety: Safety,
	featureClasses: readonly FeatureClass[],
	isStartup: boolean,
): Services {
	session.open();
	const { ctx, output, settings, home } = session;
	const warn = (problem: string): void => output.warnOnce(problem);
	const healthPath = session.statePath("health-v1.json");
	const server = settings.store.url ? new Server(settings.store.url, warn) : undefined;
	const local = healthPath ? new HealthFile(healthPath, warn) : home.memory.health;
	const backend = server ? new SharedBackend(healthOn(server), local) : new SharedBackend(local);
	const parts = createParts(session, safety, new HealthStore(backend, () => Date.now()));
	const queue = new QueueMirror(ctx);
	const turn = new Turn(parts, queue);
	const unsubscribes: (() => void)[] = [];
	const services: Services = {
		...parts,
		queue,
		server,
		turn,
		on(type, handler) {
			const unsubscribe = safety.on(type, handler);
			unsubscribes.push(unsubscribe);
			return unsubscribe;
		},
		async close(reason) {
			for (const unsubscribe of unsubscribes) unsubscribe();
			for (const feature of parts.features.all) feature.close?.(reason);
			session.close();
			turn.standDown();
			parts.waiter.shutDown();
			await turn.dispatcher.recovery.abandon();
			await Promise.all([backend.close(), parts.alerts.finish()]);
		},
	};
	for (const Type of featureClasses) parts.features.add(new Type(services));
	if (settings.enabled) parts.selection.restore(isStartup);
	if (!home.memory.hasLoggedLoad)
		session.debug(() => `loaded on pi ${VERSION}; budgets ${JSON.stringify(session.limits().maxRetries)}`);
	home.memory.hasLoggedLoad ||= settings.debug;
	return services;
}

function createParts(session: Session, safety: Safety, store: HealthStore): SessionParts {
	const features = new Features();
	const credentials = new Credentials(session.access);
	const accounts = new Accounts(session);
	const models = new Models(session, accounts, features);
	return {
		...{ session, safety, features, credentials, accounts, models },
		ports: {
			clock: { now: () => Date.now(), random: Math.random, pollMs: POLL_MS },
			store,
			failureRate: new FailureRate(),
			admissions: features.admissions,
			limits: () =>
				features.all.reduce((limits, feature) => feature.reviseLimits?.(limits) ?? limits, session.limits()),
		},
		selection: new Selection(session, models, accounts, features),
		reader: new Reader(session, credentials),
		sender: new Sender(session.access, features),
		waiter: new Waiter(session.ctx),
		alerts: new Alerts(session),
	};
}
