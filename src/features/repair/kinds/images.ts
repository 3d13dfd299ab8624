import { fingerprint } from "../../../core/failure/redact.ts";
import { type Block, blocksOf, isSentReply, type Message } from "../../../core/message.ts";
import { namedPart, numbersIn, type Rejection, type Repair, type Suspect, wireText } from "../repair.ts";

const TOO_MANY = [
	/too (?:many (?:\w+ )?images|much media)|(?:image count|number of (?:\w+ )?images)|图[像片].{0,8}(?:过多|数量)/,
	/(?:at most|up to|maximum(?: of)?|more than|limit of) \d+ image|\d+ images?\b.{0,40}(?:exceed|>|max|limit)/,
	/(?:max(?:imum)?|exceeded) (?:\w+ )?images|many image requests/,
];
const NO_IMAGES =
	/(?:not support|no endpoints found that support) (?:\w+ )?(?:image|vision|multimodal)(?! (?:format|type))|not a (?:multimodal|vision)|unknown variant image url|image(?: url| input)?s? (?:is|are) (?:not|only) supported/;
const TOO_BIG =
	/(?:request|payload|body|entity) (?:\w+ ){0,2}too (?:large|big)|(?:request|payload|body) (?:\w+ ){0,2}exceed\w* .{0,40}(?:size|bytes|mb)|total (?:\w+ )?size/;
const UNREADABLE = [
	/(?:invalid|unsupported|corrupt\w*|malformed|bad) (?:\w+ ){0,2}(?:image|png|jpe?g|webp|gif)\b/,
	/(?:could not|can not|unable to|failed to|error) (?:\w+ )?(?:process|decod|load|read|pars|identify|open)\w* (?:\w+ ){0,2}image/,
	/\bimage\b.{0,80}(?:not (?:\w+ ){0,2}valid|invalid|corrupt|truncated|too (?:large|small)|exceeds?|not match|parse error|decod|could not be|appears to be)|图[片像].{0,12}(?:错误|失败|无效)/,
];
/** Anthropic allows large images only in requests of up to this many. */
const FEW_IMAGES = 20;
/** Below this share of a request, its images are not why it is too large. */
const SMALLEST_GUILTY_SHARE = 0.2;
const MAX_SINGLE_TRIES = 10;
const BASE64_STARTS: Record<string, string> = {
	"image/png": "iVBORw0KGg",
	"image/jpeg": "/9j/",
	"image/gif": "R0lGOD",
	"image/webp": "UklGR",
};

const isImage = ({ type }: Block): boolean => type === "image";
export const imagesIn = (history: readonly Message[]): Block[] => history.flatMap(blocksOf).filter(isImage);
const bytesOf = (images: Block[]): number => images.reduce((sum, { data = "" }) => sum + data.length, 0);
const isTooMany = ({ words }: Rejection): boolean => TOO_MANY.some((pattern) => pattern.test(words));
const isTooBig = ({ status, words }: Rejection): boolean =>
	(status === 413 || TOO_BIG.test(words)) && !/\btokens?\b/.test(words);
/** Hashing every image whole would cost each later request too much. */
const idOf = ({ data = "" }: Block): string =>
	fingerprint(
		`${data.length}${data.slice(0, 2048)}${data.slice(data.length / 2, data.length / 2 + 2048)}${data.slice(-2048)}`,
	);

/** `isOut` is given each image and its position among them, oldest first. */
function replaceImages(
	history: readonly Message[],
	why: string,
	isOut: (image: Block, position: number) => boolean,
): readonly Message[] {
	let position = 0;
	const line = { type: "text", text: `[An image was left out here: ${why}.]` };
	return history.map((message) =>
		blocksOf(message).some(isImage)
			? {
					...message,
					content: blocksOf(message).map((block) => (isImage(block) && isOut(block, position++) ? line : block)),
				}
			: message,
	);
}

export const IMAGE_COUNT: Repair<{ max: number }> = {
	name: "too-many-images",
	scope: "model",
	loss: () => "content",
	evidence: (rejection) => isTooMany(rejection) || NO_IMAGES.test(rejection.words),
	propose(rejection, tried) {
		const sent = Math.min(imagesIn(rejection.history).length, tried?.max ?? Number.POSITIVE_INFINITY);
		if (sent === 0) return undefined;
		if (!isTooMany(rejection)) return { max: 0 };
		const stated = rejection.words.includes("many image requests") ? [FEW_IMAGES] : numbersIn(rejection.text);
		const limits = stated.filter((number) => number > 0 && number < sent);
		if (limits.length > 0) return { max: Math.max(...limits) };
		return sent > 1 ? { max: Math.ceil(sent / 2) } : undefined;
	},
	describe: ({ max }) => (max > 0 ? `left out the oldest images, to send ${max} at most` : "left out the images"),
	advise: ({ max }) => (max === 0 ? '"input": ["text"] in models.json' : undefined),
	editHistory(history, { max }) {
		// Several go at a time, since each change of the history costs the prompt cache.
		const batch = Math.max(1, Math.floor(max / 5));
		const surplus = Math.ceil((imagesIn(history).length - max) / batch) * batch;
		return replaceImages(history, `the model takes ${max} at most`, (_image, position) => position < surplus);
	},
};

