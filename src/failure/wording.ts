// The ideas that error messages express, in English and Chinese. Each is matched against `Evidence.words`.

function anyOf(...alternatives: RegExp[]): RegExp {
	return new RegExp(alternatives.map(({ source }) => source).join("|"));
}

export const REFUSAL = anyOf(
	/content (?:management |moderation |safety )?(?:polic|filter|moderation|risk|exists risk)/,
	/(?:(?<!fair )usage|safety|acceptable use) (?:polic|guideline)|safety (?:system|filter|check|setting|reason|classifier)/,
	/(?:content|prompt|input|output|request|message|response|conversation|chat) (?:\w+ ){0,3}flagged|flagged (?:as|by|for|under)/,
	/(?:inappropriate|unsafe|harmful|prohibited|sensitive|high risk) (?:\w+ ){0,2}(?:content|words?|information)/,
	/(?:input|output) (?:new )?sensitive|considered high risk|data inspection failed|requires moderation|responsible ai/,
	/(?:stopped with|blocked|finish reason|incomplete):? (?:due to |by )?(?:safety|recitation|spii|blocklist|guardrail|refusal|sensitive|image safety)/,
	/prompt blocked|guardrail intervened|model refused|refused to (?:complete|respond|answer)|violative|policy violation/,
	/\b(?:content|prompt|output) (?:\w+ ){0,6}(?:is|was|been) (?:blocked|filtered|censored)/,
	/敏感|违规|不安全|不合规|内容(?:审核|安全|审查)/,
);

export const MONEY_GONE = anyOf(
	/(?:insufficient|not enough|not have (?:enough|any)|no|out of|run out of|zero|negative|lacks?|more) (?:\w+ ){0,2}(?:credits?|balance|funds|points|budget)\b/,
	/\b(?:credits?|balance|funds|(?<!thinking |retry )budget|points|wallet) (?:\w+ ){0,4}(?:too low|insufficient|exhausted|depleted|exceeded|used up|expired|run out|empty|not enough|not sufficient)/,
	/(?:used up|used all|exhausted|exceeded|depleted) (?:\w+ ){0,4}(?:credits?|points|balance|budget)\b/,
	/spend(?:ing)? (?:limit|cap)|(?:credit|key|billing|cost) (?:hard )?limit|can only afford|extra usage|payment required/,
	/billing (?:\w+ ){0,3}(?:not active|disabled|not enabled|required|issue|overdue|closed)|(?:enable|requires) billing|billing to be enabled/,
	/\barrear|overdue|past due|unpaid|good standing|no payment method|(?:subscription|plan|trial|package) (?:has |is )?(?:expired|ended|inactive)/,
	/余额|欠费|充值|(?:额度|配额|积分|点数).{0,8}(?:不足|用尽|用完|耗尽)|扣费.{0,4}失败|套餐.{0,6}(?:到期|过期)/,
);

export const ANY_LIMIT =
	/limit|quota|exceed|exhaust|too many|allowance|allocation|\bcap\b|reached|used up|\bmax\b|限|超过|超出|过[高多]|最多|额度/;

export const SHORT_PERIOD = anyOf(
	/(?:\bper|\/|\beach|\bevery) ?(?:1 |one )?(?:min|minute|sec|second)\b|\b(?:[io]?tpm|rpm|rps|qps|qpm)\b|concurren|parallel requests/,
	/requests (?:per|in|within) \d+ ?(?:s|sec|seconds|minutes?)\b|每分钟|每秒|分钟内|并发/,
);

export const LONG_PERIOD = anyOf(
	/(?:\bper|\/|\beach|\bevery|\bthis|\bfor the) ?(?:day|week|month)\b|\b(?:tpd|rpd|daily|weekly|monthly|today|tomorrow)\b/,
	/billing (?:cycle|period)|\b\d+ ?(?:h|hours?|days?) (?:\w+ )?(?:limit|window|quota)|limit (?:reached )?for \d+ hour|per 86400/,
	/每[日天周月]|[今当本][日天周月]|小时.{0,6}(?:上限|限额)/,
);

/** Messages name the limit that was hit, and then advertise the others. */
export const SHORT_PERIOD_FIRST = new RegExp(
	`^(?:(?!${LONG_PERIOD.source}).){0,400}(?:${SHORT_PERIOD.source})(?!.*per day)`,
);

export const ALLOWANCE_SPENT = anyOf(
	/(?:usage|session|plan|subscription|free|trial|request count) (?:\w+ )?(?<!rate |not your usage )(?:limits?|caps?)\b/,
	/quota (?:\w+ ){0,4}(?:exceeded|exhausted|reached|spent|used up|depleted|reset|not enough|insufficient)/,
	/(?:exceed\w*|exhausted|reached|out of|insufficient|no|used up|not enough|hit) (?:\w+ ){0,4}(?:quota|allowance)/,
	/hit your limit|free tier (?:\w+ ){0,5}exhausted|exhausted your capacity|使用上限|(?:配额|额度|用量).{0,6}(?:超|上限)/,
);

