<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="1" errors="1">
	<testsuite name="calc" tests="1" failures="0" errors="1" id="0" time="0.000" timestamp="2026-12-29T14:20:03Z">
		<testcase name="[build failed]" classname="calc" time="0.000">
			<error message="Build error"><![CDATA[./calc_test.go:3:31: undefined: Add]]></error>
		</testcase>
	</testsuite>
</testsuites>
