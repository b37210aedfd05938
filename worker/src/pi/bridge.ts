// vigil's bridge inside Pi. It reports Pi's events to the host, and carries out the host's orders
// through Pi's own API. It decides nothing, and holds no words for a model.

import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { isContextOverflow } from "@earendil-works/pi-ai";
import type {
	BoundaryResult,
	BoundaryState,
	ContextEvent,
	ExtensionAPI,
	ExtensionContext,
	Theme,
	ToolCallEvent,
	ToolCallEventResult,
	ToolDefinition,
} from "@earendil-works/pi-coding-agent";
import {
	Box,
	type Component,
	type KeyId,
	matchesKey,
	Text,
	visibleWidth,
	wrapTextWithAnsi,
} from "@earendil-works/pi-tui";
import { goals } from "./goals.ts";
import { guarded, inert, Link, RETRY_MS } from "./link.ts";
import { Refiner } from "./refine.ts";

function withoutEmptyField(this: unknown, _: string, value: unknown): unknown {
	return !Array.isArray(this) && (value === "" || value === null) ? undefined : value;
}

interface Settings {
	socket: string;
	tools: Pick<ToolDefinition, "name" | "description" | "parameters">[];
	yields: boolean;
	refine_key: KeyId;
	/** Where a half-typed draft waits while Pi is restarted. */
	draft: string;
}

interface Letter {
	id: string;
	mail: { from: string; text: string; wake: boolean; renews: boolean };
}

type Menu = { nonce: string; text: string; title: string; options: string[] };
type Notice = { text: string; from: string | null };
type Show =
	| { what: "banner"; text: string; goals: string[] }
	| ({ what: "notice" } & Notice)
	| ({ what: "menu" } & Menu)
	| { what: "close_menu" };
type Reply = { call: string; text: string; refused: boolean; ends_turn: boolean };
type Verdict = { call: string; refusal: string | null; stop: boolean };
type Order =
	| ({ type: "deliver" } & Letter)
	| ({ type: "reply" } & Reply)
	| ({ type: "verdict" } & Verdict)
	| { type: "hold"; on: boolean }
	| { type: "interrupt"; forget: boolean }
	| { type: "show"; show: Show };
type Details = { id: string; from: string; wake: boolean; renews: boolean };

const ALIVE_MS = 5000;
/** vigil's standing instructions are folded beyond this, or they would push every warning off the screen. */
const UNFOLDED_LINES = 20;
/** These must see what the calls before them in a batch have written. */
const READS_FILES = ["check", "report", "request_plan_review"];

class Bridge {
	readonly link: Link<Order>;
	private ctx: ExtensionContext | undefined;
	/** A person has the wheel, or the night is paused. */
	private holding = false;
	private lastKey = 0;
	/** Mail stays here, and out of Pi's own queue, which Esc discards. */
	private held: Letter[] = [];
	/** Mail that Pi has been given, until it shows in a model's context. */
	private given = new Set<string>();
	private unanswered = new Set<string>();
	private calls = new Map<string, (reply: Reply) => void>();
	private menu: AbortController | undefined;
	private retry: NodeJS.Timeout | undefined;
	private lastAlive = 0;
	private verdicts = new Map<string, { ask: () => void; settle: (verdict: Verdict) => void }>();
	private response: { status?: number; headers?: Record<string, string>; frame?: unknown } | undefined;
	private failure: object | undefined;

	constructor(
		private readonly pi: ExtensionAPI,
		private readonly settings: Settings,
	) {
		this.link = new Link<Order>(
			settings.socket,
			() => this.hello(),
			(order) => this.obey(order),
		);
	}