/** A quota of this machine or of the server's hardware, and not of the account. */
export const LOCAL_RESOURCE = /disk quota|gpu quota/;

export const OVERFLOW = anyOf(
	/context (?:length|window|size|limit|overflow)(?! must)|maximum context|out of context|(?:max|maximum) (?:model|seq|sequence) len|\bn ctx\b/,
	/(?:prompt|input|conversation|request|messages?|payload|body|entity|context|history) (?:\w+ ){0,2}too (?:long|large|big)/,
	/(?:prompt|input|total|message|requested|content) (?:tokens?|length|size)(?: count)?.{0,60}(?:exceed|longer than|greater than|over the|should be|must be (?:<|less|at most))/,
	/(?:maximum|max) (?:allowed )?(?:prompt|input) (?:length|tokens?|size)|too many (?:input|prompt|total text) |tokens \+ max (?:new )?tokens/,
	// vLLM takes the prompt off the window and reports what is left as an invalid output limit.
	/max tokens must be at least 1, got \d\d|(?:prompt|input) exceeds|exceed\w* (?:the )?(?:model|configured) (?:token )?limit|reduce the length of the (?:messages|prompt|input)/,
	/(?:上下文|输入|提示词|prompt).{0,12}(?:过长|超长|超过|超出|太长)|超[过出].{0,10}(?:上下文|最大长度)/,
);

export const UNREACHABLE = anyOf(
	/\b(?:enotfound|eai again|econnrefused|enetunreach|ehostunreach|enetdown|getaddrinfo)\b/,
	/^connection error|fetch failed|failed to fetch|(?:unable to|can ?not|could not) (?:connect|resolve host)|connect (?:etimedout|timeout)/,
	/no such host|name resolution|network is (?:unreachable|down)|no route to host|connection refused/,
);

export const MODEL_GONE = anyOf(
	/\b(?:models?|deployment|engine)\b.{0,100}(?:not found|not exist|not available|unavailable|not supported|not enabled|not activated|not allowed|not accessible)/,
	/\bmodel\b.{0,100}(?:decommissioned|deprecated|retired|discontinued|no longer|end of (?:its )?life|been removed|been disabled|is disabled)|is no longer (?:available|offered|served)/,
	/(?:unknown|invalid|unsupported|no such|not a valid|not (?:found the|support this|supported)|unrecognized|could not find) model\b(?! (?:output|response|param))/,
	/no (?:\w+ )?(?:endpoints?|channels?|providers?) (?:\w+ )?(?:found|available|for|match)|no available (?:channel|distributor)|no models? (?:is |are )?loaded/,
	/(?:(?:not have|no|denied|lacks?) access to|(?:unable|not allowed) to access) (?:\w+ ){0,2}model|model (?:identifier|id|name) is invalid|on demand throughput|unknown provider for model/,
	/模型.{0,40}(?:不存在|不可用|已下线|未开通|未配置)|无可用(?:的)?渠道|可用渠道不存在|(?:不支持|无权(?:访问|使用))(?:该|此)?模型/,
);

/** The model exists; something that the request asks of it does not. */
export const UNSUPPORTED_FEATURE =
	/unsupported (?:param|value)|(?:support|supports) (?:tool|image|function)|\b(?:temperature|top p|reasoning effort|tool choice|thinking|tools?|images?|param\w*|role)\b.{0,40}(?:not supported|not allowed|deprecated|not enabled|not available)/;

export const FOR_NOW = anyOf(
	/temporar(?:y|ily)|momentarily|transient|maintenance|(?:currently|right now) unavailable|unavailable right now/,
	/model (?:is )?(?:still |currently )?(?:loading|starting|warming|not ready)|loading model|\bdegraded function|暂时|临时|维护/,
);

export const KEY_REJECTED = anyOf(
	/(?:invalid|incorrect|missing|expired|revoked|wrong|no|bad|malformed) (?:\w+ ){0,2}(?:api ?key|credentials?|(?:access|auth|bearer|refresh|oauth|security|session) token|authentication|authorization)/,
	/(?:api ?key|credentials?|\btoken|session|jwt) (?:\w+ ){0,5}(?:not valid|invalid|expired|revoked|missing|required|disabled|leaked|not found|not set)/,
	/authentication (?:error|fail|required|method)|(?:failed to|could not|unable to) (?:authenticate|refresh|load (?:the default )?credentials)|unauthenticated|not authenticated|not logged in/,
	/(?:log|sign) ?in (?:again|anew)|re ?authenticate|oauth (?:\w+ ){0,2}failed|\brefresh token|invalid grant|provider is not configured/,
	/(?:令牌|密钥|api ?key|token).{0,8}(?:无效|过期|错误|不正确|不可用)|无效的?(?:令牌|密钥)|(?:身份验证|鉴权|认证)失败/,
);

