<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="1">
	<testsuite name="calc" tests="1" failures="0" errors="0" id="0" time="0.044" timestamp="2026-12-29T14:20:06Z">
		<testcase name="TestAdds" classname="calc" time="0.000"></testcase>
	</testsuite>
</testsuites>
