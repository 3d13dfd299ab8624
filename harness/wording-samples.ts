// For each alternative of each phrase in wording.ts: an error that says it, and after `|` a near miss that does not.
// They were written for these tests, and are model-labelled.
import type { ErrorClass } from "../src/core/failure/failure.ts";
import type { Idea } from "../src/core/failure/wording.ts";

export interface IdeaSamples {
	/** The class of every sample. */
	class: ErrorClass;
	pairs: [sample: string, nearMiss: string][];
}

function samples(errorClass: ErrorClass, lines: string): IdeaSamples {
	const pairs = lines
		.trim()
		.split("\n")
		.map((line) => line.trim().split(" | ") as [string, string]);
	return { class: errorClass, pairs };
}

export const WORDING_SAMPLES: Record<Idea, IdeaSamples> = {
	refusal: samples(
		"content_policy",
		`400 The prompt triggered our content management policy | 400 The prompt triggered a retry policy
		400 The safety system has blocked this | 503 The safety system is starting
		The model can't help with this; start anew | We can help with this error
		Its safeguards have flagged this turn | The safeguards page has moved
		The candidate got blocked; cause: RECITATION | The recitation tool is unknown
		400 Your input was flagged | 400 The flagged field is unknown
		400 Output may hold inappropriate content | 400 Header names are case sensitive
		400 We limit this for safety reasons | 400 We limit this for other reasons
		400 Content Exists Risk | 400 Content exists already
		400 The prompt that you sent was blocked | 403 The port was blocked
		The model refused to answer | The host refused to connect
		400 输入含有敏感词 | 400 参数区分大小写敏感`,
	),
	accountBlocked: samples(
		"auth",
		`429 Your account has been suspended | 429 Your request has been suspended
		400 We have locked this account | 500 We have locked this table
		500 该账户已被封禁 | 500 该功能已被禁用`,
	),
	noCredit: samples(
		"quota",
		`429 Insufficient account balance | 502 no load balance target
		400 Your credits are exhausted | 503 load balance pool is empty
		429 You have used up your free credits | 429 You have used up your retries
		400 You are out of extra usage | 400 extra inputs in usage
		403 Payment required | 503 Payment service timed out
		401 No payment method | 400 No such method
		403 This needs a credit card on file | 403 Credit card numbers are masked
		403 Billing is not active | 429 See billing for higher limits
		403 Please enable billing | 403 Please enable cookies before billing
		429 Your account is not active, please check your billing | 429 The stream is not active
		400 The account is in arrears | 400 The arrays differ
		403 An invoice is overdue | 504 The reply is over its due time
		403 Your payment is past due | 400 The date is in the past
		403 You have an unpaid invoice | 403 This is a paid feature
		400 Make sure that your account is in good standing | 429 There is a standing limit
		429 Your subscription has expired | 401 Your session has expired
		403 账号已欠费 | 403 账号费率未配置
		429 余额不足 | 503 资源不足
		429 套餐已到期 | 401 令牌已到期`,
	),
	anyLimit: samples(
		"quota",
		`429 Daily limit | 503 Daily restart
		429 Daily quota | 503 Daily quote failed
		429 Daily tokens exceeded | 503 Daily export
		429 Daily tokens exhausted | 503 Daily exercise
		429 Too many today | 503 Too slow today
		429 Your weekly allowance | 403 Allowed weekly only
		429 Your daily free allocation | 500 The daily allocator broke
		429 Monthly cap | 503 Monthly capture
		429 Daily ceiling reached | 503 Not reachable today
		429 Today is used up | 503 Not used today
		429 Max 50 per day | 400 Maximal 50 per day
		429 今日已达上限 | 503 今日升级
		429 超过每日次数 | 503 每日经过
		429 超出每月用量 | 503 每月导出
		429 今日请求过多 | 503 今日请求过后
		429 每天最多 50 次 | 503 每天最早 5 点
		429 本月额度 | 503 本月进度`,
	),
	concurrent: samples(
		"rate_limit",
		`403 Concurrency limit | 409 The current limit changed
		403 Too many parallel requests | 400 Parallel tool calls are off
		400 并发超限 | 400 合并失败`,
	),
	shortPeriod: samples(
		"rate_limit",
		`403 Quota of tokens per minute | 400 The limit is per message
		403 TPM limit | 500 TPU limit
		403 RPM limit | 500 rpmdb limit
		403 RPS limit | 500 RPC limit
		403 QPS limit | 500 QoS limit
		403 QPM limit | 500 npm limit
		403 Limit of 5 requests in 10 seconds | 504 5 requests in a row timed out
		403 每分钟最多 5 次 | 403 每部分最多 5 个
		403 每秒最多 5 次 | 403 每次最多 5 个
		403 1 分钟内最多 5 次 | 403 1 个文件内最多 5 处`,
	),
	longPeriod: samples(
		"quota",
		`429 Limit of requests per day | 429 Limit of requests per deployment
		429 TPD limit | 429 TPM limit
		429 RPD limit | 429 RPS limit
		429 Daily limit | 429 Dial limit
		429 Weekly limit | 429 Weak limit
		429 Monthly limit | 429 Monthlong outage
		429 Limit reached for today | 429 Limit reached for now
		429 Limit reached; come back tomorrow | 429 Limit reached; come back soon
		429 Limit reached in the billing cycle | 429 Limit reached; see billing
		429 5-hour limit | 429 Our limit
		429 每日限额 | 429 每秒限额
		429 5 小时使用上限 | 503 维护 1 小时`,
	),
	allowanceSpent: samples(
		"quota",
		`429 You have met your usage limit | 429 A server limit, not your usage limit
		403 The quota is exhausted | 500 Disk quota exceeded
		429 You exceeded your current quota | 500 Exceeded the disk quota
		429 You've hit your limit | 429 You've hit your stride
		403 The free tier of the model is exhausted | 503 The free tier is busy
		429 已达到使用上限 | 429 已达到速率上限
		429 配额不足 | 503 内存不足`,
	),
	overflow: samples(
		"context_overflow",
		`400 Over the context window | 400 context length must be positive
		400 Over the maximum context | 400 Over the maximum count
		400 Over max_model_len | 400 Over max_model_count
		400 n_ctx is 4096 | 400 An ctx is missing
		400 The prompt is too long | 400 The name is too long
		400 The input token count (9000) exceeds 8000 | 400 The input token is invalid
		400 The maximum prompt length is 8000 | 400 The maximum output length is 8000
		422 inputs tokens + max_new_tokens is over 4096 | 422 max_new_tokens is over 4096
		400 max_tokens must be at least 1, got -250 | 400 max_tokens must be at least 1, got 0
		400 上下文过长 | 400 名称过长
		400 超出模型最大长度 | 400 超出模型最大并发`,
	),
	unreachable: samples(
		"transient",
		`ENOTFOUND host | NOT_FOUND host
		EAI_AGAIN | Try again
		ECONNREFUSED | ECONNRESET
		ENETUNREACH | Upstream unreachable
		EHOSTUNREACH | Host unknown to the router
		ENETDOWN | Net down payment
		getaddrinfo failed | get_address failed
		Connection error. | An upstream connection error
		Unable to connect | Unable to continue
		Connect Timeout Error | Read timeout
		Connection refused | Connection reset
		no such host | no such hook
		Failure in name resolution | Failure in image resolution
		Network is unreachable | Network is slow
		No route to host | No route to that model`,
	),
	loading: samples(
		"transient",
		`503 Loading model | 500 Error loading model
		400 It is currently loading | 400 It is currently uploading`,
	),
	modelGone: samples(
		"model_unavailable",
		`400 The model foo does not exist | 400 The file foo does not exist
		400 The model foo was retired | 400 The field foo was retired
		403 This is a legacy model | 400 This is a legacy field
		403 Model disabled | 403 Search disabled
		400 The supported model names are a and b | 400 The supported role names are a and b
		400 There is no 'model_name' with this string | 400 There is no 'tool_name' with this string
		403 This model requires a subscription | 400 This model requires a prompt
		400 foo is no longer available | 400 foo is no longer needed
		400 Unknown model | 400 Invalid model output
		400 No endpoints found for foo | 503 No endpoints are healthy
		403 You do not have access to the model | 403 You do not have access to the file
		403 Your plan does not include this model | 403 Your plan does not include search
		403 foo is not included in your plan | 400 foo is not included in the list
		500 Failed to load model | 500 Failed to load image
		500 Error loading model | 503 Loading model
		400 No models loaded | 400 No tools loaded
		500 The model requires more system memory | 500 The sort requires more memory
		400 The model identifier is invalid | 400 The tool identifier is invalid
		400 It cannot run with on-demand throughput | 429 Throughput is in demand
		400 模型 foo 不存在 | 400 文件 foo 不存在
		503 无可用渠道 | 503 无可用实例
		403 无权使用该模型 | 403 无权使用该接口`,
	),
	featureMissing: samples(
		"invalid_request",
		`404 Unsupported parameter | 404 Unsupported path
		404 No endpoints found that support tool use | 404 No endpoints found; ask support
		404 For this model temperature is not supported | 404 This model is not supported`,
	),
	forNow: samples(
		"transient",
		`404 The model is temporarily unavailable | 400 The temperature is unavailable
		400 Back momentarily | 400 Bad momentum
		400 A transient fault | 400 A transit fault
		403 Down for maintenance | 403 Ask the maintainer
		404 The model is currently unavailable | 404 The model is unavailable
		404 The model is unavailable right now | 404 The model is unavailable in this region
		400 DEGRADED function cannot be invoked | 400 That function cannot be invoked
		400 暂时无法处理 | 400 暂停的任务
		400 临时故障 | 400 临界值
		403 系统维护中 | 403 系统保护中`,
	),
	keyRejected: samples(
		"auth",
		`400 Incorrect API key | 503 No credentials available
		400 The token has expired | 400 The tokenizer has expired
		500 Authentication failed | 500 Allocation failed
		Could not load the default credentials | Could not load the default config
		Please sign in again | Please send it again
		Please re-authenticate | Please reattach it
		You are not logged in | The error is not logged
		Provider is not configured: acme | Proxy is not configured
		400 令牌无效 | 400 参数无效
		400 无效的密钥 | 400 无效的参数
		500 鉴权失败 | 500 生成失败`,
	),
	accessDenied: samples(
		"auth",
		`400 You do not have permission | 400 You do not have a prompt
		400 Not authorized for this | 400 Not authored here
		400 This credential is only authorized for another app | 400 It is only meant for another app
		400 Missing scopes: model.request | 400 Missing stops
		400 Your country is not supported | 400 Your format is not supported
		400 Unsupported region | 400 Unsupported regex
		400 It is not available in your area | 400 It is not available in JSON
		400 Your organization must be verified | 400 The signature must be verified
		400 Please verify your account | 400 Please verify your input
		400 无权操作 | 400 无效操作
		400 没有权限 | 400 没有内容
		400 未授权 | 400 未指定`,
	),
	overload: samples(
		"transient",
		`429 Overloaded | 400 Overlong
		429 We see high demand | 400 We see high values
		429 Under heavy load | 400 A heavy payload
		429 The pool is saturated | 400 Bad saturation
		429 The server is busy | 409 The file is busy
		429 We are at capacity | 400 The capacity field is wrong
		429 Capacity exceeded | 429 Rate exceeded
		429 No available workers | 400 No available tools
		429 The queue is full | 400 The list is full
		429 Too many connections | 429 Too many requests
		429 负载过高 | 429 频率过高
		429 上游已饱和 | 429 上游已限流
		429 服务繁忙 | 429 请求频繁
		429 模型过载 | 400 模型过期
		429 当前太拥挤 | 429 当前太快
		429 访问量过大 | 400 文件过大`,
	),
	throttle: samples(
		"rate_limit",
		`403 Rate limited | 400 The rate is wrong
		400 Throttled | 400 Throughput
		403 Over the request limit | 400 Over the nesting limit
		400 Too many requests | 400 Too many tools
		503 Slow down | 503 Slow start
		400 Rate exceeded | 400 Size exceeded
		403 You send too quickly | 400 It ended too early
		503 All accounts are currently limited | 503 All accounts are currently listed
		503 The credentials are cooling down | 503 The server is going down
		Resource has been exhausted | Resource has been moved
		400 已被限流 | 400 已被分流
		400 已被限速 | 400 已被加速
		400 速率受限 | 400 效率受限
		400 频率过高 | 400 概率过高
		400 请求频繁 | 400 视频错误
		400 请求过多 | 400 请求过大`,
	),
	badGeneration: samples(
		"transient",
		`400 The tensor holds NaN | 400 The nano size is wrong
		400 The model produced invalid content | 400 The user produced invalid content
		400 Got 17 while expecting start token 20 | 400 Got 17 while expecting a string
		400 Failed to call a function | 400 Failed to define a function
		400 error parsing tool call | 400 error parsing tool schema
		400 Empty response | 400 Invalid response format`,
	),
	badRequest: samples(
		"invalid_request",
		`500 Unknown parameter foo | 500 Unknown fault
		500 The last message must be the user's | 500 You must retry
		500 Field required | 500 Restart required
		500 Extra inputs were given | 500 Extra time was taken
		500 Text cannot be empty | 500 It cannot be reached
		500 Validation failed | 500 Invalidation is slow
		500 Failed to deserialize | 500 Failed to schedule
		500 It does not support that | 500 Ask support about that
		500 That is unsupported | 500 That is unsuccessful
		500 Jinja raised | 500 Ninja raised
		500 The chat template raised | 500 The chat server raised
		500 Bad thought signature | 500 Bad thought
		500 Bad encrypted content | 500 Bad encrypted link
		500 A tool_result has no tool_use | 500 A tool_result was slow
		500 A tool_use has no tool_result | 500 A tool_use was slow
		500 参数有误 | 500 服务有误
		500 格式错误 | 500 未知错误`,
	),
	connectionBroke: samples(
		"transient",
		`400 ECONNRESET | 400 economy
		Provider finish_reason: abort | 400 Bad finish reason
		This operation was aborted | 400 Bad operation
		400 ETIMEDOUT | 400 Bad timeout value
		400 EPIPE | 400 Bad pipe
		400 EPROTO | 400 Bad proto
		400 UND_ERR_CLOSED | 400 Found errors
		400 ERR_HTTP2_STREAM_ERROR | 400 ERR_INVALID_ARG
		400 Broken pipe | 400 Broken pipeline
		400 socket hang up | 400 socket hangs
		400 The connection was reset | 400 The counter was reset
		400 The upstream timed out | 400 The timed field is out of range
		400 Deadline exceeded | 400 Deadline is malformed
		400 context canceled | 400 context cached
		400 请求超时 | 400 请求超长
		400 连接中断 | 400 连接参数
		400 网络异常 | 400 网络搜索`,
	),
	ownFault: samples(
		"transient",
		`400 Internal error | 400 Internal field
		400 内部错误 | 400 内容错误
		400 Try again later | 400 Try again with less
		400 请稍后再试 | 400 请修改后再试
		400 The worker crashed | 400 Bad crash report
		400 The engine died | 400 It was studied
		400 It is restarting | 400 Bad restart flag
		400 The model was unloaded | 400 The file was uploaded
		400 Out of memory | 400 Out of range`,
	),
	faultKeyword: samples(
		"transient",
		`Timeout | Time is odd
		Unexpected EOF | Thereof
		terminated | terminal
		Premature close | Mature close
		WebSocket 1006 | Socket 1006
		HTTP/2 fault | HTTP/1 fault
		GOAWAY | Go on
		PROTOCOL_ERROR | Protocol unknown
		Bad TLS record | Bad titles
		dial tcp | dial tone
		Network fault | Net fault
		Streaming failed | Screening failed
		Error in input stream | Error in input field
		请求失败 | 请求失效
		The engine encountered an issue | The engine encountered a comet
		Bad token in JSON at position 5 | Bad token at position 5
		Early end of JSON input | Early end of input
		That is not valid JSON | That is not JSON5
		Incomplete chunked body | Incomplete form
		JSON parse error | JSON path error
		Could not parse it | Could not pay it
		Error decoding the body | Error defining the body
		The server had an error | The client had an error
		Unavailable | Unassailable
		Bad gateway | Bad gate
		Backend unreachable | Backend unread
		Upstream said no | Downstream said no
		Inference failed | Interference
		Unable to process it | Unable to promise it
		服务异常 | 数值异常
		An error occurred | No error was given
		Something went wrong | Something went well
		Please try again | Please try another`,
	),
	deniedKeyword: samples(
		"auth",
		`Forbidden | Forgotten
		Unauthorized | Unauthored
		Access denied | Access delayed`,
	),
	invalidKeyword: samples(
		"invalid_request",
		`Bad request | Bad luck
		Invalid input | Invalid state
		Messages are required | Patience is rewarded
		That is not valid | That is not vital
		Out of range | Out of reach
		Improperly formed | Properly formed`,
	),
};
