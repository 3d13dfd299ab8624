import "./sdk.ts";

export { piReading } from "../src/pi/quirks/replacements.ts";