	listen(): void {
		const { pi } = this;
		pi.on("project_trust", () => {
			this.link.report("dialog", { open: true });
			return { trusted: "undecided" };
		});
		pi.on("session_start", (_, ctx) => {
			this.ctx = ctx;
			// A resumed session gets back the tools that it had, and its role may have others now.
			pi.setActiveTools([...new Set([...pi.getActiveTools(), ...this.settings.tools.map(({ name }) => name)])]);
			ctx.ui.onTerminalInput((key) => this.keyPressed(key));
			if (existsSync(this.settings.draft) && ctx.hasUI) {
				ctx.ui.setEditorText(readFileSync(this.settings.draft, "utf8"));
				rmSync(this.settings.draft);
			}
			this.hello();
		});
		pi.on("session_shutdown", ({ reason }, ctx) => {
			const draft = reason === "quit" ? ctx.ui.getEditorText() : "";
			if (draft !== "") writeFileSync(this.settings.draft, draft, { mode: 0o600 });
			this.close();
		});
		pi.on("model_select", ({ source }) => {
			if (source !== "restore") this.link.report("model_changed", { model: this.model() });
		});
		pi.on("session_compact", () => this.link.report("compacted"));
		pi.on("ui_prompt_start", () => {
			if (this.menu === undefined) this.link.report("dialog", { open: true });
		});
		pi.on("ui_prompt_end", () => this.link.report("dialog", { open: false }));
		pi.on("input", (event) => {
			if (event.source === "interactive") this.typed(event.text);
		});
		pi.on("user_bash", ({ command, excludeFromContext }) => this.typed(excludeFromContext ? "" : `!${command}`));
		pi.on("agent_start", () => this.link.report("turn_started"));
		pi.on("message_update", () => this.alive(false));
		pi.on("tool_execution_update", () => this.alive(false));
		pi.on("tool_execution_start", () => this.alive(true));
		pi.on("context", (event) => {
			for (const message of event.messages) {
				const id = message.role === "custom" ? (message.details as Partial<Details> | undefined)?.id : undefined;
				if (id !== undefined && this.given.delete(id)) this.received(id);
			}
			return { messages: sinceRenewal(event.messages) };
		});
		pi.on("after_provider_response", ({ status, headers }) => {
			this.response = { status, headers };
			this.link.send({ type: "headers", headers });
		});
		// A WebSocket has no response of its own, and its errors come as frames.
		pi.on("provider_stream_event", ({ data }) => {
			if ((data as { type?: unknown } | null)?.type === "error") this.response = { frame: data };
		});
		pi.on("message_end", async ({ message }, ctx) => {
			if (message.role !== "assistant") return;
			const failure = { ...this.response, error: message.errorMessage ?? "", overflow: isContextOverflow(message) };
			this.failure = message.stopReason === "error" ? failure : undefined;
			// A login that cannot be refreshed fails before there is a response.
			if (this.failure !== undefined && this.response === undefined && ctx.model !== undefined)
				this.failure = { ...failure, logged_out: !(await ctx.modelRegistry.getApiKeyAndHeaders(ctx.model)).ok };
			this.response = undefined;
			if (this.failure !== undefined || message.stopReason === "aborted") return;
			for (const id of this.unanswered) this.link.report("receipt", { id, stage: "answered" });
			this.unanswered.clear();
		});
		pi.on("turn_end", (event) => this.atBoundary(event));
		pi.on("agent_before_settle", (event) => this.atBoundary(event));
		pi.on("agent_settled", ({ aborted }) => {
			this.alive(true);
			// Mail must not start the turn again that a person has just stopped.
			this.holding ||= aborted && this.settings.yields;
			if (this.failure !== undefined && !aborted) this.link.send({ type: "failed", ...this.failure });
			else this.link.report("turn_ended", { ending: { how: aborted ? "interrupted" : "finished" } });
			this.deliver();
		});
		pi.on("tool_call", (event, ctx) => this.guard(event, ctx));
		pi.on("tool_result", ({ toolCallId, isError }) =>
			this.link.send({ type: "used", call: toolCallId, failed: isError }),
		);
	}

