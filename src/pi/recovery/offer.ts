// With no chain, the TUI offers another model before it gives up.
import { fullName, mainChain } from "../../core/chain.ts";
import { oneLine } from "../../report/output.ts";
import { CAUSES, price } from "../../report/phrases.ts";
import type { PiModel } from "../attempt/wrapper.ts";
import type { Models } from "../models/models.ts";
import type { Session } from "../session.ts";
import type { Setback } from "./reader.ts";

const OFFER_MS = 30_000;
const MAX_OFFERED = 10;
const [ONCE, FOR_GOOD, GIVE_UP] = ["Just this once", "From now on: add it to the chain", "None: give up"];

export function mayOffer(
	{ ctx, fallbackEnabled }: Session,
	models: Models,
	primary: string,
	{ failure }: Setback,
): boolean {
	const isForAnotherModel = failure.class !== "content_policy" && failure.class !== "truncated";
	return ctx.mode === "tui" && fallbackEnabled && isForAnotherModel && models.configuredChain(primary).length === 0;
}

/** Asks whether another model that the user is logged in to should take over, and puts that one on the chain. */
export async function offerModels(
	session: Session,
	models: Models,
	primary: string,
	{ failure, target }: Setback,
): Promise<void> {
	const { ctx, config, output, modelName } = session;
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
	const shown = others.toSorted((a, b) => Number(places.get(a)) - Number(places.get(b))).slice(0, MAX_OFFERED);
	if (shown.length === 0) return;

	const rows = shown.map((model) => oneLine(`${fullName(model)} · ${price(model.cost)}`));
	const options = { timeout: OFFER_MS, signal: ctx.signal };
	const title = oneLine(`${modelName} cannot answer: ${CAUSES[failure.class]}. Go on with another model?`);
	const chosen = shown[rows.indexOf((await ctx.ui.select(title, [GIVE_UP, ...rows], options)) ?? "")];
	const lasting = chosen && (await ctx.ui.select(oneLine(`Use ${fullName(chosen)}`), [ONCE, FOR_GOOD], options));
	if (!chosen || !lasting) return;
	models.offered = fullName(chosen);
	if (lasting !== FOR_GOOD) return;
	const saving = config.save(mainChain(session.settings.fallback, primary).keys, [models.offered]);
	await saving.catch((error: Error) => output.notice(error.message, "error"));
}
