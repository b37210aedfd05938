// Refining the draft in Pi's editor. The host chooses the sources and writes the request. This shows
// them, makes one side request, and puts the result in the editor. It never submits.

import type { Api, Model } from "@earendil-works/pi-ai";
import type { ExtensionContext, Theme } from "@earendil-works/pi-coding-agent";
import { matchesKey } from "@earendil-works/pi-tui";
import { type Asker, inert } from "./link.ts";
import { FOCUS, type Keys, screen } from "./screen.ts";

type Settings = { strength: string; context: string; model: string | null };
type Source = { id: string; label: string; text: string; ticked: boolean; used: boolean };
type Request = { system: string; prompt: string; max_tokens: number; sources: Source[] };
type Candidate = { text: string; unchanged: boolean; diff: [sign: " " | "-" | "+", run: string][] };
type Choice = "use" | "edit" | "retry" | "model" | "sources" | "keep";

const STRENGTHS = ["light", "standard", "strong"];
const CONTEXTS = ["auto", "recent", "none"];
const OWN_MODEL = "the chat's own";
/** The host looks at no more of the conversation than this. */
const ENTRIES = 400;
/** The result takes the keys only after this long with none, since letters are its commands. */
const QUIET_MS = 2000;

export class Refiner {
	private busy = false;
	private last: { before: string; after: string } | undefined;

	constructor(
		private readonly host: Asker,
		private readonly key: string,
	) {}

	async start(ctx: ExtensionContext): Promise<void> {
		if (this.busy) return;
		this.busy = true;
		try {
			const draft = ctx.ui.getEditorText();
			if (await this.restores(ctx, draft)) return;
			const settings = await this.host.ask<Settings>("refine_settings", {});
			const text = await new Refinement(ctx, this.host, draft, settings).run();
			if (text !== undefined) await this.replace(ctx, draft, text);
		} catch (error) {
			ctx.ui.notify(`Not refined: ${reason(error)}`, "warning");
		} finally {
			this.busy = false;
		}
	}

	private async restores(ctx: ExtensionContext, draft: string): Promise<boolean> {
		if (this.last?.after !== draft) return false;
		const choice = await ctx.ui.select("This draft was refined", ["Restore the original", "Refine it again"]);
		if (choice === "Restore the original" && ctx.ui.getEditorText() === draft) ctx.ui.setEditorText(this.last.before);
		return choice !== "Refine it again";
	}

	private async replace(ctx: ExtensionContext, draft: string, text: string): Promise<void> {
		let after = text;
		if (ctx.ui.getEditorText() !== draft) {
			// A stray Enter picks the first, so the first loses nothing.
			const options = ["Cancel: keep my draft as it is now", "Merge: put the refined text above it", "Replace it"];
			const choice = await ctx.ui.select("Your draft changed meanwhile", options);
			if (choice === undefined || choice === options[0]) return;
			if (choice === options[1]) after = `${text}\n\n${ctx.ui.getEditorText()}`;
		}
		const before = ctx.ui.getEditorText();
		ctx.ui.setEditorText(after);
		this.last = { before, after: ctx.ui.getEditorText() };
		ctx.ui.notify(`Refined, and not sent. Press ${this.key} again to restore your own.`);
	}
}

/** One draft, from the first look at its sources to a text or none. */
class Refinement {
	private ticks: Record<string, boolean> = {};
	private candidates: Candidate[] = [];
	private error = "";

	constructor(
		private readonly ctx: ExtensionContext,
		private readonly host: Asker,
		private readonly draft: string,
		private readonly settings: Settings,
	) {}

	async run(): Promise<string | undefined> {
		let choice: Choice = "sources";
		for (;;) {
			const last = this.candidates.at(-1);
			if (choice === "keep") return undefined;
			if (choice === "use") return last?.unchanged ? undefined : last?.text;
			if (choice === "edit") await this.edit(last?.text ?? this.draft);
			else if (choice === "retry") await this.retry(last?.text ?? this.draft);
			else if (choice === "model" ? await this.pickModel() : await this.inspect()) await this.request(null);
			if (this.candidates.length > 0) choice = await this.review();
			else if (this.error !== "") throw new Error(this.error);
			else return undefined;
		}
	}