export const ACCESS_DENIED = anyOf(
	/permission (?:error|denied)|access (?:is )?denied|forbidden|unauthori[sz]ed|not authori[sz]ed|(?:not have|insufficient|no) permissions?|missing scopes?/,
	/(?:location|country|region|territory)\b.{0,30}not (?:supported|available)|unsupported (?:country|region|location)|not available in your/,
	/(?:account|organi[sz]ation|project|workspace|user|access)\b.{0,30}(?:suspended|disabled|deactivated|banned|blocked|terminated|be verified)/,
	/only authori[sz]ed for|verify your (?:account|organi)|无权|没有权限|封禁|禁用|未授权/,
);

export const OVERLOAD = anyOf(
	/overload|high (?:demand|load|traffic)|heavy (?:load|traffic)|(?:server|service|system|engine|model|provider|worker)s? (?:\w+ ){0,2}busy|saturated/,
	/(?:at|no|over|out of|insufficient|not enough|beyond) (?:\w+ )?capacity|capacity (?:\w+ )?(?:exceeded|exhausted|constraint|reached|limit)/,
	/no (?:healthy|available) (?:upstream|accounts?|instances?|servers?|workers?|backends?|slots?)|queue (?:is )?full|too many connections/,
	/负载|饱和|繁忙|过载|拥挤|访问量过大|算力/,
);

export const THROTTLE = anyOf(
	/rate ?limit|limiting requests|too many (?:\w+ )?requests|throttl|slow down|rate (?:exceeded|increased)|too (?:quickly|fast|frequent)|request (?:rate|limit)/,
	/too many tokens.{0,12}wait|resource exhausted|cooling down|限流|限速|速率|频率|频繁|请求(?:过多|过快|数限制)/,
);

export const BAD_GENERATION = anyOf(
	/\bnan\b|malformed (?:response|function call)|failed generation|failed to (?:call a function|parse tool call|generate)|tool use failed/,
	/model (?:produced|generated) (?:an )?invalid|error parsing tool call|(?:empty|no|invalid|incomplete) (?:response|completion)\b(?! format| schema)/,
	/invalid \w+ streaming event|unexpected event|\bsse (?:stream|error|event|read)/,
);

export const UNPARSABLE =
	/^[^{]{0,120}(?:in json at position|end of json input|is not valid json|incomplete json|json parse error|could not parse (?:\w+ ){0,3}(?:sse|event|message))/;

export const BAD_REQUEST = anyOf(
	/(?:invalid|unsupported|unknown|unrecognized|unexpected|missing|illegal|malformed) (?:required |request )?(?:param|argument|value|field|propert|schema|role|keyword|signature|tool|function|image|message|type|json (?:payload|schema|body)|'?input)/,
	/\b(?:must|should|has to) (?:not )?(?:be|have|contain|come|match|start|begin|alternate|follow|include)\b|can ?not be (?:empty|modified|used)|field required|not permitted/,
	/(?:does|do) not support|is not supported|is unsupported|(?:is|are) required|is not valid|validation (?:error|exception|failed)|failed to deserialize|improperly formed|jinja|chat template/,
	/thought signature|tool result.{0,80}tool use|tool use.{0,80}tool result|out of range|above maximum|参数.{0,8}(?:错误|有误|无效|非法|不合法)|格式(?:错误|不正确)/,
);

export const CONNECTION_BROKE = anyOf(
	/\b(?:econn\w+|etimedout|epipe|eproto|enotfound|eai again|eof|und err|err (?:http2|ssl|stream|socket))\b|broken pipe|hang ?up/,
	/time ?out|timed out|deadline (?:exceeded|expired)|context canceled|^terminated|premature|other side closed|network (?:error|failure|connection)/,
	/(?:connection|socket|stream|peer|server|transport|session) (?:\w+ ){0,3}(?:reset|closed|lost|aborted|dropped|refused|interrupted|disconnected|terminated|error|failed|broken)/,
	/stream (?:ended|cut)|web ?socket|http\/?2|goaway|refused stream|protocol error|\bu?tls\b.{0,20}(?:handshake|bad record|alert)|\bssl\b.{0,30}(?:handshake|routines|error)/,
	/dial tcp|no such host|\bdns\b|incomplete (?:chunked|read)|error (?:decoding|reading) (?:the )?(?:response|stream)|error sending request|超时|连接.{0,4}(?:失败|中断|断开|重置)|网络(?:错误|异常)/,
);

/** Plain enough to be believed even under a 400, which gateways send for faults of their own. */
export const OWN_FAULT =
	/internal (?:server |service )?(?:error|failure)|(?:try again|retry) (?:later|shortly|in a)|crashed|\bdied\b|restarting|unloaded|out of memory|buffer overflow|内部错误|稍后(?:再|重)?试/;

export const SERVER_FAULT = anyOf(
	OWN_FAULT,
	/server (?:had an )?error|service unavailable|bad gateway|unreachable|upstream (?:\w+ )?(?:error|fail)|from (?:the )?upstream|(?:response|generation|inference) failed/,
	/(?:an|unexpected|unknown) error (?:occurred|while)|something went wrong|(?:please|you can) (?:try again|retry)/,
	/服务(?:器)?(?:异常|错误|不可用)|系统(?:错误|异常)/,
);