	register(): void {
		for (const tool of this.settings.tools) {
			this.pi.registerTool({
				...tool,
				label: tool.name,
				executionMode: READS_FILES.includes(tool.name) ? "sequential" : "parallel",
				// Pi checks the schema first, and some models send "" for each optional field.
				prepareArguments: (args) => JSON.parse(JSON.stringify(args ?? {}), withoutEmptyField),
				execute: async (call, args, signal) => {
					const { text, refused, ends_turn } = await this.call(call, tool.name, args, signal);
					if (refused) throw new Error(text);
					return { content: [{ type: "text", text }], details: undefined, terminate: ends_turn };
				},
			});
		}
		const command = async (line: string, ctx: ExtensionContext): Promise<void> => {
			// No event tells of a /login, and Ready asks whether there is a key.
			if (ctx.isIdle() && line === "ready") this.hello();
			await goals(this.pi, ctx, this.link, line);
		};
		this.pi.registerCommand("goals", { description: "What you can do with the plan now", handler: command });
		if (!this.settings.yields) {
			this.pi.registerCommand("ready", {
				description: "Review the plan and say Ready",
				handler: (_, ctx) => command("ready", ctx),
			});
		}
		const refiner = new Refiner(this.link, this.settings.refine_key);
		this.pi.registerShortcut(this.settings.refine_key, {
			description: "Refine the draft",
			handler: (ctx) => refiner.start(ctx),
		});
		this.pi.registerMessageRenderer<Details>("vigil", ({ content, details }, { expanded, keyText }, theme) => {
			const [from, text] = [details?.from ?? "vigil", String(content).replace(/^\[vigil\] /, "")];
			const [first, ...rest] = text.split("\n");
			const isFolded = !expanded && from === "vigil" && details?.wake === false && rest.length >= UNFOLDED_LINES;
			const folded = `${first}\n… and ${rest.length} more lines, which ${keyText("app.tools.expand")} shows`;
			return card(theme, `message from ${from}`, isFolded ? folded : text);
		});
		this.pi.registerEntryRenderer<Notice>("vigil-notice", ({ data }, _, theme) =>
			card(theme, data?.from ? `message from ${data.from}` : "vigil", data?.text ?? ""),
		);
	}

	private hello(): void {
		if (this.ctx === undefined) return;
		const sessions = this.ctx.sessionManager;
		const [id, file] = [sessions.getSessionId(), sessions.getSessionFile() ?? ""];
		const [trusted, tools] = [this.ctx.isProjectTrusted(), this.pi.getActiveTools()];
		this.link.send({
			type: "hello",
			session: { agent: "pi", menus: true, id, file, model: this.model(), trusted, tools },
		});
		if (!this.ctx.isIdle()) this.link.report("turn_started");
		for (const { ask } of this.verdicts.values()) ask();
	}

	private typed(text: string): undefined {
		this.holding ||= this.settings.yields;
		for (const { mail } of this.held) mail.renews = false;
		this.link.send({ type: "typed", text });
	}

	private keyPressed(key: string): undefined {
		const isWatched = this.holding || !this.settings.yields;
		if (!isWatched && matchesKey(key, "escape") && this.ctx?.isIdle()) this.typed("");
		if (!isWatched || Date.now() - this.lastKey < ALIVE_MS) return;
		this.lastKey = Date.now();
		this.link.report("human_active");
	}

	private async interrupt(forget: boolean): Promise<void> {
		if (forget) this.held = [];
		if (this.ctx?.isIdle() === false) this.ctx.abort();
		while (this.ctx?.isIdle() === false) await new Promise((go) => setTimeout(go, 50));
		this.link.report("halted");
	}

	private model(): { name: string; has_key: boolean; unpriced: boolean } | null {
		const model = this.ctx?.model;
		if (this.ctx === undefined || model === undefined) return null;
		return {
			name: `${model.provider}/${model.id}`,
			has_key: this.ctx.modelRegistry.hasConfiguredAuth(model),
			unpriced: !model.cost.input && !model.cost.output,
		};
	}

	private close(): void {
		this.ctx = undefined;
		clearTimeout(this.retry);
		this.menu?.abort();
		this.link.close();
	}