	private model(): Model<Api> {
		const pinned = this.settings.model;
		const models = this.ctx.modelRegistry.getAvailable();
		const model = pinned === null ? this.ctx.model : models.find((model) => nameOf(model) === pinned);
		if (model === undefined) throw new Error(`there is no key for ${pinned ?? "a model"}; pick another with m`);
		return model;
	}

	private prepare(retry: [string, string] | null, window: number | undefined): Promise<Request> {
		const { draft, settings, ticks } = this;
		const rows = this.ctx.sessionManager.getBranch().slice(-ENTRIES);
		const trusted = this.ctx.isProjectTrusted();
		return this.host.ask<Request>("refine", { wish: { draft, settings, ticks, retry, window }, rows, trusted });
	}

	private save(): Promise<Settings> {
		return this.host.ask<Settings>("refine_settings", { save: this.settings });
	}

	/** Shows exactly what would be sent, and says whether to send it. */
	private async inspect(): Promise<boolean> {
		let at = 0;
		for (;;) {
			const pinned = this.ctx.modelRegistry.getAvailable().find((model) => nameOf(model) === this.settings.model);
			const { sources } = await this.prepare(null, (pinned ?? this.ctx.model)?.contextWindow);
			const move = (by: number) => (): undefined => {
				at = Math.max(Math.min(at + by, sources.length - 1), 0);
			};
			const row = ({ label, ticked, used }: Source, index: number): string =>
				`${index === at ? `${FOCUS}→` : " "} [${ticked ? "x" : " "}] ${label}${ticked && !used ? " (no room)" : ""}`;
			const { strength, context, model } = this.settings;
			const page = {
				title: `Refine: ${strength}, with ${model ?? OWN_MODEL} model; conversation: ${context}`,
				hints: "Enter refine · Space tick · v view · s strength · c conversation · m model · Esc cancel",
			};
			const keys = ["enter", "escape", "space", "v", "s", "c", "m"] as const;
			const key = await screen<(typeof keys)[number]>(
				this.ctx,
				() => ({ ...page, body: sources.map(row).join("\n") || "Only your draft is sent." }),
				{ ...Object.fromEntries(keys.map((key) => [key, () => key])), up: move(-1), down: move(1) },
			);
			const source = sources[at];
			if (key === "enter" || key === "escape") return key === "enter";
			if (key === "space" && source !== undefined) this.ticks[source.id] = !source.ticked;
			if (key === "v" && source !== undefined) await this.view(source);
			if (key === "m") await this.pickModel();
			if (key === "s") this.settings.strength = next(STRENGTHS, strength);
			if (key === "c") this.settings.context = next(CONTEXTS, context);
			if (key === "s" || key === "c") await this.save();
		}
	}

	private view({ label, text }: Source): Promise<boolean> {
		const close = (): boolean => true;
		return screen(this.ctx, () => ({ title: label, body: text, hints: "↑↓ scroll · Esc back" }), {
			escape: close,
			v: close,
		});
	}

	private async pickModel(): Promise<boolean> {
		const choice = await this.ctx.ui.select("Refine with", [
			OWN_MODEL,
			...this.ctx.modelRegistry.getAvailable().map(nameOf),
		]);
		if (choice === undefined) return false;
		this.settings.model = choice === OWN_MODEL ? null : choice;
		await this.save();
		return true;
	}

	private async retry(candidate: string): Promise<void> {
		const feedback = await this.ctx.ui.input("What should be different?");
		if (feedback !== undefined) await this.request(feedback.trim() === "" ? null : [candidate, feedback]);
	}

	private async edit(candidate: string): Promise<void> {
		const reply = await this.ctx.ui.editor("Edit the refined draft", candidate);
		if (reply?.trim()) this.candidates.push(await this.host.ask<Candidate>("refined", { draft: this.draft, reply }));
	}

