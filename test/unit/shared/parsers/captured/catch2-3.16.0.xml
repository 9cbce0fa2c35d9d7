<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="sample" errors="1" failures="2" skipped="1" tests="7" hostname="tbd" time="0.000" timestamp="2026-12-25T19:07:23Z">
    <properties>
      <property name="random-seed" value="504913825"/>
    </properties>
    <testcase classname="sample.global" name="passes" time="0.000" status="run"/>
    <testcase classname="sample.global" name="fails" time="0.000" status="run">
      <failure message="1 == 2" type="CHECK">
FAILED:
  CHECK( 1 == 2 )
at c.cc:4
      </failure>
    </testcase>
    <testcase classname="sample.global" name="skips" time="0.000" status="run">
      <skipped type="SKIP">
SKIPPED
no GPU
at c.cc:5
      </skipped>
    </testcase>
    <testcase classname="sample.global" name="throws" time="0.000" status="run">
      <error type="TEST_CASE">
FAILED:
boom
at c.cc:6
      </error>
    </testcase>
    <testcase classname="sample.global" name="may fail" time="0.000" status="run">
      <skipped message="TEST_CASE tagged with !mayfail"/>
      <failure message="1 == 2" type="CHECK">
FAILED:
  CHECK( 1 == 2 )
at c.cc:7
      </failure>
    </testcase>
    <testcase classname="sample.global" name="sections" time="0.000" status="run"/>
    <testcase classname="sample.global" name="sections/good" time="0.000" status="run"/>
    <testcase classname="sample.global" name="sections/bad" time="0.000" status="run">
      <failure message="false" type="CHECK">
FAILED:
  CHECK( false )
at c.cc:8
      </failure>
    </testcase>
    <system-out/>
    <system-err/>
  </testsuite>
</testsuites>
