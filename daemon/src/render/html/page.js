// The page's behaviour. The daemon renders and escapes all content; this only places it, and calls the API.

/** @type {(selector: string, within?: ParentNode) => any} */
const $ = (selector, within = document) => within.querySelector(selector);
/** @type {(selector: string, within?: ParentNode) => any[]} */
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
/** @type {(tag: string, properties?: object, ...children: (Node | string)[]) => any} */
function make(tag, properties = {}, ...children) {
	const element = Object.assign(document.createElement(tag), properties);
	element.append(...children);
	return element;
}

// 1. The API. No request stays open, since a browser has only six for all of its tabs.

// Storage is private to this port, as a cookie would not be.
const given = new URLSearchParams(location.search).get("token");
if (given) history.replaceState(null, "", `/${location.hash}`);
const token = given ?? localStorage.getItem("token") ?? "";
const headers = { authorization: `Bearer ${token}` };

class Unanswered extends Error {}
class Unwelcome extends Error {}

/** @type {(route: string, body?: object) => Promise<any>} */
async function call(route, body) {
	const signal = body ? null : AbortSignal.timeout(60000);
	const sent = fetch(route, { headers, signal, method: body ? "POST" : "GET", body: JSON.stringify(body) });
	const response = await sent.catch(() => undefined);
	// A proxy answers for a daemon that has ended, and not in JSON.
	const reply = await response?.json().catch(() => undefined);
	if (!response || !reply || (!response.ok && !reply.cause)) {
		throw new Unanswered(
			`vigil did not answer${body ? ", so this may not have been done" : ""}. “vigil up” starts it.`,
		);
	}
	const words = [reply.cause, reply.next].filter(Boolean).join("; ");
	if (!response.ok) throw response.status === 401 ? new Unwelcome(words) : new Error(words);
	return reply;
}

let toastTimer = 0;

/** @type {(text: string, failed?: boolean) => void} */
function toast(text, failed = false) {
	Object.assign($("#toast"), { textContent: text, hidden: !text, className: failed ? "failed" : "" });
	clearTimeout(toastTimer);
	toastTimer = setTimeout(() => toast(""), (failed ? 15000 : 6000) + 30 * text.length);
}

/** @type {(work: () => Promise<unknown>) => Promise<void>} */
async function attempt(work) {
	try {
		await work();
	} catch (error) {
		toast(/** @type {Error} */ (error).message, true);
	}
}

// 2. Placing content, so that what is open, typed, focused or loaded stays.

/** How long a control must have stood still, with one meaning, before a press on it counts. */
const SEEN_MS = 600;
/** @type {WeakMap<Element, number>} */
const settling = new WeakMap();
const CONTROLS = "button[data-post], form[data-post] button, #approve";

/** @type {(control: HTMLElement) => string} */
function sight(control) {
	const [{ top, left }, { post, body }] = [
		control.getBoundingClientRect(),
		(control.closest("form") ?? control).dataset,
	];
	return [Math.round(top / 8), Math.round(left / 8), post, body].join();
}

/** @type {(control: HTMLElement) => void} */
function unsettle(control) {
	clearTimeout(settling.get(control));
	control.toggleAttribute("data-moved", true);
	settling.set(
		control,
		setTimeout(() => control.removeAttribute("data-moved"), SEEN_MS),
	);
}

/** @type {(place: Element, html: string) => void} */
function fill(place, html) {
	const [before, focused] = [new Map(all(CONTROLS).map((control) => [control, sight(control)])), $(":focus")];
	morph(place, make("template", { innerHTML: html }).content);
	showComments();
	if (focused?.isConnected) focused.focus({ preventScroll: true });
	for (const control of all(CONTROLS)) if (before.get(control) !== sight(control)) unsettle(control);
	all("details[data-src][open]").forEach(load);
}

