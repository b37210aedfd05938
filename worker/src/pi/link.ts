// The bridge's line to its host: JSON lines on a socket, which it opens again whenever it closes.

import { createConnection, type Socket } from "node:net";
import { createInterface } from "node:readline";

export const RETRY_MS = 500;

type Answer = { type: "answer"; call: string; body: unknown };

export class Link<Order extends { type: string }> {
	private socket: Socket | undefined;
	private closed = false;
	private asked = 0;
	private waiting = new Map<string, (body: unknown) => void>();

	constructor(
		private readonly path: string,
		private readonly onOpen: () => void,
		private readonly onOrder: (order: Order) => void,
	) {}

	open(): void {
		const socket = createConnection(this.path);
		this.socket = socket.unref();
		const lines = createInterface({ input: socket });
		lines.on("line", (line) => guarded(() => this.hear(JSON.parse(line) as Order | Answer)));
		// A failure also closes the socket, and is handled there.
		lines.on("error", () => {});
		socket.on("close", () => {
			if (!this.closed) setTimeout(() => guarded(() => this.closed || this.open()), RETRY_MS).unref();
		});
		this.onOpen();
	}

	close(): void {
		this.closed = true;
		this.socket?.end();
	}

	send(message: object): void {
		// A model can write half a surrogate pair, which no JSON reader outside JavaScript accepts.
		const whole = (_: string, value: unknown): unknown => (typeof value === "string" ? value.toWellFormed() : value);
		if (this.socket?.writable) this.socket.write(`${JSON.stringify(message, whole)}\n`);
	}

	report(kind: string, fields: object = {}): void {
		this.send({ type: "event", event: { kind, ...fields } });
	}

	/** Puts a question to the host. It fails with the host's own words if that has a problem. */
	async ask<T>(type: string, fields: object): Promise<T> {
		const call = String(++this.asked);
		const body = await new Promise<unknown>((settle) => {
			this.waiting.set(call, settle);
			this.send({ type, call, ...fields });
		});
		this.waiting.delete(call);
		const { problem } = body as { problem?: string };
		if (problem !== undefined) throw new Error(problem);
		return body as T;
	}

	private hear(order: Order | Answer): void {
		if (order.type === "answer") this.waiting.get((order as Answer).call)?.((order as Answer).body);
		else this.onOrder(order as Order);
	}
}

export type Asker = Pick<Link<never>, "ask">;

/** Pi exits on any exception that escapes a timer or a socket, and the night would go with it. */
export function guarded(action: () => unknown): void {
	try {
		action();
	} catch {
		// Whatever was not done is seen by the daemon as a missed deadline.
	}
}

/** Text with nothing in it that a terminal would obey. */
export function inert(text: string): string {
	return text.replace(/(?![\n\t])\p{Cc}/gu, "\ufffd");
}
