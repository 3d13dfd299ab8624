const DAY_MS = 24 * 3_600_000;
const CHINA_OFFSET_MS = 8 * 3_600_000;

const MOMENT =
	String.raw`(?:(?<date>\d{4}-\d\d-\d\d|[a-z]{3,9}\.? \d{1,2}(?:st|nd|rd|th)?,? \d{4})(?:T|,? (?:at )?))?` +
	String.raw`(?<hour>\d{1,2})(?=:| ?[ap]m)(?::(?<minute>\d\d))?(?::(?<second>\d\d)(?:\.\d{1,9})?)? ?(?<half>[ap]m)? ?` +
	String.raw`\(?(?<zone>(?:UTC|GMT)?[+-]\d{1,2}(?::?\d\d)?|(?:Z|UTC|GMT|[ECMP][SD]?T|CES?T|JST)\b|[a-z]{3,12}/[a-z_/]{3,30})?`;
const ANNOUNCED_MOMENT = new RegExp(
	`(?:resets?|again|retry|until|access|renews?|refresh(?:es)?|available|将[在于])(?: (?:at|on|after))?:? ?${MOMENT}`,
	"i",
);
const MOMENT_THEN_RESET = new RegExp(`${MOMENT} ?后?(?:重置|恢复)`, "i");

/** Z.ai and other Chinese providers give Beijing time without saying so. */
const UNLABELLED_BEIJING_TIME = /\p{Script=Han}|\b13(?:08|10)\b|limit will reset at \d{4}-/u;

const ZONE_ALIASES: Record<string, string> = {
	Z: "UTC",
	PT: "America/Los_Angeles",
	MT: "America/Denver",
	CT: "America/Chicago",
	ET: "America/New_York",
	PST: "-8",
	PDT: "-7",
	MST: "-7",
	MDT: "-6",
	CST: "-6",
	CDT: "-5",
	EST: "-5",
	EDT: "-4",
	CET: "+1",
	CEST: "+2",
	JST: "+9",
};

/** The time until a reset given by the clock. A time without a zone is ambiguous, and is ignored. */
export function msUntilClockTime(text: string, nowMs: number): number | undefined {
	const parts = (text.match(ANNOUNCED_MOMENT) ?? text.match(MOMENT_THEN_RESET))?.groups;
	if (!parts) return undefined;
	const { date, minute = "0", second = "0", half, zone } = parts;
	const hour = half ? (Number(parts.hour) % 12) + (half.toLowerCase() === "pm" ? 12 : 0) : Number(parts.hour);
	if (hour > 23 || Number(minute) > 59) return undefined;

	const inBeijing = (!zone || zone === "CST") && UNLABELLED_BEIJING_TIME.test(text);
	const offsetMs = inBeijing ? CHINA_OFFSET_MS : zone && zoneOffsetMs(zone, nowMs);
	if (typeof offsetMs !== "number") return undefined;

	const timeOfDayMs = ((hour * 60 + Number(minute)) * 60 + Number(second)) * 1000;
	if (date) return Date.parse(`${date.replace(/(?<=\d)[a-z]{2}/i, "")} 00:00 UTC`) + timeOfDayMs - offsetMs - nowMs;
	return (((timeOfDayMs - offsetMs - nowMs) % DAY_MS) + DAY_MS) % DAY_MS;
}

function zoneOffsetMs(name: string, nowMs: number): number | undefined {
	const zone = ZONE_ALIASES[name.toUpperCase()] ?? name;
	if (/^(?:UTC|GMT)$/i.test(zone)) return 0;
	const [, sign, hours, minutes = "0"] = zone.match(/([+-])(\d{1,2}):?(\d\d)?$/) ?? [];
	if (sign) return Number(`${sign}1`) * (Number(hours) * 60 + Number(minutes)) * 60_000;
	try {
		const parts = new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" }).formatToParts(nowMs);
		return zoneOffsetMs(parts.find(({ type }) => type === "timeZoneName")?.value ?? "UTC", nowMs);
	} catch {
		return undefined;
	}
}
