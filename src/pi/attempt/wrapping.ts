// Puts a wrapper before a provider, in the way that changes least for everyone else. pi has two ways to register, and
// each undoes the other. A native provider has both `stream` and `streamSimple`, and lies under models.json. A config
// lies over models.json, and gets the calls of both in its one `streamSimple`.
import type { OAuthCredential, Provider, SimpleStreamOptions } from "@earendil-works/pi-ai";
import { getProviders, VERSION } from "../../sdk.ts";
import type { Access } from "../accounts/keys.ts";
import { outermost, type PiModel, type Registry, Wrapper, wrapperOf } from "./wrapper.ts";

/** From this version on, a provider can take a protocol's requests without listing a model. */
const LISTS_APIS = VERSION.localeCompare("1.11", "en", { numeric: true }) >= 0;

/** Only `streamSimple` takes these. */
const looksSimple = (options: SimpleStreamOptions): boolean => "reasoning" in options || "thinkingBudgets" in options;

/** Does nothing if the model's requests pass through a wrapper already. Another extension may have replaced it since. */
export function wrapProvider(access: Access, model: PiModel): void {
	const { registry, memory } = access;
	const id = model.provider;
	const native = registry.getRegisteredNativeProvider(id);
	const config = registry.getRegisteredProviderConfig(id);
	const earlier = wrapperOf(outermost(registry, id));
	earlier?.serve(access);
	if (earlier && !earlier.apis.includes(model.api)) earlier.apis.push(model.api);
	if (earlier && (native || config?.api === model.api)) return;
	// Two extensions that each wrapped whenever they were not outermost would add a layer with every request.
	if (memory.layered.has(id) && !earlier && outermost(registry, id)) return;
	const current = native ?? registry.getProvider(id);
	if (!current) return;
	const wrapper = earlier ?? new Wrapper(current, access);
	if (!earlier) wrapper.apis.push(model.api);

	if (!registerNatively(registry, current, wrapper, model)) registerAsConfig(registry, wrapper, model);
}

/** Returns false if that would cost something: another extension's config, or a models.json that stays live. */
function registerNatively(
	registry: Registry,
	current: Provider,
	wrapper: Wrapper,
	{ provider: id, api }: PiModel,
): boolean {
	const config = registry.getRegisteredProviderConfig(id);
	const keepsApis = !config?.models || config.api === api || config.models.every((model) => model.api);
	const hasOtherStream = config?.streamSimple && !wrapperOf(config.streamSimple) && config.api !== api;
	const needsOwnAuth =
		current.auth.oauth &&
		!config?.oauth &&
		registry.getRegisteredProviderIds().some((other) => other.startsWith(`${id}@`));
	const isOnlyWay = registry.getRegisteredNativeProvider(id) || !keepsApis || hasOtherStream || needsOwnAuth;
	const isBuiltIn = (getProviders() as string[]).includes(id) || current.refreshModels || current.auth.oauth;
	if (!isOnlyWay && (config || !(isBuiltIn || LISTS_APIS))) return false;
	const provider = isOnlyWay || isBuiltIn ? standIn(current, wrapper) : bare(id, wrapper);
	registry.registerProvider(provider);
	// Where pi lays models.json over a stand-in, that holds a frozen copy of the file too.
	return Boolean(isOnlyWay) || !isBuiltIn || registry.getProvider(id) === provider;
}

function registerAsConfig(registry: Registry, wrapper: Wrapper, { provider: id, api }: PiModel): void {
	const config = registry.getRegisteredProviderConfig(id);
	const oauth = config?.oauth && {
		...config.oauth,
		refreshToken: sparing(wrapper, config.oauth.refreshToken.bind(config.oauth)),
	};
	registry.registerProvider(id, { api, streamSimple: wrapper.method(looksSimple), oauth });
}

function methodsOf(wrapper: Wrapper): Pick<Provider, "stream" | "streamSimple"> {
	return { stream: wrapper.method(() => false) as Provider["stream"], streamSimple: wrapper.method(() => true) };
}

/** For a provider that is all in models.json, which thus stays live. */
function bare(id: string, wrapper: Wrapper): Provider {
	return { id, name: id, auth: {}, getModels: () => [], chatApis: wrapper.apis, ...methodsOf(wrapper) };
}

/** The provider with the wrapper's methods. Its other members are read from it, since a class may have private fields. */
function standIn(provider: Provider, wrapper: Wrapper): Provider {
	const { oauth } = provider.auth;
	const refresh =
		oauth && sparing(wrapper, (login: OAuthCredential, signal: AbortSignal) => oauth.refresh(login, signal));
	const auth = oauth ? inFrontOf(provider.auth, { oauth: inFrontOf(oauth, { refresh }) }) : provider.auth;
	return inFrontOf(provider, { auth, ...methodsOf(wrapper) });
}

function inFrontOf<Inner extends object>(inner: Inner, own: Partial<Inner>): Inner {
	for (let holder = inner; holder && holder !== Object.prototype; holder = Object.getPrototypeOf(holder)) {
		for (const key of Object.getOwnPropertyNames(holder).filter((name) => !(name in own))) {
			const get = (): unknown => {
				const member = Reflect.get(inner, key);
				return typeof member === "function" ? member.bind(inner) : member;
			};
			Object.defineProperty(own, key, { enumerable: true, get });
		}
	}
	return own as Inner;
}

/** pi refreshes its own login before the wrapper runs, and a dead one would fail a request on another account. */
function sparing<Login, Rest extends unknown[]>(
	wrapper: Wrapper,
	refresh: (login: Login, ...rest: Rest) => Promise<Login>,
): (login: Login, ...rest: Rest) => Promise<Login> {
	return async (login, ...rest) => (wrapper.liveAccount === undefined ? refresh(login, ...rest) : login);
}