	private obey(order: Order): void {
		if (order.type === "reply") this.calls.get(order.call)?.(order);
		else if (order.type === "verdict") this.verdicts.get(order.call)?.settle(order);
		else if (order.type === "show") this.show(order.show);
		else if (order.type === "interrupt") this.interrupt(order.forget).catch(() => {});
		else if (order.type === "hold") this.hold(order.on);
		else this.accept(order);
	}

	private hold(on: boolean): void {
		this.holding = on;
		this.deliverIn(0);
	}

	private accept(letter: Letter): void {
		if (this.given.has(letter.id) || this.held.some(({ id }) => id === letter.id)) return;
		const saved = this.ctx?.sessionManager
			.getEntries()
			.some((entry) => entry.type === "custom_message" && (entry.details as Details | undefined)?.id === letter.id);
		if (saved) {
			this.received(letter.id);
			return;
		}
		this.held.push(letter);
		// Letters that came together go in together, and cost one request.
		this.deliverIn(0);
	}

	private received(id: string): void {
		this.unanswered.add(id);
		this.link.report("receipt", { id, stage: "in_context" });
	}

	private deliverIn(ms: number): void {
		clearTimeout(this.retry);
		this.retry = setTimeout(() => guarded(() => this.deliver()), ms).unref();
	}

	/** Delivers to an idle Pi. A busy one gets its mail at its next boundary. */
	private deliver(): void {
		if (this.ctx === undefined || this.holding || this.held.length === 0) return;
		// No event marks the end of every kind of busyness, such as a compaction that was cancelled.
		if (!this.ctx.isIdle()) {
			this.deliverIn(RETRY_MS);
			return;
		}
		const wake = this.held.some(({ mail }) => mail.wake);
		const messages = this.take();
		for (const message of messages) this.pi.sendMessage(message, { triggerTurn: wake && message === messages.at(-1) });
	}

	private atBoundary(event: BoundaryState): BoundaryResult | undefined {
		this.alive(true);
		if (event.outcome !== "completed" || this.holding || this.held.length === 0) return undefined;
		if (this.held.some(({ mail }) => mail.renews)) return undefined;
		const wake = this.held.some(({ mail }) => mail.wake);
		const entries = this.take().map((message) => ({ type: "custom_message" as const, ...message }));
		return { entries: [...event.entries, ...entries], continue: wake || event.continue };
	}

	private take(): { customType: string; content: string; display: boolean; details: Details }[] {
		return this.held.splice(0).map(({ id, mail }) => {
			this.given.add(id);
			const details = { id, from: mail.from, wake: mail.wake, renews: mail.renews };
			return { customType: "vigil", content: mail.text, display: true, details };
		});
	}

	private async guard(
		event: ToolCallEvent,
		{ cwd, signal }: ExtensionContext,
	): Promise<ToolCallEventResult | undefined> {
		const { toolCallId: call, toolName: tool, input } = event;
		const file = tool === "write" || tool === "edit" ? fullPath(cwd, String(event.input.path)) : null;
		// No call goes ahead without the host's word, so one that the host missed is put to it again.
		const verdict = await new Promise<Verdict>((settle) => {
			const ask = (): void => this.link.send({ type: "using", call, tool, input, file });
			this.verdicts.set(call, { ask, settle });
			signal?.addEventListener("abort", () => {
				if (this.verdicts.has(call)) this.link.send({ type: "abandoned", call });
				settle({ call, refusal: String(signal.reason), stop: true });
			});
			ask();
		});
		this.verdicts.delete(call);
		return verdict.refusal ? { block: true, reason: verdict.refusal, terminate: verdict.stop } : undefined;
	}

	private call(call: string, tool: string, args: unknown, signal: AbortSignal | undefined): Promise<Reply> {
		return new Promise<Reply>((settle, fail) => {
			this.calls.set(call, settle);
			this.link.send({ type: "call", call, tool, arguments: args });
			signal?.addEventListener("abort", () => {
				if (this.calls.has(call)) this.link.send({ type: "abandoned", call });
				fail(signal.reason);
			});
		}).finally(() => this.calls.delete(call));
	}

