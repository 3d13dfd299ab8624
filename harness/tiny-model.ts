// A llama model in the GGUF format, of about 80 KB, that answers every prompt with "All done."
// Its attention and feed-forward weights are zero, so each token depends only on the one before it.

const WIDTH = 32;
const ALIGNMENT_BYTES = 32;
const [UINT32, INT32, FLOAT32, STRING, ARRAY] = [4, 5, 6, 8, 9];
const [NORMAL, UNKNOWN, CONTROL, BYTE] = [1, 2, 3, 6];

const bytes = Array.from({ length: 256 }, (_, byte) => `<0x${byte.toString(16).toUpperCase().padStart(2, "0")}>`);
const TOKENS = ["<unk>", "<s>", "</s>", ...bytes, "▁", "All", "▁done."];
/** Each follows the one before it, and the first follows any other token. */
const ANSWER = ["All", "▁done.", "</s>"];

const u32 = (value: number): Buffer => Buffer.from(Uint32Array.of(value).buffer);
const u64 = (value: number): Buffer => Buffer.from(BigUint64Array.of(BigInt(value)).buffer);
const floats = (values: number[]): Buffer => Buffer.from(Float32Array.from(values).buffer);
const string = (text: string): Buffer => Buffer.concat([u64(Buffer.byteLength(text)), Buffer.from(text)]);
const list = (type: number, items: Buffer[]): Buffer[] => [u32(ARRAY), u32(type), u64(items.length), ...items];
const rows = (dimensionOf: (token: string) => number, weight: number): number[] =>
	TOKENS.flatMap((token) => Array.from({ length: WIDTH }, (_, at) => (at === dimensionOf(token) ? weight : 0)));

export function tinyModel(): Buffer {
	const count = (value: number): Buffer[] => [u32(UINT32), u32(value)];
	const typeOf = (id: number): number => (id === 0 ? UNKNOWN : id < 3 ? CONTROL : id < 259 ? BYTE : NORMAL);
	const metadata = Object.entries({
		"general.architecture": [u32(STRING), string("llama")],
		"llama.context_length": count(65_536),
		"llama.embedding_length": count(WIDTH),
		"llama.block_count": count(1),
		"llama.feed_forward_length": count(WIDTH),
		"llama.attention.head_count": count(1),
		"llama.attention.layer_norm_rms_epsilon": [u32(FLOAT32), floats([1e-5])],
		"tokenizer.ggml.model": [u32(STRING), string("llama")],
		"tokenizer.ggml.tokens": list(STRING, TOKENS.map(string)),
		"tokenizer.ggml.token_type": list(
			INT32,
			TOKENS.map((_token, id) => u32(typeOf(id))),
		),
	});
	const norms = ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"];
	const squares = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_down", "ffn_up"];
	const tensors: [name: string, values: number[]][] = [
		["token_embd", rows((token) => ANSWER.indexOf(token) + 1, 1)],
		["output", rows((token) => ANSWER.indexOf(token), 10)],
		...norms.map((name): [string, number[]] => [name, Array(WIDTH).fill(1)]),
		...squares.map((name): [string, number[]] => [`blk.0.${name}`, Array(WIDTH * WIDTH).fill(0)]),
	];
	let offsetBytes = 0;
	const descriptions = tensors.flatMap(([name, { length }]) => {
		const shape = length === WIDTH ? [WIDTH] : [WIDTH, length / WIDTH];
		const fields = [string(`${name}.weight`), u32(shape.length), ...shape.map(u64), u32(0), u64(offsetBytes)];
		offsetBytes += 4 * length;
		return fields;
	});
	const head = Buffer.concat([
		...[Buffer.from("GGUF"), u32(3), u64(tensors.length), u64(metadata.length)],
		...metadata.flatMap(([key, value]) => [string(key), ...value]),
		...descriptions,
	]);
	const padding = Buffer.alloc(-head.length & (ALIGNMENT_BYTES - 1));
	return Buffer.concat([head, padding, ...tensors.map(([, values]) => floats(values))]);
}
