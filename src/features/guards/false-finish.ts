// Recognises replies that end a run although they are no answer. Each pattern must hold the whole reply, or its end.

const LONGEST_NOTICE_CHARS = 500;
const LEAD = String.raw`^[^\p{L}\d"'“\x60>]{0,6}(?:(?:api |proxy |upstream )?error\W{1,3}(?:\(?\d{3}\W{1,3})?)?`;
const NOTICES = [
	String.raw`(?:sorry, )?you(?:['’]ve| have) (?:hit|reached|exceeded|exhausted) (?:your|the) (?:[\w'’-]+ ){0,3}?(?:(?:usage|rate|session|daily|weekly|monthly|plan|message) )?(?:limits?|quota)(?=$| ?[.(·∙,;:—|-]| for )`,
	"you(?:['’]re| are) out of (?:extra usage|credits)",
	String.raw`(?:your |the )?(?:[\w-]+ ){0,2}(?:usage|rate|session|hour|daily|weekly|monthly|quota)(?: limit)? (?:has been |is )?(?:reached|exceeded|exhausted)(?=\|\d|\W.*(?:try again|retry|reset|upgrade))`,
	"(?:your )?credit balance is too low",
].map((notice) => new RegExp(LEAD + notice, "isu"));
/** What may follow a notice. An answer goes on about other things. */
const NOTICE_TAIL = /limit|quota|credit|usage|try again|retry|reset|upgrade|plan|wait|billing|https?:|contact/i;

export function isLimitNotice(text: string): boolean {
	// The cheap test comes first, since the others take milliseconds to compile.
	if (text.length > LONGEST_NOTICE_CHARS || !NOTICE_TAIL.test(text)) return false;
	if (!NOTICES.some((notice) => notice.test(text))) return false;
	return text.split(/(?<=[.!?])\s+|\n+/).every((sentence) => NOTICE_TAIL.test(sentence) && !/\bI\b/.test(sentence));
}

const STAND_IN =
	/^[[(<](?:system: )?(?:no content|empty (?:response|content|message|reply)|no response(?: from (?:the )?model)?|no reply)(?: content)?(?: sanitis[^\])>]*| sanitiz[^\])>]*|: [^\n]{0,300})?[\])>]$/i;

export function isStandIn(text: string): boolean {
	return STAND_IN.test(text);
}

/**
 * A call in a model's special tokens, or one whose opening tag a server has swallowed. Nobody writes these by choice, so
 * they show that the server has no parser for the model. The first group is the tool's name.
 */
const UNPARSED_FORMS = [
	/<\|tool_call_begin\|>\s*(?:functions\.)?([\w-]+).*<\|tool_calls?(?:_section)?_end\|>$/s,
	/<｜tool▁call▁begin｜>(?:function<｜tool▁sep｜>)?([\w.-]+).*<｜tool▁calls?▁end｜>$/s,
	/<｜DSML｜invoke name="([\w.-]+)">.*<\/｜DSML｜\w+>$/s,
	/<\|channel\|>commentary to=functions\.([\w-]+).*<\|message\|>\{.*\}(?:<\|call\|>)?$/s,
	/\[TOOL_CALLS\]\s*(?:\[\{"name":\s*")?([\w.-]+).*\}\]?$/s,
	/^(?!.*<tool_call>)(?:.*?[^\w-])??([\w-]+)\s*<arg_key>.*<\/tool_call>$/s,
	/^(?!.*<tool_call>).*?<function=([\w.-]+)>.*<\/function>\s*<\/tool_call>$/s,
	/^(?!.*<tool_call>).*?\{\s*"name"\s*:\s*"([\w.-]+)".*\}\s*<\/tool_call>$/s,
];

/** Other ways in which models write a call. An answer about tools may hold one of these on purpose. */
const WRITTEN_FORMS = [
	/<function=([\w.-]+)>.*<\/function>\s*(?:<\/[\w:]*tool_call>)?$/s,
	/<(?:[\w｜|:]*)invoke name="([\w.-]+)">.*<\/[\w｜|:]*invoke>\s*(?:<\/[\w｜|:]+>)?$/s,
	/<tool_call>\s*([\w.-]+)\s*<arg_key>.*<\/tool_call>$/s,
	/<(?:tool_call|function_call|tool_use)>\s*\{.*?"name"\s*:\s*"([\w.-]+)".*\}\s*<\/\w+>$/s,
	/(?:^|\n)\[?\s*\{\s*(?:"type"\s*:\s*"function",\s*)?"(?:name|tool)"\s*:\s*"([\w.-]+)",\s*"(?:arguments|parameters|input|args)"\s*:\s*(?!\{\s*"type"\s*:\s*"object")["{].*\}\s*\]?$/s,
];

/** Any piece of the unparsed forms. A conversation that holds one may be about them. */
export const CALL_MARKUP = /<\|(?:tool_call|channel)|<｜(?:tool|DSML)|\[TOOL_CALLS\]|<\/?tool_call>|<arg_key>/;

/** The tool in a call that ends the text, outside any code fence. */
export function callInText(text: string): { tool: string; isUnparsed: boolean } | undefined {
	if (!/[>}\]]$/.test(text)) return undefined;
	const parts = text.split(/^ {0,3}(?:```|~~~).*$/m);
	// An even number of parts leaves a fence open.
	const prose = parts.length % 2 === 1 ? (parts.at(-1) ?? "").replace(/^(?: {4}|>).*$(?![\s\S])/m, "") : "";
	const toolIn = (forms: RegExp[]): string | undefined => forms.map((form) => prose.match(form)?.[1]).find(Boolean);
	const unparsed = CALL_MARKUP.test(prose) ? toolIn(UNPARSED_FORMS) : undefined;
	const tool = unparsed ?? toolIn(WRITTEN_FORMS);
	return tool === undefined ? undefined : { tool, isUnparsed: unparsed !== undefined };
}
