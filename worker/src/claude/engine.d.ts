// As much of Claude Code's mod API as register.js uses.

/** The command line that reaches the host. */
declare const RELAY: string[];
/** With no terminal, MCP tools are listed only once there is a prompt. */
declare const HEADLESS: boolean;

type Order = { do: "submit" | "status" | "log"; text: string } | { do: "abort" | "answer" | "clear" };

interface Engine {
	session: { usage(): Promise<{ cost?: object; context: object; rateLimits?: object[] }> };
	process: {
		run(argv: string[], init: { stdin: string }): Promise<unknown>;
		spawn(request: { argv: string[]; input: string }): AsyncIterable<{ stream: string; text: string }>;
	};
	prompt: { submit(prompt: { text: string; wait: boolean; asUser: true }): Promise<{ drop?: string }> };
	command: { run(command: { command: string }): Promise<unknown> };
	tool: { list(): Promise<{ name: string }[]> };
	clock: { sleep(ms: number): Promise<void> };
	turn: { abort(turn: { turnId: string }): Promise<void> };
	ui: { status(text: string): void; log(text: string): void };
}

interface EngineEvent {
	status?: string;
	waitingFor?: string;
	agentId?: string;
	turnId?: string;
	reason?: string;
	usage?: object;
	text?: string;
	origin?: { kind: string };
}

type On = (event: string, hook: ($: Engine, e: EngineEvent, next: (e: EngineEvent) => unknown) => unknown) => void;
