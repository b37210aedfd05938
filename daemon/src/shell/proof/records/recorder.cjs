// Tells vigil that Node's runner, jest or vitest began, how each test went, and that it came to its end.
// Every Node process of a check loads this first. In any other than a runner's, it does nothing.

const fs = require("node:fs");
const Module = require("node:module");
const path = require("node:path");

/** @typedef {(line: object) => void} Note */

const folder = process.env.VIGIL_RECORDS;
const entry = process.argv[1] ?? "";
// Tests may replace any of these.
const { writeSync } = fs;
const { stringify } = JSON;
const top = process.cwd();

/** @type {(runner: string) => Note} */
function begin(runner) {
	const file = fs.openSync(path.join(String(folder), `${process.pid}-${process.hrtime.bigint()}.jsonl`), "a");
	// A runner that a test runs is no part of the check's own record.
	delete process.env.VIGIL_RECORDS;
	/** @type {Note} */
	const note = (line) => void writeSync(file, `${stringify(line)}\n`);
	note({ runner });
	return note;
}

/** @type {(file: string, ...names: string[]) => string} */
const named = (file, ...names) => [path.relative(top, file), ...names].join(" › ");

/** Each file's tests run in a process of their own, whose results are the events of one stream. */
function recordNode() {
	const note = begin("node --test");
	const { Readable } = require("node:stream");
	const emit = Readable.prototype.emit;
	/**
	 * Subtests come before their parent, which may turn out to be one that is to do.
	 * @type {{ test: string, outcome: string, nesting: number }[]}
	 */
	const pending = [];
	/** @type {(this: unknown, type: string, ...args: any[]) => boolean} */
	function overhear(type, ...args) {
		const [data] = args;
		if (type === "test:plan" && data.nesting === 0) note({ end: true });
		if (type === "test:pass" || type === "test:fail") {
			const { name, nesting, skip, todo, details } = data;
			const outcome = skip || todo ? "skipped" : type === "test:pass" ? "passed" : "failed";
			const first = pending.map((earlier) => earlier.nesting <= nesting).lastIndexOf(true) + 1;
			if (todo) for (const inner of pending.slice(first)) inner.outcome = "skipped";
			if (details?.type !== "suite") pending.push({ test: named(entry, name), outcome, nesting });
			if (nesting === 0) pending.splice(0).forEach(note);
		}
		return Reflect.apply(emit, this, [type, ...args]);
	}
	Object.defineProperty(Readable.prototype, "emit", { value: overhear, writable: true, configurable: true });
	// A file that defines no test runs out of things to do. One that exits, or fails to load, does not.
	process.once("beforeExit", () => note({ end: true }));
}

function recordJest() {
	/** @type {any} */
	const loader = Module;
	const load = loader._load;
	/** @type {(run: (...args: any[]) => Promise<any>) => (...args: any[]) => Promise<any>} */
	const recorded =
		(run) =>
		async (...args) => {
			if (args[0].listTests || args[0].showConfig || args[0].clearCache) return run(...args);
			const note = begin("jest");
			const ran = await run(...args);
			for (const file of ran.results.testResults) {
				if (file.testExecError) note({ test: named(file.testFilePath), outcome: "unloadable" });
				for (const { fullName, status, invocations } of file.testResults) {
					const test = named(file.testFilePath, fullName);
					if (invocations > 1) note({ test, outcome: "rerun" });
					note({ test, outcome: ["passed", "failed"].includes(status) ? status : "skipped" });
				}
			}
			note({ end: true });
			return ran;
		};
	loader._load = (/** @type {string} */ name, /** @type {unknown[]} */ ...more) => {
		const loaded = load(name, ...more);
		if (name !== "@jest/core" || !process.env.VIGIL_RECORDS) return loaded;
		return { ...loaded, runCLI: recorded(loaded.runCLI) };
	};
}

/** A reporter would take the place of the project's own. The sequencer is handed the same state. */
async function recordVitest() {
	const api = Module.createRequire(fs.realpathSync(entry)).resolve("vitest/node");
	const { BaseSequencer } = await import(require("node:url").pathToFileURL(api).href);
	const sort = BaseSequencer.prototype.sort;
	BaseSequencer.prototype.sort = function (/** @type {unknown[]} */ ...args) {
		if (process.env.VIGIL_RECORDS) {
			const note = begin("vitest");
			process.once("exit", () => {
				const ended = this.ctx.state.getFiles().map((/** @type {any} */ file) => noteTask(note, file, []));
				if (ended.every(Boolean)) note({ end: true });
			});
		}
		return sort.apply(this, args);
	};
}

/**
 * Says whether the task came to an end.
 * @type {(note: Note, task: any, above: string[]) => boolean}
 */
function noteTask(note, task, above) {
	const names = [...above, task.filepath ?? task.name];
	const [test, state] = [named(names[0] ?? "", ...names.slice(1)), task.result?.state ?? task.mode];
	if (task.tasks) {
		if (state === "fail" && task.tasks.length === 0) note({ test, outcome: "unloadable" });
		return task.tasks.map((/** @type {any} */ inner) => noteTask(note, inner, names)).every(Boolean);
	}
	if (task.result?.retryCount > 0) note({ test, outcome: "rerun" });
	note({ test, outcome: { pass: "passed", fail: "failed" }[String(state)] ?? "skipped" });
	return state !== "run";
}

if (folder && fs.existsSync(folder) && require("node:worker_threads").isMainThread) {
	const isScript = fs.existsSync(entry) && fs.statSync(entry).isFile() && !entry.includes("node_modules");
	const isParent = process.execArgv.includes("--test") && !process.env.NODE_TEST_CONTEXT;
	if (/^vitest(\.m?js)?$/.test(path.basename(entry))) recordVitest().catch(() => {});
	else if (isScript && !isParent && /["']node:test["']/.test(fs.readFileSync(entry, "utf8"))) recordNode();
	else if (/jest|react-scripts/.test(entry)) recordJest();
}