export const IMAGE_BYTES: Repair<{ maxBytes: number }> = {
	name: "request-too-large",
	scope: "provider",
	loss: () => "content",
	evidence: isTooBig,
	propose({ history, payload }, tried) {
		const images = imagesIn(tried ? withinBytes(history, tried) : history);
		if (images.length === 0 || bytesOf(images) < SMALLEST_GUILTY_SHARE * wireText(payload).length) return undefined;
		// The limit is seldom stated. One image alone is a matter for the next repair.
		return images.length > 1 ? { maxBytes: Math.floor(bytesOf(images) / 2) } : undefined;
	},
	describe: ({ maxBytes }) => `left out the oldest images, to send about ${Math.ceil(maxBytes / 1024)} KB of them`,
	editHistory: withinBytes,
};

/** The newest image stays, whatever its size. */
function withinBytes(history: readonly Message[], { maxBytes }: { maxBytes: number }): readonly Message[] {
	const images = imagesIn(history);
	let leftBytes = bytesOf(images);
	return replaceImages(history, "the request was too large", (image, position) => {
		const isOut = leftBytes > maxBytes && position < images.length - 1;
		leftBytes -= bytesOf([image]);
		return isOut;
	});
}

/** One image at a time, since a good reply ends the search and so must not be got by hiding sound images. */
function suspects(history: readonly Message[]): string[][] {
	const newestFirst = imagesIn(history).reverse();
	const looksSound = ({ data = "", mimeType = "" }: Block): boolean => data.startsWith(BASE64_STARTS[mimeType] ?? "\0");
	const ids = [...new Set(newestFirst.toSorted((a, b) => Number(looksSound(a)) - Number(looksSound(b))).map(idOf))];
	const unanswered = [...new Set(imagesIn(history.slice(history.findLastIndex(isSentReply) + 1)).map(idOf))];
	const rest = ids.length > MAX_SINGLE_TRIES || unanswered.length < ids.length ? ids : [];
	return [
		...ids.slice(0, MAX_SINGLE_TRIES).map((id) => [id]),
		...[unanswered, rest].filter(({ length }) => length > 1),
	];
}

export const BAD_IMAGE: Repair<{ named: string[]; guessed: string[]; guesses: number }> = {
	name: "unreadable-image",
	scope: "provider",
	loss: () => "content",
	evidence: (rejection) => isUnreadable(rejection) || isTooBig(rejection),
	propose(rejection, { named, guesses } = { named: [], guessed: [], guesses: 0 }) {
		const images = imagesIn(rejection.history);
		const part = namedPart(rejection);
		const pointedTo = images.filter(({ data = "\0" }) => part.includes(data));
		const [only] = pointedTo;
		if (only && pointedTo.length === 1) return { named: [...named, idOf(only)], guessed: [], guesses };
		if (named.length > 0) return undefined;
		const isSoleBulk = images.length === 1 && 2 * bytesOf(images) > wireText(rejection.payload).length;
		const guessed = isUnreadable(rejection) || isSoleBulk ? suspects(rejection.history)[guesses] : undefined;
		return guessed && { named, guessed, guesses: guesses + 1 };
	},
	suspects: ({ history }) =>
		history.flatMap((message, at) =>
			imagesIn([message]).map((image): Suspect => {
				const edit = { named: [idOf(image)], guessed: [], guesses: 0 };
				return { change: { repair: "unreadable-image", edit }, part: "content", at };
			}),
		),
	describe: ({ named, guessed }) =>
		named.length + guessed.length > 1 ? "left out images that were refused" : "left out an image that was refused",
	editHistory: (history, { named, guessed }) =>
		replaceImages(history, "the provider could not take it", (image) => [...named, ...guessed].includes(idOf(image))),
};

function isUnreadable(rejection: Rejection): boolean {
	const { words } = rejection;
	return UNREADABLE.some((pattern) => pattern.test(words)) && !isTooMany(rejection) && !NO_IMAGES.test(words);
}