/** @type {(old: Element, fresh: Element | DocumentFragment) => void} */
function morph(old, fresh) {
	const key = (/** @type {any} */ node) => `${node.nodeName}#${node.id ?? ""}`;
	const spare = [...old.childNodes];
	const pairs = [...fresh.childNodes].map((next) => {
		const index = spare.findIndex((node) => key(node) === key(next));
		return { next, node: index < 0 ? undefined : spare.splice(index, 1)[0] };
	});
	for (const node of spare) {
		if (node instanceof Element) all("textarea[name]", node).forEach(keepDraft);
		node.remove();
	}
	pairs.forEach(({ next, node }, index) => {
		if (old.childNodes[index] !== (node ?? next)) old.insertBefore(node ?? next, old.childNodes[index] ?? null);
		if (node instanceof HTMLElement && next instanceof HTMLElement) update(node, next);
		else if (node && node.nodeValue !== next.nodeValue) node.nodeValue = next.nodeValue;
	});
}

/** The attributes that the page itself keeps. */
const OWN = ["open", "aria-busy", "data-moved", "data-loaded", "data-sent"];

/** @type {(node: HTMLElement, next: HTMLElement) => void} */
function update(node, next) {
	for (const { name } of [...node.attributes])
		if (!next.hasAttribute(name) && !OWN.includes(name)) node.removeAttribute(name);
	for (const { name, value } of next.attributes) {
		if (!OWN.includes(name) && node.getAttribute(name) !== value) node.setAttribute(name, value);
	}
	if (!("lazy" in next.dataset || "own" in next.dataset)) morph(node, next);
}

/** @type {(field: HTMLTextAreaElement) => void} */
function keepDraft(field) {
	if (!field.value.trim() || field.value === field.dataset.sent) return;
	const about = field.closest("[id]")?.id;
	const card = make(
		"article",
		{ className: "card" },
		make("p", {}, `${about} no longer takes what you were writing, so it is kept here.`),
		make("textarea", { value: field.value, ariaLabel: "What you were writing" }),
		make("button", { onclick: () => card.remove() }, "Discard"),
	);
	$("#kept").append(card);
}

/** @type {(details: HTMLDetailsElement) => Promise<void>} */
async function load(details) {
	const { src, version, loaded } = details.dataset;
	const body = $(":scope > [data-lazy]", details);
	if (!details.open || !src || loaded === version) return;
	details.dataset.loaded = version;
	try {
		const { text } = await call(src);
		if (details.dataset.loaded === version) fill(body, text);
	} catch (error) {
		if (!body.firstChild) body.append(make("p", { className: "quiet" }, /** @type {Error} */ (error).message));
		if (error instanceof Unanswered) delete details.dataset.loaded;
	}
}

// 3. Comments on lines. They are kept in the browser until they are sent.

/** @typedef {{ path: string, place: string, code: string, text: string }} Note */

/** @type {(goal: Element) => string} */
const shelf = (goal) => `comments ${$("#top").dataset.night} ${goal.id}`;
/** @type {(goal: Element) => Note[]} */
const notesOf = (goal) => JSON.parse(localStorage.getItem(shelf(goal)) ?? "[]");
/** @type {(a: Note, b: Note) => boolean} */
const isSamePlace = (a, b) => a.path === b.path && a.place === b.place && a.code === b.code;

/** @type {(goal: Element, note: Note, keeps: boolean) => void} */
function store(goal, note, keeps) {
	const others = notesOf(goal).filter((other) => !isSamePlace(other, note));
	localStorage.setItem(shelf(goal), JSON.stringify(keeps ? [...others, note] : others));
	showComments();
}

/** @type {(line: any) => Note} */
function noteAt(line) {
	return {
		path: line.closest(".file").dataset.path,
		place: line.dataset.line,
		code: $("code", line).textContent,
		text: "",
	};
}

