import { piReading } from "../../harness/pi-reading.ts";
import { classify } from "../../src/core/failure/classify.ts";
import { NOW_MS } from "./support.ts";

/** The failure for an error's text, or for a whole report. */
export const classOf = (report, patterns?) =>
	classify(typeof report === "string" ? { errorMessage: report } : report, NOW_MS, piReading, patterns);
