import { fullName, isGlob } from "../../core/chain.ts";
import type { PiModel } from "../../pi/attempt/wrapper.ts";
import { oneLine } from "../../report/output.ts";
import { price } from "../../report/phrases.ts";
import { fuzzyFilter, Input, truncateToWidth, visibleWidth } from "../../sdk.ts";
import { type Chain, disable, enable, move, rankOf, toggle } from "./chain-edit.ts";
import { indented, keyName, type Look, navigate, type Page, renderList } from "./frame.ts";

interface Row {
	name: string;
	/** Absent for an entry that is unknown or has no credentials. */
	model?: PiModel;
	searchText: string;
}

export interface PickerOptions {
	agent: string;
	/** The models that have credentials. */
	models: readonly PiModel[];
	chain: Chain;
	onChange: (chain: Chain) => void;
	onBack: () => void;
}

/** The screen on which one agent's chain is edited. */
export class Picker {
	readonly search: InstanceType<typeof Input> = new Input();
	readonly #look: Look;
	readonly #options: PickerOptions;
	readonly #allRows: Row[];
	/** The rows that match the search, best first. */
	#matches: Row[];
	#rows: Row[] = [];
	#chain: Chain;
	#cursor = 0;

	constructor(look: Look, options: PickerOptions) {
		const rows = new Map<string, Row>();
		for (const model of options.models) {
			rows.set(fullName(model), { name: fullName(model), model, searchText: searchTextOf(model) });
		}
		for (const { model: name } of options.chain) if (!rows.has(name)) rows.set(name, { name, searchText: name });
		this.#look = look;
		this.#options = options;
		this.#allRows = [...rows.values()];
		this.#matches = this.#allRows;
		this.#chain = options.chain;
		this.#arrange();
	}

	handleInput(data: string): void {
		const { keys } = this.#look;
		const cursor = navigate(keys, data, this.#cursor, this.#rows.length);
		const edited = cursor === undefined ? this.#edit(data) : undefined;
		if (cursor !== undefined) this.#cursor = cursor;
		else if (edited) this.#apply(edited);
		else if (keys.matches(data, "tui.select.cancel") && !this.search.getValue()) this.#options.onBack();
		else this.#type(data);
	}

	page(width: number): Omit<Page, "subtitle"> {
		const { theme } = this.#look;
		const selected = this.#rows[this.#cursor];
		const rankWidth = `#${this.#chain.length}`.length;
		const list = renderList(this.#rows, this.#cursor, theme, (row, isSelected) =>
			this.#renderRow(row, isSelected, rankWidth, width - 2),
		);
		const below = selected
			? [...list, "", ...indented(theme.fg("muted", describe(selected)), width)]
			: [theme.fg("muted", "  No matching models")];
		return {
			title: `Fallback Models: ${oneLine(this.#options.agent)}`,
			body: [...this.search.render(width), "", ...below],
			hints: [
				`${keyName("tui.select.confirm")} toggle`,
				`${keyName("app.models.enableAll")} all`,
				`${keyName("app.models.clearAll")} clear`,
				`${keyName("app.models.toggleProvider")} provider`,
				`${keyName("app.models.reorderUp")}/${keyName("app.models.reorderDown")} reorder`,
				`${keyName("app.models.save")} save`,
				`${keyName("tui.select.cancel")} back`,
				`${this.#chain.length} enabled`,
			],
		};
	}

	/** The chain after an editing key, or nothing if it is another key. */
	#edit(data: string): Chain | undefined {
		const { keys } = this.#look;
		const chain = this.#chain;
		const original = this.#options.chain;
		const selected = this.#rows[this.#cursor];
		const names = (rows: Row[]): string[] => rows.map(({ name }) => name);
		if (keys.matches(data, "app.models.enableAll"))
			return enable(chain, names(this.#rows.filter(({ model }) => model)), original);
		if (keys.matches(data, "app.models.clearAll")) return disable(chain, names(this.#rows));
		if (keys.matches(data, "tui.select.confirm")) return toggle(chain, selected ? [selected.name] : [], original);
		if (keys.matches(data, "app.models.reorderUp")) return move(chain, selected?.name ?? "", -1);
		if (keys.matches(data, "app.models.reorderDown")) return move(chain, selected?.name ?? "", 1);
		if (!keys.matches(data, "app.models.toggleProvider")) return undefined;
		const siblings = this.#allRows.filter(({ model }) => model && model.provider === selected?.model?.provider);
		return toggle(chain, names(siblings), original);
	}

	/** The cursor follows its model, so that one just enabled can be moved at once. */
	#apply(chain: Chain): void {
		const selected = this.#rows[this.#cursor];
		this.#chain = chain;
		this.#arrange();
		this.#cursor = selected ? this.#rows.indexOf(selected) : 0;
		this.#options.onChange(chain);
	}

	#type(data: string): void {
		const before = this.search.getValue();
		if (this.#look.keys.matches(data, "tui.select.cancel")) this.search.setValue("");
		else this.search.handleInput(data);
		const query = this.search.getValue();
		if (query === before) return;
		this.#matches = fuzzyFilter(this.#allRows, query, ({ searchText }) => searchText);
		this.#arrange();
		const [best] = this.#matches;
		this.#cursor = query && best ? this.#rows.indexOf(best) : 0;
	}

	#arrange(): void {
		const ranks = new Map(this.#chain.map(({ model }, rank) => [model, rank]));
		const rank = ({ name }: Row): number => ranks.get(name) ?? this.#chain.length;
		this.#rows = this.#matches.toSorted((a, b) => rank(a) - rank(b));
	}

	#renderRow({ name, model }: Row, isSelected: boolean, rankWidth: number, width: number): string {
		const { theme } = this.#look;
		const rank = rankOf(this.#chain, name);
		const entry = this.#chain[rank]?.entry ?? "";
		const suffix =
			model && !entry.toLowerCase().endsWith(model.id.toLowerCase()) ? (entry.match(/:\w+$/)?.[0] ?? "") : "";
		const kind = isGlob(name) ? "glob" : "unavailable";
		const badge = truncateToWidth(` [${model ? oneLine(model.provider) : kind}]`, Math.ceil(width / 2), "…]");
		// The id gives way first, so that the badge still shows in a narrow terminal.
		const id =
			truncateToWidth(
				oneLine(model?.id ?? name),
				Math.max(1, width - rankWidth - 1 - suffix.length - visibleWidth(badge)),
				"…",
			) + suffix;
		const position = (rank < 0 ? "" : `#${rank + 1}`).padEnd(rankWidth);
		return `${theme.fg("accent", position)} ${isSelected ? theme.fg("accent", id) : id}${theme.fg("muted", badge)}`;
	}
}

/** A display name mostly repeats the id, and matching takes time for each character. */
function searchTextOf(model: PiModel): string {
	const name = fullName(model).toLowerCase();
	const words = model.name.toLowerCase().split(/[\s:()]+/);
	return [name, ...words.filter((word) => !name.includes(word))].join(" ");
}

function describe({ name, model }: Row): string {
	if (!model)
		return isGlob(name)
			? "Every model that this matches is tried."
			: "This entry names no model that has credentials. It is skipped.";
	const tokens = model.contextWindow.toLocaleString("en", { notation: "compact" });
	return `${oneLine(model.name)} · ${tokens} context · ${model.input.includes("image") ? "images" : "no images"} · ${price(model.cost)}`;
}
