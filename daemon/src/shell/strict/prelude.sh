# shellcheck shell=bash
# What a check's commands are wrapped in. Only the functions for pipes need bash.

trap 'exit 1' USR1

# vigil_ok STATUS [COMMAND]: returns the status, and names the command if it failed.
vigil_ok() {
	[ "$1" = 0 ] || [ $# = 1 ] ||
		printf '[vigil] %s failed with status %s. Any command that fails, fails the check, unless || or if or ! handles it.\n' "$2" "$1" >&2
	return "$1"
}

# The status of a substitution is usually lost, so the script itself is told. 141 is SIGPIPE.
vigil_abort() {
	[ "$1" = 141 ] || kill -s USR1 $$
	exit "$1"
}

# A bare `wait` always succeeds. A job that was killed is a server that has served.
vigil_jobs=
wait() {
	vigil_waited=$vigil_jobs vigil_jobs=
	if [ $# != 0 ]; then
		# The jobs that are not named are left for a later `wait`. With `-n` or `%1`, there is no telling which.
		for vigil_job in $vigil_waited; do
			case " $* " in *" $vigil_job "* | *[-%]*) ;; *) vigil_jobs="$vigil_jobs $vigil_job" ;; esac
		done
		command wait "$@"
		return
	fi
	for vigil_job in $vigil_waited; do
		command wait "$vigil_job" || { vigil_status=$?; [ $vigil_status -gt 128 ] || return $vigil_status; }
	done
}

# vigil_drain STATUS: runs after a reader, and reads on, so that its writer comes to an end of its own. It does so for
# two seconds, or for as long as a test runner is at work. If the writer is still writing then, it returns 213 for a
# reader that passed and 214 for one that failed.
vigil_drain() {
	if read -r -t 2 -n 1 _ || vigil_is_testing; then
		exec 9< <(exec cat 9>&1 >/dev/null)
		# In the bash of macOS, only the time that it took tells a read that timed out from one at the end.
		while vigil_since=$SECONDS; read -r -t 2 -u 9 _ || [ $SECONDS -gt $vigil_since ] && vigil_is_testing; do :; done
		kill $! 2>/dev/null || :
		if read -r -t 1 -n 1 _; then return $(($1 == 0 ? 213 : 214)); fi
	fi
	return $(($1 == 213 || $1 == 214 ? 1 : $1))
}

vigil_is_testing() {
	local record
	for record in "${VIGIL_RECORDS:-/none}"/*; do
		if grep -qs '^{"runner"' "$record" && ! grep -qs '^{"end"' "$record"; then return 0; fi
	done
	return 1
}

# vigil_pipe STATUS...: returns that of the last stage that failed, other than by being cut off.
vigil_pipe() {
	local index=$# status excused=
	while [ $index -gt 0 ]; do
		status=${!index}
		case $status,$excused in
		0,* | 213,* | 141,unread | *,cut) ;;
		214,*) return 1 ;;
		*) return "$status" ;;
		esac
		case $status in 213 | 214) excused='cut' ;; *) excused=unread ;; esac
		index=$((index - 1))
	done
}
