import { gatherEvidence } from "../core/failure/evidence.ts";
import { excerptOf } from "../core/failure/redact.ts";
import { Recovery } from "../core/recovery.ts";
import { JobsFeature } from "../features/jobs/feature.ts";
import { neededDiagnosis } from "../features/repair/diagnosis/need.ts";
import { RepairFeature } from "../features/repair/feature.ts";
import { repairsFor } from "../features/repair/repairs.ts";
import { planHandOver } from "../pi/recovery/hand-over.ts";
import type { Services } from "../pi/services.ts";
import { describeStep, duration, plural } from "../report/phrases.ts";
import { report } from "./report.ts";
import { offNote, reload, switchRetry } from "./settings.ts";
import { statsTable } from "./stats.ts";
import { status } from "./status.ts";
import type { Actions } from "./subcommands.ts";

const DIAGNOSIS_NOTE = "If it comes again and no fallback is ready, short test requests look for the cause.";
const REFUSED_KEY_NOTE =
	"Gateways send this in outages too. So if the key has worked in this session and no fallback is ready, up to 6 requests go out over 14s before the step below. --keep-trying adds one a minute for 10 minutes.";

export const RETRY_ACTIONS: Actions<"retry"> = {
	"": status,
	status,
	on: (services) => switchRetry(services, true),
	off: (services) => switchRetry(services, false),
	reload,
	test,
	now: (services, _argument, ctx) =>
		services.waiter.skip() ? undefined : services.features.find(JobsFeature).resume(ctx, false),
	wait: (services, _argument, ctx) =>
		services.waiter.status
			? `Already waiting: ${services.waiter.status}`
			: services.features.find(JobsFeature).resume(ctx, true),
	retest,
	stats: ({ session }) => statsTable(session.ctx.sessionManager.getEntries()),
	report,
};

async function retest({ session, features, ports }: Services): Promise<string> {
	const { proven } = features.find(RepairFeature);
	await ports.store.snapshot();
	const all = proven.all();
	await proven.end(all);
	session.pi.appendEntry("resilience.retest", { version: 1 });
	return `Dropped ${plural(all.length, "repair")}. Any that is still needed will be made again.`;
}

async function test(services: Services, errorMessage: string): Promise<string> {
	if (!errorMessage) throw new Error("Usage: /retry test <the text of an error>");
	const { session, reader, turn } = services;
	const { target, ports } = turn.dispatcher;
	const nowMs = Date.now();
	const errorReport = { errorMessage, provider: target.provider };
	const failure = reader.classify(errorReport, nowMs);
	const incident = { target, failure, error: excerptOf(errorMessage, []), sentAtMs: nowMs, endedAtMs: nowMs };
	const piRetry = session.driver === "extension" ? undefined : planHandOver(session, incident, 0).retry;
	const mayCompact = session.hostSettings().compaction?.enabled !== false;
	const { step } = await new Recovery({ ...ports, clock: { ...ports.clock, random: () => 0.5 } }).weigh({
		...incident,
		mayCompact,
	});
	const rejection = {
		...gatherEvidence(errorReport, nowMs),
		...target,
		history: [],
		payload: {},
		size: { counted: 0, uncounted: 0 },
	};
	const repairs = session.settings.repair.enabled ? repairsFor(rejection, failure).map(({ name }) => name) : [];
	const circumstances = { hasAnswered: true, endsInResults: false, largestTokens: () => 0 };
	const isLookedInto =
		session.settings.repair.enabled &&
		turn.dispatcher.mayProbe() &&
		neededDiagnosis(failure, circumstances) === "whole";
	return [
		`${failure.class} by rule ${failure.rule}: ${failure.reason}.`,
		...(failure.waitMs ? [`Stated wait: ${duration(failure.waitMs)}.`] : []),
		...(repairs.length > 0 ? [`Repair, if the request bears it out: ${repairs.join(", or ")}.`] : []),
		...(isLookedInto ? [failure.trait === "key_rejected" ? REFUSED_KEY_NOTE : DIAGNOSIS_NOTE] : []),
		...offNote(services),
		`Next: ${piRetry ? `left to pi's retry, up to ${piRetry.of} times.` : describeStep(step, nowMs)}`,
	].join("\n");
}
