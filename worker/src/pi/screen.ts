// A page of text that scrolls, and takes single keys. Refine's dialogs are made of it.

import type { ExtensionContext, Theme } from "@earendil-works/pi-coding-agent";
import { type KeyId, matchesKey, truncateToWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";

/** Stands in a page's body where the page should be scrolled to. */
export const FOCUS = "\u2063";

export interface Page {
	title: string;
	body: string;
	hints: string;
}

/** Each key changes what `page` draws, or closes it by returning a result. */
export type Keys<T> = Partial<Record<KeyId, () => T | undefined>>;

export function screen<T>(ctx: ExtensionContext, page: (theme: Theme) => Page, keys: Keys<T>): Promise<T> {
	return ctx.ui.custom<T>((tui, theme, _, done) => {
		let top: number | undefined;
		let shown = 0;
		return {
			invalidate: () => {},
			render: (width: number): string[] => {
				const { title, body, hints } = page(theme);
				const wrap = (text: string): string[] =>
					wrapTextWithAnsi(text.replaceAll("\t", "    "), Math.max(width - 2, 1));
				const [lines, height] = [wrap(body), Math.max(Math.floor(tui.terminal.rows / 2), 3)];
				const focus = lines.findIndex((line) => line.includes(FOCUS)) - Math.floor(height / 2);
				shown = Math.max(Math.min(top ?? focus, lines.length - height), 0);
				const more = lines.length > height ? ` (${shown + 1}-${shown + height} of ${lines.length} lines)` : "";
				const rows = [
					...wrap(theme.fg("accent", theme.bold(title)) + theme.fg("dim", more)),
					"",
					...lines.slice(shown, shown + height).map((line) => line.replace(FOCUS, "")),
					"",
					...wrap(theme.fg("dim", hints)),
				];
				const rule = theme.fg("border", "─".repeat(width));
				return [rule, ...rows.map((row) => truncateToWidth(` ${row}`, width)), rule];
			},
			handleInput: (data: string): void => {
				const key = (Object.keys(keys) as KeyId[]).find((id) => matchesKey(data, id));
				if (key !== undefined) top = undefined;
				else if (matchesKey(data, "down")) top = shown + 1;
				else if (matchesKey(data, "up")) top = shown - 1;
				const result = key === undefined ? undefined : keys[key]?.();
				if (result === undefined) tui.requestRender();
				else done(result);
			},
		};
	});
}
