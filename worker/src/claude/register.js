// vigil's mod inside Claude Code. It reports what no hook does, and carries out the host's orders.
// It decides nothing, and holds no words for a model. The host puts RELAY and HEADLESS before this.

let reports = Promise.resolve();
/** @type {string | undefined} */
let turn;
/** The first idle is not raised. */
let status = "idle";

/**
 * Reports go one at a time, so that the host hears them in order.
 * @param {Engine} $
 * @param {string} mod
 * @param {object} [fields]
 * @returns {Promise<void>}
 */
function report($, mod, fields = {}) {
	reports = reports.then(async () => {
		const { cost, context, rateLimits } = await $.session.usage();
		await $.process.run(RELAY, { stdin: JSON.stringify({ mod, cost, context, rateLimits, ...fields }) });
	});
	reports = reports.catch(() => {});
	return reports;
}

/**
 * @param {Engine} $
 * @param {Order} order
 * @returns {Promise<void>}
 */
async function obey($, order) {
	if (order.do === "status") $.ui.status(order.text);
	else if (order.do === "log") for (const line of order.text.split("\n")) $.ui.log(line);
	else if (order.do === "abort" && turn !== undefined) await $.turn.abort({ turnId: turn });
	else if (order.do === "answer" && status === "idle") await report($, "present");
	else if (order.do === "clear") await $.command.run({ command: "clear" }).catch(() => report($, "uncleared"));
	else if (order.do === "submit") {
		const refused = { drop: "it failed" };
		const result = await $.prompt.submit({ text: order.text, wait: false, asUser: true }).catch(() => refused);
		if (result.drop !== undefined) await report($, "dropped");
	}
}

/**
 * @param {Engine} $
 * @returns {Promise<void>}
 */
async function listen($) {
	// A prompt that came before vigil's tools would find none.
	while (!HEADLESS && !(await $.tool.list()).some(({ name }) => name.startsWith("mcp__vigil__")))
		await $.clock.sleep(50);
	const { cost } = await $.session.usage();
	let unread = "";
	for await (const { stream, text } of $.process.spawn({
		argv: RELAY,
		input: JSON.stringify({ mod: "listen", cost }),
	})) {
		const lines = (unread + (stream === "stdout" ? text : "")).split("\n");
		unread = lines.pop() ?? "";
		for (const line of lines) obey($, JSON.parse(line)).catch(() => {});
	}
}

/** @param {On} on */
export function register(on) {
	let lastKey = 0;
	on("session.start", ($, e, next) => {
		listen($).catch(() => {});
		return next(e);
	});
	on("session.state", ($, e, next) => {
		// A report costs a process, and that of a turn's start says as much.
		if (e.status !== "busy" || status === "waiting")
			report($, "state", { status: e.status, waiting_for: e.waitingFor });
		status = e.status ?? "";
		return next(e);
	});
	on("session.stop", ($, e, next) => {
		report($, "stopped");
		return next(e);
	});
	on("turn.start", ($, e, next) => {
		if (e.agentId === undefined) turn = e.turnId;
		report($, "turn");
		return next(e);
	});
	on("turn.complete", ($, e, next) => {
		if (e.agentId === undefined) turn = undefined;
		report($, e.agentId === undefined ? "completed" : "subagent", { reason: e.reason, usage: e.usage });
		return next(e);
	});
	on("tool.call", ($, e, next) => {
		report($, "alive");
		return next(e);
	});
	on("prompt.submit", async ($, e, next) => {
		// The daemon has the words before the model does.
		if (e.origin?.kind === "composer") await report($, "typed", { text: e.text });
		return next(e);
	});
	on("prompt.edit", ($, e, next) => {
		if (Date.now() - lastKey > 5000) {
			lastKey = Date.now();
			report($, "key");
		}
		return next(e);
	});
}
