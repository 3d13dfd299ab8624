// Reads the little that the report needs of a transcript, without decoding or holding its messages.
import { createReadStream } from "node:fs";
import { open } from "node:fs/promises";
import type { SessionEntry } from "@earendil-works/pi-coding-agent";

const NEWLINE = 10;
const OURS = Buffer.from('"customType":"resilience.');
/** Our entries and pi's header are small, so the rest of a longer line is not kept. */
const MAX_LINE_BYTES = 64 * 1024;
const CHUNK_BYTES = 256 * 1024;
const FIRST_TAIL_BYTES = 16 * 1024;

/** The last line of a pi that was killed may be cut off. */
function parsed(line: string): SessionEntry | undefined {
	try {
		return JSON.parse(line) ?? undefined;
	} catch {
		return undefined;
	}
}

export async function* headerAndOurEntries(file: string): AsyncGenerator<SessionEntry | undefined> {
	let unfinished: Buffer = Buffer.alloc(0);
	let isFirst = true;
	for await (const chunk of createReadStream(file, { highWaterMark: CHUNK_BYTES })) {
		const bytes = Buffer.concat([unfinished, chunk]);
		const end = bytes.lastIndexOf(NEWLINE) + 1;
		for (let at = isFirst ? 0 : bytes.indexOf(OURS); at >= 0 && at < end; ) {
			const lineEnd = bytes.indexOf(NEWLINE, at);
			yield parsed(bytes.toString("utf8", bytes.lastIndexOf(NEWLINE, at) + 1, lineEnd));
			at = bytes.indexOf(OURS, lineEnd);
		}
		isFirst = false;
		unfinished = bytes.subarray(end, end + MAX_LINE_BYTES);
	}
	if (unfinished.includes(OURS)) yield parsed(unfinished.toString());
}

/** The entries from the last that is wanted to the end, or none. */
export async function entriesFromLast(
	file: string,
	size: number,
	isWanted: (entry: SessionEntry) => unknown,
): Promise<SessionEntry[]> {
	const handle = await open(file);
	try {
		for (let length = Math.min(size, FIRST_TAIL_BYTES); ; length = Math.min(size, length * 4)) {
			const { buffer } = await handle.read(Buffer.alloc(length), 0, length, size - length);
			const tail: SessionEntry[] = [];
			// The first line is the header, or a part of a line.
			for (const line of buffer.toString().split("\n").slice(1).reverse()) {
				const entry = parsed(line);
				if (entry) tail.push(entry);
				if (entry && isWanted(entry)) return tail.reverse();
			}
			if (length === size) return [];
		}
	} finally {
		await handle.close();
	}
}

const OPENING_BYTES = 512 * 1024;
const NAME = /"type":"session_info"[^\n]*?"name":"((?:[^"\\\n]|\\.)*)"/;
const PROMPT = /"role":"user","content":(?:\[\{"type":"text","text":)?"((?:[^"\\\n]|\\u[\da-f]{4}|\\[^u]){0,400})/;

/** The session's name and the start of its first prompt, as far as the start of the file shows them. */
export async function openingOf(file: string): Promise<{ name?: string; prompt?: string }> {
	const handle = await open(file);
	const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(OPENING_BYTES)).finally(() => handle.close());
	const bytes = buffer.subarray(0, bytesRead);
	const lineAt = (at: number): string => (at < 0 ? "" : bytes.toString("utf8", at, at + 4096));
	const [name, prompt] = [
		lineAt(bytes.lastIndexOf('"type":"session_info"')).match(NAME)?.[1],
		lineAt(bytes.indexOf('"role":"user"')).match(PROMPT)?.[1],
	].map((json) => json && (JSON.parse(`"${json}"`) as string));
	return { name, prompt };
}
