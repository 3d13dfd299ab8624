// pi's own reading of an error, for code that classifies without pi. It needs only pi-ai, and the rest is slow to load.
import * as ai from "@earendil-works/pi-ai";

Object.assign(globalThis, { [Symbol.for("pi-resilience.sdk")]: { ai, agent: {}, tui: {} } });

export const { piReading } = await import("../src/pi/transcript/replacements.ts");
