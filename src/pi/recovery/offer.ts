// With no chain, the TUI offers another model, or a wait for the reset, before it gives up.
import { fullName, mainChain } from "../../core/chain.ts";
import type { Failure } from "../../core/failure/failure.ts";
import type { Incident } from "../../core/incident.ts";
import { oneLine } from "../../report/output.ts";
import { CAUSES, localTime, price, timeLeft } from "../../report/phrases.ts";
import type { PiModel } from "../attempt/wrapper.ts";
import type { Models } from "../models/models.ts";
import type { Session } from "../session.ts";

const OFFER_MS = 30_000;
const MAX_OFFERED = 10;
const [ONCE, FOR_GOOD, GIVE_UP] = ["Just this once", "From now on: add it to the chain", "None: give up"];

/** Puts the model that the user picks on the chain. Gives the failure, marked if the user would rather wait. */
export async function offerWayOut(
	session: Session,
	models: Models,
	primary: string,
	incident: Incident,
): Promise<Failure> {
	const { ctx, config, output, modelName } = session;
	const { failure, endedAtMs } = incident;
	const isAnswer = failure.mayBeMeant || failure.class === "content_policy" || failure.class === "truncated";
	if (ctx.mode !== "tui" || isAnswer || models.configuredChain(primary).length > 0) return failure;
	const shown = session.fallbackEnabled ? othersFor(session, primary, incident) : [];
	const resetAtMs = failure.waitMs && endedAtMs + failure.waitMs;
	const wait = resetAtMs
		? [`Wait for the reset at ${localTime(resetAtMs, Date.now())}, in ${timeLeft(resetAtMs - Date.now())}`]
		: [];
	if (shown.length + wait.length === 0) return failure;

	const rows = shown.map((model) => oneLine(`${fullName(model)} · ${price(model.cost)}`));
	const options = { timeout: OFFER_MS, signal: ctx.signal };
	const question = [wait.length > 0 && "wait", rows.length > 0 && "go on with another model"]
		.filter(Boolean)
		.join(", or ");
	const title = oneLine(
		`${modelName} cannot answer: ${CAUSES[failure.class]}. ${question.replace(/^./, (first) => first.toUpperCase())}?`,
	);
	const answer = (await ctx.ui.select(title, [GIVE_UP, ...wait, ...rows], options)) ?? "";
	if (wait.includes(answer)) return { ...failure, isAwaited: true };
	const chosen = shown[rows.indexOf(answer)];
	const lasting = chosen && (await ctx.ui.select(oneLine(`Use ${fullName(chosen)}`), [ONCE, FOR_GOOD], options));
	if (chosen && lasting) models.offered = fullName(chosen);
	if (lasting !== FOR_GOOD) return failure;
	const saving = config.save(mainChain(session.settings.fallback, primary).keys, [models.offered]);
	await saving.catch((error: Error) => output.notice(error.message, "error"));
	return failure;
}

function othersFor({ ctx, modelName }: Session, primary: string, { failure, target }: Incident): PiModel[] {
	const others = ctx.modelRegistry.getAvailable().filter((model) => {
		const sharesKey = failure.trait === "key_rejected" && model.provider === target.provider;
		return ![primary, modelName].includes(fullName(model)) && !sharesKey && model.api !== "pi-virtual";
	});
	const favourites = new Set(ctx.scopedModels?.map(({ model }) => fullName(model)));
	// The user's own favourites first, and then each provider in turn.
	const placeOf = (model: PiModel): number =>
		favourites.has(fullName(model))
			? -1
			: others.filter(({ provider }) => provider === model.provider).indexOf(model) +
				Number(model.provider === target.provider) / 2;
	const places = new Map(others.map((model) => [model, placeOf(model)]));
	return others.toSorted((a, b) => Number(places.get(a)) - Number(places.get(b))).slice(0, MAX_OFFERED);
}