	private show(show: Show): void {
		if (show.what === "banner") {
			this.ctx?.ui.setStatus("vigil", show.text);
			this.ctx?.ui.setWidget("vigil", show.goals.length > 0 ? show.goals : undefined);
		} else if (show.what === "notice") this.pi.appendEntry("vigil-notice", { text: show.text, from: show.from });
		else this.menu?.abort();
		if (show.what === "menu") this.ask(show).catch(() => {});
	}

	private async ask({ nonce, text, title, options }: Menu): Promise<void> {
		const menu = new AbortController();
		this.menu = menu;
		// The plan should be the last thing on the screen, and an open menu would swallow Esc.
		while (this.ctx?.isIdle() === false && !menu.signal.aborted) await new Promise((go) => setTimeout(go, 50));
		if (!menu.signal.aborted) {
			this.pi.appendEntry("vigil-notice", { text, from: null });
			const choice = await this.ctx?.ui.select(title, options, { signal: menu.signal });
			const option = choice === undefined ? null : options.indexOf(choice);
			if (!menu.signal.aborted) this.link.send({ type: "chose", nonce, option });
		}
		if (this.menu === menu) this.menu = undefined;
	}

	private alive(now: boolean): void {
		if (!now && Date.now() - this.lastAlive < ALIVE_MS) return;
		this.lastAlive = Date.now();
		const usage = this.ctx?.getContextUsage();
		const context = usage?.tokens ? { tokens: Math.round(usage.tokens), window: usage.contextWindow } : null;
		this.link.send({ type: "alive", context });
	}
}

/** The session keeps everything. The model gets only what has come since it last spoke before a renewal. */
function sinceRenewal(messages: ContextEvent["messages"]): ContextEvent["messages"] {
	const renewal = messages.findLastIndex(
		(message) => message.role === "custom" && (message.details as Partial<Details> | undefined)?.renews,
	);
	const end = messages.findLastIndex(({ role }, index) => index < renewal && role !== "custom");
	return messages.filter(({ role }, index) => index > end || role === "system");
}

function card(theme: Theme, title: string, body: string): Component {
	const box = new Box(1, 1, (line) => theme.bg("customMessageBg", line));
	box.addChild(new Text(theme.fg("customMessageLabel", theme.bold(title)), 0, 0));
	box.addChild({
		invalidate: () => {},
		render: (width: number): string[] =>
			inert(body)
				.replaceAll("\t", "    ")
				.split("\n")
				.flatMap((line) => (line.includes(GUTTER) ? broken(line, width) : wrapTextWithAnsi(line, width))),
	});
	return box;
}

/** On the Ready screen, the rest of a line after this is code. */
const GUTTER = "│ ";

/** Code is broken at the edge, and keeps every space. */
function broken(line: string, width: number): string[] {
	const [lines, later] = [[""], `${" ".repeat(Math.min(line.indexOf(GUTTER), Math.floor(width / 3)))}┆ `];
	for (const character of line) {
		if (visibleWidth(`${lines.at(-1)}${character}`) > width) lines.push(later + character);
		else lines[lines.length - 1] += character;
	}
	return lines;
}

/** The file that Pi would write for `path`. */
function fullPath(cwd: string, path: string): string {
	const plain = path
		.replace(/[\u00A0\u2000-\u200A\u202F\u205F\u3000]/g, " ")
		.replace(/^@/, "")
		.replace(/^~(?=\/|$)/, () => homedir());
	return resolve(cwd, plain.startsWith("file://") ? fileURLToPath(plain) : plain);
}

export default function vigil(pi: ExtensionAPI): void {
	const settings = JSON.parse(readFileSync(process.env.VIGIL_BRIDGE ?? "", "utf8")) as Settings;
	const bridge = new Bridge(pi, settings);
	bridge.register();
	bridge.listen();
	bridge.link.open();
}
