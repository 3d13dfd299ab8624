// pi shows a failed reply at `message_start`, before it can be replaced, and that stays on the screen for as long as
// we ask the user what to do. The event holds a copy of its own, so a key that the provider echoes is masked there.
import type { AssistantMessage } from "@earendil-works/pi-ai";
import { excerptOf } from "../../core/failure/redact.ts";

export function maskEarlyError(copy: AssistantMessage, secrets: readonly string[]): void {
	copy.errorMessage &&= excerptOf(copy.errorMessage, secrets);
}
