// The page's behaviour. The daemon renders and escapes all content; this only places it, and calls the API.

/** @type {(selector: string) => any} */
const $ = (selector) => document.querySelector(selector);

// Storage is private to this port, as a cookie would not be.
const given = new URLSearchParams(location.search).get("token");
if (given) history.replaceState(null, "", `/${location.hash}`);
const token = given ?? localStorage.getItem("token") ?? "";
const headers = { authorization: `Bearer ${token}` };

/** @type {(route: string, body?: object) => Promise<any>} */
async function call(route, body) {
	const response = await fetch(route, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) });
	const reply = await response.json();
	if (!response.ok) throw new Error([reply.cause, reply.next].filter(Boolean).join("; "));
	return reply;
}

let toastTimer = 0;

/** @type {(text: string, failed?: boolean) => void} */
function toast(text, failed = false) {
	Object.assign($("#toast"), { textContent: text, hidden: !text, className: failed ? "failed" : "" });
	clearTimeout(toastTimer);
	toastTimer = setTimeout(() => toast(""), failed ? 15000 : 6000);
}

/**
 * Makes `old` like `fresh`, and keeps what is open, typed, focused or loaded.
 * @type {(old: Element, fresh: Element | DocumentFragment) => void}
 */
function morph(old, fresh) {
	const wanted = [...fresh.childNodes];
	const key = (/** @type {any} */ node) => `${node.nodeName}#${node.id ?? ""}`;
	const keys = new Set(wanted.map(key));
	for (const node of [...old.childNodes]) if (!keys.has(key(node))) node.remove();
	wanted.forEach((next, index) => {
		const node = old.childNodes[index];
		if (!node || key(node) !== key(next)) old.insertBefore(next, node ?? null);
		else if (node instanceof HTMLElement && next instanceof HTMLElement) update(node, next);
		else if (node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
	});
	while (old.childNodes.length > wanted.length) old.lastChild?.remove();
}

/** @type {(node: HTMLElement, next: HTMLElement) => void} */
function update(node, next) {
	const isStale = node.dataset.version !== next.dataset.version;
	for (const { name } of [...node.attributes]) {
		if (!next.hasAttribute(name) && !["open", "disabled"].includes(name)) node.removeAttribute(name);
	}
	for (const { name, value } of next.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);
	if (!("lazy" in next.dataset)) morph(node, next);
	if (isStale) load(node);
}

/** @type {(goal: HTMLElement) => Promise<void>} */
async function load(goal) {
	const body = goal.querySelector(":scope[open] > [data-lazy]");
	if (body) await attempt(async () => (body.innerHTML = (await call(`/page/goal?id=${goal.id}`)).text));
}

/** @type {(work: () => Promise<unknown>) => Promise<void>} */
async function attempt(work) {
	try {
		await work();
	} catch (error) {
		const isLost = error instanceof TypeError;
		toast(
			isLost ? "vigil did not answer, so this may not have been done." : /** @type {Error} */ (error).message,
			true,
		);
	}
}

/** @type {(title: string, text: string, offer?: { token: string, can_include_changes: boolean }) => void} */
function showSheet(title, text, offer) {
	$("#sheet h2").textContent = title;
	$("#sheet pre").textContent = text;
	$("#include").hidden = !offer?.can_include_changes;
	$("#approve").hidden = !offer;
	$("#approve").onclick = () => {
		$("#sheet").close();
		const body = { token: offer?.token, include_changes: $("#include input").checked };
		attempt(async () => toast((await call("/v1/ready", body)).text));
	};
	$("#sheet").showModal();
}

/** @type {(source: HTMLElement, button: HTMLButtonElement) => Promise<void>} */
async function act(source, button) {
	const { post, body, view, ready, confirm: question } = source.dataset;
	if (question && !confirm(question)) return;
	button.disabled = true;
	await attempt(async () => {
		if (view) showSheet(`${view}, whose pane is at: vigil attach ${view}`, (await call(`/v1/view?agent=${view}`)).text);
		if (ready !== undefined) {
			const offer = await call("/v1/ready");
			showSheet("Ready?", offer.text, offer);
		}
		if (post) {
			const form = source instanceof HTMLFormElement ? source : undefined;
			toast((await call(post, { ...JSON.parse(body ?? "{}"), ...Object.fromEntries(new FormData(form)) })).text);
			form?.reset();
		}
	});
	button.disabled = false;
}

/** @type {(text: string) => void} */
function warn(text) {
	Object.assign($("#link"), { textContent: text, hidden: !text });
	$("#night").classList.toggle("stale", Boolean(text));
}

function goToHash() {
	document.getElementById(location.hash.slice(1))?.scrollIntoView({ block: "center" });
}

/** @type {(html: string) => void} */
function show(html) {
	const template = Object.assign(document.createElement("template"), { innerHTML: html });
	const isFirst = !$("#top");
	morph($("#night"), template.content);
	document.title = `${$("#top").dataset.title} · vigil`;
	warn("");
	if (isFirst) goToHash();
}

/** Returns when the stream ends, and says whether to try again. */
async function listen() {
	// The daemon sends something every 15 s, and a phone that slept may never see its connection close.
	const silence = new AbortController();
	const watch = () => setTimeout(() => silence.abort(), 40000);
	let timer = watch();
	const response = await fetch("/page/live", { headers, signal: silence.signal });
	if (response.status === 401) return false;
	if (!response.ok || !response.body) return true;
	localStorage.setItem("token", token);
	const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
	let unread = "";
	for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
		clearTimeout(timer);
		timer = watch();
		const lines = (unread + chunk.value).split("\n");
		unread = lines.pop() ?? "";
		for (const line of lines) if (line.startsWith("data:")) show(JSON.parse(line.slice(5)));
	}
	return true;
}

async function follow() {
	while (await listen().catch(() => true)) {
		warn("The connection is lost, so this may be out of date. Trying again…");
		await new Promise((resolve) => setTimeout(resolve, 2000));
	}
	$("#night").replaceChildren();
	warn("This page needs its token. Run “vigil web” in the project, and open the address that it prints.");
}

addEventListener("click", ({ target }) => {
	const button = target instanceof Element && target.closest("button[data-post], [data-view], [data-ready]");
	if (button instanceof HTMLButtonElement) act(button, button);
});
addEventListener("submit", (event) => {
	event.preventDefault();
	const form = /** @type {HTMLFormElement} */ (event.target);
	act(form, /** @type {HTMLButtonElement} */ (form.querySelector("button")));
});
addEventListener("toggle", ({ target }) => load(/** @type {HTMLElement} */ (target)), true);
$("#close").onclick = () => $("#sheet").close();
follow();
