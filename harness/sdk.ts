// For code that imports the extension's modules without pi: hands over pi's packages as src/index.ts does.
import * as ai from "@earendil-works/pi-ai/compat";
import * as agent from "@earendil-works/pi-coding-agent";
import * as tui from "@earendil-works/pi-tui";
import { Value } from "typebox/value";

Object.assign(globalThis, { [Symbol.for("pi-resilience.sdk")]: { agent, ai, tui, Value } });
