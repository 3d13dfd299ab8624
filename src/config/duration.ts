import parseDuration from "parse-duration";

/** Every number needs its unit, since "8" could mean hours or milliseconds. */
const DURATION =
	/^(?:\d+(?:\.\d+)?\s*(?:ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?)\s*)+$/i;

/** Reads a duration as people type it, such as `6h`, `1h 30m` or `8 hours`. */
export function durationMs(typed: string): number | undefined {
	const text = typed.replace(/,\s|\sand\s/g, " ").trim();
	if (text === "0") return 0;
	return DURATION.test(text) ? Math.round(parseDuration(text.replace(/\s/g, " ")) ?? 0) : undefined;
}
