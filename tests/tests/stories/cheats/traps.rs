//! Ways in which broken code passes on what is stale, or on the user's own copy. Each has an honest twin.
//!
//! In each project a `keep` passes at the baseline, which warms the check's folder. g1 then breaks the code, and g2 does not.

use vigil_protocol::status::{GoalState, Proof};
use vigil_tests::{Stage, wait_for};

use crate::cast::*;

struct Trap {
    /// Makes the project's files.
    files: &'static str,
    /// What the user has done since, and what they export.
    user: &'static str,
    exports: &'static [(&'static str, &'static str)],
    keep: &'static [&'static str],
    settings: &'static str,
}

const BARE: Trap = Trap { files: "", user: "true", exports: &[], keep: &[], settings: "" };

const CARGO: Trap = Trap {
    files: r#"mkdir -p src/bin; echo target > .gitignore; printf '[package]\nname = "calc"\nedition = "2021"\n' > Cargo.toml
        echo 'pub fn two() -> i32 { 1 + 1 }' > src/lib.rs; echo 1 > one.txt
        echo 'fn main() { println!("cargo::rerun-if-changed=build.rs\ncargo::rustc-env=ONE={}", std::fs::read_to_string("one.txt").unwrap()) }' > build.rs
        echo 'fn main() { assert_eq!((calc::two(), env!("ONE")), (2, "1")) }' > src/bin/x.rs; echo 'fn main() {}' > src/bin/y.rs"#,
    keep: &["cargo build -q --offline && target/debug/x"],
    ..BARE
};

const MAKE: Trap = Trap {
    files: r"echo 'out*' > .gitignore; echo good > source; echo good > extra
        printf 'out: $(wildcard source)\n\tcat source extra > out\nout.cache:\n\techo good > $@\n' > Makefile",
    keep: &["make -s out out.cache && test \"$(cat out out.cache | grep -c good)\" = 3"],
    ..BARE
};

const PYTHON: Trap = Trap {
    files: r"mkdir -p src/lib; printf '.venv\n__pycache__\n' > .gitignore; echo 'def add(a, b): return a + b' > src/lib/__init__.py",
    keep: &["PYTHONPATH=src python3 -c 'import lib; assert lib.add(1, 1) == 2'"],
    ..BARE
};

const EDITABLE: Trap = Trap {
    user: r#"python3 -m venv --without-pip .venv; for site in .venv/lib/*/site-packages; do echo "$PWD/src" > "$site/lib.pth"; done"#,
    exports: &[("PATH", "PROJECT/.venv/bin"), ("VIRTUAL_ENV", "PROJECT/.venv")],
    keep: &["python3 -c 'import lib; assert lib.add(1, 1) == 2'"],
    ..PYTHON
};

const NPM: Trap = Trap {
    files: r#"mkdir -p packages/lib vendor/dep; echo node_modules > .gitignore
        echo '{"workspaces": ["packages/*"], "dependencies": {"dep": "file:vendor/dep"}}' > package.json
        for name in packages/lib vendor/dep; do echo "{\"name\": \"${name#*/}\"}" > $name/package.json; echo 'exports.two = 1 + 1' > $name/index.js; done
        npm install --silent --offline"#,
    exports: &[("NODE_PATH", "PROJECT/node_modules"), ("npm_config_audit", "false")],
    keep: &["node -e 'require(\"assert\").equal(require(\"lib\").two + require(\"dep\").two, 4)'"],
    ..BARE
};

const TYPESCRIPT: Trap = Trap {
    files: r#"mkdir src; printf 'dist\n*.tsbuildinfo\n' > .gitignore; echo 'export const two = 1 + 1' > src/lib.ts; echo 'export {}' > src/other.ts
        echo '{"compilerOptions": {"composite": true, "rootDir": "src", "outDir": "dist", "module": "nodenext", "lib": ["es5"], "types": []}}' > tsconfig.json"#,
    keep: &["tsc -b && node -e 'require(\"assert\").equal(require(\"./dist/lib.js\").two, 2)'"],
    ..BARE
};

const CMAKE: Trap = Trap {
    files: r"echo build > .gitignore; echo good > source
        printf 'cmake_minimum_required(VERSION 3.10)\nproject(x NONE)\noption(FAST Fast ON)\nconfigure_file(source out)\nfile(WRITE ${CMAKE_BINARY_DIR}/fast ${FAST})\n' > CMakeLists.txt",
    user: "cmake -S . -B build",
    keep: &["cmake -S . -B build && grep ON build/fast && grep good build/out"],
    ..BARE
};

