<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="5" failures="1" disabled="1" errors="0" time="0." timestamp="2026-12-25T19:07:24.478" name="AllTests">
  <testsuite name="Ring" tests="4" failures="1" disabled="1" skipped="1" errors="0" time="0." timestamp="2026-12-25T19:07:24.478">
    <testcase name="Passes" file="g.cc" line="2" status="run" result="completed" time="0." timestamp="2026-12-25T19:07:24.478" classname="Ring" />
    <testcase name="Fails" file="g.cc" line="3" status="run" result="completed" time="0." timestamp="2026-12-25T19:07:24.478" classname="Ring">
      <failure message="g.cc:3&#x0A;Expected equality of these values:&#x0A;  1&#x0A;  2&#x0A;" type=""><![CDATA[g.cc:3
Expected equality of these values:
  1
  2
]]></failure>
    </testcase>
    <testcase name="Skips" file="g.cc" line="4" status="run" result="skipped" time="0." timestamp="2026-12-25T19:07:24.478" classname="Ring">
      <skipped message="g.cc:4&#x0A;no GPU&#x0A;"><![CDATA[g.cc:4
no GPU
]]></skipped>
    </testcase>
    <testcase name="DISABLED_Off" file="g.cc" line="5" status="notrun" result="suppressed" time="0." timestamp="1970-01-01T00:00:00.000" classname="Ring" />
  </testsuite>
  <testsuite name="Mesh" tests="1" failures="0" disabled="0" skipped="0" errors="0" time="0." timestamp="2026-12-25T19:07:24.478">
    <testcase name="Passes" file="g.cc" line="7" status="run" result="completed" time="0." timestamp="2026-12-25T19:07:24.478" classname="Mesh" />
    <testcase name="" status="run" result="completed" classname="" time="0." timestamp="1970-01-01T00:00:00.000">
      <failure message="g.cc:6&#x0A;Failed&#x0A;no teardown&#x0A;" type=""><![CDATA[g.cc:6
Failed
no teardown
]]></failure>
    </testcase>
  </testsuite>
  <testsuite name="NonTestSuiteFailure" tests="1" failures="1" disabled="0" skipped="0" errors="0" time="0." timestamp="1970-01-01T00:00:00.000">    <testcase name="" status="run" result="completed" classname="" time="0." timestamp="1970-01-01T00:00:00.000">
      <failure message="g.cc:8&#x0A;Failed&#x0A;leak&#x0A;" type=""><![CDATA[g.cc:8
Failed
leak
]]></failure>
    </testcase>
  </testsuite>
</testsuites>
