use std::{fs, process::Output};

use super::*;
use crate::shell::command::shell;

fn run(script: &str, with: impl Fn(&Env) -> String) -> Output {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("test.sh"), script).unwrap();
    let env = Env::from([("PATH".into(), std::env::var("PATH").unwrap())]);
    shell(&with(&env), dir.path(), &env, None).output().unwrap()
}

/// The status of `check`, where `test.sh` prints a line and exits with `status`.
fn status_of(check: &str, status: u8) -> i32 {
    let test = format!("echo ran; exit {status}");
    run(&test, |env| strict(check, env).unwrap().script).status.code().unwrap()
}

#[test]
fn a_failure_fails_the_check_wherever_it_stands() {
    for check in [
        "sh test.sh 2>&1 | tail -5",
        "sh test.sh |& cat | cat",
        "sh test.sh | head -1",
        "sh test.sh | grep -q ran",
        "{ seq 200000; sh test.sh; } | head -1",
        "sh test.sh; echo finished",
        "sh test.sh\necho finished",
        "sh test.sh && echo good; echo finished",
        "true && sh test.sh 2>&1 | tail && true",
        "(cd . ; sh test.sh; echo good) && true",
        "{ sh test.sh; echo good; } | tee log",
        "for n in 1 2; do test $n = 2 && continue || sh test.sh; done",
        "if true; then sh test.sh; echo good; fi",
        "case a in b | a) sh test.sh; echo good ;; esac",
        "check() { sh test.sh; echo good; }; check",
        "echo \"it says $(sh test.sh)\"",
        "echo `sh test.sh`",
        "export SAID=$(sh test.sh | tail -1)",
        "cat <(sh test.sh)",
        "sh test.sh & wait",
        "true & a=$!; sh test.sh & wait $a; wait",
        "{ sh test.sh; echo finished; } || exit 1",
        "(sh test.sh | grep ran) || exit 1",
        "bash -c 'sh test.sh | tail -1'",
        "timeout 60 sh -c 'sh test.sh | cat; echo $0' finished",
        "eval 'sh test.sh; true'",
        "set +e; sh test.sh; true",
        "set -euo pipefail; sh test.sh | cat",
        "sh test.sh | tail || exit 1",
        "if sh test.sh | tail; then true; else exit 1; fi",
        "sh <<EOF | cat\nsh test.sh\nEOF\ntrue",
    ] {
        assert_eq!([0, 3].map(|status| status_of(check, status) == 0), [true, false], "{check}");
    }
}

#[test]
fn a_failure_that_is_handled_fails_nothing() {
    for check in [
        "sh test.sh || true",
        "sh test.sh || exit 0",
        "sh -c 'sh test.sh || true'",
        "sh test.sh | tail || true; true",
        "! sh test.sh; true",
        "! sh test.sh | grep -q missing",
        "if sh test.sh; then exit 1; fi",
        "while sh test.sh; do exit 1; done",
        "{ sh test.sh; echo on; } || true",
        "check() { sh test.sh; }; if check; then exit 1; fi",
        "test \"$(sh test.sh || true)\" = ran",
        "sh test.sh && exit 1 || test $? = 3",
        "sleep 600 & kill $!; wait",
    ] {
        assert_eq!(status_of(check, 3), 0, "{check}");
    }
    assert_eq!(status_of("! sh test.sh | grep -q ran", 3), 1);
    assert_eq!(status_of("! sh test.sh; true", 0), 1);
}

#[test]
fn a_writer_that_ends_because_its_reader_has_is_no_failure() {
    let own_error = "sh -c 'trap \"\" PIPE; while echo y; do :; done 2>/dev/null; exit 1' | head -1";
    let checks = ["seq 200000 | grep -q 1 && true", "yes | cat | head -1", own_error];
    std::thread::scope(|scope| {
        checks
            .iter()
            .for_each(|check| drop(scope.spawn(move || assert_eq!(status_of(check, 0), 0, "{check}"))));
        assert_eq!(status_of("yes | { head -1; sh test.sh; }", 3), 1);
        assert_eq!(status_of("! seq 200000 | grep -q 1", 0), 1);
    });
}

#[test]
fn the_status_and_the_name_of_what_failed_are_kept() {
    assert_eq!(["no-such-program | cat", "sh test.sh; true"].map(|check| status_of(check, 3)), [127, 3]);
    let said =
        |check| String::from_utf8(run("exit 3", |env| strict(check, env).unwrap().script).stderr).unwrap();
    assert!(said("sh test.sh | tail").starts_with("[vigil] `sh test.sh | tail` failed with status 3."));
    assert_eq!(said("true; sh test.sh"), "");
}

#[test]
fn a_script_that_passes_prints_what_it_would_have() {
    for check in [
        "# a comment\ncd /\nif false\nthen exit 1; fi\ncat <<EOF |\n$PWD\nEOF\n  grep -x \\\n  /\n! false",
        "cat <<-'A' <<B; echo é # it's\n\t$a\n\tA\n$((1 << 2))\nB\necho 'a;|b' \"c\\\"$(echo \")\")\" $'d\\'' a#b ${#PWD}x >/dev/null",
        "a=(1 '2 3'); for ((i = 0; i < 2; i++)); do echo \"${a[i]}\" ${b:-a b;}; done; ((i == 2))",
        "[[ ab =~ ^(a|c)[[:alpha:]]$ && ( 1 < 2 ) ]] && echo yes &>/dev/stdout",
        "function f { echo \"$1\" >&2; }; f a 2>&1 | while read -r x; do echo \"<$x>\"; done",
        "echo a >| f; echo \"$(<f)\" $(cat <<EOF\nb\nEOF\n) `echo \\`echo c\\``; cat <<< d; diff <(echo) <(echo)",
        "case x in (a) ;; x) echo one ;& *) echo two\nesac; { echo done; }>f; cat f; time -p true 2>&1",
        "( (echo a) ); ( ( cd / && pwd ) ); exec {out}>&1; echo b >&$out; (( (1 + 1) == 2 ))",
        "for a in do done; do echo $a; done; echo }; find . -name none -exec true {} \\; ; echo if",
    ] {
        let [plain, strict] = [run("", |_| check.into()), run("", |env| strict(check, env).unwrap().script)];
        assert!(
            plain.status.success() && strict.status.success() && !plain.stdout.is_empty(),
            "{check}: {strict:?}"
        );
        assert_eq!(plain.stdout, strict.stdout, "{check}");
    }
}

#[test]
fn what_cannot_be_read_is_refused_and_no_text_is_a_crash() {
    for check in ["echo 'a", "if true; then", "a && ", "a )", "case a in", "[[ a", &"$(".repeat(100_000)] {
        assert!(strict(check, &Env::new()).is_err(), "{check:.20}");
    }
    assert!(strict("a | b", &Env::from([("PATH".into(), "/none".into())])).is_err());

    let bits: Vec<&str> = "a é \\ ' \" ` $( ${ ( ) { } [[ ]] ; ;; & | < << \n # ! if then fi for do done case in esac function ()"
        .split(' ')
        .chain([" "; 12])
        .collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = || String::from_iter((0..random.usize(12..20)).map(|_| bits[random.usize(..bits.len())]));
    assert!((0..20_000).filter(|_| List::parse(&text()).is_ok()).count() > 100);
}