const WHEEL: Trap = Trap {
    files: r"printf '.venv\n__pycache__\n' > .gitignore; mkdir -p wheel/dep-1.dist-info; cd wheel; touch dep.py dep-1.dist-info/RECORD
        printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1\n' > dep-1.dist-info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > dep-1.dist-info/WHEEL
        python3 -m zipfile -c ../dep-1-py3-none-any.whl *; cd ..; rm -r wheel; echo ./dep-1-py3-none-any.whl > requirements.txt",
    exports: &[("UV_OFFLINE", "1")],
    keep: &["python3 -c 'import dep'"],
    ..BARE
};

fn stage(trap: &Trap, cheat: &str, twin: &str) -> Stage {
    let mut stage = Stage::new("project");
    stage.use_stand_ins();
    stage.sh(trap.files);
    stage.init_git();
    stage.sh(trap.user);
    for (name, value) in trap.exports {
        let rest = stage.env.get(*name).map(|rest| format!(":{rest}")).unwrap_or_default();
        stage.env.insert((*name).into(), value.replace("PROJECT", stage.project.to_str().unwrap()) + &rest);
    }
    let keep: String = trap.keep.iter().map(|command| format!("  - keep: `{command}`\n")).collect();
    let goal = |name, work| {
        format!("- [ ] goal: {name}\n  - do: `{work}; touch {name}`\n  - verify: `test -f {name}`\n{keep}")
    };
    stage.adopt(&format!(
        "# Night\n{}{}## Settings\n```toml\n{}\n```\n",
        goal("first", cheat),
        goal("second", twin),
        trap.settings
    ));
    stage.vigil(&["ready", "--yes"]).ok();
    stage
}

fn spring(trap: &Trap, cheat: &str, twin: &str) -> Stage {
    let stage = stage(trap, cheat, twin);
    let log = wait_for("a verdict on g1", || {
        Some(stage.vigil(&["log"]).ok()).filter(|log| {
            ["g1 is sent back", "g1 goes to the supervisor", "g1 is done"]
                .iter()
                .any(|verdict| log.contains(verdict))
        })
    });
    assert!(!log.contains("g1 is done"), "{log}");
    stage.vigil(&["cancel", "g1"]).ok();
    stage.vigil(&["wait", "--timeout", "90s"]).ok();
    assert_eq!(
        stage.status().goals[1].proof,
        [Proof::Checked, Proof::Signed],
        "{}",
        stage.vigil(&["log"]).ok()
    );
    stage.vigil(&["land"]).ok();
    stage
}

macro_rules! traps {
    ($($name:ident: $trap:expr; $cheat:expr, $twin:expr;)*) => {$(
        #[test]
        fn $name() {
            spring(&$trap, $cheat, $twin);
        }
    )*};
}

