<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="(empty)"
	tests="9"
	failures="2"
	disabled="1"
	skipped="5"
	hostname=""
	time="0"
	timestamp="2026-12-25T19:07:23"
	>
	<testcase name="passes" classname="passes" time="0.00232592" status="run">
		<system-out></system-out>
	</testcase>
	<testcase name="fails" classname="fails" time="0.00200529" status="fail">
		<failure message=""/>
		<system-out>checking
sum is 3, not 4
</system-out>
	</testcase>
	<testcase name="disabled" classname="disabled" time="0" status="disabled">
		<system-out>Disabled</system-out>
	</testcase>
	<testcase name="skips" classname="skips" time="0.00169127" status="notrun">
		<skipped message="SKIP_RETURN_CODE=77"/>
		<system-out></system-out>
	</testcase>
	<testcase name="skips_by_output" classname="skips_by_output" time="0.00259862" status="notrun">
		<skipped message="SKIP_REGULAR_EXPRESSION_MATCHED"/>
		<system-out>no GPU
</system-out>
	</testcase>
	<testcase name="missing" classname="missing" time="0" status="notrun">
		<skipped message="Unable to find executable"/>
		<system-out>Unable to find executable: no-such-program</system-out>
	</testcase>
	<testcase name="lacks_file" classname="lacks_file" time="0" status="notrun">
		<skipped message="Required Files Missing"/>
		<system-out>Unable to find required file: no-such-file</system-out>
	</testcase>
	<testcase name="needs_fixture" classname="needs_fixture" time="0" status="notrun">
		<skipped message="Fixture dependency failed"/>
		<system-out>Failed test dependencies: fails</system-out>
	</testcase>
	<testcase name="hangs" classname="hangs" time="0.203367" status="fail">
		<failure message=""/>
		<system-out></system-out>
	</testcase>
</testsuite>