	/** The editor stays free meanwhile. Esc cancels this, and does not reach the agent's turn. */
	private async request(retry: [string, string] | null): Promise<void> {
		const { ui, modelRegistry } = this.ctx;
		const abort = new AbortController();
		let lastKey = 0;
		const release = ui.onTerminalInput((data) => {
			lastKey = Date.now();
			if (!matchesKey(data, "escape")) return undefined;
			abort.abort();
			return { consume: true };
		});
		this.error = "";
		ui.setWidget("vigil-refine", ["Refining your draft… Esc cancels"]);
		try {
			const model = this.model();
			const { system, prompt, max_tokens } = await this.prepare(retry, model.contextWindow);
			const messages = [{ role: "user" as const, content: prompt, timestamp: Date.now() }];
			const options = { signal: abort.signal, maxTokens: Math.min(max_tokens, model.maxTokens), maxRetries: 0 };
			const said = await modelRegistry.streamSimple(model, { systemPrompt: system, messages }, options).result();
			if (abort.signal.aborted) return;
			if (said.stopReason !== "stop") throw new Error(said.errorMessage ?? "the reply was cut short");
			const reply = said.content.map((block) => (block.type === "text" ? block.text : "")).join("");
			this.candidates.push(await this.host.ask<Candidate>("refined", { draft: this.draft, reply }));
			while (Date.now() - lastKey < QUIET_MS && !abort.signal.aborted) await new Promise((go) => setTimeout(go, 50));
		} catch (error) {
			if (!abort.signal.aborted) this.error = reason(error);
		} finally {
			release();
			ui.setWidget("vigil-refine", undefined);
		}
	}

	private review(): Promise<Choice> {
		let [view, change] = ["diff", 0];
		const current = (): Candidate => this.candidates.at(-1) as Candidate;
		// A removal and the addition after it are one change.
		const starts = (): number[] =>
			current().diff.flatMap(([sign], index, runs) =>
				sign !== " " && (runs[index - 1]?.[0] ?? " ") === " " ? [index] : [],
			);
		const show =
			(next: string, by = 0) =>
			(): undefined => {
				[view, change] = [next, (change + by + starts().length) % Math.max(starts().length, 1)];
			};
		const page = (theme: Theme): { title: string; body: string; hints: string } => {
			const run = ([sign, words]: Candidate["diff"][number], index: number): string => {
				const [text, here] = [inert(words), index === starts()[change] ? `${FOCUS}▸` : ""];
				if (sign === " ") return text;
				return (
					here + (sign === "-" ? theme.fg("toolDiffRemoved", `[-${text}-]`) : theme.fg("toolDiffAdded", `{+${text}+}`))
				);
			};
			const what = view === "diff" ? `change ${change + 1} of ${starts().length}` : `the ${view} text`;
			const body =
				view === "diff" ? current().diff.map(run).join("") : inert(view === "original" ? this.draft : current().text);
			return {
				title: `Candidate ${this.candidates.length}: ${current().unchanged ? "no change was suggested" : what}`,
				body: this.error === "" ? body : `${theme.fg("error", `The last request failed: ${this.error}`)}\n\n${body}`,
				hints:
					"Enter use · e edit · f feedback · b back · m model · s sources · n/p next/previous change · d/o/r diff/original/refined · Esc keep mine",
			};
		};
		const keys: Keys<Choice> = {
			enter: () => "use",
			e: () => "edit",
			f: () => "retry",
			m: () => "model",
			s: () => "sources",
			escape: () => "keep",
			n: show("diff", 1),
			p: show("diff", -1),
			d: show("diff"),
			o: show("original"),
			r: show("refined"),
			b: (): undefined => {
				if (this.candidates.length > 1) this.candidates.pop();
				[change, this.error] = [0, ""];
			},
		};
		return screen(this.ctx, page, keys);
	}
}

function nameOf(model: Model<Api>): string {
	return `${model.provider}/${model.id}`;
}

function next(values: string[], value: string): string {
	return values[(values.indexOf(value) + 1) % values.length] ?? value;
}

function reason(error: unknown): string {
	return inert(error instanceof Error ? error.message : String(error));
}
