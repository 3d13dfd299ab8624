import type { Component, Focusable } from "@earendil-works/pi-tui";
import type { PiModel } from "../../pi/attempt/wrapper.ts";
import { oneLine } from "../../report/output.ts";
import { matchesKey } from "../../sdk.ts";
import type { HealthView } from "../health.ts";
import { agentListPage } from "./agent-list.ts";
import type { Drafts, Owner } from "./drafts.ts";
import { keyName, type Look, navigate, renderFrame } from "./frame.ts";
import { Picker } from "./picker.ts";

type Screen = { kind: "agents" } | { kind: "confirm_close" } | { kind: "picker"; picker: Picker };

export interface MenuOptions {
	owners: readonly [Owner, ...Owner[]];
	models: readonly PiModel[];
	drafts: Drafts;
	health: HealthView;
	problems: readonly string[];
	requestRender: () => void;
	close: () => void;
}

/** The `/fallback` menu: which screen shows, and the keys that they share. */
export class Menu implements Component, Focusable {
	/** Keeps Page Up and Page Down from scrolling pi's viewport instead. */
	readonly capturesViewportInput = true;
	focused = false;
	readonly #look: Look;
	readonly #options: MenuOptions;
	#screen: Screen = { kind: "agents" };
	#selected: Owner;
	#lastSave: { color: "success" | "error"; text: string } | undefined;

	constructor(look: Look, options: MenuOptions) {
		this.#look = look;
		this.#options = options;
		this.#selected = options.owners[0];
	}

	/** Nothing is cached. */
	invalidate(): void {}

	render(width: number): string[] {
		const { theme } = this.#look;
		const screen = this.#screen;
		if (screen.kind === "picker") screen.picker.search.focused = this.focused;
		const page =
			screen.kind === "picker"
				? screen.picker.page(width)
				: agentListPage(this.#look, { ...this.#options, selected: this.#selected }, width);
		const unsaved = this.#options.drafts.hasEdits ? theme.fg("warning", " (unsaved)") : "";
		const subtitle = theme.fg("muted", "Tried in order when the primary cannot answer.") + unsaved;
		const notes = this.#lastSave ? [theme.fg(this.#lastSave.color, oneLine(this.#lastSave.text))] : [];
		if (screen.kind !== "confirm_close") return renderFrame({ ...page, subtitle }, notes, theme, width);
		const hints = ["y discard", "s save and close", `n/${keyName("tui.select.cancel")} keep editing`];
		return renderFrame(
			{ ...page, subtitle, hints },
			[...notes, theme.fg("warning", "Discard unsaved changes?")],
			theme,
			width,
		);
	}

	handleInput(data: string): void {
		const screen = this.#screen;
		this.#lastSave = undefined;
		const saves =
			this.#look.keys.matches(data, "app.models.save") || (screen.kind !== "picker" && matchesKey(data, "s"));
		if (saves) void this.#save(screen.kind === "confirm_close");
		else if (screen.kind === "picker") screen.picker.handleInput(data);
		else if (screen.kind === "agents") this.#onAgentsKey(data);
		else if (matchesKey(data, "y")) this.#options.close();
		else if (matchesKey(data, "n") || this.#look.keys.matches(data, "tui.select.cancel"))
			this.#screen = { kind: "agents" };
		this.#options.requestRender();
	}

	#onAgentsKey(data: string): void {
		const { keys } = this.#look;
		const { owners, drafts, close } = this.#options;
		const cursor = navigate(keys, data, owners.indexOf(this.#selected), owners.length);
		if (cursor !== undefined) this.#selected = owners[cursor] ?? this.#selected;
		else if (matchesKey(data, "a") || keys.matches(data, "tui.select.confirm")) this.#openPicker();
		else if (matchesKey(data, "i") && this.#selected.agent) drafts.inherit(this.#selected);
		else if (matchesKey(data, "q") || keys.matches(data, "tui.select.cancel")) {
			if (drafts.hasEdits) this.#screen = { kind: "confirm_close" };
			else close();
		}
	}

	#openPicker(): void {
		const { drafts, models } = this.#options;
		const owner = this.#selected;
		const picker = new Picker(this.#look, {
			agent: owner.name,
			models,
			chain: drafts.linksOf(owner),
			onChange: (chain) => drafts.set(owner, chain),
			onBack: () => {
				this.#screen = { kind: "agents" };
			},
		});
		this.#screen = { kind: "picker", picker };
	}

	async #save(thenClose: boolean): Promise<void> {
		const { drafts, close, requestRender } = this.#options;
		try {
			const paths = await drafts.save();
			this.#lastSave = {
				color: "success",
				text: paths.length > 0 ? `Saved to ${paths.join(", ")}` : "Nothing to save.",
			};
			if (thenClose) close();
		} catch (error) {
			this.#lastSave = { color: "error", text: `Not saved. ${(error as Error).message}` };
		}
		requestRender();
	}
}
