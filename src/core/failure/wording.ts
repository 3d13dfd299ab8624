// The ideas that error messages express, in English and Chinese. Each phrase is matched against `Evidence.words`.
// Each of its alternatives needs a sample and a near miss in harness/wording-samples.ts.

export const WORDING = {
	refusal: {
		filterActed:
			/(?:trigger|block|violat|reject|filtered|flagged|against|refus)\w* (?:\S+ ){0,7}(?:content|safety|usage|acceptable use) (?:\w+ )?(?:polic|filter|moderation|guideline|system)/,
		filterNamed:
			/(?:content|safety) (?:\w+ ){0,2}(?:polic|filter|moderation|system|check)\w* (?:\w+ ){0,2}(?:block|violat|reject|trigger|refus)/,
		flagged: /(?:content|prompt|input|output|request|message|response|conversation|chat) (?:\w+ ){0,3}flagged/,
		unsafeContent:
			/(?:inappropriate|unsafe|harmful|prohibited|sensitive|violative) (?:\w+ ){0,2}(?:content|words?|information)/,
		safety: /for safety reasons/,
		risky: /(?:content exists|considered high) risk/,
		blockedContent: /\b(?:content|prompt|output) (?:\w+ ){0,6}(?:is|was|been) (?:blocked|filtered|censored)/,
		modelRefused: /(?:refused to (?:complete|respond|answer)|can not (?:help|assist) with (?:this|that))/,
		safeguards: /safeguards? (?:\w+ ){0,2}(?:flagged|blocked)/,
		recitation: /blocked.{0,20}\brecitation/,
		chinese: /(?:敏感|违规|不安全|不合规)(?:内容|词|信息)/,
	},
	accountBlocked: {
		blocked:
			/\b(?:account|organi[sz]ation|workspace|user|api access|your access)\b (?:\S+ ){0,4}(?:suspended|deactivated|disabled|banned|blocked|locked|restricted|terminated|frozen|paused)\b/,
		weBlocked:
			/\b(?:suspended|deactivated|disabled|banned|blocked|locked|restricted) (?:this|your) (?:account|organi[sz]ation)/,
		chinese: /(?:账[户号]|用户).{0,8}(?:封禁|禁用|锁定|冻结|停用)/,
	},
	noCredit: {
		lacking:
			/(?:insufficient|not enough|not have (?:enough|any|sufficient)|\bno|out of|zero|negative|requires more) (?:(?!load)\w+ ){0,2}(?:credits?|balance|funds|points)\b/,
		ranOut:
			/\b(?:credits?|(?<!load )balance|funds|points|wallet) (?:\w+ ){0,4}(?:too low|insufficient|exhausted|depleted|used up|expired|run out|empty|not enough|not sufficient)/,
		usedUp: /(?:used up|used all|exhausted|exceeded|depleted) (?:\w+ ){0,4}(?:credits?|points|balance)\b/,
		extraUsage: /\bextra usage\b/,
		paymentNeeded: /(?:payment required|no payment method|credit card (?:\w+ )?on file)/,
		billingOff:
			/(?:billing (?:\w+ ){0,3}(?:not active|disabled|not enabled|be enabled|required)|(?:enable|requires) billing|not active\W+(?:\w+ ){0,4}billing)/,
		inDebt: /\b(?:arrears|overdue|past due|unpaid|good standing)\b/,
		planEnded: /(?:subscription|plan|trial|package) (?:has |is )?(?:expired|ended|inactive)/,
		chinese: /(?:欠费|(?:余额|额度|积分|点数).{0,8}(?:不足|用尽|用完|耗尽)|套餐.{0,6}(?:到期|过期))/,
	},
	anyLimit: {
		english: /(?:limit|quota|exceed|exhaust|too many|allowance|allocation|\bcap\b|reached|used up|\bmax\b)/,
		chinese: /(?:限|超过|超出|过[高多]|最多|额度)/,
	},
	concurrent: {
		english: /(?:concurren|(?:parallel|simultaneous|in flight) requests)/,
		chinese: /并发/,
	},
	shortPeriod: {
		spelled: /(?:\bper|\/|\beach|\bevery) ?(?:1 |one |60 ?)?(?:min|minute|sec|second|60s)s?\b/,
		abbreviated: /\b(?:[io]?tpm|rpm|rps|qps|qpm)\b/,
		counted: /requests (?:per|in|within) \d+ ?(?:s|sec|seconds|minutes?)\b/,
		chinese: /(?:每分钟|每秒|分钟内)/,
	},
	longPeriod: {
		spelled: /(?:\bper|\/|\beach|\bevery|\bthis|\bfor the) ?(?:day|week|month|86400s)\b/,
		named: /\b(?:tpd|rpd|daily|weekly|monthly|today|tomorrow|billing (?:cycle|period))\b/,
		window: /(?:\b|\d)(?:h|hours?|days?|week|month) (?:\w+ )?(?:limit|window|quota)/,
		chinese: /(?:[每今当本][日天周月]|小时.{0,6}(?:上限|限额))/,
	},
	allowanceSpent: {
		planLimit:
			/(?:usage|session|plan|subscription|free|trial|spend|spending|credit|key|cost|hard) (?:\w+ )?(?<!rate |not your usage )(?:limits?|caps?)\b/,
		quotaGone:
			/(?<!disk |gpu |thinking |retry |error )(?:quota|budget) (?:\w+ ){0,4}(?:exceeded|exhausted|reached|spent|used up|depleted|not enough|insufficient)/,
		overQuota:
			/\b(?:exceed\w*|exhausted|reached|out of|insufficient|no|used up|not enough|hit) (?:(?!disk|gpu)\w+ ){0,4}(?:quota|allowance)/,
		yours: /(?:hit|exhausted) your (?:limit|capacity)/,
		freeTier: /free tier (?:\w+ ){0,5}exhausted/,
		chinese: /(?:使用上限|(?:配额|额度|用量).{0,6}(?:超|上限|不足|用尽))/,
	},
	overflow: {
		contextLimit:
			/(?:context (?:length|window|size|limit|overflow)(?! must)|maximum context|(?:max|maximum) (?:model|seq|sequence) len|\bn ctx\b)/,
		tooLong:
			/(?:prompt|input|conversation|request|messages?|payload|body|entity|context|history) (?:(?!took|tak|wait|ran|run|last)\w+ ){0,2}too (?:long|large|big)/,
		countExceeds:
			/(?:prompt|input|total|message|requested|content) (?:tokens?|length|size)(?: count)?.{0,60}(?:exceed|longer than|greater than|over the|should be|must be (?:<|less|at most))/,
		maximumInput: /(?:maximum|max) (?:allowed )?(?:prompt|input) (?:length|tokens?|size)/,
		inputAndOutput: /tokens \+ max (?:new )?tokens/,
		// vLLM takes the prompt off the window and reports what is left as an invalid output limit.
		noRoomLeft: /max tokens must be at least 1, got \d\d/,
		chinese: /(?:(?:上下文|输入|提示词|prompt).{0,12}(?:过长|超长|超过|超出|太长)|超[过出].{0,10}(?:上下文|最大长度))/,
	},
	unreachable: {
		errno: /\b(?:enotfound|eai again|econnrefused|enetunreach|ehostunreach|enetdown|getaddrinfo)\b/,
		sdk: /(?:^|: )(?:connection error|fetch failed|failed to fetch)/,
		noConnection:
			/(?:(?:unable to|can not|could not) (?:connect|resolve host)|connect (?:etimedout|timeout)|connection refused)/,
		noRoute: /(?:no such host|name resolution|network is (?:unreachable|down)|no route to host)/,
	},
	loading: {
		loadingModel: /(?<!(?:error|failed|while|when|try) )\bloading (?:the )?model\b(?! failed)/,
		isLoading: /\bis (?:still |currently )?(?:loading|being loaded|warming up|starting up)\b/,
	},
	modelGone: {
		notThere:
			/\b(?:models?|deployment|engine)\b.{0,100}(?:not found|not exist|not available|unavailable|not supported|not enabled|not activated|not allowed|not accessible|not loaded)/,
		retired:
			/\bmodel\b.{0,100}(?:decommissioned|deprecated|retired|discontinued|no longer|end of (?:its )?life|been removed|(?:is|been) disabled|as legacy)/,
		legacy: /(?:legacy model|model disabled|is no longer (?:available|offered|served))/,
		unknown:
			/(?:unknown|invalid|unsupported|no such|not a valid|unrecognized|could not find|not found the|unknown provider for) model\b(?! (?:output|response|param))/,
		notListed: /(?:supported (?:\w+ )?model names|no .?model name.? with)/,
		noRoute:
			/no (?:(?:\w+ )?(?:endpoints?|providers?) (?:\w+ )?(?:found|for|match|available for)|available (?:channel|distributor))/,
		noAccess:
			/(?:(?:not have|no|denied|lacks?) access to|(?:unable|not allowed) to access|no permission to use) (?:\w+ ){0,2}model/,
		offPlan:
			/(?:(?:plan|tier|subscription)\b.{0,30}not (?:support|include) (?:\w+ ){0,2}model|not (?:included|available) (?:in|on) (?:your|the) (?:\w+ ){0,3}(?:plan|tier|subscription)|model requires (?:\w+ ){1,2}(?:plan|subscription))/,
		notLoadable:
			/(?:(?:failed|unable) to load (?:the )?model|error loading model|no models? (?:is |are )?loaded|model requires more (?:\w+ )?memory)/,
		bedrock: /(?:model identifier is invalid|on demand throughput)/,
		chinese:
			/(?:模型.{0,40}(?:不存在|不可用|已下线|未开通|未配置)|无可用(?:的)?渠道|(?:不支持|无权(?:访问|使用))(?:该|此)?模型)/,
	},
	/** The model exists; something that the request asks of it does not. */
	featureMissing: {
		parameter: /unsupported (?:param|value)/,
		ability: /supports? (?:tool|image|function)/,
		named:
			/\b(?:temperature|top p|reasoning effort|tool choice|thinking|tools?|images?|param\w*|role|cache retention)\b.{0,40}(?:not supported|not allowed|deprecated|not enabled|not available)/,
	},
	forNow: {
		temporary: /(?:temporar(?:y|ily)|momentarily|transient|maintenance)/,
		rightNow: /(?:currently unavailable|unavailable right now|\bdegraded function)/,
		chinese: /(?:暂时|临时|维护)/,
	},
	keyRejected: {
		badKey:
			/\b(?:invalid|incorrect|missing|expired|revoked|wrong|no|bad|malformed) (?:\w+ ){0,2}(?:api ?key|credentials?|(?:access|auth|bearer|refresh|oauth|security|session) token|authentication|authorization)(?!s? (?:is |are )?available)/,
		keyIsBad:
			/(?:api ?key|credentials?|\btoken|jwt|sso session) (?:\w+ ){0,5}(?:not valid|invalid|expired|revoked|missing|required|disabled|leaked|not found|not set)/,
		failed:
			/(?:auth(?:entication)? (?:error|fail|required)|(?:failed to|could not|unable to) (?:authenticate|load (?:the default )?credentials))/,
		signIn:
			/(?:(?:log|sign) ?in (?:again|anew)|re ?authenticate|not (?:logged in|authenticated)|provider is not configured)/,
		chinese:
			/(?:(?:令牌|密钥|api ?key).{0,8}(?:无效|过期|错误|不正确|不可用)|无效的?(?:令牌|密钥)|(?:身份验证|鉴权|认证)失败)/,
	},
	accessDenied: {
		permission:
			/(?:(?:not have|insufficient|no) permissions?|not authori[sz]ed|only authori[sz]ed for|missing scopes?)/,
		region:
			/(?:(?:location|country|region|territory)\b.{0,30}not (?:supported|available)|unsupported (?:country|region|location)|not available in your)/,
		unverified: /(?:organi[sz]ation must be verified|verify your (?:account|organi))/,
		chinese: /(?:无权|没有权限|未授权)/,
	},
	overload: {
		overloaded: /(?:overload|high (?:demand|load|traffic)|heavy (?:load|traffic)|saturated)/,
		busy: /(?:server|service|system|engine|model|provider|worker)s? (?:\w+ ){0,2}busy/,
		capacity:
			/(?:\b(?:at|no|over|out of|insufficient|not enough) (?:\w+ )?capacity|capacity (?:\w+ )?(?:exceeded|exhausted|constraint|reached))/,
		noBackend:
			/(?:no (?:healthy|available) (?:upstream|accounts?|instances?|servers?|workers?|backends?|slots?)|queue (?:is )?full|too many connections)/,
		chinese: /(?:负载|饱和|繁忙|过载|拥挤|访问量过大)/,
	},
	throttle: {
		rateLimit: /(?:rate ?limit|throttl|request (?:rate|limit))/,
		tooMany: /too many (?:(?:\w+ )?requests|tokens.{0,12}wait)/,
		tooFast: /(?:slow down|rate exceeded|too (?:quickly|fast|frequent))/,
		pool: /(?:accounts? (?:is|are) (?:\w+ )?limited|cooling down)/,
		sharedCapacity: /resource (?:has been |is )?exhausted/,
		chinese: /(?:限流|限速|速率|频率|频繁|请求(?:过多|过快|数限制))/,
	},
	badGeneration: {
		garbage: /(?:\bnan\b|model (?:produced|generated) (?:an )?invalid)/,
		format: /while expecting start token/,
		toolCall: /(?:failed to (?:call a function|parse tool call)|error parsing tool call)/,
		noResponse: /\b(?:empty|no|not return a|invalid|incomplete|malformed) (?:response|completion)\b(?! format| schema)/,
	},
	badRequest: {
		badPart:
			/(?:invalid|unsupported|unknown|unrecognized|unexpected|missing|illegal|malformed) (?:required |request )?(?:param|argument|value|field|propert|schema|role|keyword|signature|tool|function|image|message|json (?:payload|schema|body))/,
		mustBe: /\b(?:must|has to) (?:not )?(?:be|have|contain|come|match|start|begin|alternate|follow|include)\b/,
		schema:
			/(?:field required|extra (?:forbidden|inputs)|can not be (?:empty|modified)|validation (?:error|failed)|failed to deserialize)/,
		unsupported: /(?:(?:does|do) not support|is (?:not supported|unsupported))/,
		template: /(?:jinja|chat template)/,
		history: /(?:thought signature|encrypted content|tool result.{0,80}tool use|tool use.{0,80}tool result)/,
		chinese: /(?:参数.{0,8}(?:错误|有误|无效|非法|不合法)|格式(?:错误|不正确))/,
	},
	connectionBroke: {
		errno: /\b(?:econn\w+|etimedout|epipe|eproto|und err|err (?:http2|ssl|stream|socket)|broken pipe|hang ?up)\b/,
		broke:
			/(?:connection|socket|stream|peer|transport) (?:\w+ ){0,3}(?:reset|closed|lost|aborted|dropped|interrupted|disconnected|terminated|broken|ended)/,
		// The user's own abort is no error, so these are the server's or a proxy's.
		aborted: /(?:finish reason:? abort|operation was aborted)/,
		timedOut: /(?:timed out|deadline (?:exceeded|expired)|context canceled)/,
		chinese: /(?:超时|连接.{0,4}(?:失败|中断|断开|重置)|网络(?:错误|异常))/,
	},
	/** Plain enough to be believed under a 400, which gateways send for faults of their own. */
	ownFault: {
		internal: /(?:internal (?:server |service )?(?:error|failure)|(?:内部|系统)错误)/,
		later: /(?:(?:try again|retry) (?:later|shortly|in a)|稍后(?:再|重)?试)/,
		crashed: /(?:crashed|\bdied\b|restarting|unloaded|out of memory)/,
	},
	/** From here on, loose keywords, which count only where there is no status. */
	faultKeyword: {
		network:
			/(?:time ?out|\beof\b|terminated|premature|web ?socket|http\/?2|goaway|protocol error|\b(?:u?tls|ssl|dns|sse)\b|dial tcp|network|stream(?:ing)? (?:error|event|fail)|input stream)/,
		unparsable:
			/(?:json at position|end of json input|is not valid json|incomplete (?:json|chunked|read)|json parse error|could not parse|error (?:decoding|reading|sending))/,
		server:
			/(?:server (?:had an )?error|unavailable|bad gateway|unreachable|upstream|(?:response|generation|inference|request) failed|unable to process|服务(?:器)?(?:异常|错误|不可用)|(?:请求|调用)失败)/,
		vague:
			/(?:(?:an|unexpected|unknown) error (?:occurred|while)|(?:encounter|experienc)\w+ (?:an? )?(?:issue|problem|error)|something went wrong|(?:please|you can) (?:try again|retry))/,
	},
	deniedKeyword: {
		denied: /(?:forbidden|unauthori[sz]ed|(?:permission|access) (?:is )?denied)/,
	},
	invalidKeyword: {
		invalid:
			/(?:bad request|invalid (?:request|input)|(?:is|are) required|is not valid(?! json)|out of range|improperly formed)/,
	},
} satisfies Record<string, Record<string, RegExp>>;

export type Idea = keyof typeof WORDING;

/** A pattern that matches any phrase of the ideas. */
export function anyPhraseOf(...ideas: Idea[]): RegExp {
	return new RegExp(ideas.flatMap((idea) => Object.values(WORDING[idea]).map(({ source }) => source)).join("|"));
}
