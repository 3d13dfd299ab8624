// The choice of another model, for somebody who has no chain. It opens only when the user asks for it.

import { fullName, mainChain } from "../core/chain.ts";
import { cooldownOf } from "../core/circuit-breaker.ts";
import { nameOf, targetOf } from "../core/target.ts";
import { isRouter } from "../features/spending/bill.ts";
import type { PiModel } from "../pi/attempt/wrapper.ts";
import { conversationSize } from "../pi/models/conversation-size.ts";
import type { Services } from "../pi/services.ts";
import { dataOf } from "../report/entries.ts";
import { oneLine } from "../report/output.ts";
import { price } from "../report/phrases.ts";

const MAX_OFFERED = 10;
const SAVE = "Always: save it to the chain";

/** The user's favourites first, and then the cheapest. A router is listed at 0 whatever it costs, so it comes last. */
export async function modelsToOffer({ session, selection, ports, models }: Services): Promise<PiModel[]> {
	const { ctx, modelName } = session;
	const latest = ctx.sessionManager
		.getBranch()
		.map((entry) => dataOf(entry, "resilience.attempt"))
		.findLast(Boolean);
	// A plan, a balance and a key each cover all of a provider's models.
	const spentProvider =
		latest && ["quota", "auth"].includes(latest.class) ? targetOf(latest.model).provider : undefined;
	const health = await ports.store.snapshot();
	const others = ctx.modelRegistry.getAvailable().filter((model) => {
		const isElsewhere = ![selection.primary, modelName].includes(fullName(model)) && model.provider !== spentProvider;
		return isElsewhere && model.api !== "pi-virtual" && !cooldownOf(health, targetOf(fullName(model)), Date.now());
	});
	const favourites = new Set(ctx.scopedModels?.map(({ model }) => fullName(model)));
	const costOf = (model: PiModel): number =>
		hasUnknownPrice(model) ? Number.MAX_VALUE : model.cost.input + model.cost.output;
	const rankOf = (model: PiModel): number => (favourites.has(fullName(model)) ? -1 : costOf(model));
	const ranked = others.toSorted((a, b) => rankOf(a) - rankOf(b));
	const size = conversationSize(ctx);
	const isUsable = (model: PiModel): boolean =>
		models
			.candidates(selection.primary, [fullName(model)], size)
			.some(({ target, unusable }) => nameOf(target) === fullName(model) && !unusable);
	// One provider's many free models must not crowd out every other provider.
	const share = Math.ceil(MAX_OFFERED / new Set(ranked.map(({ provider }) => provider)).size);
	const offered: PiModel[] = [];
	for (const model of ranked) {
		const hasRoom =
			favourites.has(fullName(model)) || offered.filter((one) => one.provider === model.provider).length < share;
		if (offered.length < MAX_OFFERED && hasRoom && isUsable(model)) offered.push(model);
	}
	return offered;
}

/** Puts the model that the user picks on the chain. Returns false if the user picks none. */
export async function chooseFallback(
	{ session, selection, models }: Services,
	choices: readonly PiModel[],
): Promise<boolean> {
	const { ctx, config, settings } = session;
	const rows = choices.map((model) =>
		oneLine(`${fullName(model)} · ${hasUnknownPrice(model) ? "price varies" : price(model.cost)}`),
	);
	const chosen = choices[rows.indexOf((await ctx.ui.select("Go on with which model?", rows)) ?? "")];
	const forNow = oneLine(`Until ${selection.primary} is back`);
	const howLong = chosen && (await ctx.ui.select(oneLine(`Use ${fullName(chosen)}`), [forNow, SAVE]));
	if (!chosen || !howLong) return false;
	if (howLong === SAVE) {
		const { keys, entries } = mainChain(settings.fallback, selection.primary);
		await config.save(keys, [...entries, fullName(chosen)]);
	} else {
		models.chosen = fullName(chosen);
	}
	return true;
}

function hasUnknownPrice(model: PiModel): boolean {
	return isRouter(model) && model.cost.input <= 0;
}