function showComments() {
	for (const goal of all(".goal[open]")) {
		const notes = notesOf(goal);
		for (const box of all(".comment", goal)) {
			const line = box.previousElementSibling;
			if (!line?.matches(".line") || !notes.some((note) => isSamePlace(note, noteAt(line)))) box.remove();
		}
		for (const note of notes) {
			const line = all(`.line[data-line="${note.place}"]`, goal).find((line) => isSamePlace(noteAt(line), note));
			if (!line || line.nextElementSibling?.matches(".comment")) continue;
			const field = make("textarea", {
				value: note.text,
				rows: 2,
				ariaLabel: "Your comment",
				placeholder: "Your comment",
			});
			field.oninput = () => store(goal, { ...note, text: field.value }, true);
			const remove = make("button", { onclick: () => store(goal, note, false) }, "Remove");
			line.after(make("section", { className: "comment" }, field, remove));
		}
		const item = (/** @type {Note} */ note) => {
			const remove = make("button", { onclick: () => store(goal, note, false), ariaLabel: "Remove this comment" }, "×");
			return make(
				"li",
				{},
				make("code", {}, `${note.path}:${note.place.replace("-", "")}`),
				make("span", {}, note.text),
				remove,
			);
		};
		const [list, written] = [$(".comments", goal), notes.filter((note) => note.text.trim())];
		if (list && list.shown !== JSON.stringify(written)) list.replaceChildren(...written.map(item));
		if (list) list.shown = JSON.stringify(written);
	}
}

/** @type {(line: any) => void} */
function comment(line) {
	if (!line.nextElementSibling?.matches(".comment")) store(line.closest(".goal"), noteAt(line), true);
	$("textarea", line.nextElementSibling).focus();
}

// 4. The user's acts.

/** @type {(title: string, text: string, offer?: { token: string, notes: string[], can_include_changes: boolean }) => void} */
function showSheet(title, text, offer) {
	const row = (/** @type {string} */ line) => {
		const at = line.indexOf("│ ");
		const [, label = "", words = ""] =
			at < 0 ? (line.match(/^( *(?:\S.*? {2,})?)(.*)$/) ?? []) : ["", line.slice(0, at), line.slice(at + 2)];
		return make("div", {}, make("span", {}, label), make(at < 0 ? "span" : "code", {}, words));
	};
	$("#sheet h2").textContent = title;
	$("#words").replaceChildren(...text.split("\n").map(row));
	$("#notes").replaceChildren(...(offer?.notes ?? []).map((note) => make("li", {}, note)));
	$("#include").hidden = !offer?.can_include_changes;
	$("#approve").hidden = !offer;
	$("#approve").onclick = () => {
		if ($("#approve").hasAttribute("data-moved")) return;
		$("#sheet").close();
		const body = { token: offer?.token, include_changes: $("#include input").checked };
		attempt(async () => toast((await call("/v1/ready", body)).text));
	};
	unsettle($("#approve"));
	$("#sheet").showModal();
}

/** @type {(form: HTMLFormElement, route: string, body: object) => Promise<string>} */
async function submit(form, route, body) {
	const fields = all("[name]", form).filter((field) => field.value.trim());
	for (const field of fields) field.dataset.sent = field.value;
	const typed = Object.fromEntries(fields.map((field) => [field.name, field.value]));
	const goal = "comments" in form.dataset ? form.closest(".goal") : null;
	const notes = goal ? notesOf(goal).filter((note) => note.text.trim()) : [];
	const onLines = notes.map(({ place, ...note }) => ({ ...note, line: Math.abs(Number(place)) }));
	const comments = [...(typed.text ? [{ text: typed.text }] : []), ...onLines];
	if (goal && comments.length === 0) throw new Error("Say what should change first.");
	try {
		const { text } = await call(route, goal ? { ...body, comments } : { ...body, ...typed });
		// Whatever was typed meanwhile stays.
		for (const field of fields)
			if (field.value.startsWith(typed[field.name])) field.value = field.value.slice(typed[field.name].length);
		const unsent = (/** @type {Note} */ note) =>
			!notes.some((sent) => isSamePlace(sent, note) && sent.text === note.text);
		if (goal) localStorage.setItem(shelf(goal), JSON.stringify(notesOf(goal).filter(unsent)));
		showComments();
		return text;
	} finally {
		for (const field of fields) delete field.dataset.sent;
	}
}

