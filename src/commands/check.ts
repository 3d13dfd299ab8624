// `/fallback check`: will tonight's run survive?

import { access, constants, mkdir } from "node:fs/promises";
import { type Candidate, labelOf } from "../core/policy/candidates.ts";
import { nameOf } from "../core/target.ts";
import { localServerOf, localWindow } from "../features/size/local-window.ts";
import { standsAtWindow } from "../features/size/silent-cut.ts";
import { SpendingFeature } from "../features/spending/feature.ts";
import { LEDGER_KEY } from "../features/spending/ledger-store.ts";
import type { Ended } from "../pi/attempt/attempt.ts";
import type { PiModel } from "../pi/attempt/wrapper.ts";
import { exitWith } from "../pi/exit-status.ts";
import type { Services } from "../pi/services.ts";
import { messageIn } from "../report/giving-up.ts";
import { oneLine, plain } from "../report/output.ts";
import { CAUSES, duration, plural } from "../report/phrases.ts";
import { HEALTH_KEY } from "../store/health-server.ts";
import { offNote } from "./settings.ts";
import { quotaWait } from "./status.ts";
import { printed } from "./stdout.ts";
import { trialRun } from "./trial-run.ts";

const TIMEOUT_MS = 60_000;
const MARKS = { sound: "✓", broken: "✗", remark: "·" };

type Finding = [state: keyof typeof MARKS, line: string];

export async function check(services: Services): Promise<string | undefined> {
	const settings = checkSettings(services);
	await Promise.all([services.features.find(SpendingFeature).spending.refresh(), services.ports.store.snapshot()]);
	const [models, store, alert] = await Promise.all([checkModels(services), checkStore(services), checkAlert(services)]);
	const findings = [...settings, ...models, ...store, ...checkSpending(services), alert, patience(services)];
	const problems = findings.filter(([state]) => state === "broken").length;
	const answering = models.filter(([state]) => state === "sound").length;
	if (problems > 0 || answering === 0) exitWith(services.session, 1);
	const lines = findings.map(([state, line]) => `${MARKS[state]} ${oneLine(line)}`);
	return printed(services.session, plain([...lines, verdict(problems, answering, models.length)].join("\n")));
}

function verdict(problems: number, answering: number, asked: number): string {
	if (answering === 0) return "Not ready: no model can answer.";
	if (problems > 0) return `At risk: ${plural(problems, "problem")}, and ${answering} of ${asked} can answer.`;
	return asked === 1 ? "Ready, but with no fallback. /fallback add sets one." : `Ready: all ${asked} can answer.`;
}

function checkSettings(services: Services): Finding[] {
	const { session, models, selection } = services;
	const problems = [...session.config.load(), ...models.misnamed(), ...offNote(services)];
	if (
		session.settings.enabled &&
		models.chain(selection.primary).length < models.configuredChain(selection.primary).length
	)
		problems.push(`The chain will not be used: fallback is off.`);
	return problems.length > 0 ? problems.map((problem) => ["broken", problem]) : [["sound", "Settings"]];
}

async function checkModels(services: Services): Promise<Finding[]> {
	const { models, selection } = services;
	const candidates = models.candidates(selection.primary, models.configuredChain(selection.primary));
	const findings: Finding[] = [];
	// Providers are asked side by side, and each one's models in turn, so that the check causes no throttle.
	const byProvider = Map.groupBy(candidates, ({ target }) => target.provider);
	await Promise.all(
		Array.from(byProvider.values(), async (own) => {
			for (const candidate of own) {
				const [state, line] = await ask(services, candidate);
				findings[candidates.indexOf(candidate)] = [state, `${labelOf(candidate.target)}: ${line}`];
			}
		}),
	);
	return findings;
}

async function ask(services: Services, { target, unusable }: Candidate): Promise<Finding> {
	const { models, accounts, turn } = services;
	const model = models.catalog.find(nameOf(target));
	if (!model || unusable) return ["broken", `${unusable}.`];
	const [signal, sentAtMs, live] = [AbortSignal.timeout(TIMEOUT_MS), Date.now(), accounts.targetFor(nameOf(target))];
	// pi spares its own login while another account is in use, and that one is being checked too.
	accounts.use(target);
	const result = await trialRun(services, model, target, signal).finally(() => accounts.use(live));
	const time = duration(Date.now() - sentAtMs);
	if ("refusal" in result) return ["broken", `not asked: ${result.refusal}`];
	if ("incident" in result) {
		const { failure, error, explanation: why = "" } = result.incident;
		return [
			"broken",
			signal.aborted
				? `no answer in ${time}`
				: `${CAUSES[failure.class]} (${failure.class}): ${messageIn(error)} ${why}`,
		];
	}
	await turn.dispatcher.recovery.shareAnswer(target, sentAtMs);
	const { repairs, ended } = result;
	const [state, window] = await checkWindow(model, ended);
	return [state, `answered in ${time}${repairs.length > 0 ? `, once repaired: ${repairs.join("; ")}` : ""}${window}`];
}

/** A local server may give a model less than models.json lists. */
async function checkWindow(model: PiModel, { attempt: { evidence }, reply: { usage } }: Ended): Promise<Finding> {
	const server = localServerOf(model, evidence.serverName);
	const tokens = server && (await localWindow(server, model, evidence.key));
	if (!server || !tokens) return ["sound", ""];
	const window = `; its window is ${tokens} tokens`;
	if (standsAtWindow(usage.input + usage.cacheRead, tokens))
		return ["broken", `${window}, too few for the system prompt and tools. Raise ${server.setting}.`];
	const isSmaller = tokens < model.contextWindow;
	return ["sound", isSmaller ? `${window}, not the listed ${model.contextWindow} (${server.setting} sets it)` : window];
}

async function checkStore({ server, session }: Services): Promise<Finding[]> {
	const stateDir = session.statePath("");
	const problem = stateDir && (await whyUnwritable(stateDir));
	const folder: Finding = problem
		? ["broken", `Store: ${problem}`]
		: ["sound", `Store: ${stateDir ? "on this machine" : "in memory"}`];
	if (!server) return [folder];
	const refusal = (await server.check(HEALTH_KEY)) ?? (await server.check(LEDGER_KEY));
	const shared: Finding = [refusal ? "broken" : "sound", `Store: ${server.host}${refusal ? ` (${refusal})` : ""}`];
	return problem ? [shared, folder] : [shared];
}

async function whyUnwritable(folder: string): Promise<string | undefined> {
	try {
		await mkdir(folder, { recursive: true });
		await access(folder, constants.W_OK);
		return undefined;
	} catch (error) {
		return (error as Error).message;
	}
}

function checkSpending({ features }: Services): Finding[] {
	const { spending } = features.find(SpendingFeature);
	if (spending.whyStopped) return [["broken", `Spending: ${spending.whyStopped}`]];
	if (!spending.isLimited) return [["remark", "Spending on fallbacks has no limit; --max-spend sets one."]];
	return spending.lines.map((line) => ["sound", line]);
}

async function checkAlert({ session, alerts }: Services): Promise<Finding> {
	if (!session.settings.alert.command.trim()) return ["remark", "No alert.command is set."];
	const problem = await alerts.test(session.modelName);
	return problem ? ["broken", `alert.command ${problem}.`] : ["sound", "alert.command took a test alert."];
}

function patience(services: Services): Finding {
	const limits = services.ports.limits();
	if (limits.keepTryingMs > 0) return ["sound", `A request is tried for ${duration(limits.keepTryingMs)}.`];
	return ["remark", `Wait for a quota: ${quotaWait(services)}. --keep-trying 8h outlasts more.`];
}
