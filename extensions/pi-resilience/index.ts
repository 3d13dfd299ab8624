// pi's start screen names an extension after the folder of its entry file.
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";
import resilience from "../../src/index.ts";

export default function piResilience(pi: ExtensionAPI): void {
	resilience(pi, import.meta.url);
}