/** @type {(source: HTMLElement, button: HTMLButtonElement) => Promise<void>} */
async function act(source, button) {
	const { post, body, view, ready, confirm: question } = source.dataset;
	if (button.ariaBusy) return;
	if (button.hasAttribute("data-moved")) return toast("That has only just appeared there, so nothing was done.");
	if (question && !confirm(question)) return;
	// A button that is disabled would lose the focus.
	button.ariaBusy = "true";
	await attempt(async () => {
		if (view) showSheet(`${view} (“vigil attach ${view}” opens its pane)`, (await call(`/v1/view?agent=${view}`)).text);
		if (ready !== undefined) {
			const offer = await call("/v1/ready");
			showSheet("Ready?", offer.text.replace(/\nBefore you go\n(?: {2}.*\n?)*/, ""), offer);
		}
		if (post) {
			if (["/v1/land", "/v1/publish"].includes(post)) toast("Running the checks…");
			const fixed = JSON.parse(body ?? "{}");
			toast(source instanceof HTMLFormElement ? await submit(source, post, fixed) : (await call(post, fixed)).text);
			version = "";
			await refresh().catch(() => {});
		}
	});
	button.ariaBusy = null;
}

// 5. Following the night.

let version = "";
let looks = 0;

/** @type {(text: string) => void} */
function warn(text) {
	Object.assign($("#link"), { textContent: text, hidden: !text });
}

function goToHash() {
	const id = location.hash.slice(1);
	const target = document.getElementById(id);
	if (target instanceof HTMLDetailsElement) target.open = true;
	target?.scrollIntoView({ block: target.matches("details") ? "start" : "center" });
	const isQuestion = /^q\d+$/.test(id);
	$("#target").textContent = isQuestion ? `#${id} { outline: 3px solid var(--amber); outline-offset: 2px; }` : "";
	Object.assign($("#answered"), {
		textContent: `${id} has been answered, or needs no answer any more.`,
		hidden: !isQuestion || Boolean(target),
	});
}

async function refresh() {
	const [look, isFirst] = [++looks, !$("#top")];
	const live = await call(`/page/live?has=${version}`);
	if (look !== looks) return;
	localStorage.setItem("token", token);
	version = live.version;
	if (live.text) fill($("#night"), live.text);
	document.title = `${$("#top").dataset.title} · vigil`;
	warn($("#top").dataset.warning ?? "");
	if (isFirst) goToHash();
}

async function follow() {
	for (;;) {
		try {
			await refresh();
		} catch (error) {
			if (error instanceof Unwelcome) break;
			const lost = "The connection is lost, so this may be out of date. If vigil is stopped, “vigil up” starts it.";
			warn(error instanceof Unanswered ? lost : /** @type {Error} */ (error).message);
		}
		await new Promise((resolve) => setTimeout(resolve, document.hidden ? 3000 : 500));
	}
	$("#night").replaceChildren();
	warn("This page needs its token. Run “vigil web” in the project, and open the address that it prints.");
}

addEventListener("click", (event) => {
	const button = event.target instanceof Element && event.target.closest("button");
	if (!button) return;
	// The second click of a double one is never meant for whatever is there by then.
	if (event.detail > 1 && button.matches(CONTROLS)) return event.preventDefault();
	const { expand } = button.dataset;
	if (button.matches("[data-post], [data-view], [data-ready]")) act(button, button);
	if (button.matches(".number")) comment(button.closest(".line"));
	if (expand)
		attempt(async () =>
			fill($(":scope > [data-lazy]", button.closest(".file") ?? document), (await call(expand)).text),
		);
});
addEventListener("submit", (event) => {
	event.preventDefault();
	const form = /** @type {HTMLFormElement} */ (event.target);
	act(form, $("button", form));
});
/** @type {(event: Event) => void} */
function toggled({ target }) {
	if (!(target instanceof HTMLDetailsElement)) return;
	// A file that is folded from its middle would take the reader far past the next one.
	if (!target.open && target.getBoundingClientRect().top < 0) target.scrollIntoView();
	load(target);
}
addEventListener("toggle", toggled, true);
addEventListener("hashchange", goToHash);
$("#toast").onclick = () => toast("");
$("#close").onclick = () => $("#sheet").close();
follow();
