// `/probe` presses keys in the picker, inside pi's TUI, and writes how long each took to handle and draw.
import { writeFileSync } from "node:fs";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import "../../harness/sdk.ts";
import { KEYS } from "../../harness/keys.ts";
import { renderFrame } from "../../src/ui/menu/frame.ts";
import { Picker } from "../../src/ui/menu/picker.ts";

const PRESSES = [
	..."sonnet 4",
	...[KEYS.enter, KEYS.down, KEYS.escape, KEYS.ctrl("p"), KEYS.ctrl("a"), KEYS.altUp],
	..."openai",
	...[KEYS.ctrl("x"), KEYS.escape],
];

export default function probe(pi: ExtensionAPI): void {
	pi.registerCommand("probe", {
		handler: (count, ctx) =>
			ctx.ui.custom<void>((_tui, theme, keys, done) => {
				// pi's own catalog, filled up with copies.
				const known = ctx.modelRegistry.getAll();
				const copies = known.map((model) => ({ ...model, provider: `${model.provider}-copy` }));
				const models = [...known, ...copies].slice(0, Number(count));
				if (models.length < Number(count)) throw new Error(`pi knows only ${known.length} models.`);
				const picker = new Picker(
					{ theme, keys },
					{ agent: "Main Agent", models, chain: [], onChange() {}, onBack() {} },
				);
				const draw = (): string[] => renderFrame({ ...picker.page(100), subtitle: "" }, [], theme, 100);
				draw();
				const keysMs = PRESSES.map((key) => {
					const beganMs = performance.now();
					picker.handleInput(key);
					draw();
					return performance.now() - beganMs;
				});
				writeFileSync("keys.json", JSON.stringify(keysMs));
				done();
				return { render: () => [], invalidate() {} };
			}),
	});
}
