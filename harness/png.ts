import { crc32, deflateSync } from "node:zlib";
import { seededRandom } from "./simulation.ts";

/** A square grey PNG that does not compress, and is another for each seed. */
export function noisePng(seed: number, side = 8): Buffer {
	const random = seededRandom(seed);
	const u32 = (value: number): Buffer => Buffer.from(Uint32Array.of(value).buffer).reverse();
	const chunk = (type: string, ...parts: Buffer[]): Buffer[] => {
		const body = Buffer.concat([Buffer.from(type), ...parts]);
		return [u32(body.length - 4), body, u32(crc32(body))];
	};
	// Each row starts with its filter, which is none.
	const rows = Buffer.alloc(side * (side + 1)).map((_byte, at) => (at % (side + 1) === 0 ? 0 : random() * 256));
	return Buffer.concat([
		Buffer.from("\x89PNG\r\n\x1a\n", "latin1"),
		...chunk("IHDR", u32(side), u32(side), Buffer.of(8, 0, 0, 0, 0)),
		...chunk("IDAT", deflateSync(rows)),
		...chunk("IEND"),
	]);
}
