// pi's own reading of an error, for code that classifies without pi. It needs only pi-ai, and the rest is slow to load.
import * as ai from "@earendil-works/pi-ai";
import type { PiReading } from "../src/core/failure/classify.ts";
import { piReadingBy } from "../src/pi/pi-reading.ts";

export const piReading: PiReading = piReadingBy(ai);
