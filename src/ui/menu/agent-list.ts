import { oneLine } from "../../report/output.ts";
import { plural } from "../../report/phrases.ts";
import { truncateToWidth, visibleWidth } from "../../sdk.ts";
import type { HealthView } from "../health.ts";
import type { Drafts, Owner } from "./drafts.ts";
import { indented, keyName, type Look, type Page, renderList } from "./frame.ts";

const SHOWN_LINKS = 6;
const SOURCES = { own: "own", "agent file": "own, from its agent file", inherited: "inherited from Main Agent" };

export interface AgentListView {
	owners: readonly Owner[];
	selected: Owner;
	drafts: Drafts;
	health: HealthView;
	problems: readonly string[];
}

/** The menu's first screen: the agents, and the chain of the selected one. */
export function agentListPage({ theme }: Look, view: AgentListView, width: number): Omit<Page, "subtitle"> {
	const { owners, selected, drafts, health, problems } = view;
	const nameWidth = Math.min(
		Math.max(...owners.map(({ name }) => visibleWidth(oneLine(name)))) + 2,
		Math.floor(width * 0.6),
	);
	const list = renderList(owners, owners.indexOf(selected), theme, (owner, isSelected) => {
		const name = truncateToWidth(oneLine(owner.name) + (drafts.isEdited(owner) ? " *" : ""), nameWidth, "…", true);
		const about = owner.agent
			? [owner.agent.origin, owner.agent.description].filter(Boolean).join(" · ")
			: "this session";
		return `${isSelected ? theme.fg("accent", name) : name} ${theme.fg("muted", oneLine(about))}`;
	});

	const { entries, source } = drafts.chainOf(selected);
	const [primary = "", ...links] = health(selected.primary, entries.slice(0, SHOWN_LINKS)).map((row) => {
		const accounts = row.accounts.map((line) => `\n   ${theme.fg("muted", oneLine(line))}`);
		return `${oneLine(row.entry)} ${theme.fg(row.level, row.state)}${accounts.join("")}`;
	});
	const details = [
		`${theme.fg("muted", "Primary:")} ${primary}`,
		theme.fg("muted", `Chain (${SOURCES[source]}):${entries.length === 0 ? " no fallback" : ""}`),
		...links.map((link, index) => `${theme.fg("accent", `#${index + 1}`)} ${link}`),
		...(entries.length > SHOWN_LINKS
			? [theme.fg("muted", `and ${plural(entries.length - SHOWN_LINKS, "more model")}`)]
			: []),
		...[...selected.caveats, ...problems].map((note) => theme.fg("warning", oneLine(note))),
	];
	return {
		title: "Fallback Models",
		body: [...list, "", ...details.flatMap((line) => indented(line, width))],
		hints: [
			`a/${keyName("tui.select.confirm")} edit`,
			...(selected.agent && source === "own" ? ["i inherit"] : []),
			`s/${keyName("app.models.save")} save`,
			`q/${keyName("tui.select.cancel")} close`,
		],
	};
}
