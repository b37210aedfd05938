// `/goals`. The daemon knows the verbs and the menus; this only shows them.

import type { ExtensionAPI, ExtensionContext } from "@earendil-works/pi-coding-agent";
import { type Asker, inert } from "./link.ts";

type Reply =
	| { show: "text"; text: string }
	| { show: "menu"; title: string; choices: [label: string, line: string][] }
	| { show: "editor"; title: string; text: string; line: string };

export async function goals(pi: ExtensionAPI, ctx: ExtensionContext, host: Asker, line: string): Promise<void> {
	const reply = await host.ask<Reply>("command", { line });
	let next: string | undefined;
	if (reply.show === "menu") {
		const labels = reply.choices.map(([label]) => inert(label));
		const chosen = await ctx.ui.select(inert(reply.title), labels);
		next = chosen === undefined ? undefined : reply.choices[labels.indexOf(chosen)]?.[1];
	} else if (reply.show === "editor") {
		const written = await ctx.ui.editor(inert(reply.title), reply.text);
		next = written?.trim() ? reply.line + written : undefined;
	} else if (reply.text !== "") {
		pi.appendEntry("vigil-notice", { text: reply.text, from: null });
	}
	if (next !== undefined) await goals(pi, ctx, host, next);
}