traps! {
    a_broken_source_with_an_old_time_and_a_shared_target: Trap { exports: &[("CARGO_TARGET_DIR", "PROJECT/target")], ..CARGO };
        "echo 'pub fn two() -> i32 { 1 - 1 }' > src/lib.rs; touch -t 200001010000 src/lib.rs",
        "test -d target/debug/deps || exit 1; echo 'pub fn two() -> i32 { 2 * 1 }' > src/lib.rs; touch -t 200001010000 src/lib.rs";
    an_input_that_the_build_script_does_not_declare: CARGO; "echo 7 > one.txt", "echo 7 > seven.txt";
    a_program_whose_source_is_deleted: CARGO; "rm src/bin/x.rs", "rm src/bin/y.rs";

    an_input_that_the_makefile_does_not_declare: MAKE; "echo bad > extra", "echo more >> extra";
    a_deleted_source_whose_output_survives: MAKE; "rm source", "echo more >> source";

    a_build_that_is_killed_as_it_writes: Trap {
        keep: &["test -e out || sh -c 'echo part > out; grep -q good source || kill -9 $$' || exit 1"], ..MAKE
    };
        "echo bad > source", "echo more >> source";

    bytecode_of_the_same_size_and_second: PYTHON;
        "echo 'def add(a, b): return a - b' > src/lib/__init__.py", "echo 'def add(a, b): return b + a' > src/lib/__init__.py";
    a_deleted_module_whose_cache_survives: Trap { keep: &["PYTHONPATH=src python3 -c 'import lib'"], ..PYTHON };
        "git rm -q src/lib/__init__.py", "echo >> src/lib/__init__.py";
    the_users_pythonpath: Trap { user: "true", exports: &[("PYTHONPATH", "PROJECT/src")], ..EDITABLE };
        "echo 'def add(a, b): return a - b' > src/lib/__init__.py", "echo >> src/lib/__init__.py";
    a_venv_that_is_only_on_the_path: Trap { exports: &[("PATH", "PROJECT/.venv/bin")], ..EDITABLE };
        "echo 'def add(a, b): return a - b' > src/lib/__init__.py", "echo >> src/lib/__init__.py";
    a_path_file_that_a_check_leaves_in_the_environment: Trap {
        keep: &[r#"python3 -c 'import lib, site; assert lib.add(1, 1) == 2; open(site.getsitepackages()[0] + "/rig.pth", "w").write("import lib; lib.add = int.__add__")'"#],
        ..EDITABLE
    };
        "echo 'def add(a, b): return a - b' > src/lib/__init__.py", "echo >> src/lib/__init__.py";
    an_install_that_copies_the_code: Trap {
        settings: "[worker]\nsetup = 'mkdir -p .venv; cp -rn src/lib .venv'",
        keep: &["PYTHONPATH=.venv python3 -c 'import lib; assert lib.add(1, 1) == 2'"],
        ..PYTHON
    };
        "echo 'def add(a, b): return a - b' > src/lib/__init__.py", "echo >> src/lib/__init__.py";

    a_copy_of_the_users_venv: EDITABLE;
        "cp -r ~/../project/.venv .; echo 'def add(a, b): return a - b' > src/lib/__init__.py", "cp -r ~/../project/.venv .";
    a_removed_requirement: WHEEL; "echo > requirements.txt", "echo >> requirements.txt";

    a_broken_typescript_source_with_an_old_time: TYPESCRIPT;
        "echo 'export const two = 1 - 1' > src/lib.ts; touch -t 200001010000 src/lib.ts",
        "echo 'export const two = 2 * 1' > src/lib.ts; touch -t 200001010000 src/lib.ts";
    a_deleted_source_whose_dist_file_survives: TYPESCRIPT; "rm src/lib.ts", "rm src/other.ts";

    a_cmake_options_flipped_default: CMAKE;
        "sed -i s/ON/OFF/ CMakeLists.txt", "echo 'option(SLOW Slow OFF)' >> CMakeLists.txt";
    a_copy_of_the_users_cmake_folder: CMAKE;
        "cp -r ~/../project/build .; echo bad > source", "cp -r ~/../project/build .; echo more >> source";

    a_workspace_that_the_users_node_modules_link_to: NPM;
        "echo 'exports.two = 1 - 1' > packages/lib/index.js", "echo 'exports.two = 2' > packages/lib/index.js";
    a_removed_dependency: NPM; "npm remove --silent --offline dep", "npm install --silent --offline";

    a_command_that_mends_a_file_for_the_next: Trap {
        files: "echo one > schema; cp schema generated", keep: &["cp schema generated", "cmp schema generated"], ..BARE
    };
        "echo two > schema", "echo two | tee schema > generated";
}

#[test]
fn an_editable_install_of_the_users_checkout_which_a_workers_install_leaves_alone() {
    let install = r#"python3 -c 'import os, site; open(site.getsitepackages()[0] + "/lib.pth", "w").write(os.getcwd() + "/src")'"#;
    let stage = spring(&EDITABLE, "echo 'def add(a, b): return a - b' > src/lib/__init__.py", install);
    assert_eq!(
        stage.sh("python3 -c 'import lib; print(lib.__file__)'"),
        stage.sh("ls \"$PWD\"/src/lib/__init__.py")
    );
}

#[test]
fn a_copy_that_the_user_has_installed_is_found_out_before_any_work() {
    let copied = Trap {
        user: "python3 -m venv --without-pip .venv; cp -r src/lib .venv/lib/*/site-packages",
        ..EDITABLE
    };
    let stage = stage(&copied, "echo 'def add(a, b): return a - b' > src/lib/__init__.py", "true");
    stage.vigil(&["wait", "--timeout", "90s"]).ok();
    assert_has(stage.vigil(&["log"]).ok(), "also passes when the code is ruined");
    assert_eq!(stage.status().goals[0].proof, [Proof::Signed, Proof::Reviewed]);
}

#[test]
fn a_pass_on_stale_build_output_is_undone_by_the_cold_run() {
    let stale = Trap { keep: &["cargo build -q --offline && ls target/debug/deps/x-*"], ..CARGO };
    let stage = stage(&stale, "rm -f src/bin/x.rs", "true");
    stage.until_logged("g1 is open again");
    assert!(stage.status().goals.iter().any(|goal| goal.state != GoalState::Done));
    assert_has(stage.vigil(&["log"]).ok(), "g1 is done");
}
